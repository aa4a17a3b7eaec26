"""Interventional TreeSHAP for a batch of cases, which shares the work of cases that fail the same players.

A case or a background row *fails* a player at a node if a split on that player, on the path to the node, sends it the
other way. Suppose that at a leaf of value v the row fails a players, the case fails b, and no player is failed by both.
Each of the a players then gains v·(a − 1)!·b! / (a + b)!, and each of the b loses v·a!·(b − 1)! / (a + b)!. If a player
is failed by both, the leaf contributes nothing. See Lundberg et al. (2020), "From local explanations to global
understanding with explainable AI for trees".

Each player on the current path has a *slot*, and the players that a case or row fails form a *pattern* with one bit per
slot. A leaf processes only the distinct patterns, and only the pairs of a case and a row pattern that are disjoint.
During the descent, cases and rows without a disjoint partner are pruned.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from explainers.methods.shap.tree.intrinsics import LANE_COUNT, add_scaled, count_bits
from explainers.methods.shap.tree.path_dependent import make_aligned_zeros
from explainers.models.forest import Splits
from explainers.models.trees.traversal import is_in_level_set, is_left_of_threshold
from explainers.runtime.jit import compile_kernel

WORD_BITS = 64  # The bits of a pattern, and so the maximum number of players on one path.
ONE = np.uint64(1)
BYTE_MASK = np.uint64(255)
UNROLL_COUNT = 4
PRUNE_INTERVAL = 2  # Tree levels between two prunings.
MIN_PRUNE_HEIGHT = 2  # A lower subtree has too few leaves to repay the pruning.
HASH_BITS = 14
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2⁶⁴ divided by the golden ratio.
# The eight bits of every byte as floats, so that one vector operation adds to eight slots.
BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").astype(float)


class TreeGame(NamedTuple):
    """The trees as a cooperative game. `player`, `mean` and `height` are by node; see `fill_node_statistics`.

    `shapley_weights[a, b]` is (a − 1)!·b! / (a + b)!, or 0 if a = 0.
    """

    splits: Splits
    player: np.ndarray
    mean: np.ndarray
    height: np.ndarray
    roots: np.ndarray
    shapley_weights: np.ndarray

    @property
    def depth_count(self) -> int:
        """The number of levels in the deepest tree, including the root's."""
        return int(self.height[self.roots].max()) + 1


class PatternState(NamedTuple):
    """The traversal state of one side, cases or background rows. Its *members* are those not yet pruned."""

    columns: np.ndarray  # Shape (column_count, size), where size is at most 65,536.
    size: np.ndarray  # By depth: the number of members.
    list_depth: np.ndarray  # By depth: the row of `members` that lists them.
    members: np.ndarray  # By depth and member: its index in `columns`.
    patterns: np.ndarray  # By depth and member: its pattern.
    values: np.ndarray  # By depth and member: its value in the column that the node splits.
    hash_table: np.ndarray  # By hash of a pattern: the last member with that hash.
    unique_patterns: np.ndarray  # The distinct patterns at the current node.
    pattern_index: np.ndarray  # By member: its index in `unique_patterns`.
    partner_counts: np.ndarray  # By unique pattern: the number of disjoint patterns on the other side.

    @classmethod
    def from_columns(cls, game: TreeGame, columns: np.ndarray) -> "PatternState":
        size = columns.shape[1]
        members = np.empty((game.depth_count, size), np.uint32)
        members[0] = np.arange(size)
        return cls(
            columns,
            size=np.full(game.depth_count, size),
            list_depth=np.zeros(game.depth_count, int),
            members=members,
            patterns=np.zeros(members.shape, np.uint64),
            values=np.empty(members.shape),
            hash_table=np.empty(1 << HASH_BITS, np.uint16),
            unique_patterns=np.empty(size + 1, np.uint64),
            pattern_index=np.empty(size, np.uint32),
            partner_counts=np.empty(size, int),
        )


