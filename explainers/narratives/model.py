"""Describe the results of global model inspection in sentences."""

import numpy as np
import pandas as pd

from explainers.core.formatting import format_count, format_number, format_percent, join_with_and
from explainers.inspection.aggregation import compute_interaction_strengths
from explainers.inspection.cohort_comparison import CohortGap
from explainers.inspection.interactions import Interactions
from explainers.inspection.model_comparison import ModelComparison
from explainers.inspection.performance import Performance
from explainers.inspection.weak_spots import WeakSpots
from explainers.methods.lime.diagnostics import verdicts
from explainers.methods.results import Explanation
from explainers.methods.summaries.many_cases import compute_mean_absolute_weights
from explainers.narratives.formatting import format_signed

MAX_MENTION_COUNT = 3


def describe_performance(result: Performance, output: int) -> list[str]:
    """Return sentences on `result` against a constant baseline, and on the class `output`'s recall and precision."""
    study = result.study
    cases = format_count(len(result.ids), "case")
    metrics = result.summary(output)
    if not study.classes:
        baseline_error = np.abs(result.truth - result.truth.mean()).mean()
        return [
            f"On {cases}, the prediction is off by {format_number(metrics['MAE'])} on average. "
            f"Always predicting their mean would be off by {format_number(baseline_error)}."
        ]
    majority_fraction = np.bincount(result.truth.astype(int)).max() / len(result.truth)
    sentences = [
        f"The model calls {format_percent(metrics['accuracy'])} of {cases} right. "
        f"Always naming the commonest class would get {format_percent(majority_fraction)}."
    ]
    title = study.get_class_title(output)
    recall, precision = metrics["recall"], metrics["precision"]
    if not np.isnan(recall):
        sentences.append(f"It finds {format_percent(recall)} of the cases that are truly “{title}” (recall).")
    if not np.isnan(precision):
        sentences.append(f"Of those that it calls “{title}”, {format_percent(precision)} are (precision).")
    return sentences


def describe_importance(shap: Explanation) -> str:
    """Return a sentence on the features with the largest mean absolute weight in `shap`."""
    importances = compute_mean_absolute_weights(shap)
    top = importances[importances > 0].nlargest(MAX_MENTION_COUNT)
    if top.empty:
        return "No feature moves the score of these cases."
    titles = join_with_and([shap.study.schema[name].title for name in top.index])
    return f"The score goes most by {titles}: {format_percent(top.sum() / importances.sum())} of all pushes, by size."


def describe_interactions(result: Interactions) -> str:
    """Return a sentence on the strongest pairwise interactions in `result`."""
    study = result.shap.study
    pairs = compute_interaction_strengths(study, result.values, len(study.schema)).stack().dropna()
    strongest = pairs[pairs > 0].nlargest(MAX_MENTION_COUNT)
    if strongest.empty:
        return "No two features act together: each adds its own part."
    parts = [
        f"{study.schema[second].title} with {study.schema[first].title} ({format_number(strength, 2)})"
        for (first, second), strength in strongest.items()
    ]
    return f"The pairs that act together most are {join_with_and(parts)}."


def format_error_metric(result: WeakSpots, error: float) -> str:
    """Format `error`, a value of `result.measure`: as a percentage for a classifier, and otherwise as a number."""
    return format_percent(error) if result.study.classes else format_number(error)


def describe_weak_spots(result: WeakSpots) -> str:
    """Return sentences on the subset of cases with the highest error in `result`, or on the absence of any."""
    overall = format_error_metric(result, result.overall)
    if not result.spots:
        return (
            f"No weak spot held up on the cases that the search did not see, where the {result.measure} is {overall}. "
            "Either the errors are spread evenly, or they are too few to tell."
        )
    worst = result.spots[0]
    error = format_error_metric(result, worst.error)
    return (
        f"The model errs most where {worst.rule}. There, the {result.measure} is {error} "
        f"on {format_count(worst.cases, 'case')} that the search did not see, against {overall} on all such cases."
    )


def summarize_lime_fits(lime: Explanation) -> str:
    """Return sentences on the fraction of the cases of `lime` that get each verdict."""
    fractions = pd.Series(verdicts(lime)).value_counts(normalize=True)
    parts = [f"{name} in {format_percent(fractions[name])}" for name in ("good", "rough", "poor") if name in fractions]
    cases = format_count(len(lime), "case")
    return f"On {cases}, LIME's fit is {join_with_and(parts)}. Do not read LIME where it is poor."


def describe_cohort_gap(result: CohortGap) -> str:
    """Return sentences on the cohorts' mean scores, and on the features that contribute most to their difference."""
    study = result.study
    title = study.get_class_title(result.output)
    quantity = f"score for “{title}”" if study.classes else f"predicted {study.metadata.target}"
    first, second = map(format_number, result.rates["mean score"])
    sentence = f"The mean {quantity} is {first} in the first cohort and {second} in the second."
    nonzero = result.contributions[result.contributions != 0]
    largest = nonzero.sort_values(key=np.abs, ascending=False)[:MAX_MENTION_COUNT]
    if largest.empty:
        return sentence
    parts = [f"{study.schema[name].title} ({format_signed(weight)})" for name, weight in largest.items()]
    return f"{sentence} The largest parts of the gap are {join_with_and(parts)}."


def describe_model_disagreement(result: ModelComparison) -> str:
    """Return a sentence on how many predicted classes differ or, for a regression, on the mean absolute difference."""
    scores = result.scores
    cases = format_count(len(scores), "case")
    if not result.study.classes:
        return f"On {cases}, the two predictions lie {format_number(scores.gap.abs().mean())} apart on average."
    first, second = (scores[f"call of {name}"] for name in result.names)
    return f"The two models make different calls in {(first != second).sum():,} of {cases}."
