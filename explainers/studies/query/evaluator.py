"""Evaluate a parsed condition on a study's cases.

A condition can name the table's columns and `DERIVED_COLUMNS`, such as the model's score.
"""

import math
import operator
from collections import defaultdict
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from explainers.core.dates import POSIX_MAX_YEAR, DateEncoder, is_date_like, parse_datetime
from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import normalize_level, to_text
from explainers.core.messages import get_message
from explainers.core.schema import factorize_column
from explainers.studies.query.case_bitmap import decode_bitmap, encode_bitmap
from explainers.studies.query.parser import (
    MIRRORED_OPERATORS,
    Predicate,
    Query,
    iter_predicates,
    parse_query,
    quote_if_needed,
)

if TYPE_CHECKING:
    from explainers.studies.study import Study

ORDERING_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MODEL_PREFIX = "model."  # Selects a derived column even if the table has a column of the same name.
TRUTH_COLUMNS = ("truth", "outcome", "error")
DERIVED_COLUMNS = ("case", "selection", "score", "call", *TRUTH_COLUMNS)
MAX_LISTED_ID_CHARACTERS = 2000
MULTICLASS_OUTCOMES = ("right", "wrong")
# Indexed by 2 * true class + predicted class.
BINARY_OUTCOMES = ("true negative", "false positive", "false negative", "true positive")


def evaluate_condition(study: "Study", condition: str, label: object = None) -> np.ndarray:
    """Return the mask of the cases that satisfy `condition`. `label` is as in `Study.where`.

    A missing value satisfies only "is missing", but "not" inverts the entire mask.
    """
    if not isinstance(condition, str):
        raise InputError(f'The condition must be text, such as "age > 50"; got {type(condition).__name__}.')
    return _evaluate_query(study, parse_query(condition), label)


def format_case_condition(study: "Study", ids: pd.Index) -> str:
    """Return a condition that exactly the cases with these `ids` pass: a list of them, or a bitmap if that is long."""
    if sum(map(len, ids)) + len(ids) <= MAX_LISTED_ID_CHARACTERS:
        return f"{MODEL_PREFIX}case in ({','.join(map(quote_if_needed, ids))})"
    return f"{MODEL_PREFIX}selection = {encode_bitmap(study.source_study.ids, ids)}"


def uses_truth(study: "Study", condition: str) -> bool:
    """Return whether `condition` could reveal the truth, as any column that is not a model input might."""
    safe_names = {*study.features, *study.domain.columns.values()}
    safe_names |= {MODEL_PREFIX + name for name in DERIVED_COLUMNS if name not in TRUTH_COLUMNS}
    return any(
        _resolve_column_name(study, _normalize_operand_order(study, comparison).name) not in safe_names
        for comparison in iter_predicates(parse_query(condition))
    )


def qualify_derived_column(study: "Study", name: str) -> str:
    """Return the derived column `name`, with `MODEL_PREFIX` if the table has a column of that name."""
    return MODEL_PREFIX + name if name in map(str.casefold, map(str, study.cases.columns)) else name


def _evaluate_query(study: "Study", query: Query, label: object) -> np.ndarray:
    if isinstance(query, Predicate):
        return _evaluate_comparison(study, query, label)
    # A generator keeps only two masks in memory.
    masks = (_evaluate_query(study, operand, label) for operand in query.operands)
    if query.operator == "not":
        return ~next(masks)
    return reduce(operator.and_ if query.operator == "and" else operator.or_, masks)


def _resolve_column_name(study: "Study", name: str) -> str:
    """Return the table column that has the name or title `name`, or a derived column with `MODEL_PREFIX`."""
    names = {feature.title: feature.name for feature in study.schema}
    names |= {qualify_derived_column(study, derived): MODEL_PREFIX + derived for derived in DERIVED_COLUMNS}
    names |= {str(column): column for column in study.cases.columns}
    if name not in names and name.casefold() in (MODEL_PREFIX + derived for derived in DERIVED_COLUMNS):
        return name.casefold()
    return list(names.values())[find_name_index(name, names, "column")]


