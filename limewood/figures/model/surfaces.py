"""forestFloor's multivariate plots: the joint effect of two features, and the simplex of three classes."""

from collections.abc import Iterator, Sequence

import numpy as np
from plotly.graph_objects import Figure

from explainers.methods.forest_floor.effects import fit_joint_effect
from explainers.methods.forest_floor.simplex import get_class_rates, simplex
from explainers.methods.results import Explanation
from explainers.methods.unsampled import iterate_with_unsampled, select_unsampled_cases
from explainers.studies.study import Study
from limewood.figures.common import theme
from limewood.figures.common.axes import LabelLayout, ValueAxis
from limewood.figures.common.colour_layers import ColourLayer, make_colour_layers, make_layer_colour_axis
from limewood.figures.common.region_selection import CasePoints, attach_case_locator
from limewood.figures.common.subplots import compute_single_panel_width
from limewood.figures.common.text import format_single_line
from limewood.figures.common.theme import LINE_COLOUR, MUTED_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_line, make_row_interactions, make_scatter, make_text

SIMPLEX_VERTICES = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
LABEL_OFFSETS = np.array([[0, -0.045], [0, -0.045], [0, 0.045]])
LABEL_POSITIONS = ["middle right", "middle left", "middle center"]  # Inwards, so that long names are not clipped.
HEIGHT_2D = 480
HEIGHT_3D = 520
AXIS_LENGTH_3D = 170  # The approximate length of a projected axis, in pixels.
AXIS_KEYS_2D_ONLY = ("tickangle", "labelalias")


def _make_scene(x: Spec, y: Spec, z: Spec, width: int | None) -> Spec:
    """Return a 3D scene with the axes `x`, `y` and `z`. At a narrow `width` it zooms out to fit the titles."""
    distance = 1.5 if theme.is_narrow(width) else 1
    eye = {"x": -1.35 * distance, "y": -1.5 * distance, "z": 0.7 * distance}
    camera = {"eye": eye, "center": {"z": -0.15}}
    scene: Spec = {"aspectmode": "manual", "aspectratio": {"x": 1, "y": 1, "z": 0.7}, "camera": camera}
    for name, axis in {"xaxis": x, "yaxis": y, "zaxis": z}.items():
        scene[name] = {key: value for key, value in axis.items() if key not in AXIS_KEYS_2D_ONLY}
        scene[name] |= {"gridcolor": LINE_COLOUR, "showbackground": False}
    return scene


