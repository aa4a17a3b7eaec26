"""python -m benchmarks [SUITE]...: print each suite's figures as a Markdown table."""

import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    browser,
    commands,
    interventional,
    large_study,
    library,
    lime_settings,
    load,
    oblivious,
    scans,
    shapes,
)
from benchmarks.timing import print_table
from explainers import fetch_hamby
from explainers.runtime.parallel import CPU_COUNT

SUITES = {
    "hamby": library.compare_with_peers,
    "features": library.measure_features,
    "ranking": library.measure_ranking,
    "interventional": interventional.compare_with_peers,
    "linear": interventional.compare_linear_models,
    "shapes": shapes.compare_shapes,
    "catboost": oblivious.compare_with_catboost,
    "set-up": shapes.measure_setup,
    "growth": shapes.measure_scaling,
    "commands": commands.measure_commands,
    "classes": commands.measure_many_classes,
    "million": commands.measure_million_cases,
    "browser": browser.compare_with_explainerdashboard,
    "views": browser.measure_views,
    "large": large_study.measure_views,
    "classroom": load.measure_concurrent_sessions,
    "scans": scans.measure_scan_pipeline,
    "agreement": scans.measure_agreement,
    "settings": lime_settings.measure_settings,
    "conclusions": lime_settings.check_goode_conclusions,
    "studies": lime_settings.measure_studies,
    "tables": lime_settings.measure_public_tables,
    "keep": lime_settings.measure_keep_rates,
}


def main(suite_names: list[str]) -> None:
    if unknown := set(suite_names) - set(SUITES):
        sys.exit(f"There is no suite {', '.join(unknown)}. Choose from {', '.join(SUITES)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numba", "scikit-learn", "shap", "lime", "treeinterpreter", "lightgbm")
    )
    print(f"{platform.machine()}, {CPU_COUNT} cores, Python {platform.python_version()}, {packages}\n")
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["LIMEWOOD_HOME"] = home_directory
        data_directory = os.environ.get("LIMEWOOD_TEST_DATA")
        fetch_hamby(data_directory and Path(data_directory) / "hamby")
        for name in suite_names or SUITES:
            print(f"## {name}\n")
            print_table(SUITES[name]())


main(sys.argv[1:])
