"""A thread-safe cached property for values that are slow to compute."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class locked_cached_property(cached_property[T]):
    """A `cached_property` with one lock per instance.

    Concurrent reads of one instance compute the value once, and do not block reads of other instances.
    `functools.cached_property` has one lock for all instances in Python 3.11, and no lock in later versions.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self._registry_lock = threading.Lock()
        self._instance_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def __get__(self, instance: object, owner: type | None = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        with self._registry_lock:
            lock = self._instance_locks.setdefault(id(instance), threading.RLock())
        name = self.func.__name__
        with lock:
            if name not in vars(instance):
                vars(instance)[name] = self.func(instance)
        return vars(instance)[name]
