"""The view of weak spots: rules that select the cases with the largest errors."""

from functools import partial

from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, req, ui

from explainers.inspection.weak_spots import WeakSpots, weak_spots
from explainers.narratives.model import describe_weak_spots
from explainers.studies.study import Study
from limewood import figures
from limewood.app.forest.common import get_figure_width, render_reveal_prompt
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import card, render_notes
from limewood.markup.tables import render_weak_spot_table


def compute_weak_spots_card(study: Study, width: int) -> CardContent[WeakSpots]:
    """Find the weak spots of `study`, and return their summary, table and a plot that is `width` pixels wide."""
    result = weak_spots(study)
    summary = TagList(tags.p(describe_weak_spots(result)), render_weak_spot_table(result), render_notes(result.notes))
    figure = figures.plot_weak_spots(result, width) if result.spots else None
    return CardContent(result, summary=summary, plot=figure, csv=result.to_frame)


@module.ui
def weak_spots_ui() -> Tag:
    plot = output_plot("plot", "Each weak spot's error, with its interval")
    weak_spots_card = card(
        "Weak spots",
        when("hidden", render_reveal_prompt()),
        status_ui("status"),
        when("revealed", ui.output_ui("summary"), plot, make_csv_link()),
        read="Found on half of the cases, and checked on the others. Click a rule to make it the cohort.",
    )
    return make_content_area(weak_spots_card)


@module.server
def weak_spots_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(plots=["plot"], markup=["summary"], downloads={"csv": "weak-spots.csv"})
    def content() -> CardTask[WeakSpots]:
        req(not state.is_truth_hidden())
        return partial(compute_weak_spots_card, state.get_cohort_with_truth(), get_figure_width(state))

    conditions(lambda: {"hidden" if state.is_truth_hidden() else "revealed": True})


WEAK_SPOTS = Page("weak", "Weak spots", weak_spots_ui, weak_spots_server)
