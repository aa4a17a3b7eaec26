"""Heatmaps of the feature that LIME selects for each case, across settings or seeds."""

from collections.abc import Container, Mapping

import numpy as np
from plotly.graph_objects import Figure

from explainers.lab.case_summaries import RankedFeatures, get_features_at_rank
from explainers.lab.comparison import SeedComparison
from explainers.methods.results import Explanation
from limewood.figures.common import theme
from limewood.figures.common.text import escape_html, format_feature_titles, format_single_line
from limewood.figures.common.theme import GROUP_COLOURS, Spec
from limewood.figures.common.traces import format_row_names, make_case_links, make_hover, make_scatter
from limewood.figures.lab.settings_axis import make_settings_axis

MAX_CASE_COUNT = 500
OTHER_COLOUR_INDEX = len(GROUP_COLOURS) - 1  # Shared by all features without a separate colour.
LEGEND_ENTRY_WIDTH = 220  # Pixels.
LEGEND_LINE_HEIGHT = 20  # Pixels.


def feature_map(
    results: Mapping[str, Explanation], rank: int = 1, width: int | None = None, suspects: Container[str] = ()
) -> Figure:
    """Plot which feature has a given rank in each case's explanation, under several settings.

    Rows are settings, and columns are up to 500 cases by ascending score. In the dashboard, a click opens the case with
    the row's settings, which the heatmap stores in `meta["rows"]`.

    Parameters
    ----------
    results : mapping of str to Explanation
        Explanations of the same cases, by row label, such as the `results` of `compare_settings`.
    rank : int, default=1
        The rank by absolute weight; 1 is the largest.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.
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
    >>> results = {f"{bins} bins": ex.explain_lime(study, settings=ex.LimeSettings(bins=bins)) for bins in (2, 4)}
    >>> figures.feature_map(results).layout.yaxis.ticktext
    ('2 bins', '4 bins')
    """
    first = next(iter(results.values()))
    study = first.study
    ranked = get_features_at_rank(list(results.values()), rank, MAX_CASE_COUNT)
    coloured_features = _select_coloured_features(ranked, len(study.schema))
    heatmap = _make_heatmap(first, ranked, coloured_features)
    heatmap["meta"]["rows"] = [result.settings.to_text() if result.settings else {} for result in results.values()]
    legend = _make_legend_traces(format_feature_titles(study, study.features, suspects), ranked, coloured_features)

    caption_lines = ["cases, by rising score"]
    if len(ranked.case_indices) < len(first):
        caption_lines[0] += f" (a seeded {len(ranked.case_indices)})"
    if len(study.classes) > 2:
        caption_lines.append(f"Features{theme.format_class_suffix(study, first.outputs)}")
    caption = theme.make_caption(*caption_lines) | theme.RIGHT_ALIGNED
    yaxis, rows_height = make_settings_axis(results, width)
    entries_per_line = max(int(0.7 * (width or theme.REPORT_WIDTH)) // LEGEND_ENTRY_WIDTH, 1)
    top = 14 + LEGEND_LINE_HEIGHT * int(np.ceil(len(legend) / entries_per_line))
    bottom = 4 + theme.get_caption_height(caption)
    return theme.make_figure(
        [heatmap, *legend],
        top + rows_height + bottom,
        showlegend=True,
        legend={"x": 1, "xanchor": "right", "maxheight": 1000},
        title=caption,
        margin=theme.make_margin(top=top, bottom=bottom),
        xaxis={"visible": False, "range": [-0.5, len(ranked.case_indices) - 0.5]},
        yaxis=yaxis,
    )


def _select_coloured_features(ranked: RankedFeatures, feature_count: int) -> list[int]:
    """Return the indices of the features that get a separate colour: the most frequent ones in `ranked`.

    If there are enough colours for all features, they are in schema order, so that every figure uses the same colours.
    """
    if feature_count <= OTHER_COLOUR_INDEX:
        return list(range(feature_count))
    return ranked.by_frequency[:OTHER_COLOUR_INDEX]


def _make_heatmap(first: Explanation, ranked: RankedFeatures, coloured_features: list[int]) -> Spec:
    """Return the heatmap of `ranked`, in colour indices. The explanation `first` supplies the case ids and titles."""
    colours = np.full(ranked.features.shape, OTHER_COLOUR_INDEX)
    for colour, j in enumerate(coloured_features):
        colours[ranked.features == j] = colour
    titles = {j: escape_html(feature.title) for j, feature in enumerate(first.study.schema)}
    cases = format_row_names(first, ranked.case_indices)
    hover = [[f"{case}<br>{titles.get(j, 'none')}" for case, j in zip(cases, row)] for row in ranked.features.tolist()]
    ids = first.selection.ids[ranked.case_indices].tolist()
    step_count = len(GROUP_COLOURS)
    scale = [[(index + edge) / step_count, colour] for index, colour in enumerate(GROUP_COLOURS) for edge in (0, 1)]
    colouring = {"zmin": -0.5, "zmax": step_count - 0.5, "colorscale": scale, "showscale": False}
    interactions = make_hover(hover) | make_case_links([ids] * len(colours))
    return {"type": "heatmap", "z": colours, "ygap": 2, **colouring, **interactions}


def _make_legend_traces(titles: list[str], ranked: RankedFeatures, coloured_features: list[int]) -> list[Spec]:
    """Return an empty trace for each colour in use, with its fraction of the cells, since a heatmap has no legend."""
    entries = [(colour, titles[j], ranked.compute_fraction([j])) for colour, j in enumerate(coloured_features)]
    others = [j for j in range(-1, len(titles)) if j not in coloured_features]
    entries.append((OTHER_COLOUR_INDEX, "others", ranked.compute_fraction(others)))
    traces = []
    for colour, title, fraction in entries:
        if fraction > 0:
            marker = {"color": GROUP_COLOURS[colour], "symbol": "square", "size": 11}
            name = f"{format_single_line(title, 24)} ({fraction:.0%})"
            traces.append(make_scatter([None], [None], name=name, marker=marker))
    return traces


def seed_map(repeats: SeedComparison, rank: int = 1, width: int | None = None, suspects: Container[str] = ()) -> Figure:
    """Plot the `feature_map` of one LIME setting under several seeds.

    Parameters
    ----------
    repeats : SeedComparison
        The result of `across_seeds`.
    rank : int, default=1
        The rank by absolute weight; 1 is the largest.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign, such as the result of `suspect_features`.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> repeats = ex.across_seeds(ex.load_study("iris"), cases=["5"], seeds=2)
    >>> len(figures.seed_map(repeats).layout.yaxis.ticktext)  # Two seeds for each of two sampling schemes.
    4
    """
    by_name: dict[str, Explanation] = {}
    for draws, results in repeats.results.items():
        by_name |= {f"{draws}, seed {seed}": result for seed, result in enumerate(results)}
    return feature_map(by_name, rank, width, suspects)
