"""The distribution of one feature's encoded values: range, grid, level frequencies and histogram."""

from dataclasses import dataclass

import numpy as np

from explainers.core.schema import MAX_DISPLAYED_LEVEL_COUNT, Feature

BIN_COUNT = 36
MAX_INTEGER_BIN_COUNT = 40
MAX_RANKED_LEVEL_COUNT = 3000


def get_value_range(feature: Feature, values: np.ndarray) -> tuple[float, float]:
    """Return the minimum and the maximum of `values` or, for a category, its first and last level code."""
    if feature.levels is not None:
        return 0.0, len(feature.levels) - 1.0
    non_missing = values[~np.isnan(values)]
    return (float(non_missing.min()), float(non_missing.max())) if len(non_missing) else (0.0, 0.0)


def make_value_grid(feature: Feature, values: np.ndarray, point_count: int) -> np.ndarray:
    """Return `point_count` evenly spaced numbers over the range of `values`, or all level codes of a category.

    For a category with many levels, return the most frequent ones and the level of the last value.
    """
    if feature.has_many_levels:
        last = values[-1:]
        return np.union1d(rank_levels_by_count(feature, values)[: point_count - 1], last[~np.isnan(last)])
    low, high = get_value_range(feature, values)
    if feature.levels is not None:
        return np.arange(high + 1)
    return np.linspace(low, high, point_count)


def rank_levels_by_count(feature: Feature, values: np.ndarray) -> list[int]:
    """Return up to `MAX_RANKED_LEVEL_COUNT` level codes, by descending frequency in `values`."""
    codes = values[~np.isnan(values)].astype(int)
    counts = np.bincount(codes, minlength=len(feature.levels or ()))
    return np.argsort(-counts, kind="stable")[:MAX_RANKED_LEVEL_COUNT].tolist()


@dataclass(frozen=True, eq=False)
class Histogram:
    """The fraction of the total weight in each bin. `fractions` and `missing_fraction` sum to 1."""

    centres: np.ndarray
    width: float
    fractions: np.ndarray
    missing_fraction: float


def compute_histogram(
    feature: Feature, values: np.ndarray, low: float, high: float, weights: np.ndarray | None = None
) -> Histogram:
    """Return the weighted histogram of `values` from `low` to `high`.

    Each level or integer has a separate bin, up to `MAX_DISPLAYED_LEVEL_COUNT` or `MAX_INTEGER_BIN_COUNT` of them.
    """
    if feature.has_many_levels:
        bin_width = np.ceil((high - low + 1) / MAX_DISPLAYED_LEVEL_COUNT)
        edges = np.arange(low - 0.5, high + bin_width, bin_width)
    elif feature.levels is not None or (feature.is_integer and high - low < MAX_INTEGER_BIN_COUNT):
        edges = np.arange(np.floor(low) - 0.5, high + 1)
    else:
        edges = np.linspace(low, high if high > low else low + 1, BIN_COUNT + 1)
    if weights is None:
        weights = np.ones(len(values))
    missing_mask = np.isnan(values)
    bin_weights, _ = np.histogram(values[~missing_mask], edges, weights=weights[~missing_mask])
    total = weights.sum() or 1
    centres = (edges[1:] + edges[:-1]) / 2
    missing_fraction = float(weights[missing_mask].sum() / total)
    return Histogram(centres, float(edges[1] - edges[0]), bin_weights / total, missing_fraction)
