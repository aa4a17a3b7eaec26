"""A small weighted regression tree, grown best first, for bin edges, feature selection and surrogates."""

from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from explainers.runtime.jit import compile_kernel

MIN_CHILD_WEIGHT_FRACTION = 1e-12  # A child with less of its parent's weight is rounding error.


@compile_kernel(allocates=False, error_model="numpy")
def _find_best_threshold(
    x: np.ndarray,
    order: np.ndarray,
    node_by_row: np.ndarray,
    node: int,
    weighted_y: np.ndarray,
    weights: np.ndarray,
    node_sums: np.ndarray,
    node_weight: float,
    node_size: int,
    min_leaf_size: int,
    left_sums: np.ndarray,
) -> tuple[float, float]:
    """Return the largest decrease in weighted squared error from splitting `node` on `x`, and its threshold.

    This is the CART criterion (Breiman et al., 1984): gain = Σₖ (Lₖ − w·Sₖ / W)² · W / (w·(W − w)), where w and L are
    the weight and the sums of `weighted_y` to the left, and W and S are `node_weight` and `node_sums`. `x`, its sort
    `order`, `node_by_row` and `weights` have shape (row_count,), and `weighted_y` (row_count, output_count).
    `left_sums` is a zeroed buffer of shape (output_count,). The gain is 0 if no split leaves `min_leaf_size` of the
    `node_size` rows on each side.
    """
    left_weight = 0.0
    left_size = 0
    previous = 0.0
    best_gain = 0.0
    threshold = 0.0
    min_weight = MIN_CHILD_WEIGHT_FRACTION * node_weight
    for i in order:
        if node_by_row[i] != node:
            continue
        enough_rows = min_leaf_size <= left_size <= node_size - min_leaf_size
        enough_weight = left_weight > min_weight and node_weight - left_weight > min_weight
        if x[i] > previous and enough_rows and enough_weight:
            gain = 0.0
            for k in range(len(node_sums)):
                gain += (left_sums[k] - left_weight * node_sums[k] / node_weight) ** 2
            gain *= node_weight / (left_weight * (node_weight - left_weight))
            if gain > best_gain:
                middle = (previous + x[i]) / 2
                best_gain = gain
                threshold = middle if middle < x[i] else previous
        for k in range(len(node_sums)):
            left_sums[k] += weighted_y[i, k]
        left_weight += weights[i]
        left_size += 1
        previous = x[i]
    return best_gain, threshold


def _find_best_level(
    codes: np.ndarray, weighted_y: np.ndarray, weights: np.ndarray, min_leaf_size: int
) -> tuple[float, float]:
    """Return the largest decrease in error from splitting one level of `codes` from the others, and that level."""
    codes = codes.astype(int)
    level_sizes = np.bincount(codes)
    level_weights = np.bincount(codes, weights)
    node_weight = level_weights.sum()
    squared_deviations = sum(
        (np.bincount(codes, column) - level_weights * column.sum() / node_weight) ** 2 for column in weighted_y.T
    )
    enough_rows = np.minimum(level_sizes, len(codes) - level_sizes) >= min_leaf_size
    enough_weight = np.minimum(level_weights, node_weight - level_weights) > MIN_CHILD_WEIGHT_FRACTION * node_weight
    denominator = level_weights * (node_weight - level_weights)
    gain = np.zeros(len(level_weights))
    np.divide(squared_deviations * node_weight, denominator, out=gain, where=enough_rows & enough_weight)
    return float(gain.max()), float(gain.argmax())


@dataclass
class RegressionNode:
    """A node whose `value` (output_count,) is the weighted mean of its rows."""

    value: np.ndarray
    weight_fraction: float  # The node's fraction of the root's weight.
    column: int = -1
    threshold: float = np.nan
    left: int = -1  # The index of the child for values up to `threshold`, or −1. The right child is `left + 1`.
    is_categorical: bool = False  # If true, `threshold` is a level code, and only that level goes right.

    def is_right_branch(self, values: np.ndarray) -> np.ndarray:
        return values == self.threshold if self.is_categorical else values > self.threshold


