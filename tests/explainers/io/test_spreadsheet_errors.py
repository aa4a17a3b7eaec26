"""Row 100: error values are missing values, and a description sheet is not the table."""

import datetime

import pandas as pd
import pytest
from openpyxl.cell.cell import ERROR_CODES

from explainers import InputError, Reading
from explainers.io.reader import open_table
from tests.explainers.io.test_excel import EXPECTED, ROWS, make_workbook

NEWER_ERRORS = ["#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA"]
LOCALIZED_ERRORS = ["#ZAHL!", "#NV", "#ÜBERLAUF!", "#¡DIV/0!", "#NÚM!", "Err:502"]
DESCRIPTION_SHEETS = {
    "prose": [["About this file"], ["Collected in 2024."]],
    "keys and values": [["Title", "Parts"], ["Author", "Ann"], ["Rows", 12], ["Version", "second"]],
    "looks like data": [["Year", 2024], ["Rows", 12], ["Columns", 3], ["Contact", "Ann"]],
    "dictionary": [["No.", "Variable", "Meaning"], [1, "x", "Length"], [2, "n", "Count"], [3, "y", "Outcome"]],
    "dictionary without header": [["x", "Length"], ["n", "Count"], ["y", "Outcome"]],
}


def write_rows(path, rows):
    if path.suffix == ".xlsx":
        make_workbook(data=rows).save(path)
    else:
        pd.DataFrame(rows).to_csv(path, header=False, index=False)
    return path


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
@pytest.mark.parametrize("error", [*ERROR_CODES, *NEWER_ERRORS, *LOCALIZED_ERRORS])
def test_error_value_is_missing_with_note(tmp_path, suffix, error):
    rows = [list(row) for row in ROWS]
    rows[1][0] = rows[12][0] = rows[5][1] = rows[7][2] = error
    table = open_table(write_rows(tmp_path / f"table{suffix}", rows), Reading())
    frame = table.to_frame()
    assert frame.isna().sum().to_dict() == {"x": 2, "n": 1, "y": 1}
    pd.testing.assert_frame_equal(frame.dropna(), EXPECTED.drop([1, 5, 7, 12]).astype({"n": float}))
    numeric_note, text_note = table.describe_conversions()
    assert numeric_note == f"Read spreadsheet errors as missing values in x, n: {error!r}."
    assert text_note.startswith(f"Read {error!r} as missing in y.")


def test_note_lists_error_values_of_all_columns(tmp_path):
    rows = [list(row) for row in ROWS]
    rows[1][0] = rows[2][1] = "#DIV/0!"
    rows[5][1] = "#NUM!"
    table = open_table(write_rows(tmp_path / "table.csv", rows), Reading())
    assert table.describe_conversions() == ["Read spreadsheet errors as missing values in x, n: '#DIV/0!', '#NUM!'."]


def test_error_value_among_dates_is_missing(tmp_path):
    rows = [["day", "x"], [datetime.datetime(2024, 1, 2), 1], ["#VALUE!", 2], [datetime.datetime(2024, 1, 4), 3]]
    table = open_table(write_rows(tmp_path / "table.xlsx", rows), Reading())
    assert table.to_frame().day.dt.day.fillna(0).tolist() == [2, 0, 4]
    assert "'#VALUE!'" in table.describe_conversions()[0]


def test_other_text_that_starts_with_hash_is_kept(tmp_path):
    levels = ["#1", "#FF0000", "#WOW!", "#NUM"]
    path = write_rows(tmp_path / "table.csv", [["tag", "x"], *zip(levels, range(4))])
    assert open_table(path, Reading()).to_frame().tag.tolist() == levels


@pytest.mark.parametrize("description", DESCRIPTION_SHEETS)
def test_description_sheet_is_skipped(tmp_path, description):
    make_workbook(About=DESCRIPTION_SHEETS[description], Data=ROWS).save(tmp_path / "book.xlsx")
    table = open_table(tmp_path / "book.xlsx", Reading())
    pd.testing.assert_frame_equal(table.to_frame(), EXPECTED)
    assert "'Data' of book.xlsx, which has About, Data" in table.layout_notes[0]


def test_first_table_is_kept_before_larger_table_and_pivot_table(tmp_path):
    categorical_rows = [["colour", "shape"], *[["red", "round"], ["blue", "flat"]] * 3]
    pivot_rows = [["red", "blue"], [3, 3]]
    make_workbook(First=categorical_rows, Pivot=pivot_rows, Larger=ROWS).save(tmp_path / "book.xlsx")
    assert open_table(tmp_path / "book.xlsx", Reading()).sheet.title == "First"


def test_error_in_selected_sheet_lists_the_sheets(tmp_path):
    make_workbook(Numbers=[[1, 2], [3, 4], [5, 6]], Data=ROWS).save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="looks like data.*'Numbers' of book.xlsx, which has Numbers, Data"):
        open_table(tmp_path / "book.xlsx", Reading())
