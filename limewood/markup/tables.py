"""HTML tables for the results of model inspection."""

import pandas as pd
from htmltools import Tag

from explainers.core.formatting import format_percent
from explainers.inspection.performance import Performance
from explainers.inspection.weak_spots import WeakSpots
from explainers.narratives.model import format_error_metric
from limewood.markup.blocks import go_to, render_table


def render_confusion_table(result: Performance) -> Tag:
    counts = result.confusion()
    frame = pd.DataFrame(counts.to_numpy())
    frame.insert(0, "truth", [f"truly {name}" for name in counts.index])
    return render_table(frame, "Confusion table", ["Truth", *(f"called {name}" for name in counts)])


def render_rates_table(rates: pd.DataFrame, caption: str) -> Tag:
    """Return the table `rates`, whose first column names the groups, with its rates as percentages."""
    frame = rates.copy()
    for name in frame.columns[frame.columns.str.endswith("rate")]:
        frame[name] = frame[name].map(format_percent, na_action="ignore")
    return render_table(frame, caption, numeric_columns=frame.columns[1:])


def render_weak_spot_table(result: WeakSpots, is_interactive: bool = True) -> Tag | None:
    """Return the table of the spots in `result`, or None if there are none.

    If `is_interactive`, each rule is a link that makes it the cohort, combined with the cohort that was searched.
    """
    if not result.spots:
        return None
    outer_cohort = result.study.metadata.cohort_condition
    rows = []
    for spot in result.spots:
        cohort = f"({outer_cohort}) and {spot.rule}" if outer_cohort else spot.rule
        changes = {"cohort": cohort, "forest.view": "cohorts", "forest.against": ""}
        rule = go_to(spot.rule, changes) if is_interactive else spot.rule
        interval = f"{format_error_metric(result, spot.low)} to {format_error_metric(result, spot.high)}"
        rows.append([rule, f"{spot.all_cases:,}", f"{spot.cases:,}", format_error_metric(result, spot.error), interval])
    headers = ["Rule", "Cases", "Unseen", result.measure.capitalize(), "95% interval"]
    frame = pd.DataFrame(rows, columns=headers)
    return render_table(frame, "Weak spots", numeric_columns=headers[1:]).add_class("rules")
