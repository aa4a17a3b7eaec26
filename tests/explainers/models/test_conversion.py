"""Models converted to forests, compared with their libraries' predictions and Shapley values."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline

import explainers as ex
from explainers.models.forest import convert_float32_threshold
from tests.support.helpers import (
    EXPLAIN_FUNCTIONS,
    assert_additive,
    compute_brute_force_shap,
    fit_forest,
    make_mixed_dataset,
    make_numeric_dataset,
)

BOOSTERS = {
    "classic": (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier, {"n_estimators": 8}),
    "histogram": (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier, {"max_iter": 8}),
    "xgboost": (xgboost.XGBRegressor, xgboost.XGBClassifier, {"n_estimators": 8, "enable_categorical": True}),
    "lightgbm": (
        lightgbm.LGBMRegressor,
        lightgbm.LGBMClassifier,
        {"n_estimators": 8, "verbose": -1, "min_data_per_group": 5},
    ),
}


def compute_native_shap(name, model, features):
    """Return shape (row_count, class_count, feature_count) from the library's TreeSHAP, or else from shap."""
    if name == "xgboost":
        values = model.get_booster().predict(xgboost.DMatrix(features, enable_categorical=True), pred_contribs=True)
    elif name == "lightgbm":
        values = model.predict(features, pred_contrib=True)
    else:
        return shap.TreeExplainer(model).shap_values(features)[:, None]
    return values.reshape(len(features), -1, features.shape[1] + 1)[:, :, :-1]


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("name", BOOSTERS)
def test_boosters_match_native_scores_and_shap_values(name, class_count):
    features, target = make_numeric_dataset() if name == "classic" else make_mixed_dataset()
    features = features if name == "classic" else features.astype({"colour": "category"})
    *model_classes, options = BOOSTERS[name]
    model = model_classes[bool(class_count)](**options).fit(
        features, pd.qcut(target, class_count, labels=False) if class_count else target
    )
    reordered = (
        features
        if name == "classic"
        else features.astype({"colour": pd.CategoricalDtype(["red", "grey", "green", "blue"])})
    )
    study = ex.Study(model, reordered, reordered[:60])
    np.testing.assert_allclose(
        study.scores,
        model.predict_proba(features[:60]) if class_count else model.predict(features[:60])[:, None],
        rtol=2e-5,
    )
    for explain in EXPLAIN_FUNCTIONS:
        assert_additive(explain(study))
    if name in ("xgboost", "lightgbm") or (name == "classic" and class_count < 3):
        result = ex.explain_shap(study, label=class_count - 1 if class_count else None)
        np.testing.assert_allclose(
            result.weights,
            compute_native_shap(name, model, features[:60])[:, -1],
            atol=1e-5 if name == "xgboost" else 1e-9,
        )


@pytest.mark.parametrize("name", ["histogram", "xgboost", "lightgbm"])
def test_high_cardinality_splits_ignore_level_order(name):
    rng = np.random.default_rng(0)
    names = [f"level {code:02}" for code in range(70)]
    codes = rng.integers([70, 5], size=(3000, 2))
    target = rng.normal(size=70)[codes[:, 0]] + codes[:, 1] % 2
    features = pd.DataFrame({"many": pd.Categorical.from_codes(codes[:, 0], names), "few": pd.Categorical(codes[:, 1])})
    features = features.mask(rng.random(features.shape) < 0.05).dropna(how="all")
    model = BOOSTERS[name][0](**BOOSTERS[name][2]).fit(features, target[features.index])
    study = ex.Study(model, features.assign(many=features.many.cat.reorder_categories(names[::-1])))
    np.testing.assert_allclose(study.scores[:, 0], model.predict(features), atol=1e-5)
    np.testing.assert_allclose(ex.explain_floor(study).prediction, model.predict(features), atol=1e-5)
    if name != "histogram":
        np.testing.assert_allclose(
            ex.explain_shap(study).weights, compute_native_shap(name, model, features)[:, 0], atol=1e-5
        )


