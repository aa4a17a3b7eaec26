"""Write files atomically, while treating links, permissions and devices as shell redirection does."""

import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

TEMPORARY_PREFIX = ".unfinished-"
MAX_TEMPORARY_AGE_SECONDS = 24 * 3600

_temporary_paths: set[Path] = set()
_commit_lock = threading.Lock()  # Held during the steps that process exit must not interrupt.


def is_stream(path: Path) -> bool:
    """Return whether `path` exists but is not a regular file: a pipe or a device, but also a directory."""
    return path.exists() and not path.is_file()


def open_atomic(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open `path` for binary writing. Its content changes only if the block completes without an exception.

    An existing file keeps its links, owner and permissions, and a new file gets the defaults of its directory. A stream
    is written directly.
    """
    if is_stream(path):
        return path.open("wb")
    target = Path(os.path.realpath(path))
    if path.exists() and (_is_descriptor_link(path) or not _is_replaceable(target)):
        return _open_with_copy(path)
    return open_with_rename(target)


def _is_descriptor_link(path: Path) -> bool:
    """Return whether `path` links to an open file descriptor, as /dev/stdout does.

    A rename would detach the descriptor from the file.
    """
    while path.is_symlink():
        if os.path.realpath(path.parent).startswith("/proc/"):
            return True
        path = path.parent / path.readlink()
    return False


def _is_replaceable(path: Path) -> bool:
    """Return whether a rename over `path` is permitted, and would preserve its links, owner and mount."""
    if sys.platform == "win32":  # Python cannot copy Windows access control lists.
        return False
    status = path.lstat()
    has_single_link = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    is_owned = status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())
    is_mounted = status.st_dev != path.parent.stat().st_dev
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return has_single_link and is_owned and is_writable and not is_mounted


@contextmanager
def open_with_rename(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file in the directory of `path`, and rename it to `path` if the block completes."""
    prune_temporary_files(path.parent)
    temporary_path = path.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))
    try:
        with _commit_lock:
            _temporary_paths.add(temporary_path)
            temporary_path.touch(mode=0o600 if path.exists() else 0o666, exist_ok=False)
        with temporary_path.open("wb") as file:
            yield file
            if path.exists():  # The new content must be on disk before the old content is released.
                _sync_to_disk(file)
        with suppress(FileNotFoundError):
            _copy_permissions(path, temporary_path)
        temporary_path.replace(path)
    finally:
        with suppress(OSError):  # The file has been renamed, or was never created.
            temporary_path.unlink()
        _temporary_paths.discard(temporary_path)


def prune_temporary_files(directory: Path, suffix_pattern: str = "[0-9a-f]" * 16) -> None:
    """Delete the temporary files and directories that killed processes left in `directory`.

    These match `TEMPORARY_PREFIX` and the glob `suffix_pattern`, and are unmodified for `MAX_TEMPORARY_AGE_SECONDS`.
    """
    with suppress(OSError):  # Pruning must not fail the write.
        for path in directory.glob(TEMPORARY_PREFIX + suffix_pattern):
            with suppress(OSError):
                status = path.lstat()
                if time.time() - status.st_mtime > MAX_TEMPORARY_AGE_SECONDS:
                    (shutil.rmtree if stat.S_ISDIR(status.st_mode) else os.unlink)(path)


def _sync_to_disk(file: IO[bytes]) -> None:
    """Flush `file` to disk. Network and copy-on-write file systems may report a full disk only at this point."""
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems do not implement fsync.
            raise


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the group, mode and extended attributes of `source` to `destination`, where that is permitted."""
    group = source.stat().st_gid
    with suppress(PermissionError):  # Some file systems do not support permissions.
        if group != destination.stat().st_gid:
            shutil.chown(destination, group=group)
        shutil.copystat(source, destination)  # On Linux, this includes the access control list.
    # copystat also copied the old modification time.
    destination.touch()


@contextmanager
def _open_with_copy(path: Path) -> Iterator[IO[bytes]]:
    """Open an anonymous temporary file, and copy its content into `path` if the block completes."""

    def copy_content() -> None:
        with _commit_lock:
            _overwrite_with_rollback(path, temporary_file)

    path.open("r+b").close()  # Fail before the content is computed if `path` is not writable.
    with tempfile.TemporaryFile() as temporary_file:
        yield temporary_file
        with ThreadPoolExecutor(1) as pool:  # KeyboardInterrupt is raised only in the main thread.
            pool.submit(copy_content).result()


def _overwrite_with_rollback(path: Path, source: IO[bytes]) -> None:
    """Replace the content of `path` in place by that of `source`, and restore the old content if that fails.

    The old content keeps its disk blocks until the new content is written, so the rollback needs no free space. If
    the rollback fails too, or the process is killed, a backup remains in the system's temporary directory.
    """
    descriptor, backup_name = tempfile.mkstemp(prefix="limewood-backup-")
    is_intact = True
    try:
        with os.fdopen(descriptor, "w+b") as backup:
            with path.open("rb") as original:
                shutil.copyfileobj(original, backup)
            backup.flush()
            is_intact = False
            try:
                _overwrite_file(path, source)
            except OSError:
                os.truncate(path, backup.tell())  # Release any appended blocks first.
                _overwrite_file(path, backup)
                is_intact = True
                raise
            is_intact = True
    except OSError as error:
        if is_intact:
            raise
        raise OSError(error.errno, f"{error.strerror}. Its old content is saved in {backup_name}") from error
    finally:
        if is_intact:
            Path(backup_name).unlink()


def _overwrite_file(path: Path, source: IO[bytes]) -> None:
    """Write all of `source` over the content of `path` in place, and truncate it only after syncing to disk."""
    source.seek(0)
    with path.open("r+b") as file:
        shutil.copyfileobj(source, file)
        _sync_to_disk(file)
        file.truncate()


def discard_pending_writes() -> None:
    """Delete this process's temporary files, when it is about to exit without unwinding its stacks.

    This waits for any in-place overwrite to finish. It never releases `_commit_lock`, so that later overwrites and
    calls to `open_with_rename` block.
    """
    _commit_lock.acquire()
    for temporary_path in list(_temporary_paths):
        with suppress(OSError):
            temporary_path.unlink()
