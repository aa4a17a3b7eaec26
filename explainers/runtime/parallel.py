"""Run work in threads on all CPU cores, or on a Dask cluster. Threads suffice because kernels release the GIL."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import TypeVar

from explainers.core.errors import InputError
from explainers.runtime.progress import REPORT_INTERVAL_SECONDS, cancel_when, report

T = TypeVar("T")
R = TypeVar("R")

CPU_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Called at the start of each worker thread. The dashboard uses it to lower their priority.
worker_initializer: ContextVar[Callable[[], object] | None] = ContextVar("worker_initializer", default=None)


def split_into_slices(item_count: int, max_size: int, min_parallel_size: int = 1) -> list[slice]:
    """Split `range(item_count)` into near-equal slices of at most `max_size` items.

    Returns at least one slice per CPU core, provided that each then has `min_parallel_size` items or more.
    """
    required_count = math.ceil(item_count / max_size)
    parallel_count = min(CPU_COUNT, item_count // min_parallel_size)
    slice_count = max(required_count, parallel_count, 1)
    return [slice(item_count * i // slice_count, item_count * (i + 1) // slice_count) for i in range(slice_count)]


def map_in_threads(function: Callable[[T], R], items: Sequence[T], message: str) -> Iterator[R]:
    """Yield `function(item)` for each of `items` in order, and report progress as `message`.

    Each call has its own thread pool, so a long job cannot starve a short one. If the caller is interrupted or
    cancelled, each thread stops at its next progress report, and so do the threads that it started.
    """
    if len(items) == 1:
        report(message)
        yield function(items[0])
        return
    cancel_event = threading.Event()

    def run_item(item: T) -> R:
        with cancel_when(cancel_event.is_set):
            return function(item)

    prefetch_count = 2 * CPU_COUNT
    pool = ThreadPoolExecutor(CPU_COUNT, initializer=worker_initializer.get())
    try:
        futures = deque(pool.submit(run_item, item) for item in items[:prefetch_count])
        for i in range(len(items)):
            report(message, i / len(items))
            while wait([futures[0]], REPORT_INTERVAL_SECONDS).not_done:
                report(message, i / len(items))
            result = futures.popleft().result()
            if i + prefetch_count < len(items):
                futures.append(pool.submit(run_item, items[i + prefetch_count]))
            yield result
    finally:
        cancel_event.set()
        pool.shutdown(cancel_futures=True)


def map_on_cluster(
    function: Callable[[int, T], R], chunks: Sequence[T], scheduler_address: str, message: str
) -> Iterator[R]:
    """Yield `function(index, chunk)` for each of `chunks` in order, computed by the Dask cluster."""
    try:
        from explainers.runtime.dask_executor import run_chunks
    except ModuleNotFoundError:
        raise InputError('--scheduler needs Dask. In the Limewood directory, run: pip install ".[dask]"') from None
    return run_chunks(function, chunks, scheduler_address, message)
