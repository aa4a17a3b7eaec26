"""Parse dates in common formats, and encode them as integers that a model can be trained on.

`pandas.to_datetime(format="mixed")` is not used. It guesses where this module raises an error: with `dayfirst=True` it
reads 2024-03-04 as 3 April and still accepts 12/31/2023, it reads 1/2/70 as 2070, and it takes "May" and "1.2.3" for
dates. On 20,000 distinct dates in formats other than ISO, it also takes 1.0 to 1.7 s against 0.2 s (pandas 3.1).
"""

import datetime
import re
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError
from explainers.core.formatting import to_text

MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MAX_MONTH = 12
MONTH = rf"(?P<month>{'|'.join(MONTH_ABBREVIATIONS)})[a-z]*\.?"
YEAR = r"(?P<year>\d\d(?:\d\d)?)"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
TIME = r"(?:[T, ]+(?P<time>\d\d?:\d\d.*))?"
DATE_PATTERNS = [
    re.compile(pattern + TIME, re.I)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{YEAR}",
        rf"{DAY}\.?[- ]?{MONTH}[-, ]*{YEAR}",
        rf"{MONTH} {DAY},? (?P<year>\d{{4}})",
    )
]
TIME_PATTERN = re.compile(
    r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d)?)(?:[.,]\d+)? ?(?P<meridiem>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone>[+-]\d\d(?::?\d\d)?))?",
    re.I,
)
POSIX_MAX_YEAR = 2068  # POSIX reads two-digit years as 1969 to 2068.
SECONDS_PER_DAY = 86_400
ISO_FORMAT_HINT = "Write the dates as 2024-03-31."


class AmbiguousCenturyError(InputError):
    """A column has two-digit years that can be parsed only if `max_year` is set."""


def _match_date_fields(text: str) -> dict[str, str] | None:
    """Return the named groups of the first of `DATE_PATTERNS` that matches `text`, or None."""
    stripped = text.strip()
    return next((match.groupdict() for pattern in DATE_PATTERNS if (match := pattern.fullmatch(stripped))), None)


def is_date_like(text: str) -> bool:
    """Return whether `text` has the format of a date. The date need not exist."""
    return _match_date_fields(text) is not None


def _get_day_and_month(fields: dict[str, str], day_first: bool | None) -> tuple[int, int]:
    """Return the day and month of `fields`. Raise ValueError if their order is ambiguous."""
    if "first" not in fields:
        month = fields["month"].lower()
        return int(fields["day"]), MONTH_ABBREVIATIONS.index(month) + 1 if month in MONTH_ABBREVIATIONS else int(month)
    first = int(fields["first"])
    second = int(fields["second"])
    if day_first is None and first != second and max(first, second) <= MAX_MONTH:
        raise ValueError(f"Either {first} or {second} can be the month.")
    is_day_first = first > second if day_first is None else day_first
    return (first, second) if is_day_first else (second, first)


def _normalize_time(text: str) -> str:
    """Convert the time of day in `text` to ISO 8601, without fractions of a second."""
    if (match := TIME_PATTERN.fullmatch(text)) is None:
        raise ValueError(f"{text!r} is not a time of day.")
    hour = int(match["hour"])
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"].lower() == "pm" else 0)
    return f"{hour:02}{match['rest']}{match['zone'] or ''}"


def _expand_year(digits: str, max_year: int | None) -> int | None:
    """Return the year that `digits` denote. Two digits give the latest year up to `max_year` that ends in them.

    Without `max_year`, two digits are read as POSIX reads them. If that is a future year, such as 2059 for a date of
    birth, the century is ambiguous and the result is None.
    """
    if len(digits) != 2:
        return int(digits)
    upper_bound = max_year or POSIX_MAX_YEAR
    year = upper_bound - (upper_bound - int(digits)) % 100
    return year if max_year or year <= datetime.date.today().year else None


def check_max_year(max_year: object) -> None:
    """Raise `InputError` unless `max_year` is None or a four-digit integer."""
    if max_year is not None and not (isinstance(max_year, Integral) and 1000 <= int(max_year) <= 9999):
        raise InputError(options.MAX_YEAR + f" must be a four-digit year, such as 2025; got {max_year!r}.")


def _match_date_texts(column: pd.Series) -> dict[str, dict[str, str]]:
    """Map each distinct text in `column` that has the format of a date to its fields."""
    values = [] if column.dtype.kind == "M" else column.dropna().unique().tolist()
    return {text: fields for text in values if isinstance(text, str) and (fields := _match_date_fields(text))}


def describe_ambiguous_century(column: pd.Series) -> str:
    """Return a message on the first date in `column` whose century is ambiguous, or "" if there is none."""
    for text, fields in _match_date_texts(column).items():
        if _expand_year(digits := fields["year"], None) is None:
            current_year = datetime.date.today().year
            return (
                f"The century of its two-digit years is ambiguous: {text.strip()} may be in 19{digits} or 20{digits}. "
                "Set " + options.MAX_YEAR + " to the latest year that the dates can have. They are read as the 100 "
                f"years up to it: {current_year} gives {current_year - 99} to {current_year}, and older dates need a "
                "lower value."
            )
    return ""


def parse_datetime(
    value: object, day_first: bool | None = None, max_year: int | None = None
) -> datetime.datetime | None:
    """Convert `value`, a date object or a text, to a datetime. Return None if it is invalid or ambiguous.

    03/04/2024 is ambiguous if `day_first` is None, and 10/30/59 is ambiguous if `max_year` is None.
    """
    if isinstance(value, datetime.datetime):
        return value
    if isinstance(value, datetime.date | np.datetime64):
        return pd.Timestamp(value)
    fields = _match_date_fields(value) if isinstance(value, str) else None
    if fields is None or (year := _expand_year(fields["year"], max_year)) is None:
        return None
    try:
        day, month = _get_day_and_month(fields, day_first)
        time = _normalize_time(fields["time"] or "0:00")
        return datetime.datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{time}")
    except ValueError:
        return None


