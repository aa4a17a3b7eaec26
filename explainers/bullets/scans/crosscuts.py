"""Choose the crosscut, the row of a scan at which a land is measured, and extract its height profile."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from explainers.bullets.scans.alignment import align_signatures
from explainers.bullets.scans.gaps import make_gap_mask
from explainers.bullets.scans.smoothing import fit_loess
from explainers.bullets.scans.x3p import Scan
from explainers.core.errors import InputError
from explainers.runtime.progress import report

CROSSCUT_STEP = 25  # µm between candidate crosscuts
DEFAULT_MIN_CROSSCUT = 50  # µm above the base
MIN_STABLE_CORRELATION = 0.9  # Between the signatures of two consecutive candidates.
MAX_MISSING_FRACTION = 0.5
CANDIDATE_X_QUANTILES = [0.15, 0.85]  # The part of a row that is assumed to lie between the grooves.
MAX_CANDIDATE_HEIGHT = 5  # µm
CURVE_SPAN = 0.75  # The LOESS span that fits the bullet's curvature.
NOISE_SPAN = 0.03  # The LOESS span that removes noise.
MIN_POINT_COUNT = 300  # Required by a LOESS with NOISE_SPAN.


@dataclass(frozen=True, eq=False)
class Profile:
    """The measured `heights` at `x` in the scan row at `y`. Points are `spacing` µm apart, except across gaps."""

    y: float
    x: np.ndarray
    heights: np.ndarray
    spacing: float

    def select_points(self, keep_mask: np.ndarray) -> "Profile":
        return Profile(self.y, self.x[keep_mask], self.heights[keep_mask], self.spacing)

    def fit_curve(self) -> np.ndarray:
        """Return the bullet's curvature as the LOESS trend of `heights` at `x`."""
        return fit_loess(self.x, self.heights, CURVE_SPAN)


def make_regular_grid(x: np.ndarray, spacing: float) -> np.ndarray:
    """Return the multiples of `spacing` within [x[0], x[-1]]."""
    return np.arange(np.ceil(x[0] / spacing), np.floor(x[-1] / spacing) + 1) * spacing


def measure_missing_fraction(scan: Scan, y: float, left: float = 0, right: float = np.inf) -> float:
    """Return the fraction of NaN heights in the row of `scan` at `y`, for x from `left` to `right`."""
    return float(np.isnan(scan.heights[scan.find_row_index(y), (scan.x >= left) & (scan.x <= right)]).mean())


def extract_profile(scan: Scan, y: float, spacing: float | None = None) -> Profile:
    """Return the measured points of the row at `y`. `spacing` resamples them linearly, except inside gaps."""
    row_index = scan.find_row_index(y)
    heights = scan.heights[row_index]
    measured_mask = ~np.isnan(heights)
    measured = Profile(float(scan.y[row_index]), scan.x, heights, scan.x_step).select_points(measured_mask)
    if spacing is None or not measured_mask.any():
        return measured
    x = make_regular_grid(measured.x, spacing)
    x = x[~make_gap_mask(x, measured.x)]
    return Profile(measured.y, x, np.interp(x, measured.x, measured.heights), spacing)


def find_stable_crosscut(scan: Scan, min_y: float = DEFAULT_MIN_CROSSCUT, spacing: float | None = None) -> float:
    """Return the lowest y above `min_y` whose signature correlates strongly with the one `CROSSCUT_STEP` higher.

    `spacing` is passed to `extract_profile`. Raises `InputError` if there is no such y.
    """
    max_correlation = -1.0
    for (y, lower), (_, upper) in pairwise(_generate_candidates(scan, min_y, spacing)):
        if lower is not None and upper is not None:
            max_correlation = max(max_correlation, align_signatures(lower, upper).ccf)
            if max_correlation > MIN_STABLE_CORRELATION:
                return y
    if max_correlation == -1:
        x_axis, y_axis = scan.file_axes
        raise InputError(
            f"It is too small or has too many missing values for a crosscut above {min_y:g} µm. It is "
            f"{scan.x[-1]:.4g} µm wide ({x_axis}/Increment is {scan.x_step:g} µm) and "
            f"{scan.y[-1]:.4g} µm high ({y_axis}/Increment is {scan.y_step:g} µm)."
        )
    raise InputError(
        f"It has no stable crosscut: the highest correlation of profiles {CROSSCUT_STEP} µm apart is "
        f"{max_correlation:.2f}, and must exceed {MIN_STABLE_CORRELATION}."
    )


def _generate_candidates(scan: Scan, min_y: float, spacing: float | None) -> Iterator[tuple[float, np.ndarray | None]]:
    """Yield a y every `CROSSCUT_STEP` µm above `min_y`, each with its `_make_candidate_signature`.

    As in R, the first y is raised by the number of mostly missing rows at the base of `scan`.
    """
    missing_row_count = int((np.isnan(scan.heights).mean(axis=1) < MAX_MISSING_FRACTION).argmax())
    y_values = scan.y[scan.y > min_y][missing_row_count:]
    if len(y_values):
        for y in np.arange(y_values[0], y_values[-1] + scan.y_step / 2, CROSSCUT_STEP).tolist():
            report(f"Finding a crosscut in {scan.name}")
            yield y, _make_candidate_signature(scan, y, spacing)


def _make_candidate_signature(scan: Scan, y: float, spacing: float | None) -> np.ndarray | None:
    """Return an approximate signature from the middle of the row at `y`, or None if too much of it is missing."""
    left, right = np.quantile(scan.x, CANDIDATE_X_QUANTILES)
    profile = extract_profile(scan, y, spacing)
    middle = profile.select_points((profile.x > left) & (profile.x < right))
    if len(middle.x) < MIN_POINT_COUNT or measure_missing_fraction(scan, y, left, right) > MAX_MISSING_FRACTION:
        return None
    signature = fit_loess(np.arange(1.0, len(middle.x) + 1), middle.heights - middle.fit_curve(), NOISE_SPAN)
    return signature.clip(-MAX_CANDIDATE_HEIGHT, MAX_CANDIDATE_HEIGHT)
