"""The bar chart of one case's LIME explanation."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from plotly.graph_objects import Figure

from explainers.methods.lime.conditions import format_interval
from explainers.methods.results import Explanation
from explainers.methods.summaries.single_case import Attribution, get_selected_attributions, is_poor_fit
from explainers.narratives.cases import is_sensitivity
from explainers.narratives.formatting import format_signed
from limewood.figures.common import theme
from limewood.figures.common.bar_layout import BAR_CHART_PADDING, make_tick_axis, make_top_down_range, plot_bars
from limewood.figures.common.text import apply_colour, flag_if_suspect, format_single_line, truncate_text
from limewood.figures.common.theme import MUTED_COLOUR, Spec
from limewood.figures.common.traces import make_feature_links

MAX_BAR_COUNT = 16
MIN_ROW_COUNT = 3  # Empty rows keep a single bar from filling the plot.
ROW_HEIGHT = 46  # Pixels; used if the figure's height is not fixed.
MIN_TWO_LINE_HEIGHT = 32  # The row height in pixels that a two-line label needs.
MIN_ONE_LINE_HEIGHT = 15
MAX_TITLE_LENGTH = 28
MAX_LINE_LENGTH = 34
MIN_TITLE_LENGTH = 12
SENSITIVITY_TITLE = "change in score at a slightly higher value"
FEATURE_PLACEHOLDER = "value"  # Replaces the feature's title in its condition.


@dataclass(frozen=True)
class BarLabel:
    """The unescaped text of one bar. `condition` is the feature's bin or value, with FEATURE_PLACEHOLDER as its name.

    The bar that sums the smallest weights has no `condition`, and a binned feature has no `slope`.
    """

    title: str
    label: str  # The title with the unit.
    condition: str = ""
    slope: str = ""

    @classmethod
    def from_attribution(
        cls, attribution: Attribution, result: Explanation, row_index: int, suspects: Container[str]
    ) -> "BarLabel":
        """Return the label for `attribution`, which belongs to the row `row_index` of `result`."""
        if attribution.is_pooled:
            others = f"{len(attribution.feature_indices)} others"
            return cls(others, others)
        (j,) = attribution.feature_indices
        feature = result.study.schema[j]
        lower, upper, slope = (array[row_index, j] for array in (result.fit.lower, result.fit.upper, result.fit.slopes))
        return cls(
            title=flag_if_suspect(feature.title, feature.name, suspects),
            label=flag_if_suspect(feature.label, feature.name, suspects),
            condition=format_interval(feature, lower, upper, result.selection.rows[row_index, j], FEATURE_PLACEHOLDER),
            slope="" if np.isnan(slope) else f"slope {format_signed(slope)}/sd",
        )

    @property
    def detail(self) -> str:
        """The condition without the feature's name, followed by any slope."""
        condition = self.condition.removeprefix(f"{FEATURE_PLACEHOLDER} ") or "together"
        return f"{condition}, {self.slope}" if self.slope else condition

    def format_two_lines(self) -> str:
        detail = format_single_line(self.detail, MAX_LINE_LENGTH)
        return f"{format_single_line(self.label, MAX_TITLE_LENGTH)}<br>{apply_colour(detail, MUTED_COLOUR)}"

    def format_one_line(self) -> str:
        """Return the escaped condition, in which the feature's title is truncated to fit."""
        before, _, after = self.condition.partition(FEATURE_PLACEHOLDER)
        max_length = max(MAX_LINE_LENGTH - len(before) - len(after), MIN_TITLE_LENGTH)
        return format_single_line(before + truncate_text(self.title, max_length) + after, MAX_LINE_LENGTH + 4)


def choose_decimals(result: Explanation, row_index: int = 0) -> int:
    """Return the number of decimals that shows three significant digits of the largest weight in the row `row_index`.

    For a classifier, it is clipped to between 3 and 6. The row's base, weights and prediction all use it, so that the
    displayed values add up.
    """
    largest = np.nanmax(np.abs(result.parts.weights[row_index])) or abs(result.parts.base[row_index]) or 1
    decimals = 2 - np.floor(np.log10(largest))
    return int(np.clip(decimals, 3, 6) if result.study.classes else np.clip(decimals, 0, 20))


def lime_bars(
    result: Explanation, case: object = None, suspects: Container[str] = (), height: int | None = None
) -> Figure:
    """Plot a bar for each feature that LIME selected for one case, labelled with its condition.

    The bars are hatched if the surrogate fits poorly.

    Parameters
    ----------
    result : Explanation
        The result of `explain_lime`.
    case : object, optional
        The id of the case. The default is the first case of `result`.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    height : int, optional
        The figure's height in pixels. To fit it, labels are reduced to one line, and then the smallest bars are pooled.
        By default the height follows the number of bars.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If `case` is not in `result`, or `result` has feature groups.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> result = ex.explain_lime(ex.load_study("iris"), ["5"], ex.LimeSettings(n_features=2))
    >>> len(figures.lime_bars(result).data[0].x)
    2
    """
    result.require_ungrouped("LIME's bar chart needs")
    row_index = result.get_case_index(case)
    max_count = MAX_BAR_COUNT
    if height is not None:
        max_count = int(np.clip((height - BAR_CHART_PADDING) // MIN_ONE_LINE_HEIGHT, 2, MAX_BAR_COUNT))
    attributions = get_selected_attributions(result, row_index, max_count)
    labels = [BarLabel.from_attribution(attribution, result, row_index, suspects) for attribution in attributions]
    weights = [attribution.weight for attribution in attributions]

    row_count = max(len(attributions), MIN_ROW_COUNT)
    row_height = ROW_HEIGHT if height is None else (height - BAR_CHART_PADDING) / row_count
    y_range = make_top_down_range(len(attributions), (row_count - len(attributions)) / 2)
    if row_height >= MIN_TWO_LINE_HEIGHT:
        yaxis = make_tick_axis([bar.format_two_lines() for bar in labels], range=y_range)
    else:
        yaxis = make_tick_axis([bar.format_one_line() for bar in labels], tickfont={"size": 11}, range=y_range)
    decimals = choose_decimals(result, row_index)
    return plot_bars(
        [f"{bar.label}: {bar.detail}" for bar in labels],
        weights,
        SENSITIVITY_TITLE if is_sensitivity(result) else theme.format_weight_title(result, row_index),
        [f"{weight:+.{decimals}f}" for weight in weights],
        _make_marker(weights, is_poor_fit(result, row_index)),
        click_action=make_feature_links(result, attributions),
        height=height or BAR_CHART_PADDING + ROW_HEIGHT * row_count,
        yaxis=yaxis,
    )


def _make_marker(weights: list[float], is_hatched: bool) -> Spec:
    colours = theme.get_sign_colours(weights)
    if not is_hatched:
        return {"color": colours}
    hatching = {"shape": "/", "fgcolor": "white", "bgcolor": colours, "size": 7, "solidity": 0.45}
    return {"color": colours, "pattern": hatching}
