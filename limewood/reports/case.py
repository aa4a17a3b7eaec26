"""The HTML report on one case, and the sections that other reports reuse."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from htmltools import Tag

from explainers.bullets.lands import has_lands, has_scans
from explainers.bullets.narratives.scores import GLOSSARY
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.core.errors import InputError
from explainers.core.formatting import format_number
from explainers.methods.feature_groups import GroupSpec
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.lime.explain import LIME, get_feature_bins
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.registry import explain_row_sample, explain_with_all_methods, get_contribution_method
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import SHAP
from explainers.methods.shap.options import DEFAULT_SHAP_OPTIONS, ShapOptions
from explainers.narratives.cases import describe_lime_weights, format_case_title, format_truth, plain_words
from explainers.studies.study import Study
from explainers.studies.validation.suspect_features import suspect_features
from limewood import figures
from limewood.figures.common.theme import REPORT_WIDTH
from limewood.markup import blocks
from limewood.reports.document import ReportBuilder
from limewood.reports.scan_sections import add_crosscut_section, add_scan_sections, add_striae_section
from limewood.reports.shell_quoting import quote_for_posix

MAX_SCATTER_ROW_COUNT = 600
MAX_PANEL_COUNT = 9
MAX_UNBROKEN_ROW_COUNT = 12  # A value table of at most this many rows is printed on one page.
WEIGHT_DIGITS = 4


def case_report(
    study: Study,
    case: object,
    settings: LimeSettings | None = None,
    label: object = None,
    *,
    background: Any = None,
    unit: str | None = None,
    groups: GroupSpec | None = None,
) -> str:
    """Create a self-contained HTML report on one case.

    It contains the narrative, each method's plot, the feature values, and what is needed to reproduce it.

    Parameters
    ----------
    study : Study
        The model and its data.
    case : object
        The id of the case.
    settings : LimeSettings, optional
        LIME's settings, as in `explain_lime`.
    label : object, optional
        The class to explain, as in `explain_lime`.
    background, unit, groups : optional
        The options of the SHAP values, as in `explain_shap`.

    Returns
    -------
    str
        The HTML document, which needs no network access.

    Raises
    ------
    InputError
        If `case` is not the id of a case, `label` is not a class, or an option does not apply to the model.

    Examples
    --------
    >>> import limewood
    >>> html = limewood.case_report(limewood.load_study("iris"), "5")
    >>> "<h1>Case 5</h1>" in html
    True
    """
    settings = settings or LimeSettings()
    if isinstance(case, pd.DataFrame):
        raise InputError("case must be one case's id; got a DataFrame. Add new rows with study.with_cases(frame).")
    suspects = suspect_features(study)
    shap_options = ShapOptions.from_arguments(study, background, unit, groups)
    results = explain_with_all_methods(study, case, settings, label, shap_options)
    lime = results[LIME]
    shap = results[SHAP]
    case_id = shap.selection.ids[0]
    case_index = shap.selection.indices[0]
    output = int(shap.outputs[0])

    report = ReportBuilder(study)
    narrative = plain_words(
        study, case_id, settings, label=label, background=shap_options.background, unit=unit, groups=groups
    )
    report.add_section("In plain words", "", blocks.render_narrative(narrative), is_long=True)
    hint = "From the base, each bar adds one feature's push, down to the score."
    waterfall = figures.waterfall(shap, suspects=suspects)
    group_table = _render_group_table(shap) if shap.groups else None
    report.add_section(shap.name, hint, waterfall, group_table, blocks.render_notes(shap.notes))
    verdict, bars = blocks.render_lime_verdict(lime), figures.lime_bars(lime, suspects=suspects)
    report.add_section("LIME", describe_lime_weights(lime), verdict, bars, blocks.render_notes(lime.notes))
    contributions = get_contribution_method(study).explain(replace(shap.request, shap=DEFAULT_SHAP_OPTIONS))
    _add_scatter_section(report, contributions, settings)
    _add_value_section(report, shap.selection.rows[0], results.values())
    if has_scans(study):
        add_striae_section(report, case_id)
        add_crosscut_section(report, case_id)
        add_scan_sections(report, require_scan_set(study).get_case_lands(case_id))
    add_glossary_sections(report)

    options = ["--case", case_id]
    if study.classes:
        options += ["--label", study.classes[output]]
    shap_arguments = shap_options.to_cli_arguments()
    arguments = [repr(case_id), repr(settings), repr(study.get_class_label(output)), *shap_options.to_python_keywords()]
    facts = {"LIME settings": quote_for_posix(settings.to_cli_arguments())}
    if (shap_background := shap_options.background) is not None:
        facts |= {"SHAP's background": shap_background.title, "Background hash": shap_background.digest}
    return report.render_html(
        title=format_case_title(study, case_index),
        subtitle=f"The recorded truth is: {format_truth(study, case_index)}.",
        cli_options=None if shap_arguments is None else options + settings.to_cli_arguments() + shap_arguments,
        python_call=f"limewood.case_report(study, {', '.join(arguments)})",
        settings=facts,
    )


def _render_group_table(shap: Explanation) -> Tag:
    """Return a table of the first case's weight for each feature group and ungrouped feature of `shap`."""
    titles = [player.label for player in shap.players]
    frame = pd.DataFrame({"Group or feature": titles, shap.name: format_weights(shap.parts.weights[0])})
    return blocks.render_table(frame, "Groups", numeric_columns=[shap.name])


