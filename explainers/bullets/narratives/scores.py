"""Describe a bullet comparison in sentences, which are generated from its numbers by fixed templates."""

import numpy as np

from explainers.bullets.lands import has_scans
from explainers.bullets.scans.diagnostics import get_bullet_pair_warnings
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.bullets.scores import BulletComparison
from explainers.core.formatting import format_count
from explainers.models.units import LEAF_PROPORTION, VOTE_FRACTION
from explainers.narratives.attributions import describe_attributions, describe_suspect_features
from explainers.narratives.formatting import describe_score_range
from explainers.studies.validation.suspect_features import suspect_features

NO_DECISION_NOTE = "Limewood makes no call on a pair of bullets: the threshold for lands does not apply to them."
GLOSSARY = {
    "Score": "A number from 0 to 1. For a forest it is a share of its trees' votes, not the chance of a match.",
    "Base": "The model's average score, before it has seen anything of this case. Every push starts from there.",
    "Reference": "The known cases that the model learnt from. “Low” and “high” compare a value with them.",
    "Threshold": "The score from which the model calls one pair of lands a match. There is none for whole bullets.",
}
MIN_PHASE_MARGIN = 0.05  # A best phase that exceeds the next by less is described as uncertain.


def _describe_bullet_score(comparison: BulletComparison) -> list[str]:
    study = comparison.study
    pair = comparison.pair
    summary = (
        f"The bullet score is {pair.score:.2f}: the mean of {pair.lands} land scores "
        f"at the best alignment, phase {pair.phase}."
    )
    if study.model.unit in (VOTE_FRACTION, LEAF_PROPORTION):
        summary += " Each land score is a share of tree votes."
    if np.isnan(pair.next_score):
        return [summary]
    if pair.score - pair.next_score < MIN_PHASE_MARGIN:
        margin_text = "so the lead is narrow and the alignment is uncertain"
    else:
        # Rounding first makes the difference agree with the two displayed scores.
        best, second = (float(f"{score:.2f}") for score in (pair.score, pair.next_score))
        margin_text = f"which is {best - second:.2f} lower"
    return [summary, f"The next best phase scores {pair.next_score:.2f}, {margin_text}."]


def _describe_land_sensitivity(comparison: BulletComparison) -> str:
    """Describe how the bullet score and the best phase change when any one land is excluded."""
    results = comparison.without.dropna()
    if results.empty:
        return "With any one land left out, too few remain to give a score."
    changed_count = int((results.phase != comparison.pair.phase).sum())
    phase_text = f"changes for {changed_count} of the {len(results)} lands" if changed_count else "stays the same"
    score_text = describe_score_range(results.score, comparison.score)
    return f"With any one land left out, the score {score_text}, and the best phase {phase_text}."


def _describe_rank(comparison: BulletComparison, output: int) -> str:
    """Describe where the score lies among the other bullet pairs whose true class has the index `output`."""
    title = comparison.study.get_class_title(output)
    other_scores = comparison.others.score[comparison.others.truth == title]
    noun = f"other known “{title}” pair"
    if other_scores.empty:
        return f"The study has no {noun} to compare it with."
    below_count = int((other_scores < comparison.score).sum())
    counts_text = f"{below_count} below this one, {len(other_scores) - below_count} at or above it"
    return f"The study has {format_count(len(other_scores), noun)}: {counts_text}."


def bullet_words(comparison: BulletComparison) -> dict[str, list[str]]:
    """Describe a bullet comparison in sentences.

    Parameters
    ----------
    comparison : BulletComparison
        A result of `explain_bullets`.

    Returns
    -------
    dict of str to list of str
        Sentences under the keys "score", "pushes" (the feature attributions), "steadiness" (the effect of excluding one
        land), "others" (the rank among known pairs) and "caveats".

    Examples
    --------
    >>> import explainers as ex
    >>> comparison = ex.explain_bullets(ex.load_study("bullets"), "Set A/Known 1/Known 2")
    >>> ex.bullet_words(comparison)["score"][0].partition(": ")[2]
    'the mean of 6 land scores at the best alignment, phase 2. Each land score is a share of tree votes.'
    """
    study, pair = comparison.study, comparison.pair
    if comparison.lands:
        rows, weights = comparison.lands.selection.rows, comparison.by_feature
        attributions, named_features = describe_attributions(study, rows, weights, output=1, unit=study.model.unit)
    else:
        attributions, named_features = [], list(suspect_features(study))
    caveats = describe_suspect_features(study, named_features)
    if has_scans(study):
        caveats = [*get_bullet_pair_warnings(require_scan_set(study), pair.bullet1, pair.bullet2), *caveats]
    if pair.itself:
        caveats.insert(0, "This is a bullet against itself, which shows nothing about a barrel.")
    ranks = [] if study.truth is None else [_describe_rank(comparison, output) for output in (1, 0)]
    return {
        "score": _describe_bullet_score(comparison),
        "pushes": attributions,
        "steadiness": [_describe_land_sensitivity(comparison)],
        "others": [*ranks, NO_DECISION_NOTE],
        "caveats": caveats,
    }
