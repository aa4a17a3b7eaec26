"""The marginal distribution, statistics and bins of each feature in the weighted reference, cached per study."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from explainers.core.errors import InputError
from explainers.core.stats import compute_mean_and_sd, compute_weighted_quantiles, sample_indices
from explainers.methods.lime.bins import Bins, WeightedValueCounts, make_bins, make_value_bins
from explainers.methods.lime.settings import DEFAULT_BIN_COUNT
from explainers.runtime.progress import report
from explainers.studies.indicators.collapsed import expand_study
from explainers.studies.scoring import predict_encoded
from explainers.studies.study import Study

MAX_ROW_COUNT = 100_000
KDE_CUTOFF = 4  # The kernel is truncated at this many bandwidths.
KDE_CELLS_PER_BANDWIDTH = 8
MIN_KDE_CELL_COUNT = 512
MAX_KDE_CELL_COUNT = 1 << 18


@dataclass(frozen=True)
class FeatureStatistics:
    """Statistics of the weighted reference, each of shape (feature_count,).

    The `value_range` of a category is 1, so that any two levels are at Gower distance 1.
    """

    mean: np.ndarray
    sd: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    value_range: np.ndarray
    missing_fraction: np.ndarray


@dataclass(frozen=True)
class EmpiricalDistribution:
    """A feature's sorted distinct `values`, with NaN last if any value is missing.

    Value i occupies the probabilities from `cumulative[i]` to `cumulative[i + 1]`, which run from 0 to 1.
    """

    values: np.ndarray
    cumulative: np.ndarray

    @classmethod
    def from_counts(cls, counts: WeightedValueCounts) -> "EmpiricalDistribution":
        values = np.append(counts.values, np.nan) if counts.missing_weight else counts.values
        cumulative = np.cumsum(np.append(counts.weights, counts.missing_weight)[: len(values)])
        return cls(values, np.append(0, cumulative / cumulative[-1]))

    @property
    def extremes(self) -> tuple[float, float]:
        """The minimum and the maximum, ignoring missing values."""
        return self.values[0], np.fmax.reduce(self.values[-2:])

    def get_quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the value that occupies each of `probabilities`, without interpolation."""
        return self.values[np.searchsorted(self.cumulative[1:-1], probabilities, "right")]


def get_distributions(study: Study) -> list[EmpiricalDistribution]:
    """Return each feature's distribution in the sample of the weighted reference that `get_value_counts` uses."""

    def compute() -> list[EmpiricalDistribution]:
        return [EmpiricalDistribution.from_counts(get_value_counts(study, j)) for j in range(len(study.schema))]

    return study.cached("distributions", compute=compute)


def get_value_counts(study: Study, feature_index: int, outcome: np.ndarray | None = None) -> WeightedValueCounts:
    """Return one feature's value counts in a sample of the reference. `get_binning_outcome` gives `outcome`."""

    def compute() -> WeightedValueCounts:
        row_indices = sample_indices(len(study.weights), MAX_ROW_COUNT)
        column = study.reference_rows[row_indices, feature_index]
        return WeightedValueCounts.from_column(column, study.weights[row_indices], outcome)

    return study.cached("value counts", feature_index, compute=compute) if outcome is None else compute()


def get_feature_statistics(study: Study) -> FeatureStatistics:
    """Return each feature's statistics in the sample of the weighted reference that `get_value_counts` uses."""

    def compute() -> FeatureStatistics:
        by_feature = [_compute_statistics(study, j) for j in range(len(study.schema))]
        return FeatureStatistics(*(np.array(values, float) for values in zip(*by_feature)))

    return study.cached("feature statistics", compute=compute)


def _compute_statistics(study: Study, feature_index: int) -> tuple[float, ...]:
    """Return one feature's statistics, in the order of the fields of `FeatureStatistics`."""
    counts = get_value_counts(study, feature_index)
    if not len(counts.values):
        return 0, 0, 0, 0, 0, 1
    minimum, maximum = counts.values[[0, -1]]
    mean, sd = compute_mean_and_sd(counts.values, counts.weights) if maximum > minimum else (minimum, 0)
    value_range = maximum - minimum if study.schema[feature_index].levels is None else 1
    missing_fraction = counts.missing_weight / (counts.missing_weight + counts.weights.sum())
    return mean, sd, minimum, maximum, value_range, missing_fraction


