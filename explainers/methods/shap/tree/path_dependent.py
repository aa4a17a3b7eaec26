"""Compute path-dependent TreeSHAP values and interactions, in parallel blocks of cases."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from explainers.methods.feature_groups import FeatureGroups
from explainers.methods.shap.tree.oblivious import MAX_OBLIVIOUS_DEPTH, ObliviousShap
from explainers.methods.shap.tree.path_dependent_kernel import (
    PathWorkspace,
    ShapTrees,
    accumulate_tree_shap,
    fill_node_statistics,
)
from explainers.models.tree_model import TreeModel
from explainers.runtime.parallel import map_in_threads, split_into_slices

VECTOR_WIDTH = 8  # Floats per widest SIMD vector. The kernel is slower on partial or unaligned vectors.
MIN_VECTORIZED_CASE_COUNT = 4  # Fewer cases are faster one at a time.
MAX_BLOCK_CASE_COUNT = 256
MAX_BLOCK_FLOAT_COUNT = 1_000_000  # The size of one block's buffers.
MIN_VISITS_PER_THREAD = 400_000  # Nodes × cases.


@dataclass(frozen=True)
class NodeStatistics:
    """The arrays of `fill_node_statistics` for one output of a forest, and its expected value `base`.

    `oblivious` holds look-up tables if the trees allow them.
    """

    cover_fraction: np.ndarray
    mean: np.ndarray
    height: np.ndarray
    base: float
    oblivious: ObliviousShap | None = None

    @classmethod
    def from_model(cls, model: TreeModel, output: int) -> "NodeStatistics":
        forest = model.forest
        splits = forest.splits
        cover_fraction = np.ones(forest.node_count)
        mean = np.empty(forest.node_count)
        height = np.empty(forest.node_count, np.int32)
        value = forest.value[output]
        fill_node_statistics(splits.left, splits.right, forest.roots, forest.cover, value, cover_fraction, mean, height)
        roots = forest.roots[:-1]
        base = forest.offset[output] + mean[roots].sum() / forest.divisor
        quadrature = _get_quadrature_rules(MAX_OBLIVIOUS_DEPTH // 2)
        trees = ShapTrees(splits, model.split_feature, cover_fraction, mean, height, roots, quadrature)
        return cls(cover_fraction, mean, height, base, ObliviousShap.from_forest(forest, trees))


@cache
def _get_quadrature_rules(max_point_count: int) -> np.ndarray:
    """Return `ShapTrees.quadrature` for the Gauss–Legendre rules with up to `max_point_count` points."""
    rules = np.zeros((max_point_count + 1, 2, max_point_count))
    for count in range(1, max_point_count + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, 0, :count] = (points + 1) / 2
        rules[count, 1, :count] = weights / 2
    return rules


def make_aligned_zeros(*shape: int) -> np.ndarray:
    """Return a float array of zeros whose address is a multiple of the SIMD vector size."""
    size = math.prod(shape)
    memory = np.zeros(size + VECTOR_WIDTH)
    start = -memory.ctypes.data // memory.itemsize % VECTOR_WIDTH
    return memory[start : start + size].reshape(shape)


def _symmetrize_interactions(pairs: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Convert the kernel's one-sided interactions `pairs` to symmetric matrices whose rows sum to `phi`."""
    pairs = (pairs + pairs.transpose(1, 0, 2)) / 2
    diagonal = np.arange(len(phi))
    pairs[diagonal, diagonal] = phi - sum(pairs)
    return pairs


def get_node_players(model: TreeModel, groups: FeatureGroups | None) -> np.ndarray:
    """Return the index of the player, a feature or a group, that each node splits."""
    return groups.player_by_feature.astype(np.int32)[model.split_feature] if groups else model.split_feature


def compute_tree_shap(
    model: TreeModel,
    statistics: NodeStatistics,
    rows: np.ndarray,
    interactions: bool = False,
    groups: FeatureGroups | None = None,
) -> np.ndarray:
    """Return the SHAP values (case_count, player_count) of the encoded `rows`, for the output of `statistics`.

    With `interactions`, return the interaction values (case_count, player_count, player_count) instead.
    """
    forest = model.forest
    case_count = len(rows)
    player_count = len(groups.players) if groups else rows.shape[1]
    columns = model.prepare(rows)
    if statistics.oblivious and not interactions and not groups:
        return statistics.oblivious.compute_values(forest.splits, columns, player_count) / forest.divisor
    roots = forest.roots[:-1]
    height = max(int(statistics.height[roots].max()), 1)
    point_count = (min(height, player_count) + 1) // 2
    players = get_node_players(model, groups)
    node_arrays = statistics.cover_fraction, statistics.mean, statistics.height
    trees = ShapTrees(forest.splits, players, *node_arrays, roots, _get_quadrature_rules(point_count))
    floats_per_case = (height + 1) * (3 * point_count + 1)
    paired_count = player_count if interactions else 0
    result = np.empty((case_count, player_count, player_count) if interactions else (case_count, player_count))

    vector_width = max_vector_count = 1
    if case_count >= MIN_VECTORIZED_CASE_COUNT:
        vector_width = VECTOR_WIDTH
        case_limit = MAX_BLOCK_FLOAT_COUNT // (floats_per_case + paired_count * player_count)
        max_vector_count = max(min(MAX_BLOCK_CASE_COUNT, case_limit) // VECTOR_WIDTH, 1)

    def compute_block(vectors: slice) -> None:
        block = slice(vectors.start * vector_width, vectors.stop * vector_width)
        width = block.stop - block.start
        filled_count = len(rows[block])  # The last vector may be padded.
        block_columns = make_aligned_zeros(columns.shape[1], width)
        block_columns[:, :filled_count] = columns[block].T
        phi = make_aligned_zeros(player_count, width)
        pairs = make_aligned_zeros(paired_count, player_count, width)
        workspace = PathWorkspace.from_buffer(make_aligned_zeros(floats_per_case, width), point_count, player_count)
        accumulate_tree_shap(trees, block_columns, workspace, phi, pairs)
        values = _symmetrize_interactions(pairs, phi) if interactions else phi
        result[block] = np.moveaxis(values, -1, 0)[:filled_count] / forest.divisor

    min_vector_count = max(MIN_VISITS_PER_THREAD // (VECTOR_WIDTH * forest.node_count), 1)
    blocks = split_into_slices(math.ceil(case_count / vector_width), max_vector_count, min_vector_count)
    list(map_in_threads(compute_block, blocks, "Computing TreeSHAP"))
    return result
