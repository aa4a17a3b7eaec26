"""Ignored columns, free text, dates, high-cardinality categories and unseen levels."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, TargetEncoder

import explainers as ex
from explainers.lab.explanation_trace import bin_table, look_inside, project_samples
from explainers.sources.source import TableOptions, open_source
from explainers.studies.fingerprints import compute_fingerprints
from limewood import figures
from tests.support.helpers import EXPLAIN_FUNCTIONS, assert_additive, compute_brute_force_shap

WORDS = ["good", "bad", "late", "Quick", "broken", "fine", "thanks", "never", "again", "box"]


def make_orders(row_count=300, zip_count=150):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(
        {
            "name": [f"Person {i}" for i in range(row_count)],
            "size": rng.normal(10, 2, row_count).round(2),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, row_count), unit="s"),
            "colour": rng.choice(["red", "green", "blue"], row_count),
            "review": [f" {' '.join(rng.choice(WORDS, 6))}\n " for _ in range(row_count)],
            "zip": rng.integers(10_000, 10_000 + zip_count, row_count),
        }
    )
    return features, features["size"] + 3 * (features.colour == "red") + 2 * features.review.str.count(
        "good"
    ) + features.when.dt.month


def extract_weekday_and_month(table):
    return np.column_stack([table["when"].dt.day_of_week, table["when"].dt.month])


def compute_review_lengths(table):
    return table["review"].str.len().to_frame()


def fit_pipeline(features, target, *transformers, estimator=None):
    estimator = RandomForestRegressor(5, max_depth=5, random_state=0) if estimator is None else estimator
    return make_pipeline(make_column_transformer(("passthrough", ["size"]), *transformers), estimator).fit(
        features, target
    )


def make_colour_encoder(**options):
    return OneHotEncoder(**options), ["colour"]


def open_study_from_files(directory, model, reference, cases):
    joblib.dump(model, directory / "model.joblib")
    reference.to_csv(directory / "reference.csv", index=False)
    cases.to_csv(directory / "cases.csv", index=False)
    options = TableOptions(cases=directory / "cases.csv")
    return open_source(
        str(directory / "reference.csv"), str(directory / "model.joblib"), options, trust_pickle=True
    ).get_study()


def test_ignored_columns_are_retained_but_not_explained():
    features, target = make_orders(1500)
    model = fit_pipeline(features, target, make_colour_encoder())
    study = ex.Study(model, features[20:], features[:20])
    assert study.features == ["size", "colour"]
    assert "name, when, review, zip" in study.metadata.notes[0]
    assert list(study.cases) == list(features)
    np.testing.assert_allclose(study.scores[:, 0], model.predict(features[:20]))
    trees = [tree.tree_ for tree in model[-1].estimators_]
    expected = compute_brute_force_shap(trees, model[0].transform(features[:1])[0], [[0], [1, 2, 3]])
    np.testing.assert_allclose(ex.explain_shap(study).weights.iloc[0], expected, atol=1e-9)
    minimal_study = ex.Study(model, features[["colour", "size"]], features[:20][["size", "colour"]])
    np.testing.assert_array_equal(minimal_study.scores, study.scores)


def test_column_is_ignored_only_if_every_member_drops_it():
    features, target = make_orders()
    search = GridSearchCV(
        fit_pipeline(features, target, make_colour_encoder(), estimator=Ridge()), {"ridge__alpha": [1]}, cv=2
    )
    model = VotingRegressor([("a", search), ("b", fit_pipeline(features, target, ("passthrough", ["zip"])))]).fit(
        features, target
    )
    study = ex.Study(model, features)
    assert study.features == ["size", "colour", "zip"]
    np.testing.assert_allclose(study.scores[:, 0], model.predict(features))


def test_transformed_target_is_exact_with_ignored_columns():
    features, target = make_orders(100)
    inner = fit_pipeline(features, target, make_colour_encoder(handle_unknown="ignore"))
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(features, target)
    cases = features[:3].assign(colour=UNSEEN_COLOURS)
    study = ex.Study(model, features, cases)
    result = ex.explain_floor(study)
    assert list(result.weights) == ["size", "colour"]
    np.testing.assert_allclose(study.scores[:, 0], model.predict(cases))
    np.testing.assert_allclose(result.base + result.weights.sum(axis=1), np.log(model.predict(cases)))


def test_catboost_scores_unseen_level_with_ignored_columns():
    catboost = pytest.importorskip("catboost")
    features, target = make_orders(100)
    estimator = catboost.CatBoostRegressor(iterations=8, cat_features=[1], verbose=0, allow_writing_files=False)
    model = fit_pipeline(features, target, ("passthrough", ["colour"]), estimator=estimator)
    cases = features[:3].assign(colour=UNSEEN_COLOURS)
    result = ex.explain_shap(ex.Study(model, features, cases))
    np.testing.assert_allclose(result.base + result.weights.sum(axis=1), model.predict(cases), rtol=1e-6)


def test_model_fitted_on_array_ignores_columns_by_index():
    features = np.random.default_rng(0).normal(size=(100, 3))
    model = make_pipeline(make_column_transformer(("passthrough", [2, 0])), RandomForestRegressor(3)).fit(
        features, features[:, 2]
    )
    study = ex.Study(model, features, features[:5]).with_cases(features[5:9])
    assert study.features == ["x0", "x2"]
    np.testing.assert_allclose(ex.explain_shap(study).prediction, model.predict(features[5:9]))


@pytest.fixture(scope="module")
def mixed_type_study():
    features, target = make_orders(zip_count=5000)
    parts = (TfidfVectorizer(), "review"), (FunctionTransformer(extract_weekday_and_month), ["when"])
    model = fit_pipeline(
        features, target, *parts, (TargetEncoder(), ["zip"]), (FunctionTransformer(compute_review_lengths), ["review"])
    )
    return model, features, ex.Study(model, features[10:], features[:10])


@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
def test_text_date_and_high_cardinality_columns_are_single_features(mixed_type_study, explain):
    model, features, study = mixed_type_study
    result = explain(study)
    assert list(result.weights) == ["size", "when", "review", "zip"]
    np.testing.assert_allclose(result.score, model.predict(features[:10]))
    assert result.feature_values.review.tolist() == features.review[:10].tolist()
    assert result.feature_values.when.tolist() == features.when[:10].tolist()
    if explain is not ex.explain_lime:
        assert_additive(result)


def test_text_and_dates_from_files_reach_model_unchanged(mixed_type_study, tmp_path):
    model, features, _ = mixed_type_study
    cases = features[:10].assign(review=features.review[10:20].str.upper().to_numpy() + "  ")
    study = open_study_from_files(tmp_path, model, features[10:], cases)
    np.testing.assert_allclose(study.scores[:, 0], model.predict(cases))
    assert study.features == ["size", "when", "review", "zip"]


def test_what_if_accepts_unseen_text_and_date_string(mixed_type_study):
    model, features, study = mixed_type_study
    edited = ex.what_if(study, "0", {"review": "GOOD good good ", "when": "2025-04-03", "zip": "7"})
    row = features[:1].assign(review="GOOD good good ", when=pd.Timestamp("2025-04-03"), zip=7)
    np.testing.assert_allclose(ex.explain_shap(edited).score, model.predict(row))
    with pytest.raises(ex.InputError, match="when is '03/04/2025'"):
        ex.what_if(study, "0", {"when": "03/04/2025"})


@pytest.mark.parametrize("sampling", ["quantile", "normal", "local"])
def test_lime_samples_only_reference_texts_and_dates(sampling):
    features, _ = make_orders(60)
    features = features[["size", "when", "review"]]

    def model(rows):
        assert rows.when.isin(features.when).all() and rows.review.isin(features.review).all()
        return rows["size"] + rows.when.dt.month + rows.review.str.count("good")

    result = ex.explain_lime(ex.Study(model, features), ["0"], ex.LimeSettings(sampling=sampling, samples=256))
    assert result.conditions.when.iloc[0] == f"when = {features.when[0]}"


def test_views_of_high_cardinality_feature_are_bounded():
    features, target = make_orders(5000, zip_count=20_000)
    study = ex.Study(
        fit_pipeline(features, target, (TargetEncoder(), ["zip"]), (TfidfVectorizer(), "review")),
        features,
        features[:3],
    )
    assert len(study.schema["zip"].levels) > 4000
    bins = bin_table(study, case="0")
    assert len(bins) < 40
    np.testing.assert_allclose(bins.groupby("feature").share.sum(), 1)
    assert bins.has_case.sum() == 3
    assert len(ex.partial_dependence(study, "zip").grid) == 40
    assert project_samples(look_inside(study, "0"), 1, 2).surface.size <= 120**2
    assert len(figures.plot_distributions(study, ["zip"]).data[0].x) <= 200


UNSEEN_COLOURS = ["mauve", "red", "amber"]


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
@pytest.mark.slow
def test_unseen_level_explanation_is_independent_of_other_cases(explain, dtype):
    features, target = make_orders()
    features = features.astype({"colour": dtype})
    model = fit_pipeline(features, target, make_colour_encoder(handle_unknown="ignore"))
    cases = features[:3].assign(colour=pd.Series(UNSEEN_COLOURS, dtype=dtype))
    study = ex.Study(model, features, cases)
    result = explain(study)
    np.testing.assert_allclose(result.score, model.predict(cases))
    assert result.feature_values.colour.tolist() == UNSEEN_COLOURS
    base_study = ex.Study(model, features)
    for i in range(3):
        single_result = explain(base_study.with_cases(cases[i : i + 1]))
        np.testing.assert_allclose(single_result.weights, result.weights[i : i + 1], atol=1e-12)
    assert compute_fingerprints(study).reference == compute_fingerprints(base_study).reference
    assert bin_table(study, case="0").query("has_case").iloc[1].tolist() == ["colour", "colour = mauve", 0, True]


def test_only_rows_rejected_by_model_are_unscorable():
    features, target = make_orders()
    model = fit_pipeline(features, target, make_colour_encoder(), (TargetEncoder(), ["zip"]))
    cases = features[:3].assign(colour=["red", "mauve", "red"], zip=[1, 2, features.zip[0]])
    study = ex.Study(model, features, cases)
    assert list(study.errors_by_row) == [1]
    assert "colour is 'mauve'" in study.errors_by_row[1] and "Found unknown categories" in study.errors_by_row[1]
    np.testing.assert_allclose(study.scores[[0, 2], 0], model.predict(cases.iloc[[0, 2]]))
    assert len(ex.Study(model, features, features.assign(colour=features.name)).errors_by_row) == len(features)


def test_all_missing_row_is_explained_if_model_scores_it():
    features, target = make_orders(100)
    model = fit_pipeline(features, target, ("passthrough", ["zip"]))
    cases = features[:1].assign(size=np.nan, zip=np.nan)
    np.testing.assert_allclose(ex.explain_shap(ex.Study(model, features, cases)).score, model.predict(cases))


def test_unseen_level_is_unscorable_if_model_uses_category_codes():
    features = make_orders()[0][["size", "colour"]].astype({"colour": "category"})
    study = ex.Study(
        lambda rows: rows["size"] + rows.colour.cat.codes, features, features[:3].assign(colour=UNSEEN_COLOURS)
    )
    assert list(study.errors_by_row) == [0, 2]
    assert "depends on category codes" in study.errors_by_row[0]


def test_booster_with_native_categories_scores_unseen_level():
    features, target = make_orders()
    features = features[["size", "colour"]].astype({"colour": "category"})
    model = HistGradientBoostingRegressor(max_iter=5).fit(features, target)
    cases = features[:3].assign(colour=pd.Categorical(UNSEEN_COLOURS))
    np.testing.assert_allclose(ex.explain_floor(ex.Study(model, features, cases)).prediction, model.predict(cases))


def test_internally_fitted_forest_treats_unseen_level_as_missing():
    features, target = make_orders(80)
    features = features[["size"]].assign(colour=np.where(features.colour == "red", "red", "blue"))
    study = ex.Study(None, features, target=target)
    unseen, missing = (ex.explain_shap(ex.what_if(study, "0", {"colour": value})) for value in ("mauve", None))
    np.testing.assert_array_equal(unseen.weights, missing.weights)
    assert unseen.feature_values.colour.iloc[0] == "mauve"


@pytest.mark.slow
def test_two_thousand_features_are_explained():
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2000)))
    study = ex.Study(RandomForestRegressor(3, random_state=0).fit(features, features[7]), features, features[:2])
    for explain in EXPLAIN_FUNCTIONS:
        assert explain(study).weights.abs().sum().idxmax() == "7"
    with pytest.raises(ex.InputError, match="limit of 2,000 features"):
        ex.Study(lambda rows: rows["0"], features.assign(more=1))
