"""Global summaries: feature importance, stacked force plots, interactions and partial dependence."""

from collections.abc import Callable, Container

import numpy as np
import pandas as pd
from plotly.colors import hex_to_rgb
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.inspection.aggregation import compute_bands, compute_interaction_strengths
from explainers.inspection.partial_dependence import PartialDependence
from explainers.methods.results import Explanation
from explainers.methods.summaries.many_cases import compute_mean_absolute_weights, sort_rows_by_prediction
from explainers.narratives.formatting import format_signed
from explainers.studies.indicators.collapsed import CollapsedStudy
from explainers.studies.study import Study
from limewood.figures.common import theme
from limewood.figures.common.axes import ValueAxis
from limewood.figures.common.bar_layout import make_label_axis, make_table_heatmap, make_tick_axis, plot_bars
from limewood.figures.common.subplots import compute_panel_width
from limewood.figures.common.text import escape_html, format_feature_titles, format_player_titles, format_single_line
from limewood.figures.common.theme import MUTED_COLOUR, NEGATIVE_COLOUR, POSITIVE_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import VALUE_WEIGHT_HOVER, format_row_names, make_line, make_row_links, make_scatter

MAX_FEATURE_COUNT = 15
MAX_BAND_COUNT = 6
MAX_MATRIX_SIZE = 12
MAX_NARROW_MATRIX_SIZE = 6
MAX_CURVE_COUNT = 60


def ranked_bars(
    study: Study, values: pd.Series, title: str, suspects: Container[str] = (), row_height: int = 30
) -> Figure:
    """Plot the 15 largest values of any per-feature statistic as bars, in descending order.

    Parameters
    ----------
    study : Study
        The study that supplies the features' titles.
    values : pandas.Series
        The statistic by feature name, such as the result of `importance`.
    title : str
        The title of the x axis, which is stored as the figure's `layout.title`.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.
    row_height : int, default=30
        The height of a bar's row, in pixels.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> study = ex.load_study("iris")
    >>> figures.ranked_bars(study, ex.importance(study), "Gini importance").layout.title.text
    'Gini importance'
    """
    return _plot_ranking(values, lambda names: format_feature_titles(study, names, suspects), title, row_height)


def _plot_ranking(
    values: pd.Series, format_titles: Callable[[pd.Index], list[str]], title: str, row_height: int
) -> Figure:
    """Return bars for the largest `values`. `format_titles` maps their index to the row labels."""
    values = values.sort_values(ascending=False, kind="stable")[:MAX_FEATURE_COUNT]
    value_texts = [format_number(value, 2) for value in values]
    return plot_bars(format_titles(values.index), values, title, value_texts, {"color": MUTED_COLOUR}, row_height)


def shap_importance(result: Explanation, suspects: Container[str] = ()) -> Figure:
    """Plot the mean absolute weight of the 15 most important features or groups.

    Parameters
    ----------
    result : Explanation
        The explanation of many rows. If they are explained for different classes, one class is shown for all.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figures.shap_importance(ex.explain_shap(ex.load_study("iris"), label="setosa")).layout.title.text
    'mean |TreeSHAP value| for “setosa”'
    """
    result = result.to_single_class()
    title = f"mean |{result.name} value|{theme.format_class_suffix(result.study, result.outputs)}"
    importances = compute_mean_absolute_weights(result)
    return _plot_ranking(importances, lambda names: format_player_titles(result, names, suspects), title, 41)


def stacked_force(result: Explanation, suspects: Container[str] = ()) -> Figure:
    """Plot the force plots of many rows, rotated and side by side, by ascending score.

    Positive weights are stacked below the line of scores, and negative weights above it. The six most important
    features have separate bands.

    Parameters
    ----------
    result : Explanation
        The explanation of many rows. If they are explained for different classes, one class is shown for all.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> scores = figures.stacked_force(ex.explain_shap(ex.load_study("iris"))).data[-1].y
    >>> list(scores) == sorted(scores)
    True
    """
    result = result.to_single_class()
    order = sort_rows_by_prediction(result)
    scores = result.parts.prediction[order]
    bands = compute_bands(result, MAX_BAND_COUNT)
    players = result.players.names
    titles = dict(zip(players, format_player_titles(result, players, suspects)))
    names = ["others" if band.feature is None else titles[band.feature] for band in bands]
    positive = _make_band_traces(names, [band.positive[order] for band in bands], scores, is_positive=True)
    negative = _make_band_traces(names, [band.negative[order] for band in bands], scores, is_positive=False)

    row_names = format_row_names(result, order)
    hover = [f"{name}<br>{_format_top_weights(result, index)}" for name, index in zip(row_names, order.tolist())]
    line = {"color": TEXT_COLOUR, "width": 2}
    score = make_scatter(np.arange(len(order)), scores, hover, mode="lines", name="score", line=line)
    traces = [*positive, *negative, score | make_row_links(result, order)]
    xaxis = theme.make_axis("cases, by rising score", showgrid=False, zeroline=False)
    yaxis = theme.make_axis(theme.format_weight_title(result))
    return theme.make_figure(traces, 440, showlegend=True, hovermode="x", xaxis=xaxis, yaxis=yaxis)


