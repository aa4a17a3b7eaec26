"""The force plot and the waterfall plot of one case's additive explanation."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from plotly.graph_objects import Figure

from explainers.core.errors import check_count
from explainers.core.formatting import format_count, format_number
from explainers.methods.results import Explanation
from explainers.methods.summaries import single_case
from explainers.methods.summaries.single_case import Attribution
from explainers.models.units import UNCALIBRATED_SUFFIX, is_intermediate_unit
from explainers.narratives.formatting import format_score, format_signed
from limewood.figures.common import text, theme
from limewood.figures.common.bar_layout import DIGIT_WIDTH
from limewood.figures.common.theme import HIDDEN_AXIS, LINE_COLOUR, MUTED_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_feature_links, make_horizontal_bars, make_line, make_text
from limewood.figures.common.waterfall_steps import plot_waterfall_steps

LABEL_WIDTH = 118  # Pixels, as are the next three constants.
NARROW_LABEL_WIDTH = 78
SIDE_MARGIN = 10
ARROW_TIP_LENGTH = 7
MIN_POOL_FRACTION = 0.01  # Pooled features below this fraction of the total absolute weight get no label.
MAX_WATERFALL_LABEL_LENGTH = 52  # Characters of a feature's title and value together.

# The y coordinates in the force plot, from 0 at the bottom to 1 at the top.
LABEL_Y = 0.44
ARROW_BOTTOM = 0.60
ARROW_MIDDLE = 0.71
ARROW_TOP = 0.82


@dataclass(frozen=True)
class ForceArrow:
    """An attribution's `weight`, with its `title` and feature `value` as text.

    `value` is empty for a feature group, and for the pooled sum of several small weights.
    """

    title: str
    value: str
    weight: float

    @classmethod
    def from_attribution(
        cls, attribution: Attribution, result: Explanation, row_index: int, suspects: Container[str]
    ) -> "ForceArrow":
        """Return the arrow for `attribution`, which belongs to the row `row_index` of `result`."""
        if attribution.is_pooled:
            return cls(format_count(len(attribution.feature_indices), "other"), "", attribution.weight)
        (player_index,) = attribution.feature_indices
        player = result.players[player_index]
        (title,) = text.format_player_titles(result, [player.name], suspects)
        if result.groups and player.name in result.groups.features_by_group:
            return cls(title, "", attribution.weight)
        return cls(title, player.format_value(result.player_values[row_index, player_index]), attribution.weight)

    @property
    def hover_title(self) -> str:
        return f"{self.title} = {self.value}" if self.value else self.title


@dataclass(frozen=True)
class Endpoint:
    """The `x` coordinate and `label` of an explanation's base value or total."""

    x: float
    label: str


@dataclass(frozen=True)
class PixelScale:
    """An x axis from `low` to `high` that is `width` pixels long."""

    low: float
    high: float
    width: float

    @property
    def units_per_pixel(self) -> float:
        return (self.high - self.low) / self.width


def _make_endpoints(result: Explanation, row_index: int) -> tuple[Endpoint, Endpoint]:
    """Return the base and the total of one row. A total in an intermediate unit also names the final score."""
    study = result.study
    base = float(result.parts.base[row_index])
    end = float(result.parts.prediction[row_index])
    if not is_intermediate_unit(result.unit, study.model.unit):
        score = format_score(study, result.parts.score[row_index], 3)
        return Endpoint(base, f"base {format_score(study, base, 3)}"), Endpoint(end, f"score {score}")
    name = UNCALIBRATED_SUFFIX if result.unit.endswith(UNCALIBRATED_SUFFIX) else result.unit
    final_name = "after it" if name == UNCALIBRATED_SUFFIX else study.model.unit or "prediction"
    final = f"{final_name} {format_score(study, single_case.compute_final_score(result, row_index))}"
    return Endpoint(base, f"base {format_number(base)}"), Endpoint(end, f"{name} {format_number(end)} ({final})")


