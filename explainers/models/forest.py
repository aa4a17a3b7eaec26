"""`Forest`, the flat array format to which every tree model is converted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from explainers.models.trees.sparse_values import SparseValues
from explainers.runtime.cache import Arrays


class Splits(NamedTuple):
    """The split of every node of every tree, as arrays of length node_count. A child's index exceeds its parent's.

    At a numeric split, a row goes left if its value in `column` is at most `threshold`. At a categorical split, it goes
    left if `levels[level_set, value]` is true; a code outside the table uses the last column. A missing value goes left
    if `missing_left` is true.
    """

    left: np.ndarray  # int32; -1 at a leaf
    right: np.ndarray  # int32
    column: np.ndarray  # int32
    threshold: np.ndarray  # float64
    missing_left: np.ndarray  # bool
    level_set: np.ndarray  # int32; -1 at a numeric split
    levels: np.ndarray  # bool, shape (set_count, code_count)


@dataclass
class Tree:
    """One decision tree as per-node arrays, the input of `Forest.of`. Node 0 is the root, and children follow parents.

    Parameters
    ----------
    left, right : numpy.ndarray of shape (node_count,)
        The indices of each node's children, counted from the tree's root; -1 at a leaf.
    column : numpy.ndarray of shape (node_count,)
        The index of the column that each node splits.
    threshold : numpy.ndarray of shape (node_count,)
        A row goes left if its value is at most this.
    cover : numpy.ndarray of shape (node_count,)
        The total weight of the training rows that reach each node.
    value : numpy.ndarray of shape (node_count, output_count)
        Each node's prediction.
    missing_left : numpy.ndarray of shape (node_count,), optional
        Whether a missing value goes left. By default it goes right.
    level_sets : tuple of numpy.ndarray, optional
        The indices of the nodes with categorical splits, and a boolean table with one row for each such node and one
        column for each level code, which is true if the level goes left.
    tree_sizes : sequence of int, optional
        If the arrays hold several concatenated trees, the node count of each.
    """

    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    cover: np.ndarray
    value: np.ndarray
    missing_left: np.ndarray | None = None
    level_sets: tuple[np.ndarray, np.ndarray] | None = None
    tree_sizes: Sequence[int] | np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Forest:
    """All trees of a model as flat arrays. Build one with `Forest.of`.

    A row's output is `offset` + (the sum of `value` over the leaves that it reaches) / `divisor`.

    Attributes
    ----------
    splits : Splits
        The split of each node.
    roots : numpy.ndarray of shape (tree_count + 1,)
        The index of each tree's root, followed by the node count.
    cover : numpy.ndarray of shape (node_count,)
        The total weight of the training rows that reach each node.
    value : numpy.ndarray or SparseValues of shape (output_count, node_count)
        Each node's prediction.
    offset : numpy.ndarray of shape (output_count,)
        The constant term.
    divisor : float
        The tree count if the trees are averaged, and 1 if they are summed.
    """

    splits: Splits
    roots: np.ndarray
    cover: np.ndarray
    value: np.ndarray | SparseValues
    offset: np.ndarray
    divisor: float

    @classmethod
    def of(cls, trees: Sequence[Tree], offset: np.ndarray | None = None) -> "Forest":
        """Concatenate trees into a forest.

        Parameters
        ----------
        trees : sequence of Tree
            The trees, all with the same number of outputs.
        offset : numpy.ndarray of shape (output_count,), optional
            If given, the trees are summed and added to it, as in boosting. By default they are averaged.

        Returns
        -------
        Forest
            A forest with copies of the trees' arrays.
        """
        sizes = np.concatenate([[len(tree.left)] if tree.tree_sizes is None else tree.tree_sizes for tree in trees])
        roots = np.cumsum([0, *sizes])
        node_count = roots[-1]

        def concatenate_field(name: str, dtype: type) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees], dtype=dtype, casting="unsafe")

        left = concatenate_field("left", np.int32)
        internal_mask = left >= 0
        root_offsets = np.where(internal_mask, np.repeat(roots[:-1].astype(np.int32), sizes), 0)
        level_set, levels = _merge_level_sets(trees)
        has_missing_left = trees[0].missing_left is not None
        splits = Splits(
            left=left + root_offsets,
            right=concatenate_field("right", np.int32) + root_offsets,
            column=np.where(internal_mask, concatenate_field("column", np.int32), 0),
            threshold=concatenate_field("threshold", float),
            missing_left=concatenate_field("missing_left", bool) if has_missing_left else np.zeros(node_count, bool),
            level_set=level_set,
            levels=levels,
        )
        value = np.empty((trees[0].value.shape[1], node_count))
        np.concatenate([tree.value for tree in trees], out=value.T)
        cover = concatenate_field("cover", float)
        if offset is None:
            return cls(splits, roots, cover, value, offset=np.zeros(len(value)), divisor=float(len(sizes)))
        return cls(splits, roots, cover, value, offset=np.array(offset, float), divisor=1.0)

    @property
    def node_count(self) -> int:
        return int(self.roots[-1])

    @property
    def tree_count(self) -> int:
        return len(self.roots) - 1

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return self.splits.left < 0

    @cached_property
    def parent(self) -> np.ndarray:
        """The index of each node's parent; 0 for a root."""
        parent = np.zeros(self.roots[-1], np.uint32)
        internal_nodes = np.flatnonzero(~self.is_leaf)
        parent[self.splits.left[internal_nodes]] = parent[self.splits.right[internal_nodes]] = internal_nodes
        return parent

    def replace_split_columns(self, columns: np.ndarray) -> "Forest":
        """Return the forest in which each node splits its entry in `columns`."""
        return replace(self, splits=self.splits._replace(column=columns.astype(np.int32)))

    def iterate_bottom_up(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Iterate over the depths, deepest first, giving the internal nodes and their left and right children."""
        layers = []
        nodes = self.roots[:-1]
        while not self.is_leaf[nodes].all():
            internal_nodes = nodes[~self.is_leaf[nodes]]
            left, right = self.splits.left[internal_nodes], self.splits.right[internal_nodes]
            layers.append((internal_nodes, left, right))
            nodes = np.concatenate([left, right])
        return reversed(layers)

    def sum_subtrees(self, leaf_values: np.ndarray) -> np.ndarray:
        """Return, for each node, the sum of `leaf_values` over the leaves below it. The last axis indexes nodes."""
        total = np.array(leaf_values, float)
        for nodes, left, right in self.iterate_bottom_up():
            total[..., nodes] = total[..., left] + total[..., right]
        return total

    def compute_subtree_means(self) -> np.ndarray:
        """Return a copy of `value` in which each internal node holds the cover-weighted mean of its leaves."""
        value = np.array(self.value)
        for nodes, left, right in self.iterate_bottom_up():
            cover = self.cover[left] + self.cover[right]
            left_fraction = np.divide(self.cover[left], cover, out=np.full(len(nodes), 0.5), where=cover > 0)
            value[:, nodes] = value[:, right] + left_fraction * (value[:, left] - value[:, right])
        return value

    def fill_internal_values(self) -> None:
        """Overwrite `value` with `compute_subtree_means()`. Validate first: a cycle would cause an endless loop."""
        assert isinstance(self.value, np.ndarray)
        self.value[:] = self.compute_subtree_means()

    def to_arrays(self) -> Arrays:
        arrays = {name: np.asarray(getattr(self, name)) for name in ("roots", "cover", "offset", "divisor")}
        return self.splits._asdict() | arrays | self.stored_values

    @property
    def stored_values(self) -> Arrays:
        """The arrays that store `value`, by name."""
        return self.value.to_arrays() if isinstance(self.value, SparseValues) else {"value": self.value}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Forest":
        splits = Splits(*(arrays[name] for name in Splits._fields))
        value = arrays["value"] if "value" in arrays else SparseValues.from_arrays(arrays)
        return cls(splits, arrays["roots"], arrays["cover"], value, arrays["offset"], float(arrays["divisor"]))

    def is_valid(self, column_count: int) -> bool:
        """Return whether the arrays form finite trees over `column_count` columns. The kernels check no bounds."""
        internal_nodes = np.flatnonzero(~self.is_leaf)
        tree_ends = np.repeat(self.roots[1:], np.diff(self.roots))[internal_nodes]
        left, right = self.splits.left[internal_nodes], self.splits.right[internal_nodes]
        is_child = np.zeros(len(self.is_leaf), bool)
        if not ((np.minimum(left, right) > internal_nodes) & (np.maximum(left, right) < tree_ends)).all():
            return False
        is_child[left] = is_child[right] = True
        return bool(
            np.count_nonzero(is_child) == 2 * len(internal_nodes)
            and {len(array) for array in (*self.splits[:-1], self.cover)} == {self.roots[-1]}
            and self.value.shape[1] == self.roots[-1]
            and np.diff(self.roots).min() > 0
            and all(np.isfinite(array).all() for array in (self.cover, self.offset))
            and (self.value.is_valid() if isinstance(self.value, SparseValues) else np.isfinite(self.value).all())
            and 0 <= self.splits.column.min() <= self.splits.column.max() < column_count
        )


def _merge_level_sets(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray]:
    """Return the `level_set` and `levels` arrays of `Splits` for the concatenated `trees`."""
    starts = np.cumsum([0, *(len(tree.left) for tree in trees)])
    level_sets = [(start, *tree.level_sets) for start, tree in zip(starts, trees) if tree.level_sets is not None]
    tables = [table for _, nodes, table in level_sets if len(nodes)]
    level_set = np.full(starts[-1], -1, np.int32)
    if not tables:
        return level_set, np.zeros((0, 1), bool)
    categorical_nodes = np.concatenate([start + nodes for start, nodes, _ in level_sets if len(nodes)])
    level_set[categorical_nodes] = np.arange(len(categorical_nodes))
    codes = np.arange(max(table.shape[1] for table in tables))
    return level_set, np.concatenate([table.take(codes, axis=1, mode="clip") for table in tables])


def convert_float32_threshold(threshold: np.ndarray, is_exclusive: bool = False) -> np.ndarray:
    """Return the float64 t such that x <= t if and only if float32(x) <= `threshold` (< if `is_exclusive`)."""
    with np.errstate(over="ignore", invalid="ignore"):
        largest_left = threshold.astype(np.float32)
        goes_right = largest_left >= threshold if is_exclusive else largest_left > threshold
        largest_left = np.where(goes_right, np.nextafter(largest_left, np.float32(-np.inf)), largest_left)
        midpoint = (largest_left.astype(float) + np.nextafter(largest_left, np.float32(np.inf))) / 2
        return np.where(midpoint.astype(np.float32) == largest_left, midpoint, np.nextafter(midpoint, -np.inf))


def adjust_thresholds_for_float32(forest: Forest, is_exclusive: bool = False) -> Forest:
    """Modify `forest`'s thresholds in place to reproduce a library that casts its input to float32, and return it.

    Set `is_exclusive` if the library sends a row left when its value is strictly below the threshold.
    """
    nodes = np.flatnonzero(~forest.is_leaf)
    forest.splits.threshold[nodes] = convert_float32_threshold(forest.splits.threshold[nodes], is_exclusive)
    return forest
