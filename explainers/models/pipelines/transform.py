"""Transform a study's rows into the input of a pipeline's final estimator, if no step mixes features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.schema import Schema
from explainers.models.family import Family
from explainers.models.pipelines.column_lineage import ColumnOrigin
from explainers.models.pipelines.probing import to_dataframe
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.transforms import RowFunction

MAX_DENSE_CELL_COUNT = 4_000_000  # A sparse matrix is converted to dense in batches of this size.


@dataclass(frozen=True, eq=False)
class RowTransformer:
    """A row transform that runs a pipeline's preprocessing steps.

    Rows are decoded by `schema`, passed through `transform`, encoded by `inner_schema` and passed to `next_transform`.
    If `column_indices` is given, only those columns are kept. Absent entries of a sparse matrix become
    `sparse_fill_value`.
    """

    transform: Callable[[pd.DataFrame], Any]
    schema: Schema
    inner_schema: Schema
    sparse_fill_value: float
    next_transform: RowFunction = np.asarray
    column_indices: np.ndarray | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        transformed = self.transform(self.schema.decode(rows))
        if not hasattr(transformed, "toarray"):
            return self._encode_output(transformed)
        transformed = transformed.tocsr()
        batch_size = max(MAX_DENSE_CELL_COUNT // transformed.shape[1], 1)
        batches = (transformed[start : start + batch_size] for start in range(0, len(rows), batch_size))
        return np.concatenate([self._encode_output(to_dense(batch, self.sparse_fill_value)) for batch in batches])

    def _encode_output(self, transformed: Any) -> np.ndarray:
        """Encode the steps' dense output `transformed` as floats, then apply `next_transform` and `column_indices`."""
        if any(feature.levels is not None for feature in self.inner_schema):
            encoded = self.inner_schema.encode(to_dataframe(transformed))[0]
        elif isinstance(transformed, np.ndarray) and transformed.ndim == 2 and transformed.dtype.kind in "fiub":
            encoded = np.asarray(transformed, float)
        else:
            encoded = to_dataframe(transformed).to_numpy(float, na_value=np.nan)
        encoded = self.next_transform(encoded)
        return encoded if self.column_indices is None else encoded[:, self.column_indices]


@dataclass(frozen=True, eq=False)
class PipelineTransform:
    """A pipeline's final `estimator`, with what is needed to convert it alone and map its columns to features.

    `training` is the transformed reference, which is subsampled unless `has_all_rows`. `origins` has one entry per
    transformed column. `non_nullable_features` are indices of the user's features.
    """

    estimator: Family
    training: TrainingData
    transformer: RowTransformer
    origins: Sequence[ColumnOrigin]
    non_nullable_features: frozenset[int]
    has_all_rows: bool

    def get_feature_indices(self, used_columns: np.ndarray) -> np.ndarray:
        """Return each column's feature index. Raises `UnsupportedModelError` if any of `used_columns` is ambiguous."""
        for column in used_columns.tolist():
            if self.origins[column].ambiguity:
                raise UnsupportedModelError(self.origins[column].ambiguity)
        return np.array([min(origin.sources, default=0) for origin in self.origins])


def to_dense(matrix: Any, fill_value: float) -> Any:
    """Return a sparse `matrix` as an array with `fill_value` for absent entries, and any other object unchanged."""
    if not hasattr(matrix, "toarray"):
        return matrix
    if fill_value == 0:
        return matrix.toarray()
    entries = matrix.tocoo()
    array = np.full(matrix.shape, fill_value)
    array[entries.row, entries.col] = entries.data
    return array
