"""Progress reporting and cooperative cancellation.

A long computation calls `report`. Its caller installs a listener, and cancels it by raising `Cancelled` from there.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar

REPORT_INTERVAL_SECONDS = 0.1  # A waiting thread reports at this interval, so that it can be cancelled.
Listener = Callable[[str, float | None], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Cancelled(BaseException):
    """The result is no longer needed. This derives from BaseException, so that `except Exception` ignores it."""


def report(message: str, fraction: float | None = None) -> None:
    """Report progress to the current listener, if there is one. This is also a cancellation point.

    Parameters
    ----------
    message : str
        The current activity, such as "Reading data.csv".
    fraction : float, optional
        The completed fraction from 0 to 1, if it is known.

    Raises
    ------
    Cancelled
        If the listener cancels the computation.
    """
    if listener := _listener.get():
        listener(message, fraction)


@contextmanager
def use_listener(listener: Listener) -> Iterator[None]:
    """Call `listener(message, fraction)` for each `report` in the block, in place of any outer listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def cancel_when(should_cancel: Callable[[], bool]) -> AbstractContextManager[None]:
    """Cancel the block at its first `report` after `should_cancel()` becomes true.

    Reports in the block are not forwarded to an outer listener.
    """

    def check_cancellation(message: str, fraction: float | None) -> None:
        if should_cancel():
            raise Cancelled

    return use_listener(check_cancellation)


def report_without_cancelling(message: str) -> None:
    """Report `message` from code that must not be interrupted."""
    with suppress(Cancelled):
        report(message)


@contextmanager
def report_step(message: str, fraction: float) -> Iterator[None]:
    """Mark one step of a larger job: each `report` in the block is forwarded as `message` and `fraction`."""
    outer_listener = _listener.get()

    def forward_report(*_: object) -> None:
        if outer_listener:
            outer_listener(message, fraction)

    report(message, fraction)
    with use_listener(forward_report):
        yield
