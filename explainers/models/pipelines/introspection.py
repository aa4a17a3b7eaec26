"""Read facts about a scikit-learn model's input columns from its structure, through any nesting of estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from explainers.models import sklearn_compat as compat

PIPELINE_MODULES = ("sklearn.pipeline", "imblearn.pipeline")


@dataclass(frozen=True)
class ColumnMoments:
    """The mean and the standard deviation that a column had in training."""

    mean: float
    sd: float


def is_pipeline(model: Any) -> bool:
    return type(model).__module__ in PIPELINE_MODULES and hasattr(model, "steps")


def _list_direct_steps(pipeline: Any) -> list[Any]:
    """Return the steps that run at prediction time. imbalanced-learn runs its samplers only during training."""
    skips_samplers = type(pipeline).__module__ == "imblearn.pipeline"
    steps = [step for _, step in pipeline.steps if step is not None and step != "passthrough"]
    return [step for step in steps if not (skips_samplers and hasattr(step, "fit_resample"))]


def list_active_steps(model: Any) -> list[Any]:
    """Return the steps of `model` that run at prediction time, with nested pipelines flattened."""
    if not is_pipeline(model):
        return [model]
    return [step for child in _list_direct_steps(model) for step in list_active_steps(child)]


def _list_input_estimators(model: Any) -> list[Any]:
    """Return the estimators to which `model` passes its input unchanged, or [] if anything else also reads it."""
    module = type(model).__module__
    if is_pipeline(model):
        return _list_direct_steps(model)[:1]
    if not module.startswith("sklearn."):
        return []
    if hasattr(model, "best_estimator_"):
        return [model.best_estimator_]
    if module == "sklearn.calibration":
        return [fold.estimator for fold in model.calibrated_classifiers_]
    if module == compat.TRANSFORMED_TARGET_MODULE:
        return [model.regressor_]
    if module == compat.FROZEN_MODULE:
        return [model.estimator]
    if module == compat.THRESHOLD_MODULE:
        return [getattr(model, "estimator_", model.estimator)]
    if module in (compat.VOTING_MODULE, compat.STACKING_MODULE, "sklearn.multiclass"):
        return [] if getattr(model, "passthrough", False) else list(model.estimators_)
    return []


def _list_branches(model: Any) -> list[tuple[Any, list[int]]] | None:
    """Return each active step of a `ColumnTransformer` with its input column indices, or None for another model."""
    if type(model).__module__ != compat.COLUMN_TRANSFORMER_MODULE:
        return None
    indices = compat.get_input_indices(model)
    return [(step, list(indices[key])) for key, step, _ in model.transformers_ if step != "drop" and len(indices[key])]


def find_dropped_columns(model: Any) -> frozenset[int]:
    """Return the indices of `model`'s input columns that a `ColumnTransformer` drops before any step reads them."""
    branches = _list_branches(model)
    if branches is None:
        dropped = [find_dropped_columns(estimator) for estimator in _list_input_estimators(model)]
        return frozenset.intersection(*dropped) if dropped else frozenset()
    used = set()
    for step, columns in branches:
        dropped_in_branch = find_dropped_columns(step)
        used |= {index for position, index in enumerate(columns) if position not in dropped_in_branch}
    return frozenset(range(model.n_features_in_)) - used


def find_scaler_moments(model: Any) -> dict[int, ColumnMoments]:
    """Return, by input column index, the moments that a `StandardScaler` in `model` stores.

    A column counts only if no step but mean or median imputation precedes the scaler.
    """
    if type(model).__name__ == "StandardScaler" and getattr(model, "var_", None) is not None:
        return dict(enumerate(map(ColumnMoments, model.mean_.tolist(), np.sqrt(model.var_).tolist())))
    if is_pipeline(model):
        return next((find_scaler_moments(step) for step in _list_direct_steps(model) if not _is_pure_imputer(step)), {})
    moments: dict[int, ColumnMoments] = {}
    for step, columns in _list_branches(model) or ():
        moments |= {columns[position]: column_moments for position, column_moments in find_scaler_moments(step).items()}
    return moments or next(map(find_scaler_moments, _list_input_estimators(model)), {})


def _is_pure_imputer(step: Any) -> bool:
    """Return whether `step` fills missing values with a mean or median, and neither adds nor drops columns."""
    if type(step).__name__ != "SimpleImputer":
        return False
    return step.strategy in ("mean", "median") and not step.add_indicator and not np.isnan(step.statistics_).any()
