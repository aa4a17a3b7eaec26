"""Aggregates of attributions over many cases, as the summary plots need them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.methods.results import Explanation
from explainers.methods.summaries.many_cases import rank_features_by_mean_weight
from explainers.studies.study import Study


@dataclass(frozen=True, eq=False)
class AttributionBand:
    """One layer of a stacked force plot: per row, the sums of the `positive` and of the `negative` weights.

    `feature` is None for the band that pools all remaining features.
    """

    feature: str | None
    positive: np.ndarray
    negative: np.ndarray


def compute_bands(result: Explanation, max_count: int) -> list[AttributionBand]:
    """Return a band for each of the `max_count` most important features of `result`, then one for the rest, if any."""
    weights = result.weights
    top_features = rank_features_by_mean_weight(result, max_count)
    bands = [_make_band(name, weights[[name]]) for name in top_features]
    if len(top_features) < weights.shape[1]:
        bands.append(_make_band(None, weights.drop(columns=top_features)))
    return bands


def _make_band(feature: str | None, weights: pd.DataFrame) -> AttributionBand:
    positive = weights.clip(lower=0).sum(axis=1)
    negative = weights.clip(upper=0).sum(axis=1)
    return AttributionBand(feature, positive.to_numpy(), negative.to_numpy())


def compute_interaction_strengths(study: Study, values: np.ndarray, max_count: int) -> pd.DataFrame:
    """Return the pairwise interaction strengths of the `max_count` strongest features, as a square table.

    `values` holds SHAP interaction values, of shape (case_count, feature_count, feature_count). Below the diagonal, a
    cell is the mean of |values[i, j]| + |values[j, i]|. All other cells are NaN.
    """
    strengths = np.abs(values).mean(axis=0)
    top_indices = np.argsort(-strengths.sum(axis=1), kind="stable")[:max_count]
    below_diagonal = np.tri(len(top_indices), k=-1, dtype=bool)
    pairs = np.where(below_diagonal, 2 * strengths[np.ix_(top_indices, top_indices)], np.nan)
    names = [study.features[j] for j in top_indices]
    return pd.DataFrame(pairs, names, names)


def select_most_divergent_features(contributions: pd.DataFrame, max_count: int) -> list[str]:
    """Return the `max_count` columns of `contributions` (group × feature) with the largest range across groups."""
    ranges = contributions.max() - contributions.min()
    return list(ranges.nlargest(max_count).index)


def get_score_midpoint(study: Study, output: int, scores: np.ndarray) -> float:
    """Return the value that separates high from low `scores` of the class at index `output`.

    This is the decision threshold if there is one, the middle of the score range for other classifiers, and the median
    of `scores` for a regression.
    """
    if study.threshold is not None:
        return study.get_class_threshold(output)
    if study.classes or not len(scores):
        return study.score_total / 2
    return float(np.median(scores))
