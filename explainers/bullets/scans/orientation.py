"""Make the bullets of a set agree in mirroring and in order of numbering, and report the pairs that still disagree.

The solution is computed for the scans without the user's `mirror` and `reverse`, which then override it land by land.
Undoing a correction therefore does not move it to the other bullet.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TypeVar

import numpy as np

from explainers.bullets.lands import MIN_LAND_COUNT
from explainers.bullets.scans.corrections import Correction
from explainers.bullets.scans.correspondence import Correspondence, correlate_lands, find_correspondence
from explainers.bullets.scans.land_reader import Land, LandReader
from explainers.core.hashing import compute_sha256
from explainers.runtime.parallel import map_in_threads
from explainers.runtime.progress import report

GraphNode = TypeVar("GraphNode", bound=Hashable)
BulletPair = tuple[str, str]

CORRELATION_SPACING = 6.25  # µm; coarse enough to add little to the cost of the features
MIN_TWIST = 3  # degrees
TWIST_TOLERANCE = 0.35  # relative difference between the angles of two lands of one bullet
MIN_HANDEDNESS = 0.1

MIRROR_BY_TWIST = Correction(
    "mirror", True, "Mirrored automatically, because its striae leaned against those of the bullet's other lands."
)
MIRROR_BY_FIT = Correction(
    "mirror", True, "Mirrored automatically, because the bullet fits another one decisively only in that orientation."
)
REVERSE_BY_FIT = Correction(
    "reverse", True, "Renumbered automatically, because the bullet fits another one decisively only in reverse order."
)


@dataclass(frozen=True)
class OrientationConflict:
    """Evidence against two bullets' current orientation. `is_decided` if the user has set the `field` in question."""

    field: str
    description: str
    is_decided: bool


@dataclass(frozen=True)
class OrientationResult:
    """By pair of bullets, the `conflicts` that remain after correction, and the phase of any decisive fit."""

    conflicts: dict[BulletPair, OrientationConflict]
    fitted_phases: dict[BulletPair, int]


