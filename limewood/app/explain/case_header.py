"""The header of the Explain page: the case's title, score, predicted class and truth, and its downloads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from htmltools import Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, render, ui

from explainers.methods.registry import get_available_methods
from explainers.methods.request import Request, get_displayed_output
from explainers.narratives.cases import format_case_title, format_truth
from explainers.narratives.counterfactuals import format_score_change
from explainers.narratives.formatting import format_score
from explainers.studies.scoring import predict_encoded
from explainers.studies.study import Study
from limewood.app import url_schema as url
from limewood.app.components.study_variant_switch import variant_switch_server, variant_switch_ui
from limewood.app.explain.land_pairs import make_bullets_button, serve_bullets_button
from limewood.app.explain.selected_case import get_case_index, get_case_request
from limewood.app.explain.shap_options import get_shap_kwargs, with_shap_options
from limewood.app.kit.downloads import render_download
from limewood.app.kit.jobs import Task
from limewood.app.result_card import render_status
from limewood.app.state import State
from limewood.app.status import status_server, status_ui
from limewood.app.widgets import conditions, when
from limewood.markup.blocks import go_to
from limewood.reports.case import case_report


@dataclass(frozen=True)
class CaseScore:
    """The selected case's `score` for the class at `output_index`. `unedited_score` is None if it has no edits."""

    output_index: int
    score: float
    predicted_class: int
    unedited_score: float | None


def score_case(study: Study, request: Request) -> CaseScore:
    """Score the single case of `request`, which may be edited. `study` contains the unedited case."""
    rows = request.selection.rows
    scores = predict_encoded(request.study, rows)
    output = get_displayed_output(study, scores[0], request.label)
    unedited_score = None
    if request.study is not study:
        unedited_score = predict_encoded(study, study.select(request.selection.ids).rows)[0, output]
    return CaseScore(output, scores[0, output], int(study.predict_classes(scores, rows)[0]), unedited_score)


def render_score_facts(study: Study, case_score: CaseScore) -> list[Tag]:
    """Return the header's items for the score, the predicted class and any edits."""
    original_score = case_score.score if case_score.unedited_score is None else case_score.unedited_score
    before, after = format_score_change(study, original_score, case_score.score)
    score = tags.b(after)
    if not study.classes:
        facts = [tags.span(f"predicted {study.metadata.target} ", score)]
    else:
        subject = study.domain.case_subject
        prefix = f"{subject} are called " if subject and study.domain.is_active(study) else "called "
        facts = [
            tags.span(f"score for “{study.get_class_title(case_score.output_index)}” ", score),
            tags.span(prefix, tags.b(study.get_class_title(case_score.predicted_class))),
        ]
    if case_score.unedited_score is not None:
        undo = go_to("Undo", {url.EDITS: ""})
        facts.append(tags.span(f"edited, was {before} ", undo, class_="tag"))
    return facts


def render_truth_facts(state: State, truth: str, is_wrong: bool = False) -> list[TagChild]:
    """Return the header's items for `truth`. In presenter mode they include the button that reveals or hides it."""
    if state.is_truth_hidden():
        return [go_to("Reveal the truth", {url.REVEAL: "1"}, "secondary")]
    truth_tag = tags.span("truth ", tags.b(truth), " ✗ wrong" if is_wrong else "")
    return [truth_tag, go_to("Hide", {url.REVEAL: "0"}, "secondary") if state.is_presenting() else None]


@module.ui
def case_header_ui() -> Tag:
    actions = tags.div(
        when("bullets", make_bullets_button()),
        ui.download_button("csv", "CSV"),
        when("unedited", ui.download_button("report", "Save report", class_="primary")),
        class_="actions",
    )
    variant_switch = when("unedited", variant_switch_ui("variant"))
    statuses = status_ui("status"), status_ui("editing")
    return tags.div(ui.output_ui("facts"), variant_switch, actions, *statuses, class_="case-header")


@module.server
def case_header_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_status()
    def case_score() -> Task[CaseScore]:
        return partial(score_case, state.study(), state.request())

    status_server("editing", state.edit_task)
    has_bullets = serve_bullets_button(input, state)

    @render.ui
    def facts() -> Tag:
        result = case_score()
        study = state.study_with_truth()
        case_index = get_case_index(state)
        fact_tags: list[TagChild] = [*render_score_facts(study, result)]
        truth = study.truth_codes[case_index]
        if result.unedited_score is None and not np.isnan(truth):
            is_wrong = bool(study.classes) and truth != result.predicted_class
            fact_tags += render_truth_facts(state, format_truth(study, case_index), is_wrong)
        fact_tags += [tags.span(text, class_="tag") for text in study.domain.get_case_tags(study, case_index)]
        title = tags.h2(format_case_title(study, case_index))
        return tags.div(title, tags.p(fact_tags, class_="facts"), class_="title")

    def format_case_score(study: Study) -> str:
        case_index = study.ids.get_loc(get_case_request(state).selection.ids[0])
        return format_score(study, study.scores[case_index, state.get_output_index()])

    variant_switch_server("variant", state, lambda study: study.scores, format_case_score)

    def is_edited() -> bool:
        return state.address.get_text(url.EDITS) not in ("", "{}")

    conditions(lambda: {"bullets": has_bullets(), "unedited": not is_edited()})

    @render_download(lambda: f"case-{state.case()}{'-edited' if is_edited() else ''}.csv")
    def csv() -> Callable[[], pd.DataFrame]:
        request = get_case_request(state, with_settings=True)
        name = f"{state.case()} (edited)" if is_edited() else state.case()
        shap_kwargs = get_shap_kwargs(state)

        def build_table() -> pd.DataFrame:
            shap_request = with_shap_options(request, shap_kwargs)
            frames = [method.explain(shap_request).to_frame() for method in get_available_methods(request.study)]
            return pd.concat(frames, ignore_index=True).assign(case=name)

        return build_table

    @render_download(lambda: f"limewood-case-{state.case()}.html")
    def report() -> Callable[[], bytes]:
        build_report = partial(case_report, state.revealed_study(), state.case(), state.settings(), state.label())
        shap_kwargs = get_shap_kwargs(state)
        return lambda: build_report(**shap_kwargs).encode()
