"""File downloads that are built in a thread, and cancelled when their client disconnects."""

import codecs
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
from htmltools import Tag
from shiny import render, ui
from shiny.session import require_active_session
from shiny.types import SilentException, SilentOperationInProgressException

from explainers.core.errors import InputError
from explainers.io.writer import to_csv_bytes
from limewood.app.kit.jobs import Job, make_failing_task

CHUNK_BYTES = 1 << 20


def make_csv_link(id: str = "csv", label: str = "Download CSV") -> Tag:
    return ui.download_link(id, label, class_="download")


def render_download(name: str | Callable[[], str]) -> Callable[[Callable[[], Any]], render.download_link]:
    """Return a decorator that registers a download with the file name `name`, which may be a reactive function.

    The decorated function returns a DataFrame, or a task that returns a DataFrame, bytes or the Path of a temporary
    file. Any failure shows a notification and aborts the response, so that the browser saves no file.
    """

    def get_filename() -> str:
        """Return the last 120 characters of `name`, with unsafe characters replaced by "-"."""
        raw_name = "nothing.txt"
        with suppress(SilentException, InputError):
            raw_name = name() if callable(name) else name
        return "".join(character if character.isalnum() or character in "._-" else "-" for character in raw_name)[-120:]

    def decorate(prepare: Callable[[], Any]) -> render.download_link:
        @wraps(prepare)
        async def stream_content() -> AsyncIterator[bytes]:
            try:
                task = prepare()
            except SilentOperationInProgressException:
                _abort_download("Its result is still being computed. Try again when the result is shown.")
            except SilentException as error:
                _abort_download(str(error) or "There is no result to save.")
            except Exception as error:
                task = make_failing_task(error)
            async for chunk in _iter_chunks(task):
                yield chunk

        return render.download_link(filename=get_filename)(stream_content)

    return decorate


async def _iter_chunks(task: Any) -> AsyncIterator[bytes]:
    """Run `task` in a job, unless it is already a value, and yield its bytes. A file is deleted afterwards."""

    def build_content() -> bytes | Path:
        content = task() if callable(task) else task
        return to_csv_download(content) if isinstance(content, pd.DataFrame) else content

    job = Job(build_content)
    unregister = require_active_session(None).on_ended(job.cancel)
    try:
        await job.run()
    finally:
        job.cancel()
        unregister()
    if not job.results:
        _abort_download(job.error_message)
    (content,) = job.results
    if isinstance(content, bytes):
        yield content
        return
    try:
        with content.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        _abort_download(f"Its temporary file could not be read: {error.strerror}.")
    finally:
        content.unlink(missing_ok=True)


class DownloadAbortedError(ConnectionAbortedError):
    """Aborts a download's response, so that the browser cannot mistake a partial file for a complete one."""


def _abort_download(reason: str) -> NoReturn:
    """Abort the response, and show a non-empty `reason` in a notification that replaces any earlier failure's."""
    if reason:
        ui.notification_show(f"The file could not be made. {reason}", type="error", duration=None, id="download_error")
    raise DownloadAbortedError


def should_log_record(record: logging.LogRecord) -> bool:
    """Return False for the server's log `record` of a deliberately aborted download."""
    return not (record.exc_info and isinstance(record.exc_info[1], DownloadAbortedError))


def to_csv_download(frame: pd.DataFrame) -> bytes:
    """Return `frame` as CSV, with the UTF-8 byte-order mark that Excel requires.

    The index becomes a column, unless it consists of unnamed integers.
    """
    has_default_index = frame.index.names == [None] and frame.index.dtype.kind == "i"
    if not has_default_index:
        names = [f"{name} (group)" if name in frame.columns else name for name in frame.index.names]
        frame = frame.rename_axis(names).reset_index()
    return codecs.BOM_UTF8 + to_csv_bytes(frame.rename(columns=str))
