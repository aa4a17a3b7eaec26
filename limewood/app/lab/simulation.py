"""The view of how often each method recovers the known active features of simulated functions."""

from dataclasses import replace
from functools import partial

import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module

from explainers.lab.ground_truth import GROUND_TRUTHS, recovery
from explainers.methods.lime.settings import LimeSettings
from limewood import figures
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.lab.settings_grid import get_settings_grid
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.markup.blocks import card

MAX_ACTIVE_FEATURES = 3  # A case has up to this many, so every setting must select at least as many.


def compute_recovery_card(grid: list[LimeSettings], width: int) -> CardContent[pd.DataFrame]:
    """Run `recovery` for the settings in `grid`, and return its table and a heatmap that is `width` pixels wide."""
    frame = recovery([replace(settings, n_features=max(settings.n_features, MAX_ACTIVE_FEATURES)) for settings in grid])
    return CardContent(frame, plot=figures.recovery_plot(frame, width), csv=frame)


@module.ui
def simulation_ui() -> Tag:
    formulas = [tags.li(tags.b(f"{name}: "), truth.formula) for name, truth in GROUND_TRUTHS.items()]
    recovery_card = card(
        "Functions with known active features",
        tags.ul(formulas, class_="note"),
        status_ui("status"),
        output_plot("plot", "How often each method finds the active features"),
        make_csv_link(),
        read="A forest learns each function of eight features. "
        "Shown: the share of a case's active features that a method ranks on top.",
        css_class="ignores-cohort",
    )
    return make_content_area(recovery_card)


@module.server
def simulation_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["plot"], downloads={"csv": "recovery.csv"})
    def content() -> CardTask[pd.DataFrame]:
        return partial(compute_recovery_card, get_settings_grid(state), state.viewport().get_content_width())


SIMULATION = Page("simulation", "A known truth", simulation_ui, simulation_server)
