"""Distributions of a study's data: the cases' scores, and each feature in the reference and in the cases."""

from collections.abc import Container

import numpy as np
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.core.stats import sample_indices
from explainers.inspection.aggregation import get_score_midpoint
from explainers.studies.distributions import compute_histogram
from explainers.studies.study import Study
from limewood.figures.common import theme
from limewood.figures.common.axes import ValueAxis
from limewood.figures.common.region_selection import CasePoints, attach_case_locator
from limewood.figures.common.subplots import SubplotGrid, compute_panel_width
from limewood.figures.common.text import escape_html, truncate_text
from limewood.figures.common.theme import HIDDEN_AXIS, REFERENCE_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_case_links, make_scatter

MAX_STRIP_CASE_COUNT = 400
ROW_GAP = 52  # Pixels.
LEGEND_HEIGHT = 30  # Pixels.


def plot_score_strip(study: Study, output: int, case_indices: np.ndarray) -> Figure:
    """Plot the scores of some cases as a jittered strip. In the dashboard, a click opens the case.

    Parameters
    ----------
    study : Study
        The model and its data.
    output : int
        The index of the class in `study.classes`.
    case_indices : ndarray of int
        The indices of the cases in `study.cases`. Of more than 400, a seeded sample is plotted.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> import numpy as np
    >>> figures.plot_score_strip(ex.load_study("iris"), 0, np.arange(10)).layout.xaxis.title.text
    'score for setosa'
    """
    sampled = case_indices[sample_indices(len(case_indices), MAX_STRIP_CASE_COUNT)]
    ids = study.ids[sampled]
    scores = study.scores[sampled, output]
    midpoint = get_score_midpoint(study, output, scores)
    colours = [theme.POSITIVE_COLOUR if score >= midpoint else theme.NEGATIVE_COLOUR for score in scores]
    marker = {"color": colours, "size": 7, "opacity": 0.6}
    hover = [f"case {escape_html(case)}: {format_number(score)}" for case, score in zip(ids, scores)]
    heights = np.random.default_rng(0).random(len(sampled))

    title = truncate_text(study.get_class_title(output), 20)
    if study.classes:
        title = f"score for {title}"
    if len(sampled) < len(case_indices):
        title += f" ({len(sampled)} drawn)"
    x_range = theme.get_score_range(study, study.scores[:, output])

    def locate_cases(_: str) -> list[CasePoints]:
        jitter = np.random.default_rng(0).random(len(case_indices))
        return [CasePoints(study.ids[case_indices], study.scores[case_indices, output], jitter)]

    markers = make_scatter(scores, heights, hover, marker=marker, **make_case_links(ids))
    xaxis = theme.make_axis(title, range=x_range, fixedrange=True, zeroline=False)
    figure = theme.make_figure([markers], 170, xaxis=xaxis, yaxis=HIDDEN_AXIS, margin=theme.make_margin(8, 8, 4, 4))
    return attach_case_locator(figure, locate_cases)


def plot_distributions(
    study: Study, features: list[str], column_count: int = 3, suspects: Container[str] = (), width: int | None = None
) -> Figure:
    """Plot normalized histograms of each feature: the weighted reference as bars, and the cases as an outline.

    Parameters
    ----------
    study : Study
        The model and its data.
    features : list of str
        The names of the features to plot.
    column_count : int, default=3
        The number of panels per row.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If a feature does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> [trace.name for trace in figures.plot_distributions(ex.load_study("iris"), ["petal_width"]).data]
    ['reference', 'cases']
    """
    axis_length = compute_panel_width(width, len(features), column_count)
    feature_indices = [study.schema.get_index(name) for name in features]
    case_values = [study.case_rows[study.scorable_mask, j] for j in feature_indices]
    axes = [
        ValueAxis(study.schema[j], np.r_[study.reference_rows[:, j], values], axis_length)
        for j, values in zip(feature_indices, case_values)
    ]
    grid = make_histogram_grid(axes, column_count, 110, suspects)
    for suffix, j, axis, values in zip(grid.suffixes, feature_indices, axes, case_values):
        traces = make_reference_histogram(study, j, axis), _make_case_histogram(axis, values)
        grid.add_to_panel(suffix, [trace | {"showlegend": suffix == grid.suffixes[0]} for trace in traces])
    return grid.make_figure(16, 16, LEGEND_HEIGHT, showlegend=True)


def make_histogram_grid(axes: list[ValueAxis], column_count: int, height: int, suspects: Container[str]) -> SubplotGrid:
    """Return a grid with an empty panel of `height` pixels for each of the x `axes`. The y axes are hidden."""
    rotated_panels = [panel for panel, axis in enumerate(axes) if axis.has_rotated_labels]
    grid = SubplotGrid(len(axes), column_count, height, ROW_GAP, rotated_panels)
    for suffix, axis in zip(grid.suffixes, axes):
        grid.add_to_panel(suffix, [], axis.make_layout(suspects) | {"showgrid": False}, {"visible": False})
    return grid


def make_reference_histogram(study: Study, feature_index: int, axis: ValueAxis) -> Spec:
    """Return the bars of the weighted reference's histogram of the feature at `feature_index`, on `axis`."""
    bins = compute_histogram(axis.feature, study.reference_rows[:, feature_index], axis.low, axis.high, study.weights)
    x, y = bins.centres, bins.fractions
    if axis.has_missing:
        x = np.r_[axis.missing_coordinate, x]
        y = np.r_[bins.missing_fraction, y]
    style = {"marker": {"color": REFERENCE_COLOUR}, "hovertemplate": "%{x}: %{y:.1%} of the reference<extra></extra>"}
    return {"type": "bar", "name": "reference", "x": x, "y": y, "width": 0.95 * bins.width, **style}


def _make_case_histogram(axis: ValueAxis, values: np.ndarray) -> Spec:
    """Return the unweighted histogram of the cases' encoded `values` on `axis`, as a step line."""
    bins = compute_histogram(axis.feature, values, axis.low, axis.high)
    x, y = bins.centres, bins.fractions
    if axis.has_missing:
        x = np.r_[axis.missing_coordinate - bins.width / 2, axis.missing_coordinate + bins.width / 2, np.nan, x]
        y = np.r_[bins.missing_fraction, bins.missing_fraction, np.nan, y]
    return make_scatter(x, y, mode="lines", name="cases", line={"color": TEXT_COLOUR, "width": 1.5, "shape": "hvh"})
