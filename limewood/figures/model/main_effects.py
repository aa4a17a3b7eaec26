"""forestFloor's main effect plots: attribution against feature value, with one panel per feature."""

from collections.abc import Container, Iterator, Sequence

import numpy as np
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.methods.forest_floor.effects import MainEffect, fit_main_effect
from explainers.methods.results import Explanation
from explainers.methods.summaries.many_cases import get_sample_mask, rank_features_by_mean_weight
from explainers.methods.unsampled import iterate_with_unsampled
from limewood.figures.common import theme
from limewood.figures.common.axes import ValueAxis
from limewood.figures.common.colour_layers import ColourLayer, make_colour_layers, make_layer_colour_axis
from limewood.figures.common.region_selection import CasePoints, attach_case_locator
from limewood.figures.common.subplots import SubplotGrid, compute_panel_width
from limewood.figures.common.text import LINE_HEIGHT, format_single_line
from limewood.figures.common.theme import GROUP_COLOURS, TEXT_COLOUR, Spec
from limewood.figures.common.traces import VALUE_WEIGHT_HOVER, make_line, make_row_interactions, make_scatter

MAX_POINT_COUNT = 9000  # Per figure; SVG rendering is slow beyond it.
MAX_CLASS_COUNT = 10
MAX_FEATURE_COUNT = 12
ROW_GAP = 56  # Pixels under a panel whose title has one line.
TOP_MARGIN = 30
COLOUR_BAR_WIDTH = 70  # Pixels.
MIN_INLINE_R2_WIDTH = 260  # In a panel of fewer pixels, R² goes on a second line of the title.
# The emphasis of cases that are plotted among other rows.
CASE_MARKER = {"size": 6, "opacity": 1, "line": {"color": TEXT_COLOUR, "width": 0.8}}


