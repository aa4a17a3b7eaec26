"""Figures of one land: its scan with the crosscut and grooves, its profile and its signature."""

import numpy as np
from plotly.graph_objects import Figure

from explainers.bullets.scans.gaps import find_gap_starts
from explainers.bullets.scans.signatures import Signature
from explainers.bullets.scans.x3p import Scan
from limewood.figures.bullets.shading import make_shaded_image
from limewood.figures.common import theme
from limewood.figures.common.theme import ACCENT_COLOUR, MUTED_COLOUR, REFERENCE_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_line

OVERLAY_COLOUR = "#ffd84d"  # For lines drawn over a scan.
LEFT_MARGIN = 58  # This and the following sizes are in pixels.
RIGHT_MARGIN = 12
TOP_MARGIN = 8
BOTTOM_MARGIN = 40
PANEL_GAP = 16
CURVE_HEIGHT = 150
COMPACT_CURVE_HEIGHT = 90
MIN_SCAN_HEIGHT = 110
MAX_SCAN_HEIGHT = 340
MAX_COMPACT_SCAN_HEIGHT = 230
CLICK_ROW_COUNT = 200
CLICK_COLUMN_COUNT = 500
TRANSPARENT_HEATMAP = {"type": "heatmap", "opacity": 0, "showscale": False}  # Receives clicks anywhere in its panel.


def make_stacked_layout(heights: list[float], titles: list[str], x_title: str, x_range: list[float]) -> Spec:
    """Return a layout of panels with these pixel `heights` and y `titles`, top to bottom, over one x axis."""
    total_height = sum(heights) + PANEL_GAP * (len(heights) - 1)
    layout: Spec = {
        "height": total_height + TOP_MARGIN + BOTTOM_MARGIN,
        "margin": theme.make_margin(LEFT_MARGIN, RIGHT_MARGIN, TOP_MARGIN, BOTTOM_MARGIN),
    }
    top = total_height
    for index, (height, title) in enumerate(zip(heights, titles)):
        suffix = str(index + 1) if index else ""
        domain = [max(top - height, 0) / total_height, top / total_height]
        layout[f"yaxis{suffix}"] = theme.make_axis(title, domain=domain, fixedrange=True, zeroline=False, nticks=5)
        layout["xaxis"] = theme.make_axis(x_title, anchor=f"y{suffix}", range=x_range, showgrid=False, zeroline=False)
        top -= height + PANEL_GAP
    return layout


def to_float32(values: np.ndarray) -> np.ndarray:
    """Return `values` in single precision, which is sufficient for plotting and halves the payload."""
    return values.astype(np.float32)


def plot_land(
    scan: Scan | None, signature: Signature | None, width: int = theme.REPORT_WIDTH, is_compact: bool = False
) -> Figure:
    """Plot a land's shaded scan, its profile and its signature.

    Parameters
    ----------
    scan : Scan or None
        A result of `read_scan`, or None to omit the image.
    signature : Signature or None
        A result of `signature`, or None to omit the profile and the signature.
    width : int, optional
        The width in pixels at which the figure will be displayed.
    is_compact : bool, default=False
        Whether to reduce the panels' heights.

    Returns
    -------
    Figure
        Stacked panels. In the dashboard, clicking the scan moves the crosscut, and clicking a curve moves a groove.

    Examples
    --------
    >>> import limewood as lw
    >>> scan = lw.read_scan(scan_directory / "Known" / "Land 1.x3p")
    >>> [trace.name for trace in lw.figures.plot_land(scan, lw.signature(scan)).data if trace.name]
    ['scan', 'profile', 'curve', 'signature']
    """
    max_x = scan.x[-1] if scan else signature.profile.x[-1] if signature else 1
    heights = []
    titles = []
    if scan:
        proportional_height = (width - LEFT_MARGIN - RIGHT_MARGIN) * scan.y[-1] / max_x
        max_height = MAX_COMPACT_SCAN_HEIGHT if is_compact else MAX_SCAN_HEIGHT
        heights.append(float(np.clip(proportional_height, MIN_SCAN_HEIGHT, max_height)))
        titles.append("from the base")
    if signature:
        heights += [COMPACT_CURVE_HEIGHT if is_compact or width < theme.NARROW_WIDTH else CURVE_HEIGHT] * 2
        titles += ["profile", "signature"]
    layout = make_stacked_layout(heights, titles, "across the land (all in µm)", [0, max_x])
    traces = []
    if scan:
        layout["images"] = [make_shaded_image(scan.heights, scan.x_step, 0, scan.y[-1], scan.y[-1])]
        layout["yaxis"] |= {"range": [0, scan.y[-1]], "showgrid": False}
        traces.append(_make_crosscut_click_target(scan))
    if signature:
        profile_panel = 2 if scan else 1
        axes = f"y{profile_panel}".removesuffix("1"), f"y{profile_panel + 1}"
        traces += _make_curve_traces(signature, *axes)
        traces.append(_make_groove_click_target(signature.profile.heights, max_x, axes[0]))
        traces.append(_make_groove_click_target(signature.values, max_x, axes[1]))
        layout["shapes"] = _make_marker_lines(signature, has_scan=scan is not None)
    return theme.make_figure(traces, **layout)


