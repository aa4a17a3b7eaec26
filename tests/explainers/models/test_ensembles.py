"""Meta-estimators of trees: calibration, transformed targets, AdaBoost, bagging and voting."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import explainers as ex
from explainers.narratives.cases import plain_words
from tests.support.helpers import assert_additive, compute_brute_force_shap, make_mixed_dataset, make_numeric_dataset

FEATURES, TARGET = make_numeric_dataset(200)
THREE_CLASS_LABELS = pd.qcut(TARGET, 3, labels=["a", "b", "c"]).astype(str)
FOREST = ensemble.RandomForestClassifier(4, max_depth=4, random_state=0)
REGRESSOR = ensemble.RandomForestRegressor(4, max_depth=4, random_state=0)
BOOSTED = ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0)
SINGLETON_GROUPS = [[0], [1], [2], [3]]


def explain_and_verify(model, features=FEATURES, label=None, **options):
    """Return TreeSHAP values for the first 30 rows, after asserting that scores match and attributions are additive."""
    study = ex.Study(model, features, features[:30], **options)
    if study.classes:
        expected = model.predict_proba(features[:30])[
            :, [list(map(str, model.classes_)).index(name) for name in study.classes]
        ]
    else:
        expected = model.predict(features[:30])[:, None]
    np.testing.assert_allclose(study.scores, expected, atol=1e-6)
    floor = ex.explain_floor(study, label=label)
    result = ex.explain_shap(study, label=label)
    assert result.exact
    assert floor.unit == result.unit
    assert_additive(result)
    assert_additive(floor)
    np.testing.assert_allclose(floor.score, result.score, atol=1e-9)
    return result


def compute_expected_shap(forest, output=0):
    trees = [member.tree_ for member in getattr(forest, "estimators_", [forest])]
    return np.array([compute_brute_force_shap(trees, row, SINGLETON_GROUPS, output) for row in FEATURES[:3].to_numpy()])


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("variant", ["folds", "refit", "frozen"])
def test_calibrated_model_is_explained_before_calibration(method, variant):
    inner = FrozenEstimator(clone(FOREST).fit(FEATURES, TARGET > 0)) if variant == "frozen" else FOREST
    model = CalibratedClassifierCV(inner, method=method, cv=2, ensemble=variant == "folds").fit(FEATURES, TARGET > 0)
    folds = [fold.estimator for fold in model.calibrated_classifiers_]
    result = explain_and_verify(model)
    assert result.unit == "mean leaf share before calibration"
    np.testing.assert_allclose(
        result.weights[:3], np.mean([compute_expected_shap(fold, 1) for fold in folds], 0), atol=1e-9
    )
    np.testing.assert_allclose(ex.explain_lime(result.study, [0]).score, model.predict_proba(FEATURES[:1])[:, 1])


@pytest.mark.parametrize(
    ("target", "label", "positive"),
    [(TARGET > 0, "False", None), (TARGET > 0, None, False), (THREE_CLASS_LABELS, "b", None)],
)
def test_calibrated_log_odds_match_for_each_class(target, label, positive):
    model = CalibratedClassifierCV(BOOSTED, cv=2).fit(FEATURES, target)
    result = explain_and_verify(model, label=label, positive=positive)
    expected = np.mean(
        [fold.estimator.decision_function(FEATURES[:30]) for fold in model.calibrated_classifiers_], axis=0
    )
    assert result.unit == "log-odds before calibration"
    np.testing.assert_allclose(result.score, expected[:, 1] if expected.ndim == 2 else -expected, atol=1e-9)
    copied = pickle.loads(pickle.dumps(result.study.model))
    np.testing.assert_array_equal(copied.predict(result.study.case_rows), result.study.scores)


@pytest.mark.parametrize("is_inside", [True, False])
def test_calibration_inside_or_around_sparse_pipeline(is_inside):
    features, target = make_mixed_dataset(200)
    features.loc[150, "colour"] = "rare"  # One fold's encoder never sees this level.
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["colour"]), ("passthrough", ["size", "count"]), sparse_threshold=1)
    booster = xgboost.XGBClassifier(n_estimators=5, n_jobs=1)
    if is_inside:
        model = make_pipeline(steps, CalibratedClassifierCV(booster, method="isotonic", cv=2))
    else:
        model = CalibratedClassifierCV(make_pipeline(steps, booster), method="isotonic", cv=2)
    features = features.drop(columns="sealed")
    model.fit(features, target > target.median())
    transformed = model[0].transform(features[:30]) if is_inside else features[:30]
    folds = (model[-1] if is_inside else model).calibrated_classifiers_
    expected = np.mean([fold.estimator.predict(transformed, output_margin=True) for fold in folds], axis=0)
    np.testing.assert_allclose(explain_and_verify(model, features).score, expected, atol=1e-5)


def test_calibration_folds_with_native_categories():
    features, target = make_mixed_dataset(300)
    features = features.astype({"colour": "category"})
    booster = lightgbm.LGBMClassifier(n_estimators=4, verbose=-1, min_data_per_group=5, cat_smooth=1, n_jobs=1)
    model = CalibratedClassifierCV(booster, cv=2).fit(features, target > target.median())
    folds = [fold.estimator for fold in model.calibrated_classifiers_]
    expected = np.mean([fold.predict(features[:30], pred_contrib=True)[:, :-1] for fold in folds], axis=0)
    assert expected[:, 2].any()
    np.testing.assert_allclose(explain_and_verify(model, features).weights, expected, atol=1e-9)


def test_inner_trees_are_validated_against_inner_model():
    model = TransformedTargetRegressor(REGRESSOR, func=np.arcsinh, inverse_func=np.sinh).fit(FEATURES, TARGET)
    original_predict = model.regressor_.predict
    model.regressor_.predict = lambda rows: original_predict(rows) + (np.asarray(rows)[:, 0] > 9)
    assert "own predictions" in ex.Study(model, FEATURES.assign(x0=FEATURES.x0 + 9)).model.description
    with pytest.raises(ex.InputError, match="inner model's output"):
        ex.Study(model, FEATURES, FEATURES.assign(x0=10.0))


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({"func": np.log, "inverse_func": np.exp}, "log of the prediction"),
        ({"func": np.log1p, "inverse_func": np.expm1}, "log(1 + prediction)"),
        ({"transformer": QuantileTransformer(n_quantiles=20)}, "transformed prediction"),
    ],
)
def test_transformed_target_is_explained_on_transformed_scale(options, unit):
    target = np.exp(TARGET)
    model = TransformedTargetRegressor(REGRESSOR, **options).fit(FEATURES, target)
    result = explain_and_verify(model, target=target)
    assert result.unit == unit
    np.testing.assert_allclose(result.weights[:3], compute_expected_shap(model.regressor_), atol=1e-9)
    assert not ex.explain_floor(result.study).bootstrap.abs().max() > 1e-9  # the labels' mean is on another scale
    narrative = plain_words(result.study, 0)
    assert f", in {unit}:" in " ".join(narrative["pushes"])
    assert f"{model.predict(FEATURES[:1])[0]:.3g}" in narrative["score"][0]
    for pipeline in (
        make_pipeline(StandardScaler(), model),
        clone(model).set_params(regressor=make_pipeline(REGRESSOR)),
    ):
        np.testing.assert_allclose(
            explain_and_verify(clone(pipeline).fit(FEATURES, target)).weights, result.weights, atol=1e-9
        )


def test_wrapped_linear_model_keeps_linear_terms():
    centred = (FEATURES - FEATURES.mean())[:30]
    model = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp).fit(FEATURES, np.exp(TARGET))
    result = explain_and_verify(model)
    assert result.unit == "log of the prediction"
    np.testing.assert_allclose(result.weights, centred * model.regressor_.coef_, atol=1e-9)
    model = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(FEATURES, TARGET > 0)
    result = explain_and_verify(model)
    slopes = np.mean([fold.estimator.coef_[0] for fold in model.calibrated_classifiers_], axis=0)
    assert result.unit == "log-odds before calibration"
    np.testing.assert_allclose(result.weights, centred * slopes, atol=1e-9)


@pytest.mark.parametrize("target", [TARGET > 0, THREE_CLASS_LABELS])
def test_adaboost_attributions_sum_to_log_odds(target):
    model = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=6, random_state=0).fit(
        FEATURES, target
    )
    result = explain_and_verify(model, label=model.classes_[1])
    expected = model.decision_function(FEATURES[:30])
    assert result.unit == "log-odds"
    np.testing.assert_allclose(result.score, expected if expected.ndim == 1 else expected[:, 1] / 2, atol=1e-12)


def test_bagging_with_duplicate_features():
    tree = DecisionTreeRegressor(max_depth=4)
    model = ensemble.BaggingRegressor(tree, 4, bootstrap_features=True, random_state=0).fit(FEATURES, TARGET)
    expected = np.zeros((3, 4))
    for member, feature_indices in zip(model.estimators_, model.estimators_features_):
        groups = [np.flatnonzero(feature_indices == index).tolist() for index in range(4)]
        expected += [
            compute_brute_force_shap([member.tree_], row[feature_indices], groups) for row in FEATURES[:3].to_numpy()
        ]
    np.testing.assert_allclose(explain_and_verify(model).weights[:3], expected / 4, atol=1e-9)


def test_bagging_matches_out_of_bag_predictions():
    model = ensemble.BaggingRegressor(n_estimators=25, max_features=3, oob_score=True, random_state=0).fit(
        FEATURES, TARGET
    )
    np.testing.assert_allclose(ex.explain_floor(ex.Study(model, FEATURES), reference=True).score, model.oob_prediction_)
    assert ex.Study(model, FEATURES[::-1]).model.trees.bag.in_bag_mask is None


@pytest.mark.parametrize(
    "member", [make_pipeline(StandardScaler(), REGRESSOR), ensemble.GradientBoostingRegressor(n_estimators=4)]
)
def test_bagging_of_additive_tree_ensembles_is_exact(member):
    explain_and_verify(ensemble.BaggingRegressor(member, 3, max_features=3, random_state=0).fit(FEATURES, TARGET))


def test_voting_applies_member_weights():
    booster = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    members = [("forest", make_pipeline(StandardScaler(), REGRESSOR)), ("none", "drop"), ("booster", booster)]
    model = ensemble.VotingRegressor(members, weights=[1, 5, 3]).fit(FEATURES, TARGET)
    boosted = model.estimators_[1].predict(FEATURES[:3], pred_contrib=True)[:, :-1]
    expected = (compute_expected_shap(clone(REGRESSOR).fit(FEATURES, TARGET)) + 3 * boosted) / 4
    np.testing.assert_allclose(explain_and_verify(model).weights[:3], expected, atol=1e-9)


def test_soft_voting_preserves_tie_breaking():
    members = [("a", ensemble.RandomForestClassifier(6)), ("b", ensemble.ExtraTreesClassifier(9))]
    model = ensemble.VotingClassifier(members, voting="soft").set_params(a__random_state=0, b__random_state=0)
    assert explain_and_verify(model.fit(FEATURES, THREE_CLASS_LABELS)).unit == "probability"
    cases = make_numeric_dataset(3000, seed=1)[0]
    study = ex.Study(model, FEATURES, cases)
    assert [study.classes[index] for index in study.predicted_classes] == model.predict(cases).tolist()


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ensemble.AdaBoostRegressor(n_estimators=3), "median"),
        (ensemble.AdaBoostClassifier(FOREST, n_estimators=2), "not single trees"),
        (ensemble.BaggingClassifier(KNeighborsClassifier(), 2), "KNeighborsClassifier is not read as trees"),
        (ensemble.BaggingClassifier(BOOSTED, 2), "whose trees add up to log-odds"),
        (ensemble.VotingClassifier([("a", FOREST), ("b", BOOSTED)]), "hard vote"),
        (ensemble.VotingClassifier([("a", FOREST), ("b", BOOSTED)], voting="soft"), "add up to log-odds"),
        (ensemble.VotingRegressor([("a", REGRESSOR), ("b", Ridge())]), "Ridge is not read as trees"),
        (ensemble.StackingClassifier([("a", FOREST)], cv=2), "to another model"),
        (CalibratedClassifierCV(CalibratedClassifierCV(FOREST, cv=2), cv=2), "reworks the output of its trees as well"),
    ],
)
def test_non_additive_ensemble_reports_fallback_reason(model, reason):
    study = ex.Study(
        model.fit(FEATURES, TARGET if "Regressor" in type(model).__name__ else TARGET > 0), FEATURES, FEATURES[:2]
    )
    assert study.model.trees is None
    assert reason in study.model.description
