"""A model receives the user's columns with its training names and codes, and only levels that exist."""

import lightgbm
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import xgboost
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import explainers as ex
from explainers.methods.lime.settings import FIELD_CHOICES
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import ORACLE_ROOT, fit_forest, make_mixed_dataset, make_numeric_dataset

EDGE_CASE_MODELS = ORACLE_ROOT / "awkward_models"
LIGHTGBM_OPTIONS = {"n_estimators": 10, "verbose": -1, "min_data_per_group": 5, "min_child_samples": 5}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


def test_catboost_receives_columns_by_name():
    catboost = pytest.importorskip("catboost")
    features, target = make_mixed_dataset()
    model = catboost.CatBoostRegressor(10, cat_features=["colour"], verbose=0, allow_writing_files=False).fit(
        features, target
    )
    assert_close(
        ex.Study(model, features[features.columns[::-1]], features[["count", "sealed", "size", "colour"]]).scores[:, 0],
        model.predict(features),
    )


class DataFrameOnlyModel:
    n_features_in_ = 4

    def predict(self, rows):
        return rows["x0"] - 2 * rows["x3"]


class ArrayOnlyModel(DataFrameOnlyModel):
    def predict(self, rows):
        return rows[:, 0] - 2 * rows[:, 3]


def test_model_without_feature_names_receives_dataframe_or_array():
    features, _ = make_numeric_dataset()
    assert_close(
        ex.Study(DataFrameOnlyModel(), features[features.columns[::-1]]).scores[:, 0], features.x0 - 2 * features.x3
    )
    assert_close(ex.Study(ArrayOnlyModel(), features).scores[:, 0], features.x0 - 2 * features.x3)


@pytest.mark.parametrize("convert", [polars.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_polars_and_arrow_tables_match_pandas(convert):
    features, target = make_mixed_dataset()
    table = features.assign(y=target)
    expected = ex.explain_shap(ex.Study(None, table, table[:9], target="y")).to_frame()
    for study in (
        ex.Study(None, convert(table), convert(table[:9]), target="y"),
        ex.Study(None, convert(features), convert(features[:9]), target=convert(table)["y"]),
    ):
        pd.testing.assert_frame_equal(ex.explain_shap(study).to_frame(), expected)


@pytest.mark.parametrize(
    "model", [xgboost.XGBRegressor(n_estimators=9), lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS), Ridge()], ids=type
)
def test_sparse_matrix_accepts_feature_names(model):
    features, target = make_numeric_dataset()
    matrix = sparse.csr_matrix(features.where(features.abs() > 0.4, 0).assign(x3=1.0))
    study = ex.Study(model.fit(matrix, target), matrix, matrix[:50], features=list("abcd"))
    assert study.features == list("abcd")
    assert_close(study.scores[:, 0], getattr(model, "booster_", model).predict(matrix[:50]))


def test_load_model_accepts_string_path():
    assert ex.load_model(str(EDGE_CASE_MODELS / "r_cutoff.rds")).classes == ("no", "yes")


def make_integer_category_dataset(ordered_levels, unordered_levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(400, 3))
    features = pd.DataFrame(
        {
            "ordered": pd.Categorical.from_codes(codes[:, 0], ordered_levels, ordered=True),
            "declared": np.array([4, 1, 9])[codes[:, 1]],
            "unordered": pd.Categorical.from_codes(codes[:, 2], unordered_levels),
            "number": rng.integers(3, size=400),
        }
    )
    return features, np.array([0, 5, 1])[codes] @ [1.0, 2, 3] + features.number


def open_study_from_files(model, table, directory, **options):
    model.booster_.save_model(directory / "model.txt")
    table.to_csv(directory / "t.csv", index=False)
    return open_source(str(directory / "t.csv"), str(directory / "model.txt"), TableOptions(**options)).get_study()


@pytest.mark.parametrize("declared", ["auto", ["declared"], ["declared", "unordered"]], ids=str)
def test_lightgbm_level_lists_are_assigned_to_csv_columns(declared, tmp_path):
    features, target = make_integer_category_dataset([3, 2, 1], [1, 2, 3])
    model = lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS).fit(features, target, categorical_feature=declared)
    study = open_study_from_files(model, features, tmp_path)
    assert_close(ex.explain_floor(study).prediction, model.predict(features))


