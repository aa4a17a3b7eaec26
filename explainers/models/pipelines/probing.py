"""Determine which input columns each output column of a function depends on, by permuting rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

MULTIPLE_GROUPS = -1
NO_GROUP = -2
SHUFFLE_COUNT = 3
RELATIVE_TOLERANCE = 1e-12  # A vectorized function may round a value differently at another array position.


def to_dataframe(output: Any) -> pd.DataFrame:
    """Convert a step's `output`, which may be an array, a sparse matrix or another library's data frame."""
    if hasattr(output, "toarray"):
        output = output.toarray()
    elif hasattr(output, "to_pandas"):
        output = output.to_pandas()
    return pd.DataFrame(output).rename(columns=str).infer_objects()


def find_source_groups(function: Callable[[Any], Any], inputs: Any, groups: np.ndarray) -> np.ndarray:
    """Return, for each output column of `function`, the one group of `inputs` columns on which it depends.

    `groups` holds each input column's group index, counted from 0. The result is `MULTIPLE_GROUPS` for an output that
    depends on several groups, and `NO_GROUP` for a constant one.

    For each bit of the group index, the rows of the groups with that bit set are permuted. An output of a single group
    is then either unchanged or permuted identically, which reveals that bit of its index; any other change shows that
    it mixes groups. This takes `SHUFFLE_COUNT` × log2(group_count) calls.
    """
    row_count = inputs.shape[0]
    group_count = int(groups.max()) + 1
    baseline = to_dataframe(function(_shuffle_columns(inputs, np.zeros(len(groups), bool), np.arange(row_count))))
    is_constant = compare_columns(baseline, baseline.iloc[np.zeros(row_count, int)])
    is_mixed = np.zeros(baseline.shape[1], bool)
    rng = np.random.default_rng(0)
    decoded_groups = np.zeros((SHUFFLE_COUNT, baseline.shape[1]), int)
    for decoded in decoded_groups:
        order = np.empty(row_count, int)
        cycle = rng.permutation(row_count)
        order[cycle] = np.roll(cycle, 1)  # Only a constant column is invariant under a single cycle through all rows.
        for bit in range((group_count - 1).bit_length()):
            shuffled_output = to_dataframe(function(_shuffle_columns(inputs, (groups >> bit) % 2 == 1, order)))
            is_permuted = compare_columns(shuffled_output, baseline.iloc[order])
            is_mixed |= ~is_permuted & ~compare_columns(shuffled_output, baseline)
            decoded += is_permuted << bit
    is_mixed |= ~is_constant & ((decoded_groups != decoded_groups[0]).any(axis=0) | (decoded_groups[0] >= group_count))
    return np.select([is_mixed, is_constant], [MULTIPLE_GROUPS, NO_GROUP], decoded_groups[0])


def compare_columns(left: pd.DataFrame, right: pd.DataFrame) -> np.ndarray:
    """Return, by position, whether each column of `left` equals that of `right`, treating missing values as equal."""
    if left.shape != right.shape:
        raise ValueError("the shape of the output depends on the rows")
    pairs = zip(left.dtypes, right.dtypes)
    is_number = np.array([first.kind in "fiub" and second.kind in "fiub" for first, second in pairs], bool)
    numbers = [table.iloc[:, is_number].to_numpy(float, na_value=np.nan) for table in (left, right)]
    is_equal = np.empty(len(is_number), bool)
    is_close = np.isclose(numbers[0], numbers[1], rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=True)
    is_equal[is_number] = is_close.all(axis=0)
    for index in np.flatnonzero(~is_number):
        is_equal[index] = _list_values(left.iloc[:, index]) == _list_values(right.iloc[:, index])
    return is_equal


def _list_values(column: pd.Series) -> list[Any]:
    """Return the values of `column` with None for every missing one, so that missing values compare equal."""
    return column.astype(object).where(column.notna(), None).tolist()


def _shuffle_columns(inputs: Any, column_mask: np.ndarray, order: np.ndarray) -> Any:
    """Return a copy of `inputs`, of the same type, with the rows of the columns in `column_mask` taken in `order`."""
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.reset_index(drop=True)
        combined = pd.concat([inputs, inputs.iloc[order].reset_index(drop=True)], axis=1)
        return combined.iloc[:, np.arange(len(column_mask)) + len(column_mask) * column_mask].copy()
    if hasattr(inputs, "toarray"):
        return type(inputs)(_shuffle_columns(inputs.toarray(), column_mask, order))
    if hasattr(inputs, "to_pandas"):
        return type(inputs)(_shuffle_columns(inputs.to_pandas(), column_mask, order))
    return np.where(column_mask, inputs[order], inputs)
