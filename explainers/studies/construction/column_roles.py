"""Infer the type and the role of each column in a table to which Limewood fits a model."""

import re
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.dates import POSIX_MAX_YEAR, DateEncoder, is_date_like
from explainers.core.errors import InputError
from explainers.core.formatting import normalize_text, to_text
from explainers.core.limits import LIMITS
from explainers.core.schema import MAX_DISCRETE_VALUE_COUNT, factorize_column, is_prose
from explainers.io.parsing.column_types import MAX_EXACT_INTEGER, is_text_column
from explainers.io.parsing.numbers import detect_numeric_cells
from explainers.studies.domain import detect_domain

ColumnType = Literal["number", "category", "date", "text"]
COLUMN_TYPES = get_args(ColumnType)
ID_NAME_PATTERN = re.compile(
    r"(.*[ _.-])?(id|uuid|key)|case|row|index|(case|sample|row|serial|record)[ _.-]?(no|nr|number)\.?", re.I
)
COMMENT_NAME_PATTERN = re.compile(r"(comment|note|remark)s?", re.I)


@dataclass(frozen=True)
class ColumnGuess:
    """The inferred `type` and `role` of a column. `reason` explains the role to the user, and may be empty."""

    type: ColumnType
    role: str
    reason: str = ""


DATE_FEATURE = ColumnGuess("date", "feature")
UNUSED_DATE = ColumnGuess(
    "date", "left out", "It is a date, which is a feature here only if it is given that role (" + options.KEEP + ")."
)
ID_COLUMN_REASON = "It names rows: a model would only memorise it."
MAX_SCANNED_ROW_COUNT = 2000  # The number of leading rows from which example texts are taken.
MAX_EXAMPLE_COUNT = 200
MIN_DATE_FRACTION = 0.9  # The fraction of the examples that must look like dates.
MIN_NUMERIC_ID_COUNT = 20
MIN_TEXT_ID_COUNT = 10


def guess_columns(table: pd.DataFrame) -> dict[str, ColumnGuess]:
    """Return the inferred type and role of each column. At most one is the id, and none is the target."""
    guesses = {name: _guess_column(name, column) for name, column in table.items()}
    domain = detect_domain(table.columns)
    for role, name in domain.columns.items():
        guesses[name] = replace(guesses[name], role=role, reason=domain.column_reason)
    for name in domain.truth_columns:
        if name in guesses:
            guesses[name] = replace(guesses[name], role="left out", reason="It gives the answer away.")
    for name in [name for name, guess in guesses.items() if guess.role == "id"][1:]:
        guesses[name] = replace(guesses[name], role="left out")
    return guesses


def exclude_dates(guesses: dict[str, ColumnGuess]) -> dict[str, ColumnGuess]:
    """Return `guesses` with every date feature left out."""
    return {name: UNUSED_DATE if guess == DATE_FEATURE else guess for name, guess in guesses.items()}


def describe_excluded_column(name: str, guess: ColumnGuess) -> str:
    return f"Left out {name}. " + guess.reason


