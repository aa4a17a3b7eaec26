"""Tree traversal: the numba kernels that route rows to leaves, on which every tree prediction is based."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from explainers.models.forest import Forest, Splits
from explainers.models.trees.sparse_values import SparseValues
from explainers.runtime.jit import compile_kernel, inline_kernel
from explainers.runtime.parallel import map_in_threads, split_into_slices

# These four constants determine how many rows are routed through a tree at once.
ROWS_PER_NODE = 32
MIN_BLOCK_ROW_COUNT = 3000
MAX_BLOCK_ROW_COUNT = 16_384
MAX_BLOCK_CELL_COUNT = 1_000_000
MIN_TRAVERSALS_PER_THREAD = 20_000  # One traversal is one row in one tree.


class ContributionAccumulator(NamedTuple):
    """Makes `route_rows` add value[child] − value[parent] to the split feature's contribution at every step.

    This is the decomposition of Welling et al. (2016), "Forest Floor Visualizations of Random Forests".
    """

    feature: np.ndarray  # shape (node_count,): the feature index that each node splits
    value: np.ndarray  # shape (node_count,)
    deltas: np.ndarray  # shape (2,): a buffer for the changes to the right and to the left
    contributions: np.ndarray  # shape (feature_count, row_count)


@inline_kernel
def is_left_of_threshold(value: float, threshold: float, missing_left: bool) -> bool:
    """Return whether `value` goes left at a numeric split. NaN goes left if `missing_left` is true."""
    return (value <= threshold) | (missing_left & (value != value))


@inline_kernel
def is_in_level_set(value: float, levels: np.ndarray, level_set: int, missing_left: bool) -> bool:
    """Return whether the code `value` goes left at the categorical split `levels[level_set]`.

    Bitwise operators replace branches, which the processor would mispredict.
    """
    last_code = levels.shape[1] - 1.0
    code = value if value < last_code else last_code
    is_member = levels[np.uint32(level_set), np.uint32(np.int32(last_code if code < 0 else code))]
    return (is_member & (value == value)) | (missing_left & (value != value))


@inline_kernel
def is_left_branch(splits: Splits, node: int, value: float) -> bool:
    """Return whether `value` goes left at `node`. A loop over many values should test the split type only once."""
    if splits.level_set[node] < 0:
        return is_left_of_threshold(value, splits.threshold[node], splits.missing_left[node])
    return is_in_level_set(value, splits.levels, splits.level_set[node], splits.missing_left[node])


@compile_kernel(allocates=False)
def route_rows(
    splits: Splits,
    root: int,
    columns: np.ndarray,
    workspace: np.ndarray,
    row_count: int,
    leaf_by_row: np.ndarray,
    accumulator: ContributionAccumulator | None,
) -> None:
    """Route the rows `workspace[0, :row_count]` through the tree at `root`, and store their leaves in `leaf_by_row`.

    `columns` has shape (column_count, total_row_count). The traversal is depth-first and partitions the row indices at
    every node, so the inner loop is branch-free and reads one column. `workspace` has shape (5, total_row_count + 1):
    row 0 holds the row indices, row 1 buffers those that go right, and rows 2 to 4 are a stack of pending (node, start,
    stop) entries. If `accumulator` is given, contributions are added to it.
    """
    left, right, column, threshold, missing_left, level_set, levels = splits
    if accumulator is not None:
        feature, value, deltas, contributions = accumulator
    node = root
    start = 0
    stop = row_count
    stack_size = 0
    while True:
        if left[node] < 0:
            for i in range(start, stop):
                leaf_by_row[workspace[0, np.uint64(i)]] = node
            if stack_size == 0:
                return
            stack_size -= 1
            node = np.int64(workspace[2, stack_size])  # type: ignore[assignment]
            start = np.int64(workspace[3, stack_size])  # type: ignore[assignment]
            stop = np.int64(workspace[4, stack_size])  # type: ignore[assignment]
            continue
        split_column = np.uint64(column[node])
        split_threshold = threshold[node]
        is_missing_left = missing_left[node]
        set_index = level_set[node]
        if accumulator is not None:
            split_feature = np.uint64(feature[node])
            deltas[0] = value[right[node]] - value[node]
            deltas[1] = value[left[node]] - value[node]
        left_end = np.uint64(start)
        right_count = np.uint64(0)
        for i in range(start, stop):
            row = workspace[0, np.uint64(i)]
            row_value = columns[split_column, row]
            is_left = np.uint64(
                is_left_of_threshold(row_value, split_threshold, is_missing_left)
                if set_index < 0
                else is_in_level_set(row_value, levels, set_index, is_missing_left)
            )
            workspace[0, left_end] = workspace[1, right_count] = row
            if accumulator is not None:
                contributions[split_feature, row] += deltas[is_left]
            left_end += is_left
            right_count += np.uint64(1) - is_left
        for k in range(right_count):
            workspace[0, left_end + np.uint64(k)] = workspace[1, np.uint64(k)]
        if left_end == start:
            node = right[node]
            continue
        if right_count:
            workspace[2, stack_size] = right[node]
            workspace[3, stack_size] = left_end
            workspace[4, stack_size] = stop
            stack_size += 1
        node = left[node]
        stop = np.int64(left_end)  # type: ignore[assignment]


@compile_kernel(allocates=False)
def _add_leaf_values(
    splits: Splits,
    roots: np.ndarray,
    value: np.ndarray,
    columns: np.ndarray,
    workspace: np.ndarray,
    leaf_by_row: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add `value[:, leaf]` of the leaf that each row reaches in each tree to `total`.

    `value` has shape (output_count, node_count) and `total` (output_count, row_count). `columns`, `workspace` and
    `leaf_by_row` come from `allocate_buffers`.
    """
    for tree in range(len(roots) - 1):
        for i in range(len(leaf_by_row)):
            workspace[0, i] = i
        route_rows(splits, roots[tree], columns, workspace, len(leaf_by_row), leaf_by_row, None)
        for output in range(len(total)):
            for i in range(len(leaf_by_row)):
                total[output, i] += value[output, leaf_by_row[i]]


