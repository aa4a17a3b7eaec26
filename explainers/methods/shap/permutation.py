"""Estimate the SHAP values of a black-box model with shap's permutation explainer."""

import threading

import numpy as np

from explainers.core.stats import sample_weighted_indices
from explainers.methods.feature_groups import FeatureGroups
from explainers.methods.shap.background import ShapBackground
from explainers.runtime.progress import report, report_step
from explainers.studies.study import Study

MAX_BACKGROUND_ROW_COUNT = 100
EVALUATION_COUNT = 200
_global_random_lock = threading.Lock()  # shap shuffles with NumPy's global generator.


def can_use_all_rows(background: ShapBackground | None) -> bool:
    """Return whether `background` is small and uniformly weighted. Otherwise it is sampled: shap has no weights."""
    if background is None:
        return False
    return len(background.rows) <= MAX_BACKGROUND_ROW_COUNT and not np.ptp(background.weights)


def _select_background_rows(study: Study, background: ShapBackground | None) -> np.ndarray:
    """Return all rows of `background` if `can_use_all_rows`, and else a weighted sample of it or of the reference."""
    if background is None:
        return study.reference_rows[sample_weighted_indices(study.weights, MAX_BACKGROUND_ROW_COUNT)]
    if can_use_all_rows(background):
        return background.rows
    return background.rows[sample_weighted_indices(background.weights, MAX_BACKGROUND_ROW_COUNT)]


def estimate_permutation_shap(
    study: Study, rows: np.ndarray, output: int, background: ShapBackground | None, groups: FeatureGroups | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values (row_count, player_count) and bases (row_count,) of the encoded `rows` for class `output`.

    Every row gets the same permutations, so its result is independent of the other rows. shap receives row indices
    instead of feature values, because it treats nearly equal values as equal and mishandles NaN.
    """
    report("Starting shap's general explainer")
    import shap

    feature_count = rows.shape[1]
    player_by_feature = groups.player_by_feature if groups else np.arange(feature_count)
    player_count = player_by_feature.max() + 1
    source_rows = np.vstack([_select_background_rows(study, background), rows[:1]])
    row_indices = np.repeat(np.arange(len(source_rows), dtype=float)[:, None], player_count, axis=1)

    def predict(masked: np.ndarray) -> np.ndarray:
        hybrid_rows = source_rows[masked.astype(int)[:, player_by_feature], np.arange(feature_count)]
        return study.model.predict(hybrid_rows)[:, output]

    max_evals = max(EVALUATION_COUNT, 2 * player_count + 1)
    weights = np.empty((len(rows), player_count))
    base = np.empty(len(rows))
    for i, row in enumerate(rows):
        source_rows[-1] = row
        with report_step("Estimating SHAP values", i / len(rows)), _global_random_lock:
            random_state = np.random.get_state()
            try:
                masker = shap.maskers.Independent(row_indices[:-1], max_samples=MAX_BACKGROUND_ROW_COUNT)
                explainer = shap.PermutationExplainer(predict, masker, seed=0)
                result = explainer(row_indices[-1:], max_evals=max_evals, batch_size=EVALUATION_COUNT, silent=True)
            finally:
                np.random.set_state(random_state)
        weights[i] = result.values[0]
        base[i] = result.base_values[0]
    # A player whose values equal those of every background row gets exactly 0.
    differs_mask = (source_rows[:-1, None] != rows[None]).any(axis=0)
    return np.where(groups.sum_by_player(differs_mask) if groups else differs_mask, weights, 0), base
