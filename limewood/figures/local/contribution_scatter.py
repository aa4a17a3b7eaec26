"""Scatter plots of attribution against feature value that locate one case among the reference rows."""

from collections.abc import Container, Sequence
from copy import deepcopy

import numpy as np
from plotly.graph_objects import Figure

from explainers.methods.lime.bins import Bins
from explainers.methods.results import Explanation
from limewood.figures.common import theme
from limewood.figures.common.axes import LabelLayout, ValueAxis
from limewood.figures.common.subplots import SubplotGrid, compute_panel_width
from limewood.figures.common.text import flag_if_suspect
from limewood.figures.common.theme import ACCENT_COLOUR, MUTED_COLOUR, REFERENCE_COLOUR, Spec
from limewood.figures.common.traces import VALUE_WEIGHT_HOVER, make_scatter

MAX_CASE_COUNT = 5000  # The axis ranges cover the values of this many cases.
DEFAULT_COLUMN_WIDTH = 165  # Pixels; used if the figure's width is unknown.
PANEL_HEIGHT = 110
ROW_GAP = 46
TOP_MARGIN = 6
TITLE_FONT_SIZE = 11
COMPACT_AXIS = {"tickfont": {"size": 10, "color": MUTED_COLOUR}, "showgrid": False, "fixedrange": True}
REFERENCE_MARKER = {"color": REFERENCE_COLOUR, "size": 3.5, "opacity": 0.65}
MARKER_CELL_SIZE = 2  # Only one marker is plotted in each square of this many pixels.
TRIANGLE_SHAPE = {"type": "path", "xsizemode": "pixel", "ysizemode": "pixel", "line": {"color": "white", "width": 1.5}}
UP_TRIANGLE_PATH = "M-7,-6L7,-6L0,8Z"
DOWN_TRIANGLE_PATH = "M-7,6L7,6L0,-8Z"


