"""Time functions, and format the results as Markdown tables."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable

from explainers import Study

TableRow = dict[str, str]


def measure_seconds(function: Callable[[], object], budget_seconds: float = 1.5) -> float:
    """Return the median seconds of up to 15 runs of `function` within `budget_seconds`, after one warm-up run.

    A run that takes more than 8 seconds is not repeated, and its time is returned.
    """
    times: list[float] = []
    while len(times) < 16 and (len(times) < 2 or sum(times[1:]) < budget_seconds):
        gc.collect()
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
        if times[-1] > 8:
            return times[-1]
    return statistics.median(times[1:])


def measure_uncached(function: Callable[..., object], study: Study, *args: object, **kwargs: object) -> float:
    """Return the median seconds of `function(study, *args, **kwargs)`, with an empty result cache in each run."""
    return measure_seconds(lambda: function(study.with_private_cache(), *args, **kwargs))


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.{0 if seconds >= 100 else 1}f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def format_ratio(numerator: float, denominator: float) -> str:
    ratio = numerator / denominator
    return f"{ratio:,.{0 if ratio >= 10 else 1 if ratio >= 0.1 else 2}f}×"


def print_table(rows: Iterable[TableRow]) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            print("| " + " | ".join(row) + " |\n|" + " --- |" * len(row))
        print("| " + " | ".join(row.values()) + " |", flush=True)
    print()
