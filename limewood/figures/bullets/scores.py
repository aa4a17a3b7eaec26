"""Figures of a bullet comparison: its phases, its decomposition, its sensitivity and its rank among known pairs."""

from collections.abc import Container

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from explainers.bullets.lands import require_land_pairs
from explainers.bullets.scores import BulletComparison
from explainers.core.formatting import format_number
from limewood.figures.common import bar_layout, theme
from limewood.figures.common.bar_layout import make_number_axis, plot_bars, plot_rows
from limewood.figures.common.text import escape_html
from limewood.figures.common.theme import NEGATIVE_COLOUR, POSITIVE_COLOUR, REFERENCE_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_click_action, make_scatter
from limewood.figures.common.waterfall_steps import plot_waterfall_steps, select_feature_steps

MAX_STEP_COUNT = 14
MAX_PAIR_COUNT = 1500  # Per true class.
JITTER_OFFSETS = [0, 0.16, -0.16, 0.08, -0.08]  # Vertical offsets that keep markers with equal scores visible.


def plot_phase_means(comparison: BulletComparison) -> Figure:
    """Plot the mean land score of each phase.

    Parameters
    ----------
    comparison : BulletComparison
        A result of `explain_bullets`.

    Returns
    -------
    Figure
        One bar per phase, with the best phase dark.

    Examples
    --------
    >>> import limewood as lw
    >>> comparison = lw.explain_bullets(lw.load_study("bullets"), "Set A/Known 1/Known 2")
    >>> len(lw.figures.plot_phase_means(comparison).data[0].x)
    6
    """
    phases = comparison.phases
    labels = []
    colours = []
    for phase, pair_count in phases.lands.items():
        is_best = phase == comparison.pair.phase
        label = f"phase {phase}, {pair_count} lands"
        labels.append(f"best: {label}" if is_best else label)
        colours.append(TEXT_COLOUR if is_best else REFERENCE_COLOUR)
    means = phases["mean"]
    value_labels = ["–" if np.isnan(mean) else f"{mean:.2f}" for mean in means]
    xaxis = make_number_axis(range=[0, 1.02], tickvals=[0, 0.5, 1])
    marker = {"color": colours}
    return plot_bars(labels, means.fillna(0), "mean land score", value_labels, marker, row_height=36, xaxis=xaxis)


def _plot_score_waterfall(comparison: BulletComparison, labels: list[str], weights: list[float]) -> Figure:
    end_labels = (f"base {format_number(comparison.base, 2)}", f"bullet score {comparison.score:.2f}")
    title = theme.format_weight_title(comparison.require_explanation())
    return plot_waterfall_steps(labels, weights, comparison.base, end_labels, title)


def plot_bullet_by_feature(comparison: BulletComparison, suspects: Container[str] = ()) -> Figure:
    """Plot each feature's contribution to a bullet score.

    Parameters
    ----------
    comparison : BulletComparison
        A result of `explain_bullets`.
    suspects : container of str, optional
        The names of the features to flag with a warning sign.

    Returns
    -------
    Figure
        A waterfall from the base value to the bullet score.

    Raises
    ------
    InputError
        If the model's explanations are not in the unit of the score.

    Examples
    --------
    >>> import limewood as lw
    >>> comparison = lw.explain_bullets(lw.load_study("bullets"), "Set A/Known 1/Known 2")
    >>> lw.figures.plot_bullet_by_feature(comparison).data[0].type
    'bar'
    """
    labels, weights = select_feature_steps(comparison.study, comparison.by_feature, MAX_STEP_COUNT, suspects)
    return _plot_score_waterfall(comparison, labels, weights)


def plot_bullet_by_land(comparison: BulletComparison) -> Figure:
    """Plot the contribution of each land pair on the best phase to a bullet score.

    Parameters
    ----------
    comparison : BulletComparison
        A result of `explain_bullets`.

    Returns
    -------
    Figure
        A waterfall from the base value to the bullet score.

    Raises
    ------
    InputError
        If the model's explanations are not in the unit of the score.

    Examples
    --------
    >>> import limewood as lw
    >>> comparison = lw.explain_bullets(lw.load_study("bullets"), "Set A/Known 1/Known 2")
    >>> lw.figures.plot_bullet_by_land(comparison).data[0].type
    'bar'
    """
    weights = comparison.by_land
    land_pairs = require_land_pairs(comparison.study).loc[comparison.best_phase_case_ids]
    labels = [f"land {first} vs land {second}" for first, second in zip(land_pairs.land1, land_pairs.land2)]
    return _plot_score_waterfall(comparison, labels, weights.tolist())


