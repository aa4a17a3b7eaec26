"""Background jobs: the latest call wins, and a job without a client is cancelled."""

import asyncio
import gc
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest
import requests
from shiny import module, reactive, render, ui

import explainers as ex
from explainers.methods.lime.near import surrogate
from explainers.runtime.parallel import map_in_threads
from explainers.runtime.progress import Cancelled, report
from limewood.app.dashboard import Dashboard
from limewood.app.explain import shap_card
from limewood.app.kit import jobs
from limewood.app.kit.background import PROGRESS_INTERVAL_SECONDS, Background
from limewood.app.kit.downloads import render_download
from limewood.app.page import Page
from limewood.app.server import sessions
from limewood.app.server.runner import Server
from tests.support.websocket_client import VERDICT_OUTPUT, connect_client

RESULT_OUTPUT = "test-text"
DOWNLOAD_OUTPUT = "test-file"


@contextmanager
def run_server(**options):
    """Serve a `Dashboard` with `options` on a free loopback port, and yield its URL."""
    server = Server(Dashboard(source_key="iris", **options), "127.0.0.1", 0)
    try:
        yield server.url
    finally:
        server.stop()


def make_test_page(server, keys=()):
    """Return the page "test", with the module `server` and the single output RESULT_OUTPUT."""
    return Page("test", "Test", module.ui(lambda: ui.output_text("text")), server, keys)


@contextmanager
def open_test_page(task, make_file=str.encode):
    """Yield a client of a page that displays `task` of the URL key test.choice, and downloads `make_file` of that."""

    @module.server
    def page_server(input, output, session, state):
        result = Background(lambda: partial(task, state.address["test.choice"]))

        @render.text
        def text():
            return result()

        @render_download("file.csv")
        def file():
            return partial(make_file, result())

    page = make_test_page(page_server, {"test.choice": "0"})
    with run_server(pages=[page]) as url, connect_client(url, "iris", [RESULT_OUTPUT, DOWNLOAD_OUTPUT]) as client:
        yield client


def test_burst_of_changes_computes_only_last_value(monkeypatch):
    monkeypatch.setattr(jobs, "CANCEL_TIMEOUT_SECONDS", 60)
    started = threading.Event()
    release = threading.Event()
    computed_choices = []

    def run_task(choice):
        computed_choices.append(choice)
        started.set()
        release.wait(60)
        return choice

    with open_test_page(run_task) as client:
        assert started.wait(60)
        for choice in "123456":
            client.navigate({"test.choice": choice})
        release.set()
        client.wait_for_text(RESULT_OUTPUT, "6")
    assert computed_choices == ["0", "6"]


def test_superseded_job_does_not_overwrite_output_or_download():
    started = threading.Event()
    release = threading.Event()
    slow_threads = []

    def run_task(choice):
        if choice == "0":
            slow_threads.append(threading.current_thread())
            started.set()
            release.wait(60)
        return choice

    with open_test_page(run_task) as client:
        assert started.wait(60)
        outputs = client.wait_for_outputs({"test.choice": "quick"})
        release.set()
        slow_threads[0].join()
        assert outputs[RESULT_OUTPUT] == requests.get(client.url + outputs[DOWNLOAD_OUTPUT], timeout=60).text == "quick"


@pytest.mark.parametrize("scenario", ["disconnect_during_view", "disconnect_during_download", "abort_download"])
def test_job_is_cancelled_when_client_disconnects(scenario):
    started = threading.Event()
    cancelled = threading.Event()

    def report_until_cancelled(item):
        started.set()
        try:
            for _ in range(6000):
                report("Working")
                time.sleep(0.01)
        except Cancelled:
            cancelled.set()
            raise

    def run_slow_task(choice):
        return list(map_in_threads(report_until_cancelled, [0, 1], "Working"))

    is_view = scenario == "disconnect_during_view"
    with (
        open_test_page(run_slow_task if is_view else str, run_slow_task) as client,
        closing(HTTPConnection(urlsplit(client.url).netloc)) as browser,
    ):
        if not is_view:
            browser.request("GET", "/" + client.wait_for_outputs()[DOWNLOAD_OUTPUT])
        assert started.wait(60)
        assert not cancelled.wait(0.3)
        if scenario == "abort_download":
            browser.close()
        else:
            client.socket.close()
        assert cancelled.wait(20)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives threads their own priority")
def test_only_workers_and_long_jobs_get_lower_priority(monkeypatch):
    base_niceness = os.nice(0)

    def measure_niceness(long_seconds, cpu_bound_seconds=0):
        """Return the niceness of a job's parallel workers, and that of its main thread."""
        monkeypatch.setattr(jobs, "LONG_JOB_SECONDS", long_seconds)
        monkeypatch.setattr(jobs, "CPU_BOUND_SECONDS", cpu_bound_seconds)

        async def run_job():
            return await jobs.Job(lambda: (max(map_in_threads(os.nice, [0, 0], "Working")), os.nice(0))).run()

        with ThreadPoolExecutor(1) as pool:  # Playwright may be running an event loop in this thread.
            return pool.submit(asyncio.run, run_job()).result().results[0]

    assert measure_niceness(60) == (min(base_niceness + 10, 19), base_niceness)
    assert measure_niceness(0)[1] == 19
    assert measure_niceness(0, cpu_bound_seconds=60)[1] == base_niceness
    assert os.nice(0) == base_niceness


