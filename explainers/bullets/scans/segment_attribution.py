"""Attribute a land score to segments of the aligned signatures ("stretches" in the interface), as LIME would."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from explainers.bullets.scans.features import LandComparison
from explainers.bullets.scans.study_adapter import predict_match_scores, require_scan_set
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.runtime.progress import report
from explainers.studies.study import Study

SEGMENT_COUNT = 10
MASK_COUNT = 256
BASELINE_SAMPLE_COUNT = 8
BLEND_WIDTH = 31  # µm over which a segment is cross-faded into its replacement


@dataclass(frozen=True, eq=False)
class SegmentAttribution(NotebookDisplayMixin):
    """The result of `explain_stretches`.

    Attributes
    ----------
    comparison : LandComparison
        The unmodified land pair.
    edges : ndarray of shape (11,)
        The boundaries of the segments, as indices into the alignment's frame.
    weights : ndarray of shape (10,)
        The mean change in the score from keeping each segment rather than replacing it.
    r2 : float
        The fraction of the sampled scores' variance that the weights explain; NaN if all scores are equal.
    score : float
        The match score of the unmodified pair.
    baseline_score : float
        The mean score with every segment replaced.
    replacement_name : str
        A description of the lands that supplied the replacement values.
    """

    comparison: LandComparison
    edges: np.ndarray
    weights: np.ndarray
    r2: float
    score: float
    baseline_score: float
    replacement_name: str

    def to_frame(self) -> pd.DataFrame:
        """Return one row per segment, with its `start` and `end` in µm along the alignment, and its `weight`."""
        edges = self.edges * self.comparison.measurements.spacing
        return pd.DataFrame({"start": edges[:-1], "end": edges[1:], "weight": self.weights})


def explain_stretches(study: Study, case: object, seed: int = 0) -> SegmentAttribution:
    """Estimate how much each of ten segments of two lands' overlap contributes to their match score.

    Random subsets of the second signature's segments are replaced by values from unrelated lands. Each time, the pair
    is aligned, measured and scored again, and a linear model is fitted to the scores.

    Parameters
    ----------
    study : Study
        A study of scans.
    case : str or int
        The id of the land pair.
    seed : int, default=0
        The seed of the random subsets and replacements.

    Returns
    -------
    SegmentAttribution
        The `weights` of the segments and the `r2` of the linear model. The weights do not sum to the score.

    Raises
    ------
    InputError
        If `study` has no scans, or `case` is unknown or has no score.

    Examples
    --------
    >>> import explainers as ex
    >>> table = ex.explain_stretches(ex.load_study(scan_directory, "simulated"), 39).to_frame()
    >>> len(table), list(table.columns)
    (10, ['start', 'end', 'weight'])
    """
    comparison = require_scan_set(study).compare_case(case)
    alignment = comparison.measurements.alignment
    spacing = comparison.measurements.spacing
    edges = np.linspace(alignment.overlap.start, alignment.overlap.stop, SEGMENT_COUNT + 1).round().astype(int)
    segment_indices = np.searchsorted(edges, alignment.second_start + np.arange(len(alignment.second)), "right") - 1
    replacement_name, replacement_values = _make_replacement(study, case, comparison)

    def compute_masked_features(mask: np.ndarray, start: int) -> dict[str, float]:
        """Return the pair's features after replacing the segments where `mask` (SEGMENT_COUNT,) is 0.

        The new values are read cyclically from `replacement_values`, beginning at the index `start`.
        """
        # Samples outside the overlap, at either end, are always kept.
        keep_mask = np.append(mask, 1.0)[segment_indices]
        keep_weights = uniform_filter1d(keep_mask, round(BLEND_WIDTH / spacing))
        replacement = replacement_values.take(start + np.arange(len(keep_weights)), mode="wrap")
        blended = keep_weights * alignment.second + (1 - keep_weights) * replacement
        measurements = comparison.definition.measure_pair(alignment.first, blended, spacing)
        return comparison.definition.compute_features(measurements)

    rng = np.random.default_rng(seed)
    random_masks = rng.random((MASK_COUNT // 2, SEGMENT_COUNT)) < 0.5
    masks = np.vstack([random_masks, ~random_masks])
    # Complementary masks share their replacement, so that its chance similarity to the first land cancels out.
    starts = np.tile(rng.integers(len(replacement_values), size=len(random_masks)), 2)
    features: list[dict[str, float]] = []
    for mask, start in zip(masks, starts):
        report("Replacing stretches of the land", len(features) / MASK_COUNT)
        features.append(compute_masked_features(mask, start))
    scores = predict_match_scores(study, features)
    baselines = [compute_masked_features(np.zeros(SEGMENT_COUNT), start) for start in starts[:BASELINE_SAMPLE_COUNT]]
    baseline_score = float(predict_match_scores(study, baselines).mean())
    score = float(predict_match_scores(study, [comparison.features])[0])

    design = np.column_stack([np.ones(MASK_COUNT), masks])
    coefficients = np.linalg.lstsq(design, scores)[0]
    r2 = 1 - np.var(scores - design @ coefficients) / np.var(scores) if np.ptp(scores) else np.nan
    return SegmentAttribution(comparison, edges, coefficients[1:], float(r2), score, baseline_score, replacement_name)


def _make_replacement(study: Study, case: object, comparison: LandComparison) -> tuple[str, np.ndarray]:
    """Return a description, and replacement values scaled to the second signature's standard deviation.

    They come from the first bullet's other lands, which cannot match the first land, unlike those of the second bullet.
    If none of them is usable, they are the second signature reversed.
    """
    scans = require_scan_set(study)
    first, second = scans.get_case_lands(case)
    second_values = comparison.second.values
    other_lands = [land for land in scans.bullets[first.file.bullet] if land.number != first.number and land.is_usable]
    if not other_lands:
        return f"{second.title} backwards", np.nan_to_num(second_values[::-1])
    spacing = comparison.measurements.spacing
    signatures = [land.signature.resample_closing_gaps(spacing) for land in other_lands if land.signature]
    values = np.concatenate([signature.values for signature in signatures])
    return f"the other lands of {first.file.bullet}", values * np.nanstd(second_values) / values.std()
