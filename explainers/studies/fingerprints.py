"""The hashes that a report prints. They are identical in every release, so that a report can be verified later."""

from dataclasses import dataclass

from explainers.core.hashing import compute_sha256
from explainers.core.schema import Feature
from explainers.studies.study import Study


@dataclass(frozen=True)
class Fingerprints:
    model: str | None  # None for a black box.
    reference: str
    cases: str


class _VerbatimRepr(str):
    """A string whose repr has no quotes, so that it is hashed like the object whose repr it holds."""

    def __repr__(self) -> str:
        return str(self)


def _format_feature(feature: Feature) -> _VerbatimRepr:
    """Return the repr that `feature` had in the first release."""
    levels = None if feature.levels is None else feature.reference_levels
    return _VerbatimRepr(f"Feature(name={feature.name!r}, levels={levels!r}, whole={feature.is_integer!r})")


def compute_fingerprints(study: Study) -> Fingerprints:
    """Return the SHA-256 hashes of the model, the reference and the cases.

    The hashed text of the schema is the repr that the first release had, and must never change.
    """
    schema = _VerbatimRepr(f"Schema(features={tuple(map(_format_feature, study.schema))!r})")
    unseen_levels = [
        feature.levels[-feature.case_level_count :]
        for feature in study.schema
        if feature.levels and feature.case_level_count
    ]
    return Fingerprints(
        model=study.model_fingerprint,
        reference=compute_sha256(schema, study.reference_rows, study.weights, study.target_codes),
        cases=compute_sha256(study.case_rows, study.scorable_mask, study.truth_codes, *unseen_levels),
    )
