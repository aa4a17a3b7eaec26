"""Edit a case, search for the smallest edit that changes its predicted class, and find similar cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from explainers.cases.constraints import Bounds, FeatureConstraints
from explainers.core.errors import InputError, check_count
from explainers.core.formatting import format_number
from explainers.core.schema import Schema
from explainers.core.stats import sample_indices
from explainers.methods.lime.marginals import get_feature_statistics
from explainers.methods.request import get_displayed_output
from explainers.models.protocol import require_trees
from explainers.models.trees.traversal import iterate_leaf_indices
from explainers.runtime.progress import report
from explainers.studies.construction.parsed_table import ParsedTable
from explainers.studies.indicators.collapsed import collapse_study, expand_study
from explainers.studies.scoring import predict_encoded
from explainers.studies.study import Study

DONOR_COUNT = 24  # The nearest reference rows of another predicted class, which donate values.
REFINED_CANDIDATE_COUNT = 8  # The cheapest candidates, which are moved back towards the case.
MAX_GRID_SIZE = 48  # The values that are tried for each single feature.
COST_PER_CHANGED_FEATURE = 0.5  # In standard deviations.
# The fractions of a change that are tried in its place.
BACKTRACK_FRACTIONS = np.array([0, 0.25, 0.5, 0.7, 0.85, 0.95])
MAX_POOL_SIZE = 10_000  # The reference rows from which new values are taken.
MAX_CANDIDATE_COUNT = 4000  # Applies separately to single-feature and to donor candidates.
MAX_REFINEMENT_COUNT = 40
MAX_COMPARED_ROW_COUNT = 30_000  # Applies separately to the cases and to the reference in `similar_cases`.


def what_if(study: Study, case: object, changes: Mapping[str, object]) -> Study:
    """Return a study that contains one case with some of its values changed. Explain it like any other.

    Parameters
    ----------
    study : Study
        The study that contains the case.
    case : object
        The id of the case.
    changes : mapping of str to object
        New values by feature name, in the table's units and levels; None is a missing value. For mutually exclusive
        indicator columns, give the level, as in {"plan": "pro"}, or a column, as in {"plan_pro": 1}, which clears the
        group's other columns.

    Returns
    -------
    Study

    Raises
    ------
    InputError
        If the case or a feature is unknown, or the model cannot score the changed case.

    Examples
    --------
    >>> import explainers as ex
    >>> study = ex.load_study("iris")
    >>> edited = ex.what_if(study, study.ids[0], {"petal_length": 6.5, "petal_width": 2.3})
    >>> edited.classes[edited.predicted_classes[0]]
    'virginica'
    """
    study = expand_study(study)
    selection = study.select([case])
    index = study.cases.index[selection.indices]
    row, column_changes = study.feature_map.apply_changes(selection.rows[0], changes)
    frame = study.schema.decode(row[None]).set_axis(index)
    for name, value in column_changes.items():
        frame[name] = pd.Series([value], index, object)
    edited = study.with_cases(ParsedTable(frame))  # The values may be text from a form.
    if edited.errors_by_row:
        raise InputError(f"Case {selection.ids[0]} cannot be scored with these changes: {edited.errors_by_row[0]}.")
    return edited.with_metadata(replace(edited.metadata, is_edited=True))


@dataclass(frozen=True)
class Flip:
    """A counterfactual: the smallest change that was found to alter the predicted class.

    Attributes
    ----------
    changes : dict
        The new values by table column, which `what_if` accepts.
    call : str
        The title of the class that the model predicts after the change.
    score : float
        The score of the class `scored` after the change.
    scored : str
        The title of the explained class, which need not be the predicted one.
    feature_changes : dict
        Like `changes`, but with one level for a group of indicator columns.
    """

    changes: dict[str, object]
    call: str
    score: float
    scored: str
    feature_changes: dict[str, object]


def smallest_flip(
    study: Study, case: object, *, label: object = None, locked: Iterable[str] | None = (), bounds: Bounds | None = None
) -> Flip | None:
    """Search for the smallest change to a case that makes the model predict another class.

    The size of a change is its sum in standard deviations, plus 0.5 for each changed feature. New values lie within the
    reference's range, and are rounded as they are displayed before they are scored. The search is heuristic.

    Parameters
    ----------
    study : Study
        A classification study. In a study from `what_if`, the search starts from the edited values.
    case : object
        The id of the case.
    label : object, optional
        The class for `Flip.score`. By default the positive one of two, else the one that scores highest afterwards.
    locked : iterable of str, optional
        The features that keep their values.
    bounds : mapping or str, optional
        By feature, (lowest, highest) with None for no limit, or a category's allowed levels. Or the same as text, as in
        "age >= 30 and job in (a, b)". Like `locked`, it can name a group of indicator columns or its columns.

    Returns
    -------
    Flip or None
        None if no change was found.

    Raises
    ------
    InputError
        If `study` is a regression, or `case`, `label`, `locked` or `bounds` is invalid.

    Examples
    --------
    >>> import explainers as ex
    >>> study = ex.Study(lambda rows: [[0, 1] if x > 2 else [1, 0] for x in rows.x0], [[1], [2], [3], [4]])
    >>> ex.smallest_flip(study, 0).changes
    {'x0': 3}
    """
    if not study.classes:
        raise InputError("A regression has no predicted class to flip. Use what_if to see how its score changes.")
    study.resolve_output(label)  # This rejects an unknown label before the search.
    table_study = expand_study(study)
    table_row = table_study.select([case]).rows[0]
    study = collapse_study(table_study)
    row = study.select([case]).rows[0]
    report("Looking for the smallest change")
    constraints = FeatureConstraints.from_options(table_study, table_row, locked, bounds)
    counterfactual = _CounterfactualSearch(study, row, constraints).run()
    if counterfactual is None:
        return None
    scores = study.model.predict(counterfactual[None])
    output = get_displayed_output(study, scores[0], label)
    expanded = table_study.feature_map.expand_rows(counterfactual[None])[0]
    return Flip(
        changes=_decode_changes(table_study.schema, table_row, expanded),
        call=study.get_class_title(int(study.predict_classes(scores, counterfactual[None])[0])),
        score=float(scores[0, output]),
        scored=study.get_class_title(output),
        feature_changes=_decode_changes(study.schema, row, counterfactual),
    )


def _decode_changes(schema: Schema, before: np.ndarray, after: np.ndarray) -> dict[str, object]:
    """Return the decoded values of the encoded row `after` that differ from `before`, by feature name."""
    indices = np.flatnonzero(~_is_equal(after, before))
    return {schema[index].name: schema[index].decode(after[[index]]).tolist()[0] for index in indices}


class _CounterfactualSearch:
    """Find rows with another predicted class than `row`, then move the cheapest of them back towards it."""

    def __init__(self, study: Study, row: np.ndarray, constraints: FeatureConstraints) -> None:
        self.study = study
        self.constraints = constraints
        self.row = row
        self.statistics = get_feature_statistics(study)
        self.original_class = study.predict_classes(predict_encoded(study, row[None]), row[None])[0]
        self.numeric_mask = np.array([feature.levels is None for feature in study.schema])

    def run(self) -> np.ndarray | None:
        """Return the cheapest counterfactual row that was found, or None."""
        candidates = self.generate_candidates()
        if not len(candidates):
            return None
        cheapest = self.select_cheapest(candidates, REFINED_CANDIDATE_COUNT)
        refined = np.array([self.refine(candidate) for candidate in cheapest])
        return refined[self.compute_cost(refined).argmin()]

    def generate_candidates(self) -> np.ndarray:
        """Return feasible rows with another predicted class, regardless of their cost."""
        study = self.study
        pool = study.reference_rows[sample_indices(len(study.weights), MAX_POOL_SIZE)]
        allowed = self.constraints.apply(pool, self.row)
        donors = allowed[study.predict_classes(predict_encoded(study, allowed), allowed) != self.original_class]
        donors = self.select_cheapest(donors, DONOR_COUNT)
        donor_candidates = _make_donor_candidates(study, self.row, donors, self.original_class)
        candidates = self.make_feasible(np.vstack([_make_single_feature_candidates(self.row, pool), *donor_candidates]))
        return np.unique(candidates[self.is_flipped(candidates)], axis=0)

    def refine(self, best: np.ndarray) -> np.ndarray:
        """Greedily move one changed value at a time back towards the case, while the predicted class still differs."""
        for _ in range(MAX_REFINEMENT_COUNT):
            changed_indices = np.flatnonzero(~_is_equal(best, self.row)).tolist()
            steps = self.make_feasible(np.vstack([self.make_backtracking_steps(best, i) for i in changed_indices]))
            candidates = steps[self.is_flipped(steps) & (self.compute_cost(steps) < self.compute_cost(best))]
            if not len(candidates):
                break
            best = candidates[self.compute_cost(candidates).argmin()]
        return best

    def make_backtracking_steps(self, candidate: np.ndarray, feature_index: int) -> np.ndarray:
        """Return copies of `candidate` with one feature reverted: fully or, for a number, partly."""
        original = self.row[feature_index]
        difference = candidate[feature_index] - original
        is_continuous = self.numeric_mask[feature_index] and not np.isnan(difference)
        values = original + BACKTRACK_FRACTIONS * difference if is_continuous else np.array([original])
        rows = np.tile(candidate, (len(values), 1))
        rows[:, feature_index] = values
        return rows

    def is_flipped(self, rows: np.ndarray) -> np.ndarray:
        return self.study.predict_classes(self.study.model.predict(rows), rows) != self.original_class

    def compute_cost(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's distance from the case. A change of level or of missingness is one standard deviation."""
        sd = np.where(self.statistics.sd > 0, self.statistics.sd, 1)
        distances = np.nan_to_num(np.abs(rows - self.row) / sd, nan=1)
        change_costs = np.where(self.numeric_mask, distances, 1) + COST_PER_CHANGED_FEATURE
        return np.where(_is_equal(rows, self.row), 0, change_costs).sum(axis=-1)

    def select_cheapest(self, rows: np.ndarray, max_count: int) -> np.ndarray:
        return rows[np.argsort(self.compute_cost(rows))[:max_count]]

    def make_feasible(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` with changed numbers rounded and clipped to the reference's range, then constrained."""
        rows = rows.copy()
        for feature_index in np.flatnonzero(self.numeric_mask):
            feature = self.study.schema[feature_index]
            is_changed = (rows[:, feature_index] != self.row[feature_index]) & ~np.isnan(rows[:, feature_index])
            values, inverse = np.unique(rows[is_changed, feature_index], return_inverse=True)
            if not feature.is_integer:
                values = np.array([float(format_number(value, feature.digits)) for value in values])
            low, high = self.statistics.minimum[feature_index], self.statistics.maximum[feature_index]
            rows[is_changed, feature_index] = np.clip(feature.round_to_valid_values(values), low, high)[inverse]
        return self.constraints.apply(rows, self.row)


def _is_equal(rows: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Compare elementwise, with NaN equal to NaN."""
    return (rows == row) | (np.isnan(rows) & np.isnan(row))


def _make_single_feature_candidates(row: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Return copies of `row`, each with one feature set to a value from a grid over its values in `pool`."""
    grid_size = max(min(MAX_GRID_SIZE, MAX_CANDIDATE_COUNT // len(row)), 4)
    candidates = [np.empty((0, len(row)))]
    for feature_index, column in enumerate(pool.T):
        values = np.unique(column[~np.isnan(column)])
        grid_indices = np.linspace(0, len(values) - 1, min(grid_size, len(values))).astype(int)
        rows = np.tile(row, (len(grid_indices), 1))
        rows[:, feature_index] = values[grid_indices]
        candidates.append(rows)
    return np.vstack(candidates)


def _make_donor_candidates(study: Study, row: np.ndarray, donors: np.ndarray, original_class: int) -> list[np.ndarray]:
    """Return, for each of `donors`, copies of `row` that take 1, 2, … of its values.

    `donors` are encoded reference rows with another predicted class. The values that individually lower the score of
    `original_class` most are taken first.
    """
    feature_count = len(row)
    candidates = []
    for donor in donors[: max(MAX_CANDIDATE_COUNT // feature_count, 2)]:
        single_changes = np.where(np.eye(feature_count, dtype=bool), donor, row)
        order = np.argsort(study.model.predict(single_changes)[:, original_class], kind="stable")
        rank = np.argsort(order)
        candidates.append(np.where(rank <= np.arange(feature_count)[:, None], donor, row))
    return candidates


def similar_cases(
    study: Study,
    case: object,
    n: int = 8,
    like: np.ndarray | None = None,
    *,
    label: object = None,
    edited: Study | None = None,
) -> pd.DataFrame:
    """Return the labelled rows that share a leaf with a case in the most trees.

    Parameters
    ----------
    study : Study
        A study of a tree model. Both its cases and its reference are searched.
    case : object
        The id of the case.
    n : int, default 8
        The number of rows to return.
    like : ndarray of shape (feature_count,), optional
        An encoded row to use in place of the case's values.
    label : object, optional
        The class whose scores are returned. By default the positive one of two, else the case's predicted class.
    edited : Study, optional
        The study from `what_if` whose schema encoded `like`.

    Returns
    -------
    DataFrame
        The columns are `source` ("case" or "reference"), `id`, `shared` (the fraction of the trees), `score` and
        `truth`.

    Raises
    ------
    InputError
        If `n` is below 1, the model has no trees, or no other row has a known truth.

    Examples
    --------
    >>> import explainers as ex
    >>> study = ex.load_study("iris").where("truth = setosa")
    >>> ex.similar_cases(study, study.ids[0], n=3).truth.tolist()
    ['setosa', 'setosa', 'setosa']
    """
    check_count("n", n)
    scoring_study = edited or study
    model = require_trees(scoring_study.model, "Shared leaves need")
    selection = study.select([case])
    table, candidates = _collect_labelled_rows(study, excluded_index=selection.indices[0])
    if table.empty:
        raise InputError("No other row has a known truth. Give a target column.")
    row = selection.rows[0] if like is None else like
    leaves_by_tree = iterate_leaf_indices(model.forest, model.prepare(np.vstack([row, candidates])))
    shared_counts = sum(leaf[1:] == leaf[0] for leaf in leaves_by_tree)
    table = table.assign(shared=shared_counts / model.forest.tree_count).nlargest(n, "shared")

    scores = predict_encoded(scoring_study, np.vstack([row, candidates[table.index]]))
    output = get_displayed_output(study, scores[0], label)
    truth = table.pop("truth")
    if study.classes:
        truth = truth.map(lambda code: study.get_class_title(int(code)))
    return table.assign(score=scores[1:, output], truth=truth).reset_index(drop=True)


def _collect_labelled_rows(study: Study, excluded_index: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the source, id and truth of the labelled rows except the case at `excluded_index`, and their values."""
    case_mask = study.scorable_mask & ~np.isnan(study.truth_codes)
    case_mask[excluded_index] = False
    sources = {"case": (study.ids, study.case_rows, study.truth_codes, case_mask)}
    if not np.array_equal(study.case_rows, study.reference_rows, equal_nan=True):
        reference_mask = ~np.isnan(study.target_codes)
        sources["reference"] = (study.reference_ids, study.reference_rows, study.target_codes, reference_mask)
    tables, rows = [], []
    for source, (ids, values, truth, mask) in sources.items():
        indices = np.flatnonzero(mask)[sample_indices(int(mask.sum()), MAX_COMPARED_ROW_COUNT)]
        tables.append(pd.DataFrame({"source": source, "id": ids[indices], "truth": truth[indices]}))
        rows.append(values[indices])
    return pd.concat(tables, ignore_index=True), np.vstack(rows)
