"""Convert columns of text to numbers, dates, booleans or text, and record each conversion for the notes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from explainers.io.parsing import numbers
from explainers.io.parsing.grid import RawColumn
from explainers.io.parsing.numbers import HEAD_CELL_COUNT, NumericText, find_first_match, is_all_matching, mask_tokens
from explainers.io.parsing.spreadsheet_errors import ERROR_VALUES

MISSING_TOKENS = frozenset({"", "na", "n/a", "<na>", "nan", "null", "?"}) | ERROR_VALUES
MAX_EXACT_INTEGER = 2**53  # From this magnitude on, float64 cannot represent every integer.
ID_COLUMN_NAME = re.compile(r"(.*[ _.-])?(id|uuid)|case", re.I)
# Text that is unchanged by conversion to a number and back.
ROUND_TRIP_NUMBER = r"^[+-]?(0|[1-9]\d{0,14})(\.0|\.\d*[1-9])?$"
EXPONENT_CODE = r"^\d+[eE]\d+$"
# By the description of each conversion, a pattern that finds an example of it.
CONVERSION_PATTERNS = {
    "percentages as fractions": "%",
    "brackets or a last minus as negative": r"^\W*\(|\d-$",
    "a dash or a word among numbers as missing": r"^\D+$",
}
CONVERSION_PATTERNS_BY_MARK = {
    ".": {"digits in groups as thousands": rf"\d(,|{numbers.GAP})\d"},
    ",": {"digits in groups as thousands": rf"\d(\.|{numbers.GAP})\d", "commas as decimal marks": ","},
}


@dataclass(frozen=True)
class ParsedColumn:
    """The typed `values` of a column, with the text that they were parsed from.

    `raw` is the text in the file, and `text` is that without surrounding whitespace. Both are None for a Parquet
    column, except that a decimal one has `text`. `unit` was stripped from the numbers. `conversions` maps the
    description of each conversion to an example. `missing_tokens` are the texts such as NA that were read as missing in
    a non-numeric column, where they could also be levels.
    """

    values: pd.Series
    text: pa.ChunkedArray | None = None
    unit: str = ""
    conversions: Mapping[str, str] = field(default_factory=dict)
    missing_tokens: tuple[str, ...] = ()
    raw: pa.ChunkedArray | None = None

    def get_missing_spellings(self) -> tuple[str, ...]:
        """Return the distinct texts that were read as missing. "" stands for an empty cell."""
        if self.text is None or not self.values.hasnans:
            return ()
        return tuple(self.text.filter(self.values.isna().to_numpy()).unique().to_pylist())

    def find_error_values(self) -> list[str]:
        """Return the distinct spreadsheet errors, such as #NUM!. In a text column, they are in `missing_tokens`."""
        spellings = () if self.missing_tokens else self.get_missing_spellings()
        return [text for text in spellings if text.lower() in ERROR_VALUES]

    def to_text_column(self) -> "ParsedColumn":
        """Return this column parsed as text, or unchanged if its file has no text."""
        return self if self.text is None else replace(parse_text_column(self.text), raw=self.raw)


def parse_text_column(text: pa.ChunkedArray) -> ParsedColumn:
    """Return `text` as a text column in which `MISSING_TOKENS` are NaN."""
    masked_text = mask_tokens(text, MISSING_TOKENS)
    values = masked_text.to_pandas()
    if values.dtype == object:
        values = values.where(values.notna(), np.nan)  # An imputer would treat None as a level.
    tokens = text.filter(masked_text.is_null()).unique().to_pylist()
    return ParsedColumn(values, text, missing_tokens=tuple(filter(None, tokens)))


def parse_columns(
    columns: dict[str, RawColumn],
    decimal: str | None,
    default_mark: str | None,
    reference_columns: Mapping[str, pd.Series],
) -> dict[str, ParsedColumn]:
    """Infer the type of each of `columns`, and parse it.

    A column is text if its entry in `reference_columns` is text. If that is numeric, it is parsed as numbers wherever
    possible.

    The decimal mark of an ambiguous column, such as one with only 1,234, is `decimal`, or else the mark of the other
    columns. Failing that, `default_mark` applies to unformatted numbers, and others raise `InputError`.
    """
    numeric_texts = {name: _detect_numbers(name, cells, reference_columns.get(name)) for name, cells in columns.items()}
    marks = {text.possible_marks for text in numeric_texts.values() if text and len(text.possible_marks) == 1}
    decimal = decimal or (marks.pop() if len(marks) == 1 else None)
    parsed_columns = {}
    for name, cells in columns.items():
        if numeric_text := numeric_texts.pop(name):
            fallback_mark = None if numeric_text.direct_values is None else default_mark
            mark = numeric_text.resolve_decimal_mark(decimal or fallback_mark, name)
            column = _parse_number_column(cells, numeric_text, mark)
        else:
            column = _parse_non_numeric_column(cells, reference_columns.get(name))
        parsed_columns[name] = replace(column, raw=cells.raw)
    return parsed_columns


