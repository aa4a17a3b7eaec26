"""Convert the content of an x3p file to a `Scan` in µm, with the land running from left to right."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from explainers.bullets.scans.x3p_format import X3pSurface, read_x3p
from explainers.core.errors import InputError
from explainers.core.formatting import format_number
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.stats import make_strided_slice

MICRONS_PER_METRE = 1e6
MIN_SPACING = 0.1  # µm. A smaller spacing is assumed to be in metres.
RELIEF_RANGE = (0.5, 2000)  # Plausible bounds, in µm, for the range of the middle 80% of a land's heights.
MAX_HEIGHT_DEVIATION = 4000  # µm from the median, beyond which a height is a fill value for a missing point
MIN_HEEL_DEPTH = 18  # µm by which the rounded base of a bullet lies below the middle of a scan
CHECKSUM_NOTE = "Its checksum is wrong, which also occurs in valid files. Inspect the scan."
ROTATED_NOTE = "It is taller than wide, so it was turned upright."
IGNORED_INCREMENT_NOTE = "Its z Increment gives no plausible heights and was ignored, as x3ptools does."
FILL_VALUES_NOTE = "Heights that lie millimetres off the surface were treated as missing values."


@dataclass(frozen=True, eq=False)
class Scan(NotebookDisplayMixin):
    """The 3D scan of one land, as returned by `read_scan`. All lengths are in µm.

    Attributes
    ----------
    name : str
        The name used in messages.
    heights : ndarray of shape (row_count, column_count)
        NaN where nothing was measured. A row runs across the land from groove to groove, and row 0 (y = 0) is at the
        bullet's base.
    x_step, y_step : float
        The distances between columns and between rows.
    notes : tuple of str
        The corrections and anomalies found while reading.
    file_axes : tuple of str
        The axes of the x3p file that are now x and y: ("CX", "CY"), or the reverse after a quarter turn.
    """

    name: str
    heights: np.ndarray
    x_step: float
    y_step: float
    notes: tuple[str, ...] = ()
    file_axes: tuple[str, ...] = ("CX", "CY")

    @property
    def x(self) -> np.ndarray:
        return np.arange(self.heights.shape[1]) * self.x_step

    @property
    def y(self) -> np.ndarray:
        return np.arange(self.heights.shape[0]) * self.y_step

    def find_row_index(self, y: float) -> int:
        """Return the index of the row nearest to `y`; a tie goes to the higher row."""
        return int(np.clip(np.floor(y / self.y_step + 0.5), 0, len(self.heights) - 1))

    def is_upside_down(self) -> bool:
        """Return whether the top row lies over `MIN_HEEL_DEPTH` below the middle row, and the bottom row does not."""
        width = self.heights.shape[1]
        centre = self.heights[:, width // 4 : width - width // 4]
        rows = np.flatnonzero(np.isnan(centre).mean(axis=1) < 0.5)
        if not len(rows):
            return False
        base, middle, top = np.nanmedian(centre[rows[[0, len(rows) // 2, -1]]], axis=1)
        return bool(middle - top > MIN_HEEL_DEPTH and abs(middle - base) < MIN_HEEL_DEPTH)

    def reorient(self, degrees: int = 0, flip: bool = False, mirror: bool = False) -> "Scan":
        """Rotate anticlockwise by `degrees` (a multiple of 90), then `flip` vertically and `mirror` horizontally."""
        quarter_turns = degrees // 90
        heights = np.rot90(self.heights, -quarter_turns)  # The sign is reversed because NumPy places row 0 at the top.
        scan = replace(self, heights=heights[:: -1 if flip else 1, :: -1 if mirror else 1])
        if quarter_turns % 2:
            return replace(scan, x_step=self.y_step, y_step=self.x_step, file_axes=self.file_axes[::-1])
        return scan


def read_uncorrected_scan(path: str | Path, name: str | None = None) -> Scan:
    """Return `read_scan(path, name)` without automatic corrections. A scan that is taller than wide is rotated."""
    name = name or Path(path).name
    surface = read_x3p(Path(path), name)
    notes: tuple[str, ...] = () if surface.has_valid_checksums else (CHECKSUM_NOTE,)
    heights = surface.values
    heights[~np.isfinite(heights)] = np.nan
    if np.isnan(heights).all():
        raise InputError(f"{name} has no measured point: all its heights are missing.")
    measured = heights[~np.isnan(heights)]
    low, median, high = np.quantile(measured[make_strided_slice(len(measured), 10_000)], [0.1, 0.5, 0.9])
    z_increment, unit_factor = _resolve_z_scale(surface, high - low, name)
    if z_increment != surface.z_increment:
        notes += (IGNORED_INCREMENT_NOTE,)
    factor = z_increment * unit_factor
    max_deviation = MAX_HEIGHT_DEVIATION / abs(factor)
    fill_mask = (heights < median - max_deviation) | (heights > median + max_deviation)
    if fill_mask.any():
        heights[fill_mask] = np.nan
        notes += (FILL_VALUES_NOTE,)
    heights *= factor
    if surface.z_offset:
        heights += surface.z_offset * unit_factor
    x_step = _convert_spacing_to_microns(surface.x_increment, "CX", name)
    y_step = _convert_spacing_to_microns(surface.y_increment, "CY", name)
    scan = Scan(name, heights[::-1], x_step, y_step, notes)  # A file's last row is the base.
    return _rotate_tall_scan(scan) if scan.x[-1] < scan.y[-1] else scan


def _rotate_tall_scan(tall_scan: Scan) -> Scan:
    """Transpose and reverse `tall_scan`, as NIST's Hamby 252 scans require, and flip it if its base ends on top."""
    scan = replace(tall_scan.reorient(270, flip=True), notes=(*tall_scan.notes, ROTATED_NOTE))
    return scan.reorient(flip=True) if scan.is_upside_down() else scan


def _convert_spacing_to_microns(spacing: float, axis: str, name: str) -> float:
    if not 0 < spacing < np.inf:
        raise InputError(f"{axis}/Increment of {name} must be positive; got {spacing:g}.")
    microns = spacing * MICRONS_PER_METRE if spacing < MIN_SPACING else spacing
    return float(f"{microns:.7g}")  # Rounding makes the result independent of the unit and the precision.


def _resolve_z_scale(surface: X3pSurface, stored_relief: float, name: str) -> tuple[float, float]:
    """Return the z increment to apply, and the factor from the file's height unit to µm.

    `stored_relief` is the range of the middle 80% of `surface.values`. Metres and µm are so far apart that it
    identifies the unit, whatever the spacing's unit. x3ptools writes an increment of 1e-6 beside floats that are
    already in metres, so floats fall back to 1.
    """
    min_relief, max_relief = RELIEF_RANGE
    for z_increment in (surface.z_increment,) if surface.is_integer else (surface.z_increment, 1):
        for unit_factor in (MICRONS_PER_METRE, 1):
            if min_relief <= stored_relief * abs(z_increment) * unit_factor <= max_relief:
                return z_increment, unit_factor
    relief = format_number(stored_relief * abs(surface.z_increment))
    raise InputError(f"Most heights in {name} span {relief}, which fits a land neither in metres nor in µm.")
