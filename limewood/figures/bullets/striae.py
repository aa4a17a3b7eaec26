"""The figure of two aligned lands: their scans as in a comparison microscope, and their signatures and striae."""

from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Figure

from explainers.bullets.scans import cmps
from explainers.bullets.scans.features import LandComparison, PairMeasurements
from explainers.bullets.scans.signatures import Signature
from explainers.bullets.scans.x3p import Scan
from limewood.figures.bullets.scans import LEFT_MARGIN, OVERLAY_COLOUR, RIGHT_MARGIN, make_stacked_layout, to_float32
from limewood.figures.bullets.shading import make_shaded_image
from limewood.figures.common import theme
from limewood.figures.common.text import format_single_line
from limewood.figures.common.theme import NEGATIVE_COLOUR, POSITIVE_COLOUR, REFERENCE_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_line

SECOND_COLOUR = theme.GROUP_COLOURS[0]  # For the second signature.
STRIP_HEIGHT = 260  # µm of each scan that the microscope view shows
SIGNATURES_HEIGHT = 190
LEGEND_ROW_HEIGHT = 22
MIN_SINGLE_ROW_LEGEND_WIDTH = 560  # pixels
X_TITLE = "along the aligned signatures (µm)"
MAX_NAME_LENGTH = 36


def plot_striae(
    comparison: LandComparison,
    scans: Sequence[Scan] = (),
    names: Sequence[str] = (),
    feature: str = "",
    width: int = theme.REPORT_WIDTH,
    output: int = 1,
) -> Figure:
    """Plot two aligned signatures, and mark their striae or what one feature measures.

    Parameters
    ----------
    comparison : LandComparison
        A result of `compare_lands`.
    scans : sequence of Scan, optional
        The two scans, which add a comparison-microscope view above the signatures.
    names : sequence of str, optional
        The labels of the two lands; by default the names of their signatures.
    feature : str, optional
        The name of the feature to illustrate, or "cmps". By default all striae are marked.
    width : int, optional
        The width in pixels at which the figure will be displayed.
    output : {0, 1}, default=1
        The index of the explained class. For 1, the match, matching striae have the colour of a positive weight.

    Returns
    -------
    Figure
        The signatures on their common axis, in µm.

    Examples
    --------
    >>> import limewood as lw
    >>> scans = [lw.read_scan(scan_directory / "Known" / f"Land {number}.x3p") for number in (1, 2)]
    >>> [trace.name for trace in lw.figures.plot_striae(lw.compare_lands(*scans), feature="ccf").data]
    ['overlap', 'Land 1.x3p', 'Land 2.x3p']
    """
    measurements = comparison.measurements
    names = names or (comparison.first.name, comparison.second.name)
    x_range = get_x_range(measurements)
    heights: list[float] = [SIGNATURES_HEIGHT]
    titles = ["signature (µm)"]
    if scans:
        heights.insert(0, max((width - LEFT_MARGIN - RIGHT_MARGIN) * 2 * STRIP_HEIGHT / x_range[1], 100))
        titles.insert(0, "")
    layout = make_stacked_layout(heights, titles, X_TITLE, x_range)
    axis = "y2" if scans else "y"
    y_range = get_y_range(measurements)
    layout[axis.replace("y", "yaxis")] |= {"range": y_range}
    traces = [*_make_feature_traces(comparison, feature, y_range, output), *make_signature_traces(measurements, names)]
    traces = [trace | {"yaxis": axis} for trace in traces]
    if scans:
        layout |= _make_microscope_layout(comparison, scans, names)
        layout["yaxis"] |= {"range": [-STRIP_HEIGHT, STRIP_HEIGHT], "visible": False}
        traces.append(make_line(x_range, [0, 0], OVERLAY_COLOUR, 1.5, showlegend=False))
    return theme.make_figure(traces, **_add_legend(layout, 1 if width > MIN_SINGLE_ROW_LEGEND_WIDTH else 2))


def _add_legend(layout: Spec, row_count: int) -> Spec:
    """Return a copy of `layout` whose top margin and height are enlarged for a legend of `row_count` rows."""
    legend_height = LEGEND_ROW_HEIGHT * row_count
    margin = layout["margin"] | {"t": layout["margin"]["t"] + legend_height}
    return layout | {"showlegend": True, "margin": margin, "height": layout["height"] + legend_height}


def get_x_range(measurements: PairMeasurements) -> list[float]:
    """Return the x range, in µm, that spans both aligned signatures."""
    return [0, measurements.alignment.length * measurements.spacing]


def get_y_range(measurements: PairMeasurements) -> list[float]:
    """Return the padded range, in µm, of the heights of both signatures."""
    return theme.make_padded_range(np.concatenate([measurements.alignment.first, measurements.alignment.second]))


def make_signature_traces(measurements: PairMeasurements, names: Sequence[str]) -> list[Spec]:
    alignment = measurements.alignment
    signatures = (
        (alignment.first, alignment.first_start, TEXT_COLOUR),
        (alignment.second, alignment.second_start, SECOND_COLOUR),
    )
    return [
        _make_curve(values, start, measurements, colour, name=format_single_line(name, MAX_NAME_LENGTH))
        for (values, start, colour), name in zip(signatures, names)
    ]


def _make_curve(
    values: np.ndarray, start: int, measurements: PairMeasurements, colour: str, dash: str = "solid", **options: object
) -> Spec:
    """Return a line of `values` that begins at the sample index `start` of the alignment, with x in µm."""
    x = (start + np.arange(len(values))) * measurements.spacing
    return make_line(to_float32(x), to_float32(values), colour, 1.6, dash, **options)


