"""Inputs that break other explanation tools. Those that concern pages are in tests/browser/test_faults.py."""

import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import explainers as ex
from explainers import InputError, LimeSettings, Study
from explainers.core.schema import Feature
from explainers.methods.lime.conditions import format_interval
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import BINNED_SAMPLINGS, FIELD_CHOICES
from explainers.methods.request import Request
from explainers.narratives.cases import describe_lime_fit
from tests.support.helpers import (
    EXPLAIN_FUNCTIONS,
    ORACLE_ROOT,
    assert_additive,
    compute_brute_force_shap,
    fit_forest,
    make_forest_study,
    make_mixed_dataset,
    make_numeric_dataset,
)


def evaluate_printed_condition(condition, value):
    """Evaluate a printed condition on a feature named x."""
    return eval(condition.replace("≤", "<=").replace("≥", ">=").replace(" = ", " == "), {"x": value})


@pytest.mark.parametrize("sampling", FIELD_CHOICES["sampling"])
def test_constant_column_has_zero_weight(sampling):
    features, target = make_numeric_dataset()
    study = make_forest_study(features.assign(x3=0.1), target)
    for result in (
        ex.explain_lime(study, None, LimeSettings(sampling, n_features=4, samples=1024)),
        ex.explain_shap(study),
        ex.explain_floor(study),
    ):
        assert (result.weights.x3 == 0).all()
        assert result.weights.x0.abs().min() > 0


@pytest.mark.parametrize("sampling", BINNED_SAMPLINGS)
def test_discrete_and_dominant_values_get_separate_bins(sampling):
    features, _ = make_numeric_dataset(500)
    features = features.assign(
        x0=(features.x0 > 1).astype(int),
        x1=features.x1.abs().where(features.index % 5 == 0, 0),
        x2=features.x2.where(features.index % 5 == 1, 0),
    )
    study, settings = make_forest_study(features, features.x0 == 1), LimeSettings(sampling, 4)
    bins = ex.bin_table(study, settings).set_index("condition").share
    assert bins[["x0 = 0", "x0 = 1", "x1 = 0", "x2 = 0"]].tolist() == pytest.approx(
        [1 - features.x0.mean(), features.x0.mean(), 0.8, 0.8]
    )
    assert bins.index.str.contains("x1").sum() >= 3
    assert (ex.explain_lime(study, None, settings).order[:, 0] == 0).all()
    assert (ex.look_inside(study, "0", settings).samples.values[2] == 0).mean() > 0.5


def test_missing_value_is_separate_bin():
    features, target = make_numeric_dataset(500)
    features = features.assign(x0=features.x0.mask(features.index % 5 == 0), x1=np.where(features.x1 > 0, 1, np.nan))
    study = make_forest_study(features, 5 * features.x0.isna() + 3 * features.x1.isna() + target / 100)
    samples = ex.look_inside(study, "0", LimeSettings(neighbours="classic")).samples
    assert np.average(np.isnan(samples.values), axis=1, weights=samples.prior_weights)[:2] == pytest.approx(
        features.isna().mean()[:2].tolist(), abs=0.002
    )
    for sampling in ("quantile", "normal"):
        result = ex.explain_lime(study, ["0"], LimeSettings(sampling))
        assert (result.conditions.x0.iloc[0], result.weights.x0.iloc[0]) == ("x0 is missing", pytest.approx(5, abs=0.6))


@pytest.mark.parametrize("side", [-1, 1])
def test_missing_value_follows_learned_branch(side):
    features, _ = make_numeric_dataset()
    missing_mask = features.index % 4 == 0
    target = np.where(missing_mask, side, np.sign(features.x0)) + features.x1 / 10
    features = features.assign(x0=features.x0.mask(missing_mask))
    model = DecisionTreeRegressor(max_depth=3).fit(features, target)
    assert model.tree_.missing_go_to_left[0] == (side < 0)
    study = Study(model, features, features[:1])
    for explain in EXPLAIN_FUNCTIONS:
        assert explain(study).score.iloc[0] == pytest.approx(model.predict(features[:1])[0])
    np.testing.assert_allclose(
        ex.explain_shap(study).weights.iloc[0],
        compute_brute_force_shap([model.tree_], features.iloc[0].to_numpy(), [[0], [1], [2], [3]]),
        atol=1e-12,
    )


