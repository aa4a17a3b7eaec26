"""Figures of the intermediate steps of one LIME explanation: binning, sampling and feature selection."""

from collections.abc import Container, Sequence

import numpy as np
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.lab.explanation_trace import LimeTrace, order_features_by_selection, project_samples
from limewood.figures.common import theme
from limewood.figures.common.axes import LabelLayout, ValueAxis
from limewood.figures.common.bar_layout import plot_bars
from limewood.figures.common.subplots import compute_panel_width, compute_single_panel_width
from limewood.figures.common.text import format_feature_titles
from limewood.figures.common.theme import ACCENT_COLOUR, MUTED_COLOUR, TEXT_COLOUR
from limewood.figures.common.traces import make_scatter
from limewood.figures.model.distributions import make_histogram_grid, make_reference_histogram

MAX_HISTOGRAM_COUNT = 12
MAX_STEP_COUNT = 15
SCATTER_HEIGHT = 430
MIN_MARKER_SIZE = 2.5  # Marker diameters are in pixels.
MAX_MARKER_SIZE = 11
DEFAULT_MARKER_SIZE = 6
TOP_MARGIN = 8
SURROGATE_STYLE = {"coloraxis": "coloraxis", "opacity": 0.55, "hovertemplate": "surrogate %{z:.3~g}<extra></extra>"}
SAMPLE_MARKER = {"coloraxis": "coloraxis", "opacity": 0.9, "line": {"color": "white", "width": 0.4}}
CASE_MARKER = {"symbol": "star", "size": 20, "color": TEXT_COLOUR, "line": {"color": "white", "width": 1.5}}


def bin_histograms(
    lime_trace: LimeTrace, columns: int = 3, suspects: Container[str] = (), width: int | None = None
) -> Figure:
    """Plot the reference histogram of each feature, with LIME's bin edges (dotted) and the case's value (solid).

    At most 12 features are shown, starting with those that LIME selected.

    Parameters
    ----------
    lime_trace : LimeTrace
        The result of `look_inside`.
    columns : int, default=3
        The number of panels per row.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.bin_histograms(ex.look_inside(ex.load_study("iris"), "5"))
    >>> len(figure.data)  # One histogram per feature.
    4
    """
    study = lime_trace.result.study
    row = lime_trace.result.selection.rows[0]
    feature_indices = order_features_by_selection(lime_trace)[:MAX_HISTOGRAM_COUNT]
    axis_length = compute_panel_width(width, len(feature_indices), columns)
    axes = [ValueAxis(study.schema[j], np.r_[study.reference_rows[:, j], row[j]], axis_length) for j in feature_indices]
    grid = make_histogram_grid(axes, columns, 85, suspects)
    shapes = []
    for suffix, j, axis in zip(grid.suffixes, feature_indices, axes):
        ticks = axis.make_level_ticks(row[j]) if axis.is_category else None
        grid.add_to_panel(suffix, [make_reference_histogram(study, j, axis)], ticks)
        if not axis.is_category and (bins := lime_trace.bins[j]) is not None:
            shapes += [theme.make_reference_line(float(x), "x", suffix, ACCENT_COLOUR, width=1.5) for x in bins.edges]
        shapes.append(theme.make_reference_line(axis.to_coordinate(row[j]), "x", suffix, TEXT_COLOUR, "solid", 2.5))
    return grid.make_figure(16, 16, TOP_MARGIN, shapes=shapes)


def sample_cloud(
    lime_trace: LimeTrace,
    features: Sequence[str] | None = None,
    suspects: Container[str] = (),
    width: int | None = None,
) -> Figure:
    """Plot LIME's samples in two features, over the surrogate's prediction with the other features fixed at the case.

    Samples are coloured by the model's score, and are larger the nearer they are to the case, which is a star.

    Parameters
    ----------
    lime_trace : LimeTrace
        The result of `look_inside`.
    features : sequence of str, optional
        The names of the x and y features. The default is the first two that LIME selected.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.sample_cloud(ex.look_inside(ex.load_study("iris"), "5"), ["petal_length", "petal_width"])
    >>> [trace.type for trace in figure.data]  # The surrogate, the samples and the case.
    ['heatmap', 'scatter', 'scatter']
    """
    schema = lime_trace.result.study.schema
    row = lime_trace.result.selection.rows[0]
    indices = [schema.get_index(name) for name in features] if features else order_features_by_selection(lime_trace)[:2]
    first, second = indices[0], indices[-1]  # They are equal if the model has only one feature.
    view = project_samples(lime_trace, first, second)
    x_axis = ValueAxis(schema[first], np.r_[view.values[0], row[first]], compute_single_panel_width(width))
    y_axis = ValueAxis(schema[second], np.r_[view.values[1], row[second]], SCATTER_HEIGHT - 130, LabelLayout.STACKED)

    regions = {"type": "heatmap", "x": view.x_grid, "y": view.y_grid, "z": view.surface.astype(np.float32)}
    marker = SAMPLE_MARKER | {"color": view.scores, "size": _compute_marker_sizes(view.proximity)}
    hover = [f"score {format_number(score, 2)}" for score in view.scores]
    x, y = x_axis.to_jittered_coordinates(view.values[0]), y_axis.to_jittered_coordinates(view.values[1])
    samples = make_scatter(x, y, hover, marker=marker)
    case_x, case_y = x_axis.to_coordinate(row[first]), y_axis.to_coordinate(row[second])
    case = make_scatter([case_x], [case_y], ["the case"], marker=CASE_MARKER)
    # Plotly's automatic colour range is far too wide if the surrogate is constant in these two features.
    lowest, highest = theme.make_padded_range(np.r_[view.scores, view.surface.ravel()], 0)
    colour_axis = theme.make_colour_axis("score") | {"cmin": lowest, "cmax": highest}
    axes = {"xaxis": x_axis.make_layout(suspects), "yaxis": y_axis.make_layout(suspects), "coloraxis": colour_axis}
    return theme.make_figure([regions | SURROGATE_STYLE, samples, case], SCATTER_HEIGHT, **axes)


def _compute_marker_sizes(proximities: np.ndarray) -> np.ndarray:
    """Rescale `proximities` to the full range of marker sizes, since in high dimensions they are nearly equal."""
    if np.ptp(proximities) == 0:
        return np.full(len(proximities), DEFAULT_MARKER_SIZE)
    return np.interp(proximities, [proximities.min(), proximities.max()], [MIN_MARKER_SIZE, MAX_MARKER_SIZE])


def selection_path(lime_trace: LimeTrace, suspects: Container[str] = ()) -> Figure:
    """Plot the surrogate's weighted R² as each selected feature is added to the previous ones.

    Parameters
    ----------
    lime_trace : LimeTrace
        The result of `look_inside`.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.selection_path(ex.look_inside(ex.load_study("iris"), "5", ex.LimeSettings(n_features=2)))
    >>> len(figure.data[0].x)
    2
    """
    path = lime_trace.selection_path().fillna(0)[:MAX_STEP_COUNT]
    titles = format_feature_titles(lime_trace.result.study, path.index, suspects)
    labels = titles[:1] + [f"+ {title}" for title in titles[1:]]
    r2_texts = [f"{r2:.2f}" for r2 in path]
    return plot_bars(labels, path, "weighted R² so far", r2_texts, {"color": MUTED_COLOUR}, row_height=46)
