"""The view of how the score depends on one feature: partial dependence, and SHAP values by feature value."""

from functools import partial

import pandas as pd
from htmltools import Tag
from shiny import Inputs, Outputs, Session, module

from explainers.inspection.partial_dependence import PartialDependence, partial_dependence
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.registry import explain_row_sample
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import SHAP
from explainers.studies.study import Study
from limewood import figures
from limewood.app.forest.common import REFERENCE_ROWS_NOTE, get_figure_width, restrict_to_view
from limewood.app.kit.input_bindings import TextGetter
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State, Suspects
from limewood.app.widgets import select
from limewood.markup.blocks import render_notes, render_row

FEATURE_KEY = TextKey("forest.feature")
COLOUR_FEATURE_KEY = TextKey("forest.by")


def compute_curves_card(study: Study, feature: str, output_index: int, width: int) -> CardContent[PartialDependence]:
    """Plot the partial dependence on `feature`, overlaid on the reference rows' contributions, `width` pixels wide."""
    dependence = partial_dependence(study, feature, label=study.get_class_label(output_index))
    contributions = explain_row_sample(study, FLOOR, output_index, reference=True)
    values = [study.schema[feature].format_value(value) for value in dependence.grid]
    notes = [*contributions.selection.notes, REFERENCE_ROWS_NOTE]
    if study.schema[feature].has_many_levels:
        notes.append(f"The curves pass through the {len(values)} commonest levels.")
    figure = figures.dependence_plot(dependence, contributions, width)
    means = pd.DataFrame({"value": values, "mean": dependence.mean})
    return CardContent(dependence, plot=figure, notes=render_notes(notes), csv=means)


@module.ui
def curves_ui() -> Tag:
    return make_result_card(
        "Partial dependence",
        render_row(select("feature", "Feature")),
        output_plot("plot", "Partial dependence over the contributions"),
        read="The curves set the feature to each value in turn. "
        "Where they run on without dots, the model is extrapolating.",
        css_class="ignores-cohort",
    )


@module.server
def curves_server(input: Inputs, output: Outputs, session: Session, state: State) -> TextGetter:
    """Serve the card, and return a calc of the selected feature."""
    feature = state.controls.select("feature", FEATURE_KEY, state.feature_titles)

    @render_result(plots=["plot"], markup=["notes"], downloads={"csv": "partial-dependence.csv"})
    def content() -> CardTask[PartialDependence]:
        return partial(compute_curves_card, state.study(), feature(), state.get_output_index(), get_figure_width(state))

    return feature


def compute_shap_dependence(
    study: Study, output_index: int, feature: str, colour_feature: str, suspects: Suspects, width: int
) -> CardContent[Explanation]:
    """Plot the cases' SHAP values for `feature` against its values, coloured by `colour_feature`."""
    result = explain_row_sample(study, SHAP, output_index, reference=False)
    figure = figures.main_effects(result, [feature], colour_feature, suspects=suspects, width=width)
    return CardContent(result, plot=figure, notes=render_notes(result.selection.notes), csv=result.to_frame)


@module.ui
def shap_ui() -> Tag:
    return make_result_card(
        "SHAP dependence",
        render_row(select("by", "Colour by")),
        output_plot("plot", "SHAP value against the feature's value"),
        read="A dot is a case. Colours that separate vertically show an interaction.",
    )


@module.server
def shap_server(input: Inputs, output: Outputs, session: Session, state: State, feature: TextGetter) -> None:
    colour_feature = state.controls.select("by", COLOUR_FEATURE_KEY, state.feature_titles, default=1)
    state.address.set_resolver(COLOUR_FEATURE_KEY, restrict_to_view(state, "dependence", colour_feature))

    @render_result(plots=["plot"], markup=["notes"], downloads={"csv": "shap.csv"})
    def content() -> CardTask[Explanation]:
        study, output_index = state.cohort(), state.get_output_index()
        suspects, width = state.get_suspects(), get_figure_width(state)
        return partial(compute_shap_dependence, study, output_index, feature(), colour_feature(), suspects, width)


@module.ui
def dependence_ui() -> Tag:
    return make_content_area(curves_ui("curves"), shap_ui("shap"))


@module.server
def dependence_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    feature = curves_server("curves", state)
    state.address.set_resolver(FEATURE_KEY, restrict_to_view(state, "dependence", feature))
    shap_server("shap", state, feature)


DEPENDENCE = Page("dependence", "Dependence", dependence_ui, dependence_server, [FEATURE_KEY, COLOUR_FEATURE_KEY])
