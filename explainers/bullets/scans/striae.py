"""Find the striae (peaks and valleys) of two aligned signatures, and decide which of them match.

A signature is a land's height profile without its curvature. The frame is the common sample axis of an `Alignment`.
"""

from dataclasses import dataclass

import numpy as np

from explainers.bullets.scans.alignment import Alignment
from explainers.bullets.scans.gaps import interpolate_nan
from explainers.bullets.scans.smoothing import compute_moving_mean

BAND_DIVISOR = 3  # The band of an extremum extends one third of the way to each neighbour.


@dataclass(frozen=True, eq=False)
class Extrema:
    """The peaks and valleys of one signature, with one entry per extremum in each array.

    An extremum's band is the interval from `starts` to `ends` around it, in 1-based frame samples. `heights` holds the
    signature's values before the moving means.
    """

    starts: np.ndarray
    ends: np.ndarray
    peak_mask: np.ndarray
    heights: np.ndarray


def find_extrema(values: np.ndarray, window: int, start: int = 0, gap_mask: np.ndarray | None = None) -> Extrema:
    """Return the local extrema of the signature `values` after two moving means over an odd `window`.

    The signature begins at index `start` of its frame. Extrema at frame indices where `gap_mask` is true are dropped.
    """
    smoothed = compute_moving_mean(compute_moving_mean(interpolate_nan(values), window), window)
    inner = smoothed[1:-1]
    peak_mask = (inner >= smoothed[:-2]) & (inner >= smoothed[2:])
    valley_mask = (inner <= smoothed[:-2]) & (inner <= smoothed[2:])
    inner_indices = np.flatnonzero(peak_mask | valley_mask)
    indices = inner_indices + window  # The two moving means and `inner` together drop `window` leading samples.
    centres = indices + start + 1.0
    distances = np.diff(centres)
    # The outermost extrema use their one neighbour for both sides, and a single extremum has no width.
    radii = np.pad(distances / BAND_DIVISOR, 1, "edge") if len(distances) else np.zeros(len(centres) + 1)
    keep_mask = slice(None) if gap_mask is None else ~gap_mask[indices + start]
    fields = centres - radii[:-1], centres + radii[1:], peak_mask[inner_indices], values[indices]
    return Extrema(*(field[keep_mask] for field in fields))


@dataclass(frozen=True, eq=False)
class Striae:
    """The striae from left to right, with one entry per stria in each array.

    A stria is a union of bands from `starts` to `ends`, in 1-based frame samples, and its height is the mean of its
    extrema's. It matches if it has extrema of both signatures, and they are all peaks or all valleys.
    """

    starts: np.ndarray
    ends: np.ndarray
    match_mask: np.ndarray
    heights: np.ndarray

    def find_longest_run(self, is_matching: bool) -> range:
        """Return the indices of the first longest run of striae whose match status equals `is_matching`."""
        padded_mask = np.concatenate([[False], self.match_mask == is_matching, [False]])
        edges = np.flatnonzero(padded_mask[1:] != padded_mask[:-1]).tolist()
        return max(map(range, edges[::2], edges[1::2]), key=len, default=range(0))


def find_striae(alignment: Alignment, window: int) -> Striae:
    """Merge the overlapping or touching extremum bands of both signatures of `alignment` into striae."""
    first = find_extrema(alignment.first, window, alignment.first_start, alignment.gap_mask)
    second = find_extrema(alignment.second, window, alignment.second_start, alignment.gap_mask)
    order = np.argsort(np.concatenate([first.starts, second.starts]), kind="stable")
    starts = np.concatenate([first.starts, second.starts])[order]
    cumulative_ends = np.maximum.accumulate(np.concatenate([first.ends, second.ends])[order])
    peak_mask = np.concatenate([first.peak_mask, second.peak_mask])[order]
    heights = np.concatenate([first.heights, second.heights])[order]

    start_mask = starts > np.concatenate([[-np.inf], cumulative_ends[:-1]])
    stria_indices = np.cumsum(start_mask) - 1
    band_counts = np.bincount(stria_indices)
    first_counts = np.bincount(stria_indices, order < len(first.starts))
    peak_counts = np.bincount(stria_indices, peak_mask)
    shared_mask = (first_counts > 0) & (first_counts < band_counts)
    same_kind_mask = (peak_counts == 0) | (peak_counts == band_counts)
    ends = cumulative_ends[np.roll(start_mask, -1)]
    mean_heights = np.bincount(stria_indices, heights) / band_counts
    return Striae(starts[start_mask], ends, shared_mask & same_kind_mask, mean_heights)
