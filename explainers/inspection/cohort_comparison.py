"""Compare two cohorts: their rates, and the decomposition by feature of the difference in their mean scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.inspection.group_rates import compute_group_rates
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.registry import explain_evaluated_cases
from explainers.methods.request import Request
from explainers.models.units import is_intermediate_unit
from explainers.runtime.progress import report_step
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.selection import describe_sample
from explainers.studies.study import Study

COMPLEMENT_NAME = "all other cases"
MAX_CHUNK_CELL_COUNT = 500_000  # The number of rows × features that are explained in one chunk.


@dataclass(frozen=True, eq=False)
class CohortGap(NotebookDisplayMixin):
    """The result of `compare_cohorts`.

    Attributes
    ----------
    study : Study
        The model and its data.
    output : int
        The index of the class whose scores are compared.
    rates : pandas.DataFrame
        One row per cohort: its number of cases, mean score and, where the truth is known, error rates.
    contributions : pandas.Series
        Per feature, the first cohort's mean attribution minus the second's. They sum to `gap`.
    means : tuple of float
        The mean model output of each cohort.
    unit : str
        The unit of `contributions`, `means` and `gap`.
    notes : tuple of str
        Which cases were excluded, sampled or shared.
    """

    study: Study
    output: int
    rates: pd.DataFrame
    contributions: pd.Series
    means: tuple[float, float]
    unit: str
    notes: tuple[str, ...]

    @property
    def gap(self) -> float:
        """The first cohort's mean output minus the second's."""
        return self.means[0] - self.means[1]


@dataclass(frozen=True)
class _MeanExplanation:
    """A cohort's mean `score` and its mean attribution `weights` of shape (feature_count,), both in `unit`."""

    score: float
    weights: np.ndarray
    unit: str
    notes: tuple[str, ...] = ()


def compare_cohorts(study: Study, first: str, second: str | None = None, *, label: object = None) -> CohortGap:
    """Compare the cases that satisfy one condition with those that satisfy another.

    Both cohorts consist of the evaluated cases, as in `performance`.

    Parameters
    ----------
    study : Study
        The model and its data.
    first : str
        The condition that selects the first cohort, as in `Study.where`.
    second : str, optional
        The condition that selects the second cohort. The default is the complement of `first`.
    label : object, optional
        The class to compare, to which `score` in a condition also refers. The default is the positive class of a binary
        classifier, and otherwise the first class.

    Returns
    -------
    CohortGap
        The cohorts' `rates`, and the `contributions` by feature that sum to the `gap` between their mean scores.

    Raises
    ------
    InputError
        If a condition is invalid, a cohort is empty, or `label` is not a class.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.compare_cohorts(ex.load_study("toy"), "x1 > 0")
    >>> bool(abs(result.contributions.sum() - result.gap) < 1e-9)
    True
    """
    return compute_cohort_gap(study, first, second, label, condition_label=label)


def compute_cohort_gap(
    study: Study, first: str, second: str | None, label: object, condition_label: object
) -> CohortGap:
    """Return the result of `compare_cohorts`, where `score` in a condition is that of the class `condition_label`."""
    output = study.resolve_output(label)
    first_cohort = study.where(first, label=condition_label)
    if second is None and len(first_cohort.cases) == len(study.cases):
        raise InputError(f"Every case satisfies {first!r}, so there are no other cases to compare this cohort with.")
    second_cohort = study.where(second or f"not ({first})", label=condition_label)
    cohorts = [EvaluatedCases.from_study(first_cohort), EvaluatedCases.from_study(second_cohort)]
    means = [_compute_mean_explanation(cohort, output) for cohort in cohorts]
    names = first, second or COMPLEMENT_NAME
    rates = pd.concat(
        compute_group_rates(cohort, output, np.full(len(cohort.mask), name, object))
        for cohort, name in zip(cohorts, names)
    )
    notes = [f"{note} (In the {name} cohort.)" for name, mean in zip(("first", "second"), means) for note in mean.notes]
    if overlap_count := int(first_cohort.ids[cohorts[0].mask].isin(second_cohort.ids[cohorts[1].mask]).sum()):
        notes.append(f"The cohorts share {overlap_count:,} of their cases.")
    if is_intermediate_unit(means[0].unit, study.model.unit):
        notes.append(f"The contributions make up the gap in {means[0].unit}, not that in the final score.")
    rates = rates.dropna(axis=1, how="all").rename_axis("cohort")
    contributions = pd.Series(means[0].weights - means[1].weights, study.features, name="contribution")
    return CohortGap(study, output, rates, contributions, (means[0].score, means[1].score), means[0].unit, tuple(notes))


def _compute_mean_explanation(evaluated: EvaluatedCases, output: int) -> _MeanExplanation:
    """Return the mean score and attributions of the `evaluated` cases, for the class at index `output`.

    A tree or linear model is explained on every case, in chunks. Any other model is explained on a sample.
    """
    cohort = evaluated.study
    if not FLOOR.is_applicable(cohort):
        sample = explain_evaluated_cases(cohort, FLOOR, output)
        notes = [*evaluated.get_notes(), *describe_sample(sample.selection, "the contributions")]
        return _MeanExplanation(sample.parts.score.mean(), sample.parts.weights.mean(axis=0), sample.unit, tuple(notes))
    selection = evaluated.select()
    chunks = selection.split_into_chunks(max(MAX_CHUNK_CELL_COUNT // len(cohort.schema), 1))
    score = 0.0
    weights = np.zeros(len(cohort.schema))
    for chunk_index, chunk in enumerate(chunks):
        with report_step("Explaining the cohorts", chunk_index / len(chunks)):
            result = FLOOR.explain(Request(cohort, chunk, cohort.get_class_label(output), use_cache=False))
        score += result.parts.score.sum()
        weights += result.parts.weights.sum(axis=0)
    case_count = len(selection.ids)
    return _MeanExplanation(score / case_count, weights / case_count, result.unit, tuple(evaluated.get_notes()))
