"""Detect preprocessing that a model was trained with but does not store, from the labels and from its trees."""

from dataclasses import replace
from itertools import islice

import numpy as np

from explainers.core import options
from explainers.core.formatting import format_number, format_percent
from explainers.core.stats import sample_indices
from explainers.models.families.boosters.xgboost import XGBoost
from explainers.models.family import Family
from explainers.models.tree_model import TreeModel
from explainers.models.trees.traversal import iterate_leaf_indices
from explainers.models.units import LOG_ODDS, LOG_PREDICTION
from explainers.studies.construction.reference import Reference

MAX_ROW_COUNT = 2000
MAX_SCALE_ROW_COUNT = 200
MIN_ROW_COUNT = 30
MIN_Z_SCORE = 4.5
MIN_MARGIN_GAP = 0.2  # In log or log-odds units, or in standard deviations of a continuous target.
MAX_DECAY_RATIO = 0.97
EARLY_TREE_COUNT = 3
MAX_TREE_COUNT = 50
EXACT_FIT_TOLERANCE = 1e-9
MIN_CHI_SQUARE_RATIO = 3
MAX_SCALE_ERROR_RATIO = 0.2
TARGET_TRANSFORMS = {"log": np.log, "log1p": np.log1p, "log10": np.log10, "log2": np.log2, "sqrt": np.sqrt}


def diagnose_scores(family: Family, reference: Reference, target_codes: np.ndarray) -> tuple[str, ...]:
    """Return a note on the likely cause if the reference's labels or the model's trees contradict its scores.

    `target_codes` holds each reference row's class index in the model's own order, or its numeric target, or NaN.
    """
    if reference.is_fitted_internally:
        return ()
    note = (
        _detect_sparse_training(family, reference)
        or _detect_transformed_target(reference, target_codes)
        or _detect_offset(family, reference, target_codes)
    )
    return (note,) if note else ()


def _detect_sparse_training(family: Family, reference: Reference) -> str | None:
    """Return a note if an XGBoost model's covers fit the reference only with its zeros read as missing values.

    XGBoost treats an absent entry of a sparse matrix as missing, but the same entry of a dense table as 0.
    """
    model = reference.model.trees
    if not (isinstance(family, XGBoost) and model and model.recoder and np.isnan(model.recoder.missing_value)):
        return None
    indices = sample_indices(len(reference.rows), MAX_ROW_COUNT)
    dense_rows = model.prepare(reference.rows[indices])
    if len(dense_rows) < MIN_ROW_COUNT or not (dense_rows == 0).any():
        return None
    sparse_rows = np.where(dense_rows == 0, np.nan, dense_rows)
    dense_misfit, sparse_misfit = (_compute_cover_misfit(model, rows) for rows in (dense_rows, sparse_rows))
    is_exact_fit = sparse_misfit < EXACT_FIT_TOLERANCE < dense_misfit  # The training rows have no sampling noise.
    if not is_exact_fit and dense_misfit < MIN_CHI_SQUARE_RATIO * max(sparse_misfit, 1):
        return None
    sparse_scores = replace(model, prepare=np.asarray).predict(sparse_rows)  # These rows are already prepared.
    is_changed = (model.predict(reference.rows[indices]) != sparse_scores).any(axis=1)
    return (
        "The model was probably trained on a sparse matrix, whose zeros XGBoost treats as missing: the row counts in "
        "its trees match the reference only if zeros are missing. Here they are numbers, which changes "
        f"{format_percent(is_changed.mean())} of the scores. Set " + options.MISSING + " to 0."
    )


def _compute_cover_misfit(model: TreeModel, rows: np.ndarray) -> float:
    """Return Pearson's chi-square per leaf between the leaves that `rows` reach and the covers of those leaves.

    A cover is a sum of Hessians. Integer covers, as with squared error, are row counts in every tree. Other covers are
    proportional to row counts only in the first trees.
    """
    forest = model.forest
    tree_count = EARLY_TREE_COUNT if (forest.cover % 1).any() else MAX_TREE_COUNT
    chi_square, leaf_count = 0.0, 0
    trees = zip(forest.roots, forest.roots[1:], iterate_leaf_indices(forest, rows))
    for start, stop, leaf_indices in islice(trees, tree_count):
        is_leaf = forest.is_leaf[start:stop]
        cover = forest.cover[start:stop][is_leaf]
        expected = len(rows) * cover / max(cover.sum(), 1e-300)
        observed = np.bincount(leaf_indices - start, minlength=stop - start)[is_leaf]
        chi_square += ((observed - expected) ** 2 / (expected + 1)).sum()
        leaf_count += len(cover) + 1
    return chi_square / leaf_count


