"""A temporary directory that is created on first use."""

import shutil
import tempfile
import threading
from pathlib import Path

from explainers.core.errors import InputError


class LazyDirectory:
    """A private temporary directory. `path` is None while it does not exist. All methods are thread-safe."""

    def __init__(self) -> None:
        self.path: Path | None = None
        self._is_closed = False
        self._lock = threading.RLock()

    def ensure_path(self) -> Path:
        """Return `path`, and create the directory if necessary. Raise InputError if it is closed."""
        with self._lock:
            if self._is_closed:
                raise InputError("This session has ended. Reload the page.")
            self.path = self.path or Path(tempfile.mkdtemp(prefix="limewood-"))
            return self.path

    def create_subdirectory(self) -> Path:
        with self._lock:
            return Path(tempfile.mkdtemp(dir=self.ensure_path()))

    def delete(self, close: bool = True) -> None:
        """Delete the directory. If `close` is true, a job that is still running cannot create it again."""
        with self._lock:
            self._is_closed |= close
            if self.path:
                shutil.rmtree(self.path, ignore_errors=True)
            self.path = None
