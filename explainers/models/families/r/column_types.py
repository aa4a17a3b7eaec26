"""Infer from split thresholds how R encoded a column whose type the file does not record.

R passes a forest a numeric matrix: a factor as its codes from 1, a Date as days since 1970 and a POSIXct as seconds.
A threshold is the midpoint of two training values, except under ranger's `splitrule = "extratrees"`.
"""

from dataclasses import replace
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd

from explainers.core.dates import POSIX_MAX_YEAR, SECONDS_PER_DAY, DateEncoder, parse_datetime
from explainers.core.errors import InputError
from explainers.core.formatting import format_number
from explainers.core.messages import get_message

MAX_LEVEL_COUNT = 1000
MAX_FIRST_CODE_THRESHOLD = 10
MAX_DATE_DISTANCE_SECONDS = 20 * 365 * SECONDS_PER_DAY
MAX_CHECKED_THRESHOLD_COUNT = 50
MAX_CHECKED_TIME_COUNT = 5000
UTC_OFFSETS_SECONDS = np.arange(-14 * 3600, 14 * 3600 + 1, 1800)

Encoding = Literal["numbers", "codes", "ambiguous"]


def find_midpoints(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a mask of the `thresholds` that are the midpoint of two of the sorted, distinct `values`."""
    mask = [np.isin(2 * threshold - values[values < threshold], values).any() for threshold in thresholds.tolist()]
    return np.array(mask, bool)


def could_be_code_thresholds(thresholds: np.ndarray, are_midpoints: bool) -> bool:
    """Return whether the sorted `thresholds` could come from the codes of a factor of up to `MAX_LEVEL_COUNT` levels.

    `are_midpoints` states whether the forest puts each threshold midway between two training values.
    """
    if not len(thresholds) or not 1 < thresholds[0] <= MAX_FIRST_CODE_THRESHOLD or thresholds[-1] > MAX_LEVEL_COUNT:
        return False
    return not are_midpoints or bool((thresholds % 0.5 == 0).all())


def get_distinct_numbers(column: pd.Series) -> np.ndarray | None:
    """Return the sorted distinct values of a column of numbers, or None for any other column."""
    values = pd.Series(column.dropna().unique().tolist())
    return np.sort(values.to_numpy(float)) if values.dtype.kind in "fiu" else None


def infer_encoding(values: np.ndarray, thresholds: np.ndarray, are_midpoints: bool) -> Encoding:
    """Return "numbers" if the trees split `values` themselves, "codes" if their factor codes, or else "ambiguous".

    `values` are a column's sorted distinct numbers. The other arguments are as in `could_be_code_thresholds`.
    """
    if len(values) > MAX_LEVEL_COUNT or not could_be_code_thresholds(thresholds, are_midpoints):
        return "numbers"
    fits_codes = thresholds[-1] < len(values)
    if are_midpoints:
        fits_numbers = find_midpoints(thresholds, values).all()
    else:
        fits_numbers = values[0] <= thresholds[0] and thresholds[-1] <= values[-1]
        fits_codes &= thresholds[0] < 2 and thresholds[-1] > len(values) - 1
    if fits_numbers:
        return "ambiguous" if fits_codes else "numbers"
    # A table that lacks some of the training values fits neither, but numbers still lie among their thresholds.
    outside_fraction = np.mean((values < thresholds[0] - 1) | (values > thresholds[-1] + 1))
    return "codes" if fits_codes or (thresholds[0] <= 2 and outside_fraction > 0.5) else "numbers"


def _parse_date(value: object) -> datetime | None:
    """Parse `value` as a date with the day first or else the month first; None if it is neither."""
    return parse_datetime(value, True, POSIX_MAX_YEAR) or parse_datetime(value, False, POSIX_MAX_YEAR)


def is_date_column(column: pd.Series) -> bool:
    """Return whether `column` has non-missing values, and the first 20 of them all parse as dates."""
    first_values = column.dropna().iloc[:20].tolist()
    return bool(first_values) and all(map(_parse_date, first_values))


def infer_date_encoder(column: pd.Series, thresholds: np.ndarray, max_year: int | None) -> DateEncoder:
    """Return the encoding of a date `column`, in days or seconds, under which it lies near the sorted `thresholds`.

    `max_year` is the latest year that a two-digit year can denote. Raises `InputError` if the column cannot be parsed,
    if it lies far from the thresholds, or if they imply a time zone that it does not state.
    """
    try:
        encoder = replace(DateEncoder.from_column(column, max_year), step_seconds=1)
    except InputError as error:
        raise InputError(f"The model takes {column.name!r} as dates. " + get_message(error)) from None
    if not len(thresholds):
        return encoder
    seconds = encoder.encode(column)
    median_threshold = float(np.median(thresholds))
    # As seconds, a plausible number of days would fall within the first two weeks of 1970.
    unit_seconds = SECONDS_PER_DAY if abs(median_threshold) < 1e6 else 1
    low, high = thresholds[[0, -1]] * unit_seconds
    if max(low - np.nanmax(seconds), np.nanmin(seconds) - high) > MAX_DATE_DISTANCE_SECONDS:
        raise InputError(
            f"Column {column.name!r} holds dates, but the model splits it near {format_number(median_threshold)}, "
            "which matches neither R's Date nor its POSIXct. Give the column as the numbers that the model was "
            "trained on."
        )
    if unit_seconds == 1:
        _validate_time_zone(str(column.name), np.unique(seconds[~np.isnan(seconds)]), thresholds)
    return replace(encoder, step_seconds=unit_seconds)


def has_time_zone(column: pd.Series) -> bool:
    """Return whether the first non-missing value of `column`, which must exist, is a time with a UTC offset."""
    return getattr(_parse_date(column.dropna().iloc[0]), "tzinfo", None) is not None


def _validate_time_zone(name: str, seconds: np.ndarray, thresholds: np.ndarray) -> None:
    """Raise `InputError` if the thresholds are midpoints of `seconds` only after a shift by a UTC offset."""
    thresholds = thresholds[:: -(-len(thresholds) // MAX_CHECKED_THRESHOLD_COUNT)]
    if len(seconds) > MAX_CHECKED_TIME_COUNT or len(thresholds) < 10:
        return
    utc_fraction = find_midpoints(thresholds, seconds).mean()
    if utc_fraction == 1:
        return
    fractions = np.array([find_midpoints(thresholds + offset, seconds).mean() for offset in UTC_OFFSETS_SECONDS])
    if fractions.max() > max(utc_fraction, float(np.median(fractions))) + 0.3:
        hours = UTC_OFFSETS_SECONDS[fractions.argmax()] / 3600
        raise InputError(
            f"The model's thresholds show that the times in {name!r} are in a time zone near UTC{hours:+g}, which the "
            f'table does not state. Write them with their offset, in R with format({name}, "%Y-%m-%d %H:%M:%S%z").'
        )
