"""Path-dependent TreeSHAP for oblivious trees, such as CatBoost's, in which all nodes of a level share one split.

A case's leaf determines its branch at every split of such a tree, and so its SHAP values. They are computed once per
leaf by the general kernel, and then looked up for each case.
"""

from typing import NamedTuple

import numpy as np

from explainers.methods.shap.tree.path_dependent_kernel import PathWorkspace, ShapTrees, accumulate_tree_shap
from explainers.models.forest import Forest, Splits
from explainers.models.trees.traversal import is_in_level_set, is_left_of_threshold
from explainers.runtime.jit import compile_kernel
from explainers.runtime.parallel import map_in_threads, split_into_slices
from explainers.runtime.progress import report

MAX_OBLIVIOUS_DEPTH = 8  # Filling a tree's table takes 4 ** depth steps.
MAX_TABLE_SIZE = 8_000_000  # Floats in all tables.
MAX_BLOCK_CASE_COUNT = 512
MIN_VISITS_PER_THREAD = 100_000  # Trees × cases.


class ObliviousShap(NamedTuple):
    """The look-up tables for one output. `roots` and `depths` are by tree, and the split `feature` is by node.

    `values[tree, leaf, level]` is the SHAP value of the level's feature, or 0 if a higher level also splits it.
    """

    roots: np.ndarray
    depths: np.ndarray
    feature: np.ndarray
    values: np.ndarray

    @classmethod
    def from_forest(cls, forest: Forest, trees: ShapTrees) -> "ObliviousShap | None":
        """Compute the tables, or return None if `forest` is not oblivious or the tables would be too large.

        `trees.quadrature` must have enough points for `MAX_OBLIVIOUS_DEPTH`.
        """
        depths = np.log2(np.diff(forest.roots) + 1).astype(np.int64) - 1
        max_depth = int(depths.max())
        if not 1 < max_depth <= MAX_OBLIVIOUS_DEPTH or forest.tree_count * max_depth * 2**max_depth > MAX_TABLE_SIZE:
            return None
        if (np.diff(forest.roots) != 2 ** (depths + 1) - 1).any():
            return None
        root = np.repeat(trees.roots, np.diff(forest.roots))
        level = np.log2(np.arange(forest.node_count) - root + 1).astype(np.int32)
        if not _is_oblivious(forest, root, level):
            return None
        return cls(trees.roots, depths, trees.feature, _compute_leaf_values(trees, depths, root, level))

    def compute_values(self, splits: Splits, columns: np.ndarray, feature_count: int) -> np.ndarray:
        """Return the values (case_count, feature_count) for `columns` (case_count, column_count), summed over trees."""

        def compute_block(block: slice) -> np.ndarray:
            phi = np.zeros((block.stop - block.start, feature_count))
            block_columns = np.array(columns[block].T, float, order="C")
            leaves = np.empty(len(phi), np.uint32)
            _accumulate_from_tables(splits, self, block_columns, leaves, phi)
            return phi

        min_case_count = max(MIN_VISITS_PER_THREAD // len(self.roots), 1)
        blocks = split_into_slices(len(columns), MAX_BLOCK_CASE_COUNT, min_case_count)
        block_values = map_in_threads(compute_block, blocks, "Computing TreeSHAP")
        return np.concatenate([np.empty((0, feature_count)), *block_values])


def _is_oblivious(forest: Forest, root: np.ndarray, level: np.ndarray) -> bool:
    """Return whether the nodes are in level order and each has the split of its level's first node.

    `root` and `level` give each node's root index and depth.
    """
    splits = forest.splits
    internal = np.flatnonzero(~forest.is_leaf)
    left = 2 * internal - root[internal] + 1
    level_start = root[internal] + 2 ** level[internal] - 1
    split_fields = splits.column, splits.threshold, splits.missing_left, splits.level_set
    return bool(
        2 * len(internal) + forest.tree_count == forest.node_count
        and (splits.left[internal] == left).all()
        and (splits.right[internal] == left + 1).all()
        and all((field[internal] == field[level_start]).all() for field in split_fields)
    )


def _compute_leaf_values(trees: ShapTrees, depths: np.ndarray, root: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return the tables by explaining one synthetic case per leaf, whose column k is 1 to go right at level k."""
    max_depth = int(depths.max())
    leaf_count = 2**max_depth
    first_level = level.copy()  # By node: the highest level that splits the same feature.
    for upper_level in reversed(range(max_depth)):
        upper_feature = trees.feature.take(root + 2**upper_level - 1, mode="clip")
        first_level[(level > upper_level) & (trees.feature == upper_feature)] = upper_level
    level_splits = trees.splits._replace(
        column=level, threshold=np.full(len(level), 0.5), level_set=np.full(len(level), -1, np.int32)
    )
    leaf_cases = (np.arange(leaf_count) >> np.arange(max_depth)[:, None] & 1).astype(float)
    point_count = trees.quadrature.shape[2]
    buffer = np.zeros(((max_depth + 1) * (3 * point_count + 1), leaf_count))
    workspace = PathWorkspace.from_buffer(buffer, point_count, feature_count=max_depth)
    no_interactions = np.zeros((0, max_depth, leaf_count))
    values = np.zeros((len(depths), max_depth, leaf_count))
    for tree in range(len(depths)):
        report("Computing TreeSHAP")
        single_tree = trees._replace(splits=level_splits, feature=first_level, roots=trees.roots[tree : tree + 1])
        accumulate_tree_shap(single_tree, leaf_cases, workspace, values[tree], no_interactions)
    return np.ascontiguousarray(values.transpose(0, 2, 1))


@compile_kernel()
def _accumulate_from_tables(
    splits: Splits, tables: ObliviousShap, columns: np.ndarray, leaf: np.ndarray, phi: np.ndarray
) -> None:
    """Add each tree's table entries to `phi` (case_count, feature_count), for `columns` (column_count, case_count).

    `leaf` (case_count,) is a buffer. Bit k of a case's leaf index is 1 if the case goes right at level k.
    """
    roots, depths, feature, values = tables
    _, _, column, threshold, missing_left, level_set, levels = splits
    for tree in range(len(roots)):
        for c in range(len(leaf)):
            leaf[c] = 0
        for level in range(depths[tree]):
            node = roots[tree] + (1 << level) - 1
            j = np.uint32(column[node])
            split_threshold = threshold[node]
            is_missing_left = missing_left[node]
            set_index = level_set[node]
            bit = np.uint32(1 << level)
            if set_index < 0:
                for c in range(len(leaf)):
                    leaf[c] += bit * (not is_left_of_threshold(columns[j, c], split_threshold, is_missing_left))
            else:
                for c in range(len(leaf)):
                    leaf[c] += bit * (not is_in_level_set(columns[j, c], levels, set_index, is_missing_left))
        for level in range(depths[tree]):
            f = np.uint32(feature[roots[tree] + (1 << level) - 1])
            for c in range(len(leaf)):
                phi[c, f] += values[tree, leaf[c], level]
