"""Detect sentinel values, such as 9.97e36 for "not measured", which would dominate a linear model's fit."""

from dataclasses import dataclass

import numpy as np

from explainers.core.formatting import format_number, join_with_and

MIN_SENTINEL_DISTANCE = 1000  # In ranges of the other values.
MAX_SENTINEL_COUNT = 5  # More distinct extreme values are a long tail, not sentinels.


@dataclass(frozen=True)
class SentinelValues:
    """The sentinel `values` of the feature with this `title`. Its regular values lie between `low` and `high`."""

    title: str
    values: tuple[float, ...]
    low: float
    high: float

    def replace_with_nan(self, values: np.ndarray) -> np.ndarray:
        return np.where((values < self.low) | (values > self.high), np.nan, values)

    def __repr__(self) -> str:
        """Return the released format, which must not change: the model hash in reports is computed from it."""
        return f"Fill(title={self.title!r}, values={self.values!r}, low={self.low!r}, high={self.high!r})"

    def __str__(self) -> str:
        return f"{join_with_and([format_number(value) for value in self.values])} in {self.title}"


def find_sentinel_values(
    values: np.ndarray, title: str, min_distance: float = MIN_SENTINEL_DISTANCE
) -> SentinelValues | None:
    """Return the sentinels among `values`, or None. `title` names the column in messages.

    Sentinels are at most `MAX_SENTINEL_COUNT` distinct values, in fewer than half of the rows, that lie more than
    `min_distance` × the range of the other values outside that range.
    """
    non_missing = values[~np.isnan(values)]
    if len(non_missing) == 0:
        return None
    distinct = np.unique(non_missing)
    # Only the values at either end can be sentinels or determine the range.
    distinct = np.union1d(distinct[: MAX_SENTINEL_COUNT + 1], distinct[-MAX_SENTINEL_COUNT - 1 :])
    median = np.quantile(non_missing, 0.5, method="lower")
    with np.errstate(over="ignore"):
        by_distance = distinct[np.argsort(np.abs(distinct - median), kind="stable")]
        for regular_count in range(max(len(distinct) - MAX_SENTINEL_COUNT, 2), len(distinct)):
            regular = by_distance[:regular_count]
            candidates = np.sort(by_distance[regular_count:])
            margin = min_distance * np.ptp(regular)
            low, high = float(regular.min() - margin), float(regular.max() + margin)
            sentinels = SentinelValues(title, tuple(candidates.tolist()), low, high)
            if np.isnan(sentinels.replace_with_nan(candidates)).all() and np.isin(non_missing, candidates).mean() < 0.5:
                return sentinels
    return None
