"""Describe a land comparison in sentences: its measurements, segment attribution and crosscut sensitivity."""

import numpy as np
import pandas as pd

from explainers.bullets.scans.features import LandComparison
from explainers.bullets.scans.segment_attribution import SegmentAttribution
from explainers.core.formatting import format_count, join_with_and
from explainers.narratives.formatting import describe_score_range

CMPS_KEY = "cmps"
CMPS_DEFINITION = (
    "CMPS is a second opinion that needs no model: how many short segments of one signature fit the other at one and "
    "the same shift."
)
MIN_SEGMENT_WEIGHT = 0.02  # Segments with a smaller absolute weight are described as having no effect.
MIN_RELIABLE_R2 = 0.5
MAX_LISTED_COUNT = 3


def describe_measurement(comparison: LandComparison, feature: str = "") -> str:
    """Describe what `feature`, or "cmps", measures in `comparison`. Any other name gives a summary of the striae."""
    measurements = comparison.measurements
    striae = measurements.striae
    match_count = int(striae.match_mask.sum())
    stria_count = len(striae.match_mask)
    overlap = f"{measurements.to_mm(len(measurements.alignment.overlap)):.2f} mm"
    fraction = measurements.alignment.shared_fraction
    gap_note = f" That is discounted for gaps, which cover {1 - fraction:.0%} of the overlap." if fraction < 1 else ""
    match feature:
        case "ccf":
            ccf = measurements.alignment.ccf
            return f"Over the shaded {overlap} that both have, the signatures correlate by {ccf:.2f}.{gap_note}"
        case "rough_cor":
            rough_cor = measurements.compute_rough_cor()
            return f"Without their common waviness (dotted), the two correlate by {rough_cor:.2f}.{gap_note}"
        case "D":
            distance = measurements.compute_rms_distance()
            return f"The shaded gap between the two signatures is typically {distance:.2f} µm."
        case "sd_D":
            deviation_sum = measurements.sum_standard_deviations()
            return f"The dotted lines are each signature's standard deviation: {deviation_sum:.2f} µm together."
        case "matches":
            return f"Peaks or valleys that line up, in an overlap of {overlap}: {match_count}."
        case "mismatches":
            return f"Peaks or valleys that have no partner, or face the opposite kind: {stria_count - match_count}."
        case "cms":
            return f"The most matching striae in a row: {len(striae.find_longest_run(True))}."
        case "non_cms":
            return f"The most non-matching striae in a row: {len(striae.find_longest_run(False))}."
        case "sum_peaks":
            height_sum = measurements.sum_matching_heights()
            return f"The heights and depths of the matching striae add up to {height_sum:.1f} µm."
        case "cmps":
            return describe_cmps(comparison)
    return f"Of the {stria_count} striae (peaks and valleys), {match_count} line up in an overlap of {overlap}."


def describe_cmps(comparison: LandComparison) -> str:
    result = comparison.cmps
    return (
        f"CMPS, a second opinion that needs no model: {result.count} of the first signature's {result.segment_count} "
        "segments fit the second at one and the same shift."
    )


def describe_segments(attribution: SegmentAttribution) -> list[str]:
    """Return sentences on the segments with the highest weights, the quality of the fit, and the method."""
    weights = attribution.weights
    method_text = (
        f"Stretches of the second land were replaced at random by {attribution.replacement_name}. "
        f"With all replaced, the match score goes from {attribution.score:.2f} to {attribution.baseline_score:.2f}. "
        "Stretches stand in for each other, so the weights do not add up to that."
    )
    if np.abs(weights).max() < MIN_SEGMENT_WEIGHT:
        return [f"No stretch moves the score by as much as {MIN_SEGMENT_WEIGHT}.", method_text]
    top_numbers = [str(i + 1) for i in np.argsort(-weights)[:MAX_LISTED_COUNT] if weights[i] >= MIN_SEGMENT_WEIGHT]
    ranking_text = "No stretch is for a match."
    if top_numbers:
        ranking_text = f"Most for a match, counted from the left: stretch {join_with_and(top_numbers)}."
    fit_caveat = "" if attribution.r2 >= MIN_RELIABLE_R2 else ", so read them as a rough guide"
    fit_text = f"The weights explain {attribution.r2:.0%} of how the score varied (R²){fit_caveat}."
    return [ranking_text, fit_text, method_text]


def describe_crosscut_sensitivity(scores: pd.Series, subject: str = "the match score") -> str:
    """Describe the range of `scores`, which are indexed by crosscut shift. `subject` names the score."""
    shifted_scores = scores.drop(0).dropna()
    if shifted_scores.empty:
        return "The scans give no signatures at other crosscuts."
    range_text = describe_score_range(shifted_scores, scores[0])
    return f"Over {format_count(len(shifted_scores), 'other crosscut')}, {subject} {range_text}."
