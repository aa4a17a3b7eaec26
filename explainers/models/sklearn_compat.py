"""Every use of scikit-learn's private modules and attributes, so that a new release is repaired in one place.

tests/explainers/models/test_sklearn_compat.py compares each with scikit-learn's public behaviour. Importing this
module does not import scikit-learn.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

# The modules that define the estimator classes, by which families recognize them.
TREE_MODULE = "sklearn.tree._classes"
FOREST_MODULE = "sklearn.ensemble._forest"
GRADIENT_BOOSTING_MODULE = "sklearn.ensemble._gb"
HIST_GRADIENT_BOOSTING_MODULE = "sklearn.ensemble._hist_gradient_boosting.gradient_boosting"
ADABOOST_MODULE = "sklearn.ensemble._weight_boosting"
BAGGING_MODULE = "sklearn.ensemble._bagging"
STACKING_MODULE = "sklearn.ensemble._stacking"
VOTING_MODULE = "sklearn.ensemble._voting"
FROZEN_MODULE = "sklearn.frozen._frozen"
THRESHOLD_MODULE = "sklearn.model_selection._classification_threshold"
TRANSFORMED_TARGET_MODULE = "sklearn.compose._target"
COLUMN_TRANSFORMER_MODULE = "sklearn.compose._column_transformer"
# The module of the compiled loss functions, and the top-level name by which they refer to it before version 1.9.
COMPILED_LOSS_MODULE = "sklearn._loss._loss"
OLD_COMPILED_LOSS_MODULE = "_loss"

# A verbose regular expression for the scikit-learn types that a skops file may contain although skops distrusts them.
SAFE_TYPES = r"""
    sklearn\._loss\.(loss|link|_loss)\.[A-Z]\w+
    | sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
    | sklearn\.compose\._column_transformer\.make_column_selector
    | sklearn\.ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor|binning\._BinMapper)
    | sklearn\.feature_selection\._univariate_selection\.(chi2|f_classif|f_regression|r_regression)
    | sklearn\.feature_selection\._mutual_info\.mutual_info_(classif|regression)
    | sklearn\.gaussian_process\.(kernels\.[A-Z]\w+|_gpc\._BinaryGaussianProcessClassifierLaplace)
    | sklearn\.impute\._iterative\.(IterativeImputer|_ImputerTriplet)
    | sklearn\.metrics\._(classification|ranking|regression)\.\w+_(score|loss|error|deviance|corrcoef)
    | sklearn\.metrics\._scorer\._(Curve|Multimetric|Passthrough)?Scorer
    | sklearn\.metrics\._dist_metrics\.(Euclidean|Manhattan|Chebyshev|Minkowski)Distance64
    | sklearn\.model_selection\._search_successive_halving\.Halving(Grid|Random)SearchCV
    | sklearn\.model_selection\._split\.[A-Z]\w+
    | sklearn\.neighbors\.(_kd_tree\.KDTree|_ball_tree\.BallTree)
    | sklearn\.neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
    | sklearn\.tree\._tree\.Tree
    | sklearn\.utils\.(_bunch\.Bunch|validation\.check_array|_metadata_requests\.(Method)?MetadataRequest)
"""


def is_estimator(model: Any) -> bool:
    """Return whether `model` derives from `BaseEstimator`."""
    return hasattr(model, "_get_param_names")


def get_training_row_count(ensemble: Any) -> int:
    """Return the number of rows on which a forest or bagging `ensemble` was fitted."""
    return ensemble._n_samples


def iterate_bootstrap_indices(forest: Any) -> Iterator[np.ndarray]:
    """Iterate over `forest.estimators_samples_` without holding every tree's row indices in memory."""
    return forest._get_estimators_indices()


def get_voting_weights(ensemble: Any) -> list[float] | None:
    """Return the weights of the members of a voting `ensemble` that were not dropped, or None if it has none."""
    return ensemble._weights_not_none


def get_initial_prediction(model: Any) -> np.ndarray:
    """Return the raw prediction of either type of gradient boosting before its first tree, one value per output."""
    if hasattr(model, "_baseline_prediction"):
        return model._baseline_prediction.ravel()
    return model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]


def get_hist_predictors(model: Any) -> list[list[Any]]:
    """Return the `TreePredictor` objects of a histogram gradient-boosting `model`, by round and output."""
    return model._predictors


def get_native_levels(model: Any) -> list[np.ndarray]:
    """Return the levels of each column that a tree `model` treats as categorical, in the order of their codes."""
    return model._preprocessor.transformers_[0][1].categories_


def get_categorical_splits(tree: Any, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the left bitset and the column's level count for each of the `nodes` of a `tree_` (version 1.10+)."""
    return tree._left_cat_bitset[nodes], tree._n_categories[tree.feature[nodes]]


def get_tuned_positive_label(model: Any) -> Any:
    """Return the `pos_label` of a `TunedThresholdClassifierCV`'s scorer, or None if it has none."""
    return model._curve_scorer._get_pos_label()


def get_input_indices(transformer: Any) -> dict[str, list[int]]:
    """Return the indices of the input columns of each step of a `ColumnTransformer`, by the step's name."""
    return transformer._transformer_to_input_indices


def count_one_hot_columns(encoder: Any) -> list[int]:
    """Return the number of columns that a `OneHotEncoder` produces from each input column."""
    return encoder._n_features_outs


def select_columns(table: Any, selection: Any) -> Any:
    """Return the columns `selection` of `table`, as a `ColumnTransformer` passes them to a step."""
    from sklearn.utils import _safe_indexing

    return _safe_indexing(table, selection, axis=1)


def validate_private_arrays(estimator: Any) -> None:
    """Raise `ValueError` if a loaded neighbours or support vector `estimator` has arrays of inconsistent sizes."""
    attributes = getattr(estimator, "__dict__", ())
    if "_fit_X" in attributes:
        _validate_neighbours(estimator)
    elif "support_vectors_" in attributes:
        _validate_support_vectors(estimator)


def _validate_neighbours(model: Any) -> None:
    """Validate the stored rows and labels, and rebuild the search tree, which is simpler than validating it."""
    rows = model._fit_X
    labels = np.asarray(getattr(model, "_y", np.zeros(rows.shape[0])))
    are_codes = not hasattr(model, "classes_") or np.isin(labels, np.arange(len(model.classes_))).all()
    if len(labels) != rows.shape[0] or not are_codes:
        raise ValueError("its stored rows and labels do not match")
    if getattr(model, "_tree", None) is not None:
        model._tree = type(model._tree)(
            rows, model.leaf_size, metric=model.effective_metric_, **model.effective_metric_params_
        )


def _validate_support_vectors(model: Any) -> None:
    vector_count = len(model.support_)
    class_count = len(model._n_support)
    pair_count = class_count * (class_count - 1) // 2
    if (
        model.support_vectors_.shape[0] not in (0, vector_count)
        or model._dual_coef_.shape != (class_count - 1, vector_count)
        or len(model._intercept_) != pair_count
        or {len(model._probA), len(model._probB)} not in ({0}, {pair_count})
        or (model._n_support < 0).any()
    ):
        raise ValueError("its support vectors and their coefficients do not match")
