"""Shapley values computed by a model's library, for trees that cannot be converted to a `Forest`."""

from dataclasses import dataclass, replace

import numpy as np

from explainers.models.transforms import RowFunction


@dataclass(frozen=True, eq=False)
class NativeShap:
    """A library's Shapley value routine.

    `compute` maps encoded rows to an array of shape (row_count, output_count, feature_count + 1) in `output_unit`,
    whose last entry is the base value. Two classes have the outputs (−x, x). `note` is shown to the user with the
    values. `to_score` is the inverse link function. `output_order` maps the study's outputs to the model's; None means
    the same order.
    """

    compute: RowFunction
    output_unit: str
    note: str
    to_score: RowFunction
    output_order: tuple[int, ...] | None = None

    def compute_values(self, rows: np.ndarray, output: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the attributions for `output`, of shape (row_count, feature_count), and each row's base value."""
        values = self.compute(rows)[:, output if self.output_order is None else self.output_order[output]]
        return values[:, :-1], values[:, -1]

    def reconstruct_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return the scores implied by the sum of the Shapley values of `rows`, in the model's class order."""
        return self.to_score(self.compute(rows).sum(axis=2))

    def reorder_outputs(self, order: list[int]) -> "NativeShap":
        """Return the routine whose output k is this routine's output `order[k]`."""
        previous = self.output_order
        return replace(self, output_order=tuple(order if previous is None else (previous[output] for output in order)))

    def prepend_transform(self, prepare: RowFunction, feature_index_by_column: np.ndarray) -> "NativeShap":
        """Return a routine for rows that `prepare` maps to the input columns of this routine.

        `feature_index_by_column` holds each column's source feature, whose value is the sum over its columns.
        """

        def compute(rows: np.ndarray) -> np.ndarray:
            by_column = self.compute(prepare(rows))
            by_feature = np.zeros((*by_column.shape[:2], rows.shape[1] + 1))
            for column, feature in enumerate([*feature_index_by_column.tolist(), rows.shape[1]]):
                by_feature[:, :, feature] += by_column[:, :, column]
            return by_feature

        return replace(self, compute=compute)