def plot_land_sensitivity(comparison: BulletComparison) -> Figure:
    """Plot the bullet score with each land excluded in turn.

    Parameters
    ----------
    comparison : BulletComparison
        A result of `explain_bullets`.

    Returns
    -------
    Figure
        One marker per land, which is an open diamond if the best phase changes without that land.

    Examples
    --------
    >>> import limewood as lw
    >>> comparison = lw.explain_bullets(lw.load_study("bullets"), "Set A/Known 1/Known 2")
    >>> len(lw.figures.plot_land_sensitivity(comparison).data[0].x)
    12
    """
    table = comparison.without.dropna()
    labels = [f"{bullet} land {land}" for bullet, land in zip(table.bullet, table.land)]
    value_labels = []
    symbols = []
    for score, phase in zip(table.score, table.phase):
        has_phase_changed = phase != comparison.pair.phase
        value_labels.append(f"(phase {phase}) {score:.2f}" if has_phase_changed else f"{score:.2f}")
        symbols.append("diamond-open" if has_phase_changed else "circle")
    marker = {"color": TEXT_COLOUR, "size": 8, "symbol": symbols}
    return plot_rows(
        [make_scatter(table.score.tolist(), list(range(len(table))), marker=marker)],
        bar_layout.BAR_CHART_PADDING + 21 * len(table),
        "bullet score without that land",
        shapes=[theme.make_reference_line(comparison.score)],
        xaxis=make_number_axis(range=theme.UNIT_RANGE, zeroline=False),
        yaxis=bar_layout.make_row_axis(labels, showgrid=True),
        **bar_layout.make_value_column(value_labels),
    )


def plot_known_pairs(comparison: BulletComparison) -> Figure:
    """Plot a bullet score among the scores of the study's other pairs whose truth is known.

    Parameters
    ----------
    comparison : BulletComparison
        A result of `explain_bullets`.

    Returns
    -------
    Figure
        One row of up to 1,500 markers per true class. In the dashboard, clicking a marker selects its pair.

    Examples
    --------
    >>> import limewood as lw
    >>> comparison = lw.explain_bullets(lw.load_study("bullets"), "Set A/Known 1/Known 2")
    >>> [len(trace.x) for trace in lw.figures.plot_known_pairs(comparison).data]
    [3, 2]
    """
    others = comparison.others
    traces = []
    labels = []
    for row, (output, colour) in enumerate([(1, POSITIVE_COLOUR), (0, NEGATIVE_COLOUR)]):
        truth = comparison.study.get_class_title(output)
        pairs = others[others.truth == truth]
        labels.append(f"{truth} ({len(pairs)})")
        traces.append(_make_pair_markers(pairs[:MAX_PAIR_COUNT], row, colour))
    annotation_text = f"<b>this pair {comparison.score:.2f}</b>"
    return plot_rows(
        traces,
        190,
        "bullet score",
        shapes=[theme.make_reference_line(comparison.score, colour=TEXT_COLOUR, dash="solid", width=2)],
        annotations=[{"x": comparison.score, "y": 1, "yref": "paper", "yanchor": "bottom", "text": annotation_text}],
        margin=theme.make_margin(top=24, right=40),
        xaxis=make_number_axis(range=[-0.03, 1.05]),
        yaxis=bar_layout.make_label_axis(labels, 16, range=[1.6, -0.6], showgrid=True),
    )


def _make_pair_markers(pairs: pd.DataFrame, row: int, colour: str) -> Spec:
    """Return clickable markers at the scores of the bullet `pairs`, jittered around y = `row`."""
    names = pairs["name"].tolist()
    y = row + np.resize(JITTER_OFFSETS, len(pairs))
    hover_texts = [f"{escape_html(name)}: {score:.2f}" for name, score in zip(names, pairs.score)]
    marker = {"color": colour, "size": 11, "opacity": 0.8}
    click_action = make_click_action("bullets.pair", names)
    return make_scatter(pairs.score.tolist(), y.tolist(), hover_texts, marker=marker, **click_action)
