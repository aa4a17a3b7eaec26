"""Each use of scikit-learn's private API, compared with its public behaviour, to detect changes in a release."""

import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import explainers
from explainers.models import sklearn_compat as compat
from tests.support.helpers import make_numeric_dataset

FEATURES, TARGET = make_numeric_dataset(60)
CODES = np.resize([7.0, 3.0, 5.0], (60, 1))
CLASS_BY_MODULE_CONSTANT = {
    "TREE_MODULE": DecisionTreeClassifier,
    "FOREST_MODULE": ensemble.RandomForestClassifier,
    "GRADIENT_BOOSTING_MODULE": ensemble.GradientBoostingClassifier,
    "HIST_GRADIENT_BOOSTING_MODULE": ensemble.HistGradientBoostingClassifier,
    "ADABOOST_MODULE": ensemble.AdaBoostClassifier,
    "BAGGING_MODULE": ensemble.BaggingClassifier,
    "STACKING_MODULE": ensemble.StackingClassifier,
    "VOTING_MODULE": ensemble.VotingClassifier,
    "FROZEN_MODULE": FrozenEstimator,
    "THRESHOLD_MODULE": FixedThresholdClassifier,
    "TRANSFORMED_TARGET_MODULE": TransformedTargetRegressor,
    "COLUMN_TRANSFORMER_MODULE": ColumnTransformer,
}


@pytest.mark.parametrize("name", [name for name in vars(compat) if name.endswith("_MODULE") and "LOSS" not in name])
def test_module_constant_defines_public_class(name):
    assert CLASS_BY_MODULE_CONSTANT[name].__module__ == getattr(compat, name)


def test_compiled_loss_module_defines_loss_of_boosting():
    loss_class = type(ensemble.GradientBoostingRegressor(n_estimators=1).fit(FEATURES, TARGET)._loss.closs)
    assert resolve_name(f"{compat.COMPILED_LOSS_MODULE}:{loss_class.__name__}") is loss_class
    assert loss_class.__module__ in (compat.COMPILED_LOSS_MODULE, compat.OLD_COMPILED_LOSS_MODULE)


def test_no_other_module_names_private_sklearn_module():
    pattern = re.compile(r"""(["']|from )sklearn[\w.]*\._|from sklearn[\w.]* import _""")
    paths = Path(explainers.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if pattern.search(path.read_text("utf-8"))] == ["sklearn_compat.py"]


def test_is_estimator():
    assert compat.is_estimator(Ridge())
    assert not compat.is_estimator(object())


def test_bootstrap_record():
    forest = ensemble.RandomForestRegressor(2, max_samples=20).fit(FEATURES, TARGET)
    bagging = ensemble.BaggingRegressor(n_estimators=2, max_samples=20).fit(FEATURES, TARGET)
    assert compat.get_training_row_count(forest) == compat.get_training_row_count(bagging) == 60
    np.testing.assert_array_equal(list(compat.iterate_bootstrap_indices(forest)), forest.estimators_samples_)


def test_voting_weights_omit_dropped_members():
    model = ensemble.VotingRegressor([("a", Ridge()), ("b", "drop"), ("c", Ridge())], weights=[1, 2, 3])
    assert compat.get_voting_weights(model.fit(FEATURES, TARGET)) == [1, 3]


@pytest.mark.parametrize("model_class", [ensemble.GradientBoostingRegressor, ensemble.HistGradientBoostingRegressor])
def test_initial_prediction_is_mean_target(model_class):
    model = model_class().fit(FEATURES, TARGET)
    np.testing.assert_allclose(compat.get_initial_prediction(model), [TARGET.mean()])


def test_hist_gradient_boosting_predictors_and_levels():
    model = ensemble.HistGradientBoostingClassifier(max_iter=2, categorical_features=[0]).fit(CODES, CODES.ravel())
    assert [len(predictors) for predictors in compat.get_hist_predictors(model)] == [3, 3]
    np.testing.assert_array_equal(compat.get_native_levels(model), [[3, 5, 7]])


@pytest.mark.skipif("categorical_features" not in DecisionTreeClassifier().get_params(), reason="needs version 1.10")
def test_categorical_split_separates_one_level():
    model = DecisionTreeClassifier(categorical_features=[0]).fit(CODES, CODES.ravel() == 5)
    bitsets, level_counts = compat.get_categorical_splits(model.tree_, np.array([0]))
    assert bitsets[0, 0] in (0b010, 0b101)
    assert level_counts.tolist() == [3]


def test_tuned_positive_label():
    model = TunedThresholdClassifierCV(LogisticRegression(), scoring=make_scorer(f1_score, pos_label="no"), cv=2)
    assert compat.get_tuned_positive_label(model.fit(FEATURES, np.where(TARGET > 0, "yes", "no"))) == "no"


def test_column_transformer_inputs():
    transformer = ColumnTransformer([("scale", StandardScaler(), ["x2", "x0"])]).fit(FEATURES)
    assert compat.get_input_indices(transformer) == {"scale": [2, 0], "remainder": [1, 3]}
    assert compat.select_columns(FEATURES, ["x2", "x0"]).equals(FEATURES[["x2", "x0"]])


def test_one_hot_column_counts():
    assert compat.count_one_hot_columns(OneHotEncoder(drop="first").fit(CODES)) == [2]


@pytest.mark.parametrize(("model", "attribute"), [(KNeighborsClassifier(), "_y"), (SVC(), "_intercept_")], ids=str)
def test_private_arrays_are_valid_until_truncated(model, attribute):
    compat.validate_private_arrays(model.fit(FEATURES, TARGET > 0))
    setattr(model, attribute, getattr(model, attribute)[:-1])
    with pytest.raises(ValueError, match="do not match"):
        compat.validate_private_arrays(model)
