"""The constraints of a counterfactual search: the `locked` and `bounds` arguments of `smallest_flip`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import normalize_level, to_text
from explainers.core.schema import Feature
from explainers.methods.lime.marginals import get_feature_statistics
from explainers.studies.query.evaluator import parse_number
from explainers.studies.query.parser import BooleanExpression, Predicate, Query, parse_query
from explainers.studies.study import Study

Bounds = Mapping[str, Sequence[Any]] | str
BOUNDS_SYNTAX_MESSAGE = (
    "Bounds are joined by “and”, each with >=, <= or, for a category, “in”, as in: age >= 30 and job in (a, b)."
)


@dataclass(frozen=True, eq=False)
class FeatureConstraints:
    """By feature index, the encoded values or the inclusive range to which a feature may change.

    A feature can always keep its original value. A locked feature has no allowed values.
    """

    allowed_values: dict[int, np.ndarray]
    ranges: dict[int, tuple[float, float]]

    @classmethod
    def from_options(
        cls, study: Study, row: np.ndarray, locked: Iterable[str] | None, bounds: Bounds | None
    ) -> "FeatureConstraints":
        """Return the constraints on the features of `collapse_study(study)`, for the case with the table `row`."""
        feature_map = study.feature_map
        allowed_values: dict[int, np.ndarray] = {}
        ranges = {}

        def restrict_values(index: int, allowed: np.ndarray) -> None:
            allowed_values[index] = np.intersect1d(allowed_values.get(index, allowed), allowed)

        def restrict_column(column_index: int, allowed: Sequence[float] | np.ndarray) -> None:
            """Restrict the feature of the table column `column_index` to the encoded values `allowed`.

            An indicator group keeps the levels at which that column has an `allowed` value or its original one.
            """
            index = int(feature_map.feature_index_by_column[column_index])
            if group := feature_map.get_group(column_index):
                values = group.patterns[:, group.column_indices == column_index]
                allowed = np.flatnonzero(np.isin(values, [*allowed, row[column_index]]))
            restrict_values(index, np.asarray(allowed, float))

        for name, bound in (_parse_bounds(study, bounds) if isinstance(bounds, str) else bounds or {}).items():
            index, column_index = feature_map.resolve_name(name)
            if column_index is None:
                restrict_values(index, _encode_levels(feature_map.features[index], bound))
            elif study.schema[column_index].levels is not None:
                restrict_column(column_index, _encode_levels(study.schema[column_index], bound))
            elif feature_map.get_group(column_index):
                low, high = _resolve_range(study, column_index, bound)
                restrict_column(column_index, [value for value in (0, 1) if low <= value <= high])
            else:
                ranges[index] = _resolve_range(study, column_index, bound)
        locked = () if locked is None else locked
        for name in [locked] if isinstance(locked, str) else locked:
            index, column_index = feature_map.resolve_name(name)
            if column_index is None:
                restrict_values(index, np.empty(0))
            else:
                restrict_column(column_index, [])
        return cls(allowed_values, ranges)

    def apply(self, rows: np.ndarray, original_row: np.ndarray) -> np.ndarray:
        """Return `rows` with changed numbers clipped to their range, and other disallowed changes reverted."""
        rows = rows.copy()
        for index, (low, high) in self.ranges.items():
            is_changed = (rows[:, index] != original_row[index]) & ~np.isnan(rows[:, index]) & (low <= high)
            rows[:, index] = np.where(is_changed, np.clip(rows[:, index], low, high), original_row[index])
        for index, allowed in self.allowed_values.items():
            rows[~np.isin(rows[:, index], allowed), index] = original_row[index]
        return rows


def _encode_levels(feature: Feature, levels: Sequence[Any]) -> np.ndarray:
    levels = [levels] if isinstance(levels, str) else levels
    if feature.dtype.kind == "b":  # A boolean column also accepts 0 and 1, as it does in `what_if`.
        levels = [{"0": False, "1": True}.get(normalize_level(level), level) for level in levels]
    level_texts = [feature.format_full_value(code) for code in range(len(feature.levels or ()))]
    return np.array([find_name_index(to_text(level), level_texts, f"{feature.name} of") for level in levels], float)


def _resolve_range(study: Study, index: int, bounds: Sequence[Any]) -> tuple[float, float]:
    """Return `bounds` for the feature at `index`, narrowed to the reference's range and to valid values."""
    feature = study.schema[index]
    if isinstance(bounds, str) or np.ndim(bounds) != 1 or len(bounds) != 2:
        raise InputError(f"The bounds of {feature.name} must be a pair (lowest, highest); got {bounds!r}.")
    low = -np.inf if bounds[0] is None else _encode_bound(feature, bounds[0])
    high = np.inf if bounds[1] is None else _encode_bound(feature, bounds[1])
    if low > high:
        raise InputError(f"The lower bound of {feature.name}, {bounds[0]}, lies above its upper one, {bounds[1]}.")
    statistics = get_feature_statistics(study)
    reference_min, reference_max = statistics.minimum[index], statistics.maximum[index]
    if low > reference_max or high < reference_min:
        range_text = feature.format_range(reference_min, reference_max)
        raise InputError(f"The bounds of {feature.name} lie outside its range in the reference, {range_text}.")
    low = max(low, reference_min)
    high = min(high, reference_max)
    if feature.discrete_values:
        codes_in_range = [code for code in feature.discrete_values if low <= code <= high]
        return min(codes_in_range, default=np.inf), max(codes_in_range, default=-np.inf)
    return (np.ceil(low), np.floor(high)) if feature.is_integer else (low, high)


def _encode_bound(feature: Feature, value: object) -> float:
    if feature.date_encoder is None:
        return float(value) if isinstance(value, float) and np.isinf(value) else parse_number(str(value), feature.name)
    (encoded,) = feature.date_encoder.encode(pd.Series([value], dtype=object))
    if np.isnan(encoded):
        raise InputError(f"{feature.name} holds dates, but {value!r} is not a date. Write it like 2024-03-31.")
    return float(encoded)


def _parse_bounds(study: Study, text: str) -> dict[str, Sequence[Any]]:
    """Convert a condition such as "age >= 30 and job in (a, b)" to the mapping form of `bounds`."""
    bounds: dict[str, Any] = {}
    features = [*study.schema, *(group.feature for group in study.feature_map.groups)]
    features_by_name = {feature.title: feature for feature in features}
    features_by_name |= {feature.name: feature for feature in features}
    for comparison in _flatten_conjunction(parse_query(text)) if text.strip() else ():
        feature = list(features_by_name.values())[find_name_index(comparison.name, features_by_name, "feature")]
        if feature.levels is not None and comparison.operator == "in" and feature.name not in bounds:
            bounds[feature.name] = comparison.values
        elif feature.levels is None and comparison.operator in (">=", "<="):
            pair = bounds.setdefault(feature.name, [None, None])
            side = int(comparison.operator == "<=")
            if pair[side] is not None:
                raise InputError(f"The bounds have more than one {comparison.operator} for {feature.name}.")
            pair[side] = comparison.values[0]
        else:
            raise InputError(BOUNDS_SYNTAX_MESSAGE)
    return bounds


def _flatten_conjunction(query: Query) -> list[Predicate]:
    if not isinstance(query, BooleanExpression):
        return [query]
    if query.operator != "and":
        raise InputError(BOUNDS_SYNTAX_MESSAGE)
    return [comparison for operand in query.operands for comparison in _flatten_conjunction(operand)]
