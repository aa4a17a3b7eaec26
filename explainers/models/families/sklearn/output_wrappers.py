"""scikit-learn's meta-estimators that post-process a model's output: calibration, thresholds and target transforms."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from explainers.models import sklearn_compat as compat
from explainers.models.decision_rules import DecisionRule, ThresholdRule
from explainers.models.families.delegating import EstimatorWrapper
from explainers.models.families.sklearn.ensembles import Ensemble
from explainers.models.family import Family, get_module_name
from explainers.models.linear import LinearTerms
from explainers.models.members import Member, average_linear_terms, average_tree_models, with_final
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.tree_model import TreeModel
from explainers.models.units import LOG_PREDICTION, TRANSFORMED_PREDICTION, format_uncalibrated_unit


class CalibratedClassifier(Ensemble):
    """`CalibratedClassifierCV`, explained by the mean output of its folds' classifiers before calibration."""

    model_modules = ("sklearn.calibration",)

    @property
    def estimators(self) -> list[Any]:
        return [fold.estimator for fold in self.model.calibrated_classifiers_]

    def _resolve_folds(self, training: TrainingData) -> list[Family]:
        """Return the family of each fold's classifier. Raises `UnsupportedModelError` if a fold lacks a class."""
        if any(len(member.classes) != len(self.classes) for member in self.members):
            raise UnsupportedModelError("one of its folds lacks a class")
        return self.resolve_members(training.schema.decode(training.rows))

    def trees(self, training: TrainingData) -> TreeModel:
        folds = [Member.from_family(fold, training) for fold in self._resolve_folds(training)]
        first = folds[0].trees
        mean = average_tree_models([fold.trees for fold in folds])
        description = f"{first.description}, with {self.model.method} calibration"
        if len(folds) > 1:
            description += f", in each of {len(folds)} folds"
            mean = replace(mean, base_population=f"{mean.base_population}, and over its {len(folds)} folds")
        mean = replace(mean, description=description)
        return with_final(mean, self, training, format_uncalibrated_unit(first.output_unit), folds)

    def build_linear_terms(self, training: TrainingData) -> LinearTerms:
        mean = average_linear_terms([fold.build_linear_terms(training) for fold in self._resolve_folds(training)])
        return replace(mean, output_unit=format_uncalibrated_unit(mean.output_unit))

    def compute_inner_output(self, table: pd.DataFrame) -> np.ndarray:
        return np.mean([fold.call_method("decision_function", table) for fold in self.resolve_members(table)], axis=0)


class ThresholdClassifier(EstimatorWrapper):
    """`FixedThresholdClassifier` and `TunedThresholdClassifierCV`, which replace only the decision rule."""

    @staticmethod
    def takes(model: Any) -> bool:
        return get_module_name(model) == compat.THRESHOLD_MODULE

    @property
    def wrapped_estimator(self) -> Any:
        return getattr(self.model, "estimator_", self.model.estimator)

    @property
    def _is_tuned(self) -> bool:
        return hasattr(self.model, "best_threshold_")

    @property
    def response_method(self) -> str | None:
        return self.inner.response_method if self.model.response_method == "auto" else self.model.response_method

    @property
    def positive_class_index(self) -> int | None:
        label = compat.get_tuned_positive_label(self.model) if self._is_tuned else self.model.pos_label
        return None if label is None else self.model.classes_.tolist().index(label)

    @property
    def rule(self) -> DecisionRule:
        threshold = self.model.best_threshold_ if self._is_tuned else self.model.threshold
        if threshold == "auto":
            threshold = 0.5 if self.response_method == "predict_proba" else 0.0
        return ThresholdRule(float(threshold), 1 if self.positive_class_index is None else self.positive_class_index)

    def trees(self, training: TrainingData) -> TreeModel:
        if self.response_method != self.inner.response_method:
            raise UnsupportedModelError("its threshold is on the decision function")
        return self.inner.trees(training)


UNIT_BY_INVERSE_FUNCTION = [
    (np.exp, LOG_PREDICTION),
    (np.expm1, "log(1 + prediction)"),
    (np.square, "square root of the prediction"),
]


class TransformedTarget(Ensemble):
    """`TransformedTargetRegressor`, explained on the transformed scale on which its regressor was fitted."""

    model_modules = (compat.TRANSFORMED_TARGET_MODULE,)

    @property
    def estimators(self) -> list[Any]:
        return [self.model.regressor_]

    @cached_property
    def _regressor(self) -> Family:
        return replace(self.members[0], categories=self.categories)

    @property
    def _transformed_unit(self) -> str:
        """The unit of the regressor's output, identified by the inverse function that turns it into the prediction."""
        inverse_function = getattr(self.model.transformer_, "inverse_func", None)
        units = [unit for function, unit in UNIT_BY_INVERSE_FUNCTION if inverse_function is function]
        return units[0] if units else TRANSFORMED_PREDICTION

    def trees(self, training: TrainingData) -> TreeModel:
        member = Member.from_family(self._regressor, training)
        trees = replace(member.trees, description=f"{member.trees.description}, on a transformed target")
        linked_unit = trees.output_unit.replace("prediction", TRANSFORMED_PREDICTION)
        return with_final(trees, self, training, self._transformed_unit if trees.is_additive else linked_unit, [member])

    def build_linear_terms(self, training: TrainingData) -> LinearTerms:
        terms = self._regressor.build_linear_terms(training)
        if terms.output_unit:
            raise UnsupportedModelError("its regressor has a link of its own")
        return replace(terms, output_unit=self._transformed_unit)

    def compute_inner_output(self, table: pd.DataFrame) -> np.ndarray:
        return np.asarray(self._regressor.scores(table))
