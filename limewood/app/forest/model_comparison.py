"""The view that compares the selected model with another model of the study, on the same cases."""

from functools import partial

import pandas as pd
from htmltools import Tag, TagList, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui

from explainers.inspection.model_comparison import ModelComparison, compare_models
from explainers.narratives.model import describe_model_disagreement
from explainers.sources.source import StudySource
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.forest.common import can_reveal_truth, render_reveal_prompt
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.url_keys import TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_plot_tile, render_result
from limewood.app.state import State, Suspects, load_adjusted_study
from limewood.app.status import status_ui
from limewood.app.widgets import select
from limewood.markup.blocks import card, go_to, render_case_link, render_notes, render_row, render_table

OTHER_MODEL_KEY = TextKey("forest.rival", reset_by=[url.STUDY])
MAX_LISTED_CASES = 8


def compute_model_comparison(
    cohort: Study, source: StudySource, other_model: str, adjustments: str, label: str | None
) -> CardContent[ModelComparison]:
    """Compare the model of `cohort` with `other_model` of `source`, for the class `label`.

    A threshold that the user set applies to both models if their `score_total` is equal. `adjustments` is as in
    `load_adjusted_study`.
    """
    other = load_adjusted_study(source, other_model, adjustments).filter_by_ids(cohort.ids)
    if not cohort.uses_model_rule and cohort.score_total == other.score_total:
        other = other.with_threshold(cohort.threshold)
    comparison = compare_models(cohort, other.without_truth() if cohort.truth is None else other, label=label)
    scores, importance = figures.plot_model_scores(comparison), figures.plot_model_importances(comparison)
    return CardContent(comparison, scores=scores, importance=importance, csv=comparison.scores)


def explain_case_by_both(comparison: ModelComparison, case: str, suspects: Suspects) -> CardContent[str]:
    """Plot the SHAP values of `case` under each of the two models."""
    first, second = (
        figures.waterfall(result, max_bar_count=8, suspects=suspects) for result in comparison.explain(case)
    )
    first_name, second_name = (f"Case {case} by {name}" for name in comparison.names)
    return CardContent(case, first=first, second=second, first_name=first_name, second_name=second_name)


def _render_disagreements(comparison: ModelComparison, selected_case: str) -> Tag:
    largest_gaps = comparison.scores[:MAX_LISTED_CASES]
    frame = largest_gaps.reset_index(drop=True)
    links = pd.Series([go_to(case, {url.CASE: case}) for case in largest_gaps.index], dtype=object)
    frame.insert(0, "case", links, allow_duplicates=True)
    selected_mask = largest_gaps.index == selected_case
    return render_table(frame, "The cases on which the models disagree most", highlighted=selected_mask)


@module.ui
def comparison_ui() -> Tag:
    scores = make_plot_tile("scores", "Scores", "A dot is a case. Click one.", "One model's scores against the other's")
    importance = make_plot_tile("importance", "What each goes by", "Further right matters more.", "Both importances")
    summary_card = card(
        "Two models",
        render_row(select("other_model", "Compare with")),
        status_ui("status"),
        ui.output_ui("summary"),
        render_row(scores, importance, css_class="columns"),
        read="The model that is chosen above, and another, on the same cases.",
    )
    first = make_plot_tile("first", ui.output_text("first_name", inline=True), "", "The first model's SHAP values")
    second = make_plot_tile("second", ui.output_text("second_name", inline=True), "", "The other's SHAP values")
    disagreement_card = card(
        "Where they disagree most",
        ui.output_ui("cases"),
        make_csv_link(),
        render_row(first, second, css_class="columns"),
        status_ui("case_status"),
        read="Click a case for both explanations.",
    )
    return make_content_area(summary_card, disagreement_card)


@module.server
def comparison_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    def get_other_models() -> list[str]:
        metadata = state.study().metadata
        return [model for model in metadata.models if model != metadata.model]

    other_model = state.controls.select("other_model", OTHER_MODEL_KEY, get_other_models)

    @render_result(plots=["scores", "importance"], downloads={"csv": "two-models.csv"})
    def content() -> CardTask[ModelComparison]:
        cohort, source, adjustments = state.revealed_cohort(), state.get_source(), state.get_adjustments_text()
        return partial(compute_model_comparison, cohort, source, other_model(), adjustments, state.label())

    @reactive.calc
    def selected_case() -> str:
        """The URL's case if it is in the comparison, and otherwise the one with the largest disagreement."""
        ids = content().result.scores.index
        return state.address[url.CASE] if state.address[url.CASE] in ids else ids[0]

    @render_result(plots=["first", "second"], texts=["first_name", "second_name"], status="case_status")
    def case_content() -> CardTask[str]:
        return partial(explain_case_by_both, content().result, selected_case(), state.get_suspects())

    @render.ui
    def summary() -> TagList:
        comparison = content().result
        metrics = render_table(comparison.performance.T.reset_index(names="model"), "Both models' performance")
        return TagList(
            None if comparison.performance.empty else metrics,
            render_reveal_prompt() if can_reveal_truth(state) else None,
            tags.p(describe_model_disagreement(comparison)),
            render_notes(comparison.notes),
        )

    @render.ui
    def cases() -> TagList:
        case = selected_case()
        return TagList(_render_disagreements(content().result, case), render_case_link(case, f"Open case {case}"))


def has_comparison_model(study: Study) -> bool:
    return len(study.metadata.models) > 1


MODEL_COMPARISON = Page(
    "models", "Two models", comparison_ui, comparison_server, [OTHER_MODEL_KEY], has_comparison_model
)
