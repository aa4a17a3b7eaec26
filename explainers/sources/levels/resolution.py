"""Derive the rule for each feature of a user's model: whether it is categorical, and which levels it has."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from explainers.core.errors import InputError
from explainers.core.limits import LIMITS
from explainers.core.schema import factorize_column, is_free_text_column
from explainers.io.parsing.column_types import ParsedColumn, is_text_column
from explainers.io.parsing.numbers import find_first_match
from explainers.models.encoding import CategorySpec
from explainers.models.family import Family
from explainers.sources.levels.column_rules import ColumnRule, get_distinct_cells
from explainers.sources.levels.probing import LevelProbe, find_scorable_rows
from explainers.sources.manifest import ColumnEntry
from explainers.studies.construction.column_roles import find_non_numeric_value

MAX_SEARCHED_CELL_COUNT = 5000  # For a leading zero.


def infer_feature_rules(
    family: Family, features: Mapping[str, ParsedColumn], entries: Mapping[str, ColumnEntry], prose_names: Sequence[str]
) -> dict[str, ColumnRule]:
    """Return the rules for those `features`, in the model's order, whose parsed values may not be what it expects.

    The levels come from the user's `entries`, which has every feature, or else from the model. If neither lists them
    and parsing may have altered them, the model is probed. `prose_names` are the features of type "text".
    """
    names = list(features)
    declared_names = [name for name in names if entries[name].type == "category"]
    family = replace(family, categories=_find_model_categories(family, features, declared_names))
    categories = {names[j]: category for j, category in family.categories.items()}
    levels: dict[str, Sequence[Any]] = dict.fromkeys(declared_names, ())
    levels |= {name: category.levels for name, category in categories.items()}
    levels |= {name: entry.levels for name, entry in entries.items() if entry.levels}
    rules = {name: ColumnRule("category", known_levels) for name, known_levels in levels.items()}

    ambiguous_cells = {}
    for name, column in features.items():
        if levels.get(name) or entries[name].type == "number" or (name in categories and categories[name].is_coded):
            continue
        if name in prose_names and name not in categories and _is_free_text(column.values):
            rules[name] = ColumnRule("free text")
        elif _is_ambiguous(column, name in levels):
            ambiguous_cells[name] = get_distinct_cells(column)

    text_names = {name for name in ambiguous_cells if name in categories or is_text_column(features[name].values)}
    should_probe = ambiguous_cells and family.response_method
    rows = find_scorable_rows(family, features, levels, ambiguous_cells, text_names) if should_probe else None
    for name, cells in ambiguous_cells.items():
        if rows is None:  # Without evidence, a category of the model keeps its raw text.
            texts = [cell.raw for cell in cells if name in categories and not cell.is_missing]
        else:
            has_empty_cells = "" in features[name].get_missing_spellings()
            prefers_text = name in text_names or name in declared_names
            texts = LevelProbe(family, rows, name).find_text_levels(cells, has_empty_cells, prefers_text)
        if texts:
            rules[name] = ColumnRule("text levels", texts)
        elif rows is not None and name in levels:
            rules[name] = ColumnRule("category", [cell.parsed for cell in cells if not cell.is_missing])
    return rules


def _is_free_text(values: pd.Series) -> bool:
    return is_free_text_column(factorize_column(values)[1], len(values))


def _find_model_categories(
    family: Family, features: Mapping[str, ParsedColumn], declared_names: list[str]
) -> Mapping[int, CategorySpec]:
    """Return the model's categorical features by index, or none if they cannot be determined yet.

    A model that identifies them by their values may know them only as text, such as 10%. So this tries the parsed
    values, then text for `declared_names`, and then text for all converted columns too.
    """
    if family.column_count not in (None, len(features)):
        return {}
    converted_names = [name for name, column in features.items() if column.conversions or column.unit]
    for text_names in dict.fromkeys([(), tuple(declared_names), (*declared_names, *converted_names)]):
        columns = {**features, **{name: features[name].to_text_column() for name in text_names}}
        table = pd.DataFrame({name: column.values for name, column in columns.items()})
        with suppress(InputError):  # `Study` raises the error again if it remains once the columns are cast.
            return family.resolve_categories(table).categories
    return {}


def _is_ambiguous(column: ParsedColumn, is_category: bool) -> bool:
    """Return whether parsing may have altered levels of `column`. `is_category`: it is known to be categorical."""
    values = column.values
    if column.raw is None or column.text is None or values.dtype.kind == "M":
        return False
    if values.isna().all() and not column.to_text_column().missing_tokens:
        return False
    if is_category or values.dtype.kind == "b":
        return True
    if is_text_column(values):
        is_altered = bool(column.missing_tokens) or not column.raw.equals(column.text)
        return is_altered and find_non_numeric_value(values) is None
    has_leading_zero = find_first_match(column.text[:MAX_SEARCHED_CELL_COUNT], r"^0\d") is not None
    return bool(column.conversions or column.unit or has_leading_zero) and values.nunique() <= LIMITS["levels"]
