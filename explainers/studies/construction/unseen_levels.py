"""Handle unseen levels: those that the cases have and the reference lacks.

The model is probed to find which of them it can score. Their codes follow the reference's, whose encoded rows therefore
stay valid.
"""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.dates import format_date, parse_datetime
from explainers.core.errors import InputError, ScoringError
from explainers.core.formatting import to_text, truncate_text
from explainers.core.schema import Feature, Schema, can_represent, factorize_column
from explainers.models.black_box import make_typical_row
from explainers.models.protocol import Model
from explainers.models.validation import ModelValidator, convert_and_validate, select_validation_rows
from explainers.runtime.progress import report
from explainers.studies.construction.level_matching import replace_values
from explainers.studies.construction.reference import Reference

MAX_PROBED_LEVEL_COUNT = 50  # Above this many levels that an encoder lacks, one is probed in place of each.
REJECTED_REASON = "the model refuses it"
CODE_DEPENDENT_REASON = "the model depends on category codes, and has none for it"


def register_unseen_levels(
    table: pd.DataFrame, reference: Reference, is_lenient: bool
) -> tuple[Reference, pd.DataFrame, dict[int, str]]:
    """Add the unseen levels of `table` that the model accepts to the schema of `reference`.

    Returns the extended reference, the table with those levels cast to their feature's type, and an error message, by
    row index, for each row that has a rejected level. `is_lenient` allows conversion between text and numbers, for
    values from a file or a form.
    """
    if reference.validator is None and not reference.is_fitted_internally:
        # A model that cannot be called stores every level that it accepts, so the schema is already complete.
        return reference, table, {}
    features = list(reference.schema)
    errors_by_row: dict[int, str] = {}
    for feature_index, feature in enumerate(reference.schema):
        if feature.levels is None:
            continue
        cast_values = _cast_unseen_values(feature, table[feature.name], is_lenient)
        if any(type(old) is not type(new) for old, new in cast_values.items()):
            table = table.assign(**{feature.name: replace_values(table[feature.name], cast_values)})
        levels = sorted({level for level in cast_values.values() if level not in feature.code_by_level}, key=to_text)
        if not levels:
            continue
        rejected = _find_rejected_levels(reference, feature_index, levels)
        features[feature_index] = feature.with_levels([level for level in levels if level not in rejected])
        for row_index, level in enumerate(table[feature.name].tolist() if rejected else ()):
            if level in rejected:
                errors_by_row.setdefault(row_index, f"{_describe_unseen_level(feature, level)}, and {rejected[level]}")
    if any(new.case_level_count != old.case_level_count for new, old in zip(features, reference.schema)):
        reference = _rebuild_reference(reference, Schema(tuple(features)))
    return reference, table, errors_by_row


def get_unseen_level_mask(schema: Schema, rows: np.ndarray) -> np.ndarray:
    """Return a mask, with the shape of the encoded `rows`, of the codes that denote unseen levels."""
    first_unseen_codes = [len(feature.reference_levels) if feature.case_level_count else np.inf for feature in schema]
    return rows >= np.array(first_unseen_codes)


def find_unseen_level_errors(reference: Reference, rows: np.ndarray, row_indices: np.ndarray) -> dict[int, str]:
    """Return an error message, by row index, for each of the encoded `rows` at `row_indices` that fails validation.

    A row fails if the model rejects it, or if the converted trees do not reproduce the model's score. Each row at
    `row_indices` must have an unseen level.
    """
    validator = reference.validator
    if validator is None or not len(row_indices):
        return {}

    def validate_rows(indices: Sequence[int]) -> None:
        """Raise `InputError` if the model rejects a row at `indices`, or the converted trees score it differently."""
        expected = validator.compute_native_scores(validator.schema.decode(rows[indices]))
        model = validator.model
        if model.has_trees and validator.find_mismatches(expected, model.predict(rows[indices])).any():
            raise InputError("the converted trees do not reproduce the model's score for that level")

    errors_by_row = {}
    for row_index, reason in _bisect_failures(validate_rows, row_indices.tolist()):
        feature_index = get_unseen_level_mask(reference.schema, rows[row_index]).argmax()
        feature = reference.schema[feature_index]
        level = (feature.levels or ())[int(rows[row_index, feature_index])]
        errors_by_row[row_index] = f"{_describe_unseen_level(feature, level)}, and the case cannot be scored ({reason})"
    return errors_by_row


def _describe_unseen_level(feature: Feature, level: object) -> str:
    return f"{feature.name} is {truncate_text(format_date(level))!r}, a level that the reference lacks"


def _cast_unseen_values(feature: Feature, column: pd.Series, is_lenient: bool) -> dict[Any, Any]:
    """Map each value of `column` that is not a level of `feature`, but could be one, to the type of its levels."""
    codes, unique_values = factorize_column(column)
    present_values = [unique_values[code] for code in np.unique(codes[codes >= 0])]
    unknown = [value for value in present_values if value not in feature.code_by_level]
    if not unknown:
        return {}
    level_texts = set(map(to_text, feature.levels or ()))
    cast_values = {}
    for value in unknown:
        level = _cast_to_level(feature, value, is_lenient)
        # An ambiguous value resembles an existing level, as the text "250.10" does the level 250.1.
        is_ambiguous = to_text(value) in level_texts or level in feature.code_by_level
        if level is not None and (feature.has_dates or not is_ambiguous):
            cast_values[value] = level
    return cast_values