def test_lime_setting_change_does_not_rerun_treeshap(monkeypatch):
    compute_mock = Mock(wraps=shap_card.compute_shap_card)
    monkeypatch.setattr(shap_card, "compute_shap_card", compute_mock)
    with run_server() as url, connect_client(url, "iris") as client:
        before = client.wait_for_outputs()[VERDICT_OUTPUT]
        assert client.wait_for_outputs({"sampling": "kde"})[VERDICT_OUTPUT] != before
        assert compute_mock.call_count == 1
        client.wait_for_outputs({"case": "10"})
        assert compute_mock.call_count == 2


@pytest.mark.slow
def test_case_changes_do_not_leak_reactive_contexts():
    def count_contexts_after(cases):
        for case in cases:
            client.wait_for_outputs({"case": str(case)})
        gc.collect()
        return sum(type(instance) is reactive.Context for instance in gc.get_objects())

    with run_server() as url, connect_client(url, "iris") as client:
        client.wait_for_outputs()
        before = count_contexts_after([15, 10, 5])
        cases = [15, 10, 5] * 10
        # The minimum of three counts is used, because one may include a job that is still running.
        counts = [count_contexts_after(cases), count_contexts_after([15]), count_contexts_after([10])]
        assert min(counts) - before < len(cases)


def test_idle_session_receives_no_messages_while_another_is_active():
    """Row 90: Shiny before 1.11 sent an empty message to every session after each change in any session."""
    with run_server() as url, connect_client(url, "iris") as idle, connect_client(url, "iris") as active:
        idle.wait_until_idle()
        active.wait_until_idle()
        with suppress(TimeoutError):
            while True:
                idle.socket.recv(timeout=2 * PROGRESS_INTERVAL_SECONDS)
        for case in ("5", "10", "15"):
            active.wait_for_outputs({"case": case})
        with pytest.raises(TimeoutError):
            idle.socket.recv(timeout=0.1)


def test_session_state_is_collected_after_last_disconnect(monkeypatch):
    monkeypatch.setattr(sessions, "GC_DELAY_SECONDS", 0.5)
    freed = threading.Event()

    @module.server
    def page_server(input, output, session, state):
        weakref.finalize(state, freed.set)

        @render.text
        def text():
            return state.case()

    gc.disable()
    try:
        with run_server(pages=[make_test_page(page_server)]) as url:
            with connect_client(url, "iris", [RESULT_OUTPUT]) as client:
                client.wait_for_outputs()
            assert freed.wait(20)
    finally:
        gc.enable()


def test_slow_lime_fit_does_not_block_other_fits(iris, monkeypatch):
    started = threading.Event()
    release = threading.Event()
    exact_effects = surrogate.compute_exact_effects

    def block_first_call(*args):
        if not started.is_set():
            started.set()
            release.wait(120)
        return exact_effects(*args)

    monkeypatch.setattr(surrogate, "compute_exact_effects", block_first_call)
    with ThreadPoolExecutor(2) as pool:
        try:
            slow = pool.submit(ex.explain_lime, iris, [5], ex.LimeSettings(seed=7001))
            assert started.wait(60)
            pool.submit(ex.explain_lime, iris, [10], ex.LimeSettings(seed=7002)).result(60)
            assert not slow.done()
        finally:
            release.set()


EXIT_DURING_WARM_UP_SCRIPT = """
import atexit, threading
import limewood.app.dashboard as dashboard
from explainers.runtime.parallel import map_in_threads

def compute_forever(loaded):
    try:
        started.set()
        while True:
            list(map_in_threads(abs, [1, 2], "Working"))
    finally:
        threads.append(threading.current_thread())
        ended.set()

started, ended, threads = threading.Event(), threading.Event(), []
dashboard.precompute_first_screen = compute_forever
dashboard.open_study = lambda *_: None
dashboard.Dashboard().warm_up()
started.wait()
atexit.register(lambda: ended.wait() and threads[0].join())
"""


@pytest.mark.slow
def test_exit_during_warm_up_prints_no_error():
    process = subprocess.run(
        [sys.executable, "-c", EXIT_DURING_WARM_UP_SCRIPT], capture_output=True, text=True, timeout=120
    )
    assert (process.returncode, process.stderr) == (0, "")


def test_slow_thread_start_does_not_block_event_loop(monkeypatch):
    loop_advanced = threading.Event()
    waits = []

    class SlowStartingThread(threading.Thread):
        def start(self):
            waits.append(loop_advanced.wait(10))
            super().start()

    async def run_job():
        asyncio.get_running_loop().call_later(0.05, loop_advanced.set)
        return await jobs.Job(lambda: "done").run()

    monkeypatch.setattr(jobs, "threading", Mock(Thread=SlowStartingThread))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(asyncio.run, run_job()).result().results == ["done"]
    assert waits == [True]
