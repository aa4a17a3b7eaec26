"""The HTML report on a whole model.

Each `_add_…_section` function that returns a list returns its findings for the summary at the top of the report. A
parameter `output` is the index of the analysed class, or 0 for a regression.
"""

from htmltools import Tag, tags

from explainers.cases.representative import select_representative_cases
from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.notes import NoteKind, filter_notes
from explainers.inspection.interactions import compute_sampled_interactions
from explainers.inspection.performance import performance
from explainers.inspection.weak_spots import weak_spots
from explainers.lab.comparison import SettingsComparison
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.registry import explain_evaluated_cases, explain_row_sample
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import SHAP, explain_shap
from explainers.methods.summaries.many_cases import compute_mean_absolute_weights, rank_features_by_mean_weight
from explainers.narratives import model as narratives
from explainers.narratives.attributions import describe_attributions
from explainers.narratives.cases import format_case_title, format_truth
from explainers.narratives.formatting import format_score
from explainers.studies.study import Study
from explainers.studies.validation.suspect_features import suspect_features
from limewood import figures
from limewood.figures.common.theme import REPORT_WIDTH, format_weight_title
from limewood.markup import blocks
from limewood.markup.tables import render_confusion_table, render_weak_spot_table
from limewood.reports.case import MAX_PANEL_COUNT, MAX_SCATTER_ROW_COUNT, add_glossary_sections
from limewood.reports.document import ReportBuilder
from limewood.reports.shell_quoting import quote_for_posix

MAX_LIME_CASE_COUNT = 200
MAX_CONFUSION_CLASS_COUNT = 8
TRAINING_CASES_CAVEAT = "If the model learnt from these cases, the figures flatter it."


def model_report(study: Study, settings: LimeSettings | None = None, label: object = None) -> str:
    """Create a self-contained HTML report on a whole model.

    It covers the data, performance, importance, main effects, interactions, weak spots, the quality of LIME's fit, and
    a few representative cases.

    Parameters
    ----------
    study : Study
        The model and its data.
    settings : LimeSettings, optional
        The settings whose fit is assessed, as in `explain_lime`.
    label : object, optional
        The class to analyse. The default is the positive class of a binary classifier, and otherwise the first class.

    Returns
    -------
    str
        The HTML document, which needs no network access.

    Raises
    ------
    InputError
        If `label` is not a class.

    Examples
    --------
    >>> import limewood
    >>> html = limewood.model_report(limewood.load_study("iris"), label="virginica")
    >>> "Scores are for “virginica”." in html
    True
    """
    settings = settings or LimeSettings()
    output = study.resolve_output(label)
    requested_label = None if label is None and len(study.classes) > 2 else study.get_class_label(output)
    label = study.get_class_label(output)
    shap = explain_evaluated_cases(study, SHAP, output)
    lime_request = Request(study, study.select().subsample(MAX_LIME_CASE_COUNT), label, settings=settings)

    report = ReportBuilder(study)
    _add_data_section(report)
    key_findings = [
        *_add_performance_section(report, output),
        *_add_importance_sections(report, shap),
        *_add_interaction_section(report, output),
        *_add_weak_spot_section(report),
        *_add_lime_fit_section(report, lime_request),
    ]
    for case, reason in select_representative_cases(study, output).items():
        _add_case_section(report, explain_shap(study, [case], label=label), reason)
    add_glossary_sections(report)
    report.prepend_section("In short", tags.ul([tags.li(finding) for finding in key_findings]))

    return report.render_html(
        title=f"The model {study.metadata.model}".strip(),
        subtitle=f"{study.model.description}. Scores are for “{study.get_class_title(output)}”.",
        cli_options=[*([] if requested_label is None else ["--label", requested_label]), *settings.to_cli_arguments()],
        python_call=f"limewood.model_report(study, {settings!r}, {label!r})",
        settings={"LIME settings": quote_for_posix(settings.to_cli_arguments())},
        include_study_section=False,
    )


def _render_sampling_notes(result: Explanation, *other_notes: str) -> Tag | None:
    """Return `other_notes` and the notes on which cases `result` uses. The data section lists unscorable cases."""
    notes = filter_notes(result.selection.notes, NoteKind.SELF_COMPARISON, NoteKind.SAMPLED)
    return blocks.render_notes([*other_notes, *notes])


def _render_paragraph(sentences: list[str]) -> Tag:
    return tags.p(" ".join(sentences))


def _add_data_section(report: ReportBuilder) -> None:
    study = report.study
    sizes = (
        f"The reference, which stands for what the model learnt from, has {format_count(len(study.reference), 'row')} "
        f"and {format_count(len(study.schema), 'feature')}. This report is on {format_count(len(study.cases), 'case')}."
    )
    summary = _render_paragraph([sizes, *study.select().notes])
    notes = [blocks.render_notes([text]) for text in report.describe_study()]
    warnings = blocks.render_suspect_warnings(study, suspect_features(study))
    report.add_section("The data", "", summary, notes, warnings, is_long=True)


