"""Estimate each feature's effect for any model, from pairs of neighbours that differ only in that feature.

Pairs are drawn in rounds. A feature continues to the next round only while its selection or rank is uncertain.
"""

import numpy as np

from explainers.methods.lime.near.sampling import NeighbourSampler, split_into_chunks
from explainers.runtime.progress import report

CONFIDENCE_Z = 2  # Margins in standard errors of independent draws, which is conservative for Sobol draws.
MAX_FIRST_ROUND_PAIR_COUNT = 8192  # Per case, over all features. With more, the first round is split.
MIN_PAIR_COUNT = 32
MAX_RESOLVED_RANK = 10  # The order of the selected features is resolved up to this rank.


def estimate_paired_effects(sampler: NeighbourSampler, output: int) -> np.ndarray:
    """Return estimates of the effects (case_count, feature_count) of `compute_exact_effects`, for class `output`."""
    shape = sampler.rows.shape
    counts = np.zeros(shape)
    sums = np.zeros(shape)
    variances = np.zeros(shape)  # The variances of `sums`.
    effects = np.ones(shape)  # The current estimates. Equal values oversample all features alike in the first round.
    uncertain_mask = sampler.change_rate > 0
    for sample_slice in _get_pair_rounds(sampler):
        sample_count = sample_slice.stop - sample_slice.start
        oversampler = sampler.oversample_changes(effects)
        for cases in split_into_chunks(np.flatnonzero(uncertain_mask.any(axis=1)), sample_count * shape[1]):
            report("Fitting LIME")
            mean, error = _estimate_mean_differences(oversampler[cases], uncertain_mask[cases], sample_slice, output)
            sums[cases] += sample_count * mean
            variances[cases] += (sample_count * error) ** 2
        counts[uncertain_mask] += sample_count
        effects = sums / np.maximum(counts, 1)
        margins = CONFIDENCE_Z * np.sqrt(variances) / np.maximum(counts, 1)
        is_first_round = sample_slice.stop <= sampler.get_rounds()[0].stop
        uncertain_mask &= _find_uncertain_features(sampler, np.abs(effects), margins, is_first_round)
    return effects


def _get_pair_rounds(sampler: NeighbourSampler) -> list[slice]:
    """Return the slice of sample indices for each round of `sampler`.

    The first round is split in two if it has over `MAX_FIRST_ROUND_PAIR_COUNT` pairs per case, unless the settings ask
    for more samples than the default.
    """
    first, *later = sampler.get_rounds()
    max_pair_count = max(MAX_FIRST_ROUND_PAIR_COUNT // sampler.rows.shape[1], MIN_PAIR_COUNT)
    # A sample count above the default is honoured in full.
    if first.stop <= max_pair_count or first.stop > 4 * MIN_PAIR_COUNT:
        return [first, *later]
    return [slice(0, MIN_PAIR_COUNT), slice(MIN_PAIR_COUNT, first.stop), *later]


def _estimate_mean_differences(
    sampler: NeighbourSampler, active_mask: np.ndarray, sample_slice: slice, output: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean score difference within the pairs of `sample_slice`, and its standard error.

    A difference is the score for class index `output` with the feature unchanged, minus that with it changed. Both
    results have the shape of `active_mask` (case_count, feature_count), and are 0 where it is false.
    """
    batch = sampler.draw_batch(sample_slice)
    scores = sampler.score_batch(batch, output)
    all_weights = batch.weights
    means = np.zeros(active_mask.shape)
    errors = np.zeros(active_mask.shape)
    for pairs in split_into_chunks(np.argwhere(active_mask), batch.values[0].size):
        case, feature = pairs.T
        switched = batch.values[case]  # For each pair, the case's samples with that feature in the opposite state.
        weights = np.empty(switched.shape[:2])
        for j in np.unique(feature).tolist():
            mask = feature == j
            switched[mask, :, j], weights[mask] = sampler.draw_counterparts(case[mask], j, sample_slice)
        switched_scores = sampler.study.model.predict(switched.reshape(-1, switched.shape[2]))[:, output]
        differences = scores[case] - switched_scores.reshape(len(case), -1)
        differences = np.where(batch.unchanged_mask[case, :, feature], differences, -differences)
        # A pair covers both states of its feature, so remove that feature's weight factor.
        weights *= all_weights[case] / batch.weight_factors[case, :, feature]
        weights /= weights.sum(axis=1, keepdims=True)
        means[case, feature] = (weights * differences).sum(axis=1)
        errors[case, feature] = np.linalg.norm(weights * (differences - means[case, feature, None]), axis=1)
    return means, errors


def _find_uncertain_features(
    sampler: NeighbourSampler, magnitudes: np.ndarray, margins: np.ndarray, is_first_round: bool
) -> np.ndarray:
    """Return the mask of features whose selection or rank could change within `magnitudes` ± `margins`.

    `magnitudes` are the absolute effects. All three arrays have shape (case_count, feature_count). If `is_first_round`,
    all selected features stay uncertain too, because their weights are reported.
    """
    settings = sampler.settings
    k = min(settings.n_features, magnitudes.shape[1])
    scale = 1.0 if settings.resolve_selection(magnitudes.shape[1]) == "highest-weights" else np.sqrt(sampler.variance)
    rank = np.argsort(np.argsort(-magnitudes * scale, axis=1, kind="stable"), axis=1)
    is_selected = rank < k
    lower = (magnitudes - margins) * scale
    upper = (magnitudes + margins) * scale
    may_enter = ~is_selected & (upper > np.where(is_selected, lower, np.inf).min(axis=1, keepdims=True))
    may_leave = is_selected & (lower < np.where(is_selected, 0, upper).max(axis=1, keepdims=True))
    if is_first_round:
        return is_selected | may_enter

    top = np.argsort(-np.where(is_selected, magnitudes, -1), axis=1, kind="stable")[:, : min(k, MAX_RESOLVED_RANK)]
    case = np.arange(len(magnitudes))[:, None]
    overlaps = (magnitudes - margins)[case, top[:, :-1]] < (magnitudes + margins)[case, top[:, 1:]]
    may_swap = np.zeros(magnitudes.shape, bool)
    may_swap[case, top[:, :-1]] |= overlaps
    may_swap[case, top[:, 1:]] |= overlaps
    return may_enter | may_leave | may_swap
