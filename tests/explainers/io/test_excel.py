"""Reading Excel workbooks: native types, sheets, formulas, annotations and merged cells."""

import datetime
import zipfile
from contextlib import closing

import openpyxl
import pandas as pd
import pytest

from explainers import InputError, Reading, read_table

ROWS = [["x", "n", "y"], *([i + 0.125, i * i, "ab"[i % 2]] for i in range(12))]
EXPECTED = pd.DataFrame(ROWS[1:], range(1, 13), ROWS[0])
OTHER_ROWS = [["p", "q"], [1, 2], [3, 4]]


def make_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    return workbook


@pytest.fixture
def read_workbook(tmp_path):
    def save_and_read(workbook, edit=(b"", b""), **reading):
        """`edit` is a pair of old and new bytes, replaced in the XML to produce what openpyxl does not write."""
        workbook.save(tmp_path / "saved.xlsx")
        with zipfile.ZipFile(tmp_path / "saved.xlsx") as saved, zipfile.ZipFile(tmp_path / "book.xlsx", "w") as output:
            for part in saved.namelist():
                output.writestr(part, saved.read(part).replace(b"<v></v>", b"<v />").replace(*edit))
        return read_table(tmp_path / "book.xlsx", Reading(**reading))

    return save_and_read


def test_native_cell_types_are_preserved_and_text_is_parsed(read_workbook):
    days = [datetime.datetime(2024, 2, day) for day in (1, 2)]
    rows = [
        ["stored", "mixed", "day", "flag", "code", "text"],
        [1.234, 1.234, days[0], True, "007", '"a\tb'],
        [5.678, "2,5", days[1], False, 8, "c\nd"],
    ]
    assert read_workbook(make_workbook(data=rows), decimal=",").to_dict("list") == {
        "stored": [1.234, 5.678],
        "mixed": [1.234, 2.5],
        "day": days,
        "flag": [True, False],
        "code": ["007", "8"],
        "text": ['"a\tb', "c\nd"],
    }


def test_sheet_is_selected_by_name_after_chart_sheet(read_workbook):
    workbook = make_workbook(train=ROWS, test=OTHER_ROWS)
    workbook.create_chartsheet("plot", 0).add_chart(openpyxl.chart.BarChart())
    pd.testing.assert_frame_equal(read_workbook(workbook, sheet="train"), EXPECTED)
    with pytest.raises(InputError, match="'plot' is a chart"):
        read_workbook(workbook, sheet="plot")
    with pytest.raises(InputError, match="book.xlsx.*no sheet 'data'"):
        read_workbook(workbook, sheet="data")


def test_hidden_sheet_is_read_only_by_name(read_workbook):
    workbook = make_workbook(lookup=OTHER_ROWS, data=ROWS)
    workbook["lookup"].sheet_state = "hidden"
    workbook.active = 1
    pd.testing.assert_frame_equal(read_workbook(workbook), EXPECTED)
    assert list(read_workbook(workbook, sheet="lookup")) == ["p", "q"]


@pytest.mark.parametrize("stored", [b"<v />", b"", b"<v>0</v>"])
def test_uncalculated_formula_raises(read_workbook, stored):
    workbook = make_workbook(data=ROWS)
    workbook["data"]["B4"] = "=A4*2"
    with pytest.raises(InputError, match="cell B4 of the sheet 'data' has a formula whose value is not stored"):
        read_workbook(workbook, (b"<v />", stored))


def test_calculated_formula_is_read_as_its_value(read_workbook):
    workbook = make_workbook(data=ROWS)
    workbook.calculation.fullCalcOnLoad = False
    workbook["data"]["B2"] = "=A2*0"
    pd.testing.assert_frame_equal(read_workbook(workbook, (b"<v />", b"<v>0</v>")), EXPECTED)


@pytest.mark.parametrize(
    "annotations",
    [
        {"D3": "checked"},
        {"D2": "checked", "E2": "by Ann"},
        {"E2": "Legend", "E3": "a is old", "E4": "b is new"},
        {"F3": "Mean", "G3": 5.5, "F4": "Most", "G4": 11, "I9": "see log"},
        {"E16": "Sheet 1 of 2"},
    ],
    ids=range(5),
)
def test_annotation_beside_table_is_skipped_with_note(read_workbook, annotations):
    workbook = make_workbook(data=ROWS)
    for cell, value in annotations.items():
        workbook["data"][cell] = value
    table = read_workbook(workbook)
    pd.testing.assert_frame_equal(table, EXPECTED)
    assert "beside the table" in table.attrs["notes"][0]


@pytest.mark.parametrize("column", ["D", "F"])
def test_sparse_named_column_is_retained(read_workbook, column):
    workbook = make_workbook(data=ROWS)
    workbook["data"][f"{column}1"] = "flaw"
    workbook["data"][f"{column}5"] = "dent"
    assert read_workbook(workbook).flaw.dropna().to_dict() == {4: "dent"}


def test_formatted_empty_cells_add_no_columns(read_workbook):
    workbook = make_workbook(data=ROWS)
    workbook["data"]["XFD2"].number_format = "0.00"
    pd.testing.assert_frame_equal(read_workbook(workbook), EXPECTED)


def test_row_number_above_excel_limit_raises(read_workbook):
    with pytest.raises(InputError, match="damaged"):
        read_workbook(make_workbook(data=ROWS), (b'<row r="13"', b'<row r="13000000000"'))


def test_merged_cells_are_filled_except_in_title_and_comment_rows(read_workbook):
    workbook = make_workbook(data=[["Our parts"], *ROWS, ["Made by us"]])
    for cell_range in ("A1:C1", "C3:C8", "C9:C14", "B4:B5", "A15:C15"):
        workbook["data"].merge_cells(cell_range)
    table = read_workbook(workbook)
    assert table.y.tolist() == ["a"] * 12
    assert table.n.tolist() == [0, 1, 1, *EXPECTED.n[3:]]
    (note,) = [note for note in table.attrs["notes"] if "merged" in note]
    assert all(cell_range in note for cell_range in ("C3:C8", "C9:C14", "B4:B5"))


def test_private_openpyxl_api_is_unchanged(tmp_path):
    make_workbook(first=OTHER_ROWS, second=ROWS).save(tmp_path / "book.xlsx")
    with closing(openpyxl.load_workbook(tmp_path / "book.xlsx", read_only=True)) as workbook:
        assert workbook["second"]._worksheet_path == "xl/worksheets/sheet2.xml"