def test_model_receives_original_dtypes_and_levels_match_by_name():
    features, _ = make_mixed_dataset()
    features["wear"] = pd.Categorical(
        np.resize(["low", "high", "mid"], len(features)), ["low", "mid", "high"], ordered=True
    )

    def model(rows):
        assert rows.dtypes.equals(features.dtypes)
        return rows.wear.cat.codes + 10 * (rows.colour == "red") + 100 * rows.sealed

    case = pd.DataFrame(
        {"size": [9.0], "count": [3], "colour": pd.Categorical(["red"]), "sealed": ["TRUE"], "wear": ["high"]}
    )
    assert ex.explain_lime(Study(model, features, case)).score.iloc[0] == 112
    assert ex.explain_lime(Study(model, features, case.assign(colour="mauve"))).score.iloc[0] == 102
    with pytest.raises(InputError, match="wear is 'worst', a level that the reference lacks"):
        ex.explain_lime(Study(model, features, case.assign(wear="worst")))


def test_pipeline_has_one_weight_per_column_and_receives_only_valid_rows():
    features, target = make_mixed_dataset()
    features["count"] = features["count"] % 4 * 7  # Category codes: the encoder rejects any other number.
    steps = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(), ["colour", "count", "sealed"]))
    study = Study(make_pipeline(steps, RandomForestRegressor(5)).fit(features, target), features, features[:5])
    for result in (*(explain(study) for explain in EXPLAIN_FUNCTIONS), ex.explain_lime(study, None, ex.LOCAL_TREE)):
        assert list(result.weights) == ["size", "count", "colour", "sealed"]
        assert_additive(result)


def test_columns_are_matched_by_name():
    features, target = make_numeric_dataset()
    model = fit_forest(features, target)
    shuffled = Study(
        model, features[features.columns[::-1]].assign(note="a"), features[["x2", "x0", "x3", "x1"]][:9].assign(extra=1)
    )
    for explain in EXPLAIN_FUNCTIONS:
        pd.testing.assert_frame_equal(explain(shuffled).weights, explain(Study(model, features, features[:9])).weights)
    with pytest.raises(InputError, match="lacks the column 'x2'"):
        Study(model, features, features.drop(columns="x2"))


def test_values_at_and_adjacent_to_threshold_reach_correct_leaf():
    features, target = make_numeric_dataset(200)
    features = features[["x0"]]
    model = DecisionTreeRegressor().fit(features, target)
    thresholds = model.tree_.threshold[model.tree_.feature == 0]
    adjacent = [
        np.nextafter(thresholds.astype(dtype), dtype(direction))
        for dtype in (np.float32, np.float64)
        for direction in (-np.inf, np.inf)
    ]
    cases = pd.DataFrame({"x0": np.concatenate([thresholds, *adjacent])})
    for explain in (ex.explain_shap, ex.explain_floor):
        np.testing.assert_allclose(explain(Study(model, features, cases)).prediction, model.predict(cases), atol=1e-12)


def test_attributions_are_additive_in_very_deep_trees():
    features = pd.DataFrame(np.eye(130)).add_prefix("x")
    model = DecisionTreeRegressor().fit(features, np.random.default_rng(0).normal(size=130))
    assert model.get_depth() > 100
    for explain in (ex.explain_shap, ex.explain_floor):
        assert_additive(
            explain(Study(model, features, pd.concat([features, 1 - features, features * 0], ignore_index=True)))
        )


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.arange(300) % 4},
        {"class_weight": "balanced"},
        {"class_weight": "balanced_subsample"},
        {"max_samples": 0.4},
        {"bootstrap": False},
    ],
    ids=lambda options: next(iter(options)),
)
def test_weights_and_sampling_options(options):
    features, target = make_numeric_dataset()
    if "weights" in options and sklearn.__version__.startswith("1.8."):
        options = {"weights": options["weights"] + 1}  # Version 1.8 does not record zero-weight rows.
    bagged = options.get("bootstrap", True)
    model = fit_forest(features, target > 1, 60, oob_score=bagged, min_samples_leaf=3, **options)
    study = Study(model, features, features[:20], target=target > 1)
    shap, floor = ex.explain_shap(study), ex.explain_floor(study, reference=True)
    assert_additive(shap)
    assert "rows that each tree was grown on, with their weights" in shap.notes[0]
    np.testing.assert_allclose(
        floor.prediction, (model.oob_decision_function_ if bagged else model.predict_proba(features))[:, 1], atol=1e-9
    )


