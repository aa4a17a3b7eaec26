"""The status display of a card: the progress, cancellation or error of its background task."""

from htmltools import Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui

from limewood.app.kit.background import Background


@module.ui
def status_ui() -> Tag:
    """Create the status display. Like any module UI, it takes an id, which `status_server` must share.

    Returns
    -------
    Tag
        The message and the links Cancel and Run again. The style sheet shows each link only when it applies.
    """
    links = (
        ui.input_action_link("cancel", "Cancel", class_="cancel"),
        ui.input_action_link("restart", "Run again", class_="restart"),
    )
    return tags.div(ui.output_ui("message"), *links, class_="status")


@module.server
def status_server(input: Inputs, output: Outputs, session: Session, background: Background) -> None:
    """Fill the `status_ui` with the same id, and handle its links.

    Parameters
    ----------
    background : Background
        The computation whose status is displayed.
    """

    @render.ui
    def message() -> TagChild:
        status = background.status()
        if status.error_message:
            return tags.p(status.error_message, class_="error-message", role="alert")
        if status.is_cancelled:
            return tags.span("Cancelled.", class_="cancelled")
        if status.message:
            progress_bar = tags.progress({"aria-label": "Progress"}, value=status.fraction_done)
            return tags.span(f"{status.message}…", progress_bar, class_="job-progress")
        return None

    @reactive.effect
    @reactive.event(input.cancel)
    def _cancel_job() -> None:
        background.cancel()

    @reactive.effect
    @reactive.event(input.restart)
    def _restart_job() -> None:
        background.restart()
