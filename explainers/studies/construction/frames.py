"""Convert and align the tables, arrays and Series that are passed to a `Study`.

Internally every row id is a string. Results are labelled with the index of the user's original frame.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from explainers.core.errors import InputError, find_name_index, format_list
from explainers.core.formatting import to_text
from explainers.core.limits import MAX_PYTHON_FEATURE_COUNT, check_limit
from explainers.core.schema import match_columns
from explainers.models.family import Family

T = TypeVar("T", pd.DataFrame, pd.Series)
COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
STRING_DTYPE = pd.Index(["text"]).dtype


def _convert_to_pandas(
    table: Any, table_name: str, column_names: Sequence[str] | None, sparse_fill_value: float
) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        return _convert_series(table, column_names)
    if hasattr(table, "to_pandas"):
        return _convert_polars_or_arrow(table)
    if getattr(getattr(table, "dtype", None), "names", None):
        return pd.DataFrame(table)
    if np.ndim(table) != 2:
        raise InputError(f"{table_name} must be a DataFrame or a two-dimensional array, not {type(table).__name__}.")
    row_count, column_count = np.shape(table)
    if hasattr(table, "tocoo"):
        check_limit(row_count, "rows", table_name)
        check_limit(column_count, "features", table_name, MAX_PYTHON_FEATURE_COUNT)
        entries = table.tocsr().tocoo()
        table = np.full(table.shape, sparse_fill_value, np.result_type(table.dtype, np.float32))
        table[entries.row, entries.col] = entries.data
    if not column_names or len(column_names) != column_count:
        column_names = [f"x{index}" for index in range(column_count)]
    return pd.DataFrame(table, columns=column_names, copy=True).infer_objects()


def _convert_series(series: pd.Series, column_names: Sequence[str] | None) -> pd.DataFrame:
    """Return `series` as a row if there are several `column_names` or its index has the only one; else as a column."""
    name = None if series.name is None else str(series.name)
    if not column_names:
        return series.to_frame(name or "x0")
    if len(column_names) > 1 or (name != column_names[0] and column_names[0] in to_ids(series.index)):
        return series.to_frame().T.infer_objects()
    return series.to_frame(name or column_names[0])


def _convert_polars_or_arrow(table: Any) -> pd.DataFrame:
    """Convert `table` to pandas. An unordered polars Categorical becomes text, since its order is arbitrary."""
    frame = pd.DataFrame(table.to_pandas())
    if type(table).__module__.startswith("polars"):
        unordered = [name for name, dtype in frame.dtypes.items() if dtype == "category" and not dtype.ordered]
        frame = frame.astype(dict.fromkeys(unordered, STRING_DTYPE))
    return frame


def to_frame(
    table: Any, table_name: str, column_names: Sequence[str] | None = None, sparse_fill_value: float = 0.0
) -> pd.DataFrame:
    """Return a copy of `table` as a DataFrame whose column names and row ids are strings.

    An array's columns are named `column_names`, or x0, x1, … if the count differs. The absent entries of a sparse
    matrix become `sparse_fill_value`. `table_name` is the subject of error messages.
    """
    table = _convert_to_pandas(table, table_name, column_names, sparse_fill_value)
    if table.empty:
        raise InputError(f"{table_name} has no rows or no columns: its shape is {table.shape}.")
    check_limit(len(table), "rows", table_name)
    frame = table.copy(deep=not COPIES_ON_WRITE)
    frame.index = to_ids(table.index)
    frame.columns = columns = pd.Index([str(name) for name in table.columns.tolist()])
    if columns.has_duplicates:
        raise InputError(f"{table_name} has two columns named {format_list(columns[columns.duplicated()])}.")
    return frame


def to_ids(index: pd.Index) -> pd.Index:
    """Return `index` as strings, under the name "case"."""
    if index.dtype.kind in "iu" and isinstance(index.dtype, np.dtype):
        return pd.Index(pa.array(index.to_numpy()).cast(pa.large_string()).to_pandas(), name="case")
    if index.inferred_type == "string" and not index.hasnans:
        return index.astype(STRING_DTYPE).rename("case")
    return pd.Index(map(to_text, index), dtype=STRING_DTYPE, name="case")


def resolve_column(frame: pd.DataFrame, values: Any, parameter_name: str) -> pd.Series | None:
    """Return `values` as a Series with the index of `frame`, or None if it is None.

    `values` is a column name, an array or a Series. A Series is aligned by id if it has every id of `frame`, and
    otherwise by position. `parameter_name` is used in error messages.
    """
    if values is None:
        return None
    if isinstance(values, str):
        return frame.iloc[:, find_name_index(values, frame.columns, "column")]
    if hasattr(values, "to_pandas"):
        values = values.to_pandas().squeeze().to_numpy()
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        ids = to_ids(values.index)
        if not ids.equals(frame.index) and ids.is_unique and frame.index.isin(ids).all():
            row_numbers = to_ids(pd.RangeIndex(len(frame)))
            if len(ids) == len(frame) and (row_numbers.equals(ids) or row_numbers.equals(frame.index)):
                raise InputError(
                    f"The {parameter_name} and its table have the same row numbers in different orders, so their "
                    "alignment is ambiguous. Pass series.loc[table.index] to align by id, or series.to_numpy() to "
                    "align by position."
                )
            return values.set_axis(ids).loc[frame.index]
    if np.shape(values) != (len(frame),):
        raise InputError(f"The {parameter_name} has shape {np.shape(values)}, but the table has {len(frame):,} rows.")
    return pd.Series(values, copy=True).set_axis(frame.index)


def get_remaining_columns(frame: pd.DataFrame, excluded: Sequence[str]) -> list[str]:
    excluded_indices = {find_name_index(name, frame.columns, "column") for name in excluded}
    return [name for index, name in enumerate(frame.columns.tolist()) if index not in excluded_indices]


def reset_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with the ids "0", "1", …."""
    return frame.set_axis(to_ids(pd.RangeIndex(len(frame))))


