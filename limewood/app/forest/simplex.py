"""The view of the three-class simplex, in which a feature moves each row towards a class's corner."""

from functools import partial

import pandas as pd
from htmltools import Tag
from shiny import Inputs, Outputs, Session, module, req, ui

from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.forest_floor.simplex import simplex
from explainers.methods.registry import explain_row_sample
from explainers.models.units import get_score_total
from explainers.studies.study import Study
from limewood import figures
from limewood.app.forest.common import (
    ROW_SET_KEY,
    bind_row_set_input,
    get_figure_width,
    get_row_notes,
    restrict_to_view,
)
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import FlagKey, TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State
from limewood.app.widgets import conditions, select, when
from limewood.markup.blocks import render_notes, render_row

FEATURE_KEY = TextKey("forest.part")
COLOUR_KEY = TextKey("forest.shade")
ZOOM_KEY = FlagKey("forest.zoom", "0")
IS_3D_KEY = FlagKey("forest.solid", "0")
URL_KEYS = (FEATURE_KEY, COLOUR_KEY, ROW_SET_KEY, ZOOM_KEY, IS_3D_KEY)
ALL_FEATURES = "(all features)"
EDGE_TOLERANCE = 1e-12


def has_three_class_probabilities(study: Study) -> bool:
    """Return True if there are three classes and the contributions are probabilities. Log-odds form no simplex."""
    unit = study.model.attribution_unit
    return len(study.classes) == 3 and get_score_total(unit) == 1


def compute_simplex_card(
    study: Study, reference: bool, feature: str | None, colour: str, is_zoomed: bool, is_3d: bool, width: int
) -> CardContent[pd.DataFrame]:
    """Plot the class rates plus each row's contribution of `feature` or, if it is None, of all features.

    The rows are a sample of the reference if `reference` is true, and otherwise of the cases. `colour` is "class" or a
    feature name, and `width` is in pixels. The result holds the coordinates, with a column for each class.
    """
    result = explain_row_sample(study, FLOOR, 0, reference)
    figure = figures.simplex_plot(result, feature, colour, is_zoomed, is_3d, width)
    coordinates = simplex(result, feature)
    notes = get_row_notes(result, colour)
    clipped_count = int((coordinates < EDGE_TOLERANCE).any(axis=1).sum())
    if feature and clipped_count:
        notes.append(f"{clipped_count} of the points would pass the triangle's edge, and are drawn on it.")
    frame = pd.DataFrame(coordinates, result.selection.ids, study.classes)
    return CardContent(frame, plot=figure, notes=render_notes(notes), csv=frame)


@module.ui
def simplex_ui() -> Tag:
    controls = render_row(
        select("part", "Contribution of"),
        select("colour", "Colour by"),
        select("rows", "Rows"),
        when("flat", ui.input_checkbox("zoom", "Zoom")),
        when("supports_3d", ui.input_checkbox("solid", "3D, lifted by the value")),
    )
    simplex_card = make_result_card(
        "Class simplex",
        controls,
        output_plot("plot", "The simplex of three classes"),
        read="From the class rates (+), a feature moves each row towards a corner.",
    )
    return make_content_area(simplex_card)


@module.server
def simplex_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    controls, titles = state.controls, state.feature_titles
    selected_feature = controls.select("part", FEATURE_KEY, lambda: titles() | {ALL_FEATURES: "all features"})
    colour = controls.select("colour", COLOUR_KEY, lambda: {"class": "true class"} | titles())
    row_set = bind_row_set_input(state)
    is_zoomed = controls.bind_checkbox("zoom", ZOOM_KEY)
    is_3d_checked = controls.bind_checkbox("solid", IS_3D_KEY)
    state.address.set_resolver(FEATURE_KEY, restrict_to_view(state, "simplex", selected_feature))

    def supports_3d() -> bool:
        return selected_feature() != ALL_FEATURES and state.has_webgl()

    def is_3d() -> bool:
        return is_3d_checked() and supports_3d()

    conditions(lambda: {"flat": not is_3d(), "supports_3d": supports_3d()})

    @render_result(plots=["plot"], markup=["notes"], downloads={"csv": "simplex.csv"})
    def content() -> CardTask[pd.DataFrame]:
        req(has_three_class_probabilities(state.study()))
        feature = None if selected_feature() == ALL_FEATURES else selected_feature()
        study, reference, width = state.cohort(), row_set() == "reference", get_figure_width(state)
        return partial(compute_simplex_card, study, reference, feature, colour(), is_zoomed(), is_3d(), width)


SIMPLEX = Page("simplex", "Class simplex", simplex_ui, simplex_server, URL_KEYS, has_three_class_probabilities)
