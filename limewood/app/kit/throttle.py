"""Pause long jobs while new jobs are starting.

A low thread priority is not enough, because such a job still competes for the interpreter lock and the CPU.
"""

import time
from collections.abc import Callable

GRACE_PERIOD_SECONDS = 2.0  # A job is never paused during this initial period.
TIME_SLICE_SECONDS = 0.1  # The time for which a job runs between two pauses.
MAX_PAUSE_SECONDS = 3.0  # This bound lets a job finish under continuous load.
IDLE_SECONDS = 0.3  # The server is idle if no job has started for this long.
POLL_INTERVAL_SECONDS = 0.05


class JobThrottle:
    """The throttle of one job. Creating it records that a job has started, which makes older jobs pause."""

    _last_job_start_time = 0.0  # This is shared by all jobs of the process.

    def __init__(self) -> None:
        JobThrottle._last_job_start_time = time.monotonic()
        self._slice_end_time = time.monotonic() + GRACE_PERIOD_SECONDS

    def pause_if_due(self, is_cancelled: Callable[[], bool]) -> None:
        """If the time slice has expired, sleep and then start a new one.

        The sleep ends when the server is idle, when `is_cancelled()` is true, or after MAX_PAUSE_SECONDS.
        """
        if time.monotonic() < self._slice_end_time:
            return
        deadline = time.monotonic() + MAX_PAUSE_SECONDS
        while time.monotonic() < min(deadline, JobThrottle._last_job_start_time + IDLE_SECONDS) and not is_cancelled():
            time.sleep(POLL_INTERVAL_SECONDS)
        self._slice_end_time = time.monotonic() + TIME_SLICE_SECONDS
