"""Content hashes for cache keys and reports. Reports print them, so the algorithm must never change."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

HASH_CHUNK_BYTES = 1_000_000  # An array is copied in chunks of this size.


class LazyRowArray(Iterable[np.ndarray]):
    """A float64 matrix that yields one row at a time, and has the same hash as the materialized matrix."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...


def compute_sha256(*parts: object) -> str:
    """Return the hex digest of `parts`.

    A numeric array contributes its dtype, shape and bytes in row-major order. Any other value contributes its repr.
    """
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype != object:
            hasher.update(f"{part.dtype}{part.shape}".encode())
            rows = np.atleast_1d(part)
            chunk_row_count = max(HASH_CHUNK_BYTES // max(rows[:1].nbytes, 1), 1)
            for start in range(0, len(rows), chunk_row_count):
                hasher.update(rows[start : start + chunk_row_count].tobytes())
        elif isinstance(part, LazyRowArray):
            hasher.update(f"float64{part.shape}".encode())
            for row in part:
                hasher.update(row.data)
        else:
            hasher.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode() + b"\0")
    return hasher.hexdigest()
