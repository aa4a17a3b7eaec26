"""The view of forestFloor's main effects: contribution against value, in one panel for each feature."""

from dataclasses import dataclass
from functools import partial

import pandas as pd
from htmltools import Tag
from shiny import Inputs, Outputs, Session, module

from explainers.core.formatting import format_number
from explainers.inspection.importance import importance
from explainers.methods.forest_floor.explain import FLOOR, get_leaf_modes
from explainers.methods.results import Explanation
from explainers.studies.study import Study
from limewood import figures
from limewood.app.forest.common import (
    LEAVES_KEY,
    NEIGHBOUR_COUNT_KEY,
    REFERENCE_ROWS_NOTE,
    FloorOptions,
    bind_row_set_input,
    describe_unit,
    get_figure_width,
    get_importance_kinds,
    get_row_notes,
    make_neighbour_count_input,
)
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State, Suspects
from limewood.app.widgets import conditions, make_pagination_choices, select, when
from limewood.markup.blocks import render_notes, render_row

ROWS_KEY = TextKey("forest.rows", "reference")
ORDER_KEY = TextKey("forest.order")
COLOUR_KEY = TextKey("forest.colour")
START_INDEX_KEY = TextKey("forest.from")
URL_KEYS = (ROWS_KEY, ORDER_KEY, COLOUR_KEY, NEIGHBOUR_COUNT_KEY, LEAVES_KEY, START_INDEX_KEY)
PANELS_PER_PAGE = 12
NO_COLOUR = "(none)"
ALL_CLASSES = "(each class)"
REFERENCE_FLAGS_BY_ROW_SET = {"reference": [True], "cases": [False], "both": [True, False]}


@dataclass(frozen=True)
class EffectsOptions:
    """The display options. `start_index` is that of the first displayed feature in `order`. `width` is in pixels."""

    row_set: str
    order: str
    colour: str
    start_index: int
    column_count: int
    width: int


def compute_effects_card(
    floor_options: FloorOptions, options: EffectsOptions, suspects: Suspects
) -> CardContent[list[Explanation]]:
    """Plot one page of main effects. The result has an explanation for each displayed row set."""
    study = floor_options.study
    results = list(map(floor_options.compute_contributions, REFERENCE_FLAGS_BY_ROW_SET[options.row_set]))
    features = study.features if options.order == "columns" else list(importance(study, options.order).index)
    figure = figures.main_effects(
        results,
        features[options.start_index : options.start_index + PANELS_PER_PAGE],
        colour=None if options.colour in (NO_COLOUR, ALL_CLASSES) else options.colour,
        k=floor_options.neighbour_count,
        columns=options.column_count,
        all_classes=options.colour == ALL_CLASSES,
        suspects=suspects,
        width=options.width,
    )
    notes = render_notes(_get_notes(results, options.colour))
    return CardContent(results, plot=figure, notes=notes, csv=partial(_concatenate_results, results))


def _get_notes(results: list[Explanation], colour: str) -> list[str]:
    """Return the notes below the plot: on the unit, the bootstrap term and the displayed rows."""
    first = results[0]
    notes = []
    if colour == ALL_CLASSES:
        notes.append(f"Contributions are in {first.unit}.")
    elif len(first.study.classes) <= 2 or first.by is not FLOOR:  # Otherwise the figure's caption names the unit.
        notes.append(describe_unit(first))
    if first.by is FLOOR:
        bounds = dict.fromkeys(format_number(bound, 2) for bound in (first.bootstrap.min(), first.bootstrap.max()))
        notes.append(f"The bootstrap term, the trees' roots less the training mean, is {' to '.join(bounds)}.")
    if len(results) > 1:
        notes += [*first.notes, f"The ringed dots are cases. {REFERENCE_ROWS_NOTE}"]
    return list(dict.fromkeys([*notes, *get_row_notes(results[-1], colour)]))


def _concatenate_results(results: list[Explanation]) -> pd.DataFrame:
    """Return `results` as one table, whose column `rows` is "reference" or "cases"."""
    frames = [result.to_frame().assign(rows="reference" if result.reference else "cases") for result in results]
    return pd.concat(frames, ignore_index=True)


def _get_order_choices(study: Study) -> dict[str, str]:
    return {kind: f"{kind} importance" for kind in get_importance_kinds(study)} | {"columns": "columns"}


def _get_colour_choices(study: Study, titles: dict[str, str]) -> dict[str, str]:
    colours = {}
    if len(study.classes) > 2:
        colours[ALL_CLASSES] = "one colour a class"
    if study.classes:
        colours["class"] = "true class" if study.truth is not None else "class (of a case, its call)"
    return colours | {"score": "score", NO_COLOUR: "nothing"} | titles


@module.ui
def main_effects_ui() -> Tag:
    controls = render_row(
        select("rows", "Rows"),
        select("order", "Order"),
        select("colour", "Colour by"),
        make_neighbour_count_input(),
        when("leaves", select("leaves", "Leaves")),
        when("pages", select("start", "Features")),
    )
    effects_card = make_result_card(
        "Main effects",
        controls,
        output_plot("plot", "Contribution against value, one panel a feature"),
        read="A dot is a row. A high R² means that the feature acts alone; "
        "a vertical spread of colours shows an interaction.",
    )
    return make_content_area(effects_card)


@module.server
def main_effects_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    def get_page_choices() -> dict[str, str]:
        return make_pagination_choices(len(state.study().schema), PANELS_PER_PAGE)

    controls = state.controls
    row_set = bind_row_set_input(state, ROWS_KEY, REFERENCE_FLAGS_BY_ROW_SET)
    order = controls.select("order", ORDER_KEY, lambda: _get_order_choices(state.study()))
    colour = controls.select("colour", COLOUR_KEY, lambda: _get_colour_choices(state.study(), state.feature_titles()))
    start = controls.select("start", START_INDEX_KEY, get_page_choices)
    controls.select("leaves", LEAVES_KEY, lambda: get_leaf_modes(state.study()))
    controls.bind_number("k", NEIGHBOUR_COUNT_KEY)

    conditions(lambda: {"leaves": get_leaf_modes(state.study()), "pages": len(get_page_choices()) > 1})

    @render_result(plots=["plot"], markup=["notes"], downloads={"csv": "contributions.csv"})
    def content() -> CardTask[list[Explanation]]:
        column_count, width = state.viewport().column_count, get_figure_width(state)
        options = EffectsOptions(row_set(), order(), colour(), int(start()), column_count, width)
        return partial(compute_effects_card, FloorOptions.from_state(state), options, state.get_suspects())


MAIN_EFFECTS = Page("effects", "Main effects", main_effects_ui, main_effects_server, URL_KEYS)
