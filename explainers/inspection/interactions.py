"""SHAP interaction values for a sample of cases whose size fits a memory budget."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.methods.registry import explain_evaluated_cases
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import SHAP, shap_interactions
from explainers.studies.study import Study

MAX_CASE_COUNT = 400
MIN_CASE_COUNT = 16
MAX_VALUE_COUNT = 4_000_000  # The limit on cases × features × features.


@dataclass(frozen=True)
class Interactions:
    """SHAP interaction `values`, of shape (case_count, feature_count, feature_count), and the same cases' `shap`."""

    shap: Explanation
    values: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """Return the non-zero values in long format, indexed by case, feature and other feature."""
        features = self.shap.study.features
        levels = [self.shap.selection.ids, features, features]
        index = pd.MultiIndex.from_product(levels, names=["case", "feature", "other"])
        frame = pd.DataFrame({"interaction": self.values.ravel()}, index)
        return frame[frame.interaction != 0]


def compute_sampled_interactions(study: Study, output: int) -> Interactions:
    """Return the interactions for the class at index `output`, on a seeded sample of the evaluated cases."""
    case_budget = max(MAX_VALUE_COUNT // len(study.schema) ** 2, MIN_CASE_COUNT)
    shap = explain_evaluated_cases(study, SHAP, output, min(case_budget, MAX_CASE_COUNT))
    return Interactions(shap, shap_interactions(study, shap.selection.ids, label=study.get_class_label(output)))
