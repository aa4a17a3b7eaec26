"""Model files from old libraries, files that are mistaken for models, and less common contents of skops files."""

import zipfile
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn.base
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, HalvingRandomSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import explainers as ex
from explainers.models.families.boosters import lightgbm as lightgbm_family
from explainers.models.families.boosters import xgboost as xgboost_family
from explainers.models.serialization.sklearn_versions import parse_minor_version
from explainers.models.serialization.skops_loader import SAFE_TYPE_PATTERN, _iterate_components
from tests.support import corrupt_models
from tests.support.helpers import FIXTURE_ROOT, assert_additive, make_numeric_dataset, parse_stdout_table, run_limewood

OLD_FORMATS = FIXTURE_ROOT / "old_formats"
TABLE = pd.read_csv(OLD_FORMATS / "table.csv")
ESTIMATORS = {
    "dtype selector": make_pipeline(
        make_column_transformer(
            (StandardScaler(), make_column_selector(dtype_include=np.number)),
            (OneHotEncoder(), make_column_selector(dtype_include=[object, pd.CategoricalDtype])),
        ),
        Ridge(),
    ),
    "splines": make_pipeline(SplineTransformer(), Ridge()),
    "iterative imputer": make_pipeline(IterativeImputer(), Ridge()),
    "halving grid search": HalvingGridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2),
    "halving random search": HalvingRandomSearchCV(Ridge(), {"alpha": [1, 2]}, n_candidates=2, cv=2),
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_skops_file_gives_estimator_scores(name, tmp_path):
    """Row 99."""
    features, target = make_numeric_dataset(60)
    model = ESTIMATORS[name].fit(features, target)
    skops.io.dump(model, tmp_path / "model.skops")
    study = ex.Study(ex.load_model(tmp_path / "model.skops"), features)
    np.testing.assert_allclose(study.scores[:, 0], model.predict(features))


def test_spline_class_of_scipy_1_18_is_allowed():
    """Row 99: SciPy 1.18, which needs Python 3.12, wraps this class in a `BSpline` that also refers to a module."""
    spline = SimpleNamespace(_xp=np)
    assert [component for component, _ in _iterate_components(spline)] == [spline]
    assert SAFE_TYPE_PATTERN.fullmatch("scipy.interpolate._bsplines._BSpline")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("xgboost.model", "old binary format.*XGBoost 3.0 or older.*save_model"),
        ("xgboost_dump.json", "XGBoost's dump_model.*save_model"),
        ("lightgbm_dump.json", "LightGBM's dump_model.*save_model"),
        ("boosting.skops", r"saved with scikit-learn 1\.3\.2.*BinomialDeviance.*Fit and save"),
        ("tree.skops", r"saved with scikit-learn 1\.3\.2.*leaves hold counts.*Fit and save"),
        ("imputer.skops", r"saved with scikit-learn 1\.3\.2.*has no attribute.*Fit and save"),
    ],
)
def test_unusable_file_gets_cause_and_remedy(name, expected):
    """Row 102."""
    with pytest.raises(ex.InputError, match=expected):
        ex.Study(ex.load_model(OLD_FORMATS / name), TABLE)


def test_compatible_old_skops_file_gives_its_original_scores():
    study = ex.Study(ex.load_model(OLD_FORMATS / "logistic.skops"), TABLE)
    np.testing.assert_allclose(study.scores[:, 1], TABLE.logistic)
    assert any("saved with scikit-learn 1.3.2" in note for note in study.metadata.notes)