class PatternWorkspace(NamedTuple):
    """The kernel's buffers that belong to neither side."""

    path: np.ndarray  # By depth: the node.
    visited_children: np.ndarray  # By depth: the number of the node's children that have been entered.
    slot_counts: np.ndarray  # By depth: the number of slots in use above the node.
    slot_by_player: np.ndarray  # −1 for a player that is not on the path.
    slot_totals: np.ndarray  # Values not yet added to `phi`: (slot_count / LANE_COUNT, case_count, LANE_COUNT), flat.
    weights: np.ndarray  # By unique row pattern: the total weight of its rows.
    conflicts: np.ndarray  # By unique row pattern: one bit per case pattern that overlaps it.
    pairs: np.ndarray  # Disjoint pairs, encoded as row pattern index × WORD_BITS + case pattern index.
    losses: np.ndarray  # By unique case pattern: what each player that it fails loses.
    leaf_credits: np.ndarray  # One leaf's values: (unique case patterns, slots), flat.

    @classmethod
    def from_game(cls, game: TreeGame, player_count: int, case_count: int, row_count: int) -> "PatternWorkspace":
        width = math.ceil((len(game.shapley_weights) - 1) / LANE_COUNT) * LANE_COUNT
        return cls(
            path=np.zeros(game.depth_count, int),
            visited_children=np.zeros(game.depth_count, int),
            slot_counts=np.zeros(game.depth_count, int),
            slot_by_player=np.full(player_count, -1),
            slot_totals=make_aligned_zeros(case_count * width),
            weights=np.empty(row_count),
            conflicts=np.empty(row_count, np.uint64),
            pairs=np.empty(row_count * WORD_BITS + UNROLL_COUNT, np.uint32),
            losses=np.zeros(WORD_BITS),
            leaf_credits=make_aligned_zeros(case_count * width),
        )


@njit(inline="always")
def _get_members(state: PatternState, depth: int) -> np.ndarray:
    """Return the indices of the cases or background rows that are not pruned at `depth`."""
    return state.members[state.list_depth[depth], : state.size[depth]]


@njit(inline="always")
def _gather_values(state: PatternState, depth: int, column: int) -> None:
    """Copy the members' values in `column` to `state.values[depth]`."""
    members = _get_members(state, depth)
    for i in range(len(members)):
        state.values[depth, i] = state.columns[column, members[i]]


@njit(inline="always")
def _descend_edge(state: PatternState, depth: int, splits: Splits, node: int, to_left: bool, slot: int) -> None:
    """Fill the patterns at `depth` + 1 for one child of `node`: a member that takes the other branch fails `slot`."""
    count = state.size[depth + 1] = state.size[depth]
    state.list_depth[depth + 1] = state.list_depth[depth]
    values = state.values[depth]
    parent_patterns = state.patterns[depth]
    child_patterns = state.patterns[depth + 1]
    threshold = splits.threshold[node]
    missing_left = splits.missing_left[node]
    level_set = splits.level_set[node]
    if_left = np.uint64(not to_left) << np.uint64(slot)
    if_right = np.uint64(to_left) << np.uint64(slot)
    if level_set < 0:
        for i in range(count):
            is_left = is_left_of_threshold(values[i], threshold, missing_left)
            child_patterns[i] = parent_patterns[i] | (if_left if is_left else if_right)
    else:
        for i in range(count):
            is_left = is_in_level_set(values[i], splits.levels, level_set, missing_left)
            child_patterns[i] = parent_patterns[i] | (if_left if is_left else if_right)


@njit(inline="always")
def _deduplicate_patterns(state: PatternState, depth: int, slot_count: int) -> np.ndarray:
    """Return the distinct patterns at `depth`, and set `state.pattern_index` to each member's index among them.

    Each member writes its index to its pattern's entry in the hash table, and the last writer represents that pattern.
    After a collision a member represents itself; the resulting duplicates cost only time. The loops are branch-free.
    """
    patterns = state.patterns[depth, : state.size[depth]]
    shift = np.uint64(WORD_BITS - HASH_BITS)
    factor = ONE << shift if slot_count <= HASH_BITS else HASH_FACTOR
    for i in range(len(patterns)):
        state.hash_table[(patterns[i] * factor) >> shift] = i
    count = np.uint64(0)
    for i in range(len(patterns) - 1, -1, -1):
        member = np.uint64(i)
        pattern = patterns[member]
        last = np.uint64(state.hash_table[(pattern * factor) >> shift])
        representative = last if patterns[last] == pattern else member
        state.unique_patterns[count] = pattern
        state.pattern_index[member] = count
        state.pattern_index[member] = state.pattern_index[representative]
        count += np.uint64(representative == member)
    return state.unique_patterns[:count]


@njit(inline="always")
def _compact_members(state: PatternState, depth: int) -> None:
    """Remove the members at `depth` whose pattern has no partner."""
    members = _get_members(state, depth)
    size = np.uint64(0)
    for i in range(len(members)):
        state.members[depth, size] = members[i]
        state.patterns[depth, size] = state.patterns[depth, i]
        size += np.uint64(state.partner_counts[state.pattern_index[i]] > 0)
    state.size[depth] = size
    state.list_depth[depth] = depth


