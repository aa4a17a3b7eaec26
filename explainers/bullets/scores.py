"""Compute bullet scores from land scores, and decompose them exactly by feature and by land pair.

A phase is a rotation of one bullet against the other: phase p consists of the land pairs for which (land2 − land1) mod
land_count = p. The bullet score is the highest mean land score of any phase.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.bullets.land_columns import BULLET_TRUTH_COLUMN
from explainers.bullets.lands import MIN_LAND_COUNT, has_scans, require_land_pairs
from explainers.bullets.scans.study_adapter import require_scan_set
from explainers.core.errors import InputError, format_list
from explainers.core.formatting import normalize_text
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.methods.registry import get_method
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.methods.shap.options import ShapOptions
from explainers.models.units import LOG_ODDS, PROBABILITY
from explainers.studies.study import Study

BOOLEAN_CODES = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}


def make_phase_grid(land_count: int) -> np.ndarray:
    """Return a square array whose entry [i, j] is the phase of the pair of lands i + 1 and j + 1."""
    return (np.arange(land_count) - np.arange(land_count)[:, None]) % land_count


def compute_phase_means(grids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean score and the number of scored land pairs of each phase.

    `grids` has shape (..., land_count, land_count), and both results have shape (..., land_count). A mean is NaN if its
    phase has fewer than `MIN_LAND_COUNT` scores.
    """
    land1 = np.arange(grids.shape[-1])
    land2 = (land1 + land1[:, None]) % len(land1)  # Indexed by phase and land1.
    scores_by_phase = grids[..., land1, land2]
    pair_counts = (~np.isnan(scores_by_phase)).sum(axis=-1)
    means = np.nansum(scores_by_phase, axis=-1) / np.maximum(pair_counts, 1)
    return np.where(pair_counts >= MIN_LAND_COUNT, means, np.nan), pair_counts


