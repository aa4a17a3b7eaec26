"""Compute the mean score of a case's near neighbours and each feature's effect exactly, for an additive tree model.

Let q be the probability that a neighbour has the case's value of a feature. Features are drawn independently, so the
probability P of reaching a node is a product of one factor g per feature: the probability that the feature passes all
splits on it so far. With o = 1 if the case's value passes them and 0 otherwise,

    g = q·o + (1 − keep_rate) × (the reference mass that passes and lies outside the case's bin).

At a split, the fraction s = g_left / g of the neighbours goes left. A downward pass computes P, and an upward pass
computes U, the mean score below a node. A feature's effect is the derivative of the mean score with respect to its q,
to which each split on it adds P·(o_left − s·o) / g · (U_left − U_right) / (1 − q).
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from explainers.methods.lime.near.sampling import NeighbourSampler
from explainers.methods.lime.near.split_intervals import SplitIntervals, get_split_intervals
from explainers.models.forest import Splits
from explainers.models.protocol import require_trees
from explainers.models.trees.traversal import is_in_level_set, is_left_of_threshold
from explainers.runtime.jit import compile_kernel
from explainers.runtime.parallel import map_in_threads, split_into_slices

MAX_CASE_COUNT = 64  # Cases per task.
MAX_CELL_COUNT = 1_000_000  # Nodes of one tree × cases per task.
MIN_CASES_PER_THREAD = 8
MIN_PROBABILITY = 1e-300  # Replaces a probability of 0 as a divisor.


class _CaseBlock(NamedTuple):
    """The kernel's inputs: `columns` (column_count, case_count), and other arrays (feature_count, case_count)."""

    columns: np.ndarray
    low: np.ndarray  # The cumulative probability at the start of the case's bin.
    high: np.ndarray  # The cumulative probability at its end.
    case_rate: np.ndarray  # q for a number. For a category it is the keep rate, because its bin is not subtracted.
    redraw_rate: float  # 1 − keep_rate.


class _EffectWorkspace(NamedTuple):
    """The kernel's buffers, each of shape (nodes of the largest tree, case_count). See the module's notation."""

    passes: np.ndarray  # o, for the feature that the node's parent splits.
    factor: np.ndarray  # g, for the same feature.
    node_state: np.ndarray  # P in the downward pass, and U in the upward pass.
    left_fraction: np.ndarray  # s.
    sensitivity: np.ndarray  # P·(o_left − s·o) / g.