def _cast_to_level(feature: Feature, value: Any, is_lenient: bool) -> Any:
    """Return `value` in the type of the levels of `feature`, or None if that type cannot represent it."""
    example = next(iter(feature.levels or ()), value)
    if isinstance(example, bool):
        return None
    if feature.has_dates:
        return _cast_to_date(example, value)
    if feature.is_text:
        return to_text(value) if is_lenient or isinstance(value, str) else None
    if not isinstance(example, Real):
        return value if type(value) is type(example) else None
    if is_lenient and isinstance(value, str):
        value = pd.to_numeric(value, errors="coerce")
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        return None
    if feature.dtype.kind in "fiu" and not can_represent(feature.dtype, np.array([value], float)):
        return None
    return int(float(value)) if isinstance(example, int) and float(value).is_integer() else value


def _cast_to_date(example: datetime.date, value: object) -> datetime.date | None:
    """Return `value` with the type, resolution and time zone of `example`, or None if that would lose information."""
    parsed = parse_datetime(value)
    if parsed is None:
        return None
    timestamp = pd.Timestamp(parsed)
    if isinstance(value, str) and value.startswith(str(parsed.date())):
        with suppress(ValueError):
            timestamp = pd.Timestamp(value)  # This keeps fractions of a second.
    if not isinstance(example, datetime.datetime):
        return timestamp.date() if timestamp == timestamp.normalize() else None
    if (timestamp.tzinfo is None) != (example.tzinfo is None):
        return None
    try:
        timestamp = timestamp.as_unit(pd.Timestamp(example).unit, round_ok=False)
    except ValueError:
        return None
    return timestamp if example.tzinfo is None else timestamp.tz_convert(example.tzinfo)


def _find_rejected_levels(reference: Reference, feature_index: int, levels: list[Any]) -> dict[Any, str]:
    """Return the reason for each of the `levels` that the model cannot score in an otherwise typical row."""
    validator = reference.validator
    if validator is None:
        return {}
    if _depends_on_category_codes(validator, reference, feature_index):
        return dict.fromkeys(levels, CODE_DEPENDENT_REASON)
    feature = reference.schema[feature_index].with_levels(levels)
    typical_frame = reference.schema.decode(make_typical_row(reference.rows))

    def score_levels(batch: Sequence[Any]) -> None:
        codes = np.array([feature.code_by_level[level] for level in batch], float)
        table = typical_frame.iloc[np.zeros(len(batch), int)].reset_index(drop=True)
        validator.compute_native_scores(table.assign(**{feature.name: feature.decode(codes)}))

    rejected = {}
    category = validator.family.categories.get(feature_index)
    model_levels = set(category.levels if category else ())
    unknown = [level for level in levels if level not in model_levels]
    if model_levels and len(unknown) > MAX_PROBED_LEVEL_COUNT and any(_bisect_failures(score_levels, unknown[:1])):
        rejected = dict.fromkeys(unknown, REJECTED_REASON)  # An encoder treats all unknown levels alike.
    remaining = [level for level in levels if level not in rejected]
    failures = _bisect_failures(score_levels, remaining)
    return rejected | {level: f"{REJECTED_REASON} ({reason})" for level, reason in failures}


def _depends_on_category_codes(validator: ModelValidator, reference: Reference, feature_index: int) -> bool:
    """Return whether reordering a categorical's levels changes the scores.

    If so, the score of an unseen level would depend on the arbitrary code that Limewood assigns to it.
    """
    feature = reference.schema[feature_index]
    if not isinstance(feature.dtype, pd.CategoricalDtype):
        return False
    rows = reference.rows[select_validation_rows(reference.schema, reference.rows, np.ones(len(reference.rows), bool))]
    table = reference.schema.decode(rows)
    reversed_column = table[feature.name].cat.reorder_categories(feature.dtype.categories[::-1])
    try:
        expected = validator.compute_native_scores(table)
        actual = validator.compute_native_scores(table.assign(**{feature.name: reversed_column}))
        return bool(validator.find_mismatches(expected, actual).any())
    except InputError:
        return True


def _bisect_failures(attempt: Callable[[Sequence[Any]], None], items: list[Any]) -> Iterator[tuple[Any, str]]:
    """Yield each of the `items` for which `attempt` raises `InputError`, with the reason. Batches are bisected."""
    if not items:
        return
    report("Trying levels that the reference lacks")
    try:
        attempt(items)
    except InputError as error:
        if len(items) == 1:
            yield items[0], (error.reason if isinstance(error, ScoringError) else str(error)).rstrip(".")
            return
        middle = len(items) // 2
        yield from _bisect_failures(attempt, items[:middle])
        yield from _bisect_failures(attempt, items[middle:])


def _rebuild_reference(reference: Reference, schema: Schema) -> Reference:
    """Return `reference` with its model converted again for `schema`, which has additional levels."""
    if reference.validator is None:
        return replace(reference, schema=schema, model=_map_unseen_levels_to_missing(reference.model, schema))
    training = replace(reference.training, schema=schema)
    model, validator = convert_and_validate(reference.validator.family, training, reference.full_table)
    return replace(reference, schema=schema, model=model, validator=validator)


def _map_unseen_levels_to_missing(model: Model, schema: Schema) -> Model:
    """Make a forest that Limewood fitted treat the unseen levels in `schema` as missing values.

    A linear model is returned unchanged, since it has no term for such a level.
    """
    trees = model.trees
    if trees is None or trees.recoder is None:
        return model
    tables = {
        feature_index: np.append(table, np.full(len(schema[feature_index].levels or ()) - len(table), np.nan))
        for feature_index, table in trees.recoder.tables.items()
    }
    return replace(trees, prepare=replace(trees.recoder, tables=tables))
