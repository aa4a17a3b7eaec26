"""Path-dependent TreeSHAP by Gauss–Legendre quadrature, vectorized over cases.

The values are those of Lundberg et al. (2020), "From local explanations to global understanding with explainable AI for
trees". Along a path, feature j has z, the product of the cover fractions of its splits, and o, which is 1 if the case
follows all those splits and else 0. With g = z + (o − z)·t and h = (o − z) / g, a leaf of value v adds v·∫₀¹ h_i·Π_j
g_j dt to feature i. The integrand is a polynomial, so the quadrature is exact.

Each edge multiplies Π g by a ratio, and the two ratios at a split sum to 1. If o = 1 for the split's feature, the child
that the case does not take (the *cold* child) has the ratio s·z·(1 − t) / g, where s is its cover fraction. If o = 0,
each child's ratio is its cover fraction. The descent computes P = Π g at each node. The ascent computes U, the mean of
the leaves below a node, weighted by those ratios. A split adds ∫ P·s·z / g² · (U_taken − U_cold) dt to its feature;
along a path, these terms sum to the leaf's. Multiplying the integrand by another feature's h gives their interaction.
"""

from typing import NamedTuple

import numpy as np

from explainers.models.forest import Splits
from explainers.models.trees.traversal import is_in_level_set, is_left_of_threshold
from explainers.runtime.jit import compile_kernel, inline_kernel


@compile_kernel(allocates=False)
def fill_node_statistics(
    left: np.ndarray,
    right: np.ndarray,
    roots: np.ndarray,
    cover: np.ndarray,
    value: np.ndarray,
    cover_fraction: np.ndarray,
    mean: np.ndarray,
    height: np.ndarray,
) -> None:
    """Fill each node's `cover_fraction` of its parent, the cover-weighted `mean` of its leaves, and its `height`.

    All arrays but `roots` have shape (node_count,), and children must follow their parents. A subtree whose leaves are
    all equal gets height 0, so that the kernels treat it as a leaf. A root's `cover_fraction` is not written.
    """
    for node in range(roots[-1] - 1, -1, -1):
        left_child = left[node]
        right_child = right[node]
        if left_child < 0:
            mean[node] = value[node]
            height[node] = 0
            continue
        total_cover = cover[left_child] + cover[right_child]
        cover_fraction[left_child] = cover[left_child] / total_cover if total_cover > 0 else 0.5
        cover_fraction[right_child] = cover[right_child] / total_cover if total_cover > 0 else 0.5
        is_constant = height[left_child] == 0 and height[right_child] == 0 and mean[left_child] == mean[right_child]
        weighted_mean = cover_fraction[left_child] * mean[left_child] + cover_fraction[right_child] * mean[right_child]
        mean[node] = mean[left_child] if is_constant else weighted_mean
        height[node] = 0 if is_constant else 1 + max(height[left_child], height[right_child])


class ShapTrees(NamedTuple):
    """The kernel's view of a forest: the player `feature` and the statistics of each node, and each tree's root.

    `quadrature[n, 0]` and `quadrature[n, 1]` are the points and the weights of the n-point rule on (0, 1).
    """

    splits: Splits
    feature: np.ndarray
    cover_fraction: np.ndarray
    mean: np.ndarray
    height: np.ndarray
    roots: np.ndarray
    quadrature: np.ndarray


class PathWorkspace(NamedTuple):
    """The kernel's stack, indexed first by depth. A root has depth 1, and depth 0 means "no split yet"."""

    product: np.ndarray  # By depth, point and case: P × the point's weight. The ascent overwrites it with the term.
    subtree_mean: np.ndarray  # By 2·depth (left child) or 2·depth + 1 (right child), point and case: U.
    direction: np.ndarray  # By depth and case: −1 for left, 1 for right, or 0 if o = 0 before this split.
    path: np.ndarray  # The node.
    side: np.ndarray  # The edge that the traversal last took out of the node: −1, 1, or 0 for none yet.
    z: np.ndarray  # z of the node's feature, including that edge.
    inverse: np.ndarray  # By depth and point: 1 / g before the split, for o = 1.
    previous_depth: np.ndarray  # The depth of the previous split on the node's feature.
    depth_by_feature: np.ndarray  # By feature: the depth of the latest split on it.

    @classmethod
    def from_buffer(cls, buffer: np.ndarray, point_count: int, feature_count: int) -> "PathWorkspace":
        """Create a workspace of views into `buffer`, of shape (depth_count × (3·point_count + 1), case_count)."""
        case_count = buffer.shape[1]
        depth_count = len(buffer) // (3 * point_count + 1)
        product_size = depth_count * point_count
        return cls(
            product=buffer[:product_size].reshape(depth_count, point_count, case_count),
            subtree_mean=buffer[product_size:-depth_count].reshape(2 * depth_count, point_count, case_count),
            direction=buffer[-depth_count:],
            path=np.zeros(depth_count, np.uint32),
            side=np.ones(depth_count),
            z=np.ones(depth_count),
            inverse=np.ones((depth_count, point_count)),
            previous_depth=np.zeros(depth_count, np.uint32),
            depth_by_feature=np.zeros(feature_count, np.uint32),
        )


def accumulate_tree_shap(
    trees: ShapTrees, columns: np.ndarray, workspace: PathWorkspace, phi: np.ndarray, interactions: np.ndarray
) -> None:
    """Add the trees' SHAP values to `phi` (feature_count, case_count), for `columns` (column_count, case_count).

    `interactions` has shape (feature_count, feature_count, case_count), or length 0 to skip them. Entry [i, j] receives
    the terms of the splits on i that lie below a split on j.
    """
    case_count = phi.shape[1]
    _run_tree_shap(trees, columns, workspace, phi, interactions, case_count if case_count > 1 else None)


