"""The worker that runs each load in a new process."""

import os
import signal
import time

import pytest

import explainers as ex
from explainers.models.serialization import subprocess_loader
from explainers.runtime.progress import Cancelled, cancel_when

pytestmark = pytest.mark.skipif(not subprocess_loader.CAN_FORK, reason="only Linux reuses workers")
received_commands = []


def execute_command(command):
    """Run as the job. Return the worker's process id and the number of jobs that this process has run."""
    received_commands.append(command)
    if command == b"crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if command == b"hang":
        time.sleep(30)
    return b"%d %d" % (os.getppid(), len(received_commands))


def run_command(command):
    output = subprocess_loader.run_in_subprocess(execute_command, [command], "model.bin", ["json"])
    return tuple(map(int, output.split()))


def test_worker_is_reused_but_jobs_share_no_state():
    worker_id, job_count = run_command(b"")
    with pytest.raises(ex.InputError, match="model.bin is damaged: json crashed on it"):
        run_command(b"crash")
    assert run_command(b"") == (worker_id, job_count) == (worker_id, 1)


def test_timeout_terminates_worker(monkeypatch):
    worker_id, _ = run_command(b"")
    monkeypatch.setattr(subprocess_loader, "TIMEOUT_SECONDS", 0.6)
    with pytest.raises(ex.InputError, match="not read within"):
        run_command(b"hang")
    with pytest.raises(ProcessLookupError):
        os.kill(worker_id, 0)


def test_job_can_be_cancelled():
    with pytest.raises(Cancelled), cancel_when(lambda: True):
        run_command(b"hang")
    assert "json" not in subprocess_loader._idle_workers


def test_idle_worker_exits(monkeypatch):
    monkeypatch.setattr(subprocess_loader, "IDLE_TIMEOUT_SECONDS", 0.3)
    run_command(b"")
    worker = subprocess_loader._idle_workers["json"]
    worker.idle_timer.join(10)
    assert not worker.is_running
