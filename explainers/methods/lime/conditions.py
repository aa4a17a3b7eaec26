"""Format a bin or a rule as text, with enough digits that the case's value satisfies the printed condition."""

from typing import NamedTuple

import numpy as np

from explainers.core.formatting import format_number
from explainers.core.schema import Feature, Schema
from explainers.methods.parts import LimeParts

ROUND_TRIP_DIGITS = 17  # This many significant digits identify any float64.


class _FormattedEdge(NamedTuple):
    """A bin edge as a printed number."""

    text: str
    is_just_below: bool  # Whether the edge is the float just below `text`, as beside a dominant value.

    @classmethod
    def from_value(cls, edge: float, digits: int) -> "_FormattedEdge":
        """Format `edge` with `digits` significant digits, or the next float above it if that is a rounder number."""
        next_float = np.nextafter(edge, np.inf)
        is_next_rounder = float(f"{next_float:.12g}") == next_float and float(f"{edge:.12g}") != edge
        if next_float == 0 or (is_next_rounder and digits < ROUND_TRIP_DIGITS):
            return cls(format_number(next_float, digits), is_just_below=True)
        return cls(format_number(edge, digits), is_just_below=False)

    def is_below(self, value: float) -> bool:
        """Return whether the edge, as printed, is below `value`."""
        return float(self.text) <= value if self.is_just_below else float(self.text) < value


def _format_edges(
    feature: Feature, lower: float, upper: float, value: float | None
) -> tuple[_FormattedEdge, _FormattedEdge]:
    """Format `lower` and `upper` with the fewest digits that keep them distinct and `value` between them."""
    for digits in range(feature.digits, ROUND_TRIP_DIGITS + 1):
        low = _FormattedEdge.from_value(lower, digits)
        high = _FormattedEdge.from_value(upper, digits)
        enclosed = [] if value is None else [value]
        # With up to two extra digits, the edges must also enclose the value as it is printed.
        if value is not None and digits < feature.digits + 3:
            enclosed.append(float(feature.format_value(value)))
        are_distinct = float(low.text) < float(high.text)
        if are_distinct and all(low.is_below(x) and not high.is_below(x) for x in enclosed):
            break
    return low, high


def _format_date_interval(feature: Feature, lower: float, upper: float, name: str) -> str:
    """Format (`lower`, `upper`] as a condition on `name`. The bounds are encoded dates, floored or infinite."""
    if np.isinf(upper):
        return f"{name} > {feature.format_value(lower)}"
    if upper - lower == 1:
        return f"{name} = {feature.format_value(upper)}"
    upper_text = f"{name} ≤ {feature.format_value(upper)}"
    return upper_text if np.isinf(lower) else f"{feature.format_value(lower)} < {upper_text}"


def format_interval(
    feature: Feature, lower: float, upper: float, value: float | None = None, name: str | None = None
) -> str:
    """Format the interval (`lower`, `upper`] of `feature` as a condition, such as "2 < size ≤ 5".

    The printed condition holds for the case's `value`, if given. A missing value, a level, or a value with NaN bounds
    gives "size is missing" or "size = value" instead. `name` defaults to the feature's name.
    """
    name = feature.name if name is None else name
    if value is not None and np.isnan(value):
        return f"{name} is missing"
    if value is not None and (np.isnan(lower) or feature.levels is not None):
        return f"{name} = {feature.format_value(value)}"
    if np.isinf(lower) and np.isinf(upper):
        return f"any {name}"
    if feature.date_encoder:
        return _format_date_interval(feature, np.floor(lower), np.floor(upper), name)
    is_single_float = np.nextafter(lower, np.inf) == upper
    is_single_integer = feature.is_integer and upper - lower == 1 and value in (None, upper)
    if is_single_float or is_single_integer:
        return f"{name} = {format_number(upper, 15)}"

    low, high = _format_edges(feature, lower, upper, value)
    if np.isinf(upper):
        return f"{name} {'≥' if low.is_just_below else '>'} {low.text}"
    upper_text = f"{name} {'<' if high.is_just_below else '≤'} {high.text}"
    if np.isinf(lower):
        return upper_text
    return f"{low.text} {'≤' if low.is_just_below else '<'} {upper_text}"


def format_conditions(schema: Schema, rows: np.ndarray, parts: LimeParts) -> np.ndarray:
    """Return the condition of each weight in `parts` for the encoded `rows`; "" where a feature has no weight."""
    texts = np.full(rows.shape, "", object)
    for j, feature in enumerate(schema):
        case_indices = np.flatnonzero(~np.isnan(parts.weights[:, j]))
        lower, upper, values = (table[case_indices, j] for table in (parts.lower, parts.upper, rows))
        # Cases far from both edges share one text per bin. Only the others can need extra digits.
        margin = 2 * 10.0 ** (1 - feature.digits) * np.abs(values)
        interior_mask = (values - lower > margin) & (upper - values > margin)
        reusable_mask = interior_mask & (feature.levels is None and not feature.is_integer)
        text_cache: dict[tuple[float, float, float | None], str] = {}
        entries = zip(case_indices.tolist(), lower.tolist(), upper.tolist(), values.tolist(), reusable_mask)
        for case, low, high, value, is_reusable in entries:
            key = low, high, None if is_reusable else value
            if key not in text_cache:
                text_cache[key] = format_interval(feature, *key)
            texts[case, j] = text_cache[key]
    return texts