def test_raw_codes_are_preserved_when_marked_categorical(tmp_path):
    features, target = make_integer_category_dataset([3, 2, 1], [1, 2, 3])
    features = features.astype(int)
    model = lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS).fit(features, target, categorical_feature=["declared"])
    assert_close(
        ex.explain_floor(
            open_study_from_files(model, features, tmp_path, category=["declared", "unordered"])
        ).prediction,
        model.predict(features),
    )
    assert_close(
        ex.explain_floor(ex.Study(model, features.astype({"declared": "category"}))).prediction, model.predict(features)
    )


@pytest.mark.slow
def test_ambiguous_level_list_requires_category_option(tmp_path):
    features, target = make_integer_category_dataset([2, 1, 0], [1, 2, 3])
    features = features[["ordered", "number"]]
    model = lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS).fit(features, target)
    with pytest.raises(ex.InputError, match="not which of 'ordered', 'number'.*astype"):
        open_study_from_files(model, features, tmp_path)
    assert_close(
        ex.explain_floor(open_study_from_files(model, features, tmp_path, category=["ordered"])).prediction,
        model.predict(features),
    )


def open_edge_case_study(name, **options):
    (model,) = [path for path in EDGE_CASE_MODELS.glob(f"{name}.*") if path.suffix != ".csv"]
    study = open_source(
        str(EDGE_CASE_MODELS / f"{name}.csv"), str(model), TableOptions(target="y", **options)
    ).get_study()
    assert_close(study.scores[:, -1], pd.read_csv(EDGE_CASE_MODELS / f"{name}_own.csv").score)
    return study


@pytest.mark.parametrize("name", ["r_text_c_locale", "r_text_english", "r_ordered_unused"])
def test_r_codes_are_inferred_from_training_table(name):
    assert (open_edge_case_study(name).model.bag.in_bag_mask is not None) == (name != "r_text_english")


@pytest.mark.parametrize(
    ("name", "levels"),
    [("r_level_absent", "g=ant,bee,cat,dog"), ("xgboost30_text", "g=low,mid,high"), ("xgboost30_integer", "g=1,2,3")],
)
@pytest.mark.slow
def test_unrecorded_codes_require_levels_option(name, levels):
    for options in ({}, {"category": ["g"]}):
        with pytest.raises(ex.InputError, match="levels of 'g'.*ordered `pandas.Categorical`"):
            open_edge_case_study(name, **options)
    open_edge_case_study(name, levels=[levels])


def test_levels_inconsistent_with_splits_are_rejected():
    with pytest.raises(ex.InputError, match="levels of 'g'"):
        open_edge_case_study("r_level_absent", levels=["g=bee,cat,dog"])


def test_caret_recipe_is_rejected():
    with pytest.raises(ex.InputError, match="caret recipe"):
        ex.load_model(EDGE_CASE_MODELS / "caret_recipe.rds")


@pytest.mark.parametrize("declared", [False, True])
def test_level_known_only_to_pipeline_booster_is_scored(declared):
    features, target = make_mixed_dataset()
    features = features.assign(
        colour=pd.factorize(features.colour, sort=True)[0] if declared else features.colour.astype("category")
    )
    steps = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough").set_output(
        transform="pandas"
    )
    estimator = lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS, **({"categorical_column": [2]} if declared else {}))
    model = make_pipeline(steps, estimator).fit(features, target)
    reference = features[features.colour != features.colour[0]]
    reference = reference.astype({"colour": pd.CategoricalDtype(features.colour.unique()) if declared else object})
    assert_close(ex.explain_floor(ex.Study(model, reference, features)).prediction, model.predict(features))


def make_integer_coded_dataset():
    features, target = make_numeric_dataset()
    return features.assign(x1=np.resize([3, 17, 40, 101, 250, 999], len(features))), target


