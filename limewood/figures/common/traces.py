"""Scatter and line traces, and the trace properties for hover text and click actions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from explainers.methods.results import Explanation
from explainers.methods.summaries.single_case import Attribution
from limewood.figures.common.text import escape_html
from limewood.figures.common.theme import MUTED_COLOUR, TEXT_COLOUR, Spec

# A template avoids sending one text per point. A `ValueAxis` displays x as the level's name, or as "missing".
VALUE_WEIGHT_HOVER = {"hoverinfo": "x+y", "hovertemplate": "%{x} → %{y:+.3~r}<extra></extra>"}


def make_scatter(x: Any, y: Any, hover: Iterable[str] | None = None, **overrides: Any) -> Spec:
    """Return a marker trace. `overrides` are Plotly properties.

    `hover` has one text per point, which the caller must escape. None disables hovering.
    """
    trace = {"type": "scatter", "mode": "markers", "x": x, "y": y, "hoverinfo": "skip"}
    if hover is not None:
        trace |= make_hover(hover)
    return trace | overrides


def make_line(
    x: Any, y: Any, colour: str = TEXT_COLOUR, width: float = 2, dash: str = "solid", **overrides: Any
) -> Spec:
    return make_scatter(x, y, mode="lines", line={"color": colour, "width": width, "dash": dash}, **overrides)


def make_diagonal(bounds: list[float]) -> Spec:
    """Return the dotted line y = x between the two `bounds`."""
    return make_line(bounds, bounds, MUTED_COLOUR, 1, "dot")


def make_text(x: Any, y: Any, texts: list[str], position: str | list[str], **overrides: Any) -> Spec:
    """Return a trace of the already escaped `texts`, without markers. `position` is Plotly's `textposition`."""
    return make_scatter(x, y, mode="text", text=texts, textposition=position, **overrides)


def make_horizontal_bars(values: list[float], hover: Iterable[str], **overrides: Any) -> Spec:
    """Return bars of length `values` at y = 0, 1, …, each with an already escaped `hover` text."""
    trace = {"type": "bar", "orientation": "h", "x": values, "y": list(range(len(values)))}
    return trace | make_hover(hover) | overrides


def make_hover(texts: Iterable[Any]) -> Spec:
    """Return the trace properties that show one of the already escaped `texts` when a point is hovered."""
    return {"hoverinfo": "text", "hovertext": list(texts)}


def make_click_action(key: str, values: Iterable[Any], changes: dict[str, str] | None = None) -> Spec:
    """Return trace properties with which a click sets the URL key `key` to the point's entry in `values`.

    `changes` holds further URL keys and values, which are the same for every point.
    """
    return {"customdata": list(values), "meta": {"key": key, "set": changes or {}}}


def make_case_links(case_ids: Iterable[Any], changes: dict[str, str] | None = None) -> Spec:
    """Return trace properties with which a click opens the point's case on the Explain page and applies `changes`."""
    return make_click_action("case", case_ids, {"page": "explain", **(changes or {})})


def make_row_links(result: Explanation, row_indices: np.ndarray) -> Spec:
    """Return `make_case_links` for the rows `row_indices` of `result`, or nothing if they are reference rows."""
    return {} if result.reference else make_case_links(result.selection.ids[row_indices])


def make_feature_links(result: Explanation, attributions: Iterable[Attribution]) -> Spec:
    """Return trace properties with which a click on one of `attributions` opens its feature in the striae view.

    The result is empty unless the study was measured from scans.
    """
    if result.study.measured_from is None:
        return {}
    names = ["" if entry.is_pooled else result.players[entry.feature_indices[0]].name for entry in attributions]
    return make_click_action("explain.feature", names, {"explain.view": "striae"})


def format_row_names(result: Explanation, row_indices: np.ndarray) -> list[str]:
    """Return an escaped name, such as "case 7", for each of the rows `row_indices` of `result`."""
    kind = "reference row" if result.reference else "case"
    return [f"{kind} {escape_html(case)}" for case in result.selection.ids[row_indices].tolist()]


def make_row_interactions(result: Explanation, row_indices: np.ndarray, feature_index: int | None = None) -> Spec:
    """Return the hover texts and click actions for the rows `row_indices` of `result`.

    A hover text names its row and, if `feature_index` is given, that feature's value and weight.
    """
    hover = format_row_names(result, row_indices)
    if feature_index is not None:
        feature = result.study.schema[feature_index]
        values = map(feature.format_value, result.selection.rows[row_indices, feature_index].tolist())
        weights = result.parts.weights[row_indices, feature_index].tolist()
        hover = [f"{name}<br>{escape_html(x)} → {weight:+.3g}" for name, x, weight in zip(hover, values, weights)]
    return make_hover(hover) | make_row_links(result, row_indices)
