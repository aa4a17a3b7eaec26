"""Figures of a model's performance: ROC, precision-recall, lift, calibration, scores and residuals."""

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.core.stats import sample_indices
from explainers.inspection.performance import Performance
from limewood.figures.common import theme
from limewood.figures.common.bar_layout import make_label_axis, make_number_axis, plot_rows
from limewood.figures.common.region_selection import CasePoints, attach_case_locator
from limewood.figures.common.text import escape_html
from limewood.figures.common.theme import ACCENT_COLOUR, MUTED_COLOUR, TEXT_COLOUR, UNIT_RANGE, Spec
from limewood.figures.common.traces import make_case_links, make_diagonal, make_line, make_scatter

MAX_POINT_COUNT = 2000
CURVE_PLOT_HEIGHT = 290  # Pixels.
JITTER = 0.3  # In rows.
THRESHOLD_MARKER = {"color": TEXT_COLOUR, "size": 10}


def _make_curve(table: pd.DataFrame, x_column: str, y_column: str) -> Spec:
    """Return a line through two columns of `table`, downsampled to `MAX_POINT_COUNT` points including both ends."""
    table = table.iloc[np.unique(np.linspace(0, len(table) - 1, MAX_POINT_COUNT).astype(int))]
    return make_line(table[x_column].to_numpy(), table[y_column].to_numpy(), ACCENT_COLOUR, 2.5)


def roc_plot(performance: Performance, output: int) -> Figure:
    """Plot the one-vs-rest ROC curve of a class, with a marker at the decision threshold if there is one.

    Parameters
    ----------
    performance : Performance
        The result of `performance`.
    output : int
        The index of the class in `study.classes`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figures.roc_plot(ex.performance(ex.load_study("bullets")), 1).layout.xaxis.title.text
    'false positive rate'
    """
    traces = [make_diagonal([0, 1]), _make_curve(performance.roc(output), "fpr", "tpr")]
    if performance.study.threshold is not None:
        tpr, fpr = performance.rates(output)
        hover = f"at the threshold: {tpr:.0%} found, {fpr:.0%} false"
        traces.append(make_scatter([fpr], [tpr], [hover], marker=THRESHOLD_MARKER))
    xaxis, yaxis = (theme.make_axis(f"{kind} positive rate", range=UNIT_RANGE) for kind in ("false", "true"))
    return theme.make_figure(traces, CURVE_PLOT_HEIGHT, xaxis=xaxis, yaxis=yaxis)


def precision_recall_plot(performance: Performance, output: int) -> Figure:
    """Plot the one-vs-rest precision-recall curve of a class.

    A marker shows the model's predictions, and a dotted line the prevalence, which is the precision of guessing.

    Parameters
    ----------
    performance : Performance
        The result of `performance`.
    output : int
        The index of the class in `study.classes`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figures.precision_recall_plot(ex.performance(ex.load_study("iris")), 0).layout.xaxis.title.text
    'recall for “setosa”'
    """
    gains = performance.gains(output)
    precision, recall = performance.precision_recall(output)
    hover = f"as called: precision {precision:.0%}, recall {recall:.0%}"
    marker = make_scatter([recall], [precision], [hover], marker=THRESHOLD_MARKER)
    curve = _make_curve(gains, "recall", "precision")
    prevalence_line = theme.make_reference_line(float(gains.precision.iloc[-1]), "y")
    xaxis = theme.make_axis(f"recall{theme.format_class_suffix(performance.study, output)}", range=UNIT_RANGE)
    yaxis = theme.make_axis("precision", range=UNIT_RANGE)
    return theme.make_figure([curve, marker], CURVE_PLOT_HEIGHT, shapes=[prevalence_line], xaxis=xaxis, yaxis=yaxis)


def lift_plot(performance: Performance, output: int) -> Figure:
    """Plot a class's lift, its frequency among the top-scoring rows divided by its prevalence, against their fraction.

    Parameters
    ----------
    performance : Performance
        The result of `performance`.
    output : int
        The index of the class in `study.classes`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> curve = figures.lift_plot(ex.performance(ex.load_study("iris")), 0).data[0]
    >>> round(float(curve.y[-1]), 2)  # The lift of all rows.
    1.0
    """
    curve = _make_curve(performance.gains(output), "share", "lift")
    curve |= {"hoverinfo": "x+y", "hovertemplate": "top %{x:.0%}: %{y:.2f} times<extra></extra>"}
    xaxis = theme.make_axis("share of rows, from the highest score", range=UNIT_RANGE, tickformat=".0%")
    yaxis = theme.make_axis(f"lift{theme.format_class_suffix(performance.study, output)}", 32, rangemode="tozero")
    baseline = theme.make_reference_line(1, "y")
    return theme.make_figure([curve], CURVE_PLOT_HEIGHT, shapes=[baseline], xaxis=xaxis, yaxis=yaxis)


