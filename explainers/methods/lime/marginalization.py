"""Compute a model's mean score when some features are fixed at a case's values and the others are marginalized.

The mean is over hybrid rows, each of which takes the other features from one background row. For an additive tree model
they are never built. At a split on a fixed feature, all hybrid rows follow the case; at any other split, each follows
its background row. So they traverse a tree together as a bitset, which is divided only where they diverge.
"""

from typing import NamedTuple

import numpy as np

from explainers.methods.shap.tree.intrinsics import count_bits
from explainers.models.forest import Splits
from explainers.models.protocol import Model
from explainers.models.tree_model import TreeModel
from explainers.models.trees.traversal import is_in_level_set, is_left_branch, is_left_of_threshold
from explainers.runtime.jit import compile_kernel, inline_kernel
from explainers.runtime.parallel import map_in_threads, split_into_slices
from explainers.runtime.progress import report_step

WORD_BITS = 64
WORD_COUNT = 4
BACKGROUND_ROW_COUNT = WORD_COUNT * WORD_BITS
MAX_TREE_CASE_COUNT = 256  # Cases per task.
MAX_SCORED_CASE_COUNT = 128
MAX_SCORED_CELL_COUNT = 16_000  # Cases × features per call to the model.
MIN_CASES_PER_THREAD = 8
PROGRESS_MESSAGE = "Measuring sufficiency"