def format_date(value: object) -> str:
    """Format `value` as `to_text` does, but omit the time of a datetime at midnight."""
    text = to_text(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else text


def _to_epoch_seconds(column: pd.Series, day_first: bool | None, max_year: int | None) -> np.ndarray:
    """Convert `column` to whole seconds since 1970-01-01 UTC, with NaN for missing and invalid dates.

    A time without a zone is taken as UTC.
    """
    if column.dtype.kind == "M" and isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype):
        datetimes = pd.DatetimeIndex(column)
        timestamps = (datetimes if datetimes.tz is None else datetimes.tz_convert(None)).to_numpy()
        return np.where(datetimes.isna(), np.nan, timestamps.astype("datetime64[s]").astype(np.int64))
    codes, unique_values = pd.factorize(column)
    seconds = np.full(len(unique_values) + 1, np.nan)
    for i, value in enumerate(unique_values.tolist()):
        if parsed := parse_datetime(value, day_first, max_year):
            seconds[i] = (parsed if parsed.tzinfo else parsed.replace(tzinfo=datetime.UTC)).timestamp()
    return np.floor(seconds)[codes]


def _infer_day_first(column: pd.Series) -> bool | None:
    """Return whether the day precedes the month in `column`, as a date such as 31/03/2024 shows.

    Returns None if no date depends on the order. Raises `InputError` if the order is inconsistent or ambiguous.
    """
    text_by_pair = {
        (int(fields["first"]), int(fields["second"])): text
        for text, fields in _match_date_texts(column).items()
        if "first" in fields
    }
    day_first = next((text for (first, _), text in text_by_pair.items() if first > MAX_MONTH), None)
    month_first = next((text for (_, second), text in text_by_pair.items() if second > MAX_MONTH), None)
    if day_first and month_first:
        problem = f"It has dates with the day first ({day_first}) and the month first ({month_first})."
        raise InputError(f"{problem} {ISO_FORMAT_HINT}")
    if day_first or month_first:
        return day_first is not None
    if ambiguous_text := next((text for (first, second), text in text_by_pair.items() if first != second), None):
        raise InputError(f"Day and month are ambiguous in its dates, such as {ambiguous_text}. {ISO_FORMAT_HINT}")
    return None


@dataclass(frozen=True)
class DateEncoder:
    """Encodes dates as the integer number of steps of `step_seconds` since 1970-01-01.

    `day_first` is the order of day and month in texts such as 03/04/2024, and `max_year` is the latest year that a
    two-digit year can denote.
    """

    step_seconds: int
    day_first: bool | None = None
    max_year: int | None = None

    @classmethod
    def from_column(cls, column: pd.Series, max_year: int | None = None) -> "DateEncoder":
        """Infer the encoder of `column`. The step is one second if any date has a time, else one day.

        Raises `InputError` if a value cannot be parsed. The message calls the column "it", so the caller must name it.
        """
        day_first = _infer_day_first(column)
        seconds = _to_epoch_seconds(column, day_first, max_year)
        unparsed = column[np.isnan(seconds) & column.notna().to_numpy()]
        if max_year is None and (ambiguity := describe_ambiguous_century(unparsed)):
            raise AmbiguousCenturyError(ambiguity)
        if len(unparsed):
            example = to_text(unparsed.iloc[0])
            raise InputError(f"It contains dates, but {example!r} is not a valid date. {ISO_FORMAT_HINT}")
        has_times = np.nan_to_num(seconds % SECONDS_PER_DAY).any()
        return cls(1 if has_times else SECONDS_PER_DAY, day_first, max_year)

    def encode(self, column: pd.Series) -> np.ndarray:
        """Return the step count of each date in `column` as a float, with NaN for missing and invalid dates."""
        return np.floor(_to_epoch_seconds(column, self.day_first, self.max_year) / self.step_seconds)

    def decode(self, values: np.ndarray) -> pd.Series:
        """Convert the step counts `values` to a datetime64[s] Series."""
        return pd.Series((np.floor(values) * self.step_seconds).astype("datetime64[s]"))

    def parse_column(self, column: pd.Series) -> pd.Series:
        """Convert `column` to datetimes, and leave the values that are not dates unchanged.

        Raises `InputError` for a date with an ambiguous century, or with day and month in the opposite order.
        """
        dates = self.decode(self.encode(column)).set_axis(column.index)
        unparsed_mask = dates.isna() & column.notna()
        if self.max_year is None and (ambiguity := describe_ambiguous_century(column[unparsed_mask])):
            raise InputError(f"Column {column.name!r} cannot be read. " + ambiguity)
        for text in column[unparsed_mask]:
            if parse_datetime(text, max_year=self.max_year):
                problem = f"In {column.name}, {text} has day and month in another order than the reference."
                raise InputError(f"{problem} {ISO_FORMAT_HINT}")
        return dates.astype(object).mask(unparsed_mask, column) if unparsed_mask.any() else dates

    def format_value(self, value: float) -> str:
        """Format the step count `value` as 2024-03-31 10:00:00, without the time if that is midnight."""
        timestamp = np.datetime64(int(np.floor(value)) * self.step_seconds, "s")
        return str(timestamp).replace("T", " ").removesuffix(" 00:00:00")
