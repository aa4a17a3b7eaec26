"""The family of R's randomForest. R cannot be called, so the conversion is validated against stored predictions."""

from dataclasses import replace
from typing import Any

import numpy as np

from explainers.core.schema import Schema
from explainers.models.decision_rules import ArgmaxRule, DecisionRule, ThresholdRule
from explainers.models.encoding import parse_numeric_levels
from explainers.models.families.r.base import MAX_SPLIT_LEVEL_COUNT, RFamily, estimate_cover_from_reference
from explainers.models.families.r.factor_encoding import UnstoredFactor, encode_stored_levels
from explainers.models.families.r.random_forest_reader import RandomForestRecord, read_r_model
from explainers.models.families.r.rds_parser import R_FILE_SIGNATURES
from explainers.models.forest import Tree
from explainers.models.protocol import TrainingData
from explainers.models.tree_model import REFERENCE_MISMATCH, InBagRecord, TreeModel
from explainers.models.trees.traversal import sum_leaf_weights
from explainers.models.units import VOTE_FRACTION


class RRandomForest(RFamily):
    suffixes = (".rds", ".rda", ".rdata")
    package_name = "randomForest"
    unstored_levels_message = "R did not store the order of the levels of"

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, RandomForestRecord)

    @staticmethod
    def load(data: bytes, name: str) -> Any:
        return read_r_model(data, name) if data.startswith(R_FILE_SIGNATURES) else None

    @property
    def rule(self) -> DecisionRule:
        """R's cutoffs as a rule. R breaks a tie at random; here the second of two classes wins, as in Goode's study."""
        cutoffs = self.model.cutoffs
        return ThresholdRule(round(cutoffs[1] / sum(cutoffs), 15)) if len(cutoffs) == 2 else ArgmaxRule(cutoffs or None)

    def trees(self, training: TrainingData) -> TreeModel:
        record: RandomForestRecord = self.model
        all_features = frozenset(range(len(training.schema)))
        model, columns = self.build_tree_model(training, _convert_trees(record), VOTE_FRACTION, all_features)
        if record.reproduces_out_of_bag(model.forest, columns):
            return _apply_in_bag_statistics(record, model, columns)
        bag = InBagRecord() if record.in_bag is None else REFERENCE_MISMATCH
        return estimate_cover_from_reference(model, training, bag)

    def collect_codings(self, schema: Schema, owner: np.ndarray) -> dict[int, Any]:
        record: RandomForestRecord = self.model
        stored, unstored = {}, {}
        for index, (column, name) in enumerate(zip(record.columns, record.feature_name_by_column)):
            feature, stored_levels = schema[owner[index]], record.levels.get(name)
            if feature.levels is None:
                continue
            if stored_levels:
                codes = encode_stored_levels(feature, stored_levels)
                stored[index] = record.dummies[column][1][codes] if column in record.dummies else codes + 1.0
            elif (
                stored_levels is not None
                or name in record.character_columns
                or (not record.has_types and self.has_unstored_codes(int(owner[index]), feature))
            ):
                is_ordered_factor = stored_levels is not None
                unstored[index] = UnstoredFactor(feature, record.get_thresholds(index), is_ordered_factor)
            else:
                stored[index] = parse_numeric_levels(feature)
        return stored | unstored


def _convert_trees(record: RandomForestRecord) -> Tree:
    """Return all the trees of `record` as one concatenated `Tree` with zero-based indices and unit covers."""
    is_used = np.arange(record.left.shape[1]) < np.array(record.node_counts)[:, None]
    left, right, column, split, prediction = (
        array[is_used] for array in (record.left, record.right, record.column, record.split, record.prediction)
    )
    column = np.clip(column.astype(int) - 1, 0, None)
    level_counts = record.level_counts.take(column, mode="clip").astype(int)
    categorical_nodes = np.flatnonzero((level_counts > 1) & (left > 0))
    # Bit i of a categorical split says whether the level with code i + 1 goes left.
    bits = np.arange(min(level_counts[categorical_nodes].max(initial=0), MAX_SPLIT_LEVEL_COUNT))
    is_bit_set = split[categorical_nodes, None].astype(np.int64) >> bits & 1 == 1
    goes_left = is_bit_set & (bits < level_counts[categorical_nodes, None])
    levels = np.pad(goes_left, ((0, 0), (1, 1)))
    value = prediction[:, None] == np.arange(1, len(record.classes) + 1) if record.classes else prediction[:, None]
    cover, sizes = np.ones(len(left)), is_used.sum(axis=1)
    return Tree(left - 1, right - 1, column, split, cover, value, None, (categorical_nodes, levels), sizes)


def _apply_in_bag_statistics(record: RandomForestRecord, model: TreeModel, columns: np.ndarray) -> TreeModel:
    """Set the covers to the in-bag counts, and each inner node's value to its mean in-bag label."""
    assert record.in_bag is not None and record.outcome is not None
    forest = model.forest
    class_codes = np.arange(1, len(record.classes) + 1)[:, None]
    outcome = record.outcome == class_codes if record.classes else record.outcome[None]
    cover = forest.sum_subtrees(sum_leaf_weights(forest, columns, record.in_bag))
    leaf_sums = np.array([sum_leaf_weights(forest, columns, record.in_bag * labels) for labels in outcome])
    means = forest.sum_subtrees(leaf_sums) / cover
    return replace(
        model,
        forest=replace(forest, cover=cover, value=np.where(forest.is_leaf, forest.value, means)),
        find_bag=InBagRecord(record.in_bag > 0),
        training_mean=outcome.mean(axis=1),
        leaf_proportions=means if record.classes else None,
    )