@pytest.mark.parametrize("wrapper", ["target", "calibration", "function"])
@pytest.mark.parametrize("sampling", FIELD_CHOICES["sampling"])
@pytest.mark.slow
def test_only_existing_codes_are_sampled(wrapper, sampling):
    features, target = make_integer_coded_dataset()
    # It raises on an unknown code.
    encoder = make_column_transformer((OneHotEncoder(), ["x1"]), remainder="passthrough")
    effect = dict(zip(features.x1[:6], [0, 3, 1, 5, 2, 4]))
    model = {
        "target": lambda: TransformedTargetRegressor(make_pipeline(encoder, Ridge())).fit(features, target),
        "calibration": lambda: CalibratedClassifierCV(make_pipeline(encoder, LogisticRegression()), cv=2).fit(
            features, target > 0
        ),
        "function": lambda: lambda rows: rows.x0 + [effect[code] for code in rows.x1],
    }[wrapper]()
    study = ex.Study(model, features, features[:3], target=target > 0 if wrapper == "calibration" else target)
    trace = ex.look_inside(study, "1", ex.LimeSettings(sampling, samples=512, radius=1))
    assert set(trace.samples.values[1]) == set(range(6) if study.schema["x1"].levels else effect)
    assert ex.partial_dependence(study, "x1").curves.shape[1] == 6


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "uint8[pyarrow]"])
def test_value_outside_dtype_range_reaches_model(dtype):
    features = pd.DataFrame({"a": np.arange(120), "b": 0.5}).astype({"a": dtype})
    study = ex.Study(lambda rows: rows.a.astype(float), features, features[:1])
    assert [ex.what_if(study, "0", {"a": value}).scores[0, 0] for value in (300, -1)] == [300, -1]
    samples = ex.look_inside(study, "0", ex.LimeSettings("normal")).samples
    assert samples.values[0].min() < 0
    np.testing.assert_array_equal(samples.scores, samples.values[0])


def test_xgboost_file_requires_missing_option(tmp_path):
    features, target = make_numeric_dataset()
    features = features.assign(x0=features.x0.mask(features.x0 > 1, -999))
    model = xgboost.XGBRegressor(n_estimators=9, missing=-999).fit(features, target)
    model.save_model(tmp_path / "model.json")
    booster = ex.load_model(tmp_path / "model.json")
    assert "`missing`" in ex.Study(booster, features).metadata.notes[0]
    study = ex.Study(booster, features, missing=-999)
    assert_close(ex.explain_floor(study).prediction, model.predict(features))
    assert not study.metadata.notes


def test_native_booster_best_iteration_is_noted_and_selectable(tmp_path):
    (features, target), validation_set = make_numeric_dataset(), make_numeric_dataset(seed=1)
    model = xgboost.XGBRegressor(n_estimators=200, early_stopping_rounds=5).fit(
        features, target, eval_set=[validation_set], verbose=False
    )
    model.get_booster().save_model(tmp_path / "model.json")
    features.to_csv(tmp_path / "t.csv", index=False)

    def open_study(**options):
        return open_source(str(tmp_path / "t.csv"), str(tmp_path / "model.json"), TableOptions(**options)).get_study()

    full_study = open_study()
    assert_close(full_study.scores[:, 0], model.get_booster().predict(xgboost.DMatrix(features)))
    assert f"records {model.best_iteration} as its best iteration" in full_study.metadata.notes[0]
    assert f"`rounds` to {model.best_iteration + 1}" in full_study.metadata.notes[0]
    assert_close(open_study(rounds=model.best_iteration + 1).scores[:, 0], model.predict(features))


def test_conversion_error_on_rare_level_is_detected():
    features, target = make_numeric_dataset(3000)
    features = features.assign(x1=pd.Categorical(np.where(features.index == 1001, "rare", "common")))
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["x1"]), remainder="passthrough"),
        fit_forest(features[["x0"]], target),
    )
    model.fit(features, target)

    def predict(rows):
        return type(model).predict(model, rows) + (rows.x1 == "rare").to_numpy()

    model.predict = predict
    study = ex.Study(model, features)
    assert "own predictions" in study.model.description
    assert_close(study.scores[:, 0], predict(features))


def test_cases_whose_encoding_changes_score_are_rejected():
    features, target = make_mixed_dataset()
    features = features.assign(colour=features.colour.astype(object).mask(features.index % 7 == 0, np.nan))
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(make_column_transformer((steps, ["colour"])), Ridge()).fit(features, target)
    cases = features[1:3].assign(colour=pd.Series([None, "red"], [1, 2], dtype=object))
    with pytest.raises(ex.InputError, match="For case 1, the model gives.*None and NaN"):
        ex.Study(model, features, cases)
    upper_case = features[1:3].assign(colour=["RED", "red"])
    assert_close(ex.Study(model, features, upper_case).scores[:, 0], model.predict(upper_case))


def test_non_deterministic_model_is_rejected():
    features, _ = make_numeric_dataset()
    rng = np.random.default_rng(0)
    with pytest.raises(ex.InputError, match="not deterministic.*differ by up to"):
        ex.Study(lambda rows: rows.x0 + rng.random(len(rows)), features)
