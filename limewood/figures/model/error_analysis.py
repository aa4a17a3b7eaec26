"""Figures for error analysis: the gap between cohorts, weak spots, and differences between two models."""

from collections.abc import Container

import numpy as np
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.core.stats import sample_indices
from explainers.inspection.cohort_comparison import CohortGap
from explainers.inspection.model_comparison import ModelComparison
from explainers.inspection.weak_spots import WeakSpots
from explainers.narratives.model import format_error_metric
from limewood.figures.common import bar_layout, theme
from limewood.figures.common.region_selection import CasePoints, attach_case_locator
from limewood.figures.common.text import escape_html, format_single_line
from limewood.figures.common.theme import ACCENT_COLOUR, TEXT_COLOUR
from limewood.figures.common.traces import make_case_links, make_diagonal, make_scatter
from limewood.figures.common.waterfall_steps import plot_waterfall_steps, select_feature_steps

MAX_STEP_COUNT = 10
MAX_FEATURE_COUNT = 12
MAX_POINT_COUNT = 2000
SPOT_MARKER = {"color": TEXT_COLOUR, "size": 9}


def plot_cohort_gap(result: CohortGap, suspects: Container[str] = (), width: int = theme.REPORT_WIDTH) -> Figure:
    """Plot a waterfall from the second cohort's mean score to the first's, with a step per feature.

    Parameters
    ----------
    result : CohortGap
        The result of `compare_cohorts`.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    width : int, default=680
        The figure's width in pixels, which determines how the cohorts' names are shortened.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> result = ex.compare_cohorts(ex.load_study("toy"), "x1 > 0")
    >>> bool(abs(sum(figures.plot_cohort_gap(result).data[0].x) - result.gap) < 1e-9)
    True
    """
    labels, weights = select_feature_steps(result.study, result.contributions, MAX_STEP_COUNT, suspects)
    first, second = result.means
    max_length = 10 if theme.is_narrow(width) else 30
    first_name, second_name = (format_single_line(name, max_length) for name in result.rates.index)
    end_labels = (f"{second_name}: {format_number(second)}", f"{first_name}: {format_number(first)}")
    title = theme.format_score_title(result.study, result.output, result.unit)
    return plot_waterfall_steps(labels, weights, second, end_labels, title)


def plot_weak_spots(result: WeakSpots, width: int = theme.REPORT_WIDTH) -> Figure:
    """Plot each weak spot's error with its 95% interval, and a dotted line at the error of all test cases.

    Parameters
    ----------
    result : WeakSpots
        The result of `weak_spots`.
    width : int, default=680
        The figure's width in pixels, which determines how the rules are shortened.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> result = ex.weak_spots(ex.load_study("iris"))
    >>> figures.plot_weak_spots(result).layout.shapes[0].x0 == result.overall
    True
    """
    table = result.to_frame()
    max_length = 40 if width > theme.NARROW_WIDTH else 20
    conditions_by_rule = [rule.split(" and ", 2) for rule in table.rule]
    labels = ["<br>".join(format_single_line(text, max_length) for text in texts) for texts in conditions_by_rule]
    margins = {"array": (table.high - table.error).tolist(), "arrayminus": (table.error - table.low).tolist()}
    error_bars = {"type": "data", **margins, "color": TEXT_COLOUR, "thickness": 1.5}
    hover = [f"{cases:,} unseen cases" for cases in table.cases]
    markers = make_scatter(table.error.tolist(), list(range(len(table))), hover, error_x=error_bars, marker=SPOT_MARKER)
    x_range = theme.make_padded_range([0, result.overall, *table.high], 0.04)
    row_count = max(len(table), 1)
    layout = bar_layout.make_value_column(format_error_metric(result, error) for error in table.error)
    layout["shapes"] = [theme.make_reference_line(result.overall)]
    layout["xaxis"] = bar_layout.make_number_axis(range=x_range, tickformat=".0%" if result.study.classes else "")
    layout["yaxis"] = bar_layout.make_tick_axis(labels, range=bar_layout.make_top_down_range(row_count), showgrid=True)
    title = f"{result.measure}; dotted: {format_error_metric(result, result.overall)} on all unseen cases"
    return bar_layout.plot_rows([markers], bar_layout.BAR_CHART_PADDING + 54 * row_count, title, **layout)


def plot_model_importances(result: ModelComparison) -> Figure:
    """Plot both models' permutation importances, for the 12 most important features.

    Parameters
    ----------
    result : ModelComparison
        The result of `compare_models`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> result = ex.compare_models(ex.load_study("bullets", "forest"), ex.load_study("bullets", "logistic"))
    >>> [trace.name for trace in figures.plot_model_importances(result).data]
    ['forest', 'logistic']
    """
    table = result.importance[:MAX_FEATURE_COUNT]
    labels = [result.study.schema[name].title if name in result.study.features else name for name in table.index]
    title = f"{result.importance_measure} when shuffled"
    return bar_layout.plot_grouped_markers(
        table, labels, title, lambda x: format_number(x, 2), max_name_length=24, row_height=28
    )


def plot_model_scores(result: ModelComparison) -> Figure:
    """Plot the second model's scores against the first's. In the dashboard, a click selects the case.

    Of more than 2,000 cases, a seeded sample is plotted, together with the 20 on which the models differ most.

    Parameters
    ----------
    result : ModelComparison
        The result of `compare_models`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> result = ex.compare_models(ex.load_study("bullets", "forest"), ex.load_study("bullets", "logistic"))
    >>> figures.plot_model_scores(result).layout.yaxis.title.text
    'score of logistic'
    """
    table = result.scores
    sampled = table.iloc[np.union1d(sample_indices(len(table), MAX_POINT_COUNT), np.arange(min(len(table), 20)))]
    first, second = result.names
    hover = [
        f"case {escape_html(case)}: {format_number(a)} and {format_number(b)}"
        for case, a, b in zip(sampled.index, sampled[first], sampled[second])
    ]
    marker = {"color": ACCENT_COLOUR, "size": 6, "opacity": 0.55}
    click_action = make_case_links(sampled.index, {"page": "forest"})
    traces = [make_scatter(sampled[first].to_numpy(), sampled[second].to_numpy(), hover, marker=marker, **click_action)]
    if result.study.score_total == result.studies[1].score_total:
        traces.insert(0, make_diagonal(theme.make_padded_range(sampled[[first, second]].to_numpy(), 0)))
    class_suffix = theme.format_class_suffix(result.study, result.study.resolve_output(result.label))
    sample_suffix = f" ({len(sampled):,} cases drawn)" if len(sampled) < len(table) else ""
    xaxis = theme.make_axis(f"score of {first}{class_suffix}{sample_suffix}", zeroline=False)
    figure = theme.make_figure(traces, 380, xaxis=xaxis, yaxis=theme.make_axis(f"score of {second}", zeroline=False))
    all_points = CasePoints(table.index, table[first].to_numpy(), table[second].to_numpy())
    return attach_case_locator(figure, lambda _: [all_points])
