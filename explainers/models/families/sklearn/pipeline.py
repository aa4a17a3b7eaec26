"""scikit-learn and imbalanced-learn pipelines: convert the final estimator, and attribute to the user's columns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, summarize_error
from explainers.core.schema import Schema
from explainers.core.stats import make_strided_slice
from explainers.models.black_box import accepts_missing_value, make_typical_row
from explainers.models.encoding import CategorySpec
from explainers.models.families.delegating import OutputDelegate, delegate_to
from explainers.models.family import Family, get_module_name, resolve_family
from explainers.models.linear import LinearTerms
from explainers.models.native_shap import NativeShap
from explainers.models.pipelines.column_lineage import MULTIPLE_SOURCES, ColumnOrigin, StepInput, trace_columns
from explainers.models.pipelines.introspection import is_pipeline, list_active_steps
from explainers.models.pipelines.probing import to_dataframe
from explainers.models.pipelines.transform import PipelineTransform, RowTransformer, to_dense
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.tree_model import InBagRecord, TreeModel
from explainers.models.validation import select_validation_rows

MAX_PROBE_ROW_COUNT = 5000
MAX_PROBE_CELL_COUNT = 1_000_000
PERTURBED_ROW_COUNT = 500
MISSING_FRACTION = 0.2
MAX_TRANSFORMED_CELL_COUNT = 25_000_000  # A vectorized text can have very many columns, so rows are subsampled.
MAX_UNPRUNED_COLUMN_COUNT = 1000  # Above this, only the columns that the trees split are kept.


class Pipeline(OutputDelegate):
    """A pipeline. It has exact explanations if its final estimator does and no step mixes features."""

    takes = staticmethod(is_pipeline)
    columns = delegate_to("_first_step.columns")

    @cached_property
    def _steps(self) -> list[Any]:
        return list_active_steps(self.model)

    @cached_property
    def inner(self) -> Family:
        return resolve_family(self._steps[-1])

    @cached_property
    def _first_step(self) -> Family:
        return resolve_family(self._steps[0])

    @property
    def _has_text_input(self) -> bool:
        """Whether the first step is a text vectorizer, which takes a single column in place of a table."""
        step = self._steps[0]
        return get_module_name(step) == "sklearn.feature_extraction.text" and hasattr(step, "analyzer")

    @property
    def column_count(self) -> int | None:
        return 1 if self._has_text_input else self._first_step.column_count

    def prepare_input(self, table: pd.DataFrame) -> Any:
        return table.iloc[:, 0].reset_index(drop=True) if self._has_text_input else super().prepare_input(table)

    def trace_origins(self, table: pd.DataFrame, categories: dict[int, CategorySpec]) -> Sequence[ColumnOrigin]:
        """Return the origin in `table` of each column that reaches the final estimator, as `trace_columns` does."""
        columns = StepInput.from_table(table.shape[1], lambda: self.prepare_input(table))
        return trace_columns(self._steps[:-1], columns, categories)

    def transform_table(self, table: pd.DataFrame) -> Any:
        """Apply all steps before the final estimator to `table`. Raises `InputError` if one fails."""
        try:
            transformed = self.prepare_input(table)
            for step in self._steps[:-1]:
                transformed = step.transform(transformed)
        except Exception as error:  # The user's steps may raise any exception.
            raise InputError(f"The pipeline could not transform the data: {summarize_error(error)}") from error
        return transformed

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        """Return the columns that are traced to an encoder, or to a categorical input of the final estimator."""
        categories: dict[int, CategorySpec] = {}
        sample = table.iloc[make_strided_slice(len(table), _get_probe_row_count(table.shape[1]))]
        with suppress(UnsupportedModelError):
            origins = self.trace_origins(sample, categories)
            categories = self._find_passthrough_categories(table, origins, categories) | categories
        return {index: replace(spec, missing_value=self._get_missing_value(spec)) for index, spec in categories.items()}

    def _get_missing_value(self, category: CategorySpec) -> Any:
        """Return the missing value (None or NaN) among `category`'s levels, or else the one that imputers look for."""
        missing_levels = [level for level in category.levels if pd.isna(level)]
        return missing_levels[-1] if missing_levels else self._imputer_missing_value

    @cached_property
    def _imputer_missing_value(self) -> Any:
        """None if any step has `missing_values=None`, and otherwise NaN."""
        parameters = self.model.get_params().items()
        return None if any(key.endswith("__missing_values") and value is None for key, value in parameters) else np.nan

    def _find_passthrough_categories(
        self, table: pd.DataFrame, origins: Sequence[ColumnOrigin], encoded: dict[int, CategorySpec]
    ) -> dict[int, CategorySpec]:
        """Return the columns of `table` that reach the final estimator unchanged and are categorical there.

        `encoded` holds the columns that an encoder consumes.
        """
        if not self._is_implemented_by_inner("find_categories"):
            return {}
        sample = table.iloc[make_strided_slice(len(table), MAX_PROBE_ROW_COUNT)].reset_index(drop=True)
        # Levels are not yet matched to the encoders', so a known level is substituted.
        for index, category in encoded.items():
            sample[sample.columns[index]] = pd.Series([category.levels[0]] * len(sample))
        try:
            transformed = to_dataframe(replace(self, categories=encoded).transform_table(sample))
        except InputError:  # If the error persists, it is raised again once the unusable rows have been excluded.
            return {}
        categories = {}
        for position, category in self.inner.find_categories(transformed).items():
            index = origins[position].source_index
            if index != MULTIPLE_SOURCES and _has_same_values(sample.iloc[:, index], transformed.iloc[:, position]):
                categories[index] = category
        return categories

    def _is_implemented_by_inner(self, method: str) -> bool:
        """Return whether the final estimator's family overrides `method`. If not, the slow tracing is skipped."""
        return getattr(type(self.inner), method) is not getattr(Family, method)

    def _build_transform(self, training: TrainingData, method: str) -> PipelineTransform:
        """Trace the steps and transform `training`, in order to call `method` of the final estimator's family.

        Raises `UnsupportedModelError` if that family lacks `method`, or if a step mixes features.
        """
        if not self._is_implemented_by_inner(method):
            raise UnsupportedModelError
        schema = training.schema
        typical_row = make_typical_row(training.rows)
        non_nullable = [
            index
            for index in range(len(schema))
            if not accepts_missing_value(lambda rows: self.scores(schema.decode(rows)), typical_row, index)
        ]
        usable_indices = np.flatnonzero(~np.isnan(training.rows[:, non_nullable]).any(axis=1))
        if not len(usable_indices):
            raise UnsupportedModelError("no reference row can be scored")
        usable_rows = training.rows[usable_indices]
        origins = self.trace_origins(schema.decode(_make_probe_rows(schema, usable_rows, non_nullable)), {})
        for origin in origins:
            if origin.ambiguity and not origin.is_constant:
                raise UnsupportedModelError(origin.ambiguity)

        max_row_count = max(MAX_TRANSFORMED_CELL_COUNT // max(len(origins), 1), 1)
        row_indices = usable_indices[make_strided_slice(len(usable_indices), max_row_count)]
        output = self.transform_table(schema.decode(training.rows[row_indices]))
        transformed = to_dataframe(to_dense(output, self.inner.sparse_fill_value))
        if transformed.shape[1] != len(origins):
            raise UnsupportedModelError("its steps, as read, do not give its own columns")
        estimator = self.inner.resolve_categories(transformed)
        names = transformed.columns
        levels = {names[index]: spec.levels for index, spec in estimator.categories.items() if spec.levels}
        unlisted_levels = self._find_unlisted_levels(estimator, transformed, schema, usable_rows)
        inner_schema = Schema.from_frame(transformed, categories=levels | unlisted_levels)
        return PipelineTransform(
            estimator,
            TrainingData(inner_schema, inner_schema.encode(transformed)[0], training.weights[row_indices]),
            RowTransformer(self.transform_table, schema, inner_schema, estimator.sparse_fill_value),
            origins,
            frozenset(non_nullable),
            has_all_rows=len(row_indices) == len(training.rows),
        )

    def _find_unlisted_levels(
        self, estimator: Family, transformed: pd.DataFrame, schema: Schema, rows: np.ndarray
    ) -> dict[str, list[Any]]:
        """Return levels for `estimator`'s categorical columns that list none, by transforming every study level."""
        specs = estimator.categories.items()
        names = [transformed.columns[index] for index, spec in specs if not spec.levels and not spec.is_coded]
        level_counts = {index: len(feature.levels) for index, feature in enumerate(schema) if feature.levels}
        if names and level_counts:
            level_rows = np.repeat(rows[:1], max(level_counts.values()), axis=0)
            for index, level_count in level_counts.items():
                level_rows[:, index] = np.arange(len(level_rows)) % level_count
            with suppress(InputError):  # An encoder may reject a level that occurs in no row.
                transformed = to_dataframe(self.transform_table(schema.decode(level_rows)))
        return {name: transformed[name].dropna().unique().tolist() for name in names}

    def build_linear_terms(self, training: TrainingData) -> LinearTerms:
        steps = self._build_transform(training, "build_linear_terms")
        terms = steps.estimator.build_linear_terms(steps.training)
        owner = steps.get_feature_indices(used_columns=terms.owner[terms.coefficients.any(axis=0)])[terms.owner]
        return replace(terms, owner=owner, prepare=replace(steps.transformer, next_transform=terms.prepare))

    def build_native_shap(self, training: TrainingData) -> NativeShap:
        steps = self._build_transform(training, "build_native_shap")
        owner = steps.get_feature_indices(used_columns=np.arange(len(steps.origins)))
        return steps.estimator.build_native_shap(steps.training).prepend_transform(steps.transformer, owner)

    def trees(self, training: TrainingData) -> TreeModel:
        """Return the final estimator's trees, with each column attributed to the feature that it is derived from."""
        steps = self._build_transform(training, "trees")
        model = steps.estimator.trees(steps.training)
        split_columns = np.unique(model.forest.splits.column[~model.forest.is_leaf])
        model = replace(
            model,
            owner=steps.get_feature_indices(used_columns=model.owner[split_columns])[model.owner],
            prepare=replace(steps.transformer, next_transform=model.prepare),
            link=model.link.prepend_transform(steps.transformer),
            non_nullable_features=steps.non_nullable_features,
            description=f"Pipeline ending in {model.description}",
            find_bag=model.find_bag if steps.has_all_rows else InBagRecord(),
        )
        if len(model.owner) <= MAX_UNPRUNED_COLUMN_COUNT:
            return model
        return _prune_columns(model, np.union1d(split_columns, [0]))  # Leaves refer to column 0.

    def compute_inner_output(self, table: pd.DataFrame) -> np.ndarray | None:
        return self.inner.compute_inner_output(to_dataframe(self.transform_table(table)))


def _get_probe_row_count(column_count: int) -> int:
    """Return how many rows of `column_count` columns to pass through the steps when tracing their columns."""
    return min(MAX_PROBE_ROW_COUNT, max(MAX_PROBE_CELL_COUNT // column_count, 100))


def _make_probe_rows(schema: Schema, rows: np.ndarray, non_nullable: list[int]) -> np.ndarray:
    """Return a sample of `rows` that has every level and extreme, followed by perturbed copies.

    The copies contain what cases may have although the reference does not: a second value in each constant column, and
    missing values outside `non_nullable`, which a step may impute from another column.
    """
    strided_indices = np.arange(len(rows))[make_strided_slice(len(rows), _get_probe_row_count(len(schema)))]
    real_rows = rows[np.union1d(strided_indices, select_validation_rows(schema, rows, np.ones(len(rows), bool)))]
    perturbed = real_rows[make_strided_slice(len(real_rows), PERTURBED_ROW_COUNT)].copy()
    for index in np.flatnonzero(np.fmin.reduce(real_rows) == np.fmax.reduce(real_rows)):
        levels = schema[index].levels
        perturbed[:, index] = perturbed[:, index] + 1 if levels is None else np.arange(len(perturbed)) % len(levels)
    missing_mask = np.random.default_rng(0).random(perturbed.shape) < MISSING_FRACTION
    missing_mask[:, non_nullable] = False
    return np.vstack([real_rows, np.where(missing_mask, np.nan, perturbed)])


def _prune_columns(model: TreeModel, column_indices: np.ndarray) -> TreeModel:
    """Return `model` with only `column_indices`, which are sorted and include every column that its nodes refer to."""
    assert isinstance(model.prepare, RowTransformer)
    return replace(
        model,
        forest=model.forest.replace_split_columns(np.searchsorted(column_indices, model.forest.splits.column)),
        owner=model.owner[column_indices],
        native_column_indices=column_indices,
        prepare=replace(model.prepare, column_indices=column_indices),
        importance=None if model.importance is None else model.importance[column_indices],
    )


def _has_same_values(before: pd.Series, after: pd.Series) -> bool:
    """Return whether `after` equals `before` wherever `before` is not missing."""
    non_missing_mask = before.notna().to_numpy()
    return before[non_missing_mask].tolist() == after[non_missing_mask].tolist()