class _OrientationSolver:
    """Holds the proposed mirroring of each land and reversal of each bullet. A land is its index in `lands`."""

    def __init__(self, lands: Sequence[Land], land_counts: Mapping[str, int], reader: LandReader) -> None:
        self.lands = lands
        self.land_counts = land_counts
        self.reader = reader
        self.indices_by_bullet: dict[str, list[int]] = defaultdict(list)
        self.signatures = {}
        for index, land in enumerate(lands):
            if land.signature and land.is_usable:
                self.indices_by_bullet[land.file.bullet].append(index)
                values = land.signature.resample_keeping_gaps(CORRELATION_SPACING).values
                self.signatures[index] = values[::-1].copy() if land.adjustment.mirror else values
        self.digests = {
            bullet: compute_sha256(*map(self.signatures.get, indices))
            for bullet, indices in self.indices_by_bullet.items()
        }
        self.user_signs = np.array([-1 if land.adjustment.mirror else 1 for land in lands])
        self.twist_mask = self._find_opposed_twists()
        self.mirror_mask = self.twist_mask.copy()
        self.reverse_mask = np.zeros(len(lands), bool)

    def _find_opposed_twists(self) -> np.ndarray:
        """Return a mask of the lands whose striae lean by their bullet's usual angle, but against the majority."""
        mask = np.zeros(len(self.lands), bool)
        twists = np.array([land.twist for land in self.lands]) * self.user_signs
        for indices in self.indices_by_bullet.values():
            angle = np.median(np.abs(twists[indices]))
            typical = [index for index in indices if abs(abs(twists[index]) - angle) <= TWIST_TOLERANCE * angle]
            if angle >= MIN_TWIST and len(typical) >= MIN_LAND_COUNT:
                balance = np.sign(twists[typical]).sum() or 1  # A right twist is the more common.
                mask[typical] = twists[typical] * balance < 0
        return mask

    def _index_by_number(self, bullet: str) -> dict[int, int]:
        """Return the lands of `bullet` by their zero-based number, without those whose number is missing or shared."""
        land_count = self.land_counts[bullet]
        candidates = defaultdict(list)
        for index in self.indices_by_bullet[bullet]:
            number = self.lands[index].unreversed_number
            if number and number <= land_count:
                candidates[land_count - number if self.reverse_mask[index] else number - 1].append(index)
        return {number: indices[0] for number, indices in candidates.items() if len(indices) == 1}

    def compare_bullets(self, pair: BulletPair, z_sign: int = 1) -> tuple[Correspondence, list[tuple[int, int, float]]]:
        """Return the correspondence of `pair` under the current proposal, and its mirror margins.

        A margin is (first land index, second land index, mirrored minus unmirrored correlation). `z_sign=-1` negates
        the heights of the first bullet.
        """
        first, second = (self.indices_by_bullet[bullet] for bullet in pair)
        correlations = self.reader.result_cache.get_or_compute(
            ("correlations", self.digests[pair[0]], self.digests[pair[1]], z_sign),
            lambda: correlate_lands([z_sign * self.signatures[i] for i in first], [self.signatures[j] for j in second]),
        )
        swap_mask = self.mirror_mask[first, None] ^ self.mirror_mask[second]
        correlations = np.where(swap_mask, correlations[::-1], correlations)
        rows, columns = map(self._index_by_number, pair)
        if not rows or not columns:
            return Correspondence(), []
        size = max(self.land_counts[bullet] for bullet in pair)
        grid = np.full((2, size, size), np.nan)
        source = np.ix_([0, 1], [*map(first.index, rows.values())], [*map(second.index, columns.values())])
        grid[np.ix_([0, 1], list(rows), list(columns))] = correlations[source]
        result = find_correspondence(grid, is_mixed=bool(self.twist_mask[first + second].any()))
        return result, [(rows[row], columns[column], margin) for (row, column), margin in result.mirror_margins]

    def _get_handedness(self, indices: Sequence[int]) -> float:
        """Return the mean handedness of these lands under the current proposal; 0 if it is negligible."""
        values = [self.lands[i].handedness * self.user_signs[i] * (-1 if self.mirror_mask[i] else 1) for i in indices]
        mean = float(np.mean(values)) if values else 0
        return mean if abs(mean) >= MIN_HANDEDNESS else 0

    def _rank_mirroring(self, indices: list[int], handedness_error: float) -> tuple[float, ...]:
        """Return the preference for toggling the mirroring of the lands `indices`, as criteria in order of priority.

        `handedness_error` is positive if their current handedness has the unexpected sign, which favours toggling.
        """
        lands = [self.lands[index] for index in indices]
        user_agreement = sum(-1 if self.mirror_mask[i] else 1 for i in indices if self.lands[i].adjustment.mirror)
        fixed_count = sum(land.adjustment.has_grooves and land.adjustment.mirror is None for land in lands)
        undoes_mirroring = bool(self.mirror_mask[indices].all())
        has_other_corrections = any(land.corrections for land in lands)
        # Summed over a group, the constant -1 prefers the smaller group.
        return user_agreement, -fixed_count, -1, undoes_mirroring, handedness_error, has_other_corrections, indices[0]

    def solve(self, pairs: Sequence[BulletPair]) -> None:
        """Reverse and mirror whole bullets by their decisive fits, and then mirror single lands."""
        fits = {}
        for pair_index, pair in enumerate(pairs):
            report("Checking the orientation", pair_index / len(pairs))
            if (fit := self.compare_bullets(pair)[0]).is_decisive:
                fits[pair] = fit

        def rank_reversal(bullet: str) -> tuple[float, ...]:
            indices = self.indices_by_bullet[bullet]
            return sum(bool(self.lands[index].adjustment.reverse) for index in indices), -1, indices[0]

        def rank_bullet(bullet: str) -> tuple[float, ...]:
            indices = self.indices_by_bullet[bullet]
            return self._rank_mirroring(indices, -self._get_handedness(indices))

        def rank_land(index: int) -> tuple[float, ...]:
            others = [other for other in self.indices_by_bullet[self.lands[index].file.bullet] if other != index]
            return self._rank_mirroring([index], -self._get_handedness([index]) * np.sign(self._get_handedness(others)))

        bullets = np.array([land.file.bullet for land in self.lands])
        reversals = [(*pair, fit.is_reversed) for pair, fit in fits.items()]
        self.reverse_mask = np.isin(bullets, _choose_toggles(reversals, rank_reversal))
        mirrorings = [(*pair, fit.is_mirrored) for pair, fit in fits.items()]
        self.mirror_mask ^= np.isin(bullets, _choose_toggles(mirrorings, rank_bullet))
        margins = [edge for pair in fits for edge in self.compare_bullets(pair)[1]]
        margins.sort(key=lambda edge: -abs(edge[2]))
        self.mirror_mask[_choose_toggles([(a, b, margin > 0) for a, b, margin in margins], rank_land)] ^= True

    def apply_user_choices(self) -> None:
        """Override the proposal wherever the user has set `mirror`, `reverse` or a groove."""
        for index, land in enumerate(self.lands):
            if land.adjustment.mirror is not None or land.adjustment.has_grooves:
                self.mirror_mask[index] = bool(land.adjustment.mirror)
            if land.adjustment.reverse is not None:
                self.reverse_mask[index] = land.adjustment.reverse

    def correct_land(self, index: int) -> Land:
        """Return the land at `index` with the proposed mirroring and reversal applied."""
        land = self.lands[index]
        if self.mirror_mask[index] and land.adjustment.mirror is None:
            correction = MIRROR_BY_TWIST if self.twist_mask[index] else MIRROR_BY_FIT
            land = self.reader.load_land(land.file, land.adjustment, correction)
        if self.reverse_mask[index]:
            corrections = land.corrections if land.adjustment.reverse else (*land.corrections, REVERSE_BY_FIT)
            land = replace(land, corrections=corrections, reversed_land_count=self.land_counts[land.file.bullet])
        return land

    def find_conflict(
        self, pair: BulletPair, fit: Correspondence, margins: list[tuple[int, int, float]]
    ) -> OrientationConflict | None:
        """Return the evidence against the current orientation of `pair`, or None.

        `fit` and `margins` are the result of `compare_bullets`. A conflict that is not `is_decided` takes precedence.
        """
        lands = [self.lands[index] for bullet in pair for index in self.indices_by_bullet[bullet]]
        conflicts = []
        if mirrored := [(self.lands[a], self.lands[b]) for a, b, margin in margins if margin > 0]:
            is_decided = all(any(land.adjustment.mirror is not None for land in both) for both in mirrored)
            conflicts.append(OrientationConflict("mirror", "some of their lands fit only as mirror images", is_decided))
        if fit.is_reversed or fit.is_shuffled:
            is_decided = any(land.adjustment.land or land.adjustment.reverse is not None for land in lands)
            order = "reverse order" if fit.is_reversed else "another order than they are numbered"
            conflicts.append(OrientationConflict("reverse", f"their lands fit in {order}", is_decided))
        may_be_inverted = not fit.is_decisive and not all(land.is_convex for land in lands)
        if may_be_inverted and self.compare_bullets(pair, z_sign=-1)[0].is_decisive:
            is_decided = any(land.adjustment.invert is not None for land in lands)
            description = "their lands fit only with one bullet's heights inverted"
            conflicts.append(OrientationConflict("invert", description, is_decided))
        return min(conflicts, key=lambda conflict: conflict.is_decided, default=None)