def test_xgboost_non_ascii_levels_are_matched_or_rejected():
    features = pd.DataFrame({"town": pd.Categorical(["Ávila", "Zürich", "Bonn", "Évora"] * 30)})
    model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(features, features.town.cat.codes)
    for table in (features, features.astype(str)):
        np.testing.assert_allclose(ex.Study(model, table).scores[:, 0], model.predict(features), rtol=1e-5)
    reordered = features.assign(town=features.town.cat.reorder_categories(features.town.cat.categories[::-1]))
    stored_levels = dict(model.get_booster().get_categories(export_to_arrow=True).to_arrow())["town"].cast("binary")
    if "Évora".encode() in stored_levels.to_pylist():
        np.testing.assert_allclose(ex.Study(model, reordered).scores[:, 0], model.predict(features), rtol=1e-5)
    else:
        with pytest.raises(ex.InputError, match="truncated them"):
            ex.Study(model, reordered)


@pytest.mark.parametrize("name", BOOSTERS)
def test_trees_without_splits_give_zero_attributions(name):
    features, target = make_numeric_dataset()
    features = features * 0
    model = BOOSTERS[name][0](**BOOSTERS[name][2]).fit(features, target)
    for explain in (ex.explain_shap, ex.explain_floor):
        result = explain(ex.Study(model, features, features[:5]))
        assert result.exact
        assert not result.weights.to_numpy().any()
        np.testing.assert_allclose(result.base, model.predict(features[:5]), atol=1e-6)


def test_hist_gradient_boosting_matches_shap_library():
    features, target = make_numeric_dataset()
    model = ensemble.HistGradientBoostingRegressor(max_iter=10).fit(features, target)
    np.testing.assert_allclose(
        ex.explain_shap(ex.Study(model, features)).weights, compute_native_shap("", model, features)[:, 0], atol=1e-9
    )


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(n_estimators=5, objective="count:poisson"),
        xgboost.XGBRegressor(n_estimators=5, booster="dart", rate_drop=0.5, tree_method="exact", gamma=5),
        lightgbm.LGBMRegressor(n_estimators=5, objective="poisson", verbose=-1),
        lightgbm.LGBMRegressor(n_estimators=5, boosting_type="rf", subsample=0.5, subsample_freq=1, verbose=-1),
        ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5),
    ],
    ids=["xgboost-poisson", "xgboost-dart", "lightgbm-poisson", "lightgbm-forest", "histogram-poisson"],
)
def test_other_objectives_are_converted_to_trees(model):
    features, target = make_numeric_dataset()
    study = ex.Study(model.fit(features, np.exp(target / 2)), features, features[:20])
    np.testing.assert_allclose(study.scores[:, 0], model.predict(features[:20]), rtol=1e-5)
    assert_additive(ex.explain_floor(study))


def test_early_stopping_uses_best_iteration():
    (features, target), (validation_features, truth) = make_numeric_dataset(), make_numeric_dataset(seed=1)
    model = xgboost.XGBRegressor(n_estimators=200, early_stopping_rounds=5).fit(
        features, target, eval_set=[(validation_features, truth)], verbose=False
    )
    assert ex.Study(model, features).model.forest.tree_count == model.best_iteration + 1 < 200


def make_one_hot_pipeline(estimator, **options):
    numeric = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    steps = (numeric, ["size", "count"]), (preprocessing.OneHotEncoder(**options), ["colour"])
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), estimator)


def test_one_hot_group_is_one_player():
    features, target = make_mixed_dataset()
    pipeline = make_one_hot_pipeline(ensemble.RandomForestRegressor(3, max_depth=6, random_state=0)).fit(
        features, target
    )
    result = ex.explain_shap(ex.Study(pipeline, features, features[:4]))
    for row, weights in zip(pipeline[:-1].transform(features[:4]), result.weights.to_numpy()):
        expected = compute_brute_force_shap(
            [tree.tree_ for tree in pipeline[-1]], row, [[0, 2], [1], [3, 4, 5, 6], [7]]
        )
        np.testing.assert_allclose(weights, expected, atol=1e-12)
    assert "one-hot" in result.notes[-1]


