"""The features of a study, and their encoding as one float matrix: level codes for categories, NaN if missing."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.dates import DateEncoder, format_date
from explainers.core.errors import InputError, find_name_index, format_list
from explainers.core.formatting import (
    count_distinguishing_digits,
    format_number,
    normalize_name,
    to_alphanumeric,
    to_text,
    truncate_text,
)
from explainers.core.stats import make_strided_slice

Glossary = Mapping[str, Mapping[str, str]]
GLOSSARY_KEYS = ("title", "unit", "meaning", "caveat")
LevelsByColumn = Mapping[str, Sequence[Any]]
DEFAULT_DIGITS = 3
MAX_DISCRETE_VALUE_COUNT = 20
MIN_PROSE_WORD_COUNT = 4  # The mean number of words per value.
MAX_DISPLAYED_LEVEL_COUNT = 200  # Views show only a subset of more levels than this.
MAX_MAGNITUDE = 1e150  # The square of a much larger number overflows float64.


@dataclass(frozen=True)
class Feature:
    """The type, levels and glossary entry of one input column.

    The repr is part of cache keys, so it omits the glossary fields `title`, `unit`, `meaning` and `caveat`.

    Attributes
    ----------
    levels : tuple or None
        The values of a categorical feature, indexed by their code. None for a numeric feature.
    dtype
        The column's dtype in the reference, which `decode` restores.
    missing_value
        The object that the model receives for a missing level: NaN, None or pd.NA.
    discrete_values : tuple of float
        The values of an integer feature that has few of them. They may be codes, so sampling produces no others.
    digits : int
        The significant digits with which values are displayed.
    date_encoder : DateEncoder or None
        Set if the model receives dates as integers. Dates that it receives unchanged are levels.
    case_level_count : int
        The number of levels at the end of `levels` that occur only in the cases.
    is_free_text : bool
        Free text is never normalized, and is truncated for display.
    """

    name: str
    levels: tuple[Any, ...] | None = None
    is_integer: bool = False
    dtype: Any = field(default=None, compare=False)
    missing_value: Any = field(default=np.nan, repr=False, compare=False)
    discrete_values: tuple[float, ...] = ()
    digits: int = DEFAULT_DIGITS
    date_encoder: DateEncoder | None = None
    case_level_count: int = 0
    is_free_text: bool = False
    title: str = field(default="", repr=False)
    unit: str = field(default="", repr=False)
    meaning: str = field(default="", repr=False)
    caveat: str = field(default="", repr=False)

    @classmethod
    def from_categorical_column(
        cls, name: str, column: pd.Series, model_levels: Sequence[Any], fields: dict[str, Any]
    ) -> "Feature":
        """Create a feature with the levels of `column` and those `model_levels` that have the same type.

        `fields` are further keyword arguments of `Feature`. An ordered Categorical keeps exactly its own levels.
        """
        if column.dtype.kind == "c":
            raise InputError(f"Column {name!r} contains complex numbers. Convert it to real numbers, or leave it out.")
        levels = [False, True] if column.dtype.kind == "b" else factorize_column(column)[1]
        is_free_text = not len(model_levels) and is_free_text_column(levels, len(column))
        absent_levels = [] if getattr(column.dtype, "ordered", False) else _find_absent_levels(levels, model_levels)
        levels += absent_levels
        if column.dtype.kind in "mM":
            levels.sort()
        elif not isinstance(column.dtype, pd.CategoricalDtype):
            levels = _sort_levels(levels)
        elif absent_levels:
            fields = fields | {"dtype": column.cat.add_categories(absent_levels).dtype}
        is_object_like = column.dtype.kind in "Ob" and not isinstance(column.dtype, pd.CategoricalDtype)
        if column.dtype == object and column.isna().any():  # An imputer distinguishes None from NaN.
            fields = fields | {"missing_value": column[column.isna()].iloc[0]}
        elif is_object_like and None in model_levels and not column.isna().any():  # Cases may have missing values.
            fields = fields | {"missing_value": None, "dtype": np.dtype(object)}
        return cls(name, levels=tuple(levels), is_free_text=is_free_text, **fields)

    def with_levels(self, levels: Sequence[Any]) -> "Feature":
        """Return this feature with `levels`, which occur only in the cases, appended."""
        case_level_count = self.case_level_count + len(levels)
        return replace(self, levels=(*(self.levels or ()), *levels), case_level_count=case_level_count)

    @property
    def reference_levels(self) -> tuple[Any, ...]:
        levels = self.levels or ()
        return levels[: len(levels) - self.case_level_count]

    @cached_property
    def code_by_level(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels or ())}

    @property
    def has_many_levels(self) -> bool:
        """Whether there are more than `MAX_DISPLAYED_LEVEL_COUNT` levels."""
        return len(self.levels or ()) > MAX_DISPLAYED_LEVEL_COUNT

    @property
    def has_dates(self) -> bool:
        return self.date_encoder is not None or bool(self.levels and isinstance(self.levels[0], datetime.date))

    @cached_property
    def is_text(self) -> bool:
        """Whether any level is a string."""
        return any(isinstance(level, str) for level in self.levels or ())

    @property
    def is_ordered(self) -> bool:
        return bool(getattr(self.dtype, "ordered", False))

    def round_to_valid_values(self, values: np.ndarray) -> np.ndarray:
        """Round `values` to the nearest of `discrete_values`, or to integers if `is_integer`. NaN is kept."""
        if self.discrete_values:
            valid_values = np.array(self.discrete_values)
            midpoints = (valid_values[1:] + valid_values[:-1]) / 2
            return np.where(np.isnan(values), np.nan, valid_values[np.searchsorted(midpoints, values)])
        return np.rint(values) if self.is_integer else values

    @property
    def label(self) -> str:
        """The title, followed by the unit in parentheses if there is one."""
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def distinguish_values(self, values: Sequence[float]) -> "Feature":
        """Return this feature with enough `digits` that `format_value` distinguishes the encoded `values`."""
        return replace(self, digits=count_distinguishing_digits(values, self.digits))

    def format_range(self, low: float, high: float) -> str:
        feature = self.distinguish_values([low, high])
        return f"{feature.format_value(low)} to {feature.format_value(high)}"

    def format_value(self, value: float) -> str:
        """Format the encoded `value` for display. Free text is truncated."""
        return truncate_text(self.format_full_value(value)) if self.is_free_text else self.format_full_value(value)

    def format_full_value(self, value: float) -> str:
        """Format the encoded `value` without truncation."""
        if np.isnan(value):
            return "missing"
        if self.date_encoder:
            return self.date_encoder.format_value(value)
        return format_number(value, self.digits) if self.levels is None else format_date(self.levels[int(value)])

    def encode(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Return `column` as floats, and a mask of its invalid values, which are encoded as NaN.

        Invalid values are unknown levels, unparsable dates, text in a numeric feature, and magnitudes from
        `MAX_MAGNITUDE`.
        """
        if self.date_encoder:
            values = self.date_encoder.encode(column)
            return values, np.isnan(values) & column.notna().to_numpy()
        if self.levels is not None:
            value_indices, unique_values = factorize_column(column)
            codes = [self.code_by_level.get(level, np.nan) for level in unique_values]
            return np.array([*codes, np.nan], float).take(value_indices), np.isnan([*codes, 0]).take(value_indices)
        numbers = column if column.dtype.kind in "fiub" else pd.to_numeric(column.astype(object), errors="coerce")
        values = numbers.to_numpy(float, na_value=np.nan)
        valid_mask = np.abs(values) < MAX_MAGNITUDE
        return np.where(valid_mask, values, np.nan), ~valid_mask & column.notna().to_numpy()

    def decode(self, values: np.ndarray) -> pd.Series:
        """Invert `encode`. The result has the reference's dtype if that can represent all `values`."""
        if self.date_encoder:
            return self.date_encoder.decode(values)
        missing_mask = np.isnan(values)
        is_nullable = not isinstance(self.dtype, np.dtype) or self.dtype.kind == "f"
        dtype_fits_missing = is_nullable or not missing_mask.any()
        if self.levels is None:
            can_cast = dtype_fits_missing and can_represent(self.dtype, values[~missing_mask])
            return pd.Series(values).astype(self.dtype) if can_cast else pd.Series(values)
        codes = np.where(missing_mask, -1, values).astype(int)
        if isinstance(self.dtype, pd.CategoricalDtype):
            return pd.Series(self._decode_categorical(codes))
        if self.dtype.kind in "mM":
            return pd.Series(self._typed_levels.take(codes, allow_fill=True))
        return pd.Series(self._levels_with_missing[codes], dtype=self.dtype if dtype_fits_missing else object)

    def _decode_categorical(self, codes: np.ndarray) -> pd.Categorical:
        """Decode `codes` to the reference's categories, extended by only those case levels that occur."""
        reference_count = len(self.dtype.categories)
        extra_codes = np.unique(codes[codes >= reference_count])
        if not len(extra_codes):
            return pd.Categorical.from_codes(codes, dtype=self.dtype)
        categories = self.dtype.categories.append(pd.Index(self._levels_with_missing[extra_codes].tolist()))
        codes = np.where(codes < reference_count, codes, reference_count + np.searchsorted(extra_codes, codes))
        return pd.Categorical.from_codes(codes, categories, self.dtype.ordered)

    @cached_property
    def _levels_with_missing(self) -> np.ndarray:
        """The levels followed by `missing_value`, which the code -1 therefore selects."""
        return np.fromiter([*(self.levels or ()), self.missing_value], object)

    @cached_property
    def _typed_levels(self) -> Any:
        """The levels as a pandas array of `dtype`."""
        return pd.array(list(self.levels or ()), self.dtype)


