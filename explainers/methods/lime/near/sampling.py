"""Draw and score the near neighbours of a block of cases.

A near neighbour is a copy of a case in which each feature is independently either unchanged, or replaced by a reference
value from outside the case's bin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from explainers.methods.lime.bins import Bins
from explainers.methods.lime.marginals import EmpiricalDistribution, get_distributions
from explainers.methods.lime.sampling import MAX_SAMPLE_CELL_COUNT, draw_uniforms
from explainers.methods.lime.settings import LimeSettings
from explainers.studies.study import Study

ROUND_DIVISORS = (256, 64, 16, 4, 1)  # Each round ends at the settings' sample count divided by one of these.
MIN_ROUND_SAMPLE_COUNT = 32
MAX_OVERSAMPLED_RATE = 0.5
MAX_SCORED_CELL_COUNT = 2_000_000  # Samples × features per call to the model.


@dataclass(frozen=True)
class SampleBatch:
    """Neighbours of some cases. Every array has shape (case_count, sample_count, feature_count)."""

    values: np.ndarray
    unchanged_mask: np.ndarray  # Whether the value is the case's.
    weight_factors: np.ndarray  # Their product over the features is the sample's importance weight.

    @property
    def weights(self) -> np.ndarray:
        """The importance weight of each neighbour, with shape (case_count, sample_count)."""
        return self.weight_factors.prod(axis=2)


@dataclass(frozen=True)
class NeighbourSampler:
    """Draws the neighbours of the encoded `rows`. Every array has shape (case_count, feature_count).

    A case's bin spans the cumulative probabilities from `low` to `high` in the feature's distribution.
    """

    study: Study
    settings: LimeSettings
    distributions: list[EmpiricalDistribution]
    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    draw_rate: np.ndarray  # The probability that `draw_batch` changes a feature; at least `change_rate`.

    @classmethod
    def from_rows(cls, study: Study, settings: LimeSettings, bins: Sequence[Bins | None], rows: np.ndarray) -> Self:
        """Create a sampler without oversampling. Every feature must have `bins`."""
        low = np.empty(rows.shape)
        high = np.empty(rows.shape)
        for j, feature_bins in enumerate(bins):
            assert feature_bins is not None
            low[:, j], high[:, j] = feature_bins.get_cumulative_bounds(rows[:, j])
        sampler = cls(study, settings, get_distributions(study), rows, low, high, draw_rate=np.empty(0))
        return replace(sampler, draw_rate=sampler.change_rate)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cases: list[int] | np.ndarray) -> "NeighbourSampler":
        return replace(self, **{name: getattr(self, name)[cases] for name in ("rows", "low", "high", "draw_rate")})

    @property
    def keep_rate(self) -> float:
        """The probability that a feature is not redrawn. A redraw within the case's bin also keeps the case's value."""
        return self.settings.get_keep_rate(self.rows.shape[1])

    @property
    def change_rate(self) -> np.ndarray:
        """The probability, 1 − q in `exact_effects`, that a feature gets a value from outside the case's bin."""
        return (1 - self.keep_rate) * (1 - (self.high - self.low))

    @property
    def variance(self) -> np.ndarray:
        """The variance of the surrogate's column, which is 1 where a feature has the case's value and else 0."""
        return self.change_rate * (1 - self.change_rate)

    def get_rounds(self) -> list[slice]:
        """Return consecutive, growing slices of the samples. A case stops at the first round that is precise enough."""
        max_sample_count = MAX_SAMPLE_CELL_COUNT // self.rows.shape[1]
        counts = [self.settings.sample_count // divisor for divisor in ROUND_DIVISORS]
        stops = np.unique(np.clip(counts, MIN_ROUND_SAMPLE_COUNT, max_sample_count)).tolist()
        return [slice(start, stop) for start, stop in zip([0, *stops], stops)]

    def get_extreme_changes(self, output: int) -> np.ndarray:
        """Return, by case and feature, the larger |score change| from setting the feature to its minimum or maximum.

        The score is that of class index `output`. The result is 0 for a categorical feature.
        """
        return self.study.cached(
            "extreme changes", output, self.rows, compute=lambda: self._compute_extreme_changes(output)
        )

    def _compute_extreme_changes(self, output: int) -> np.ndarray:
        numeric_indices = [j for j, feature in enumerate(self.study.schema) if feature.levels is None]
        changes = np.zeros(self.rows.shape)
        if not numeric_indices:
            return changes
        extremes = np.array([self.distributions[j].extremes for j in numeric_indices])
        case_scores = self.study.model.predict(self.rows)[:, output]
        pairs = np.argwhere(np.ones((len(self), len(numeric_indices)), bool))
        for chunk in split_into_chunks(pairs, 2 * self.rows.shape[1]):
            case, numeric_index = chunk.T
            feature = np.take(numeric_indices, numeric_index)
            rows = np.repeat(self.rows[case, None], 2, axis=1)
            rows[np.arange(len(case)), :, feature] = extremes[numeric_index]
            scores = self.study.model.predict(rows.reshape(-1, rows.shape[2]))[:, output].reshape(-1, 2)
            changes[case, feature] = np.abs(scores - case_scores[case, None]).max(axis=1)
        return changes

    def oversample_changes(self, effect_sizes: np.ndarray) -> "NeighbourSampler":
        """Return a sampler that changes up to one more feature on average, allocated by `effect_sizes`.

        This keeps a small sample from missing a rare change with a large effect. Importance weights correct the bias.
        """
        change_rate = self.change_rate
        spread = np.abs(effect_sizes) * np.sqrt(change_rate)
        total = spread.sum(axis=1, keepdims=True)
        extra_rate = np.divide(spread, total, out=np.zeros(spread.shape), where=total > 0)
        draw_rate = np.maximum(change_rate, np.minimum(change_rate + extra_rate, MAX_OVERSAMPLED_RATE))
        return replace(self, draw_rate=draw_rate)

    def draw_batch(self, sample_slice: slice, is_holdout: bool = False) -> SampleBatch:
        """Return the neighbours `sample_slice` of every case. With `is_holdout`, they are an independent draw."""
        u = draw_uniforms(self.study, self.settings, is_holdout, sample_slice)
        rate = self.draw_rate
        unchanged_mask = rate[:, None] <= u.T
        values = np.repeat(self.rows[:, None], u.shape[1], axis=1)
        unchanged_factor = (1 - self.change_rate) / (1 - rate)
        changed_factor = np.divide(self.change_rate, rate, out=np.ones(rate.shape), where=rate > 0)
        factors = np.where(unchanged_mask, unchanged_factor[:, None], changed_factor[:, None])
        for j in range(len(self.distributions)):
            case, sample = np.nonzero(~unchanged_mask[:, :, j])
            values[case, sample, j], weights = self._sample_outside_bin(case, j, u[j, sample] / rate[case, j])
            factors[case, sample, j] *= weights
        return SampleBatch(values, unchanged_mask, factors)

    def draw_counterparts(
        self, cases: np.ndarray, feature_index: int, sample_slice: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one feature's values in the opposite state to those of `draw_batch`, and their weights.

        A counterpart is the case's value where the batch changes it, and a value from outside the bin where it does
        not. The weight is that of the pair's outside value. Both arrays have shape (len(cases), sample_count).
        """
        u = draw_uniforms(self.study, self.settings, False, sample_slice, features=feature_index)
        case = cases[:, None]
        rate = self.draw_rate[case, feature_index]
        quantile = np.where(u >= rate, (u - rate) / (1 - rate), u / rate)
        outside, weights = self._sample_outside_bin(case, feature_index, quantile)
        return np.where(u >= rate, outside, self.rows[case, feature_index]), weights

    def _sample_outside_bin(
        self, case: np.ndarray, feature_index: int, quantile: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Map the uniform `quantile` to values outside the bin of each `case`, and return them with their weights.

        The tails of a numeric feature are oversampled, which the importance weights correct.
        """
        weights = np.ones(quantile.shape)
        if self.study.schema[feature_index].levels is None:
            weights = np.pi / 2 * np.sin(np.pi * quantile)
            quantile = np.sin(np.pi / 2 * quantile) ** 2
        low = self.low[case, feature_index]
        bin_fraction = self.high[case, feature_index] - low
        quantile = quantile * (1 - bin_fraction)
        quantile = np.where(quantile < low, quantile, quantile + bin_fraction)
        return self.distributions[feature_index].get_quantiles(quantile), weights

    def score_batch(self, batch: SampleBatch, output: int) -> np.ndarray:
        """Return the scores (case_count, sample_count) for class `output`. Unchanged neighbours reuse the case's."""
        changed_mask = ~batch.unchanged_mask.all(axis=2)
        predictions = self.study.model.predict(np.concatenate([self.rows, batch.values[changed_mask]]))[:, output]
        scores = np.repeat(predictions[: len(self), None], changed_mask.shape[1], axis=1)
        scores[changed_mask] = predictions[len(self) :]
        return scores


def split_into_chunks(items: np.ndarray, cells_per_item: int) -> list[np.ndarray]:
    """Split `items` into chunks of at most `MAX_SCORED_CELL_COUNT` cells, or of one item if it is larger."""
    chunk_size = max(MAX_SCORED_CELL_COUNT // cells_per_item, 1)
    return [items[start : start + chunk_size] for start in range(0, len(items), chunk_size)]
