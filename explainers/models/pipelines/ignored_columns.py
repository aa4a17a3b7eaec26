"""Hide the columns that a model requires but never reads, and fill them with constants whenever it is called."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.schema import Feature, Schema
from explainers.models.encoding import CategorySpec
from explainers.models.families.delegating import OutputDelegate, delegate_to
from explainers.models.family import Family
from explainers.models.linear import LinearTerms
from explainers.models.native_shap import NativeShap
from explainers.models.pipelines.introspection import ColumnMoments
from explainers.models.protocol import TrainingData
from explainers.models.transforms import Composition, RowFunction
from explainers.models.tree_model import TreeModel


def _expand_rows(column_indices: list[int], column_count: int, rows: np.ndarray) -> np.ndarray:
    """Return `rows` in the columns `column_indices` of an array with `column_count` columns, the others being 0."""
    expanded = np.zeros((len(rows), column_count), order="F")
    expanded[:, column_indices] = rows
    return expanded


@dataclass(frozen=True, eq=False)
class IgnoredColumnsAdapter(OutputDelegate):
    """Presents `full_family` as a model of only the columns that it uses.

    `ignored_features` maps the index of each ignored column in the full model to a feature with a single level. The
    overrides of `Family` take data with only the used columns, insert the ignored ones, and delegate.
    """

    full_family: Family = field(kw_only=True)
    ignored_features: dict[int, Feature] = field(kw_only=True)

    name = delegate_to("full_family.name")
    notes = delegate_to("full_family.notes")
    ignored = frozenset[int]()

    @cached_property
    def _used_indices(self) -> list[int]:
        """The index in the full model of each used column."""
        return [index for index in range(self._full_column_count) if index not in self.ignored_features]

    @cached_property
    def _feature_index_by_column(self) -> dict[int, int]:
        """The inverse of `_used_indices`: the feature index for each used column's index in the full model."""
        return {full_index: index for index, full_index in enumerate(self._used_indices)}

    @property
    def _full_column_count(self) -> int:
        return self.full_family.column_count or len(self.full_family.columns or ())

    @cached_property
    def inner(self) -> Family:
        """`full_family`, with this adapter's `categories` keyed by the full model's column indices."""
        categories = {self._used_indices[index]: category for index, category in self.categories.items()}
        return replace(self.full_family, categories=categories)

    @cached_property
    def columns(self) -> list[str] | None:
        names = self.full_family.columns
        return names and [names[index] for index in self._used_indices]

    @property
    def column_count(self) -> int:
        return len(self._used_indices)

    @property
    def training_moments(self) -> dict[int, ColumnMoments]:
        """The training mean and standard deviation of each used column that has them, by feature index."""
        return self._reindex_by_feature(self.full_family.training_moments)

    def _reindex_by_feature(self, by_column: dict[int, Any]) -> dict[int, Any]:
        """Return `by_column` keyed by feature index in place of the full model's index, without ignored columns."""
        indices = self._feature_index_by_column
        return {indices[full_index]: value for full_index, value in by_column.items() if full_index in indices}

    def _add_ignored_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with each ignored column inserted as a constant, at its index in the full model."""
        used_columns = iter(table.reset_index(drop=True).items())
        codes = np.zeros(len(table))
        ignored = {index: (feature.name, feature.decode(codes)) for index, feature in self.ignored_features.items()}
        return pd.DataFrame(dict(ignored.get(index) or next(used_columns) for index in range(self._full_column_count)))

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        return self._reindex_by_feature(self.full_family.find_categories(self._add_ignored_columns(table)))

    def call_method(self, method: str, table: pd.DataFrame) -> Any:
        return self.inner.call_method(method, self._add_ignored_columns(table))

    def scores(self, table: pd.DataFrame) -> Any:
        return self.inner.scores(self._add_ignored_columns(table))

    def predict_labels(self, table: pd.DataFrame) -> Any:
        return self.inner.predict_labels(self._add_ignored_columns(table))

    def compute_inner_output(self, table: pd.DataFrame) -> np.ndarray | None:
        """Return the output for `table` of a wrapped linear model, before the wrapper transforms it; else None."""
        return self.inner.compute_inner_output(self._add_ignored_columns(table))

    @cached_property
    def _expander(self) -> RowFunction:
        """The function that inserts the ignored columns, as level code 0, into encoded rows."""
        return partial(_expand_rows, self._used_indices, self._full_column_count)

    def _expand_training(self, training: TrainingData) -> TrainingData:
        """Return `training` with the ignored columns inserted into its schema and rows."""
        features = dict(zip(self._used_indices, training.schema)) | self.ignored_features
        schema = Schema(tuple(features[index] for index in range(self._full_column_count)))
        return replace(training, schema=schema, rows=self._expander(training.rows))

    def _get_feature_indices(self, full_indices: np.ndarray) -> np.ndarray:
        """Map `full_indices` to feature indices. An ignored column is constant, so any index is valid for it."""
        return np.array([self._feature_index_by_column.get(full_index, 0) for full_index in full_indices.tolist()], int)

    def trees(self, training: TrainingData) -> TreeModel:
        model = self.inner.trees(self._expand_training(training))
        non_nullable = self._reindex_by_feature(dict.fromkeys(model.non_nullable_features))
        return model.prepend_transform(self._expander, self._get_feature_indices(model.owner), non_nullable)

    def build_native_shap(self, training: TrainingData) -> NativeShap:
        owner = self._get_feature_indices(np.arange(self._full_column_count))
        return self.inner.build_native_shap(self._expand_training(training)).prepend_transform(self._expander, owner)

    def build_linear_terms(self, training: TrainingData) -> LinearTerms:
        terms = self.inner.build_linear_terms(self._expand_training(training))
        prepare = Composition(self._expander, terms.prepare)
        return replace(terms, owner=self._get_feature_indices(terms.owner), prepare=prepare)


def hide_ignored_columns(family: Family, table: pd.DataFrame, names: list[str]) -> tuple[Family, list[str]]:
    """Return `family` and its column `names` without the ignored columns, which `table` need not contain."""
    if not family.ignored:
        return family, names
    ignored_features = {index: _make_constant_feature(names[index], table) for index in sorted(family.ignored)}
    used_names = [name for index, name in enumerate(names) if index not in ignored_features]
    return IgnoredColumnsAdapter(family.model, full_family=family, ignored_features=ignored_features), used_names


def _make_constant_feature(name: str, table: pd.DataFrame) -> Feature:
    """Return a feature whose only level is the first non-missing value of `table[name]`, or NaN if there is none."""
    non_missing = table[name].dropna() if name in table else pd.Series()
    if non_missing.empty:
        return Feature(name, levels=(np.nan,), dtype=np.dtype(float))
    is_categorical = isinstance(non_missing.dtype, pd.CategoricalDtype)
    return Feature(name, levels=(non_missing.iloc[0],), dtype=np.dtype(object) if is_categorical else non_missing.dtype)
