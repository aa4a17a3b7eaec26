"""Smooth the contributions along one feature, or over a grid of two features."""

from dataclasses import dataclass

import numpy as np

from explainers.methods.forest_floor.goodness_of_fit import MIN_ROW_COUNT, NeighbourSmoother
from explainers.methods.results import Explanation
from explainers.studies.distributions import make_value_grid

CURVE_POINT_COUNT = 60
SURFACE_POINT_COUNT = 30


@dataclass(frozen=True, eq=False)
class MainEffect:
    """One feature's smoothed contribution: `curves` has one array per class, evaluated at the values in `grid`."""

    grid: np.ndarray
    curves: list[np.ndarray]
    r2: float  # The mean goodness of fit of the curves; NaN if it is undefined.


def fit_main_effect(results: list[Explanation], feature: str, k: int | None = None) -> MainEffect:
    """Smooth the contribution of `feature` over `k` neighbours, in `results` that explain one class each.

    All results must have the same rows. With fewer than `MIN_ROW_COUNT` rows, the effect has no curves.
    """
    if len(results[0]) < MIN_ROW_COUNT:
        return MainEffect(np.empty(0), [], float("nan"))
    smoothers = [NeighbourSmoother.from_result(result, feature, k) for result in results]
    values = smoothers[0].x
    grid = np.unique(values[~np.isnan(values)])
    if results[0].study.schema[feature].levels is None and len(grid) >= CURVE_POINT_COUNT:
        grid = np.quantile(grid, np.linspace(0, 1, CURVE_POINT_COUNT))
    elif results[0].study.schema[feature].has_many_levels:
        grid = np.intersect1d(grid, make_value_grid(results[0].study.schema[feature], values[:, 0], CURVE_POINT_COUNT))
    curves = [smoother.predict(grid[:, None]) for smoother in smoothers]
    return MainEffect(grid, curves, float(np.mean([smoother.r2 for smoother in smoothers])))


@dataclass(frozen=True, eq=False)
class JointEffect:
    """The summed contribution of two features: observed as `sums`, and smoothed as `surface`."""

    row_indices: np.ndarray  # The rows of the result that were used.
    values: np.ndarray  # Shape (row_count, 2).
    sums: np.ndarray
    x_grid: np.ndarray
    y_grid: np.ndarray
    surface: np.ndarray  # Shape (len(y_grid), len(x_grid)).


def fit_joint_effect(result: Explanation, features: list[str], k: int | None = None) -> JointEffect:
    """Smooth the summed contribution of two `features` over `k` neighbours, on a grid of their values."""
    smoother = NeighbourSmoother.from_result(result, features, k)
    schema = result.study.schema
    x_grid = make_value_grid(schema[features[0]], smoother.x[:, 0], SURFACE_POINT_COUNT)[:SURFACE_POINT_COUNT]
    y_grid = make_value_grid(schema[features[1]], smoother.x[:, 1], SURFACE_POINT_COUNT)[:SURFACE_POINT_COUNT]
    mesh = np.stack(np.meshgrid(x_grid, y_grid), axis=-1).reshape(-1, 2)
    surface = smoother.predict(mesh).reshape(len(y_grid), len(x_grid))
    order = np.argsort(smoother.row_indices)
    return JointEffect(smoother.row_indices[order], smoother.x[order], smoother.y[order], x_grid, y_grid, surface)
