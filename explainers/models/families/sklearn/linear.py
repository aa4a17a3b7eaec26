"""scikit-learn's linear regressors, generalized linear models and classifiers with a linear decision function."""

from typing import Any

import numpy as np

from explainers.models.family import Family, get_module_name
from explainers.models.linear import LinearTerms
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.units import DECISION_FUNCTION, LOG_ODDS, LOG_PREDICTION

LINEAR_CLASSES_IN_OTHER_MODULES = ("LinearSVC", "LinearSVR", "LinearDiscriminantAnalysis")
LOGISTIC_CLASSES = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")


class SklearnLinear(Family):
    """The family of fitted scikit-learn estimators that are linear in `coef_` and `intercept_`, up to a link."""

    @staticmethod
    def takes(model: Any) -> bool:
        module = get_module_name(model)
        is_other = module.startswith("sklearn.") and type(model).__name__ in LINEAR_CLASSES_IN_OTHER_MODULES
        return (module.startswith("sklearn.linear_model.") or is_other) and hasattr(model, "coef_")

    def build_linear_terms(self, training: TrainingData) -> LinearTerms:
        if any(feature.levels is not None and feature.dtype.kind != "b" for feature in training.schema):
            raise UnsupportedModelError("it takes a category for a number")
        stored = self.model.coef_
        coefficients = np.atleast_2d(np.asarray(stored.toarray() if hasattr(stored, "toarray") else stored, float))
        intercepts = np.broadcast_to(np.ravel(self.model.intercept_), len(coefficients)).astype(float)
        if len(self.classes) == 2:
            coefficients = np.vstack([-coefficients, coefficients])
            intercepts = np.append(-intercepts, intercepts)
        return LinearTerms(coefficients, intercepts, self._output_unit, owner=np.arange(len(training.schema)))

    @property
    def _output_unit(self) -> str:
        if self.classes:
            is_logistic = self.name in LOGISTIC_CLASSES or getattr(self.model, "loss", None) == "log_loss"
            return LOG_ODDS if is_logistic else DECISION_FUNCTION
        link = getattr(self.model, "link", "auto")
        is_log = link == "log" or (link == "auto" and getattr(self.model, "power", 0) > 0)
        return LOG_PREDICTION if is_log or self.name in ("PoissonRegressor", "GammaRegressor") else ""
