"""General HTML components: templates, cards, links, tables, notes and narratives."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from htmltools import Tag, TagChild, tags
from jinja2 import StrictUndefined, Template

from explainers.core.formatting import format_number, join_with_and
from explainers.core.messages import render_message
from explainers.inspection.performance import Performance
from explainers.methods.lime.diagnostics import verdicts
from explainers.methods.results import Explanation
from explainers.narratives.cases import describe_lime_fit
from explainers.studies.study import Study

MAX_LISTED_SUSPECT_COUNT = 5
NARRATIVE_HEADINGS = {
    "score": "What the model said",
    "pushes": "What drove the score",
    "values": "How unusual the values are",
    "trust": "How far to trust this",
    "steadiness": "How steady it is",
    "others": "Among the other pairs",
    "caveats": "Take care",
}


@cache
def load_template(path: Path) -> Template:
    """Return the Jinja template at `path`. It escapes all values, and raises UndefinedError for an undefined name."""
    return Template(path.read_text(encoding="utf-8"), autoescape=True, undefined=StrictUndefined)


def go_to(text: TagChild, changes: Mapping[str, object], css_class: str = "link", **attributes: Any) -> Tag:
    """Return a button that navigates to another view of the dashboard by changing URL keys.

    Parameters
    ----------
    text : TagChild
        The button's content.
    changes : mapping of str to object
        The new value of each URL key, which is converted to a string.
    css_class : str, default="link"
        The button's CSS classes.
    **attributes
        Further HTML attributes.

    Returns
    -------
    htmltools.Tag
    """
    changes_json = json.dumps({key: str(value) for key, value in changes.items()})
    return tags.button(text, {"data-set": changes_json}, type="button", class_=css_class, **attributes)


def render_case_link(case: str, text: TagChild = None) -> Tag:
    """Return a link that opens the case with the id `case` on the Explain page. `text` defaults to that id."""
    return go_to(text or case, {"case": case, "page": "explain", "explain.view": "plots"})


def card(title: TagChild, *body: TagChild | dict, read: str = "", tools: TagChild = None, css_class: str = "") -> Tag:
    """Return a card: a section of a page with a header.

    Parameters
    ----------
    title : TagChild
        The heading.
    *body : TagChild or dict
        The content. A dict sets HTML attributes of the card.
    read : str, default=""
        A one-line hint on how to read the content.
    tools : TagChild, optional
        Controls that are shown in the header.
    css_class : str, default=""
        Further CSS classes.

    Returns
    -------
    htmltools.Tag
    """
    header = tags.header(tags.h2(title), tags.p(read, class_="card-caption") if read else None, tools)
    return tags.section(header, *body, class_=f"card {css_class}".strip())


def render_row(*items: TagChild | dict, css_class: str = "inline-row") -> Tag:
    """Return a div of `items`, which `css_class` lays out. A dict among them sets HTML attributes."""
    return tags.div(*items, class_=css_class)


def render_tile(title: TagChild, hint: TagChild, *body: TagChild, css_class: str | None = None) -> Tag:
    """Return a subsection of a card, with a `title` and a one-line `hint` on how to read its `body`."""
    return tags.div(tags.h3(title), tags.p(hint, class_="card-caption"), *body, class_=css_class)


def render_definitions(texts: Mapping[str, str]) -> list[Tag]:
    """Return a paragraph for each non-empty value of `texts`, introduced by its key in bold."""
    return [tags.p(tags.b(f"{name}. "), text) for name, text in texts.items() if text]


def render_lime_verdict(lime: Explanation) -> Tag:
    """Return a paragraph on the surrogate fit of the first case of `lime`, coloured by its verdict."""
    return tags.p(describe_lime_fit(lime), class_=f"verdict {verdicts(lime)[0]}")


def render_notes(texts: Iterable[str], css_class: str = "note") -> Tag | None:
    """Return `texts` as one paragraph, naming options by their dashboard labels; None if there is no text."""
    paragraph = " ".join(render_message(text, "dashboard") for text in texts)
    return tags.p(paragraph, class_=css_class) if paragraph else None


def render_metrics(**values: str) -> Tag:
    """Return a list of headline numbers, in which each keyword labels its formatted value."""
    return tags.dl([tags.div(tags.dt(name), tags.dd(value)) for name, value in values.items()], class_="metrics")


def format_metrics(performance: Performance, output: int | None = None) -> dict[str, str]:
    """Return `performance.summary(output)` as text, with accuracy, precision and recall as percentages."""
    texts = {}
    for name, value in performance.summary(output).items():
        is_percentage = name in ("accuracy", "precision", "recall") and not np.isnan(value)
        texts[name] = f"{value:.1%}" if is_percentage else str(format_cell(float(value)))
    return texts


def format_cell(value: object) -> TagChild:
    """Return the content of a table cell: a tag unchanged, a dash for a missing value, and a float rounded."""
    if isinstance(value, Tag):
        return value
    if pd.isna(value):
        return "–"
    return format_number(float(value)) if isinstance(value, float | np.floating) else str(value)


def render_table(
    frame: pd.DataFrame,
    caption: str,
    headers: Sequence[TagChild] | None = None,
    highlighted: Iterable[bool] = (),
    numeric_columns: Iterable[str] = (),
) -> Tag:
    """Return `frame`, without its index, as a scrollable table whose accessible name is `caption`.

    Cells may be tags. `headers` replace the column names, and `highlighted` has a flag per row. Numeric columns are
    right-aligned, as are the text columns named in `numeric_columns`.
    """
    is_numeric = [dtype.kind in "fiu" or name in numeric_columns for name, dtype in frame.dtypes.items()]
    cell_classes = ["number" if flag else None for flag in is_numeric]
    names = headers or map(str, frame.columns)
    header_cells = [tags.th(name, scope="col", class_=css_class) for name, css_class in zip(names, cell_classes)]
    body = []
    for values, is_highlighted in zip(frame.itertuples(index=False), list(highlighted) or [False] * len(frame)):
        cells = [tags.td(format_cell(value), class_=css_class) for value, css_class in zip(values, cell_classes)]
        body.append(tags.tr(cells, class_="is-highlighted" if is_highlighted else None))
    table = tags.table(tags.thead(tags.tr(header_cells)), tags.tbody(body))
    return tags.div({"role": "region", "aria-label": caption, "tabindex": "0"}, table, class_="data-table")


def render_narrative(sections: Mapping[str, list[str]]) -> Tag:
    """Return the non-empty `sections` of a result such as that of `plain_words`, each under its heading."""
    paragraphs = {key: [tags.p(text) for text in texts] for key, texts in sections.items() if texts}
    parts = [tags.div(tags.h3(NARRATIVE_HEADINGS[key]), content, class_=key) for key, content in paragraphs.items()]
    return tags.div(parts, class_="narrative")


def render_suspect_warnings(study: Study, suspects: Mapping[str, str]) -> Tag | None:
    """Return a warning line for each distinct reason in `suspects` (by feature name); None if there is none."""
    titles_by_reason: dict[str, list[str]] = {}
    for name, reason in suspects.items():
        titles_by_reason.setdefault(reason, []).append(study.schema[name].title)
    lines = [tags.p(tags.strong(f"⚠ {join_with_and(titles)}. "), reason) for reason, titles in titles_by_reason.items()]
    return tags.div(lines, class_="warning") if lines else None


def render_suspect_summary(study: Study, suspects: Mapping[str, str]) -> Tag | None:
    """Return a one-line warning on `suspects`: with their reason if they share one, and otherwise with a link."""
    if len(set(suspects.values())) <= 1 and len(suspects) <= MAX_LISTED_SUSPECT_COUNT:
        return render_suspect_warnings(study, suspects)
    titles = [feature.title for feature in study.schema if feature.name in suspects]
    if len(titles) > MAX_LISTED_SUSPECT_COUNT:
        titles = [*titles[: MAX_LISTED_SUSPECT_COUNT - 1], f"{len(titles) - MAX_LISTED_SUSPECT_COUNT + 1} more"]
    line = tags.p(tags.strong("⚠ Suspect: "), f"{join_with_and(titles)}. ", go_to("See why", {"page": "data"}))
    return tags.div(line, class_="warning")


def render_glossary(
    study: Study, columns: Mapping[str, Sequence[TagChild]] | None = None, include_meanings: bool = True
) -> Tag:
    """Return a table of the features, with any extra `columns` (by header), and the meanings if `include_meanings`."""
    schema = study.schema
    names = [feature.label + (f" · {feature.name}" if feature.title != feature.name else "") for feature in schema]
    frame = pd.DataFrame({"Feature": names, **(columns or {})})
    if include_meanings and any(feature.meaning for feature in schema):
        frame["Meaning"] = [feature.meaning for feature in schema]
    return render_table(frame, "Features", numeric_columns=columns or ())
