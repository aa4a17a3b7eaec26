"""The reference and the cases are read with the same ids, levels and units."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import explainers as ex
from explainers.sources.source import TableOptions, open_source

ROW_COUNT = 60
CODES = ["250.1", "250.10", "007"] * 20


@pytest.fixture
def open_study(tmp_path):
    def write_and_open(columns, cases=None, model=None, **options):
        """Return a study of the columns x, y and `columns`. `cases` is the content of a CSV file."""
        table = pd.DataFrame({"x": np.arange(ROW_COUNT) % 13 + 0.5, "y": ["no", "yes"] * 30} | columns)
        table.to_csv(tmp_path / "table.csv", index=False)
        if cases:
            (tmp_path / "cases.csv").write_text(cases, "utf-8")
            options["cases"] = tmp_path / "cases.csv"
        if model:
            skops.io.dump(model, tmp_path / "model.skops")
            model = str(tmp_path / "model.skops")
        return open_source(str(tmp_path / "table.csv"), model, TableOptions(target="y", **options)).get_study()

    return write_and_open


def test_id_column_keeps_raw_text(open_study):
    ids = [f"3.{i}" for i in range(ROW_COUNT)]
    study = open_study({"part": ids}, "x,PART\n1.5,3.10\n2.5,4.0\n", id="part")
    assert study.reference.index.tolist() == ids
    assert study.cases.index.tolist() == ["3.10", "4.0"]


def test_category_codes_keep_raw_text(open_study):
    study = open_study({"code": CODES}, "x,code\n1.5,250.10\n2.5,250.1\n", category=["code"])
    assert study.schema["code"].levels == ("007", "250.1", "250.10")
    assert study.case_rows[:, 1].tolist() == [2, 1]


def test_numerically_equal_code_is_a_different_level(open_study):
    study = open_study({"code": [250.1, 3.5] * 30}, "x,code\n1.5,250.10\n2.5,250.1\n", category=["code"])
    assert study.errors_by_row == {0: "code is '250.10', a level that the reference lacks"}


def test_integer_codes_written_as_floats_match(open_study):
    study = open_study({"code": [1, 2, np.nan] * 20}, "x,code\n1.5,2\n2.5,1\n", category=["code"])
    assert study.case_rows[:, 1].tolist() == [1, 0]


def test_labels_keep_raw_text(open_study):
    study = open_study({"y": CODES}, "x,y\n1.5,250.10\n2.5,250.10\n", task="classification")
    assert sorted(study.classes) == ["007", "250.1", "250.10"]
    assert [study.classes[int(code)] for code in study.truth_codes] == ["250.10", "250.10"]
    assert open_study({"y": ["01", "02"] * 30}).classes == ("01", "02")
    assert open_study({"y": ["5%", "7%"] * 30}, task="classification").classes == ("5%", "7%")


def test_manifest_levels_and_unit_take_precedence(open_study, tmp_path):
    open_study({"code": CODES, "size": [f"{i}k" for i in range(ROW_COUNT)]}, keep=["size"])
    (tmp_path / "study.toml").write_text(
        'format = 1\n[data]\nreference = "table.csv"\n[columns]\ny = {role = "target"}\n'
        'code = {levels = ["250.10", "007", "250.1"]}\nsize = {role = "feature", unit = "thousands"}'
    )
    study = ex.load_study(tmp_path)
    assert study.schema["code"].levels == ("250.10", "007", "250.1")
    assert study.schema["size"].unit == "thousands"


@pytest.mark.parametrize("training_type", [str, float])
def test_model_receives_levels_and_labels_in_training_type(open_study, training_type):
    labels = ["01", "02", "01"] * 20
    x = pd.DataFrame({"code": pd.Series(CODES).map(training_type), "x": np.arange(ROW_COUNT) % 13 + 0.5})
    y = pd.Series(labels).map(training_type)
    encoder = make_column_transformer((OneHotEncoder(), ["code"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(max_depth=2, random_state=0)).fit(x, y)
    study = open_study({"code": CODES, "y": labels}, model=model)
    np.testing.assert_allclose(study.scores, model.predict_proba(x))
    assert study.truth_codes.tolist() == [0, 1, 0] * 20


SIZES = {"size": [f"{i % 20 * 3}k" for i in range(ROW_COUNT)]}


def test_unit_is_recorded_and_stripped_from_cases(open_study):
    study = open_study(SIZES, "x,size\n1.5,3k\n2.5,6k\n")
    assert study.schema["size"].label == "size (k)"
    assert study.case_rows[:, 1].tolist() == [3, 6]
    assert study.metadata.notes == ("Read as numbers with a unit: size (k).",)


def test_target_unit_is_recorded(open_study):
    assert open_study({"y": SIZES["size"]}).metadata.target_unit == "k"


def test_different_case_unit_raises_and_absent_unit_is_reported(open_study):
    with pytest.raises(ex.InputError, match="cases.csv, size is in M, but in the reference it is in k"):
        open_study(SIZES, "x,size\n1.5,3M\n2.5,6M\n")
    with pytest.raises(ex.InputError, match="x is in cm, but in the reference it has no unit"):
        open_study({}, "x,y\n1.5 cm,a\n2.5 cm,b\n")
    assert "the reference's is assumed: size (k)" in open_study(SIZES, "x,size\n1.5,3\n2.5,6\n").metadata.notes[-1]


def test_last_case_starting_with_reference_level_is_retained(open_study):
    grades = {"grade": ["Good", "Average", "Poor"] * 20}
    assert open_study(grades, "grade,x\nGood,1.5\nAverage,2.5\n").cases.grade.tolist() == ["Good", "Average"]
    assert open_study(grades, "grade,x\nGood,1.5\nTotal,1.5\n").cases.grade.tolist() == ["Good"]


def test_large_sentinel_value_keeps_column_numeric(open_study):
    study = open_study({"count": [2**63 - 1, *(i % 9 for i in range(ROW_COUNT - 1))]}, "x,count\n1.5,20\n2.5,3\n")
    assert study.case_rows[:, 1].tolist() == [20, 3]


def test_merged_level_variants_are_reported(open_study):
    study = open_study({"colour": ["red", "red", "RED", "blue"] * 15})
    assert study.metadata.notes == ("Read other spellings of a level as one: 'RED' as 'red' in colour.",)


def test_mixed_currencies_raise(open_study):
    with pytest.raises(ex.InputError, match="'price'.*currency"):
        open_study({"price": ["$5", "€6"] * 30})


def test_only_sheet_of_cases_file_is_used_regardless_of_title(tmp_path):
    table = pd.DataFrame({"x": np.arange(ROW_COUNT) % 13 + 0.5, "y": ["no", "yes"] * 30})
    table.to_excel(tmp_path / "table.xlsx", sheet_name="train", index=False)
    table[:3].to_excel(tmp_path / "new.xlsx", index=False)
    options = TableOptions(target="y", sheet="train", cases=tmp_path / "new.xlsx")
    assert len(open_source(str(tmp_path / "table.xlsx"), options=options).get_study().cases) == 3
    with pd.ExcelWriter(tmp_path / "new.xlsx") as writer:
        for month in ("May", "June"):
            table[:3].to_excel(writer, sheet_name=month, index=False)
    with pytest.raises(ex.InputError, match="new.xlsx.*no sheet 'train'.*May, June"):
        open_source(str(tmp_path / "table.xlsx"), options=options).get_study()


def test_feature_limit_is_checked_before_reading_cases(open_study):
    wide = {f"x{j}": np.arange(ROW_COUNT) % 7 + 0.5 for j in range(500)}
    with pytest.raises(ex.InputError, match="500 features"):
        open_study(wide, "not a table")
