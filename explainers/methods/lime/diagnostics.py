"""Quality measures of an explanation: the verdict on its fit, its agreement with the model, and its sufficiency."""

from typing import NamedTuple

import numpy as np

from explainers.core.stats import compute_mean_and_sd, sample_indices, sample_weighted_indices
from explainers.methods.lime.marginalization import BACKGROUND_ROW_COUNT, compute_marginal_means
from explainers.methods.results import Explanation
from explainers.models.units import DECISION_FUNCTION
from explainers.runtime.cache import Arrays
from explainers.studies.indicators.collapsed import collapse_study
from explainers.studies.scoring import predict_encoded
from explainers.studies.study import Study

MIN_GOOD_R2 = 0.5
MAX_SD_ROW_COUNT = 5000
ROUNDING_TOLERANCE = 1e-13  # A change below this fraction of the score is rounding error.


class FitTolerances(NamedTuple):
    """Limits on |prediction − score|: a fit can be good up to `good`, and is poor above `poor`."""

    good: float
    poor: float


def get_fit_tolerances(study: Study) -> FitTolerances:
    """Return fixed limits for scores in [0, 1], and otherwise fractions of the reference scores' standard deviation."""
    if study.classes and study.model.unit != DECISION_FUNCTION:
        return FitTolerances(good=0.1, poor=0.2)
    row_indices = sample_indices(len(study.weights), MAX_SD_ROW_COUNT)
    scores = predict_encoded(study, study.reference_rows[row_indices])[:, 0]
    _, sd = compute_mean_and_sd(scores, study.weights[row_indices])
    return FitTolerances(good=sd / 4, poor=sd / 2)


def get_wrong_side_mask(result: Explanation) -> np.ndarray:
    """Return, by case, whether `prediction` and `score` give different classes; all False without a threshold."""
    study = result.study
    if study.threshold is None:
        return np.zeros(len(result), bool)

    def predict_classes(scores: np.ndarray) -> np.ndarray:
        pairs = np.column_stack([study.score_total - scores, scores])
        return study.predict_classes(np.where(result.outputs[:, None] == 1, pairs, pairs[:, ::-1]))

    return predict_classes(result.parts.prediction) != predict_classes(result.parts.score)


def verdicts(result: Explanation) -> np.ndarray:
    """Classify the fit of each LIME explanation as "good", "rough" or "poor".

    A fit is poor if its prediction is more than 0.2 from the score or on the other side of the threshold, or if it has
    too few effective samples. Otherwise it is good if its R² is at least 0.5 and its prediction is within 0.1 of the
    score. For a regression or a decision function, those distances are a half and a quarter of the standard deviation
    of the reference scores.

    Parameters
    ----------
    result : Explanation
        A result of `explain_lime`.

    Returns
    -------
    ndarray of str, shape (case_count,)
        The verdict for each case.

    Raises
    ------
    InputError
        If `result` comes from another method.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.verdicts(ex.explain_lime(ex.load_study("iris"), ["5"])).tolist()
    ['good']
    """
    good_tolerance, poor_tolerance = get_fit_tolerances(result.study)
    errors = np.abs(result.parts.prediction - result.parts.score)
    good_mask = (errors <= good_tolerance) & (result.fit.r2 >= MIN_GOOD_R2)
    poor_mask = get_wrong_side_mask(result) | (errors > poor_tolerance) | result.fit.is_undersampled
    return np.select([poor_mask, good_mask], ["poor", "good"], "rough")


def get_top_features(result: Explanation, k: int) -> np.ndarray:
    """Return each case's `k` feature indices by descending |weight|, padded with −1 where fewer have a weight."""
    top = result.order[:, :k]
    top = np.where(np.isnan(np.take_along_axis(result.parts.weights, top, axis=1)), -1, top)
    return np.pad(top, ((0, 0), (0, k - top.shape[1])), constant_values=-1)


def sufficiency(result: Explanation, n_features: int | None = None) -> float:
    """Measure how well each case's top features alone determine its score. Lower is better.

    The top features keep the case's values, the others are drawn from the reference, and the mean score of those rows
    is compared with the case's score.

    Parameters
    ----------
    result : Explanation
        A result of any method, without feature groups.
    n_features : int, optional
        The number of top features. The default is all that LIME selected, or 3 for another method.

    Returns
    -------
    float
        The mean squared difference over the cases, in the score's unit squared.

    Raises
    ------
    InputError
        If `result` has feature groups.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.sufficiency(ex.explain_shap(ex.load_study("iris"), ["5", "70"]), n_features=4)
    0.0
    """
    return SufficiencyEvaluator(result.study).evaluate(result, n_features)


class SufficiencyEvaluator:
    """Computes the sufficiency of several results of one study, reusing the marginal means that they have in common."""

    def __init__(self, study: Study) -> None:
        self._study = collapse_study(study)
        self._means: dict[tuple[int, bytes, bytes], float] = {}  # By class, fixed features and their values.

    def evaluate(self, result: Explanation, n_features: int | None = None) -> float:
        """Return `sufficiency(result, n_features)`."""
        result.require_ungrouped("Sufficiency needs")
        result = result.collapse()
        study = self._study
        k = n_features or (result.settings.n_features if result.settings else 3)
        fixed_mask = (get_top_features(result, k)[:, :, None] == np.arange(len(study.schema))).any(axis=1)
        rows = result.selection.rows
        outputs = result.outputs

        def compute() -> Arrays:
            scores = predict_encoded(study, rows)[np.arange(len(rows)), outputs]
            errors = self._get_marginal_means(rows, fixed_mask, outputs) - scores
            return {"errors": np.where(np.abs(errors) <= ROUNDING_TOLERANCE * np.abs(scores), 0.0, errors)}

        return float(np.mean(study.cached("sufficiency", rows, fixed_mask, outputs, compute=compute)["errors"] ** 2))

    def _get_marginal_means(self, rows: np.ndarray, fixed_mask: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Return each row's mean score when only the features in `fixed_mask` (row_count, feature_count) are fixed."""
        study = self._study
        keys = [
            (output, np.flatnonzero(mask).tobytes(), row[mask].tobytes())
            for row, mask, output in zip(rows, fixed_mask, outputs.tolist())
        ]
        case_by_new_key = {key: case for case, key in enumerate(keys) if key not in self._means}
        if new := list(case_by_new_key.values()):
            background = study.reference_rows[sample_weighted_indices(study.weights, BACKGROUND_ROW_COUNT)]
            means = compute_marginal_means(study.model, rows[new], fixed_mask[new], background, outputs[new])
            self._means.update(zip(case_by_new_key, means))
        return np.array([self._means[key] for key in keys])