def waterfall(
    result: Explanation, case: object = None, max_bar_count: int = 12, suspects: Container[str] = ()
) -> Figure:
    """Plot one case's weights as consecutive steps from the base value, at the top, to the score.

    Parameters
    ----------
    result : Explanation
        A SHAP or forestFloor explanation.
    case : object, optional
        The id of the case. The default is the first case of `result`.
    max_bar_count : int, default=12
        The maximum number of bars. Smaller weights are pooled by sign.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If `case` is not in `result`, or `max_bar_count` is below 1.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.waterfall(ex.explain_shap(ex.load_study("iris"), ["5"]))
    >>> len(figure.data[0].x)  # One bar per feature.
    4
    """
    check_count("max_bar_count", max_bar_count)
    row_index = result.get_case_index(case)
    base, end = _make_endpoints(result, row_index)
    attributions = single_case.get_largest_attributions(result, row_index, max_bar_count)
    arrows = [ForceArrow.from_attribution(attribution, result, row_index, suspects) for attribution in attributions]
    labels = [_format_step_label(arrow) for arrow in arrows]
    weights = [arrow.weight for arrow in arrows]
    end_label = end.label.replace(" (", "<br>(")
    title = theme.format_weight_title(result, row_index)
    links = make_feature_links(result, attributions)
    return plot_waterfall_steps(labels, weights, base.x, (base.label, end_label), title, links)


def _format_step_label(arrow: ForceArrow) -> str:
    """Return "title = value" for `arrow`, truncating the title rather than the value."""
    if not arrow.value:
        return text.truncate_text(arrow.title, MAX_WATERFALL_LABEL_LENGTH)
    max_length = max(MAX_WATERFALL_LABEL_LENGTH - len(arrow.value) - 8, 16)
    return f"{text.truncate_text(arrow.title, max_length)} = {arrow.value}"