def save_as_old_version(model, directory, version="1.5.2"):
    """Save `model` in a skops file that names `version` as its scikit-learn version, and return the path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", version)
        skops.io.dump(model, directory / "model.skops")
    return directory / "model.skops"


@pytest.mark.parametrize(
    ("model_class", "class_count", "settings", "is_rejected"),
    [
        (AdaBoostClassifier, 2, {"algorithm": "SAMME.R"}, True),
        (AdaBoostClassifier, 2, {"algorithm": "SAMME"}, False),
        (LogisticRegression, 3, {"multi_class": "ovr"}, True),
        (LogisticRegression, 3, {"multi_class": "deprecated", "solver": "liblinear"}, True),
        (LogisticRegression, 3, {"multi_class": "deprecated", "solver": "newton-cholesky"}, True),
        (LogisticRegression, 2, {"multi_class": "multinomial"}, True),
        (LogisticRegression, 2, {"multi_class": "ovr"}, False),
        (LogisticRegression, 3, {"multi_class": "auto"}, False),
        (LogisticRegression, 2, {"penalty": "l2"}, False),
        (LogisticRegression, 2, {"author": "Ada", "algorithm": "SAMME.R"}, False),
        (partial(SGDClassifier, loss="log_loss"), 2, {"C": 1.0}, False),
    ],
)
def test_removed_parameter_is_rejected_unless_harmless(model_class, class_count, settings, is_rejected, tmp_path):
    features, target = make_numeric_dataset(60)
    model = make_pipeline(StandardScaler(), model_class()).fit(features, pd.qcut(target, class_count, labels=False))
    vars(model[-1]).update(settings)
    path = save_as_old_version(model, tmp_path)
    if is_rejected:
        with pytest.raises(
            ex.InputError, match=f"saved with scikit-learn 1.5.2.*would ignore.*{next(iter(settings))}="
        ):
            ex.load_model(path)
    else:
        np.testing.assert_allclose(ex.Study(ex.load_model(path), features).scores, model.predict_proba(features))


@pytest.mark.parametrize(
    ("content", "expected"),
    [('{"a": 1}', "JSON, but is not a model file"), ("[1]", "JSON, but is not a model"), ('{"learner": 1}', "damaged")],
)
def test_json_error_has_no_source_path(content, expected, tmp_path):
    """Row 102."""
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(ex.InputError, match=expected) as error:
        ex.load_model(tmp_path / "model.json")
    assert "/" not in str(error.value)


def test_lightgbm_warnings_go_to_stderr(tmp_path, capsys):
    """Row 101: from 4.7 on, LightGBM warns of a parameter that a later version removed."""
    text = (OLD_FORMATS / "lightgbm.txt").read_text().replace("[boosting:", "[removed_parameter: 1]\n[boosting:")
    (tmp_path / "model.txt").write_text(text)
    lightgbm.Dataset(np.eye(2), params={"verbose": 0}).construct()  # The log level is global: undo any verbose=-1.
    capsys.readouterr()
    lightgbm.Booster(model_str=text)
    library_warning = capsys.readouterr().out
    assert "removed_parameter" in library_warning or lightgbm.__version__.startswith("4.6.")
    result = run_limewood("explain", OLD_FORMATS / "table.csv", "--model", tmp_path / "model.txt", "--method", "shap")
    assert library_warning in result.stderr
    log_odds = parse_stdout_table(result).groupby("case", sort=False).score.first()
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), TABLE.lightgbm)


def test_lightgbm_zero_as_missing_is_exact():
    """Row 101: the category's code 0 is not a missing value."""
    generator = np.random.default_rng(0)
    features, target = make_numeric_dataset(400)
    features = features.mask(generator.random(features.shape) < 0.3, 0).mask(generator.random(features.shape) < 0.1)
    features["group"] = pd.Categorical(generator.choice(list("abc"), 400))
    target += 3 * (features.x0 == 0) + 2 * (features.group == "a")
    model = lightgbm.LGBMRegressor(n_estimators=8, zero_as_missing=True, verbose=-1, n_jobs=1).fit(features, target)
    study = ex.Study(model, features)
    assert study.model.description == "LightGBM, 8 trees"
    np.testing.assert_allclose(study.scores[:, 0], model.predict(features))
    np.testing.assert_allclose(ex.explain_shap(study).weights, model.predict(features, pred_contrib=True)[:, :-1])
    assert_additive(ex.explain_floor(study))


def test_lossy_xgboost_copy_is_detected(monkeypatch):
    data = bytes(corrupt_models.fit_xgboost_booster().save_raw("json"))
    save_raw = xgboost.Booster.save_raw
    monkeypatch.setattr(
        xgboost.Booster, "save_raw", lambda booster, form: save_raw(booster[:2] if form == "ubj" else booster, form)
    )
    with pytest.raises(ValueError, match="predictions change"):
        xgboost_family._make_validated_copy(data)


def test_copy_with_shifted_threshold_is_detected():
    text = corrupt_models.dump_lightgbm_text()
    threshold = float(text.partition("\nthreshold=")[2].split()[0])
    original = lightgbm_family.LightGBM(lightgbm.Booster(model_str=text))
    shifted_text = corrupt_models.corrupt_lightgbm_field("threshold", threshold * 1.001).decode()
    with pytest.raises(ValueError, match="predictions change"):
        original.validate_copy(lightgbm_family.LightGBM(lightgbm.Booster(model_str=shifted_text)))


@pytest.mark.parametrize("version", ["1.1.3", "2.0.0"])
def test_unknown_attribute_is_rejected_in_unaudited_version(version, tmp_path):
    model = Ridge().fit(*make_numeric_dataset(60))
    model.unknown_parameter = "deprecated"
    ex.load_model(save_as_old_version(model, tmp_path, version))
    model.unknown_parameter = 1
    with pytest.raises(ex.InputError, match="would ignore Ridge's unknown_parameter=1"):
        ex.load_model(save_as_old_version(model, tmp_path, version))


