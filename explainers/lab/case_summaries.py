"""Select the cases and features that the case-level plots of a settings comparison show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.methods.lime.diagnostics import get_top_features, get_wrong_side_mask
from explainers.methods.results import Explanation

WORST_CASE_COUNT = 20


@dataclass(frozen=True, eq=False)
class RepresentativeCases:
    """Case indices in a result. The surrogate predicts the model's class for `right_side`, but not `wrong_side`."""

    right_side: np.ndarray
    wrong_side: np.ndarray


def select_representative_cases(result: Explanation, sample_count: int) -> RepresentativeCases:
    """Select the cases of the LIME `result` to plot.

    They are all those for which the surrogate and the model predict different classes, the `WORST_CASE_COUNT` with the
    largest error, and a seeded sample of `sample_count`.
    """
    shuffled = result.shuffled_indices
    errors = np.abs(result.parts.prediction - result.parts.score)
    worst = shuffled[np.argsort(-errors[shuffled], kind="stable")[:WORST_CASE_COUNT]]
    selected = np.union1d(worst, shuffled[:sample_count])
    wrong_side_mask = get_wrong_side_mask(result)
    return RepresentativeCases(selected[~wrong_side_mask[selected]], np.flatnonzero(wrong_side_mask))


@dataclass(frozen=True, eq=False)
class RankedFeatures:
    """The feature at one rank. `features` (result_count, len(case_indices)) holds its index, or −1 for none."""

    case_indices: np.ndarray  # Sorted by ascending score.
    features: np.ndarray

    @property
    def by_frequency(self) -> list[int]:
        """The indices of the features that occur, by descending count."""
        return pd.Series(self.features[self.features >= 0]).value_counts().index.tolist()

    def compute_fraction(self, features: Sequence[int]) -> float:
        """Return the fraction of all entries that are one of the indices `features`."""
        return float(np.isin(self.features, features).mean())


def get_features_at_rank(results: Sequence[Explanation], rank: int, max_case_count: int) -> RankedFeatures:
    """Return each result's feature at `rank` (from 1), for a seeded sample of at most `max_case_count` cases.

    All `results` must have the same cases.
    """
    first = results[0]
    cases = np.sort(first.shuffled_indices[:max_case_count])
    cases = cases[np.argsort(first.parts.score[cases], kind="stable")]
    return RankedFeatures(cases, np.array([get_top_features(result, rank)[cases, rank - 1] for result in results]))
