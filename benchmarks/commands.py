"""Benchmarks of the command line, each in a new process."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

import explainers as ex
from benchmarks.timing import TableRow, format_duration
from explainers.core.paths import get_cache_directory

LIMEWOOD_COMMAND = [sys.executable, "-m", "limewood"]


def get_peak_megabytes(pid: int) -> float:
    """Return the peak resident memory of the process `pid` from Linux's /proc, or 0 if it has exited."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].partition("kB")[0] or 0) * 1024 / 1e6


def measure_command(argv: list[str], directory: str) -> tuple[float, float]:
    """Run `limewood` with `argv` in `directory`, and return its seconds and its peak memory in megabytes."""
    start, peak_megabytes = time.perf_counter(), 0.0
    with subprocess.Popen(
        [*LIMEWOOD_COMMAND, *argv], cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE:
            peak_megabytes = max(peak_megabytes, get_peak_megabytes(process.pid))
            time.sleep(0.005)
    assert process.returncode == 0, argv
    return time.perf_counter() - start, peak_megabytes


def measure_commands() -> Iterator[TableRow]:
    """Time common commands on Hamby: the median of three runs, after one warm-up run."""
    command_lines = [
        "--help",
        "explain hamby --case 16",
        "explain hamby",
        "compare hamby --no-sufficiency",
        "explain hamby --top 3",
        "report hamby --case 16 --out r.html",
        "report hamby --out r.html",
        "plot hamby force --case 16 --out p.png",
    ]
    with tempfile.TemporaryDirectory() as directory:
        for line in command_lines:
            times, peaks = zip(*[measure_command(line.split(), directory) for _ in range(4)][1:])
            yield {
                "Command": f"`limewood {line}`",
                "Time": format_duration(statistics.median(times)),
                "Peak memory": f"{max(peaks):.0f} MB",
            }


def measure_many_classes() -> Iterator[TableRow]:
    """Explain one case of 10,000 rows with 10 features and 50 overlapping classes, which give large trees."""
    rng = np.random.default_rng(0)
    classes = rng.integers(50, size=10_000)
    rows = 0.7 * rng.normal(size=(50, 10))[classes] + rng.normal(size=(len(classes), 10))
    columns = {f"x{j}": column for j, column in enumerate(rows.round(2).T)} | {"y": [f"class{k}" for k in classes]}
    with tempfile.TemporaryDirectory() as directory:
        pyarrow.csv.write_csv(pa.table(columns), Path(directory) / "table.csv")
        measure_command(["explain", "iris", "--case", "5"], directory)  # This compiles the kernels.
        initial_files = set(get_cache_directory().glob("*.npz"))
        for title in ("50 classes: one case, with the fit", "The same again"):
            seconds, peak_megabytes = measure_command(
                ["explain", "table.csv", "--target", "y", "--case", "3"], directory
            )
            cached_bytes = sum(path.stat().st_size for path in set(get_cache_directory().glob("*.npz")) - initial_files)
            yield {
                "Work": title,
                "Time": format_duration(seconds),
                "Peak memory": f"{peak_megabytes:.0f} MB",
                "Cache on disk": f"{cached_bytes / 1e6:.0f} MB",
            }


def measure_million_cases() -> Iterator[TableRow]:
    """Explain a CSV file of noisy Hamby reference rows, under `rtrees`, with all three methods."""
    hamby, rng = ex.load_study("hamby"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        for case_count, output_name in ((100_000, "out.csv"), (1_000_000, "out.parquet")):
            rows = hamby.reference_rows[rng.integers(len(hamby.weights), size=case_count)] * rng.normal(
                1, 0.05, (case_count, 9)
            )
            pyarrow.csv.write_csv(pa.table(list(rows.T), hamby.features), Path(directory) / "cases.csv")
            seconds, peak_megabytes = measure_command(
                ["explain", "cases.csv", "--model", "rtrees", "--out", output_name], directory
            )
            yield {
                "Cases": f"{case_count:,}",
                "Output": output_name[4:],
                "Time": format_duration(seconds),
                "Peak memory": f"{peak_megabytes:.0f} MB",
            }