def make_reference_scatter(case: Explanation, width: int) -> figures.ContributionScatter:
    """Return the scatter plot of sampled reference rows, for the class and the top features of `case`."""
    study = case.study
    reference = explain_row_sample(study, FLOOR, int(case.outputs[0]), True, MAX_SCATTER_ROW_COUNT)
    features = [study.features[j] for j in case.order[0, :MAX_PANEL_COUNT]]
    return figures.ContributionScatter(reference, features, suspects=suspect_features(study), width=width)


def _add_scatter_section(report: ReportBuilder, case: Explanation, settings: LimeSettings) -> None:
    """Add the plot of the explanation `case` among reference rows, with LIME's bin edges under `settings`."""
    scatter = make_reference_scatter(case, REPORT_WIDTH)
    bins = get_feature_bins(report.study, settings) if settings.is_binned else None
    report.add_section(
        "forestFloor" if case.exact else "SHAP by value",
        "Each feature's push against its value. Grey: reference rows. ▲▼: this case. Dotted: LIME's bin edges.",
        scatter.make_figure(scatter.make_case_overlay(case, bins)),
        blocks.render_notes(scatter.reference.notes),
    )


def _add_value_section(report: ReportBuilder, row: np.ndarray, results: Iterable[Explanation]) -> None:
    """Add the table of the encoded `row`'s feature values, with a column of weights for each of `results`."""
    study = report.study
    columns = {"Value": format_feature_values(study, row)}
    for result in results:
        if not result.groups:  # A grouped result has its own table.
            columns[result.name] = format_weights(result.expand().parts.weights[0])
    report.add_section("The values", "", render_value_table(study, columns), is_long=len(row) > MAX_UNBROKEN_ROW_COUNT)


def render_value_table(study: Study, columns: dict[str, list[str]]) -> list[Tag | None]:
    """Return a table with a row per feature, and the warning on suspect features or None.

    `columns` maps each column header to one text per feature.
    """
    table = blocks.render_glossary(study, columns, include_meanings=False)
    return [table, blocks.render_suspect_warnings(study, suspect_features(study))]


def add_glossary_sections(report: ReportBuilder) -> None:
    """Add the definitions of the domain's terms and of the features, if the study has any."""
    study = report.study
    if has_lands(study):
        report.add_section("The terms", "", blocks.render_definitions(GLOSSARY))
    if any(feature.meaning for feature in study.schema):
        report.add_section("What the features mean", "", blocks.render_glossary(study), is_long=True)


def format_feature_values(study: Study, row: np.ndarray) -> list[str]:
    """Return the display text of each value in the encoded `row`, of shape (feature_count,)."""
    return [feature.format_value(value) for feature, value in zip(study.schema, row)]


def format_weights(weights: Iterable[float]) -> list[str]:
    """Format `weights` for a table. NaN, which marks a feature that LIME did not select, gives an empty cell."""
    return ["" if np.isnan(weight) else format_number(weight, WEIGHT_DIGITS) for weight in weights]
