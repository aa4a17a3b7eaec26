"""Accessors for the selected case, which the cards of the Explain page share."""

from dataclasses import replace

from shiny.types import SilentException

from explainers.core.errors import InputError
from explainers.core.messages import render_message
from explainers.methods.request import Request
from limewood.app import url_schema as url
from limewood.app.state import State


def get_case_request(state: State, with_settings: bool = False) -> Request:
    """Return the `Request` for the selected case, with LIME's settings if `with_settings` is true.

    An invalid case stops the caller silently, because the case header reports the error once for all cards.
    """
    try:
        request = state.request()
    except InputError as error:
        raise SilentException(render_message(error, "dashboard")) from None
    return replace(request, settings=state.settings()) if with_settings else request


def get_case_index(state: State) -> int:
    """Return the index of the URL's case, even if it cannot be scored, or of the default case if the id is unknown."""
    ids = state.study().ids
    case = state.address[url.CASE]
    return int(ids.get_loc(case if case in ids else state.get_default_case()))
