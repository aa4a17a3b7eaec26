"""Row 97: the cases keep their ids, and each table has its own sheet."""

import io
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from explainers import InputError, load_study
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import parse_stdout_table, run_limewood

TRAIN = pd.DataFrame({"x": np.arange(40) % 13 + 0.5, "z": np.arange(40) % 3 + 0.25, "y": ["no", "yes"] * 20})
TEST = TRAIN[:3].assign(x=[1.75, 2.75, 3.75])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)


def write_workbook(path, **frames):
    with pd.ExcelWriter(path) as writer:
        for title, frame in frames.items():
            frame.to_excel(writer, sheet_name=title, index=False)


def open_table_source(path, **options):
    return open_source(path, "logistic", TableOptions(**{"target": "y"} | options))


def reopen_saved_study(source):
    zipfile.ZipFile(io.BytesIO(source.make_archive())).extractall("saved")
    return load_study("saved/study", "logistic")


@pytest.mark.parametrize(
    ("column", "ids", "options"),
    [
        ("id", ["A7", "B2", "C9"], {}),
        ("Customer ID", ["007", "010", "3"], {}),
        ("id", ["only"], {}),
        ("customer", ["Ann", "Bo", "Cy"], {"id": "Customer"}),
    ],
)
def test_ids_that_only_the_cases_have_are_kept(column, ids, options):
    TEST[: len(ids)].assign(**{column: ids}).to_csv("cases.csv", index=False)
    source = open_table_source("train.csv", cases="cases.csv", **options)
    for study in (source.get_study(), reopen_saved_study(source)):
        assert study.ids.tolist() == ids
        assert study.features == ["x", "z"]


def test_column_with_duplicates_is_not_the_id():
    TEST.assign(id=["a", "a", "b"]).to_csv("cases.csv", index=False)
    assert open_table_source("train.csv", cases="cases.csv").get_study().ids.tolist() == ["1", "2", "3"]


def test_unknown_id_column_is_refused():
    TEST.assign(customer=["a", "b", "c"]).to_csv("cases.csv", index=False)
    with pytest.raises(InputError, match="no column 'custmer'. Did you mean 'customer'"):
        open_table_source("train.csv", cases="cases.csv", id="custmer").get_study()


@pytest.mark.parametrize(
    ("titles", "options"),
    [
        (["train", "test"], {"cases": "book.xlsx"}),
        (["train", "test"], {"cases": "copy.xlsx", "sheet": "train"}),
        (["test", "train"], {"cases": "book.xlsx", "sheet": "train"}),
        (["test", "train"], {"cases_sheet": "Test"}),
        (["test", "train"], {"cases": "copy.xlsx", "cases_sheet": "test"}),
        (["train", "valid", "test"], {"sheet": "train", "cases_sheet": "test"}),
        (["lookup", "train", "test"], {"cases": "book.xlsx"}),
    ],
)
def test_each_table_has_its_own_sheet(titles, options):
    frames = {"train": TRAIN, "valid": TRAIN[:5], "test": TEST, "lookup": pd.DataFrame({"p": [1, 2], "q": [3, 4]})}
    write_workbook("book.xlsx", **{title: frames[title] for title in titles})
    shutil.copy("book.xlsx", "copy.xlsx")
    source = open_table_source("book.xlsx", **options)
    for study in (source.get_study(), reopen_saved_study(source)):
        assert study.reference.x.tolist() == TRAIN.x.tolist()
        assert study.cases.x.tolist() == TEST.x.tolist()


def test_cases_sheet_of_a_csv_file_is_refused():
    with pytest.raises(InputError, match="is 'test', but train.csv is not an Excel workbook"):
        open_table_source("train.csv", cases_sheet="test").get_study()


def test_command_line_names_a_sheet_for_each_table():
    write_workbook("book.xlsx", other=TRAIN[:9], train=TRAIN, test=TEST.assign(id=["A", "B", "C"]), base=TRAIN[:1])
    arguments = "explain book.xlsx --target y --method shap --sheet train --cases-sheet test --background book.xlsx"
    table = parse_stdout_table(run_limewood(*arguments.split(), "--background-sheet", "base"))
    assert table.case.unique().tolist() == ["A", "B", "C"]
    # Case A has the single background row's z, so z contributes nothing.
    assert table.query("case == 'A' and feature == 'z'").weight.tolist() == [0]


def test_missing_target_lists_the_sheets():
    """Row 100: the cause may be that the wrong sheet was read."""
    write_workbook("book.xlsx", first=TRAIN, second=TEST)
    error_text = run_limewood("explain", "book.xlsx", "--target", "outcome", expect_failure=True).stderr
    assert "no column 'outcome'" in error_text
    assert "which has first, second. Set --sheet to read another." in error_text


@pytest.mark.parametrize(
    ("first_sheet", "message"),
    [(TEST, "at least 10 rows"), (TRAIN.assign(x=["oops", *TRAIN.x[1:]]), "'oops'")],
    ids=["too few rows", "text among numbers"],
)
def test_error_in_table_values_names_the_selected_sheet(first_sheet, message):
    """Row 97: the sheet that comes first may not be the training table."""
    write_workbook("book.xlsx", test=first_sheet, train=TRAIN)
    with pytest.raises(InputError, match=f"{message}.*Read the sheet 'test' of book.xlsx, which has test, train"):
        open_table_source("book.xlsx", cases="book.xlsx").get_study()