def _add_performance_section(report: ReportBuilder, output: int) -> list[str]:
    study = report.study
    try:
        result = performance(study)
    except InputError as error:
        report.add_section("Performance", "", tags.p(str(error)))
        return ["How well the model does cannot be measured on these cases."]
    training_notes = filter_notes(result.notes, NoteKind.CASES_IN_TRAINING_SET)
    sentences = [*narratives.describe_performance(result, output), *training_notes]
    other_notes = [note for note in result.notes if note not in training_notes]
    if not (study.metadata.is_held_out or training_notes):
        other_notes.append(TRAINING_CASES_CAVEAT)
    caveats = blocks.render_notes(other_notes)
    summary = _render_paragraph(sentences), blocks.render_metrics(**blocks.format_metrics(result, output))
    if not study.classes:
        hint = "A dot is a case. On the line, the prediction is right."
        report.add_section("Performance", hint, *summary, figures.plot_residuals(result), caveats)
        return sentences
    roc = report.embed_figure(figures.roc_plot(result, output), "ROC curve")
    precision_recall = report.embed_figure(figures.precision_recall_plot(result, output), "Precision against recall")
    curves = tags.div(roc, precision_recall, class_="side-by-side")
    hint = "A curve follows the threshold from high to low, and the dot is the model's call. Nearer the top is better."
    table = render_confusion_table(result) if len(study.classes) <= MAX_CONFUSION_CLASS_COUNT else None
    report.add_section("Performance", hint, *summary, table, curves, caveats, is_long=True)
    return sentences[:1]


def _add_importance_sections(report: ReportBuilder, shap: Explanation) -> list[str]:
    study = report.study
    suspects = suspect_features(study)
    finding = narratives.describe_importance(shap)
    importances = compute_mean_absolute_weights(shap)
    bars = figures.ranked_bars(study, importances, f"mean push: {format_weight_title(shap)}", suspects, row_height=24)
    hint = f"A push is a feature's {shap.name} value: how far it moves one case's score."
    report.add_section("What matters most", hint, tags.p(finding), bars, _render_sampling_notes(shap))

    output = int(shap.outputs[0])
    effects = explain_row_sample(study, FLOOR, output, reference=False, max_row_count=MAX_SCATTER_ROW_COUNT)
    features = rank_features_by_mean_weight(shap, MAX_PANEL_COUNT)
    panels = figures.main_effects(effects, features, suspects=suspects, width=REPORT_WIDTH)
    hint = "A dot is a case: its value, and that value's push. With a high R², the feature acts alone."
    notes = _render_sampling_notes(effects, f"Pushes are in {format_weight_title(effects)}.")
    report.add_section("Main effects", hint, panels, notes)
    return [finding]


def _add_interaction_section(report: ReportBuilder, output: int) -> list[str]:
    study = report.study
    if not study.model.has_trees or len(study.schema) < 2:
        report.add_section("Interactions", "", tags.p("These are worked out only for trees on two or more features."))
        return []
    result = compute_sampled_interactions(study, output)
    finding = narratives.describe_interactions(result)
    label = study.get_class_label(output)
    matrix = figures.interaction_matrix(study, result.values, label=label, suspects=suspect_features(study))
    hint = "A darker cell is a pair whose joint effect differs more from the sum of its parts."
    report.add_section("The strongest interactions", hint, tags.p(finding), matrix, _render_sampling_notes(result.shap))
    return [finding]


def _add_weak_spot_section(report: ReportBuilder) -> list[str]:
    try:
        result = weak_spots(report.study)
    except InputError as error:
        report.add_section("Weak spots", "", tags.p(str(error)))
        return []
    finding = narratives.describe_weak_spots(result)
    hint = "Rules for the cases on which the model errs most, checked on cases that the search did not see."
    figure = figures.plot_weak_spots(result) if result.spots else None
    notes = [*filter_notes(result.notes, NoteKind.SELF_COMPARISON, NoteKind.TRUTH_UNKNOWN), result.notes[-1]]
    table = render_weak_spot_table(result, is_interactive=False)
    report.add_section("Weak spots", hint, tags.p(finding), table, figure, blocks.render_notes(notes))
    return [finding]


def _add_lime_fit_section(report: ReportBuilder, request: Request) -> list[str]:
    lime = LIME.explain(request)
    finding = narratives.summarize_lime_fits(lime)
    figure = figures.surrogate_against_model(SettingsComparison(report.study, {str(request.settings): lime}))
    hint = "LIME puts a simple model in this one's place around each case. Across: the model's score. Up: LIME's."
    report.add_section("How well LIME fits", hint, tags.p(finding), figure, _render_sampling_notes(lime))
    return [finding]


def _add_case_section(report: ReportBuilder, shap: Explanation, reason: str) -> None:
    """Add a section on the single case of `shap`, headed by the `reason` for which it was selected."""
    study = report.study
    case_index = int(shap.selection.indices[0])
    output = int(shap.outputs[0])
    sentences = [f"It scores {format_score(study, study.scores[case_index, output])}."]
    if study.classes:
        sentences.append(f"The model calls it “{study.get_class_title(study.predicted_classes[case_index])}”.")
    sentences.append(f"The recorded truth is: {format_truth(study, case_index)}.")
    attributions, _ = describe_attributions(study, shap.selection.rows, shap.weights.iloc[0], output, shap.unit)
    force = figures.force_plot(shap, width=REPORT_WIDTH, suspects=suspect_features(study))
    heading = f"{reason.capitalize()}: {format_case_title(study, case_index)}"
    report.add_section(heading, "", _render_paragraph([*sentences, *attributions]), force)
