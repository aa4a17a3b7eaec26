"""Helpers that several views of the lab share."""

from collections.abc import Sequence

from htmltools import Tag

from explainers.core.notes import NoteKind, filter_notes
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.request import Request
from limewood.app import url_schema as url
from limewood.app.state import State
from limewood.markup.blocks import go_to, render_notes


def render_apply_link(text: str, settings: LimeSettings, css_class: str = "link") -> Tag:
    """Return a button with `text` that opens the Explain page with LIME's `settings`."""
    changes = {**settings.to_text(), url.PAGE: "explain", url.EXPLAIN_VIEW: "plots"}
    return go_to(text, changes, css_class, title="Apply on the Explain page")


def render_figure_notes(notes: Sequence[str]) -> Tag | None:
    """Render `notes` without the one on the explained class, which the figure itself names."""
    class_notes = filter_notes(notes, NoteKind.CLASS_EXPLAINED)
    return render_notes(note for note in notes if note not in class_notes)


def make_unedited_request(state: State, settings: LimeSettings) -> Request:
    """Return the `Request` for the selected case with `settings`, ignoring any what-if edits."""
    study = state.study()
    return Request(study, study.select([state.case()]), state.label(), settings=settings)
