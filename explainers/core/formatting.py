"""Format numbers, labels and lists as text, and normalize text for comparison."""

import unicodedata
from collections.abc import Sequence

import numpy as np

MAX_EXCERPT_LENGTH = 60
MAX_DIGITS = 17  # The significant digits that distinguish any two floats.


def to_text(value: object) -> str:
    """Convert a label or an id to text. An integer-valued float has no decimal point: 3.0 gives "3"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def truncate_text(text: str) -> str:
    """Collapse the whitespace of `text`, and truncate it to `MAX_EXCERPT_LENGTH` characters with an ellipsis."""
    line = " ".join(text.split())
    return line if len(line) <= MAX_EXCERPT_LENGTH else line[: MAX_EXCERPT_LENGTH - 1].rstrip() + "…"


def normalize_text(value: object) -> str:
    """Return a comparison key for `value` that ignores letter case, extra whitespace and Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", to_text(value)).casefold().split())


def normalize_level(value: object) -> str:
    """Return the key of `normalize_text`, but the same one for equal numbers, such as 7, 7.0 and "007"."""
    text = normalize_text(value)
    try:
        return str(int(text)) if text.lstrip("+-").isdecimal() else to_text(float(text))
    except ValueError:
        return text


def to_alphanumeric(name: object) -> str:
    """Return the column name `name` without whitespace and punctuation."""
    text = str(name)
    return text if text.isalnum() else "".join(filter(str.isalnum, text))


def normalize_name(name: object) -> str:
    """Return a comparison key for the column name `name` that ignores whitespace, punctuation and letter case."""
    return to_alphanumeric(name).casefold()


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits, but keep all digits before the decimal point.

    Magnitudes below 1e-5 or from 1e15 use scientific notation.
    """
    if value != 0 and not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    if abs(value) >= 10**digits:
        return f"{value:.0f}"
    return np.format_float_positional(value + 0.0, precision=digits, fractional=False, trim="-")


def count_distinguishing_digits(values: Sequence[float], min_digits: int = 3, max_digits: int = MAX_DIGITS) -> int:
    """Return the fewest significant digits at which `format_number` distinguishes all `values`.

    Returns `min_digits` if even `max_digits` are not enough. NaN is ignored.
    """
    distinct = {float(value) for value in values if not np.isnan(value)}
    for digits in range(min_digits, max_digits + 1):
        if len({format_number(value, digits) for value in distinct}) == len(distinct):
            return digits
    return min_digits


def format_distinct(values: Sequence[float], max_digits: int = MAX_DIGITS) -> list[str]:
    """Format `values`, such as the ends of a range, so that different ones look different."""
    digits = count_distinguishing_digits(values, max_digits=max_digits)
    return [format_number(value, digits) for value in values]


def format_threshold(threshold: float, below: float, above: float) -> str:
    """Format `threshold` with the fewest significant digits, from 3, at which it still separates two values.

    `below` and `above` are the nearest values on either side, so `below` ≤ the printed number < `above`.
    """
    texts = (format_number(threshold, digits) for digits in range(3, MAX_DIGITS + 1))
    return next((text for text in texts if below <= float(text) < above), format_number(threshold))


def format_percent(fraction: float) -> str:
    """Format `fraction` as an integer percentage. Only exact values give "0%" and "100%"."""
    if 0 < fraction < 0.005:
        return "under 1%"
    if 0.995 <= fraction < 1 - 1e-12:
        return "over 99%"
    return f"{fraction:.0%}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun` in the singular or plural: "1 case", "2 cases"."""
    plural_suffix = "es" if noun.endswith(("ch", "s")) else "s"
    return f"{count:,} {noun if count == 1 else noun + plural_suffix}"


def join_with_and(parts: list[str]) -> str:
    """Join `parts` as in "a, b and c"."""
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)
