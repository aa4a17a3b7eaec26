"""Everything that one browser has uploaded. All its tabs share one workspace, which outlives their sessions."""

import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from shiny import reactive
from shiny.session import session_context

from explainers.core.errors import InputError
from explainers.sources.source import StudySource
from limewood.app.uploads.history import AdjustmentHistory
from limewood.app.uploads.lazy_directory import LazyDirectory
from limewood.app.uploads.scan_list import ScanList
from limewood.app.uploads.scan_study import ScanListStudy

T = TypeVar("T")
STUDY_KEY_PREFIX = "upload"


def create_study_key() -> str:
    """Return a new study key. It is not secret, but random, so that a stale URL cannot open a later upload."""
    return f"{STUDY_KEY_PREFIX}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class TableStudy:
    """The study of an uploaded table. `directory` holds hard links to its files."""

    key: str
    title: str
    source: StudySource
    directory: Path


class Workspace:
    """One browser's files and upload state, as reactive values that any session may read.

    Only `directory` is thread-safe. `stored_bytes` is the size on disk, and `used_bytes`
    excludes the scans that only `undo_list` refers to.
    """

    def __init__(self) -> None:
        self.stored_bytes = 0
        self.history = AdjustmentHistory()
        self.scan_study_key = create_study_key()
        self.directory = LazyDirectory()
        self._form_values: dict[str, tuple[reactive.Value[Any], Any]] = {}
        self.used_bytes = _create_value(0, "used_bytes")
        self.discard_count = _create_value(0, "discard_count")
        self.layout_version = _create_value(0, "layout_version")
        self.scan_list = _create_value(ScanList(), "scan_list")
        self.undo_list: reactive.Value[ScanList | None] = _create_value(None, "undo_list")
        self.scan_study: reactive.Value[ScanListStudy | None] = _create_value(None, "scan_study")
        self.table_study: reactive.Value[TableStudy | None] = _create_value(None, "table_study")

    def get_form_value(self, name: str, default: T) -> reactive.Value[T]:
        """Return the reactive value `name` of the table form, created with `default`. `discard` resets it."""
        if name not in self._form_values:
            self._form_values[name] = (_create_value(default, name), default)
        return self._form_values[name][0]

    def set_table_study(self, source: StudySource, directory: Path) -> str:
        """Replace the previous table's study with `source`, which is already loaded. Return the new study key."""
        with reactive.isolate():
            if previous := self.table_study():
                shutil.rmtree(previous.directory, ignore_errors=True)
        study = TableStudy(create_study_key(), source.get_study().metadata.title, source, directory)
        self.table_study.set(study)
        self.update_usage()
        return study.key

    def set_scan_list(self, scan_list: ScanList, staging_directory: Path | None = None, can_undo: bool = True) -> None:
        """Store `scan_list`, whose new files are in `staging_directory`.

        Any change other than to adjustments invalidates `scan_study`. If `can_undo`, the previous list becomes
        `undo_list`; otherwise that is cleared.
        """
        with reactive.isolate():
            previous = self.scan_list()
            if scan_list == previous:
                return
            scan_directory = self._get_scan_directory()
            for sha256 in _get_hashes(scan_list):
                if staging_directory and not (scan_directory / sha256).exists():
                    (staging_directory / sha256).replace(scan_directory / sha256)
            if not scan_list.has_same_layout(previous):
                self._unload_scan_study()
                self.layout_version.set(self.layout_version() + 1)
        self.scan_list.set(scan_list)
        self.set_undo_list(previous if can_undo else None)

    def set_undo_list(self, undo_list: ScanList | None) -> None:
        """Store `undo_list`, and delete the scan files that neither it nor `scan_list` refers to."""
        self.undo_list.set(undo_list)
        with reactive.isolate():
            referenced_hashes = _get_hashes(self.scan_list()) | _get_hashes(undo_list or ScanList())
        for path in self._list_scan_files():
            if path.name not in referenced_hashes:
                path.unlink(missing_ok=True)
        self.update_usage()

    def prepare_scan_study(self) -> ScanListStudy:
        """Return the study of the current list, and create it if the layout has changed."""
        with reactive.isolate():
            study = self.scan_study()
            if study is None:
                try:
                    study = ScanListStudy.from_list(
                        self.scan_list(), self._get_scan_directory(), self.directory.create_subdirectory()
                    )
                except OSError as error:
                    raise InputError(f"The uploaded scans could not be opened: {error.strerror}.") from None
                self.scan_study.set(study)
        return study

    def update_usage(self) -> None:
        """Recompute `stored_bytes` and `used_bytes`, counting hard-linked files once."""
        with reactive.isolate():
            listed_hashes = _get_hashes(self.scan_list())
        sizes_by_inode = {}
        for directory, _, file_names in os.walk(self.directory.path) if self.directory.path else ():
            for name in file_names:
                with suppress(FileNotFoundError):  # A failed job deletes its directory from another thread.
                    status = Path(directory, name).stat()
                    sizes_by_inode[status.st_ino] = status.st_size
        undo_paths = [path for path in self._list_scan_files() if path.name not in listed_hashes]
        self.stored_bytes = sum(sizes_by_inode.values())
        self.used_bytes.set(self.stored_bytes - sum(path.stat().st_size for path in undo_paths))

    def unload_studies(self) -> None:
        """Free the studies' memory. They are loaded from the stored files when they are next opened."""
        with reactive.isolate():
            self._unload_scan_study()
            if table_study := self.table_study():
                table_study.source.unload_studies()

    def discard(self) -> None:
        """Delete all files and state. The workspace can take new uploads."""
        self.directory.delete(close=False)
        self.history = AdjustmentHistory()
        self.scan_study_key = create_study_key()
        self.scan_list.set(ScanList())
        for value in (self.undo_list, self.scan_study, self.table_study):
            value.set(None)
        for form_value, default in self._form_values.values():
            form_value.set(default)
        with reactive.isolate():
            self.discard_count.set(self.discard_count() + 1)
        self.update_usage()

    def _unload_scan_study(self) -> None:
        if study := self.scan_study():
            shutil.rmtree(study.directory, ignore_errors=True)
        self.scan_study.set(None)

    def _get_scan_directory(self) -> Path:
        """Return the directory of the scans. They are named by SHA-256, so renames and moves change no file."""
        directory = self.directory.ensure_path() / "scans"
        directory.mkdir(exist_ok=True)
        return directory

    def _list_scan_files(self) -> list[Path]:
        return list(self.directory.path.glob("scans/*")) if self.directory.path else []


def _create_value(initial: T, name: str) -> reactive.Value[T]:
    """Create a reactive value outside any session, because Shiny destroys a value with its session or module."""
    with session_context(None):
        return reactive.value(initial, name=name)


def _get_hashes(scan_list: ScanList) -> set[str]:
    return {scan.sha256 for scan in scan_list.scans.values()}