def _choose_toggles(
    edges: Iterable[tuple[GraphNode, GraphNode, bool]], rank: Callable[[GraphNode], tuple[float, ...]]
) -> list[GraphNode]:
    """Return the nodes to toggle so that the two ends of each of `edges` differ exactly if it is opposed.

    An edge is (node, node, is_opposed), and is ignored if it contradicts earlier ones. A connected component with an
    opposed edge has two solutions: the one whose nodes have the lexicographically greater sum of `rank` is chosen.
    """
    components: dict[GraphNode, dict[GraphNode, bool]] = {}
    for first, second, is_opposed in edges:
        sides = components.setdefault(first, {first: False})
        other_sides = components.setdefault(second, {second: False})
        if sides is not other_sides:
            shift = sides[first] ^ other_sides[second] ^ is_opposed
            sides.update({node: side ^ shift for node, side in other_sides.items()})
            components.update(dict.fromkeys(other_sides, sides))
    toggles = []
    for sides in {id(sides): sides for sides in components.values()}.values():
        groups = [[node for node in sides if sides[node] == side] for side in (False, True)]
        if all(groups):
            toggles += max(groups, key=lambda nodes: np.sum([rank(node) for node in nodes], axis=0).tolist())
    return toggles


def orient_bullets(
    lands: Sequence[Land], land_counts: Mapping[str, int], reader: LandReader
) -> tuple[tuple[Land, ...], OrientationResult]:
    """Correct `lands`, which `reader` has oriented one by one, by the evidence of whole bullets and of their pairs."""
    solver = _OrientationSolver(lands, land_counts, reader)
    pairs = list(combinations(solver.indices_by_bullet, 2))
    solver.solve(pairs)
    solver.apply_user_choices()
    conflicts = {}
    fitted_phases = {}
    for pair in pairs:
        report("Checking the orientation")
        fit, margins = solver.compare_bullets(pair)
        if conflict := solver.find_conflict(pair, fit, margins):
            conflicts[pair] = conflict
        elif fit.is_decisive:
            fitted_phases[pair] = fit.phase
    corrected = tuple(map_in_threads(solver.correct_land, range(len(lands)), "Correcting the orientation"))
    return corrected, OrientationResult(conflicts, fitted_phases)