def _make_crosscut_click_target(scan: Scan) -> Spec:
    """Return a transparent heatmap over `scan`, whose clicks report a y coordinate in µm for the crosscut."""
    return TRANSPARENT_HEATMAP | {
        "name": "scan",
        "x": [0, scan.x[-1]],
        "y": np.linspace(0, scan.y[-1], CLICK_ROW_COUNT).round().tolist(),
        "z": [[0]] * CLICK_ROW_COUNT,
        "hovertemplate": "%{y} µm from the base<extra></extra>",
        "meta": {"input": "crosscut"},
    }


def _make_groove_click_target(heights: np.ndarray, max_x: float, axis: str) -> Spec:
    """Return a transparent heatmap over the curve `heights` on the y axis `axis`, whose clicks set a groove."""
    return TRANSPARENT_HEATMAP | {
        "x": np.linspace(0, max_x, CLICK_COLUMN_COUNT).round().tolist(),
        "y": theme.make_padded_range(heights),
        "z": [[0] * CLICK_COLUMN_COUNT],
        "yaxis": axis,
        "hovertemplate": "%{x} µm across<extra></extra>",
        "meta": {"input": "groove"},
    }


def _make_curve_traces(signature: Signature, profile_axis: str, signature_axis: str) -> list[Spec]:
    """Return lines for the profile, its fitted curve and the signature, on y axes with ids such as "y2"."""
    resampled = signature.resample_keeping_gaps(signature.spacing)
    profile_points = _break_at_gaps(signature.profile.x, signature.profile.heights)
    curve_points = to_float32(resampled.x), to_float32(resampled.curve)
    signature_points = _break_at_gaps(signature.x, signature.values)
    return [
        make_line(*profile_points, REFERENCE_COLOUR, 2.5, yaxis=profile_axis, name="profile"),
        make_line(*curve_points, TEXT_COLOUR, 1, "dot", yaxis=profile_axis, name="curve"),
        make_line(*signature_points, ACCENT_COLOUR, 1.6, yaxis=signature_axis, name="signature"),
    ]


def _break_at_gaps(x: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Insert a NaN height into each gap, so that Plotly draws no line across it."""
    starts = find_gap_starts(x)
    return to_float32(np.insert(x, starts + 1, x[starts])), to_float32(np.insert(heights, starts + 1, np.nan))


def _make_marker_lines(signature: Signature, has_scan: bool) -> list[Spec]:
    """Return the shapes that mark the grooves of `signature` and, if `has_scan`, its crosscut."""
    lines = []
    for groove in signature.grooves:
        lines.append(theme.make_reference_line(groove, colour=MUTED_COLOUR, dash="dash") | {"yref": "paper"})
        if has_scan:
            lines.append(theme.make_reference_line(groove, colour=OVERLAY_COLOUR, dash="dash", width=2))
    if has_scan:
        lines.append(theme.make_reference_line(signature.crosscut, "y", colour=OVERLAY_COLOUR, dash="solid", width=2))
    return lines
