"""scikit-learn's random forests, extra-trees and single trees."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.models import sklearn_compat as compat
from explainers.models.encoding import CategorySpec, make_level_sets, make_recoder, unpack_level_sets
from explainers.models.family import MULTIPLE_TARGETS_MESSAGE, Family
from explainers.models.forest import Forest, Tree, adjust_thresholds_for_float32
from explainers.models.protocol import TrainingData
from explainers.models.tree_model import REFERENCE_MISMATCH, InBagRecord, Recoder, TreeModel
from explainers.models.trees.traversal import sum_leaf_weights
from explainers.models.units import LEAF_PROPORTION


def read_tree(tree: Any, value: np.ndarray, has_categories: bool = False) -> Tree:
    """Convert an estimator's `tree_`, with node values `value`. Call `adjust_thresholds_for_float32` afterwards."""
    arrays = tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.weighted_n_node_samples
    return Tree(*arrays, value, tree.missing_go_to_left, _read_level_sets(tree) if has_categories else None)


def _read_level_sets(tree: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `Tree.level_sets` for the categorical splits that scikit-learn supports from version 1.10.

    A split stores either a bitset of its left levels or, if `split_kind` exceeds 1, the seed of an integer hash whose
    lowest bit gives each level's side.
    """
    nodes = np.flatnonzero(tree.split_kind > 0)
    bitsets, level_counts = compat.get_categorical_splits(tree, nodes)
    hashed_mask = tree.split_kind[nodes, None] > 1
    codes = np.arange(level_counts.max(initial=0), dtype=np.uint32)
    hashes = bitsets[:, :1] ^ codes
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        hashes = (hashes ^ (hashes >> shift)) * np.uint32(factor)
    stored_sets = unpack_level_sets(bitsets * ~hashed_mask)
    hashed_sets = hashed_mask & (hashes & 1 == 1) & (codes < level_counts[:, None])
    return nodes, make_level_sets(len(nodes), *np.hstack([stored_sets.nonzero(), hashed_sets.nonzero()]))


class NativeCategoryFamily(Family):
    """Base class for scikit-learn's tree models that can split categorical columns without an encoder."""

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        if getattr(self.model, "is_categorical_", None) is None:
            return {}
        pairs = zip(self.model.is_categorical_.nonzero()[0].tolist(), compat.get_native_levels(self.model))
        return {index: CategorySpec(tuple(levels.tolist())) for index, levels in pairs}


class SklearnTrees(NativeCategoryFamily):
    model_modules = (compat.FOREST_MODULE, compat.TREE_MODULE)

    def make_snapshot(self) -> Self:
        """Make a shallow copy: refitting replaces trees or adds to them, but never modifies one."""
        model = copy.copy(self.model)
        if hasattr(model, "estimators_"):
            model.estimators_ = list(model.estimators_)
        return replace(self, model=model)

    def trees(self, training: TrainingData) -> TreeModel:
        if self.model.n_outputs_ > 1:
            raise InputError(MULTIPLE_TARGETS_MESSAGE)
        members = getattr(self.model, "estimators_", [self.model])
        trees = [read_tree(member.tree_, member.tree_.value[:, 0], bool(self.categories)) for member in members]
        forest = adjust_thresholds_for_float32(Forest.of(trees))
        recoder = make_recoder(training.schema, self.categories)
        features = range(len(training.schema))
        supports_missing = self.model.__sklearn_tags__().input_tags.allow_nan
        return TreeModel(
            forest,
            self.classes,
            LEAF_PROPORTION if self.classes else "",
            f"scikit-learn {self.name}, {format_count(len(members), 'tree')}",
            np.array(features),
            recoder,
            non_nullable_features=frozenset(() if supports_missing else features),
            find_bag=partial(_reconstruct_bag, self.model, forest, recoder, training.rows),
        )


def _reconstruct_bag(estimator: Any, forest: Forest, recoder: Recoder, rows: np.ndarray) -> InBagRecord:
    """Return `estimator`'s in-bag record, provided that routing the reference `rows` reproduces every leaf's count."""
    if not getattr(estimator, "bootstrap", False):
        return InBagRecord(unavailable_reason="every tree was grown on all rows")
    if compat.get_training_row_count(estimator) != len(rows):
        return REFERENCE_MISMATCH
    in_bag_mask = np.zeros((forest.tree_count, len(rows)), bool)
    for tree, row_indices in enumerate(compat.iterate_bootstrap_indices(estimator)):
        in_bag_mask[tree, row_indices] = True
    stored_counts = np.concatenate([member.tree_.n_node_samples for member in estimator.estimators_])
    routed_counts = sum_leaf_weights(forest, recoder(rows), in_bag_mask)
    return InBagRecord(in_bag_mask) if (routed_counts == stored_counts)[forest.is_leaf].all() else REFERENCE_MISMATCH
