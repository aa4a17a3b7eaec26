"""For each split of a forest, find the values of its feature that pass all earlier splits on it and go left.

These values form intervals of cumulative probability in the feature's `EmpiricalDistribution`. There is usually one per
split, but missing values, levels and pipeline transforms can produce several.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from explainers.methods.lime.marginals import EmpiricalDistribution, get_distributions
from explainers.models.forest import Splits
from explainers.models.tree_model import TreeModel
from explainers.models.trees.traversal import is_left_branch
from explainers.runtime.jit import compile_kernel, inline_kernel
from explainers.runtime.parallel import map_in_threads, split_into_slices
from explainers.studies.study import Study

MAX_CELL_COUNT = 4_000_000  # Rows × columns that a pipeline transforms at once.
MAX_TREES_PER_TASK = 64


class SplitIntervals(NamedTuple):
    """The intervals of every internal node. All arrays but `bounds` are indexed by node.

    Only numeric features have `bounds`: a category's bin is a single level, which passes whenever the case does.
    """

    previous_split: np.ndarray  # The nearest ancestor-or-self whose parent splits the same feature; else the root.
    left_mass: np.ndarray  # The total probability of the node's intervals.
    interval_offsets: np.ndarray  # Node i owns bounds[interval_offsets[i] : interval_offsets[i + 1]].
    bounds: np.ndarray  # Shape (interval_count, 2): start and end.


class _ValueTables(NamedTuple):
    """Three ragged arrays for the kernel, each concatenated and followed by the offsets of its parts."""

    cumulative: np.ndarray  # By feature: `EmpiricalDistribution.cumulative`.
    cumulative_offsets: np.ndarray
    column_values: np.ndarray  # By forest column: its value for each distinct value of its feature.
    value_offsets: np.ndarray
    segment_stops: np.ndarray  # By forest column: see `_find_monotonic_segments`.
    segment_offsets: np.ndarray
    numeric_mask: np.ndarray  # By feature.


def get_split_intervals(study: Study, model: TreeModel) -> SplitIntervals:
    """Return the intervals of every split in `model`, the trees of `study`, from the study's cache."""
    arrays = study.cached("split intervals", compute=lambda: _compute_split_intervals(study, model)._asdict())
    return SplitIntervals(**arrays)


def _compute_split_intervals(study: Study, model: TreeModel) -> SplitIntervals:
    forest = model.forest
    tables = _make_value_tables(study, model)
    parent = forest.parent
    feature = model.split_feature
    previous_split = np.zeros(forest.node_count, np.int32)
    left_mass = np.zeros(forest.node_count)
    counts = np.zeros(forest.node_count, np.int32)

    def trace_trees(trees: slice) -> np.ndarray:
        roots = forest.roots[trees.start : trees.stop + 1]
        return _trace_intervals(forest.splits, roots, parent, feature, tables, previous_split, left_mass, counts)

    blocks = split_into_slices(forest.tree_count, MAX_TREES_PER_TASK)
    bounds = np.concatenate(list(map_in_threads(trace_trees, blocks, "Following the splits")))
    return SplitIntervals(previous_split, left_mass, np.r_[0, np.cumsum(counts)].astype(np.int32), bounds)


def _make_value_tables(study: Study, model: TreeModel) -> _ValueTables:
    distributions = get_distributions(study)
    splits = model.forest.splits
    column_values = _transform_distinct_values(distributions, model)
    has_level_sets = np.isin(np.arange(len(column_values)), splits.column[splits.level_set >= 0])
    segment_stops = list(map(_find_monotonic_segments, column_values, has_level_sets))
    cumulative = [distribution.cumulative for distribution in distributions]
    numeric_mask = np.array([feature.levels is None for feature in study.schema])
    ragged_arrays = map(_concatenate_with_offsets, (cumulative, column_values, segment_stops))
    return _ValueTables._make([*chain.from_iterable(ragged_arrays), numeric_mask])