def normalize_weights(weights: pd.Series | None, row_count: int) -> np.ndarray:
    """Return frequency weights as floats, scaled up if their sum is below the number of nonzero weights."""
    if weights is None:
        return np.ones(row_count)
    values = np.array(pd.to_numeric(weights, errors="coerce"), float)
    is_invalid = ~(np.isfinite(values) & (values >= 0))
    if is_invalid.any():
        index = is_invalid.argmax()
        column = "" if weights.name is None else f" of column {weights.name!r}"
        raise InputError(
            f"Weights must be finite and >= 0; got {weights.iloc[index]} in row {weights.index[index]}{column}."
        )
    if values.sum() == 0:
        raise InputError(f"Weights must not be all zero; got 0 in all {len(values):,} rows.")
    return values * max(1, np.count_nonzero(values) / values.sum())


def format_labels(labels: pd.Series) -> np.ndarray:
    """Return `labels` as an object array of strings, with None for a missing value."""
    codes, unique_labels = pd.factorize(labels)
    return np.array([*map(to_text, unique_labels), None], object)[codes]


def get_used_columns(family: Family) -> list[str]:
    """Return the names of the input columns that the model does not ignore; empty if it stores no names."""
    ignored = family.ignored
    return [name for index, name in enumerate(family.columns or ()) if index not in ignored]


def resolve_model_columns(family: Family, reference: pd.DataFrame, candidates: Sequence[str]) -> list[str]:
    """Return the model's input columns in its order, named as in `reference`.

    `candidates` are used if the model stores no names. The result includes ignored columns, which `reference` may lack.
    """
    if family.columns:
        ignored = family.ignored
        matched_names = iter(match_columns(reference, get_used_columns(family), "The reference"))
        candidates = [name if index in ignored else next(matched_names) for index, name in enumerate(family.columns)]
    elif family.column_count not in (None, len(candidates)):
        raise InputError(
            f"The model takes {family.column_count} unnamed columns, but the reference has {len(candidates)}. "
            "Keep only the model's columns, in its order."
        )
    else:
        candidates = match_columns(reference, [str(name) for name in candidates], "The reference")
    feature_count = len(candidates) - len(family.ignored)
    if not feature_count:
        raise InputError("No column is left to be a feature.")
    check_limit(feature_count, "features", "The study", MAX_PYTHON_FEATURE_COUNT)
    return list(candidates)


def get_original_index(table: Any, ids: pd.Index) -> pd.Index:
    """Return the labels that the rows with these `ids` have in `table`; `ids` itself if `table` lacks any of them."""
    if not isinstance(table, pd.DataFrame | pd.Series):
        return ids
    table_ids = to_ids(table.index)
    if table_ids.equals(ids):
        return table.index.copy()
    is_first = ~table_ids.duplicated()
    indices = table_ids[is_first].get_indexer(ids)
    return ids if (indices < 0).any() else table.index[is_first][indices]


def with_index(index: pd.Index, table: T | None) -> T | None:
    """Return `table` with its index replaced by `index`, without reordering its rows; None if `table` is None."""
    return None if table is None else table.set_axis(index)
