"""Rank the features of a result, and sort, sample and group its rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.methods.results import Explanation
from explainers.studies.scoring import predict_encoded

MAX_Z_SCORE = 3


def compute_mean_absolute_weights(result: Explanation) -> pd.Series:
    """Return each feature's mean |weight| over the rows in which it has a weight."""
    return result.weights.abs().mean()


def rank_features_by_mean_weight(result: Explanation, max_count: int) -> list[str]:
    """Return the `max_count` features with the largest mean |weight|. An unselected feature counts as 0."""
    return list(result.weights.fillna(0).abs().mean().nlargest(max_count).index)


def rank_features_by_max_weight(result: Explanation, max_count: int) -> list[str]:
    """Return the `max_count` features with the largest |weight| in any row, omitting those never selected."""
    return list(result.weights.abs().max().dropna().nlargest(max_count).index)


def rank_features_by_selection_count(result: Explanation, max_count: int) -> list[str]:
    """Return the `max_count` features that have a weight in the most rows, omitting those never selected."""
    counts = result.weights.count()
    return list(counts[counts > 0].nlargest(max_count).index)


def sort_rows_by_prediction(result: Explanation) -> np.ndarray:
    """Return the row indices by ascending prediction. Ties are broken independently of the row order."""
    shuffled = result.shuffled_indices
    return shuffled[np.argsort(result.parts.prediction[shuffled], kind="stable")]


def get_sample_mask(result: Explanation, fraction: float) -> np.ndarray:
    """Return the mask of a seeded sample with that `fraction` of the rows, independent of the row order."""
    return np.argsort(result.shuffled_indices) < fraction * len(result)


def compute_percentile_ranks(result: Explanation, row_indices: np.ndarray, feature_index: int) -> np.ndarray:
    """Return the rank in (0, 1] of one feature's value within the rows `row_indices`; NaN for a missing value."""
    return pd.Series(result.selection.rows[row_indices, feature_index]).rank(pct=True).to_numpy()


@dataclass(frozen=True, eq=False)
class LevelGroup:
    """The rows that have one `level` code. The code is NaN for missing values and None for the pooled rare levels."""

    level: float | None
    row_indices: np.ndarray


def get_row_classes(result: Explanation) -> np.ndarray:
    """Return each row's true class index (NaN if unknown), or its predicted class if no row has a true class."""
    study = result.study
    codes = study.target_codes if result.reference else study.truth_codes
    recorded = codes[result.selection.indices]
    if not np.isnan(recorded).all():
        return recorded
    rows = result.selection.rows
    return study.predict_classes(predict_encoded(study, rows), rows).astype(float)


def group_rows_by_level(codes: np.ndarray, max_level_count: int) -> list[LevelGroup]:
    """Group the rows by level code, for the `max_level_count` most frequent `codes` in code order.

    If there are more levels, a final group pools them.
    """
    levels, level_index_by_row, counts = np.unique(codes, return_inverse=True, return_counts=True)
    frequent_indices = np.sort(np.argsort(-counts, kind="stable")[:max_level_count])
    groups = [LevelGroup(float(levels[k]), np.flatnonzero(level_index_by_row == k)) for k in frequent_indices]
    if len(levels) > max_level_count:
        groups.append(LevelGroup(None, np.flatnonzero(~np.isin(level_index_by_row, frequent_indices))))
    return groups


def clip_outliers(values: np.ndarray) -> np.ndarray:
    """Clip `values` to within `MAX_Z_SCORE` standard deviations of their mean."""
    if not len(values):
        return values
    max_deviation = MAX_Z_SCORE * values.std()
    return np.clip(values, values.mean() - max_deviation, values.mean() + max_deviation)