def test_log_odds_are_labelled_and_never_mixed_with_probabilities():
    features, target = make_numeric_dataset()
    model = GradientBoostingClassifier(n_estimators=10).fit(features, target > 0)
    lime, *additive_results = (explain(Study(model, features, features[:9])) for explain in EXPLAIN_FUNCTIONS)
    assert lime.unit == "probability"
    np.testing.assert_allclose(lime.score, model.predict_proba(features[:9])[:, 1])
    for result in additive_results:
        assert set(result.to_frame().unit) == {"log-odds"}
        np.testing.assert_allclose(result.prediction, model.decision_function(features[:9]))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [1, 2, 3, 5], ["a", "b", "c"]])
@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
def test_user_labels_are_preserved(labels, explain):
    features, target = make_numeric_dataset()
    model = fit_forest(features, np.array(labels)[pd.qcut(target, len(labels), labels=False)])
    study = Study(model, features, features[:20])
    expected = [labels[1]] * 20 if len(labels) == 2 else model.predict(features[:20])
    assert explain(study).label.tolist() == list(map(str, expected))
    first, last = explain(study, label=labels[0]), explain(study, label=labels[-1])
    np.testing.assert_allclose(first.score, model.predict_proba(features[:20])[:, 0], atol=1e-12)
    assert_additive(first)
    if len(labels) == 2:
        np.testing.assert_array_equal(first.weights, -last.weights)


@pytest.mark.parametrize(
    "settings",
    [None, LimeSettings("kde", selection="lasso"), ex.LOCAL_TREE, ex.LIME_DEFAULTS, "shap", "floor"],
    ids=str,
)
def test_result_is_identical_for_single_case_and_batch(settings):
    features, target = make_numeric_dataset(600, 5)
    model, cases = fit_forest(features, target, 40), pd.concat([features[:149], features[37:38]], ignore_index=True)

    def explain(ids):
        study = Study(model, features, cases, private=True)  # Each call gets an empty cache.
        method = {"shap": ex.explain_shap, "floor": ex.explain_floor}.get(settings)
        return (method(study, ids) if method else ex.explain_lime(study, ids, settings)).to_frame()

    batch, single = explain(None), explain(["37"]).drop(columns="case")
    for case in ("37", "149"):
        pd.testing.assert_frame_equal(
            batch[batch.case == case].drop(columns="case").reset_index(drop=True), single, check_exact=True
        )


def test_fit_far_from_score_has_poor_verdict():
    features, _ = make_numeric_dataset(500)
    study = Study(lambda rows: 1.0 * (rows.x0 > 2), features, features[:1].assign(x0=2.5), target=features.x0 > 2)
    poor = ex.explain_lime(study, None, ex.LIME_DEFAULTS)
    assert_additive(poor)
    assert re.match("LIME's fit is poor.*other side of the threshold", describe_lime_fit(poor))
    assert ex.verdicts(ex.explain_lime(study)).tolist() == ["good"]


