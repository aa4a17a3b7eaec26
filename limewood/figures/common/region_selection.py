"""Find the cases inside a polygon on a figure, including those that the figure's sample omits."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure


class CasePoints(NamedTuple):
    """The coordinates of some cases, in the units of a subplot's axes."""

    ids: pd.Index
    x: np.ndarray
    y: np.ndarray


# Maps a subplot's x axis id, such as "x2", to the points at which its cases would be drawn without sampling.
CaseLocator = Callable[[str], Iterable[CasePoints]]


def attach_case_locator(figure: Figure, locate_cases: CaseLocator) -> Figure:
    """Store `locate_cases` on `figure`, which plots only a sample of its cases, and return `figure`.

    `find_cases_in_polygon` calls it, so the other cases' coordinates are computed only when a region is selected.
    """
    figure._locate_cases = locate_cases
    return figure


def find_cases_in_polygon(figure: Figure, x_axis: str, polygon: np.ndarray) -> pd.Index:
    """Return the ids of cases with a point inside `polygon`, of shape (vertex_count, 2), in the subplot `x_axis`."""
    plotted = list(_iterate_plotted_points(figure, x_axis))
    if not plotted:
        return pd.Index([], dtype=object)
    selected = [points.ids[_is_inside(polygon, points.x, points.y)] for points in plotted]
    if locate_cases := getattr(figure, "_locate_cases", None):
        # A drawn case is tested only where it is drawn, because the locator's jitter may differ.
        plotted_ids = plotted[0].ids.append([points.ids for points in plotted[1:]]).unique()
        for points in locate_cases(x_axis):
            ids = points.ids[_is_inside(polygon, points.x, points.y)]
            selected.append(ids[~ids.isin(plotted_ids)])
    return selected[0].append(selected[1:]).unique()


def _iterate_plotted_points(figure: Figure, x_axis: str) -> Iterator[CasePoints]:
    for trace in figure.data:
        spec: dict[str, Any] = trace.to_plotly_json()
        has_case_markers = spec.get("meta", {}).get("key") == "case" and "markers" in spec.get("mode", "")
        if has_case_markers and spec.get("xaxis", "x") == x_axis:
            ids = pd.Index(spec["customdata"], dtype=object)
            yield CasePoints(ids, np.asarray(spec["x"], float), np.asarray(spec["y"], float))


def _is_inside(polygon: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the mask of the points inside `polygon` by the even-odd rule, as in Plotly. NaN points are outside."""
    is_inside = np.zeros(len(x), bool)
    for (x0, y0), (x1, y1) in zip(polygon, np.roll(polygon, 1, axis=0)):
        crossing = np.flatnonzero((y0 > y) != (y1 > y))
        is_inside[crossing] ^= x[crossing] < x0 + (y[crossing] - y0) * (x1 - x0) / ((y1 - y0) or 1)
    return is_inside
