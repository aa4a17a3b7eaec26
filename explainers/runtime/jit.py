"""Compile kernels with numba, and cache them on disk. A corrupt or unwritable cache only causes recompilation.

This is the only module that uses numba's private API. `tests/explainers/runtime/test_jit.py` fails if that changes.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import caching, event, serialize

from explainers.runtime.kernel_digest import compute_kernel_digest
from explainers.runtime.progress import report_without_cancelling


class CompilationListener(event.Listener):
    """Reports compilation as progress, to explain the delay at the first call of a kernel."""

    def on_start(self, _: object) -> None:
        report_without_cancelling("Compiling the fast kernels (first start only)")

    def on_end(self, _: object) -> None:
        """Do nothing: the next progress report replaces the message."""


event.register("numba:compile", CompilationListener())


class ChecksummedCacheImpl(caching.CompileResultCacheImpl):
    """Stores a checksum with each compiled kernel, because numba would execute corrupt machine code."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        """Serialize the compiled kernel `result`, and return the SHA-256 checksum and the bytes."""
        data = serialize.dumps(super().reduce(result))
        return hashlib.sha256(data).digest(), data

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        """Deserialize the output of `reduce`. Raise `ValueError` if its checksum does not match."""
        checksum, data = stored
        if hashlib.sha256(data).digest() != checksum:
            raise ValueError("The checksum of the cached kernel does not match.")
        return super().rebuild(context, pickle.loads(data))


class KernelCache(caching.FunctionCache):
    """A disk cache for `kernel` that is keyed by its code, and that survives a damaged file or a full disk.

    numba's own cache checks only the kernel's source file, so it misses changes to callees in other modules.
    """

    _impl_class = ChecksummedCacheImpl

    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel.py_func)
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached kernel for the argument types `signature`, or None if it is absent, stale or corrupt."""
        # The digest is computed on first use, because callees may be defined after the kernel.
        self._cache_file._source_stamp = compute_kernel_digest(self._kernel)
        try:
            return super().load_overload(signature, context)
        except Exception:  # The entry is corrupt. Reset the index, so that the kernel is compiled and stored again.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store the compiled kernel `result` for the argument types `signature`, and ignore any failure."""
        with suppress(Exception):  # The disk is full, or a corrupt index could not be replaced.
            super().save_overload(signature, result)


def _make_jit_decorator(allocates: bool, **options: Any) -> Any:
    """Return `njit` with `options`, without the unused C wrapper, and with reference counting if `allocates`."""
    fixed_options: dict[str, Any] = {"no_cfunc_wrapper": True, "_nrt": allocates}
    return njit(**fixed_options, **options)


def inline_kernel(function: Callable[..., Any]) -> Any:
    """Compile a small `function` that allocates no arrays, to be inlined into the kernels that call it.

    LLVM does the inlining, which compiles much faster than numba's `inline="always"`.
    """
    return _make_jit_decorator(allocates=False, forceinline=True)(function)


def compile_kernel(allocates: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `njit(nogil=True, **options)` that caches the kernel in a `KernelCache`.

    Pass `allocates=False` for a kernel that creates no arrays or lists. It then needs no reference counting, and both
    compiles and runs faster.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = _make_jit_decorator(allocates, nogil=True, **options)(function)
        with suppress(RuntimeError, OSError):  # No cache directory is writable, so each process compiles the kernel.
            kernel._cache = KernelCache(kernel)
        return kernel

    return decorate
