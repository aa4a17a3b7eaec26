"""The mapping between a table's columns and the features that can vary independently.

Code that perturbs rows works on collapsed rows, which have one entry per independent feature. Every collapsed row
expands to a valid table row, so no method needs to know the constraints between the columns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from explainers.core.errors import InputError, find_name_index
from explainers.core.schema import Schema
from explainers.studies.indicators.groups import IndicatorGroup


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """`columns` is the table's schema. Each of the `groups` is one feature, at the index of its first column."""

    columns: Schema
    groups: tuple[IndicatorGroup, ...] = ()

    @cached_property
    def _first_column_indices(self) -> np.ndarray:
        """For each column, the first column of its feature."""
        indices = np.arange(len(self.columns))
        for group in self.groups:
            indices[group.column_indices] = group.column_indices[0]
        return indices

    @cached_property
    def column_index_by_feature(self) -> np.ndarray:
        """For each feature, its first column."""
        return np.unique(self._first_column_indices)

    @cached_property
    def feature_index_by_column(self) -> np.ndarray:
        return np.searchsorted(self.column_index_by_feature, self._first_column_indices)

    @cached_property
    def group_by_feature(self) -> dict[int, IndicatorGroup]:
        return {int(self.feature_index_by_column[group.column_indices[0]]): group for group in self.groups}

    @cached_property
    def features(self) -> Schema:
        """The schema of collapsed rows."""
        features = [self.columns[index] for index in self.column_index_by_feature]
        for index, group in self.group_by_feature.items():
            features[index] = group.feature
        return Schema(tuple(features))

    def get_group(self, column_index: int) -> IndicatorGroup | None:
        """Return the group that contains the column at `column_index`, or None if that column is independent."""
        return self.group_by_feature.get(int(self.feature_index_by_column[column_index]))

    def resolve_name(self, name: str) -> tuple[int, int | None]:
        """Return the feature index and the column index for a name. A group's own name has no column index."""
        index = find_name_index(name, [*self.columns.names, *(group.feature.name for group in self.groups)], "feature")
        if index < len(self.columns):
            return int(self.feature_index_by_column[index]), index
        return list(self.group_by_feature)[index - len(self.columns)], None

    def register_patterns(self, rows: np.ndarray) -> "FeatureMap":
        """Return a map that can collapse all the table `rows`; `self` if it already can."""
        groups = tuple(group.register_patterns(rows) for group in self.groups)
        return self if groups == self.groups else replace(self, groups=groups)

    def collapse_rows(self, rows: np.ndarray) -> np.ndarray:
        """Convert table `rows` (row_count, column_count) to (row_count, feature_count), with a level code per group."""
        collapsed = rows[:, self.column_index_by_feature]
        for index, group in self.group_by_feature.items():
            collapsed[:, index] = group.encode(rows)
        return collapsed

    def expand_rows(self, collapsed: np.ndarray) -> np.ndarray:
        """Convert `collapsed` (row_count, feature_count) to table rows. This is the inverse of `collapse_rows`."""
        rows = collapsed[:, self.feature_index_by_column]
        for index, group in self.group_by_feature.items():
            rows[:, group.column_indices] = group.decode(collapsed[:, index])
        return rows

    def sum_by_feature(self, weights: np.ndarray) -> np.ndarray:
        """Reduce additive `weights` from shape (row_count, column_count) to (row_count, feature_count)."""
        sums = weights[:, self.column_index_by_feature]
        for index, group in self.group_by_feature.items():
            sums[:, index] = weights[:, group.column_indices].sum(axis=1)
        return sums

    def copy_column(
        self, rows: np.ndarray, column_index: int, donors: np.ndarray, donor_indices: np.ndarray
    ) -> np.ndarray:
        """Return the table `rows`, in each of which one column is taken from the row of `donors` at `donor_indices`.

        Where that changes an indicator, the row takes the donor's whole group, and so stays valid.
        """
        group = self.get_group(column_index)
        indices = np.array([column_index]) if group is None else group.column_indices
        is_changed = rows[:, [column_index]] != donors[donor_indices, column_index, None]
        result = rows.copy()
        result[:, indices] = np.where(is_changed, donors[np.ix_(donor_indices, indices)], rows[:, indices])
        return result

    def apply_changes(self, row: np.ndarray, changes: Mapping[str, object]) -> tuple[np.ndarray, dict[str, object]]:
        """Apply the `changes` that name a group or one of its columns to a copy of the table `row`.

        Returns that row, and the remaining changes by column name.
        """
        row = row.copy()
        remaining = {}
        changes_by_group: dict[IndicatorGroup, dict[int | None, object]] = {}
        for name, value in changes.items():
            feature_index, column_index = self.resolve_name(name)
            if group := self.group_by_feature.get(feature_index):
                changes_by_group.setdefault(group, {})[column_index] = value
            else:
                remaining[self.features.names[feature_index]] = value
        for group, group_changes in changes_by_group.items():
            column_changes = {index: value for index, value in group_changes.items() if index is not None}
            if None not in group_changes:
                row[group.column_indices] = group.apply_column_changes(row, column_changes, self.columns.names)
            elif column_changes:
                column_name = self.columns.names[next(iter(column_changes))]
                raise InputError(f"changes sets both {group.feature.name} and its column {column_name}. Set only one.")
            else:
                row[group.column_indices] = group.decode(np.array([group.find_level(group_changes[None])]))[0]
        return row, remaining