def _evaluate_comparison(study: "Study", comparison: Predicate, label: object) -> np.ndarray:
    comparison = _normalize_operand_order(study, comparison)
    name = _resolve_column_name(study, comparison.name)
    derived_name = name.removeprefix(MODEL_PREFIX) if name not in study.cases.columns else None
    if derived_name == "selection":
        if comparison.operator != "in" or len(comparison.values) != 1:
            raise InputError(f"{comparison.name} takes only “=” and one token from Lasso. To invert it, use “not”.")
        return study.ids.isin(decode_bitmap(study.source_study.ids, comparison.values[0]))
    column = _compute_derived_column(study, derived_name, label) if derived_name else _get_table_column(study, name)
    non_missing_mask = column.notna().to_numpy()
    if comparison.operator == "missing":
        return ~non_missing_mask
    if comparison.operator in ORDERING_OPERATORS:
        return _evaluate_ordering(column, comparison, study.max_year) & non_missing_mask
    values = comparison.values
    if derived_name in ("call", "truth") and study.classes:
        values = tuple(study.classes[study.find_output(value)] for value in values)
    if derived_name == "outcome":
        values = _expand_outcomes(study, values)
    return (_evaluate_membership(column, comparison.name, values) == (comparison.operator == "in")) & non_missing_mask


def _normalize_operand_order(study: "Study", comparison: Predicate) -> Predicate:
    """Swap the operands of a comparison that starts with its value, such as `50 < age` or `2023-06-01 < joined`."""
    if len(comparison.values) != 1 or _is_column(study, comparison.name):
        return comparison
    is_literal = is_date_like(comparison.name) or pd.notna(pd.to_numeric(comparison.name, errors="coerce"))
    if is_literal or _is_column(study, comparison.values[0]):
        mirrored = MIRRORED_OPERATORS.get(comparison.operator, comparison.operator)
        return Predicate(comparison.values[0], mirrored, (comparison.name,))
    return comparison


def _is_column(study: "Study", name: str) -> bool:
    try:
        _resolve_column_name(study, name)
    except InputError:
        return False
    return True


def _get_table_column(study: "Study", name: str) -> pd.Series:
    """Return a column of the cases. A feature is decoded as the model receives it, with all its levels."""
    if name not in study.features or study.cases[name].dtype.kind in "iu":  # Large integers are not exact as floats.
        return study.cases[name]
    feature = study.schema[name]
    values = study.case_rows[:, study.schema.get_index(name)]
    if feature.levels is None or feature.has_dates:
        return feature.decode(values)
    return _make_categorical(values, pd.Index(feature.levels, dtype=object), feature.is_ordered)


def _compute_derived_column(study: "Study", name: str, label: object) -> pd.Series:
    """Return the values of `name`, one of `DERIVED_COLUMNS`, for every case."""
    if name == "case":
        return pd.Series(study.ids)
    if name in TRUTH_COLUMNS and np.isnan(study.truth_codes).all():
        raise InputError(f"The truth of these cases is not known, so a condition cannot use their {name}.")
    if not study.classes:
        score = study.scores[:, 0]
        columns = {"score": score, "truth": study.truth_codes, "error": np.abs(score - study.truth_codes)}
        if name not in columns:
            raise InputError(f"A regression has no {name}. Use its score, truth or error.")
        return pd.Series(columns[name])
    if name == "score":
        if label is None and len(study.classes) > 2:
            return pd.Series(study.scores.max(axis=1))
        return pd.Series(study.scores[:, study.resolve_output(label)])
    predicted = np.where(study.scorable_mask, study.predicted_classes, np.nan)
    truth = study.truth_codes
    is_wrong = np.sign(np.abs(predicted - truth))
    if name == "error":
        return pd.Series(is_wrong)
    if name == "outcome" and len(study.classes) == 2:
        return _make_categorical(2 * truth + predicted, BINARY_OUTCOMES)
    if name == "outcome":
        return _make_categorical(is_wrong, MULTICLASS_OUTCOMES)
    return _make_categorical(predicted if name == "call" else truth, study.classes)


def _make_categorical(codes: np.ndarray, categories: Any, is_ordered: bool = False) -> pd.Series:
    """Return the `categories` at the float `codes`, in which NaN is a missing value."""
    return pd.Series(pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), categories, is_ordered))


def _expand_outcomes(study: "Study", values: tuple[str, ...]) -> tuple[str, ...]:
    """Replace "right" and "wrong" in `values` by their two binary outcomes, if the study has two classes."""
    if len(study.classes) != 2:
        return values
    aliases = {"right": ("true negative", "true positive"), "wrong": ("false positive", "false negative")}
    valid_names = [*aliases, *BINARY_OUTCOMES]
    names = [valid_names[find_name_index(value, valid_names, "outcome")] for value in values]
    return tuple(outcome for name in names for outcome in aliases.get(name, (name,)))


