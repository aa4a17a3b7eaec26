"""Map the contributions of a three-class model to points in the probability simplex."""

import numpy as np

from explainers.core.errors import InputError
from explainers.methods.results import Explanation
from explainers.models.units import get_score_total


def simplex(result: Explanation, feature: str | None = None) -> np.ndarray:
    """Return each row's position in the simplex of three class probabilities.

    Parameters
    ----------
    result : Explanation
        Contributions of a three-class model whose scores sum to 1.
    feature : str, optional
        With a feature, a point is the class rates plus that feature's contributions; a point outside the simplex is
        scaled back along its direction to the boundary. By default, a point is the row's (out-of-bag) scores.

    Returns
    -------
    ndarray of shape (row_count, 3)
        Non-negative rows that sum to 1.

    Raises
    ------
    InputError
        If the model does not have three classes, if its scores do not sum to 1, or if `feature` is unknown.

    Examples
    --------
    >>> import explainers as ex
    >>> points = ex.simplex(ex.explain_floor(ex.load_study("iris"), ["5", "70"]), "petal_length")
    >>> points.shape, points.sum(axis=1).round(6).tolist()
    ((2, 3), [1.0, 1.0])
    """
    if len(result.study.classes) != 3 or get_score_total(result.unit) != 1:
        received = f"{len(result.study.classes)} classes and the unit {result.unit!r}"
        raise InputError(f"The simplex needs three classes whose scores sum to 1; this result has {received}.")
    parts = [result.explain_class(output).parts for output in range(3)]
    if feature is None:
        return np.column_stack([part.score for part in parts])
    rates = get_class_rates(result)
    offsets = np.column_stack([part.weights[:, result.players.get_index(feature)] for part in parts])
    shrinkage = np.divide(rates, -offsets, out=np.ones_like(offsets), where=rates + offsets < 0)
    return np.maximum(rates + shrinkage.min(axis=1, keepdims=True) * offsets, 0)


def get_class_rates(result: Explanation) -> np.ndarray:
    """Return each class's rate in the training data, with shape (class_count,): the mean of `base` - `bootstrap`."""
    results = [result.explain_class(output) for output in range(len(result.study.classes))]
    return np.array([(class_result.base - class_result.bootstrap.fillna(0)).mean() for class_result in results])
