"""Align two signatures at the lag that maximizes their cross-correlation."""

from dataclasses import dataclass

import numpy as np

from explainers.bullets.scans.gaps import discount_correlation
from explainers.core.cached_property import locked_cached_property
from explainers.runtime.jit import compile_kernel

MIN_OVERLAP_FRACTION = 0.75  # Relative to the length of the shorter signature.
MIN_SUM_OF_SQUARES = 1e-12  # µm². Below this, values count as constant and have no correlation.


@compile_kernel(fastmath={"reassoc", "contract"})
def cross_correlate(template: np.ndarray, signal: np.ndarray, min_overlap: int) -> np.ndarray:
    """Return Pearson's r of the 1-D arrays `template` and `signal` at each offset with `min_overlap` shared samples.

    Entry k correlates template[i] with signal[i + k + min_overlap - len(template)] over all valid i:
    r = (Σab - Σa Σb / n) / √((Σa² - (Σa)² / n) (Σb² - (Σb)² / n)). It is -1 where either part is constant. This is the
    cross-correlation of Hare, Hofmann and Carriquiry (2017).
    """
    coefficients = np.full(max(len(template) + len(signal) - 2 * min_overlap + 1, 0), -1.0)
    template_sums, template_squares = _compute_prefix_sums(template)
    signal_sums, signal_squares = _compute_prefix_sums(signal)
    for k in range(len(coefficients)):
        offset = k + min_overlap - len(template)
        start = max(-offset, 0)
        end = min(len(template), len(signal) - offset)
        pair_count = end - start
        first = template[start:end]
        second = signal[start + offset : end + offset]
        product_sum = 0.0
        for i in range(pair_count):
            product_sum += first[i] * second[i]
        first_sum = template_sums[end] - template_sums[start]
        second_sum = signal_sums[end + offset] - signal_sums[start + offset]
        first_variation = template_squares[end] - template_squares[start] - first_sum**2 / pair_count
        second_variation = signal_squares[end + offset] - signal_squares[start + offset] - second_sum**2 / pair_count
        if min(first_variation, second_variation) > MIN_SUM_OF_SQUARES:
            covariation = product_sum - first_sum * second_sum / pair_count
            coefficients[k] = covariation / np.sqrt(first_variation * second_variation)
    return coefficients


