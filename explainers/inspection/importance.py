"""Global feature importance: impurity-based (Gini) and by permutation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core.errors import find_name_index
from explainers.core.formatting import format_count
from explainers.core.stats import sample_indices, sample_weighted_indices
from explainers.models.protocol import require_trees
from explainers.models.tree_model import TreeModel
from explainers.runtime.progress import report_step
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.scoring import predict_encoded
from explainers.studies.study import Study

IMPORTANCE_KINDS = ("gini", "permutation")
MAX_CASE_COUNT = 1000
MIN_PERMUTED_ROW_COUNT = 1000  # Per feature. A smaller set of cases is permuted repeatedly to reach it.
PERMUTED_ROW_BUDGET = 50_000  # Over all features; only for models that are not black boxes.


@dataclass(frozen=True, eq=False)
class Importance:
    """`values` by feature name, largest first. `measure` names them, and `notes` say which rows they describe."""

    values: pd.Series
    measure: str
    notes: tuple[str, ...]


def importance(study: Study, kind: str | None = None) -> pd.Series:
    """Compute the global importance of each feature.

    Parameters
    ----------
    study : Study
        The model and its data.
    kind : {"gini", "permutation"}, optional
        The default is "gini" for a tree model and "permutation" otherwise.

        "gini" is the feature's fraction of the total impurity decrease in training, so the values sum to 1.

        "permutation" is the increase in mean squared error when the feature is permuted among the cases that
        `performance` uses, however few they are. If no case has a known truth, the error is measured against the
        model's own scores. A row whose indicator column changes takes that column's whole group from the other row.

    Returns
    -------
    pandas.Series
        The importances by feature name, in descending order.

    Raises
    ------
    InputError
        If `kind` is unknown, or is "gini" for a model without trees.

    Examples
    --------
    >>> import explainers as ex
    >>> sorted(ex.importance(ex.load_study("iris")).index[:2])
    ['petal_length', 'petal_width']
    """
    return compute_importance(study, kind).values


def compute_importance(study: Study, kind: str | None = None) -> Importance:
    """Return the values of `importance` with their measure and notes."""
    default_kind = "gini" if study.model.has_trees else "permutation"
    kind = IMPORTANCE_KINDS[find_name_index(kind or default_kind, IMPORTANCE_KINDS, "kind of importance")]
    if kind == "permutation":
        return _compute_permutation_importance(study)
    trees = require_trees(study.model, "Gini importance needs")
    values = study.cached("gini", compute=lambda: _compute_gini_importance(trees, len(study.schema)))
    cohort_note = "Gini importance comes from training, and is the same for every cohort."
    notes = (cohort_note,) if study.metadata.cohort_condition else ()
    return Importance(_sort_by_value(study, values, kind), "share of the fall in impurity", notes)


def rank_features(study: Study) -> list[str]:
    """Return the feature names by descending importance, for menus and panels. It does not depend on the cases.

    A tree model uses Gini importance, and any other the permutation importance for its own scores on reference rows.
    """
    if study.model.has_trees:
        return list(importance(study, "gini").index)

    def compute_ranking() -> list[str]:
        rows = study.reference_rows[sample_weighted_indices(study.weights, MAX_CASE_COUNT)]
        increases = _permute_features(study, rows, predict_encoded(study, rows))
        return list(_sort_by_value(study, increases, "permutation").index)

    return study.cached("feature ranking", compute=compute_ranking)


def _sort_by_value(study: Study, values: np.ndarray, kind: str) -> pd.Series:
    return pd.Series(values, study.features, name=kind).sort_values(ascending=False, kind="stable")


def _compute_gini_importance(model: TreeModel, feature_count: int) -> np.ndarray:
    """Return each feature's fraction of the total impurity decrease, preferring the values that the model stores.

    Otherwise a split contributes n_left·n_right / n times the squared difference between its children's values.
    """
    if model.importance is not None:
        decreases = np.bincount(model.owner, model.importance, feature_count)
    else:
        forest = model.forest
        split_nodes = np.flatnonzero(~forest.is_leaf)
        left = forest.splits.left[split_nodes]
        right = forest.splits.right[split_nodes]
        size = forest.cover[left] * forest.cover[right] / np.maximum(forest.cover[left] + forest.cover[right], 1e-300)
        squared_difference = sum((value[left] - value[right]) ** 2 for value in forest.value)
        decreases = np.bincount(model.split_feature[split_nodes], size * squared_difference, feature_count)
    return decreases / (decreases.sum() or 1)


def _compute_permutation_importance(study: Study) -> Importance:
    evaluated = EvaluatedCases.from_study(study)
    if evaluated.labelled_mask.any():
        selection = evaluated.select_labelled().subsample(MAX_CASE_COUNT)
        codes = study.truth_codes[selection.indices, None]
        targets = (codes == np.arange(len(study.classes))).astype(float) if study.classes else codes
        measure = "rise in squared error"
    else:
        selection = evaluated.select().subsample(MAX_CASE_COUNT)
        targets = predict_encoded(study, selection.rows)
        measure = "mean squared change in score"
    rows = selection.rows
    increases = study.cached("permutation", rows, targets, compute=lambda: _permute_features(study, rows, targets))
    scope = f"Each feature is shuffled among {format_count(len(rows), 'case')}; one that is constant in them gets 0."
    return Importance(_sort_by_value(study, increases, "permutation"), measure, (scope, *selection.notes))


def _permute_features(study: Study, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return, per feature, the expected rise in mean squared error against `targets` under a random permutation.

    `targets` has shape (row_count, output_count). The n cyclic shifts of the n encoded `rows` give each row the value
    of each row once, so their mean is that expectation. Shift 0 adds nothing. All other shifts are used if the limit on
    permuted rows allows, and a seeded sample of them otherwise.
    """
    row_count, feature_count = rows.shape
    if row_count < 2:
        return np.zeros(feature_count)
    budget = PERMUTED_ROW_BUDGET // feature_count if study.model.has_exact_attributions else 0
    shifts = 1 + sample_indices(row_count - 1, max(max(budget, MIN_PERMUTED_ROW_COUNT) // row_count, 1))
    order = np.random.default_rng(0).permutation(row_count)
    donors = order[(np.arange(row_count) + shifts[:, None]) % row_count].ravel()
    recipients = np.tile(order, len(shifts))
    baseline_errors = ((predict_encoded(study, rows) - targets) ** 2)[recipients]
    increases = np.zeros(feature_count)
    for j in range(feature_count):
        with report_step("Shuffling features", j / feature_count):
            permuted = study.feature_map.copy_column(rows[recipients], j, rows, donors)
            increases[j] = np.mean((study.model.predict(permuted) - targets[recipients]) ** 2 - baseline_errors)
    return increases * (row_count - 1) / row_count
