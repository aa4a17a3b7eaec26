"""Find the cases for which a pipeline step makes one output column depend on several features.

Pipelines are probed for this on the reference, but a case outside the reference's range can take another code path.
"""

import numpy as np

from explainers.core.errors import InputError
from explainers.core.stats import sample_indices
from explainers.models.black_box import make_typical_row
from explainers.models.protocol import Model
from explainers.studies.construction.reference import Reference

MAX_CELL_COUNT = 4_000_000  # The limit on case_count * feature_count**2.
MIXING_ERROR_TEMPLATE = (
    "a step of the pipeline mixes {} into another column, as it does for no reference row; "
    "add this row to the reference, or give the model as a function"
)


def find_mixing_errors(reference: Reference, rows: np.ndarray, scorable_mask: np.ndarray) -> dict[int, str]:
    """Return an error, by row index, for each case in which changing one feature changes another feature's columns."""
    model = reference.model
    if reference.validator is None or not model.may_transform_columns:
        return {}
    feature_count = rows.shape[1]
    is_out_of_range = (rows < np.fmin.reduce(reference.rows)) | (rows > np.fmax.reduce(reference.rows))
    case_indices = np.flatnonzero(scorable_mask & is_out_of_range.any(axis=1))
    case_indices = case_indices[sample_indices(len(case_indices), MAX_CELL_COUNT // feature_count**2)]
    if not len(case_indices):
        return {}
    # Row 0 is unchanged, and row i + 1 replaces feature i.
    perturbation_mask = np.eye(feature_count + 1, feature_count, k=-1, dtype=bool)
    probe_rows = np.where(perturbation_mask, make_typical_row(reference.rows), rows[case_indices, None])
    try:
        transformed, feature_index_by_column = _transform_rows(model, probe_rows.reshape(-1, feature_count))
    except InputError:  # The explanation methods report the row that the pipeline rejects.
        return {}
    transformed = transformed.reshape(len(case_indices), feature_count + 1, -1)
    is_changed = ~np.isclose(transformed[:, 1:], transformed[:, :1], rtol=1e-9, atol=1e-12, equal_nan=True)
    is_mixed = (is_changed & (feature_index_by_column != np.arange(feature_count)[:, None])).any(axis=2)
    return {
        int(case_indices[case_index]): MIXING_ERROR_TEMPLATE.format(reference.schema.names[feature_index])
        for case_index, feature_index in np.argwhere(is_mixed)
    }


def _transform_rows(model: Model, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs that the final estimator uses for `rows`, and the feature index of each input column."""
    if model.linear is not None:
        return model.linear.compute_terms(rows, 0), np.arange(rows.shape[1])
    assert model.trees is not None
    forest = model.trees.forest
    used_columns = np.unique(forest.splits.column[~forest.is_leaf])
    return model.trees.prepare(rows)[:, used_columns], model.trees.owner[used_columns]
