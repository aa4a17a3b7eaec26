"""Figures that compare the attributions of a few cases or groups, and the trees' outputs for one case."""

from collections.abc import Container

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.inspection.aggregation import select_most_divergent_features
from explainers.inspection.fairness import Fairness
from explainers.methods.results import Explanation
from explainers.methods.summaries.many_cases import rank_features_by_max_weight
from explainers.narratives.formatting import format_signed
from limewood.figures.common import theme
from limewood.figures.common.bar_layout import make_number_axis, make_row_axis, plot_grouped_markers, plot_rows
from limewood.figures.common.text import escape_html, format_feature_titles, format_player_titles, format_single_line
from limewood.figures.common.theme import TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_click_action, make_horizontal_bars, make_scatter

MAX_GROUP_FEATURE_COUNT = 10
MAX_CASE_FEATURE_COUNT = 9
DOTTED_PATTERN = {"shape": ".", "fgcolor": "white", "fillmode": "overlay", "size": 4, "solidity": 0.5, "fgopacity": 1}


def plot_group_contributions(fairness: Fairness, suspects: Container[str] = ()) -> Figure:
    """Plot each group's mean attribution, for the ten features on which the groups differ most.

    Parameters
    ----------
    fairness : Fairness
        The result of `fairness`.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.plot_group_contributions(ex.fairness(ex.load_study("bullets"), "set"))
    >>> [trace.name for trace in figure.data]
    ['Set A', 'Set B']
    """
    names = select_most_divergent_features(fairness.contributions, MAX_GROUP_FEATURE_COUNT)
    labels = format_feature_titles(fairness.study, names, suspects)
    title = "mean contribution, " + theme.format_score_title(fairness.study, fairness.output, fairness.unit)
    table = fairness.contributions[names].T
    return plot_grouped_markers(table, labels, title, format_signed, max_name_length=20, row_height=32)


def side_by_side(result: Explanation, suspects: Container[str] = ()) -> Figure:
    """Plot the largest weights of a few cases as grouped bars. The cases alternate between solid and dotted.

    Parameters
    ----------
    result : Explanation
        The explanation of the cases. If they are explained for different classes, one class is shown for all.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.side_by_side(ex.explain_shap(ex.load_study("bullets"), ["40", "41"]))
    >>> [trace.name for trace in figure.data[:2]]
    ['case 40', 'case 41']
    """
    result = result.to_single_class()
    names = rank_features_by_max_weight(result, MAX_CASE_FEATURE_COUNT)
    cases = result.weights[names].iterrows()
    traces = [_make_case_bars(str(case), weights, is_dotted=k % 2 == 1) for k, (case, weights) in enumerate(cases)]
    legend_entries = [_make_legend_entry(trace) for trace in traces]
    traces = [trace | {"showlegend": False} for trace in traces] + legend_entries
    axes = {"xaxis": make_number_axis(), "yaxis": make_row_axis(format_player_titles(result, names, suspects), 18)}
    return plot_rows(traces, 110 + 36 * len(names), theme.format_weight_title(result), showlegend=True, **axes)


def _make_legend_entry(bars: Spec) -> Spec:
    """Return an empty, zero-width copy of `bars` for the legend. It is grey, because the bars' colours denote signs."""
    marker = bars["marker"] | {"color": theme.MUTED_COLOUR}
    return bars | {"x": [None], "y": [0], "marker": marker, "width": 0, "offset": 0}


def _make_case_bars(case: str, weights: pd.Series, is_dotted: bool) -> Spec:
    texts = ["not selected" if np.isnan(weight) else format_signed(weight) for weight in weights]
    hover = [f"case {escape_html(case)}: {text}" for text in texts]
    marker = {"color": theme.get_sign_colours(weights), "pattern": DOTTED_PATTERN if is_dotted else {"shape": ""}}
    return make_horizontal_bars(weights.tolist(), hover, name=f"case {format_single_line(case, 20)}", marker=marker)


def votes_plot(votes: pd.Series, tree: int | None = None, title: str = "leaf value") -> Figure:
    """Plot every tree's leaf value for one case in ascending order, with a line at the mean.

    In the dashboard, a click selects that tree.

    Parameters
    ----------
    votes : pandas.Series
        The result of `tree_votes`.
    tree : int, optional
        The number of a tree to highlight.
    title : str, default="leaf value"
        The title of the y axis.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> votes = ex.tree_votes(ex.load_study("iris"), "5")
    >>> len(figures.votes_plot(votes, tree=1).data[0].y) == len(votes)
    True
    """
    votes = votes.sort_values(kind="stable")
    mean = float(votes.mean())
    colours = theme.get_sign_colours(votes - mean)
    marker = {
        "color": [TEXT_COLOUR if tree_number == tree else colour for tree_number, colour in zip(votes.index, colours)],
        "size": [12 if tree_number == tree else 5 for tree_number in votes.index],
        "line": {"width": 0},
    }
    hover = [f"tree {tree_number}: {format_number(value)}" for tree_number, value in votes.items()]
    markers = make_scatter(list(range(1, len(votes) + 1)), votes.tolist(), hover, marker=marker)
    markers |= make_click_action("explain.tree", map(str, votes.index))
    axes = {"xaxis": theme.make_axis("trees, by rising value", zeroline=False), "yaxis": theme.make_axis(title)}
    return theme.make_figure([markers], 300, shapes=[theme.make_reference_line(mean, "y")], **axes)
