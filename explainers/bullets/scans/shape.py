"""Measure the features of a land's shape that show how its scan is oriented. Heights are rows × columns, in µm."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from explainers.bullets.scans.alignment import align_signatures
from explainers.bullets.scans.gaps import interpolate_nan

MAX_SAMPLE_COUNT = 96  # Rows or columns that one measurement reads.
MIN_SAMPLE_COUNT = 24
MAX_BULLET_RADIUS = 10_000  # µm
STRIA_HALF_WIDTH = 12  # µm
TWIST_BASELINE = 100  # µm between the two rows that are aligned
TWIST_FILTER_WIDTH = 100  # µm
MIN_TWIST_CORRELATION = 0.5
MAX_TWIST = 20  # degrees; rifling leans far less


def _sample_indices(size: int, margin: float, max_count: int = MAX_SAMPLE_COUNT) -> np.ndarray:
    """Return up to `max_count` evenly spaced indices of `range(size)`, without the fraction `margin` at either end."""
    return np.unique(np.linspace(margin * (size - 1), (1 - margin) * (size - 1), max_count).round().astype(int))


def _compute_median(values: np.ndarray) -> np.ndarray:
    """Return the lower median along axis 0, ignoring NaN. Unlike `np.nanmedian`, it accepts an all-NaN column."""
    middle = np.maximum(np.isfinite(values).sum(axis=0) - 1, 0) // 2
    return np.take_along_axis(np.sort(values, axis=0), middle[None], axis=0)[0]


def measure_curvature_sign(heights: np.ndarray, x_step: float) -> int:
    """Return 1 if the rows of `heights` are convex like a bullet, -1 if concave, and 0 if flat or inconsistent.

    A radius of curvature of `MAX_BULLET_RADIUS` or more is flat. `x_step` is the column spacing in µm.
    """
    columns = _sample_indices(heights.shape[1], margin=0.2)
    curvatures = []
    for row in heights[np.ix_(_sample_indices(len(heights), margin=0.25, max_count=5), columns)]:
        measured_mask = ~np.isnan(row)
        if measured_mask.sum() >= MIN_SAMPLE_COUNT:
            curvatures.append(-2 * np.polyfit(columns[measured_mask] * x_step, row[measured_mask], 2)[0])
    signs = {int(np.sign(curvature)) if abs(curvature) * MAX_BULLET_RADIUS > 1 else 0 for curvature in curvatures}
    return signs.pop() if len(signs) == 1 else 0


def measure_roughness(heights: np.ndarray, x_step: float) -> float:
    """Return the median absolute second difference along the rows, at the scale of a stria; NaN without enough data."""
    lag = max(round(STRIA_HALF_WIDTH / x_step), 1)
    columns = _sample_indices(heights.shape[1], margin=0.2)
    columns = columns[(columns >= lag) & (columns < heights.shape[1] - lag)]
    rows = _sample_indices(len(heights), margin=0.2, max_count=MIN_SAMPLE_COUNT)[:, None]
    differences = np.abs(heights[rows, columns - lag] - 2 * heights[rows, columns] + heights[rows, columns + lag])
    differences = differences[~np.isnan(differences)]
    return float(np.median(differences)) if len(differences) >= MAX_SAMPLE_COUNT else np.nan


def measure_heel_depth(heights: np.ndarray) -> float:
    """Return the depth in µm of the first quarter of the rows below the extrapolated middle rows.

    This measures the heel, the rounded base of a bullet. The result is the 80% quantile over the columns, because the
    base may cross the scan obliquely. It does not depend on the tilt of the scan, and is NaN without enough data.
    """
    band_count = 40
    if len(heights) < band_count:
        return np.nan
    rows = np.linspace(0, len(heights) - 1, 3 * band_count).round().astype(int).reshape(band_count, 3).T
    bands = _compute_median(heights[rows[:, :, None], _sample_indices(heights.shape[1], margin=1 / 6)])
    lower, upper = 16, 23
    slopes = (bands[upper] - bands[lower]) / (upper - lower)
    if np.isfinite(slopes).sum() < MIN_SAMPLE_COUNT:
        return np.nan
    offsets = np.arange(band_count // 4)[:, None] - lower
    depths = np.fmax.reduce(bands[lower] + offsets * np.nanmedian(slopes) - bands[: band_count // 4])
    return float(np.nanquantile(depths, 0.8)) if np.isfinite(depths).sum() >= MIN_SAMPLE_COUNT else np.nan


def measure_twist(heights: np.ndarray, x_step: float, y_step: float, row_index: int) -> float:
    """Return the angle in degrees by which the striae above `row_index` lean to the right; 0 if they give none."""
    upper_index = row_index + max(round(TWIST_BASELINE / y_step), 1)
    if upper_index >= len(heights):
        return 0.0
    margin = heights.shape[1] // 6
    rows = heights[[row_index, upper_index], margin : heights.shape[1] - margin]
    width = round(TWIST_FILTER_WIDTH / x_step)
    if np.isnan(rows).mean(axis=1).max() > 0.5 or rows.shape[1] < 4 * width:
        return 0.0
    rows = np.array([interpolate_nan(row) for row in rows])
    lower, upper = (rows - uniform_filter1d(rows, width))[:, width:-width].copy()
    alignment = align_signatures(lower, upper)
    angle = float(np.degrees(np.arctan2(alignment.lag * x_step, (upper_index - row_index) * y_step)))
    return angle if alignment.ccf >= MIN_TWIST_CORRELATION and abs(angle) <= MAX_TWIST else 0.0


def measure_wall_asymmetry(heights: np.ndarray) -> float:
    """Return (right - left) / (right + left) for the heights of the two groove walls in the middle row."""
    row = heights[len(heights) // 2]
    x = np.linspace(0, 1, len(row))
    core_mask = (x > 0.2) & (x < 0.8) & ~np.isnan(row)
    if core_mask.sum() < MIN_SAMPLE_COUNT:
        return 0.0
    residuals = row - np.polynomial.Polynomial.fit(x[core_mask], row[core_mask], 2)(x)
    left, right = (np.fmax.reduce(residuals[side_mask], initial=1) for side_mask in (x <= 0.2, x >= 0.8))
    return float((right - left) / (right + left))