def compute_exact_effects(sampler: NeighbourSampler, output: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the neighbours' mean score (case_count,) and the effects (case_count, feature_count) for class `output`.

    An effect is the mean score with the case's value minus the mean score with a value from outside its bin.
    """
    model = require_trees(sampler.study.model, "Exact effects need")
    forest = model.forest
    intervals = get_split_intervals(sampler.study, model)
    columns = model.prepare(sampler.rows)
    change_rate = sampler.change_rate
    numeric_mask = [feature.levels is None for feature in sampler.study.schema]
    case_rate = np.where(numeric_mask, 1 - change_rate, sampler.keep_rate)
    max_node_count = np.diff(forest.roots).max()
    tree_arrays = forest.splits, forest.roots, model.split_feature, forest.value[output]
    means = np.zeros(len(sampler))
    derivatives = np.zeros(change_rate.shape)

    def compute_block(block: slice) -> None:
        def transpose(table: np.ndarray) -> np.ndarray:
            return np.array(table[block].T, float, order="C")

        low, high = transpose(sampler.low), transpose(sampler.high)
        cases = _CaseBlock(transpose(columns), low, high, transpose(case_rate), 1 - sampler.keep_rate)
        buffers = np.empty((len(_EffectWorkspace._fields), max_node_count, block.stop - block.start))
        gradient = np.zeros(low.shape)
        _accumulate_effects(*tree_arrays, intervals, cases, _EffectWorkspace(*buffers), means[block], gradient)
        derivatives[block] = gradient.T

    max_case_count = int(np.clip(MAX_CELL_COUNT // max_node_count, 1, MAX_CASE_COUNT))
    blocks = split_into_slices(len(sampler), max_case_count, MIN_CASES_PER_THREAD)
    list(map_in_threads(compute_block, blocks, "Fitting LIME"))
    effects = np.zeros(derivatives.shape)
    np.divide(derivatives / forest.divisor, change_rate, out=effects, where=change_rate > 0)
    return means / forest.divisor + forest.offset[output], effects


@compile_kernel(error_model="numpy")
def _accumulate_effects(
    splits: Splits,
    roots: np.ndarray,
    feature: np.ndarray,
    value: np.ndarray,
    intervals: SplitIntervals,
    cases: _CaseBlock,
    workspace: _EffectWorkspace,
    mean: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add each tree's mean score to `mean`, and its effects × (1 − q) to `gradient`, by the module's formulas.

    `feature` and `value` have shape (node_count,), `mean` (case_count,) and `gradient` (feature_count, case_count).
    Each inner loop writes a single array, so that it is vectorized. Unsigned indices avoid numba's check for negative
    ones.
    """
    left, right, column, thresholds, missing_left_flags, level_sets, levels = splits
    previous_split, left_mass, interval_offsets, bounds = intervals
    columns, low, high, case_rate, redraw_rate = cases
    passes, factor, node_state, left_fraction, sensitivity = workspace
    case_count = len(mean)
    passes_left = np.empty(case_count)
    buffer = np.empty(case_count)
    for tree in range(len(roots) - 1):
        root = roots[tree]
        for c in range(case_count):
            passes[0, c] = factor[0, c] = node_state[0, c] = 1.0
        for node in range(root, roots[tree + 1]):  # The downward pass.
            if left[node] < 0:
                continue
            offset = np.uint64(node - root)
            previous = np.uint64(previous_split[node] - root)
            left_child = np.uint64(left[node] - root)
            right_child = np.uint64(right[node] - root)
            j = np.uint64(feature[node])
            k = np.uint64(column[node])
            threshold = thresholds[node]
            missing_left = missing_left_flags[node]
            level_set = level_sets[node]
            if level_set < 0:
                for c in range(case_count):
                    passes_left[c] = passes[previous, c] * is_left_of_threshold(columns[k, c], threshold, missing_left)
            else:
                for c in range(case_count):
                    is_left = is_in_level_set(columns[k, c], levels, level_set, missing_left)
                    passes_left[c] = passes[previous, c] * is_left
            # `buffer` first holds the reference mass that goes left and lies outside the case's bin, and then g_left.
            total = left_mass[node]
            for c in range(case_count):
                buffer[c] = total
            for interval in range(interval_offsets[node], interval_offsets[node + 1]):
                start = bounds[interval, 0]
                end = bounds[interval, 1]
                for c in range(case_count):
                    buffer[c] -= max(min(end, high[j, c]) - max(start, low[j, c]), 0.0)
            for c in range(case_count):
                left_factor = case_rate[j, c] * passes_left[c] + redraw_rate * buffer[c]
                buffer[c] = min(max(left_factor, 0.0), factor[previous, c])
            for c in range(case_count):
                inverse = 1 / max(factor[previous, c], MIN_PROBABILITY)
                left_fraction[offset, c] = buffer[c] * inverse
                excess = passes_left[c] - buffer[c] * inverse * passes[previous, c]
                sensitivity[offset, c] = node_state[offset, c] * excess * inverse
            _split_row(passes, previous, passes_left, left_child, right_child)
            _split_row(factor, previous, buffer, left_child, right_child)
            for c in range(case_count):
                buffer[c] = node_state[offset, c] * left_fraction[offset, c]
            _split_row(node_state, offset, buffer, left_child, right_child)
        for node in range(roots[tree + 1] - 1, root - 1, -1):  # The upward pass.
            offset = np.uint64(node - root)
            if left[node] < 0:
                for c in range(case_count):
                    node_state[offset, c] = value[node]
                continue
            left_child = np.uint64(left[node] - root)
            right_child = np.uint64(right[node] - root)
            j = np.uint64(feature[node])
            for c in range(case_count):
                difference = node_state[left_child, c] - node_state[right_child, c]
                gradient[j, c] += sensitivity[offset, c] * difference
                buffer[c] = node_state[right_child, c] + left_fraction[offset, c] * difference
            for c in range(case_count):
                node_state[offset, c] = buffer[c]
        for c in range(case_count):
            mean[c] += node_state[0, c]


@njit(inline="always")
def _split_row(
    table: np.ndarray, source_row: np.uint64, left_values: np.ndarray, left_row: np.uint64, right_row: np.uint64
) -> None:
    """Write `left_values` to `left_row` of `table`, and `source_row` minus them to `right_row`.

    `left_values` is overwritten.
    """
    for c in range(len(left_values)):
        table[left_row, c] = left_values[c]
    for c in range(len(left_values)):
        left_values[c] = table[source_row, c] - left_values[c]
    for c in range(len(left_values)):
        table[right_row, c] = left_values[c]
