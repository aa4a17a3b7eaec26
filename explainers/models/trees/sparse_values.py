"""Sparse storage for node values. In a deep tree with many classes, most nodes contain only one or two classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explainers.core.hashing import LazyRowArray
from explainers.runtime.cache import Arrays


@dataclass(frozen=True, eq=False)
class SparseValues(LazyRowArray):
    """An array of shape (output_count, node_count) in compressed sparse column format.

    The non-zero values of node `n` are `entry_value[first_entry[n] : first_entry[n + 1]]`, and `entry_output` holds
    their output indices. Index one output at a time: `np.asarray` allocates the full dense array.
    """

    n_outputs: int
    first_entry: np.ndarray
    entry_output: np.ndarray
    entry_value: np.ndarray

    @classmethod
    def from_dense(cls, value: np.ndarray) -> "SparseValues":
        nodes, outputs = np.nonzero(value.T != 0)
        counts = np.bincount(nodes, minlength=value.shape[1])
        return cls(len(value), _compute_offsets(counts), outputs.astype(np.int32), value[outputs, nodes])

    @classmethod
    def concatenate(cls, parts: Sequence["SparseValues"]) -> "SparseValues":
        """Concatenate `parts` along the node axis."""
        return cls(
            parts[0].n_outputs,
            first_entry=_compute_offsets(np.concatenate([np.diff(part.first_entry) for part in parts])),
            entry_output=np.concatenate([part.entry_output for part in parts]),
            entry_value=np.concatenate([part.entry_value for part in parts]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_outputs, len(self.first_entry) - 1

    def __len__(self) -> int:
        return self.n_outputs

    def __getitem__(self, output: int) -> np.ndarray:
        entries = np.flatnonzero(self.entry_output == output)
        nodes = np.searchsorted(self.first_entry, entries.astype(np.uint32), side="right") - 1
        value = np.zeros(self.shape[1])
        value[nodes] = self.entry_value[entries]
        return value

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[output] for output in range(self.n_outputs))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(list(self), dtype)

    def is_valid(self) -> bool:
        """Return whether the offsets are consistent, all output indices are in range and all values are finite."""
        return bool(
            (self.first_entry[:-1] <= self.first_entry[1:]).all()
            and self.first_entry[-1] == len(self.entry_output) == len(self.entry_value)
            and ((self.entry_output >= 0) & (self.entry_output < self.n_outputs)).all()
            and np.isfinite(self.entry_value).all()
        )

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(part) for name, part in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "SparseValues":
        return cls(int(arrays["n_outputs"]), arrays["first_entry"], arrays["entry_output"], arrays["entry_value"])


def _compute_offsets(counts: np.ndarray) -> np.ndarray:
    """Return `first_entry` for the `counts` of entries by node: 0 followed by their cumulative sums."""
    return np.r_[0, np.cumsum(counts)].astype(np.uint32)
