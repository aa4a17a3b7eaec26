"""Detect where the table starts in the first rows of a file, and whether it has a header."""

from dataclasses import dataclass

from explainers.core import options
from explainers.core.errors import InputError, format_list
from explainers.io.parsing.column_types import MISSING_TOKENS
from explainers.io.parsing.grid import describe_skipped_texts
from explainers.io.parsing.numbers import detect_numeric_cells

LAYOUT_ROW_COUNT = 200  # The number of rows from which the layout is detected.
MIN_NUMERIC_FRACTION = 0.9  # Of the cells of a numeric column.
TextRows = list[list[str]]


@dataclass(frozen=True)
class HeaderLayout:
    """The column names, if there are any. `row_count` is the number of title and header rows above the data."""

    header: list[str] | None
    row_count: int
    notes: list[str]


def count_non_empty_cells(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_numeric_cells(rows: TextRows) -> set[str]:
    """Return the cells of `rows` that are numbers. Batch the rows, because each call has a large overhead."""
    cells = list({cell for row in rows for cell in row})
    return {cell for cell, is_number in zip(cells, detect_numeric_cells(cells)) if is_number}


def is_mostly_numeric(cells: list[str], numbers: set[str]) -> bool:
    """Return whether there are `cells`, and nearly all of them are in `numbers`, a result of `find_numeric_cells`."""
    return bool(cells) and sum(cell in numbers for cell in cells) >= MIN_NUMERIC_FRACTION * len(cells)


def detect_header(rows: TextRows, column_count: int, has_header: bool | None, file_name: str) -> HeaderLayout:
    """Skip the title lines at the start of `rows`, and read the header unless `has_header` is False.

    If `has_header` is None and the header looks like data, raises `InputError`.
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    if not any(len(row) == column_count and any(row) for row in rows):
        raise InputError(f"{file_name} has no rows of data.")
    start = _find_first_row(rows, column_count, has_header)
    titles = [" ".join(filter(None, row)) for row in rows[:start] if any(row)]
    notes = describe_skipped_texts(titles, "a line above the table", "lines above the table")
    if has_header is False:
        return HeaderLayout(None, start, notes)
    # R's write.table omits the header cell above the row names.
    header = [""] * (column_count - len(rows[start])) + rows[start][:column_count]
    surplus_names = [cell for cell in rows[start][column_count:] if cell]
    notes += describe_skipped_texts(surplus_names, "a name with no column", "names with no column")
    if has_header is None:
        _check_header(header, rows[start + 1 :], file_name)
    return HeaderLayout(header, start + 1, notes)


def _find_first_row(rows: TextRows, column_count: int, has_header: bool | None) -> int:
    """Return the index of the first of `rows` after the title lines: the header, or else the first data row.

    That row has about `column_count` cells, of which those in mostly empty columns may be empty.
    """
    full_rows = [row for row in rows if len(row) == column_count and any(row)]
    cell_counts = [sum(bool(row[j]) for row in full_rows) for j in range(column_count)]
    dense_count = sum(count > len(full_rows) / 2 for count in cell_counts)
    min_cell_count = min(sum(map(bool, cell_counts)), 2) if has_header is False or dense_count < 3 else dense_count - 1
    min_length = column_count if has_header is False else column_count - 1
    candidates = [
        i for i, row in enumerate(rows) if len(row) >= min_length and count_non_empty_cells(row) >= min_cell_count
    ]
    if has_header is not False:
        while len(candidates) > 1 and _is_title(rows[candidates[0]], rows[candidates[1]], cell_counts):
            candidates.pop(0)
    return candidates[0] if candidates else rows.index(full_rows[0])


def _is_title(row: list[str], next_row: list[str], cell_counts: list[int]) -> bool:
    """Return whether `row` is a title line, because `next_row` has no number and names a further column.

    `cell_counts` is the number of non-empty cells in each column.
    """
    if len(next_row) != len(cell_counts) or any(detect_numeric_cells(next_row)):
        return False
    if len(row) < len(next_row):
        return len(next_row) <= 3  # In a narrow table, this is a title with a separator in it, not R's short header.
    return any(next_row[j] and not row[j] and cell_counts[j] > max(cell_counts) / 2 for j in range(1, len(next_row)))


def _check_header(header: list[str], body: TextRows, file_name: str) -> None:
    """Raise `InputError` if `header` looks like data: it has numbers above numbers, or values that recur in `body`."""
    body = [row for row in body if row != header]  # Concatenated files repeat their header.
    columns = [
        [row[j] for row in body if j < len(row) and row[j].casefold() not in MISSING_TOKENS] for j in range(len(header))
    ]
    samples = [column[:20] for column in columns]
    numbers = find_numeric_cells([header, *samples])
    numeric_indices = [j for j, sample in enumerate(samples) if is_mostly_numeric(sample, numbers)]
    # A sparse unnamed column is an annotation.
    numeric_indices = [j for j in numeric_indices if header[j] or len(columns[j]) > len(body) / 2]
    is_data_like = [header[j] in numbers or (j > 0 and header[j].casefold() in MISSING_TOKENS) for j in numeric_indices]
    is_data_like = is_data_like or [cell in column for cell, column in zip(header, columns)]
    if sum(is_data_like) >= len(is_data_like) / 2:
        problem = f"The first row of {file_name} looks like data, not like column names: {format_list(header, 4)}."
        remedy = "If there is no header, use " + options.NO_HEADER + ", optionally with " + options.NAMES
        raise InputError(problem + " " + remedy + ". If these are names, use " + options.HEADER + ".")
