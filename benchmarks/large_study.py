"""The time until each view of a study with 100,000 cases is painted, or shows its progress."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.browser import (
    FIRST_PLOTS_READY_SCRIPT,
    TIME_NAVIGATION_SCRIPT,
    get_forest_and_lab_views,
    make_serve_command,
    open_browser_page,
    start_server,
)
from benchmarks.datasets import make_dataset
from benchmarks.timing import TableRow, format_duration

CASE_COUNT = 100_000
REFERENCE_ROW_COUNT = 5000
TIMEOUT_SECONDS = 20  # How long to wait for one view.
# Returns the seconds until progress is first shown (null if never) and until the view is painted (null on timeout).
TIME_PROGRESS_SCRIPT = f"""async (changes) => {{
  const start = performance.now();
  let progress = null;
  const isVisible = (node) => node.checkVisibility({{ visibilityProperty: true }});
  const pollTimer = setInterval(() => {{
    const hasProgress = [...document.querySelectorAll(".job-progress")].some(isVisible);
    if (hasProgress) progress ??= (performance.now() - start) / 1000;
  }}, 20);
  document.getElementById("busy-indicator").onanimationstart = ({{ target }}) => {{
    const [animation] = target.getAnimations();
    if (!animation) return;
    const visibleTime = animation.startTime + animation.effect.getTiming().delay;
    progress = Math.min(progress ?? Infinity, (visibleTime - start) / 1000);
  }};
  const timeout = new Promise((resolve) => setTimeout(resolve, {TIMEOUT_SECONDS * 1000}, null));
  const painted = await Promise.race([({TIME_NAVIGATION_SCRIPT})(changes), timeout]);
  clearInterval(pollTimer);
  return [progress, painted];
}}"""


def _get_changes_by_view(feature: str) -> dict[str, dict[str, str]]:
    """Return the URL changes that open each view from the previous one. The cohort is a condition on `feature`."""
    views = {"Explain: another case": {"case": "777"}}
    views |= {f"Explain: {view}": {"explain.view": view} for view in ("words", "trees", "cases")}
    views["Explain: what if"] = {"explain.view": "plots", "explain.side": "whatif"}
    views["Data"] = {"page": "data"}
    forest_views, lab_views = get_forest_and_lab_views()
    views |= forest_views
    views["Forest: a cohort against the others"] = {"forest.view": "cohorts", "cohort": f"{feature} > 0"}
    return views | {title: changes | {"cohort": ""} for title, changes in lab_views.items()}


def measure_views() -> Iterator[TableRow]:
    """Time the first opening of each view, for a forest that Limewood fits to 12 numeric features."""
    x, y = make_dataset(REFERENCE_ROW_COUNT + CASE_COUNT, 12, 2)
    with tempfile.TemporaryDirectory() as directory, open_browser_page() as page:
        reference_path, cases_path = Path(directory, "reference.parquet"), Path(directory, "cases.parquet")
        x.assign(y=y)[:REFERENCE_ROW_COUNT].to_parquet(reference_path, index=False)
        x.assign(y=y)[REFERENCE_ROW_COUNT:].to_parquet(cases_path, index=False)
        with start_server(make_serve_command(reference_path, "--cases", cases_path, "--target", "y")) as (url, _):
            paint_seconds = None
            for name, changes in _get_changes_by_view(x.columns[0]).items():
                if paint_seconds is None:  # Reloading also cancels a job that timed out.
                    page.goto(url)
                    page.wait_for_function(FIRST_PLOTS_READY_SCRIPT)
                    page.wait_for_timeout(2000)
                progress_seconds, paint_seconds = page.evaluate(TIME_PROGRESS_SCRIPT, changes)
                yield {
                    "View": name,
                    "Progress shows": "" if progress_seconds is None else format_duration(progress_seconds),
                    "Painted": f"over {TIMEOUT_SECONDS} s" if paint_seconds is None else format_duration(paint_seconds),
                }
