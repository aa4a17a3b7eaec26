"""Infer from a model's scores whether it was trained on a column's raw, stripped or parsed values.

A model gives all unknown levels the same score. A form that scores differently from a dummy level is therefore one that
the model was trained on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError
from explainers.core.formatting import to_text
from explainers.core.stats import make_strided_slice
from explainers.io.parsing.column_types import ParsedColumn
from explainers.models.family import Family
from explainers.sources.levels.column_rules import CellForms

PROBE_ROW_COUNT = 128
MAX_PROBED_CELL_COUNT = 32
DUMMY_LEVELS = ("no such level", "Zq7")


def try_predict(family: Family, rows: pd.DataFrame) -> np.ndarray | None:
    """Return the model's scores for `rows`, or None if it raises an exception or returns a missing value."""
    try:
        scores = np.asarray(family.scores(rows))
    except Exception:  # The user's model may raise anything.
        return None
    return None if pd.isna(scores).any() else scores


def find_scorable_rows(
    family: Family,
    features: Mapping[str, ParsedColumn],
    levels: Mapping[str, Sequence[Any]],
    ambiguous_cells: Mapping[str, list[CellForms]],
    text_names: set[str],
) -> pd.DataFrame | None:
    """Return `PROBE_ROW_COUNT` rows of `features` that the model can score, or None if no attempt succeeds.

    The rows avoid missing values, and use the known `levels` of a column if it has any. The attempts differ in which
    columns of `ambiguous_cells` are raw text. The first one uses `text_names`, the most likely ones.
    """
    columns = {}
    for name, column in features.items():
        known_levels = [level for level in levels.get(name, ()) if not pd.isna(level)]
        values = column.values.dropna() if column.values.notna().any() else column.values
        sample = values.iloc[make_strided_slice(len(values), PROBE_ROW_COUNT)]
        columns[name] = _tile(known_levels) if known_levels else _tile(sample.tolist()).astype(sample.dtype)
    for raw_names in (text_names, set(), text_names | set(levels), set(ambiguous_cells)):
        for name, cells in ambiguous_cells.items():
            cells = [cell for cell in cells if not cell.is_missing] or cells
            columns[name] = _tile([cell.raw if name in raw_names else cell.parsed for cell in cells[:PROBE_ROW_COUNT]])
        if try_predict(family, rows := pd.DataFrame(columns)) is not None:
            return rows
    return None


@dataclass(frozen=True)
class LevelProbe:
    """Substitutes values into the column `name` of `rows`, which the model of `family` can score."""

    family: Family
    rows: pd.DataFrame
    name: str

    def find_text_levels(self, cells: list[CellForms], has_empty_cells: bool, prefers_text: bool) -> list[str]:
        """Return `cells` in the form that the model was trained on, or an empty list if that is not text.

        All ordinary cells get one form, and each missing-value token such as NA is probed separately. `prefers_text`
        selects the form if the scores do not.
        """
        levels = []
        if non_missing := [cell for cell in cells if not cell.is_missing]:
            altered = [cell for cell in non_missing if cell.raw != to_text(cell.parsed)] or non_missing
            merges_cells = len({cell.parsed for cell in non_missing}) < len(non_missing)
            form = self._infer_form(altered[:MAX_PROBED_CELL_COUNT], merges_cells, prefers_text)
            levels = [getattr(cell, form) for cell in non_missing]
        if not all(isinstance(level, str) for level in levels):
            return []
        tokens = [cell for cell in cells if cell.is_missing][:MAX_PROBED_CELL_COUNT]
        levels += [getattr(cell, self._infer_form([cell], has_empty_cells, prefers_text=True)) for cell in tokens]
        return [level for level in levels if isinstance(level, str)]

    def _infer_form(self, cells: list[CellForms], merges_cells: bool, prefers_text: bool) -> str:
        """Return the field of `CellForms` that the model was trained on. Raise `InputError` if the scores are unclear.

        `merges_cells` says that parsing makes distinct cells equal, so that a wrong choice would lose information.
        """
        example = cells[0]
        attempts = {form: self._score_values([getattr(cell, form) for cell in cells]) for form in CellForms._fields}
        scores = {form: result for form, result in attempts.items() if result is not None}
        text_form = next(iter(scores), "parsed")  # The least processed form that the model accepts.
        if text_form == "parsed":
            return "parsed"
        dummy_scores, other_dummy_scores = (self._score_values([level]) for level in DUMMY_LEVELS)
        is_number = not example.is_missing and not isinstance(example.parsed, str)
        requires_numbers = is_number and dummy_scores is None and "parsed" in scores
        if all(_is_equal(result, scores[text_form]) for result in scores.values()):
            if "parsed" in scores:
                return "parsed" if requires_numbers or not prefers_text else text_form
            if is_number and _is_equal(scores[text_form], dummy_scores):  # It rejects the numbers and ignores the text.
                raise self._make_ambiguity_error(example)
            return text_form
        if dummy_scores is None:  # The model rejects unknown text, so it knows any text that it accepts.
            form = "parsed" if requires_numbers else text_form
        elif _is_equal(dummy_scores, other_dummy_scores):
            form = next(form for form, result in scores.items() if not _is_equal(result, dummy_scores))
        else:  # Every text has its own score, as with feature hashing.
            raise self._make_ambiguity_error(example)
        if merges_cells and form != text_form:
            raise self._make_ambiguity_error(example)
        return form

    def _score_values(self, values: Sequence[Any]) -> np.ndarray | None:
        """Return the scores of `rows` with the column set to the repeated `values`, or None if the model fails."""
        return try_predict(self.family, self.rows.assign(**{self.name: _tile(values)}))

    def _make_ambiguity_error(self, example: CellForms) -> InputError:
        parsed = "a missing value" if example.is_missing else repr(example.parsed)
        return InputError(
            f"In {self.name}, the model scores {example.raw!r} differently from {parsed}, and does not show which it "
            "was trained on. List the levels as they were in training (" + options.LEVELS + ") or, if they were not "
            "text, give the table as Parquet, which keeps its types."
        )


def _tile(values: Sequence[Any]) -> pd.Series:
    """Repeat `values` to a length of `PROBE_ROW_COUNT`, with the dtype that pandas infers."""
    column = pd.Series([values[row % len(values)] for row in range(PROBE_ROW_COUNT)])
    return column.astype(object) if column.isna().all() else column


def _is_equal(scores: np.ndarray, other: np.ndarray | None) -> bool:
    """Return whether `other` is present and equals `scores`, up to rounding if both are floats."""
    if other is not None and scores.dtype.kind == other.dtype.kind == "f":
        return np.allclose(scores, other, rtol=1e-9, atol=0)
    return other is not None and np.array_equal(scores, other)
