"""scikit-learn's meta-estimators that combine several members: stacking, multiclass, AdaBoost, bagging and voting."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.formatting import format_count, join_with_and
from explainers.core.schema import Schema
from explainers.models import sklearn_compat as compat
from explainers.models.encoding import CategorySpec, make_recoder
from explainers.models.families.delegating import delegate_to
from explainers.models.families.sklearn.trees import read_tree
from explainers.models.family import Family, get_module_name, resolve_family
from explainers.models.forest import Forest, adjust_thresholds_for_float32
from explainers.models.members import Member, average_tree_models, convert_additive_member, expand_features, with_final
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.tree_model import REFERENCE_MISMATCH, InBagRecord, TreeModel
from explainers.models.trees.link_functions import SOFTMAX_LINK
from explainers.models.trees.traversal import sum_leaf_weights
from explainers.models.units import PROBABILITY


class Ensemble(Family):
    """Base class for a model that passes its input to its members, which therefore define its categorical columns."""

    @property
    def estimators(self) -> list[Any]:
        """The fitted estimators that receive the model's input. `members` are their families."""
        return self.model.estimators_

    @cached_property
    def members(self) -> list[Family]:
        return [resolve_family(member) for member in self.estimators]

    def resolve_members(self, table: pd.DataFrame) -> list[Family]:
        """Return the members, each with its own categories for `table`; two folds may have seen different levels."""
        return [member.resolve_categories(table) for member in self.members]

    @property
    def relative_tolerance(self) -> float:
        return max(member.relative_tolerance for member in self.members)

    @property
    def sparse_fill_value(self) -> float:
        values = [member.sparse_fill_value for member in self.members]
        return 0.0 if 0 in values else values[0]

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        categories: dict[int, CategorySpec] = {}
        for member in self.members:
            for index, category in member.find_categories(table).items():
                if index not in categories or category.dtype is not None:
                    categories[index] = category
        return categories


class Stacking(Ensemble):
    """`StackingClassifier` and `StackingRegressor`, which are explained as black boxes."""

    model_modules = (compat.STACKING_MODULE,)

    def trees(self, training: TrainingData) -> TreeModel:
        raise UnsupportedModelError("it gives its members' scores to another model")


class MulticlassStrategy(Ensemble):
    """`OneVsRestClassifier` and the other strategies of `sklearn.multiclass`, which are explained as black boxes."""

    model_modules = ("sklearn.multiclass",)

    @property
    def estimators(self) -> list[Any]:
        """Only the first binary estimator, since all are clones of one."""
        return self.model.estimators_[:1]


class AdaBoost(Family):
    """AdaBoost. A classifier's log-odds are a weighted sum of its trees' votes; a regressor is a black box."""

    model_modules = (compat.ADABOOST_MODULE,)

    def trees(self, training: TrainingData) -> TreeModel:
        members = self.model.estimators_
        if not self.classes:
            raise UnsupportedModelError("it takes the median of its members, which is no sum")
        if get_module_name(members[0]) != compat.TREE_MODULE:
            raise UnsupportedModelError("its members are not single trees")
        if len(self.classes) == 1:
            raise UnsupportedModelError
        weights = self.model.estimator_weights_ / self.model.estimator_weights_.sum()
        trees = [
            read_tree(member.tree_, weight * self._vote_matrix[member.tree_.value[:, 0].argmax(axis=1)])
            for member, weight in zip(members, weights)
        ]
        feature_count = len(training.schema)
        model = TreeModel(
            adjust_thresholds_for_float32(Forest.of(trees, offset=np.zeros(len(self.classes)))),
            self.classes,
            PROBABILITY,
            f"scikit-learn {self.name}, {format_count(len(trees), 'tree')}",
            owner=np.arange(feature_count),
            prepare=make_recoder(training.schema, {}),
            link=SOFTMAX_LINK,
            is_boosted=True,
            non_nullable_features=frozenset(range(feature_count)),
            base_population="the rows that each tree was grown on, with the weights that AdaBoost gave them",
        )
        model.forest.fill_internal_values()  # This must follow the validation in `TreeModel`.
        return model

    @property
    def _vote_matrix(self) -> np.ndarray:
        """Entry [c, k] is what a tree of weight 1 that predicts class c adds to the log-odds of class k."""
        other_class_count = len(self.classes) - 1
        votes = np.where(np.eye(other_class_count + 1, dtype=bool), 1, -1 / other_class_count)
        return 2 * votes if other_class_count == 1 else votes / other_class_count


