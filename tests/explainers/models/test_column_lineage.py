"""Pipelines whose steps do not mix features are explained exactly, and a mixing step is named in the description."""

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn import preprocessing
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

import explainers as ex
from explainers.models.families.sklearn import pipeline
from explainers.models.family import resolve_family
from explainers.models.pipelines import transform as pipeline_transform
from explainers.models.pipelines.probing import MULTIPLE_GROUPS, NO_GROUP, find_source_groups
from tests.support.helpers import assert_additive, compute_brute_force_shap, make_mixed_dataset, make_numeric_dataset

FOREST = RandomForestRegressor(3, max_depth=5, random_state=0)


class OneHotEncoder(TransformerMixin, BaseEstimator):
    """A third-party step that has the name of a scikit-learn class but different behaviour."""

    def fit(self, table, target=None):
        self.is_fitted_ = True
        return self

    def transform(self, table):
        return np.column_stack([table.x3 > 0, table.x0, table.x3 <= 0])


def modify_in_place(table):
    table["x1"] = table.x1 * 2
    table["magnitude"] = table.x0.abs()
    return table


def make_transformer(*parts, **options):
    return make_column_transformer(*parts, **options)


# Each entry holds the steps, and the source feature of each output column.
SEPARABLE_STEPS = {
    "ufunc": ([FunctionTransformer(np.arcsinh)], [0, 1, 2, 3]),
    "frame": ([FunctionTransformer(lambda t: t[["x2", "x0"]].assign(square=t.x1**2))], [2, 0, 1]),
    "in place": ([FunctionTransformer(modify_in_place)], [0, 1, 2, 3, 0]),
    "array": ([preprocessing.StandardScaler(), FunctionTransformer(lambda a: a[:, ::-1] ** 3)], [3, 2, 1, 0]),
    "one column": (
        [make_transformer((FunctionTransformer(lambda s: np.c_[np.sin(s), np.cos(s)]), "x1"), remainder="passthrough")],
        [1, 1, 0, 2, 3],
    ),
    "third-party class": ([OneHotEncoder()], [3, 0, 3]),
    "splines": ([preprocessing.SplineTransformer(2, 1)], [0, 0, 1, 1, 2, 2, 3, 3]),
    "powers": (
        [make_transformer((preprocessing.PolynomialFeatures(2), ["x1"]), ("passthrough", ["x0"]))],
        [0, 1, 1, 0],
    ),
    "union": (
        [make_union(SelectKBest(f_regression, k=1), "drop", MissingIndicator(features="all"), SimpleImputer())],
        [0, 0, 1, 2, 3, 0, 1, 2, 3],
    ),
    "nested": (
        [make_pipeline(make_pipeline("passthrough", FunctionTransformer(lambda t: t.iloc[:, 1:])), SimpleImputer())],
        [1, 2, 3],
    ),
    "mixed within one feature": (
        [make_transformer((make_pipeline(preprocessing.SplineTransformer(), PCA(2)), ["x2"]), ("passthrough", ["x0"]))],
        [2, 2, 0],
    ),
    "mixed and dropped": (
        [
            FunctionTransformer(lambda t: t.assign(x3=t.x0 * t.x1)),
            make_transformer(("drop", ["x3"]), remainder="passthrough"),
        ],
        [0, 1, 2],
    ),
    "a constant": ([FunctionTransformer(lambda t: t.assign(x0=1.0, x3=t.x0))], [0, 1, 2, 0]),
}


def assert_matches_brute_force(model, features, source_indices):
    study = ex.Study(model, features, features[:3])
    result = ex.explain_shap(study)
    assert result.exact, study.model.description
    groups = [np.flatnonzero(np.array(source_indices) == index).tolist() for index in range(features.shape[1])]
    transformed = pipeline_transform.to_dense(model[:-1].transform(features[:3].copy()), 0)
    trees = [member.tree_ for member in getattr(model[-1], "best_estimator_", model[-1]).estimators_]
    expected = [compute_brute_force_shap(trees, row, groups) for row in np.asarray(transformed, float)]
    np.testing.assert_allclose(result.weights.reindex(columns=features.columns, fill_value=0), expected, atol=1e-9)
    np.testing.assert_allclose(result.score, model.predict(features[:3].copy()))
    assert_additive(ex.explain_floor(study))


@pytest.mark.parametrize("name", SEPARABLE_STEPS)
def test_separable_steps_give_exact_shap_values(name):
    features, target = make_numeric_dataset(150)
    steps, source_indices = SEPARABLE_STEPS[name]
    model = clone(make_pipeline(*steps, FOREST)).fit(features.copy(), target)
    assert_matches_brute_force(model, features, source_indices)


def test_dataframe_encoders_before_grid_search_are_traced():
    features, target = make_mixed_dataset(200)
    initial_encoder = make_pipeline(
        FunctionTransformer(lambda t: t.apply(lambda column: column.str.upper().str[0])),
        preprocessing.OneHotEncoder(sparse_output=False),
    )
    steps = make_transformer(
        (SimpleImputer(add_indicator=True), ["size"]),
        (preprocessing.TargetEncoder(target_type="continuous"), ["count"]),
        (initial_encoder, ["colour"]),
        (preprocessing.OrdinalEncoder(), ["sealed"]),
    )
    search = GridSearchCV(FOREST, {"max_depth": [3, 5]}, cv=2)
    model = make_pipeline(steps, FunctionTransformer(lambda t: t.clip(upper=12)), search)
    model.set_output(transform="pandas")
    assert_matches_brute_force(model.fit(features, target), features, [0, 0, 1, 2, 2, 2, 3])
    # These are the user's levels, not the encoder's B, G and R.
    assert ex.Study(model, features).schema["colour"].levels == ("blue", "green", "grey", "red")


