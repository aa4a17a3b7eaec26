"""Compute exact interventional SHAP values, in which an absent player takes its values from a background row."""

from functools import cache
from itertools import product

import numpy as np

from explainers.methods.feature_groups import FeatureGroups
from explainers.methods.shap.tree import interventional_batch_kernel as batch_kernel
from explainers.methods.shap.tree.interventional_batch_kernel import TreeGame
from explainers.methods.shap.tree.interventional_single_kernel import accumulate_single_case
from explainers.methods.shap.tree.path_dependent import NodeStatistics, get_node_players
from explainers.models.protocol import LinearForm
from explainers.models.tree_model import TreeModel
from explainers.runtime.parallel import map_in_threads, split_into_slices

# The size of one task. The row and node counts determine the order of summation, so they must not depend on the number
# of cases or CPUs.
BLOCK_CASE_COUNT = 2048
BLOCK_ROW_COUNT = 4096
BLOCK_NODE_COUNT = 4000
MAX_SINGLE_TASK_VISITS = 50_000_000  # Cases × rows × nodes per task of the single-case kernel.
PROGRESS_MESSAGE = "Computing interventional SHAP"


@cache
def _get_shapley_weights(max_player_count: int) -> np.ndarray:
    """Return `TreeGame.shapley_weights` for paths with up to `max_player_count` players."""
    from scipy.special import beta

    counts = np.arange(max_player_count + 1)
    weights = np.zeros((max_player_count + 1, max_player_count + 1))
    weights[1:] = beta(counts[1:, None], counts + 1)
    return weights


def _split_into_blocks(item_count: int, block_size: int) -> list[slice]:
    return [slice(start, start + block_size) for start in range(0, item_count, block_size)]


def _transpose_contiguous(columns: np.ndarray) -> np.ndarray:
    return np.array(columns.T, float, order="C")


def compute_linear_interventional(
    linear: LinearForm,
    background: np.ndarray,
    groups: FeatureGroups | None,
    cases: np.ndarray,
    output: int,
    weights: np.ndarray,
) -> np.ndarray:
    """Return a linear model's values (case_count, player_count) for the encoded `cases` and class index `output`.

    They are the sum of the values against each `background` row, times `weights` (case_count, background_row_count).
    """
    terms = linear.compute_terms(background, output)
    origin = terms[0]  # Subtracting it gives a constant term a value of exactly 0.
    changes = (linear.compute_terms(cases, output) - origin) * weights.sum(axis=1, keepdims=True)
    changes -= np.einsum("cr,rf->cf", weights, terms - origin)
    return groups.sum_by_player(changes) if groups else changes


class InterventionalExplainer:
    """Computes the interventional values of a tree `model` against the encoded `background` rows."""

    def __init__(self, model: TreeModel, background: np.ndarray, groups: FeatureGroups | None) -> None:
        self.model = model
        self.player_count = len(groups.players) if groups else background.shape[1]
        self.player_by_node = get_node_players(model, groups)
        self.row_blocks = _split_into_blocks(len(background), BLOCK_ROW_COUNT)
        self.background_blocks = [_transpose_contiguous(model.prepare(background[block])) for block in self.row_blocks]

    def compute_values(self, statistics: NodeStatistics, cases: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the values (case_count, player_count) of the encoded `cases`, for the output of `statistics`.

        They are the sum of the values against each background row, times `weights`, which has shape
        (background_row_count,) or (case_count, background_row_count).
        """
        forest = self.model.forest
        roots = forest.roots[:-1]
        max_path_players = min(max(int(statistics.height[roots].max()), 1), self.player_count)
        shapley_weights = _get_shapley_weights(max_path_players)
        game = TreeGame(forest.splits, self.player_by_node, statistics.mean, statistics.height, roots, shapley_weights)
        columns = self.model.prepare(cases)
        if weights.ndim == 1 and max_path_players <= batch_kernel.WORD_BITS:
            return self._compute_batched(game, columns, weights) / forest.divisor
        case_weights = np.broadcast_to(weights, (len(cases), weights.shape[-1]))
        return self._compute_per_case(game, columns, case_weights) / forest.divisor

    def _split_game(self, game: TreeGame) -> list[TreeGame]:
        """Split `game` into games on consecutive trees, with about `BLOCK_NODE_COUNT` nodes each."""
        forest = self.model.forest
        tree_count = max(BLOCK_NODE_COUNT * forest.tree_count // forest.node_count, 1)
        return [game._replace(roots=game.roots[block]) for block in _split_into_blocks(forest.tree_count, tree_count)]

    def _compute_batched(self, game: TreeGame, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Run the batch kernel, for `weights` that all cases share. `columns` is (case_count, column_count)."""
        case_blocks = _split_into_blocks(len(columns), BLOCK_CASE_COUNT)
        cases = [_transpose_contiguous(columns[block]) for block in case_blocks]
        tasks = list(product(range(len(cases)), range(len(self.background_blocks)), self._split_game(game)))

        def run_task(task: tuple[int, int, TreeGame]) -> np.ndarray:
            case_block, row_block, subgame = task
            phi = np.zeros((self.player_count, cases[case_block].shape[1]))
            block_weights = np.array(weights[self.row_blocks[row_block]])
            workspace = batch_kernel.PatternWorkspace.from_game(subgame, *phi.shape, len(block_weights))
            case_state = batch_kernel.PatternState.from_columns(subgame, cases[case_block])
            row_state = batch_kernel.PatternState.from_columns(subgame, self.background_blocks[row_block])
            batch_kernel.accumulate_case_batch(subgame, case_state, row_state, block_weights, workspace, phi)
            return phi

        total = np.zeros((len(columns), self.player_count))
        for (case_block, _, _), phi in zip(tasks, map_in_threads(run_task, tasks, PROGRESS_MESSAGE), strict=True):
            total[case_blocks[case_block]] += phi.T
        return total

    def _compute_per_case(self, game: TreeGame, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Run the single-case kernel, for `weights` of shape (case_count, background_row_count)."""
        cases = np.array(columns, float, order="C")
        max_case_count = max(MAX_SINGLE_TASK_VISITS // (self.background_blocks[0].shape[1] * BLOCK_NODE_COUNT), 1)
        case_blocks = split_into_slices(len(cases), max_case_count)
        tasks = list(product(case_blocks, range(len(self.background_blocks)), self._split_game(game)))

        def run_task(task: tuple[slice, int, TreeGame]) -> np.ndarray:
            block, row_block, subgame = task
            block_weights = np.array(weights[block, self.row_blocks[row_block]], order="C")
            phi = np.zeros((len(block_weights), self.player_count))
            for i, case in enumerate(cases[block]):
                accumulate_single_case(subgame, case, self.background_blocks[row_block], block_weights[i], phi[i])
            return phi

        total = np.zeros((len(cases), self.player_count))
        for (block, _, _), phi in zip(tasks, map_in_threads(run_task, tasks, PROGRESS_MESSAGE), strict=True):
            total[block] += phi
        return total
