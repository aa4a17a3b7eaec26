"""Align a table of cases with the reference, encode it, and find the rows that the model cannot score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count
from explainers.core.schema import Feature, Schema, match_columns
from explainers.models.protocol import Model
from explainers.models.validation import ENCODING_HINT
from explainers.studies.construction import frames, unseen_levels
from explainers.studies.construction.level_matching import normalize_levels, set_missing_values
from explainers.studies.construction.parsed_table import ParseInfo
from explainers.studies.construction.reference import Reference, can_normalize_levels
from explainers.studies.domain import CaseDomain, detect_domain
from explainers.studies.validation.column_mixing import find_mixing_errors

CASES_TABLE_NAME = "The table of cases"


@dataclass(frozen=True, eq=False)
class EncodedCases:
    """A table of cases with its encoded `rows`, of shape (case_count, feature_count).

    `errors_by_row` gives the reason for each row that is False in `scorable_mask`. `reference` is the original
    reference or, if the cases have unseen levels, a copy whose schema and model include them.
    """

    reference: Reference
    table: pd.DataFrame
    rows: np.ndarray
    errors_by_row: dict[int, str]
    scorable_mask: np.ndarray
    notes: tuple[str, ...]
    domain: CaseDomain

    def predict_scorable(self, model: Model, indices: np.ndarray) -> np.ndarray:
        """Return the scores of those rows at `indices` that can be scored."""
        return model.predict(self.rows[indices[self.scorable_mask[indices]]])


def to_case_frame(
    cases: Any, column_names: Sequence[str], sparse_fill_value: float, table_name: str = CASES_TABLE_NAME
) -> pd.DataFrame:
    """Convert `cases` as `frames.to_frame` does, and raise `InputError` if an id is repeated."""
    table = frames.to_frame(cases, table_name, column_names, sparse_fill_value)
    # An integer index is checked in place of its text form, because that is faster.
    has_integer_index = isinstance(cases, pd.DataFrame) and cases.index.dtype.kind in "iu"
    if (cases if has_integer_index else table).index.has_duplicates:
        duplicates = format_list(table.index[table.index.duplicated()].unique(), 3)
        raise InputError(
            f"Case ids must differ, but these are repeated: {duplicates}. Choose another id column or index."
        )
    return table


def encode_cases(
    table: pd.DataFrame,
    reference: Reference,
    parse_info: ParseInfo | None,
    domain_columns: Mapping[str, str] | None,
    is_validated: bool = False,
    table_name: str = CASES_TABLE_NAME,
) -> EncodedCases:
    """Encode `table` with the schema of `reference`, and validate the converted model on its rows.

    `parse_info` is None unless the values were parsed from text. `domain_columns` is passed to `detect_domain`.
    `is_validated` skips the validation, for cases that are the reference's own rows. `table_name` is the subject of
    error messages.
    """
    schema = reference.schema
    if (matched_names := match_columns(table, schema.names, table_name)) != schema.names:
        table = table.rename(columns=dict(zip(matched_names, schema.names)))
    is_callable = reference.validator is not None
    is_lenient = can_normalize_levels(parse_info, is_callable)
    levels = {
        feature.name: feature.reference_levels
        for feature in schema
        if _has_fixed_levels(feature) and (is_lenient or feature.dtype.kind == "b")
    }
    table, notes = normalize_levels(table, levels, parse_info, are_model_levels=is_callable)
    if is_lenient:
        missing_values = {feature.name: feature.missing_value for feature in schema if feature.dtype == object}
        table = set_missing_values(table, missing_values)
    reference, table, level_errors = unseen_levels.register_unseen_levels(table, reference, is_lenient)
    schema = reference.schema
    rows, encoding_errors = schema.encode(table)
    domain = detect_domain(table.columns, domain_columns)
    errors_by_row = _find_missing_value_errors(reference, rows, domain) | encoding_errors | level_errors
    scorable_mask = np.ones(len(table), bool)
    scorable_mask[list(errors_by_row)] = False
    if any(feature.case_level_count for feature in schema):
        unseen_mask = unseen_levels.get_unseen_level_mask(schema, rows)
        unseen_indices = np.flatnonzero(scorable_mask & unseen_mask.any(axis=1))
        errors_by_row |= unseen_levels.find_unseen_level_errors(reference, rows, unseen_indices)
        scorable_mask[list(errors_by_row)] = False
        notes += _get_unseen_level_notes(schema, unseen_mask[scorable_mask])
    errors_by_row |= find_mixing_errors(reference, rows, scorable_mask)
    scorable_mask[list(errors_by_row)] = False
    validator = None if is_validated else reference.validator
    if validator and (mismatch := validator.describe_mismatch(table, rows, scorable_mask, are_cases=True)):
        raise InputError(f"For case {mismatch}. {ENCODING_HINT}")
    return EncodedCases(reference, table, rows, errors_by_row, scorable_mask, tuple(notes), domain)


def _has_fixed_levels(feature: Feature) -> bool:
    """Return whether `feature` is categorical. Free text and dates are excluded, since new values are normal there."""
    return bool(feature.levels) and not feature.is_free_text and not feature.has_dates


def _get_unseen_level_notes(schema: Schema, unseen_mask: np.ndarray) -> list[str]:
    """Return a note on the cases in `unseen_mask` (case_count, feature_count), if there are any."""
    is_categorical = np.array([_has_fixed_levels(feature) for feature in schema])
    feature_indices = np.flatnonzero(unseen_mask.any(axis=0) & is_categorical).tolist()
    if not feature_indices:
        return []
    case_count_text = format_count(int(unseen_mask[:, feature_indices].any(axis=1).sum()), "case")
    names = format_list(schema.names[feature_index] for feature_index in feature_indices)
    return [f"Explained as the model scores them: {case_count_text} with a level that the reference lacks, in {names}."]


def _find_missing_value_errors(reference: Reference, rows: np.ndarray, domain: CaseDomain) -> dict[int, str]:
    """Return, by row index, the errors for missing values that the model does not accept.

    A row in which every value is missing is also an error if `domain` gives a reason for that, and for a
    model that Limewood fitted, whose training excludes such rows.
    """
    errors_by_row: dict[int, str] = {}
    incomplete_features = np.flatnonzero(np.isnan(rows.min(axis=0))).tolist()
    for feature_index in reversed(incomplete_features):
        if not reference.model.supports_missing(feature_index):
            reason = f"{reference.schema.names[feature_index]} is missing, and the model needs a value there"
            errors_by_row |= dict.fromkeys(np.flatnonzero(np.isnan(rows[:, feature_index])).tolist(), reason)
    if len(incomplete_features) == rows.shape[1] > 1 and (domain.empty_case_reason or reference.is_fitted_internally):
        reason = domain.empty_case_reason or "all its values are missing"
        errors_by_row |= dict.fromkeys(np.flatnonzero(np.isnan(rows).all(axis=1)).tolist(), reason)
    return errors_by_row
