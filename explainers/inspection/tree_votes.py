"""Inspect one case in the individual trees of a model: every tree's output, and the decision path in one tree."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.methods.lime.conditions import format_interval
from explainers.methods.request import Request
from explainers.models.protocol import require_trees
from explainers.models.tree_model import TreeModel
from explainers.models.trees.traversal import iterate_leaf_indices
from explainers.studies.study import Study


class _RoutedCase(NamedTuple):
    """An encoded `row`, its leaf in each tree, and the value of every node for the explained class."""

    model: TreeModel
    row: np.ndarray
    leaf_indices: np.ndarray
    node_values: np.ndarray


def _route_case(study: Study, case: object, label: object) -> _RoutedCase:
    model = require_trees(study.model, "Single trees need")
    selection = study.select([case])
    leaf_indices = np.concatenate(list(iterate_leaf_indices(model.forest, model.prepare(selection.rows))))
    output = Request(study, selection, label).outputs()[0]
    return _RoutedCase(model, selection.rows[0], leaf_indices, model.forest.value[output])


def tree_votes(study: Study, case: object, *, label: object = None) -> pd.Series:
    """Return the value of the leaf that a case reaches in each tree.

    Parameters
    ----------
    study : Study
        The model and its data.
    case : object
        The id of the case.
    label : object, optional
        The class whose value is returned, as in `explain_lime`.

    Returns
    -------
    pandas.Series
        The leaf values by tree number, from 1. The unit is that of the trees' raw output, such as log-odds for a
        boosted classifier.

    Raises
    ------
    InputError
        If the model has no trees, or `case` or `label` does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> votes = ex.tree_votes(ex.load_study("iris"), "5", label="setosa")
    >>> round(float(votes.mean()), 1)
    1.0
    """
    routed = _route_case(study, case, label)
    numbers = pd.RangeIndex(1, len(routed.leaf_indices) + 1, name="tree")
    return pd.Series(routed.node_values[routed.leaf_indices], numbers, name="vote")


def tree_path(study: Study, case: object, tree: int, *, label: object = None) -> pd.DataFrame:
    """Return the decision path of a case through one tree.

    Parameters
    ----------
    study : Study
        The model and its data.
    case : object
        The id of the case.
    tree : int
        The number of the tree, from 1.
    label : object, optional
        The class whose node values are returned, as in `explain_lime`.

    Returns
    -------
    pandas.DataFrame
        One row per node, from the root to the leaf. The columns are the split's `feature`, the `condition` that the
        case satisfies, the node's `value` as in `tree_votes`, and its `cover`: the weight of the rows that reach it.

    Raises
    ------
    InputError
        If the model has no trees, or `case`, `tree` or `label` does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> path = ex.tree_path(ex.load_study("iris"), "5", tree=1)
    >>> list(path.columns), path["condition"][0]
    (['feature', 'condition', 'value', 'cover'], 'All rows')
    """
    routed = _route_case(study, case, label)
    forest = routed.model.forest
    if tree not in range(1, forest.tree_count + 1):
        raise InputError(f"tree must be from 1 to {forest.tree_count}; got {tree}.")
    root = forest.roots[tree - 1]
    node = int(routed.leaf_indices[tree - 1])
    steps = []
    while node != root:
        parent = int(forest.parent[node])
        feature_index = routed.model.split_feature[parent]
        feature = study.schema[feature_index]
        lower, upper = _get_branch_bounds(routed.model, parent, node)
        condition = format_interval(feature, lower, upper, routed.row[feature_index], feature.title)
        steps.append((feature.name, condition, routed.node_values[node], forest.cover[node]))
        node = parent
    steps.append(("", "All rows", routed.node_values[root], forest.cover[root]))
    return pd.DataFrame(steps[::-1], columns=["feature", "condition", "value", "cover"])


def _get_branch_bounds(model: TreeModel, parent: int, child: int) -> tuple[float, float]:
    """Return the interval (lower, upper] of the feature values routed from the node `parent` to `child`.

    Both bounds are NaN if the split has no finite threshold in the feature's own units.
    """
    splits = model.forest.splits
    threshold = splits.threshold[parent]
    if model.recoder is None or not np.isfinite(threshold):  # A pipeline's thresholds are in transformed units.
        return np.nan, np.nan
    return (-np.inf, threshold) if splits.left[parent] == child else (threshold, np.inf)
