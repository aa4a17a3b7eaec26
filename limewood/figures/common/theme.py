"""The colours, fonts, layout defaults and axis titles that all figures share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from plotly.graph_objects import Figure
from plotly.io.json import to_json_plotly

from explainers.methods.results import Explanation
from explainers.studies.study import Study
from limewood.figures.common.notebook import NotebookFigure
from limewood.figures.common.text import FONT_SIZE, LINE_HEIGHT, count_lines, format_single_line, wrap_text

POSITIVE_COLOUR = "#c2510f"
NEGATIVE_COLOUR = "#1f6fb2"
TEXT_COLOUR = "#1c2420"
MUTED_COLOUR = "#59645e"
GRID_COLOUR = "#eef1ee"
LINE_COLOUR = "#c9d0cb"
REFERENCE_COLOUR = "#93a199"
ACCENT_COLOUR = "#3d6b21"
GROUP_COLOURS = [
    "#009e73", "#8e5ea2", "#e6b400", "#56b4e9", "#cc79a7", "#333333", "#8c6d31", "#99c945", "#5d69b1", "#b0b0b0"
]  # fmt: skip
GROUP_SYMBOLS = [
    "circle", "diamond", "square", "triangle-up", "x", "cross", "star", "triangle-down", "pentagon", "hexagon"
]  # fmt: skip
SEQUENTIAL_SCALE = [[0, "#f0d84a"], [0.5, "#2a9d8f"], [1, "#3b1f66"]]  # For feature values and scores.
DIVERGING_SCALE = [[0, NEGATIVE_COLOUR], [0.5, "#f1efe9"], [1, POSITIVE_COLOUR]]  # For attributions.
UNIT_RANGE = [-0.03, 1.03]  # The padded range of an axis from 0 to 1.
NARROW_WIDTH = 600  # A figure of fewer pixels uses the phone layout.
PHONE_WIDTH = 340  # A figure's width on a phone, in pixels.
REPORT_WIDTH = 680  # A figure's width in a report, in pixels.
TITLE_LINE_LENGTH = 44  # The number of characters that fit on a phone.
COLOUR_BAR_LENGTH = 220  # Pixels.
FONT_FAMILY = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
AXIS_TEMPLATE = {
    "gridcolor": GRID_COLOUR,
    "linecolor": LINE_COLOUR,
    "zerolinecolor": LINE_COLOUR,
    "automargin": True,
    "title": {"standoff": 6},
    "exponentformat": "none",
    "ticks": "",
}
HOVER_FONT = {"color": TEXT_COLOUR, "family": FONT_FAMILY}
LEGEND_POSITION = {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"}
LAYOUT_TEMPLATE = {
    "xaxis": AXIS_TEMPLATE,
    "yaxis": AXIS_TEMPLATE,
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": "white", "bordercolor": LINE_COLOUR, "font": HOVER_FONT, "align": "left"},
    "legend": LEGEND_POSITION | {"itemsizing": "constant", "tracegroupgap": 0},
    "annotationdefaults": {"showarrow": False},
}
Spec = dict[str, Any]
HIDDEN_AXIS = {"visible": False, "fixedrange": True}
RIGHT_ALIGNED = {"xref": "paper", "x": 1, "xanchor": "right"}  # For a title or annotation.
TITLE_FONT = {"color": MUTED_COLOUR, "size": FONT_SIZE}


def is_narrow(width: int | None) -> bool:
    """Return whether a figure of `width` pixels uses the phone layout. One of unknown width does not."""
    return width is not None and width < NARROW_WIDTH


def make_figure(traces: Iterable[Spec], height: float, **layout: Any) -> Figure:
    """Return a themed figure of `height` pixels. `layout` adds or replaces Plotly layout properties.

    Plotly's validation is skipped, because it takes longer than computing an explanation. The tests run it instead.
    """
    font = {"family": FONT_FAMILY, "size": FONT_SIZE, "color": TEXT_COLOUR}
    defaults = {"template": {"layout": LAYOUT_TEMPLATE}, "font": font, "margin": make_margin(), "showlegend": False}
    return NotebookFigure(data=list(traces), layout=defaults | {"height": int(height)} | layout, _validate=False)


def make_margin(left: int = 8, right: int = 12, top: int = 10, bottom: int = 8) -> Spec:
    return {"l": left, "r": right, "t": top, "b": bottom}


def make_axis(title: str = "", line_length: int = TITLE_LINE_LENGTH, **overrides: Any) -> Spec:
    """Return an axis whose plain-text `title` is wrapped to `line_length` characters, with Plotly `overrides`."""
    return {"title": {"text": wrap_text(title, line_length), "font": TITLE_FONT}, **overrides}


def make_caption(*sentences: str) -> Spec:
    """Return a layout `title` that shows `sentences` below the plot, each on at most two lines.

    The figure's bottom margin must include `get_caption_height` of the result.
    """
    text = "<br>".join(wrap_text(sentence, TITLE_LINE_LENGTH) for sentence in sentences)
    extra_line_count = count_lines(text) - 1  # Plotly anchors the first line, so the others need padding.
    anchor = {"xref": "container", "x": 0.5, "yref": "container", "y": 0, "yanchor": "bottom"}
    return anchor | {"text": text, "font": TITLE_FONT, "pad": {"b": 7 + LINE_HEIGHT * extra_line_count}}


def get_caption_height(caption: Spec) -> int:
    """Return the height in pixels of `caption`, a result of `make_caption`."""
    return 7 + LINE_HEIGHT * count_lines(caption["text"])


def make_corner_annotation(text: str, line_length: int) -> Spec:
    """Return an annotation above the plot's top right corner, with `text` wrapped to `line_length` characters."""
    anchor = RIGHT_ALIGNED | {"yref": "paper", "y": 1, "yanchor": "bottom", "align": "right"}
    return anchor | {"text": wrap_text(text, line_length, 3), "font": {"color": MUTED_COLOUR, "size": 11}}


