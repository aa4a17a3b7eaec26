"""Performance metrics on labelled cases or on out-of-bag predictions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.notes import Note, NoteKind, filter_notes
from explainers.core.stats import compute_r_squared
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.registry import explain_row_sample
from explainers.models.units import DECISION_FUNCTION
from explainers.studies.evaluation import UNKNOWN_TRUTH_MESSAGE, EvaluatedCases
from explainers.studies.study import Study

MAX_OOB_ROW_COUNT = 20_000


@dataclass(frozen=True, eq=False)
class Performance(NotebookDisplayMixin):
    """The result of `performance`. In the methods, `output` is the index of a class in `study.classes`.

    Attributes
    ----------
    study : Study
        The model and its data.
    ids : pandas.Index
        The ids of the evaluated rows.
    scores : ndarray of shape (row_count, output_count)
        The model's scores.
    truth : ndarray of shape (row_count,)
        The index of the true class or, for a regression, the true value.
    weights : ndarray of shape (row_count,)
        The row weights: 1 for cases, and the reference weights out of bag.
    calls : ndarray of shape (row_count,)
        The index of the predicted class.
    out_of_bag : bool
        Whether the rows are reference rows with out-of-bag scores.
    notes : tuple of str
        Caveats on the metrics, including the number of rows that were excluded for each reason.
    """

    study: Study
    ids: pd.Index
    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    calls: np.ndarray
    out_of_bag: bool = False
    notes: tuple[str, ...] = ()

    def _get_class_mask(self, output: int) -> np.ndarray:
        """Return whether each row's true class is `output`. Raises InputError if `output` is not a class index."""
        output_count = self.scores.shape[1]
        if output not in range(output_count):
            raise InputError(f"output must be a class index from 0 to {output_count - 1}; got {output!r}.")
        return self.truth == output

    def confusion(self) -> pd.DataFrame:
        """Return the weighted, rounded confusion matrix, with true classes as rows and predicted classes as columns."""
        class_count = len(self.study.classes)
        titles = [self.study.get_class_title(output) for output in range(class_count)]
        cells = self.truth.astype(int) * class_count + self.calls
        counts = np.bincount(cells, self.weights, class_count**2).reshape(class_count, class_count)
        return pd.DataFrame(np.rint(counts).astype(int), pd.Index(titles, name="truth"), pd.Index(titles, name="call"))

    def roc(self, output: int) -> pd.DataFrame:
        """Return the one-vs-rest ROC curve of the class `output`: `fpr` and `tpr` by descending `threshold`.

        `tpr` is NaN if no row has that class, and `fpr` is NaN if every row has it.
        """
        from sklearn.metrics import roc_curve

        is_positive = self._get_class_mask(output)
        scores = self.scores[:, output]
        weights = self.weights
        has_positives = weights[is_positive].any()
        has_negatives = weights[~is_positive].any()
        if not (has_positives and has_negatives):
            # scikit-learn warns if a class is absent. One dummy row of that class leaves the other rate unchanged.
            is_positive = np.append(is_positive, not has_positives)
            scores = np.append(scores, scores.max())
            weights = np.append(weights, 1)
        fpr, tpr, thresholds = roc_curve(is_positive, scores, sample_weight=weights, drop_intermediate=False)
        rates = {"fpr": fpr if has_negatives else np.nan, "tpr": tpr if has_positives else np.nan}
        return pd.DataFrame({"threshold": thresholds} | rates)

    def rates(self, output: int) -> tuple[float, float]:
        """Return the true positive rate and the false positive rate of the class `output`; NaN where undefined."""
        predicted_weights = self.weights * (self.calls == output)
        is_positive = self._get_class_mask(output)
        with np.errstate(invalid="ignore"):
            true_positive = predicted_weights @ is_positive / (self.weights @ is_positive)
            false_positive = predicted_weights @ ~is_positive / (self.weights @ ~is_positive)
        return true_positive, false_positive

    def precision_recall(self, output: int) -> tuple[float, float]:
        """Return the precision and the recall of the predictions of the class `output`; NaN where undefined."""
        predicted_weights = self.weights * (self.calls == output)
        with np.errstate(invalid="ignore"):
            precision = predicted_weights @ (self.truth == output) / predicted_weights.sum()
        return float(precision), float(self.rates(output)[0])

    def gains(self, output: int) -> pd.DataFrame:
        """Return `share`, `precision`, `recall` and `lift` of the class `output`, by descending `threshold`.

        `share` is the fraction of rows that score at least the threshold. `lift` is precision divided by prevalence.
        """
        roc = self.roc(output).iloc[1:].reset_index(drop=True)  # The first threshold is above every score.
        prevalence = np.average(self.truth == output, weights=self.weights)
        true_positives = prevalence * roc.tpr.fillna(0)
        predicted_fraction = true_positives + (1 - prevalence) * roc.fpr.fillna(0)
        precision = true_positives / predicted_fraction
        lift = precision / (prevalence or np.nan)
        columns = {"share": predicted_fraction, "precision": precision, "recall": roc.tpr, "lift": lift}
        return pd.DataFrame({"threshold": roc.threshold} | columns)

    def errors(self) -> np.ndarray:
        """Return each row's error: the 0-1 loss for a classifier, and the absolute error for a regression."""
        if self.study.classes:
            return (self.calls != self.truth).astype(float)
        return np.abs(self.truth - self.scores[:, 0])

    def auc(self, output: int) -> float:
        """Return the area under the ROC curve of the class `output`; NaN unless there are positives and negatives."""
        from sklearn.metrics import auc

        roc = self.roc(output)
        return float(auc(roc.fpr, roc.tpr)) if roc.notna().all(axis=None) else float("nan")

    def calibration(self, output: int) -> pd.DataFrame:
        """Return the calibration curve of the class `output`, over the non-empty ones of ten equal-width score bins.

        The columns are the weighted number of `rows`, their mean `score`, and the `share` that has the class. Raises
        InputError if the scores are not probabilities.
        """
        if self.study.model.unit == DECISION_FUNCTION:
            raise InputError("Calibration needs probabilities, but this model's scores are a decision function.")
        is_positive = self._get_class_mask(output)
        scores = self.scores[:, output]
        bin_indices = np.searchsorted(np.linspace(0, 1, 11)[1:-1], scores)
        sums = {"rows": self.weights, "score": self.weights * scores, "share": self.weights * is_positive}
        table = pd.DataFrame({name: np.bincount(bin_indices, values) for name, values in sums.items()})
        table = table[table.rows > 0].reset_index(drop=True)
        return table.assign(score=table.score / table.rows, share=table.share / table.rows)

    def summary(self, output: int | None = None) -> dict[str, float]:
        """Return the metrics by name: R², RMSE and MAE for a regression; accuracy and, if binary, AUC for a classifier.

        Precision and recall are added for the class `output`, which defaults to the positive class if there is one.
        """
        if not self.study.classes:
            return {
                "R²": compute_r_squared(self.truth, self.scores[:, 0], self.weights),
                "RMSE": float(np.sqrt(np.average(self.errors() ** 2, weights=self.weights))),
                "MAE": float(np.average(self.errors(), weights=self.weights)),
            }
        metrics = {"accuracy": float(np.average(self.calls == self.truth, weights=self.weights))}
        if len(self.study.classes) == 2:
            metrics["AUC"] = self.auc(1)
            output = 1 if output is None else output
        if output is not None:
            metrics["precision"], metrics["recall"] = self.precision_recall(output)
        return metrics