def test_pipeline_matches_out_of_bag_predictions():
    features, target = make_mixed_dataset()
    pipeline = make_one_hot_pipeline(
        ensemble.RandomForestRegressor(40, oob_score=True, random_state=0), drop="first"
    ).fit(features, target)
    np.testing.assert_allclose(
        ex.explain_floor(ex.Study(pipeline, features), reference=True).prediction, pipeline[-1].oob_prediction_
    )


def round_trip_csv(table, directory):
    table.to_csv(directory / "table.csv", index=False)
    return ex.read_table(directory / "table.csv")


def test_ordinal_pipeline_receives_raw_level_text(tmp_path):
    features, target = make_mixed_dataset()
    training_table = features.assign(colour=" " + features.colour.replace("grey", "?"))
    encoder = make_column_transformer((preprocessing.OrdinalEncoder(), ["colour"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[0])).fit(
        training_table, target
    )
    study = ex.Study(pipeline, round_trip_csv(training_table, tmp_path))
    np.testing.assert_allclose(ex.explain_floor(study).score, pipeline.predict(training_table))
    assert "read 'red' as ' red'" in study.metadata.notes[0]


def test_levels_unknown_to_encoder_are_normalized_or_rejected(tmp_path):
    features, target = make_mixed_dataset()
    codes = features.assign(colour=pd.factorize(features.colour)[0])
    padded = codes.assign(colour="0" + codes.colour.astype(str))
    pipeline = make_one_hot_pipeline(ensemble.RandomForestRegressor(3), handle_unknown="ignore").fit(padded, target)
    loaded = round_trip_csv(codes, tmp_path)
    for table in (loaded, loaded.astype({"colour": "category"})):
        np.testing.assert_allclose(ex.Study(pipeline, table).scores[:, 0], pipeline.predict(padded))
    for table in (features, codes):
        with pytest.raises(ex.InputError, match="knows none of the values of 'colour'"):
            ex.Study(pipeline, table)


def test_native_missing_value_and_threshold_are_applied(tmp_path):
    features, target = make_numeric_dataset()
    model, cases = (
        xgboost.XGBRegressor(n_estimators=9, missing=-999).fit(features, target),
        features[:9].assign(x0=-999.0),
    )
    np.testing.assert_allclose(ex.Study(model, features, cases).scores[:, 0], model.predict(cases), atol=1e-5)
    model = FixedThresholdClassifier(ensemble.RandomForestClassifier(9), threshold=0.2).fit(features, target > 0)
    np.testing.assert_array_equal(
        (study := ex.Study(model, features)).predict_classes(study.scores), model.predict(features)
    )
    features, target = make_mixed_dataset()
    with_missing = features.assign(colour=features.colour.mask(features.colour == "red"))
    pipeline = make_one_hot_pipeline(ensemble.RandomForestRegressor(3), handle_unknown="ignore").fit(
        with_missing, target
    )
    with_none_text = with_missing.fillna({"colour": "None"})
    np.testing.assert_allclose(
        ex.Study(pipeline, round_trip_csv(with_none_text, tmp_path)).scores[:, 0], pipeline.predict(with_missing)
    )
    np.testing.assert_allclose(ex.Study(pipeline, with_none_text).scores[:, 0], pipeline.predict(with_none_text))
    with pytest.raises(ex.InputError, match="two kinds of missing value"):
        ex.Study(pipeline, features.assign(colour=pd.Series([None, np.nan, *features.colour[2:]], dtype=object)))


def test_pipeline_is_converted_only_if_scores_match():
    features, target = make_numeric_dataset()
    mixing = make_pipeline(PCA(2), ensemble.RandomForestRegressor(3)).fit(features, target)
    codes = features.round().clip(-2, 2)
    sparse = make_pipeline(preprocessing.OneHotEncoder(), xgboost.XGBRegressor(n_estimators=5)).fit(codes, target)
    assert_additive(ex.explain_floor(exact := ex.Study(sparse, codes)))
    np.testing.assert_allclose(exact.scores[:, 0], sparse.predict(codes), atol=1e-5)
    altered = fit_forest(features, target > 0)
    altered.predict_proba = lambda rows: np.full((len(rows), 2), 0.5)
    assert "own predictions" in ex.Study(make_pipeline(altered), features).model.description
    study = ex.Study(mixing, features, features[:5])
    assert "PCA" in study.model.description
    np.testing.assert_allclose(ex.explain_lime(study).score, mixing.predict(features[:5]))


@pytest.mark.parametrize(
    ("function", "classes", "unit"),
    [
        (lambda features: features.x0 * 2, (), ""),
        (lambda features: 1 / (1 + np.exp(-features.x0)), ("no", "yes"), "probability"),
        (lambda features: pd.DataFrame({"a": features.x0 < 0, "b": features.x0 >= 0}), ("a", "b"), "probability"),
        (lambda features: np.where(features.x0 > 0, "yes", "no"), ("no", "yes"), "predicted class (1) or not (0)"),
    ],
)
def test_function_classes_and_unit_are_inferred(function, classes, unit):
    features, _ = make_numeric_dataset()
    study = ex.Study(
        function,
        features,
        features[:3],
        target=None if classes in ((), ("a", "b")) else np.where(features.x0 > 0, "yes", "no"),
    )
    assert (study.classes, study.model.unit) == (classes, unit)
    assert ex.explain_lime(study).order[:, 0].tolist() == [0, 0, 0]


def test_function_predictions_are_cached():
    features, calls = make_numeric_dataset()[0], []
    study = ex.Study(lambda rows: calls.append(len(rows)) or rows.x0, features, features[:3])
    ex.explain_lime(study, None, ex.LimeSettings(neighbours="classic"))
    before = len(calls)
    ex.explain_lime(study, None, ex.LimeSettings(n_features=2, distance="euclidean"))
    assert len(calls) == before


def test_grid_search_accepts_arrays():
    features, target = make_numeric_dataset()
    search = GridSearchCV(ensemble.RandomForestRegressor(3), {"max_depth": [2, 3]}, cv=2).fit(
        features.to_numpy(), target
    )
    np.testing.assert_allclose(
        ex.explain_floor(ex.Study(search, features.to_numpy())).score, search.predict(features.to_numpy())
    )


def test_invalid_models_are_rejected():
    features, target = make_numeric_dataset()
    for model, message in (
        (ensemble.RandomForestRegressor(), "not fitted"),
        (ensemble.RandomForestRegressor(2).fit(features, np.c_[target, target]), "several targets"),
        (fit_forest(features.to_numpy()[:, :3], target), "takes 3 unnamed columns"),
        ("forest.pkl", "not a model"),
        (lambda rows: rows.nope, "could not score"),
    ):
        with pytest.raises(ex.InputError, match=message):
            ex.Study(model, features)


@pytest.mark.parametrize("is_exclusive", [False, True])
def test_float32_threshold_is_largest_passing_double(is_exclusive):
    rng = np.random.default_rng(0)
    thresholds = rng.standard_normal(4000) * 10.0 ** rng.integers(-40, 30, 4000)
    thresholds[::2], thresholds[0] = thresholds[::2].astype(np.float32), 0
    converted, compare = convert_float32_threshold(thresholds, is_exclusive), np.less if is_exclusive else np.less_equal
    assert compare(converted.astype(np.float32), thresholds).all()
    assert not compare(np.nextafter(converted, np.inf).astype(np.float32), thresholds).any()


@pytest.mark.parametrize("model_class", [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor])
def test_forest_with_native_categories_is_exact(model_class):
    if "categorical_features" not in model_class().get_params():
        pytest.skip("scikit-learn's forests take categories from version 1.10 on")
    features, target = make_mixed_dataset()
    model = model_class(5, categorical_features=["colour", "count"], random_state=0).fit(features, target)
    np.testing.assert_allclose(ex.explain_shap(ex.Study(model, features)).prediction, model.predict(features))
    assert ex.explain_floor(ex.Study(model, features)).exact