def _find_best_phase(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index and the value of the highest of `means` along the last axis, ignoring NaN."""
    return np.nan_to_num(means, nan=-1).argmax(axis=-1), np.fmax.reduce(means, axis=-1)


def get_land_scores(study: Study, case_indices: np.ndarray) -> np.ndarray:
    """Return the match scores at `case_indices`, in the same shape; NaN for the index -1 and for unscorable cases."""
    return np.where(case_indices >= 0, study.scores[case_indices, 1], np.nan)


def _make_case_grids(land_pairs: pd.DataFrame, case_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the bullet pairs among `case_indices`, and for each its grid as in `make_case_grid`.

    All these cases must have the same land count.
    """
    case_indices = case_indices[::-1]  # The last assignment wins, so the first of two rows with the same lands is used.
    pair_numbers, grid_indices = np.unique(land_pairs.pair.to_numpy()[case_indices], return_inverse=True)
    land_count = land_pairs.land_count.iloc[case_indices[0]]
    grids = np.full((len(pair_numbers), land_count, land_count), -1)
    rows, columns = (land_pairs[name].to_numpy()[case_indices] - 1 for name in ("land1", "land2"))
    grids[grid_indices, rows, columns] = case_indices
    return pair_numbers, grids


def make_case_grid(study: Study, pair_number: int) -> np.ndarray:
    """Return the case indices of one bullet pair, with shape (land_count, land_count); -1 where there is no case.

    `pair_number` is an index value of `bullet_scores`. Entry [i, j] is the case with land1 = i + 1 and land2 = j + 1.
    """
    land_pairs = require_land_pairs(study)
    _, grids = _make_case_grids(land_pairs, np.flatnonzero(land_pairs.pair.to_numpy() == pair_number))
    return grids[0]


def _tabulate_best_phases(study: Study, case_indices: np.ndarray) -> pd.DataFrame:
    """Return the columns `phase`, `lands`, `score` and `next_score` of `bullet_scores`, by bullet pair number.

    The cases at `case_indices` must have the same land count.
    """
    pair_numbers, grids = _make_case_grids(require_land_pairs(study), case_indices)
    means, pair_counts = compute_phase_means(get_land_scores(study, grids))
    phase, score = _find_best_phase(means)
    lands = pair_counts[np.arange(len(pair_numbers)), phase]
    next_score = -np.sort(-means, axis=1)[:, 1]
    return pd.DataFrame({"phase": phase, "lands": lands, "score": score, "next_score": next_score}, pair_numbers)


def parse_booleans(column: pd.Series) -> np.ndarray:
    """Return 1.0 or 0.0 for each value of `column` in `BOOLEAN_CODES`, and NaN for any other."""
    return column.astype(object).map(normalize_text).map(BOOLEAN_CODES).to_numpy(float)


def _get_bullet_truth(study: Study) -> pd.Series:
    """Return 1 (match), 0 or NaN by bullet pair. The barrels can be known even if the matching lands are not."""
    codes = pd.Series(study.truth_codes)
    if study.truth is not None and BULLET_TRUTH_COLUMN in study.cases:
        codes = codes.fillna(pd.Series(parse_booleans(study.cases[BULLET_TRUTH_COLUMN])))
    return codes.groupby(require_land_pairs(study).pair.to_numpy()).max()


def bullet_scores(study: Study) -> pd.DataFrame:
    """Score every pair of bullets in a study whose cases are pairs of lands.

    Parameters
    ----------
    study : Study
        A two-class study whose cases have columns for both bullets and both lands.

    Returns
    -------
    DataFrame
        One row per bullet pair, with the columns `set`, `bullet1`, `bullet2`, `name`, the best `phase` (from 0), the
        number of scored `lands` on it, their mean `score` (0 to 1; NaN with fewer than three), the second-best phase's
        `next_score`, the `truth`, and `itself` (whether both bullets are the same).

    Raises
    ------
    InputError
        If the cases are not valid land pairs, or the model's score is not that of a match from 0 to 1.

    Examples
    --------
    >>> import explainers as ex
    >>> table = ex.bullet_scores(ex.load_study("bullets")).set_index("name")
    >>> int(table.phase["Set A/Known 1/Known 2"])
    2
    """
    land_pairs = require_land_pairs(study)
    titles = {output: study.get_class_title(output) for output in (0, 1)}
    truth = _get_bullet_truth(study)

    def compute_table() -> pd.DataFrame:
        index_groups = land_pairs.groupby("land_count").indices.values()
        best_phases = pd.concat([_tabulate_best_phases(study, case_indices) for case_indices in index_groups])
        table = land_pairs.groupby("pair")[["set", "bullet1", "bullet2"]].first()
        return table.assign(
            name=table["set"] + "/" + table.bullet1 + "/" + table.bullet2,
            **best_phases,
            truth=truth.map(titles),
            itself=table.bullet1 == table.bullet2,
        )

    row_hashes = pd.util.hash_pandas_object(land_pairs).to_numpy()
    key = study.cases_digest, row_hashes, truth.to_numpy(), *titles.values()
    return study.cached("bullet scores", *key, compute=compute_table).copy()


def find_bullet_pair(study: Study, pair: str | Sequence[str]) -> int:
    """Return the number of `pair`, which is "set/bullet/bullet" or a sequence of those names; the set is optional."""
    table = bullet_scores(study)
    if isinstance(pair, str) and (table.name == pair).any():
        return int((table.name == pair).idxmax())
    raw_parts = re.split("[/,]", pair) if isinstance(pair, str) else pair
    parts = [str(part).strip().casefold() for part in raw_parts]
    *set_names, name1, name2 = parts if len(parts) >= 2 else ("", "")
    bullets1 = table.bullet1.str.casefold()
    bullets2 = table.bullet2.str.casefold()
    match_mask = ((bullets1 == name1) & (bullets2 == name2)) | ((bullets1 == name2) & (bullets2 == name1))
    if set_names:
        match_mask &= table["set"].str.casefold() == set_names[0]
    if match_mask.sum() != 1:
        choices = format_list(map(repr, table.name[~table.itself]), 6)
        raise InputError(f"There is no single bullet pair {pair!r}. Choose from {choices}.")
    return int(match_mask.idxmax())


@dataclass(frozen=True, eq=False)
class BulletComparison(NotebookDisplayMixin):
    """The score of one bullet pair and its decomposition, as returned by `explain_bullets`.

    Attributes
    ----------
    study : Study
        The study that contains the pair.
    pair : Series
        The pair's row of `bullet_scores`.
    case_indices : ndarray of shape (land_count, land_count)
        The case index of each land pair, or -1 if there is no such case.
    grid : ndarray of shape (land_count, land_count)
        The score of each land pair, or NaN.
    phases : DataFrame
        By phase, the `mean` score and the number of scored `lands`.
    lands : Explanation or None
        The explanation of the land pairs on the best phase; None if its unit differs from the score's.
    without : DataFrame
        For each `bullet` and `land`, the `score` and best `phase` when that land is excluded.
    others : DataFrame
        The rows of `bullet_scores` for the other scored pairs of different bullets whose truth is known.
    """

    study: Study
    pair: pd.Series
    case_indices: np.ndarray
    grid: np.ndarray
    phases: pd.DataFrame
    lands: Explanation | None
    without: pd.DataFrame
    others: pd.DataFrame

    @property
    def title(self) -> str:
        return f"{self.pair['set']} · {self.pair.bullet1} vs {self.pair.bullet2}"

    @property
    def score(self) -> float:
        return float(self.pair.score)

    def require_explanation(self) -> Explanation:
        """Return `lands`, or raise `InputError` if the explanation is not in the unit of the score."""
        if self.lands is None:
            raise InputError(
                "This model's explanations are in log-odds or another inner unit, "
                "which does not average to the bullet score."
            )
        return self.lands

    @property
    def best_phase_case_ids(self) -> list[str]:
        """The ids of the land pairs whose mean is the score."""
        return _get_phase_case_ids(self.study, self.case_indices, self.pair.phase)

    @property
    def base(self) -> float:
        """The mean base value of the land pairs on the best phase."""
        return float(self.require_explanation().base.mean())

    @property
    def by_feature(self) -> pd.Series:
        """Each feature's contribution. `base` plus their sum equals `score`."""
        return self.require_explanation().weights.mean()

    @property
    def by_land(self) -> pd.Series:
        """Each land pair's contribution, by case id. `base` plus their sum equals `score`."""
        return self.require_explanation().weights.sum(axis=1) / self.pair.lands


def _get_phase_case_ids(study: Study, case_indices: np.ndarray, phase: int) -> list[str]:
    """Return the ids of the scored cases of `phase`. `case_indices` is a grid from `make_case_grid`."""
    phase_mask = (make_phase_grid(len(case_indices)) == phase) & ~np.isnan(get_land_scores(study, case_indices))
    return study.ids[case_indices[phase_mask]].tolist()


def _score_without_each_land(grid: np.ndarray, bullets: tuple[str, str]) -> pd.DataFrame:
    """Return the bullet score and best phase with each scored row or column of `grid` excluded in turn."""
    records = []
    for axis, bullet in enumerate(bullets):
        for land in np.flatnonzero(~np.isnan(grid).all(axis=1 - axis)):
            reduced_grid = grid.copy()
            np.moveaxis(reduced_grid, axis, 0)[land] = np.nan
            means, _ = compute_phase_means(reduced_grid)
            phase, score = _find_best_phase(means)
            records.append((bullet, land + 1, score.item(), phase.item()))
    return pd.DataFrame(records, columns=["bullet", "land", "score", "phase"])


def explain_bullets(study: Study, pair: str | Sequence[str], method: str = "shap") -> BulletComparison:
    """Decompose the score of one bullet pair exactly, by feature and by land pair.

    No class is predicted, because the threshold for lands does not apply to bullets.

    Parameters
    ----------
    study : Study
        A study whose cases are pairs of lands.
    pair : str or sequence of str
        "set/bullet/bullet", or those three names as a sequence. The set is optional if the bullets are unambiguous.
    method : {"shap", "floor"}, default="shap"
        The additive method that explains the land pairs.

    Returns
    -------
    BulletComparison
        The `score`, its parts `by_feature` and `by_land`, and the `grid` of land scores.

    Raises
    ------
    InputError
        If `method` is not additive, `pair` does not identify one pair, or the pair has no score.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.explain_bullets(ex.load_study("bullets"), "Set A/Known 1/Known 2")
    >>> bool(abs(result.base + result.by_feature.sum() - result.score) < 1e-9)
    True
    """
    explainer = get_method(method)
    if not explainer.is_additive:
        raise InputError(f"method must be shap or floor, whose weights add up to the score; got {method!r}.")
    table = bullet_scores(study)
    pair_number = find_bullet_pair(study, pair)
    row = table.loc[pair_number]
    case_indices = make_case_grid(study, pair_number)
    if np.isnan(row.score):
        if has_scans(study) and (bullets := (row.bullet1, row.bullet2)) in require_scan_set(study).withheld:
            raise InputError(require_scan_set(study).describe_withheld(bullets))
        raise InputError(f"{row['name']} has no phase with {MIN_LAND_COUNT} undamaged land pairs, so it has no score.")
    grid = get_land_scores(study, case_indices)
    means, pair_counts = compute_phase_means(grid)
    is_logistic = study.model.linear is not None and study.model.linear.output_unit == LOG_ODDS
    options = ShapOptions.from_arguments(study, unit=PROBABILITY if is_logistic else None)
    selection = study.select(_get_phase_case_ids(study, case_indices, row.phase))
    explanation = explainer.explain(Request(study, selection, shap=options))
    comparable_mask = ~table.itself & table.truth.notna() & table.score.notna()
    return BulletComparison(
        study,
        pair=row,
        case_indices=case_indices,
        grid=grid,
        phases=pd.DataFrame({"mean": means, "lands": pair_counts}).rename_axis("phase"),
        lands=explanation if explanation.unit == study.model.unit else None,
        without=_score_without_each_land(grid, (row.bullet1, row.bullet2)),
        others=table[comparable_mask & (table.index != pair_number)],
    )
