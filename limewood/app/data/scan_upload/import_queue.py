"""Import uploaded scans in the background, in order, so that a second upload does not cancel the first."""

import shutil
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from shiny import reactive
from shiny.types import FileInfo, SilentException

from explainers.core.errors import InputError
from limewood.app.data.file_input import get_received_path
from limewood.app.data.scan_upload.list_editor import ScanListEditor
from limewood.app.kit.background import Background
from limewood.app.kit.jobs import Task
from limewood.app.result_card import render_status
from limewood.app.uploads.scan_edits import apply_upload
from limewood.app.uploads.scan_import import ImportedGroup, import_uploads
from limewood.app.uploads.store import UploadSession

ImportResult = list[ImportedGroup] | InputError


@dataclass
class ImportJob:
    """One upload. `files` pairs each uploaded name with the received file. `target` is passed to `apply_upload`."""

    uploads: UploadSession
    files: list[tuple[str, Path]]
    target: str
    staging_directory: Path
    reserved_bytes: int = field(init=False)

    def __post_init__(self) -> None:
        self.reserved_bytes = sum(file.stat().st_size for _, file in self.files)

    def run(self) -> ImportResult:
        """Import the files. An InputError is returned, not raised, so that the list's notice shows it."""
        try:
            return import_uploads(self.files, self.staging_directory, self._reserve_bytes)
        except InputError as error:
            return error

    def delete_files(self) -> None:
        """Delete the received and the staged files, and release their bytes from the upload quota."""
        shutil.rmtree(self.staging_directory, ignore_errors=True)
        for _, file in self.files:
            file.unlink(missing_ok=True)
        self.uploads.release_bytes(self.reserved_bytes)

    def _reserve_bytes(self, byte_count: int) -> None:
        """Reserve `byte_count` more bytes of the upload quota, until `delete_files` releases them."""
        self.uploads.reserve_bytes(byte_count)
        self.reserved_bytes += byte_count


class ScanImportQueue:
    """Imports one upload at a time, and commits it to `editor`. Its progress is shown in `status_ui("importing")`."""

    def __init__(self, uploads: UploadSession, editor: ScanListEditor) -> None:
        self._uploads = uploads
        self._editor = editor
        self._jobs: deque[ImportJob] = deque()
        self._current_job = reactive.value[ImportJob | None](None, name="current_job")
        background: Background[ImportResult] = render_status("importing")(self._prepare_task)

        @reactive.effect
        def _commit() -> None:
            result = background()
            with reactive.isolate():
                self._apply_result(result)
                self._finish_job()

        @reactive.effect
        @reactive.event(background.status)
        def _drop_failed_job() -> None:
            status = background.status()
            if self._jobs and (status.is_cancelled or status.error_message):
                editor.show_error(InputError(status.error_message or "The upload was cancelled. Nothing was added."))
                self._finish_job()

        @reactive.effect(priority=1)
        @reactive.event(uploads.workspace.discard_count, ignore_init=True)
        def _drop_all_jobs() -> None:
            while self._jobs:
                self._finish_job()

    def add_upload(self, file_infos: list[FileInfo], has_target: bool = False) -> None:
        """Enqueue the files of one upload. If `has_target` is true, each name has the prefix "TARGET/".

        www/uploads.js adds that prefix.
        """
        try:
            files = [(info["name"], get_received_path(info)) for info in file_infos]
            target = files[0][0].partition("/")[0] if has_target else ""
            files = [(name.removeprefix(f"{target}/"), file) for name, file in files]
            self._jobs.append(ImportJob(self._uploads, files, target, self._uploads.directory.create_subdirectory()))
        except InputError as error:
            self._editor.show_error(error)
            return
        self._current_job.set(self._jobs[0])

    def _prepare_task(self) -> Task[ImportResult]:
        job = self._current_job()
        if job is None:
            raise SilentException
        return job.run

    def _apply_result(self, result: ImportResult) -> None:
        """Add the current job's imported scans to the list, or show its error."""
        job = self._jobs[0]
        try:
            if isinstance(result, InputError):
                raise result
            edit = apply_upload(self._uploads.workspace.scan_list(), result, job.target)
            self._editor.commit(edit, job.staging_directory)
        except InputError as error:
            self._editor.show_error(error)
        except OSError as error:
            self._editor.show_error(InputError(f"The files could not be stored: {error.strerror}."))

    def _finish_job(self) -> None:
        """Remove the current job and its files, and start the next job if there is one."""
        self._jobs.popleft().delete_files()
        self._current_job.set(self._jobs[0] if self._jobs else None)
