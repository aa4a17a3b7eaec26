"""Congruent matching profile segments (CMPS; Chen et al. 2019), as implemented in the R package cmpsR."""

from dataclasses import dataclass

import numpy as np

from explainers.bullets.scans.alignment import cross_correlate
from explainers.runtime.jit import compile_kernel

SPACING = 1.5625  # µm per sample. The following lengths are in samples of this spacing.
SEGMENT_LENGTH = 50
SHIFT_TOLERANCE = 25
PEAK_COUNTS = (5, 3, 1)  # Correlation peaks kept for a segment at 1, 2 and 4 times its length.
# The minimum overlap is the smaller of these fractions of the segment and of the second signature.
SEGMENT_OVERLAP_FRACTION = 0.9
SIGNATURE_OVERLAP_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class CmpsResult:
    """`congruent_mask` marks the first signature's segments that fit the second at the common `shift`, in samples."""

    congruent_mask: np.ndarray
    shift: float

    @property
    def count(self) -> int:
        return int(self.congruent_mask.sum())

    @property
    def segment_count(self) -> int:
        return len(self.congruent_mask)


def compute_cmps(first: np.ndarray, second: np.ndarray) -> CmpsResult:
    """Return the largest set of segments of `first` that fit `second` at one shift. The result is not symmetric."""
    shifts = _find_segment_shifts(first, second)
    congruent_masks = np.abs(shifts[:, None] - shifts) <= SHIFT_TOLERANCE
    congruent_counts = congruent_masks.sum(axis=1)
    if not congruent_counts.any():
        return CmpsResult(np.zeros(len(shifts), bool), np.nan)
    best_indices = np.flatnonzero(congruent_counts == congruent_counts.max())
    median_index = best_indices[np.argsort(shifts[best_indices], kind="stable")[(len(best_indices) - 1) // 2]]
    return CmpsResult(congruent_masks[median_index], float(shifts[median_index]))


@compile_kernel()
def _find_segment_shifts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the shift of each segment of `first` in `second`, with shape (len(first) // SEGMENT_LENGTH,).

    The shift is the highest correlation peak of the segment at its longest scale. It is NaN unless every shorter scale
    has a peak within `SHIFT_TOLERANCE` of it (Chen et al. 2019).
    """
    shifts = np.full(len(first) // SEGMENT_LENGTH, np.nan)
    for segment_index in range(len(shifts)):
        shift = _find_peak_shifts(first, second, segment_index, len(PEAK_COUNTS) - 1)[0]
        is_confirmed = True
        for level in range(len(PEAK_COUNTS) - 1):
            peak_shifts = _find_peak_shifts(first, second, segment_index, level)
            if not np.abs(peak_shifts - shift).min() <= SHIFT_TOLERANCE:
                is_confirmed = False
                break
        if is_confirmed:
            shifts[segment_index] = shift
    return shifts


@compile_kernel()
def _find_peak_shifts(first: np.ndarray, second: np.ndarray, segment_index: int, level: int) -> np.ndarray:
    """Return the shifts of the `PEAK_COUNTS[level]` highest correlation peaks of one segment, padded with infinity.

    The segment `segment_index` of `first` is widened to 2**level times its length. A shift is an index in `second`
    minus the corresponding index in `first`.
    """
    padding = SEGMENT_LENGTH * (2**level - 1) // 2
    start = max(segment_index * SEGMENT_LENGTH - padding, 0)
    template = first[start : (segment_index + 1) * SEGMENT_LENGTH + padding]
    min_overlap = min(SEGMENT_OVERLAP_FRACTION * len(template), np.rint(SIGNATURE_OVERLAP_FRACTION * len(second)))
    coefficients = cross_correlate(template, second, int(np.ceil(min_overlap)))
    peak_heights = np.full(len(coefficients), -np.inf)
    for k, r in enumerate(coefficients):
        if r >= coefficients[max(k - 1, 0)] and r >= coefficients[min(k + 1, len(coefficients) - 1)]:
            peak_heights[k] = r
    shifts = np.full(PEAK_COUNTS[level], np.inf)
    for rank in range(len(shifts)):
        k = int(peak_heights.argmax())
        if peak_heights[k] > -np.inf:
            shifts[rank] = k + min_overlap - len(template) - start
            peak_heights[k] = -np.inf
    return shifts
