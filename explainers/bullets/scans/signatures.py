"""Extract a land's signature: its profile between the grooves, with the bullet's curvature and the noise removed."""

from dataclasses import dataclass, replace

import numpy as np

from explainers.bullets.scans import crosscuts, gaps
from explainers.bullets.scans.crosscuts import MIN_POINT_COUNT, NOISE_SPAN, Profile
from explainers.bullets.scans.grooves import GROOVE_RULES, Grooves
from explainers.bullets.scans.smoothing import fit_loess
from explainers.bullets.scans.x3p import Scan
from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import format_number
from explainers.core.notebook_display import NotebookDisplayMixin

MAX_SPACING = 3.2  # µm between points
TYPICAL_LAND_QUANTILES = [0.1, 0.9]  # The range of a scan's x that a land usually covers.
DEFAULT_GROOVE_RULE = "walls"


@dataclass(frozen=True, eq=False)
class Signature(NotebookDisplayMixin):
    """The result of `signature`. All lengths are in µm.

    Attributes
    ----------
    name : str
        The name of the scan.
    x, values : ndarray of shape (sample_count,)
        The coordinates, which skip gaps, and the detrended, smoothed heights.
    spacing : float
        The distance between consecutive samples.
    profile : Profile
        The whole crosscut, including the grooves.
    curve : ndarray of shape (sample_count,)
        The bullet's curvature that was subtracted at `x`.
    grooves : Grooves
        The left and right edges of the land.
    extent : tuple of float
        The range of `x`, widened by any gap at an edge of the land.
    """

    name: str
    x: np.ndarray
    values: np.ndarray
    spacing: float
    profile: Profile
    curve: np.ndarray
    grooves: Grooves
    extent: tuple[float, float]

    @property
    def crosscut(self) -> float:
        return self.profile.y

    @property
    def gap_fraction(self) -> float:
        return gaps.measure_gap_fraction(self.x[~np.isnan(self.values)], *self.extent)

    def resample_keeping_gaps(self, spacing: float) -> "Signature":
        """Resample to one sample every `spacing`. Inside gaps, `curve` is filled and `values` are NaN."""
        x = crosscuts.make_regular_grid(np.array(self.extent), spacing)
        values, curve = (np.interp(x, self.x, series) for series in (self.values, self.curve))
        gap_mask = gaps.make_gap_mask(x, self.x)
        if gap_mask.any():
            values[gap_mask] = np.nan
            curve[gap_mask] = gaps.interpolate_along_curve(x[gap_mask], self.x, self.curve)
        return replace(self, x=x, values=values, curve=curve, spacing=spacing)

    def resample_closing_gaps(self, spacing: float) -> "Signature":
        """Resample to `spacing` by sample index, which joins the two sides of each gap, as in R."""
        if spacing == self.spacing:
            return self
        indices = np.arange(len(self.x))
        new_indices = np.arange(0, indices[-1], spacing / self.spacing)
        x, values, curve = (np.interp(new_indices, indices, series) for series in (self.x, self.values, self.curve))
        return replace(self, x=x, values=values, curve=curve, spacing=spacing)


def signature(
    scan: Scan,
    crosscut: float | None = None,
    grooves: str | tuple[float, float] = DEFAULT_GROOVE_RULE,
    *,
    crosscut_from: float = crosscuts.DEFAULT_MIN_CROSSCUT,
    spacing: float | None = None,
) -> Signature:
    """Extract the signature of a scanned land. All lengths are in µm.

    Parameters
    ----------
    scan : Scan
        A result of `read_scan`.
    crosscut : float, optional
        The height above the base at which to measure; by default the lowest stable one above `crosscut_from`.
    grooves : {"walls", "middle", "rollapply"} or tuple of float, default="walls"
        The rule that locates the grooves, or the x coordinates of the land's left and right edges.
    crosscut_from : float, default=50
        The lowest height at which a crosscut is sought.
    spacing : float, optional
        If given, the profile is resampled to this spacing, and missing runs up to 60 µm wide are interpolated.

    Returns
    -------
    Signature
        The heights `values` at `x`, with the `crosscut` and `grooves` that were used.

    Raises
    ------
    InputError
        If the scan is too coarse, has no stable crosscut or too few measured points, has gaps over more than 40% of the
        land, or if `crosscut` or `grooves` is out of range.

    Examples
    --------
    >>> import explainers as ex
    >>> scan = ex.read_scan(scan_directory / "Known" / "Land 1.x3p")
    >>> result = ex.signature(scan, crosscut=150, grooves=(300, 2000))
    >>> result.crosscut, len(result.values)
    (150.0, 1089)
    """
    if isinstance(grooves, str):
        grooves = list(GROOVE_RULES)[find_name_index(grooves, GROOVE_RULES, "rule for grooves")]
    check_spacing(scan)
    try:
        y = crosscuts.find_stable_crosscut(scan, crosscut_from, spacing) if crosscut is None else crosscut
        if not isinstance(grooves, str) and not 0 <= grooves[0] < grooves[1] <= scan.x[-1] + scan.x_step:
            requirement = f"from 0 to {scan.x[-1]:.0f} µm, the left one before the right"
            raise InputError(f"The grooves must lie {requirement}; got {grooves[0]:g} and {grooves[1]:g}.")
        return _make_signature(scan, _extract_valid_profile(scan, y, spacing), grooves)
    except InputError as error:
        raise InputError(f"{scan.name} gives no signature. {error}") from None


