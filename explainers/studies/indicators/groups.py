"""A categorical variable that a table holds as mutually exclusive 0/1 columns, as after `pandas.get_dummies`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from explainers.core.errors import InputError, find_name_index, format_list
from explainers.core.formatting import normalize_level, to_text
from explainers.core.schema import Feature, Schema

BASELINE_LEVEL = "(other)"  # The level whose column `drop_first` removed.
INDICATOR_VALUES = {"0": 0.0, "false": 0.0, "1": 1.0, "true": 1.0}  # Keyed by `normalize_level`.


@dataclass(frozen=True, eq=False)
class IndicatorGroup:
    """The table columns at `column_indices`, as the single categorical `feature`.

    `patterns` has shape (level_count, column_count) and holds the column values of each level. The order is: the
    baseline if `has_baseline`, one level per column, then any invalid patterns that cases contain. A row in which
    every column is NaN is a missing value; `has_missing` says whether the reference has one.
    """

    feature: Feature
    column_indices: np.ndarray
    patterns: np.ndarray
    has_baseline: bool
    has_missing: bool

    @property
    def labels(self) -> tuple[str, ...]:
        """The level of each column."""
        return self.feature.reference_levels[self.has_baseline :]

    def find_level(self, level: object) -> float:
        """Return the code of a valid `level`, or NaN for a missing value. Raises `InputError` for any other."""
        if level is None or (isinstance(level, float) and np.isnan(level)):
            return np.nan
        return find_name_index(to_text(level), self.feature.reference_levels, f"{self.feature.name} level")

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Return the level code of each table row: NaN for a missing value, and -1 for an unknown pattern."""
        values = rows[:, self.column_indices]
        nonzero_counts = np.count_nonzero(values, axis=1)
        is_one_hot = (nonzero_counts == 1) & (values.sum(axis=1) == 1)
        codes = np.where(is_one_hot, values.argmax(axis=1) + self.has_baseline, -1.0)
        if self.has_baseline:
            codes[nonzero_counts == 0] = 0
        codes[np.isnan(values).all(axis=1)] = np.nan
        if self.feature.case_level_count:
            code_by_key = {_make_key(pattern): code for code, pattern in enumerate(self.patterns)}
            codes[codes < 0] = [code_by_key.get(_make_key(pattern), -1) for pattern in values[codes < 0]]
        return codes

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return the column values of the level `codes`, with shape (row_count, column_count)."""
        is_missing = np.isnan(codes)
        values = self.patterns[np.where(is_missing, 0, codes).astype(int)]
        values[is_missing] = np.nan
        return values

    def register_patterns(self, rows: np.ndarray) -> "IndicatorGroup":
        """Return the group with one more level for each unknown pattern in the table `rows`.

        A case with two active columns, or none, is then explained as it is. The reference has no such level, so no
        method samples it.
        """
        unknown = {_make_key(pattern): pattern for pattern in rows[self.encode(rows) < 0][:, self.column_indices]}
        if not unknown:
            return self
        patterns = [unknown[key] for key in sorted(unknown)]
        feature = self.feature.with_levels([self._format_pattern(pattern) for pattern in patterns])
        return replace(self, feature=feature, patterns=np.vstack([self.patterns, patterns]))

    def _format_pattern(self, pattern: np.ndarray) -> str:
        active = [(label, value) for label, value in zip(self.labels, pattern) if value != 0]
        terms = [label if value == 1 else f"{label}: {to_text(value)}" for label, value in active]
        return f"({' + '.join(terms) or 'none'})"

    def apply_column_changes(self, row: np.ndarray, changes: Mapping[int, object], names: Sequence[str]) -> np.ndarray:
        """Return the group's column values in the table `row` after `changes`, which are keyed by column index.

        Setting a column to 1 clears the others. Clearing the active column selects the baseline, or else the only
        level that remains. `names` are the table's column names, for error messages.
        """
        values = {index: _parse_indicator(value, names[index]) for index, value in changes.items()}
        active = [index for index, value in values.items() if value == 1]
        if len(active) > 1:
            raise InputError(
                f"changes sets both {names[active[0]]} and {names[active[1]]} to 1, but they are mutually exclusive "
                f"levels of {self.feature.name}."
            )
        if active:
            return (self.column_indices == active[0]).astype(float)
        if np.isnan(list(values.values())).any():
            return np.full(len(self.column_indices), np.nan)
        is_cleared = np.isin(self.column_indices, list(values))
        original = row[self.column_indices]
        pattern = np.where(is_cleared, 0.0, original)
        if np.isnan(original).all():
            pattern[:] = 0
        if self.has_baseline or pattern.any() or not original.any():
            return pattern
        if np.count_nonzero(~is_cleared) == 1:
            return (~is_cleared).astype(float)
        example = {self.feature.name: self.labels[int(is_cleared.argmin())]}
        raise InputError(
            f"changes leaves {self.feature.name} without a level, which no reference row does. "
            f"Set another of its columns to 1, or name the level, as in {example}."
        )


def describe_groups(groups: Sequence[IndicatorGroup], columns: Schema) -> str:
    """Return a sentence that names the first few `groups` and their columns."""
    texts = [
        f"{group.feature.name} ({format_list([columns.names[index] for index in group.column_indices], 3)})"
        for group in groups
    ]
    return f"Mutually exclusive indicator columns count as one categorical feature: {format_list(texts, 3)}."


def _make_key(pattern: np.ndarray) -> bytes:
    """Return a dictionary key for `pattern`, under which all NaNs are equal and -0.0 equals 0.0."""
    return (np.nan_to_num(pattern, nan=np.inf) + 0.0).tobytes()


def _parse_indicator(value: object, column_name: str) -> float:
    key = normalize_level(value)
    if value is None or key in ("nan", "<na>"):
        return np.nan
    if key not in INDICATOR_VALUES:
        raise InputError(f"{column_name} is an indicator column, so its value must be 0 or 1; got {value!r}.")
    return INDICATOR_VALUES[key]
