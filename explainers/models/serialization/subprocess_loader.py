"""Parse untrusted model files in a subprocess, so that a crash in a native library terminates only that process.

Importing a library takes seconds and parsing a file takes milliseconds. On Linux, a worker therefore imports the
library once and forks a child for each file. The worker never parses a file, so no file can affect a later one.
On other platforms, each worker runs one job and exits.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from explainers.core.errors import InputError, summarize_error
from explainers.runtime.progress import report

TIMEOUT_SECONDS = 60  # One second is added per megabyte of input.
IDLE_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.005
BASE_MEMORY_LIMIT_BYTES = 2 << 30
MEMORY_LIMIT_PER_INPUT_BYTE = 40
CAN_FORK = sys.platform == "linux"


class UnsupportedFileError(InputError):
    """Raised by a job for a file that is intact but cannot be used. The message follows the file's name."""


def run_in_subprocess(job: Callable[..., bytes], inputs: Sequence[bytes], name: str, modules: Sequence[str]) -> bytes:
    """Return `job(*inputs)`, computed in a new process with limits on time and memory.

    `job` is a module-level function, `name` is the file's name for messages, and `modules` are the libraries that
    `job` needs, which are also imported in this process. Raises `InputError` if `job` raises, crashes or times out.
    """
    timeout_seconds = TIMEOUT_SECONDS + sum(map(len, inputs)) / 1e6
    with tempfile.TemporaryDirectory(prefix="limewood-") as temporary_directory:
        directory = Path(temporary_directory)
        for index, data in enumerate(inputs):
            (directory / f"input{index}").write_bytes(data)
        worker = _acquire_worker(modules[0])
        try:
            worker.submit([str(directory), f"{job.__module__}:{job.__name__}", len(inputs), modules, timeout_seconds])
            for module in modules:  # These imports overlap with the worker's.
                import_module(module)
            _wait_for_job(worker, directory, name, timeout_seconds)
        except BaseException:
            worker.terminate()
            raise
        _release_worker(modules[0], worker)
        return _read_result(directory, name, modules[0].partition(".")[0])


class _Worker:
    """The parent's handle on a process that runs `_serve_jobs`."""

    def __init__(self) -> None:
        python_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve_jobs; _serve_jobs()"],
            env=os.environ | {"PYTHONPATH": python_path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=CAN_FORK,
        )
        self.idle_timer: threading.Timer | None = None

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def submit(self, arguments: list[object]) -> None:
        """Send one job's `arguments`, in the order that `_serve_jobs` unpacks, without waiting for it."""
        assert self.process.stdin is not None
        self.process.stdin.write(json.dumps(arguments).encode() + b"\n")

    def terminate(self) -> None:
        """Kill the worker together with any child that it forked."""
        if CAN_FORK and self.is_running:
            os.killpg(self.process.pid, signal.SIGKILL)
        with self.process:
            self.process.kill()


_idle_workers: dict[str, _Worker] = {}  # The keys are library names.
_idle_workers_lock = threading.Lock()


def _acquire_worker(library: str) -> _Worker:
    """Return the idle worker for `library` or a new one, so that a slow file never delays another."""
    with _idle_workers_lock:
        worker = _idle_workers.pop(library, None)
    if worker is None:
        return _Worker()
    assert worker.idle_timer is not None
    worker.idle_timer.cancel()
    if worker.is_running:
        return worker
    worker.terminate()
    return _Worker()


def _release_worker(library: str, worker: _Worker) -> None:
    """Keep `worker` for `IDLE_TIMEOUT_SECONDS` as the idle one for `library`, or terminate it if it is not reusable."""
    with _idle_workers_lock:
        if CAN_FORK and library not in _idle_workers:
            _idle_workers[library] = worker
            worker.idle_timer = threading.Timer(IDLE_TIMEOUT_SECONDS, terminate_idle_workers, [worker])
            worker.idle_timer.daemon = True
            worker.idle_timer.start()
            return
    worker.terminate()


@atexit.register
def terminate_idle_workers(selected: _Worker | None = None) -> None:
    """Terminate the `selected` worker if it is idle or, by default, every idle worker."""
    with _idle_workers_lock:
        for library, worker in list(_idle_workers.items()):
            if selected in (None, worker):
                _idle_workers.pop(library).terminate()


if CAN_FORK:
    os.register_at_fork(after_in_child=_idle_workers.clear)  # A forked copy of this process must not share workers.


def _wait_for_job(worker: _Worker, directory: Path, name: str, timeout_seconds: float) -> None:
    """Block until the job in `directory` finishes or `worker` exits. Raises `InputError` on a timeout."""
    deadline = time.monotonic() + timeout_seconds
    while worker.is_running and not (directory / "finished").exists():
        if time.monotonic() > deadline:
            raise InputError(f"{name} was not read within {timeout_seconds:.0f} seconds. Is it damaged?")
        report(f"Reading {name}")
        time.sleep(POLL_INTERVAL_SECONDS)


def _read_result(directory: Path, name: str, library: str) -> bytes:
    """Return the output of the job in `directory`, or raise `InputError` for the file `name` if it failed."""
    if (directory / "output").exists():
        return (directory / "output").read_bytes()
    if (directory / "unsupported").exists():
        raise UnsupportedFileError(f"{name} {(directory / 'unsupported').read_text('utf-8', 'replace')}")
    error_path = directory / "error"
    reason = error_path.read_text("utf-8", "replace") if error_path.exists() else f"{library} crashed on it"
    raise InputError(f"{name} is damaged: {reason.rstrip('. ')}. Save the model again, and copy the file unchanged.")


def _serve_jobs() -> None:
    """Run the job on each line of standard input, until the parent closes it."""
    for line in sys.stdin:
        directory, job_name, input_count, modules, timeout_seconds = json.loads(line)
        if "skops.io" not in modules:
            sys.modules["sklearn"] = None  # type: ignore[assignment]  # The boosters then import a second faster.
        for module in modules:
            import_module(module)
        job = resolve_name(job_name)
        if not CAN_FORK:
            _run_job(job, Path(directory), input_count)
            return
        if (child_id := os.fork()) == 0:
            try:
                signal.alarm(2 * round(timeout_seconds) + 1)  # This ends a hung job whose parent was killed.
                _run_job(job, Path(directory), input_count)
            finally:
                os._exit(0)
        os.waitpid(child_id, 0)
        Path(directory, "finished").touch()


def _run_job(job: Callable[..., bytes], directory: Path, input_count: int) -> None:
    """Run `job` on the input files in `directory`, and write the file "output", "unsupported" or "error" there."""
    inputs = [(directory / f"input{index}").read_bytes() for index in range(input_count)]
    _limit_memory(sum(map(len, inputs)))
    try:
        (directory / "partial").write_bytes(job(*inputs))
        (directory / "partial").rename(directory / "output")
    except UnsupportedFileError as error:
        (directory / "unsupported").write_text(str(error), "utf-8", "replace")
    except Exception as error:  # Each library raises its own exception types.
        (directory / "error").write_text(summarize_error(error), "utf-8", "replace")


def _limit_memory(input_size: int) -> None:
    """Limit the heap, because one corrupt count in a file could otherwise allocate all of the machine's memory."""
    if sys.platform == "linux":
        import resource

        limit = BASE_MEMORY_LIMIT_BYTES + MEMORY_LIMIT_PER_INPUT_BYTE * input_size
        with suppress(ValueError):  # The existing limit is lower.
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