def pair_surface(
    result: Explanation, features: Sequence[str], k: int | None = None, flat: bool = False, width: int | None = None
) -> Figure:
    """Plot the summed weights of two features against their values, with a fitted surface.

    Parameters
    ----------
    result : Explanation
        The explanation of many rows. If they are explained for different classes, one class is shown for all.
    features : sequence of str
        The names of the x and y features.
    k : int, optional
        The number of nearest neighbours of the surface, as in `goodness_of_fit`.
    flat : bool, default=False
        Whether to plot a 2D heatmap, which needs no WebGL, instead of a 3D surface.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If `result` has feature groups, or a feature does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.pair_surface(ex.explain_floor(ex.load_study("toy")), ["x3", "x4"])
    >>> [trace.type for trace in figure.data]
    ['surface', 'scatter3d']
    """
    result = result.to_single_class()
    effect = fit_joint_effect(result, list(features), k)
    schema = result.study.schema
    x_length, y_length = (compute_single_panel_width(width), HEIGHT_2D - 130) if flat else (AXIS_LENGTH_3D,) * 2
    x_axis = ValueAxis(schema[features[0]], effect.values[:, 0], x_length)
    y_axis = ValueAxis(schema[features[1]], effect.values[:, 1], y_length, LabelLayout.STACKED)
    xaxis, yaxis = x_axis.make_layout(), y_axis.make_layout()

    def to_coordinates(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x_axis.to_jittered_coordinates(values[:, 0]), y_axis.to_jittered_coordinates(values[:, 1])

    def locate_cases(_: str) -> Iterator[CasePoints]:
        feature_indices = [schema.get_index(name) for name in features]
        for selection in (result.selection, select_unsampled_cases(result)):
            yield CasePoints(selection.ids, *to_coordinates(selection.rows[:, feature_indices]))

    largest = float(np.abs(effect.surface).max()) or 1
    colour_axis = theme.make_colour_axis(theme.format_weight_title(result))
    colour_axis |= {"colorscale": theme.DIVERGING_SCALE, "cmin": -largest, "cmax": largest}
    surface: Spec = {"x": effect.x_grid, "y": effect.y_grid, "z": effect.surface}
    surface |= {"type": "heatmap" if flat else "surface", "coloraxis": "coloraxis", "hoverinfo": "skip"}
    markers = make_scatter(*to_coordinates(effect.values)) | make_row_interactions(result, effect.row_indices)
    if flat:
        outline = {"color": MUTED_COLOUR, "width": 0.5}
        markers["marker"] = {"size": 5, "color": effect.sums, "coloraxis": "coloraxis", "line": outline}
        figure = theme.make_figure([surface, markers], HEIGHT_2D, coloraxis=colour_axis, xaxis=xaxis, yaxis=yaxis)
        return attach_case_locator(figure, locate_cases)
    markers |= {"type": "scatter3d", "z": effect.sums, "marker": {"size": 2, "color": TEXT_COLOUR, "opacity": 0.5}}
    scene = _make_scene(xaxis, yaxis, theme.make_axis("summed contribution"), width)
    return theme.make_figure([surface | {"opacity": 0.85}, markers], HEIGHT_3D, coloraxis=colour_axis, scene=scene)


def simplex_plot(
    result: Explanation,
    feature: str | None = None,
    colour: str | None = "class",
    zoom: bool = False,
    solid: bool = False,
    width: int | None = None,
) -> Figure:
    """Plot the rows of a three-class explanation in the probability simplex, with a cross at the class rates.

    Parameters
    ----------
    result : Explanation
        The explanation of many rows of a classifier with three classes.
    feature : str, optional
        If given, a point is the class rates plus this feature's weights. By default it is the row's scores.
    colour : str or None, default="class"
        What the markers are coloured by: a feature name, "class", "score", or None for one colour.
    zoom : bool, default=False
        Whether to fit the axes of the 2D plot to the points instead of the whole simplex.
    solid : bool, default=False
        Whether to plot in 3D, with the value of `feature` as the height. It has no effect without `feature`.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If the model does not have three classes, `result` has feature groups, or `feature` does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.simplex_plot(ex.explain_floor(ex.load_study("iris")), "petal_length")
    >>> sorted(trace.name for trace in figure.data if trace.showlegend)
    ['setosa', 'versicolor', 'virginica']
    """
    result.require_ungrouped("The simplex needs")
    study = result.study
    coordinates = simplex(result, feature) @ SIMPLEX_VERTICES
    centre = get_class_rates(result) @ SIMPLEX_VERTICES
    layers = make_colour_layers(result.explain_class(0), colour)
    outline = _make_simplex_outline(study, centre)
    markers = [_make_simplex_markers(layer, coordinates) for layer in layers]
    layout: Spec = {"showlegend": True, "coloraxis": make_layer_colour_axis(layers)}

    if solid and feature:
        heights = result.selection.rows[:, study.schema.get_index(feature)]
        min_height = float(np.nanmin(heights))
        for trace in outline:
            trace |= {"type": "scatter3d", "z": [min_height] * len(trace["x"])}
        for trace, layer in zip(markers, layers):
            trace |= {"type": "scatter3d", "z": heights[layer.row_indices], "marker": _make_3d_marker(layer)}
        scene = _make_scene({"visible": False}, {"visible": False}, theme.make_axis(study.schema[feature].label), width)
        return theme.make_figure([*outline, *markers], HEIGHT_3D, scene=scene, **layout)

    x_range = theme.make_padded_range(np.r_[coordinates[:, 0], centre[0]], 0.1) if zoom else [-0.07, 1.07]
    y_range = theme.make_padded_range(np.r_[coordinates[:, 1], centre[1]], 0.1) if zoom else [-0.07, 0.95]

    def locate_cases(_: str) -> Iterator[CasePoints]:
        for chunk in iterate_with_unsampled(result):
            yield CasePoints(chunk.selection.ids, *(simplex(chunk, feature) @ SIMPLEX_VERTICES).T)

    layout["xaxis"] = {"visible": False, "range": x_range}
    layout["yaxis"] = {"visible": False, "range": y_range, "scaleanchor": "x"}
    figure = theme.make_figure([*outline, *markers], min(HEIGHT_2D, width or HEIGHT_2D), **layout)
    return attach_case_locator(figure, locate_cases)


def _make_simplex_outline(study: Study, centre: np.ndarray) -> list[Spec]:
    """Return the traces of the triangle's edges, the class names at its vertices, and a cross at `centre`."""
    perimeter = SIMPLEX_VERTICES[[0, 1, 2, 0]]
    names = [f"<b>{format_single_line(study.get_class_title(output), 18)}</b>" for output in range(3)]
    name_x, name_y = (SIMPLEX_VERTICES + LABEL_OFFSETS).T.tolist()
    cross = {"symbol": "cross", "size": 9, "color": TEXT_COLOUR}
    return [
        make_line(perimeter[:, 0], perimeter[:, 1], MUTED_COLOUR, 1.5, showlegend=False),
        make_text(name_x, name_y, names, LABEL_POSITIONS, showlegend=False),
        make_scatter([centre[0]], [centre[1]], ["class rates"], marker=cross, showlegend=False),
    ]


def _make_simplex_markers(layer: ColourLayer, coordinates: np.ndarray) -> Spec:
    """Return the markers of `layer`. `coordinates` has the shape (row_count, 2), for all rows of its result."""
    x, y = coordinates[layer.row_indices, 0], coordinates[layer.row_indices, 1]
    trace = make_scatter(x, y, name=format_single_line(layer.name, 24), showlegend=layer.is_in_legend)
    trace["marker"] = layer.marker | {"size": 7, "opacity": 0.75}
    return trace | make_row_interactions(layer.result, layer.row_indices)


def _make_3d_marker(layer: ColourLayer) -> Spec:
    """Return the marker of `layer` for a 3D trace, with a circle in place of any symbol that Plotly lacks there."""
    symbol = layer.marker.get("symbol")
    is_supported = symbol in ("diamond", "square", "x", "cross")
    return layer.marker | {"size": 3.5, "symbol": symbol if is_supported else "circle"}
