"""Prediction and error rates by group, for cohort comparisons and fairness."""

import numpy as np
import pandas as pd

from explainers.studies.evaluation import EvaluatedCases


def compute_group_rates(evaluated: EvaluatedCases, output: int, groups: np.ndarray) -> pd.DataFrame:
    """Return one row per group, with its number of evaluated `cases`, mean score and rates for the class `output`.

    `groups` has one name for each case of the study. A rate that needs the truth uses `evaluated.labelled_mask`, and
    is NaN for a group without such cases.
    """
    study = evaluated.study
    truth = pd.Series(study.truth_codes).where(evaluated.labelled_mask)
    values = pd.DataFrame({"mean score": study.scores[:, output]})
    if study.classes:
        is_predicted = pd.Series(study.predicted_classes == output, dtype=float)
        values["called rate"] = is_predicted
        values["true rate"] = (truth == output).astype(float).where(truth.notna())
        values["true positive rate"] = is_predicted.where(truth == output)
        values["false positive rate"] = is_predicted.where(truth.notna() & (truth != output))
        values["error rate"] = (truth != study.predicted_classes).astype(float).where(truth.notna())
    else:
        values["mean error"] = values["mean score"] - truth
        values["mean absolute error"] = values["mean error"].abs()
    grouped = values[evaluated.mask].groupby(groups[evaluated.mask])
    return pd.concat([grouped.size().rename("cases"), grouped.mean()], axis=1)