def get_sign_colours(weights: Iterable[float]) -> list[str]:
    return [POSITIVE_COLOUR if weight > 0 else NEGATIVE_COLOUR for weight in weights]


def get_group_style(index: int) -> Spec:
    """Return the marker colour and symbol of the group at `index`. The styles repeat after ten groups."""
    return {"color": GROUP_COLOURS[index % len(GROUP_COLOURS)], "symbol": GROUP_SYMBOLS[index % len(GROUP_SYMBOLS)]}


def make_colour_axis(title: str) -> Spec:
    """Return a sequential `coloraxis` whose colour bar has the plain-text `title`."""
    title_spec = {"text": format_single_line(title, 40), "side": "right", "font": {"size": FONT_SIZE}}
    geometry = {"thickness": 10, "lenmode": "pixels", "len": COLOUR_BAR_LENGTH, "y": 1, "yanchor": "top"}
    return {"colorscale": SEQUENTIAL_SCALE, "colorbar": {"title": title_spec, "outlinewidth": 0, **geometry}}


def make_reference_line(
    value: float, axis: str = "x", suffix: str = "", colour: str = MUTED_COLOUR, dash: str = "dot", width: float = 1
) -> Spec:
    """Return a line shape across the panel `suffix`, where the coordinate `axis` ("x" or "y") equals `value`."""
    other_axis = "y" if axis == "x" else "x"
    endpoints = {f"{axis}0": value, f"{axis}1": value, f"{other_axis}0": 0, f"{other_axis}1": 1}
    refs = {f"{axis}ref": axis + suffix, f"{other_axis}ref": f"{other_axis}{suffix} domain"}
    return {"type": "line", **endpoints, **refs, "line": {"color": colour, "dash": dash, "width": width}}


def make_padded_range(values: Any, fraction: float = 0.06) -> list[float]:
    """Return the range of `values`, ignoring NaN, extended at each end by `fraction` of its length.

    If that padding is 0, it is 10% of the maximum's magnitude, or else 1.
    """
    low = float(np.fmin.reduce(values, axis=None))  # Equivalent to `nanmin`, but faster on small inputs.
    high = float(np.fmax.reduce(values, axis=None))
    padding = fraction * (high - low) or abs(high) * 0.1 or 1
    return [low - padding, high + padding]


def get_score_range(study: Study, scores: np.ndarray) -> list[float]:
    """Return the range of a score axis: from 0 to 1 for probabilities, and otherwise that of `scores`."""
    return UNIT_RANGE if study.classes and study.score_total == 1 else make_padded_range(scores)


def format_score_title(study: Study, output: int, unit: str) -> str:
    """Return the title of an axis in `unit`, naming the class at index `output` or the regression target."""
    if study.classes:
        return f"{unit} for “{study.get_class_title(output)}”"
    unit = unit or study.metadata.target_unit
    return f"{study.metadata.target} ({unit})" if unit else study.metadata.target


def format_weight_title(result: Explanation, row_index: int = 0) -> str:
    """Return the title of an axis of the weights of `result`, for the class explained in the row `row_index`."""
    return format_score_title(result.study, int(result.outputs[row_index]), result.unit)


def format_class_suffix(study: Study, outputs: np.ndarray | int) -> str:
    """Return a title suffix that names the explained class index or indices `outputs`; "" for a regression."""
    if not study.classes:
        return ""
    if np.ptp(outputs) > 0:
        return " for each case's predicted class"
    return f" for “{study.get_class_title(int(np.min(outputs)))}”"


def to_json(figure: Figure) -> str:
    """Serialize `figure` as JSON that is safe to embed in a script element."""
    return str(to_json_plotly(figure.to_plotly_json(), engine="orjson"))
