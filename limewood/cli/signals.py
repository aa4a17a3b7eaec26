"""Handle SIGINT and SIGTERM by raising KeyboardInterrupt, and force an exit if a blocking call delays it."""

import atexit
import os
import signal
import socket
import threading
import time

from explainers.core.atomic_write import discard_pending_writes
from limewood.cli.terminal import restore_cursor

SHUTDOWN_TIMEOUT_SECONDS = 0.7
INTERRUPTED_EXIT_STATUS = 130  # As in Typer: 128 + SIGINT.

server_started = threading.Event()  # Once it is set, a signal is a normal shutdown with status 0.
_interrupt_raised = threading.Event()


def install_signal_handlers() -> None:
    """Install the handlers, and start the watchdog thread that forces an exit after `SHUTDOWN_TIMEOUT_SECONDS`."""
    signal.signal(signal.SIGTERM, _raise_interrupt_once)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # A shell ignores SIGINT for background jobs.
        signal.signal(signal.SIGINT, _raise_interrupt_once)
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    # The wakeup descriptor is written immediately, whereas a Python handler waits for the main thread.
    signal.set_wakeup_fd(sender.detach())
    threading.Thread(target=_force_exit_after_timeout, args=[receiver], daemon=True).start()
    atexit.register(_force_exit_if_interrupted)


def _raise_interrupt_once(*_: object) -> None:
    """Raise KeyboardInterrupt for the first signal only, so that a second one cannot interrupt the cleanup."""
    if not _interrupt_raised.is_set():
        _interrupt_raised.set()
        raise KeyboardInterrupt


def _force_exit_after_timeout(receiver: socket.socket) -> None:
    """Wait for a terminating signal's number on `receiver`, then exit unless the process ends within the timeout."""
    while receiver.recv(1)[0] not in (signal.SIGINT, signal.SIGTERM):
        pass
    time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
    _force_exit()


def _force_exit_if_interrupted() -> None:
    """Exit before interpreter shutdown stops the watchdog and runs finalizers, which may block on other threads."""
    if _interrupt_raised.is_set():
        _force_exit()


def _force_exit() -> None:
    """Discard unfinished output files, restore the cursor, and end the process without running finalizers."""
    discard_pending_writes()
    restore_cursor()
    os._exit(0 if server_started.is_set() else INTERRUPTED_EXIT_STATUS)
