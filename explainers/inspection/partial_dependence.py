"""Partial dependence and the individual conditional expectation (ICE) curves that it averages."""

from dataclasses import dataclass

import numpy as np

from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.schema import Feature
from explainers.core.stats import sample_weighted_indices
from explainers.studies.distributions import rank_levels_by_count
from explainers.studies.indicators.collapsed import collapse_study
from explainers.studies.study import Study

CURVE_COUNT = 200
MAX_GRID_SIZE = 40


@dataclass(frozen=True, eq=False)
class PartialDependence(NotebookDisplayMixin):
    """The result of `partial_dependence`.

    Attributes
    ----------
    study : Study
        The study, with its indicator groups collapsed if `feature` names one.
    feature : str
        The name of the varied feature.
    output : int
        The index of the analysed class.
    unit : str
        The unit of `curves`, which is that of the model's attributions.
    grid : ndarray of shape (grid_size,)
        The encoded values of the feature.
    rows : ndarray of shape (row_count, feature_count)
        The sampled reference rows, encoded.
    curves : ndarray of shape (row_count, grid_size)
        The model's output for each row at each grid value.
    centre : float
        The mean output of the unchanged `rows`.
    """

    study: Study
    feature: str
    output: int
    unit: str
    grid: np.ndarray
    rows: np.ndarray
    curves: np.ndarray
    centre: float

    @property
    def mean(self) -> np.ndarray:
        """The partial dependence: the mean of `curves` at each grid value."""
        return self.curves.mean(axis=0)


def partial_dependence(study: Study, feature: str, *, label: object = None) -> PartialDependence:
    """Compute the model's mean output as a function of one feature.

    The feature is set to each value of a grid in 200 reference rows, which are sampled by weight.

    Parameters
    ----------
    study : Study
        The model and its data.
    feature : str
        The name of a feature, of a group of indicator columns, or of one column of a group. In the last case, a row in
        which that column changes takes the whole group from a reference row that has the new value.
    label : object, optional
        The class to analyse. The default is the positive class of a binary classifier, and otherwise the first class.

    Returns
    -------
    PartialDependence
        The `grid`, the individual `curves` and their `mean`.

    Raises
    ------
    InputError
        If `feature` or `label` does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.partial_dependence(ex.load_study("iris"), "petal_length", label="virginica")
    >>> bool(result.mean[-1] > result.mean[0])
    True
    """
    feature_index, column_index = study.feature_map.resolve_name(feature)
    if column_index is None:
        study, column_index = collapse_study(study), feature_index
    output = study.resolve_output(label)
    trees = study.model.trees
    predict = study.model.predict if trees is None else trees.predict_raw
    unit = study.model.unit if trees is None else trees.output_unit

    grid = _make_grid(study.schema[column_index], study.reference_rows[:, column_index])
    rows = study.reference_rows[sample_weighted_indices(study.weights, CURVE_COUNT)]
    grid_rows = np.repeat(rows, len(grid), axis=0)
    if study.feature_map.get_group(column_index):
        donor_indices = _sample_donor_indices(study, column_index, grid).ravel()
        grid_rows = study.feature_map.copy_column(grid_rows, column_index, study.reference_rows, donor_indices)
    else:
        grid_rows[:, column_index] = np.tile(grid, len(rows))
    scores = study.cached("dependence", column_index, compute=lambda: {"curves": predict(grid_rows)})["curves"]
    curves = scores[:, output].reshape(len(rows), -1).copy()
    centre = float(predict(rows)[:, output].mean())
    return PartialDependence(study, study.features[column_index], output, unit, grid, rows, curves, centre)


def _sample_donor_indices(study: Study, column_index: int, grid: np.ndarray) -> np.ndarray:
    """Return, per grid value, sampled reference rows with that value, as indices of shape (CURVE_COUNT, len(grid))."""
    draws = []
    for value in grid:
        indices = np.flatnonzero(study.reference_rows[:, column_index] == value)
        weights = study.weights[indices] if study.weights[indices].any() else np.ones(len(indices))
        draws.append(indices[sample_weighted_indices(weights, CURVE_COUNT, seed=1)])
    return np.column_stack(draws)


def _make_grid(feature: Feature, column: np.ndarray) -> np.ndarray:
    """Return the sorted, encoded values at which `feature` is evaluated, given its reference `column`.

    These are all distinct values if there are few, and the most frequent levels of a high-cardinality category. A
    continuous feature gets half of its grid from quantiles of its distinct values and half from uniform spacing.
    """
    if feature.has_many_levels:
        return np.sort(rank_levels_by_count(feature, column)[:MAX_GRID_SIZE]).astype(float)
    values = np.unique(column[~np.isnan(column)])
    if len(values) <= MAX_GRID_SIZE or feature.levels is not None:
        return values
    quantiles = np.quantile(values, np.linspace(0, 1, MAX_GRID_SIZE // 2))
    uniform = np.linspace(values[0], values[-1], MAX_GRID_SIZE // 2)
    return np.unique(feature.round_to_valid_values(np.r_[quantiles, uniform]))
