"""A model that is accessed only through its predictions: any estimator or prediction function."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError, ScoringError, format_list, summarize_error
from explainers.core.formatting import to_text
from explainers.core.schema import Schema
from explainers.core.stats import make_strided_slice
from explainers.models.encoding import sort_unique_labels
from explainers.models.family import MULTIPLE_TARGETS_MESSAGE, Family
from explainers.models.linear import LinearTerms
from explainers.models.native_shap import NativeShap
from explainers.models.protocol import Capabilities, TrainingData
from explainers.models.units import CLASS_INDICATOR, DECISION_FUNCTION, PROBABILITY, get_score_total
from explainers.runtime.progress import report

BATCH_ROW_COUNT = 65_536
SAMPLE_ROW_COUNT = 1000
UNIT_BY_RESPONSE_METHOD: dict[str | None, str] = {"predict_proba": PROBABILITY, "decision_function": DECISION_FUNCTION}


def make_typical_row(rows: np.ndarray) -> np.ndarray:
    """Return a (1, feature_count) row with each feature's first non-missing value in the first 1,000 `rows`."""
    return rows[np.isnan(rows[:1000]).argmin(axis=0), np.arange(rows.shape[1])][None]


def accepts_missing_value(predict: Callable[[np.ndarray], np.ndarray], row: np.ndarray, feature_index: int) -> bool:
    """Return whether `predict` gives finite scores for `row` when its feature `feature_index` is set to NaN."""
    row = row.copy()
    row[0, feature_index] = np.nan
    try:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(predict(row)).all())
    except Exception:  # The user's model may raise any exception.
        return False


def compute_native_scores(family: Family, table: pd.DataFrame, classes: tuple[str, ...], unit: str) -> np.ndarray:
    """Score `table` with the user's original model, and return an array of shape (row_count, output_count).

    There is one output for each of the model's `classes`, or one for regression. A binary model's single score is
    expanded to both classes, and predicted labels (`unit` is `CLASS_INDICATOR`) are one-hot encoded. Raises
    `InputError` if the model fails, or returns a wrong shape or a non-finite score.
    """
    output = np.asarray(_call_model(family.scores, table))
    if output.shape[:1] != (len(table),):
        raise InputError(f"The model returned shape {output.shape} for {len(table)} rows. Return one result per row.")
    if unit == CLASS_INDICATOR:
        return _encode_one_hot(output, classes)
    scores = output.astype(float).reshape(len(table), -1)
    if len(classes) == 2 and scores.shape[1] == 1:
        scores = np.hstack([get_score_total(unit) - scores, scores])
    if scores.shape[1] != (output_count := max(len(classes), 1)):
        raise InputError(f"The model returned {scores.shape[1]} scores per row; expected {output_count}.")
    if len(invalid := scores[~np.isfinite(scores)]):
        raise InputError(f"The model returned the score {invalid[0]}. It must score any mix of reference values.")
    return scores


