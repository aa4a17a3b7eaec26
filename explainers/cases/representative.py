"""Select a few cases that represent a model's behaviour."""

import numpy as np

from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.study import Study


def select_representative_cases(study: Study, output: int) -> dict[str, str]:
    """Return up to four case ids, each with the reason for its selection.

    They are the largest error, the highest and the lowest score for `output`, and the score nearest to the threshold.
    """
    evaluated_mask = EvaluatedCases.from_study(study).mask
    scores = study.scores[:, output]
    errors = _compute_error_sizes(study)
    criteria = {"the worst error": errors, "the highest score": scores, "the lowest score": -scores}
    if study.threshold is not None:
        criteria["the closest call"] = -np.abs(study.scores[:, 1] - study.threshold)
    reasons_by_id: dict[str, str] = {}
    for reason, criterion in criteria.items():
        criterion = np.where(evaluated_mask, criterion, np.nan)
        if not np.isnan(criterion).all():
            reasons_by_id.setdefault(str(study.ids[np.nanargmax(criterion)]), reason)
    return reasons_by_id


def _compute_error_sizes(study: Study) -> np.ndarray:
    """Return a key that orders the cases by error. It is NaN for an unknown truth or a correctly predicted class."""
    truth = study.truth_codes
    if not study.classes:
        return np.abs(study.scores[:, 0] - truth)
    true_class_scores = study.scores[np.arange(len(truth)), np.nan_to_num(truth).astype(int)]
    return np.where(~np.isnan(truth) & (study.predicted_classes != truth), -true_class_scores, np.nan)