def calibration_plot(performance: Performance, output: int) -> Figure:
    """Plot the observed frequency of a class against its mean score, in ten score bins.

    A bin with more rows has a larger marker.

    Parameters
    ----------
    performance : Performance
        The result of `performance`.
    output : int
        The index of the class in `study.classes`.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If the model's scores are a decision function rather than probabilities.

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figures.calibration_plot(ex.performance(ex.load_study("iris")), 0).layout.yaxis.title.text
    'share truly “setosa”'
    """
    table = performance.calibration(output)
    sizes = 6 + 16 * np.sqrt(table.rows / table.rows.max())
    hover = [f"{row_count:,.0f} rows" for row_count in table.rows]
    curve = make_scatter(table.score.tolist(), table.share.tolist(), hover, line={"color": ACCENT_COLOUR, "width": 1})
    curve |= {"mode": "lines+markers", "marker": {"color": ACCENT_COLOUR, "size": sizes.tolist(), "opacity": 1}}
    xaxis = theme.make_axis("mean score", range=UNIT_RANGE)
    yaxis = theme.make_axis(f"share truly “{performance.study.get_class_title(output)}”", 32, range=[-0.07, 1.07])
    return theme.make_figure([make_diagonal([0, 1]), curve], CURVE_PLOT_HEIGHT, xaxis=xaxis, yaxis=yaxis)


def _make_markers(performance: Performance, x: np.ndarray, y: np.ndarray, colour: str | np.ndarray) -> Spec:
    """Return markers for a seeded sample of the points (`x`, `y`). `colour` is one colour, or one per point."""
    sampled = sample_indices(len(x), MAX_POINT_COUNT)
    ids = performance.ids[sampled]
    kind = "reference row" if performance.out_of_bag else "case"
    hover = [f"{kind} {escape_html(case)}: {format_number(score)}" for case, score in zip(ids, x[sampled])]
    colours = colour if isinstance(colour, str) else colour[sampled].tolist()
    markers = make_scatter(x[sampled], y[sampled], hover, marker={"color": colours, "size": 6, "opacity": 0.55})
    return markers if performance.out_of_bag else markers | make_case_links(ids)


def _append_sample_note(title: str, row_count: int) -> str:
    """Return `title`, with a note on sampling if `row_count` exceeds `MAX_POINT_COUNT`."""
    return f"{title} ({MAX_POINT_COUNT:,} seeded rows drawn)" if row_count > MAX_POINT_COUNT else title


def plot_score_distributions(performance: Performance, output: int) -> Figure:
    """Plot the scores for one class as a jittered strip for each true class, with a line at any threshold.

    Parameters
    ----------
    performance : Performance
        The result of `performance`.
    output : int
        The index of the class in `study.classes`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> list(figures.plot_score_distributions(ex.performance(ex.load_study("iris")), 0).layout.yaxis.ticktext)
    ['truly setosa', 'truly versicolor', 'truly virginica']
    """
    study = performance.study
    truth = performance.truth
    scores = performance.scores[:, output]
    heights = truth + np.random.default_rng(0).uniform(-JITTER, JITTER, len(truth))
    colours = np.where(truth == output, theme.POSITIVE_COLOUR, theme.NEGATIVE_COLOUR)
    markers = _make_markers(performance, scores, heights, colours)
    shapes = []
    if study.threshold is not None:
        shapes.append(theme.make_reference_line(study.get_class_threshold(output), colour=TEXT_COLOUR))
    labels = [f"truly {study.get_class_title(class_index)}" for class_index in range(len(study.classes))]
    title = _append_sample_note(theme.format_score_title(study, output, study.model.unit), len(scores))
    xaxis = make_number_axis(range=theme.get_score_range(study, scores), zeroline=False)
    height = max(230, 75 + 40 * len(labels))
    figure = plot_rows([markers], height, title, shapes=shapes, xaxis=xaxis, yaxis=make_label_axis(labels, 20))
    return attach_case_locator(figure, lambda _: [CasePoints(performance.ids, scores, heights)])


def plot_residuals(performance: Performance) -> Figure:
    """Plot a regression's residuals, truth minus prediction, against its predictions.

    Parameters
    ----------
    performance : Performance
        The result of `performance`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> figures.plot_residuals(ex.performance(ex.load_study("toy"))).layout.xaxis.title.text
    'predicted y'
    """
    predicted = performance.scores[:, 0]
    title = _append_sample_note(f"predicted {performance.study.metadata.target}", len(predicted))
    residuals = performance.truth - predicted
    markers = _make_markers(performance, predicted, residuals, ACCENT_COLOUR)
    yaxis = theme.make_axis("truth − prediction", zerolinecolor=MUTED_COLOUR)
    figure = theme.make_figure([markers], 380, xaxis=theme.make_axis(title), yaxis=yaxis)
    return attach_case_locator(figure, lambda _: [CasePoints(performance.ids, predicted, residuals)])