def _evaluate_membership(column: pd.Series, name: str, values: tuple[str, ...]) -> np.ndarray:
    """Return the membership mask of `column` in `values`, in O(len(column) + len(values)) time and memory."""
    if column.dtype.kind == "M":
        days = [_parse_timestamp(value, name, column) for value in values if not _has_time(value)]
        timestamps = [_parse_timestamp(value, name, column) for value in values if _has_time(value)]
        return (column.dt.normalize().isin(days) | column.isin(timestamps)).to_numpy(bool)
    if column.dtype.kind in "fiu":
        numbers = [parse_number(value, name) for value in values]
        dtype = np.dtype(getattr(column.dtype, "numpy_dtype", column.dtype))
        return column.isin(_cast_numbers(numbers, dtype)).to_numpy(bool)
    codes, levels = factorize_column(column)
    return np.isin(codes, _find_level_indices(levels, name, values))


def _cast_numbers(numbers: list[float], dtype: np.dtype) -> np.ndarray:
    """Cast `numbers` to `dtype`, without those that it cannot represent. Integers above 2**53 stay exact."""
    if dtype.kind == "f":
        max_value = float(np.finfo(dtype).max)
        return np.array([number for number in numbers if abs(number) <= max_value], dtype)
    bounds = np.iinfo(dtype)
    integers = [int(number) for number in numbers if number % 1 == 0 and bounds.min <= number <= bounds.max]
    return np.array(integers, dtype)


def _find_level_indices(levels: list[Any], name: str, values: tuple[str, ...]) -> list[int]:
    """Return the indices of the `levels` that match `values`.

    A value without an exact match is compared regardless of letter case, padding and number format.
    """
    index_by_text = {to_text(level): index for index, level in enumerate(levels)}
    indices_by_key = defaultdict(list)
    if any(value not in index_by_text for value in values):
        for text, index in index_by_text.items():
            indices_by_key[normalize_level(text)].append(index)
    indices = []
    for value in values:
        matches = [index_by_text[value]] if value in index_by_text else indices_by_key[normalize_level(value)]
        indices += matches or [find_name_index(value, index_by_text, f"{name} of")]
    return indices


def _evaluate_ordering(column: pd.Series, comparison: Predicate, max_year: int | None) -> np.ndarray:
    """Compare `column` with the value of `comparison`: as ordered levels, as numbers or as dates."""
    name, compare, (value,) = comparison.name, ORDERING_OPERATORS[comparison.operator], comparison.values
    if getattr(column.dtype, "ordered", False):
        codes, levels = factorize_column(column)
        return compare(codes, _find_level_indices(levels, name, (value,))[0])
    if column.dtype.kind not in "fiuM":
        column = _parse_numbers_or_dates(column.astype(object), name, max_year)
    is_datetime = column.dtype.kind == "M"
    operand = _parse_timestamp(value, name, column) if is_datetime else parse_number(value, name)
    if is_datetime and not _has_time(value):
        column = column.dt.normalize()
    return compare(column, operand).to_numpy(bool, na_value=False)


def _parse_numbers_or_dates(column: pd.Series, name: str, max_year: int | None) -> pd.Series:
    """Convert a text `column` to numbers or dates, so that it can be ordered. Raises `InputError` otherwise."""
    non_missing = column.dropna()
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.count() == len(non_missing):
        return numbers.astype(float)
    if not is_date_like(to_text(non_missing.iloc[0])):
        raise InputError(f"{name} has no order, so compare it with = or “in”.")
    try:
        encoder = DateEncoder.from_column(column, max_year)
    except InputError as error:
        raise InputError(f"{name} cannot be put in order. " + get_message(error)) from None
    return encoder.decode(encoder.encode(column))


def _has_time(value: str) -> bool:
    """Return whether the date `value` has a time of day. Without one, it stands for the entire day."""
    return ":" in value


def _parse_timestamp(value: str, name: str, column: pd.Series) -> pd.Timestamp:
    """Parse `value` as a timestamp in the time zone of `column`."""
    parsed = parse_datetime(value)
    if parsed is None and parse_datetime(value, max_year=POSIX_MAX_YEAR):
        raise InputError(f"The century of {value!r} is ambiguous. Write its year with four digits, like 2024-03-31.")
    if parsed is None:
        raise InputError(f"{name} holds dates, but {value!r} is not a date. Write it like 2024-03-31.")
    timestamp = pd.Timestamp(parsed)
    if timestamp.tz is None or column.dt.tz is None:
        return timestamp.tz_localize(column.dt.tz)
    return timestamp.tz_convert(column.dt.tz)


def parse_number(value: str, column_name: str) -> float:
    """Parse `value` as a finite number. An integer is returned as an `int`, so that it keeps all its digits."""
    text = value.replace("−", "-")
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return int(text) if text.lstrip("+-").isdecimal() else float(text)
    raise InputError(f"{column_name} holds numbers, but {value!r} is not one. For a missing value, write “is missing”.")
