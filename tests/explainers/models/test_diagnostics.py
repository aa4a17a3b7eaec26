"""Multi-label models, and notes on offsets, sparse training and transformed targets."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import explainers as ex
from explainers.core.messages import render_message
from tests.support.helpers import make_numeric_dataset

ROW_COUNT = 1500
XGBOOST = {"n_estimators": 30, "max_depth": 3, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 30, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
FEATURES, SIGNAL = make_numeric_dataset(ROW_COUNT)
GENERATOR = np.random.default_rng(1)
EXPOSURE = GENERATOR.uniform(1, 5, ROW_COUNT)
COUNTS = GENERATOR.poisson(EXPOSURE * 0.08 * np.exp(FEATURES.x0 / 2))
IS_RARE = (SIGNAL + GENERATOR.normal(size=ROW_COUNT) > 2).astype(int)
SPARSE_FEATURES = FEATURES.abs().mask(GENERATOR.random(FEATURES.shape) < 0.6, 0).assign(x3=1.0 * (FEATURES.x3 > 0))
SPARSE_TARGET = SPARSE_FEATURES @ [1, -1, 1, 2] + GENERATOR.normal(0, 0.3, ROW_COUNT)


def get_diagnosis(model, features, target=None, **options):
    notes = ex.Study(model, features, target=target, **options).metadata.notes
    return "".join(render_message(note, "cli") for note in notes if "trained" in note and "order" not in note)


@pytest.mark.parametrize("label_count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=2, n_jobs=1),
        make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=2, n_jobs=1)),
        DecisionTreeClassifier(),
        KNeighborsClassifier(),
        RidgeClassifier(),
        OneVsRestClassifier(LogisticRegression()),
        ClassifierChain(LogisticRegression()),
        MultiOutputClassifier(LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_multi_label_classifier_is_rejected(model, label_count):
    """Row 68."""
    features = FEATURES[:60]
    model.fit(features, (features.to_numpy()[:, :label_count] > 0).astype(int))
    with pytest.raises(ex.InputError, match="several targets or labels per row"):
        ex.Study(model, features)


@pytest.mark.parametrize(
    ("model", "target", "parameter", "offset"),
    [
        (xgboost.XGBRegressor(objective="count:poisson", **XGBOOST), COUNTS, "base_margin", np.log(EXPOSURE * 0.2)),
        (xgboost.XGBRegressor(objective="count:poisson", **XGBOOST), COUNTS, "base_margin", np.log(EXPOSURE)),
        (xgboost.XGBRegressor(**XGBOOST), SIGNAL + EXPOSURE, "base_margin", EXPOSURE - 2),
        (lightgbm.LGBMRegressor(objective="poisson", **LIGHTGBM), COUNTS, "init_score", np.log(EXPOSURE * 0.1)),
        (lightgbm.LGBMClassifier(**LIGHTGBM), IS_RARE, "init_score", np.full(ROW_COUNT, -2.0)),
    ],
)
def test_training_offset_is_reported(model, target, parameter, offset):
    """Row 69."""
    model.fit(FEATURES, target, **{parameter: offset})
    assert f"offset ({parameter})" in get_diagnosis(model, FEATURES, target)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (xgboost.XGBRegressor(objective="count:poisson", **XGBOOST), COUNTS),
        (xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.9, **XGBOOST), SIGNAL),
        (xgboost.XGBRegressor(base_score=0.5, learning_rate=0.01, **XGBOOST), SIGNAL + 20),
        (xgboost.XGBClassifier(**XGBOOST), IS_RARE),
        (xgboost.XGBClassifier(base_score=0.5, learning_rate=0.02, **XGBOOST), IS_RARE),
        (xgboost.XGBClassifier(base_score=0.5, n_estimators=2, n_jobs=1), IS_RARE),
        (xgboost.XGBClassifier(scale_pos_weight=9, **XGBOOST), IS_RARE),
        (lightgbm.LGBMClassifier(class_weight="balanced", **LIGHTGBM), IS_RARE),
        (lightgbm.LGBMClassifier(**LIGHTGBM), IS_RARE),
        (lightgbm.LGBMClassifier(boost_from_average=False, learning_rate=0.01, **LIGHTGBM), IS_RARE),
        (lightgbm.LGBMClassifier(is_unbalance=True, **LIGHTGBM), IS_RARE),
        (lightgbm.LGBMRegressor(objective="l1", **LIGHTGBM), np.exp(SIGNAL)),
        (Ridge(), np.exp(SIGNAL / 3)),
    ],
)
def test_ordinary_model_gets_no_diagnosis(model, target):
    model.fit(FEATURES[:1000], target[:1000])
    for rows in (slice(1000), slice(1000, None), slice(1000, 1040)):
        assert get_diagnosis(model, FEATURES[rows], target[rows]) == ""


@pytest.mark.parametrize("rows", [slice(1000), slice(1000, 1200)], ids=["training", "held out"])
def test_sparse_training_is_reported_without_labels(rows):
    """Row 69."""
    matrix = sparse.csr_matrix(SPARSE_FEATURES.to_numpy())
    model = xgboost.XGBRegressor(**XGBOOST).fit(matrix[:1000], SPARSE_TARGET[:1000])
    dense = SPARSE_FEATURES[rows]
    diagnosis = get_diagnosis(model, dense)
    changed_fraction = np.mean(model.predict(dense.to_numpy()) != model.predict(matrix[rows]))
    assert f"changes {changed_fraction:.0%} of the scores. Set --missing to 0." in diagnosis
    assert get_diagnosis(model, dense, missing=0) == get_diagnosis(model, matrix[rows]) == ""
    np.testing.assert_allclose(ex.Study(model, dense, missing=0).scores[:, 0], model.predict(matrix[rows]), atol=1e-5)


def test_dense_training_with_zeros_gets_no_diagnosis():
    model = xgboost.XGBRegressor(**XGBOOST).fit(SPARSE_FEATURES, SPARSE_TARGET)
    subsets = [SPARSE_FEATURES[SPARSE_FEATURES[name] == 0] for name in SPARSE_FEATURES]
    for table in (SPARSE_FEATURES, SPARSE_FEATURES[:40], SPARSE_FEATURES[SPARSE_TARGET < 0.5], *subsets):
        assert get_diagnosis(model, table) == ""


@pytest.mark.parametrize("name", ["log", "log10", "sqrt"])
def test_transformed_target_is_reported(name):
    price = pd.Series(np.exp(2 + FEATURES.x0 / 2), name="price")
    model = Ridge().fit(FEATURES, getattr(np, name)(price))
    assert f"trained on {name}() of the target" in get_diagnosis(model, FEATURES, price)


@pytest.mark.parametrize(("max_depth", "tree_count", "rows"), [(5, 6, slice(400)), (3, 20, slice(400, None))])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_sparse_training_is_detected_in_later_trees(max_depth, tree_count, rows, is_sparse):
    """Row 69: with a monotonic target, the first trees route a missing value like a zero."""
    generator = np.random.default_rng(0)
    features = np.abs(generator.normal(size=(800, 3))) * (generator.random((800, 3)) < 0.5)
    target = features[:, 0] + features[:, 1] + generator.normal(0, 0.1, 800)
    model = xgboost.XGBRegressor(n_estimators=tree_count, max_depth=max_depth, n_jobs=1)
    model.fit(sparse.csr_matrix(features[:400]) if is_sparse else features[:400], target[:400])
    assert (model.predict(features[rows]) != model.predict(sparse.csr_matrix(features[rows]))).any()
    assert ("sparse matrix" in get_diagnosis(model, features[rows])) == is_sparse
