"""The design matrix of a linear model. It is computed column by column, so that it need not be held densely."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from explainers.core.schema import Feature
from explainers.core.stats import sample_indices
from explainers.models.protocol import TrainingData
from explainers.models.training.sentinel_values import SentinelValues, find_sentinel_values

MAX_LEVEL_COUNT = 30
MAX_FIT_ROW_COUNT = 50_000
NUMERIC_CODE, MISSING_CODE = np.inf, np.nan  # Special values of `DesignMatrix.level_codes`.


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The definition of the standardized columns: numbers, and indicators of frequent levels and of missing values.

    A category's most frequent level is the baseline, and has no column.
    """

    feature_by_column: np.ndarray
    level_codes: np.ndarray  # By column: the level that it indicates, `MISSING_CODE`, or `NUMERIC_CODE` for a number.
    centre: np.ndarray
    scale: np.ndarray
    names: list[str]
    sentinels: dict[int, SentinelValues]  # By feature index: the values that are treated as missing.

    @classmethod
    def from_training(cls, training: TrainingData) -> "DesignMatrix":
        """Define the columns from all rows of `training`, and their scaling from a seeded sample."""
        feature_by_column, level_codes, names, sentinels = [], [], [], {}
        for j, feature in enumerate(training.schema):
            values = training.rows[:, j]
            if feature.levels is None and (sentinel := find_sentinel_values(values, feature.title)):
                sentinels[j] = sentinel
                values = sentinel.replace_with_nan(values)
            for code, name in _iterate_feature_columns(feature, values):
                feature_by_column.append(j)
                level_codes.append(code)
                names.append(name)
        centre, scale = np.empty(len(names)), np.empty(len(names))  # Filled below, from the raw columns.
        design = cls(np.array(feature_by_column, int), np.array(level_codes), centre, scale, names, sentinels)
        row_indices = sample_indices(len(training.rows), MAX_FIT_ROW_COUNT)
        rows, weights = training.rows[row_indices], training.weights[row_indices]
        for column, j in enumerate(feature_by_column):
            values = design.compute_raw_column(column, rows[:, j])
            centre[column], scale[column] = _compute_centre_and_scale(values, weights)
        return design

    def compute_raw_column(self, column: int, values: np.ndarray) -> np.ndarray:
        """Return the unstandardized design `column` for `values` of its feature."""
        if sentinel := self.sentinels.get(int(self.feature_by_column[column])):
            values = sentinel.replace_with_nan(values)
        level = self.level_codes[column]
        if level == NUMERIC_CODE:
            return values
        return (np.isnan(values) if np.isnan(level) else values == level).astype(float)

    def compute_column(self, column: int, values: np.ndarray) -> np.ndarray:
        """Return the standardized design `column` for `values` of its feature. A missing number becomes 0."""
        return np.nan_to_num((self.compute_raw_column(column, values) - self.centre[column]) / self.scale[column])

    def to_dense(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the design `columns` for the encoded `rows`, with shape (row_count, len(columns))."""
        matrix = np.empty((len(rows), len(columns)), order="F")
        for index, column in enumerate(columns):
            matrix[:, index] = self.compute_column(column, rows[:, self.feature_by_column[column]])
        return matrix

    def to_sparse(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return all design columns for the encoded `rows` as a sparse matrix, and a shift by column.

        The dense matrix is the sparse one plus the shift, which leaves the indicators uncentred and so sparse.
        """
        from scipy.sparse import csc_array, hstack

        shift = np.where(self.level_codes == NUMERIC_CODE, 0, -self.centre / self.scale)
        rows = np.asfortranarray(rows)
        columns = []
        for column, j in enumerate(self.feature_by_column):
            values = self.compute_column(column, rows[:, j]) - shift[column]
            nonzero_rows = np.flatnonzero(values).astype(np.int32)
            index_pointer = np.array([0, len(nonzero_rows)], np.int32)
            columns.append(csc_array((values[nonzero_rows], nonzero_rows, index_pointer), shape=(len(rows), 1)))
        return hstack(columns, format="csc"), shift


def _iterate_feature_columns(feature: Feature, values: np.ndarray) -> Iterator[tuple[float, str]]:
    """Yield the level code and the name of each design column of `feature`, whose training values are `values`."""
    non_missing = ~np.isnan(values)
    if feature.levels is None and non_missing.any():
        yield NUMERIC_CODE, feature.title
    elif non_missing.any():
        by_frequency = np.argsort(-np.bincount(values[non_missing].astype(int)), kind="stable")
        for code in sorted(by_frequency[1:MAX_LEVEL_COUNT]):
            yield float(code), f"{feature.title} = {feature.format_value(code)}"
    if not non_missing.all():
        yield MISSING_CODE, f"{feature.title} is missing"


def _compute_sequential_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean, summed in row order: pairwise summation would change the model's hash in reports."""
    return float(np.cumsum(values * weights)[-1] / np.cumsum(weights)[-1])


def _compute_centre_and_scale(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the weighted mean and standard deviation of the non-missing `values`. The scale of a constant is 1."""
    non_missing = ~np.isnan(values)
    weights = np.where(non_missing, weights, 0)
    if not weights.any():
        return 0.0, 1.0
    values = np.where(non_missing, values, 0)
    exponent = np.frexp(np.abs(values).max())[1]
    values = np.ldexp(values, -exponent)  # Scaling by a power of two is exact, and keeps the square of 1e200 finite.
    centre = _compute_sequential_mean(values, weights)
    scale = np.sqrt(_compute_sequential_mean((values - centre) ** 2, weights))
    has_variance = scale > 1e-12 * abs(centre)
    return float(np.ldexp(centre, exponent)), float(np.ldexp(scale, exponent)) if has_variance else 1.0
