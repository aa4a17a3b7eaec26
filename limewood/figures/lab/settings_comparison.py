"""Figures that compare LIME settings over many cases: their metrics, and their surrogates' predictions."""

from collections.abc import Iterator

import numpy as np
from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.lab.case_summaries import WORST_CASE_COUNT, select_representative_cases
from explainers.lab.comparison import SettingsComparison
from explainers.methods.results import Explanation
from explainers.methods.unsampled import iterate_with_unsampled
from limewood.figures.common import theme
from limewood.figures.common.bar_layout import make_bar_trace
from limewood.figures.common.region_selection import CasePoints, attach_case_locator
from limewood.figures.common.subplots import HORIZONTAL_MARGINS, SubplotGrid, compute_panel_width
from limewood.figures.common.text import LINE_HEIGHT, count_lines, estimate_max_length, wrap_text
from limewood.figures.common.theme import ACCENT_COLOUR, REFERENCE_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import format_row_names, make_case_links, make_diagonal, make_line, make_scatter
from limewood.figures.lab.settings_axis import make_settings_axis

METRIC_TITLES = {"mse": "MSE ↓", "r2": "R² ↑", "wrong_side": "wrong side ↓", "sufficiency": "sufficiency ↓"}
MAX_POINT_COUNT = 8000
MIN_PANEL_POINT_COUNT = 50
LEGEND_HEIGHT = 30  # Pixels.
CORRECT_SIDE_MARKER = {"color": ACCENT_COLOUR, "size": 4, "opacity": 0.5}
WRONG_SIDE_MARKER = {"color": TEXT_COLOUR, "size": 5, "symbol": "x-thin-open"}


def ranking(comparison: SettingsComparison, width: int | None = None) -> Figure:
    """Plot each LIME setting's metrics: mean squared error, R², count of wrong-side predictions, and sufficiency.

    Vertical lines mark the sufficiency of TreeSHAP and forestFloor as baselines.

    Parameters
    ----------
    comparison : SettingsComparison
        The result of `compare_settings`.
    width : int, optional
        The figure's width in pixels. Below 600, there are two panels per row.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> comparison = ex.compare_settings(ex.load_study("iris"), [ex.LimeSettings(samples=256)], cases=["5"])
    >>> [trace.name for trace in figures.ranking(comparison).data if trace.type == "bar"]
    ['mse', 'r2', 'sufficiency']
    """
    table = comparison.to_frame()
    metrics = [metric for metric in METRIC_TITLES if metric != "wrong_side" or table.wrong_side.notna().any()]
    is_narrow = theme.is_narrow(width)
    yaxis, rows_height = make_settings_axis(table.setting, width)
    grid = SubplotGrid(len(metrics), 2 if is_narrow else len(metrics), rows_height, 54)
    for suffix, metric in zip(grid.suffixes, metrics):
        hover = [f"{setting}: {format_number(value)}" for setting, value in zip(table.setting, table[metric])]
        style = {"name": metric, "width": 0.6, "marker": {"color": REFERENCE_COLOUR}, "showlegend": False}
        xaxis = theme.make_axis(METRIC_TITLES[metric], nticks=2 if is_narrow else 3, rangemode="tozero", tickangle=0)
        grid.add_to_panel(suffix, [make_bar_trace(hover, table[metric].tolist()) | style], xaxis, yaxis)
    for (method, baseline), dash in zip(comparison.marks.items(), ("solid", "dot")):
        name = f"{method}'s sufficiency, {format_number(baseline, 2)}"
        line = make_line([baseline, baseline], [-0.5, len(table) - 0.5], TEXT_COLOUR, 1.5, dash, name=name)
        grid.add_to_panel(grid.suffixes[-1], [line])
    top = LEGEND_HEIGHT + 20 if is_narrow else LEGEND_HEIGHT
    return grid.make_figure(8, 16, top, showlegend=True, legend={"x": 1, "xanchor": "right"})


