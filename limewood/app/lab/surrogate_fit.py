"""The view of the surrogate's prediction against the model's score, for each of LIME's settings."""

from functools import partial

import pandas as pd
from htmltools import Tag
from shiny import Inputs, Outputs, Session, module

from explainers.lab.comparison import SettingsComparison, compare_settings
from explainers.methods.lime.settings import LimeSettings
from explainers.studies.study import Study
from limewood import figures
from limewood.app.kit.plot import output_plot
from limewood.app.lab.common import render_figure_notes
from limewood.app.lab.settings_grid import get_settings_grid
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State, Viewport


def compute_fit_card(
    study: Study, grid: list[LimeSettings], label: str | None, viewport: Viewport
) -> CardContent[SettingsComparison]:
    """Plot the surrogate's prediction against the score of each case, in one panel for each of `grid`."""
    comparison = compare_settings(study, grid, label=label, with_sufficiency=False)
    figure = figures.surrogate_against_model(comparison, 5 if viewport.is_wide else 2, viewport.get_content_width())
    notes = render_figure_notes(comparison.notes)
    return CardContent(comparison, plot=figure, notes=notes, csv=partial(_build_fit_table, comparison))


def _build_fit_table(comparison: SettingsComparison) -> pd.DataFrame:
    """Return the CSV table: the model's score, the surrogate's prediction and its R², by setting and case."""
    by_setting = {
        name: pd.concat([result.score, result.prediction, result.r2], axis=1)
        for name, result in comparison.results.items()
    }
    return pd.concat(by_setting, names=["setting"])


@module.ui
def surrogate_fit_ui() -> Tag:
    fit_card = make_result_card(
        "Surrogate against model",
        output_plot("plot", "Surrogate against model, a panel for each setting"),
        status_first=True,
        read="Across: the model's score. Up: where LIME ends. "
        "×: on the wrong side of the threshold. Click a case to open it.",
    )
    return make_content_area(fit_card)


@module.server
def surrogate_fit_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["plot"], markup=["notes"], downloads={"csv": "surrogate-against-model.csv"})
    def content() -> CardTask[SettingsComparison]:
        return partial(compute_fit_card, state.cohort(), get_settings_grid(state), state.label(), state.viewport())


SURROGATE_FIT = Page("fit", "Surrogate against model", surrogate_fit_ui, surrogate_fit_server)
