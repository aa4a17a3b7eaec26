"""Row 50: a write is atomic, and preserves links, permissions and devices."""

import codecs
import io
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import explainers as ex
from explainers.core.atomic_write import open_atomic
from explainers.io.writer import to_csv_bytes, write_table_chunks

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="links, pipes and modes are POSIX's")
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
NOBODY_ID = 65534


def write_new_content(path):
    with open_atomic(path) as file:
        file.write(b"new")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def existing_path(tmp_path):
    path = tmp_path / "old.csv"
    path.write_bytes(b"old, and longer")
    return path


@pytest.mark.parametrize("link_to", [Path.symlink_to, Path.hardlink_to])
def test_write_through_link_updates_target(existing_path, link_to):
    link = existing_path.with_name("link.csv")
    link_to(link, existing_path)
    write_new_content(link)
    assert existing_path.read_bytes() == b"new"
    assert link.samefile(existing_path)


def test_dangling_symlink_is_preserved(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_new_content(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"


@pytest.mark.parametrize("permissions", [0o600, 0o664])
def test_mode_is_preserved_and_temporary_file_is_private(existing_path, permissions):
    existing_path.chmod(permissions)
    os.utime(existing_path, (0, 0))
    with open_atomic(existing_path) as file:
        file.write(b"new")
        assert [get_mode(path) for path in existing_path.parent.iterdir() if path != existing_path] == [0o600]
    assert (existing_path.read_bytes(), get_mode(existing_path)) == (b"new", permissions)
    assert existing_path.stat().st_mtime > 0


@pytest.mark.skipif(not IS_ROOT, reason="only root can give a file away")
@pytest.mark.parametrize("owner", [(NOBODY_ID, NOBODY_ID), (0, NOBODY_ID)])
def test_owner_and_group_are_preserved(existing_path, owner):
    os.chown(existing_path, *owner)
    write_new_content(existing_path)
    assert (existing_path.stat().st_uid, existing_path.stat().st_gid) == owner
    assert existing_path.read_bytes() == b"new"


@pytest.mark.skipif(IS_ROOT, reason="root may write anything")
def test_read_only_file_raises_but_read_only_directory_does_not(existing_path):
    existing_path.parent.chmod(0o500)
    write_new_content(existing_path)
    existing_path.parent.chmod(0o700)
    assert existing_path.read_bytes() == b"new"
    existing_path.chmod(0o400)
    with pytest.raises(ex.InputError, match="Permission denied"):
        write_table_chunks([b"newer"], existing_path)


def test_new_file_is_created_in_destination_directory(existing_path):
    """On Windows, a file inherits the access control list of the directory in which it is created."""
    with open_atomic(existing_path.with_name("new.csv")):
        assert [path.is_file() for path in existing_path.parent.iterdir()] == [True, True]
    assert get_mode(existing_path.with_name("new.csv")) == get_mode(existing_path)


@pytest.mark.parametrize("is_linked", [False, True])
def test_interrupt_preserves_old_content(existing_path, is_linked):
    if is_linked:
        existing_path.with_name("link").hardlink_to(existing_path)
    initial_paths = set(existing_path.parent.iterdir())
    with pytest.raises(KeyboardInterrupt), open_atomic(existing_path) as file:
        file.write(b"half" * 100_000)
        raise KeyboardInterrupt
    assert existing_path.read_bytes() == b"old, and longer"
    assert set(existing_path.parent.iterdir()) == initial_paths


@pytest.mark.parametrize("name", ["pipe.csv", "pipe.parquet"])
def test_named_pipe_receives_table_and_is_preserved(iris, tmp_path, name):
    pipe = tmp_path / name
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(pipe.read_bytes)
        ex.write_explanations(iris, pipe, ["floor"], [5])
    assert pipe.is_fifo()
    if name.endswith(".csv"):
        assert future.result().startswith(b"case,")
    else:
        assert len(pd.read_parquet(io.BytesIO(future.result()))) == 4


def test_terminal_device_receives_content():
    reader, device = os.openpty()
    with os.fdopen(reader, "rb", buffering=0) as terminal, os.fdopen(device, "wb"):
        write_new_content(Path(os.ttyname(device)))
        assert terminal.read(3) == b"new"


def test_byte_order_mark_is_written_to_files_only(iris, tmp_path):
    path = tmp_path / "out.csv"
    stream = io.BytesIO()
    for destination in (path, stream):
        ex.write_explanations(iris, destination, ["lime"])
    assert stream.getvalue().startswith(b"case,")
    assert path.read_bytes() == codecs.BOM_UTF8 + stream.getvalue()
    table = pd.read_csv(path)
    assert table.columns[0] == "case"
    assert table.condition.str.contains("≤").any()


def test_csv_encodes_missing_values_and_special_characters():
    frame = pd.DataFrame({'a,"b"\n': ["x", None], "mixed": [1.5, "y"], "level": pd.Categorical([None, "low"])})
    assert to_csv_bytes(frame) == b'"a,""b""\n","mixed","level"\n"x","1.5",\n,"y","low"\n'
    assert to_csv_bytes(frame[["mixed"]]) == b'mixed\n"1.5"\n"y"\n'
    assert to_csv_bytes(frame[["mixed"]], header=False) == b'"1.5"\n"y"\n'
