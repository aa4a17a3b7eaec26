"""Encode LIME's samples relative to a case, weight them by proximity, and reduce them to weighted moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from explainers.methods.lime.bins import Bins
from explainers.methods.lime.marginals import FeatureStatistics
from explainers.methods.lime.sampling import LimeSamples
from explainers.methods.lime.settings import LimeSettings
from explainers.runtime.jit import compile_kernel

NO_DISTANCE, GOWER, EUCLIDEAN, MANHATTAN = range(4)
VALUE, LOWER, UPPER, CENTRE = range(4)  # The second axis of `CaseEncoding.table`.
BLOCK_SIZE = 512  # Samples per block.
FASTMATH_FLAGS = {"reassoc", "contract", "nsz"}


class ProximityKernel(NamedTuple):
    """The function from a sample's distance to its weight. The arrays have shape (feature_count,)."""

    distance: int
    parameter: float  # The exponent for the Gower distance, and otherwise the kernel width.
    inverse_sd: np.ndarray
    inverse_range: np.ndarray

    @classmethod
    def from_settings(cls, settings: LimeSettings, statistics: FeatureStatistics) -> "ProximityKernel":
        distance_name = settings.distance if "distance" in settings.get_effective_fields() else None
        distance = {None: NO_DISTANCE, "gower": GOWER, "euclidean": EUCLIDEAN, "manhattan": MANHATTAN}[distance_name]
        width = settings.get_kernel_width(len(statistics.sd))
        parameter = (settings.gower_power or 1.0) if distance == GOWER else width
        return cls(distance, parameter, _invert_scales(statistics.sd), _invert_scales(statistics.value_range))


class WeightedMoments(NamedTuple):
    """By case: the moments of the encoded columns followed by the score, and Kish's sample size (Σw)² / Σw²."""

    mean: np.ndarray
    covariance: np.ndarray
    effective_sample_counts: np.ndarray


def _invert_scales(scales: np.ndarray) -> np.ndarray:
    """Return 1 / `scales`, with 0 for a constant feature."""
    return np.divide(1, scales, out=np.zeros(len(scales)), where=scales > 0)


@dataclass(frozen=True)
class CaseEncoding:
    """How samples become the surrogate's columns. `table` has shape (case_count, 4, feature_count).

    Its second axis is the case's VALUE, the LOWER and UPPER edge of its bin, and the CENTRE. If the case's value is
    missing, the column indicates missing samples. If the feature is binned, it indicates samples in (lower, upper].
    Otherwise the edges are NaN, and the column is (sample − centre) in standard deviations.
    """

    table: np.ndarray

    @classmethod
    def from_rows(cls, rows: np.ndarray, bins: Sequence[Bins | None], centre: np.ndarray) -> "CaseEncoding":
        table = np.full((len(rows), 4, rows.shape[1]), np.nan)
        table[:, VALUE] = rows
        table[:, CENTRE] = centre
        for j, feature_bins in enumerate(bins):
            if feature_bins is not None:
                table[:, LOWER, j], table[:, UPPER, j] = feature_bins.get_bounds(rows[:, j])
        return cls(table)

    @property
    def continuous_mask(self) -> np.ndarray:
        """Shape (case_count, feature_count): whether a column is a standardized value, not an indicator."""
        return np.isnan(self.table[:, LOWER]) & ~np.isnan(self.table[:, VALUE])

    def encode_cases(self, kernel: ProximityKernel) -> np.ndarray:
        """Return the columns of the cases themselves, with shape (case_count, feature_count)."""
        return np.where(self.continuous_mask, (self.table[:, VALUE] - self.table[:, CENTRE]) * kernel.inverse_sd, 1.0)


