"""Process-wide memory and scheduling settings, which only the `limewood` command may change."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Parameters of glibc's `mallopt`.
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8


def configure_allocators() -> None:
    """Make Arrow and glibc return freed memory to the system. By default they retain large arrays, per thread."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(M_ARENA_MAX, 2)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 20)


@contextmanager
def tune_server_startup() -> Iterator[None]:
    """Suspend garbage collection while the block imports the server, and tune the interpreter for low latency."""
    sys.setswitchinterval(0.001)  # The event loop and short jobs then wait less for the GIL.
    gc.disable()  # Imports allocate many objects and free almost none.
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(10_000)  # A full collection blocks every session, so make it rare.
        gc.enable()