@inline_kernel
def _select_by_direction(direction: float, if_left: float, if_right: float, if_failed: float) -> float:
    """Return `if_left` for a negative `direction`, `if_right` for a positive one, and `if_failed` for 0 (o = 0)."""
    return if_left if direction < 0 else if_right if direction > 0 else if_failed


@compile_kernel(allocates=False, error_model="numpy")
def _run_tree_shap(
    trees: ShapTrees,
    columns: np.ndarray,
    workspace: PathWorkspace,
    phi: np.ndarray,
    interactions: np.ndarray,
    batch_size: int | None,
) -> None:
    """The kernel of `accumulate_tree_shap`: an iterative depth-first traversal with the module's formulas.

    `batch_size` is the case count, or None for one case, which compiles a specialization without the loops over cases.
    The index `c` is a case, `q` a quadrature point, `d` the depth and `f` the node's feature. Unsigned indices avoid
    numba's check for negative ones.
    """
    splits, feature, cover_fraction, mean, height, roots, quadrature = trees
    left, right, column, thresholds, missing_left_flags, level_sets, levels = splits
    product, subtree_mean, direction, path, side, z, inverse, previous_depth, depth_by_feature = workspace
    case_count = 1 if batch_size is None else batch_size
    for c in range(case_count):
        direction[0, c] = 1.0

    for root in roots:
        point_count = (min(height[root], len(phi)) + 1) // 2
        t = quadrature[point_count, 0]
        for q in range(point_count):
            for c in range(case_count):
                product[1, q, c] = quadrature[point_count, 1, q]
        depth = int(height[root] > 0)
        path[1] = root
        side[1] = 0.0
        while depth:
            d = np.uint32(depth)
            node = path[d]
            f = np.uint32(feature[node])
            left_child = np.uint32(left[node])
            right_child = np.uint32(right[node])
            if side[d] == 0:  # The first visit to this node: route the cases.
                b = previous_depth[d] = depth_by_feature[f]
                depth_by_feature[f] = d
                followed = side[b]
                j = np.uint32(column[node])
                threshold = thresholds[node]
                missing_left = missing_left_flags[node]
                level_set = level_sets[node]
                if level_set < 0:
                    for c in range(case_count):
                        is_left = is_left_of_threshold(columns[j, c], threshold, missing_left)
                        direction[d, c] = (1.0 - 2 * is_left) * (direction[b, c] == followed)
                else:
                    for c in range(case_count):
                        is_left = is_in_level_set(columns[j, c], levels, level_set, missing_left)
                        direction[d, c] = (1.0 - 2 * is_left) * (direction[b, c] == followed)
                for q in range(point_count):
                    inverse[d, q] = 1 / (z[b] + (1 - z[b]) * t[q])
            path_cover = z[previous_depth[d]]
            if side[d] == 0 and height[left_child]:
                next_side = -1.0
            elif side[d] <= 0 and height[right_child]:
                next_side = 1.0
            else:
                next_side = 0.0
            if next_side:  # Descend to an internal child, and compute its P.
                child = left_child if next_side < 0 else right_child
                other = right_child if next_side < 0 else left_child
                child_cover = cover_fraction[child]
                other_cover = cover_fraction[other]
                for q in range(point_count):
                    cold = path_cover * (1 - t[q]) * inverse[d, q]  # The cold child's ratio, divided by s.
                    for c in range(case_count):
                        agreement = direction[d, c] * next_side  # Positive if the case takes this child.
                        ratio = _select_by_direction(agreement, cold * child_cover, 1 - cold * other_cover, child_cover)
                        product[d + 1, q, c] = product[d, q, c] * ratio
                side[d] = next_side
                z[d] = path_cover * child_cover
                depth += 1
                path[d + 1] = child
                side[d + 1] = 0.0
                continue
            depth -= 1  # Ascend: compute this node's U, and add its term to `phi`.
            depth_by_feature[f] = previous_depth[d]
            slot = np.uint32(2 * depth + (side[np.uint32(depth)] > 0))
            is_left_leaf = height[left_child] == 0
            left_mean = mean[left_child]
            left_cover = cover_fraction[left_child]
            is_right_leaf = height[right_child] == 0
            right_mean = mean[right_child]
            right_cover = cover_fraction[right_child]
            for q in range(point_count):
                cold = path_cover * (1 - t[q]) * inverse[d, q]
                gain = path_cover * inverse[d, q] * inverse[d, q]
                for c in range(case_count):
                    left_u = subtree_mean[2 * d, q, c]
                    right_u = subtree_mean[2 * d + 1, q, c]
                    left_u = left_mean if is_left_leaf else left_u
                    right_u = right_mean if is_right_leaf else right_u
                    branch = direction[d, c]
                    ratio = _select_by_direction(branch, cold * right_cover, 1 - cold * left_cover, right_cover)
                    subtree_mean[slot, q, c] = left_u + ratio * (right_u - left_u)
                    # Load the direction again: with `branch` here, the compiled kernel is almost 3 times slower.
                    scale = _select_by_direction(direction[d, c], -gain * right_cover, gain * left_cover, 0.0)
                    product[d, q, c] *= (right_u - left_u) * scale
                    phi[f, c] += product[d, q, c]
            # Multiply the term by h of each other feature on the path, taken at the depth `a` of its latest split.
            for a in range(1, d if len(interactions) else 0):
                other = feature[path[a]]
                if other != f and depth_by_feature[other] == a:
                    for q in range(point_count):
                        passed = (1 - z[a]) / (z[a] + (1 - z[a]) * t[q])
                        failed = 1 / (t[q] - 1)
                        followed = side[a]
                        for c in range(case_count):
                            h = passed if direction[a, c] == followed else failed
                            interactions[f, other, c] += product[d, q, c] * h
