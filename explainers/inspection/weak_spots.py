"""Find cohorts with elevated error: rules are searched on half of the labelled cases and tested on the rest."""

from dataclasses import asdict, dataclass, fields, replace

import numpy as np
import pandas as pd

from explainers.core.formatting import format_count
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.inspection.performance import performance
from explainers.inspection.rule_search import BinnedFeature, RuleSearch
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.query.evaluator import evaluate_condition
from explainers.studies.study import Study

SIGNIFICANCE_LEVELS = (0.006, 0.001, 0.001, 0.001, 0.001)  # One per rule; the family-wise error rate is at most 1%.
MIN_SPOT_CASE_COUNT = 5  # Counted in the search set.
MIN_SPOT_FRACTION = 0.005
MAX_SEARCH_CELL_COUNT = 2_000_000


@dataclass(frozen=True)
class WeakSpot:
    """A `rule`, the number of test `cases` that it matches, their mean `error` and its 95% interval (`low`, `high`).

    `all_cases` counts every evaluated case that the rule matches, including those of the search set.
    """

    rule: str
    cases: int
    error: float
    low: float
    high: float
    all_cases: int


@dataclass(frozen=True, eq=False)
class WeakSpots(NotebookDisplayMixin):
    """The result of `weak_spots`.

    Attributes
    ----------
    study : Study
        The model and its data.
    spots : tuple of WeakSpot
        The confirmed rules, by descending error.
    overall : float
        The mean error of all test cases.
    unseen : pandas.Index
        The ids of the test cases, which the search did not use.
    notes : tuple of str
        Which cases were excluded; the last note gives the sizes of the search and test sets.
    """

    study: Study
    spots: tuple[WeakSpot, ...]
    overall: float
    unseen: pd.Index
    notes: tuple[str, ...]

    @property
    def measure(self) -> str:
        """The name of the error metric."""
        return "error rate" if self.study.classes else "mean absolute error"

    def to_frame(self) -> pd.DataFrame:
        """Return one row per spot, by descending error. `study.where(rule)` selects a spot's cohort."""
        return pd.DataFrame(map(asdict, self.spots), columns=[field.name for field in fields(WeakSpot)])


def weak_spots(study: Study, seed: int | None = 0) -> WeakSpots:
    """Find up to five rules, of up to three conditions each, under which the model's error is elevated.

    The error is the misclassification rate or, for a regression, the mean absolute error. Rules are searched on a
    random half of the labelled cases. A rule is reported only if a significance test on the other half confirms it, and
    with that half's statistics.

    Parameters
    ----------
    study : Study
        The model and its data.
    seed : int or None, default=0
        The seed of the split into search and test sets.

    Returns
    -------
    WeakSpots
        The confirmed `spots`, which may be empty, and the `overall` error.

    Raises
    ------
    InputError
        If no case has a known truth.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.weak_spots(ex.load_study("iris"))
    >>> result.measure, result.spots
    ('error rate', ())
    """
    evaluation = performance(study)
    errors = evaluation.errors()
    case_indices = study.ids.get_indexer(evaluation.ids)
    shuffled = np.random.default_rng(seed).permutation(len(errors))
    search_count = min(len(errors) // 2, MAX_SEARCH_CELL_COUNT // len(study.schema))
    search_indices, test_indices = np.split(shuffled, [search_count])
    rules = _search_rules(study, study.case_rows[case_indices[search_indices]], errors[search_indices])

    evaluated_mask = EvaluatedCases.from_study(study).mask
    test_errors = errors[test_indices]
    is_uncovered = np.ones(len(test_indices), bool)  # Each rule is tested on the cases outside the earlier spots.
    spots = []
    for rule, alpha in zip(rules, SIGNIFICANCE_LEVELS):
        rule_mask = evaluate_condition(study, rule)
        is_match = rule_mask[case_indices[test_indices]]
        if _compute_p_value(study, test_errors[is_match & is_uncovered], test_errors[~is_match & is_uncovered]) < alpha:
            spot_errors = test_errors[is_match]
            low, high = _compute_confidence_interval(study, spot_errors)
            match_count = int(rule_mask[evaluated_mask].sum())
            spots.append(WeakSpot(rule, len(spot_errors), float(spot_errors.mean()), low, high, match_count))
            is_uncovered &= ~is_match
    spots.sort(key=lambda spot: -spot.error)
    search_text = format_count(search_count, "case")
    split_note = f"Rules were sought on {search_text}. The figures are from the other {len(test_indices):,}."
    test_ids = evaluation.ids[np.sort(test_indices)]
    return WeakSpots(study, tuple(spots), float(test_errors.mean()), test_ids, (*evaluation.notes, split_note))


def _search_rules(study: Study, rows: np.ndarray, errors: np.ndarray) -> list[str]:
    """Return rules by sequential covering: each is the best among the `rows` that the earlier ones do not match."""
    feature_indices = [j for j, feature in enumerate(study.schema) if not feature.is_free_text]
    columns = [BinnedFeature.from_values(study.schema[j], rows[:, j]) for j in feature_indices]
    min_row_count = max(MIN_SPOT_CASE_COUNT, int(MIN_SPOT_FRACTION * len(rows)))
    search = RuleSearch(columns, errors, np.ones(len(rows), bool), min_row_count)
    rules: list[str] = []
    while len(rules) < len(SIGNIFICANCE_LEVELS) and len(np.unique(errors[search.candidate_mask])) > 1:
        if not (rule := search.find_best_rule()):
            break
        rules.append(search.format_rule(rule))
        search = replace(search, candidate_mask=search.candidate_mask & ~search.evaluate_rule(rule))
    return rules


def _compute_p_value(study: Study, spot_errors: np.ndarray, other_errors: np.ndarray) -> float:
    """Return the one-sided p-value for `spot_errors` exceeding `other_errors`.

    A classifier uses Fisher's exact test, and a regression the Mann-Whitney U test.
    """
    from scipy import stats

    if min(len(spot_errors), len(other_errors)) < 2 or spot_errors.mean() <= other_errors.mean():
        return 1.0
    if study.classes:
        errors = np.r_[spot_errors, other_errors]
        return float(stats.hypergeom.sf(spot_errors.sum() - 1, len(errors), int(errors.sum()), len(spot_errors)))
    return float(stats.mannwhitneyu(spot_errors, other_errors, alternative="greater").pvalue)


def _compute_confidence_interval(study: Study, errors: np.ndarray) -> tuple[float, float]:
    """Return the 95% interval of the mean of `errors`: Wilson's for a classifier, and Student's for a regression."""
    from scipy import stats

    if study.classes:
        low, high = stats.binomtest(int(errors.sum()), len(errors)).proportion_ci(method="wilson")
        return float(low), float(high)
    margin = stats.t.ppf(0.975, len(errors) - 1) * stats.sem(errors)
    return float(max(errors.mean() - margin, 0)), float(errors.mean() + margin)
