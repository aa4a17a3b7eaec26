"""Read a sheet of an Excel workbook, with its numbers and dates as they are stored."""

import datetime
import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from explainers.core.errors import InputError, find_name_index, format_list, summarize_error
from explainers.core.formatting import normalize_text
from explainers.core.limits import check_limit, check_unpacked_size
from explainers.io.formats.sheet_selection import (
    SelectedSheet,
    SheetHints,
    append_sheet_note,
    find_candidate_sheets,
    has_table,
)
from explainers.io.parsing.grid import MAX_COLUMN_COUNT, CellGrid, RawColumn, check_column_count
from explainers.io.parsing.header import LAYOUT_ROW_COUNT, TextRows, detect_header

MAX_ROW_NUMBER = 1 << 20  # Excel's own limit.
MAX_LISTED_SHEETS = 30
# These patterns search the sheet's XML. openpyxl gives either formulas or values, so it would need a second pass.
FORMULA_CELL = rb'<(?:\w+:)?c r="(\w+)"(?![^>]*t="str")[^>]*>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)\s*'
NO_VALUE = rb"(?:</|<(?:\w+:)?v\s*(?:/>|></))"
ZERO_VALUE = rb"<v>0</v>"  # XlsxWriter stores this for every formula, and marks the workbook as not calculated.
# openpyxl omits the merged ranges, such as B2:B16, in read-only mode.
MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
Row = tuple[Any, ...]


def is_workbook(data: bytes) -> bool:
    """Return whether the zip archive `data` is an Excel workbook."""
    return "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(data)).namelist()


def read_excel(
    data: bytes, file_name: str, has_header: bool | None, sheet: str | None, hints: SheetHints
) -> tuple[CellGrid, SelectedSheet]:
    """Read the sheet titled `sheet`, or else the visible one that `hints` and the sheets' contents select."""
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        title = sheet or _match_preferred_title(workbook, hints)
        visible_worksheets = [item for item in workbook.worksheets if item.sheet_state == "visible"]
        worksheets = [_get_worksheet(workbook, title, file_name)] if title else visible_worksheets
        first_rows = {item.title: rows for item in worksheets if has_table(rows := _read_first_rows(item))}
        if first_rows:
            candidates = find_candidate_sheets(first_rows, hints)
            if hints.preferred_title and len(candidates) > 1:
                remedy = "Set " + hints.option + f" to one of {format_list(candidates, MAX_LISTED_SHEETS)}."
                raise InputError(f"{file_name} has no sheet {hints.preferred_title!r}. " + remedy)
            note = "" if title else _describe_selection(workbook, candidates[0], file_name, hints)
            with append_sheet_note(selected := SelectedSheet(candidates[0], note)):
                return _read_grid(data, workbook[selected.title], file_name, has_header, note), selected
        for worksheet in worksheets:
            _inspect_sheet_xml(data, worksheet, file_name)  # A sheet of uncalculated formulas appears empty.
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many types of exception for a corrupt file.
        raise InputError(f"{file_name} cannot be read as a workbook: {summarize_error(error)}") from error
    location = f"the sheet {worksheets[0].title!r}" if len(worksheets) == 1 else "any visible sheet"
    titles = format_list(workbook.sheetnames)
    raise InputError(f"{file_name} has no rows of data in two columns or more on {location}. Its sheets: {titles}.")


def _match_preferred_title(workbook: Any, hints: SheetHints) -> str | None:
    """Return the sheet title that equals `hints.preferred_title` under `normalize_text`, or None."""
    if hints.preferred_title is None:
        return None
    key = normalize_text(hints.preferred_title)
    return next((title for title in workbook.sheetnames if normalize_text(title) == key), None)


def _get_worksheet(workbook: Any, title: str, file_name: str) -> Any:
    try:
        worksheet = workbook[workbook.sheetnames[find_name_index(title, workbook.sheetnames, "sheet")]]
    except InputError as error:
        raise InputError(f"In {file_name}: {error}") from None
    if worksheet not in workbook.worksheets:
        raise InputError(f"In {file_name}, the sheet {worksheet.title!r} is a chart. Name a sheet that holds a table.")
    return worksheet


def _describe_selection(workbook: Any, title: str, file_name: str, hints: SheetHints) -> str:
    """Return the note that the sheet `title` was selected automatically, or "" if it is the only one."""
    if len(workbook.worksheets) == 1:
        return ""
    titles = format_list(workbook.sheetnames, MAX_LISTED_SHEETS)
    return f"Read the sheet {title!r} of {file_name}, which has {titles}. Set " + hints.option + " to read another."


def _read_first_rows(worksheet: Any) -> TextRows:
    """Return the first `LAYOUT_ROW_COUNT` non-empty rows of `worksheet` as text, without trailing empty cells."""
    # The declared dimensions may be wrong.
    worksheet.reset_dimensions()
    rows = map(_trim_row, islice(worksheet.iter_rows(values_only=True), MAX_ROW_NUMBER))
    return [list(map(_format_cell, row[:MAX_COLUMN_COUNT])) for row in islice(filter(None, rows), LAYOUT_ROW_COUNT)]


def _trim_row(row: Row) -> Row:
    end = len(row)
    while end and row[end - 1] in (None, ""):
        end -= 1
    return row[:end]