def make_text_dataset(row_count=120):
    rng = np.random.default_rng(0)
    words = np.array([f"word{k}" for k in range(40)])
    features = pd.DataFrame(
        {"text": [" ".join(rng.choice(words, 6)) for _ in range(row_count)], "x": rng.normal(size=row_count)}
    )
    return features, features.text.str.count("word1") + features.x


def compute_unpruned_fingerprint(model, features):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "MAX_UNPRUNED_COLUMN_COUNT", 1000)
        return ex.Study(model, features).model.fingerprint


@pytest.mark.parametrize("is_wide", [False, True])
def test_vectorized_text_is_one_feature(is_wide, monkeypatch):
    if is_wide:
        monkeypatch.setattr(pipeline, "MAX_UNPRUNED_COLUMN_COUNT", 10)
        monkeypatch.setattr(pipeline, "MAX_TRANSFORMED_CELL_COUNT", 1000)
        monkeypatch.setattr(pipeline_transform, "MAX_DENSE_CELL_COUNT", 100)
    features, target = make_text_dataset()
    steps = make_transformer((TfidfVectorizer(), "text"), ("passthrough", ["x"]), sparse_threshold=1)
    model = make_pipeline(steps, clone(FOREST)).fit(features, target)
    assert_matches_brute_force(model, features, [0] * 40 + [1])
    assert (len(ex.Study(model, features).model.trees.owner) < 41) == is_wide
    assert ex.Study(model, features).model.fingerprint == compute_unpruned_fingerprint(model, features)
    boosted = make_pipeline(steps, xgboost.XGBRegressor(n_estimators=4, n_jobs=1)).fit(features, target)
    np.testing.assert_allclose(
        ex.explain_floor(ex.Study(boosted, features)).score, boosted.predict(features), atol=1e-5
    )


def test_pipeline_with_text_input_is_exact():
    features, target = make_text_dataset()
    model = make_pipeline(CountVectorizer(), TruncatedSVD(3), clone(FOREST)).fit(features.text, target)
    np.testing.assert_allclose(
        ex.explain_floor(ex.Study(model, features[["text"]])).score, model.predict(features.text)
    )


def mix_in_one_row(table):
    return table.assign(x0=table.x0.mask(table.x1 > 50, 0))


MIXING_STEPS = {
    "PCA": PCA(2),
    "Normalizer": preprocessing.Normalizer(),
    "PolynomialFeatures": preprocessing.PolynomialFeatures(2),
    "KNNImputer": KNNImputer(),  # The reference has no missing values, but cases may.
    "FunctionTransformer": FunctionTransformer(lambda t: t.assign(ratio=t.x0 / t.x1)),
    "FunctionTransformer(mix_in_one_row)": FunctionTransformer(mix_in_one_row),
}


@pytest.mark.parametrize("name", MIXING_STEPS)
def test_mixing_step_is_named_in_description(name):
    features, target = make_numeric_dataset(150)
    features.loc[77, "x1"] = 99
    steps = make_transformer((MIXING_STEPS[name], ["x0", "x1"]), remainder="passthrough")
    model = make_pipeline(steps, preprocessing.StandardScaler(), clone(FOREST)).fit(features, target)
    study = ex.Study(model, features)
    assert study.model.description == f"Pipeline (its {name} step mixes columns)"
    np.testing.assert_allclose(study.scores[:, 0], model.predict(features))


def test_constant_probe_output_falls_back_to_black_box():
    features, target = make_numeric_dataset(150)
    flagged = make_pipeline(FunctionTransformer(lambda t: t.assign(x0=t.x0 > 1)), clone(FOREST)).fit(features, target)
    assert "no reference row shows" in ex.Study(flagged, features[features.x0 < 1]).model.description
    scaled = make_pipeline(FunctionTransformer(lambda t: t.assign(x0=t.x0 * t.x3)), clone(FOREST)).fit(features, target)
    assert "mixes columns" in ex.Study(scaled, features.assign(x3=1.0)).model.description


def test_probing_needs_logarithmic_call_count():
    rng = np.random.default_rng(0)
    permutation = rng.permutation(300)
    calls = []

    def transform(rows):
        calls.append(1)
        return np.c_[np.exp(rows[:, permutation]), rows[:, 0] + rows[:, 256], np.ones(len(rows))]

    source_groups = find_source_groups(transform, rng.normal(size=(50, 300)), np.arange(300))
    assert source_groups.tolist() == [*permutation, MULTIPLE_GROUPS, NO_GROUP]
    assert len(calls) < 40


def test_origins_list_inputs_of_mixing_step():
    features, target = make_numeric_dataset(60)
    model = make_pipeline(make_transformer((PCA(1), ["x0", "x2"]), ("passthrough", ["x1"])), clone(FOREST)).fit(
        features, target
    )
    origins = resolve_family(model).trace_origins(features, {})
    assert [origin.sources for origin in origins] == [{0, 2}, {1}]
    assert [origin.source_index for origin in origins] == [-1, 1]


def test_samplers_are_skipped_at_prediction(tmp_path):
    imblearn = pytest.importorskip("imblearn")
    features, target = make_numeric_dataset(150)
    steps = imblearn.under_sampling.RandomUnderSampler(sampling_strategy=0.5), preprocessing.StandardScaler()
    final_steps = imblearn.over_sampling.SMOTE(), RandomForestClassifier(3)
    model = imblearn.pipeline.make_pipeline(*steps, *final_steps).fit(features, target > 1)
    skops.io.dump(model, tmp_path / "model.skops")
    for candidate in (model, ex.load_model(tmp_path / "model.skops")):
        result = ex.explain_floor(ex.Study(candidate, features))
        np.testing.assert_allclose(result.score, model.predict_proba(features)[:, 1])
