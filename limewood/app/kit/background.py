"""A reactive calculation that runs in the background, on Shiny's ExtendedTask."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from shiny import reactive, req
from shiny.session import require_active_session
from shiny.types import SilentException

from explainers.core.errors import InputError
from limewood.app.kit.jobs import Job, Task, make_failing_task

T = TypeVar("T")
PROGRESS_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class JobStatus:
    """The state of a job as `status_ui` displays it. All fields are empty after success, and before the job is slow."""

    message: str = ""
    fraction_done: float | None = None
    error_message: str = ""
    is_cancelled: bool = False


class Background(Generic[T]):
    """A decorator that works like `reactive.calc`, but computes its value in a thread.

    The first call starts the task. Callers are suspended until there is a result, and are stopped silently if the task
    fails. When a reactive input changes, the running task is cancelled and a new one starts, so the latest call wins.

    Parameters
    ----------
    prepare : callable
        Reads reactive values, and returns the task: a function without arguments, which must read none. A task that
        returns an iterator publishes each item as a partial result.

    Attributes
    ----------
    status : reactive value of JobStatus
        The progress or error of the latest task, for `status_server`.
    """

    def __init__(self, prepare: Callable[[], Task[T]]) -> None:
        self.status = reactive.value(JobStatus(), name="status")
        self._prepare = prepare
        self._is_pending = False  # True while the latest job waits for the ExtendedTask.
        self._restart_count = reactive.value(0, name="restart_count")
        self._latest_job = reactive.value[Job[T] | None](None, name="latest_job")
        self._partial_results = reactive.value[list[T] | None](None, name="partial_results")
        self._current_job = reactive.calc(self._start_job)
        reactive.effect(self._update_status)
        require_active_session(None).on_ended(self.cancel)

    def __call__(self) -> T:
        job = self._current_job()
        if self._has_ended(job):
            if job.error_message or not job.results:
                raise SilentException(job.error_message)  # Outputs stay empty, and a download shows this message.
        else:
            req(self._partial_results() and job.is_incremental and job.results, cancel_output="progress")
        return job.results[0]

    def cancel(self) -> None:
        """Cancel the running job. Its latest partial result remains available."""
        with reactive.isolate():
            if job := self._latest_job():
                job.cancel()

    def restart(self) -> None:
        """Cancel the running job, discard its results and invalidate the callers, which starts a new job."""
        self.cancel()
        self._latest_job.set(None)
        self._partial_results.set(None)
        with reactive.isolate():
            self._restart_count.set(self._restart_count() + 1)

    @cached_property
    def _task(self) -> reactive.ExtendedTask[[Job[T]], Job[T]]:
        """The ExtendedTask that runs the jobs. It is created lazily, because that takes Shiny 5 ms."""
        return reactive.ExtendedTask(Job.run)

    def _start_job(self) -> Job[T]:
        self._restart_count()
        # A calc's own context offers no invalidation callback, so the inputs are read in a separate one.
        self._input_context = reactive.Context()
        self._input_context.on_invalidate(self.restart)
        try:
            with self._input_context():
                job = Job(self._prepare())
        except InputError as error:
            job = Job(make_failing_task(error))
        self._latest_job.set(job)
        self._is_pending = True
        self._invoke_if_idle(job)
        return job

    def _invoke_if_idle(self, job: Job[T]) -> None:
        """Start `job`, unless the ExtendedTask is busy: `_update_status` then calls this again when it ends.

        This bypasses ExtendedTask's queue, which drops an invocation if two arrive in the flush after a task ends.
        """
        with reactive.isolate():
            if self._is_pending and self._task.status() != "running":
                self._is_pending = False
                self._task.invoke(job)

    def _has_ended(self, job: Job[T]) -> bool:
        """Return whether `job` has finished, failed or been cancelled. `Job.run` returns the job in all three cases."""
        return self._task.status() == "success" and self._task.result() is job

    def _update_status(self) -> None:
        """Publish the latest job's status and partial result, and poll again while it runs."""
        job = self._latest_job()
        status = JobStatus()
        if job and self._has_ended(job):
            status = JobStatus(error_message=job.error_message, is_cancelled=job.is_cancelled)
        elif job:
            self._invoke_if_idle(job)
            reactive.invalidate_later(PROGRESS_INTERVAL_SECONDS)
            if job.is_incremental and job.results:
                self._partial_results.set(job.results)
            if job.is_long_running:
                status = JobStatus(job.message, job.fraction_done)
        with reactive.isolate():
            if status != self.status():
                self.status.set(status)