def _concatenate_with_offsets(arrays: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated `arrays`, and the start index of each followed by the total length."""
    return np.concatenate(arrays), np.cumsum([0, *map(len, arrays)])


def _transform_distinct_values(distributions: list[EmpiricalDistribution], model: TreeModel) -> list[np.ndarray]:
    """Return, for each column of the forest, its value at each distinct value of the feature that it derives from."""
    sizes = np.array([len(distribution.values) for distribution in distributions])
    chunk_size = max(MAX_CELL_COUNT // max(len(model.owner), len(sizes)), 1)
    chunks_by_column: list[list[np.ndarray]] = [[] for _ in model.owner]
    for start in range(0, sizes.max(), chunk_size):
        indices = np.arange(start, min(start + chunk_size, sizes.max()))
        rows = np.array([distribution.values.take(indices, mode="clip") for distribution in distributions]).T
        for chunks, transformed, size in zip(chunks_by_column, model.prepare(rows).T, sizes[model.owner]):
            chunks.append(transformed[: max(size - start, 0)].astype(float))
    return [np.concatenate(chunks) for chunks in chunks_by_column]


def _find_monotonic_segments(column: np.ndarray, is_unordered: bool) -> np.ndarray:
    """Return the stop indices of the monotonic segments of `column`. A split divides each segment at most once.

    If `is_unordered`, every change of value starts a new segment.
    """
    steps = np.sign(np.diff(column))  # NaN beside a missing value, which therefore always starts a new segment.
    change_indices = np.flatnonzero(steps)
    directions = steps[change_indices]
    reversal_mask = is_unordered | (directions != np.r_[directions[:1], directions[:-1]])
    return np.r_[change_indices[reversal_mask] + 1, len(column)]


@inline_kernel
def _find_direction_change(splits: Splits, node: int, column_values: np.ndarray, start: int, stop: int) -> int:
    """Return the first index in the monotonic range [`start`, `stop`) that takes the other branch at `node`.

    The search is binary, and returns `stop` if all `column_values` in the range take the same branch.
    """
    is_left = is_left_branch(splits, node, column_values[start])
    if is_left_branch(splits, node, column_values[stop - 1]) == is_left:
        return stop
    while start + 1 < stop:
        middle = (start + stop) // 2
        if is_left_branch(splits, node, column_values[middle]) == is_left:
            start = middle
        else:
            stop = middle
    return stop


@compile_kernel()
def _trace_intervals(
    splits: Splits,
    roots: np.ndarray,
    parent: np.ndarray,
    feature: np.ndarray,
    tables: _ValueTables,
    previous_split: np.ndarray,
    left_mass: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Fill `previous_split`, `left_mass` and the interval `counts` for the trees in `roots`, and return their bounds.

    These arrays, `parent` and `feature` have shape (node_count,), and the result (interval_count, 2). Each node divides
    the index ranges of distinct values that reach it from the previous split on its feature.
    """
    # An empty comprehension tells numba the element type.
    bounds = [0.0 for _ in range(0)]
    for tree in range(len(roots) - 1):
        root = roots[tree]
        # (start, stop, is_left) for the nodes in order, delimited by `range_offsets`.
        ranges = [(0, 0, True) for _ in range(0)]
        range_offsets = np.zeros(roots[tree + 1] - root + 1, np.int64)
        for node in range(root, roots[tree + 1]):
            if splits.left[node] >= 0:
                j = feature[node]
                column = splits.column[node]
                cumulative = tables.cumulative[tables.cumulative_offsets[j] : tables.cumulative_offsets[j + 1]]
                column_values = tables.column_values[tables.value_offsets[column] : tables.value_offsets[column + 1]]
                stops = tables.segment_stops[tables.segment_offsets[column] : tables.segment_offsets[column + 1]]
                entry = node
                while entry != root and feature[parent[entry]] != j:
                    entry = parent[entry]
                previous_split[node] = entry

                ancestor = parent[entry] - root
                segment = 0
                for i in range(1) if entry == root else range(range_offsets[ancestor], range_offsets[ancestor + 1]):
                    start, stop, went_left = (0, len(column_values), True) if entry == root else ranges[i]
                    if entry != root and went_left != (splits.left[parent[entry]] == entry):
                        continue
                    while start < stop:
                        while stops[segment] <= start:
                            segment += 1
                        limit = min(stop, stops[segment])
                        end = _find_direction_change(splits, node, column_values, np.int64(start), limit)
                        is_left = is_left_branch(splits, node, column_values[start])
                        ranges.append((start, end, is_left))
                        if is_left:
                            left_mass[node] += cumulative[end] - cumulative[start]
                        if is_left and tables.numeric_mask[j]:
                            bounds.append(cumulative[start])
                            bounds.append(cumulative[end])
                            counts[node] += 1
                        start = end
            range_offsets[node - root + 1] = len(ranges)
    return np.array(bounds).reshape(-1, 2)
