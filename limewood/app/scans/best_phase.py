"""The Bullets page's card that checks the best phase at other crosscuts and by CMPS.

A crosscut is the height on a land at which its profile is taken. CMPS is congruent matching profile segments.
"""

from collections.abc import Callable
from functools import partial

from htmltools import Tag, TagList
from shiny import Inputs, Outputs, Session, module, req, ui

from explainers.bullets.lands import has_scans
from explainers.bullets.narratives.striae import CMPS_DEFINITION, describe_crosscut_sensitivity
from explainers.bullets.scans.crosscut_sensitivity import across_crosscuts, average_land_scores
from explainers.bullets.scores import BulletComparison
from limewood import figures
from limewood.app.kit.jobs import Task
from limewood.app.kit.plot import output_plot
from limewood.app.result_card import CardContent, render_result
from limewood.app.status import status_ui
from limewood.markup.blocks import card, render_notes, render_row
from limewood.markup.scans import render_best_phase_table


def compute_best_phase(comparison: BulletComparison) -> CardContent[None]:
    """Score the best phase's land pairs at other crosscuts, and return their table, notes and plot."""
    crosscut_scores = across_crosscuts(comparison.study, comparison.best_phase_case_ids)
    summary = describe_crosscut_sensitivity(average_land_scores(crosscut_scores), "the bullet score")
    notes = render_notes([summary, CMPS_DEFINITION])
    content = TagList(render_best_phase_table(comparison.study, crosscut_scores), notes)
    return CardContent(None, pairs=content, plot=figures.plot_crosscut_sensitivity(crosscut_scores, "bullet score"))


@module.ui
def best_phase_ui() -> Tag:
    return card(
        "Other crosscuts, and CMPS",
        render_row(
            ui.output_ui("pairs"), output_plot("plot", "The bullet score at other crosscuts"), css_class="columns"
        ),
        status_ui("status"),
        read="The land pairs of the best phase: click one to see its striae. Their grey lines average to the dark one.",
    )


@module.server
def best_phase_server(
    input: Inputs, output: Outputs, session: Session, comparison: Callable[[], BulletComparison]
) -> None:
    @render_result(plots=["plot"], markup=["pairs"])
    def _content() -> Task[CardContent[None]]:
        req(has_scans(comparison().study))
        return partial(compute_best_phase, comparison())
