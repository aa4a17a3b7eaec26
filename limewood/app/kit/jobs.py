"""Jobs: tasks that each run in a separate thread, so that they do not block the event loop that serves all sessions."""

import asyncio
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from explainers.core.errors import InputError
from explainers.core.messages import render_message
from explainers.runtime.parallel import worker_initializer
from explainers.runtime.progress import Cancelled, use_listener
from limewood.app.kit.throttle import JobThrottle

T = TypeVar("T")
Task = Callable[[], T | Iterator[T]]  # An iterator yields successive partial results.

# After this time, a job counts as long-running and its progress is displayed.
LONG_JOB_SECONDS = 0.5
CPU_BOUND_SECONDS = 0.1  # A job that has used less CPU time is slow only because the server is busy.
CANCEL_TIMEOUT_SECONDS = 2  # The time for which a cancelled job is awaited.
WORKER_NICENESS = 10  # Parallel workers have a lower priority than rendering.
LONG_JOB_NICENESS = 19  # Long CPU-bound jobs have the lowest priority.
logger = logging.getLogger("limewood")


class Job(Generic[T]):
    """One execution of `task`. Create it on the event loop.

    `results` is empty until the task produces a result, and then holds only the latest one. `is_incremental` is true if
    the task returned an iterator. `message` and `fraction_done` come from the latest `progress.report`.
    """

    def __init__(self, task: Task[T]) -> None:
        self.results: list[T] = []
        self.is_incremental = False
        self.error_message = ""
        self.message = "Working"
        self.fraction_done: float | None = None
        self.is_cancelled = False
        self._task = task
        self._start_time = time.monotonic()
        self._throttle = JobThrottle()
        self._finished = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    @property
    def is_long_running(self) -> bool:
        return time.monotonic() - self._start_time > LONG_JOB_SECONDS

    async def run(self) -> "Job[T]":
        """Run the task in a new thread, and return `self` when it ends or its cancellation times out."""
        if not self.is_cancelled:
            thread = threading.Thread(target=self._execute_task, daemon=True)
            # `Thread.start` blocks until the new thread is scheduled, which would stall the event loop.
            await asyncio.to_thread(thread.start)
            await self._finished.wait()
        return self

    def cancel(self) -> None:
        """Request cancellation. The task stops at its next `progress.report`."""
        if not self._finished.is_set():
            self.is_cancelled = True
            self._loop.call_later(CANCEL_TIMEOUT_SECONDS, self._finished.set)

    def _on_progress(self, message: str, fraction_done: float | None) -> None:
        """Record a progress report from the task's thread, and cancel or throttle the task if that is due."""
        if self.is_cancelled:
            raise Cancelled
        self.message = message
        self.fraction_done = fraction_done
        if self.is_long_running and time.thread_time() > CPU_BOUND_SECONDS:
            _lower_thread_priority(LONG_JOB_NICENESS)
            self._throttle.pause_if_due(lambda: self.is_cancelled)

    def _execute_task(self) -> None:
        worker_initializer.set(partial(_lower_thread_priority, WORKER_NICENESS))
        try:
            with use_listener(self._on_progress), suppress(Cancelled):
                output = self._task()
                self.is_incremental = isinstance(output, Iterator)
                for result in output if isinstance(output, Iterator) else [output]:
                    self.results = [result]
        except InputError as error:
            self.error_message = render_message(error, "dashboard")
        except Exception as error:  # A bug in one task must not stop the page or the other cards.
            if not self.is_cancelled:  # After cancellation, the cause may be the interpreter's shutdown.
                logger.exception("Background task failed")
            self.error_message = f"This view failed ({type(error).__name__}). The server's log has the details."
        with suppress(RuntimeError):  # The event loop is closed if the server has stopped.
            self._loop.call_soon_threadsafe(self._finished.set)


def make_failing_task(error: Exception) -> Task:
    """Return a task that raises `error`, so that a `Job` reports it like any other failure."""

    def raise_error() -> None:
        raise error

    return raise_error


def start_prefetch(task: Callable[[], object]) -> None:
    """Run `task`, which only fills a cache, in a thread. Errors are left to the card that needs the result."""

    def run_task() -> None:
        with suppress(Exception):
            task()

    threading.Thread(target=run_task, daemon=True).start()


def _lower_thread_priority(niceness_increment: int) -> None:
    """Add `niceness_increment` to this thread and to those that it starts. Only Linux has per-thread priorities."""
    if sys.platform == "linux":
        with suppress(OSError):  # A host may forbid the change.
            os.nice(niceness_increment)
