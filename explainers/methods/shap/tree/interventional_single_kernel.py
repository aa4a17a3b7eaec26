"""Interventional TreeSHAP for one case at a time, by the formula of `interventional_batch_kernel`.

This kernel is used when each case weights the background rows differently, or when a path has too many players for a
pattern. A row is followed only while it fails no player that the case fails. The edge at which the row first fails a
player credits that player with the gains of all leaves below it; likewise for the case and the losses.
"""

import numpy as np

from explainers.methods.shap.tree.interventional_batch_kernel import TreeGame
from explainers.models.trees.traversal import is_in_level_set, is_left_branch, is_left_of_threshold
from explainers.runtime.jit import compile_kernel


@compile_kernel()
def accumulate_single_case(
    game: TreeGame, case: np.ndarray, rows: np.ndarray, weights: np.ndarray, phi: np.ndarray
) -> None:
    """Add to `phi` (player_count,) the SHAP values of `case` against each of `rows`, times its entry in `weights`.

    `case` has shape (column_count,), `rows` (column_count, row_count) and `weights` (row_count,).
    """
    splits, player, mean, height, roots, shapley_weights = game
    left, right, column, thresholds, missing_left_flags, level_sets, levels = splits
    row_count = rows.shape[1]
    depth_count = height[roots].max() + 1

    # These arrays are indexed by depth, and describe the node at that depth and the edge into it.
    path = np.zeros(depth_count, np.int64)
    visited_children = np.zeros(depth_count, np.int64)
    # The rows that newly fail the edge's player if the case passes the edge, and else the rows that pass it.
    row_lists = np.zeros((depth_count, row_count + 1), np.uint32)
    list_sizes = np.zeros(depth_count, np.int64)
    active_list = np.zeros(depth_count, np.int64)  # The depth whose list holds the rows that are still followed.
    entry_total = np.zeros(depth_count)  # The accumulated gain or loss when the edge was entered.
    row_lists[0, :row_count] = np.arange(row_count)
    list_sizes[0] = row_count

    row_fails = np.zeros((len(phi), row_count), np.bool_)
    case_failure_depth = np.zeros(len(phi), np.int64)  # By player; 0 if the case does not fail it.
    row_failures = np.zeros(row_count, np.uint32)  # The formula's a, by row.
    case_failures = 0  # The formula's b.
    gains = np.zeros(row_count)

    for root in roots:
        gains[:] = 0.0
        loss = 0.0
        depth = 0
        path[0] = root
        visited_children[0] = 0
        while height[root]:
            node = path[depth]
            source = active_list[depth]
            if height[node] and visited_children[depth] < 2:  # Descend to the next child.
                to_left = visited_children[depth] == 0
                visited_children[depth] += 1
                child = left[node] if to_left else right[node]
                if height[child] == 0 and mean[child] == 0:
                    continue
                split_player = np.uint32(player[node])
                j = np.uint32(column[node])
                threshold = thresholds[node]
                missing_left = missing_left_flags[node]
                level_set = level_sets[node]
                case_passes = case_failure_depth[split_player] == 0 and is_left_branch(splits, node, case[j]) == to_left
                listed_side = to_left != case_passes
                size = np.uint64(0)
                for i in range(list_sizes[source]):
                    r = row_lists[source, i]
                    if level_set < 0:
                        is_left = is_left_of_threshold(rows[j, r], threshold, missing_left)
                    else:
                        is_left = is_in_level_set(rows[j, r], levels, level_set, missing_left)
                    row_lists[depth + 1, size] = r
                    size += np.uint64((is_left == listed_side) & ~row_fails[split_player, r])
                if size == 0 and not case_passes:
                    continue
                depth += 1
                path[depth] = child
                visited_children[depth] = 0
                list_sizes[depth] = size
                active_list[depth] = source if case_passes else depth
                if case_passes:
                    total = 0.0
                    for i in range(list_sizes[depth]):
                        r = row_lists[depth, i]
                        row_fails[split_player, r] = True
                        row_failures[r] += 1
                        total += gains[r]
                    entry_total[depth] = total
                elif case_failure_depth[split_player] == 0:
                    case_failure_depth[split_player] = depth
                    case_failures += 1
                    entry_total[depth] = loss
                continue

            if height[node] == 0:
                value = mean[node]
                for i in range(list_sizes[source]):
                    r = row_lists[source, i]
                    gains[r] += value * weights[r] * shapley_weights[row_failures[r], case_failures]
                    loss += value * weights[r] * shapley_weights[case_failures, row_failures[r]]
            if depth == 0:
                break
            split_player = np.uint32(player[path[depth - 1]])  # Return to the parent.
            if source != depth:  # The case passed this edge, so the listed rows failed it.
                total = 0.0
                for i in range(list_sizes[depth]):
                    r = row_lists[depth, i]
                    row_fails[split_player, r] = False
                    row_failures[r] -= 1
                    total += gains[r]
                phi[split_player] += total - entry_total[depth]
            elif case_failure_depth[split_player] == depth:
                case_failure_depth[split_player] = 0
                case_failures -= 1
                phi[split_player] -= loss - entry_total[depth]
            depth -= 1
