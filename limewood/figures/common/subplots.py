"""Grids of subplots, which are called panels."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from plotly.graph_objects import Figure

from limewood.figures.common import theme
from limewood.figures.common.theme import PHONE_WIDTH, REPORT_WIDTH, Spec

GUTTER_FRACTION = 0.09  # The gap between columns, as a fraction of a column's width.
HORIZONTAL_MARGINS = 50  # The left plus the right margin, in pixels.
SINGLE_PANEL_MARGINS = 200  # Pixels for a labelled y axis and a colour bar.
ROTATED_LABEL_HEIGHT = 66  # Extra pixels under a row of panels with rotated tick labels.


def compute_panel_width(width: int | None, panel_count: int, column_count: int) -> float:
    """Return the width in pixels of one of `panel_count` panels, in a figure of `width` pixels.

    If `width` is None, it is the narrowest width at which `column_count` columns are used.
    """
    if width is None:
        width = REPORT_WIDTH if column_count > 2 else PHONE_WIDTH
    return (width - HORIZONTAL_MARGINS) / min(column_count, panel_count) * (1 - GUTTER_FRACTION)


def compute_single_panel_width(width: int | None) -> float:
    """Return the x axis length in pixels between a y axis and a colour bar, in a figure of `width` pixels."""
    return max((width or PHONE_WIDTH) - SINGLE_PANEL_MARGINS, 2 * HORIZONTAL_MARGINS)


class SubplotGrid:
    """The layout of `panel_count` panels of `panel_height` pixels, filled row by row.

    Each row has `row_gap` pixels for labels under it, and more if it contains one of the `rotated_panels` (indices).
    Plotly identifies a panel by the suffix of its axis names, which `suffixes` lists: "", "2", "3", and so on.
    """

    def __init__(
        self, panel_count: int, column_count: int, panel_height: int, row_gap: int, rotated_panels: Collection[int] = ()
    ) -> None:
        column_count = min(column_count, panel_count)
        rotated_rows = {panel // column_count for panel in rotated_panels}
        rows = range((panel_count - 1) // column_count + 1)
        gaps = [row_gap + ROTATED_LABEL_HEIGHT if row in rotated_rows else row_gap for row in rows]
        gutter = GUTTER_FRACTION / column_count
        column_step = (1 + gutter) / column_count

        self.height = len(rows) * panel_height + sum(gaps[:-1])  # Without the margins.
        self.bottom_margin = gaps[-1]
        self.suffixes = ["", *map(str, range(2, panel_count + 1))]
        self.traces: list[Spec] = []
        self.layout: Spec = {}
        for panel, suffix in enumerate(self.suffixes):
            row, column = divmod(panel, column_count)
            left = column * column_step
            top = 1 - (row * panel_height + sum(gaps[:row])) / self.height
            x_domain = [left, min(left + column_step - gutter, 1)]
            y_domain = [max(top - panel_height / self.height, 0), top]
            self.layout[f"xaxis{suffix}"] = {"anchor": f"y{suffix}", "domain": x_domain, "automargin": False}
            self.layout[f"yaxis{suffix}"] = {"anchor": f"x{suffix}", "domain": y_domain, "showticklabels": column == 0}

    def add_to_panel(
        self, suffix: str, traces: Iterable[Spec], xaxis: Spec | None = None, yaxis: Spec | None = None
    ) -> None:
        """Add `traces` to the panel `suffix`, and merge the properties `xaxis` and `yaxis` into its axes."""
        self.traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in traces]
        self.layout[f"xaxis{suffix}"] |= xaxis or {}
        self.layout[f"yaxis{suffix}"] |= yaxis or {}

    def get_panel_index(self, x_axis: str) -> int:
        """Return the index of the panel whose x axis has the Plotly id `x_axis`, such as "x2"."""
        return self.suffixes.index(x_axis.removeprefix("x"))

    def make_figure(self, left: int, right: int, top: int, caption_lines: Sequence[str] = (), **layout: Any) -> Figure:
        """Return the figure, with margins in pixels and any `caption_lines` at the bottom. `layout` has priority."""
        bottom = self.bottom_margin
        if caption_lines:
            layout["title"] = theme.make_caption(*caption_lines)
            bottom += theme.get_caption_height(layout["title"])
        layout = self.layout | {"margin": theme.make_margin(left, right, top, bottom)} | layout
        return theme.make_figure(self.traces, top + self.height + bottom, **layout)
