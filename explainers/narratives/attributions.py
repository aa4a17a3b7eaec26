"""Sentences on the largest attributions, and on features whose values are probably wrong."""

from collections.abc import Container

import numpy as np
import pandas as pd

from explainers.core.formatting import join_with_and
from explainers.models.units import is_intermediate_unit
from explainers.narratives.formatting import format_signed
from explainers.studies.study import Study
from explainers.studies.validation.suspect_features import suspect_features

MAX_FEATURES_PER_SIGN = 3
MIN_RELATIVE_WEIGHT = 0.02  # A weight of at most this fraction of the largest one is not mentioned.


def _describe_value(study: Study, rows: np.ndarray, name: str) -> str:
    """Return the feature's title with its value in `rows`, or with their mean if they differ.

    A rank such as "high" is never given: next to a weight it would imply a direction that the model may not have.
    """
    feature = study.schema[name]
    values = rows[:, study.schema.get_index(name)]
    if np.isnan(values).all():
        return f"{feature.title} missing"
    if len(np.unique(values)) == 1:
        return f"{feature.title} = {feature.format_value(values[0])} {feature.unit}".rstrip()
    if feature.levels is not None or feature.date_encoder:
        return feature.title
    return f"{feature.title} averaging {feature.format_value(np.nanmean(values))} {feature.unit}".rstrip()


def describe_attributions(
    study: Study, rows: np.ndarray, weights: pd.Series, output: int, unit: str, groups: Container[str] = ()
) -> tuple[list[str], list[str]]:
    """Return one sentence on the largest positive `weights` and one on the negative ones, and the names mentioned.

    `weights` is indexed by feature or group name, in `unit`, for the class at index `output`. The encoded `rows` supply
    the feature values; a name in `groups` has no value. The names are sorted by descending absolute weight.
    """

    def format_term(name: str, weight: float) -> str:
        subject = name if name in groups else _describe_value(study, rows, name)
        return f"{subject} ({format_signed(weight)})"

    sentences = []
    mentioned = []
    weights = weights.sort_values(key=np.abs, ascending=False, kind="stable")
    scale = f", in {unit}" if is_intermediate_unit(unit, study.model.unit) else ""
    for is_positive in (True, False):
        top_weights = weights[(weights > 0) == is_positive][:MAX_FEATURES_PER_SIGN]
        top_weights = top_weights[top_weights.abs() > MIN_RELATIVE_WEIGHT * weights.abs().max()]
        parts = [format_term(str(name), weight) for name, weight in top_weights.items()]
        direction = study.describe_direction(output, is_positive)
        if parts:
            sentences.append(f"Pushing {direction}{scale}: {join_with_and(parts)}.")
        else:
            sentences.append(f"Nothing pushed noticeably {direction}.")
        mentioned += list(top_weights.index)
    return sentences, [name for name in weights.index if name in mentioned]


def describe_suspect_features(study: Study, names: list[str]) -> list[str]:
    """Return a warning for each of the feature `names` that `suspect_features` reports."""
    suspects = suspect_features(study)
    return [f"Treat {study.schema[name].title} with care. {suspects[name]}" for name in names if name in suspects]
