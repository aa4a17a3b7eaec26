"""The additional report sections for a study of scans."""

from collections.abc import Sequence

from explainers.bullets.narratives.striae import (
    CMPS_DEFINITION,
    describe_cmps,
    describe_crosscut_sensitivity,
    describe_measurement,
    describe_segments,
)
from explainers.bullets.scans.crosscut_sensitivity import across_crosscuts, average_land_scores
from explainers.bullets.scans.diagnostics import get_land_warnings
from explainers.bullets.scans.land_reader import Land
from explainers.bullets.scans.segment_attribution import explain_stretches
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.bullets.scores import BulletComparison
from limewood import figures
from limewood.markup import blocks
from limewood.markup.scans import render_best_phase_table, render_scan_table
from limewood.reports.document import ReportBuilder

CROSSCUT_CAPTION = "Both crosscuts are moved up by the same amount, and the lands are measured and scored again."


def add_striae_section(report: ReportBuilder, case: str) -> None:
    """Add the aligned scans and the segment attribution of the land pair `case`."""
    study = report.study
    scans = require_scan_set(study)
    lands = scans.get_case_lands(case)
    titles = [land.title for land in lands]
    attribution = explain_stretches(study, case)
    comparison = attribution.comparison
    report.add_section(
        f"{' vs '.join(titles)}: match score {attribution.score:.2f}",
        "The scans meet at their crosscuts, the lower one upside down. A bar is what keeping that stretch adds.",
        figures.plot_striae(comparison, [scans.load_scan(land) for land in lands], titles),
        blocks.render_notes(get_land_warnings(scans, lands), "warning"),
        blocks.render_notes([describe_measurement(comparison), describe_cmps(comparison)]),
        figures.plot_segment_attribution(attribution),
        blocks.render_notes(describe_segments(attribution)),
    )


def add_crosscut_section(report: ReportBuilder, case: str) -> None:
    crosscut_scores = across_crosscuts(report.study, case)
    summary = blocks.render_notes([describe_crosscut_sensitivity(crosscut_scores[case])])
    figure = figures.plot_crosscut_sensitivity(crosscut_scores)
    report.add_section("At other crosscuts", CROSSCUT_CAPTION, figure, summary)


def add_best_phase_sections(report: ReportBuilder, comparison: BulletComparison) -> None:
    """Add the crosscut sensitivity of the bullet score, and a striae section for each land pair on the best phase."""
    crosscut_scores = across_crosscuts(report.study, comparison.best_phase_case_ids)
    summary = describe_crosscut_sensitivity(average_land_scores(crosscut_scores), "the bullet score")
    report.add_section(
        "Other crosscuts, and CMPS",
        CROSSCUT_CAPTION,
        figures.plot_crosscut_sensitivity(crosscut_scores, "bullet score"),
        render_best_phase_table(report.study, crosscut_scores, is_interactive=False),
        blocks.render_notes([summary, CMPS_DEFINITION]),
    )
    for case in comparison.best_phase_case_ids:
        add_striae_section(report, case)


def add_scan_sections(report: ReportBuilder, lands: Sequence[Land]) -> None:
    """Add a table of `lands`, and a figure of each one whose file is readable."""
    scans = require_scan_set(report.study)
    report.add_section("The scans", "", render_scan_table(scans, lands), is_long=True)
    for land in lands:
        if land.spacing:
            figure = figures.plot_land(scans.load_scan(land), land.signature, is_compact=True)
            report.add_section(land.title, "Marked as damaged." if land.adjustment.damaged else "", figure)
