"""A user's model receives the cells of a file as the levels that it was trained on, or an error asks for them."""

import zlib

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import explainers as ex
from explainers.sources.background import read_background
from explainers.sources.manifest import parse_name_list
from explainers.sources.source import TableOptions, open_source

CODES = np.arange(120) % 4
X = np.arange(120) % 7 + 0.5
Y = np.array([0, 9, 3, 6])[CODES] + X / 9
ZIP_CODES = ["01234", "00501", "10001", "99"]
TEXT_LEVEL_SETS = [
    ZIP_CODES,
    [" a", " b", " c", " d"],
    ["a", "a ", "b", "c"],
    ["true", "false"] * 2,
    ["N/A", "?", "NA", "c"],
]
TEXT_LEVEL_SETS += [["10%", "20%", "30%", "5%"], ["01", "1", "1.0", "2"]]


def make_table(levels):
    return pd.DataFrame({"x": X, "c": pd.Series(np.array(levels, object)[CODES], dtype=object)})


def make_one_hot_pipeline(*preprocessors):
    encoder = make_pipeline(*preprocessors, OneHotEncoder(handle_unknown="ignore", sparse_output=False))
    return make_pipeline(make_column_transformer((encoder, ["c"]), remainder="passthrough"), Ridge())


def train_model(kind, levels):
    """Return a model of `kind` that is trained on `levels`, and its scores on the training rows."""
    x = make_table(levels).infer_objects()
    if kind == "catboost":
        catboost = pytest.importorskip("catboost")
        model = catboost.CatBoostRegressor(9, cat_features=["c"], verbose=0, allow_writing_files=False, thread_count=1)
    elif kind == "lightgbm":
        model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, min_data_per_group=5, n_jobs=1)
        x = x.astype({"c": "category"})
    elif kind == "xgboost":
        pytest.importorskip("xgboost", "3.1")  # Earlier versions do not store their levels.
        model = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1)
        x = x.astype({"c": "category"})
    else:
        model = make_one_hot_pipeline(FunctionTransformer(np.asarray)) if kind == "opaque" else make_one_hot_pipeline()
    return model, model.fit(x, Y).predict(x)


@pytest.fixture
def open_study(tmp_path):
    def write_and_open(model, cells, suffix="csv", cases_suffix="csv", **options):
        """Write the same rows as the reference and as the cases, and open them with `model`."""
        paths = [tmp_path / f"table.{suffix}", tmp_path / f"cases.{cases_suffix}"]
        for path in paths:
            write = {".csv": "to_csv", ".xlsx": "to_excel", ".parquet": "to_parquet"}[path.suffix]
            getattr(make_table(cells), write)(path, index=False)
        joblib.dump(model, tmp_path / "model.pkl")
        table_options = TableOptions(cases=paths[1], **options)
        return open_source(str(paths[0]), str(tmp_path / "model.pkl"), table_options, trust_pickle=True).get_study()

    return write_and_open


