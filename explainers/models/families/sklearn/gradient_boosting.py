"""scikit-learn's `GradientBoosting*` and `HistGradientBoosting*` estimators."""

from typing import Any

import numpy as np

from explainers.models import sklearn_compat as compat
from explainers.models.decision_rules import ArgmaxRule, DecisionRule, ThresholdRule
from explainers.models.encoding import make_recoder, unpack_level_sets
from explainers.models.families.boosters.base import build_boosted_model
from explainers.models.families.sklearn.trees import NativeCategoryFamily, read_tree
from explainers.models.family import Family
from explainers.models.forest import Tree, adjust_thresholds_for_float32
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.tree_model import TreeModel
from explainers.models.trees.link_functions import IDENTITY_LINK, LOG_LINK


class GradientBoosting(Family):
    model_modules = (compat.GRADIENT_BOOSTING_MODULE,)

    @property
    def rule(self) -> DecisionRule:
        return ThresholdRule(0.5) if len(self.classes) == 2 else ArgmaxRule()

    def trees(self, training: TrainingData) -> TreeModel:
        if self.model.init not in (None, "zero"):
            raise UnsupportedModelError("it starts from another model")
        feature_count = len(training.schema)
        factor = 2.0 if self.model.loss == "exponential" else 1.0  # The exponential loss uses half log-odds.
        members = self.model.estimators_
        step = self.model.learning_rate * factor
        model = build_boosted_model(
            [read_tree(member.tree_, member.tree_.value[:, 0] * step) for member in members.ravel()],
            list(range(members.shape[1])) * len(members),
            compat.get_initial_prediction(self.model) * factor,
            self.classes,
            f"scikit-learn {self.name}",
            owner=np.arange(feature_count),
            prepare=make_recoder(training.schema, {}),
            non_nullable_features=frozenset(range(feature_count)),
        )
        adjust_thresholds_for_float32(model.forest)
        return model


class HistGradientBoosting(NativeCategoryFamily):
    model_modules = (compat.HIST_GRADIENT_BOOSTING_MODULE,)

    def trees(self, training: TrainingData) -> TreeModel:
        feature_count = len(training.schema)
        numeric = [index for index in range(feature_count) if index not in self.categories]
        columns = np.array([*self.categories, *numeric])  # Its preprocessor puts the categorical columns first.
        rounds = compat.get_hist_predictors(self.model)
        return build_boosted_model(
            [_read_predictors([tree for round_trees in rounds for tree in round_trees], columns)],
            list(range(len(rounds[0]))) * len(rounds),
            compat.get_initial_prediction(self.model),
            self.classes,
            f"scikit-learn {self.name}",
            LOG_LINK if self.model.loss in ("poisson", "gamma") else IDENTITY_LINK,
            owner=np.arange(feature_count),
            prepare=make_recoder(training.schema, self.categories),
        )


def _read_predictors(trees: list[Any], columns: np.ndarray) -> Tree:
    """Concatenate the `TreePredictor` objects `trees`. `columns` maps their column indices to feature indices."""
    nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
    sizes = [len(tree.nodes) for tree in trees]
    is_leaf = nodes["is_leaf"] == 1
    categorical_nodes = np.flatnonzero((nodes["is_categorical"] == 1) & ~is_leaf)
    bitsets = [tree.raw_left_cat_bitsets for tree in trees]
    first_set = np.repeat(np.cumsum([0, *map(len, bitsets[:-1])]), sizes)
    set_indices = (first_set + nodes["bitset_idx"])[categorical_nodes]
    return Tree(
        left=np.where(is_leaf, -1, nodes["left"].astype(int)),
        right=np.where(is_leaf, -1, nodes["right"].astype(int)),
        column=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        cover=nodes["count"],
        value=nodes["value"][:, None],
        missing_left=nodes["missing_go_to_left"],
        level_sets=(categorical_nodes, unpack_level_sets(np.concatenate(bitsets)[set_indices])),
        tree_sizes=sizes,
    )
