"""Match LightGBM's stored level lists to columns.

LightGBM stores the levels of each pandas categorical in column order, but not which columns were categorical.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError, format_list
from explainers.core.formatting import normalize_level
from explainers.models.families.boosters.base import make_code_labels


@dataclass(frozen=True, eq=False)
class ColumnEvidence:
    """A reference column's `values`, and LightGBM's `feature_info` for it: "[min:max]", "2:0:1" (codes) or "none"."""

    values: pd.Series
    feature_info: str

    @property
    def is_categorical(self) -> bool:
        """Whether LightGBM splits the column by level."""
        return self.feature_info != "none" and not self.feature_info.startswith("[")

    @cached_property
    def recorded_values(self) -> np.ndarray:
        """The codes, or the minimum and maximum, that LightGBM saw in training."""
        numbers = np.array(re.findall(r"[^\[\]:]+", self.feature_info.replace("none", "")), float)
        return numbers[numbers != -1] if self.is_categorical else numbers  # −1 represents all rare levels.

    @cached_property
    def level_keys(self) -> set[str]:
        """The distinct non-missing values, normalized for comparison with stored levels."""
        return {normalize_level(value) for value in self.values.dropna().unique().tolist()}

    @cached_property
    def numeric_values(self) -> np.ndarray:
        """The distinct values as floats, with NaN for text."""
        if self.values.dtype.kind in "fiub":
            return self.values.dropna().unique().astype(float)
        return pd.to_numeric(pd.Series(self.values.dropna().unique(), dtype=object), errors="coerce").to_numpy(float)

    def can_have_levels(self, levels: set[str], level_count: int) -> bool:
        """Return whether all recorded codes are below `level_count`, and the column is empty or has any of `levels`."""
        are_codes = np.isin(self.recorded_values, np.arange(level_count)).all()
        return bool(are_codes and (self.level_keys & levels or not self.level_keys))

    @property
    def has_raw_values(self) -> bool:
        """Whether the recorded values are consistent with LightGBM having received this column without encoding."""
        recorded, values = self.recorded_values, self.numeric_values
        if self.is_categorical:
            return bool(np.isin(recorded, values).all())
        return not len(recorded) or bool((np.clip(values, *recorded) == values).all())

    def get_encoding_key(self, levels: list[Any] | None) -> tuple[str, ...]:
        """Return a key that is equal for level lists that encode this column identically. None means no encoding."""
        if levels is None or self.feature_info == "none":
            return ()
        keys = tuple(normalize_level(level) for level in levels)
        return () if keys == make_code_labels(len(keys)) and self.level_keys <= set(keys) else keys


@dataclass(frozen=True, eq=False)
class LevelAssignment:
    """The problem of assigning every level list to a different column, preserving their order.

    `compatibility` has shape (column_count, list_count). Only the columns in `optional_mask` may get no list.
    """

    compatibility: np.ndarray
    optional_mask: np.ndarray

    @cached_property
    def _feasibility(self) -> np.ndarray:
        """Entry [c, k] is whether the lists from index k onward can be assigned to the columns from index c onward."""
        column_count, list_count = self.compatibility.shape
        feasibility = np.zeros((column_count + 1, list_count + 1), bool)
        feasibility[column_count, list_count] = True
        for column in reversed(range(column_count)):
            feasibility[column] = self.optional_mask[column] & feasibility[column + 1]
            feasibility[column, :-1] |= self.compatibility[column] & feasibility[column + 1, 1:]
        return feasibility

    @property
    def is_feasible(self) -> bool:
        return bool(self._feasibility[0, 0])

    def _list_choices(self, column: int, list_index: int) -> list[int | None]:
        """Return the feasible choices for `column` if `list_index` is the next list: that index, None, or both."""
        choices: list[int | None] = []
        is_compatible = list_index < self.compatibility.shape[1] and self.compatibility[column, list_index]
        if is_compatible and self._feasibility[column + 1, list_index + 1]:
            choices.append(list_index)
        if self.optional_mask[column] and self._feasibility[column + 1, list_index]:
            choices.append(None)
        return choices

    def list_candidates(self) -> list[set[int | None]]:
        """Return, for each column, the list indices that it gets in any solution. None means no list."""
        candidates = []
        next_indices = {0}
        for column in range(len(self.optional_mask)):
            transitions = [(index, choice) for index in next_indices for choice in self._list_choices(column, index)]
            candidates.append({choice for _, choice in transitions})
            next_indices = {index if choice is None else index + 1 for index, choice in transitions}
        return candidates

    def find_first_solution(self) -> list[int]:
        """Return the column index of each list, in the solution that assigns every list as early as possible."""
        columns: list[int] = []
        for column in range(len(self.optional_mask)):
            if self._list_choices(column, len(columns))[0] is not None:
                columns.append(column)
        return columns


def assign_level_lists(stored_levels: list[list[Any]], columns: list[ColumnEvidence]) -> dict[int, list[Any]]:
    """Return the lists in `stored_levels` by the index of their column in `columns`.

    Four sets of constraints are tried, and the first with an unambiguous solution is used. Raises `InputError` if
    there is none.
    """
    if not stored_levels:
        return {}
    keys = [{normalize_level(level) for level in levels} for levels in stored_levels]
    counts = list(map(len, stored_levels))  # Two levels, such as "a" and "a ", may share a key.
    compatibility = np.array([list(map(column.can_have_levels, keys, counts)) for column in columns])
    is_subset = np.array([[column.level_keys <= levels for levels in keys] for column in columns])
    is_pandas_category = np.array([isinstance(column.values.dtype, pd.CategoricalDtype) for column in columns])
    is_object = np.array([column.values.dtype.kind == "O" for column in columns])
    is_text = np.array([flag and np.isnan(column.numeric_values).any() for flag, column in zip(is_object, columns)])
    is_raw = np.array([not row.any() or column.has_raw_values for row, column in zip(compatibility, columns)])
    assignments = (
        # Exactly the pandas categoricals get lists, as when LightGBM itself reads the table.
        LevelAssignment(compatibility & is_pandas_category[:, None], ~is_pandas_category & ~is_text),
        # Every column that contradicts LightGBM's recorded values gets a list that contains all its values.
        LevelAssignment(compatibility & is_subset, is_raw & ~is_text),
        # Exactly the columns that are text, or that the user marked as categorical, get lists.
        LevelAssignment(compatibility & is_object[:, None], ~is_object),
        LevelAssignment(compatibility, ~is_text),
    )
    for assignment in assignments:
        if assignment.is_feasible and not _list_ambiguous_columns(assignment, stored_levels, columns):
            is_categorical = np.array([column.is_categorical for column in columns])
            preferred = replace(assignment, optional_mask=assignment.optional_mask & ~is_categorical)
            return dict(zip((preferred if preferred.is_feasible else assignment).find_first_solution(), stored_levels))
    level_text = format_list((f"({format_list(levels, 3)})" for levels in stored_levels), 4)
    if not assignments[-1].is_feasible:
        raise InputError(f"LightGBM was trained on the levels {level_text}, which match no columns of this table.")
    names = format_list(_list_ambiguous_columns(assignments[-1], stored_levels, columns))
    raise InputError(
        f"LightGBM stored the levels {level_text}, but not which of {names} they belong to. "
        "Mark just the columns that were pandas categories as categories (" + options.CATEGORY + ")."
    )


def _list_ambiguous_columns(
    assignment: LevelAssignment, stored_levels: list[list[Any]], columns: list[ColumnEvidence]
) -> list[str]:
    """Return the quoted names of the `columns` whose encoding differs between solutions of `assignment`."""
    return [
        repr(column.values.name)
        for column, indices in zip(columns, assignment.list_candidates())
        if len({column.get_encoding_key(None if index is None else stored_levels[index]) for index in indices}) > 1
    ]