@njit(inline="always")
def _prune_unpaired(cases: PatternState, rows: PatternState, depth: int, slot_count: int) -> None:
    """Remove the members whose pattern overlaps every pattern of the other side: no leaf below can use them."""
    case_patterns = _deduplicate_patterns(cases, depth, slot_count)
    row_patterns = _deduplicate_patterns(rows, depth, slot_count)
    for r in range(len(row_patterns)):
        rows.partner_counts[r] = 0
    for k in range(len(case_patterns)):
        pattern = case_patterns[k]
        partner_count = 0
        for r in range(len(row_patterns)):
            is_pair = row_patterns[r] & pattern == 0
            rows.partner_counts[r] += is_pair
            partner_count += is_pair
        cases.partner_counts[k] = partner_count
    _compact_members(cases, depth)
    _compact_members(rows, depth)


@njit(inline="always")
def _list_disjoint_pairs(
    case_patterns: np.ndarray, row_patterns: np.ndarray, slot_count: int, workspace: PatternWorkspace
) -> int:
    """Fill `workspace.pairs` with the disjoint pairs and return their count, for at most WORD_BITS `case_patterns`."""
    conflicts = workspace.conflicts
    for r in range(len(row_patterns)):
        conflicts[r] = 0
    for slot in range(slot_count):
        bit = ONE << np.uint64(slot)
        failing = np.uint64(0)
        for k in range(len(case_patterns)):
            failing |= ((case_patterns[k] >> np.uint64(slot)) & ONE) << np.uint64(k)
        for r in range(len(row_patterns)):
            conflicts[r] |= failing if row_patterns[r] & bit else np.uint64(0)

    all_cases = ~np.uint64(0) >> np.uint64(WORD_BITS - len(case_patterns))
    count = np.uint64(0)
    for r in range(len(row_patterns)):
        partners = all_cases & ~conflicts[r]
        offset = count
        count += count_bits(partners)
        # The loop's end is hard to predict, so write `UNROLL_COUNT` pairs at a time. Later writes replace the surplus.
        while True:
            for k in range(UNROLL_COUNT):
                lowest_bit_index = count_bits(~partners & (partners - ONE))
                workspace.pairs[offset + np.uint64(k)] = np.uint64(r * WORD_BITS) + lowest_bit_index
                partners &= partners - ONE
            offset += np.uint64(UNROLL_COUNT)
            if not partners:
                break
    return int(count)


@njit(inline="always")
def _add_to_slots(totals: np.ndarray, start: int, pattern: np.uint64, width: int, amount: float) -> None:
    """Add `amount` to `totals[start + slot]` for each of the `width` slots whose bit is set in `pattern`."""
    add_scaled(totals, start, BYTE_BITS, np.int64(pattern & BYTE_MASK) * LANE_COUNT, amount)
    for slot in range(LANE_COUNT, width, LANE_COUNT):
        byte = np.int64((pattern >> np.uint64(slot)) & BYTE_MASK)
        add_scaled(totals, start + slot, BYTE_BITS, byte * LANE_COUNT, amount)


@njit(inline="always")
def _compute_leaf_credits(
    case_patterns: np.ndarray,
    row_patterns: np.ndarray,
    slot_count: int,
    width: int,
    shapley_weights: np.ndarray,
    workspace: PatternWorkspace,
) -> None:
    """Fill `workspace.leaf_credits` for a leaf of value 1, with `width` slots for each of `case_patterns`."""
    losses = workspace.losses
    for i in range(len(case_patterns) * width):
        workspace.leaf_credits[i] = 0.0
    for block_start in range(0, len(case_patterns), WORD_BITS):
        block = case_patterns[block_start : block_start + WORD_BITS]
        for i in range(_list_disjoint_pairs(block, row_patterns, slot_count, workspace)):
            r, k = divmod(np.uint64(workspace.pairs[i]), np.uint64(WORD_BITS))
            a = count_bits(row_patterns[r])
            b = count_bits(block[k])
            weight = workspace.weights[r]
            losses[k] += weight * shapley_weights[b, a]
            start = (block_start + int(np.int64(k))) * width
            _add_to_slots(workspace.leaf_credits, start, row_patterns[r], width, weight * shapley_weights[a, b])
        for i in range(len(block)):
            _add_to_slots(workspace.leaf_credits, (block_start + i) * width, block[i], width, -losses[i])
            losses[i] = 0.0


