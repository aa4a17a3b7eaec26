"""Read each scan of a directory, orient it and extract its signature, according to the settings and adjustments."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from explainers.bullets.scans import shape
from explainers.bullets.scans.corrections import (
    Correction,
    apply_orientation,
    correct_scan,
    has_base_at_top,
    merge_corrections,
)
from explainers.bullets.scans.crosscuts import measure_missing_fraction
from explainers.bullets.scans.discovery import ScanFile
from explainers.bullets.scans.features import DEFINITIONS, FeatureDefinition
from explainers.bullets.scans.settings import Adjustment, ScanSettings
from explainers.bullets.scans.signatures import Signature, check_spacing, signature
from explainers.bullets.scans.x3p import Scan, read_uncorrected_scan
from explainers.core.errors import InputError
from explainers.runtime.cache import Cache

# The missing fraction of a crosscut above which a warning is given, if gaps are kept.
INTERPOLATED_WARNING_FRACTION = 0.1
# The same, if gaps are closed.
CLOSED_GAP_WARNING_FRACTION = 0.01
MAX_CLOSED_GAP_FRACTION = 0.05
TYPICAL_TWIST = 6  # degrees
UPSIDE_DOWN_WARNING = "Its surface falls away at the top, as at a bullet's base. If so, turn or flip it."
CONCAVE_WARNING = "Its surface is concave, unlike a bullet's. If its heights have the wrong sign, invert them."
NUMBERED_BY_ORDER_WARNING = "Its name has no land number, so it is numbered by the order of the names. Check that."


@dataclass(frozen=True, eq=False)
class Land:
    """One scan and its measurements. If `signature` is None, `error_message` gives the reason.

    `spacing` is the oriented x step in µm, or None if the file is unusable. `adjustment` holds the user's settings, and
    `corrections` the automatic ones. `twist` is the angle of the striae in degrees. `handedness` is positive for a
    right twist and a higher right wall, and changes sign under mirroring. `reversed_land_count` is the bullet's land
    count if its numbering is reversed.
    """

    file: ScanFile
    adjustment: Adjustment
    sha256: str = ""
    spacing: float | None = None
    signature: Signature | None = None
    error_message: str = ""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # Conditions that can make its scores wrong.
    corrections: tuple[Correction, ...] = ()
    twist: float = 0
    handedness: float = 0
    is_convex: bool = False
    reversed_land_count: int | None = None

    @property
    def effective_adjustment(self) -> Adjustment:
        """The user's adjustment, completed by the automatic corrections."""
        return merge_corrections(self.adjustment, self.corrections)

    @property
    def unreversed_number(self) -> int | None:
        """The land number before any reversal: the user's, or else that of `file`."""
        return self.adjustment.land or self.file.land

    @property
    def number(self) -> int | None:
        """The land number in effect, from 1; None if it is unknown."""
        return self.apply_reversal(self.unreversed_number)

    def apply_reversal(self, number: int | None) -> int | None:
        """Convert an unreversed land `number` to the number in effect, or back."""
        if number and self.reversed_land_count and number <= self.reversed_land_count:
            return self.reversed_land_count + 1 - number
        return number

    def pin_corrections(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `Adjustment` field values `changes`, plus the automatic corrections that they depend on.

        A crosscut or groove in `changes` is a coordinate on the corrected scan, and setting it disables the corrections
        that would move it. They are therefore made explicit.
        """
        fields = set()
        if changes.get("crosscut") is not None:
            fields |= {"turn", "flip"}
        if changes.get("left") is not None or changes.get("right") is not None:
            fields |= {"turn", "mirror"}
        if "turn" in fields and self.effective_adjustment.turn:
            fields.add("flip")  # An explicit turn disables the automatic flip.
        pinned = {correction.field: correction.value for correction in self.corrections if correction.field in fields}
        return pinned | dict(changes)

    @property
    def title(self) -> str:
        return f"{self.file.bullet} land {self.number}" if self.number else self.file.name

    @property
    def is_usable(self) -> bool:
        return self.signature is not None and not self.adjustment.damaged


@dataclass(frozen=True, eq=False)
class LandReader:
    """Reads the scans in `directory`. Its caches are private, so no scan reaches another study or the disk."""

    directory: Path
    settings: ScanSettings
    _scan_cache: Cache = field(default_factory=Cache)
    result_cache: Cache = field(default_factory=Cache)
    _hashes: dict[str, str] = field(default_factory=dict)

    @property
    def definition(self) -> FeatureDefinition:
        return DEFINITIONS[self.settings.definition]

    def load_scan(self, file: ScanFile, adjustment: Adjustment) -> Scan:
        """Return the scan in `file`, oriented by `adjustment`."""
        scan = self._scan_cache.get_or_compute((file.name,), lambda: self._read_file(file.name))
        return apply_orientation(scan, adjustment)

    def _read_file(self, name: str) -> Scan:
        scan = read_uncorrected_scan(self.directory / name, name)
        self.check_unchanged(name)
        return scan

    def check_unchanged(self, name: str) -> None:
        """Record the hash of the file `name`, which reports print. Raise `InputError` if it has changed."""
        try:
            with (self.directory / name).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}.") from None
        if self._hashes.setdefault(name, digest) != digest:
            raise InputError(f"{name} has changed since the study was opened. Open the study again.")

    def load_land(self, file: ScanFile, adjustment: Adjustment, *corrections: Correction) -> Land:
        """Return the land under `adjustment`, `corrections` and those that its own shape demands. It is cached."""
        key = ("land", repr(file), adjustment.model_dump_json(), repr(corrections))
        return self.result_cache.get_or_compute(key, lambda: self._measure_land(file, adjustment, corrections))

    def _measure_land(self, file: ScanFile, adjustment: Adjustment, corrections: tuple[Correction, ...]) -> Land:
        try:
            scan = self.load_scan(file, Adjustment())
            scan, shape_corrections = correct_scan(scan, merge_corrections(adjustment, corrections))
            check_spacing(scan)
        except InputError as error:
            return Land(file, adjustment, self._hashes.get(file.name, ""), error_message=str(error))
        curvature_sign = shape.measure_curvature_sign(scan.heights, scan.x_step)
        warning_flags = {
            UPSIDE_DOWN_WARNING: has_base_at_top(scan),
            CONCAVE_WARNING: curvature_sign < 0,
            NUMBERED_BY_ORDER_WARNING: file.is_by_order and adjustment.land is None,
        }
        land = Land(
            file,
            adjustment,
            self._hashes[file.name],
            scan.x_step,
            notes=scan.notes,
            warnings=tuple(warning for warning, applies in warning_flags.items() if applies),
            corrections=(*shape_corrections, *corrections),
            is_convex=curvature_sign > 0,
        )
        try:
            land_signature = self.extract_signature(scan, adjustment, adjustment.crosscut)
        except InputError as error:
            return replace(land, error_message=str(error))
        row_index = scan.find_row_index(land_signature.crosscut)
        twist = shape.measure_twist(scan.heights, scan.x_step, scan.y_step, row_index)
        handedness = twist / TYPICAL_TWIST + shape.measure_wall_asymmetry(scan.heights)
        warnings = (*land.warnings, *self._get_gap_warnings(scan, land_signature))
        return replace(land, signature=land_signature, warnings=warnings, twist=twist, handedness=handedness)

    def _get_gap_warnings(self, scan: Scan, land_signature: Signature) -> list[str]:
        missing_fraction = measure_missing_fraction(scan, land_signature.crosscut, *land_signature.extent)
        summary = f"{missing_fraction:.0%} of its crosscut is missing."
        if self.definition.spacing and missing_fraction > INTERPOLATED_WARNING_FRACTION:
            return [f"{summary} Gaps can lower the score of a match."]
        if not self.definition.spacing and missing_fraction > CLOSED_GAP_WARNING_FRACTION:
            return [f"{summary} As in R, the gaps are closed up, which shifts the striae."]
        return []

    def extract_signature(self, scan: Scan, adjustment: Adjustment, crosscut: float | None) -> Signature:
        """Return the signature of `scan` at `crosscut`, with the grooves of `adjustment`. None means automatic."""
        spacing = self.definition.spacing
        result = signature(
            scan, crosscut, self.settings.grooves, crosscut_from=self.settings.crosscut_from, spacing=spacing
        )
        if adjustment.has_grooves:
            left = result.grooves.left if adjustment.left is None else adjustment.left
            right = result.grooves.right if adjustment.right is None else adjustment.right
            result = signature(scan, result.crosscut, (left, right), spacing=spacing)
        if not spacing and result.gap_fraction > MAX_CLOSED_GAP_FRACTION:
            raise InputError(
                f"{scan.name} gives no signature. Gaps cover {result.gap_fraction:.0%} of the land, and the definition "
                f"“{self.definition.name}” closes them up; its limit is {MAX_CLOSED_GAP_FRACTION:.0%}. Use “training”."
            )
        return result
