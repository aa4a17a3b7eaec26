"""Determine a model's class labels, its positive class and its decision rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError, format_list
from explainers.core.stats import make_strided_slice
from explainers.models.decision_rules import ArgmaxRule, DecisionRule, ThresholdRule
from explainers.models.families.r.formula import ResponseTransform
from explainers.models.family import Family
from explainers.models.protocol import Model
from explainers.models.training.model_spec import ModelSpec
from explainers.studies.construction.cases import EncodedCases
from explainers.studies.construction.class_labels import (
    ClassLabels,
    LabelMapping,
    encode_labels,
    match_labels,
    validate_class_labels,
)
from explainers.studies.construction.reference import Reference
from explainers.studies.construction.transformed_labels import transform_labels
from explainers.studies.validation.score_diagnostics import diagnose_scores

MAX_CHECKED_ROW_COUNT = 500


@dataclass(frozen=True, eq=False)
class ModelOutputs:
    """A model's outputs as the study presents them. Of two classes, the positive one is the second.

    `order[i]` is the model's original index of output `i`; `model`, `classes`, `rule` and `target_codes` (the encoded
    reference labels) are already in that order. `rule` is None for a regression.
    """

    model: Model
    classes: ClassLabels
    order: list[int]
    rule: DecisionRule | None
    target_codes: np.ndarray
    notes: tuple[str, ...] = ()
    is_positive_explicit: bool = False
    response_transform: ResponseTransform | None = None

    def relabel_classes(self, user_labels: Sequence[object]) -> ClassLabels:
        """Return `classes` with `user_labels` as its names. `user_labels` is in the model's original order."""
        model_labels = tuple(label for _, label in sorted(zip(self.order, self.classes.model_labels)))
        names = validate_class_labels(model_labels, user_labels)
        return replace(self.classes, names=tuple(names[index] for index in self.order))


def resolve_outputs(
    family: Family,
    reference: Reference,
    cases: EncodedCases,
    truth: pd.Series | None,
    user_labels: Sequence[object] | None,
    positive: object,
    titles: Mapping[str, str],
) -> ModelOutputs:
    """Match the labels to the model's classes, and move the positive class to index 1.

    `user_labels` and `positive` are the `classes` and `positive` arguments of `Study`. `titles` maps labels to display
    text. `truth` is used only if the reference has no labels.
    """
    model_labels = reference.model.classes
    names = model_labels if user_labels is None else validate_class_labels(model_labels, user_labels)
    if positive is not None and len(model_labels) != 2:
        raise InputError(
            options.POSITIVE + f" is {positive!r}, but only a model with two classes has one. Leave it unset."
        )
    if isinstance(family.model, ModelSpec) and names != model_labels:
        problem = f"Limewood fits this model to the labels {format_list(model_labels)}, so it has no codes."
        raise InputError(f"{problem} Leave " + options.CLASSES + " unset.")
    classes = ClassLabels(names, model_labels, dict(titles))
    mapping = _match_available_labels(classes, reference, cases, truth, user_labels is None) if model_labels else None
    labels = reference.labels
    target_codes = np.full(len(reference.rows), np.nan) if labels is None else encode_labels(labels, mapping)
    if not model_labels:
        return _resolve_regression_outputs(family, reference, classes, target_codes)
    if mapping and user_labels is None:
        classes = replace(classes, names=mapping.get_class_names(classes))
    notes = (*(mapping.notes if mapping else ()), *diagnose_scores(family, reference, target_codes))
    rule = family.rule or (ThresholdRule(0.5) if len(model_labels) == 2 else ArgmaxRule())
    order = list(range(len(model_labels)))
    positive_index = _find_positive_index(family, classes, positive, cases.domain.is_pairwise)
    if positive_index == 0:
        order = [1, 0]
        classes = classes.swap()
        rule = rule.swap_classes()
        target_codes = 1 - target_codes
    elif positive_index is None and len(model_labels) == 2 and classes.match_index != 1:
        note = f"The positive class is “{classes.get_title(1)}”, the model's second; "
        notes += (note + options.POSITIVE + " changes it.",)
    model = reference.model.relabel_classes(classes.names, order)
    notes += _get_decision_rule_notes(model, rule, reference.rows)
    return ModelOutputs(model, classes, order, rule, target_codes, notes, positive is not None)


def _resolve_regression_outputs(
    family: Family, reference: Reference, classes: ClassLabels, target_codes: np.ndarray
) -> ModelOutputs:
    """Return the outputs of a regression, with the labels transformed if its R formula transforms them."""
    transform = family.response_transform
    if transform is None:
        notes = diagnose_scores(family, reference, target_codes)
    elif reference.labels is None:
        notes = ()
    else:
        labels, all_rows = reference.labels, np.ones(len(target_codes), bool)
        target_codes, notes = transform_labels(transform, labels, reference.table, all_rows, reference.predict_rows)
    return ModelOutputs(reference.model, classes, [0], None, target_codes, notes, response_transform=transform)


def _match_available_labels(
    classes: ClassLabels, reference: Reference, cases: EncodedCases, truth: pd.Series | None, use_scores: bool
) -> LabelMapping | None:
    """Match the reference's labels to `classes` or, if it has none, the cases' `truth`.

    Only if `use_scores` may the model's scores decide where the names do not.
    """
    if reference.labels is not None and reference.labels.notna().any():
        return match_labels(reference.labels, classes, reference.predict_rows if use_scores else None)
    if truth is not None:
        score_cases = partial(cases.predict_scorable, cases.reference.model)
        return match_labels(truth, classes, score_cases if use_scores else None)
    return None if reference.labels is None else LabelMapping({})


def _find_positive_index(family: Family, classes: ClassLabels, positive: object, is_pairwise: bool) -> int | None:
    """Return the index of `positive`, else of the match class if `is_pairwise`, else of the model's positive class."""
    if positive is not None:
        try:
            return classes.find_index(positive)
        except InputError as error:
            raise InputError(f"{error} Correct " + options.POSITIVE + ".") from None
    if is_pairwise and classes.match_index is not None:
        return classes.match_index
    return family.positive_class_index


def _get_decision_rule_notes(model: Model, rule: DecisionRule, reference_rows: np.ndarray) -> tuple[str, ...]:
    """Return a note if the model's native classifier disagrees with `rule` on a sample of `reference_rows`."""
    classify = model.native_classifier
    rows = reference_rows[make_strided_slice(len(reference_rows), MAX_CHECKED_ROW_COUNT)]
    if classify and (mismatch_count := int((classify(rows) != rule.predict_classes(model.predict(rows))).sum())):
        return (
            f"The predicted classes come from the model itself. In {mismatch_count:,} of {len(rows):,} reference rows "
            "they do not follow its scores.",
        )
    return ()
