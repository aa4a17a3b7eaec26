"""Fit the surrogate on near neighbours. Its columns are independent, so each feature's effect is its coefficient."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from explainers.core.cached_property import locked_cached_property
from explainers.methods.lime.diagnostics import MIN_GOOD_R2, ROUNDING_TOLERANCE
from explainers.methods.lime.near.exact_effects import compute_exact_effects
from explainers.methods.lime.near.sampled_effects import estimate_paired_effects
from explainers.methods.lime.near.sampling import NeighbourSampler, split_into_chunks
from explainers.methods.lime.sampling import LimeSamples
from explainers.methods.lime.surrogates import SurrogateFitter
from explainers.runtime.progress import report

CONFIDENCE_Z = 2  # The margin around `MIN_GOOD_R2`, in standard errors.
EXTREME_FRACTION = 0.01  # The assumed fraction of a feature's values that change the score as much as its extremes.
MAX_R2_ERROR = 0.1  # The standard error for independent draws. That of Sobol draws is about half.
TREE_SAMPLE_DIVISOR = 16  # A tree is grown on the settings' sample count divided by this.
MIN_TREE_SAMPLE_COUNT = 256


class FeatureEffects(NamedTuple):
    """Each feature's effect: the mean score with the case's value minus that with a value from outside its bin."""

    by_feature: np.ndarray  # Shape (case_count, feature_count).
    exact_mean: np.ndarray | None = None  # The neighbours' mean score by case; None if the effects are sampled.


@dataclass(frozen=True)
class NearFitter(SurrogateFitter):
    """The fitter of near neighbours, which derives the surrogate's moments from the features' effects."""

    sampler: NeighbourSampler
    _last_samples: dict[tuple[int, bool], LimeSamples] = field(default_factory=dict)

    @property
    def penalty(self) -> float:
        """No penalty is needed, because the columns are uncorrelated."""
        return 0.0

    @locked_cached_property
    def effects(self) -> FeatureEffects:
        if not self.sampler.study.model.has_additive_trees:
            return FeatureEffects(estimate_paired_effects(self.sampler, self.output))
        mean, effects = compute_exact_effects(self.sampler, self.output)
        significant_mask = np.abs(effects) > ROUNDING_TOLERANCE * np.abs(mean[:, None])
        return FeatureEffects(np.where(significant_mask, effects, 0.0), mean)

    @locked_cached_property
    def importance_sampler(self) -> NeighbourSampler:
        """A sampler that oversamples the features with large effects or large changes at their extremes.

        The extremes matter because an effect is a mean, in which one rare large change can cancel many small ones.
        """
        extreme_changes = self.sampler.get_extreme_changes(self.output)
        effect_sizes = np.hypot(self.effects.by_feature, EXTREME_FRACTION**0.5 * extreme_changes)
        return self.sampler.oversample_changes(effect_sizes)

    def get_samples(self, case: int, is_holdout: bool = False) -> LimeSamples:
        if (case, is_holdout) not in self._last_samples:
            case_sampler = self.importance_sampler[[case]]
            sample_count = max(self.settings.sample_count // TREE_SAMPLE_DIVISOR, MIN_TREE_SAMPLE_COUNT)
            batch = case_sampler.draw_batch(slice(0, sample_count), is_holdout)
            scores = case_sampler.score_batch(batch, self.output)[0]
            self._last_samples.clear()
            self._last_samples[case, is_holdout] = LimeSamples(batch.values[0].T.copy(), batch.weights[0], scores)
        return self._last_samples[case, is_holdout]

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        effects = self.effects.by_feature
        variance = self.sampler.variance
        mean, residual_variance = self._estimate_residual_moments()
        case_count, feature_count = effects.shape
        diagonal = np.arange(feature_count)
        covariance = np.zeros((case_count, feature_count + 1, feature_count + 1))
        covariance[:, diagonal, diagonal] = variance
        covariance[:, -1, :-1] = covariance[:, :-1, -1] = effects * variance
        covariance[:, -1, -1] = (effects**2 * variance).sum(axis=1) + residual_variance
        return np.column_stack([1 - self.sampler.change_rate, mean]), covariance

    def _estimate_residual_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return, by case, the neighbours' mean score and the residual variance of the fit on all features.

        They are sampled in up to three rounds. A case continues while the standard error of its R² exceeds
        `MAX_R2_ERROR` or, in the first round only, if its R² could lie on either side of `MIN_GOOD_R2`.
        """
        effects, exact_mean = self.effects
        gains = np.sort(effects**2 * self.sampler.variance, axis=1)
        explained = gains[:, -self.settings.n_features :].sum(axis=1)
        cases = np.arange(len(effects))
        mean = np.zeros(len(cases)) if exact_mean is None else exact_mean
        variance = np.zeros(len(cases))
        history = np.empty((2, len(cases), 0))
        for sample_slice in self.sampler.get_rounds()[:3]:
            report("Fitting LIME")
            chunks = split_into_chunks(cases, (sample_slice.stop - sample_slice.start) * effects.shape[1])
            new_samples = np.concatenate([self._sample_residuals(chunk, sample_slice) for chunk in chunks], axis=1)
            history = np.concatenate([history, new_samples], axis=2)
            residuals, weights = history
            weights = weights / weights.sum(axis=1, keepdims=True)
            if exact_mean is None:
                mean[cases] = (weights * residuals).sum(axis=1)
            squares = (residuals - mean[cases, None]) ** 2
            variance[cases] = (weights * squares).sum(axis=1)
            error = np.linalg.norm(weights * (squares - variance[cases, None]), axis=1)
            total = gains[cases].sum(axis=1) + variance[cases]
            uncertain_mask = explained[cases] * error > MAX_R2_ERROR * total**2
            if sample_slice.start == 0:
                uncertain_mask |= np.abs(total - explained[cases] / MIN_GOOD_R2) < CONFIDENCE_Z * error
                uncertain_mask |= exact_mean is None  # A sampled mean always needs a second round.
            cases = cases[uncertain_mask]
            history = history[:, uncertain_mask]
            if not len(cases):
                break
        return mean, np.where(variance > (ROUNDING_TOLERANCE * mean) ** 2, variance, 0.0)

    def _sample_residuals(self, cases: np.ndarray, sample_slice: slice) -> np.ndarray:
        """Return the neighbours' scores minus the centred linear fit, and their weights: (2, len(cases), samples)."""
        effects = self.effects.by_feature[cases]
        sampler = self.importance_sampler[cases]
        batch = sampler.draw_batch(sample_slice)
        centred = batch.unchanged_mask - (1 - sampler.change_rate[:, None])
        fitted = (centred * effects[:, None]).sum(axis=2)
        return np.array([sampler.score_batch(batch, self.output) - fitted, batch.weights])
