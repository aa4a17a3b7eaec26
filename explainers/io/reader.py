"""Read a table from a CSV, TSV, Excel or Parquet file, and report each inference about its layout and types."""

import csv
import io
import lzma
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from explainers.core import options
from explainers.core.errors import InputError, format_list, summarize_error
from explainers.core.formatting import format_count, normalize_name
from explainers.core.limits import check_unpacked_size
from explainers.io.formats.compression import ZIP_MAGIC, read_decompressed
from explainers.io.formats.delimited import read_delimited
from explainers.io.formats.excel import is_workbook, read_excel
from explainers.io.formats.parquet import read_parquet
from explainers.io.formats.sheet_selection import SheetHints, append_sheet_note
from explainers.io.parsing import non_data_rows
from explainers.io.parsing.column_types import ParsedColumn, parse_columns
from explainers.io.parsing.grid import CellGrid, describe_skipped_texts
from explainers.io.parsing.totals import TOTAL_LABEL, count_total_rows, is_labelled_total
from explainers.io.table import Table

# The key in `DataFrame.attrs` that marks a result of `read_table`, whose levels a study matches to the model's.
MISSING_SPELLINGS_KEY = "limewood.missing_spellings"
PARQUET_MAGIC = b"PAR1"
OLE_MAGIC = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Reading:
    r"""Options for reading a table, for what cannot be detected from the file.

    Parameters
    ----------
    header : bool, optional
        Whether the first row has the column names. By default it does, and one that looks like data is an error.
    names : tuple of str, optional
        The names of all columns. Unless `header` is True, the first row is then data.
    decimal : {".", ","}, optional
        The decimal mark of columns in which it is ambiguous, as in 1,234.
    sheet : str, optional
        The sheet of an Excel workbook. By default, the first visible sheet that holds a table.

    Examples
    --------
    >>> from pathlib import Path
    >>> import explainers as ex
    >>> _ = Path("sizes.csv").write_text("1,250;a\n2,500;b\n")
    >>> ex.read_table("sizes.csv", ex.Reading(names=("length", "grade"), decimal=","))["length"].tolist()
    [1.25, 2.5]
    """

    header: bool | None = None
    names: tuple[str, ...] = ()
    decimal: str | None = None
    sheet: str | None = None


def read_table(path: str | Path, reading: Reading | None = None) -> pd.DataFrame:
    r"""Read a table from a file, and infer its layout and column types.

    Title lines, unit rows, totals and empty rows are skipped, and formatted numbers such as 12% are converted.

    Parameters
    ----------
    path : str or Path
        A CSV, TSV, Excel (.xlsx) or Parquet file, which may be compressed with gzip, bzip2, xz or zip. The format is
        detected from the content.
    reading : Reading, optional
        The header, column names, decimal mark and sheet, where detection is not enough.

    Returns
    -------
    DataFrame
        The table, with rows numbered from 1. `attrs["notes"]` lists what was skipped or converted. A `Study` matches
        the levels of this frame to those of its model.

    Raises
    ------
    InputError
        If the file is absent, corrupt, too large or without data, or if its header, unit row or decimal mark is
        ambiguous.

    Examples
    --------
    >>> from pathlib import Path
    >>> import explainers as ex
    >>> _ = Path("rates.csv").write_text("city,rate\nOslo,12%\nRome,50%\n")
    >>> table = ex.read_table("rates.csv")
    >>> table["rate"].tolist()
    [0.12, 0.5]
    >>> table.attrs["notes"]
    ("Read percentages as fractions in rate: '12%' is 0.12.",)
    """
    table = open_table(Path(path), reading or Reading())
    frame = table.to_frame()
    frame.attrs["notes"] = (*table.layout_notes, *table.describe_conversions())
    frame.attrs[MISSING_SPELLINGS_KEY] = {
        name: texts for name, column in table.columns.items() if (texts := column.get_missing_spellings())
    }
    return frame


