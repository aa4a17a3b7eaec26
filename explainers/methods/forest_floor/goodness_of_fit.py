"""Measure how well feature values determine their contributions, by leave-one-out nearest-neighbour regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.methods.results import Explanation
from explainers.runtime.progress import report

MAX_ROW_COUNT = 20_000
MAX_PAIRED_FEATURE_COUNT = 10
MIN_ROW_COUNT = 4
LEVEL_SCALE = 0.1  # Replaces a category's standard deviation, so that rows with another level are distant.
MISSING_COORDINATE = 1e5  # The standardized coordinate of a missing value, distant from all others.


@dataclass(frozen=True)
class NeighbourSmoother:
    """A k-nearest-neighbour regression of summed contributions `y` on feature values `x` (row_count, feature_count)."""

    x: np.ndarray
    y: np.ndarray
    k: int
    categorical_mask: np.ndarray
    row_indices: np.ndarray  # The index in the result of each row of `x`.

    @classmethod
    def from_result(cls, result: Explanation, features: Sequence[str] | str, k: int | None = None) -> Self:
        """Fit to the contributions of `features` in at most `MAX_ROW_COUNT` rows. `k` defaults to √row_count / 2."""
        result.require_ungrouped("A fitted curve needs")
        schema = result.study.schema
        # Ties between neighbours depend on the row order, so use the order that is independent of the input's.
        row_indices = result.shuffled_indices[:MAX_ROW_COUNT]
        names = [features] if isinstance(features, str) else features
        feature_indices = [schema.get_index(name) for name in names]
        if len(row_indices) < MIN_ROW_COUNT or not feature_indices:
            received = f"{list(names)} and {len(result)} rows"
            raise InputError(f"A goodness of fit needs a feature and at least four rows; got {received}.")
        if k is not None and k < 1:
            raise InputError(f"k must be 1 or more, not {k}.")
        y = np.nansum(result.parts.weights[row_indices][:, feature_indices], axis=1)
        default_k = max(round(len(row_indices) ** 0.5 / 2), 1)
        k = min(k or default_k, len(row_indices) - 2)
        categorical_mask = np.array([schema[j].levels is not None for j in feature_indices])
        return cls(result.selection.rows[:, feature_indices][row_indices], y, k, categorical_mask, row_indices)

    def _standardize(self, x: np.ndarray) -> np.ndarray:
        """Return the z-scores of `x`, with level codes divided by `LEVEL_SCALE` and NaN as `MISSING_COORDINATE`."""
        non_missing = np.ma.masked_invalid(self.x)
        sd = non_missing.std(axis=0).filled(0)
        sd = np.where(sd > 0, sd, 1)
        scaled = (x - non_missing.mean(axis=0).filled(0)) / np.where(self.categorical_mask, LEVEL_SCALE, sd)
        return np.nan_to_num(scaled, nan=MISSING_COORDINATE)

    def predict(self, x: np.ndarray | None = None) -> np.ndarray:
        """Return the Epanechnikov-weighted mean of the `k` nearest rows at `x`, or leave-one-out at each fitted row."""
        from scipy.spatial import KDTree

        coordinates = self._standardize(self.x)
        tree = KDTree(coordinates)
        if x is None:
            distances, indices = _drop_self_matches(*tree.query(coordinates, self.k + 2))
        else:
            distances, indices = tree.query(self._standardize(x), self.k + 1)
        bandwidth = np.maximum(distances[:, -1:], 1e-12)  # The distance to the nearest unused row.
        weights = np.maximum(1 - (distances[:, :-1] / bandwidth) ** 2, 1e-6)
        return (weights * self.y[indices[:, :-1]]).sum(axis=1) / weights.sum(axis=1)

    @property
    def r2(self) -> float:
        """The squared correlation between `y` and its leave-one-out predictions."""
        return _compute_squared_correlation(self.predict(), self.y)


def _drop_self_matches(distances: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove each row from its own neighbours. Both arrays have shape (row_count, neighbour_count)."""
    row_count = len(indices)
    self_mask = indices == np.arange(row_count)[:, None]
    # Among many duplicates, a query can miss the row itself. Drop its farthest neighbour instead.
    self_mask[~self_mask.any(axis=1), -1] = True
    return distances[~self_mask].reshape(row_count, -1), indices[~self_mask].reshape(row_count, -1)