@dataclass(frozen=True)
class Schema:
    """The features of a study in column order. Converts between data frames and float matrices."""

    features: tuple[Feature, ...]

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        glossary: Glossary | None = None,
        categories: LevelsByColumn | None = None,
        date_encoders: Mapping[str, DateEncoder] | None = None,
    ) -> "Schema":
        """Infer one feature from each column of `frame`.

        `categories` has the columns that the model treats as categorical, each with the levels that it knows, if any.
        `date_encoders` has the date columns that it receives as numbers.
        """
        categories = categories or {}
        names, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
        numeric_indices = [j for j, name in enumerate(names) if dtypes[j].kind in "fiu" and name not in categories]
        precisions = dict(zip(numeric_indices, _infer_precisions(frame, numeric_indices)))
        features = []
        for j, name in enumerate(names):
            entry = (glossary or {}).get(name, {})
            if not isinstance(entry, Mapping) or not set(entry) <= set(GLOSSARY_KEYS):
                raise InputError(f"glossary[{name!r}] takes the keys {format_list(GLOSSARY_KEYS)}; got {entry!r}.")
            fields: dict[str, Any] = {"title": name, **entry, "dtype": dtypes[j]}
            if date_encoders and name in date_encoders:
                features.append(Feature(name, is_integer=True, date_encoder=date_encoders[name], **fields))
            elif j in precisions:
                is_integer, digits = precisions[j]
                values = _find_discrete_values(frame[name]) if is_integer else ()
                features.append(Feature(name, is_integer=is_integer, discrete_values=values, digits=digits, **fields))
            else:
                features.append(Feature.from_categorical_column(name, frame[name], categories.get(name, ()), fields))
        return cls(tuple(features))

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, key: int | np.integer | str) -> Feature:
        return self.features[self.get_index(key) if isinstance(key, str) else key]

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self]

    def get_index(self, name: str) -> int:
        """Return the index of the feature `name`. Raise `InputError` if there is none."""
        return find_name_index(name, self.names, "feature")

    def encode(self, frame: pd.DataFrame, subject: str = "The table") -> tuple[np.ndarray, dict[int, str]]:
        """Encode the columns of `frame` that match the features by name.

        Returns a matrix of shape (row_count, feature_count) and, by row index, a description of the row's first invalid
        value. `subject` names `frame` in the error for an absent column.
        """
        rows = np.empty((len(frame), len(self)), order="F")
        errors_by_row: dict[int, str] = {}
        names, dtypes = match_columns(frame, self.names, subject), frame.dtypes.tolist()
        index_by_name = {name: i for i, name in enumerate(frame.columns.tolist())}
        sources = [index_by_name[name] for name in names]
        # Numeric columns are converted in one step. Only those with invalid values are encoded again below.
        numeric = [j for j, feature in enumerate(self) if feature.levels is None and dtypes[sources[j]].kind in "fiu"]
        destination = slice(None) if len(numeric) == len(self) else numeric
        rows[:, destination] = _to_float_matrix(frame, [sources[j] for j in numeric])
        overflowing = np.flatnonzero(((rows >= MAX_MAGNITUDE) | (rows <= -MAX_MAGNITUDE)).any(axis=0)).tolist()
        for j in sorted(set(range(len(self))).difference(numeric).union(overflowing)):
            feature, column = self[j], frame[names[j]]
            rows[:, j], invalid_mask = feature.encode(column)
            level_texts = set(map(to_text, feature.levels or ())) if invalid_mask.any() else set()
            for i in np.flatnonzero(invalid_mask):
                errors_by_row.setdefault(int(i), _describe_invalid_value(feature, column.iloc[i], level_texts))
        return rows, errors_by_row

    def decode(self, rows: np.ndarray) -> pd.DataFrame:
        """Convert the encoded `rows` to the data frame that the model receives."""
        return pd.DataFrame({feature.name: feature.decode(rows[:, j]) for j, feature in enumerate(self)})

    def decode_for_display(self, rows: np.ndarray) -> pd.DataFrame:
        """Decode `rows`, with dates formatted as text."""
        frame = self.decode(rows)
        date_names = [feature.name for feature in self if feature.has_dates]
        return frame.assign(**{name: frame[name].astype(object).map(format_date, "ignore") for name in date_names})

    def apply_reference_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the reference's categories in each pandas Categorical column.

        Levels are matched by value. This matters to a model that uses the category codes.
        """
        features = {feature.name: feature for feature in self if isinstance(feature.dtype, pd.CategoricalDtype)}
        columns = {name: feature.decode(feature.encode(frame[name])[0]).array for name, feature in features.items()}
        return frame.assign(**columns)


def _describe_invalid_value(feature: Feature, value: object, level_texts: set[str]) -> str:
    """Explain why `feature` cannot encode `value`. `level_texts` are its levels as text."""
    if feature.date_encoder:
        return f"{feature.name} is {to_text(value)!r}, which is not a valid, unambiguous date"
    if feature.levels is not None:
        reason = "has in another type" if to_text(value) in level_texts else "lacks"
        return f"{feature.name} is {to_text(value)!r}, a level that the reference {reason}"
    if isinstance(value, float) and np.isfinite(value):
        return f"{feature.name} is {value:g}, which is too large to compute with"
    return f"{feature.name} is {to_text(value)!r}, which is not a finite number"


def _sort_levels(levels: list[Any]) -> list[Any]:
    """Sort `levels` numerically if they are numbers, and otherwise as text.

    Many texts of which over 90% are numbers, such as amounts that were read as text, are also sorted numerically.
    """
    levels = sorted(levels, key=float if all(isinstance(level, Real) for level in levels) else str)
    if len(levels) <= MAX_DISPLAYED_LEVEL_COUNT:
        return levels
    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").to_numpy(float)
    return [levels[i] for i in np.argsort(numbers, kind="stable")] if np.isnan(numbers).mean() < 0.1 else levels


def _find_absent_levels(levels: list[Any], model_levels: Sequence[Any]) -> list[Any]:
    """Return the `model_levels` that are not in `levels` but have the type of one of them."""
    level_types = set(map(type, levels))
    present_levels = set(levels)
    candidates = (level for level in model_levels if type(level) in level_types and not pd.isna(level))
    return [level for level in candidates if level not in present_levels]


def is_prose(examples: Sequence[str], distinct_count: int, row_count: int) -> bool:
    """Return whether a column with these `examples` has long texts that rarely repeat.

    A few long texts that repeat are the levels of a category.
    """
    is_long = np.mean([len(text.split()) for text in examples]) >= MIN_PROSE_WORD_COUNT
    return bool(is_long and distinct_count > max(row_count / 5, 8))


def is_free_text_column(levels: list[Any], row_count: int) -> bool:
    """Return whether the distinct values `levels` of `row_count` rows are prose, or mostly unique texts."""
    examples = levels[make_strided_slice(len(levels), MAX_DISPLAYED_LEVEL_COUNT)]
    if not examples or not all(isinstance(level, str) for level in examples):
        return False
    return is_prose(examples, len(levels), row_count) or len(levels) > max(row_count / 2, MAX_DISPLAYED_LEVEL_COUNT)


def can_represent(dtype: Any, values: np.ndarray) -> bool:
    """Return whether `values` are within the range of the numeric `dtype`, and are integers if it requires that."""
    numpy_dtype = getattr(dtype, "numpy_dtype", dtype)
    if dtype.kind == "f":
        return bool((np.abs(values) <= np.finfo(numpy_dtype).max).all())
    limits = np.iinfo(numpy_dtype)
    return bool(((values % 1 == 0) & (values >= limits.min) & (values < limits.max + 1.0)).all())


def _find_discrete_values(column: pd.Series) -> tuple[float, ...]:
    """Return the sorted distinct values of `column` if there are few, with five rows or more per value."""
    if column.iloc[:1000].nunique() > MAX_DISCRETE_VALUE_COUNT:
        return ()
    values = np.sort(column.dropna().unique().astype(float))
    return tuple(values.tolist()) if len(values) <= min(MAX_DISCRETE_VALUE_COUNT, len(column) / 5) else ()


def factorize_column(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return the code of each value in `column` (−1 if missing), and the levels that the codes index.

    The levels are the categories of a Categorical, and otherwise the distinct values in order of appearance.
    """
    if isinstance(array := column.array, pd.Categorical):
        return array.codes, array.categories.tolist()
    try:
        codes, unique_values = pd.factorize(column)
    except TypeError:
        raise InputError(f"Column {column.name!r} has lists or other containers. Give one value per cell.") from None
    return codes, unique_values.tolist()


