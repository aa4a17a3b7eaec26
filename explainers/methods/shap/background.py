"""The background of interventional SHAP: the rows from which an absent feature takes its value."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.hashing import compute_sha256
from explainers.studies.selection import get_mask_indices, is_mask
from explainers.studies.study import Study, encode_table

REFERENCE_BACKGROUND = "reference"
KNOWN_CLASS_PREFIX = "known:"  # "known:CLASS" selects the reference rows of that class.


@dataclass(frozen=True, eq=False)
class ShapBackground:
    """Encoded `rows` with positive `weights` that sum to 1.

    `name` is the value of --background, or "" for an in-memory table. `title` is a noun phrase for notes.
    `level_notes` report the values of a table that were matched to the study's levels.
    """

    rows: np.ndarray
    weights: np.ndarray
    name: str
    title: str
    level_notes: tuple[str, ...] = ()

    @classmethod
    def from_spec(cls, study: Study, spec: Any) -> "ShapBackground":
        """Resolve `spec`: "reference", "known:CLASS", a mask of the reference rows, or a table."""
        if isinstance(spec, ShapBackground):
            return spec
        if is_mask(spec, study.reference_ids):
            spec = study.reference.iloc[get_mask_indices(spec, study.reference_ids)]
        if not isinstance(spec, str):
            return cls.from_table(study, spec)
        if spec == REFERENCE_BACKGROUND:
            return cls._from_reference(study, study.weights > 0, REFERENCE_BACKGROUND, "reference row")
        if not spec.startswith(KNOWN_CLASS_PREFIX):
            raise InputError(f'The background is "reference", "known:" and a class, or a table, not {spec!r}.')
        if not study.classes:
            raise InputError("A regression has no known classes. Take the reference or a table as the background.")
        output = study.find_output(spec.removeprefix(KNOWN_CLASS_PREFIX))
        noun = f"known “{study.get_class_title(output)}” row"
        if output not in get_known_classes(study):
            raise InputError(f"The reference has no {noun}. Give the study its target, or take another background.")
        mask = (study.target_codes == output) & (study.weights > 0)
        return cls._from_reference(study, mask, KNOWN_CLASS_PREFIX + study.classes[output], noun)

    @classmethod
    def _from_reference(cls, study: Study, mask: np.ndarray, name: str, noun: str) -> "ShapBackground":
        """Select the weighted reference rows in `mask`. `noun` names one such row in the title."""
        rows = study.reference_rows if mask.all() else study.reference_rows[mask]
        weights = study.weights[mask]
        title = f"the {format_count(len(rows), noun)}" + (", with their weights" if np.ptp(weights) else "")
        return cls(rows, weights / weights.sum(), name, title)

    @classmethod
    def from_table(cls, study: Study, table: Any, path: str = "") -> "ShapBackground":
        """Read `table` as the study reads cases, with equal weights. Raise InputError if any row is invalid.

        `path` is the file that the table was read from, if any.
        """
        reindexed = table.reset_index(drop=True) if isinstance(table, pd.DataFrame) else table
        rows, errors, notes = encode_table(study, reindexed, "The background")
        if errors:
            row_index, reason = min(errors.items())
            raise InputError(f"In row {row_index + 1:,} of the background, {reason}. Correct it or leave it out.")
        title = f"the {format_count(len(rows), 'row')} of {PurePath(path).name or 'the given table'}"
        return cls(rows, np.full(len(rows), 1 / len(rows)), path, title, notes)

    @cached_property
    def digest(self) -> str:
        return compute_sha256(self.rows, self.weights)

    def compute_mean(self, values: np.ndarray) -> float:
        """Return the weighted mean of `values`, which has one entry per background row."""
        return float((self.weights * values).sum())


def get_known_classes(study: Study) -> list[int]:
    """Return the indices of the classes that label at least one reference row with a positive weight."""
    codes = study.target_codes[study.weights > 0]
    return [output for output in range(len(study.classes)) if (codes == output).any()]


def is_reference_spec(text: str) -> bool:
    """Return whether the background name `text` selects reference rows, as opposed to naming a file."""
    return text == REFERENCE_BACKGROUND or text.startswith(KNOWN_CLASS_PREFIX)
