"""The view that describes the current study: its summary, features and distributions."""

from contextlib import suppress
from functools import partial

from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui

from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.messages import render_message
from explainers.core.notes import NoteKind, filter_notes
from explainers.inspection.performance import performance
from explainers.studies.study import Study
from limewood import figures
from limewood.app.data.export import export_server, export_ui
from limewood.app.kit.jobs import Task
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page
from limewood.app.result_card import CardContent, render_result
from limewood.app.state import State, Suspects, Viewport
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, make_pagination_choices, select, when
from limewood.markup import blocks
from limewood.markup.blocks import card, format_metrics, render_row

PANELS_PER_PAGE = 15
FIRST_PANEL_KEY = TextKey("data.from", "0")


def summarize_study(study: Study, suspects: Suspects) -> CardContent[None]:
    """Render the study's sizes, performance metrics, suspect features, provenance and notes."""
    metadata = study.metadata
    sizes = {"reference rows": len(study.reference), "cases": len(study.cases), "features": len(study.schema)}
    if study.errors_by_row:
        sizes["cannot be scored"] = len(study.errors_by_row)
    metrics = {name: f"{size:,}" for name, size in sizes.items()}
    evaluation_notes = []
    with suppress(InputError):  # Raised if the cases have no known truth.
        result = performance(study)
        prefix = "held-out " if metadata.is_held_out else ""
        metrics |= {prefix + name: text for name, text in format_metrics(result).items()}
        if exclusion_notes := filter_notes(result.notes, NoteKind.TRUTH_UNKNOWN, NoteKind.SELF_COMPARISON):
            evaluation_notes = [f"The model is judged on {format_count(len(result.ids), 'case')}.", *exclusion_notes]
    has_scores = study.scorable_mask.any()
    case_notes = study.select().notes if has_scores else [f"No case can be scored: {study.errors_by_row[0]}."]
    study_notes = [*metadata.caveats, *metadata.notes, *study.domain.get_notes(study), *case_notes]
    provenance = {"Model": study.model.description, "Origin": metadata.origin, "Credit": metadata.credit}
    about = TagList(
        tags.h3(metadata.title),
        blocks.render_metrics(**metrics),
        blocks.render_notes(evaluation_notes),
        blocks.render_suspect_warnings(study, suspects),
        blocks.render_definitions(provenance),
        tags.ul([tags.li(render_message(text, "dashboard")) for text in study_notes]) if study_notes else None,
    )
    return CardContent(None, about=about)


def plot_distribution_page(study: Study, start_index: int, viewport: Viewport, suspects: Suspects) -> CardContent[None]:
    """Plot the reference and case distributions of one page of features, starting at `start_index`."""
    names = study.features[start_index : start_index + PANELS_PER_PAGE]
    width = viewport.get_content_width(sidebar_width=0)
    figure = figures.plot_distributions(study, names, viewport.column_count, suspects, width)
    return CardContent(None, distributions=figure)


@module.ui
def study_info_ui() -> Tag:
    about_card = card("About", ui.output_ui("about"), status_ui("status"))
    side_cards = render_row(export_ui("export"), card("Features", ui.output_ui("glossary")), css_class="stack")
    distributions_card = card(
        "Reference against cases",
        output_plot("distributions", "Reference against cases, one panel a feature"),
        status_ui("plotting"),
        read="Bars: the weighted reference. Outline: the cases. Where they part, explanations rest on little data.",
        tools=when("has_pages", select("start", "Features")),
    )
    return render_row(render_row(about_card, side_cards, css_class="columns"), distributions_card, css_class="stack")


@module.server
def study_info_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(markup=["about"])
    def summary() -> Task[CardContent[None]]:
        return partial(summarize_study, state.cohort(), state.get_suspects())

    export_server("export", state)

    @render.ui
    def glossary() -> Tag:
        return blocks.render_glossary(state.study())

    @reactive.calc
    def page_choices() -> dict[str, str]:
        return make_pagination_choices(len(state.study().schema), PANELS_PER_PAGE)

    start = state.controls.select("start", FIRST_PANEL_KEY, page_choices)

    @render_result(plots=["distributions"], status="plotting")
    def distribution_page() -> Task[CardContent[None]]:
        return partial(plot_distribution_page, state.cohort(), int(start()), state.viewport(), state.get_suspects())

    @conditions
    def _get_conditions() -> dict[str, object]:
        return {"has_pages": len(page_choices()) > 1}


STUDY_INFO = Page("study", "This study", study_info_ui, study_info_server, [FIRST_PANEL_KEY])
