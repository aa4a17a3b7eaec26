"""The family of R's ranger. The in-bag counts are used only if they reproduce the stored out-of-bag predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.schema import Feature, Schema
from explainers.models.encoding import LEVELS_HINT, CategorySpec, make_code_table, parse_numeric_levels
from explainers.models.families.r.base import MAX_SPLIT_LEVEL_COUNT, RFamily, apply_cover, estimate_cover_from_reference
from explainers.models.families.r.factor_encoding import UnstoredFactor, encode_stored_levels
from explainers.models.families.r.ranger_reader import RangerRecord
from explainers.models.forest import Tree
from explainers.models.protocol import TrainingData
from explainers.models.tree_model import REFERENCE_MISMATCH, InBagRecord, TreeModel
from explainers.models.trees.traversal import sum_leaf_weights
from explainers.models.units import LEAF_PROPORTION, VOTE_FRACTION

UNVERIFIABLE_BAG = InBagRecord(
    unavailable_reason="the model keeps no out-of-bag predictions by which to recognise its training table"
)


class Ranger(RFamily):
    """The family of `RangerRecord`. `RRandomForest.load` reads its files, which have the same format."""

    package_name = "ranger"
    unstored_levels_message = "ranger did not store the levels of"

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, RangerRecord)

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        categories = super().find_categories(table)
        if self.model.missing_child is None:
            return categories
        # This forest scores NA and "" differently, so a missing value must not be read as the level "".
        return {
            index: replace(category, levels=tuple(level for level in category.levels if level != ""))
            for index, category in categories.items()
        }

    def trees(self, training: TrainingData) -> TreeModel:
        record: RangerRecord = self.model
        class_unit = VOTE_FRACTION if record.is_voting else LEAF_PROPORTION
        non_nullable = _find_non_nullable_features(record)
        model, columns = self.build_tree_model(training, _convert_trees(record), class_unit, non_nullable)
        if record.in_bag is None:
            bag = InBagRecord()
        elif record.out_of_bag is None or not len(record.out_of_bag):
            bag = UNVERIFIABLE_BAG
        elif record.reproduces_out_of_bag(model.forest, columns):
            cover = model.forest.sum_subtrees(sum_leaf_weights(model.forest, columns, record.in_bag))
            return apply_cover(model, cover, InBagRecord(record.in_bag > 0))
        else:
            bag = REFERENCE_MISMATCH
        if record.cover is not None:
            return apply_cover(model, record.cover, bag)
        return estimate_cover_from_reference(model, training, bag)

    def collect_codings(self, schema: Schema, owner: np.ndarray) -> dict[int, Any]:
        record: RangerRecord = self.model
        tables: dict[int, Any] = {}
        for index, (column, name) in enumerate(zip(record.columns, record.feature_name_by_column)):
            feature, stored_levels = schema[owner[index]], record.levels.get(name, [])
            if column in record.dummies:  # Unlike ranger itself, caret rejects an unseen level.
                tables[index] = record.dummies[column][1][encode_stored_levels(feature, stored_levels)]
            elif stored_levels:
                codes = make_code_table(feature, stored_levels, first_code=1)
                tables[index] = np.nan_to_num(codes, nan=len(stored_levels) + 1)  # R appends an unseen level.
            elif not record.levels and not record.is_ordered[index]:
                tables[index] = _get_declared_codes(feature)
            elif feature.levels is None:
                continue
            elif not record.levels and self.has_unstored_codes(int(owner[index]), feature):
                tables[index] = UnstoredFactor(
                    feature, record.get_thresholds(index), may_be_factor=True, are_midpoints=record.are_midpoints
                )
            else:
                tables[index] = parse_numeric_levels(feature)
        return tables


def _convert_trees(record: RangerRecord) -> Tree:
    """Return all the trees of `record` as one concatenated `Tree` with unit covers."""
    is_leaf = record.left == 0
    categorical_nodes = np.flatnonzero(~is_leaf & ~record.is_ordered[record.column.astype(int)])
    bit_sets = np.nan_to_num(record.split[categorical_nodes]).clip(0, 2**MAX_SPLIT_LEVEL_COUNT).astype(np.int64)
    # Bit i says whether the level with code i + 1 goes right.
    bits = np.arange(int(bit_sets.max(initial=0)).bit_length())
    goes_right = np.pad(bit_sets[:, None] >> bits & 1 == 1, ((0, 0), (1, 1)))
    return Tree(
        left=np.where(is_leaf, -1, record.left),
        right=np.where(is_leaf, -1, record.right),
        column=record.column,
        threshold=record.split,
        cover=np.ones(len(is_leaf)),
        value=np.where(is_leaf[:, None], record.value, 0),
        missing_left=None if record.missing_child is None else record.missing_child != record.right,
        level_sets=(categorical_nodes, ~goes_right),
        tree_sizes=record.node_counts,
    )


def _find_non_nullable_features(record: RangerRecord) -> frozenset[int]:
    """Return the indices of the features for which the forest stores no branch for missing values.

    Only a forest that was trained with missing values stores one, and only at splits by threshold.
    """
    return frozenset(
        record.features.index(name)
        for name, is_ordered in zip(record.feature_name_by_column, record.is_ordered)
        if record.missing_child is None or not is_ordered or {None, ""} & set(record.levels.get(name, ()))
    )


def _get_declared_codes(feature: Feature) -> np.ndarray:
    """Return the codes 1, 2, … for the level order that the user declared. Raises `InputError` if there is none."""
    if not feature.is_ordered:
        raise InputError(
            f"ranger did not store the levels of {feature.name!r}, so their codes are not known. " + LEVELS_HINT
        )
    return np.arange(1.0, len(feature.levels or ()) + 1)
