"""The banner that offers to fetch the Hamby study."""

from collections.abc import Callable, Mapping

from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, req, ui

from explainers.bullets import hamby
from limewood.app import url_schema as url
from limewood.app.kit.jobs import Task
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, when

BANNER_TEXT = "The real Hamby study is not installed. This downloads it from GitHub (2.7 MB) and checks its hashes."


def install_hamby() -> None:
    if not hamby.is_installed():
        hamby.fetch_hamby()


@module.ui
def fetch_banner_ui() -> Tag:
    button = ui.input_action_button("fetch", "Fetch the Hamby study", class_="primary")
    return when("can_fetch", tags.div(tags.p(BANNER_TEXT), button, status_ui("status"), class_="banner"))


def bind_fetch_button(
    button: Callable[[], int], status_id: str, install: Task[None], state: State, url_changes: Mapping[str, str]
) -> None:
    """On a click of `button`, run `install`, with its progress in the status `status_id`, and apply `url_changes`."""

    @render_status(status_id)
    def fetch_job() -> Task[None]:
        req(button())
        return install

    @reactive.effect
    def _open_fetched_study() -> None:
        fetch_job()
        state.refresh_sources()
        state.address.go(url_changes)


@module.server
def fetch_banner_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    url_changes: dict[str, str] = {url.STUDY: hamby.CORRECTED_STUDY, url.PAGE: "explain"}
    bind_fetch_button(input.fetch, "status", install_hamby, state, url_changes)

    @conditions
    def _get_conditions() -> dict[str, object]:
        is_relevant = state.address[url.STUDY] in hamby.STUDY_NAMES or state.address[url.PAGE] == "data"
        return {"can_fetch": hamby.CORRECTED_STUDY in state.sources() and is_relevant and not hamby.is_installed()}