@compile_kernel(allocates=False)
def _add_sparse_leaf_values(
    splits: Splits,
    roots: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    columns: np.ndarray,
    workspace: np.ndarray,
    leaf_by_row: np.ndarray,
    total: np.ndarray,
) -> None:
    """Do the same as `_add_leaf_values`, with the three arrays of `SparseValues` as `entries`."""
    first_entry, entry_output, entry_value = entries
    for tree in range(len(roots) - 1):
        for i in range(len(leaf_by_row)):
            workspace[0, i] = i
        route_rows(splits, roots[tree], columns, workspace, len(leaf_by_row), leaf_by_row, None)
        for i in range(len(leaf_by_row)):
            for entry in range(first_entry[leaf_by_row[i]], first_entry[leaf_by_row[i] + 1]):
                total[entry_output[entry], i] += entry_value[entry]


def allocate_buffers(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arguments `columns`, `workspace` and `leaf_by_row` of `route_rows` for `rows`."""
    columns = np.array(rows.T, float, order="C")
    workspace = np.empty((5, len(rows) + 1), np.uint32)
    leaf_by_row = np.empty(len(rows), np.uint32)
    return columns, workspace, leaf_by_row


def split_row_blocks(forest: Forest, rows: np.ndarray) -> list[slice]:
    """Split `rows` into blocks large enough to amortize each node's overhead, but small enough for the CPU cache."""
    nodes_per_tree = forest.node_count // forest.tree_count
    preferred_size = max(ROWS_PER_NODE * nodes_per_tree, MIN_BLOCK_ROW_COUNT)
    max_size = min(preferred_size, MAX_BLOCK_ROW_COUNT, MAX_BLOCK_CELL_COUNT // rows.shape[1] + 1)
    min_parallel_size = max(MIN_TRAVERSALS_PER_THREAD // forest.tree_count, 1)
    return split_into_slices(len(rows), max_size, min_parallel_size)


def predict_forest(forest: Forest, rows: np.ndarray) -> np.ndarray:
    """Return `forest`'s output for `rows`, which hold the forest's columns, with shape (row_count, output_count)."""
    value = forest.value

    def predict_block(row_slice: slice) -> np.ndarray:
        total = np.zeros((len(value), row_slice.stop - row_slice.start))
        if isinstance(value, SparseValues):
            entries = value.first_entry, value.entry_output, value.entry_value
            _add_sparse_leaf_values(forest.splits, forest.roots, entries, *allocate_buffers(rows[row_slice]), total)
        else:
            _add_leaf_values(forest.splits, forest.roots, value, *allocate_buffers(rows[row_slice]), total)
        return total.T / forest.divisor + forest.offset

    return np.concatenate(list(map_in_threads(predict_block, split_row_blocks(forest, rows), "Scoring")))


def iterate_leaf_indices(forest: Forest, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, for each tree, the node index of the leaf that each of `rows` reaches."""
    columns, workspace, leaf_by_row = allocate_buffers(rows)
    row_indices = np.arange(len(rows), dtype=np.uint32)
    for root in forest.roots[:-1]:
        workspace[0, :-1] = row_indices
        route_rows(forest.splits, root, columns, workspace, len(rows), leaf_by_row, None)
        yield leaf_by_row.astype(np.int64)


def sum_leaf_weights(forest: Forest, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each node, the total weight of the `rows` that end in it; 0 for internal nodes.

    `weights` has shape (row_count,) or (tree_count, row_count).
    """
    total = np.zeros(forest.roots[-1])
    weights_by_tree = np.broadcast_to(weights, (forest.tree_count, len(rows)))
    leaves_by_tree = iterate_leaf_indices(forest, rows)
    for start, stop, leaf_by_row, weight in zip(forest.roots, forest.roots[1:], leaves_by_tree, weights_by_tree):
        total[start:stop] = np.bincount(leaf_by_row - start, weight, stop - start)
    return total
