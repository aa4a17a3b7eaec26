"""Figures that compare LIME with models whose true attributions are known."""

import pandas as pd
from plotly.graph_objects import Figure

from explainers.lab.ground_truth import LogisticCheck
from explainers.methods.summaries.many_cases import rank_features_by_selection_count
from explainers.narratives.formatting import format_signed
from limewood.figures.common import theme
from limewood.figures.common.bar_layout import make_label_axis, make_table_heatmap
from limewood.figures.common.text import escape_html, format_single_line
from limewood.figures.common.theme import GROUP_COLOURS, MUTED_COLOUR
from limewood.figures.common.traces import make_scatter
from limewood.figures.lab.settings_axis import make_settings_axis

MAX_CASE_COUNT = 600  # Per feature.


def logistic_plot(check: LogisticCheck, setting: str | None = None) -> Figure:
    """Plot LIME's weights against the known terms of a linear model, with a point per case and selected feature.

    Parameters
    ----------
    check : LogisticCheck
        The result of `logistic_check`.
    setting : str, optional
        A key of `check.results`. The default is the first.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> check = ex.logistic_check(ex.load_study("iris"), [ex.LimeSettings(samples=256)])
    >>> figures.logistic_plot(check).layout.xaxis.title.text
    'known term (log-odds)'
    """
    result = check.results[setting or next(iter(check.results))]
    weights = result.weights
    traces = []
    for index, name in enumerate(rank_features_by_selection_count(result, len(GROUP_COLOURS))):
        lime_weights = weights[name].dropna()[:MAX_CASE_COUNT]
        terms = check.terms[name][lime_weights.index]
        hover = [
            f"case {escape_html(case)}: term {format_signed(term)}, LIME {format_signed(weight)}"
            for case, term, weight in zip(lime_weights.index, terms, lime_weights)
        ]
        title = format_single_line(result.study.schema[name].title, 26)
        marker = theme.get_group_style(index) | {"size": 5, "opacity": 0.7}
        traces.append(make_scatter(terms.to_numpy(), lime_weights.to_numpy(), hover, name=title, marker=marker))
    x_title = "known term (log-odds)" if result.study.classes else "known term"
    xaxis = theme.make_axis(x_title, zerolinecolor=MUTED_COLOUR)
    yaxis = theme.make_axis("LIME's weight, " + theme.format_weight_title(result), 34, zerolinecolor=MUTED_COLOUR)
    return theme.make_figure(traces, 420, showlegend=True, xaxis=xaxis, yaxis=yaxis)


def recovery_plot(table: pd.DataFrame, width: int | None = None) -> Figure:
    """Plot the table of `recovery` as an annotated heatmap.

    Parameters
    ----------
    table : pandas.DataFrame
        Recovery rates from 0 to 1, by method or setting (rows) and simulated function (columns).
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> from limewood import figures
    >>> table = pd.DataFrame({"linear": [1.0, 0.8]}, index=["TreeSHAP", "LIME"])
    >>> figures.recovery_plot(table).layout.yaxis.ticktext
    ('TreeSHAP', 'LIME')
    """
    trace = make_table_heatmap(table.to_numpy(), "#ffffff", "#b5d39b", texttemplate="%{z:.0%}", zmin=0.4, zmax=1)
    xaxis = make_label_axis(table.columns, 16, side="top", tickangle=-90 if theme.is_narrow(width) else 0)
    yaxis, rows_height = make_settings_axis(table.index, width)
    header_height = 110 if theme.is_narrow(width) else 50
    return theme.make_figure([trace], header_height + rows_height + 4 * len(table), xaxis=xaxis, yaxis=yaxis)
