"""Decision rules, which turn class scores into a predicted class."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class ArgmaxRule:
    """Predict the class with the highest score, after dividing each score by its entry in `cutoffs`, if given.

    `cutoffs` is only for more than two classes; `get_threshold` and `swap_classes` ignore it.
    """

    cutoffs: tuple[float, ...] | None = None
    second_wins_tie: bool = False  # This applies only to two classes.

    def predict_classes(self, scores: np.ndarray) -> np.ndarray:
        """Return the predicted class index for each row of `scores`, which has shape (row_count, class_count)."""
        if self.second_wins_tie:
            return (scores[:, 1] >= scores[:, 0]).astype(int)
        return (scores if self.cutoffs is None else scores / self.cutoffs).argmax(axis=1)

    def get_threshold(self, score_total: float) -> float:
        """Return the second class's score at which the prediction changes, if both scores sum to `score_total`."""
        return score_total / 2

    def swap_classes(self) -> "ArgmaxRule":
        """Return the equivalent rule for the two classes in reverse order."""
        return replace(self, second_wins_tie=not self.second_wins_tie)


@dataclass(frozen=True)
class ThresholdRule:
    """Predict class `class_index` of two if its score is at least `min_score`. The methods are as in `ArgmaxRule`."""

    min_score: float
    class_index: int = 1

    def predict_classes(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores[:, self.class_index] >= self.min_score, self.class_index, 1 - self.class_index)

    def get_threshold(self, score_total: float) -> float:
        return self.min_score if self.class_index == 1 else round(score_total - self.min_score, 15)

    def swap_classes(self) -> "ThresholdRule":
        return replace(self, class_index=1 - self.class_index)


DecisionRule = ArgmaxRule | ThresholdRule
