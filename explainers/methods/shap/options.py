"""The validated options of SHAP: background, unit and groups."""

from dataclasses import dataclass
from typing import Any

from explainers.core.errors import InputError
from explainers.methods.feature_groups import FeatureGroups, GroupSpec, format_group_option
from explainers.methods.shap.background import REFERENCE_BACKGROUND, ShapBackground, is_reference_spec
from explainers.methods.shap.rescaling import RESCALING_ERROR, get_rescaling_unavailable_reason
from explainers.models.units import LEAF_PROPORTION, PROBABILITY, VOTE_FRACTION
from explainers.studies.study import Study


@dataclass(frozen=True)
class ShapOptions:
    """SHAP's options, validated against one study. Without a `background`, tree values are path-dependent."""

    background: ShapBackground | None = None
    is_rescaled: bool = False  # Whether log-odds are rescaled to probabilities.
    groups: FeatureGroups | None = None

    @classmethod
    def from_arguments(
        cls, study: Study, background: Any = None, unit: str | None = None, groups: GroupSpec | None = None
    ) -> "ShapOptions":
        """Validate the arguments `background`, `unit` and `groups` of `explain_shap`, or raise InputError."""
        native = study.model.native_shap
        if native and background is None and not groups:
            if unit == native.output_unit:
                return cls()
            # Native values cannot be rescaled. A background selects the permutation explainer, which explains
            # probabilities.
            background = REFERENCE_BACKGROUND if unit == PROBABILITY else None
        is_rescaled = _needs_rescaling(study, unit)
        if is_rescaled and background is None:
            background = REFERENCE_BACKGROUND
        resolved_background = None if background is None else ShapBackground.from_spec(study, background)
        return cls(resolved_background, is_rescaled, FeatureGroups.from_spec(study.schema, groups))

    @property
    def cache_key(self) -> tuple[object, ...]:
        """The parts of the options that determine the values."""
        digest = self.background and self.background.digest
        return digest, self.is_rescaled, self.groups and self.groups.player_by_feature

    def to_cli_arguments(self) -> list[str] | None:
        """Return the equivalent command-line arguments, or None if the background is an in-memory table."""
        arguments = []
        if self.background:
            if not self.background.name:
                return None
            arguments += ["--background", self.background.name]
        if self.is_rescaled:
            arguments += ["--unit", PROBABILITY]
        for name, features in self.groups.features_by_group.items() if self.groups else ():
            arguments += ["--group", format_group_option(name, features)]
        return arguments

    def to_python_keywords(self) -> list[str]:
        """Return the equivalent keyword arguments as source code, in which `table` stands for a user's background."""
        keywords = []
        if self.background:
            name = self.background.name
            keywords.append(f"background={name!r}" if is_reference_spec(name) else "background=table")
        if self.is_rescaled:
            keywords.append(f"unit={PROBABILITY!r}")
        if self.groups:
            keywords.append(f"groups={self.groups.features_by_group!r}")
        return keywords


DEFAULT_SHAP_OPTIONS = ShapOptions()


def _needs_rescaling(study: Study, unit: str | None) -> bool:
    """Return whether values in `unit` require rescaling. Raise InputError if the model cannot give that unit."""
    native_unit = study.model.attribution_unit
    if unit is None or unit == native_unit:
        return False
    if unit != PROBABILITY:
        raise InputError(f"SHAP cannot give this model's values in {unit!r}. The only other unit is {PROBABILITY!r}.")
    if native_unit in (LEAF_PROPORTION, VOTE_FRACTION):  # These are probabilities already.
        return False
    if reason := get_rescaling_unavailable_reason(study, native_unit):
        raise InputError(RESCALING_ERROR.format(reason))
    return True