def _make_microscope_layout(comparison: LandComparison, scans: Sequence[Scan], names: Sequence[str]) -> Spec:
    """Return the images of both `scans`, which meet at their crosscuts; the second is flipped below the first."""
    alignment, spacing = comparison.measurements.alignment, comparison.measurements.spacing
    upper = _extract_strip(scans[0], comparison.first)
    lower = _extract_strip(scans[1], comparison.second)[::-1]
    upper_height = len(upper) * scans[0].y_step
    images = [
        make_shaded_image(upper, spacing, alignment.first_start * spacing, upper_height, upper_height),
        make_shaded_image(lower, spacing, alignment.second_start * spacing, 0, len(lower) * scans[1].y_step),
    ]
    style = {"xref": "paper", "x": 0, "xanchor": "left", "bgcolor": "rgba(255,255,255,0.85)", "font": {"size": 11}}
    labels = [
        style | {"y": STRIP_HEIGHT, "yanchor": "top", "text": format_single_line(names[0], MAX_NAME_LENGTH)},
        style | {"y": -STRIP_HEIGHT, "yanchor": "bottom", "text": format_single_line(names[1], MAX_NAME_LENGTH)},
    ]
    return {"images": images, "annotations": labels}


def _extract_strip(scan: Scan, signature: Signature) -> np.ndarray:
    """Return the heights above the crosscut, with one column per sample of `signature` to stay aligned across gaps."""
    bottom, top = scan.find_row_index(signature.crosscut), scan.find_row_index(signature.crosscut + STRIP_HEIGHT)
    return np.array([np.interp(signature.x, scan.x, row) for row in scan.heights[bottom : top + 1]])


def make_bands(starts: np.ndarray, ends: np.ndarray, y_range: list[float], colour: str, name: str) -> Spec:
    """Return one trace that shades each x interval from `starts` to `ends` over the full `y_range`."""
    low, high = y_range
    x = [edge for start, end in zip(starts.tolist(), ends.tolist()) for edge in (start, start, end, end, start, None)]
    y = [low, high, high, low, low, None] * len(starts)
    return make_line(x, y, colour, 0, fill="toself", fillcolor=colour, opacity=0.22, name=name)


def _make_feature_traces(comparison: LandComparison, feature: str, y_range: list[float], output: int) -> list[Spec]:
    """Return the traces that illustrate what `feature` measures; for any other name, the bands of all striae."""
    measurements = comparison.measurements
    alignment, striae, spacing = measurements.alignment, measurements.striae, measurements.spacing
    overlap = alignment.overlap

    def make_striae_bands(is_matching: bool, is_longest_run: bool = False) -> Spec:
        selection = list(striae.find_longest_run(is_matching)) if is_longest_run else striae.match_mask == is_matching
        starts, ends = ((edges[selection] - 1) * spacing for edges in (striae.starts, striae.ends))
        colour = POSITIVE_COLOUR if is_matching == bool(output) else NEGATIVE_COLOUR
        return make_bands(starts, ends, y_range, colour, "matching striae" if is_matching else "non-matching striae")

    match feature:
        case "ccf":
            start, end = np.array([[overlap.start], [overlap.stop]]) * spacing
            return [make_bands(start, end, y_range, REFERENCE_COLOUR, "overlap")]
        case "rough_cor":
            waviness = measurements.fit_waviness()
            return [_make_curve(waviness, overlap.start, measurements, POSITIVE_COLOUR, "dot", name="common waviness")]
        case "D":
            first, second = alignment.get_overlapping_values()
            x = to_float32(np.array(overlap) * spacing)
            outline = np.concatenate([x, x[::-1]]), to_float32(np.concatenate([first, second[::-1]]))
            return [make_line(*outline, REFERENCE_COLOUR, 0, fill="toself", fillcolor=REFERENCE_COLOUR, name="gap")]
        case "sd_D":
            return [
                _make_deviation_lines(alignment.first, measurements, TEXT_COLOUR),
                _make_deviation_lines(alignment.second, measurements, SECOND_COLOUR),
            ]
        case "matches" | "mismatches":
            return [make_striae_bands(feature == "matches")]
        case "cms" | "non_cms":
            return [make_striae_bands(feature == "cms", is_longest_run=True)]
        case "sum_peaks":
            return [_make_height_stems(measurements, output)]
        case "cmps":
            length = cmps.SEGMENT_LENGTH * cmps.SPACING
            starts = np.flatnonzero(comparison.cmps.congruent_mask) * length + alignment.first_start * spacing
            return [make_bands(starts + 2, starts + length - 2, y_range, theme.MUTED_COLOUR, "segments that agree")]
    return [make_striae_bands(True), make_striae_bands(False)]


def _make_deviation_lines(values: np.ndarray, measurements: PairMeasurements, colour: str) -> Spec:
    """Return two horizontal lines, one standard deviation above and below the mean of `values`."""
    high = values.mean() + values.std(ddof=1)
    low = values.mean() - values.std(ddof=1)
    x_range = get_x_range(measurements)
    return make_line([*x_range, None, *x_range], [high, high, None, low, low], colour, 1, "dot", showlegend=False)


def _make_height_stems(measurements: PairMeasurements, output: int) -> Spec:
    """Return a vertical line from 0 to the height of each matching stria."""
    striae = measurements.striae
    centres = ((striae.starts + striae.ends) / 2 - 1)[striae.match_mask] * measurements.spacing
    x = [value for centre in centres.tolist() for value in (centre, centre, None)]
    y = [value for height in striae.heights[striae.match_mask].tolist() for value in (0, height, None)]
    return make_line(x, y, POSITIVE_COLOUR if output else NEGATIVE_COLOUR, 4, name="heights that count")
