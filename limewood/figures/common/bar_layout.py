"""Layouts with one labelled row per item: horizontal bar charts, dot plots and table-like heatmaps."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from limewood.figures.common import theme
from limewood.figures.common.text import escape_html, format_single_line, wrap_text
from limewood.figures.common.theme import MUTED_COLOUR, Spec
from limewood.figures.common.traces import make_horizontal_bars, make_scatter

LABEL_LINE_LENGTH = 26  # Characters.
TICK_LABEL_HEIGHT = 22  # Pixels.
DIGIT_WIDTH = 7.5  # Pixels.
BAR_CHART_PADDING = 60  # The height of a bar chart without its rows, in pixels.


def make_label_axis(labels: Iterable[str], line_length: int = LABEL_LINE_LENGTH, **overrides: Any) -> Spec:
    """Return an axis with the plain-text `labels` at 0, 1, …, escaped and wrapped to `line_length` characters."""
    return make_tick_axis([wrap_text(label, line_length) for label in labels], **overrides)


def make_tick_axis(tick_texts: list[str], **overrides: Any) -> Spec:
    """Return an axis with the already escaped `tick_texts` at 0, 1, …."""
    style = {"showgrid": False, "zeroline": False, "ticklabelstandoff": 6}
    return {"tickvals": list(range(len(tick_texts))), "ticktext": tick_texts, **style, **overrides}


def make_top_down_range(row_count: int, padding: float = 0) -> list[float]:
    """Return the range of a y axis with row 0 at the top, and `padding` empty rows at each end."""
    return [row_count - 0.5 + padding, -0.5 - padding]


def make_row_axis(labels: Collection[str], line_length: int = LABEL_LINE_LENGTH, **overrides: Any) -> Spec:
    """Return a y axis with one row for each of the plain-text `labels`, from the top down."""
    return make_label_axis(labels, line_length, range=make_top_down_range(len(labels)), **overrides)


def make_number_axis(**overrides: Any) -> Spec:
    """Return a numeric x axis with few ticks, which stays legible when long row labels make it narrow."""
    return {"zerolinecolor": MUTED_COLOUR, "nticks": 4, "tickangle": 0, **overrides}


def plot_rows(traces: Iterable[Spec], height: float, title: str, **layout: Any) -> Figure:
    """Return a figure of `height` pixels whose x axis has the given `title`. `layout` adds Plotly layout properties.

    The title is a right-aligned caption, so that a long one can extend under the row labels.
    """
    caption = theme.make_caption(title) | theme.RIGHT_ALIGNED
    margin = layout.pop("margin", theme.make_margin()) | {"b": TICK_LABEL_HEIGHT + theme.get_caption_height(caption)}
    return theme.make_figure(traces, height, title=caption, margin=margin, **layout)


def plot_bars(
    labels: Iterable[str],
    values: Any,
    title: str,
    value_texts: Iterable[str],
    marker: Spec | None = None,
    row_height: int = 30,
    click_action: Spec | None = None,
    **layout: Any,
) -> Figure:
    """Return a horizontal bar chart of `values`, from the top down, with `value_texts` in a column on the right.

    Bars are coloured by sign unless `marker` is given. `click_action` comes from `make_click_action`. `layout` adds
    Plotly layout properties, and can replace `height`, `xaxis` and `yaxis`.
    """
    names = list(labels)
    lengths = np.asarray(values, float).tolist()
    trace = make_bar_trace(names, lengths) | (click_action or {})
    if marker:
        trace["marker"] = marker
    layout.setdefault("xaxis", make_number_axis(range=theme.make_padded_range([0, *lengths], 0.03), nticks=3))
    if "yaxis" not in layout:
        layout["yaxis"] = make_row_axis(names)
    height = layout.pop("height", None) or BAR_CHART_PADDING + row_height * len(names)
    return plot_rows([trace], height, title, **make_value_column(value_texts), **layout)


def plot_grouped_markers(
    table: pd.DataFrame,
    labels: list[str],
    title: str,
    format_value: Callable[[float], str],
    max_name_length: int,
    row_height: int,
) -> Figure:
    """Return a dot plot of `table`, with a row for each of its rows and a marker style for each of its columns.

    `labels` name the rows, and `format_value` formats the hover values. The legend truncates the column names to
    `max_name_length` characters.
    """
    traces = []
    for index, (group, values) in enumerate(table.items()):
        hover = [f"{escape_html(group)}: {format_value(value)}" for value in values]
        marker = theme.get_group_style(index) | {"size": 11}
        name = format_single_line(str(group), max_name_length)
        traces.append(make_scatter(values.tolist(), list(range(len(table))), hover, name=name, marker=marker))
    axes = {"xaxis": make_number_axis(), "yaxis": make_row_axis(labels, showgrid=True)}
    return plot_rows(traces, 115 + row_height * len(table), title, showlegend=True, **axes)


def make_bar_trace(labels: list[str], values: list[float]) -> Spec:
    """Return horizontal bars for `values`, coloured by sign, with the plain-text `labels` as hover text."""
    marker = {"color": theme.get_sign_colours(values)}
    return make_horizontal_bars(values, map(escape_html, labels), name="weights", width=0.62, marker=marker)


def make_value_column(value_texts: Iterable[str]) -> Spec:
    """Return layout properties that put `value_texts` in the right margin, where they cannot overlap the bars."""
    texts = list(value_texts)
    column_width = 12 + DIGIT_WIDTH * max(map(len, texts), default=0)
    anchor = theme.RIGHT_ALIGNED | {"xshift": column_width - 2}
    annotations = [anchor | {"y": y, "text": text} for y, text in enumerate(texts)]
    return {"annotations": annotations, "margin": theme.make_margin(right=int(column_width))}


def make_table_heatmap(values: np.ndarray, low_colour: str, high_colour: str, **overrides: Any) -> Spec:
    """Return a heatmap of separate cells without a colour bar or hover. A `texttemplate` override labels the cells."""
    style = {"hoverinfo": "skip", "xgap": 2, "ygap": 2, "showscale": False}
    return {"type": "heatmap", "z": values, "colorscale": [[0, low_colour], [1, high_colour]], **style, **overrides}