def check_spacing(scan: Scan) -> None:
    """Raise `InputError` if the points or the rows of `scan` are too far apart.

    Rows more than `CROSSCUT_STEP` apart would make any crosscut appear stable, by comparing a row with itself.
    """
    limits = ("points", scan.x_step, MAX_SPACING), ("rows", scan.y_step, crosscuts.CROSSCUT_STEP)
    problems = [
        f"its {noun} are {format_number(step)} µm apart ({axis}/Increment), and may be {max_step} µm at most"
        for axis, (noun, step, max_step) in zip(scan.file_axes, limits)
        if step > max_step
    ]
    if problems:
        is_valid_if_rotated = scan.y_step <= MAX_SPACING and scan.x_step <= crosscuts.CROSSCUT_STEP
        hint = " If that is correct and its striae run from left to right, turn it." if is_valid_if_rotated else ""
        raise InputError(f"{scan.name} is too coarse for the features: {'; '.join(problems)}.{hint}")


def _extract_valid_profile(scan: Scan, y: float, spacing: float | None) -> Profile:
    """Return `extract_profile` at `y`. Raise `InputError` if `y` is outside `scan` or too many points are missing."""
    if not 0 <= y <= scan.y[-1] + scan.y_step:
        raise InputError(f"The crosscut must lie from 0 to {scan.y[-1]:.0f} µm, not at {y:g}.")
    missing_fraction = crosscuts.measure_missing_fraction(scan, y)
    if missing_fraction > crosscuts.MAX_MISSING_FRACTION:
        raise InputError(f"{missing_fraction:.0%} of the crosscut at {y:.0f} µm is missing, which is over half.")
    return _require_min_points(crosscuts.extract_profile(scan, y, spacing), "The crosscut")


def _require_min_points(profile: Profile, subject: str) -> Profile:
    """Return `profile` if it has `MIN_POINT_COUNT` points. Otherwise raise an `InputError` about `subject`."""
    if len(profile.x) < MIN_POINT_COUNT:
        raise InputError(f"{subject} has {len(profile.x)} measured points, and needs {MIN_POINT_COUNT}.")
    return profile


def _make_signature(scan: Scan, profile: Profile, grooves: str | tuple[float, float]) -> Signature:
    """Crop `profile` to `grooves` (a rule's name or two coordinates), subtract its curvature and smooth it."""
    bounds = GROOVE_RULES[grooves](profile) if isinstance(grooves, str) else Grooves(*grooves)
    land = profile.select_points((profile.x >= bounds.left) & (profile.x <= bounds.right))
    curve = _require_min_points(land, "Between its grooves, the land").fit_curve()
    extent = _find_extent(scan, profile, land) if isinstance(grooves, str) else (land.x[0], land.x[-1])
    gap_fraction = gaps.measure_gap_fraction(land.x, *extent)
    if gap_fraction > gaps.MAX_GAP_FRACTION:
        raise InputError(
            f"Gaps cover {gap_fraction:.0%} of the land at the crosscut at {profile.y:.0f} µm; "
            f"the limit is {gaps.MAX_GAP_FRACTION:.0%}."
        )
    values = fit_loess(land.x, land.heights - curve, NOISE_SPAN / (1 - gap_fraction))
    return Signature(scan.name, land.x, values, profile.spacing, profile, curve, bounds, extent)


def _find_extent(scan: Scan, profile: Profile, land: Profile) -> tuple[float, float]:
    """Return the range of `land.x`, widened to the middle 80% of `scan` where a gap hides a groove."""
    left, right = land.x[[0, -1]]
    middle_left, middle_right = np.quantile(scan.x, TYPICAL_LAND_QUANTILES)
    if middle_left < left and gaps.measure_gap_fraction(profile.x, middle_left, left):
        left = middle_left
    if middle_right > right and gaps.measure_gap_fraction(profile.x, right, middle_right):
        right = middle_right
    return float(left), float(right)
