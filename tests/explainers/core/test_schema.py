"""Inference of features from a table, and their encoding."""

import numpy as np
import pandas as pd
import pytest

from explainers import Study
from explainers.core.schema import Schema

ROW_INDICES = np.arange(700)


def test_single_value_in_any_row_determines_integer_flag_and_error():
    for row in (0, 1, 333, 699):
        table = pd.DataFrame({"count": ROW_INDICES * 1.0, "half": np.where(row == ROW_INDICES, 0.5, ROW_INDICES)})
        assert [feature.is_integer for feature in Schema.from_frame(table)] == [True, False]
        rows, errors_by_row = Schema.from_frame(table).encode(
            table.assign(half=np.where(row == ROW_INDICES, np.inf, 1))
        )
        assert errors_by_row == {row: "half is 'inf', which is not a finite number"}
        assert np.isnan(rows).sum() == 1


def test_sparse_column_gets_distinguishing_digits():
    times = np.where(ROW_INDICES % 97 == 3, 1.7e9 + ROW_INDICES / 100, np.nan)
    feature = Schema.from_frame(pd.DataFrame({"time": times}))["time"]
    assert len({feature.format_value(value) for value in times[~np.isnan(times)]}) == 8


@pytest.mark.parametrize("dtype", ["float32", "Float64", "Int64", "double[pyarrow]", "int32[pyarrow]"])
def test_all_numeric_dtypes_encode_equally(dtype):
    table = pd.DataFrame(
        {"a": np.where(ROW_INDICES % 5, ROW_INDICES, np.nan), "b": list("xy") * 350, "c": ROW_INDICES / 3}
    )
    cast_table = table.astype({"a": dtype})
    expected = np.column_stack([table.a, ROW_INDICES % 2, table.c])
    np.testing.assert_array_equal(Schema.from_frame(cast_table).encode(cast_table[["c", "b", "a"]])[0], expected)


def test_study_and_input_frame_share_no_data():
    table = pd.DataFrame(np.column_stack([ROW_INDICES / 3, ROW_INDICES / 7]))
    original, study = table.copy(), Study(lambda rows: rows["0"], table)
    pd.testing.assert_frame_equal(table, original)
    table.iloc[:] = 0.0
    np.testing.assert_array_equal(study.reference_rows, original)
    np.testing.assert_array_equal(study.cases, original)
