"""Global surrogates: a LASSO and a shallow tree, fitted to the model's scores on the reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import format_count, join_with_and
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.notes import Note, NoteKind, describe_row_sample
from explainers.core.schema import Feature
from explainers.core.stats import compute_r_squared, sample_indices
from explainers.inspection.lasso_cv import fit_lasso_cv
from explainers.inspection.performance import get_oob_unavailable_reason
from explainers.methods.forest_floor.explain import FLOOR, select_out_of_bag_rows
from explainers.methods.lime.regression_tree import RegressionNode, RegressionTree, grow_regression_tree
from explainers.methods.lime.tree_rules import RuleTree, format_split_conditions
from explainers.methods.request import Request
from explainers.models.protocol import TrainingData
from explainers.models.training.design_matrix import NUMERIC_CODE, DesignMatrix
from explainers.runtime.cache import Arrays
from explainers.studies.evaluation import EvaluatedCases, find_reference_duplicates
from explainers.studies.scoring import predict_encoded
from explainers.studies.selection import Selection
from explainers.studies.study import Study

MAX_ROW_COUNT = 10_000
MAX_DEPTH = 6
MIN_ROW_COUNT = 12
MAX_TERM_COUNT = 1000
HOLDOUT_STRIDE = 4  # Every fourth sampled reference row is held out.
MIN_VALIDATION_CASE_COUNT = 50  # With fewer unseen cases, out-of-bag scores give the less noisy fidelity.
MAX_FIDELITY_DROP = 0.2  # A larger drop in R² from the reference to the cases gets a note.

ValidationSource = Literal["cases", "out of bag", "reference"]


@dataclass(frozen=True, eq=False)
class Surrogate(NotebookDisplayMixin):
    """The result of `lasso_surrogate` or `tree_surrogate`.

    Attributes
    ----------
    study : Study
        The model and its data.
    output : int
        The index of the class whose score is approximated.
    score, fitted : ndarray of shape (row_count,)
        The model's and the surrogate's outputs on the validation rows.
    fidelity : float
        The weighted R² of `fitted` against `score`.
    validated_on : {"cases", "out of bag", "reference"}
        The source of the validation rows.
    coefficients : pandas.Series or None
        For a LASSO, the change in score per standard deviation of each term, by descending magnitude.
    rules : RuleTree or None
        For a tree, its branches with their conditions as text.
    notes : tuple of str
        How the rows and terms were selected.
    """

    study: Study
    output: int
    score: np.ndarray
    fitted: np.ndarray
    fidelity: float
    validated_on: ValidationSource
    coefficients: pd.Series | None = None
    rules: RuleTree | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScoredRows:
    """Encoded `rows`, with the model's `scores` for one class and the rows' `weights`."""

    rows: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class ReferenceSplit:
    """A seeded split of the reference rows of positive weight, with the design matrix for both parts."""

    train: ScoredRows
    held_out: ScoredRows
    held_out_indices: np.ndarray
    design: DesignMatrix
    notes: tuple[Note, ...]

    @classmethod
    def from_study(cls, study: Study, output: int) -> "ReferenceSplit":
        usable_indices = np.flatnonzero(study.weights)
        usable_count = len(usable_indices)
        if usable_count < MIN_ROW_COUNT:
            raise InputError(
                f"A surrogate needs at least {MIN_ROW_COUNT} reference rows of positive weight; got {usable_count}."
            )
        indices = np.random.default_rng(0).permutation(usable_indices[sample_indices(usable_count, MAX_ROW_COUNT)])
        rows = study.reference_rows[indices]
        weights = study.weights[indices]
        scores = predict_encoded(study, rows)[:, output]
        is_held_out = np.arange(len(indices)) % HOLDOUT_STRIDE == 0

        notes = []
        if zero_weight_count := len(study.weights) - usable_count:
            text = f"Left out: {format_count(zero_weight_count, 'row')} of weight 0."
            notes.append(Note.from_text(NoteKind.NO_WEIGHT, text, zero_weight_count))
        if len(indices) < usable_count:
            notes.append(describe_row_sample(len(indices), usable_count))
        train, held_out = (ScoredRows(rows[mask], scores[mask], weights[mask]) for mask in (~is_held_out, is_held_out))
        design = DesignMatrix.from_training(TrainingData(study.schema, rows, weights))
        return cls(train, held_out, indices[is_held_out], design, tuple(notes))


@dataclass(frozen=True)
class ValidationSet(ScoredRows):
    """The rows on which fidelity is measured."""

    source: ValidationSource
    notes: tuple[str, ...]


def _validate_surrogate(
    study: Study, output: int, split: ReferenceSplit, predict: Callable[[np.ndarray], np.ndarray]
) -> Surrogate:
    """Measure the fidelity of `predict` on encoded rows, and return a `Surrogate` without coefficients or rules."""
    validation = _select_validation_set(study, output, split)
    fitted = predict(validation.rows)
    fidelity = compute_r_squared(validation.scores, fitted, validation.weights)
    notes = [*split.notes, *validation.notes]
    held_out = split.held_out
    reference_fidelity = compute_r_squared(held_out.scores, predict(held_out.rows), held_out.weights)
    if validation.source == "cases" and reference_fidelity - fidelity > MAX_FIDELITY_DROP:
        notes.append(
            f"On held-out reference rows R² is {reference_fidelity:.2f}, so the surrogate describes the model there "
            "better than on these cases, which may differ from the reference."
        )
    return Surrogate(study, output, validation.scores, fitted, fidelity, validation.source, notes=tuple(notes))


def _select_validation_set(study: Study, output: int, split: ReferenceSplit) -> ValidationSet:
    """Return the rows on which to measure fidelity: unseen cases, else out-of-bag rows, else held-out reference rows.

    Rows that the model was trained on come last, because a forest's scores there contain memorised label noise, which
    no surrogate can reproduce.
    """
    cases = _select_unseen_cases(study.source_study)
    has_out_of_bag = get_oob_unavailable_reason(study) is None
    if cases is not None and len(cases.ids) >= (MIN_VALIDATION_CASE_COUNT if has_out_of_bag else MIN_ROW_COUNT):
        scores = predict_encoded(study, cases.rows)[:, output]
        note = f"Fidelity is measured on {format_count(len(scores), 'case')}, which the surrogate was not fitted to."
        return ValidationSet(cases.rows, scores, np.ones(len(scores)), "cases", (note, *cases.notes))
    held_out = split.held_out
    if has_out_of_bag:
        selection = select_out_of_bag_rows(study, study.select(None, use_reference=True)[split.held_out_indices])
        scores = FLOOR.explain(Request(study, selection, study.get_class_label(output), reference=True)).parts.score
        row_text = format_count(len(scores), "held-out reference row")
        note = f"Fidelity is measured on the out-of-bag scores of {row_text}."
        weights = study.weights[selection.indices]
        return ValidationSet(selection.rows, scores, weights, "out of bag", (note, *selection.notes))
    note = (
        f"Fidelity is measured on {format_count(len(held_out.rows), 'reference row')} that the model may have been "
        f"trained on, which can understate it. Give at least {MIN_ROW_COUNT} cases that are not in the reference."
    )
    return ValidationSet(held_out.rows, held_out.scores, held_out.weights, "reference", (note,))


def _select_unseen_cases(study: Study) -> Selection | None:
    """Return the evaluated cases, less any that repeat a reference row unless the cases are known to be held out."""
    if not study.scorable_mask.any():
        return None
    cases = EvaluatedCases.from_study(study).select()
    if not study.metadata.is_held_out and (is_repeated := find_reference_duplicates(study)[cases.indices]).any():
        note = f"Left out: {format_count(int(is_repeated.sum()), 'case')} that the reference also holds."
        cases = cases[~is_repeated].with_note(note)
    return cases.subsample(MAX_ROW_COUNT)


def lasso_surrogate(study: Study, *, label: object = None) -> Surrogate:
    """Fit a LASSO to the model's scores on the reference.

    The penalty is chosen by 5-fold cross-validation. The term of a categorical level names its baseline level.

    Parameters
    ----------
    study : Study
        The model and its data.
    label : object, optional
        The class to analyse. The default is the positive class of a binary classifier, and otherwise the first class.

    Returns
    -------
    Surrogate
        Its `coefficients` are in score units per standard deviation. Its `fidelity` is the R² on unseen cases if there
        are enough, and otherwise on out-of-bag scores or held-out reference rows; `validated_on` says which.

    Raises
    ------
    InputError
        If the reference has fewer than 12 rows of positive weight, or `label` is not a class.

    Examples
    --------
    >>> import explainers as ex
    >>> surrogate = ex.lasso_surrogate(ex.load_study("iris"), label="virginica")
    >>> surrogate.coefficients.index[0]
    'Petal width'
    """
    output = study.resolve_output(label)
    split = ReferenceSplit.from_study(study, output)
    design = split.design

    def fit_lasso() -> Arrays:
        train = split.train
        terms = _select_strongest_terms(design, train)
        coefficients, intercept = fit_lasso_cv(design.to_dense(train.rows, terms), train.scores, train.weights)
        return {"terms": terms, "coefficients": coefficients, "intercept": np.array(intercept)}

    arrays = study.cached("lasso", output, compute=fit_lasso)

    def predict(rows: np.ndarray) -> np.ndarray:
        return arrays["intercept"] + design.to_dense(rows, arrays["terms"]) @ arrays["coefficients"]

    surrogate = _validate_surrogate(study, output, split, predict)
    names = _format_term_names(study, split)
    # Adding 0.0 turns −0 into 0.
    coefficients = pd.Series(arrays["coefficients"] + 0.0, [names[term] for term in arrays["terms"]])

    notes = list(surrogate.notes)
    if len(names) > MAX_TERM_COUNT:
        text = f"Of {len(names):,} terms, the {MAX_TERM_COUNT:,} that follow the score most closely are used."
        notes.append(Note.from_text(NoteKind.TERMS, text))
    if sentinels := [str(sentinel) for sentinel in design.sentinels.values()]:
        text = f"Taken as blank, being far beyond all other values: {join_with_and(sentinels)}."
        notes.append(Note.from_text(NoteKind.SENTINEL_VALUES, text))
    coefficients = coefficients.sort_values(key=np.abs, ascending=False, kind="stable")
    return replace(surrogate, coefficients=coefficients, notes=tuple(notes))


def _select_strongest_terms(design: DesignMatrix, train: ScoredRows) -> np.ndarray:
    """Return the sorted indices of the `MAX_TERM_COUNT` design columns that covary most with `train.scores`."""
    deviations = train.weights * (train.scores - np.average(train.scores, weights=train.weights))
    columns = (design.compute_column(term, train.rows[:, j]) for term, j in enumerate(design.feature_by_column))
    covariances = [abs(column @ deviations) for column in columns]
    return np.sort(np.argsort(-np.array(covariances), kind="stable")[:MAX_TERM_COUNT])


def _format_term_names(study: Study, split: ReferenceSplit) -> list[str]:
    """Return the name of each design column, with " (vs BASELINE)" appended for a categorical level."""
    design = split.design
    names = list(design.names)
    for j, feature in enumerate(study.schema):
        if feature.levels is None:
            continue
        columns = np.flatnonzero((design.feature_by_column == j) & np.isfinite(design.level_codes))
        codes = pd.Series(np.r_[split.train.rows[:, j], split.held_out.rows[:, j]])
        baseline_counts = codes[~codes.isin(design.level_codes[columns])].value_counts()
        for term in columns:
            names[term] += f" (vs {_format_baseline(feature, baseline_counts.index.tolist())})"
    return names


def _format_baseline(feature: Feature, codes: list[float]) -> str:
    """Return a name for the levels `codes`, which have no term of their own and are sorted by descending frequency."""
    most_frequent = feature.format_value(codes[0])
    return most_frequent if len(codes) == 1 else f"{most_frequent} and {format_count(len(codes) - 1, 'rare level')}"


def tree_surrogate(study: Study, depth: int = 3, *, label: object = None) -> Surrogate:
    """Fit a shallow regression tree to the model's scores on the reference.

    A split thresholds a numeric feature, or separates one level, or the missing values, from the rest.

    Parameters
    ----------
    study : Study
        The model and its data.
    depth : int, default=3
        The maximum depth of the tree, from 1 to 6.
    label : object, optional
        The class to analyse. The default is the positive class of a binary classifier, and otherwise the first class.

    Returns
    -------
    Surrogate
        Its `rules` hold the tree, and its `fidelity` is measured as in `lasso_surrogate`.

    Raises
    ------
    InputError
        If `depth` is out of range, the reference has fewer than 12 rows of positive weight, or `label` is not a class.

    Examples
    --------
    >>> import explainers as ex
    >>> surrogate = ex.tree_surrogate(ex.load_study("iris"), depth=1, label="setosa")
    >>> bool(surrogate.fidelity > 0.9)
    True
    """
    if depth not in range(1, MAX_DEPTH + 1):
        raise InputError(f"depth must be from 1 to {MAX_DEPTH}; got {depth}.")
    output = study.resolve_output(label)
    split = ReferenceSplit.from_study(study, output)
    train = split.train
    columns = _make_tree_columns(study, split.design)

    def encode_rows(rows: np.ndarray) -> np.ndarray:
        return np.array([column.encode_rows(rows) for column in columns])

    tree = grow_regression_tree(
        encode_rows(train.rows),
        train.scores[:, None],
        train.weights,
        max_leaf_count=2**depth,
        min_leaf_size=2,
        max_depth=depth,
        categorical_columns={index for index, column in enumerate(columns) if column.fill_value is None},
    )
    surrogate = _validate_surrogate(study, output, split, lambda rows: tree.predict(encode_rows(rows))[:, 0])
    rules = RuleTree.from_tree(tree, lambda node: columns[node.column].format_split(node, tree))
    return replace(surrogate, rules=rules)


@dataclass(frozen=True)
class SurrogateTreeColumn:
    """An input column of the surrogate tree: numeric, with `fill_value` for NaN, or categorical if that is None."""

    feature: Feature
    feature_index: int
    fill_value: float | None = None

    def encode_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return this column's value for each of the encoded `rows`.

        In a categorical column, 0 is a missing value, a level is its code plus 1, and any number is 1.
        """
        values = rows[:, self.feature_index]
        if self.fill_value is not None:
            return np.where(np.isnan(values), self.fill_value, values)
        return np.where(np.isnan(values), 0, 1 if self.feature.levels is None else values + 1)

    def format_split(self, node: RegressionNode, tree: RegressionTree) -> tuple[str, str]:
        """Return the conditions of the left and the right child of `node`, which splits on this column of `tree`."""
        title = self.feature.title
        if not node.is_categorical:
            thresholds = [other.threshold for other in tree.split_nodes if other.column == node.column]
            return format_split_conditions(self.feature, node.threshold, title, thresholds)
        if node.threshold == 0:
            return f"not {title} is missing", f"{title} is missing"
        if self.feature.levels is None:
            return f"{title} is missing", f"not {title} is missing"
        condition = f"{title} = {self.feature.format_value(node.threshold - 1)}"
        return f"not {condition}", condition


def _make_tree_columns(study: Study, design: DesignMatrix) -> list[SurrogateTreeColumn]:
    """Return a categorical column for each feature, preceded for a numeric feature by a mean-imputed numeric column."""
    is_number = design.level_codes == NUMERIC_CODE
    means = dict(zip(design.feature_by_column[is_number].tolist(), design.centre[is_number].tolist()))
    columns = []
    for j, feature in enumerate(study.schema):
        if j in means:
            columns.append(SurrogateTreeColumn(feature, j, means[j]))
        columns.append(SurrogateTreeColumn(feature, j))
    return columns
