"""Links, which turn a forest's raw output into the model's score."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from explainers.core.stats import compute_softmax
from explainers.models.protocol import Model
from explainers.models.transforms import Composition, RowFunction
from explainers.models.units import DECISION_FUNCTION, LOG_ODDS, LOG_PREDICTION, PROBABILITY


@dataclass(frozen=True)
class Link:
    """`to_score` is the inverse link function: it maps raw output, in `output_unit`, to scores, in `score_unit`.

    `output_unit` is None if the raw output is in the model's score unit, whatever that is.
    """

    output_unit: str | None
    to_score: RowFunction = np.asarray
    score_unit: str = ""

    def predict(self, rows: np.ndarray, predict_raw: RowFunction) -> np.ndarray:
        """Return the scores of the encoded `rows`, given the function that computes their raw output."""
        return self.to_score(predict_raw(rows))

    def prepend_transform(self, transform: RowFunction) -> Self:
        """Return the link for a model that first applies `transform` to its rows."""
        return self

    def relabel_classes(self, classes: tuple[str, ...], order: list[int]) -> Self:
        """Return the link for a model that is relabelled as in `Model.relabel_classes`."""
        return self

    def find_mismatches(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the `rows` whose raw output is wrong in a way that comparing scores would not reveal."""
        return np.zeros(len(rows), bool)


@dataclass(frozen=True, eq=False)
class OuterModelLink(Link):
    """The link of trees inside another `model`, such as a calibrated classifier, which computes the scores itself.

    Computing them from the raw output would let a steep calibration curve amplify rounding errors. Since the scores
    therefore do not test the trees, each of `validators` returns a mask of the rows on which one member's trees differ
    from that member. `prepare` maps the study's rows to the input of `model` and `validators`.
    """

    _: KW_ONLY
    model: Model
    validators: tuple[RowFunction, ...]
    prepare: RowFunction = np.asarray

    def predict(self, rows: np.ndarray, predict_raw: RowFunction) -> np.ndarray:
        return self.model.predict(self.prepare(rows))

    def prepend_transform(self, transform: RowFunction) -> Self:
        return replace(self, prepare=Composition(transform, self.prepare))

    def relabel_classes(self, classes: tuple[str, ...], order: list[int]) -> Self:
        return replace(self, model=self.model.relabel_classes(classes, order))

    def find_mismatches(self, rows: np.ndarray) -> np.ndarray:
        prepared = self.prepare(rows)
        return np.logical_or.reduce([validator(prepared) for validator in self.validators])


def _compute_probabilities(output: np.ndarray) -> np.ndarray:
    """Apply softmax. Two classes have the outputs (−x, x) for the log-odds x, so these are halved first."""
    return compute_softmax(output / 2 if output.shape[1] == 2 else output)


def _compute_softplus(output: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, output)


def _compute_logistic(output: np.ndarray) -> np.ndarray:
    return np.exp(-_compute_softplus(-output))


def _compute_signed_square(output: np.ndarray) -> np.ndarray:
    return output * np.abs(output)


IDENTITY_LINK = Link(None)
LOG_LINK = Link(LOG_PREDICTION, np.exp)
SOFTMAX_LINK = Link(LOG_ODDS, _compute_probabilities, PROBABILITY)  # for a classifier
LOGIT_LINK = Link(LOG_ODDS, _compute_logistic)  # for a regression on proportions
RANKING_LINK = Link("ranking score", score_unit="ranking score")
MARGIN_LINK = Link(DECISION_FUNCTION, score_unit=DECISION_FUNCTION)
HAZARD_LINK = Link("log hazard ratio", np.exp, "hazard ratio")
SOFTPLUS_LINK = Link("inverse softplus of the prediction", _compute_softplus)
SQUARE_ROOT_LINK = Link("square root of the prediction", _compute_signed_square)