@dataclass(frozen=True)
class RegressionTree:
    """A fitted tree. The root is `nodes[0]`."""

    nodes: list[RegressionNode]
    split_order: list[int]  # The indices of the internal nodes, in the order in which they were split.

    @property
    def split_nodes(self) -> list[RegressionNode]:
        return [self.nodes[index] for index in self.split_order]

    @property
    def used_columns(self) -> list[int]:
        """The distinct split columns, in the order of their first use."""
        return list(dict.fromkeys(node.column for node in self.split_nodes))

    def trace_path(self, row: np.ndarray) -> list[int]:
        """Return the indices of the nodes that `row` passes, from the root to its leaf."""
        path = [0]
        node = self.nodes[0]
        while node.left >= 0:
            child = node.left + int(node.is_right_branch(row[node.column]))
            path.append(child)
            node = self.nodes[child]
        return path

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Return the leaf values (row_count, output_count) for `columns` of shape (column_count, row_count)."""
        node_indices = np.zeros(columns.shape[1], int)
        for index in self.split_order:
            node = self.nodes[index]
            child_indices = node.left + node.is_right_branch(columns[node.column])
            node_indices = np.where(node_indices == index, child_indices, node_indices)
        return np.array([node.value for node in self.nodes])[node_indices]


class _SplitCandidate(NamedTuple):
    """A leaf's best split, the decrease in error that it gives, and the leaf's depth."""

    gain: float
    threshold: float
    column: int
    depth: int


def grow_regression_tree(
    columns: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    max_leaf_count: int,
    min_leaf_size: int = 1,
    max_column_count: int | None = None,
    max_depth: int = 99,
    categorical_columns: Container[int] = (),
) -> RegressionTree:
    """Grow a tree best first on `columns` (column_count, row_count), `y` (row_count, output_count) and row `weights`.

    Growth stops at `max_leaf_count` leaves, or once `max_column_count` distinct columns are used. Every leaf has at
    least `min_leaf_size` rows and a depth of at most `max_depth`. The `categorical_columns` hold level codes from 0,
    and a split on one separates a single level from the others.
    """
    columns = np.array(columns, float, order="C")
    sort_orders = np.argsort(columns, axis=1)
    weights = np.array(weights, float)
    total_weight = weights.sum()
    centre = np.average(y, axis=0, weights=weights)
    weighted_y = np.ascontiguousarray((y - centre) * weights[:, None])
    # A smaller gain is rounding error.
    min_gain = 1e-12 * np.sum(weighted_y * (y - centre)) if np.ptp(y, axis=0).any() else np.inf
    node_by_row = np.zeros(len(weights), np.int64)
    tree = RegressionTree([], [])
    candidates: dict[int, _SplitCandidate] = {}  # By leaf index.

    def add_leaf(rows: np.ndarray, depth: int, can_split: bool) -> None:
        """Append a leaf for the row indices `rows` and, if it may be split, record its best split as a candidate."""
        index = len(tree.nodes)
        node_by_row[rows] = index
        node_weight = float(weights[rows].sum())
        node_sums = weighted_y[rows].sum(axis=0)
        tree.nodes.append(RegressionNode(centre + node_sums / node_weight, node_weight / total_weight))
        if not can_split or depth >= max_depth:
            return
        node_data = node_by_row, index, weighted_y, weights, node_sums, node_weight, len(rows), min_leaf_size
        best_gain = min_gain
        for j, column in enumerate(columns):
            if j in categorical_columns:
                gain, threshold = _find_best_level(column[rows], weighted_y[rows], weights[rows], min_leaf_size)
            else:
                gain, threshold = _find_best_threshold(column, sort_orders[j], *node_data, np.zeros(len(node_sums)))
            if gain > best_gain:
                best_gain = gain
                candidates[index] = _SplitCandidate(gain, threshold, j, depth)

    add_leaf(np.arange(len(weights)), depth=0, can_split=True)
    for leaf_count in range(2, max_leaf_count + 1):
        if not candidates or len(tree.used_columns) == max_column_count:
            break
        index = max(candidates, key=lambda leaf: candidates[leaf].gain)
        node = tree.nodes[index]
        _, node.threshold, node.column, depth = candidates.pop(index)
        node.is_categorical = node.column in categorical_columns
        node.left = len(tree.nodes)
        tree.split_order.append(index)
        rows = np.flatnonzero(node_by_row == index)
        right_mask = node.is_right_branch(columns[node.column, rows])
        for child_rows in (rows[~right_mask], rows[right_mask]):
            add_leaf(child_rows, depth + 1, can_split=leaf_count < max_leaf_count)
    return tree
