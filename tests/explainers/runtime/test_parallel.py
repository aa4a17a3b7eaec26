"""Thread pools and their cancellation."""

import threading
import time

import pytest

from explainers.runtime.parallel import map_in_threads
from explainers.runtime.progress import report, use_listener


def test_interrupt_cancels_nested_threads():
    """Row 57: Ctrl-C in a script or a notebook stops all worker threads."""
    started = threading.Event()
    timed_out_items = []
    deadline = time.monotonic() + 20

    def run_until_deadline(item):
        started.set()
        while time.monotonic() < deadline:
            report("Working")
            time.sleep(0.01)
        timed_out_items.append(item)

    def run_nested(item):
        return list(map_in_threads(run_until_deadline, range(3), "Working"))

    def interrupt_after_start(message, fraction):
        if started.is_set():
            raise KeyboardInterrupt

    initial_threads = set(threading.enumerate())
    with use_listener(interrupt_after_start), pytest.raises(KeyboardInterrupt):
        list(map_in_threads(run_nested, range(3), "Working"))
    assert timed_out_items == []
    assert set(threading.enumerate()) <= initial_threads