def _sample_labelled_rows(reference: Reference, target_codes: np.ndarray, max_count: int) -> np.ndarray:
    indices = np.flatnonzero(~np.isnan(target_codes) & (reference.weights > 0))
    return indices[sample_indices(len(indices), max_count)]


def _detect_transformed_target(reference: Reference, target_codes: np.ndarray) -> str | None:
    """Return a note if a regression's scores fit one of `TARGET_TRANSFORMS` of the labels, and not the labels."""
    indices = _sample_labelled_rows(reference, target_codes, MAX_SCALE_ROW_COUNT)
    labels = target_codes[indices]
    if reference.model.classes or reference.model.unit or len(labels) < MIN_ROW_COUNT or labels.min() < 0:
        return None
    scores = reference.model.predict(reference.rows[indices])[:, 0]
    with np.errstate(all="ignore"):
        transformed = {name: transform(labels) for name, transform in TARGET_TRANSFORMS.items()}
        errors = {name: np.mean((values - scores) ** 2) for name, values in transformed.items()}
        raw_error = np.mean((labels - scores) ** 2)
        max_error = MAX_SCALE_ERROR_RATIO * raw_error
        names = [name for name, values in transformed.items() if errors[name] < min(values.var() / 2, max_error)]
    if not names or raw_error <= labels.var():
        return None
    name = min(names, key=lambda name: abs(transformed[name].mean() - scores.mean()))
    return (
        f"The model was probably trained on {name}() of the target: the mean score is {format_number(scores.mean())}, "
        f"the mean label {format_number(labels.mean())} and the mean {name}(label) "
        f"{format_number(transformed[name].mean())}. Errors and performance are wrong until you set "
        + options.TARGET
        + " to a column of the transformed values."
    )


def _detect_offset(family: Family, reference: Reference, target_codes: np.ndarray) -> str | None:
    """Return a note if a booster's mean score is as far from the mean label as if it was trained with an offset."""
    model = reference.model.trees
    if model is None or len(model.classes) > 2 or family.offset_parameter is None:
        return None
    indices = _sample_labelled_rows(reference, target_codes, MAX_ROW_COUNT)
    labels, weights = target_codes[indices], reference.weights[indices]
    if len(labels) < MIN_ROW_COUNT or np.ptp(labels) == 0:
        return None
    weights = weights / weights.sum()
    scores = model.predict(reference.rows[indices])[:, -1]
    mean_label, mean_score = float(weights @ labels), float(weights @ scores)
    standard_error = np.sqrt(weights**2 @ (labels - scores - (mean_label - mean_score)) ** 2)
    with np.errstate(all="ignore"):
        margins = np.array([mean_label, mean_score])
        if model.output_unit in (LOG_PREDICTION, LOG_ODDS):
            margins = np.log(margins if model.output_unit == LOG_PREDICTION else margins / (1 - margins))
        gap = margins[0] - margins[1]
    min_gap = MIN_MARGIN_GAP * (1 if model.output_unit in (LOG_PREDICTION, LOG_ODDS) else labels.std())
    if not (abs(gap) > min_gap and abs(mean_label - mean_score) > MIN_Z_SCORE * standard_error):
        return None
    if not family.starts_from_mean_label and _estimate_remaining_shift(model) / gap > 1 / 3:
        return None  # Training stopped before the mean score converged.
    return (
        f"The mean score of the reference is {format_number(mean_score, 2)}, but its mean label is "
        f"{format_number(mean_label, 2)}. "
        f"If the model was trained with an offset ({family.offset_parameter}), which it does not store, then every "
        "score lacks that offset: in Python, explain a function that adds it. Row weights or resampling in training "
        "have the same effect on the mean, and need no correction."
    )


def _estimate_remaining_shift(model: TreeModel) -> float:
    """Extrapolate the trees' mean outputs geometrically, to the total that further rounds would have added."""
    # The first tree is skipped where possible, because LightGBM adds its initial score to it.
    means = np.asarray(model.forest.value)[-1, model.forest.roots[:-1]]
    half_count = (len(means) - 1) // 2
    if half_count == 0:
        return float(means[-1] / (1 - MAX_DECAY_RATIO))
    earlier, later = means[-2 * half_count :].reshape(2, -1).sum(axis=1)
    ratio = np.clip(later / earlier, 0, MAX_DECAY_RATIO**half_count**0.5) if earlier else 0
    return float(later * ratio / (1 - ratio))
