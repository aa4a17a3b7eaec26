"""A y axis with one row per LIME setting, which wraps the settings' long names."""

from collections.abc import Iterable

from limewood.figures.common.bar_layout import make_tick_axis, make_top_down_range
from limewood.figures.common.text import LINE_HEIGHT, count_lines, estimate_max_length, wrap_text
from limewood.figures.common.theme import REPORT_WIDTH, Spec

MAX_LABEL_WIDTH_FRACTION = 0.42  # Of the figure's width.


def make_settings_axis(names: Iterable[str], width: int | None) -> tuple[Spec, int]:
    """Return the axis for the setting `names` in a figure of `width` pixels, and its height in pixels."""
    line_length = estimate_max_length(MAX_LABEL_WIDTH_FRACTION * (width or REPORT_WIDTH))
    ticks = [wrap_text(name, line_length, 3) for name in names]
    row_height = 4 + (LINE_HEIGHT + 1) * max(map(count_lines, ticks))
    return make_tick_axis(ticks, range=make_top_down_range(len(ticks))), row_height * len(ticks)