def main_effects(
    results: Explanation | Sequence[Explanation],
    features: Sequence[str] | None = None,
    colour: str | None = None,
    k: int | None = None,
    columns: int = 3,
    all_classes: bool = False,
    suspects: Container[str] = (),
    width: int | None = None,
) -> Figure:
    """Plot each feature's weight against its value, with a fitted curve and its goodness of fit.

    The panels share one y range. With many rows, a seeded sample is plotted.

    Parameters
    ----------
    results : Explanation or sequence of Explanation
        The rows to plot. The curves are fitted to the first explanation, whose class is shown for all.
    features : sequence of str, optional
        The names of the features. The default is the 12 most important.
    colour : str, optional
        What the markers are coloured by: a feature name, "class" or "score".
    k : int, optional
        The number of nearest neighbours of the curves, as in `goodness_of_fit`.
    columns : int, default=3
        The number of panels per row.
    all_classes : bool, default=False
        Whether to plot the weights for every class (at most ten), each in a separate colour. It overrides `colour`.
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
        If an explanation has feature groups, or a feature does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.main_effects(ex.explain_floor(ex.load_study("toy")), ["x1", "x2"], colour="x3")
    >>> [trace.mode for trace in figure.data]
    ['markers', 'lines', 'markers', 'lines']
    """
    results = _align_classes(results)
    first = results[0]
    schema = first.study.schema
    features = list(features or rank_features_by_mean_weight(first, MAX_FEATURE_COUNT))
    feature_indices = [schema.get_index(name) for name in features]
    if all_classes:
        layers = [layer for result in results for layer in _make_class_layers(result)]
        fitted = [layer.result for layer in layers[: len(layers) // len(results)]]
    else:
        layers = [layer for result in results for layer in make_colour_layers(result, colour)]
        fitted = [first]
    weights = [layer.result.parts.weights[:, feature_indices].ravel() for layer in layers]
    y_range = theme.make_padded_range(np.concatenate(weights))
    sample_fraction = min(MAX_POINT_COUNT / len(feature_indices) / sum(len(layer.row_indices) for layer in layers), 1)
    layers = [layer.filter_rows(get_sample_mask(layer.result, sample_fraction)) for layer in layers]

    axis_length = compute_panel_width(width, len(feature_indices), columns)
    if any(layer.colour_values is not None for layer in layers):
        axis_length -= COLOUR_BAR_WIDTH / min(columns, len(feature_indices))
    rows = np.concatenate([result.selection.rows[:, feature_indices] for result in results])
    axes = [ValueAxis(schema[j], values, axis_length) for j, values in zip(feature_indices, rows.T)]
    grid = _make_grid(axes, columns)
    for suffix, j, axis in zip(grid.suffixes, feature_indices, axes):
        effect = fit_main_effect(fitted, axis.feature.name, k)
        markers = [_make_markers(layer, j, axis, is_only_result=len(results) == 1) for layer in layers]
        xaxis = axis.make_layout() | {"title": _make_panel_title(axis, effect.r2, suspects)}
        grid.add_to_panel(suffix, markers + _make_curves(effect, axis, all_classes), xaxis, {"range": y_range})
    _deduplicate_legend(grid.traces)

    caption_lines = []
    if len(axes) == 1:
        grid.layout["yaxis"] |= theme.make_axis(first.unit if all_classes else theme.format_weight_title(first))
    elif len(first.study.classes) > 2 and not all_classes:
        caption_lines.append(f"Up: {theme.format_weight_title(first)}.")
    if sample_fraction < 1:
        caption_lines.append(f"Drawn: a seeded {format_number(100 * sample_fraction, 2)}% of the rows.")

    def locate_cases(x_axis: str) -> Iterator[CasePoints]:
        panel = grid.get_panel_index(x_axis)
        j = feature_indices[panel]
        # Layers of one result differ only in colour. `Explanation` hashes by identity.
        for result in dict.fromkeys(layer.result for layer in layers if not layer.result.reference):
            for chunk in iterate_with_unsampled(result):
                x = axes[panel].to_jittered_coordinates(chunk.selection.rows[:, j])
                yield CasePoints(chunk.selection.ids, x, chunk.parts.weights[:, j])

    colour_axis = make_layer_colour_axis(layers)
    figure = grid.make_figure(40, 12, TOP_MARGIN, caption_lines, showlegend=True, coloraxis=colour_axis)
    return attach_case_locator(figure, locate_cases)


def _align_classes(results: Explanation | Sequence[Explanation]) -> list[Explanation]:
    """Return `results` as a list in which every row is explained for one class, which the first result determines."""
    explanations = [results] if isinstance(results, Explanation) else list(results)
    for result in explanations:
        result.require_ungrouped("Main effects need")
    first = explanations[0].to_single_class()
    return [first, *(result.explain_class(int(first.outputs[0])) for result in explanations[1:])]


def _make_class_layers(result: Explanation) -> list[ColourLayer]:
    """Return one layer per class, with all rows of `result` explained for that class."""
    outputs = range(min(len(result.study.classes), MAX_CLASS_COUNT))
    titles = map(result.study.get_class_title, outputs)
    return [
        ColourLayer(result.explain_class(output), np.arange(len(result)), title, theme.get_group_style(output))
        for output, title in zip(outputs, titles)
    ]


def _make_grid(axes: list[ValueAxis], column_count: int) -> SubplotGrid:
    height = 160 if len(axes) > 1 else 310
    gap = ROW_GAP if axes[0].length >= MIN_INLINE_R2_WIDTH else ROW_GAP + LINE_HEIGHT
    rotated_panels = [panel for panel, axis in enumerate(axes) if axis.has_rotated_labels]
    return SubplotGrid(len(axes), column_count, height, gap, rotated_panels)


def _make_markers(layer: ColourLayer, feature_index: int, axis: ValueAxis, is_only_result: bool) -> Spec:
    """Return the markers of `layer` for one feature. Unless `is_only_result`, cases are emphasised."""
    result = layer.result
    row_indices = layer.row_indices
    marker = layer.marker | {"size": 4.5, "opacity": 0.65}
    if not is_only_result and not result.reference:
        marker |= CASE_MARKER
    x = axis.to_jittered_coordinates(result.selection.rows[row_indices, feature_index])
    legend = {"name": format_single_line(layer.name, 24), "legendgroup": layer.name, "showlegend": layer.is_in_legend}
    interactions = VALUE_WEIGHT_HOVER if result.reference else make_row_interactions(result, row_indices, feature_index)
    return make_scatter(x, result.parts.weights[row_indices, feature_index], marker=marker) | legend | interactions


def _make_curves(effect: MainEffect, axis: ValueAxis, all_classes: bool) -> list[Spec]:
    """Return a trace for each fitted curve of `effect`: a line, or a dash at each level of a category."""
    traces = []
    for output, fitted in enumerate(effect.curves):
        colour = GROUP_COLOURS[output] if all_classes else TEXT_COLOUR
        trace = make_line(effect.grid, fitted, colour, 1.8, showlegend=False)
        if axis.is_category:
            length = float(np.clip(0.8 * axis.level_width, 4, 16))
            dash = {"symbol": "line-ew-open", "size": length, "color": colour, "line": {"width": 2.5}}
            trace |= {"mode": "markers", "marker": dash}
        traces.append(trace)
    return traces


def _make_panel_title(axis: ValueAxis, r2: float, suspects: Container[str]) -> Spec:
    """Return the x axis title of a panel: the feature's title and, unless it is NaN, the curve's `r2`."""
    r2_text = f"R² {r2:.2f}"
    if np.isnan(r2):
        title = axis.format_title(suspects)
    elif axis.length >= MIN_INLINE_R2_WIDTH:
        title = f"{axis.format_title(suspects, reserved_length=len(r2_text) + 3)} · <b>{r2_text}</b>"
    else:
        title = f"{axis.format_title(suspects)}<br><b>{r2_text}</b>"
    return {"text": title, "font": {"size": 12}}


def _deduplicate_legend(traces: list[Spec]) -> None:
    """Modify `traces` in place so that each legend group is listed once."""
    listed_groups = set()
    for trace in traces:
        if trace["showlegend"]:
            trace["showlegend"] = trace["legendgroup"] not in listed_groups
            listed_groups.add(trace["legendgroup"])