class Bagging(Family):
    """`BaggingClassifier` and `BaggingRegressor`: the mean of members fitted on samples of rows and columns."""

    model_modules = (compat.BAGGING_MODULE,)
    relative_tolerance = delegate_to("_first_member.relative_tolerance")
    sparse_fill_value = delegate_to("_first_member.sparse_fill_value")

    @property
    def _first_member(self) -> Family:
        return resolve_family(self.model.estimators_[0])

    def trees(self, training: TrainingData) -> TreeModel:
        table = training.schema.decode(training.rows)
        pairs = zip(self.model.estimators_, self.model.estimators_features_)
        mean = average_tree_models([self._convert_member(*pair, training, table) for pair in pairs])
        description = f"scikit-learn {self.name}, {format_count(mean.forest.tree_count, 'tree')}"
        mean = replace(mean, classes=self.classes, description=description)
        return replace(mean, find_bag=partial(_reconstruct_bag, self.model, mean, training.rows))

    def _convert_member(
        self, estimator: Any, feature_indices: np.ndarray, training: TrainingData, table: pd.DataFrame
    ) -> TreeModel:
        """Convert `estimator`, which was fitted on the columns `feature_indices`, to a tree model of all features."""
        member = resolve_family(estimator)
        if len(member.classes) != len(self.classes):
            raise UnsupportedModelError("one of its members lacks a class")
        # Features are renamed by position, because one may be sampled twice.
        features = [replace(training.schema[index], name=str(column)) for column, index in enumerate(feature_indices)]
        schema = Schema(tuple(features))
        member_training = TrainingData(schema, training.rows[:, feature_indices], training.weights)
        member = member.resolve_categories(table.iloc[:, feature_indices].set_axis(schema.names, axis=1))
        model = replace(convert_additive_member(member, member_training), find_bag=InBagRecord())
        return expand_features(model, feature_indices, len(training.schema))


def _reconstruct_bag(estimator: Any, model: TreeModel, rows: np.ndarray) -> InBagRecord:
    """Return `estimator`'s in-bag record, provided that routing the reference `rows` reproduces every leaf's cover."""
    forest = model.forest
    if forest.tree_count != len(estimator.estimators_):
        return InBagRecord(unavailable_reason="its members are not single trees")
    if compat.get_training_row_count(estimator) != len(rows):
        return REFERENCE_MISMATCH
    draw_counts = np.array([np.bincount(indices, minlength=len(rows)) for indices in estimator.estimators_samples_])
    if draw_counts.all():
        return InBagRecord(unavailable_reason="every tree was grown on all rows")
    routed_cover = sum_leaf_weights(forest, model.prepare(rows), draw_counts)
    return InBagRecord(draw_counts > 0) if (routed_cover == forest.cover)[forest.is_leaf].all() else REFERENCE_MISMATCH


class Voting(Ensemble):
    """`VotingRegressor` and soft `VotingClassifier`: a weighted mean of the members' scores."""

    model_modules = (compat.VOTING_MODULE,)

    def trees(self, training: TrainingData) -> TreeModel:
        if getattr(self.model, "voting", "soft") == "hard":
            raise UnsupportedModelError("a hard vote gives a class, and no sum of trees")
        members = self.resolve_members(training.schema.decode(training.rows))
        models = [convert_additive_member(member, training) for member in members]
        mean = average_tree_models(models, compat.get_voting_weights(self.model))
        names = join_with_and([member.name for member in members])
        description = f"scikit-learn {self.name} of {names}, {format_count(mean.forest.tree_count, 'tree')}"
        mean = replace(mean, classes=self.classes, description=description)
        if not self.classes:
            return mean
        # Forests often tie, and rounding then decides the predicted class, so the original model must do the scoring.
        mean = replace(mean, unit=PROBABILITY)
        return with_final(mean, self, training, PROBABILITY, [Member(self, mean, training.schema)])