def get_oob_unavailable_reason(study: Study) -> str | None:
    """Return why the model has no out-of-bag scores, or None if each tree's in-bag rows are known."""
    if study.model.trees is None:
        return "the model is no bagged forest"
    return study.model.trees.bag.unavailable_reason if study.model.trees.bag.in_bag_mask is None else None


def performance(study: Study, *, out_of_bag: bool = False, with_itself: bool = False) -> Performance:
    """Evaluate the model on the cases whose truth is known, or out of bag on the reference.

    Parameters
    ----------
    study : Study
        The model and its data.
    out_of_bag : bool, default=False
        Whether to evaluate the weighted reference rows, each with the trees that were not trained on it. At most
        20,000 rows are sampled.
    with_itself : bool, default=False
        Whether to include cases that compare a land with itself.

    Returns
    -------
    Performance
        It has `summary()` and `confusion()`, and `roc`, `auc`, `precision_recall`, `gains` and `calibration` for a
        class index. Its `notes` count the excluded rows.

    Raises
    ------
    InputError
        If no row has a known truth, or `out_of_bag` is true and the trees' in-bag rows are unknown.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.performance(ex.load_study("iris"))
    >>> result.summary()["accuracy"] > 0.85, result.confusion().shape
    (True, (3, 3))
    """
    return _evaluate_out_of_bag(study) if out_of_bag else _evaluate_on_cases(study, with_itself)


def _evaluate_on_cases(study: Study, include_self_comparisons: bool) -> Performance:
    selection = EvaluatedCases.from_study(study, include_self_comparisons=include_self_comparisons).select_labelled()
    case_indices = selection.indices
    scores, truth, calls = (array[case_indices] for array in (study.scores, study.truth_codes, study.predicted_classes))
    notes = (*filter_notes(study.metadata.notes, NoteKind.CASES_IN_TRAINING_SET), *selection.notes)
    return Performance(study, selection.ids, scores, truth, np.ones(len(truth)), calls, notes=notes)


def _evaluate_out_of_bag(study: Study) -> Performance:
    if (reason := get_oob_unavailable_reason(study)) is not None:
        raise InputError(f"There are no out-of-bag figures: {reason}.")
    explain_reference = partial(explain_row_sample, study, FLOOR, reference=True, max_row_count=MAX_OOB_ROW_COUNT)
    results = [explain_reference(output) for output in range(max(len(study.classes), 1))]
    scores = np.column_stack([result.parts.score for result in results])
    labelled_mask = ~np.isnan(study.target_codes[results[0].selection.indices])
    if not labelled_mask.any():
        raise InputError(UNKNOWN_TRUTH_MESSAGE)
    selection = results[0].selection[labelled_mask]
    weights = study.weights[selection.indices]
    notes = list(results[0].notes)
    if unknown_count := int((~labelled_mask).sum()):
        text = f"Left out: {format_count(unknown_count, 'row')} whose truth is not known."
        notes.append(Note.from_text(NoteKind.TRUTH_UNKNOWN, text, unknown_count))
    if (weights != 1).any():
        notes.append(
            "The counts and rates are weighted: each reference row counts as often as its weight says, "
            f"so {format_count(len(weights), 'row')} count as {weights.sum():,.0f}."
        )
    scores, truth = scores[labelled_mask], study.target_codes[selection.indices]
    calls = study.predict_classes(scores)
    return Performance(study, selection.ids, scores, truth, weights, calls, out_of_bag=True, notes=tuple(notes))
