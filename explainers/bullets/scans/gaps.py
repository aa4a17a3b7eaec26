"""Gaps in a crosscut: runs of missing points that are too wide to interpolate across."""

import numpy as np

MAX_INTERPOLATED_WIDTH = 60  # µm; about the width of the signature's smoothing window.
X_TOLERANCE = 1e-6  # µm of rounding error
MAX_GAP_FRACTION = 0.4  # Relative to the width of the land.
MIN_SHARED_FRACTION = 0.55  # The part of an aligned pair's overlap that must be measured in both lands.


def find_gap_starts(measured_x: np.ndarray) -> np.ndarray:
    """Return each index `i` for which a gap lies between `measured_x[i]` and `measured_x[i + 1]`."""
    return np.flatnonzero(np.diff(measured_x) > MAX_INTERPOLATED_WIDTH)


def make_gap_mask(x: np.ndarray, measured_x: np.ndarray) -> np.ndarray:
    """Return a mask of the `x` that lie strictly inside a gap of `measured_x`, or beyond its ends."""
    mask = (x < measured_x[0] - X_TOLERANCE) | (x > measured_x[-1] + X_TOLERANCE)
    for index in find_gap_starts(measured_x):
        mask |= (x > measured_x[index]) & (x < measured_x[index + 1])
    return mask


def measure_gap_fraction(measured_x: np.ndarray, left: float, right: float) -> float:
    """Return the fraction of [`left`, `right`] in intervals over `MAX_INTERPOLATED_WIDTH` wide without `measured_x`."""
    widths = np.diff(np.concatenate([[left], measured_x.clip(left, right), [right]]))
    return float(widths[widths > MAX_INTERPOLATED_WIDTH].sum() / (right - left))


def interpolate_along_curve(x: np.ndarray, measured_x: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Interpolate `heights` at `x` linearly, relative to their least-squares parabola."""
    parabola = np.polynomial.Polynomial.fit(measured_x, heights, 2)
    return parabola(x) + np.interp(x, measured_x, heights - parabola(measured_x))


def discount_correlation(correlation: float | np.ndarray, measured_fraction: float | np.ndarray) -> np.ndarray:
    """Shrink a `correlation` that was computed over `measured_fraction` of an overlap, because the rest has gaps.

    Fisher's z is averaged over the whole overlap, with 0 in the gaps. This outweighs the higher correlations that
    fewer points reach by chance.
    """
    with np.errstate(divide="ignore"):
        return np.tanh(np.arctanh(np.clip(correlation, -1, 1)) * measured_fraction)


def interpolate_nan(values: np.ndarray) -> np.ndarray:
    """Replace the NaN in `values` by linear interpolation over the index."""
    measured_mask = ~np.isnan(values)
    if measured_mask.all():
        return values
    return np.interp(np.arange(len(values)), np.flatnonzero(measured_mask), values[measured_mask])
