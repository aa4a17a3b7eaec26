"""Build the schema from the reference table, convert or fit the model, and select the usable rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.dates import AmbiguousCenturyError, DateEncoder
from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count
from explainers.core.limits import check_limit
from explainers.core.messages import get_message
from explainers.core.schema import Glossary, Schema
from explainers.models.family import Family
from explainers.models.protocol import Model, TrainingData
from explainers.models.training.model_spec import ModelSpec
from explainers.models.validation import ModelValidator, convert_and_validate, find_usable_rows
from explainers.runtime.cache import Cache
from explainers.studies.construction import frames
from explainers.studies.construction.column_roles import contains_dates
from explainers.studies.construction.level_matching import normalize_levels, set_missing_values, validate_levels
from explainers.studies.construction.parsed_table import ParseInfo
from explainers.studies.validation.column_order import detect_column_order_mismatch

SET_ORDER_HINT = "List the columns in the order of training with " + options.FEATURES + "."


@dataclass(frozen=True, eq=False)
class Reference:
    """A converted model with its encoded reference data.

    `model` still has its original class order. `table`, `rows`, `weights` and `labels` contain only the usable rows;
    `full_table` and `training` contain all rows, so that the model can be converted again when cases add levels to
    `schema`. `validator` is None if the original model cannot be called, or if `is_fitted_internally`.
    """

    schema: Schema
    model: Model
    validator: ModelValidator | None
    table: pd.DataFrame
    rows: np.ndarray
    weights: np.ndarray
    labels: pd.Series | None
    notes: tuple[str, ...]
    full_table: pd.DataFrame
    training: TrainingData
    is_fitted_internally: bool

    def predict_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the scores of the `rows` at `indices`, in the model's original class order."""
        return self.model.predict(self.rows[indices])


def can_normalize_levels(parse_info: ParseInfo | None, is_model_callable: bool) -> bool:
    """Return whether a table's values may be changed to match the levels.

    A frame from Python must reach a callable model unchanged, whereas parsed text has no reliable types.
    """
    return parse_info is not None or not is_model_callable


def build_reference(
    family: Family,
    table: pd.DataFrame,
    features: Sequence[str],
    labels: pd.Series | None,
    weights: np.ndarray,
    glossary: Glossary | None,
    cache: Cache,
    classes: tuple[str, ...],
    is_order_explicit: bool,
    parse_info: ParseInfo | None,
    max_year: int | None,
) -> Reference:
    """Encode `table`, and convert the model of `family` or, if it is a `ModelSpec`, fit it through `cache`.

    `features` are the table's columns in the model's order, and `is_order_explicit` says that the user listed them.
    `classes` are the user's class labels, if any. `max_year` is the latest year that a two-digit year can denote.
    """
    family = family.resolve_categories(table[features])
    model_levels = {features[index]: category.levels for index, category in family.categories.items()}
    is_fitted_internally = isinstance(family.model, ModelSpec)
    find_date_encoders = _make_date_encoders if is_fitted_internally else family.find_date_encoders
    date_encoders, date_notes = find_date_encoders(table[features], max_year)
    notes = [*family.notes, *date_notes]
    if can_normalize_levels(parse_info, family.response_method is not None):
        table, level_notes = normalize_levels(table, model_levels, parse_info)
        missing_values = {features[index]: category.missing_value for index, category in family.categories.items()}
        table = set_missing_values(table, missing_values)
        notes += level_notes
    for name, levels in model_levels.items():
        validate_levels(table[name], levels)
    schema = Schema.from_frame(table[features], glossary, model_levels, date_encoders)
    rows = _encode_reference(schema, table)
    label_texts = None if labels is None else frames.format_labels(labels)
    training = TrainingData(schema, rows, weights, label_texts, classes)
    if is_fitted_internally:
        usable_mask = ~np.isnan(rows).all(axis=1) & (True if labels is None else labels.notna().to_numpy())
        target = None if label_texts is None else label_texts[usable_mask]
        model = family.model.fit(TrainingData(schema, rows[usable_mask], weights[usable_mask], target), cache)
        validator = None
    else:
        model, validator = convert_and_validate(family, training, table)
        usable_mask = find_usable_rows(model, rows)
        notes += _validate_column_order(family, model, training, is_order_explicit)
    check_limit(len(model.classes), "classes", "The model")
    if len(model.classes) == 1:
        raise InputError(f"The model knows only the class {model.classes[0]!r}, so there is nothing to explain.")
    if not weights[usable_mask].any():
        raise InputError("Every reference row has a missing value that the model does not accept. Impute them.")
    full_table = table
    if omitted_count := int((~usable_mask).sum()):
        notes.append(f"Left out of the reference: {format_count(omitted_count, 'row')} with an unusable missing value.")
        table, rows, weights = table[usable_mask], rows[usable_mask], weights[usable_mask]
        labels = None if labels is None else labels[usable_mask]
    return Reference(
        schema, model, validator, table, rows, weights, labels, tuple(notes), full_table, training, is_fitted_internally
    )


def _make_date_encoders(table: pd.DataFrame, max_year: int | None) -> tuple[dict[str, DateEncoder], list[str]]:
    """Return an encoder for each date column, and notes on unparsable ones. A pandas categorical is skipped."""
    encoders = {}
    notes = []
    for name, dtype in table.dtypes.items():
        if dtype.kind in "OUM" and not isinstance(dtype, pd.CategoricalDtype) and contains_dates(table[name]):
            try:
                encoders[name] = DateEncoder.from_column(table[name], max_year)
            except AmbiguousCenturyError as error:
                raise InputError(f"{name} cannot be a feature. " + get_message(error)) from None
            except InputError as reason:
                notes.append(f"Took {name} as a category. {reason}")
    return encoders, notes


def _validate_column_order(family: Family, model: Model, training: TrainingData, is_order_explicit: bool) -> list[str]:
    """Return a note on the column order if the table has column names and the model has none.

    Raises `InputError` if there is evidence against the order, unless `is_order_explicit`.
    """
    features = training.schema.names
    has_default_names = any(features == [f"{prefix}{i}" for i in range(len(features))] for prefix in ("", "x"))
    if family.columns or family.response_method in (None, "__call__") or has_default_names or len(features) == 1:
        return []
    evidence = detect_column_order_mismatch(family, model, training)
    if evidence and is_order_explicit:
        return [f"The model gets its columns in the order that you gave, but {evidence}. Check that order."]
    if evidence:
        raise InputError(
            f"The model does not name its columns, and the table's order seems wrong: {evidence}. " + SET_ORDER_HINT
        )
    return [
        f"The model does not name its columns, so it gets them in the table's order: {format_list(features, 20)}. "
        "Check that it was trained in that order."
    ]


def _encode_reference(schema: Schema, table: pd.DataFrame) -> np.ndarray:
    """Return the encoded rows of `table`. Raises `InputError` for an invalid value, or if all values are missing."""
    rows, errors_by_row = schema.encode(table, "The reference")
    if errors_by_row:
        row_index, reason = next(iter(errors_by_row.items()))
        raise InputError(f"In reference row {table.index[row_index]}, {reason}. Correct it, or empty the cell.")
    if np.isnan(rows[0]).all() and np.isnan(rows).all():
        raise InputError("Every feature of the reference is missing in every row, so there is nothing to learn from.")
    return rows