def surrogate_against_model(comparison: SettingsComparison, columns: int = 5, width: int | None = None) -> Figure:
    """Plot each surrogate's prediction against the model's score, with one panel per LIME setting.

    A cross is a case whose surrogate is on the wrong side of the threshold. With many cases, a seeded sample is
    plotted, together with the worst fits and all crosses. In the dashboard, a click opens the case with that setting.

    Parameters
    ----------
    comparison : SettingsComparison
        The result of `compare_settings`.
    columns : int, default=5
        The number of panels per row.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> comparison = ex.compare_settings(ex.load_study("iris"), [ex.LimeSettings(samples=256)], cases=["5"])
    >>> list(figures.surrogate_against_model(comparison).data[1].customdata)
    ['5']
    """
    results = comparison.results
    first = next(iter(results.values()))
    sample_size = max(MAX_POINT_COUNT // len(results), MIN_PANEL_POINT_COUNT)
    bounds = theme.make_padded_range([(result.parts.score, result.parts.prediction) for result in results.values()])
    panel_length = compute_panel_width(width, len(results), columns)
    titles = [wrap_text(name, estimate_max_length(panel_length, 11), 3) for name in results]
    grid = SubplotGrid(len(results), columns, 140, 34 + LINE_HEIGHT * max(map(count_lines, titles)))
    for suffix, title, (name, result) in zip(grid.suffixes, titles, results.items()):
        cases = select_representative_cases(result, sample_size)
        setting = comparison.get_settings(name).to_text()
        correct = _make_fit_markers(result, cases.right_side, CORRECT_SIDE_MARKER, setting)
        wrong = _make_fit_markers(result, cases.wrong_side, WRONG_SIDE_MARKER, setting)
        axis = {"range": bounds, "nticks": 4}
        x_style = {"zeroline": False, "tickangle": 0, "title": {"text": title, "standoff": 2, "font": {"size": 11}}}
        grid.add_to_panel(suffix, [make_diagonal(bounds), correct, wrong], axis | x_style, axis)

    top = 8
    if sample_size < len(first):
        line_length = estimate_max_length(panel_length * min(columns, len(results)) - HORIZONTAL_MARGINS / 2, 11)
        annotation = theme.make_corner_annotation(_describe_sampling(first, sample_size), line_length)
        grid.layout["annotations"] = [annotation]
        top += LINE_HEIGHT * count_lines(annotation["text"])
    study = comparison.study
    caption_lines = [f"Scores{theme.format_class_suffix(study, first.outputs)}"] if len(study.classes) > 2 else []

    def locate_cases(x_axis: str) -> Iterator[CasePoints]:
        """Yield the coordinates of all cases, plotted or not, in the panel of `x_axis`, for region selection."""
        for chunk in iterate_with_unsampled(list(results.values())[grid.get_panel_index(x_axis)]):
            yield CasePoints(chunk.selection.ids, chunk.parts.score, chunk.parts.prediction)

    return attach_case_locator(grid.make_figure(34, 12, top, caption_lines), locate_cases)


def _make_fit_markers(result: Explanation, row_indices: np.ndarray, marker: Spec, setting: dict[str, str]) -> Spec:
    """Return markers at (score, surrogate prediction), whose clicks also apply the URL keys in `setting`."""
    x, y = result.parts.score[row_indices], result.parts.prediction[row_indices]
    links = make_case_links(result.selection.ids[row_indices], setting)
    return make_scatter(x, y, format_row_names(result, row_indices), marker=marker, **links)


def _describe_sampling(result: Explanation, sample_size: int) -> str:
    """Return the annotation that says which cases of `result` are plotted, given a sample of `sample_size`."""
    sentence = f"Drawn: a seeded {sample_size:,} of {len(result):,} cases, and each setting's {WORST_CASE_COUNT} worst"
    return f"{sentence}." if result.study.threshold is None else f"{sentence} and all on the wrong side."
