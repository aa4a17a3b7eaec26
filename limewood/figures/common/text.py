"""Escape, truncate and wrap text for Plotly, which interprets HTML tags in labels."""

import html
import textwrap
from collections.abc import Container, Iterable

from explainers.methods.results import Explanation
from explainers.studies.study import Study

FONT_SIZE = 12
LINE_HEIGHT = 15  # Pixels.
CHARACTER_WIDTH_FACTOR = 0.6  # The mean character width, as a fraction of the font size.


def escape_html(value: object) -> str:
    return html.escape(str(value), quote=False)


def truncate_text(text: str, max_length: int) -> str:
    """Return `text`, shortened with an ellipsis to at most `max_length` characters. The result is not escaped."""
    if len(text) <= max_length:
        return text
    return text[: max_length - 1].rstrip() + "…"


def format_single_line(text: str, max_length: int) -> str:
    """Return `text` with its whitespace collapsed, truncated to `max_length` characters, and escaped."""
    return escape_html(truncate_text(" ".join(text.split()), max_length))


def wrap_text(text: str, line_length: int, max_line_count: int = 2) -> str:
    """Return `text` escaped and wrapped to `line_length` characters, and truncated after `max_line_count` lines."""
    lines = textwrap.wrap(text, line_length) or [""]
    if len(lines) > max_line_count:
        overflow = " ".join(lines[max_line_count - 1 :])
        lines = [*lines[: max_line_count - 1], truncate_text(overflow, line_length)]
    return "<br>".join(map(escape_html, lines))


def count_lines(label: str) -> int:
    """Return the number of lines of `label`, which are separated by <br> tags."""
    return label.count("<br>") + 1


def estimate_max_length(width: float, font_size: float = FONT_SIZE) -> int:
    """Return the number of characters that fit in `width` pixels, but at least 4."""
    return max(int(width / (CHARACTER_WIDTH_FACTOR * font_size)), 4)


def apply_colour(label: str, colour: str) -> str:
    """Return the already escaped `label` in a span of the CSS `colour`."""
    return f"<span style='color:{colour}'>{label}</span>"


def flag_if_suspect(title: str, name: str | None, suspects: Container[str]) -> str:
    """Return `title`, prefixed with a warning sign if the feature `name` is in `suspects`."""
    return f"⚠ {title}" if name in suspects else title


def format_player_titles(result: Explanation, names: Iterable[str], suspects: Container[str] = ()) -> list[str]:
    """Return the unescaped titles of the players `names` of `result`, with suspects flagged.

    A player, as in Shapley values, is a feature or a group of features. A group is flagged if any of its features is in
    `suspects`.
    """
    suspects = result.groups.find_players_containing(suspects) if result.groups else suspects
    return [flag_if_suspect(result.players[name].title, name, suspects) for name in names]


def format_feature_titles(study: Study, names: Iterable[str], suspects: Container[str] = ()) -> list[str]:
    """Return the unescaped titles of the features `names`, with those in `suspects` flagged."""
    return [flag_if_suspect(study.schema[name].title, name, suspects) for name in names]