@compile_kernel()
def _compute_prefix_sums(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the prefix sums of `values` and of their squares. Entry i is the sum over `values[:i]`."""
    sums = np.zeros(len(values) + 1)
    squares = np.zeros(len(values) + 1)
    for i in range(len(values)):
        sums[i + 1] = sums[i] + values[i]
        squares[i + 1] = squares[i] + values[i] ** 2
    return sums, squares


@compile_kernel(fastmath={"reassoc", "contract"})
def _cross_correlate_masked(
    shorter: np.ndarray, longer: np.ndarray, shorter_mask: np.ndarray, longer_mask: np.ndarray, min_overlap: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Pearson's r over the pairs that are measured in both signatures, and their fraction of the overlap.

    A mask is 1.0 at a measured sample and 0.0 in a gap, where the signature must be 0. Both results are indexed like
    those of `cross_correlate`.
    """
    coefficients = np.full(len(shorter) + len(longer) - 2 * min_overlap + 1, -1.0)
    fractions = np.ones(len(coefficients))
    for k in range(len(coefficients)):
        offset = k + min_overlap - len(shorter)
        start = max(-offset, 0)
        end = min(len(shorter), len(longer) - offset)
        a, a_mask = shorter[start:end], shorter_mask[start:end]
        b, b_mask = longer[start + offset : end + offset], longer_mask[start + offset : end + offset]
        n = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0
        for i in range(end - start):
            n += a_mask[i] * b_mask[i]
            sum_a += a[i] * b_mask[i]
            sum_b += b[i] * a_mask[i]
            sum_aa += a[i] * a[i] * b_mask[i]
            sum_bb += b[i] * b[i] * a_mask[i]
            sum_ab += a[i] * b[i]
        if n > 1:
            variation_a = sum_aa - sum_a**2 / n
            variation_b = sum_bb - sum_b**2 / n
            if min(variation_a, variation_b) > MIN_SUM_OF_SQUARES:
                coefficients[k] = (sum_ab - sum_a * sum_b / n) / np.sqrt(variation_a * variation_b)
                fractions[k] = n / (end - start)
    return coefficients, fractions


@dataclass(frozen=True, eq=False)
class Alignment:
    """Two signatures on a common sample axis, the frame, on which they begin at `first_start` and `second_start`.

    At `lag` k, sample i of the shorter signature is paired with sample i - k of the other, and `ccf` is their
    correlation. A signature is NaN inside its gaps, and such samples are excluded from every measurement.
    """

    first: np.ndarray
    second: np.ndarray
    first_start: int
    second_start: int
    lag: int
    ccf: float

    @property
    def length(self) -> int:
        """The number of samples in the frame."""
        return max(self.first_start + len(self.first), self.second_start + len(self.second))

    @property
    def overlap(self) -> range:
        """The frame indices that both signatures cover."""
        end = min(self.first_start + len(self.first), self.second_start + len(self.second))
        return range(max(self.first_start, self.second_start), end)

    def get_overlapping_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of both signatures within `overlap`."""
        overlap = self.overlap
        first = self.first[overlap.start - self.first_start : overlap.stop - self.first_start]
        second = self.second[overlap.start - self.second_start : overlap.stop - self.second_start]
        return first, second

    @locked_cached_property
    def gap_mask(self) -> np.ndarray:
        """By sample of the frame, whether either signature has a gap there."""
        mask = np.zeros(self.length, bool)
        for values, start in ((self.first, self.first_start), (self.second, self.second_start)):
            mask[start : start + len(values)] |= np.isnan(values)
        return mask

    @locked_cached_property
    def shared_mask(self) -> np.ndarray:
        """By sample of the overlap, whether it is measured in both signatures."""
        return ~self.gap_mask[self.overlap.start : self.overlap.stop]

    @property
    def shared_fraction(self) -> float:
        """The fraction of the overlap that is measured in both, capped at each signature's own measured fraction."""
        return min(float(self.shared_mask.mean()), _get_min_measured_fraction(self.first, self.second))


def _get_min_measured_fraction(*signatures: np.ndarray) -> float:
    """Return the lowest non-NaN fraction among `signatures`. Gaps outside the overlap count too."""
    return min(float(np.isfinite(values).mean()) for values in signatures)


def align_signatures(first: np.ndarray, second: np.ndarray) -> Alignment:
    """Align the signature values `first` and `second`, which have equal spacing and are NaN inside gaps."""
    is_first_shorter = len(first) < len(second)
    shorter, longer = (first, second) if is_first_shorter else (second, first)
    min_overlap = round(MIN_OVERLAP_FRACTION * len(shorter))
    if np.isnan(first.sum() + second.sum()):
        masks = (np.isfinite(values).astype(float) for values in (shorter, longer))
        zero_filled = np.nan_to_num(shorter), np.nan_to_num(longer)
        coefficients, fractions = _cross_correlate_masked(*zero_filled, *masks, min_overlap)
        measured_fractions = np.minimum(fractions, _get_min_measured_fraction(first, second))
        ccf_by_offset = discount_correlation(coefficients, measured_fractions)
        # Ranking by significance finds the true lag even where the gaps leave little overlap there.
        significance = discount_correlation(coefficients, np.sqrt(fractions))
    else:
        ccf_by_offset = significance = cross_correlate(shorter, longer, min_overlap)
    index = int(significance[::-1].argmax())
    lag = index + min_overlap - len(longer)
    first_lag = lag if is_first_shorter else -lag  # The start of `second` minus the start of `first`.
    return Alignment(first, second, max(-first_lag, 0), max(first_lag, 0), lag, float(ccf_by_offset[-1 - index]))
