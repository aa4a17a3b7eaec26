"""Path-dependent SHAP values against brute force and the shap package, and the fallback for other models."""

import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from explainers import InputError, Study, explain_floor, explain_lime, explain_shap, shap_interactions
from tests.support.helpers import (
    assert_additive,
    compute_brute_force_shap,
    fit_forest,
    make_forest_study,
    make_numeric_dataset,
)


@pytest.mark.parametrize("seed", range(12))
def test_values_match_brute_force_on_random_forests(seed):
    rng = np.random.default_rng(seed)
    x, y = make_numeric_dataset(int(rng.integers(20, 120)), int(rng.integers(2, 6)), seed)
    x = x.round(int(rng.integers(0, 3))).mask(rng.random(x.shape) < 0.1 * (seed % 3 == 0))
    y = y if seed % 2 else np.digitize(y, [-0.5, 0.5])
    model = fit_forest(x, y, 3, rng.uniform(0.5, 3, len(x)), max_depth=int(rng.integers(1, 9)))
    result = explain_shap(Study(model, x, x.dropna(how="all")[:3]))
    for row, output, weights in zip(result.selection.rows, result.outputs, result.weights.to_numpy()):
        expected = compute_brute_force_shap(
            [tree.tree_ for tree in model], row, [[j] for j in range(x.shape[1])], output
        )
        np.testing.assert_allclose(weights, expected, atol=1e-12)
    assert_additive(result)


@pytest.mark.parametrize(
    "estimator_class", [ExtraTreesClassifier, ExtraTreesRegressor, DecisionTreeClassifier, DecisionTreeRegressor]
)
def test_values_and_interactions_match_shap(estimator_class):
    x, y = make_numeric_dataset(400, 7)
    is_classifier = "Classifier" in estimator_class.__name__
    model = estimator_class(random_state=0, **{"n_estimators": 40} if "Extra" in estimator_class.__name__ else {}).fit(
        x, np.digitize(y, [-1, 0, 1]) if is_classifier else y
    )
    cases = make_numeric_dataset(140, 7, seed=1)[0]
    study, shap_explainer, label = Study(model, x, cases), shap.TreeExplainer(model), 2 if is_classifier else None
    select_class = (lambda values: values[..., 2]) if is_classifier else np.asarray
    np.testing.assert_allclose(
        explain_shap(study, label=label).weights, select_class(shap_explainer.shap_values(cases)), atol=1e-9
    )
    actual = shap_interactions(study, range(5), label=label)
    np.testing.assert_allclose(actual, select_class(shap_explainer.shap_interaction_values(cases[:5])), atol=1e-9)


def test_values_are_independent_of_batch_size():
    x, y = make_numeric_dataset(600, 7)
    study = Study(fit_forest(x, y), x)
    for explain in (explain_shap, explain_floor):
        full_table = explain(study).to_frame()
        for case_count in (1, 3, 4, 9, 300):
            pd.testing.assert_frame_equal(
                explain(study, range(case_count)).to_frame(), full_table[: 7 * case_count], check_exact=True
            )
    np.testing.assert_array_equal(shap_interactions(study, [8]), shap_interactions(study, range(9))[8:])


def test_to_shap_preserves_names_and_additivity():
    result = explain_shap(make_forest_study(*make_numeric_dataset()))
    exported = result.to_shap()
    assert exported.feature_names == ["x0", "x1", "x2", "x3"]
    np.testing.assert_allclose(exported.values.sum(axis=1) + exported.base_values, result.score)


def test_permutation_explainer_recovers_linear_model():
    x, _ = make_numeric_dataset()
    x = x * 1e-7 + 1  # shap's masker treats values this close as equal.
    model = LinearRegression().fit(x, (x - 1) @ [3e7, -2e7, 0, 1e7])
    result = explain_shap(Study(model, x, x[:2]))
    np.testing.assert_allclose(result.weights.diff().iloc[1], model.coef_ * (x.iloc[1] - x.iloc[0]), atol=1e-6)
    assert result.name == "SHAP"


def test_black_box_supports_lime_and_shap_but_not_forest_floor():
    x, y = make_numeric_dataset()
    study = Study(KNeighborsClassifier().fit(x, y > 0), x, x[:3])
    state = np.random.get_state()[1].copy()
    for result in (explain_lime(study), explain_shap(study)):
        assert_additive(result)
        assert result.unit == "probability"
    pd.testing.assert_frame_equal(explain_shap(study, ["2"]).weights, explain_shap(study).weights.loc[[2]])
    assert (np.random.get_state()[1] == state).all()
    with pytest.raises(InputError, match="needs a linear model or a tree model"):
        explain_floor(study)