class ContributionScatter:
    """One panel per feature, with the reference rows as a fixed background and one case as a replaceable overlay.

    The overlay consists only of layout properties, so the dashboard can change the case without sending the background
    again.

    Parameters
    ----------
    reference : Explanation
        The explanation of the background rows.
    features : sequence of str
        The names of the features to plot.
    column_count : int, default=3
        The number of panels per row.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Raises
    ------
    InputError
        If `reference` has feature groups, or a feature does not exist.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> study = ex.load_study("toy")
    >>> scatter = figures.ContributionScatter(ex.explain_floor(study), ["x1", "x2"])
    >>> figure = scatter.make_figure(scatter.make_case_overlay(ex.explain_floor(study)[0]))
    >>> [shape.name for shape in figure.layout.shapes]
    ['x1', 'x2']
    """

    def __init__(
        self,
        reference: Explanation,
        features: Sequence[str],
        column_count: int = 3,
        suspects: Container[str] = (),
        width: int | None = None,
    ) -> None:
        reference.require_ungrouped("The contribution scatter plot needs")
        study = reference.study
        self.reference = reference
        self.suspects = suspects
        self.feature_indices = [study.schema.get_index(name) for name in features]
        self.titles = [flag_if_suspect(study.schema[name].label, name, suspects) for name in features]
        self.grid = SubplotGrid(len(features), column_count, PANEL_HEIGHT, ROW_GAP)
        self.y_range = theme.make_padded_range(reference.parts.weights[:, self.feature_indices], 0.12)

        axis_length = compute_panel_width(width or DEFAULT_COLUMN_WIDTH * column_count, len(features), column_count)
        case_indices = np.flatnonzero(study.scorable_mask)[:MAX_CASE_COUNT]
        self.axes = []
        for j in self.feature_indices:
            values = np.concatenate([reference.selection.rows[:, j], study.case_rows[case_indices, j]])
            self.axes.append(ValueAxis(study.schema[j], values, axis_length, LabelLayout.HORIZONTAL))

    def make_figure(self, overlay: Spec | None = None) -> Figure:
        """Return the figure of the reference rows, with any `overlay` from `make_case_overlay` applied."""
        grid = deepcopy(self.grid)  # `self.grid` stays empty, so that this method can be called repeatedly.
        for suffix, j, axis in zip(grid.suffixes, self.feature_indices, self.axes):
            x = axis.to_jittered_coordinates(self.reference.selection.rows[:, j])
            y = self.reference.parts.weights[:, j]
            visible = self._select_visible_markers(x, y, axis)
            trace = make_scatter(x[visible], y[visible], marker=REFERENCE_MARKER, **VALUE_WEIGHT_HOVER)
            text = axis.format_title(self.suspects, TITLE_FONT_SIZE)
            title = {"text": text, "standoff": 2, "font": {"size": TITLE_FONT_SIZE}}
            xaxis = axis.make_layout() | COMPACT_AXIS | {"title": title, "showline": True}
            grid.add_to_panel(suffix, [trace], xaxis, COMPACT_AXIS | {"range": self.y_range, "nticks": 5})
        for path, value in (overlay or {}).items():
            name, _, key = path.partition(".")
            grid.layout[name] = grid.layout[name] | {key: value} if key else value
        margin = theme.make_margin(34, 10, TOP_MARGIN, grid.bottom_margin - TOP_MARGIN)
        return grid.make_figure(34, 10, TOP_MARGIN, margin=margin)

    def _select_visible_markers(self, x: np.ndarray, y: np.ndarray, axis: ValueAxis) -> np.ndarray:
        """Return the index of the first point in each square of `MARKER_CELL_SIZE` pixels. It
        would cover the others.
        """
        x_pixels = x / np.ptp(axis.range) * axis.length
        y_pixels = y / np.ptp(self.y_range) * PANEL_HEIGHT
        cells = np.column_stack([x_pixels, y_pixels]) // MARKER_CELL_SIZE
        return np.sort(np.unique(cells, axis=0, return_index=True)[1])

    def make_case_overlay(self, case: Explanation, bins: Sequence[Bins | None] | None = None) -> Spec:
        """Return the layout updates that mark the first row of `case`, keyed by Plotly property path.

        They add a triangle to each panel, label the case's level on a crowded axis, and extend the ranges to contain
        the case. `bins` holds LIME's bins by feature index, whose edges are drawn as dotted lines.
        """
        case.require_ungrouped("The contribution scatter plot needs")
        row = case.selection.rows[0]
        weights = case.parts.weights[0]
        y_range = _extend_range(self.y_range, weights[self.feature_indices].tolist())
        shapes = []
        updates: Spec = {}
        for suffix, j, axis in zip(self.grid.suffixes, self.feature_indices, self.axes):
            x = axis.to_coordinate(row[j])
            updates[f"xaxis{suffix}.range"] = _extend_range(axis.range, [x])
            updates[f"yaxis{suffix}.range"] = y_range
            if axis.is_crowded:
                ticks = axis.make_level_ticks(row[j], case.study.schema[j].format_value(row[j]))
                updates |= {f"xaxis{suffix}.{key}": value for key, value in ticks.items()}
            feature_bins = bins[j] if bins and not axis.is_category else None
            if feature_bins is not None and len(feature_bins.edges):
                shapes.append(_make_bin_edge_shape(suffix, feature_bins))
            shapes.append(_make_triangle_shape(suffix, axis.feature.name, x, float(weights[j])))
        return {"shapes": shapes, **updates}


def _extend_range(bounds: list[float], values: list[float]) -> list[float]:
    """Return a range that contains `values`: `bounds` if possible, since a new range makes the browser redraw."""
    if bounds[0] < min(values) and max(values) < bounds[1]:
        return list(bounds)
    return theme.make_padded_range([*bounds, *values])


def _make_bin_edge_shape(suffix: str, bins: Bins) -> Spec:
    """Return dotted vertical lines at the edges of `bins`, in the panel whose Plotly axis names end in `suffix`."""
    path = "".join(f"M{edge:.15f},0V1" for edge in bins.edges)
    line = {"color": ACCENT_COLOUR, "width": 1, "dash": "dot"}
    return {"type": "path", "path": path, "xref": f"x{suffix}", "yref": f"y{suffix} domain", "line": line}


def _make_triangle_shape(suffix: str, name: str, x: float, weight: float) -> Spec:
    """Return the case's marker for the feature `name` at (`x`, `weight`), pointing up if `weight` is positive.

    `suffix` ends the Plotly axis names of the panel.
    """
    anchor = {"xref": f"x{suffix}", "yref": f"y{suffix}", "xanchor": x, "yanchor": weight}
    path = UP_TRIANGLE_PATH if weight > 0 else DOWN_TRIANGLE_PATH
    (colour,) = theme.get_sign_colours([weight])
    return TRIANGLE_SHAPE | anchor | {"name": name, "path": path, "fillcolor": colour}
