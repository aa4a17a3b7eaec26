"""Terminal output: results go to standard output, and progress and notes to standard error."""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import IO

from explainers.core.errors import InputError
from explainers.core.messages import render_message
from explainers.runtime.progress import use_listener

PROGRESS_DELAY_SECONDS = 0.5  # Shorter tasks show no progress.
SHOW_CURSOR = b"\x1b[?25h"


class _TextToStderr(io.TextIOBase):
    """A replacement for `sys.stdout` that diverts printed text, such as LightGBM's warnings, from the results."""

    def __init__(self, buffer: IO[bytes]) -> None:
        self.buffer = buffer

    def write(self, text: str) -> int:
        return sys.stderr.write(text)


def get_stdout_buffer() -> IO[bytes]:
    """Return the binary standard output, or raise InputError if it is closed."""
    if sys.stdout is None:
        raise InputError("Standard output is closed. Name a file with --out.")
    return sys.stdout.buffer


def flush_or_discard_stdout() -> None:
    """Flush standard output. If that fails, discard the buffered data, or Python would report it again at exit."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def restore_cursor() -> None:
    """Show the terminal's cursor, for a forced exit that skips the progress bar's cleanup."""
    with suppress(OSError):
        if os.isatty(2):
            os.write(2, SHOW_CURSOR)


def print_to_stderr(*lines: str) -> None:
    """Print `lines`, naming any option in them by its command-line flag."""
    for line in lines:
        print(render_message(line, "cli"), file=sys.stderr, flush=True)


@contextmanager
def _open_progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    """Show a progress bar, and yield a function of (description, fraction) that updates it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda description, fraction: bar.update(task, description=description, completed=fraction or 0)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a bar on a terminal, and elsewhere a line every few seconds. Printed text goes to standard error."""
    next_update_time, update_bar = time.monotonic() + PROGRESS_DELAY_SECONDS, None

    def handle_progress(description: str, fraction: float | None) -> None:
        nonlocal next_update_time, update_bar
        if time.monotonic() < next_update_time:
            return
        if sys.stderr.isatty():
            update_bar = update_bar or stack.enter_context(_open_progress_bar())
            update_bar(description, fraction)
        else:
            next_update_time = time.monotonic() + 3
            print_to_stderr(f"{description}…" + ("" if fraction is None else f" {fraction:.0%}"))

    with ExitStack() as stack, use_listener(handle_progress):
        if sys.stdout is not None:
            stack.enter_context(redirect_stdout(_TextToStderr(sys.stdout.buffer)))
        yield
