"""A content-addressed cache: bounded in memory and, for results that are slow to compute, on disk."""

import dataclasses
import hashlib
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from explainers.core.atomic_write import open_with_rename
from explainers.core.hashing import compute_sha256
from explainers.core.paths import get_asset_directory, get_cache_directory

T = TypeVar("T")
Arrays = dict[str, np.ndarray]

MAX_MEMORY_BYTES = 128_000_000
MAX_TRANSIENT_BYTES = 8_000_000
MIN_ENTRY_BYTES = 32_000  # Each entry counts as at least this size, which bounds the number of small entries.
OVERHEAD_BYTES = 200  # The approximate size of an empty array or dict.
MAX_DISK_BYTES = 2_000_000_000
PERSIST_THRESHOLD_SECONDS = 1.0


@cache
def compute_code_digest() -> str:
    """Return a hash of the package's source and data files, which invalidates the entries of other releases."""
    files = [*sorted(Path(__file__).parents[1].rglob("*.py")), *sorted(get_asset_directory("data").glob("*.*"))]
    return compute_sha256(np.__version__, *(hashlib.sha256(path.read_bytes()).digest() for path in files))


def _estimate_bytes(value: object) -> int:
    """Return the approximate memory size of `value`, including the contents of containers and dataclasses."""
    if isinstance(value, np.ndarray):
        return value.nbytes + OVERHEAD_BYTES
    if isinstance(value, dict):
        return sum(map(_estimate_bytes, value.values())) + OVERHEAD_BYTES
    if isinstance(value, list | tuple):
        return sum(map(_estimate_bytes, value)) + OVERHEAD_BYTES // 2
    if dataclasses.is_dataclass(value):
        return _estimate_bytes(vars(value))
    return sys.getsizeof(value)


class Cache:
    """A thread-safe cache that computes each key once. Callers must not modify the values that it returns.

    If `is_persistent`, dicts of arrays can also be stored in the cache directory.
    """

    def __init__(self, is_persistent: bool = False) -> None:
        self._is_persistent = is_persistent
        self._memory = LRUCache[str, Any](MAX_MEMORY_BYTES, lambda value: max(_estimate_bytes(value), MIN_ENTRY_BYTES))
        # An entry counts as at most half the capacity, so that the last two are kept whatever their size.
        self._transient = LRUCache[str, Any](
            MAX_TRANSIENT_BYTES, lambda value: min(_estimate_bytes(value), MAX_TRANSIENT_BYTES // 2)
        )
        self._lock = threading.Lock()
        self._key_locks: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()  # A study that is pickled for a worker starts with an empty cache.

    def get_or_compute(
        self,
        key_parts: tuple[object, ...],
        compute: Callable[[], T],
        always_persist: bool = False,
        is_large: bool = False,
    ) -> T:
        """Return the cached value for `key_parts`, or else call `compute` and cache its result.

        A persistent cache also stores a dict of arrays on disk, if it took over `PERSIST_THRESHOLD_SECONDS` to compute
        or if `always_persist` is set. Set `is_large` for large values that are cheap to recompute: they go to a small
        separate cache, and so evict nothing else.
        """
        key = compute_sha256(*key_parts)
        memory = self._transient if is_large else self._memory
        with self._lock:
            lock = self._key_locks.setdefault(key, threading.RLock())
        with lock:
            with self._lock:
                value: Any = memory.get(key)
            if value is None and self._is_persistent:
                value = _read_entry(key)
            if value is None:
                start = time.perf_counter()
                value = compute()
                is_slow = not is_large and time.perf_counter() - start > PERSIST_THRESHOLD_SECONDS
                if self._is_persistent and isinstance(value, dict) and (always_persist or is_slow):
                    _write_entry(key, value)
            with self._lock, suppress(ValueError):  # LRUCache rejects a value that exceeds its capacity.
                if key not in memory:
                    memory[key] = value
        return value

    def clear(self) -> None:
        """Remove all entries from memory. Entries on disk remain."""
        with self._lock:
            self._memory.clear()
            self._transient.clear()


def read_disk_entry(key_parts: tuple[object, ...]) -> Arrays | None:
    """Return the arrays that are stored on disk for `key_parts`, or None."""
    return _read_entry(compute_sha256(*key_parts))


def _get_entry_path(key: str) -> Path:
    return get_cache_directory() / f"{compute_sha256(compute_code_digest(), key)}.npz"


def _compute_checksum(key: str, arrays: Arrays) -> str:
    """Return the hash of `key` and of the names and values of `arrays`, which detects a corrupt entry."""
    return compute_sha256(key, *arrays, *arrays.values())


def _read_entry(key: str) -> Arrays | None:
    """Return the arrays on disk for the hashed `key`, or None if the entry is absent or corrupt."""
    try:
        with _get_entry_path(key).open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
        checksum = str(arrays.pop("_checksum"))
        return arrays if checksum == _compute_checksum(key, arrays) else None
    except Exception:  # An absent or corrupt entry is a cache miss.
        return None


def _write_entry(key: str, arrays: Any) -> None:
    """Store the dict `arrays` on disk under the hashed `key`, unless it needs pickle, is too large or writing fails."""
    needs_pickle = any(np.asarray(array).dtype.hasobject for array in arrays.values())
    if needs_pickle or _estimate_bytes(arrays) > MAX_DISK_BYTES:
        return
    with suppress(OSError):  # The value can be recomputed if the disk is full or read-only.
        get_cache_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        with open_with_rename(_get_entry_path(key)) as file:
            np.savez(file, _checksum=_compute_checksum(key, arrays), **arrays)
        _prune_entries()


def _prune_entries() -> None:
    """Delete entries so that the newest ones fit in `MAX_DISK_BYTES`."""
    remaining_bytes = MAX_DISK_BYTES
    for path in sorted(get_cache_directory().glob("*.npz"), key=lambda path: -path.stat().st_mtime):
        size = path.stat().st_size
        if size > remaining_bytes:
            path.unlink()
        else:
            remaining_bytes -= size


SHARED_CACHE = Cache(is_persistent=True)
