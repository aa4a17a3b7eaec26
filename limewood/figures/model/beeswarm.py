"""The beeswarm plot, which shows the distribution of each feature's weights."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from explainers.methods.results import Explanation
from explainers.methods.summaries import many_cases
from explainers.methods.unsampled import iterate_with_unsampled
from limewood.figures.common import theme
from limewood.figures.common.bar_layout import make_number_axis, make_tick_axis, plot_rows
from limewood.figures.common.region_selection import CasePoints, attach_case_locator
from limewood.figures.common.text import apply_colour, flag_if_suspect, format_single_line, wrap_text
from limewood.figures.common.theme import MUTED_COLOUR, Spec
from limewood.figures.common.traces import make_row_interactions, make_scatter

MAX_FEATURE_COUNT = 15
MAX_POINT_COUNT = 8000
BIN_COUNT = 150  # Markers in the same bin of the x axis are stacked vertically.
MAX_LEVEL_COUNT = 5  # Less frequent levels share one further lane.
ROW_HEIGHT = 40  # Pixels.
LEVEL_LANE_HEIGHT = 0.42  # In rows.


@dataclass(frozen=True)
class SwarmLane:
    """A horizontal strip of markers. A numeric feature has one lane, and a category one per frequent level."""

    label: str
    row_indices: np.ndarray
    height: float  # In rows.
    level: float | None = None  # The level's code, or None if the lane takes all remaining values.


def beeswarm(result: Explanation, suspects: Container[str] = ()) -> Figure:
    """Plot a marker for each row's weight of each of the 15 most important features.

    Markers of a numeric feature are coloured by the percentile of its value. A categorical feature has a lane for each
    of its five most frequent levels. With many rows, a seeded sample is plotted.

    Parameters
    ----------
    result : Explanation
        The explanation of many rows. If they are explained for different classes, one class is shown for all.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If `result` has feature groups.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> len(figures.beeswarm(ex.explain_shap(ex.load_study("iris"))).data)  # One trace per feature.
    4
    """
    result.require_ungrouped("The beeswarm needs")
    result = result.to_single_class()
    names = many_cases.rank_features_by_mean_weight(result, MAX_FEATURE_COUNT)
    sampled = result.shuffled_indices[: MAX_POINT_COUNT // len(names)]
    bin_width = (np.ptp(np.nan_to_num(result.parts.weights)) or 1) / BIN_COUNT
    traces = []
    ticks = {}
    lane_centres: dict[int, list[tuple[SwarmLane, float]]] = {}
    top = -0.5
    for name in names:
        j = result.study.schema.get_index(name)
        y = np.empty(len(result))
        lanes = _make_lanes(result, j, sampled, suspects)
        for lane in lanes:
            centre = top + lane.height / 2
            offsets = _compute_swarm_offsets(result.parts.weights[lane.row_indices, j], bin_width)
            y[lane.row_indices] = centre + lane.height * offsets
            ticks[centre] = lane.label
            if len(lane.row_indices):
                lane_centres.setdefault(j, []).append((lane, centre))
            top += lane.height
        top += LEVEL_LANE_HEIGHT / 2 if len(lanes) > 1 else 0
        traces.append(_make_markers(result, j, np.sort(sampled), y))

    height = ROW_HEIGHT * (top + 0.5)
    colour_axis: Spec = theme.make_colour_axis("the feature's value") | {"cmin": 0, "cmax": 1}
    colour_axis["colorbar"] |= {"tickvals": [0, 1], "ticktext": ["low", "high"], "len": min(height + 20, 220)}
    title = theme.format_weight_title(result)
    if len(sampled) < len(result):
        title += f" (a seeded sample of {len(sampled)} rows)"
    yaxis = make_tick_axis(list(ticks.values()), tickvals=list(ticks), range=[top, -0.5])

    def locate_cases(_: str) -> Iterator[CasePoints]:
        for chunk in iterate_with_unsampled(result):
            for j, centres in lane_centres.items():
                y = _get_lane_centres(centres, chunk.selection.rows[:, j])
                yield CasePoints(chunk.selection.ids, chunk.parts.weights[:, j], y)

    figure = plot_rows(traces, 70 + height, title, xaxis=make_number_axis(), yaxis=yaxis, coloraxis=colour_axis)
    return attach_case_locator(figure, locate_cases)


def _get_lane_centres(centres: list[tuple[SwarmLane, float]], values: np.ndarray) -> np.ndarray:
    """Return the y of the lane that holds each of one feature's `values`; NaN where no lane does.

    `centres` pairs each of that feature's lanes with its y coordinate.
    """
    y = np.full(len(values), np.nan)
    for lane, centre in centres:  # The lane for all other values is the last.
        is_in_lane = np.isnan(y) if lane.level is None else np.isclose(values, lane.level, rtol=0, equal_nan=True)
        y[is_in_lane] = centre
    return y


def _make_lanes(
    result: Explanation, feature_index: int, sampled: np.ndarray, suspects: Container[str]
) -> list[SwarmLane]:
    """Return the lanes of one feature for the row indices `sampled`. A category's first lane is an empty heading."""
    feature = result.study.schema[feature_index]
    title = flag_if_suspect(feature.title, feature.name, suspects)
    if feature.levels is None:
        return [SwarmLane(wrap_text(title, 20), sampled, height=1)]
    lanes = [SwarmLane(format_single_line(title, 22), sampled[:0], LEVEL_LANE_HEIGHT)]
    for group in many_cases.group_rows_by_level(result.selection.rows[sampled, feature_index], MAX_LEVEL_COUNT):
        level = "others" if group.level is None else feature.format_value(group.level)
        label = apply_colour(format_single_line(level, 22), MUTED_COLOUR)
        lanes.append(SwarmLane(label, sampled[group.row_indices], LEVEL_LANE_HEIGHT, group.level))
    return lanes


def _make_markers(result: Explanation, feature_index: int, row_indices: np.ndarray, y: np.ndarray) -> Spec:
    """Return one feature's markers for `row_indices`. `y` has a coordinate for every row of `result`."""
    marker: Spec = {"size": 5, "color": MUTED_COLOUR, "opacity": 0.6}
    if result.study.schema[feature_index].levels is None:
        ranks = many_cases.compute_percentile_ranks(result, row_indices, feature_index)
        marker = {"size": 5, "color": ranks, "coloraxis": "coloraxis"}
    x = result.parts.weights[row_indices, feature_index]
    return make_scatter(x, y[row_indices], marker=marker) | make_row_interactions(result, row_indices, feature_index)


def _compute_swarm_offsets(weights: np.ndarray, bin_width: float) -> np.ndarray:
    """Return vertical offsets, in lane heights, that stack the `weights` of each bin alternately around the centre."""
    bins = pd.Series(np.round(np.nan_to_num(weights) / bin_width))
    rank = bins.groupby(bins).cumcount().to_numpy()
    distance = (rank + 1) // 2
    side = np.where(rank % 2 == 0, 1, -1)
    step = min(0.07, 0.8 / max(rank.max(initial=0), 1))
    return side * distance * step
