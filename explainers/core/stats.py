"""Statistics with frequency weights, in which a weight is a number of rows, and seeded sampling."""

import numpy as np


def compute_weighted_quantiles(
    values: np.ndarray, weights: np.ndarray, probabilities: np.ndarray | list[float]
) -> np.ndarray:
    """Return the quantiles at `probabilities` of the sorted `values`, each repeated `weights` times.

    The interpolation is type 7 of R's `quantile`, which is also NumPy's default.
    """
    cumulative_weights = np.cumsum(weights)
    rank = np.asarray(probabilities) * (cumulative_weights[-1] - 1)
    lower_rank = np.floor(rank)
    last_index = len(values) - 1
    low = values[np.minimum(np.searchsorted(cumulative_weights, lower_rank, "right"), last_index)]
    high = values[np.minimum(np.searchsorted(cumulative_weights, lower_rank + 1, "right"), last_index)]
    return low + (rank - lower_rank) * (high - low)


def compute_mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mean and the sample standard deviation of `values`, each repeated `weights` times."""
    mean = float(np.average(values, weights=weights))
    variance = np.sum(weights * (values - mean) ** 2) / max(weights.sum() - 1, 1)
    return mean, float(np.sqrt(variance))


def compute_r_squared(actual: np.ndarray, fitted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return 1 − mean squared residual / variance of `actual`, or NaN if `actual` is constant."""
    if np.ptp(actual) == 0:
        return float("nan")
    total_variance = np.average((actual - np.average(actual, weights=weights)) ** 2, weights=weights)
    return float(1 - np.average((actual - fitted) ** 2, weights=weights) / total_variance)


def compute_softmax(log_odds: np.ndarray) -> np.ndarray:
    """Convert `log_odds` of shape (row_count, class_count) to probabilities."""
    from scipy import special

    return special.softmax(log_odds, axis=1)


def sample_indices(item_count: int, max_count: int, seed: int = 0) -> np.ndarray:
    """Return at most `max_count` sorted indices from `range(item_count)`, sampled without replacement."""
    if item_count <= max_count:
        return np.arange(item_count)
    return np.sort(np.random.default_rng(seed).choice(item_count, max_count, replace=False))


def make_strided_slice(item_count: int, min_count: int) -> slice:
    """Return a slice that selects at least `min_count` and fewer than twice as many evenly spaced items.

    It selects all items if `item_count` is less than `min_count`.
    """
    return slice(None, None, max(item_count // min_count, 1))


def sample_weighted_indices(weights: np.ndarray, sample_size: int, seed: int = 0) -> np.ndarray:
    """Return `sample_size` indices, sampled with replacement in proportion to `weights`."""
    return np.random.default_rng(seed).choice(len(weights), sample_size, p=weights / weights.sum())
