"""The boosters' less common objectives, compared with each library's predictions and contributions."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import explainers as ex
from limewood import figures
from tests.support.helpers import EXPLAIN_FUNCTIONS, assert_additive

ROW_COUNT = 200
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 3)), columns=["a", "b", "c"])
SIGNAL = TABLE.a + TABLE.b * TABLE.c
PROPORTION = 1 / (1 + np.exp(1 - SIGNAL))
TIME = np.exp(SIGNAL)
GRADE = pd.qcut(SIGNAL, 4, labels=False)
FLAG = (SIGNAL > 0.5).astype(int)
GROUPS = [20] * 10
SMALL_MODEL_OPTIONS = {"n_estimators": 6, "n_jobs": 1}
LIGHTGBM_OPTIONS = SMALL_MODEL_OPTIONS | {"verbose": -1}


def train_aft_model():
    rows = xgboost.DMatrix(TABLE, label_lower_bound=TIME, label_upper_bound=TIME.where(TIME < 3, np.inf))
    return xgboost.train({"objective": "survival:aft", "nthread": 1}, rows, 6)


def compute_squared_error_gradients(truth, predicted):
    return predicted - truth, np.ones(len(truth))


def make_xgboost_factory(objective, target, model_class=xgboost.XGBRegressor, **fit_options):
    return lambda: model_class(objective=objective, **SMALL_MODEL_OPTIONS).fit(TABLE, target, **fit_options)


def make_lightgbm_factory(objective, target, model_class=lightgbm.LGBMRegressor, **fit_options):
    return lambda: model_class(objective=objective, **LIGHTGBM_OPTIONS).fit(TABLE, target, **fit_options)


MODELS = {
    "rank:ndcg": (make_xgboost_factory("rank:ndcg", GRADE, xgboost.XGBRanker, group=GROUPS), "ranking score"),
    "rank:pairwise": (make_xgboost_factory("rank:pairwise", GRADE, xgboost.XGBRanker, group=GROUPS), "ranking score"),
    "rank:map": (make_xgboost_factory("rank:map", FLAG, xgboost.XGBRanker, group=GROUPS), "ranking score"),
    "survival:cox": (make_xgboost_factory("survival:cox", TIME.where(TIME < 3, -3)), "log hazard ratio"),
    "survival:aft": (train_aft_model, "log of the prediction"),
    "reg:logistic": (make_xgboost_factory("reg:logistic", PROPORTION), "log-odds"),
    "reg:logistic classifier": (make_xgboost_factory("reg:logistic", FLAG, xgboost.XGBClassifier), "log-odds"),
    "binary:logistic regressor": (make_xgboost_factory("binary:logistic", FLAG), "log-odds"),
    "binary:logitraw": (make_xgboost_factory("binary:logitraw", FLAG, xgboost.XGBClassifier), "decision function"),
    "lambdarank": (make_lightgbm_factory("lambdarank", GRADE, lightgbm.LGBMRanker, group=GROUPS), "ranking score"),
    "rank_xendcg": (make_lightgbm_factory("rank_xendcg", GRADE, lightgbm.LGBMRanker, group=GROUPS), "ranking score"),
    "cross_entropy": (make_lightgbm_factory("cross_entropy", PROPORTION), "log-odds"),
    "cross_entropy classifier": (make_lightgbm_factory("cross_entropy", FLAG, lightgbm.LGBMClassifier), "log-odds"),
    "cross_entropy_lambda": (
        make_lightgbm_factory("cross_entropy_lambda", PROPORTION),
        "inverse softplus of the prediction",
    ),
    "sqrt": (
        lambda: lightgbm.LGBMRegressor(reg_sqrt=True, **LIGHTGBM_OPTIONS).fit(TABLE, SIGNAL),
        "square root of the prediction",
    ),
    "custom": (make_lightgbm_factory(compute_squared_error_gradients, SIGNAL), ""),
}


def predict_native(model):
    """Return the library's scores and contributions for `TABLE`. The last contribution is the base value."""
    if isinstance(model, lightgbm.LGBMModel):
        return model.booster_.predict(TABLE), model.booster_.predict(TABLE, pred_contrib=True)
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    rows = xgboost.DMatrix(TABLE)
    return booster.predict(rows), booster.predict(rows, pred_contribs=True)


@pytest.mark.parametrize("name", MODELS)
def test_attributions_match_native_contributions(name):
    train_model, unit = MODELS[name]
    model = train_model()
    scores, contributions = predict_native(model)
    study = ex.Study(model, TABLE)
    assert study.model.trees is not None, study.model.description
    np.testing.assert_allclose(study.scores[:, -1], scores, rtol=1e-5, atol=1e-6)
    result = ex.explain_shap(study)
    assert result.unit == unit
    np.testing.assert_allclose(np.column_stack([result.weights, result.base]), contributions, atol=1e-5)
    figures.force_plot(ex.explain_shap(study, TABLE.index[:1]))
    for explain in EXPLAIN_FUNCTIONS:
        assert_additive(explain(study, TABLE.index[:3]))


def test_raw_margin_uses_native_decision_rule():
    model = MODELS["binary:logitraw"][0]()
    assert ex.Study(model, TABLE).predicted_classes.tolist() == model.predict(TABLE).tolist()
    assert ex.Study(model.get_booster(), TABLE).predicted_classes.tolist() == (predict_native(model)[0] > 0).tolist()


def test_native_logistic_booster_has_classes_only_with_two_labels():
    booster = MODELS["cross_entropy"][0]().booster_
    assert ex.Study(booster, TABLE, target=PROPORTION).classes == ()
    study = ex.Study(booster, TABLE, target=FLAG)
    assert study.model.trees.classes == ("0", "1")
    np.testing.assert_allclose(study.scores[:, 1], booster.predict(TABLE))
