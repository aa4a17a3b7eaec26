"""`locked_cached_property` under concurrent reads."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

from explainers.core.cached_property import locked_cached_property


class BlockingProperty:
    def __init__(self):
        self.entered = threading.Semaphore(0)
        self.release_event = threading.Event()

    @locked_cached_property
    def value(self):
        self.entered.release()
        assert self.release_event.wait(30)
        return object()


def test_slow_instance_does_not_block_other_instances():
    slow, fast = BlockingProperty(), BlockingProperty()
    fast.release_event.set()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(lambda: slow.value)
        slow.entered.acquire()
        is_done = bool(wait([pool.submit(lambda: fast.value)], timeout=10).done)
        slow.release_event.set()
    assert is_done


def test_concurrent_reads_compute_value_once():
    shared = BlockingProperty()
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(lambda: shared.value) for _ in range(2)]
        shared.entered.acquire()
        has_entered_twice = shared.entered.acquire(timeout=0.2)
        shared.release_event.set()
    assert not has_entered_twice
    assert futures[0].result() is futures[1].result() is shared.value