def _to_float_matrix(frame: pd.DataFrame, column_indices: list[int]) -> np.ndarray:
    """Convert the numeric columns `column_indices` in one step, which is much faster on a wide `frame`."""
    is_every_column = column_indices == list(range(frame.shape[1]))
    return (frame if is_every_column else frame.take(column_indices, axis=1)).to_numpy(float)


def _infer_precisions(frame: pd.DataFrame, column_indices: list[int]) -> Iterator[tuple[bool, int]]:
    """Yield, for each of the numeric `column_indices`, whether all values are integers, and the display digits."""
    sample = _to_float_matrix(frame.iloc[make_strided_slice(len(frame), 100)], column_indices)
    # A fraction in the sample proves that a column is not integer, so most columns need not be read in full.
    fractional_mask = np.isfinite(sample).all(axis=0) & (sample != np.rint(sample)).any(axis=0)
    sample_digits = _count_display_digits(sample).tolist()
    for j, is_fractional, digits in zip(column_indices, fractional_mask.tolist(), sample_digits):
        if is_fractional:
            yield False, digits
            continue
        values = frame.iloc[:, j].to_numpy(float)
        values = values[np.isfinite(values)]
        digits = int(_count_display_digits(values[:1000])) if len(values) else DEFAULT_DIGITS
        yield bool((values == np.rint(values)).all()), digits


