"""randomForest and caret models, compared with R's scores and forestFloor's contributions."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.models.families.r.contrasts import compute_polynomial_contrasts
from tests.support.helpers import EXPLAIN_FUNCTIONS, FIXTURE_ROOT, ORACLE_ROOT, assert_additive

ORACLE_DIRECTORY, FIXTURE_DIRECTORY = ORACLE_ROOT / "r_forests", FIXTURE_ROOT / "r"


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("part", ["train", "test"])
def test_regression_matches_r(part):
    study = ex.Study(
        ex.load_model(ORACLE_DIRECTORY / "regression.rds"),
        pd.read_csv(ORACLE_DIRECTORY / "regression_train.csv"),
        pd.read_csv(ORACLE_DIRECTORY / "regression_test.csv"),
    )
    expected = pd.read_csv(ORACLE_DIRECTORY / "regression_contributions.csv").query("part == @part")
    result = ex.explain_floor(study, reference=part == "train")
    assert_close(result.weights, expected[study.features])
    assert_close(result.bootstrap, expected.bootstrap)
    assert_close(
        result.prediction,
        pd.read_csv(ORACLE_DIRECTORY / "regression_predictions.csv").query("part == @part").prediction,
    )
    assert_additive(ex.explain_shap(study))


@pytest.mark.parametrize("label", ["setosa", "versicolor", "virginica"])
def test_classification_matches_r(label):
    study = ex.Study(
        ex.load_model(ORACLE_DIRECTORY / "iris.rds"), pd.read_csv(ORACLE_DIRECTORY / "iris_train.csv"), target="Species"
    )
    expected = pd.read_csv(ORACLE_DIRECTORY / "iris_contributions.csv").query("`class` == @label")
    result = ex.explain_floor(study, reference=True, label=label)
    assert_close(result.weights, expected[study.features])
    assert_close(result.bootstrap, expected.bootstrap)
    assert_close(result.prediction, expected.oob_prediction)
    assert_close(ex.explain_shap(study, label=label).prediction, expected.prediction)
    proportion_result = ex.explain_floor(study, label=label, leaves="shares")
    assert_additive(proportion_result)
    assert label == "setosa" or (proportion_result.score - expected.prediction.to_numpy()).abs().max() > 0.01


@pytest.mark.parametrize("name", ["plain.rda", "caret_formula.rds", "caret_xy.rds"])
def test_factors_and_caret(name):
    study = ex.Study(
        ex.load_model(FIXTURE_DIRECTORY / name), ex.read_table(FIXTURE_DIRECTORY / "table.csv"), target="y"
    )
    assert study.features == ["size", "wall (mm)", "sealed", "alloy", "wear"]
    assert_close(study.scores[:, 1], pd.read_csv(FIXTURE_DIRECTORY / "scores.csv")[name.partition(".")[0]])
    for explain in EXPLAIN_FUNCTIONS:
        assert_additive(explain(study))
    assert (study.model.bag.in_bag_mask is not None) == (name == "caret_formula.rds")


def test_unstored_level_order_must_be_declared():
    model, table = ex.load_model(FIXTURE_DIRECTORY / "order_lost.rds"), ex.read_table(FIXTURE_DIRECTORY / "table.csv")
    with pytest.raises(ex.InputError, match="order of the levels of 'wear'"):
        ex.Study(model, table)
    study = ex.Study(
        model, table.astype({"wear": pd.CategoricalDtype(["low", "mid", "high"], ordered=True)}), target="y"
    )
    assert ex.performance(study).summary()["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("name", "message"),
    [("../ranger/lm.rds", "class 'lm'"), ("sequence.rds", "limit"), ("table.csv", "not a model file")],
)
def test_unsupported_files_are_rejected_with_reason(name, message):
    with pytest.raises(ex.InputError, match=message):
        ex.load_model(FIXTURE_DIRECTORY / name)


def test_polynomial_contrasts_match_r_rounding():
    np.testing.assert_allclose(
        compute_polynomial_contrasts(3)[0], [-7.071068e-01, -7.850462e-17, 7.071068e-01], rtol=1e-6
    )
    np.testing.assert_allclose(
        compute_polynomial_contrasts(6) @ compute_polynomial_contrasts(6).T, np.eye(5), atol=1e-14
    )