@compile_kernel(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _encode_block(
    values: np.ndarray,
    prior_weights: np.ndarray,
    start: int,
    count: int,
    encoding: np.ndarray,
    kernel: ProximityKernel,
    columns: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write the encoded `columns` and the `weights` of `count` samples from index `start`, for one case.

    `values` has shape (feature_count, sample_count), `prior_weights` (sample_count,) and `encoding` (4, feature_count).
    The first `count` entries of `weights` and of each row of `columns` are written. A weight is the prior weight ×
    max(1 − dᵖ, 0) for the mean Gower distance d, or × exp(−d² / (2·width²)) for the Euclidean or Manhattan distance d
    between encoded columns. For NO_DISTANCE it is the prior weight. `weights` is also the buffer in which the distances
    are summed. See Ribeiro et al. (2016), "Why Should I Trust You?".
    """
    distance, parameter, inverse_sd, inverse_range = kernel
    feature_count = len(values)
    for s in range(count):
        weights[s] = 0.0
    for j in range(feature_count):
        case_value = encoding[VALUE, j]
        lower = encoding[LOWER, j]
        upper = encoding[UPPER, j]
        centre = encoding[CENTRE, j]
        x = values[j, start : start + count]
        column = columns[j]
        scale = inverse_sd[j]
        case_column = 1.0
        if case_value != case_value:  # The case's value is NaN.
            for s in range(count):
                column[s] = x[s] != x[s]
        elif lower == lower:  # The feature is binned.
            for s in range(count):
                column[s] = (x[s] > lower) & (x[s] <= upper)
        else:
            case_column = (case_value - centre) * scale
            for s in range(count):
                column[s] = (x[s] - centre) * scale if x[s] == x[s] else 0.0
        if distance == GOWER and case_value == case_value:
            scale = inverse_range[j]
            for s in range(count):
                difference = abs(x[s] - case_value) * scale
                weights[s] += difference if difference < 1.0 else 1.0
        elif distance == EUCLIDEAN:
            for s in range(count):
                weights[s] += (column[s] - case_column) ** 2
        elif distance != NO_DISTANCE:
            for s in range(count):
                weights[s] += abs(column[s] - case_column)
    block_prior = prior_weights[start : start + count]
    per_feature = 1 / feature_count
    rate = -0.5 / parameter**2
    if distance == GOWER and parameter == 1:
        for s in range(count):
            weights[s] = block_prior[s] * max(1 - weights[s] * per_feature, 0.0)
    elif distance == GOWER:
        for s in range(count):
            weights[s] = block_prior[s] * max(1 - (weights[s] * per_feature) ** parameter, 0.0)
    else:
        for s in range(count):
            weights[s] = block_prior[s] * np.exp(
                rate * (weights[s] * weights[s] if distance == MANHATTAN else weights[s])
            )


@compile_kernel(fastmath=FASTMATH_FLAGS, error_model="numpy")
def _accumulate_moments(
    values: np.ndarray,
    prior_weights: np.ndarray,
    scores: np.ndarray,
    encodings: np.ndarray,
    kernel: ProximityKernel,
    sums: np.ndarray,
    squared_weight_sums: np.ndarray,
) -> None:
    """Add Σ w·a·b over the samples to the lower triangle of `sums`, and Σ w² to `squared_weight_sums`, by case.

    a and b range over the encoded columns, the score and the constant 1. `values` has shape (feature_count,
    sample_count), `prior_weights` and `scores` (sample_count,), and `encodings` (case_count, 4, feature_count). `sums`
    has shape (case_count, feature_count + 2, feature_count + 5); the padding lets the loop write four sums at a time,
    so entries above the diagonal are incomplete. `squared_weight_sums` has shape (case_count,).
    """
    feature_count = len(values)
    columns = np.zeros((feature_count + 5, BLOCK_SIZE))
    weights = np.zeros(BLOCK_SIZE)
    weighted = np.zeros(BLOCK_SIZE)
    for start in range(0, len(scores), BLOCK_SIZE):
        count = min(BLOCK_SIZE, len(scores) - start)
        for s in range(count):
            columns[feature_count, s] = scores[start + s]
            columns[feature_count + 1, s] = 1.0
        for case in range(len(encodings)):
            _encode_block(values, prior_weights, start, count, encodings[case], kernel, columns, weights)
            squared_weight_sum = 0.0
            for s in range(count):
                squared_weight_sum += weights[s] * weights[s]
            squared_weight_sums[case] += squared_weight_sum
            for a in range(feature_count + 2):
                for s in range(count):
                    weighted[s] = weights[s] * columns[a, s]
                for b in range(0, a + 1, 4):
                    s0 = s1 = s2 = s3 = 0.0
                    for s in range(count):
                        s0 += weighted[s] * columns[b, s]
                        s1 += weighted[s] * columns[b + 1, s]
                        s2 += weighted[s] * columns[b + 2, s]
                        s3 += weighted[s] * columns[b + 3, s]
                    sums[case, a, b] += s0
                    sums[case, a, b + 1] += s1
                    sums[case, a, b + 2] += s2
                    sums[case, a, b + 3] += s3


def encode_samples(
    samples: LimeSamples, encoding: np.ndarray, kernel: ProximityKernel
) -> tuple[np.ndarray, np.ndarray]:
    """Return the encoded columns (feature_count, sample_count) and the sample weights for one case's `encoding`."""
    columns = np.empty(samples.values.shape)
    weights = np.empty(len(samples.prior_weights))
    encoding = np.ascontiguousarray(encoding)
    _encode_block(samples.values, samples.prior_weights, 0, len(weights), encoding, kernel, columns, weights)
    return columns, weights


def compute_weighted_moments(samples: LimeSamples, encodings: np.ndarray, kernel: ProximityKernel) -> WeightedMoments:
    """Return the weighted moments of `samples` for each case in `encodings`, a `CaseEncoding.table`.

    A column whose variance is only rounding error, or that has no weight, gets covariances of exactly 0.
    """
    scores = samples.scores
    size = len(samples.values) + 2  # The columns, the score and the constant 1.
    sums = np.zeros((len(encodings), size, size + 3))  # Padded, because the kernel writes four sums at a time.
    shift = scores[0]
    scores_vary = np.ptp(scores) > 1e-13 * abs(shift)
    shifted_scores = scores - shift if scores_vary else np.zeros_like(scores)
    square_sums = np.zeros(len(encodings))
    encodings = np.ascontiguousarray(encodings)
    _accumulate_moments(samples.values, samples.prior_weights, shifted_scores, encodings, kernel, sums, square_sums)
    sums = np.tril(sums[:, :, :size])
    sums += np.tril(sums, -1).transpose(0, 2, 1)
    total_weight = sums[:, -1:, -1:]
    with np.errstate(invalid="ignore"):
        raw_moments = sums / total_weight
    mean = raw_moments[:, -1, :-1]
    covariance = raw_moments[:, :-1, :-1] - mean[:, :, None] * mean[:, None, :]
    varying_mask = np.einsum("cii->ci", covariance) > 1e-11 * np.einsum("cii->ci", raw_moments)[:, :-1]
    mean[:, -1] += shift
    sample_counts = np.zeros(len(encodings))  # Stays 0 where the squared weights underflow.
    np.divide(total_weight[:, 0, 0] ** 2, square_sums, out=sample_counts, where=square_sums > 0)
    if scores_vary and kernel.distance != NO_DISTANCE:
        # If no column varies, all weighted samples are a single point to the surrogate.
        sample_counts[~varying_mask[:, :-1].any(axis=1)] = 1
    covariance = np.where(varying_mask[:, :, None] & varying_mask[:, None, :], covariance, 0.0)
    return WeightedMoments(mean, covariance, sample_counts)
