"""Convert a regression tree to conditions in text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from explainers.core.schema import Feature
from explainers.methods.lime.conditions import format_interval
from explainers.methods.lime.regression_tree import RegressionNode, RegressionTree


def format_split_conditions(
    feature: Feature, threshold: float, name: str, other_values: Sequence[float]
) -> tuple[str, str]:
    """Return "name ≤ threshold" and "name > threshold", with enough digits to distinguish it from `other_values`."""
    feature = feature.distinguish_values([threshold, *other_values])
    left_condition = format_interval(feature, -np.inf, threshold, None, name)
    return left_condition, format_interval(feature, threshold, np.inf, None, name)


@dataclass(frozen=True)
class RuleNode:
    """A node with the `condition` that leads to it from its `parent` (−1 for the root), and its mean score `value`."""

    parent: int
    condition: str
    value: float
    weight_fraction: float
    is_leaf: bool


@dataclass(frozen=True)
class RuleTree:
    """A regression tree with a condition on each edge."""

    nodes: list[RuleNode]
    path: tuple[int, ...] = ()  # The node indices on one case's path, if it is highlighted.

    @classmethod
    def from_tree(
        cls,
        tree: RegressionTree,
        describe_split: Callable[[RegressionNode], tuple[str, str]],
        path: tuple[int, ...] = (),
    ) -> "RuleTree":
        """Convert `tree`. `describe_split` returns the conditions of a node's left and right child."""
        parents = {0: -1}
        conditions = {0: ""}
        for index in tree.split_order:
            node = tree.nodes[index]
            for child, condition in enumerate(describe_split(node), node.left):
                parents[child] = index
                conditions[child] = condition
        rule_nodes = [
            RuleNode(parents[i], conditions[i], float(node.value[0]), node.weight_fraction, is_leaf=node.left < 0)
            for i, node in enumerate(tree.nodes)
        ]
        return cls(rule_nodes, path)

    def get_path_conditions(self, node_index: int) -> list[str]:
        """Return the conditions on the path from the root to the node `node_index`."""
        node = self.nodes[node_index]
        return [] if node.parent < 0 else [*self.get_path_conditions(node.parent), node.condition]
