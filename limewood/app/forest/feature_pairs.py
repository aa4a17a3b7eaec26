"""The view of pairs of features: their ranking by interaction, and the contribution surface of one pair."""

import math
from collections.abc import Callable
from functools import partial

import pandas as pd
from htmltools import Tag, TagList
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.core.errors import InputError
from explainers.methods.forest_floor.goodness_of_fit import goodness_of_fit, rank_pairs
from explainers.methods.results import Explanation
from limewood import figures
from limewood.app.forest.common import (
    NEIGHBOUR_COUNT_KEY,
    ROW_SET_KEY,
    FloorOptions,
    bind_row_set_input,
    describe_unit,
    get_figure_width,
    get_row_notes,
    make_neighbour_count_input,
    restrict_to_view,
)
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import FlagKey, TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, select, when
from limewood.figures.common.text import format_feature_titles
from limewood.markup.blocks import card, go_to, render_metrics, render_notes, render_row, render_table

X_KEY = TextKey("forest.x")
Y_KEY = TextKey("forest.y")
FLAT_KEY = FlagKey("forest.flat", "0")
MAX_LISTED_PAIRS = 10
SURFACE_WIDTH_FRACTION = 0.58  # The card's fraction of the content area.


def rank_feature_pairs(options: FloorOptions) -> CardContent[pd.DataFrame]:
    """Rank the pairs of features on the reference rows' contributions, and cache the ranking."""
    if len(options.study.schema) < 2:
        raise InputError(f"Pairs need two features or more; the model has {len(options.study.schema)}.")
    result = options.compute_contributions(reference=True)
    key = ("pairs", result.parts.weights, result.selection.rows, options.neighbour_count)
    pairs = options.study.cached(*key, compute=partial(rank_pairs, result, options.neighbour_count))
    return CardContent(pairs, csv=pairs)


def _render_pair_link(state: State, first: str, second: str) -> Tag:
    title = " and ".join(format_feature_titles(state.study(), [first, second], state.get_suspects()))
    return go_to(title, {X_KEY: first, Y_KEY: second})


@module.ui
def ranking_ui() -> Tag:
    return card(
        "Pairs that act together",
        ui.output_ui("best"),
        make_csv_link(),
        status_ui("status"),
        read="Ranked by the fit that they gain together. Click a pair.",
    )


@module.server
def ranking_server(input: Inputs, output: Outputs, session: Session, state: State) -> Callable[[], pd.DataFrame]:
    """Serve the card, and return a getter of the result of `rank_pairs`, which has the strongest interaction first."""

    @render_result(downloads={"csv": "pairs.csv"})
    def content() -> CardTask[pd.DataFrame]:
        return partial(rank_feature_pairs, FloorOptions.from_state(state))

    @render.ui
    def best() -> TagList:
        """The table of the `MAX_LISTED_PAIRS` highest-ranked pairs."""
        top = content().result.head(MAX_LISTED_PAIRS)
        columns = {
            "Pair": [_render_pair_link(state, first, second) for first, second in zip(top["first"], top.second)],
            "R² apart": top.apart.map("{:.2f}".format, na_action="ignore"),
            "R² together": top.together.map("{:.2f}".format, na_action="ignore"),
            "Gain": top.gain.map("{:z.4f}".format, na_action="ignore"),
        }
        class_suffix = f", for “{state.study().get_class_title(state.get_output_index())}”" if "label" in top else ""
        table = render_table(pd.DataFrame(columns), "Feature pairs by gain", numeric_columns=list(columns)[1:])
        return TagList(table, render_notes([f"Ranked on the reference rows{class_suffix}."]))

    return lambda: content().result


def compute_surface_card(
    options: FloorOptions, pair: list[str], reference: bool, flat: bool, width: int
) -> CardContent[Explanation]:
    """Plot the summed contribution of the features `pair` for the reference rows or the cases, in 2D if `flat`."""
    result = options.compute_contributions(reference)
    k = options.neighbour_count
    fits = {f"R² of {options.study.schema[name].title} alone": goodness_of_fit(result, name, k) for name in pair}
    fits["R² together"] = goodness_of_fit(result, pair, k)
    return CardContent(
        result,
        fits=render_metrics(**{name: "–" if math.isnan(r2) else f"{r2:.2f}" for name, r2 in fits.items()}),
        plot=figures.pair_surface(result, pair, k, flat, width),
        notes=render_notes([describe_unit(result), *get_row_notes(result)]),
    )


@module.ui
def surface_ui() -> Tag:
    controls = render_row(
        select("x", "First"),
        select("y", "Second"),
        select("rows", "Rows"),
        make_neighbour_count_input(),
        when("webgl", ui.input_checkbox("flat", "From above")),
    )
    return card(
        "Two features and their surface",
        controls,
        ui.output_ui("fits"),
        output_plot("plot", "Two features against their summed contribution"),
        ui.output_ui("notes"),
        status_ui("status"),
        read="Height is their summed contribution. A twisted surface is an interaction.",
    )


@module.server
def surface_server(
    input: Inputs, output: Outputs, session: Session, state: State, ranked: Callable[[], pd.DataFrame]
) -> None:
    def get_x_choices() -> dict[str, str]:
        """Return the features' titles by name, those of the best pair first."""
        best = ranked()[["first", "second"]].head(1).to_numpy().ravel()
        return {name: state.feature_titles()[name] for name in best} | state.feature_titles()

    def get_y_choices() -> dict[str, str]:
        """Return all titles but that of `x`. The best pair's second is first, so that a change of `x` keeps it."""
        names = [*ranked().second.head(1), *get_x_choices()]
        return {name: state.feature_titles()[name] for name in names if name != x()}

    x = state.controls.select("x", X_KEY, restrict_to_view(state, "pairs", get_x_choices))
    y = state.controls.select("y", Y_KEY, get_y_choices)
    state.address.set_resolver(X_KEY, x)
    state.address.set_resolver(Y_KEY, y)
    row_set = bind_row_set_input(state)
    is_flat = state.controls.bind_checkbox("flat", FLAT_KEY)
    state.controls.bind_number("k", NEIGHBOUR_COUNT_KEY)

    conditions(lambda: {"webgl": state.has_webgl()})

    @render_result(plots=["plot"], markup=["fits", "notes"])
    def content() -> CardTask[Explanation]:
        flat = is_flat() or not state.has_webgl()
        options, width = FloorOptions.from_state(state), get_figure_width(state, SURFACE_WIDTH_FRACTION)
        return partial(compute_surface_card, options, [x(), y()], row_set() == "reference", flat, width)


@module.ui
def pairs_ui() -> Tag:
    return make_content_area(render_row(surface_ui("surface"), ranking_ui("ranking"), css_class="columns wide-left"))


@module.server
def pairs_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    surface_server("surface", state, ranking_server("ranking", state))


FEATURE_PAIRS = Page("pairs", "Pairs in 3D", pairs_ui, pairs_server, [X_KEY, Y_KEY, FLAT_KEY, ROW_SET_KEY])
