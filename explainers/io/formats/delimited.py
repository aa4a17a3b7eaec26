"""Read CSV, TSV and other delimited text, with detection of the encoding and the separator."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.limits import check_limit
from explainers.io.parsing.grid import CellGrid, RawColumn, check_column_count, describe_skipped_texts
from explainers.io.parsing.header import LAYOUT_ROW_COUNT, count_non_empty_cells, detect_header
from explainers.io.parsing.numbers import detect_numeric_cells

SEPARATORS = "\t;|, "  # In order of precedence.
HEAD_LENGTH = 1 << 21  # The number of characters from which the layout is detected.
MAX_CHECKED_LINE_COUNT = 20  # Per multiline cell.


def read_delimited(data: bytes, file_name: str, has_header: bool | None) -> CellGrid:
    """Split the file content `data` into a header and columns of text. `has_header=None` detects the header."""
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if (nul_index := text.find("\0", 0, HEAD_LENGTH)) >= 0:
        problem = f"line {_get_line_number(text, nul_index):,} has a NUL character"
        raise InputError(f"{file_name} is not a table: {problem}. Give CSV, TSV, Excel or Parquet.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    separator, column_count = _find_separator(text[:HEAD_LENGTH], file_name)
    check_column_count(column_count, file_name)
    if separator != " " and ' "' in text and re.search(f'{re.escape(separator)} +"', text):
        text = _strip_spaces_before_quotes(text, separator)
    notes = _check_quotes(text, separator, column_count, file_name)
    if separator == " ":  # Arrow's parser cannot treat consecutive spaces as one separator.
        text = _convert_spaces_to_tabs(text)
        separator = "\t"
    head = text[:HEAD_LENGTH]
    first_rows = list(islice(_make_csv_reader(head, separator), LAYOUT_ROW_COUNT))
    layout = detect_header(first_rows, column_count, has_header, file_name)
    # A row can span several lines, so the reader is advanced past the header to find where the body starts.
    reader = _make_csv_reader(head, separator)
    list(islice(reader, layout.row_count))
    offset = sum(len(line.encode()) for line in islice(io.StringIO(head), reader.line_num))
    body = pa.py_buffer(text.encode())[offset:]
    del text  # This lowers the peak memory for a large file.
    columns, skipped_lines = _parse_body(body, separator, column_count, reader.line_num, file_name)
    notes += describe_skipped_texts(
        skipped_lines, "a line that is not part of the table", "lines that are not part of the table"
    )
    # Semicolons are typical of locales with a decimal comma, so they imply no default mark.
    return CellGrid(layout.header, columns, layout.notes + notes, None if separator == ";" else ".")


def _make_csv_reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _strip_spaces_before_quotes(text: str, separator: str) -> str:
    """Remove the spaces before each quoted cell, because Arrow's parser would not recognize the quote."""
    return re.sub(rf'(?<![^{re.escape(separator)}\n]) *+("[^"]*+(?:""[^"]*+)*+"?)', r"\1", text)


def _convert_spaces_to_tabs(text: str) -> str:
    """Convert the space-separated `text` to TSV. A run of spaces outside quotes is one separator."""
    output = io.StringIO()
    stripped = "\n".join(line.rstrip(" ") for line in text.split("\n"))
    csv.writer(output, delimiter="\t", lineterminator="\n").writerows(_make_csv_reader(stripped, " "))
    return output.getvalue()


def _find_separator(head: str, file_name: str) -> tuple[str, int]:
    """Return the first of `SEPARATORS` that gives nearly all lines of `head` the same cell count, and that count.

    If none does, returns the separator that is consistent on the most lines.
    """
    candidates = []
    for separator in SEPARATORS:
        widths: list[int] = []
        rows = islice(_make_csv_reader(head, separator), LAYOUT_ROW_COUNT)
        with suppress(csv.Error):  # An unclosed quote exceeds the field size limit. The rows before it still count.
            widths.extend(len(row) for row in rows if count_non_empty_cells(row))
        if len(head) == HEAD_LENGTH and len(widths) > 1:
            widths.pop()  # The last line may be truncated.
        # The order is reversed so that, of two equally common widths, the later one is selected.
        if split_widths := [width for width in reversed(widths) if width > 1]:
            column_count, line_count = Counter(split_widths).most_common(1)[0]
            body_line_count = len(widths) - widths.index(column_count)
            if line_count / body_line_count >= 0.9 and line_count >= len(widths) / 2:
                return separator, column_count
            candidates.append((line_count, separator, column_count))
    if not head.strip(SEPARATORS + "\n"):
        raise InputError(f"{file_name} has no rows of data: every cell is empty.")
    if not candidates:
        raise InputError(f"{file_name} does not look like a table: no comma, semicolon or tab separates any columns.")
    _, separator, column_count = max(candidates, key=lambda entry: entry[0])
    return separator, column_count


