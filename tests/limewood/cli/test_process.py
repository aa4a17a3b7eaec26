"""The command as a process: signal handling, and failures of standard output."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.helpers import LIMEWOOD_COMMAND, run_limewood_process
from tests.support.websocket_client import connect_client

pytestmark = pytest.mark.slow

EXIT_TIMEOUT_SECONDS = 2  # From the signal to the exit. The interrupted work would take minutes.
SIGNALS = [signal.SIGINT, signal.SIGTERM]
BLOCKING_CALL_SCRIPT = """
import hashlib
from unittest import mock
from explainers.methods import batch
from limewood.cli.commands import main

mock.patch.object(batch, "map_in_threads", lambda *_: hashlib.pbkdf2_hmac("sha256", b"", b"", 2_000_000_000)).start()
main()
"""
# Dask's client has such a finalizer while it is still connecting to its scheduler.
SLOW_FINALIZER_SCRIPT = """
import time
from unittest import mock
from explainers.methods import batch
from limewood.cli.commands import main

class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(600)

lingering = Lingering()
mock.patch.object(batch, "map_in_threads", lambda *_: time.sleep(600)).start()
main()
"""
PROGRAMS = {
    "threads": LIMEWOOD_COMMAND,
    "long call": [sys.executable, "-c", BLOCKING_CALL_SCRIPT],
    "slow finalizer": [sys.executable, "-c", SLOW_FINALIZER_SCRIPT],
}


@contextmanager
def start_process(command, **options):
    def reset_sigint_handler():  # A shell ignores SIGINT for background jobs, and children inherit that.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=reset_sigint_handler, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def stop_process(process, signal_number):
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate(timeout=EXIT_TIMEOUT_SECONDS)[1]


@pytest.mark.parametrize("signal_number", SIGNALS)
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_signal_stops_command_and_preserves_output_file(toy, tmp_path, program, signal_number):
    output_path = tmp_path / "out.csv"
    output_path.write_text("old")
    with start_process(
        [*program, "explain", "toy", "--reference", "--sampling", "local", "--out", output_path]
    ) as process:
        while len(os.listdir(tmp_path)) == 1:
            assert process.poll() is None
            time.sleep(0.02)
        time.sleep(1)  # Let the computation start.
        stop_process(process, signal_number)
    assert process.returncode == 130
    assert os.listdir(tmp_path) == ["out.csv"]
    assert output_path.read_text() == "old"


@pytest.mark.parametrize("signal_number", SIGNALS)
def test_signal_stops_server_and_removes_uploads(tmp_path, signal_number):
    with start_process(
        [*LIMEWOOD_COMMAND, "serve", "iris", "--port", "0"], env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        url = next(line for line in process.stderr if "Limewood is at" in line).split()[-1]
        with connect_client(
            url, "iris", ["data-own-files-table-input_field"], {"page": "data", "data.view": "own"}
        ) as client:
            client.wait_for_outputs()
            client.upload("data-own-files-table-file", "mine.csv", b"a,b")
            client.wait_for_text("data-own-files-table-conditions", "has_file")
            assert list(tmp_path.rglob("mine.csv"))
            stop_process(process, signal_number)
    assert process.returncode == 0
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has a device that is always full")
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("explain iris >/dev/full", "No space left"),
        ("explain iris --case 5 >/dev/full", "No space left"),
        ("compare iris --sampling kde --no-sufficiency >/dev/full", "No space left"),
        ("--version >/dev/full", "No space left"),
        ("--help >/dev/full", "No space left"),
        ("explain iris >&-", "Standard output is closed"),
    ],
)
def test_stdout_failure_prints_one_line_error(command, cause):
    completed = subprocess.run(["sh", "-c", f'"$@" {command}', "sh", *LIMEWOOD_COMMAND], capture_output=True, text=True)
    (line,) = [line for line in completed.stderr.splitlines() if "…" not in line]
    assert cause in line
    assert completed.returncode == 1


def test_out_accepts_symlink_to_stdout(tmp_path):
    (tmp_path / "out.csv").symlink_to("/dev/stdout")
    result = run_limewood_process("explain", "iris", "--case", 5, "--out", tmp_path / "out.csv")
    assert result.stdout.startswith("case,method")
