"""Row 94: a failed write leaves the old content, and leftover temporary files are pruned."""

import errno
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from explainers import InputError
from explainers.bullets import download
from explainers.core import atomic_write
from explainers.io.writer import open_output

resource = pytest.importorskip("resource")
OLD_CONTENT = b"old," * 1000
NEW_CONTENT = b"new;" * 100_000


@pytest.fixture
def system_temporary_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("system")
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture(params=["file", "symlink", "hard link", "windows"])
def output_path(request, tmp_path, monkeypatch, system_temporary_directory):
    """A path that leads to target.csv, which holds `OLD_CONTENT`."""
    target = tmp_path / "target.csv"
    target.write_bytes(OLD_CONTENT)
    if request.param == "windows":
        monkeypatch.setattr(atomic_write, "sys", SimpleNamespace(platform="win32"))
    if request.param in ("file", "windows"):
        return target
    link = tmp_path / "link.csv"
    (link.symlink_to if request.param == "symlink" else link.hardlink_to)(target)
    return link


def write_with_size_limit(path, max_bytes, staged_byte_count):
    """Write `NEW_CONTENT`. After `staged_byte_count` bytes, any write past offset `max_bytes` fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        with open_output(path) as file:
            file.write(NEW_CONTENT[:staged_byte_count])
            file.flush()
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
            file.write(NEW_CONTENT[staged_byte_count:])


def test_old_content_survives_failure_while_staging(output_path, system_temporary_directory):
    paths = set(output_path.parent.iterdir())
    with pytest.raises(InputError, match="Could not write"):
        write_with_size_limit(output_path, 50_000, staged_byte_count=0)
    assert output_path.read_bytes() == OLD_CONTENT
    assert set(output_path.parent.iterdir()) == paths
    assert not list(system_temporary_directory.iterdir())


@pytest.mark.parametrize("max_bytes", [1000, 50_000], ids=["during backup", "during overwrite"])
@pytest.mark.parametrize("output_path", ["hard link", "windows"], indirect=True)
def test_old_content_survives_failure_while_overwriting(output_path, max_bytes, system_temporary_directory):
    with pytest.raises(InputError, match="Could not write"):
        write_with_size_limit(output_path, max_bytes, len(NEW_CONTENT))
    assert output_path.read_bytes() == OLD_CONTENT
    assert output_path.samefile(output_path.with_name("target.csv"))
    assert not list(system_temporary_directory.iterdir())


@pytest.mark.parametrize("output_path", ["symlink"], indirect=True)
def test_symlink_target_is_replaced_without_a_second_copy(output_path):
    write_with_size_limit(output_path, 50_000, len(NEW_CONTENT))
    assert output_path.is_symlink()
    assert output_path.read_bytes() == NEW_CONTENT


@pytest.mark.parametrize("content", [b"", b"short", NEW_CONTENT], ids=len)
def test_successful_write_leaves_only_new_content(output_path, content, system_temporary_directory):
    with open_output(output_path) as file:
        file.write(content)
    assert output_path.with_name("target.csv").read_bytes() == content
    assert not list(system_temporary_directory.iterdir())


@pytest.mark.parametrize("output_path", ["hard link"], indirect=True)
def test_error_names_backup_if_rollback_fails(output_path, monkeypatch, system_temporary_directory):
    def fail_fsync(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail_fsync)
    with pytest.raises(InputError) as raised, open_output(output_path) as file:
        file.write(NEW_CONTENT)
    (backup,) = system_temporary_directory.iterdir()
    assert f"Its old content is saved in {backup}" in str(raised.value)
    assert backup.read_bytes() == OLD_CONTENT


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_open_descriptor_receives_content(tmp_path):
    with (tmp_path / "redirected.csv").open("w+b") as redirected:
        with open_output(Path(f"/dev/fd/{redirected.fileno()}")) as file:
            file.write(b"new")
        assert redirected.read() == b"new"


def test_write_prunes_only_stale_temporary_files(tmp_path):
    stale, active, unrelated = (tmp_path / f".unfinished-{suffix}" for suffix in ("0" * 16, "1" * 16, "thesis.txt"))
    for path in (stale, active, unrelated):
        path.touch()
    for path in (stale, unrelated):
        os.utime(path, (0, 0))
    with open_output(tmp_path / "out.csv"):
        pass
    assert set(tmp_path.iterdir()) == {active, unrelated, tmp_path / "out.csv"}


def test_fetch_prunes_stale_temporary_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("LIMEWOOD_HOME", str(tmp_path))
    (tmp_path / "studies").mkdir()
    stale = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=tmp_path / "studies"))
    (stale / "partial.csv").touch()
    os.utime(stale, (0, 0))
    with pytest.raises(InputError, match="does not contain"):
        download.install_files("example", {"absent.csv": download.PublishedFile("", "")}, source=tmp_path)
    assert not list((tmp_path / "studies").iterdir())