@njit(inline="always")
def _credit_leaf(
    value: float,
    depth: int,
    slot_count: int,
    cases: PatternState,
    rows: PatternState,
    weights: np.ndarray,
    shapley_weights: np.ndarray,
    workspace: PatternWorkspace,
) -> None:
    """Add the gains and losses from a leaf with this `value` at `depth` to `workspace.slot_totals`."""
    row_patterns = _deduplicate_patterns(rows, depth, slot_count)
    for r in range(len(row_patterns)):
        workspace.weights[r] = 0.0
    members = _get_members(rows, depth)
    for i in range(len(members)):
        workspace.weights[rows.pattern_index[i]] += weights[members[i]]

    width = (slot_count + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT
    case_patterns = _deduplicate_patterns(cases, depth, slot_count)
    _compute_leaf_credits(case_patterns, row_patterns, slot_count, width, shapley_weights, workspace)
    members = _get_members(cases, depth)
    for slot in range(0, width, LANE_COUNT):
        start = slot * cases.columns.shape[1]
        for i in range(len(members)):
            credit_start = cases.pattern_index[i] * width + slot
            total_start = start + members[i] * LANE_COUNT
            add_scaled(workspace.slot_totals, total_start, workspace.leaf_credits, credit_start, value)


@njit(inline="always")
def _flush_slot(slot: int, members: np.ndarray, slot_totals: np.ndarray, phi: np.ndarray) -> None:
    """Move the totals of `slot` for the cases in `members` to `phi` (case_count,), the values of the slot's player."""
    start = slot // LANE_COUNT * LANE_COUNT * len(phi) + slot % LANE_COUNT
    for i in range(len(members)):
        offset = np.uint64(start + members[i] * LANE_COUNT)
        phi[members[i]] += slot_totals[offset]
        slot_totals[offset] = 0.0


@compile_kernel(allocates=False, error_model="numpy")
def accumulate_case_batch(
    game: TreeGame,
    cases: PatternState,
    rows: PatternState,
    weights: np.ndarray,
    workspace: PatternWorkspace,
    phi: np.ndarray,
) -> None:
    """Add to `phi` (player_count, case_count) the SHAP values against each row, times its entry in `weights`.

    Each tree is traversed depth first, by the module's formula. No path may have more than WORD_BITS players.
    `weights` has shape (row_count,).
    """
    splits, player, mean, height, roots, shapley_weights = game
    for root in roots:
        depth = 0 if height[root] else -1
        workspace.path[0] = root
        workspace.visited_children[0] = 0
        while depth >= 0:
            node = workspace.path[depth]
            split_player = player[node]
            if workspace.visited_children[depth] == 0:  # The first visit to this node.
                _gather_values(cases, depth, splits.column[node])
                _gather_values(rows, depth, splits.column[node])
                if workspace.slot_by_player[split_player] < 0:
                    workspace.slot_by_player[split_player] = workspace.slot_counts[depth]
            slot = workspace.slot_by_player[split_player]
            if workspace.visited_children[depth] == 2:  # Both children are done, so return to the parent.
                if slot == workspace.slot_counts[depth]:
                    _flush_slot(slot, _get_members(cases, depth), workspace.slot_totals, phi[split_player])
                    workspace.slot_by_player[split_player] = -1
                depth -= 1
                continue

            to_left = workspace.visited_children[depth] == 0
            workspace.visited_children[depth] += 1
            child = splits.left[node] if to_left else splits.right[node]
            if height[child] == 0 and mean[child] == 0:
                continue
            _descend_edge(cases, depth, splits, node, to_left, slot)
            _descend_edge(rows, depth, splits, node, to_left, slot)
            slot_count = max(workspace.slot_counts[depth], slot + 1)
            if height[child] == 0:
                _credit_leaf(mean[child], depth + 1, slot_count, cases, rows, weights, shapley_weights, workspace)
                continue
            if height[child] >= MIN_PRUNE_HEIGHT and depth + 1 - cases.list_depth[depth] >= PRUNE_INTERVAL:
                _prune_unpaired(cases, rows, depth + 1, slot_count)
            if cases.size[depth + 1]:  # Descend, unless every case was pruned.
                depth += 1
                workspace.path[depth] = child
                workspace.visited_children[depth] = 0
                workspace.slot_counts[depth] = slot_count