def compute_marginal_means(
    model: Model, rows: np.ndarray, fixed_mask: np.ndarray, background: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    """Return each row's mean score for its class in `outputs`, with only the features in `fixed_mask` fixed.

    `rows` and `fixed_mask` have shape (row_count, feature_count), and `background` (BACKGROUND_ROW_COUNT,
    feature_count).
    """
    if model.trees is None or not model.trees.is_additive:
        return _marginalize_by_scoring(model, rows, fixed_mask, background)[np.arange(len(rows)), outputs]
    means = np.empty(len(rows))
    for output in np.unique(outputs).tolist():
        mask = outputs == output
        means[mask] = _marginalize_in_trees(model.trees, rows[mask], fixed_mask[mask], background, output)
    return means


def _marginalize_by_scoring(
    model: Model, rows: np.ndarray, fixed_mask: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """Return the marginal means (row_count, output_count) of any model, by scoring every hybrid row."""
    means = []
    block_size = max(min(MAX_SCORED_CASE_COUNT, MAX_SCORED_CELL_COUNT // rows.shape[1]), 1)
    for start in range(0, len(rows), block_size):
        block = slice(start, start + block_size)
        with report_step(PROGRESS_MESSAGE, start / len(rows)):
            hybrid_rows = np.where(fixed_mask[block, None], rows[block, None], background)
            scores = model.predict(hybrid_rows.reshape(-1, rows.shape[1]))
            means.append(scores.reshape(len(hybrid_rows), len(background), -1).mean(axis=1))
    return np.concatenate(means)


class _MarginalInputs(NamedTuple):
    """The kernel's inputs, in the forest's columns."""

    cases: np.ndarray  # Shape (case_count, column_count).
    fixed_mask: np.ndarray  # Shape (case_count, column_count).
    background: np.ndarray  # Shape (column_count, BACKGROUND_ROW_COUNT).


class _MarginalWorkspace(NamedTuple):
    """The kernel's buffers. The stacked bitsets are disjoint and non-empty, which bounds the stack's size."""

    cached_tree: np.ndarray  # By node offset within a tree: the tree for which `left_bitsets` is valid.
    left_bitsets: np.ndarray  # Shape (node offsets, WORD_COUNT): the background rows that go left.
    node_stack: np.ndarray  # The nodes that remain to be visited.
    bitset_stack: np.ndarray  # The hybrid rows at each node of `node_stack`.


def _marginalize_in_trees(
    model: TreeModel, rows: np.ndarray, fixed_mask: np.ndarray, background: np.ndarray, output: int
) -> np.ndarray:
    """Return the marginal means (row_count,) of an additive tree model for class index `output`."""
    forest = model.forest
    node_values = forest.value[output]
    cases = np.array(model.prepare(rows), float, order="C")
    fixed_columns = np.array(fixed_mask[:, model.owner], order="C")
    background_columns = np.array(model.prepare(background).T, float, order="C")
    max_node_count = np.diff(forest.roots).max()
    totals = np.zeros(len(rows))

    def compute_block(block: slice) -> None:
        workspace = _MarginalWorkspace(
            cached_tree=np.full(max_node_count, -1),
            left_bitsets=np.empty((max_node_count, WORD_COUNT), np.uint64),
            node_stack=np.empty(BACKGROUND_ROW_COUNT + 1, np.int32),
            bitset_stack=np.empty((BACKGROUND_ROW_COUNT + 1, WORD_COUNT), np.uint64),
        )
        inputs = _MarginalInputs(cases[block], fixed_columns[block], background_columns)
        _accumulate_leaf_values(forest.splits, forest.roots, node_values, inputs, workspace, totals[block])

    blocks = split_into_slices(len(rows), MAX_TREE_CASE_COUNT, MIN_CASES_PER_THREAD)
    list(map_in_threads(compute_block, blocks, PROGRESS_MESSAGE))
    return totals / BACKGROUND_ROW_COUNT / forest.divisor + forest.offset[output]


@inline_kernel
def _fill_left_bitset(splits: Splits, node: int, values: np.ndarray, left_bitset: np.ndarray) -> None:
    """Set bit i of `left_bitset` (WORD_COUNT words) if `values[i]` goes left at `node`."""
    threshold = splits.threshold[node]
    missing_left = splits.missing_left[node]
    level_set = splits.level_set[node]
    for word in range(WORD_COUNT):
        bits = np.uint64(0)
        for bit in range(WORD_BITS):
            value = values[word * WORD_BITS + bit]
            if level_set < 0:
                is_left = is_left_of_threshold(value, threshold, missing_left)
            else:
                is_left = is_in_level_set(value, splits.levels, level_set, missing_left)
            bits |= np.uint64(is_left) << np.uint64(bit)
        left_bitset[word] = bits


@compile_kernel(allocates=False)
def _accumulate_leaf_values(
    splits: Splits,
    roots: np.ndarray,
    node_values: np.ndarray,
    inputs: _MarginalInputs,
    workspace: _MarginalWorkspace,
    totals: np.ndarray,
) -> None:
    """Add to `totals` (case_count,) the sum over all leaves of leaf value × number of hybrid rows in the leaf.

    `node_values` has shape (node_count,), and `roots` (tree_count + 1,).
    """
    cases, fixed_mask, background = inputs
    cached_tree, left_bitsets, node_stack, bitset_stack = workspace
    for tree in range(len(roots) - 1):
        root = roots[tree]
        for case in range(len(totals)):
            top = 0
            node_stack[0] = root
            for word in range(WORD_COUNT):
                bitset_stack[0, word] = ~np.uint64(0)
            while top >= 0:
                node = np.uint32(node_stack[top])
                left = splits.left[node]
                right = splits.right[node]
                column = np.uint32(splits.column[node])
                if left < 0:
                    row_count = np.uint64(0)
                    for word in range(WORD_COUNT):
                        row_count += count_bits(bitset_stack[top, word])
                    totals[case] += node_values[node] * row_count
                    top -= 1
                    continue
                if fixed_mask[case, column]:
                    node_stack[top] = left if is_left_branch(splits, node, cases[case, column]) else right
                    continue

                offset = np.uint32(node - root)
                if cached_tree[offset] != tree:
                    cached_tree[offset] = tree
                    _fill_left_bitset(splits, node, background[column], left_bitsets[offset])
                any_left = np.uint64(0)
                any_right = np.uint64(0)
                for word in range(WORD_COUNT):
                    any_left |= bitset_stack[top, word] & left_bitsets[offset, word]
                    any_right |= bitset_stack[top, word] & ~left_bitsets[offset, word]
                node_stack[top] = right if any_right else left
                if any_left and any_right:
                    for word in range(WORD_COUNT):
                        bitset_stack[top + 1, word] = bitset_stack[top, word] & left_bitsets[offset, word]
                        bitset_stack[top, word] &= ~left_bitsets[offset, word]
                    top += 1
                    node_stack[top] = left
