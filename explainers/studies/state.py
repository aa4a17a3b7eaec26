"""The immutable parts of a `Study`.

A variant of a study replaces some parts and shares the others. Each part caches only values that depend on nothing
else, so no cached value is ever invalidated.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from explainers.core.cached_property import locked_cached_property
from explainers.core.hashing import compute_sha256
from explainers.models.decision_rules import DecisionRule
from explainers.models.protocol import Model
from explainers.runtime.cache import Cache
from explainers.studies.construction.outputs import ModelOutputs
from explainers.studies.construction.reference import Reference
from explainers.studies.domain import CaseDomain
from explainers.studies.indicators.groups import IndicatorGroup
from explainers.studies.metadata import StudyMetadata

if TYPE_CHECKING:
    from explainers.studies.study import Study


def set_read_only(*arrays: np.ndarray) -> None:
    for array in arrays:
        array.setflags(write=False)


@dataclass(frozen=True, eq=False)
class ModelContext:
    """The model and its reference: everything that cases are encoded and scored against.

    `model` and `reference.schema` include the unseen levels of the cases; `outputs.model` does not. `columns` are the
    model's input columns, including those that it ignores.
    """

    model: Model
    reference: Reference
    outputs: ModelOutputs
    columns: list[str]
    sparse_fill_value: float
    indicator_groups: tuple[IndicatorGroup, ...]
    max_year: int | None

    def __post_init__(self) -> None:
        set_read_only(self.reference.rows, self.reference.weights, self.outputs.target_codes)

    @locked_cached_property
    def digest(self) -> str:
        reference = self.reference
        titles = [(feature.title, feature.unit) for feature in reference.schema]
        groups = [(group.feature.name, group.column_indices.tolist()) for group in self.indicator_groups]
        arrays = reference.rows, reference.weights, self.outputs.target_codes
        return compute_sha256(self.model.digest, titles, reference.schema, *arrays, *groups)


@dataclass(frozen=True, eq=False)
class CaseSet:
    """The cases of a study, with the model's predictions for them. `Study` documents the fields that it exposes.

    `notes` are those of the study's notes that concern these cases. `predictions` depends only on `rows`, so a copy
    with another truth or index shares it.
    """

    table: pd.DataFrame
    ids: pd.Index
    rows: np.ndarray
    errors_by_row: dict[int, str]
    scorable_mask: np.ndarray
    truth: pd.Series | None
    truth_codes: np.ndarray
    domain: CaseDomain
    measured_from: object
    notes: tuple[str, ...]
    is_truth_hidden: bool = False
    predictions: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        set_read_only(self.rows, self.scorable_mask, self.truth_codes, *self.predictions.copy().values())

    @locked_cached_property
    def digest(self) -> str:
        return compute_sha256(self.rows, self.scorable_mask, self.truth_codes)

    def get_predictions(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the read-only array `name`, which has one row per case. `compute` is called on first use."""
        if name not in self.predictions:
            set_read_only(self.predictions.setdefault(name, compute()))
        return self.predictions[name]

    def take_rows(self, indices: np.ndarray) -> "CaseSet":
        """Return the cases at `indices`, with the predictions that are already computed and without notes."""
        errors = self.errors_by_row
        return replace(
            self,
            table=self.table.iloc[indices],
            ids=self.ids[indices],
            rows=self.rows[indices],
            errors_by_row={new: errors[old] for new, old in enumerate(indices.tolist()) if old in errors},
            scorable_mask=self.scorable_mask[indices],
            truth=None if self.truth is None else self.truth.iloc[indices],
            truth_codes=self.truth_codes[indices],
            notes=(),
            predictions={name: values[indices] for name, values in self.predictions.copy().items()},
        )


@dataclass(frozen=True, eq=False)
class StudyState:
    """All the data of a `Study`. `reference_table` and `target` have the index of the user's frame.

    `private_cache` replaces the shared cache if `is_private`, or if the model has no digest. `source_study` is None
    unless the cases are a cohort of that study.
    """

    context: ModelContext
    cases: CaseSet
    reference_table: pd.DataFrame
    target: pd.Series | None
    metadata: StudyMetadata
    rule: DecisionRule | None
    is_private: bool
    private_cache: Cache
    source_study: "Study | None" = None

    @property
    def reference_notes(self) -> tuple[str, ...]:
        """The notes that still apply when the cases are replaced."""
        return tuple(note for note in self.metadata.notes if note not in self.cases.notes)
