"""Map a function over chunks on a Dask cluster. The function is sent to each worker only once."""

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker
from distributed.protocol.pickle import dumps

from explainers.core.errors import InputError, summarize_error
from explainers.runtime.progress import REPORT_INTERVAL_SECONDS, report

T = TypeVar("T")
R = TypeVar("R")

SCHEDULER_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 30  # The maximum time without any worker.
POLL_INTERVAL_SECONDS = 1


class FunctionPlugin(WorkerPlugin):
    """Holds `function` on every worker. The scheduler also sends plugins to workers that join later."""

    def __init__(self, function: Callable[[int, Any], Any]) -> None:
        self.function = function


def _run_chunk(plugin_name: str, index: int, chunk: Any) -> Any:
    plugin = get_worker().plugins[plugin_name]
    assert isinstance(plugin, FunctionPlugin)
    return plugin.function(index, chunk)


def run_chunks(
    function: Callable[[int, T], R], chunks: Sequence[T], scheduler_address: str, message: str
) -> Iterator[R]:
    """Yield `function(index, chunk)` for each of `chunks` in order, and report progress as `message`.

    About two chunks per worker thread are submitted ahead, which bounds the memory that pending results use.
    """
    with _connect_client(scheduler_address) as client:
        prefetch_count = 2 * _wait_for_workers(client) + 1
        with _broadcast_function(client, function) as plugin_name:
            futures = deque[Future]()
            for index in range(len(chunks) + prefetch_count):
                if index < len(chunks):
                    futures.append(client.submit(_run_chunk, plugin_name, index, chunks[index], pure=False))
                if index >= prefetch_count:
                    yield _wait_for_result(client, futures.popleft(), message, (index - prefetch_count) / len(chunks))


@contextmanager
def _connect_client(scheduler_address: str) -> Iterator[Client]:
    """Yield a client of `scheduler_address`, and convert cluster failures in the block to `InputError`."""
    try:
        client = Client(scheduler_address, timeout=SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler_address}: {summarize_error(error)}") from error
    try:
        yield client
    except KilledWorker as error:
        raise InputError("Dask workers keep dying on the same chunk. Give them more memory.") from error
    except Exception as error:  # A closed client raises a plain Exception.
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        message = f"The Dask scheduler at {scheduler_address} stopped answering. Restart it, and run again."
        raise InputError(message) from error
    finally:
        with suppress(OSError):
            client.close(timeout=SCHEDULER_TIMEOUT_SECONDS)


@contextmanager
def _broadcast_function(client: Client, function: Callable[[int, Any], Any]) -> Iterator[str]:
    """Install `function` on every worker for the duration of the block, and yield its plugin name."""
    try:
        client.run_on_scheduler(import_module, __name__)
    except ImportError as error:
        raise InputError("The Dask scheduler lacks Limewood. Install it there, as on the workers.") from error
    plugin_name = f"limewood-{uuid.uuid4()}"
    try:
        _register_plugin(client, FunctionPlugin(function), plugin_name)
        yield plugin_name
    finally:
        if client.status == "running":
            with suppress(OSError, KeyError):  # A worker is starting or exiting. The scheduler still drops the plugin.
                unregister = client.scheduler.unregister_worker_plugin
                client.sync(unregister, name=plugin_name, callback_timeout=SCHEDULER_TIMEOUT_SECONDS)


def _register_plugin(client: Client, plugin: FunctionPlugin, plugin_name: str) -> None:
    try:
        client.register_plugin(plugin, plugin_name)
    except OSError:
        raise
    except Exception:
        try:  # `register_plugin` loses the type of a worker's exception, so reproduce it with `run`, which keeps it.
            client.run(pickle.loads, dumps(plugin))
        except ModuleNotFoundError as error:
            raise InputError(f"A Dask worker lacks Limewood or the model's library: {error}.") from error
        raise


def _wait_for_workers(client: Client) -> int:
    """Wait until the cluster has a worker, and return the total number of worker threads."""
    deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
    while not (thread_count := _count_worker_threads(client)):
        if time.monotonic() > deadline:
            raise InputError(f"The Dask cluster has had no worker for {WORKER_TIMEOUT_SECONDS} s. Start one and retry.")
        report("Waiting for a Dask worker")
        time.sleep(REPORT_INTERVAL_SECONDS)
    return thread_count


def _count_worker_threads(client: Client) -> int:
    if client.status != "running":
        raise ConnectionError
    return sum(client.nthreads(callback_timeout=SCHEDULER_TIMEOUT_SECONDS).values())


def _wait_for_result(client: Client, future: Future, message: str, fraction: float) -> Any:
    """Poll for the result of `future`. A blocking wait would never end if the cluster lost all its workers."""
    while True:
        report(message, fraction)
        with suppress(TimeoutError):
            return future.result(timeout=POLL_INTERVAL_SECONDS)
        _wait_for_workers(client)