def get_binning_outcome(study: Study, sampling: str) -> np.ndarray | None:
    """Return the regression target of tree bins for the rows of `get_value_counts`; None for other `sampling`.

    It is the model's scores for "tree-score", and the labels (one-hot for classes) for "tree-label".
    """
    row_indices = sample_indices(len(study.weights), MAX_ROW_COUNT)
    if sampling == "tree-score":
        return predict_encoded(study, study.reference_rows[row_indices])
    if sampling != "tree-label":
        return None
    codes = study.target_codes[row_indices, None]
    if np.isnan(codes).any():
        raise InputError("tree-label bins need a label for every reference row. Give the target, or use tree-score.")
    return (codes == np.arange(len(study.classes))).astype(float) if study.classes else codes


def resolve_bin_counts(study: Study, bins: int | Mapping[str, int]) -> list[int]:
    """Return one bin count per feature from `bins`, which is a single count or a mapping by feature name."""
    if isinstance(bins, int):
        return [bins] * len(study.schema)
    count_by_feature = {expand_study(study).feature_map.resolve_name(name)[0]: count for name, count in bins.items()}
    return [count_by_feature.get(j, DEFAULT_BIN_COUNT) for j in range(len(study.schema))]


def get_bins_by_count(study: Study, sampling: str, bin_counts: list[int]) -> list[Bins]:
    """Return each feature's bins by the rule `sampling`, with about as many as its entry in `bin_counts`."""

    def compute() -> list[Bins]:
        outcome = get_binning_outcome(study, sampling)
        bins = []
        for j, feature in enumerate(study.schema):
            report("Cutting bins", j / len(bin_counts))
            bins.append(make_bins(feature, get_value_counts(study, j, outcome), sampling, bin_counts[j]))
        return bins

    return study.cached("bins", sampling, bin_counts, compute=compute)


def get_discrete_bins(study: Study) -> list[Bins | None]:
    """Return the bins for unbinned sampling: one per value for categories and two-valued features, else None."""

    def make_feature_bins(j: int) -> Bins | None:
        counts = get_value_counts(study, j)
        feature = study.schema[j]
        return make_value_bins(feature, counts) if feature.levels is not None or len(counts.values) <= 2 else None

    return study.cached("discrete bins", compute=lambda: [make_feature_bins(j) for j in range(len(study.schema))])


def compute_kde_quantiles(counts: WeightedValueCounts, probabilities: np.ndarray) -> np.ndarray:
    """Return the quantiles at `probabilities` of a Gaussian kernel density estimate, evaluated on a grid."""
    bandwidth = _compute_bandwidth(counts)
    cutoff = KDE_CUTOFF * bandwidth
    start = counts.values[0] - cutoff
    stop = counts.values[-1] + cutoff
    ideal_cell_count = KDE_CELLS_PER_BANDWIDTH * (stop - start) / bandwidth
    cell_count = int(np.clip(ideal_cell_count, MIN_KDE_CELL_COUNT, MAX_KDE_CELL_COUNT))
    mass, grid = np.histogram(counts.values, cell_count, (start, stop), weights=counts.weights)
    cell_width = grid[1] - grid[0]
    cutoff_cell_count = int(cutoff / cell_width)
    offsets = np.arange(-cutoff_cell_count, cutoff_cell_count + 1) * cell_width / bandwidth
    density = np.convolve(mass, np.exp(-(offsets**2) / 2), "same")
    cumulative = np.r_[0, np.cumsum(density)]
    return np.interp(probabilities, cumulative / cumulative[-1], grid)


def _compute_bandwidth(counts: WeightedValueCounts) -> float:
    """Return the bandwidth by Silverman's rule of thumb, as R's `bw.nrd0` computes it."""
    _, sd = compute_mean_and_sd(counts.values, counts.weights)
    lower_quartile, upper_quartile = compute_weighted_quantiles(counts.values, counts.weights, [0.25, 0.75])
    spread = min(sd, (upper_quartile - lower_quartile) / 1.34) or sd
    return 0.9 * spread * counts.weights.sum() ** -0.2
