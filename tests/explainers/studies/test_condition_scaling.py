"""Conditions with long value lists, and conditions that start with the value."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from explainers import InputError, Study
from explainers.studies.query.evaluator import evaluate_condition, uses_truth

ROW_COUNT = 20_000


@pytest.fixture(scope="module")
def study():
    index = np.arange(ROW_COUNT)
    table = pd.DataFrame(
        {
            "x": index / 4,
            "serial": 2**60 + index,
            "single": (index / 10).astype("float32"),
            "nullable": pd.Series(index, dtype="UInt16").mask(index == 2),
            "joined": pd.Timestamp("2023-05-30") + pd.to_timedelta(index * 12, "h"),
            "grade": pd.Categorical.from_codes(index % 3, ["low", "mid", "high"], ordered=True),
            "code": [f"K{number}" for number in index],
        }
    )
    table["zoned"] = table.joined.dt.tz_localize("UTC")
    return Study(lambda rows: rows.x, table, features=["x"])


@pytest.mark.parametrize(
    "condition",
    [
        f"x in ({', '.join(map(str, range(3000)))})",
        f"code in ({', '.join(f'k{4 * number}' for number in range(3000))})",
        f"x < 3000 and ({' or '.join(['x = 0'] * 500)} or x in ({', '.join(map(str, range(3000)))}))",
    ],
    ids=["numbers", "levels", "disjunction"],
)
def test_memory_is_linear_in_rows_and_values(study, condition):
    """Row 104: one mask per value takes 120 MB here, and one per operand of `or` takes 20 MB."""
    evaluate_condition(study, "x = 0")
    tracemalloc.start()
    try:
        mask = evaluate_condition(study, condition)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.flatnonzero(mask).tolist() == list(range(0, 12_000, 4))
    assert peak_bytes < 10e6


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (f"serial in ({2**60 + 1}, 0.5, {2**70})", [1]),
        ("single in (0.1, 0.3, 1e300)", [1, 3]),
        ("nullable in (-1, 1.0, 2, 3)", [1, 3]),
        ("x in (-0.0, 0.25)", [0, 1]),
        ("joined in (2023-05-30, 2023-06-01 12:00)", [0, 1, 5]),
        ("zoned in (2023-05-30, 2023-06-01 14:00+02:00)", [0, 1, 5]),
    ],
)
def test_membership_is_exact_for_each_dtype(study, condition, expected):
    assert np.flatnonzero(evaluate_condition(study, condition)).tolist() == expected


@pytest.mark.parametrize(
    ("value_first", "column_first"),
    [
        ("2023-06-01 < joined", "joined > 2023-06-01"),
        ("2023-06-01 12:00 >= joined", "joined <= 2023-06-01 12:00"),
        ("1e3 < x", "x > 1000"),
        ("−5 < x", "x > -5"),
        ("3 = x", "x = 3"),
        ("low < grade", "grade > low"),
    ],
)
def test_comparison_may_start_with_its_value(study, value_first, column_first):
    """Row 104: the left operand is a value of any type."""
    expected = evaluate_condition(study, column_first)
    assert expected.any()
    assert np.array_equal(evaluate_condition(study, value_first), expected)
    assert uses_truth(study, value_first) == uses_truth(study, column_first)


@pytest.mark.parametrize("condition", ["2023-06-01 < joind", "joind > 2023-06-01"])
def test_error_names_the_misspelled_column(study, condition):
    with pytest.raises(InputError, match="no column 'joind'. Did you mean 'joined'"):
        evaluate_condition(study, condition)
