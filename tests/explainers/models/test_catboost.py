"""Converted CatBoost models, compared with CatBoost's predictions and ShapValues."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import explainers as ex
from explainers.methods.registry import explain_row_sample
from explainers.methods.shap.explain import SHAP
from explainers.methods.shap.tree.path_dependent import NodeStatistics, compute_tree_shap
from explainers.models.families.boosters import catboost_json, catboost_loader
from explainers.models.families.boosters.catboost_json import build_model, dump_model
from explainers.models.families.boosters.catboost_loader import _deserialize_model, _rebuild_file
from tests.support.helpers import EXPLAIN_FUNCTIONS, assert_additive

catboost = pytest.importorskip("catboost")

ROW_COUNT = 300
CATEGORIES = ("colour", "side", "zone")
QUIET_OPTIONS = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
SMALL_MODEL_OPTIONS = QUIET_OPTIONS | {"iterations": 12, "depth": 4, "learning_rate": 0.4}
FRACTIONAL_COUNTER = "BinarizedTargetMeanValue:TargetBorderCount=3"
NO_COMBINATIONS = {"cat_features": CATEGORIES, "max_ctr_complexity": 1}


def make_dataset():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=ROW_COUNT),
            "colour": rng.choice(["red", "grün", "blue", "grey", ""], ROW_COUNT),
            "count": rng.integers(6, size=ROW_COUNT),
            "side": pd.Categorical(rng.choice(["right", "left"], ROW_COUNT), ["right", "left"]),
            "sealed": rng.random(ROW_COUNT) < 0.5,
            "zone": rng.choice([30, 4, 12], ROW_COUNT),
        }
    )
    signal = table["size"] + table["count"] / 3 + (table.side == "left") + table.sealed + (table.colour == "grün")
    signal += 3 * (table.colour.isin(["red", "grey"]) ^ (table.zone == 4)) + (table.zone == 12)
    table.loc[(signal > 4) & (rng.random(ROW_COUNT) < 0.4), "size"] = np.nan
    return table, signal


TABLE, SIGNAL = make_dataset()
TARGETS = {
    "numeric": SIGNAL,
    "positive": np.exp(SIGNAL / 3),
    "two": np.where(SIGNAL > 4, "high", "low"),
    "fraction": SIGNAL.rank() / ROW_COUNT,
    "three": pd.qcut(SIGNAL, 3, ["c", "a", "b"]).astype(str),
}
CONVERTIBLE_MODELS = {
    "regression": ("numeric", NO_COMBINATIONS),
    "one-hot": ("two", {"cat_features": CATEGORIES, "one_hot_max_size": 10}),
    "counters": ("two", NO_COMBINATIONS),
    "other counters": (
        "numeric",
        NO_COMBINATIONS | {"simple_ctr": ["Buckets:TargetBorderCount=3", "BinarizedTargetMeanValue"]},
    ),
    "fractional counters": ("numeric", NO_COMBINATIONS | {"simple_ctr": FRACTIONAL_COUNTER}),
    "three classes": ("three", NO_COMBINATIONS),
    "softmax of two": ("two", NO_COMBINATIONS | {"loss_function": "MultiClass"}),
    "cross entropy": ("fraction", NO_COMBINATIONS | {"loss_function": "CrossEntropy"}),
    "missing as maximum": ("numeric", NO_COMBINATIONS | {"nan_mode": "Max"}),
    "depthwise": ("three", NO_COMBINATIONS | {"grow_policy": "Depthwise"}),
    "lossguide": ("numeric", NO_COMBINATIONS | {"grow_policy": "Lossguide", "max_leaves": 7}),
    "poisson": ("positive", NO_COMBINATIONS | {"loss_function": "Poisson", "learning_rate": 0.1}),
    "ignored column": ("numeric", NO_COMBINATIONS | {"ignored_features": ["size", "colour"]}),
}
COMBINATION_MODELS = {
    "combined regression": ("numeric", {"cat_features": CATEGORIES, "max_ctr_complexity": 3}),
    "combined fractional counters": (
        "numeric",
        {"cat_features": CATEGORIES, "max_ctr_complexity": 3, "combinations_ctr": FRACTIONAL_COUNTER},
    ),
    "combined two": ("two", {"cat_features": CATEGORIES, "max_ctr_complexity": 3}),
    "combined three": ("three", {"cat_features": CATEGORIES, "max_ctr_complexity": 3}),
}


@cache
def fit_model(name):
    target, options = (CONVERTIBLE_MODELS | COMBINATION_MODELS)[name]
    model_class = catboost.CatBoostRegressor if target in ("numeric", "positive") else catboost.CatBoostClassifier
    return model_class(**SMALL_MODEL_OPTIONS | options).fit(TABLE, TARGETS[target])


def compute_native_shap(model, table):
    """Return shape (row_count, output_count, feature_count + 1), with the base last and two classes as (−x, x)."""
    pool = catboost.Pool(table, cat_features=model.get_cat_feature_indices())
    is_symmetric = "grow_policy" not in model.get_params()
    # A non-symmetric model's values sum to its score only after a JSON round trip.
    explainer = model if is_symmetric else build_model(dump_model(model))
    values = explainer.get_feature_importance(pool, type="ShapValues").reshape(len(table), -1, table.shape[1] + 1)
    if not hasattr(model, "predict_proba") or values.shape[1] > 2:
        return values
    log_odds = values[:, 1] - values[:, 0] if values.shape[1] == 2 else values[:, 0]
    return np.stack([-log_odds, log_odds], axis=1)


def assert_matches_catboost(study, model, table=TABLE):
    scores = getattr(model, "predict_proba", model.predict)(table).reshape(len(table), -1)
    values = compute_native_shap(model, table)
    labels = [None] if scores.shape[1] == 1 else [str(label) for label in model.classes_] or ["0", "1"]
    for output, label in enumerate(labels):
        np.testing.assert_allclose(study.scores[:, study.resolve_output(label)], scores[:, output], atol=1e-10)
        result = ex.explain_shap(study, label=label)
        np.testing.assert_allclose(result.weights, values[:, output, :-1], atol=1e-10)
        np.testing.assert_allclose(result.base, values[:, output, -1], atol=1e-10)


@pytest.mark.parametrize("name", CONVERTIBLE_MODELS)
def test_treeshap_matches_native_shap_values(name):
    study = ex.Study(fit_model(name), TABLE)
    assert study.model.description == "CatBoost, 12 trees"
    assert_matches_catboost(study, fit_model(name))
    for explain in EXPLAIN_FUNCTIONS:
        assert_additive(explain(study, TABLE.index[:5]))


def test_oblivious_kernel_matches_general_kernel():
    study = ex.Study(fit_model("counters"), TABLE)
    statistics = NodeStatistics.from_model(study.model, 1)
    assert statistics.oblivious is not None
    assert NodeStatistics.from_model(ex.Study(fit_model("depthwise"), TABLE).model, 1).oblivious is None
    expected = compute_tree_shap(study.model, replace(statistics, oblivious=None), study.case_rows)
    np.testing.assert_allclose(compute_tree_shap(study.model, statistics, study.case_rows), expected, atol=1e-12)


def test_group_is_one_player_in_oblivious_trees():
    study = ex.Study(fit_model("counters"), TABLE)
    grouped = ex.explain_shap(study, groups={"all": study.features})
    np.testing.assert_allclose(grouped.weights["all"], ex.explain_shap(study).weights.sum(axis=1))


@pytest.mark.slow
def test_options_unsupported_by_native_shap_use_permutation_explainer():
    study = ex.Study(fit_model("combined two"), TABLE, TABLE[:1])
    assert ex.explain_shap(study, unit="log-odds").unit == "log-odds"
    for options in ({"unit": "probability"}, {"background": "reference"}, {"groups": {"both": ["size", "count"]}}):
        result = ex.explain_shap(study, **options)
        assert result.unit == "probability"
        np.testing.assert_allclose(result.prediction, study.scores[:, 1])


def test_scale_and_bias_are_applied():
    model = fit_model("regression").copy()
    model.set_scale_and_bias(-2.5, [7.0])
    study = ex.Study(model, TABLE)
    np.testing.assert_allclose(ex.explain_shap(study).prediction, model.predict(TABLE))
    np.testing.assert_allclose(
        ex.explain_shap(study).weights, -2.5 * compute_native_shap(fit_model("regression"), TABLE)[:, 0, :-1]
    )


def test_unseen_level_matches_catboost():
    table = TABLE.assign(colour=TABLE.colour.replace("red", "teal"), zone=TABLE.zone.replace(4, 5))
    study = ex.Study(fit_model("counters"), table)
    assert study.model.trees is not None
    assert_matches_catboost(study, fit_model("counters"), table)


def test_probability_threshold_determines_predicted_class():
    model = fit_model("counters").copy()
    model.set_probability_threshold(0.8)
    study = ex.Study(model, TABLE)
    predicted = [study.classes[index] for index in study.predicted_classes]
    assert predicted == model.predict(TABLE).tolist() != fit_model("counters").predict(TABLE).tolist()


def test_ranker_accepts_array():
    rows = TABLE[["size", "count"]].to_numpy()
    model = catboost.CatBoostRanker(**SMALL_MODEL_OPTIONS).fit(
        rows, TARGETS["fraction"], group_id=np.arange(ROW_COUNT) // 10
    )
    study = ex.Study(model, rows)
    assert study.model.trees is not None
    assert_matches_catboost(study, model, rows)


@pytest.mark.parametrize("name", COMBINATION_MODELS)
def test_feature_combinations_use_native_shap(name):
    study = ex.Study(fit_model(name), TABLE, positive="high" if name == "combined two" else None)
    assert "its splits combine several columns" in study.model.description
    assert_matches_catboost(study, fit_model(name))
    result = explain_row_sample(study, SHAP, 0, reference=True)
    assert len(result) == ROW_COUNT
    assert result.unit == ("log-odds" if study.classes else "")
    assert "CatBoost's own values" in " ".join(result.notes)


def test_text_features_use_native_shap(tmp_path):
    table = TABLE[["size"]].assign(comment=TABLE.colour + " on the " + TABLE.side.astype(str))
    options = {
        "text_features": ["comment"],
        "dictionaries": [{"dictionary_id": "Word", "occurrence_lower_bound": "1"}],
        "feature_calcers": ["BoW"],
    }
    model = catboost.CatBoostClassifier(**SMALL_MODEL_OPTIONS | options).fit(table, TARGETS["two"])
    result = ex.explain_shap(ex.Study(model, table), label="low")
    np.testing.assert_allclose(result.prediction, model.predict(table, prediction_type="RawFormulaVal"))
    model.save_model(str(tmp_path / "model.cbm"))
    with pytest.raises(ex.InputError, match="text or embedding features"):
        ex.load_model(tmp_path / "model.cbm")


def test_one_vs_all_loss_falls_back_to_black_box():
    model = catboost.CatBoostClassifier(**SMALL_MODEL_OPTIONS | NO_COMBINATIONS, loss_function="MultiClassOneVsAll")
    study = ex.Study(model.fit(TABLE, TARGETS["three"]), TABLE)
    assert "MultiClassOneVsAll" in study.model.description
    assert study.model.native_shap is None


@pytest.mark.parametrize("complexity", [1, 3])
@pytest.mark.parametrize("encoder", ["passthrough", OrdinalEncoder(dtype=int)], ids=["passthrough", "ordinal"])
def test_pipeline_ending_in_catboost_matches_native_shap(encoder, complexity):
    numeric_steps = make_pipeline(SimpleImputer(), StandardScaler())
    steps = make_column_transformer(
        (encoder, ["zone", "colour"]),
        (numeric_steps, ["size", "count"]),
        (OneHotEncoder(drop="first", sparse_output=False), ["side"]),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    estimator = catboost.CatBoostRegressor(
        **SMALL_MODEL_OPTIONS, cat_features=("zone", "colour"), max_ctr_complexity=complexity
    )
    table = TABLE  # The pipeline drops the column "sealed".
    model = make_pipeline(steps, estimator).fit(table, SIGNAL)
    study = ex.Study(model, table[table.zone != 4] if encoder != "passthrough" else table, table)
    assert (study.model.trees is not None) == (complexity == 1)
    weights = ex.explain_shap(study).weights[["zone", "colour", "size", "count", "side"]]
    np.testing.assert_allclose(weights, compute_native_shap(estimator, steps.transform(table))[:, 0, :-1], atol=1e-10)


@pytest.mark.parametrize("name", CONVERTIBLE_MODELS | COMBINATION_MODELS)
def test_rebuilt_model_matches_original(name, tmp_path):
    fit_model(name).save_model(str(tmp_path / "model"))
    rebuilt = _deserialize_model(_rebuild_file((tmp_path / "model").read_bytes()))
    assert_matches_catboost(ex.Study(rebuilt, TABLE), fit_model(name))


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["cbm", "json"])
def test_saved_file_loads_and_truncated_file_is_rejected(file_format, tmp_path):
    path = tmp_path / f"model.{file_format}"
    fit_model("counters").save_model(str(path), format=file_format)
    assert_matches_catboost(ex.Study(ex.load_model(path), TABLE), fit_model("counters"))
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ex.InputError, match="is damaged"):
        ex.load_model(path)


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        (("oblivious_trees", 0, "splits", 0, "split_index"), 10**6, "out-of-bounds"),
        (("oblivious_trees", 0, "leaf_values"), [1.0], "number of leaves"),
        (("oblivious_trees", 0, "leaf_weights"), [1.0, 2.0], "number of leaves"),
        (("scale_and_bias", 1), [0, 0, 0], "output counts differ"),
        (("features_info", "float_features", 0, "flat_feature_index"), 99, "not numbered"),
        (("features_info", "ctrs", 0, "target_border_idx"), 99, "does not match"),
        (("features_info", "ctrs", 0, "elements", 0, "cat_feature_index"), 99, "out-of-bounds"),
        (("ctr_data",), {}, "missing"),
    ],
)
def test_invalid_indices_are_rejected_before_loading(key_path, value, message, tmp_path):
    fit_model("counters").save_model(str(tmp_path / "model"), format="json")
    dump = node = json.loads((tmp_path / "model").read_bytes())
    for key in key_path[:-1]:
        node = node[key]
    node[key_path[-1]] = value
    with pytest.raises(ValueError, match=message):
        _deserialize_model(json.dumps(dump).encode())


@pytest.mark.parametrize("file_format", ["cbm", "json"])
def test_file_with_fractional_counters_gives_trained_model_scores(file_format, tmp_path):
    """Row 63: CatBoost's JSON reader replaces fractional sums with 0."""
    model = fit_model("fractional counters")
    model.save_model(str(tmp_path / "model"), format=file_format)
    study = ex.Study(ex.load_model(tmp_path / "model"), TABLE)
    assert study.model.trees is not None
    assert_matches_catboost(study, model)


