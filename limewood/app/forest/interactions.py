"""The view of the mean absolute SHAP interaction value of each pair of features."""

from functools import partial

from htmltools import Tag
from shiny import Inputs, Outputs, Session, module, req

from explainers.core.notes import NoteKind, filter_notes
from explainers.inspection.interactions import Interactions, compute_sampled_interactions
from explainers.studies.study import Study
from limewood import figures
from limewood.app.forest.common import get_figure_width
from limewood.app.kit.plot import output_plot
from limewood.app.page import Page, has_trees, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_result_card, render_result
from limewood.app.state import State, Suspects
from limewood.figures.common.theme import format_weight_title
from limewood.markup.blocks import render_notes


def compute_interactions_card(
    study: Study, output_index: int, suspects: Suspects, width: int
) -> CardContent[Interactions]:
    """Plot the matrix of SHAP interactions over a sample of the cases of `study`."""
    result = compute_sampled_interactions(study, output_index)
    label = study.get_class_label(output_index)
    figure = figures.interaction_matrix(study, result.values, label=label, width=width, suspects=suspects)
    unit_note = f"In {format_weight_title(result.shap)}, over {len(result.values)} cases."
    notes = [unit_note, *result.shap.selection.notes, *filter_notes(result.shap.notes, NoteKind.ONE_HOT)]
    return CardContent(result, plot=figure, notes=render_notes(notes), csv=result.to_frame)


@module.ui
def interactions_ui() -> Tag:
    plot = output_plot("plot", "Mean size of each pair's interaction")
    hint = "A darker cell is a pair whose joint effect differs more from the sum of its parts."
    return make_content_area(make_result_card("SHAP interactions", plot, read=hint))


@module.server
def interactions_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["plot"], markup=["notes"], downloads={"csv": "interactions.csv"})
    def content() -> CardTask[Interactions]:
        req(has_trees(state.study()))
        suspects, width = state.get_suspects(), get_figure_width(state)
        return partial(compute_interactions_card, state.cohort(), state.get_output_index(), suspects, width)


INTERACTIONS = Page("interactions", "SHAP interactions", interactions_ui, interactions_server, is_available=has_trees)
