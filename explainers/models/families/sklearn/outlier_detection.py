"""scikit-learn's outlier detectors, such as IsolationForest: −1 is an outlier, and 1 an inlier."""

from typing import Any

from explainers.models.decision_rules import ThresholdRule
from explainers.models.family import Family


class OutlierDetector(Family):
    """An outlier detector, explained as a binary classifier whose positive class is the inliers."""

    classes = ("-1", "1")
    rule = ThresholdRule(0.0)

    @staticmethod
    def takes(model: Any) -> bool:
        """Return whether `model` inherits from `OutlierMixin`, without importing scikit-learn."""
        return any(base.__name__ == "OutlierMixin" for base in type(model).__mro__)