def _count_display_digits(values: np.ndarray) -> np.ndarray:
    """Return, per column of `values`, `DEFAULT_DIGITS` plus log10(mean magnitude / standard deviation)."""
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(np.abs(values).mean(axis=0) / values.std(axis=0), posinf=1)
    return np.minimum(DEFAULT_DIGITS + np.log10(np.maximum(ratio, 1)), 15).astype(int)


def match_columns(frame: pd.DataFrame, names: Sequence[str], subject: str) -> list[str]:
    """Return the column of `frame` that matches each of `names`.

    Without an exact match, punctuation and then letter case are ignored, because R and LightGBM rewrite names. Raises
    an `InputError` that starts with `subject` if a name has no unique match.
    """
    frame_names = set(frame.columns.tolist())
    matches = [name if name in frame_names else None for name in names]
    for normalize in (to_alphanumeric, normalize_name) if None in matches else ():
        columns_by_key: dict[str, list[str]] = {}
        for column in frame.columns.difference([name for name in matches if name is not None]):
            columns_by_key.setdefault(normalize(column), []).append(column)
        unique_columns = {key: columns[0] for key, columns in columns_by_key.items() if len(columns) == 1}
        matches = [
            unique_columns.pop(normalize(name), None) if column is None else column
            for name, column in zip(names, matches)
        ]
    if absent_names := [repr(name) for name, column in zip(names, matches) if column is None]:
        noun = "column" if len(absent_names) == 1 else "columns"
        raise InputError(f"{subject} lacks the {noun} {format_list(absent_names)}, which the model needs.")
    return [str(column) for column in matches]
