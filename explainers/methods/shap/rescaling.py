"""Rescale interventional values from log-odds, per background row, so that they sum to the change in probability.

Let p be the probability and f the log-odds. For two classes, the scale between a case x and a row z is Δp / Δf, as in
shap. For more classes, p_k(x) − p_k(z) is the sum over the other classes m of p_k(x)·p_m(z) − p_m(x)·p_k(z). Each of
these differences is divided among the features in proportion to their values for f_k − f_m. Its scale is the
logarithmic mean of its two products, which lies in (0, 1] and equals Δp / Δf for two classes.
"""

from collections.abc import Callable

import numpy as np

from explainers.core.errors import InputError
from explainers.core.stats import compute_softmax, make_strided_slice
from explainers.methods.parts import Parts
from explainers.methods.shap.background import ShapBackground
from explainers.models.units import LOG_ODDS, PROBABILITY
from explainers.runtime.progress import report_step
from explainers.studies.scoring import predict_encoded
from explainers.studies.study import Study

# Maps cases, a class index and weights (case_count, background_row_count) to the weighted sum of the SHAP values over
# the background rows, with shape (case_count, player_count).
InterventionalFunction = Callable[[np.ndarray, int, np.ndarray], np.ndarray]
MAX_PAIR_COUNT = 2_000_000  # Cases × background rows per block.
PROBE_ROW_COUNT = 200
TOLERANCE = 1e-5  # Allows for a model that computes in single precision.
RESCALING_ERROR = "SHAP cannot give this model's values as probabilities: {}. Leave the unit out."
NOT_LOGISTIC_REASON = "its probabilities are not the logistic function, or the softmax, of its log-odds"


def get_rescaling_unavailable_reason(study: Study, native_unit: str) -> str:
    """Return why values in `native_unit` cannot be rescaled to probabilities, or "" if they can."""
    if not study.classes:
        return "it is a regression"
    if native_unit != LOG_ODDS or study.model.unit != PROBABILITY:
        return f"it is explained in {native_unit}, and only log-odds can be rescaled"
    rows = study.reference_rows[make_strided_slice(len(study.reference_rows), PROBE_ROW_COUNT)]
    return "" if _is_softmax_of(_compute_logits(study, rows), predict_encoded(study, rows)) else NOT_LOGISTIC_REASON


def _compute_logits(study: Study, rows: np.ndarray) -> np.ndarray:
    """Return the model's logits (row_count, class_count), whose softmax should equal its probabilities."""
    linear = study.model.linear
    if linear is None:
        assert study.model.trees is not None
        outputs = study.model.trees.predict_raw(rows)
    else:
        classes = range(len(study.classes))
        outputs = np.column_stack([sum(linear.compute_terms(rows, k).T, linear.get_intercept(k)) for k in classes])
    return outputs / 2 if len(study.classes) == 2 else outputs  # A binary model's outputs are (−f, f).


def _is_softmax_of(logits: np.ndarray, probabilities: np.ndarray) -> bool:
    return bool(np.allclose(compute_softmax(logits), probabilities, rtol=0, atol=TOLERANCE))


def _compute_log_probabilities(study: Study, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probabilities, computed from the logits so that they are finite, and the model's probabilities."""
    from scipy.special import log_softmax

    logits = _compute_logits(study, rows)
    probabilities = study.model.predict(rows)
    if not _is_softmax_of(logits, probabilities):
        raise InputError(RESCALING_ERROR.format(NOT_LOGISTIC_REASON))
    return log_softmax(logits, axis=1), probabilities


def _compute_scales(case_log_p: np.ndarray, row_log_p: np.ndarray, output: int, other_output: int) -> np.ndarray:
    """Return the module docstring's scales for k = `output` and m = `other_output`, of shape (case_count, row_count).

    `case_log_p` and `row_log_p` are the log-probabilities of the cases and the background rows, with a column per
    class.
    """
    from scipy.special import exprel

    log_forward = case_log_p[:, output, None] + row_log_p[:, other_output]
    log_reverse = case_log_p[:, other_output, None] + row_log_p[:, output]
    return np.exp(np.maximum(log_forward, log_reverse)) * exprel(-np.abs(log_forward - log_reverse))


def compute_rescaled_parts(
    study: Study, rows: np.ndarray, output: int, background: ShapBackground, compute_values: InterventionalFunction
) -> Parts:
    """Return the SHAP values, base values and scores of the encoded `rows` for class `output`, as probabilities.

    `compute_values` gives the values in log-odds. Raises `InputError` if the model's probabilities are not the softmax
    of its logits.
    """
    case_log_p, scores = _compute_log_probabilities(study, rows)
    row_log_p, background_scores = _compute_log_probabilities(study, background.rows)
    other_outputs = [other for other in range(len(study.classes)) if other != output]

    def rescale_block(block: slice) -> np.ndarray:
        def get_pair_weights(other: int) -> np.ndarray:
            return _compute_scales(case_log_p[block], row_log_p, output, other) * background.weights

        if len(other_outputs) == 1:  # A binary model's output is already the log-odds against the other class.
            return compute_values(rows[block], output, get_pair_weights(other_outputs[0]))
        total = compute_values(rows[block], output, np.asarray(sum(map(get_pair_weights, other_outputs))))
        for other in other_outputs:
            total -= compute_values(rows[block], other, get_pair_weights(other))
        return total

    block_size = max(MAX_PAIR_COUNT // len(background.rows), 1)
    blocks = []
    for start in range(0, len(rows), block_size):
        with report_step("Rescaling to probabilities", start / len(rows)):
            blocks.append(rescale_block(slice(start, start + block_size)))
    weights = np.concatenate(blocks)
    base = np.full(len(rows), background.compute_mean(background_scores[:, output]))
    return Parts(weights, base, prediction=sum(weights.T, base), score=scores[:, output])
