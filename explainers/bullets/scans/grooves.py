"""Locate the two grooves that bound a land in its profile, by Limewood's rule or by one of bulletxtrctr's two."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from explainers.bullets.scans.crosscuts import Profile
from explainers.bullets.scans.gaps import find_gap_starts
from explainers.bullets.scans.smoothing import compute_moving_mean

LAND_CORE_QUANTILES = [0.2, 0.8]  # The range of x that is assumed to contain no groove.
MIN_WALL_HEIGHT = 7  # µm that a groove wall rises or falls within WALL_WIDTH
WALL_WIDTH = 40  # µm
WALL_MARGIN = 20  # µm between a wall and the reported edge of the land
MEDIAN_FILTER_WIDTH = 23  # µm
MIN_WALL_GAP_WIDTH = 100  # µm; a wider gap can hide a whole wall.
MIDDLE_QUANTILES = [0.125, 0.875]
# The constants of bulletxtrctr's rollapply method, in samples.
ROLLAPPLY_WINDOW = 15
MAX_GROOVE_OFFSET = 400  # From the nearer end of the profile.
VALLEY_OFFSET = 6
GROOVE_INSET = 10


class Grooves(NamedTuple):
    """The x coordinates, in µm, of the left and right edges of a land."""

    left: float
    right: float


def find_grooves_by_walls(profile: Profile) -> Grooves:
    """Place each groove `WALL_MARGIN` inside the innermost step of `profile` that is too steep for a stria.

    A wide gap that reaches the outer eighth of the profile counts as such a step.
    """
    x = profile.x
    core_left, core_right = np.quantile(x, LAND_CORE_QUANTILES)
    core_mask = (x > core_left) & (x < core_right)
    curve = np.polynomial.Polynomial.fit(x[core_mask], profile.heights[core_mask], 2)
    residuals = median_filter(profile.heights - curve(x), round(MEDIAN_FILTER_WIDTH / profile.spacing))
    inner_x = np.where(x < core_left, x + WALL_WIDTH, x - WALL_WIDTH)
    wall_mask = np.abs(residuals - np.interp(inner_x, x, residuals)) > MIN_WALL_HEIGHT
    outer_left, outer_right = np.interp(MIDDLE_QUANTILES, [0, 1], x[[0, -1]])
    for index in find_gap_starts(x):
        if x[index + 1] - x[index] > MIN_WALL_GAP_WIDTH:
            wall_mask[index] |= x[index] < outer_left
            wall_mask[index + 1] |= x[index + 1] > outer_right
    left = x[wall_mask & (x < core_left)].max(initial=x[0])
    right = x[wall_mask & (x > core_right)].min(initial=x[-1])
    return Grooves(float(left + WALL_MARGIN), float(right - WALL_MARGIN))


def find_grooves_by_quantiles(profile: Profile) -> Grooves:
    """Place the grooves so that they enclose the middle 75% of `profile`."""
    return Grooves(*np.quantile(profile.x, MIDDLE_QUANTILES).tolist())


def find_grooves_by_rollapply(profile: Profile) -> Grooves:
    """Place each groove at the first valley after the first peak from its end of the smoothed `profile`.

    This is bulletxtrctr's rollapply method, so the local indices are 1-based, as in R.
    """
    point_count = len(profile.x)
    smoothed_once = compute_moving_mean(profile.heights, ROLLAPPLY_WINDOW)
    window = np.ones(ROLLAPPLY_WINDOW)
    smoothed = np.convolve(smoothed_once, window, "same") / np.convolve(np.ones(len(smoothed_once)), window, "same")
    left = _find_groove_sample(smoothed)
    right = point_count + 1 - _find_groove_sample(smoothed[::-1])
    if left > MAX_GROOVE_OFFSET:
        left = 1
    if right < point_count - MAX_GROOVE_OFFSET:
        right = point_count
    centre = np.abs(profile.x - profile.x.mean()).argmin() + 1
    if left > centre:
        right = left
        left = 0
    if right < centre:
        left = right
        right = point_count
    return Grooves(float(profile.x[left + GROOVE_INSET - 1]), float(profile.x[right - GROOVE_INSET - 1]))


def _find_groove_sample(smoothed: np.ndarray) -> int:
    """Return the 1-based index of the groove at the start of `smoothed`, or 1 if no valley follows a peak."""
    slopes = np.diff(smoothed)
    peaks = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
    valleys = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0))
    later_valleys = valleys[valleys > peaks.min(initial=len(smoothed))]
    return int(later_valleys[0]) + 2 + VALLEY_OFFSET if len(later_valleys) else 1


GROOVE_RULES: dict[str, Callable[[Profile], Grooves]] = {
    "walls": find_grooves_by_walls,
    "middle": find_grooves_by_quantiles,
    "rollapply": find_grooves_by_rollapply,
}
