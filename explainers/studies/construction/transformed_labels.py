"""Put labels on the scale of a model whose R formula transforms its response."""

import numpy as np
import pandas as pd

from explainers.core.formatting import normalize_name
from explainers.core.stats import sample_indices
from explainers.models.families.r.formula import ResponseTransform
from explainers.studies.construction.class_labels import Scorer, encode_labels

MAX_ROW_COUNT = 200
MIN_ROW_COUNT = 20


def transform_labels(
    transform: ResponseTransform, labels: pd.Series, table: pd.DataFrame, scorable_mask: np.ndarray, predict: Scorer
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return `labels` on the scale of the scores, and notes.

    `table` supplies any other variables of `transform`, and `predict` maps row indices to scores. Labels
    that are already on that scale are returned unchanged. Labels that cannot be transformed become NaN.
    """
    values = encode_labels(labels, None)
    variables = {normalize_name(variable): variable for variable in transform.variables}
    is_raw_column = normalize_name(labels.name) in variables
    columns = {
        variables[normalize_name(name)]: encode_labels(column, None)
        for name, column in table.items()
        if normalize_name(name) in variables
    }
    columns[variables.get(normalize_name(labels.name), transform.variables[0])] = values
    transformed = transform.evaluate(columns)
    if transformed is None and is_raw_column:
        note = (
            f"The model predicts {transform}, which cannot be computed from {labels.name} here, so the labels count as "
            "unknown. To measure performance, give the transformed values as the target, under another column name."
        )
        return np.full(len(values), np.nan), (note,)
    indices = np.flatnonzero(scorable_mask & ~np.isnan(values))
    indices = indices[sample_indices(len(indices), MAX_ROW_COUNT)]
    is_transformed_already = transformed is None
    if transformed is not None and len(indices) >= (MIN_ROW_COUNT if is_raw_column else 1):
        differences = np.abs(np.array([values[indices], transformed[indices]]) - predict(indices)[:, 0])
        raw_error, transformed_error = np.median(np.where(np.isnan(differences), np.inf, differences), axis=1)
        is_transformed_already = raw_error < transformed_error / (3 if is_raw_column else 1)
    if transformed is None or is_transformed_already:
        return values, (f"The model predicts {transform}, and the labels are taken to be on that scale already.",)
    return transformed, (f"The model predicts {transform}, so labels, errors and performance are on that scale.",)
