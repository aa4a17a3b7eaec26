"""The `CaseDomain` of studies whose cases are land pairs."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from explainers.bullets import land_columns, lands
from explainers.studies.domain import CaseDomain
from explainers.studies.study import Study

MAX_DEFAULT_CANDIDATE_COUNT = 16


class LandPairDomain(CaseDomain):
    """Cases that compare one land of a bullet with one land of another.

    `columns` maps `LAND_ROLES` to column names. `CaseDomain` documents the methods.
    """

    is_pairwise = True
    truth_columns = (land_columns.LAND_TRUTH_COLUMN, land_columns.BULLET_TRUTH_COLUMN)
    column_reason = "It says which lands are compared."
    empty_case_reason = "a land is damaged, so nothing was measured"
    self_comparison_text = "a land meets itself"
    case_subject = "these two lands"

    @classmethod
    def detect(cls, names: pd.Index, columns: Mapping[str, str] | None) -> Self | None:
        columns = columns or land_columns.find_land_columns(names)
        return cls(dict(columns)) if columns else None

    def find_self_comparisons(self, cases: pd.DataFrame) -> np.ndarray:
        return land_columns.find_self_comparisons(cases, self.columns)

    def refine_errors(self, errors_by_row: dict[int, str], ids: pd.Index, measured_from: object) -> dict[int, str]:
        if measured_from is None:
            return errors_by_row
        from explainers.bullets.scans.scan_set import ScanSet  # A study of a table must not load the scan pipeline.

        errors_by_case = measured_from.errors_by_case if isinstance(measured_from, ScanSet) else {}
        return {row: errors_by_case.get(ids[row], error) for row, error in errors_by_row.items()}

    def is_active(self, study: Study) -> bool:
        return lands.has_lands(study)

    def get_notes(self, study: Study) -> list[str]:
        return lands.get_land_notes(study)

    def describe_cases(self, study: Study, case_slice: slice) -> list[str] | None:
        if (land_pairs := lands.get_land_pairs(study)) is None:
            return None
        columns = (land_pairs[role].iloc[case_slice].tolist() for role in land_columns.LAND_ROLES)
        return [f"{name} · {first} land {i} vs {second} land {j}" for name, first, second, i, j in zip(*columns)]

    def get_case_tags(self, study: Study, case_index: int) -> list[str]:
        land_pairs = lands.get_land_pairs(study)
        return ["a land against itself"] if land_pairs is not None and land_pairs.itself.iloc[case_index] else []

    def find_example_cases(self, study: Study) -> np.ndarray:
        """Prefer the cases that compare two different bullets."""
        if (land_pairs := lands.get_land_pairs(study)) is None:
            return study.scorable_mask
        return _restrict_if_any(study.scorable_mask, (land_pairs.bullet1 != land_pairs.bullet2).to_numpy())

    def select_default_case(self, study: Study) -> str:
        """Prefer a high-scoring true match of two bullets that have a bullet score, and one that LIME fits well."""
        # Every study imports this module, so it must not import the methods or the scan pipeline at load time.
        from explainers.bullets.scores import bullet_scores
        from explainers.methods.lime.diagnostics import verdicts
        from explainers.methods.lime.explain import explain_lime

        if (land_pairs := lands.get_land_pairs(study)) is None:
            return super().select_default_case(study)
        scored_pair_mask = bullet_scores(study).score.notna().to_numpy()[land_pairs.pair]
        eligible_mask = _restrict_if_any(self.find_example_cases(study), scored_pair_mask)
        truth_bonus = np.where(study.truth_codes == 1, 4, 2)  # The difference outweighs any score.
        rank = np.where(eligible_mask, truth_bonus + np.nan_to_num(study.scores[:, 1]), 0)
        candidate_count = min(int((rank > rank.max() - 0.5).sum()), MAX_DEFAULT_CANDIDATE_COUNT)
        candidate_ids = study.ids[np.argsort(-rank, kind="stable")[:candidate_count]]
        well_fitted_mask = verdicts(explain_lime(study, candidate_ids)) != "poor"
        return str(candidate_ids[well_fitted_mask.argmax()])


def _restrict_if_any(mask: np.ndarray, preferred_mask: np.ndarray) -> np.ndarray:
    """Return the intersection of both masks or, if that is empty, `mask`."""
    intersection = mask & preferred_mask
    return intersection if intersection.any() else mask
