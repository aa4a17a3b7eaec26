"""Feature selection and ridge regression from weighted covariance matrices.

`covariance` has shape (case_count, column_count + 1, column_count + 1). Its last row and column are the score's.
"""

from itertools import islice

import numpy as np

from explainers.methods.lime.lars import iterate_lasso_knots

MIN_PENALTY = 1e-7  # A smaller correlation with the residual is rounding error.
EXTRA_KNOT_COUNT = 31  # Knots to follow beyond two per requested column, because columns can leave the path.
COLLINEAR_GAIN = -1.0  # The gain of a column that is a linear combination of the selected ones.
SELECTED_GAIN = -2.0  # The gain of a column that is already selected.


def fit_ridge(covariance: np.ndarray, selected: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Fit a ridge regression on the `selected` columns (case_count, k), with `penalty` on standardized columns.

    Returns the coefficients (case_count, k) and each case's weighted R², which is NaN if its score is constant.
    """
    case = np.arange(len(selected))[:, None]
    diagonal = np.arange(selected.shape[1])
    gram = covariance[case[:, :, None], selected[:, :, None], selected[:, None, :]]
    target_covariance = covariance[case, selected, -1]
    penalized = gram.copy()
    variance = gram[:, diagonal, diagonal]
    penalized[:, diagonal, diagonal] = np.where(variance > 0, variance * (1 + penalty), 1)
    coefficients = np.linalg.solve(penalized, target_covariance[:, :, None])[:, :, 0] + 0.0
    fitted_covariance = (gram * coefficients[:, None, :]).sum(axis=2)
    explained = (coefficients * (2 * target_covariance - fitted_covariance)).sum(axis=1)
    total = covariance[:, -1, -1]
    return coefficients, np.divide(explained, total, out=np.full(len(total), np.nan), where=total > 0)


def select_forward(covariance: np.ndarray, k: int) -> np.ndarray:
    """Return, by case, the `k` columns that greedy forward selection on weighted R² adds, in order.

    The selection is computed as a pivoted Cholesky factorization.
    """
    case = np.arange(len(covariance))
    variance = np.einsum("cii->ci", covariance)
    residual_variance = variance.copy()
    target_covariance = covariance[:, -1].copy()
    selected = np.empty((len(case), k), int)
    factors: list[np.ndarray] = []
    for step in range(k):
        gain = np.full(variance.shape, COLLINEAR_GAIN)
        np.divide(target_covariance**2, residual_variance, out=gain, where=residual_variance > 1e-9 * variance)
        gain[case[:, None], selected[:, :step]] = SELECTED_GAIN
        best = gain[:, :-1].argmax(axis=1)
        selected[:, step] = best

        row = covariance[case, best] - sum(previous * previous[case, best, None] for previous in factors)
        pivot = np.where(gain[case, best] < 0, np.inf, residual_variance[case, best])
        factor = row / np.sqrt(pivot)[:, None]
        factors.append(factor)
        residual_variance = residual_variance - factor**2
        target_covariance = target_covariance - factor * factor[:, -1:]
    return selected


def select_highest_weights(covariance: np.ndarray, k: int, penalty: float) -> np.ndarray:
    """Return, by case, the `k` columns with the largest |coefficient| in a ridge regression on all columns."""
    all_columns = np.tile(np.arange(covariance.shape[1] - 1), (len(covariance), 1))
    coefficients, _ = fit_ridge(covariance, all_columns, penalty)
    return np.argsort(-np.abs(coefficients), axis=1, kind="stable")[:, :k]


def select_by_lasso(covariance: np.ndarray, k: int) -> np.ndarray:
    """Return one case's active columns, in order of entry, at the last knot of the lasso path with at most `k`.

    `covariance` is a single matrix here. If no column enters the path, the first `k` columns are returned. If more than
    `k` tied columns enter at its start, the first `k` of those are returned.
    """
    sd = np.sqrt(np.diag(covariance))
    varying = np.flatnonzero(sd[:-1])
    if not len(varying) or not sd[-1]:
        return np.arange(k)
    columns = [*varying, -1]
    correlation = covariance[np.ix_(columns, columns)] / np.outer(sd[columns], sd[columns])
    knots = iterate_lasso_knots(correlation[:-1, :-1], correlation[-1, :-1], MIN_PENALTY)
    active = np.column_stack([knot.coefficients != 0 for knot in islice(knots, 2 * k + EXTRA_KNOT_COUNT)])
    last_knot = np.flatnonzero(active.sum(axis=0) <= k)[-1]
    first_nonempty_knot = active.any(axis=0).argmax()
    selected = np.flatnonzero(active[:, max(last_knot, first_nonempty_knot)])[:k]
    if not len(selected):
        return np.arange(k)
    entry_knots = active[selected].argmax(axis=1)
    return varying[selected[np.argsort(entry_knots, kind="stable")]]
