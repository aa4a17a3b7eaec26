"""Closed-form attributions of linear models, compared with shap's linear explainer and the model's output."""

import numpy as np
import pandas as pd
import pytest
import shap
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC

import explainers as ex
from tests.support.helpers import assert_additive, make_numeric_dataset

FEATURES, TARGET = make_numeric_dataset(200, 5)
BINARY_LABELS = np.where(TARGET > 0, "up", "down")
THREE_CLASS_LABELS = pd.qcut(TARGET, 3, ["c", "a", "b"]).astype(str)
MODELS = {
    "least squares": (linear_model.LinearRegression(), TARGET, ""),
    "lasso": (linear_model.Lasso(0.05), TARGET, ""),
    "Poisson": (linear_model.PoissonRegressor(), np.exp(TARGET / 2), "log of the prediction"),
    "Tweedie": (linear_model.TweedieRegressor(power=1.5), np.exp(TARGET / 2), "log of the prediction"),
    "logistic": (linear_model.LogisticRegression(), BINARY_LABELS, "log-odds"),
    "multinomial": (linear_model.LogisticRegression(), THREE_CLASS_LABELS, "log-odds"),
    "discriminant": (LinearDiscriminantAnalysis(), THREE_CLASS_LABELS, "log-odds"),
    "ridge classifier": (linear_model.RidgeClassifier(), BINARY_LABELS, "decision function"),
    "SVM": (LinearSVC(), BINARY_LABELS, "decision function"),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("explain", [ex.explain_shap, ex.explain_floor])
def test_linear_terms_match_shap_library(name, explain):
    model, target, unit = MODELS[name]
    model.fit(FEATURES, target)
    label = model.classes_[-1] if hasattr(model, "classes_") else None
    result = explain(ex.Study(model, FEATURES, FEATURES[:9]), label=label)
    expected = shap.LinearExplainer(model, shap.maskers.Independent(FEATURES, len(FEATURES)))(FEATURES[:9])
    np.testing.assert_allclose(result.weights, expected.values.reshape(9, 5, -1)[:, :, -1], atol=1e-12)
    np.testing.assert_allclose(result.base, expected.base_values.reshape(9, -1)[:, -1], atol=1e-12)
    assert (result.unit, result.exact) == (unit, True)
    assert_additive(result)


def test_first_class_can_be_positive():
    model = linear_model.LogisticRegression().fit(FEATURES, BINARY_LABELS)
    result = ex.explain_shap(ex.Study(model, FEATURES, FEATURES[:9], positive="down"))
    np.testing.assert_allclose(result.score, -model.decision_function(FEATURES[:9]))


def test_builtin_logistic_regression_is_explained_in_log_odds():
    study = ex.load_study("bullets", "logistic")
    scores = study.scores[study.scorable_mask]
    np.testing.assert_allclose(ex.explain_shap(study).score, np.log(scores[:, 1] / scores[:, 0]), atol=1e-9)
