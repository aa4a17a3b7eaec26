"""Automatic orientation corrections, and the rules that need only a single scan."""

from dataclasses import dataclass, replace
from pathlib import Path

from explainers.bullets.scans import shape, x3p
from explainers.bullets.scans.settings import Adjustment
from explainers.bullets.scans.signatures import MAX_SPACING
from explainers.bullets.scans.x3p import Scan

MIN_ROUGHNESS_RATIO = 1.5  # Roughness along y divided by that along x, above which the striae run horizontally.
MIN_HEEL_DIFFERENCE = 10  # µm by which the top edge must drop further than the bottom edge to count as the base.


@dataclass(frozen=True)
class Correction:
    """An automatic value for the `field` of an `Adjustment` that the user left as None."""

    field: str
    value: bool | int
    description: str


ROTATE_CORRECTION = Correction("turn", 270, "Turned automatically, because its striae ran from left to right.")
INVERT_CORRECTION = Correction("invert", True, "Heights inverted automatically, because its surface was concave.")
FLIP_CORRECTION = Correction("flip", True, "Flipped automatically, because the bullet's rounded base was at the top.")


def apply_orientation(scan: Scan, adjustment: Adjustment) -> Scan:
    """Return `scan` rotated, flipped, mirrored and inverted as `adjustment` specifies."""
    oriented = scan.reorient(adjustment.turn or 0, bool(adjustment.flip), bool(adjustment.mirror))
    return replace(oriented, heights=-oriented.heights) if adjustment.invert else oriented


def merge_corrections(adjustment: Adjustment, corrections: tuple[Correction, ...]) -> Adjustment:
    """Return `adjustment` with `corrections` in the fields that it leaves as None."""
    unset_corrections = [correction for correction in corrections if getattr(adjustment, correction.field) is None]
    return adjustment.model_copy(update={correction.field: correction.value for correction in unset_corrections})


def has_base_at_top(scan: Scan) -> bool:
    """Return whether the rounded base of the bullet is in the last rows of `scan` instead of the first."""
    return shape.measure_heel_depth(scan.heights[::-1]) - shape.measure_heel_depth(scan.heights) > MIN_HEEL_DIFFERENCE


def correct_scan(scan: Scan, adjustment: Adjustment) -> tuple[Scan, tuple[Correction, ...]]:
    """Return `scan` oriented by `adjustment` and by the corrections that its own shape demands, and those corrections.

    A correction never overrides a field of `adjustment`, and never moves a crosscut or groove that it sets.
    """
    corrections: tuple[Correction, ...] = ()
    oriented = apply_orientation(scan, adjustment)

    def add_correction(correction: Correction) -> None:
        nonlocal corrections, oriented
        corrections += (correction,)
        oriented = apply_orientation(scan, merge_corrections(adjustment, corrections))

    can_move_rows = adjustment.turn is None and adjustment.crosscut is None
    # Roughness is not comparable along an undersampled x axis, and rotating would hide it from `check_spacing`.
    if can_move_rows and not adjustment.has_grooves and scan.x_step <= MAX_SPACING:
        x_roughness = shape.measure_roughness(scan.heights, scan.x_step)
        if shape.measure_roughness(scan.heights.T, scan.y_step) > MIN_ROUGHNESS_RATIO * x_roughness:
            add_correction(ROTATE_CORRECTION)
    if adjustment.invert is None and shape.measure_curvature_sign(oriented.heights, oriented.x_step) < 0:
        add_correction(INVERT_CORRECTION)
    if can_move_rows and adjustment.flip is None and has_base_at_top(oriented):
        add_correction(FLIP_CORRECTION)
    return oriented, corrections


def read_scan(path: str | Path, name: str | None = None, *, auto_orient: bool = True) -> Scan:
    """Read the 3D scan of one land from an x3p file. A scan that is taller than wide is rotated.

    Parameters
    ----------
    path : str or Path
        The x3p file. Its lengths may be in metres or in µm.
    name : str, optional
        The name used in messages; by default the file name.
    auto_orient : bool, default=True
        Whether to rotate, invert or flip the scan if its shape requires it. A single scan cannot show that it is
        mirrored: only `load_study` detects that.

    Returns
    -------
    Scan
        The `heights` and their spacing in µm, and `notes` that list each correction.

    Raises
    ------
    InputError
        If the file is unreadable, invalid, too large or has no plausible heights.

    Examples
    --------
    >>> import explainers as ex
    >>> scan = ex.read_scan(scan_directory / "Known" / "Land 1.x3p")
    >>> scan.heights.shape, scan.x_step
    ((192, 1472), 1.5625)
    """
    scan = x3p.read_uncorrected_scan(path, name)
    if not auto_orient:
        return scan
    oriented, corrections = correct_scan(scan, Adjustment())
    return replace(oriented, notes=(*scan.notes, *(correction.description for correction in corrections)))