def force_plot(result: Explanation, case: object = None, width: int = 900, suspects: Container[str] = ()) -> Figure:
    """Plot one case's weights as arrows that meet at the score: positive from the left, and negative from the right.

    Parameters
    ----------
    result : Explanation
        A SHAP or forestFloor explanation.
    case : object, optional
        The id of the case. The default is the first case of `result`.
    width : int, default=900
        The figure's width in pixels. Weights whose labels do not fit are pooled by sign.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If `case` is not in `result`.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> result = ex.explain_shap(ex.load_study("iris"), ["5"])
    >>> bars = figures.force_plot(result).data[-1]
    >>> bool(abs(sum(bars.x) - result.weights.iloc[0].sum()) < 1e-9)
    True
    """
    row_index = result.get_case_index(case)
    base, end = _make_endpoints(result, row_index)
    is_narrow = theme.is_narrow(width)
    label_width = NARROW_LABEL_WIDTH if is_narrow else LABEL_WIDTH
    plot_width = max(width - 2 * SIDE_MARGIN, label_width)
    min_pool_weight = MIN_POOL_FRACTION * single_case.sum_absolute_weights(result, row_index)

    largest = single_case.get_largest_attributions(result, row_index, plot_width // label_width, min_pool_weight)
    attributions = _order_left_to_right(largest)
    arrows = [ForceArrow.from_attribution(attribution, result, row_index, suspects) for attribution in attributions]
    edges = _compute_edges(attributions, end.x)
    low, high = theme.make_padded_range([edges[0], edges[-1], base.x], 0.04)
    scale = PixelScale(low, high, plot_width)

    labelled = [k for k, item in enumerate(attributions) if not item.is_pooled or abs(item.weight) >= min_pool_weight]
    centres = [(edges[k] + edges[k + 1]) / 2 for k in labelled]
    label_xs = _separate_labels(centres, label_width * scale.units_per_pixel, scale)
    traces = [
        _make_arrow_trace(arrows, edges, end.x, scale, is_positive=True),
        _make_arrow_trace(arrows, edges, end.x, scale, is_positive=False),
        _make_leader_lines(centres, label_xs),
        _make_label_trace([arrows[k] for k in labelled], label_xs, is_narrow),
        _make_hover_bars(arrows, edges) | make_feature_links(result, attributions),
    ]
    annotations = _make_endpoint_labels(base, end, scale)
    if not attributions:
        message = "No feature moves this case from the base."
        annotations.append({"x": end.x, "y": 0.3, "text": message, "font": {"color": MUTED_COLOUR}})
    return theme.make_figure(
        traces,
        190 if is_narrow else 160,
        annotations=annotations,
        shapes=[_make_tick_shape(base.x, MUTED_COLOUR, 1.2, "dot"), _make_tick_shape(end.x, TEXT_COLOUR, 2, "solid")],
        barmode="overlay",
        margin=theme.make_margin(SIDE_MARGIN, SIDE_MARGIN, 20, 2),
        xaxis={"range": [low, high], **HIDDEN_AXIS},
        yaxis={"range": [0, 1], **HIDDEN_AXIS},
    )


def _order_left_to_right(attributions: list[Attribution]) -> list[Attribution]:
    """Reorder `attributions`, given by descending magnitude, so that the largest of each sign meet at the score."""
    positive = [attribution for attribution in attributions if attribution.weight > 0]
    negative = [attribution for attribution in attributions if attribution.weight < 0]
    return positive[::-1] + negative


def _compute_edges(attributions: list[Attribution], end: float) -> list[float]:
    """Return the x coordinates of the arrows' boundaries, from left to right. The two signs meet at `end`."""
    start = end - sum(attribution.weight for attribution in attributions if attribution.weight > 0)
    return np.cumsum([start, *(abs(attribution.weight) for attribution in attributions)]).tolist()


def _make_arrow_trace(
    arrows: list[ForceArrow], edges: list[float], end: float, scale: PixelScale, is_positive: bool
) -> Spec:
    """Return one filled trace with all the positive `arrows` if `is_positive`, and otherwise all the negative ones."""
    sign, colour = (1, theme.POSITIVE_COLOUR) if is_positive else (-1, theme.NEGATIVE_COLOUR)

    def get_tip_x(edge: float) -> float:
        # The tip is flat at `end`, where the two signs meet.
        return edge + sign * min(ARROW_TIP_LENGTH * scale.units_per_pixel, abs(end - edge))

    x: list[float | None] = []
    y: list[float | None] = []
    for arrow, left, right in zip(arrows, edges, edges[1:]):
        if (arrow.weight > 0) == is_positive:
            tail, head = (left, right) if is_positive else (right, left)
            x += [tail, head, get_tip_x(head), head, tail, get_tip_x(tail), tail, None]
            y += [ARROW_BOTTOM, ARROW_BOTTOM, ARROW_MIDDLE, ARROW_TOP, ARROW_TOP, ARROW_MIDDLE, ARROW_BOTTOM, None]
    return make_line(x, y, "white", 1.2, fill="toself", fillcolor=colour)


def _separate_labels(preferred_xs: list[float], gap: float, scale: PixelScale) -> list[float]:
    """Return x coordinates near the ascending `preferred_xs` that are at least `gap` apart and within `scale`."""
    label_xs = list(preferred_xs)
    lowest = scale.low + gap / 2
    for k in range(len(label_xs)):
        label_xs[k] = max(label_xs[k], lowest)
        lowest = label_xs[k] + gap
    highest = scale.high - gap / 2
    for k in reversed(range(len(label_xs))):
        label_xs[k] = min(label_xs[k], highest)
        highest = label_xs[k] - gap
    return label_xs


def _make_leader_lines(centres: list[float], label_xs: list[float]) -> Spec:
    """Return a trace that connects each of the arrows' `centres` to its label at `label_xs`."""
    x = [vertex for centre, label_x in zip(centres, label_xs) for vertex in (centre, centre, label_x, None)]
    y = [ARROW_BOTTOM - 0.01, ARROW_BOTTOM - 0.05, LABEL_Y + 0.02, None] * len(label_xs)
    return make_line(x, y, LINE_COLOUR, 1)


def _make_label_trace(arrows: list[ForceArrow], label_xs: list[float], is_narrow: bool) -> Spec:
    texts = [_format_label(arrow, is_narrow) for arrow in arrows]
    font = {"color": theme.get_sign_colours(arrow.weight for arrow in arrows)}
    return make_text(label_xs, [LABEL_Y] * len(label_xs), texts, "bottom center", textfont=font, cliponaxis=False)


def _format_label(arrow: ForceArrow, is_narrow: bool) -> str:
    """Return the label of `arrow`: its weight and, unless `is_narrow`, its value, with the title below them."""
    weight = format_signed(arrow.weight)
    first_line = f"<b>{weight}</b>"
    if arrow.value and not is_narrow:
        value = text.format_single_line(arrow.value, max(14 - len(weight), 4))
        first_line += f" <span style='color:{MUTED_COLOUR};font-size:90%'>at {value}</span>"
    title = text.wrap_text(arrow.title, 11, 3) if is_narrow else text.wrap_text(arrow.title, 16)
    return f"{first_line}<br>{text.apply_colour(title, TEXT_COLOUR)}"


def _make_hover_bars(arrows: list[ForceArrow], edges: list[float]) -> Spec:
    """Return transparent bars over `arrows`, because the polygons of one filled trace cannot have separate hovers."""
    tails = [left if arrow.weight > 0 else right for arrow, left, right in zip(arrows, edges, edges[1:])]
    hover = [f"{text.escape_html(arrow.hover_title)}<br><b>{format_signed(arrow.weight)}</b>" for arrow in arrows]
    geometry = {"y": [ARROW_MIDDLE] * len(arrows), "base": tails, "width": ARROW_TOP - ARROW_BOTTOM}
    return make_horizontal_bars([arrow.weight for arrow in arrows], hover, name="weights", opacity=0, **geometry)


def _make_tick_shape(x: float, colour: str, width: float, dash: str) -> Spec:
    """Return the vertical line across the arrows that marks the base value or the total at `x`."""
    style = {"color": colour, "width": width, "dash": dash}
    return {"type": "line", "x0": x, "x1": x, "y0": ARROW_BOTTOM - 0.03, "y1": 0.95, "line": style}


def _make_endpoint_labels(base: Endpoint, end: Endpoint, scale: PixelScale) -> list[Spec]:
    """Return the annotations of `base` and `end`, facing away from each other. On overlap, the base's is raised."""
    base_left, base_right = _compute_label_bounds(base, scale, prefer_left=base.x < end.x)
    end_left, end_right = _compute_label_bounds(end, scale, prefer_left=end.x <= base.x)
    base_label = _make_label_anchor(base, base_left, base_right) | {"text": base.label, "font": {"color": MUTED_COLOUR}}
    end_label = _make_label_anchor(end, end_left, end_right)
    end_label |= {"text": f"<b>{end.label}</b>", "font": {"color": TEXT_COLOUR}}
    if base_left < end_right and end_left < base_right:
        base_label["yshift"] = 17
    return [base_label, end_label]


def _compute_label_bounds(end: Endpoint, scale: PixelScale, prefer_left: bool) -> tuple[float, float]:
    """Return the x range of the label of `end`: on the preferred side if it fits, else the other, else centred."""
    length = DIGIT_WIDTH * len(end.label) * scale.units_per_pixel
    on_left = (end.x - length, end.x)
    on_right = (end.x, end.x + length)
    for left, right in (on_left, on_right) if prefer_left else (on_right, on_left):
        if scale.low <= left and right <= scale.high:
            return left, right
    centre = (scale.low + scale.high) / 2
    return centre - length / 2, centre + length / 2


def _make_label_anchor(end: Endpoint, left: float, right: float) -> Spec:
    """Return the annotation anchor for the label of `end`, whose x range is from `left` to `right`."""
    anchor = {"y": ARROW_TOP + 0.02, "yanchor": "bottom", "bgcolor": "white"}
    if left == end.x:
        return anchor | {"x": end.x, "xanchor": "left", "xshift": 3}
    if right == end.x:
        return anchor | {"x": end.x, "xanchor": "right", "xshift": -3}
    return anchor | {"x": (left + right) / 2, "xanchor": "center"}