def _make_band_traces(
    names: list[str], band_weights: list[np.ndarray], scores: np.ndarray, is_positive: bool
) -> list[Spec]:
    """Return a filled band for each of `band_weights`, all of one sign, stacked outwards from `scores`.

    `scores` and each of `band_weights` have shape (row_count,). `names` has each band's legend label.
    """
    red, green, blue = hex_to_rgb(POSITIVE_COLOUR if is_positive else NEGATIVE_COLOUR)
    x = np.arange(len(scores))
    inner = scores
    traces = []
    for index, (name, weights) in enumerate(zip(names, band_weights)):
        outer = inner - weights
        fill = {"fill": "toself", "fillcolor": f"rgba({red},{green},{blue},{0.95 - 0.12 * index:.2f})"}
        legend = {"name": format_single_line(name, 26), "legendgroup": name, "showlegend": is_positive}
        traces.append(make_line(np.r_[x, x[::-1]], np.r_[inner, outer[::-1]], "white", 0) | fill | legend)
        inner = outer
    return traces


def _format_top_weights(result: Explanation, row_index: int) -> str:
    """Return a hover line for each of the three largest weights in the row `row_index`."""
    weights = result.parts.weights[row_index]
    top_indices = result.order[row_index, :3]
    return "<br>".join(f"{escape_html(result.players[j].title)} {format_signed(weights[j])}" for j in top_indices)


def interaction_matrix(
    study: Study, values: np.ndarray, *, label: object = None, width: int | None = None, suspects: Container[str] = ()
) -> Figure:
    """Plot the mean absolute SHAP interaction of each pair of features as a triangular heatmap.

    A cell combines the two symmetric entries of its pair.

    Parameters
    ----------
    study : Study
        The study that supplies the features' titles.
    values : ndarray of shape (case_count, feature_count, feature_count)
        The result of `shap_interactions`.
    label : object, optional
        The `label` that was passed to `shap_interactions`. It is used only in the title.
    width : int, optional
        The figure's width in pixels. The 12 strongest features are shown, or 6 below a width of 600.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> study = ex.load_study("iris")
    >>> figure = figures.interaction_matrix(study, ex.shap_interactions(study, ["5"], label="setosa"), label="setosa")
    >>> figure.layout.xaxis.title.text
    'mean |interaction| for “setosa”'
    """
    is_narrow = theme.is_narrow(width)
    strengths = compute_interaction_strengths(study, values, MAX_NARROW_MATRIX_SIZE if is_narrow else MAX_MATRIX_SIZE)
    titles = format_feature_titles(study, strengths.index, suspects)
    pairs = strengths.to_numpy()[1:, :-1]
    texts = [["" if np.isnan(strength) else format_number(strength, 2) for strength in row] for row in pairs]
    trace = make_table_heatmap(pairs, "#f3f6ef", "#8fbb6c", text=texts, texttemplate="%{text}")
    title = "mean |interaction|"
    if label is not None:
        title += theme.format_class_suffix(study, study.find_output(label))
    elif len(study.classes) > 2:
        title += " for each case's explained class"
    if len(strengths) < len(study.schema):
        title += f", top {len(strengths)} features"
    xaxis = make_tick_axis([format_single_line(name, 20) for name in titles[:-1]], tickangle=-45)
    xaxis |= theme.make_axis(title, line_length=30 if is_narrow else 70)
    yaxis = make_label_axis(titles[1:], 16 if is_narrow else 26, autorange="reversed")
    return theme.make_figure([trace], 150 + 38 * len(strengths), xaxis=xaxis, yaxis=yaxis)


def dependence_plot(
    dependence: PartialDependence, cloud: Explanation | None = None, width: int | None = None
) -> Figure:
    """Plot a feature's partial dependence and up to 60 individual curves, centred on the mean output.

    Parameters
    ----------
    dependence : PartialDependence
        The result of `partial_dependence`.
    cloud : Explanation, optional
        An explanation whose weights for the feature are added as markers.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If `cloud` has feature groups.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figure = figures.dependence_plot(ex.partial_dependence(ex.load_study("iris"), "petal_width"))
    >>> [trace.name for trace in figure.data]
    ["single rows' curves", 'partial dependence']
    """
    study = dependence.study
    j = study.schema.get_index(dependence.feature)
    axis = ValueAxis(study.schema[j], study.reference_rows[:, j], compute_panel_width(width, 1, 1))
    traces = [_make_ice_trace(dependence)]
    if cloud is not None:
        cloud.require_ungrouped("A dependence plot needs")
        cloud = cloud.explain_class(dependence.output)
        cloud = cloud.collapse() if isinstance(study, CollapsedStudy) else cloud.expand()
        marker = {"color": MUTED_COLOUR, "size": 4, "opacity": 0.5}
        x, y = axis.to_jittered_coordinates(cloud.selection.rows[:, j]), cloud.parts.weights[:, j]
        traces.append(make_scatter(x, y, marker=marker, name="contributions of real rows", **VALUE_WEIGHT_HOVER))
    centred_mean = dependence.mean - dependence.centre
    traces.append(make_line(dependence.grid, centred_mean, TEXT_COLOUR, 3, name="partial dependence"))
    title = "change in " + theme.format_score_title(study, dependence.output, dependence.unit)
    return theme.make_figure(traces, 420, showlegend=True, xaxis=axis.make_layout(), yaxis=theme.make_axis(title))


def _make_ice_trace(dependence: PartialDependence) -> Spec:
    """Return the centred individual conditional expectation curves as one trace, separated by NaNs."""
    curves = dependence.curves[:MAX_CURVE_COUNT] - dependence.centre
    x = np.tile(np.r_[dependence.grid, np.nan], len(curves))
    y = np.column_stack([curves, np.full(len(curves), np.nan)]).ravel()
    return make_line(x, y, "rgba(61,107,33,0.22)", 1, name="single rows' curves")