def _inspect_sheet_xml(data: bytes, worksheet: Any, file_name: str) -> list[str]:
    """Return the merged ranges of `worksheet`. Raise `InputError` if it has a formula without a stored value."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    xml = archive.read(worksheet._worksheet_path)  # The only use of openpyxl's private API.
    has_formulas = b"</f>" in xml or b":f>" in xml
    is_calculated = b'fullCalcOnLoad="1"' not in archive.read("xl/workbook.xml")
    absent_value = NO_VALUE if is_calculated else b"(?:%s|%s)" % (NO_VALUE, ZERO_VALUE)
    if has_formulas and (match := re.search(FORMULA_CELL + absent_value, xml)):
        raise InputError(
            f"In {file_name}, cell {match[1].decode()} of the sheet {worksheet.title!r} has a formula whose value is "
            "not stored. Open the workbook in Excel or LibreOffice, let it calculate, and save it."
        )
    return [match.decode() for match in MERGED_RANGE.findall(xml)] if b"mergeCell" in xml else []


def _read_rows(worksheet: Any, file_name: str) -> dict[int, Row]:
    """Return the non-empty rows of `worksheet` by row number, without trailing empty cells."""
    worksheet.reset_dimensions()
    rows = {}
    for row_number, row in enumerate(worksheet.iter_rows(values_only=True), 1):
        if row_number > MAX_ROW_NUMBER:
            raise InputError(f"{file_name} is damaged: it has a row beyond Excel's limit of {MAX_ROW_NUMBER:,}.")
        if cells := _trim_row(row):
            check_column_count(len(cells), file_name)
            rows[row_number] = cells
            check_limit(len(rows) - 1, "rows", file_name)
    return rows


def _read_grid(data: bytes, worksheet: Any, file_name: str, has_header: bool | None, note: str) -> CellGrid:
    """Read `worksheet` of the file content `data`. `note`, unless it is empty, becomes the grid's first note."""
    merged_ranges = _inspect_sheet_xml(data, worksheet, file_name)
    rows = _read_rows(worksheet, file_name)
    column_count = max(map(len, rows.values()))
    padded_rows = [[*row, *[None] * (column_count - len(row))] for row in rows.values()]
    first_rows = [list(map(_format_cell, row)) for row in padded_rows[:LAYOUT_ROW_COUNT]]
    layout = detect_header(first_rows, column_count, has_header, file_name)
    if not (row_numbers := list(rows)[layout.row_count :]):
        raise InputError(f"{file_name} has no rows of data.")
    body = dict(zip(row_numbers, padded_rows[layout.row_count :]))
    named_indices = [j for j in range(column_count) if layout.header is None or layout.header[j]]
    notes = [*filter(None, [note]), *layout.notes, *_fill_merged_cells(body, merged_ranges, named_indices, file_name)]
    columns = []
    character_count = 0
    for values in zip(*body.values()):
        texts = list(map(_format_cell, values))
        character_count += sum(map(len, texts))  # A workbook stores repeated text once, so its size is no bound.
        check_unpacked_size(character_count, file_name)
        columns.append(RawColumn.from_raw(pa.chunked_array([texts], pa.string()), _get_native_values(values)))
    return CellGrid(layout.header, columns, notes, row_numbers=np.array(row_numbers))


def _fill_merged_cells(
    body: dict[int, list[Any]], ranges: list[str], column_indices: list[int], file_name: str
) -> list[str]:
    """Copy the value of each of `ranges` into all its cells in `body`, and return the notes on that.

    `body` maps row numbers to rows, and is modified in place. Only `column_indices` are filled. A merged cell that is
    alone in its row is a comment, and is not expanded.
    """
    from openpyxl.utils import range_boundaries

    row_numbers = list(body)
    remaining_cell_count = len(body) * len(column_indices)
    filled_ranges = []
    for cell_range in ranges:
        left, top, right, bottom = range_boundaries(cell_range)
        merged_columns = column_indices[bisect_left(column_indices, left - 1) : bisect_left(column_indices, right)]
        merged_rows = row_numbers[bisect_left(row_numbers, top) : bisect_right(row_numbers, bottom)]
        if top not in body or left - 1 not in merged_columns or len(merged_columns) * len(merged_rows) < 2:
            continue
        value = body[top][left - 1]
        is_comment_row = len(merged_rows) == 1 and sum(cell is not None for cell in body[top]) == 1
        if value is None or is_comment_row:
            continue
        remaining_cell_count -= len(merged_columns) * len(merged_rows)
        if remaining_cell_count < 0:
            raise InputError(f"{file_name} is damaged: its merged cells overlap, at or before {cell_range}.")
        for row_number in merged_rows:
            for j in merged_columns:
                body[row_number][j] = value
        filled_ranges.append(cell_range)
    return [f"Read merged cells as their value in each cell: {format_list(filled_ranges, 3)}."] if filled_ranges else []


def _get_native_values(values: Row) -> pa.ChunkedArray:
    """Return the numbers in the column `values`, or its dates if those are more. Other cells are null."""
    type_counts = Counter(map(type, values))
    if type_counts[datetime.datetime] > type_counts[int] + type_counts[float]:
        dates = [value if type(value) is datetime.datetime else None for value in values]
        return pa.chunked_array([dates], pa.timestamp("us"))
    numbers = [float(value) if type(value) in (int, float) else None for value in values]
    return pa.chunked_array([numbers], pa.float64())


def _format_cell(value: object) -> str:
    """Convert a cell's `value` to the text that it has as a name, an id or a level."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.date):
        return value.isoformat()
    return "" if value is None else str(value)
