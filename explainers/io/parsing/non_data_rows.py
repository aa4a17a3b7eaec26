"""Detect what is not data in a table: empty rows, repeated headers, unit rows, footers and annotations."""

import re
from collections.abc import Mapping
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import normalize_text
from explainers.io.parsing.column_types import MISSING_TOKENS
from explainers.io.parsing.grid import CellGrid, RawColumn, describe_skipped_texts
from explainers.io.parsing.header import find_numeric_cells
from explainers.io.parsing.numbers import CURRENCIES, NUMERIC_MISSING_TOKENS
from explainers.io.parsing.totals import TOTAL_LABEL

PLACEHOLDER_TOKENS = {*MISSING_TOKENS, *NUMERIC_MISSING_TOKENS}
DASHES = ("-", "--", "–", "—")
UNIT_SYMBOL = re.compile(rf"\D*[{CURRENCIES}%°]\D*")  # Text such as $, k€ or °C, which is not a word for a value.
UNIT_SAMPLE_ROW_COUNT = 19  # The number of rows below a unit row that show which columns are numeric.
MAX_FOOTER_COUNT = 5
MAX_ANNOTATION_CELL_COUNT = 10


def select_data_columns(grid: CellGrid, notes: list[str]) -> list[int]:
    """Return the indices of the columns of `grid` that have a name or content.

    An unnamed column with only a few cells is an annotation beside the table. It is excluded, and reported in `notes`.
    """
    header = grid.header or [""] * len(grid.columns)
    cell_counts = [int(cells.non_empty_mask.sum()) for cells in grid.columns]
    used_indices = [j for j, text in enumerate(header) if text or cell_counts[j]]
    sparse_threshold = min(MAX_ANNOTATION_CELL_COUNT, max(cell_counts) / 2)
    dense_indices = [j for j in used_indices if cell_counts[j] > sparse_threshold]
    if grid.header is None or len(dense_indices) < 2:
        return used_indices
    annotation_indices = [j for j in used_indices if cell_counts[j] <= sparse_threshold and not header[j]]
    texts = [grid.columns[j].text[grid.columns[j].non_empty_mask.argmax()].as_py() for j in annotation_indices]
    notes += describe_skipped_texts(texts, "a note beside the table", "notes beside the table")
    return [j for j in used_indices if j not in annotation_indices]


def find_equal_rows(columns: dict[str, RawColumn], texts: list[str]) -> np.ndarray:
    """Return a mask of the rows whose cells equal `texts`."""
    equal_masks = (pc.equal(cells.text, text).to_numpy() for cells, text in zip(columns.values(), texts))
    return reduce(np.logical_and, equal_masks)


def count_empty_rows(non_empty_mask: np.ndarray, keep_mask: np.ndarray, row_numbers: np.ndarray | None) -> int:
    """Count the empty rows between the first and the last row of `keep_mask`.

    For a worksheet, `row_numbers` reveals the empty rows that the masks omit.
    """
    data_indices = np.flatnonzero(keep_mask)
    if not len(data_indices):
        return 0
    first, last = data_indices[[0, -1]] if row_numbers is None else row_numbers[data_indices[[0, -1]]]
    return int(last - first - non_empty_mask[data_indices[0] : data_indices[-1]].sum())


def is_separator_row(columns: dict[str, RawColumn], row: int) -> bool:
    """Return whether `row` has only dashes and equals signs, like the line below the header of a printed table."""
    return not any(cells.text[row].as_py().strip("-–—=") for cells in columns.values())


def _is_reference_level(text: str, reference_column: pd.Series | None) -> bool:
    levels = () if reference_column is None else reference_column.dropna().unique()
    return normalize_text(text) in map(normalize_text, levels)


def detect_unit_row(
    columns: dict[str, RawColumn], row: int, data_mask: np.ndarray, reference_columns: Mapping[str, pd.Series]
) -> dict[str, str]:
    """Return the units in `row` by column name, or an empty dict if it is data like the rows of `data_mask`.

    A unit row has text above numeric columns, and no number or level. If it also has other text, it needs units in half
    of the numeric columns and at least two. Raises `InputError` if the row is neither clearly units nor clearly data.
    """
    texts = {name: cells.text[row].as_py() for name, cells in columns.items()}
    values = {name: text for name, text in texts.items() if text.casefold() not in PLACEHOLDER_TOKENS}
    top_indices = np.flatnonzero(data_mask)[:UNIT_SAMPLE_ROW_COUNT]
    if len(top_indices) < (1 if any(map(UNIT_SYMBOL.fullmatch, values.values())) else 2):
        return {}
    samples = {}
    for name, cells in columns.items():
        top_texts = cells.text[: top_indices[-1] + 1].take(top_indices).to_pylist()
        samples[name] = [text for text in top_texts if text.casefold() not in PLACEHOLDER_TOKENS]
    numbers = find_numeric_cells([list(values.values()), *samples.values()])
    numeric_names = [name for name, sample in samples.items() if sample and numbers.issuperset(sample)]
    units = {name: values[name] for name in numeric_names if name in values}
    has_number = any(text[0].isdigit() or text in numbers for text in units.values())
    has_symbol = any(map(UNIT_SYMBOL.fullmatch, units.values()))
    has_dash = any(texts[name] in DASHES for name in numeric_names)  # It marks a dimensionless column.
    has_enough_units = len(units) == len(values) or len(units) >= max(len(numeric_names) / 2, 2)
    if not units or not (has_symbol or (not has_number and (has_enough_units or has_dash))):
        return {}
    for name, text in values.items():
        if name in units and text in numbers:  # A number that recurs is not a level.
            continue
        is_repeated = pc.equal(columns[name].text, text).to_numpy()[data_mask].any()
        if is_repeated or _is_reference_level(text, reference_columns.get(name)):
            return {}
    if has_number or not has_enough_units:
        examples = format_list(f"{text!r} in {name}" for name, text in (units | values).items())
        raise InputError(
            f"The row below the header could hold units or data: {examples}. "
            "If it holds units, delete it or clear its other cells. If it is data, correct the text among the numbers."
        )
    return {name: re.sub(r"^[(\[](.+)[)\]]$", r"\1", text) for name, text in units.items()}


def find_footers(
    columns: dict[str, RawColumn], row_indices: np.ndarray, reference_columns: Mapping[str, pd.Series]
) -> dict[int, str]:
    """Return the first text of each comment or labelled total at the end of `row_indices`, by row index.

    A text that is a level, in an earlier row or in `reference_columns`, marks a data row.
    """
    footers = {}
    for row in row_indices[::-1][:MAX_FOOTER_COUNT].tolist():
        names = [name for name, cells in columns.items() if cells.non_empty_mask[row]]
        text = columns[names[0]].text[row].as_py()
        is_comment_row = len(names) == 1 and len(columns) > 2 and " " in text
        if not (is_comment_row or TOTAL_LABEL.match(text)):
            break
        is_repeated = pc.index(columns[names[0]].text, text).as_py() < row
        if is_repeated or _is_reference_level(text, reference_columns.get(names[0])):
            break
        footers[row] = text
    return footers
