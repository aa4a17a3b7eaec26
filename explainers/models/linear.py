"""A user's linear model, represented as one additive term per feature."""

from dataclasses import dataclass, replace

import numpy as np

from explainers.models.transforms import RowFunction

MAX_BATCH_CELL_COUNT = 4_000_000


@dataclass(frozen=True, eq=False)
class LinearTerms:
    """A `LinearForm` with explicit coefficients.

    `prepare` maps a study's encoded rows to the model's columns, and `owner` holds the feature index of each column.
    """

    coefficients: np.ndarray  # shape (output_count, column_count)
    intercepts: np.ndarray
    output_unit: str
    owner: np.ndarray
    prepare: RowFunction = np.asarray

    def get_intercept(self, output: int) -> float:
        return float(self.intercepts[output])

    def compute_terms(self, rows: np.ndarray, output: int) -> np.ndarray:
        """Return coefficient × value for `output`, summed over each feature's columns, in the shape of `rows`.

        A matrix product is avoided because its rounding depends on the batch size.
        """
        if np.array_equal(self.owner, np.arange(rows.shape[1])):
            return self.prepare(rows) * self.coefficients[output]
        order = np.argsort(self.owner, kind="stable")
        features, starts = np.unique(self.owner[order], return_index=True)
        terms = np.zeros(rows.shape)
        batch_size = max(MAX_BATCH_CELL_COUNT // len(order), 1)
        for start in range(0, len(rows), batch_size):
            column_terms = self.prepare(rows[start : start + batch_size]) * self.coefficients[output]
            terms[start : start + batch_size, features] = np.add.reduceat(column_terms[:, order], starts, axis=1)
        return terms

    def reorder_outputs(self, order: list[int]) -> "LinearTerms":
        """Return the model whose output k is this model's output `order[k]`."""
        return replace(self, coefficients=self.coefficients[order], intercepts=self.intercepts[order])
