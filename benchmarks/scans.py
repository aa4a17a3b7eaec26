"""The time from scans to scores, and the agreement of the computed features with rtrees's training data."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

import explainers as ex
from benchmarks.browser import TIME_NAVIGATION_SCRIPT, make_serve_command, open_browser_page, start_server
from benchmarks.commands import measure_command
from benchmarks.timing import TableRow, format_duration, measure_seconds
from explainers.bullets import hamby
from explainers.bullets.scans.examples import EXAMPLES
from explainers.bullets.scans.features import DEFINITIONS
from explainers.bullets.scans.grooves import GROOVE_RULES
from explainers.bullets.scans.study_adapter import predict_match_scores, require_scan_set
from tests.browser.dashboard_page import DashboardPage
from tests.support.scans import write_bullet

LAND = "Br1_B1/Br1_B1_L1.x3p"


def _fetch_example_scans() -> None:
    data_directory = os.environ.get("LIMEWOOD_TEST_DATA")
    ex.fetch_scans(data_directory and Path(data_directory) / "scans")


def measure_scan_pipeline() -> Iterator[TableRow]:
    """Time the processing of scans through the library, the browser and the command line."""
    _fetch_example_scans()
    study = ex.load_study("scans-44")

    def explain_from_files() -> object:
        return ex.explain_bullets(ex.load_study("scans-44"), "Br1_B1/Br1_B2")

    functions = {
        "Library: two bullets, from files to an explained score": explain_from_files,
        "Library: the stretches of one pair of lands": lambda: ex.explain_stretches(study, 5),
    }
    for title, function in functions.items():
        yield {"What": title, "Time": format_duration(measure_seconds(function)), "Peak memory": ""}
    for title, seconds in _measure_in_browser().items():
        yield {"What": title, "Time": format_duration(seconds), "Peak memory": ""}
    with tempfile.TemporaryDirectory() as directory:
        for bullet in range(35):
            write_bullet(Path(directory, "many", f"B{bullet}"), bullet // 2, bullet, length=700)
        for bullet in range(2):
            write_bullet(Path(directory, "fine", f"B{bullet}"), 0, bullet, spacing=0.645, length=645)
        scan_directories = {
            "two real bullets": EXAMPLES["scans-44"].directory,
            "two simulated bullets at 0.645 µm, 3,566 × 1,000 points a scan": "fine",
            "35 simulated bullets, 21,420 pairs of lands": "many",
        }
        for title, scan_directory in scan_directories.items():
            seconds, peak_megabytes = measure_command(["features", str(scan_directory), "--out", "out.csv"], directory)
            yield {
                "What": f"`limewood features`: {title}",
                "Time": format_duration(seconds),
                "Peak memory": f"{peak_megabytes:.0f} MB",
            }


def _measure_in_browser() -> dict[str, float]:
    """Return median seconds by action. Each server has shown the same page for Hamby, but has not read the scans."""
    load_seconds: dict[str, list[float]] = {"explain": [], "bullets": []}
    with open_browser_page() as page:
        for page_key in 3 * list(load_seconds):
            with start_server(make_serve_command()) as (url, _pid):
                app = DashboardPage(page, url).open(page=page_key)
                time.sleep(2)
                load_seconds[page_key].append(page.evaluate(TIME_NAVIGATION_SCRIPT, {"study": "scans-44"}))
                assert "Br1_B2" in page.locator(f".tab-pane.active[data-value={page_key}]").inner_text()
                app.open(study="scans-44", page="scans", scans__land=LAND)
                adjustments = [f'{{"scans":{{"{LAND}":{{"crosscut":{y}}}}}}}' for y in range(150, 300, 25)]
                adjustment_seconds = [
                    page.evaluate(TIME_NAVIGATION_SCRIPT, {"adjustments": adjustment}) for adjustment in adjustments
                ]
                page.goto("about:blank")
    return {
        "Browser: two bullets, from files to the three methods": statistics.median(load_seconds["explain"]),
        "Browser: the same, to the whole Bullets page with its other crosscuts": statistics.median(
            load_seconds["bullets"]
        ),
        "Browser: moving a crosscut": statistics.median(adjustment_seconds),
    }


def measure_agreement() -> Iterator[TableRow]:
    """Compare computed features with the Hamby reference rows whose scans are among the examples.

    Feature errors are in standard deviations of the reference.
    """
    _fetch_example_scans()
    reference = hamby.read_reference()
    reference_252 = reference[(reference.study1 == "Hamby252") & (reference.study2 == "Hamby252")]
    names = [
        [f"Br{row[f'barrel{k}']}_B{row[f'bullet{k}']} land {row[f'land{k}']}" for k in (1, 2)]
        for _, row in reference_252.iterrows()
    ]
    for rule, window in product(GROOVE_RULES, (17, 25, 37)):
        study = ex.load_study("scans-252", grooves=rule)
        lands = {land.title: land.signature for land in require_scan_set(study).lands if land.signature}
        training = replace(DEFINITIONS["training"], window=window)
        measured = {
            row_id: training.compute_features(
                training.measure_pair(lands[first].values, lands[second].values, lands[first].spacing)
            )
            for row_id, (first, second) in zip(reference_252.index, names)
            if first in lands and second in lands
        }
        computed = pd.DataFrame.from_dict(measured, orient="index")
        expected = reference.loc[computed.index, computed.columns]
        scores = [predict_match_scores(study, table.to_dict("records")) for table in (computed, expected)]
        ratios = computed.mean() / expected.mean()
        mean_error = ((computed - expected).abs().mean() / reference[computed.columns].std()).mean()
        yield {
            "Grooves": rule,
            "Window": str(window),
            "Pairs": str(len(computed)),
            "Error of a feature": f"{mean_error:.2f}",
            "Ratios of the means": f"{ratios.min():.2f} to {ratios.max():.2f}",
            "Error of the score": f"{abs(scores[0] - scores[1]).mean():.3f}",
        }