@pytest.mark.parametrize(
    ("model_class", "method", "is_rejected"),
    [
        (GaussianNB, "sigmoid", True),
        (GaussianNB, "isotonic", False),
        (LogisticRegression, "isotonic", True),
        (RidgeClassifier, "sigmoid", False),
    ],
)
def test_calibration_with_changed_input_is_rejected_across_version_1_10(model_class, method, is_rejected, tmp_path):
    features, target = make_numeric_dataset(60)
    model = CalibratedClassifierCV(model_class(), method=method, cv=2).fit(features, target > 0)
    is_old = parse_minor_version(sklearn.__version__) < (1, 10)
    ex.load_model(save_as_old_version(model, tmp_path, "1.7.2" if is_old else sklearn.__version__))
    with pytest.raises(ex.InputError, match="input of its calibrators") if is_rejected else nullcontext():
        ex.load_model(save_as_old_version(model, tmp_path, "1.10.0" if is_old else "1.9.1"))


def test_scaled_pls_is_rejected_before_version_1_5(tmp_path):
    model = PLSRegression().fit(*make_numeric_dataset(60))
    ex.load_model(save_as_old_version(model, tmp_path, "1.5.2"))
    with pytest.raises(ex.InputError, match="would ignore PLSRegression's scale=True"):
        ex.load_model(save_as_old_version(model, tmp_path, "1.4.2"))


def test_target_transform_functions_of_numpy_1_are_allowed():
    assert SAFE_TYPE_PATTERN.fullmatch("numpy.core._multiarray_umath.log1p")
    assert not SAFE_TYPE_PATTERN.fullmatch("numpy.core._multiarray_umath.fromfile")


def test_removed_parameter_of_unfitted_template_is_accepted(tmp_path):
    features, target = make_numeric_dataset(60)
    search = GridSearchCV(AdaBoostClassifier(), {"n_estimators": [2]}, cv=2).fit(features, target > 0)
    search.estimator.algorithm, search.best_estimator_.algorithm = "SAMME.R", "SAMME"
    loaded = ex.load_model(save_as_old_version(search, tmp_path))
    np.testing.assert_allclose(loaded.predict_proba(features), search.predict_proba(features))


@pytest.mark.parametrize("model_class", [GradientBoostingClassifier, HistGradientBoostingClassifier])
def test_boosting_file_with_old_loss_module_name_gives_its_scores(model_class, tmp_path):
    features, target = make_numeric_dataset(60)
    model = model_class(n_iter_no_change=1).fit(features, target > 0)
    path = save_as_old_version(model, tmp_path, "1.8.0")
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(tmp_path / "old.skops", "w") as old_archive:
        for member in archive.namelist():
            old_archive.writestr(member, archive.read(member).replace(b'"sklearn._loss._loss"', b'"_loss"'))
    with zipfile.ZipFile(tmp_path / "old.skops") as old_archive:
        assert b'"__module__": "_loss"' in old_archive.read("schema.json")
    study = ex.Study(ex.load_model(tmp_path / "old.skops"), features)
    np.testing.assert_allclose(study.scores, model.predict_proba(features))


def test_old_pipeline_without_new_parameter_gets_version_error(tmp_path):
    features, target = make_numeric_dataset(60)
    features = features.round()
    model = make_pipeline(OneHotEncoder(), Ridge()).fit(features, target)
    del model.transform_input
    with pytest.raises(ex.InputError, match=r"saved with scikit-learn 1\.5\.2.*transform_input"):
        ex.Study(ex.load_model(save_as_old_version(model, tmp_path)), features)
    features.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(ex.InputError, match=r"saved with scikit-learn 1\.5\.2.*transform_input"):
        ex.load_study(tmp_path / "table.csv", model=save_as_old_version(model, tmp_path))


@pytest.mark.parametrize("header", [b"CONFIG-offset:", b'{"Config":{"learner":'])
def test_old_xgboost_serialization_in_skops_file_is_not_called_damaged(header, tmp_path, monkeypatch):
    booster = corrupt_models.fit_xgboost_booster()
    monkeypatch.setattr(xgboost.Booster, "__getstate__", lambda _: {"handle": bytearray(header)})
    skops.io.dump(booster, tmp_path / "model.skops")
    with pytest.raises(ex.InputError, match="old internal format of XGBoost.*save_model"):
        ex.load_model(tmp_path / "model.skops")


def test_numpy_1_type_names_are_allowed(tmp_path):
    skops.io.dump([np.ma.masked_array([1.0], [True]), np.True_], tmp_path / "new.skops")
    with zipfile.ZipFile(tmp_path / "new.skops") as new, zipfile.ZipFile(tmp_path / "old.skops", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b'"numpy.ma"', b'"numpy.ma.core"').replace(b'"bool"', b'"bool_"'))
    assert skops.io.get_untrusted_types(file=tmp_path / "old.skops") == ["numpy.bool_", "numpy.ma.core.MaskedArray"]
    array, flag = ex.load_model(tmp_path / "old.skops")
    assert (array.mask.tolist(), flag) == ([True], True)
