"""Resolve a column to its final values, from its raw text and the rule for that column.

Parsing strips whitespace, reads NA as missing and converts 007 to 7, any of which can alter an id or a level.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from explainers.core.formatting import normalize_text, to_text
from explainers.io.parsing.column_types import MISSING_TOKENS, ParsedColumn


@dataclass(frozen=True)
class ColumnRule:
    """How the cells of a column become its values.

    Attributes
    ----------
    kind
        "inferred": the parsed values. "id": the stripped text. "free text": the raw text. "text levels": text, because
        the model was trained on text. "category": text or numbers, whichever fits `levels`.
    levels
        The levels that are known in advance. A cell that spells one of them is never stripped, converted or read as
        missing. Empty if the user's model lists none, and None if Limewood trains the model.
    """

    kind: Literal["inferred", "id", "free text", "text levels", "category"] = "inferred"
    levels: Sequence[Any] | None = None

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("text levels", "category")


class CellForms(NamedTuple):
    """The forms of one cell, from the least to the most processed."""

    raw: str
    stripped: str
    parsed: Any

    @property
    def is_missing(self) -> bool:
        """Whether the cell was parsed as a missing value, whatever its raw text."""
        return bool(pd.isna(self.parsed))


def resolve_column(column: ParsedColumn, rule: ColumnRule, reference_levels: Iterable[Any] = ()) -> ParsedColumn:
    """Return `column` with the values that `rule` specifies.

    For a column of cases, `reference_levels` are preserved like `rule.levels`. A Parquet reference can have a level
    such as NA, which the cases' CSV file would otherwise lose.
    """
    if rule.kind == "id":
        return column.to_text_column()
    if column.raw is not None:
        levels = {level for level in [*(rule.levels or ()), *reference_levels] if isinstance(level, str) and level}
        if rule.kind == "free text":
            levels = {text for text in column.raw.unique().to_pylist() if not _is_missing_token(text)}
        if rule.kind in ("free text", "text levels") or _has_altered_level(column, levels):
            return _parse_as_text(column.raw.to_pandas(), levels)
    return _resolve_category_codes(column, rule.levels) if rule.is_categorical else column


def get_distinct_cells(column: ParsedColumn) -> list[CellForms]:
    """Return the distinct non-empty cells of `column`, most frequent first; none if it has no raw text.

    If all parsed numbers are integral, they have the type int.
    """
    if column.raw is None:
        return []
    codes, texts = pd.factorize(column.raw.to_pandas())
    _, first_indices, counts = np.unique(codes, return_index=True, return_counts=True)
    values = column.values.iloc[first_indices].astype(object)
    parsed_values = values.where(values.notna(), np.nan).tolist()
    if column.values.dtype.kind == "f" and (column.values.dropna() % 1 == 0).all():
        parsed_values = [value if np.isnan(value) else int(value) for value in parsed_values]
    cells = [CellForms(text, text.strip(), value) for text, value in zip(texts.tolist(), parsed_values)]
    return [cells[i] for i in np.argsort(-counts, kind="stable") if cells[i].raw]


def _is_missing_token(text: str) -> bool:
    return text.strip().lower() in MISSING_TOKENS


def _match_levels(texts: Iterable[str], levels: set[str]) -> dict[str, str]:
    """Map each of the raw `texts` that is one of `levels`, as it is or when stripped, to that level.

    A missing-value token need only equal a level in another letter case. `Study` then normalizes that.
    """
    token_levels = set(map(normalize_text, levels)) & (MISSING_TOKENS - {""})
    return {
        text: text if text in levels else text.strip()
        for text in texts
        if text in levels or text.strip() in levels or normalize_text(text) in token_levels
    }


def _has_altered_level(column: ParsedColumn, levels: set[str]) -> bool:
    """Return whether parsing changed a cell of `column` that is one of `levels`."""
    cells = {cell.raw: cell for cell in get_distinct_cells(column)} if levels else {}
    matches = _match_levels(cells, levels)
    return any(cells[text].is_missing or to_text(cells[text].parsed) != level for text, level in matches.items())


def _parse_as_text(raw: pd.Series, levels: set[str]) -> ParsedColumn:
    """Return `raw` as stripped text with NaN for missing-value tokens, except for the cells that match `levels`."""
    codes, unique_texts = pd.factorize(raw)
    texts = unique_texts.tolist()
    matches = _match_levels(texts, levels)
    tokens = {text: text.strip() for text in texts if text not in matches and _is_missing_token(text)}
    values = np.array([np.nan if text in tokens else matches.get(text, text.strip()) for text in texts], object)
    return ParsedColumn(pd.Series(values[codes]), missing_tokens=tuple(dict.fromkeys(filter(None, tokens.values()))))


def _resolve_category_codes(column: ParsedColumn, levels: Sequence[Any] | None) -> ParsedColumn:
    """Choose between the text and the numbers of a categorical `column` whose cells were parsed as numbers.

    `levels` is as in `ColumnRule`. Dates always become text.
    """
    if column.values.dtype.kind == "M":
        return column.to_text_column()
    if column.text is None or column.values.dtype.kind not in "fiu":
        return column
    text_column = column.to_text_column()
    texts = set(text_column.values.dropna().unique())
    number_texts = set(map(to_text, column.values.dropna().unique()))
    if texts == number_texts:
        return column
    if texts == {f"{number}.0" for number in number_texts}:  # pandas writes integers so if a value is missing.
        return text_column if texts.intersection(levels or ()) else column
    merges_codes = len(texts) > len(number_texts)  # Such as 250.1 and 250.10.
    if levels is None or (merges_codes and all(isinstance(level, str) for level in levels)):
        return text_column
    example = f"{min(texts - number_texts)!r} is one"
    return replace(column, conversions={**column.conversions, "levels as the numbers that the model takes": example})
