"""The view that ranks LIME's settings by their faithfulness over all cases, and recommends one."""

import time
from collections.abc import Iterator
from functools import partial

import pandas as pd
from htmltools import Tag, tags
from shiny import Inputs, Outputs, Session, module, reactive, ui

from explainers.lab.comparison import RECOMMENDATION_RULE, SettingsComparison, iterate_comparisons
from explainers.methods.lime.settings import LimeSettings
from explainers.studies.study import Study
from limewood import figures
from limewood.app.kit.plot import output_plot
from limewood.app.lab.common import render_apply_link
from limewood.app.lab.settings_grid import get_settings_grid
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State
from limewood.markup.blocks import render_notes, render_table

MIN_RENDER_INTERVAL_SECONDS = 0.8
MIN_COMPUTE_TO_RENDER_RATIO = 20  # This limits the rendering of partial results to 5% of the time.


def iter_rankings(study: Study, grid: list[LimeSettings], label: str | None, width: int) -> Iterator[CardContent]:
    """Yield the ranking of the settings in `grid` that have been compared so far: periodically, and when complete."""
    next_render_time = 0.0
    for comparison in iterate_comparisons(study, grid, label=label):
        if comparison.marks or time.monotonic() > next_render_time:
            start_time = time.monotonic()
            yield _render_ranking(comparison, width)
            end_time = time.monotonic()
            interval = max(MIN_RENDER_INTERVAL_SECONDS, MIN_COMPUTE_TO_RENDER_RATIO * (end_time - start_time))
            next_render_time = end_time + interval


def _render_ranking(comparison: SettingsComparison, width: int) -> CardContent[pd.DataFrame]:
    frame = comparison.to_frame()
    best = comparison.recommend() if comparison.marks else None  # Only the complete comparison has `marks`.
    return CardContent(
        frame,
        advice=_render_recommendation(comparison, best),
        plot=figures.ranking(comparison, width),
        measures=_render_ranking_table(comparison, frame, best),
        notes=render_notes(["Click a setting to apply it.", *comparison.notes]),
        csv=frame,
    )


def _render_recommendation(comparison: SettingsComparison, best: LimeSettings | None) -> Tag:
    """Return the paragraph that recommends `best`, or a placeholder while the comparison is incomplete (None)."""
    if best is None:
        return tags.p("The recommendation follows once every sufficiency is in.", class_="recommendation muted")
    apply_button = render_apply_link("Apply the recommended setting", best, "primary")
    heading = tags.b(f"Recommended: {best}. {comparison.get_warning()}")
    return tags.p(heading, tags.span(RECOMMENDATION_RULE), apply_button, class_="recommendation")


def _render_ranking_table(comparison: SettingsComparison, frame: pd.DataFrame, best: LimeSettings | None) -> Tag:
    """Return `frame`, the metrics of `comparison`, as a table of links in which the row of `best` is highlighted."""
    links = [render_apply_link(name, comparison.get_settings(name)) for name in frame.setting]
    r2 = frame.r2.map("{:.2f}".format, na_action="ignore")
    displayed = pd.DataFrame({"Setting": links, "MSE": frame.mse, "R²": r2})
    if frame.wrong_side.notna().any():
        displayed["Wrong side"] = frame.wrong_side
        if comparison.study.truth is not None:
            displayed["…of the model's errors"] = frame.wrong_side_of_errors
    displayed["Sufficiency"] = frame.sufficiency
    best_mask = frame.setting == str(best)
    return render_table(displayed, "The settings, by rising MSE", highlighted=best_mask, numeric_columns=["R²"])


@module.ui
def ranking_ui() -> Tag:
    ranking_card = make_result_card(
        "Which setting is faithful?",
        ui.output_ui("advice"),
        output_plot("plot", "MSE, R², wrong side and sufficiency by setting"),
        ui.output_ui("measures"),
        status_first=True,
        read="MSE: how far LIME ends from the score. "
        "Sufficiency: how far the score moves when only the named features are kept.",
    )
    return make_content_area(ranking_card)


@module.server
def ranking_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["plot"], markup=["advice", "measures", "notes"], downloads={"csv": "lime-settings.csv"})
    def content() -> CardTask:
        with reactive.isolate():  # Otherwise resizing the window would restart a cancelled ranking.
            width = state.viewport().get_content_width()
        return partial(iter_rankings, state.cohort(), get_settings_grid(state), state.label(), width)


RANKING = Page("compare", "Rank the settings", ranking_ui, ranking_server)
