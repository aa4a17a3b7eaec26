"""Build the state of a `Study` from the arguments of its constructor, or from a study and new cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, format_list
from explainers.core.schema import Glossary
from explainers.models.decision_rules import DecisionRule, ThresholdRule
from explainers.models.pipelines.ignored_columns import hide_ignored_columns
from explainers.models.training.model_spec import ModelSpec
from explainers.models.units import DECISION_FUNCTION
from explainers.models.validation import resolve_fitted_family
from explainers.runtime.cache import SHARED_CACHE, Cache
from explainers.studies.construction import frames
from explainers.studies.construction.cases import CASES_TABLE_NAME, EncodedCases, encode_cases, to_case_frame
from explainers.studies.construction.class_labels import ClassLabels, encode_labels, match_labels, to_labels
from explainers.studies.construction.column_roles import select_training_features
from explainers.studies.construction.outputs import ModelOutputs, resolve_outputs
from explainers.studies.construction.parsed_table import resolve_table
from explainers.studies.construction.reference import build_reference
from explainers.studies.construction.transformed_labels import transform_labels
from explainers.studies.indicators.detection import find_indicator_groups
from explainers.studies.metadata import StudyMetadata
from explainers.studies.state import CaseSet, ModelContext, StudyState


class StudyBuilder:
    """Call `add_reference`, `add_cases` and `build`, in that order. The parameters are those of `Study`."""

    cases_input: Any  # The cases as the user passed them, or as they were read from a file.

    def __init__(
        self, model: Any, reference: Any, cases: Any, missing: float | None, rounds: int | None, private: bool
    ) -> None:
        # Both files are read first, so that an invalid path is reported before the model is converted or fitted.
        self.reference_input, self.parse_info = resolve_table(reference)
        self.cases_input, self.cases_parse_info = (None, self.parse_info) if cases is None else resolve_table(cases)
        self.notes = [note for info in (self.parse_info, self.cases_parse_info) if info for note in info.notes]
        self.has_user_model = model is not None
        family = resolve_fitted_family(ModelSpec() if model is None else model)
        self.family = family.make_snapshot().apply_options(missing, rounds)
        self.is_private = private
        self.private_cache = Cache()

    def add_reference(
        self,
        target: Any,
        weights: Any,
        features: Sequence[str] | None,
        classes: Sequence[object] | None,
        glossary: Glossary | None,
        max_year: int | None,
    ) -> None:
        """Select the features, encode the reference, and convert or fit the model."""
        self.features = None if features is None else list(features)
        self.has_target_column = isinstance(target, str)
        self.max_year = max_year
        column_names = self.features or self.family.columns
        self.table = frames.to_frame(self.reference_input, "The reference", column_names, self.family.sparse_fill_value)
        self.labels = frames.resolve_column(self.table, target, "target")
        row_weights = frames.resolve_column(self.table, weights, "weights")
        reserved_names = [name for name in (target, weights) if isinstance(name, str)]
        candidates = frames.get_remaining_columns(self.table, reserved_names)
        if not self.has_user_model and not self.features:
            self.table, candidates, column_notes = select_training_features(self.table, candidates)
            self.notes += column_notes
        self.columns = frames.resolve_model_columns(self.family, self.table, self.features or candidates)
        self.family, used_columns = hide_ignored_columns(self.family, self.table, self.columns)
        if ignored := [name for name in self.columns if name not in used_columns]:
            self.notes.append(f"Not explained, since the model ignores them: {format_list(ignored)}.")
        self.reference = build_reference(
            self.family,
            self.table,
            used_columns,
            self.labels,
            frames.normalize_weights(row_weights, len(self.table)),
            glossary,
            self.private_cache if self.is_private else SHARED_CACHE,
            to_labels(classes),
            is_order_explicit=bool(self.features) and not (self.parse_info and self.parse_info.is_file_order),
            parse_info=self.parse_info,
            max_year=max_year,
        )

    def add_cases(self, truth: Any, domain_columns: Mapping[str, str] | None) -> None:
        """Encode the cases or, if there are none, the rows of the reference.

        In the latter case, `truth` defaults to the reference's labels. `domain_columns` is `lands` in `Study`.
        """
        labels, uses_reference = self.labels, self.cases_input is None
        if uses_reference:
            self.cases_input, table = self.reference_input, self._get_reference_as_cases()
            if labels is not None and (truth is None or (isinstance(truth, str) and truth == labels.name)):
                truth = labels.set_axis(table.index)
        else:
            table = to_case_frame(self.cases_input, self.features or self.columns, self.family.sparse_fill_value)
            if truth is None and self.has_target_column and labels is not None and labels.name in table:
                truth = labels.name
        self.truth = frames.resolve_column(table, truth, "truth")
        self.cases = encode_cases(table, self.reference, self.cases_parse_info, domain_columns, uses_reference)

    def _get_reference_as_cases(self) -> pd.DataFrame:
        """Return every row of the reference, including unusable ones, with unique ids.

        Repeated ids are replaced by row numbers in a parsed table, and raise `InputError` in any other.
        """
        table = self.reference.table if len(self.reference.table) == len(self.table) else self.table
        if table.index.is_unique:
            return table
        if self.parse_info is not None:
            return frames.reset_ids(table)
        # Results carry the user's index, and a pandas join on a repeated label would multiply the rows.
        raise InputError(
            f"reference has repeated index labels ({format_list(table.index[table.index.duplicated()].unique(), 3)}), "
            "so its rows cannot be the cases. Call reset_index(drop=True) on it, or pass cases with a unique index."
        )

    def build(
        self,
        classes: Sequence[object] | None,
        positive: object,
        threshold: float | None,
        indicators: Mapping[str, Sequence[str]] | None,
        metadata: StudyMetadata | None,
    ) -> StudyState:
        """Resolve the classes, the decision rule and the indicator groups, and return the complete state."""
        family, reference = self.family, self.reference
        metadata = metadata or StudyMetadata(target=str(getattr(self.labels, "name", None) or StudyMetadata.target))
        titles = metadata.class_titles
        outputs = resolve_outputs(family, reference, self.cases, self.truth, classes, positive, titles)
        if outputs.response_transform is not None:
            metadata = replace(metadata, target=str(outputs.response_transform), target_unit="")
        groups, group_notes = find_indicator_groups(reference.schema, reference.rows, indicators)
        notes = (*metadata.notes, *self.notes, *group_notes, *reference.notes, *outputs.notes)
        rule = make_decision_rule(outputs, threshold)
        context = ModelContext(
            outputs.model, reference, outputs, self.columns, family.sparse_fill_value, groups, self.max_year
        )
        context, cases = _build_case_set(context, self.cases, self.cases_input, self.truth, outputs.classes, notes)
        metadata = replace(metadata, notes=tuple(dict.fromkeys(notes + cases.notes)))
        index = frames.get_original_index(self.reference_input, reference.table.index)
        table, target = reference.table.set_axis(index), frames.with_index(index, reference.labels)
        return StudyState(context, cases, table, target, metadata, rule, self.is_private, self.private_cache)


def replace_cases(
    state: StudyState,
    cases: Any,
    truth: Any = None,
    domain_columns: Mapping[str, str] | None = None,
    classes: Sequence[object] | None = None,
    measured_from: object = None,
    table_name: str = CASES_TABLE_NAME,
) -> StudyState:
    """Return `state` with other cases. See `Study.with_cases`, whose `lands` are the `domain_columns`."""
    context, notes = state.context, state.reference_notes
    cases_input, parse_info = resolve_table(cases)
    table = to_case_frame(cases_input, context.columns, context.sparse_fill_value, table_name)
    encoded = encode_cases(table, context.reference, parse_info, domain_columns, table_name=table_name)
    truth = frames.resolve_column(table, truth, "truth")
    labels = context.outputs.classes if classes is None else context.outputs.relabel_classes(classes)
    context, case_set = _build_case_set(context, encoded, cases_input, truth, labels, notes, measured_from)
    metadata = replace(state.metadata, cohort_condition="", notes=tuple(dict.fromkeys(notes + case_set.notes)))
    return replace(state, context=context, cases=case_set, metadata=metadata, source_study=None)


def _build_case_set(
    context: ModelContext,
    cases: EncodedCases,
    cases_input: Any,
    truth: pd.Series | None,
    classes: ClassLabels,
    reference_notes: Sequence[str],
    measured_from: object = None,
) -> tuple[ModelContext, CaseSet]:
    """Encode `truth`, and label `cases` with the index of the user's `cases_input`.

    Also returns the context that scores the cases, which is a new one if they have unseen levels.
    """
    if cases.reference is not context.reference:
        model = cases.reference.model.relabel_classes(context.model.classes, context.outputs.order)
        context = replace(context, model=model, reference=cases.reference)
    predict_scores = partial(cases.predict_scorable, context.model)
    label_notes: tuple[str, ...] = ()
    if truth is None:
        truth_codes = np.full(len(cases.rows), np.nan)
    elif transform := context.outputs.response_transform:
        truth_codes, label_notes = transform_labels(transform, truth, cases.table, cases.scorable_mask, predict_scores)
    else:
        mapping = match_labels(truth, classes, predict_scores) if context.model.classes else None
        truth_codes, label_notes = encode_labels(truth, mapping), mapping.notes if mapping else ()
    index = frames.get_original_index(cases_input, cases.table.index)
    return context, CaseSet(
        table=cases.table.set_axis(index),
        ids=cases.table.index,
        rows=cases.rows,
        errors_by_row=cases.domain.refine_errors(cases.errors_by_row, cases.table.index, measured_from),
        scorable_mask=cases.scorable_mask,
        truth=frames.with_index(index, truth),
        truth_codes=truth_codes,
        domain=cases.domain,
        measured_from=measured_from,
        notes=tuple(note for note in cases.notes + label_notes if note not in reference_notes),
    )


def make_decision_rule(outputs: ModelOutputs, threshold: float | None) -> DecisionRule | None:
    """Return the rule for a `threshold` on the positive class's score, or the model's rule if it is None."""
    if threshold is None:
        return outputs.rule
    if len(outputs.model.classes) != 2:
        raise InputError(f"The threshold is {threshold}, but it applies only to a model with two classes. Omit it.")
    if not np.isfinite(threshold):
        raise InputError(f"The threshold must be a number, not {threshold}.")
    if outputs.model.unit != DECISION_FUNCTION and not 0 <= threshold <= 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
    return ThresholdRule(float(threshold))
