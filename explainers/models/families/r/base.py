"""The base classes of the records and the families of R's forests."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.dates import DateEncoder
from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.schema import Feature, Schema
from explainers.models.encoding import CategorySpec
from explainers.models.families.r import column_types
from explainers.models.families.r.factor_encoding import (
    Codings,
    UnstoredFactor,
    count_leaves,
    fills_all_leaves,
    resolve_codes,
)
from explainers.models.families.r.formula import ResponseTransform
from explainers.models.family import Family
from explainers.models.forest import Forest, Tree
from explainers.models.protocol import TrainingData
from explainers.models.tree_model import InBagRecord, Recoder, TreeModel
from explainers.models.trees.traversal import iterate_leaf_indices, sum_leaf_weights

MAX_AMBIGUOUS_LEVEL_COUNT = 20
MAX_SPLIT_LEVEL_COUNT = 53  # R stores a split's level set in the 53 significand bits of a double.


@dataclass(frozen=True, eq=False, kw_only=True)
class RForestRecord:
    """The data of a forest that was read from an R file. Each subclass documents the layout of the node arrays.

    `columns` are the forest's inputs. caret's formula interface expands a factor into dummy columns; `dummies` maps
    each of those to the factor's name and the column's value for each level.
    """

    columns: list[str]
    classes: tuple[str, ...]
    node_counts: np.ndarray  # By tree.
    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    split: np.ndarray
    levels: dict[str, list[Any]]  # By feature, in the order of the codes. None is the level NA.
    in_bag: np.ndarray | None  # Sampling counts, with shape (tree_count, row_count).
    out_of_bag: np.ndarray | None  # Predictions, with shape (row_count, output_count).
    importance: np.ndarray | None  # The mean decrease in impurity, by column.
    has_types: bool  # Whether the file identifies every column that was a factor.
    character_columns: frozenset[str] = frozenset()
    are_midpoints: bool = True  # Whether every threshold is the midpoint of two training values.
    dummies: dict[str, tuple[str, np.ndarray]] = field(default_factory=dict)
    response_transform: ResponseTransform | None = None

    @property
    def feature_name_by_column(self) -> list[str]:
        """For each of `columns`, the name of its factor if it is a dummy column, and otherwise its own name."""
        return [self.dummies[name][0] if name in self.dummies else name for name in self.columns]

    @property
    def features(self) -> list[str]:
        """The distinct names in `feature_name_by_column`, in order: the columns that the user's table must have."""
        return list(dict.fromkeys(self.feature_name_by_column))

    def get_thresholds(self, column_index: int) -> np.ndarray:
        """Return the sorted, distinct thresholds of the splits on a column."""
        raise NotImplementedError

    def is_valid(self) -> bool:
        """Return whether the fields are consistent with each other. `Forest` validates the tree structure later."""
        return bool(
            len(set(self.columns)) == len(self.columns)
            and len(set(self.classes)) == len(self.classes)
            and set(self.levels) <= set(self.feature_name_by_column)
            and (self.importance is None or len(self.importance) == len(self.columns))
            and (self.in_bag is None or (len(self.in_bag) == len(self.node_counts) and (self.in_bag >= 0).all()))
        )

    def reproduces_out_of_bag(self, forest: Forest, columns: np.ndarray) -> bool:
        """Return whether the encoded rows `columns` are the training table of the converted `forest`.

        They are if the in-bag rows fill every leaf, and the others give the stored out-of-bag predictions.
        """
        in_bag, stored = self.in_bag, self.out_of_bag
        if in_bag is None or stored is None or not in_bag.shape[1] == len(stored) == len(columns):
            return False
        total = np.zeros((len(forest.value), len(columns)))
        leaves_by_tree = iterate_leaf_indices(forest, columns)
        for leaf_indices, in_bag_counts, leaf_count in zip(leaves_by_tree, in_bag, count_leaves(forest)):
            if len(np.unique(leaf_indices[in_bag_counts > 0])) != leaf_count:
                return False
            total += np.asarray(forest.value)[:, leaf_indices] * (in_bag_counts == 0)
        tree_counts = (in_bag == 0).sum(axis=0)
        mask = tree_counts > 0  # A row that is in every bag has no prediction.
        return self.are_same_predictions(total.T[mask] / tree_counts[mask, None], stored[mask])

    def are_same_predictions(self, computed: np.ndarray, stored: np.ndarray) -> bool:
        """Return whether the `computed` mean leaf values agree with the `stored` rows of `out_of_bag`."""
        return np.allclose(computed, stored, rtol=1e-6)


