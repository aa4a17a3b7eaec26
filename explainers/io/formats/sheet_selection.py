"""Select the sheet of a workbook that holds the table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from explainers.core import options
from explainers.core.errors import InputError
from explainers.core.formatting import normalize_name, normalize_text
from explainers.core.messages import Option, get_message
from explainers.io.parsing import header


@dataclass(frozen=True)
class SheetHints:
    """The criteria that select a sheet when the user names none.

    `option` is the option that names the sheet, and `column_names` are columns that the table should have.
    `preferred_title` is selected if it exists; if not, there must be only one candidate. `used_title` is a sheet that
    holds another of the study's tables, and is selected only if there is no other candidate.
    """

    option: Option = options.SHEET
    column_names: tuple[str, ...] = ()
    preferred_title: str | None = None
    used_title: str | None = None


@dataclass(frozen=True)
class SelectedSheet:
    """`note` lists the workbook's sheets. It is empty if the sheet was named, or is the only one."""

    title: str
    note: str = ""


@dataclass(frozen=True)
class _SheetSummary:
    """The normalized column names of a sheet, and the non-empty cells of its first data rows, by column."""

    names: set[str]
    columns: list[list[str]]
    row_count: int

    @classmethod
    def from_rows(cls, rows: header.TextRows) -> "_SheetSummary":
        column_count = max(map(len, rows))
        padded_rows = [[cell.strip() for cell in row] + [""] * (column_count - len(row)) for row in rows]
        header_layout = header.detect_header(padded_rows, column_count, has_header=True, file_name="")
        body = padded_rows[header_layout.row_count :]
        columns = [list(filter(None, cells)) for cells in zip(*body) if any(cells)]
        return cls(_normalize_names(header_layout.header or []), columns, len(body))


def has_table(rows: header.TextRows) -> bool:
    """Return whether at least two of `rows` have at least two non-empty cells."""
    return sum(header.count_non_empty_cells(row) > 1 for row in rows) > 1


def find_candidate_sheets(first_rows: Mapping[str, header.TextRows], hints: SheetHints) -> list[str]:
    """Return the titles of the sheets that may hold the table.

    `first_rows` has the first rows of each sheet that `has_table`. The candidates are the sheets with most of
    `hints.column_names`, or else those that do not describe another sheet.
    """
    summaries = {title: _SheetSummary.from_rows(rows) for title, rows in first_rows.items()}
    expected_names = _normalize_names(hints.column_names)
    matches = [title for title, summary in summaries.items() if _contains_majority(summary.names, expected_names)]
    tables = [
        title
        for title, summary in summaries.items()
        if not any(_is_description(summary, other) for other in summaries.values())
    ]
    candidates = matches or tables or list(summaries)
    used_key = normalize_text(hints.used_title or "")
    return [title for title in candidates if normalize_text(title) != used_key] or candidates


def _normalize_names(names: Sequence[str]) -> set[str]:
    return set(map(normalize_name, names)) - {""}


def _contains_majority(names: set[str], expected_names: set[str]) -> bool:
    """Return whether `names` contains more than half of `expected_names`."""
    return len(names & expected_names) > len(expected_names) / 2


def _is_description(sheet: _SheetSummary, other: _SheetSummary) -> bool:
    """Return whether `sheet` is a data dictionary of `other`, or a key-value list that is shorter than `other`."""
    if not sheet.columns or _contains_majority(other.names, sheet.names):
        return False
    key_columns = [cells for cells in sheet.columns if len(set(cells)) == len(cells)]
    if any(_contains_majority(_normalize_names(cells), other.names) for cells in key_columns):
        return True
    numbers = header.find_numeric_cells(sheet.columns)
    has_numeric_column = any(header.is_mostly_numeric(cells, numbers) for cells in sheet.columns)
    return sheet.columns[0] in key_columns and not has_numeric_column and sheet.row_count < other.row_count


@contextmanager
def append_sheet_note(sheet: SelectedSheet | None) -> Iterator[None]:
    """Append the list of sheets to any InputError in the block, whose cause may be that the wrong sheet was read."""
    try:
        yield
    except InputError as error:
        if sheet is None or not sheet.note:
            raise
        raise InputError(get_message(error) + " " + sheet.note) from None
