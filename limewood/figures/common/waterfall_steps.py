"""The waterfall chart, which accumulates weights from a base value to a score."""

from collections.abc import Container

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from explainers.methods.summaries.single_case import split_largest_weights
from explainers.narratives.formatting import format_signed
from explainers.studies.study import Study
from limewood.figures.common import bar_layout, theme
from limewood.figures.common.text import count_lines, format_feature_titles
from limewood.figures.common.theme import MUTED_COLOUR, Spec
from limewood.figures.common.traces import make_line

ROW_HEIGHT = 32  # Pixels.
BAR_HALF_WIDTH = 0.33  # In rows.


def plot_waterfall_steps(
    labels: list[str],
    weights: list[float],
    base: float,
    end_labels: tuple[str, str],
    title: str,
    click_action: Spec | None = None,
) -> Figure:
    """Return a waterfall of `weights` from `base`, in which each bar starts where the one above it ends.

    `labels` name the bars, `end_labels` name the base and the total, and `title` names the x axis.
    """
    step_count = len(weights)
    edges = np.cumsum([base, *weights]).tolist()
    x_range = theme.make_padded_range(edges)
    bars = bar_layout.make_bar_trace(labels, weights) | {"base": edges[:-1]} | (click_action or {})

    base_label, end_label = end_labels
    layout = bar_layout.make_value_column(map(format_signed, weights))
    base_text = {"y": BAR_HALF_WIDTH - 1, "yanchor": "bottom", "text": base_label, "font": {"color": MUTED_COLOUR}}
    end_text = {"y": step_count - BAR_HALF_WIDTH, "yanchor": "top", "text": f"<b>{end_label}</b>"}
    layout["annotations"] += [_make_inward_anchor(base, x_range) | base_text]
    layout["annotations"] += [_make_inward_anchor(edges[-1], x_range) | end_text]
    bottom_padding = 0.55 * count_lines(end_label) - 0.15  # In rows.
    layout["xaxis"] = bar_layout.make_number_axis(range=x_range, zeroline=False, nticks=3)
    layout["yaxis"] = bar_layout.make_label_axis(labels, 28, range=[step_count + bottom_padding, -1.4])
    height = 90 + ROW_HEIGHT * (step_count + bottom_padding)
    return bar_layout.plot_rows([bars, _make_connectors(edges)], height, title, **layout)


def select_feature_steps(
    study: Study, weights: pd.Series, max_count: int, suspects: Container[str]
) -> tuple[list[str], list[float]]:
    """Return labels and values for the `max_count` largest `weights` (by feature), then "others" for the rest."""
    largest, remainder = split_largest_weights(weights, max_count)
    labels = format_feature_titles(study, largest.index, suspects)
    return (labels, largest.tolist()) if remainder is None else ([*labels, "others"], [*largest, remainder])


def _make_connectors(edges: list[float]) -> Spec:
    """Return the vertical lines that join consecutive bars at `edges`."""
    x = [vertex for edge in edges for vertex in (edge, edge, None)]
    y = [vertex for row in range(len(edges)) for vertex in (row - 1 + BAR_HALF_WIDTH, row - BAR_HALF_WIDTH, None)]
    return make_line(x, y, MUTED_COLOUR, 1)


def _make_inward_anchor(x: float, x_range: list[float]) -> Spec:
    """Return the anchor of an annotation that starts at `x` and extends towards the centre of `x_range`."""
    return {"x": x, "xanchor": "right" if x > sum(x_range) / 2 else "left"}
