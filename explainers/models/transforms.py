"""Combinators for functions of encoded rows. They are classes, not closures, so that Dask can pickle a model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RowFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Composition:
    """Applies `first` and then `second`."""

    first: RowFunction
    second: RowFunction

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.second(self.first(rows))


@dataclass(frozen=True, eq=False)
class ColumnConcatenator:
    """Concatenates the columns that `transforms` produce."""

    transforms: tuple[RowFunction, ...]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([transform(rows) for transform in self.transforms])
