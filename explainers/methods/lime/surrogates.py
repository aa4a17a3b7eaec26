"""Select features and fit LIME's surrogate, a ridge regression or a small tree, for a block of cases."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from explainers.core.cached_property import locked_cached_property
from explainers.core.errors import InputError
from explainers.core.stats import compute_r_squared
from explainers.methods.lime import feature_selection, proximity_kernel
from explainers.methods.lime.proximity_kernel import CaseEncoding, ProximityKernel, WeightedMoments
from explainers.methods.lime.regression_tree import RegressionTree, grow_regression_tree
from explainers.methods.lime.sampling import LimeSamples
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.parts import LimeParts

MAX_LEAF_COUNT = 8
MIN_LEAF_SIZE = 5
MIN_SAMPLES_PER_PARAMETER = 2  # Effective samples. With one per parameter, any surrogate fits perfectly.


@dataclass(frozen=True)
class SurrogateFitter(ABC):
    """Fits surrogates for the cases in `encoding` and class index `output`. Subclasses supply the samples.

    In all methods, `case` is an index into the block of cases.
    """

    settings: LimeSettings
    kernel: ProximityKernel
    encoding: CaseEncoding
    output: int

    @property
    @abstractmethod
    def penalty(self) -> float:
        """The ridge penalty on standardized columns."""

    @abstractmethod
    def get_samples(self, case: int, is_holdout: bool = False) -> LimeSamples:
        """Return the samples for `case`. With `is_holdout`, return independent ones for evaluating a tree."""

    @abstractmethod
    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return, by case, the weighted means and covariances of the encoded columns followed by the score."""

    def find_undersampled(self) -> np.ndarray:
        """Return, by case, whether a kernel leaves too few effective samples for the surrogate."""
        return np.zeros(len(self.encoding.table), bool)

    def encode_samples(self, case: int, samples: LimeSamples) -> tuple[np.ndarray, np.ndarray]:
        """Return the encoded columns (feature_count, sample_count) and the weights of `samples` for `case`."""
        return proximity_kernel.encode_samples(samples, self.encoding.table[case], self.kernel)

    def select_features(self, covariance: np.ndarray) -> list[np.ndarray]:
        """Return each case's selected feature indices, in the order of their selection."""
        feature_count = covariance.shape[1] - 1
        method = self.settings.resolve_selection(feature_count)
        k = min(self.settings.n_features, feature_count)
        if method == "forward":
            return list(feature_selection.select_forward(covariance, k))
        if method == "lasso":
            return [feature_selection.select_by_lasso(case_covariance, k) for case_covariance in covariance]
        if method == "tree":
            return [self._select_by_tree(case, k) for case in range(len(covariance))]
        return list(feature_selection.select_highest_weights(covariance, k, self.penalty))

    def _select_by_tree(self, case: int, k: int) -> np.ndarray:
        """Return up to `k` features in the order in which a best-first tree splits them; indices 0 to k − 1 if none."""
        samples = self.get_samples(case)
        columns, weights = self.encode_samples(case, samples)
        max_leaf_count = MAX_LEAF_COUNT * (k + 1)
        y = samples.scores[:, None]
        tree = grow_regression_tree(columns, y, weights, max_leaf_count, MIN_LEAF_SIZE, max_column_count=k)
        return np.array(tree.used_columns) if tree.split_order else np.arange(k)

    def grow_surrogate_tree(self, case: int, selected: np.ndarray) -> RegressionTree:
        """Return the tree surrogate on the `selected` features. Its column numbers are indices into `selected`."""
        samples = self.get_samples(case)
        columns, weights = self.encode_samples(case, samples)
        return grow_regression_tree(columns[selected], samples.scores[:, None], weights, MAX_LEAF_COUNT, MIN_LEAF_SIZE)

    def compute_tree_r2(self, case: int, selected: np.ndarray, tree: RegressionTree) -> float:
        """Return the weighted R² of a tree surrogate, on holdout samples if there are any."""
        holdout = self.get_samples(case, is_holdout=True)
        columns, weights = self.encode_samples(case, holdout)
        return compute_r_squared(holdout.scores, tree.predict(columns[selected])[:, 0], weights)

    def fit(self) -> LimeParts:
        """Select features and fit the surrogate of every case. The result's `score` is NaN; the caller sets it."""
        mean, covariance = self.compute_moments()
        case_count, _, feature_count = self.encoding.table.shape
        parts = LimeParts(
            weights=np.full((case_count, feature_count), np.nan),
            base=np.empty(case_count),
            prediction=np.empty(case_count),
            score=np.full(case_count, np.nan),
            r2=np.empty(case_count),
            slopes=np.full((case_count, feature_count), np.nan),
            lower=self.encoding.table[:, proximity_kernel.LOWER].copy(),
            upper=self.encoding.table[:, proximity_kernel.UPPER].copy(),
            is_undersampled=self.find_undersampled(),
        )
        selected = self.select_features(covariance)
        if self.settings.surrogate == "tree":
            for case in range(case_count):
                self._fit_tree(case, selected[case], parts)
        else:
            for k in set(map(len, selected)):
                cases = np.flatnonzero([len(features) == k for features in selected])
                same_size_selections = np.array([selected[case] for case in cases])
                self._fit_ridge(cases, same_size_selections, mean[cases], covariance[cases], parts)
        parts.r2[parts.is_undersampled] = np.nan
        return parts

    def _fit_ridge(
        self, cases: np.ndarray, selected: np.ndarray, mean: np.ndarray, covariance: np.ndarray, parts: LimeParts
    ) -> None:
        """Write into `parts` the ridge fits of `cases`, whose `selected` features have shape (len(cases), k)."""
        coefficients, parts.r2[cases] = feature_selection.fit_ridge(covariance, selected, self.penalty)
        cells = cases[:, None], selected
        continuous_mask = self.encoding.continuous_mask[cells]
        weights = coefficients * self.encoding.encode_cases(self.kernel)[cells]
        base = mean[:, -1] - (coefficients * np.take_along_axis(mean, selected, axis=1)).sum(axis=1)
        prediction = base + weights.sum(axis=1)
        # Local samples are centred on the case, so the weights are sensitivities and do not add up to the score.
        if self.settings.sampling == "local":
            base = prediction
            weights = np.where(continuous_mask, coefficients * self.settings.effective_radius, coefficients)
        parts.base[cases] = base
        parts.prediction[cases] = prediction
        parts.weights[cells] = weights + 0.0
        parts.slopes[cells] = np.where(continuous_mask, coefficients, np.nan)

    def _fit_tree(self, case: int, selected: np.ndarray, parts: LimeParts) -> None:
        """Write one case's tree fit into `parts`: the changes in value along its path, and the path's bounds."""
        tree = self.grow_surrogate_tree(case, selected)
        values, _, _, centres = self.encoding.table[case]
        continuous_mask = self.encoding.continuous_mask[case]
        path = tree.trace_path(self.encoding.encode_cases(self.kernel)[case, selected])
        weights, lower, upper = parts.weights[case], parts.lower[case], parts.upper[case]
        weights[selected] = 0.0
        for parent, child in pairwise(path):
            node = tree.nodes[parent]
            j = selected[node.column]
            weights[j] += tree.nodes[child].value[0] - node.value[0]
            if continuous_mask[j]:
                threshold = centres[j] + node.threshold / self.kernel.inverse_sd[j]
                if np.isnan(lower[j]):
                    lower[j], upper[j] = -np.inf, np.inf
                if child == node.left:
                    upper[j] = max(threshold, values[j])
                else:
                    lower[j] = min(threshold, np.nextafter(values[j], -np.inf))
        parts.base[case] = tree.nodes[0].value[0]
        parts.prediction[case] = tree.nodes[path[-1]].value[0]
        parts.r2[case] = self.compute_tree_r2(case, selected, tree)


@dataclass(frozen=True)
class ClassicFitter(SurrogateFitter):
    """The fitter of classic LIME: all its cases share `samples`, weighted by their distance to each case."""

    samples: LimeSamples
    holdout_samples: LimeSamples | None = None

    @property
    def penalty(self) -> float:
        return 2 / len(self.samples.scores)

    def get_samples(self, case: int, is_holdout: bool = False) -> LimeSamples:
        return self.holdout_samples if is_holdout and self.holdout_samples else self.samples

    @locked_cached_property
    def _moments(self) -> WeightedMoments:
        return proximity_kernel.compute_weighted_moments(self.samples, self.encoding.table, self.kernel)

    def find_undersampled(self) -> np.ndarray:
        parameter_count = min(self.settings.n_features, len(self.samples.values)) + 1
        # Do not flag a small sample that the kernel hardly reduces: it was requested, or is the whole reference.
        min_count = min(MIN_SAMPLES_PER_PARAMETER * parameter_count, len(self.samples.scores) / 4)
        return self._moments.effective_sample_counts < min_count

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, covariance, _ = self._moments
        if np.isnan(mean).any():
            raise InputError("No sample is near enough to get any weight. Widen the kernel, or use local sampling.")
        return mean, covariance
