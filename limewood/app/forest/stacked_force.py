"""The view of all cases' force plots, stacked side by side."""

from functools import partial

from htmltools import Tag
from shiny import Inputs, Outputs, Session, module

from explainers.methods.registry import explain_row_sample
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import SHAP
from explainers.studies.study import Study
from limewood import figures
from limewood.app.kit.plot import output_plot
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State, Suspects
from limewood.markup.blocks import render_notes

MAX_CASE_COUNT = 1000


def compute_stacked_force(study: Study, output_index: int, suspects: Suspects) -> CardContent[Explanation]:
    """Plot the SHAP values of up to MAX_CASE_COUNT cases of `study`."""
    result = explain_row_sample(study, SHAP, output_index, reference=False, max_row_count=MAX_CASE_COUNT)
    figure = figures.stacked_force(result, suspects)
    return CardContent(result, plot=figure, notes=render_notes(result.notes), csv=result.to_frame)


@module.ui
def stacked_force_ui() -> Tag:
    force_card = make_result_card(
        "All force plots",
        output_plot("plot", "All force plots, stacked"),
        read="The line is the score. Orange bands below push it up, blue bands above push it down; "
        "darker bands are the leading features. Click a case.",
    )
    return make_content_area(force_card)


@module.server
def stacked_force_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["plot"], markup=["notes"], downloads={"csv": "force-plots.csv"})
    def content() -> CardTask[Explanation]:
        return partial(compute_stacked_force, state.cohort(), state.get_output_index(), state.get_suspects())


STACKED_FORCE = Page("stacked", "All force plots", stacked_force_ui, stacked_force_server)