def _check_quotes(text: str, separator: str, column_count: int, file_name: str) -> list[str]:
    """Raise `InputError` for an unclosed quote in `text`, and return a note if it has multiline cells.

    The lines of `text` must end in a line feed without a carriage return.
    """
    cell_character = f"[^{re.escape(separator)}\n]"
    single_line_text = re.compile(rf'(?:[^"]++|(?<={cell_character})"|"[^"\n]*+(?:""[^"\n]*+)*+")*+')
    quoted_cell = re.compile(rf'"[^"]*+(?:""[^"]*+)*+" *(?!{cell_character})')
    starts = []
    offset = 0
    while (start := single_line_text.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
        cell = quoted_cell.match(text, start)
        if cell is None or _contains_table_rows(text, start, cell.end(), separator, column_count):
            excerpt = text[start : start + 60].partition("\n")[0]
            raise InputError(
                f"In line {_get_line_number(text, start):,} of {file_name}, a quote opens and is not closed: "
                f"{excerpt!r}. The rows below would be read as one cell. Close it or remove it."
            )
        starts.append(start)
        offset = cell.end()
    if not starts:
        return []
    line_number = _get_line_number(text, starts[0])
    return [f"Read quoted text of several lines as {format_count(len(starts), 'cell')}, from line {line_number:,}."]


def _get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _contains_table_rows(text: str, start: int, end: int, separator: str, column_count: int) -> bool:
    """Return whether the lines that `text[start:end]` touches are table rows when their quotes are ignored.

    They are if each has `column_count` cells, and one column is numeric in all of them.
    """
    line_start = text.rfind("\n", 0, start) + 1
    line_end = text.find("\n", end)
    unquoted = text[line_start : None if line_end < 0 else line_end].replace('"', "")
    lines = unquoted.split("\n", MAX_CHECKED_LINE_COUNT)[:MAX_CHECKED_LINE_COUNT]
    rows = [line.split(separator) for line in lines if line]
    if any(len(row) != column_count for row in rows):
        return False
    return any(all(detect_numeric_cells(column)) for column in zip(*rows))


def _parse_body(
    body: pa.Buffer, separator: str, column_count: int, line_offset: int, file_name: str
) -> tuple[list[RawColumn], list[str]]:
    """Return the columns of `body`, and the lines that were skipped because they are a comment or a single cell.

    `line_offset` is the number of lines before `body`, for the error on a row with a different cell count.
    """
    ragged_rows = []
    skipped_lines = []

    def handle_row(row: Any) -> str:
        """Tell Arrow whether to skip `row`, whose cell count differs from `column_count`, or to fail."""
        cell_count = count_non_empty_cells(row.text.split(separator))
        if cell_count > 1 and not re.fullmatch(r'#.*|"[^"]*"', row.text, re.DOTALL):
            ragged_rows.append(row)
            return "error"
        if cell_count:
            skipped_lines.append(row.text)
        return "skip"

    if not body.size:
        raise InputError(f"{file_name} has no rows of data.")
    schema = pa.schema({str(j): pa.string() for j in range(column_count)})
    batches = []
    row_count = 0
    try:
        for batch in pyarrow.csv.open_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=handle_row),
            pyarrow.csv.ConvertOptions(column_types=schema),
        ):
            batches.append(batch)
            row_count += len(batch)
            check_limit(row_count, "rows", file_name)
    except pa.ArrowInvalid:
        if not ragged_rows:
            raise
        row = ragged_rows[0]
        raise InputError(
            f"Near line {line_offset + (row.number or 0)} of {file_name}, a row has {row.actual_columns} cells where "
            f"the table has {column_count}: {row.text[:60]!r}. Correct that row, or quote its text."
        ) from None
    return [RawColumn.from_raw(column) for column in pa.Table.from_batches(batches, schema).columns], skipped_lines