@pytest.mark.parametrize(
    "base_settings",
    [
        LimeSettings(neighbours="classic"),
        LimeSettings("kde", distance="euclidean"),
        LimeSettings("local"),
        LimeSettings("reference"),
    ],
    ids=str,
)
def test_setting_is_active_exactly_if_it_changes_result(base_settings):
    study = make_forest_study(*make_numeric_dataset())
    changes = {
        "bins": 5,
        "gower_power": 2,
        "kernel_width": 0.8,
        "radius": 0.5,
        "samples": 512,
        "seed": 1,
        "draws": "random",
        "distance": "manhattan",
    }
    for name, value in changes.items():
        study = study.with_private_cache()
        before, after = (
            LIME.explain(Request(study, study.select("0"), settings=settings, use_cache=False)).weights
            for settings in (base_settings, LimeSettings(**vars(base_settings) | {name: value}))
        )
        assert before.equals(after) != (name in base_settings.get_effective_fields()), name


@pytest.mark.parametrize(
    "change",
    [
        lambda features: features[::-1],
        lambda features: features.sample(frac=1, replace=True, random_state=0, ignore_index=True),
        lambda features: features[:100],
    ],
    ids=["reordered", "resampled", "cut"],
)
@pytest.mark.parametrize("library", ["scikit-learn", "R"])
def test_modified_training_table_is_detected(library, change):
    features, target = make_numeric_dataset()
    model = fit_forest(features, target)
    if library == "R":
        model, features = (
            ex.load_model(ORACLE_ROOT / "r_forests" / "iris.rds"),
            pd.read_csv(ORACLE_ROOT / "r_forests" / "iris_train.csv"),
        )
    study = Study(model, change(features))
    result = ex.explain_floor(study, reference=True)
    assert "All trees are used" in result.notes[-1]
    np.testing.assert_allclose(
        result.prediction, study.reference_scores[np.arange(len(result)), result.outputs], atol=1e-12
    )


def test_constant_model_and_rows_never_out_of_bag():
    features, target = make_numeric_dataset()
    constant_study = Study(DecisionTreeRegressor().fit(features, np.full(len(features), 0.25)), features, features[:2])
    for explain in EXPLAIN_FUNCTIONS:
        assert (explain(constant_study).weights.fillna(0) == 0).all(axis=None)
        assert explain(constant_study).base.tolist() == pytest.approx([0.25, 0.25])
    assert "constant" in ex.explain_lime(constant_study).notes[0]
    model = fit_forest(features, target, 2)
    always_in_bag_count = len(set(model.estimators_samples_[0]) & set(model.estimators_samples_[1]))
    result = ex.explain_floor(Study(model, features), reference=True)
    assert (len(result), result.notes[0]) == (
        len(features) - always_in_bag_count,
        f"Left out: {always_in_bag_count} rows never out of bag.",
    )


@pytest.mark.parametrize(("centre", "spread"), [(1.5175, 0.0005), (0.001, 0.0001), (-4e6, 3), (0, 1e-9)])
@pytest.mark.parametrize(
    "settings", [LimeSettings("quantile", 10), LimeSettings("local", surrogate="tree", samples=256)], ids=str
)
def test_printed_condition_is_true_for_case(centre, spread, settings):
    features = pd.DataFrame({"x": np.random.default_rng(0).normal(centre, spread, 301)})
    result = ex.explain_lime(Study(lambda rows: (rows.x - centre) / spread, features), None, settings)
    assert all(
        evaluate_printed_condition(condition, value) for condition, value in zip(result.conditions.x, features.x)
    )
    assert not settings.is_binned or result.conditions.x.nunique() >= 10


def test_printed_condition_is_true_one_ulp_from_bin_edge():
    for edge in np.random.default_rng(0).normal(size=200).tolist():
        assert evaluate_printed_condition(format_interval(Feature("x"), -np.inf, edge, edge), edge)
        assert evaluate_printed_condition(
            format_interval(Feature("x"), edge, np.inf, above := np.nextafter(edge, np.inf)), above
        )


def test_case_outside_reference_range_has_note():
    features, _ = make_numeric_dataset()
    result = ex.explain_lime(
        Study(lambda rows: rows.x0, features, features[:1].assign(x0=50.0)), None, LimeSettings("quantile", 4)
    )
    assert result.score.iloc[0] == 50
    assert re.fullmatch(r"x0 > 0\.\d+", result.conditions.x0.iloc[0])
    assert "outside the reference range in x0" in result.notes[0]
