"""The specification of a model that Limewood fits once the study's reference is known."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.limits import check_limit
from explainers.core.schema import MAX_MAGNITUDE
from explainers.models.encoding import sort_unique_labels
from explainers.models.protocol import Model, TrainingData
from explainers.models.training.linear_model import fit_linear_model
from explainers.models.training.random_forest import fit_forest
from explainers.runtime.cache import Cache

Task = Literal["classification", "regression"]
MAX_INTEGER_CLASS_COUNT = 10


def infer_task(target: pd.Series) -> Task:
    """Return "classification" if `target` is boolean, non-numeric or has few distinct integers; else "regression"."""
    numbers = pd.to_numeric(target.dropna().astype(object), errors="coerce").astype(float)
    if target.dtype.kind == "b" or numbers.isna().any():
        return "classification"
    has_few_integers = numbers.nunique() <= MAX_INTEGER_CLASS_COUNT and (numbers % 1 == 0).all()
    return "classification" if has_few_integers else "regression"


@dataclass(frozen=True)
class ModelSpec:
    """A model to fit. `task` is inferred from the target if None, and `options` are passed to `fit_forest`.

    For a regression, the `kind` "logistic" gives a linear regression.
    """

    kind: Literal["forest", "logistic"] = "forest"
    task: Task | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def fit(self, training: TrainingData, cache: Cache) -> Model:
        """Fit the model to `training`, through `cache`. Raise InputError if the target is absent or unusable."""
        if training.target is None:
            raise InputError("There is no model and no target to fit one to. Name the target column, or give a model.")
        target = pd.Series(training.target)
        if target.nunique() < 2:
            raise InputError("The target has a single value, so there is nothing to predict. Choose another column.")
        classes: tuple[str, ...] = ()
        if (self.task or infer_task(target)) == "classification":
            check_limit(target.nunique(), "classes", "The target")
            classes = sort_unique_labels(training.target)
        else:
            _check_regression_target(target)
        if self.kind == "logistic":
            return fit_linear_model(training, classes, cache)
        for feature in training.schema:
            check_limit(len(feature.levels or ()), "levels", f"Column {feature.name!r}")
        return fit_forest(training, classes, cache, **self.options)


def _check_regression_target(target: pd.Series) -> None:
    """Raise InputError unless every value of `target` is a number of magnitude below `MAX_MAGNITUDE`."""
    numbers = pd.to_numeric(target.astype(object), errors="coerce").astype(float)
    if not np.isfinite(numbers).all():
        raise InputError(f"A regression needs numbers, but the target has {target[~np.isfinite(numbers)].iloc[0]!r}.")
    largest = numbers.iloc[numbers.abs().argmax()]
    if abs(largest) >= MAX_MAGNITUDE:
        raise InputError(f"The target holds {largest:g}, which is too large to compute with. Clear that cell.")