@dataclass(frozen=True, eq=False)
class BlackBox(Capabilities):
    """A `Model` that decodes rows to a DataFrame and calls the user's model through its `family`.

    `native_classes` are the model's labels in the order of its scores. The study's class `classes[k]` is the model's
    output `output_order[k]`. `typical_row` is used to probe for support of missing values.
    """

    family: Family
    schema: Schema
    typical_row: np.ndarray
    native_classes: tuple[str, ...]
    classes: tuple[str, ...]
    output_order: list[int]
    unit: str
    description: str
    has_native_labels: bool
    linear: LinearTerms | None = None
    native_shap: NativeShap | None = None
    _missing_support_cache: dict[int, bool] = field(default_factory=dict)

    digest = None
    fingerprint = None
    trees = None

    @classmethod
    def from_family(cls, family: Family, training: TrainingData, reason: str = "") -> "BlackBox":
        """Wrap `family`'s model. `reason` states in the description why it was not converted to trees.

        If the model declares no classes, they and the unit are inferred from its output on a sample of `training`.
        """
        typical_row = make_typical_row(training.rows)
        classes = family.classes
        has_native_labels = family.has_native_labels
        if classes:
            if _is_multi_label(family, training.schema.decode(typical_row)):
                raise InputError(MULTIPLE_TARGETS_MESSAGE)
            unit = UNIT_BY_RESPONSE_METHOD.get(family.response_method, CLASS_INDICATOR)
        else:
            complete_indices = np.flatnonzero(~np.isnan(training.rows).any(axis=1))
            sample_rows = training.rows[complete_indices[make_strided_slice(len(complete_indices), SAMPLE_ROW_COUNT)]]
            table = training.schema.decode(np.vstack([typical_row, sample_rows]))
            classes, unit = _infer_classes_and_unit(_call_model(family.scores, table), training, _is_regressor(family))
            if unit == PROBABILITY and family.response_method == "predict_proba" and hasattr(family.model, "predict"):
                scores = compute_native_scores(family, table, classes, unit)
                predictions = _call_model(family.predict_labels, table)
                inferred_classes = _infer_class_labels(predictions, scores, classes, training.classes)
                has_native_labels = inferred_classes is not None
                classes = inferred_classes or classes
        description = f"{family.name} ({reason})" if reason else family.name
        order = list(range(max(len(classes), 1)))
        return cls(family, training.schema, typical_row, classes, classes, order, unit, description, has_native_labels)

    def relabel_classes(self, classes: tuple[str, ...], order: list[int]) -> "BlackBox":
        linear = self.linear and self.linear.reorder_outputs(order)
        native_shap = self.native_shap and self.native_shap.reorder_outputs(order)
        order = [self.output_order[output] for output in order]
        return replace(self, classes=classes, output_order=order, linear=linear, native_shap=native_shap)

    def supports_missing(self, feature_index: int) -> bool:
        cache = self._missing_support_cache
        if feature_index not in cache:
            cache[feature_index] = accepts_missing_value(self.predict, self.typical_row, feature_index)
        return cache[feature_index]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        predict = partial(compute_native_scores, self.family, classes=self.native_classes, unit=self.unit)
        return self._predict_in_batches(rows, predict)

    @property
    def native_classifier(self) -> Callable[[np.ndarray], np.ndarray] | None:
        return self._predict_class_indices if self.has_native_labels else None

    def _predict_class_indices(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's class index according to the model's `predict`, which may disagree with its scores."""
        indicators = self._predict_in_batches(
            rows, lambda table: _encode_one_hot(_call_model(self.family.predict_labels, table), self.native_classes)
        )
        if not indicators.any(axis=1).all():
            raise InputError(f"The model's predict returned a label outside its classes: {format_list(self.classes)}.")
        return indicators.argmax(axis=1)

    def _predict_in_batches(self, rows: np.ndarray, predict: Callable[[pd.DataFrame], np.ndarray]) -> np.ndarray:
        """Apply `predict` to decoded batches of `rows`, and return its columns in the order of `classes`."""
        batches = [np.empty((0, len(self.output_order)))]
        for start in range(0, len(rows), BATCH_ROW_COUNT):
            report("Scoring", start / len(rows))
            batches.append(predict(self.schema.decode(rows[start : start + BATCH_ROW_COUNT])))
        return np.concatenate(batches)[:, self.output_order]


def _encode_one_hot(labels: Any, classes: tuple[str, ...]) -> np.ndarray:
    return (np.array([to_text(label) for label in np.ravel(labels)])[:, None] == classes).astype(float)


def _call_model(predict: Callable[[pd.DataFrame], Any], table: pd.DataFrame) -> Any:
    """Return `predict(table)`, and convert any exception that it raises to `ScoringError`."""
    try:
        return predict(table)
    except Exception as error:  # The user's model may raise any exception.
        raise ScoringError(summarize_error(error)) from error


def _is_multi_label(family: Family, table: pd.DataFrame) -> bool:
    """Return whether `predict` gives several labels per row; the scores' shape cannot show this for two labels."""
    if family.has_native_labels or family.response_method == "predict":
        with suppress(Exception):  # The user's model may raise anything, which scoring then reports.
            return math.prod(np.shape(family.predict_labels(table))) > len(table)
    return False


def _is_regressor(family: Family) -> bool:
    """Return whether a model without classes is a fitted estimator that gives no probabilities."""
    return hasattr(family.model, "fit") and family.response_method != "predict_proba"


def _infer_classes_and_unit(
    sample_output: Any, training: TrainingData, is_regressor: bool
) -> tuple[tuple[str, ...], str]:
    """Return the classes and the score unit that `sample_output` implies. Unnamed columns become classes 0, 1, ..."""
    output = np.asarray(sample_output)
    labels = () if training.target is None else sort_unique_labels(training.target)
    if output.ndim == 2 and output.shape[1] > 1:
        if output.dtype.kind not in "fiub" or not np.allclose(output.sum(axis=1), 1, atol=1e-3):
            raise InputError(
                f"The model has {output.shape[1]} outputs that are not probabilities. Explain one at a time."
            )
        names = sample_output.columns if isinstance(sample_output, pd.DataFrame) else range(output.shape[1])
        return tuple(map(to_text, names)), PROBABILITY
    if output.dtype.kind == "b":
        return ("False", "True"), CLASS_INDICATOR
    if output.dtype.kind not in "fiu":
        return tuple(sorted({*labels, *map(to_text, output.ravel())})), CLASS_INDICATOR
    if is_regressor:
        return (), ""
    if len(training.classes or labels) == 2 and 0 <= output.min() <= output.max() <= 1:
        return ("0", "1"), PROBABILITY
    if np.isin(output, range(len(training.classes))).all():
        return tuple(map(str, range(len(training.classes)))), CLASS_INDICATOR
    return (), ""


def _infer_class_labels(
    predictions: Any, scores: np.ndarray, column_names: tuple[str, ...], user_labels: tuple[str, ...]
) -> tuple[str, ...] | None:
    """Return the label of each column of `scores`, for a model with `predict_proba` and `predict` but no `classes_`.

    `predictions` is the output of `predict` for the same rows; the result is None if it holds scores, not labels.
    If neither `user_labels` nor `column_names` cover the predictions, each label is matched to the column in which
    its rows have the highest mean rank.
    """
    predictions = np.asarray(predictions)
    if predictions.dtype.kind == "f" and ((predictions % 1).any() or predictions.size == scores.size):
        return None
    if predictions.size != len(scores):
        raise InputError(f"The model's predict returned {predictions.size} labels for {len(scores)} rows.")
    labels = np.array([to_text(label) for label in predictions.ravel()])
    unique_labels = set(labels.tolist())
    for candidate in (user_labels, column_names, ("False", "True")):
        if len(candidate) == len(column_names) and unique_labels <= set(candidate):
            return column_names if set(candidate) == set(column_names) else candidate
    column_by_label = pd.DataFrame(scores).rank().groupby(labels).mean().idxmax(axis=1)
    if sorted(column_by_label) != list(range(len(column_names))):
        raise InputError(
            f"The model has no classes_, and its predicted labels ({format_list(sorted(unique_labels))}) cannot be "
            "matched to its scores. Set " + options.CLASSES + " to the labels, in the order of its probabilities."
        )
    return tuple(map(str, column_by_label.sort_values().index))
