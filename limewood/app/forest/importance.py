"""The view of feature importance, by SHAP values and by the model's Gini and permutation measures."""

from functools import partial

import pandas as pd
from htmltools import Tag
from shiny import Inputs, Outputs, Session, module

from explainers.inspection.importance import compute_importance
from explainers.methods.registry import explain_evaluated_cases
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import SHAP
from explainers.studies.study import Study
from limewood import figures
from limewood.app.forest.common import get_importance_kinds
from limewood.app.kit.plot import output_plot
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State, Suspects
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import render_notes, render_row

KIND_TITLES = {"gini": "Gini", "permutation": "permutation"}


def compute_shap_summary(study: Study, output_index: int, suspects: Suspects) -> CardContent[Explanation]:
    """Plot the mean absolute SHAP value of each feature, and the beeswarm of the cases' values."""
    result = explain_evaluated_cases(study, SHAP, output_index)
    bars, swarm = figures.shap_importance(result, suspects), figures.beeswarm(result, suspects)
    return CardContent(result, sizes=bars, swarm=swarm, notes=render_notes(result.notes), csv=result.to_frame)


@module.ui
def shap_ui() -> Tag:
    sizes = output_plot("sizes", "Mean size of each feature's SHAP value")
    swarm = output_plot("swarm", "Beeswarm of SHAP values")
    return make_result_card(
        "What matters most",
        render_row(sizes, swarm, css_class="columns wide-right"),
        read="Bars: the mean size of each feature's push. "
        "A dot is a case, placed by its push and coloured by its value. Click one.",
    )


@module.server
def shap_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["sizes", "swarm"], markup=["notes"], downloads={"csv": "shap.csv"})
    def content() -> CardTask[Explanation]:
        return partial(compute_shap_summary, state.cohort(), state.get_output_index(), state.get_suspects())


def compute_importance_card(study: Study, suspects: Suspects) -> CardContent[pd.DataFrame]:
    """Plot each kind of importance that the model supports. The result has a row per feature and a column per kind."""
    results = {kind: compute_importance(study, kind) for kind in get_importance_kinds(study)}
    plots = dict.fromkeys(KIND_TITLES) | {
        kind: figures.ranked_bars(study, result.values, f"{KIND_TITLES[kind]}: {result.measure}", suspects)
        for kind, result in results.items()
    }
    values = pd.DataFrame({kind: result.values for kind, result in results.items()}).rename_axis("feature")
    notes = render_notes(note for result in results.values() for note in result.notes)
    return CardContent(values, **plots, notes=notes, csv=values)


@module.ui
def ranking_ui() -> Tag:
    gini = when("gini", output_plot("gini", "Gini importance").add_class("ignores-cohort"))
    return make_result_card(
        "The model's own ranking",
        render_row(gini, output_plot("permutation", "Permutation importance"), css_class="columns"),
        read="Longer bars matter more. These order the main effects.",
    )


@module.server
def ranking_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["gini", "permutation"], markup=["notes"], downloads={"csv": "importance.csv"})
    def content() -> CardTask[pd.DataFrame]:
        return partial(compute_importance_card, state.revealed_cohort(), state.get_suspects())

    conditions(lambda: {"gini": "gini" in get_importance_kinds(state.study())})


@module.ui
def importance_ui() -> Tag:
    return make_content_area(shap_ui("shap"), ranking_ui("ranking"))


@module.server
def importance_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    shap_server("shap", state)
    ranking_server("ranking", state)


IMPORTANCE = Page("overview", "What matters most", importance_ui, importance_server)
