"""Every family × training variant × input format gives the model's scores, classes and predictions, or an error.

Add a family with one entry in `FAMILIES`. `get_expected_error` lists the combinations that must be rejected.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import polars
import pytest
import skops.io
import xgboost
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import explainers as ex
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import FIXTURE_ROOT, assert_additive

ROW_COUNT, CASE_COUNT = 400, 80
GRADES = ["low", "mid", "high", "top"]  # This order is deliberately not alphabetical.
CODES = [7, 2, 11, 3]
LIGHTGBM_OPTIONS = {
    "n_estimators": 8,
    "verbose": -1,
    "min_data_per_group": 5,
    "min_child_samples": 5,
    "cat_smooth": 1,
    "n_jobs": 1,
}
SHALLOW_TREE = DecisionTreeClassifier(max_depth=4, random_state=0)
VOTERS = [("forest", ensemble.RandomForestClassifier(5, random_state=0)), ("tree", SHALLOW_TREE)]


@dataclass(frozen=True)
class FamilySpec:
    """A model under test. `categorical_options` declare a column of codes categorical; if None, it is encoded."""

    model: object
    categorical_options: dict | None = None
    is_exact: bool = True
    supports_missing: bool = True
    fit_with_early_stopping: Callable | None = None
    save: tuple[str, Callable] = ("model.skops", skops.io.dump)
    supports_text_labels: bool = True


def early_stop_xgboost(model, features, target):
    model.set_params(n_estimators=60, early_stopping_rounds=2, learning_rate=1)
    return model.fit(features[100:], target[100:], eval_set=[(features[:100], target[:100])], verbose=False)


def early_stop_lightgbm(model, features, target):
    model.set_params(n_estimators=60, learning_rate=1)
    return model.fit(
        features[100:],
        target[100:],
        eval_set=[(features[:100], target[:100])],
        callbacks=[lightgbm.early_stopping(2, False, False)],
    )


FAMILIES = {
    "forest": FamilySpec(ensemble.RandomForestClassifier(10, random_state=0)),
    "extra trees": FamilySpec(
        ensemble.ExtraTreesClassifier(6, min_samples_leaf=2, random_state=0), supports_missing=False
    ),
    "tree": FamilySpec(DecisionTreeClassifier(min_samples_leaf=2, random_state=0)),
    "classic boosting": FamilySpec(
        ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
        supports_missing=False,
        fit_with_early_stopping=lambda model, features, target: model.set_params(
            gradientboostingclassifier__n_iter_no_change=1
        ).fit(features, target),
    ),
    "histogram boosting": FamilySpec(
        ensemble.HistGradientBoostingClassifier(max_iter=8, random_state=0),
        categorical_options={"categorical_features": [1]},
        fit_with_early_stopping=lambda model, features, target: model.set_params(
            early_stopping=True, n_iter_no_change=1
        ).fit(features, target),
    ),
    "xgboost": FamilySpec(
        xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1),
        categorical_options={"feature_types": ["q", "c", "q"]},
        fit_with_early_stopping=early_stop_xgboost,
        save=("model.json", xgboost.XGBClassifier.save_model),
        supports_text_labels=False,
    ),
    "lightgbm": FamilySpec(
        lightgbm.LGBMClassifier(**LIGHTGBM_OPTIONS),
        categorical_options={"categorical_column": [1]},
        fit_with_early_stopping=early_stop_lightgbm,
        save=("model.txt", lambda model, path: model.booster_.save_model(path)),
    ),
    "pipeline to xgboost": FamilySpec(xgboost.XGBClassifier(n_estimators=8, n_jobs=1), supports_text_labels=False),
    "pipeline to lightgbm": FamilySpec(lightgbm.LGBMClassifier(**LIGHTGBM_OPTIONS)),
    "search": FamilySpec(GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [3, 5]}, cv=2)),
    "calibrated": FamilySpec(CalibratedClassifierCV(DecisionTreeClassifier(max_depth=4, random_state=0), cv=2)),
    "adaboost": FamilySpec(
        ensemble.AdaBoostClassifier(SHALLOW_TREE, n_estimators=8, random_state=0), supports_missing=False
    ),
    "bagging": FamilySpec(ensemble.BaggingClassifier(n_estimators=6, max_features=0.8, random_state=0)),
    "voting": FamilySpec(ensemble.VotingClassifier(VOTERS, voting="soft", weights=[2, 1])),
    "logistic": FamilySpec(LogisticRegression(max_iter=500), is_exact=False, supports_missing=False),
    "support vectors": FamilySpec(LinearSVC(), is_exact=False, supports_missing=False),
    "neighbours": FamilySpec(KNeighborsClassifier(4), is_exact=False, supports_missing=False),
}
with suppress(ImportError):  # The lowest-versions environment has no CatBoost.
    from catboost import CatBoostClassifier

    CATBOOST_OPTIONS = {"iterations": 8, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    FAMILIES["pipeline to catboost"] = FamilySpec(CatBoostClassifier(**CATBOOST_OPTIONS))
    FAMILIES["catboost"] = FamilySpec(
        CatBoostClassifier(**CATBOOST_OPTIONS, cat_features=("grade",), max_ctr_complexity=1),
        categorical_options={},
        fit_with_early_stopping=lambda model, features, target: model.fit(
            features[100:], target[100:], eval_set=(features[:100], target[:100]), early_stopping_rounds=1
        ),
        save=("model.cbm", CatBoostClassifier.save_model),
    )
COLUMNS = {
    "text": lambda codes: pd.Categorical(np.array(GRADES)[codes]),
    "integer": lambda codes: pd.Categorical(np.array(CODES)[codes]),
    "ordered": lambda codes: pd.Categorical.from_codes(codes, GRADES, ordered=True),
    "declared": lambda codes: np.array(CODES)[codes],
}
TRAINING_VARIANTS = [
    *COLUMNS,
    *("missing values", "weights", "early stopping", "fixed threshold", "tuned threshold"),
    *("coded against the alphabet", "labels against the alphabet", "three classes"),
]
INPUT_FORMATS = ["pandas", "polars", "array", "csv", "reordered", "level missing"]
QUICK_INPUT_FORMATS = ["pandas"]


@dataclass(frozen=True)
class TrainedModel:
    model: object
    table: pd.DataFrame
    labels: np.ndarray
    classes: list[str]  # The label of each of the model's outputs.
    save: tuple[str, Callable]


def is_applicable(family, training):
    spec = FAMILIES[family]
    if training == "early stopping":
        return spec.fit_with_early_stopping is not None
    return (family, training) not in (("neighbours", "weights"), ("catboost", "missing values"), ("search", "weights"))


def make_dataset(training):
    rng = np.random.default_rng(TRAINING_VARIANTS.index(training))
    codes = rng.integers(4, size=ROW_COUNT)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=ROW_COUNT).round(3),
            "grade": COLUMNS.get(training, COLUMNS["text"])(codes),
            "count": rng.integers(6, size=ROW_COUNT),
        }
    )
    signal = table["size"] + np.array([1.0, -1.5, 2, -0.5])[codes] + table["count"] / 4 + rng.normal(size=ROW_COUNT)
    if training == "missing values":
        table[["size", "grade"]] = table[["size", "grade"]].mask(
            rng.random((ROW_COUNT, 2)) < [0.1, 0] + (codes == 3)[:, None] * np.array([0, 0.5])
        )
    return table, pd.qcut(signal, 3 if training == "three classes" else 2, labels=False).to_numpy()


@cache
def train_model(family, training):
    spec = FAMILIES[family]
    table, codes = make_dataset(training)
    names = {"three classes": ["mild", "severe", "critical"]}.get(training, ["no", "yes"])
    if "against" in training:
        names = ["stayed", "churned"]
    labels = np.array(names)[codes]
    uses_text_labels = spec.supports_text_labels and training not in ("coded against the alphabet", "three classes")
    target = labels if uses_text_labels else codes
    model = clone(spec.model)
    if spec.categorical_options is None:
        numeric_step = "passthrough" if spec.supports_missing else SimpleImputer()
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        model = make_pipeline(make_column_transformer((encoder, ["grade"]), (numeric_step, ["size", "count"])), model)
    elif training == "declared":
        model.set_params(**spec.categorical_options)
    save = spec.save
    if "threshold" in training:
        save = FamilySpec.save
        model = wrap_with_threshold(model, training, target)
    if training == "early stopping":
        spec.fit_with_early_stopping(model, table, target)
    elif training == "weights":
        prefix = f"{model.steps[-1][0]}__" if spec.categorical_options is None else ""
        model.fit(table, target, **{f"{prefix}sample_weight": 1.0 + np.arange(ROW_COUNT) % 5})
    else:
        model.fit(table, target)
    return TrainedModel(model, table, labels, sorted(names) if uses_text_labels else names, save)


def wrap_with_threshold(model, training, target):
    if training == "tuned threshold":
        return TunedThresholdClassifierCV(model, cv=2, thresholds=9)
    return FixedThresholdClassifier(model, threshold=0.3, pos_label=min(target))


def make_study(trained, input_format, directory):
    reference = trained.table
    cases = trained.table[:CASE_COUNT]
    if input_format == "polars":
        return ex.Study(trained.model, polars.from_pandas(reference), polars.from_pandas(cases), target=trained.labels)
    if input_format == "array":
        names = ["count", "size", "grade"]
        arrays = reference[names].to_numpy(object), cases[names].to_numpy(object)
        return ex.Study(trained.model, *arrays, target=trained.labels, features=names)
    if input_format == "reordered":
        reordered = cases[["grade", "count", "size"]]
        if reordered.grade.dtype == "category":
            reordered = reordered.assign(
                grade=reordered.grade.cat.reorder_categories(reordered.grade.cat.categories[::-1])
            )
        return ex.Study(
            trained.model, reference[["count", "size", "grade"]].assign(y=trained.labels), reordered, target="y"
        )
    if input_format == "level missing":
        keep_mask = (reference.grade != reference.grade.dropna().iloc[0]).to_numpy()
        subset = reference[keep_mask].astype({"grade": object}).infer_objects()
        return ex.Study(trained.model, subset, cases, target=trained.labels[keep_mask])
    if input_format == "csv":
        name, save = trained.save
        save(trained.model, directory / name)
        reference.assign(y=trained.labels).to_csv(directory / "reference.csv", index=False)
        cases.to_csv(directory / "cases.csv", index=False)
        options = TableOptions(target="y", cases=directory / "cases.csv")
        return open_source(str(directory / "reference.csv"), str(directory / name), options).get_study()
    return ex.Study(trained.model, reference, cases, target=trained.labels)


def get_expected_error(family, training, input_format):
    """Return a pattern for the expected `InputError`, or None if the combination is supported."""
    if (family, training, input_format) == ("xgboost", "declared", "csv"):
        return "did not store the levels of 'grade'"
    if input_format == "csv" and (
        family == "pipeline to catboost" or (family == "catboost" and "threshold" in training)
    ):
        return "catboost"  # CatBoost's types are not allowed in a skops file.
    return None


def get_marks(training, input_format):
    """Return the marks of one combination. Every training variant also runs on the lowest versions."""
    if input_format not in QUICK_INPUT_FORMATS:
        return [pytest.mark.slow]
    return [] if training in ("text", "three classes") else [pytest.mark.slow, pytest.mark.lowest]


@pytest.mark.parametrize(
    ("family", "training", "input_format"),
    [
        pytest.param(family, training, input_format, marks=get_marks(training, input_format))
        for family in FAMILIES
        for training in TRAINING_VARIANTS
        if is_applicable(family, training)
        for input_format in INPUT_FORMATS
    ],
)
def test_scores_and_classes_match_native_model(family, training, input_format, tmp_path):
    trained = train_model(family, training)
    cases = trained.table[:CASE_COUNT]
    if message := get_expected_error(family, training, input_format):
        with pytest.raises(ex.InputError, match=message):
            study = make_study(trained, input_format, tmp_path)
            study.select(study.cases.index)
        return
    study = make_study(trained, input_format, tmp_path)
    predict_scores = getattr(trained.model, "predict_proba", None) or trained.model.decision_function
    scores = predict_scores(cases)
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    outputs = [study.find_output(label) for label in trained.classes]
    np.testing.assert_allclose(study.scores[:, outputs], scores, atol=1e-6)
    assert sorted(study.classes) == sorted(trained.classes)
    expected_labels = [
        trained.classes[list(trained.model.classes_).index(prediction)] for prediction in trained.model.predict(cases)
    ]
    assert [study.classes[prediction] for prediction in study.predicted_classes] == expected_labels
    if FAMILIES[family].is_exact:
        assert_additive(ex.explain_floor(study))


@pytest.mark.parametrize("input_format", INPUT_FORMATS)
@pytest.mark.parametrize("column", ["text", "integer", "ordered"])
def test_ranger_matches_scores_recorded_in_r(column, input_format, tmp_path):
    path = FIXTURE_ROOT / "ranger" / f"conformance_{column}.rds"
    table = pd.read_csv(path.with_suffix(".csv"), dtype={"grade": "category"})
    classes = ["stayed", "churned"]
    save = ("model.rds", lambda _, copy: shutil.copy(path, copy))
    trained = TrainedModel(ex.load_model(path), table[["size", "grade", "count"]], table.y.to_numpy(), classes, save)
    study = make_study(trained, input_format, tmp_path)
    scores = table[classes][:CASE_COUNT]
    np.testing.assert_allclose(study.scores[:, [study.find_output(label) for label in classes]], scores, atol=1e-12)
    assert [study.classes[index] for index in study.predicted_classes] == scores.idxmax(axis=1).tolist()
    assert_additive(ex.explain_floor(study))
