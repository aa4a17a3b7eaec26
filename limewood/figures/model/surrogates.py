"""Figures of global surrogates: their terms, and their fidelity to the model."""

from collections.abc import Container

import numpy as np
from plotly.graph_objects import Figure

from explainers.inspection.surrogates import Surrogate
from explainers.narratives.formatting import find_condition_feature, format_signed
from limewood.figures.common import theme
from limewood.figures.common.bar_layout import LABEL_LINE_LENGTH, make_tick_axis, make_top_down_range, plot_bars
from limewood.figures.common.text import apply_colour, flag_if_suspect, format_single_line, wrap_text
from limewood.figures.common.theme import ACCENT_COLOUR, MUTED_COLOUR
from limewood.figures.common.traces import make_diagonal, make_scatter
from limewood.figures.local.rule_tree import rules_figure

MAX_TERM_COUNT = 15
MAX_LEVEL_LABEL_LENGTH = 30


def surrogate_terms(surrogate: Surrogate, suspects: Container[str] = (), width: int | None = None) -> Figure:
    """Plot a tree surrogate's rules, or a LASSO surrogate's 15 largest coefficients.

    Parameters
    ----------
    surrogate : Surrogate
        The result of `tree_surrogate` or `lasso_surrogate`.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    width : int, optional
        The figure's width in pixels, which determines how a tree's conditions are shortened.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.surrogate_terms(ex.lasso_surrogate(ex.load_study("iris")))
    >>> len(figure.data[0].x)  # One bar per term.
    4
    """
    study = surrogate.study
    class_suffix = theme.format_class_suffix(study, surrogate.output)
    if surrogate.rules:
        return rules_figure(surrogate.rules, f"mean score{class_suffix}", suspects, study, width)
    assert surrogate.coefficients is not None
    values = surrogate.coefficients[:MAX_TERM_COUNT]
    names = [flag_if_suspect(term, find_condition_feature(study.schema, term), suspects) for term in values.index]
    yaxis = make_tick_axis([_format_term_label(name) for name in names], range=make_top_down_range(len(names)))
    title = f"change in score{class_suffix} per standard deviation"
    return plot_bars(names, values, title, map(format_signed, values), row_height=38, yaxis=yaxis)


def _format_term_label(name: str) -> str:
    """Return the escaped label of the term `name`. A suffix "(vs LEVEL)", the baseline level, goes on a second line."""
    term, separator, baseline = name.partition(" (vs ")
    if not separator:
        return wrap_text(name, LABEL_LINE_LENGTH)
    baseline_label = format_single_line(f"vs {baseline.removesuffix(')')}", MAX_LEVEL_LABEL_LENGTH)
    return f"{format_single_line(term, MAX_LEVEL_LABEL_LENGTH)}<br>{apply_colour(baseline_label, MUTED_COLOUR)}"


def surrogate_fit(surrogate: Surrogate) -> Figure:
    """Plot a surrogate's predictions against the model's scores, on the surrogate's validation rows.

    Parameters
    ----------
    surrogate : Surrogate
        The result of `tree_surrogate` or `lasso_surrogate`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> surrogate = ex.tree_surrogate(ex.load_study("iris"))
    >>> len(figures.surrogate_fit(surrogate).data[-1].x) == len(surrogate.score)
    True
    """
    study = surrogate.study
    bounds = theme.make_padded_range(np.r_[surrogate.score, surrogate.fitted])
    marker = {"color": ACCENT_COLOUR, "size": 4, "opacity": 0.45}
    traces = [make_diagonal(bounds), make_scatter(surrogate.score, surrogate.fitted, marker=marker)]
    title = "model: " + theme.format_score_title(study, surrogate.output, study.model.unit)
    xaxis, yaxis = theme.make_axis(title, range=bounds), theme.make_axis("surrogate", range=bounds)
    return theme.make_figure(traces, 330, xaxis=xaxis, yaxis=yaxis)
