"""Find which lands of two bullets correspond, allowing for mirror images and for either order of numbering.

The evidence is a correlation grid of shape (2, land_count, land_count). Entry [m, i, j] is the `ccf` of land i + 1 of
the first bullet and land j + 1 of the second, which is mirrored if m is 1. It is NaN where a land is absent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from explainers.bullets.lands import DEFAULT_LAND_COUNT, MIN_LAND_COUNT
from explainers.bullets.scans.alignment import align_signatures

MIN_LINK_CORRELATION = 0.7
MIN_LINK_MARGIN = 0.15
MIN_SINGLE_LINK_CORRELATION = 0.8
MIN_MIXED_MARGIN = 0.1  # Between the two orientations of a land pair, if a bullet has lands in both.
MIN_MEAN_MARGIN = 0.15  # Between the mean correlations of two arrangements of six land pairs.

LandPair = tuple[int, int]


def correlate_lands(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> np.ndarray:
    """Return the correlations of two lists of signatures, with shape (2, len(first), len(second))."""
    mirrored = [values[::-1].copy() for values in second]
    return np.array([[[align_signatures(a, b).ccf for b in variant] for a in first] for variant in (second, mirrored)])


@dataclass(frozen=True)
class Correspondence:
    """The arrangement of two bullets' lands that has the most evidence.

    An arrangement pairs the zero-based land i of the first bullet with land (`phase` + i) % land_count of the second,
    or with (`phase` - i) % land_count if `is_reversed`. `is_decisive` means that at least three links (see
    `_find_links`) lie on it. `mirror_margins` holds, for each land pair with evidence of its orientation, the mirrored
    correlation minus the unmirrored one. `is_mirrored` is the orientation of most of these. `is_shuffled` means that
    links lie on no common arrangement.
    """

    is_decisive: bool = False
    is_reversed: bool = False
    is_mirrored: bool = False
    is_shuffled: bool = False
    phase: int = 0
    mirror_margins: tuple[tuple[LandPair, float], ...] = ()


def _find_links(grid: np.ndarray) -> np.ndarray:
    """Return a mask of the links: land pairs that correlate strongly, and clearly better than any alternative.

    The alternatives are the other orientation, and every other pair with one of the two lands. The margin excludes
    lands that all resemble each other, for example by a residual groove wall.
    """
    filled = np.nan_to_num(grid, nan=-1)
    by_row = filled.transpose(1, 0, 2).reshape(grid.shape[1], -1)
    by_column = filled.reshape(-1, grid.shape[2])
    second_highest = np.maximum(np.sort(by_row, axis=1)[:, -2, None], np.sort(by_column, axis=0)[-2])
    return filled.max(axis=0) >= np.maximum(MIN_LINK_CORRELATION, second_highest + MIN_LINK_MARGIN)


def find_correspondence(grid: np.ndarray, is_mixed: bool = False) -> Correspondence:
    """Evaluate a correlation grid. Without evidence, the result is the default `Correspondence()`.

    `is_mixed` says that a bullet is already known to have lands in both orientations.
    """
    land_count = grid.shape[-1]
    rows = np.arange(land_count)
    columns = (rows[:, None] + np.array([rows, -rows])[:, None]) % land_count  # Indexed by direction, phase and row.
    link_mask = _find_links(grid)
    link_counts = link_mask[rows, columns].sum(axis=-1)
    direction, phase = np.unravel_index(link_counts.argmax(), link_counts.shape)
    link_count = link_counts.max()
    margins = grid[1] - grid[0]
    max_correlations = grid.max(axis=0)
    off_phase_count = link_mask.sum() - link_count
    is_shuffled = off_phase_count >= 1 and link_mask.sum() >= MIN_LAND_COUNT
    has_bullet_score = min(np.isfinite(max_correlations).any(axis=axis).sum() for axis in (0, 1)) >= MIN_LAND_COUNT
    if is_shuffled and has_bullet_score:
        return Correspondence(is_shuffled=True)
    if link_count >= MIN_LAND_COUNT:
        pairs = [(row, int(column)) for row, column in enumerate(columns[direction, phase])]
        unambiguous_mask = (max_correlations >= MIN_LINK_CORRELATION) & (np.abs(margins) >= MIN_LINK_MARGIN)
        unambiguous_pairs = [pair for pair in pairs if unambiguous_mask[pair]]
        signs = [np.sign(margins[pair]) for pair in unambiguous_pairs]
        if is_mixed or len(set(signs)) > 1:
            unambiguous_pairs = [pair for pair in pairs if abs(margins[pair]) >= MIN_MIXED_MARGIN]
        evidence = tuple((pair, float(margins[pair])) for pair in unambiguous_pairs)
        return Correspondence(True, bool(direction), bool(sum(signs) > 0), False, int(phase), evidence)
    if arrangement := _find_better_arrangement(grid[:, rows, columns]):
        is_mirrored, is_reversed, best_phase = arrangement
        pairs = [(row, int(column)) for row, column in enumerate(columns[is_reversed, best_phase])]
        evidence = tuple((pair, float(margins[pair])) for pair in pairs if is_mirrored and margins[pair] > 0)
        return Correspondence(False, bool(is_reversed), bool(is_mirrored), False, best_phase, evidence)
    if link_count < 2:
        link_mask &= max_correlations >= MIN_SINGLE_LINK_CORRELATION
    evidence = tuple(((row, column), float(margins[row, column])) for row, column in np.argwhere(link_mask).tolist())
    return Correspondence(is_reversed=bool(direction and has_bullet_score), phase=int(phase), mirror_margins=evidence)


def _find_better_arrangement(correlations: np.ndarray) -> tuple[int, int, int] | None:
    """Return the (mirror, direction, phase) with the highest mean correlation, or None if its margin is too small.

    The margin is over the best phase without mirroring or reversal, or over the median correlation if that is higher.
    `correlations` has shape (2, 2, land_count, land_count) and is indexed by mirror, direction, phase and land.
    """
    pair_counts = np.isfinite(correlations).sum(axis=-1)
    means = np.where(pair_counts >= MIN_LAND_COUNT, np.nansum(correlations, axis=-1) / np.maximum(pair_counts, 1), -1)
    baseline = max(means[0, 0].max(), np.nanmedian(correlations))
    excess = (means - baseline) * np.sqrt(np.minimum(pair_counts / DEFAULT_LAND_COUNT, 1))
    mirror, direction, phase = map(int, np.unravel_index(excess.argmax(), excess.shape))
    return (mirror, direction, phase) if excess.max() >= MIN_MEAN_MARGIN else None
