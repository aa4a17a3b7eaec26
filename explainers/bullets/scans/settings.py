"""The measurement settings of a study of scans, and the user's manual adjustments."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from explainers.bullets.lands import MAX_LAND_COUNT, MIN_LAND_COUNT
from explainers.bullets.scans.crosscuts import DEFAULT_MIN_CROSSCUT
from explainers.bullets.scans.signatures import DEFAULT_GROOVE_RULE
from explainers.core.errors import InputError, describe_validation_error


class StrictModel(BaseModel):
    """An immutable pydantic model that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def from_content(cls, content: Any, error_prefix: str) -> Self:
        """Validate `content`, a mapping or JSON text. Raises an `InputError` that begins with `error_prefix`."""
        try:
            return cls.model_validate_json(content) if isinstance(content, str) else cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{error_prefix}, {describe_validation_error(error)}.") from None

    def dump_non_defaults(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)


class ScanSettings(StrictModel):
    """The feature `definition`, the rule for `grooves`, and the lowest y in µm at which a crosscut is sought."""

    definition: Literal["training", "today", "legacy"] = "training"
    grooves: Literal["walls", "middle", "rollapply"] = DEFAULT_GROOVE_RULE  # type: ignore[assignment]
    crosscut_from: float = Field(default=DEFAULT_MIN_CROSSCUT, ge=0)

    @field_validator("definition", "grooves", mode="before")
    @classmethod
    def _normalize_name(cls, name: object) -> str:
        return str(name).strip().casefold()


class Adjustment(StrictModel):
    """Manual settings for one scan, as `adjust_scans` describes them.

    None means automatic. Coordinates are in µm on the oriented scan.
    """

    land: int | None = Field(default=None, ge=1, le=MAX_LAND_COUNT)
    turn: Literal[0, 90, 180, 270] | None = None  # Degrees anticlockwise.
    flip: bool | None = None  # Top to bottom, applied after the rotation.
    mirror: bool | None = None  # Left to right.
    invert: bool | None = None  # Negates the heights.
    reverse: bool | None = None  # Land n becomes land_count + 1 - n.
    crosscut: float | None = None
    left: float | None = None
    right: float | None = None
    damaged: bool = False

    @property
    def orientation(self) -> dict[str, Any]:
        """The fields that can be corrected automatically, with None resolved to no change."""
        flags = {field: bool(getattr(self, field)) for field in ("flip", "mirror", "invert", "reverse")}
        return {"turn": self.turn or 0} | flags

    @property
    def has_grooves(self) -> bool:
        return self.left is not None or self.right is not None


class Adjustments(StrictModel):
    """The adjustments of all `scans`, by relative path, and the `land_count` of a complete bullet."""

    land_count: int | None = Field(default=None, ge=MIN_LAND_COUNT, le=MAX_LAND_COUNT)
    scans: dict[str, Adjustment] = {}

    def get_for_scan(self, name: str) -> Adjustment:
        return self.scans.get(name, Adjustment())

    def with_scan(self, name: str, **changes: Any) -> "Adjustments":
        """Return a copy with the field values `changes` applied to the scan `name`. Empty adjustments are dropped."""
        adjustment = Adjustment.from_content(self.get_for_scan(name).dump_non_defaults() | changes, f"For {name}")
        scans = {key: value for key, value in (self.scans | {name: adjustment}).items() if value.dump_non_defaults()}
        return Adjustments(land_count=self.land_count, scans=scans)

    def with_land_count(self, land_count: int | None) -> "Adjustments":
        return Adjustments.from_content({"land_count": land_count, "scans": self.scans}, "For the bullets")

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
