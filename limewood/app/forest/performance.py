"""The view of the model's performance: its scores compared with the truth."""

from functools import partial

import numpy as np
import pandas as pd
from htmltools import Tag, TagList
from plotly.graph_objects import Figure
from shiny import Inputs, Outputs, Session, module, reactive, render, req, ui

from explainers.core.notes import NoteKind, filter_notes
from explainers.inspection.performance import Performance, get_oob_unavailable_reason, performance
from explainers.studies.study import Study
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.forest.common import SELECT_CASES_NOTE, render_reveal_prompt
from limewood.app.forest.threshold_control import threshold_server, threshold_ui
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import FlagKey, TextKey
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, make_plot_tile, render_result
from limewood.app.state import State
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, select, when
from limewood.markup.blocks import card, format_metrics, go_to, render_metrics, render_notes, render_row, render_tile
from limewood.markup.tables import render_confusion_table

ROW_SET_KEY = TextKey("forest.on", "cases")
WITH_ITSELF_KEY = FlagKey("forest.itself", "0")
PLOT_IDS = ("scores", "roc", "precision", "lift", "calibration", "residuals")
ROW_SET_TITLES = {"cases": "cases", "oob": "reference, out of bag"}


def _plot_performance(result: Performance, output_index: int) -> dict[str, Figure]:
    """Return the figures that apply to the type of model, by output id."""
    if not result.study.classes:
        return {"residuals": figures.plot_residuals(result)}
    figure_by_id = {
        "scores": figures.plot_score_distributions(result, output_index),
        "roc": figures.roc_plot(result, output_index),
        "precision": figures.precision_recall_plot(result, output_index),
        "lift": figures.lift_plot(result, output_index),
    }
    if result.study.score_total:
        figure_by_id["calibration"] = figures.calibration_plot(result, output_index)
    return figure_by_id


def compute_performance_card(
    study: Study, output_index: int, out_of_bag: bool, with_itself: bool
) -> CardContent[Performance]:
    """Compute the metrics and plots for the class at `output_index`.

    If `out_of_bag`, the reference rows are evaluated instead of the cases. If `with_itself`, cases that compare a land
    with itself are included.
    """
    result = performance(study, out_of_bag=out_of_bag, with_itself=with_itself)
    metrics = {"rows": f"{len(result.truth):,}"} | format_metrics(result, output_index)
    if filter_notes(result.notes, NoteKind.SELF_COMPARISON):
        full_result = performance(study, with_itself=True)
        full_metrics = format_metrics(full_result)
        metrics |= {f"{name}, all {len(full_result.truth):,} rows": full_metrics[name] for name in ("accuracy", "AUC")}
    notes = list(result.notes)
    reason = get_oob_unavailable_reason(study)
    if reason is not None and study.model.has_trees:
        notes.append(f"There are no out-of-bag figures: {reason}.")
    if out_of_bag:
        notes.append(SELECT_CASES_NOTE)
    return CardContent(
        result,
        **dict.fromkeys(PLOT_IDS) | _plot_performance(result, output_index),
        summary=TagList(render_metrics(**metrics), render_notes(notes)),
        confusion=render_confusion_table(result) if study.classes else None,
        csv=partial(_build_score_table, result),
    )


def _build_score_table(result: Performance) -> pd.DataFrame:
    """Return the CSV table: each evaluated row's scores and truth, indexed by id."""
    classes = result.study.classes
    if not classes:
        return pd.DataFrame({"score": result.scores[:, 0], "truth": result.truth}, result.ids)
    scores = pd.DataFrame(result.scores, result.ids, [f"score {name}" for name in classes])
    return scores.assign(truth=np.array(classes)[result.truth.astype(int)])


def _render_tiles() -> Tag:
    """Return the output containers for a classifier's confusion table and plots."""
    confusion = render_tile("Confusion", "Rows are the truth, columns the model's call.", ui.output_ui("confusion"))
    hint = "A dot is a row; the line is the threshold. Click a case."
    scores = make_plot_tile("scores", "Scores", hint, "Scores by true class")
    hint = "Nearer the top left corner is better; the dot is the threshold."
    roc = make_plot_tile("roc", ui.output_text("roc_title", inline=True), hint, "ROC curve")
    hint = "Nearer the top right corner is better; the dotted line is guessing."
    precision = make_plot_tile("precision", "Precision and recall", hint, "Precision against recall")
    lift = make_plot_tile("lift", "Lift", "How many times as common the class is among the top scores.", "Lift")
    hint = "On the diagonal, a score equals the share that is truly of the class."
    calibration = when("probabilities", make_plot_tile("calibration", "Calibration", hint, "Calibration"))
    return render_row(confusion, scores, roc, precision, lift, calibration, css_class="columns")


@module.ui
def performance_ui() -> Tag:
    controls = render_row(
        when("out_of_bag", select("rows", "Rows")),
        threshold_ui("threshold"),
        when("itself", ui.input_checkbox("itself", "Count a land against itself")),
    )
    results = when(
        "revealed",
        ui.output_ui("summary"),
        when("classes", _render_tiles()),
        when("regression", output_plot("residuals", "Residuals against predictions")),
        make_csv_link(),
    )
    performance_card = card(
        "Performance",
        controls,
        when("hidden", render_reveal_prompt()),
        status_ui("status"),
        results,
        read="How the scores compare with the truth. Every page follows the threshold.",
        tools=when("hideable", go_to("Hide the truth", {url.REVEAL: "0"}, "secondary")),
    )
    return make_content_area(performance_card)


@module.server
def performance_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    def has_out_of_bag() -> bool:
        return get_oob_unavailable_reason(state.study()) is None and not state.get_cohort_condition()

    @reactive.calc
    def has_self_comparisons() -> bool:
        """Whether a case compares an item with itself. This scans all cases, so it must not depend on the threshold."""
        study = state.loaded_study().study
        return study.domain.is_active(study) and bool(study.domain.find_self_comparisons(study.cases).any())

    row_set = state.controls.select("rows", ROW_SET_KEY, lambda: ROW_SET_TITLES if has_out_of_bag() else ["cases"])
    with_itself = state.controls.bind_checkbox("itself", WITH_ITSELF_KEY)
    threshold_server("threshold", state)

    @render_result(plots=PLOT_IDS, markup=["summary", "confusion"], downloads={"csv": "scores.csv"})
    def content() -> CardTask[Performance]:
        req(not state.is_truth_hidden())
        study, out_of_bag = state.revealed_cohort(), row_set() == "oob"
        return partial(compute_performance_card, study, state.get_output_index(), out_of_bag, with_itself())

    @conditions
    def _get_conditions() -> dict[str, object]:
        study = state.study()
        is_revealed = not state.is_truth_hidden()
        return {
            "out_of_bag": has_out_of_bag(),
            "itself": row_set() == "cases" and has_self_comparisons(),
            "hidden": not is_revealed,
            "revealed": is_revealed,
            "hideable": is_revealed and state.is_presenting(),
            "classes": study.classes and not content.status().error_message,
            "regression": not study.classes,
            "probabilities": study.score_total,
        }

    @render.text
    def roc_title() -> str:
        req(state.study().classes)
        return f"ROC for “{state.study().get_class_title(state.get_output_index())}”"


PERFORMANCE = Page("performance", "Performance", performance_ui, performance_server, [ROW_SET_KEY, WITH_ITSELF_KEY])
