"""Detect rows of sums or means at the end of a table, from their values."""

import re

import numpy as np
import pandas as pd

from explainers.io.parsing.column_types import is_text_column

TOTAL_LABEL = re.compile(r"(?P<part>grand |sub)?(total|sum|(?P<mean>mean|average))s?:?$", re.IGNORECASE)
MAX_TOTAL_ROW_COUNT = 3
MIN_DATA_ROW_COUNT = 3
CONCLUSIVE_ROW_COUNT = 10  # From this row count on, a data row is unlikely to equal the sum by chance.
RELATIVE_TOLERANCE = 0.005  # A total may be rounded to three significant digits.


def count_total_rows(columns: list[pd.Series]) -> int:
    """Return the number of trailing rows that each have the sums or the means of all the data rows."""
    row_count = len(columns[0])
    for data_row_count in range(max(row_count - MAX_TOTAL_ROW_COUNT, MIN_DATA_ROW_COUNT), row_count):
        if all(_is_total_row(columns, data_row_count, row) for row in range(data_row_count, row_count)):
            return row_count - data_row_count
    return 0


def is_labelled_total(label: re.Match[str], columns: list[pd.Series]) -> bool:
    """Return whether the last row of `columns` has the totals that `label`, a match of `TOTAL_LABEL`, names.

    The label alone is not enough: Total is also a company, and Average is also a grade.
    """
    if label["part"]:
        return True  # It is unknown which rows a subtotal or a grand total covers.
    filled_columns = [column for column in columns if pd.notna(column.iloc[-1])]
    numeric_columns = [column.to_numpy(float) for column in filled_columns if column.dtype.kind in "fi"]
    if not numeric_columns:
        return len(filled_columns) < len(columns)
    with np.errstate(all="ignore"):
        match_count = sum(_is_total(values[:-1], values[-1], bool(label["mean"])) for values in numeric_columns)
    return match_count > len(numeric_columns) / 2


def _is_total(data_values: np.ndarray, value: float, is_mean: bool) -> bool:
    """Return whether `value` is the sum or the mean of `data_values`, as `_classify_total` decides.

    It also is if it equals their mean (if `is_mean`) or their sum (if not), rounded to 0 to 6 decimals.
    """
    data_values = data_values[np.isfinite(data_values)]
    expected = data_values.sum() / (len(data_values) if is_mean else 1)
    is_rounded = any(np.isclose(value, np.round(expected, decimals)) for decimals in range(7))
    return is_rounded or _classify_total(data_values, value) in ("sum", "mean")


def _is_total_row(columns: list[pd.Series], data_row_count: int, row: int) -> bool:
    """Return whether `row` has the sums or the means of the first `data_row_count` rows.

    A missing value in `row`, in a column that is otherwise complete, counts as further evidence.
    """
    filled_columns = [column for column in columns if pd.notna(column.iloc[row])]
    numeric_columns = [column.to_numpy(float) for column in filled_columns if column.dtype.kind in "fi"]
    with np.errstate(all="ignore"):
        kinds = [_classify_total(values[:data_row_count], values[row]) for values in numeric_columns]
    sum_count = kinds.count("sum")
    mean_count = kinds.count("mean")
    mismatch_count = kinds.count("neither")
    if not sum_count and mean_count < 2:
        return False
    text_columns = filter(is_text_column, filled_columns)
    if any(column.iloc[:data_row_count].eq(column.iloc[row]).any() for column in text_columns):
        return False  # The row's text is a level, not a label.
    has_gap = any(pd.isna(column.iloc[row]) and column.iloc[:data_row_count].notna().all() for column in columns)
    if sum_count >= 2 and data_row_count >= CONCLUSIVE_ROW_COUNT:
        return mismatch_count <= (sum_count if has_gap else 1)  # One column may be a running row number.
    return not mismatch_count and (has_gap or sum_count >= 2)


def _classify_total(data_values: np.ndarray, value: float) -> str:
    """Return whether `value` is the "sum" or the "mean" of `data_values`, or "neither".

    Returns "unclear" if the data are so uniform or sparse that an ordinary row could match.
    """
    data_values = data_values[np.isfinite(data_values)]
    total = data_values.sum()
    if np.count_nonzero(data_values) < 2 or value == total == 0 or (data_values == value).all():
        return "unclear"
    if abs(value - total) <= RELATIVE_TOLERANCE * abs(total) and (value == total or (data_values % 1).any()):
        return "sum"
    mean = total / len(data_values)
    error = abs(value - mean)
    is_mean = error <= RELATIVE_TOLERANCE * abs(mean) and error <= 10 * RELATIVE_TOLERANCE * data_values.std()
    return "mean" if is_mean else "neither"
