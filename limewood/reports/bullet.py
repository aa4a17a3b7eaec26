"""The HTML report on a pair of bullets."""

from htmltools import tags

from explainers.bullets.lands import has_scans, require_land_pairs
from explainers.bullets.narratives.scores import bullet_words
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.bullets.scores import BulletComparison
from explainers.methods.shap.explain import SHAP
from explainers.narratives.cases import describe_missing_truth
from explainers.studies.validation.suspect_features import suspect_features
from limewood import figures
from limewood.markup import blocks
from limewood.markup.lands import render_land_grid
from limewood.reports.case import add_glossary_sections, format_feature_values, format_weights, render_value_table
from limewood.reports.document import ReportBuilder
from limewood.reports.scan_sections import add_best_phase_sections, add_scan_sections


def bullet_report(comparison: BulletComparison) -> str:
    """Create a self-contained HTML report on a pair of bullets.

    Parameters
    ----------
    comparison : BulletComparison
        The result of `explain_bullets`.

    Returns
    -------
    str
        The HTML document, which needs no network access.

    Examples
    --------
    >>> import limewood
    >>> study = limewood.load_study("bullets")
    >>> comparison = limewood.explain_bullets(study, limewood.bullet_scores(study)["name"][1])
    >>> "Bullet score" in limewood.bullet_report(comparison)
    True
    """
    study = comparison.study
    pair = comparison.pair
    explained = comparison.lands

    report = ReportBuilder(study)
    report.add_section("In plain words", "", blocks.render_narrative(bullet_words(comparison)), is_long=True)
    _add_land_grid_section(report, comparison)
    if explained is not None:
        _add_decomposition_sections(report, comparison)
    hint = "The dotted line is the score with all lands. ◇: another phase then leads."
    report.add_section("If one land were left out", hint, figures.plot_land_sensitivity(comparison))
    if len(comparison.others):
        hint = "A dot is another pair of this study whose truth is known."
        report.add_section("Among the known pairs", hint, figures.plot_known_pairs(comparison))
    if explained is not None:
        _add_land_value_section(report, comparison)
    if has_scans(study):
        bullets = require_scan_set(study).bullets
        add_best_phase_sections(report, comparison)
        add_scan_sections(report, [*bullets[pair.bullet1], *bullets[pair.bullet2]])
    add_glossary_sections(report)

    method = SHAP.key if explained is None else explained.method
    truth = pair.truth if isinstance(pair.truth, str) else describe_missing_truth(study)
    return report.render_html(
        title=comparison.title,
        subtitle=f"Bullet score {comparison.score:.2f}. The recorded truth is: {truth}.",
        cli_options=["--bullets", pair["name"], "--method", method],
        python_call=f"limewood.bullet_report(explain_bullets(study, {pair['name']!r}, {method!r}))",
        settings={},
    )


def _add_land_grid_section(report: ReportBuilder, comparison: BulletComparison) -> None:
    grid = render_land_grid(report.study, comparison.case_indices, comparison.pair.phase, is_interactive=False)
    phases = report.embed_figure(figures.plot_phase_means(comparison), "The mean of each phase")
    hint = "A phase is one way to turn one bullet against the other. The best phase's mean is the bullet score."
    report.add_section("The lands", hint, tags.div(grid, phases, class_="side-by-side"))


def _add_decomposition_sections(report: ReportBuilder, comparison: BulletComparison) -> None:
    """Add the two decompositions of the bullet score: by feature and by land pair."""
    hint = f"From the base, each bar adds one feature's part ({comparison.require_explanation().name})."
    by_feature = figures.plot_bullet_by_feature(comparison, suspect_features(report.study))
    report.add_section("The score by feature", hint, by_feature)
    hint = "Any land pair that scores above the base adds, even in a non-match."
    report.add_section("The score by land pair", hint, figures.plot_bullet_by_land(comparison))


def _add_land_value_section(report: ReportBuilder, comparison: BulletComparison) -> None:
    """Add the table of feature values, with a column for each land pair of the best phase."""
    study = report.study
    selection = comparison.require_explanation().selection
    lands = require_land_pairs(study).loc[selection.ids]
    columns = {}
    for first, second, row in zip(lands.land1, lands.land2, selection.rows):
        columns[f"{first}–{second}"] = format_feature_values(study, row)
    columns["Part"] = format_weights(comparison.by_feature)
    hint = "For each land pair on the best phase, and each feature's part of the bullet score."
    report.add_section("The values", hint, render_value_table(study, columns))