class RFamily(Family):
    """A family whose model is an immutable `RForestRecord`. It cannot be called, so only its trees give scores."""

    package_name: ClassVar[str]
    unstored_levels_message: ClassVar[str]  # The start of an error message, which column names follow.

    def make_snapshot(self) -> Self:
        return self

    @cached_property
    def columns(self) -> list[str]:
        return self.model.features

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def response_method(self) -> None:
        return None

    @property
    def response_transform(self) -> ResponseTransform | None:
        return self.model.response_transform

    @cached_property
    def _thresholds(self) -> dict[int, np.ndarray]:
        """The sorted thresholds by feature index, for the features that are not stored as factors."""
        record = self.model
        indices = {name: index for index, name in enumerate(record.features)}
        return {
            indices[name]: record.get_thresholds(column_index)
            for column_index, name in enumerate(record.columns)
            if name not in record.dummies and not record.levels.get(name)
        }

    def _infer_encoding(self, feature_index: int, column: pd.Series) -> column_types.Encoding:
        """Return whether the trees split the numbers in `column` ("numbers") or their factor codes ("codes").

        The result is "ambiguous" if the thresholds fit both, and "numbers" for a non-numeric column.
        """
        if self.model.has_types or feature_index not in self._thresholds:
            return "numbers"
        thresholds = self._thresholds[feature_index]
        if not column_types.could_be_code_thresholds(thresholds, self.model.are_midpoints):
            return "numbers"
        values = column_types.get_distinct_numbers(column)
        if values is None:
            return "numbers"
        return column_types.infer_encoding(values, thresholds, self.model.are_midpoints)

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        categories = {}
        for index, name in enumerate(self.columns):
            column = table.iloc[:, index]
            if levels := self.model.levels.get(name):
                categories[index] = CategorySpec(tuple(np.nan if level is None else level for level in levels))
            elif self._has_unstored_empty_level(index, column):
                categories[index] = CategorySpec(("",))
            elif name in self.model.levels or name in self.model.character_columns:
                categories[index] = CategorySpec()
            elif self._infer_encoding(index, column) == "codes":
                categories[index] = CategorySpec(is_coded=True)
        return categories

    def _has_unstored_empty_level(self, feature_index: int, column: pd.Series) -> bool:
        """Return whether a text column's missing values were the level "" in R, which gives the trees one more code."""
        is_text = column.dtype.kind == "O" and column_types.get_distinct_numbers(column) is None
        if not is_text or not column.isna().any() or feature_index not in self._thresholds:
            return False
        thresholds = self._thresholds[feature_index]
        return len(thresholds) > 0 and thresholds[-1] == column.nunique() + 0.5

    def find_date_encoders(self, table: pd.DataFrame, max_year: int | None) -> tuple[dict[str, DateEncoder], list[str]]:
        encoders = {}
        notes = []
        for index, (name, column) in enumerate(table.items()):
            if column.dtype.kind not in "OM" or index in self.categories or not column_types.is_date_column(column):
                continue
            thresholds = self._thresholds.get(index, np.empty(0))
            if not self.model.has_types and column_types.could_be_code_thresholds(thresholds, self.model.are_midpoints):
                continue  # R had the dates as text.
            encoder = encoders[str(name)] = column_types.infer_date_encoder(column, thresholds, max_year)
            if encoder.step_seconds == 1 and len(thresholds) and not column_types.has_time_zone(column):
                notes.append(
                    f"The times in {name} have no UTC offset, and the model does not store its time zone, so they are "
                    "read as UTC. If R had them in another zone, write them with their offset."
                )
        return encoders, notes

    def has_unstored_codes(self, feature_index: int, feature: Feature) -> bool:
        """Return whether a categorical `feature` without stored levels reached the trees as the codes of a factor."""
        if feature.is_text or feature_index in self.categories:
            return True
        encoding = self._infer_encoding(feature_index, pd.Series(feature.levels))
        return encoding == "codes" or (encoding == "ambiguous" and feature.is_ordered)

    def collect_codings(self, schema: Schema, owner: np.ndarray) -> dict[int, Any]:
        """Return, by forest column, R's value for each level, or an `UnstoredFactor` if the file lacks those values.

        `owner` has the feature index of each column. The order of the keys is part of the model's fingerprint.
        """
        raise NotImplementedError

    def build_tree_model(
        self, training: TrainingData, tree: Tree, class_unit: str, non_nullable_features: frozenset[int]
    ) -> tuple[TreeModel, np.ndarray]:
        """Return the model of the concatenated trees `tree`, and the usable reference rows as its input columns."""
        record = self.model
        model = TreeModel(
            Forest.of([tree]),
            record.classes,
            class_unit if record.classes else "",
            f"R {self.package_name}, {format_count(len(record.node_counts), 'tree')}",
            np.array([self.columns.index(name) for name in record.feature_name_by_column]),
            non_nullable_features=non_nullable_features,
            importance=record.importance,
        )
        rows = training.rows[~np.isnan(training.rows[:, sorted(non_nullable_features)]).any(axis=1)]
        recoder = self._resolve_recoder(model, training.schema, rows)
        columns = recoder(rows)
        self._validate_ambiguous_numbers(training.schema, model.forest, columns)
        return replace(model, prepare=recoder), columns

    def _resolve_recoder(self, model: TreeModel, schema: Schema, rows: np.ndarray) -> Recoder:
        """Return the mapping to R's level codes: as stored, else as the reference `rows` reveal, else as declared."""
        tables = self.collect_codings(schema, model.owner)
        unstored = {index: factor for index, factor in tables.items() if isinstance(factor, UnstoredFactor)}

        def make_recoder(codings: Codings) -> Recoder:
            return Recoder(tables | dict(zip(unstored, codings)), model.owner if self.model.dummies else None)

        codings = resolve_codes(
            list(unstored.values()),
            model.forest,
            lambda codings: make_recoder(codings)(rows),
            partial(self.model.reproduces_out_of_bag, model.forest),
            self.unstored_levels_message,
        )
        return make_recoder(codings)

    def _validate_ambiguous_numbers(self, schema: Schema, forest: Forest, columns: np.ndarray) -> None:
        """Raise `InputError` if a numeric feature was evidently a factor in R.

        That is so if the encoded reference `columns` reach every leaf only when its values are replaced by factor
        codes.
        """
        if self.model.has_types or not len(columns) or fills_all_leaves(forest, columns):
            return
        for index, feature in enumerate(schema):
            if feature.levels is not None or feature.name in self.model.dummies:
                continue
            column_index = self.model.feature_name_by_column.index(self.columns[index])
            column = columns[:, column_index]
            values = np.unique(column[~np.isnan(column)])
            if len(values) > MAX_AMBIGUOUS_LEVEL_COUNT or self._infer_encoding(index, pd.Series(values)) != "ambiguous":
                continue
            recoded = columns.copy()
            recoded[:, column_index] = np.where(np.isnan(column), np.nan, np.searchsorted(values, column) + 1)
            if fills_all_leaves(forest, recoded):
                raise InputError(
                    f"The trees fit {feature.name!r} only as a factor, whose levels R did not store. "
                    "List them in R's order with " + options.LEVELS + "."
                )


def apply_cover(model: TreeModel, cover: np.ndarray, bag: InBagRecord) -> TreeModel:
    """Return `model` with `cover` and `bag`. An inner node's value becomes the weighted mean of its leaves."""
    forest = replace(model.forest, cover=cover)
    return replace(model, forest=replace(forest, value=forest.compute_subtree_means()), find_bag=bag)


def estimate_cover_from_reference(model: TreeModel, training: TrainingData, bag: InBagRecord) -> TreeModel:
    """Return `model` with covers and inner node values from the weighted reference, for a file without covers."""
    leaf_cover = np.maximum(sum_leaf_weights(model.forest, model.prepare(training.rows), training.weights), 1)
    model = apply_cover(model, model.forest.sum_subtrees(leaf_cover), bag)
    return replace(model, base_population="the weighted reference rows, routed through each tree")
