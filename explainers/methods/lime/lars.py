"""The exact lasso path by least angle regression (Efron et al., 2004).

scikit-learn's `lars_path_gram` (1.9.1) is as fast and gives the same path on ordinary data, but not if columns tie. Of
50 random problems each, its path is not the lasso solution in 45 with duplicate columns, in 3 with one-hot columns and
in 50 with equal effects in a factorial design. It seldom warns about the last, so a warning filter is no remedy.
Removing duplicates and perturbing the inputs by 1e-12 repairs its paths, but breaks ties differently: 22 of 100
selections change with duplicate columns, and 50 of 100 in the factorial design.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

TOLERANCE = 1e-9  # Relative to a column's variance, or absolute for a rate.


@dataclass(frozen=True)
class LassoKnot:
    """A point at which a column enters or leaves the path. Between knots, coefficients are linear in the penalty."""

    penalty: float
    coefficients: np.ndarray


class _ActiveSet:
    """The columns with nonzero coefficients, and the Cholesky factor of their covariance."""

    def __init__(self, covariance: np.ndarray) -> None:
        self.covariance = covariance
        self.columns: list[int] = []
        self.cholesky = np.empty((0, 0))
        # Marks active columns, and those found to be collinear with them.
        self.ineligible_mask = np.zeros(len(covariance), bool)

    def add_column(self, column: int) -> None:
        """Make `column` active, or only mark it ineligible if it is collinear with the active columns."""
        from scipy.linalg import solve_triangular

        self.ineligible_mask[column] = True
        size = len(self.columns)
        row = self.covariance[column, self.columns]
        if size:
            row = solve_triangular(self.cholesky, row, lower=True, check_finite=False)
        variance = self.covariance[column, column]
        residual_variance = variance - row @ row
        if residual_variance <= TOLERANCE * variance:
            return
        cholesky = np.zeros((size + 1, size + 1))
        cholesky[:size, :size] = self.cholesky
        cholesky[size, :size] = row
        cholesky[size, size] = np.sqrt(residual_variance)
        self.cholesky = cholesky
        self.columns.append(column)

    def remove_column(self, column: int) -> None:
        self.columns.remove(column)
        self.cholesky = np.linalg.cholesky(self.covariance[np.ix_(self.columns, self.columns)])
        self.ineligible_mask[:] = False
        self.ineligible_mask[self.columns] = True

    def compute_direction(self, signs: np.ndarray) -> np.ndarray:
        """Return the change in each coefficient per unit decrease of the penalty."""
        from scipy.linalg import cho_solve

        direction = np.zeros(len(signs))
        direction[self.columns] = cho_solve((self.cholesky.T, False), signs[self.columns], check_finite=False)
        return direction


def iterate_lasso_knots(
    covariance: np.ndarray, target_covariance: np.ndarray, min_penalty: float
) -> Iterator[LassoKnot]:
    """Yield the knots of the lasso path, from zero coefficients down to `min_penalty`.

    At each knot the coefficients b minimize ½·bᵀ·covariance·b − target_covarianceᵀ·b + penalty·Σ|b|.
    """
    coefficients = np.zeros(len(target_covariance))
    correlations = target_covariance
    penalty = float(np.abs(target_covariance).max())
    yield LassoKnot(penalty, coefficients)
    if penalty <= min_penalty:
        return
    active = _ActiveSet(covariance)
    active.add_column(int(np.abs(target_covariance).argmax()))
    # The bound exceeds any real path's length, and prevents an infinite loop caused by rounding.
    for _ in range(20 * len(target_covariance)):
        direction = active.compute_direction(np.sign(correlations))
        decay = covariance @ direction
        # A column enters once its covariance with the residual, of either sign, is as large as the penalty.
        entry_steps = np.minimum(
            _compute_step_lengths(penalty - correlations, 1 - decay),
            _compute_step_lengths(penalty + correlations, 1 + decay),
        )
        entry_steps[active.ineligible_mask] = np.inf
        exit_steps = _compute_step_lengths(np.abs(coefficients), -np.sign(coefficients) * direction)
        final_step = penalty - min_penalty
        step = float(min(entry_steps.min(), exit_steps.min(), final_step))

        penalty -= step
        coefficients = coefficients + step * direction
        correlations = correlations - step * decay
        if step == exit_steps.min():
            coefficients[exit_steps.argmin()] = 0
            active.remove_column(int(exit_steps.argmin()))
        elif step < final_step:
            active.add_column(int(entry_steps.argmin()))
        if step > 0:
            yield LassoKnot(penalty, coefficients)
        if step == final_step:
            return


def _compute_step_lengths(gap: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Return the step that closes each `gap` at its `rate`; infinity if the rate is not positive."""
    return np.divide(np.maximum(gap, 0), rate, out=np.full(len(gap), np.inf), where=rate > TOLERANCE)
