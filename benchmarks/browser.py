"""Benchmarks of the dashboard in a browser, compared with explainerdashboard."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import explainers as ex
from benchmarks.commands import LIMEWOOD_COMMAND, get_peak_megabytes
from benchmarks.timing import TableRow, format_duration, format_ratio
from limewood.app.forest import page as forest
from limewood.app.lab import page as lab
from tests.browser.processes import find_free_port, get_launch_options

# Each script returns the seconds from its action until the frame after the last plot was drawn.
TIME_NAVIGATION_SCRIPT = """async (changes) => {
  const waitForFrame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const isBusy = () => [...document.querySelectorAll(".recalculating, .is-pending, .plot[aria-busy], .job-progress")]
    .some((node) => node.checkVisibility());
  const start = performance.now();
  let lastPaintTime = start;
  let hadActivity = false;
  $(document).on("shiny:value.timing", () => (hadActivity = true));
  Shiny.setInputValue("url_link", changes, { priority: "event" });
  while (performance.now() - lastPaintTime < 700) {
    const wasBusy = hadActivity || isBusy();
    hadActivity = false;
    await waitForFrame();
    if (wasBusy) lastPaintTime = performance.now();
  }
  $(document).off(".timing");
  return (lastPaintTime - start) / 1000;
}"""
TIME_PEER_CASE_SCRIPT = """async () => {
  const plots = [...document.querySelectorAll(".js-plotly-plot")], start = performance.now();
  const redraws = plots.map((plot) => new Promise((resolve) => plot.once("plotly_afterplot", resolve)));
  [...document.querySelectorAll("button")].find((button) => button.textContent.includes("Random")).click();
  await Promise.all(redraws);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return (performance.now() - start) / 1000;
}"""
FIRST_PLOTS_READY_SCRIPT = "document.querySelectorAll('.methods .js-plotly-plot:not([aria-busy])').length === 3"
PEER_PLOT_READY_SCRIPT = "document.querySelector('.js-plotly-plot .trace')"


@contextmanager
def open_browser_page() -> Iterator[Page]:
    """Yield a page of a browser that has a new profile with a disk cache, and can reach only loopback."""
    options = get_launch_options()
    options["args"].append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as profile_directory:
        context = playwright.chromium.launch_persistent_context(
            profile_directory, viewport={"width": 1440, "height": 900}, **options
        )
        context.set_default_timeout(60_000)
        yield context.pages[0]
        context.close()


_get_shared_port = cache(find_free_port)  # All servers share one port, so the browser's cache applies.


def make_serve_command(*arguments: object) -> list[str]:
    """Return the command `limewood serve` with `arguments`, in the form that `start_server` takes."""
    return [*LIMEWOOD_COMMAND, "serve", *map(str, arguments), "--port"]


@contextmanager
def start_server(command: list[str], **environment: str) -> Iterator[tuple[str, int]]:
    """Run `command` with a port appended and `environment` set. Once it listens, yield its URL and process id."""
    port = _get_shared_port()
    with subprocess.Popen(
        [*command, str(port)], env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/", process.pid
        finally:
            process.terminate()


@contextmanager
def _open_dashboard(
    page: Page, command: list[str], ready_script: str, **environment: str
) -> Iterator[tuple[float, int]]:
    """Start and open a server. Yield the seconds until `ready_script` is true, and the server's process id."""
    start = time.perf_counter()
    with start_server(command, **environment) as (url, pid):
        page.goto(url, wait_until="commit")
        page.wait_for_function(ready_script, polling=20)
        yield time.perf_counter() - start, pid
        page.goto("about:blank")


def _measure_median(page: Page, script: str, arguments: list) -> float:
    """Return the median result of `script`, which runs once for each of `arguments` after a pause of 400 ms."""
    return statistics.median((page.wait_for_timeout(400), page.evaluate(script, argument))[1] for argument in arguments)


def _measure_startups(
    page: Page,
    command: list[str],
    ready_script: str,
    measure_interactions: Callable[[], dict[str, float]],
    **first_environment: str,
) -> dict[str, float]:
    """Measure a first start with `first_environment`, then the median of three more starts.

    The result, in seconds or megabytes by row title, includes that of `measure_interactions` in the last start.
    """
    with _open_dashboard(page, command, ready_script, **first_environment) as (seconds, pid):
        measurements = {"Very first start, to the first plots": seconds}
        measurements["Peak memory of that start"] = get_peak_megabytes(pid)
    warm_seconds = []
    for is_last in (False, False, True):
        with _open_dashboard(page, command, ready_script) as (seconds, pid):
            warm_seconds.append(seconds)
            if is_last:
                page.wait_for_timeout(2000)
                measurements |= {
                    "A later start": statistics.median(warm_seconds),
                    **measure_interactions(),
                    "Peak memory after all that": get_peak_megabytes(pid),
                }
    return measurements


