"""Loading of model files, and rejection of pickles, unknown types and damaged files."""

import gzip
import os
import pickle

import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from scipy.stats import loguniform
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import explainers as ex
from tests.support.corrupt_models import CORRUPT_MODEL_FILES
from tests.support.helpers import ORACLE_ROOT, fit_forest, make_mixed_dataset, make_numeric_dataset

PIPELINE = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["colour"]), (SimpleImputer(), ["size", "count"])),
    RandomForestClassifier(5),
)
SAVED_MODELS = {
    "pipeline.skops": (PIPELINE, skops.io.dump),
    "histogram.skops": (HistGradientBoostingClassifier(max_iter=5), skops.io.dump),
    "xgboost.json": (xgboost.XGBClassifier(n_estimators=5, enable_categorical=True), xgboost.XGBClassifier.save_model),
    "xgboost.ubj": (xgboost.XGBClassifier(n_estimators=5, enable_categorical=True), xgboost.XGBClassifier.save_model),
    "lightgbm.txt": (
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
        lambda model, path: model.booster_.save_model(path),
    ),
}


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_safe_formats_load(tmp_path, name):
    features, target = make_mixed_dataset()
    model, save = SAVED_MODELS[name]
    training_table = features.astype({"colour": "category"})
    save(model.fit(training_table, (target > target.median()).astype(int)), tmp_path / name)
    study = ex.Study(ex.load_model(tmp_path / name), features)
    np.testing.assert_allclose(study.scores, model.predict_proba(training_table), atol=1e-6)
    assert ex.explain_floor(study).exact


class DirectoryCreatingPayload:
    """An object that creates the directory `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["model.pkl", "model.skops", "model.rds", "model.json"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_untrusted_pickle_is_rejected_under_any_name(tmp_path, name, compress):
    (tmp_path / name).write_bytes(compress(pickle.dumps(DirectoryCreatingPayload(tmp_path / "ran"))))
    with pytest.raises(ex.InputError, match="trust_pickle=True"):
        ex.load_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_trusted_pickle_loads(tmp_path):
    joblib.dump(fit_forest(*make_numeric_dataset()), tmp_path / "model.joblib", compress=3)
    assert len(ex.load_model(tmp_path / "model.joblib", trust_pickle=True)) == 12


def test_skops_with_unknown_types_is_rejected(tmp_path):
    skops.io.dump(FunctionTransformer(os.getcwd), tmp_path / "model.skops")
    with pytest.raises(ex.InputError, match="not known to be safe: .*getcwd"):
        ex.load_model(tmp_path / "model.skops")


@pytest.mark.parametrize(("array", "value"), [("children_left", 10**6), ("children_right", 0), ("feature", 99)])
def test_tree_with_out_of_bounds_index_is_rejected(tmp_path, array, value):
    model = fit_forest(*make_numeric_dataset())
    getattr(model[3].tree_, array)[0] = value
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(ex.InputError, match="damaged"):
        ex.load_model(tmp_path / "model.skops")


def make_selection_pipeline(model):
    return make_pipeline(StandardScaler(), SelectKBest(k=3), model)


COMMON_ESTIMATORS = {
    "search": GridSearchCV(LogisticRegression(), {"C": [1, 2]}, scoring="roc_auc", cv=2),
    "random search": RandomizedSearchCV(LogisticRegression(), {"C": loguniform(1, 2)}, n_iter=2, cv=2),
    "calibrated": CalibratedClassifierCV(LogisticRegression(), cv=2),
    "tuned threshold": TunedThresholdClassifierCV(LogisticRegression(), cv=2),
    "neighbours": KNeighborsClassifier(),
    "network": MLPClassifier(4, solver="adam", learning_rate_init=0.1, tol=0.01, random_state=0),
    "voting": VotingClassifier([("a", LogisticRegression()), ("b", RandomForestClassifier(3))], voting="soft"),
    "support vectors": SVC(),
    "gradient boosting": GradientBoostingClassifier(n_estimators=3),
    "selection and xgboost": make_selection_pipeline(xgboost.XGBClassifier(n_estimators=3)),
    "selection and lightgbm": make_selection_pipeline(lightgbm.LGBMClassifier(n_estimators=3, verbose=-1)),
}


@pytest.mark.parametrize("name", COMMON_ESTIMATORS)
@pytest.mark.slow
def test_common_estimators_load_from_skops(tmp_path, name):
    features, target = make_numeric_dataset()
    model = COMMON_ESTIMATORS[name].fit(features, (target > 0).astype(int))
    skops.io.dump(model, tmp_path / "model.skops")
    study = ex.Study(ex.load_model(tmp_path / "model.skops"), features)
    expected = model.decision_function(features) if name == "support vectors" else model.predict_proba(features)[:, 1]
    np.testing.assert_allclose(study.scores[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "attribute"), [(KNeighborsClassifier(), "_y"), (SVC(), "_intercept_")], ids=["knn", "svc"]
)
def test_truncated_native_arrays_are_rejected(tmp_path, model, attribute):
    features, target = make_numeric_dataset()
    model.fit(features, target > 0)
    setattr(model, attribute, getattr(model, attribute)[:-1])
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(ex.InputError, match="damaged"):
        ex.load_model(tmp_path / "model.skops")


def test_lightgbm_file_with_crlf_loads(tmp_path):
    features, target = make_mixed_dataset()
    features = features.astype({"colour": "category"})
    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(features, target)
    (tmp_path / "model.txt").write_text(model.booster_.model_to_string(), newline="\r\n")
    np.testing.assert_allclose(
        ex.Study(ex.load_model(tmp_path / "model.txt"), features).scores[:, 0], model.predict(features)
    )


@pytest.mark.parametrize("name", CORRUPT_MODEL_FILES)
@pytest.mark.slow
def test_damaged_file_raises_input_error(tmp_path, name):
    (tmp_path / name).write_bytes(CORRUPT_MODEL_FILES[name]())
    with pytest.raises(ex.InputError, match=f"{name}.* (damaged|truncated|not an R data file|cannot be read)"):
        ex.load_model(tmp_path / name)


def test_truncated_file_error_names_file(tmp_path):
    content = (ORACLE_ROOT / "r_forests" / "iris.rds").read_bytes()
    for data in (content[:3000], gzip.decompress(content)[:3000], b"{ no", b"tree\n", b""):
        (tmp_path / "cut").write_bytes(data)
        with pytest.raises(ex.InputError, match="cut"):
            ex.load_model(tmp_path / "cut")
