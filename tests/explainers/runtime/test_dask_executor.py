"""Row 54: each failure of a Dask cluster is reported as a one-line error."""

import io
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from sklearn.dummy import DummyRegressor

import explainers as ex
from explainers.methods import batch
from explainers.runtime.parallel import map_on_cluster
from explainers.runtime.progress import use_listener
from tests.browser.processes import find_free_port
from tests.support.helpers import (
    LIMEWOOD_COMMAND,
    PROJECT_ROOT,
    fit_forest,
    make_numeric_dataset,
    run_limewood,
    run_limewood_process,
)

pytestmark = pytest.mark.slow

DASK_MAIN = "from dask.__main__ import main; main()"
WITHOUT_LIMEWOOD = "import sys; sys.modules['explainers'] = None; "


class SubprocessCluster:
    """A scheduler and its workers on loopback, each in a process of its own."""

    def __init__(self, stack):
        self.stack = stack
        self.port = find_free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"

    def start_scheduler(self, prelude=""):
        return self._start_process(prelude, ["scheduler", "--port", str(self.port)], "Scheduler at")

    def start_worker(self, prelude=""):
        return self._start_process(prelude, ["worker", self.address, "--no-nanny", "--nthreads", "1"], "Registered to")

    def _start_process(self, prelude, arguments, ready_message):
        loopback_arguments = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-c", prelude + DASK_MAIN, *arguments, *loopback_arguments]
        process = self.stack.enter_context(
            subprocess.Popen(command, cwd=PROJECT_ROOT, stderr=subprocess.PIPE, text=True)
        )
        self.stack.callback(process.kill)
        assert any(ready_message in line for line in process.stderr)
        return process


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr("explainers.runtime.dask_executor.WORKER_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("explainers.runtime.dask_executor.SCHEDULER_TIMEOUT_SECONDS", 5)
    with ExitStack() as stack:
        yield SubprocessCluster(stack)


@pytest.fixture
def study(monkeypatch):
    monkeypatch.setattr(batch, "CHUNK_CELL_COUNT", 1)
    x, y = make_numeric_dataset(2000)
    return ex.Study(fit_forest(x, y, 3), x)


def get_error_line(cluster, tmp_path):
    """Run a failing command on `cluster`, and return the only line of stderr that is not progress."""
    result = run_limewood_process(
        "explain", "iris", "--scheduler", cluster.address, "--out", tmp_path / "out.csv", expect_failure=True
    )
    assert os.listdir(tmp_path) == []
    (line,) = [line for line in result.stderr.splitlines() if "…" not in line]
    return line


def test_scheduler_without_limewood_is_reported(cluster, tmp_path):
    cluster.start_scheduler(WITHOUT_LIMEWOOD)
    cluster.start_worker()
    assert "scheduler lacks Limewood" in get_error_line(cluster, tmp_path)


def test_worker_without_limewood_is_reported(cluster, tmp_path):
    cluster.start_scheduler()
    cluster.start_worker(WITHOUT_LIMEWOOD)
    assert "worker lacks Limewood" in get_error_line(cluster, tmp_path)


def test_worker_without_model_library_is_reported(cluster):
    cluster.start_scheduler()
    cluster.start_worker("import sys; sys.modules['sklearn'] = None; ")
    with pytest.raises(ex.InputError, match="worker lacks .*sklearn"):
        list(map_on_cluster(DummyRegressor().fit, [0], cluster.address, "Fitting"))


def test_missing_scheduler_or_worker_raises(cluster, study):
    with pytest.raises(ex.InputError, match="No Dask scheduler answers"):
        ex.write_explanations(study, io.BytesIO(), scheduler=cluster.address)
    cluster.start_scheduler()
    with pytest.raises(ex.InputError, match="no worker"):
        ex.write_explanations(study, io.BytesIO(), scheduler=cluster.address)


@pytest.mark.parametrize(
    ("process_name", "signal_number", "message"),
    [
        ("worker", signal.SIGKILL, "no worker"),
        ("scheduler", signal.SIGTERM, "stopped answering"),
        ("scheduler", signal.SIGSTOP, "stopped answering"),
    ],
)
def test_process_failure_during_run_raises(cluster, study, tmp_path, process_name, signal_number, message):
    processes = {"scheduler": cluster.start_scheduler(), "worker": cluster.start_worker()}

    def send_signal_once(_, fraction):
        if fraction and process_name in processes:
            processes.pop(process_name).send_signal(signal_number)

    with use_listener(send_signal_once), pytest.raises(ex.InputError, match=message):
        ex.write_explanations(study, tmp_path / "out.csv", ["floor"], scheduler=cluster.address)
    assert os.listdir(tmp_path) == []


def test_killed_scheduler_prints_single_error_line(cluster):
    scheduler = cluster.start_scheduler()
    cluster.start_worker()
    command = [
        *LIMEWOOD_COMMAND,
        "explain",
        "toy",
        "--reference",
        "--sampling",
        "local",
        "--scheduler",
        cluster.address,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert any("Explaining" in line for line in process.stderr)
        scheduler.kill()
        (line,) = [line for line in process.stderr if "…" not in line]
    assert "stopped answering" in line


def test_cluster_and_local_scan_features_are_equal(cluster, scan_directory):
    cluster.start_scheduler()
    cluster.start_worker()
    cluster_output = run_limewood_process("features", scan_directory, "--scheduler", cluster.address).stdout
    assert cluster_output == run_limewood("features", scan_directory).stdout
    assert len(cluster_output.splitlines()) == 1 + 108