def is_text_column(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def _get_text_only_cells(cells: RawColumn) -> pa.ChunkedArray:
    """Return the text of `cells`, with null for missing values and for native Excel numbers and dates."""
    text = mask_tokens(cells.text, MISSING_TOKENS)
    if cells.native_values is None:
        return text
    return pc.if_else(cells.native_values.is_null(), text, pa.scalar(None, pa.string()))


def _has_native_dates(cells: RawColumn) -> bool:
    return cells.native_values is not None and pa.types.is_timestamp(cells.native_values.type)


def _detect_numbers(name: str, cells: RawColumn, reference_column: pd.Series | None) -> NumericText | None:
    """Return the numeric text of `cells`, or None if the column must not or cannot be parsed as numbers."""
    if _has_native_dates(cells) or (reference_column is not None and is_text_column(reference_column)):
        return None
    is_numeric = reference_column is not None and reference_column.dtype.kind in "fiu"
    if not is_numeric and _is_id_column(name, cells.text):
        return None
    text = _get_text_only_cells(cells)
    if numeric_text := numbers.detect_unformatted_numbers(text):
        if is_numeric or _find_exponent_code(text) is None:
            return numeric_text
        # Distinct codes such as 1E1 and 10E0 must not become the same number.
        return None if len(text.unique()) > len(pc.unique(numeric_text.direct_values)) else numeric_text
    has_native_values = cells.native_values is not None and cells.native_values.null_count < len(text)
    unit = "" if has_native_values else numbers.find_common_unit(text, is_numeric)
    return numbers.detect_formatted_numbers(text, unit)


def _find_exponent_code(text: pa.ChunkedArray) -> int | None:
    """Return the index of the first cell such as 10E1, if all the others are like it or plain digits.

    Such a cell can be a code as well as a number.
    """
    pattern = rf"^\d+$|{EXPONENT_CODE}"
    row = find_first_match(text, EXPONENT_CODE) if is_all_matching(text[:HEAD_CELL_COUNT], pattern) else None
    return row if row is not None and is_all_matching(text, pattern) else None


def _is_id_column(name: str, text: pa.ChunkedArray) -> bool:
    """Return whether `text` has ids that conversion to numbers would change.

    These are integers too large for a float, unique values such as 007, or unique values such as 3.10 if `name` is that
    of an id column.
    """
    pattern = r"^[+-]?\d+(\.\d+)?$" if ID_COLUMN_NAME.fullmatch(name) else r"^[+-]?\d+$"
    if not is_all_matching(mask_tokens(text[:HEAD_CELL_COUNT], MISSING_TOKENS), pattern):
        return False
    non_missing = mask_tokens(text, MISSING_TOKENS).drop_null()
    if is_all_matching(non_missing, ROUND_TRIP_NUMBER) or not is_all_matching(non_missing, pattern):
        return False
    exceeds_precision = pc.max(pc.abs(pc.cast(non_missing, pa.float64()))).as_py() >= MAX_EXACT_INTEGER
    return exceeds_precision or len(non_missing.unique()) == len(non_missing)


def _parse_number_column(cells: RawColumn, numeric_text: NumericText, mark: str) -> ParsedColumn:
    """Parse `numeric_text` with the decimal `mark`. The dtype is int64 if all values are integers."""
    parsed = numeric_text.to_floats(mark)
    values = (parsed if cells.native_values is None else pc.coalesce(cells.native_values, parsed)).to_numpy()
    if (values == np.rint(values)).all() and (np.abs(values) < MAX_EXACT_INTEGER).all():
        values = values.astype("int64")
    conversions = {}
    if (row := _find_exponent_code(numeric_text.stripped)) is not None:
        conversions["an E as a power of ten"] = f"{cells.text[row].as_py()!r} is {values[row]:.15g}"
    if parsed is not numeric_text.direct_values:
        text = _get_text_only_cells(cells)
        normalized_text = pc.utf8_normalize(text, "NFKC")  # The numbers were parsed from this form.
        for conversion, pattern in (CONVERSION_PATTERNS | CONVERSION_PATTERNS_BY_MARK[mark]).items():
            if (row := find_first_match(normalized_text, pattern)) is not None:
                value = "missing" if np.isnan(values[row]) else f"{values[row]:.15g}"
                conversions[conversion] = f"{text[row].as_py()!r} is {value}"
    return ParsedColumn(pd.Series(values, copy=False), cells.text, numeric_text.unit, conversions)


def _parse_non_numeric_column(cells: RawColumn, reference_column: pd.Series | None) -> ParsedColumn:
    """Parse `cells` as native Excel dates, as booleans, or else as text."""
    if _has_native_dates(cells) and _get_text_only_cells(cells).null_count == len(cells.text):
        return ParsedColumn(pa.chunked_array(cells.native_values).to_pandas(), cells.text)
    column = parse_text_column(cells.text)
    if reference_column is not None and is_text_column(reference_column):
        return column
    masked_text = mask_tokens(cells.text, MISSING_TOKENS)
    if not is_all_matching(masked_text, "(?i)^(true|false)$"):
        return column
    dtype = "boolean" if masked_text.null_count else bool
    flags = pc.equal(pc.ascii_lower(masked_text), "true").to_pandas().astype(dtype)
    return ParsedColumn(flags, cells.text, missing_tokens=column.missing_tokens)