def test_lossy_rebuild_is_detected_by_original_file_predictions(tmp_path, monkeypatch):
    """Row 63: the rebuild runs in this process without the counter repair, so validation must reject it."""
    run_in_subprocess = catboost_loader.run_in_subprocess
    fit_model("fractional counters").save_model(str(tmp_path / "model.cbm"))
    with monkeypatch.context() as patch:
        patch.setattr(catboost_json, "MEAN_COUNTER_TYPES", ())
        lossy_data = _rebuild_file((tmp_path / "model.cbm").read_bytes())
    monkeypatch.setattr(
        catboost_loader,
        "run_in_subprocess",
        lambda job, *arguments: lossy_data if job is _rebuild_file else run_in_subprocess(job, *arguments),
    )
    with pytest.raises(ex.InputError, match="model.cbm cannot be rebuilt exactly.*differ from the file's own"):
        ex.Study(ex.load_model(tmp_path / "model.cbm"), TABLE)


def test_model_changed_after_loading_is_not_compared_with_its_file(tmp_path):
    fit_model("regression").save_model(str(tmp_path / "model.cbm"))
    model = ex.load_model(tmp_path / "model.cbm")
    model.set_scale_and_bias(2.0, [1.0])
    np.testing.assert_allclose(ex.Study(model, TABLE).scores[:, 0], model.predict(TABLE))


@pytest.mark.slow
def test_seeded_damage_gives_file_scores_or_input_error(tmp_path):
    path = tmp_path / "model.cbm"
    fit_model("combined two").save_model(str(path))
    data = np.frombuffer(path.read_bytes(), np.uint8)
    rng = np.random.default_rng(0)
    outcomes = []
    for damaged_byte_count in [1, 1, 4, 64] * 4:
        damaged = data.copy()
        damaged[rng.integers(8, len(data), damaged_byte_count)] = 255
        path.write_bytes(damaged.tobytes())
        try:
            study = ex.Study(ex.load_model(path), TABLE, TABLE[:3], private=True)
            assert_additive(ex.explain_shap(study))
        except ex.InputError:
            outcomes.append("rejected")
            continue
        expected = catboost.CatBoost().load_model(str(path)).predict(TABLE[:3], prediction_type="Probability")
        np.testing.assert_allclose(study.scores, expected, atol=1e-10)
        outcomes.append("loaded")
    assert set(outcomes) == {"loaded", "rejected"}
