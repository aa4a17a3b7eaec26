"""The view of whether LIME selects the same features under different bin counts and seeds."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from htmltools import Tag, TagChild
from shiny import Inputs, Outputs, Session, module

from explainers.core.formatting import format_percent
from explainers.lab.comparison import RANK_NAMES, across_seeds, compare_settings
from explainers.methods.lime.settings import LimeSettings
from explainers.studies.study import Study
from explainers.studies.validation.suspect_features import suspect_features
from limewood import figures
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.lab.common import render_figure_notes
from limewood.app.lab.settings_grid import get_settings_grid
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State
from limewood.app.widgets import make_segmented_control
from limewood.markup.blocks import render_notes, render_table

RANK_KEY = TextKey("lab.rank", "1")
RANK_TITLES = {str(rank): f"{name} feature" for rank, name in enumerate(RANK_NAMES, 1)}


def compare_bin_counts(
    study: Study, grid: list[LimeSettings], label: str | None, rank: int, width: int
) -> CardContent[pd.DataFrame]:
    """Plot the feature at `rank`, counted from 1, for each case and each of the settings in `grid`."""
    comparison = compare_settings(study, grid, label=label, with_sufficiency=False)
    frame = comparison.to_frame()
    figure = figures.feature_map(comparison.results, rank, width, suspect_features(study))
    notes = [_render_agreement(frame, rank), render_figure_notes(comparison.notes)]
    return CardContent(frame, plot=figure, notes=notes, csv=frame)


def _render_agreement(frame: pd.DataFrame, rank: int) -> Tag | None:
    """Return the note on how often two bin counts agree on the feature at `rank`, by sampling and neighbours."""
    kinds = frame.sampling + ", " + frame.neighbours
    means = frame.groupby(kinds, sort=False)[f"consistency_{RANK_NAMES[rank - 1]}"].mean().dropna()
    if means.empty:
        return None
    percentages = "; ".join(f"{kind} {format_percent(fraction)}" for kind, fraction in means.items())
    return render_notes([f"Two bin counts name the same feature in this share of cases: {percentages}."])


def compare_seeds(
    study: Study, settings: LimeSettings, label: str | None, rank: int, width: int
) -> CardContent[pd.DataFrame]:
    """Plot the feature at `rank`, counted from 1, for each case and seed, under `settings` and under classic LIME."""
    repeats = across_seeds(study, settings, label=label)
    frame = repeats.to_frame()
    percentages = {name: frame[name].map(format_percent) for name in (*RANK_NAMES, "top_three")}
    headers = [f"{settings}: draws", "Same first", "Same second", "Same third", "Same ordered top three"]
    table = render_table(frame.assign(**percentages), "Stability over ten seeds", headers, numeric_columns=percentages)
    figure = figures.seed_map(repeats, rank, width, suspect_features(study))
    return CardContent(frame, plot=figure, notes=[table, render_figure_notes(repeats.notes)], csv=frame)


@module.ui
def feature_map_ui(title: str, label: str, read: str, tools: TagChild = None) -> Tag:
    """Return the card of one heatmap. `label` is for screen readers; `read` and `tools` are as in `card`."""
    return make_result_card(title, output_plot("plot", label), status_first=True, read=read, tools=tools)


@module.server
def feature_map_server(
    input: Inputs, output: Outputs, session: Session, prepare: Callable[[], CardTask], filename: str
) -> None:
    """Fill a `feature_map_ui` from the task that `prepare` returns. `filename` names its CSV download."""
    render_result(plots=["plot"], markup=["notes"], downloads={"csv": filename})(prepare)


@module.ui
def consistency_ui() -> Tag:
    bins = feature_map_ui(
        "bins",
        "Across bin counts",
        "The feature at this rank, by case and setting",
        read="A column is a case. One colour down a column means that the settings agree. Click a cell to open it.",
        tools=make_segmented_control("rank", "Rank", RANK_TITLES),
    )
    seeds = feature_map_ui(
        "seeds",
        "Across ten seeds",
        "The feature at this rank, by case and seed",
        read="The Explain page's setting, and classic LIME with 5,000 random draws.",
    )
    return make_content_area(bins, seeds)


@module.server
def consistency_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    rank = state.controls.bind_radio_buttons("rank", RANK_KEY, lambda: RANK_TITLES)

    def prepare_bins() -> CardTask:
        width = state.viewport().get_content_width()
        return partial(compare_bin_counts, state.cohort(), get_settings_grid(state), state.label(), int(rank()), width)

    def prepare_seeds() -> CardTask:
        width = state.viewport().get_content_width()
        return partial(compare_seeds, state.cohort(), state.settings(), state.label(), int(rank()), width)

    feature_map_server("bins", prepare_bins, "consistency.csv")
    feature_map_server("seeds", prepare_seeds, "seeds.csv")


CONSISTENCY = Page("consistency", "Consistency", consistency_ui, consistency_server, [RANK_KEY])