def _compute_squared_correlation(fitted: np.ndarray, y: np.ndarray) -> float:
    """Return the squared Pearson correlation, or NaN if either array is constant."""
    return float(np.corrcoef(fitted, y)[0, 1] ** 2) if np.ptp(fitted) and np.ptp(y) else float("nan")


def goodness_of_fit(result: Explanation, features: Sequence[str] | str, k: int | None = None) -> float:
    """Compute forestFloor's R²: how well the values of some features predict their summed contributions.

    Parameters
    ----------
    result : Explanation
        Contributions of at least four rows, without feature groups.
    features : str or sequence of str
        The feature names.
    k : int, optional
        The number of nearest other rows from which each row is predicted. The default is √row_count / 2.

    Returns
    -------
    float
        The squared correlation in [0, 1], averaged over the classes in `result`. NaN if the contributions are constant.

    Raises
    ------
    InputError
        If `result` has groups or too few rows, if `features` is empty or unknown, or if `k` is less than 1.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.explain_floor(ex.load_study("toy"))
    >>> ex.goodness_of_fit(result, "x1") > 0.8 > ex.goodness_of_fit(result, "x3")
    True
    """
    results = [result.explain_class(output) for output in np.unique(result.outputs).tolist()]
    return float(np.mean([NeighbourSmoother.from_result(class_result, features, k).r2 for class_result in results]))


def rank_pairs(result: Explanation, k: int | None = None) -> pd.DataFrame:
    """Rank pairs of features by how much a joint fit improves on two separate fits, which indicates an interaction.

    Only the ten features whose contributions have the largest variance are paired.

    Parameters
    ----------
    result, k
        As in `goodness_of_fit`.

    Returns
    -------
    DataFrame
        One row per pair (`first`, `second`), by descending `gain`. `apart` is the R² of the pair's summed contributions
        from two one-feature fits, and `together` from one joint fit. `gain` is their difference times the pair's
        fraction of the variance of all contributions. With three or more classes, the ranking is for the class in the
        column `label`.

    Raises
    ------
    InputError
        If `result` has groups or too few rows, or if `k` is less than 1.

    Examples
    --------
    >>> import explainers as ex
    >>> pairs = ex.rank_pairs(ex.explain_floor(ex.load_study("toy")))
    >>> pairs.loc[0, ["first", "second"]].tolist()
    ['x3', 'x4']
    """
    result.require_ungrouped("Ranking the pairs needs")
    result = result.to_single_class()
    variance = result.weights.var().sort_values(ascending=False)
    features = variance.index[variance > 0][:MAX_PAIRED_FEATURE_COUNT]
    single_fits = {name: NeighbourSmoother.from_result(result, name, k).predict() for name in features}
    pairs = list(combinations(sorted(single_fits, key=result.study.features.index), 2))
    records = []
    for i, (first, second) in enumerate(pairs):
        report("Ranking pairs", i / len(pairs))
        pair_smoother = NeighbourSmoother.from_result(result, [first, second], k)
        apart = _compute_squared_correlation(single_fits[first] + single_fits[second], pair_smoother.y)
        together = pair_smoother.r2
        gain = (together - apart) * pair_smoother.y.var(ddof=1) / variance.sum()
        records.append((first, second, apart, together, gain))
    table = pd.DataFrame(records, columns=["first", "second", "apart", "together", "gain"])
    if len(result.study.classes) > 2:
        table["label"] = result.label.iloc[0]
    return table.sort_values("gain", ascending=False, ignore_index=True)