def assert_scores(study, expected):
    np.testing.assert_allclose(study.scores[:, 0], expected, atol=1e-5)
    np.testing.assert_allclose(study.reference_scores[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("levels", TEXT_LEVEL_SETS, ids=str)
@pytest.mark.parametrize("kind", ["catboost", "opaque", "encoder", "lightgbm", "xgboost"])
def test_model_receives_raw_levels(open_study, kind, levels):
    model, expected = train_model(kind, levels)
    study = open_study(model, levels)
    assert_scores(study, expected)
    assert not study.metadata.notes


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
@pytest.mark.parametrize("kind", ["catboost", "encoder"])
def test_levels_are_equal_across_file_formats(open_study, kind, suffix):
    levels = ["NA", "a ", "a", "007"]
    model, expected = train_model(kind, levels)
    assert_scores(open_study(model, levels, suffix, category=["c"]), expected)


@pytest.mark.parametrize("kind", ["opaque", "encoder", "lightgbm", "xgboost"])
@pytest.mark.parametrize("levels", [["NA", np.nan, "b", "c"], ["NA", "b", "c", "c"]], ids=str)
def test_empty_cell_is_distinct_from_level_na(open_study, kind, levels):
    model, _ = train_model(kind, levels)
    raw_levels = ["NA", np.nan, "b", "c"]
    x = make_table(raw_levels)
    expected = model.predict(x.astype({"c": "category"}) if kind in ("lightgbm", "xgboost") else x)
    assert_scores(open_study(model, raw_levels), expected)


@pytest.mark.parametrize("kind", ["catboost", "opaque"])
@pytest.mark.parametrize(
    ("training_levels", "raw_levels"),
    [([1234, 501, 10001, 99], ZIP_CODES), (["a", "?", "b", "c"], [" a", " ?", " b", " c"])],
    ids=str,
)
def test_black_box_trained_on_parsed_values_receives_them(open_study, kind, training_levels, raw_levels):
    model, expected = train_model(kind, training_levels)
    assert_scores(open_study(model, raw_levels), expected)


def predict_by_hash(rows):
    return rows.x + [zlib.crc32(str(level).encode()) % 97 for level in rows.c]


def test_black_box_accepting_any_text_requires_levels(open_study):
    with pytest.raises(ex.InputError, match="scores '01234' differently from 1234.*List the levels"):
        open_study(predict_by_hash, ZIP_CODES)
    assert_scores(
        open_study(predict_by_hash, ZIP_CODES, levels=[f"c={','.join(ZIP_CODES)}"]),
        predict_by_hash(make_table(ZIP_CODES)),
    )


def predict_by_prefix(rows):
    """A model that accepts any text, but treats all the table's levels as unknown."""
    return rows.x + rows.c.str.startswith("A")


def test_unrecognized_text_is_ambiguous_even_if_numbers_fail(open_study):
    with pytest.raises(ex.InputError, match="does not show which it was trained on"):
        open_study(predict_by_prefix, ZIP_CODES)


def test_declared_levels_override_stripping_and_missing_tokens(open_study):
    levels = ["NA", "a ", "a", "5%"]
    assert_scores(
        open_study(predict_by_hash, levels, levels=['c=NA, "a ", a, 5%']), predict_by_hash(make_table(levels))
    )
    assert parse_name_list(', a ,"b, ""c"" " ,') == ["", "a", 'b, "c" ', ""]


def test_numeric_model_receives_numbers(open_study):
    x = make_table([1234, 501, 10001, 99])
    model = Ridge().fit(x, Y)
    for options in ({}, {"category": ["c"]}):
        study = open_study(model, ZIP_CODES, **options)
        assert_scores(study, model.predict(x))
        assert study.reference.c.iloc[0] == 1234


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("has_imputer", [False, True])
@pytest.mark.parametrize("missing_value", [np.nan, None])
@pytest.mark.parametrize("values", [(True, False), ("a", "b")], ids=str)
def test_missing_value_matches_pipeline_representation(open_study, values, missing_value, has_imputer, suffix):
    levels = [*values, missing_value, values[1]]
    model = (
        make_one_hot_pipeline(SimpleImputer(missing_values=missing_value, strategy="most_frequent"))
        if has_imputer
        else make_one_hot_pipeline()
    )
    model.fit(make_table(levels), Y)
    assert_scores(open_study(model, levels, suffix, suffix), model.predict(make_table(levels)))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("kind", ["opaque", "encoder"])
def test_background_with_booleans_and_missing_values_equals_reference(open_study, tmp_path, kind, suffix):
    levels = [True, False, np.nan, True]
    study = open_study(train_model(kind, levels)[0], levels, cases_suffix=suffix)
    background, notes = read_background(study, str(tmp_path / f"cases.{suffix}"), ex.Reading())
    np.testing.assert_array_equal(background.rows, study.reference_rows)
    assert not notes


def test_background_levels_are_matched_in_any_letter_case(open_study, tmp_path):
    study = open_study(train_model("encoder", list("abcd"))[0], list("abcd"))
    make_table(list("Abcd")).to_csv(tmp_path / "background.csv", index=False)
    background, notes = read_background(study, str(tmp_path / "background.csv"), ex.Reading())
    np.testing.assert_array_equal(background.rows, study.reference_rows)
    assert notes == ["In c, read 'A' as 'a', as the model has it."]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [([1, 2, 10, 20], [1, 2, 10, 1]), ([1, 2, 10, np.nan], [1, 2, 10, 1]), (["01", "1", "2", "10"], None)],
    ids=str,
)
def test_case_codes_are_numbers_only_if_trained_levels_are_integers(tmp_path, levels, expected):
    cells = ["01", "2.0", "10", "1"]
    make_table(levels).assign(y=CODES // 2).to_csv(tmp_path / "table.csv", index=False)
    make_table(cells)[:4].to_csv(tmp_path / "cases.csv", index=False)
    study = ex.load_study(tmp_path / "table.csv", "logistic", cases=tmp_path / "cases.csv", target="y", category="c")
    assert study.cases.c.tolist() == (expected or cells)
    assert np.isfinite(study.scores).all()
    assert any("levels as the numbers" in note for note in study.metadata.notes) == bool(expected)


def test_path_restores_a_missing_value_spelling_only_if_unambiguous(tmp_path):
    model, expected = train_model("encoder", ["?", "a", "b", "c"])
    make_table(["?", "a", "b", "c"]).to_csv(tmp_path / "t.csv", index=False)
    assert_scores(ex.Study(model, tmp_path / "t.csv"), expected)
    make_table(["?", np.nan, "b", "c"]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ex.InputError, match="'\\?', '' in c were all parsed as missing"):
        ex.Study(model, tmp_path / "t.csv")


@pytest.mark.parametrize("key", ["positive", "classes", "missing", "rounds"])
def test_table_option_with_manifest_error_names_key(key):
    with pytest.raises(ex.InputError, match=f"Set the key {key} "):
        open_source("study.toml", options=TableOptions(**{key: "1"}))
