"""Match values that were parsed from text to the representation and type of the model's or the reference's levels."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import normalize_level, normalize_text, to_text
from explainers.core.schema import LevelsByColumn, factorize_column
from explainers.studies.construction.parsed_table import ParseInfo


def normalize_levels(
    table: pd.DataFrame, levels_by_column: LevelsByColumn, parse_info: ParseInfo | None, are_model_levels: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """Replace values of `table` by the levels that they denote, and return it with notes on the changes.

    Parsing trims cells, turns "01" into 1 and "?" into a missing value, and letter case may differ. Only if
    `are_model_levels` does a number match any text that represents it.
    """
    key_functions = (normalize_level, normalize_text, to_text) if are_model_levels else (normalize_text, to_text)
    missing_spellings = parse_info.missing_spellings if parse_info else {}
    columns = {}
    notes = []
    for name, levels in levels_by_column.items():
        changes = _match_levels(table[name], levels, key_functions)
        missing_level = _find_missing_level(table[name], levels, missing_spellings.get(name, ("",)))
        if not changes and missing_level is None:
            continue
        column = replace_values(table[name], changes)
        columns[name] = column if missing_level is None else column.astype(object).fillna(missing_level)
        descriptions = [f"{old!r} as {new!r}" for old, new in changes.items() if to_text(old) != to_text(new)]
        if missing_level is not None:
            descriptions.append(f"a missing value as {missing_level!r}")
        if descriptions:
            notes.append(f"In {name}, read {format_list(descriptions, 3)}, as the model has it.")
    return table.assign(**columns) if columns else table, notes


def _match_levels(
    column: pd.Series, model_levels: Sequence[Any], key_functions: Sequence[Callable[[object], str]]
) -> dict[Any, Any]:
    """Map each value of `column` that is not a level to the only level with the same key, if there is one."""
    levels = [level for level in model_levels if not pd.isna(level)]
    exact = set(levels)
    unknown = [level for level in factorize_column(column)[1] if level not in exact]
    changes: dict[Any, Any] = {}
    for key in key_functions:  # A later, stricter key overrides an earlier one.
        levels_by_key: dict[str, list[Any]] = {}
        for level in levels if unknown else ():
            levels_by_key.setdefault(key(level), []).append(level)
        changes |= {old: levels_by_key[key(old)][0] for old in unknown if len(levels_by_key.get(key(old), ())) == 1}
    if len(levels) < len(model_levels):  # The model has a missing level, and pandas parses "None" as missing.
        changes = {old: np.nan for old in unknown if old == "None"} | changes
    return changes


def replace_values(column: pd.Series, changes: Mapping[Any, Any]) -> pd.Series:
    """Return `column` with `changes` applied, as a categorical if it is one and otherwise with object dtype."""
    codes, unique_values = factorize_column(column)
    levels = [changes.get(level, level) for level in unique_values]
    values = pd.Series(np.array([*levels, np.nan], object)[codes], column.index, dtype=object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return values.astype(pd.CategoricalDtype(pd.Series(levels).dropna().unique(), column.cat.ordered))
    return values


def _find_missing_level(column: pd.Series, model_levels: Sequence[Any], missing_texts: Sequence[str]) -> str | None:
    """Return the model level, such as "?", that is among the `missing_texts` that the reader parsed as missing."""
    if not column.isna().any():
        return None
    texts = [level for level in model_levels if isinstance(level, str)]
    missing_keys = set(map(normalize_text, missing_texts)) - {""}
    candidates = [level for level in texts if normalize_text(level) in missing_keys]
    if not candidates:
        return "" if "" in texts and "" in missing_texts and not any(map(pd.isna, model_levels)) else None
    if len(candidates) > 1 or len(missing_texts) > 1:
        raise InputError(
            f"{format_list(map(repr, missing_texts))} in {column.name} were all parsed as missing values, but "
            f"{candidates[0]!r} is a level. Read the table as you did for training, or name the file in a study.toml."
        )
    return candidates[0]


def set_missing_values(table: pd.DataFrame, missing_by_column: Mapping[str, Any]) -> pd.DataFrame:
    """Represent the missing values of each text column as in `missing_by_column`: by NaN or by None."""
    columns = {}
    for name, missing_value in missing_by_column.items():
        column = table[name]
        is_numpy_dtype = isinstance(column.dtype, np.dtype) and column.dtype != object
        if is_numpy_dtype or isinstance(column.dtype, pd.CategoricalDtype):
            continue
        missing_mask = column.isna().to_numpy()
        if set(map(type, column[missing_mask])) - {type(missing_value)}:
            values = column.to_numpy(object, copy=True)
            values[missing_mask] = missing_value
            columns[name] = pd.Series(values, column.index, dtype=object)
    return table.assign(**columns) if columns else table


def validate_levels(column: pd.Series, model_levels: Sequence[Any]) -> None:
    """Raise `InputError` if `column` mixes None and NaN, or contains none of the `model_levels`."""
    if column.dtype == object and len(set(map(type, column[column.isna()])) & {float, type(None)}) > 1:
        raise InputError(
            f"Column {column.name!r} has two kinds of missing value, None and NaN, which the model tells apart. "
            "Make them one, as with fillna(np.nan), before fitting."
        )
    unique_values = factorize_column(column)[1]
    if len(model_levels) and len(unique_values) and not set(unique_values) & set(model_levels):
        raise InputError(
            f"The model knows none of the values of {column.name!r} ({format_list(map(repr, unique_values), 3)}). "
            f"It knows {format_list(map(repr, model_levels), 3)}."
        )
