"""A small decision tree, plotted as an indented outline."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from plotly.graph_objects import Figure

from explainers.core.formatting import format_number
from explainers.methods.lime.tree_rules import RuleNode, RuleTree
from explainers.narratives.formatting import find_condition_feature
from explainers.studies.study import Study
from limewood.figures.common import text, theme
from limewood.figures.common.bar_layout import make_top_down_range
from limewood.figures.common.theme import ACCENT_COLOUR, HIDDEN_AXIS, LINE_COLOUR, MUTED_COLOUR, TEXT_COLOUR, Spec
from limewood.figures.common.traces import make_line, make_scatter, make_text

INDENT_FRACTION = 0.035  # The indent per level, as a fraction of the width.
ROW_HEIGHT = 22  # Pixels.
SCORE_COLUMN_WIDTH = 85  # Pixels for the scores on the right, including the margins.
DEFAULT_WIDTH = 380
SUFFIX_LENGTH = 14  # Truncation keeps this many characters at the end of a condition.


@dataclass(frozen=True)
class OutlineEntry:
    """A tree node and its `row` in the outline. `is_on_path` is true if the explained case passes through it."""

    node: RuleNode
    depth: int
    row: int
    parent_row: int
    is_on_path: bool


def rules_figure(
    rules: RuleTree,
    heading: str = "",
    suspects: Container[str] = (),
    study: Study | None = None,
    width: int | None = None,
) -> Figure:
    """Plot a surrogate tree as an outline, in which each row has a node's condition and its mean score.

    The path of the explained case, if there is one, is highlighted.

    Parameters
    ----------
    rules : RuleTree
        The `rules` of `tree_surrogate`, or the `rules()` of `look_inside`.
    heading : str, default=""
        The heading of the column of scores.
    suspects : container of str, default=()
        Names of the features to mark with a warning sign. It needs `study`.
    study : Study, optional
        The study whose features the conditions refer to.
    width : int, optional
        The figure's width in pixels, which determines how labels are shortened and wrapped.

    Returns
    -------
    plotly.graph_objects.Figure

    Examples
    --------
    >>> import explainers as ex
    >>> from limewood import figures
    >>> rules = ex.tree_surrogate(ex.load_study("iris"), depth=1).rules
    >>> len(figures.rules_figure(rules).data[-1].text)  # The root and two leaves.
    3
    """
    entries = _make_entries(rules)
    conditions = [entry.node.condition or "All samples" for entry in entries]
    if study is not None:
        names = [find_condition_feature(study.schema, condition) for condition in conditions]
        conditions = [text.flag_if_suspect(condition, name, suspects) for condition, name in zip(conditions, names)]
    traces = [
        _make_connectors([entry for entry in entries[1:] if not entry.is_on_path], LINE_COLOUR, 1.2),
        _make_connectors([entry for entry in entries[1:] if entry.is_on_path], ACCENT_COLOUR, 2.5),
        _make_node_trace(entries, conditions, width or DEFAULT_WIDTH),
        _make_score_trace(entries),
    ]
    row_count = len(entries)
    y_range = make_top_down_range(row_count)
    annotations = []
    if heading:
        row_count += 1
        y_range[1] -= 1
        label = text.format_single_line(heading, theme.TITLE_LINE_LENGTH)
        annotations.append({"x": 1, "y": -1, "xanchor": "right", "text": label, "font": {"color": MUTED_COLOUR}})
    axes = {"xaxis": {"range": [-0.02, 1], **HIDDEN_AXIS}, "yaxis": {"range": y_range, **HIDDEN_AXIS}}
    return theme.make_figure(traces, 16 + ROW_HEIGHT * row_count, annotations=annotations, **axes)


def _iterate_depth_first(rules: RuleTree, index: int = 0, depth: int = 0) -> Iterator[tuple[int, int]]:
    """Yield (node index, depth) for the subtree of the node at `index`, in pre-order."""
    yield index, depth
    for child, node in enumerate(rules.nodes):
        if node.parent == index:
            yield from _iterate_depth_first(rules, child, depth + 1)


def _make_entries(rules: RuleTree) -> list[OutlineEntry]:
    """Return an entry for each node of `rules`, in pre-order."""
    entries = []
    row_by_node = {-1: 0}
    for row, (index, depth) in enumerate(_iterate_depth_first(rules)):
        node = rules.nodes[index]
        row_by_node[index] = row
        entries.append(OutlineEntry(node, depth, row, row_by_node[node.parent], index in rules.path))
    return entries


def _make_connectors(entries: list[OutlineEntry], colour: str, width: float) -> Spec:
    """Return a trace with an L-shaped line from the parent of each of `entries` to that entry."""
    x: list[float | None] = []
    y: list[float | None] = []
    for entry in entries:
        parent_x = (entry.depth - 1) * INDENT_FRACTION
        x += [parent_x, parent_x, entry.depth * INDENT_FRACTION, None]
        y += [entry.parent_row, entry.row, entry.row, None]
    return make_line(x, y, colour, width)


def _format_label(entry: OutlineEntry, condition: str, width: int) -> str:
    """Return the escaped label of `entry`. A long `condition` is truncated in the middle, to keep its threshold."""
    label_width = width * (1 - entry.depth * INDENT_FRACTION) - SCORE_COLUMN_WIDTH
    max_length = max(text.estimate_max_length(label_width), 2 * SUFFIX_LENGTH)
    if len(condition) > max_length:
        condition = text.truncate_text(condition, max_length - SUFFIX_LENGTH) + condition[-SUFFIX_LENGTH:]
    label = f" {text.escape_html(condition)}"
    return f"<b>{label}</b>" if entry.is_on_path else label


def _make_node_trace(entries: list[OutlineEntry], conditions: list[str], width: int) -> Spec:
    marker = {
        "size": 7,
        "color": [ACCENT_COLOUR if entry.is_on_path else MUTED_COLOUR for entry in entries],
        "symbol": ["square" if entry.node.is_leaf else "circle" for entry in entries],
    }
    x, y = [entry.depth * INDENT_FRACTION for entry in entries], [entry.row for entry in entries]
    names = map(text.escape_html, conditions)
    hover = [f"{name}<br>{entry.node.weight_fraction:.1%} of the weight" for name, entry in zip(names, entries)]
    labels = [_format_label(entry, condition, width) for entry, condition in zip(entries, conditions)]
    return make_scatter(x, y, hover, mode="markers+text", text=labels, textposition="middle right", marker=marker)


def _make_score_trace(entries: list[OutlineEntry]) -> Spec:
    """Return the right-aligned column of the nodes' mean scores, with those of leaves in bold."""
    nodes = [entry.node for entry in entries]
    scores = [format_number(node.value, 2) for node in nodes]
    texts = [f"<b>{score}</b>" if node.is_leaf else score for node, score in zip(nodes, scores)]
    font = {"color": [TEXT_COLOUR if node.is_leaf else MUTED_COLOUR for node in nodes]}
    y = [entry.row for entry in entries]
    return make_text([1] * len(entries), y, texts, "middle left", name="values", textfont=font)