def select_training_features(table: pd.DataFrame, candidates: list[str]) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Select the features among the `candidates` columns of `table`.

    Returns the table with numeric text converted to numbers, the feature names, and a note for each excluded column.
    """
    if not table[candidates].notna().any(axis=None):
        return table, candidates, []  # `build_reference` reports that every value is missing.
    guesses = guess_columns(table[candidates])
    features = [name for name, guess in guesses.items() if guess.role == "feature"]
    notes = [describe_excluded_column(name, guess) for name, guess in guesses.items() if guess.role != "feature"]
    if notes and not features:
        reasons = " ".join(notes[:3])
        raise InputError(f"No column is left to be a feature. {reasons} To use them, list them as features.")
    unparsed_names = [name for name in features if guesses[name].type == "number" and is_text_column(table[name])]
    return table.assign(**{name: cast_column(table[name], "number") for name in unparsed_names}), features, notes


def _sample_texts(non_missing: pd.Series) -> list[str]:
    """Return up to `MAX_EXAMPLE_COUNT` distinct values from the first rows of `non_missing`, as text."""
    _, unique_values = factorize_column(non_missing.iloc[:MAX_SCANNED_ROW_COUNT].astype(object))
    return [str(value) for value in unique_values[:MAX_EXAMPLE_COUNT]]


def contains_dates(column: pd.Series) -> bool:
    """Return whether `column` has a datetime dtype, or nearly all of its sampled values look like dates."""
    if column.dtype.kind in "Mfiub":
        return bool(column.dtype.kind == "M")
    examples = _sample_texts(column.dropna())
    return bool(examples and np.mean([is_date_like(text) for text in examples]) >= MIN_DATE_FRACTION)


def _guess_date(column: pd.Series) -> ColumnGuess:
    """Return the guess for a `column` of dates: a feature if it can be encoded, and otherwise left out."""
    try:
        DateEncoder.from_column(column, POSIX_MAX_YEAR)  # An ambiguous century is reported when the feature is read.
    except InputError as error:
        return ColumnGuess("date", "left out", str(error))
    return DATE_FEATURE


def _guess_column(name: str, column: pd.Series) -> ColumnGuess:
    non_missing = column.dropna()
    if non_missing.empty:
        return ColumnGuess("number", "left out", "It is empty.")
    if column.dtype.kind == "m":
        return ColumnGuess("date", "left out", "It is a length of time. Turn it into a number to use it.")
    if contains_dates(column):
        return _guess_date(column)
    is_numeric = column.dtype.kind in "fiu"
    column_type: ColumnType = "number" if is_numeric else "category"
    if column.dtype.kind == "b" or (is_numeric and (non_missing.iloc[:1000] % 1).any()):
        return ColumnGuess(column_type, "feature")
    distinct_count = non_missing.nunique()
    is_unique = distinct_count == len(column) > 1
    texts = [] if is_numeric else _sample_texts(non_missing)
    if ID_NAME_PATTERN.fullmatch(name) and (is_unique or distinct_count > max(len(column) / 5, 10)):
        # The type matters if the user keeps the column as a feature.
        column_type = "number" if all(detect_numeric_cells(texts)) else column_type
        return ColumnGuess(column_type, "id" if is_unique else "left out", ID_COLUMN_REASON)
    if is_numeric:
        if is_unique and _is_row_number_sequence(non_missing):
            return ColumnGuess(column_type, "id", "It numbers the rows, and may give the answer away.")
        return ColumnGuess(column_type, "feature")
    if (
        find_non_numeric_value(column) is not None
        or _contains_decimal_text(non_missing)
        or (not is_unique and _has_large_integer_sentinel(non_missing))
    ):
        return ColumnGuess("number", "feature")
    if COMMENT_NAME_PATTERN.fullmatch(name) or is_prose(texts, distinct_count, len(non_missing)):
        return ColumnGuess("text", "left out", "It is free text.")
    if is_unique and len(column) >= MIN_TEXT_ID_COUNT:
        return ColumnGuess("text", "id", ID_COLUMN_REASON)
    max_level_count = min(max(len(non_missing) / 2, 20), LIMITS["levels"])
    if distinct_count > max_level_count:
        return ColumnGuess("text", "left out", f"It has {distinct_count:,} different values, too many for a category.")
    return ColumnGuess("category", "feature")


def _is_row_number_sequence(values: pd.Series) -> bool:
    """Return whether the distinct integer `values` are nearly consecutive."""
    return len(values) >= MIN_NUMERIC_ID_COUNT and values.max() - values.min() < 1.2 * len(values)


def _contains_decimal_text(non_missing: pd.Series) -> bool:
    """Return whether a text column has many distinct decimals, as when a whitespace cell prevented parsing."""
    if not is_text_column(non_missing):
        return False
    numbers = pd.to_numeric(_mask_whitespace(non_missing).dropna(), errors="coerce")
    return bool(numbers.notna().all() and (numbers % 1).any() and numbers.nunique() > MAX_DISCRETE_VALUE_COUNT)


def _has_large_integer_sentinel(non_missing: pd.Series) -> bool:
    """Return whether integers stayed text only because a few, such as 2⁶³ − 1, are not exact as floats."""
    if not is_text_column(non_missing) or not non_missing.iloc[:MAX_EXAMPLE_COUNT].str.fullmatch(r"[+-]?\d+").all():
        return False
    numbers = pd.to_numeric(non_missing, errors="coerce").astype(float)
    return bool(numbers.notna().all() and 0 < (numbers.abs() >= MAX_EXACT_INTEGER).mean() < 0.5)


def _mask_whitespace(column: pd.Series) -> pd.Series:
    """Return `column` with whitespace-only cells set to missing."""
    return column.mask(column.astype(str).str.strip() == "")


def find_non_numeric_value(column: pd.Series, min_numeric_fraction: float = 0.8) -> str | None:
    """Describe the first value that prevents a text `column` from being parsed as numbers.

    Returns None if there is no such value or, unless `min_numeric_fraction` is 0, if the column is probably
    categorical: it has few distinct values, or a smaller fraction of numeric ones.
    """
    if column.dtype.kind in "fiub" or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    cells = _mask_whitespace(column).dropna().astype(str)
    if min_numeric_fraction and np.mean(detect_numeric_cells(cells.iloc[:MAX_EXAMPLE_COUNT])) < min_numeric_fraction:
        return None
    numeric_mask = np.array(detect_numeric_cells(cells))
    if numeric_mask.all():
        is_parseable = pd.to_numeric(cells, errors="coerce").notna().all()
        return None if is_parseable else "numbers that differ in their decimal mark or currency"
    if min_numeric_fraction and cells.nunique() <= 10:  # Probably a category, such as 1, 2 and "3+".
        return None
    return f"{cells[~numeric_mask].iloc[0]!r} in row {cells.index[~numeric_mask][0]}"


def cast_column(column: pd.Series, column_type: ColumnType, levels: list[str] | None = None) -> pd.Series:
    """Convert `column` to an ordered categorical if `levels` are given, or to numbers if `column_type` is "number".

    For any other type, a numeric column becomes a categorical, and other columns are unchanged. Raises `InputError` for
    a value that is not a number or not among `levels`.
    """
    if levels:
        texts = column.map(to_text, na_action="ignore")
        unlisted = texts[texts.notna() & ~texts.isin(levels)]
        if len(unlisted):
            value = unlisted.iloc[0]
            raise InputError(f"Column {column.name!r} holds {value!r}, which is not among its listed levels.")
        return texts.astype(pd.CategoricalDtype(levels, ordered=True))
    if column_type != "number":
        return column.astype("category") if column.dtype.kind in "fiu" else column
    if non_numeric := find_non_numeric_value(column, min_numeric_fraction=0):
        raise InputError(
            f"Column {column.name!r} should hold numbers, but has {non_numeric}. Correct that, "
            "or make the column a category (" + options.CATEGORY + ") or leave it out (" + options.DROP + ")."
        )
    try:
        return column if column.dtype.kind in "fiu" else _mask_whitespace(column).astype(float)
    except (TypeError, ValueError):
        raise InputError(f"Column {column.name!r} should hold numbers, but has {column.dropna().iloc[0]!r}.") from None


def find_level_variants(column: pd.Series) -> dict[str, str]:
    """Map each level that differs from a more frequent one only in case or spacing to that level.

    Single letters are case-sensitive.
    """
    if not is_text_column(column):
        return {}
    counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    canonical_by_key: dict[str, str] = {}
    variants = {}
    for text in counts.index:
        key = normalize_text(text) if len(text) > 1 else text
        canonical = canonical_by_key.setdefault(key, text)
        if canonical != text:
            variants[text] = canonical
    return variants
