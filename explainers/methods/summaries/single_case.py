"""Summarize one case of a result: its score, its fit, and its largest weights with the others pooled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.methods.lime.diagnostics import verdicts
from explainers.methods.results import Explanation
from explainers.studies.scoring import predict_encoded


def compute_final_score(result: Explanation, case_index: int) -> float:
    """Return the case's score in the model's final unit, such as a probability where the weights are log-odds."""
    scores = predict_encoded(result.study, result.selection.rows[case_index, None])
    return float(scores[0, result.outputs[case_index]])


def sum_absolute_weights(result: Explanation, case_index: int) -> float:
    return float(np.nansum(np.abs(result.parts.weights[case_index])))


def is_poor_fit(result: Explanation, case_index: int) -> bool:
    """Return whether LIME's verdict on one case is "poor", without evaluating the other cases."""
    return bool(verdicts(result.take(slice(case_index, case_index + 1)))[0] == "poor")


@dataclass(frozen=True)
class Attribution:
    """The weight of one feature or, if `is_pooled`, the summed weight of one or more minor features."""

    feature_indices: tuple[int, ...]
    weight: float
    is_pooled: bool = False


def get_largest_attributions(
    result: Explanation, case_index: int, max_count: int, min_pool_weight: float = 0.0
) -> list[Attribution]:
    """Return the case's largest weights in order, then one pool each for the other positive and negative ones.

    No pooled weight is larger than an individual one. There are at most `max_count` attributions, not counting pools
    whose magnitude is below `min_pool_weight`. The two pools are returned even if they exceed `max_count`.
    """
    weights = result.parts.weights[case_index].tolist()
    order = [j for j in result.order[case_index].tolist() if abs(weights[j]) > 0]
    for single_count in range(min(max_count, len(order)), -1, -1):
        positive = [j for j in order[single_count:] if weights[j] > 0]
        negative = [j for j in order[single_count:] if weights[j] < 0]
        pools = [_pool_attributions(weights, features) for features in (positive, negative) if features]
        pool_count = sum(abs(pool.weight) >= min_pool_weight for pool in pools)
        if single_count + pool_count <= max_count:
            break
    return [Attribution((j,), weights[j]) for j in order[:single_count]] + pools


def get_selected_attributions(result: Explanation, case_index: int, max_count: int) -> list[Attribution]:
    """Return the weights that LIME selected for the case, by descending magnitude.

    If there are more than `max_count`, the last of the `max_count` attributions pools the remainder.
    """
    weights = result.parts.weights[case_index].tolist()
    order = [j for j in result.order[case_index].tolist() if not np.isnan(weights[j])]
    attributions = [Attribution((j,), weights[j]) for j in order]
    if len(order) > max_count:
        attributions[max_count - 1 :] = [_pool_attributions(weights, order[max_count - 1 :])]
    return attributions


def split_largest_weights(weights: pd.Series, max_count: int) -> tuple[pd.Series, float | None]:
    """Return the `max_count` largest `weights` by magnitude, and the sum of the others (None if there are none)."""
    ordered = weights.sort_values(key=np.abs, ascending=False, kind="stable")
    remainder = ordered.iloc[max_count:]
    return ordered.iloc[:max_count], float(remainder.sum()) if len(remainder) else None


def _pool_attributions(weights: list[float], feature_indices: list[int]) -> Attribution:
    """Return one attribution with the sum of the `weights` at `feature_indices`."""
    return Attribution(tuple(feature_indices), sum(weights[j] for j in feature_indices), is_pooled=True)
