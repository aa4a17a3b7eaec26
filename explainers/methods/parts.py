"""The numeric arrays of an explanation. The first axis of every array is the case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Parts:
    """The arrays that every method returns.

    Attributes
    ----------
    weights : ndarray of shape (case_count, feature_count)
        The attributions. NaN marks a feature that the method did not select.
    base : ndarray of shape (case_count,)
        The value to which the weights are added.
    prediction : ndarray of shape (case_count,)
        The explanation's estimate of the score: `base` plus the sum of `weights`. For LIME's ridge surrogate with
        "local" sampling it equals `base`, because those weights are sensitivities.
    score : ndarray of shape (case_count,)
        The model's output, in the unit of the weights.
    """

    weights: np.ndarray
    base: np.ndarray
    prediction: np.ndarray
    score: np.ndarray

    def __getitem__(self, indexer: slice | np.ndarray) -> Self:
        return type(self)(**{name: array[indexer] for name, array in vars(self).items()})

    @classmethod
    def concatenate(cls, chunks: Sequence[Self]) -> Self:
        """Concatenate every array of `chunks` along the case axis."""
        return cls(**{name: np.concatenate([vars(chunk)[name] for chunk in chunks]) for name in vars(chunks[0])})

    def to_opposite_class(self, score_total: float) -> Self:
        """Return the parts for the other class of a binary classifier whose two scores sum to `score_total`."""
        totals = {name: score_total - getattr(self, name) for name in ("base", "prediction", "score")}
        return replace(self, weights=0 - self.weights, **totals)


@dataclass(frozen=True, eq=False)
class LimeParts(Parts):
    """LIME's arrays. `r2` and `is_undersampled` have shape (case_count,), and the others the shape of `weights`.

    Each weight applies to the feature values in the interval (`lower`, `upper`].
    """

    r2: np.ndarray
    slopes: np.ndarray  # Per reference standard deviation; NaN if binned or unselected, and for a tree surrogate.
    lower: np.ndarray
    upper: np.ndarray
    is_undersampled: np.ndarray  # Whether the proximity kernel leaves too few effective samples for a fit.

    def to_opposite_class(self, score_total: float) -> Self:
        return replace(super().to_opposite_class(score_total), slopes=0 - self.slopes)


@dataclass(frozen=True, eq=False)
class FloorParts(Parts):
    """forestFloor's arrays."""

    bootstrap: np.ndarray  # The mean root value of the trees used, minus the training mean. It is part of `base`.

    def to_opposite_class(self, score_total: float) -> Self:
        return replace(super().to_opposite_class(score_total), bootstrap=0 - self.bootstrap)