def _measure_peer_case_change(page: Page, repeat_count: int) -> float:
    page.locator("span", has_text="Individual Predictions").click()
    page.wait_for_timeout(3000)
    return _measure_median(page, TIME_PEER_CASE_SCRIPT, [None] * repeat_count)


def compare_with_explainerdashboard() -> Iterator[TableRow]:
    """Compare the start-up time, interaction latency and memory of the two dashboards.

    Limewood's first start compiles its kernels and fits the simulated study. Later starts open Hamby.
    """
    hamby = ex.load_study("hamby")
    cases = [{"case": case} for case in hamby.select().ids[5::15]]
    settings = [
        {"sampling": sampling, "bins": str(bins)}
        for sampling in ("quantile", "equal", "tree-label")
        for bins in (2, 4, 5)
    ]
    with open_browser_page() as page, tempfile.TemporaryDirectory() as directory:
        changes_by_action = {
            "Choosing a case": cases,
            "A new LIME setting": settings,
            "A setting seen before": settings,
        }
        measurements = _measure_startups(
            page,
            make_serve_command(),
            FIRST_PLOTS_READY_SCRIPT,
            lambda: {
                name: _measure_median(page, TIME_NAVIGATION_SCRIPT, changes_by_action[name])
                for name in changes_by_action
            },
            LIMEWOOD_HOME=directory,
            NUMBA_CACHE_DIR=directory,
        )
        hamby.reference[hamby.features].assign(label=hamby.target_codes.astype(int)).to_csv(
            Path(directory) / "reference.csv"
        )
        hamby.cases[hamby.features].assign(label=hamby.truth_codes).dropna().astype({"label": int}).to_csv(
            Path(directory) / "cases.csv"
        )
        peer_command = [
            os.environ.get("PEER_PYTHON", sys.executable),
            str(Path(__file__).with_name("peer_dashboard.py")),
            directory,
        ]
        peer_measurements = _measure_startups(
            page,
            peer_command,
            PEER_PLOT_READY_SCRIPT,
            lambda: {"Choosing a case": _measure_peer_case_change(page, len(cases))},
        )
    for name, value in measurements.items():
        format_value = "{:.0f} MB".format if "memory" in name else format_duration
        peer_value = peer_measurements.get(name)
        yield {
            "Work": name,
            "Limewood": format_value(value),
            "explainerdashboard": format_value(peer_value) if peer_value else "",
            "Ratio": format_ratio(peer_value, value) if peer_value else "",
        }


def get_forest_and_lab_views() -> tuple[dict[str, dict[str, str]], dict[str, dict[str, str]]]:
    """Return the URL changes that open each view of the Forest page and of the LIME lab, by title.

    The class simplex is omitted, because it needs three classes.
    """
    forest_views = [view for view in forest.VIEWS if view.key != "simplex"]
    return (
        {f"Forest: {view.title}": {"page": "forest", "forest.view": view.key} for view in forest_views},
        {f"LIME lab: {view.title}": {"page": "lab", "lab.view": view.key} for view in lab.VIEWS},
    )


def measure_views() -> Iterator[TableRow]:
    """Time the first opening of each view of Hamby, and then adult.data if LIMEWOOD_TEST_DATA has it."""
    forest_views, lab_views = get_forest_and_lab_views()
    views = {"Bullets": {"page": "bullets"}, "Data": {"page": "data"}}
    views |= {f"Explain: {view}": {"page": "explain", "explain.view": view} for view in ("words", "trees", "cases")}
    with open_browser_page() as page:

        def measure_navigation(title: str, changes: list[dict[str, str]]) -> TableRow:
            seconds = _measure_median(page, TIME_NAVIGATION_SCRIPT, changes)
            return {"View": title, "Until painted": format_duration(seconds)}

        with _open_dashboard(page, make_serve_command(), FIRST_PLOTS_READY_SCRIPT):
            page.wait_for_timeout(3000)
            for title, changes in (views | forest_views | lab_views).items():
                yield measure_navigation(title, [changes])
        if (adult_path := Path(os.environ.get("LIMEWOOD_TEST_DATA", "")) / "tables" / "adult.data").exists():
            command = make_serve_command(adult_path, "--no-header", "--target", "last")
            with _open_dashboard(page, command, FIRST_PLOTS_READY_SCRIPT) as (seconds, _):
                yield {"View": "adult.data: from the command, with the fit", "Until painted": format_duration(seconds)}
                case_ids = page.locator("#explain-picker-strip").evaluate("node => node.data[0].customdata")[:24]
                yield measure_navigation("adult.data: choosing a case", [{"case": case} for case in case_ids])
