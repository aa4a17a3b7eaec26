"""Discretize one feature into bins (a, b], each with its fraction of the weighted reference."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from explainers.core.schema import Feature
from explainers.core.stats import compute_weighted_quantiles
from explainers.methods.lime.regression_tree import grow_regression_tree


@dataclass(frozen=True)
class Bins:
    """The bins of one feature. The last bin holds the missing values.

    `edges` are the boundaries between the other bins. `low`, `high` and `fractions` have one entry per bin: the closed
    range from which its samples are drawn, and its fraction of the reference weight.
    """

    edges: np.ndarray
    low: np.ndarray
    high: np.ndarray
    fractions: np.ndarray

    @property
    def missing_index(self) -> int:
        return len(self.fractions) - 1

    def find_indices(self, values: np.ndarray) -> np.ndarray:
        """Return the bin index of each of `values`."""
        return np.where(np.isnan(values), self.missing_index, np.searchsorted(self.edges, values))

    def get_cumulative_bounds(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cumulative fractions of the reference at the start and at the end of each value's bin."""
        cumulative = np.cumsum(self.fractions)
        cumulative /= cumulative[-1]
        indices = self.find_indices(values)
        return np.append(0, cumulative)[indices], cumulative[indices]

    def get_bounds(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper edge of each value's bin: infinite for an outer edge, NaN for a missing value."""
        indices = self.find_indices(values)
        return np.r_[-np.inf, self.edges, np.nan][indices], np.r_[self.edges, np.inf, np.nan][indices]


@dataclass(frozen=True)
class WeightedValueCounts:
    """A feature's sorted distinct `values` with their total `weights`, and the weight of its missing values.

    `outcome`, if present, is the weighted mean outcome at each value, with shape (value_count, output_count).
    """

    values: np.ndarray
    weights: np.ndarray
    missing_weight: float
    outcome: np.ndarray | None = None

    @classmethod
    def from_column(cls, column: np.ndarray, weights: np.ndarray, outcome: np.ndarray | None = None) -> Self:
        """Aggregate `column` by value. `weights` and `outcome` have one row per entry of `column`."""
        valid_mask = ~np.isnan(column) & (weights > 0)
        values, indices = np.unique(column[valid_mask], return_inverse=True)
        value_weights = np.bincount(indices, weights[valid_mask], len(values))
        if outcome is not None:
            sums = [np.bincount(indices, weights[valid_mask] * y[valid_mask], len(values)) for y in outcome.T]
            outcome = np.array(sums).T / value_weights[:, None]
        return cls(values, value_weights, float(weights[np.isnan(column)].sum()), outcome)

    @property
    def has_dominant_value(self) -> bool:
        """Whether one value has at least half of the non-missing weight."""
        return bool(2 * self.weights.max() >= self.weights.sum())


def make_value_bins(feature: Feature, counts: WeightedValueCounts) -> Bins:
    """Return one bin for each level or distinct value."""
    if feature.levels is None and len(counts.values) == 1:
        return _make_constant_bins(feature, counts)
    values = counts.values if feature.levels is None else np.arange(float(len(feature.levels)))
    values = values if len(values) else np.zeros(1)
    return _make_weighted_bins(counts, (values[1:] + values[:-1]) / 2, values, values)


def _make_constant_bins(feature: Feature, counts: WeightedValueCounts) -> Bins:
    """Return a constant feature's bin and an empty bin on each side, for cases with any other value."""
    (value,) = counts.values
    below = value - 1 if feature.is_integer else np.nextafter(value, -np.inf)
    low, high = np.array([-np.inf, value, value]), np.array([below, value, np.inf])
    return _make_weighted_bins(counts, np.array([below, value]), low, high)


def make_bins(feature: Feature, counts: WeightedValueCounts, sampling: str, bin_count: int) -> Bins:
    """Return about `bin_count` bins by the rule `sampling`; one per value for a category or few distinct values."""
    if feature.levels is not None or len(counts.values) <= bin_count:
        return make_value_bins(feature, counts)
    if counts.has_dominant_value:
        edges = _compute_edges_around_dominant(feature, counts, sampling, bin_count)
        return make_bins_from_edges(feature, counts, edges)
    return make_bins_from_edges(feature, counts, _compute_edges(counts, sampling, bin_count))


def _compute_edges_around_dominant(
    feature: Feature, counts: WeightedValueCounts, sampling: str, bin_count: int
) -> np.ndarray:
    """Return edges that isolate the dominant value, and divide the other values into `bin_count` − 1 bins."""
    values = counts.values
    dominant_index = int(counts.weights.argmax())
    other_mask = np.arange(len(values)) != dominant_index
    other_outcome = None if counts.outcome is None else counts.outcome[other_mask]
    other_counts = WeightedValueCounts(values[other_mask], counts.weights[other_mask], 0.0, other_outcome)
    other_edges = _compute_edges(other_counts, sampling, bin_count - 1)
    previous = values[max(dominant_index - 1, 0)]
    following = values[min(dominant_index + 1, len(values) - 1)]
    adjacent_mask = (other_edges >= previous) & (other_edges < following)
    just_below = values[dominant_index] - 1 if feature.is_integer else np.nextafter(values[dominant_index], -np.inf)
    return np.r_[other_edges[~adjacent_mask], just_below, values[dominant_index]]


def _compute_edges(counts: WeightedValueCounts, sampling: str, bin_count: int) -> np.ndarray:
    """Return at most `bin_count` − 1 unsorted edges: quantiles, equal steps or a regression tree's thresholds."""
    if sampling == "quantile":
        return compute_weighted_quantiles(counts.values, counts.weights, np.arange(1, bin_count) / bin_count)
    if sampling == "equal":
        return np.linspace(counts.values[0], counts.values[-1], bin_count + 1)[1:-1]
    assert counts.outcome is not None
    tree = grow_regression_tree(counts.values[None], counts.outcome, counts.weights, bin_count)
    return np.array([node.threshold for node in tree.split_nodes])


def make_bins_from_edges(feature: Feature, counts: WeightedValueCounts, edges: np.ndarray) -> Bins:
    """Return the bins between those `edges` that lie within the range of `counts`, floored for an integer feature."""
    minimum, maximum = counts.values[[0, -1]]
    edges = np.unique(np.floor(edges) if feature.is_integer else edges)
    edges = edges[(edges >= minimum) & (edges < maximum)]
    lower_bounds = edges + 1 if feature.is_integer else np.nextafter(edges, np.inf)
    return _make_weighted_bins(counts, edges, np.r_[minimum, lower_bounds], np.r_[edges, maximum])


def _make_weighted_bins(counts: WeightedValueCounts, edges: np.ndarray, low: np.ndarray, high: np.ndarray) -> Bins:
    """Append the missing-value bin to the bins given by `edges`, `low` and `high`, and compute all fractions."""
    value_weights = np.bincount(np.searchsorted(edges, counts.values), counts.weights, len(low))
    bin_weights = np.r_[value_weights, counts.missing_weight]
    return Bins(edges, np.r_[low, np.nan], np.r_[high, np.nan], bin_weights / bin_weights.sum())
