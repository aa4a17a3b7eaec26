"""Decide which pairs of bullets get no score, because it would probably be wrong.

A link is a land pair that correlates strongly and unambiguously, as `correspondence` defines it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from explainers.bullets.lands import MIN_LAND_COUNT
from explainers.bullets.scans.orientation import BulletPair, OrientationResult
from explainers.core.messages import Option

GAP_HINT = "Move the crosscuts away from the gaps, or mark the unusable lands as damaged."
MAX_GAP_CONTRIBUTION = 0.05  # The limit for a bullet score that has fewer than three links on its phase.


class Withholding(NamedTuple):
    """`reason` is a clause that follows "because", and `hint` is a sentence."""

    reason: str
    hint: str | Option


GAP_DEPENDENT = Withholding(
    f"land pairs with gaps add over {MAX_GAP_CONTRIBUTION} to the score, and too few lands correlate strongly",
    "Move the crosscuts away from the gaps, or mark the lands with gaps as damaged.",
)


def _make_orientation_hint(field: str) -> Option:
    instruction = f"Check the scans, correct any land numbers, and set {field} to true or false for one bullet"
    return Option(
        python=f"{instruction} with adjust_scans.",
        cli=f"{instruction} under [adjustments] in study.toml, or on the dashboard's Scans page.",
        dashboard="On the Scans page, correct one bullet or confirm its orientation.",
    )


def find_withheld_pairs(land_pairs: pd.DataFrame, orientation: OrientationResult) -> dict[BulletPair, Withholding]:
    """Return, by pair of bullets, why its scores are withheld.

    `land_pairs` has the columns of `ScanSet.table`, and no row with a land that the user has marked as damaged.
    """
    reasons = {
        pair: Withholding(conflict.description, _make_orientation_hint(conflict.field))
        for pair, conflict in orientation.conflicts.items()
        if not conflict.is_decided
    }
    for pair, rows in land_pairs.groupby(["bullet1", "bullet2"], sort=False):
        if not rows.ccf.hasnans:
            continue
        phases = ((rows.land2 - rows.land1) % rows.land_count).to_numpy()
        land_count = rows.land_count.iloc[0]
        expected_mask = np.bincount(phases, minlength=land_count) >= MIN_LAND_COUNT
        scored_mask = np.bincount(phases, rows.ccf.notna(), minlength=land_count) >= MIN_LAND_COUNT
        # The best of the remaining phases says nothing about a match if the true phase may be among the lost ones.
        fitted_phase = orientation.fitted_phases.get(pair)
        is_lost = (expected_mask & ~scored_mask).any() if fitted_phase is None else not scored_mask[fitted_phase]
        if is_lost and scored_mask.any():
            reason = f"gaps or unusable scans leave a phase with fewer than {MIN_LAND_COUNT} land pairs"
            reasons.setdefault(pair, Withholding(reason, GAP_HINT))
    return reasons


def find_gap_dependent_pairs(land_pairs: pd.DataFrame, orientation: OrientationResult) -> frozenset[BulletPair]:
    """Return the pairs of bullets whose score gaps may have raised by over `MAX_GAP_CONTRIBUTION`.

    A gap leaves fewer striae, which align by chance more often, and a model can score them highly at a low `ccf`.
    Without the gaps those land pairs would score at least 0, which gives a lower bound of the gap-free bullet score.
    A score further above that bound is kept only if three links lie on its phase. This also withholds most matches
    that gaps have weakened.

    `land_pairs` is as in `find_withheld_pairs`, with the further columns `score` and `has_gap`.
    """
    pairs = set()
    land_pairs = land_pairs.assign(
        phase=(land_pairs.land2 - land_pairs.land1) % land_pairs.land_count,
        min_score=land_pairs.score.mask(land_pairs.has_gap).fillna(0),
    )
    for pair, rows in land_pairs.groupby(["bullet1", "bullet2"], sort=False):
        if not rows.has_gap.any():
            continue
        by_phase = rows.groupby("phase")
        means = by_phase[["score", "min_score"]].mean()[by_phase.score.count() >= MIN_LAND_COUNT]
        if means.empty or means.score.max() - means.min_score.max() <= MAX_GAP_CONTRIBUTION:
            continue
        if orientation.fitted_phases.get(pair) != means.score.idxmax():
            pairs.add(pair)
    return frozenset(pairs)