def open_table(
    path: Path, reading: Reading, reference: pd.DataFrame | None = None, hints: SheetHints | None = None
) -> Table:
    """Read `path` as a `Table`, which keeps the text of each cell beside its parsed value.

    Columns that match one of `reference` get its type, because a short table of cases cannot show it reliably. `hints`
    select the sheet of a workbook.
    """
    if reading.decimal not in (None, ".", ","):
        raise InputError(options.DECIMAL + f" must be '.' or ','; got {reading.decimal!r}.")
    try:
        table = _read_by_format(path, reading, reference, hints or SheetHints())
    except (pa.ArrowException, csv.Error, zipfile.BadZipFile, OSError, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{path.name} cannot be read as a table: {summarize_error(error)}") from error
    if not any(len(column.values) for column in table.columns.values()):
        raise InputError(f"{path.name} has no rows of data.")
    if all(column.values.isna().all() for column in table.columns.values()):
        raise InputError(f"{path.name} has no data: every cell is empty or a missing value.")
    return table


def match_column_names(names: list[str], reference: pd.DataFrame) -> dict[str, str]:
    """Map each of `names` to its column in `reference`, ignoring letter case and punctuation.

    Names without a match are omitted.
    """
    names_by_key = {normalize_name(name): name for name in reference if name not in names}
    matches = {name: name if name in reference else names_by_key.get(normalize_name(name)) for name in names}
    return {name: reference_name for name, reference_name in matches.items() if reference_name is not None}


def _read_by_format(path: Path, reading: Reading, reference: pd.DataFrame | None, hints: SheetHints) -> Table:
    """Detect the format of `path` from its first bytes, and read it."""
    data = read_decompressed(path)
    if data.startswith(ZIP_MAGIC) and not is_workbook(data):
        data = _extract_single_member(data, path.name)
    if data.startswith(PARQUET_MAGIC):
        columns = read_parquet(data, path.name)
        _check_unique_names([name for name, _ in columns], path.name)
        return Table(dict(columns))
    if data.startswith(OLE_MAGIC):
        raise InputError(f"{path.name} is in Excel's old .xls format, or has a password. Save it as .xlsx or CSV.")
    has_header = False if reading.names and reading.header is None else reading.header
    sheet = None
    if data.startswith(ZIP_MAGIC):
        grid, sheet = read_excel(data, path.name, has_header, reading.sheet, hints)
    else:
        grid = read_delimited(data, path.name, has_header)
    del data
    with append_sheet_note(sheet):
        return replace(_parse_grid(grid, path.name, reading, reference), sheet=sheet)


def _extract_single_member(data: bytes, file_name: str) -> bytes:
    """Return the only file in the zip archive `data`, whose size `read_decompressed` has checked."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(members) != 1:
        raise InputError(f"{file_name} has {len(members)} files and is not an Excel workbook. Give the table alone.")
    try:
        content = archive.read(members[0])
    except (RuntimeError, ValueError, EOFError, zlib.error, lzma.LZMAError) as error:  # It is encrypted or corrupt.
        raise InputError(f"{file_name} cannot be unpacked: {summarize_error(error)}. Give the table alone.") from error
    if content.startswith(ZIP_MAGIC):  # A workbook is itself a zip archive.
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_unpacked_size(sum(part.file_size for part in parts), file_name)
    return content


def _parse_grid(grid: CellGrid, file_name: str, reading: Reading, reference: pd.DataFrame | None) -> Table:
    """Drop the columns and rows of `grid` that are not data, with a note on each, and parse the rest."""
    notes = list(grid.notes)
    if not any(cells.non_empty_mask.any() for cells in grid.columns):
        raise InputError(f"{file_name} has no rows of data: every cell is empty.")
    column_indices = non_data_rows.select_data_columns(grid, notes)
    header = None if grid.header is None else [grid.header[j] for j in column_indices]
    names = _resolve_column_names(header or [""] * len(column_indices), reading.names, file_name)
    cells = {name: grid.columns[j] for name, j in zip(names, column_indices)}
    matches = {} if reference is None else match_column_names(names, reference)
    reference_columns = {name: reference[match] for name, match in matches.items() if reference is not None}

    non_empty_mask = np.logical_or.reduce([column.non_empty_mask for column in cells.values()])
    keep_mask = non_empty_mask.copy()
    if header and (repeat_mask := non_empty_mask & non_data_rows.find_equal_rows(cells, header)).any():
        keep_mask &= ~repeat_mask
        notes.append(f"Left out {format_count(int(repeat_mask.sum()), 'repeat')} of the header.")
    if header and keep_mask.any() and non_data_rows.is_separator_row(cells, int(keep_mask.argmax())):
        keep_mask[keep_mask.argmax()] = False
        notes.append("Left out the row below the header, which holds only dashes.")
    units = {}
    if header and keep_mask.any():
        row = int(keep_mask.argmax())
        unit_mask = np.roll(repeat_mask, 1)  # Concatenated files repeat the unit row below each header.
        if unit_mask.any():
            unit_mask &= non_data_rows.find_equal_rows(cells, [column.text[row].as_py() for column in cells.values()])
        unit_mask[row] = True
        if units := non_data_rows.detect_unit_row(cells, row, keep_mask & ~unit_mask, reference_columns):
            keep_mask &= ~unit_mask
            notes.append("Left out the row below the header, which holds units.")

    def parse_data_rows() -> dict[str, ParsedColumn]:
        rows = cells if keep_mask.all() else {name: column.filter_rows(keep_mask) for name, column in cells.items()}
        return parse_columns(rows, reading.decimal, grid.default_decimal_mark, reference_columns)

    footers = non_data_rows.find_footers(cells, np.flatnonzero(keep_mask), reference_columns)
    keep_mask[list(footers)] = False
    for row, text in sorted(footers.items()):
        if label := TOTAL_LABEL.match(text):
            keep_mask[row] = True  # The row is parsed with the data, so that its values can be compared.
            keep_mask[row] = not is_labelled_total(label, [column.values for column in parse_data_rows().values()])
        if keep_mask[row]:
            notes.append(f"Kept the row {text!r} as data: it does not hold the sums or means of the rows above.")
    footer_texts = [text for row, text in sorted(footers.items()) if not keep_mask[row]]
    notes += describe_skipped_texts(footer_texts, "a row below the table", "rows below the table")
    columns = parse_data_rows()
    if total_count := count_total_rows([column.values for column in columns.values()]):
        keep_mask[np.flatnonzero(keep_mask)[-total_count:]] = False
        notes.append(f"Left out {format_count(total_count, 'last row')} with the sums or means of the rows above.")
        columns = parse_data_rows()  # The labels and empty cells of a total must not affect the column types.
    if empty_count := non_data_rows.count_empty_rows(non_empty_mask, keep_mask, grid.row_numbers):
        notes.append(f"Left out {format_count(empty_count, 'empty row')} within the table.")
    columns |= {name: replace(columns[name], unit=unit) for name, unit in units.items()}
    return Table(columns, tuple(notes))


def _resolve_column_names(header: list[str], user_names: tuple[str, ...], file_name: str) -> list[str]:
    """Return `user_names`, or else `header` with normalized whitespace and "columnN" for empty names."""
    if user_names and len(user_names) != len(header):
        name_count = format_count(len(user_names), "name")
        raise InputError(options.NAMES + f" lists {name_count}, but {file_name} has {len(header)} columns.")
    names = list(user_names) or [" ".join(text.split()) or f"column{i}" for i, text in enumerate(header, 1)]
    _check_unique_names(names, file_name)
    return names


def _check_unique_names(names: list[str], file_name: str) -> None:
    if duplicates := [repr(text) for text, count in Counter(names).items() if count > 1]:
        raise InputError(f"{file_name} has more than one column named {format_list(duplicates)}. Rename one.")
