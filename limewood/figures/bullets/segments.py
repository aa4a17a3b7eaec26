"""Figures of a land score's attribution to segments, and of its sensitivity to the crosscuts."""

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from explainers.bullets.scans.crosscut_sensitivity import average_land_scores
from explainers.bullets.scans.segment_attribution import SegmentAttribution
from limewood.figures.bullets.scans import make_stacked_layout
from limewood.figures.bullets.striae import X_TITLE, get_x_range, get_y_range, make_bands, make_signature_traces
from limewood.figures.common import theme
from limewood.figures.common.theme import REFERENCE_COLOUR, UNIT_RANGE
from limewood.figures.common.traces import make_hover, make_line

MIN_WEIGHT_SCALE = 0.1  # A lower bound for the scale, so that negligible weights appear small.
MAX_OPACITY = 0.45


def plot_segment_attribution(
    attribution: SegmentAttribution, output: int = 1, width: int = theme.REPORT_WIDTH
) -> Figure:
    """Plot the weight of each segment above the aligned signatures.

    Parameters
    ----------
    attribution : SegmentAttribution
        A result of `explain_stretches`.
    output : {0, 1}, default=1
        The index of the class whose weights are shown; 1 is the match.
    width : int, optional
        The width in pixels at which the figure will be displayed.

    Returns
    -------
    Figure
        One bar per segment, and the signatures shaded by weight.

    Examples
    --------
    >>> import limewood as lw
    >>> attribution = lw.explain_stretches(lw.load_study(scan_directory, "simulated"), 39)
    >>> len(lw.figures.plot_segment_attribution(attribution).data[0].y)
    10
    """
    measurements = attribution.comparison.measurements
    table = attribution.to_frame()
    weights = attribution.weights if output else -attribution.weights
    weight_scale = max(np.abs(weights).max(), MIN_WEIGHT_SCALE)
    layout = make_stacked_layout([100, 130], ["adds", "signature (µm)"], X_TITLE, get_x_range(measurements))
    y_range = get_y_range(measurements)
    weight_range = theme.make_padded_range([0, *weights, weight_scale / 2], 0.3)
    layout["yaxis"] |= {"range": weight_range, "zeroline": True, "nticks": 3}
    layout["yaxis2"] |= {"range": y_range}
    colours = theme.get_sign_colours(weights)
    bar_trace = {
        "type": "bar",
        "name": "weights",
        "x": ((table.start + table.end) / 2).tolist(),
        "y": weights.tolist(),
        "width": (0.94 * (table.end - table.start)).tolist(),
        "marker": {"color": colours},
        **make_hover(f"stretch {index + 1}: {weight:+.3f}" for index, weight in enumerate(weights)),
    }
    if width > theme.PHONE_WIDTH:
        bar_trace |= {"text": [f"{round(weight, 2) + 0:+.2f}" for weight in weights], "textposition": "outside"}
    band_traces = [
        make_bands(np.array([row.start]), np.array([row.end]), y_range, colour, "")
        | {"opacity": MAX_OPACITY * abs(weight) / weight_scale}
        for row, weight, colour in zip(table.itertuples(), weights, colours)
    ]
    signature_traces = make_signature_traces(measurements, ("first", "second"))
    lower_traces = [trace | {"yaxis": "y2"} for trace in (*band_traces, *signature_traces)]
    return theme.make_figure([bar_trace, *lower_traces], **layout)


def plot_crosscut_sensitivity(scores: pd.DataFrame, title: str = "match score") -> Figure:
    """Plot a score against the shift of the crosscuts.

    Parameters
    ----------
    scores : DataFrame
        A result of `across_crosscuts`.
    title : str, default="match score"
        The title of the y axis.

    Returns
    -------
    Figure
        The mean of the columns of `scores` and, if there are several, a grey line for each.

    Examples
    --------
    >>> import limewood as lw
    >>> scores = lw.across_crosscuts(lw.load_study(scan_directory, "simulated"), 39)
    >>> list(lw.figures.plot_crosscut_sensitivity(scores).data[0].x)
    [0, 25, 50, 75, 100, 125, 150]
    """
    shifts = scores.index.tolist()
    mean = average_land_scores(scores)
    cases = scores.columns if scores.shape[1] > 1 else []
    case_traces = [make_line(shifts, scores[case].tolist(), REFERENCE_COLOUR, 1) for case in cases]
    hover_options = make_hover(f"{shift:+} µm: {score:.2f}" for shift, score in mean.items())
    mean_trace = make_line(shifts, mean.tolist(), name="scores") | {"mode": "lines+markers"} | hover_options
    xaxis = theme.make_axis("both crosscuts moved up by (µm)", zeroline=False, tickvals=shifts[::2], fixedrange=True)
    yaxis = theme.make_axis(title, range=UNIT_RANGE, tickvals=[0, 0.5, 1], zeroline=False, fixedrange=True)
    return theme.make_figure([*case_traces, mean_trace], 190, xaxis=xaxis, yaxis=yaxis)
