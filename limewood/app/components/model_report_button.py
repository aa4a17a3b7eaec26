"""The button that downloads the HTML report on the whole model."""

from collections.abc import Callable
from functools import partial

from htmltools import Tag
from shiny import Inputs, Outputs, Session, module, ui

from limewood.app.kit.downloads import render_download
from limewood.app.state import State
from limewood.reports.model import model_report


@module.ui
def model_report_ui() -> Tag:
    return ui.download_button("html", "Report on the model")


@module.server
def model_report_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_download("limewood-model.html")
    def html() -> Callable[[], bytes]:
        build_report = partial(model_report, state.revealed_cohort(), state.settings(), state.label())
        return lambda: build_report().encode()
