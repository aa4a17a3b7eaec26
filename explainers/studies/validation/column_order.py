"""Detect that a table's columns are in another order than a model without column names was trained on.

There are three independent tests: of a scaler's moments, of the trees' thresholds, and of the labels. A small or biased
reference can fit the model badly in the correct order too, so a bad fit alone is never evidence. A test reports only
another order that fits well where the table's order does not.
"""

from itertools import combinations

import numpy as np

from explainers.core.errors import InputError, format_list
from explainers.core.stats import sample_indices
from explainers.models.encoding import encode_target
from explainers.models.family import Family
from explainers.models.forest import Forest
from explainers.models.protocol import Model, TrainingData

# Limits on the cost of the tests.
MAX_ROW_COUNT = 20_000
SAMPLE_ROW_COUNT = 2000
MAX_COLUMN_COUNT = 500
MAX_SWAPPED_COLUMN_COUNT = 50
MAX_SCREENING_ROWS_PER_SWAP = 400
TOTAL_SCREENING_ROW_COUNT = 40_000
RETESTED_SWAP_COUNT = 3  # The best swaps of the screening, which are tested on the full sample.
# The smallest inputs that count as evidence.
MIN_ROW_COUNT = 10
MIN_LABELLED_ROW_COUNT = 50
MIN_THRESHOLD_COUNT = 10
# Distances between a column's moments and a scaler's.
MAX_EXACT_DISTANCE = 1e-7
MAX_CLOSE_DISTANCE = 1.0
MAX_TOTAL_DISTANCE = 500_000  # A huge cost would absorb the others in floating-point sums.
# Fractions of an input's thresholds that lie outside a column's range.
MAX_FIT_FRACTION = 0.1
MIN_MISFIT_FRACTION = 0.3
MIN_SUBSET_MISFIT_FRACTION = 0.95  # A subset of the training rows can miss many thresholds in the correct order too.
# The improvement that a swap must achieve on the labels.
MAX_ERROR_RATIO = 0.75
MIN_Z_SCORE = 5

MOVE_PENALTY = 1e-3  # Breaks ties in favour of the table's order.
MAX_NUMERIC_THRESHOLD = 1e37  # A larger threshold only separates missing values from numbers.
ZERO_TOLERANCE = 1e-30  # LightGBM splits at ±1e-35 in place of 0.

Permutation = dict[int, int]  # Maps each misplaced input index of the model to the table column that belongs there.


def detect_column_order_mismatch(family: Family, model: Model, training: TrainingData) -> str | None:
    """Return a clause that describes the evidence for another column order, or None if there is none."""
    rows = training.rows[sample_indices(len(training.rows), MAX_ROW_COUNT)]
    is_numeric = [feature.levels is None or feature.dtype.kind == "b" for feature in training.schema]
    numeric_columns = np.flatnonzero(is_numeric)[:MAX_COLUMN_COUNT].tolist()
    columns = [index for index in numeric_columns if not np.isnan(rows[:, index]).all()]
    if len(columns) < 2 or len(rows) < MIN_ROW_COUNT:
        return None
    if permutation := _match_by_moments(family, training.rows, columns):
        evidence = "the means and spreads that its scaler recorded fit"
    elif permutation := _match_by_thresholds(model, rows, columns, len(training.rows)):
        evidence = "its trees' thresholds fit"
    elif permutation := _match_by_labels(model, training):
        evidence = "its scores agree far better with the labels"
    else:
        return None
    names = training.schema.names
    changes = [f"{names[column]} in the place of {names[model_input]}" for model_input, column in permutation.items()]
    return f"{evidence} with {format_list(changes, 4)}"


def _solve_assignment(costs: np.ndarray, is_allowed: np.ndarray, columns: list[int]) -> Permutation:
    """Return the cheapest permutation of `columns` that uses only allowed moves. A column may always stay.

    `costs[i, j]` and `is_allowed[i, j]` are for passing the table's `columns[j]` as the model's input `columns[i]`.
    """
    from scipy.optimize import linear_sum_assignment

    is_diagonal = np.eye(len(costs), dtype=bool)
    if not (is_allowed & ~is_diagonal).any():
        return {}
    move_costs = np.where(is_allowed, costs + MOVE_PENALTY, np.inf)
    inputs, sources = linear_sum_assignment(np.where(is_diagonal, costs, move_costs))
    return {columns[i]: columns[j] for i, j in zip(inputs, sources) if i != j}


def _match_by_moments(family: Family, rows: np.ndarray, columns: list[int]) -> Permutation:
    """Match `columns` to the means and standard deviations that a scaler recorded in training.

    The distance is the difference of the means in standard deviations, plus the absolute log ratio of the deviations.
    """
    moments = family.training_moments
    columns = [index for index in columns if index in moments and moments[index].sd > 0]
    columns = [index for index in columns if np.nanstd(rows[:, index]) > 0]
    if len(columns) < 2:
        return {}
    mean, sd = np.array([(moments[index].mean, moments[index].sd) for index in columns]).T[:, :, None]
    values = rows[:, columns]
    distances = np.abs(np.nanmean(values, axis=0) - mean) / sd + np.abs(np.log(np.nanstd(values, axis=0) / sd))
    distances = np.minimum(distances, MAX_TOTAL_DISTANCE / len(columns))
    current = np.diag(distances)[:, None]
    # An exact match means that the reference is the training table. Any other must beat the sampling error.
    is_exact = (distances < MAX_EXACT_DISTANCE) & (current > 100 * MAX_EXACT_DISTANCE)
    is_much_closer = (distances < MAX_CLOSE_DISTANCE) & (current > 3 * distances + 0.5 + 6 / np.sqrt(len(rows)))
    # In a subset of the rows, one binary column can have the mean of another by chance.
    is_binary = ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)
    return _solve_assignment(distances, is_exact | (is_much_closer & ~np.outer(is_binary, is_binary)), columns)


def get_threshold_split_mask(forest: Forest) -> np.ndarray:
    """Return the mask of the nodes that split a numeric column between two numbers."""
    return ~forest.is_leaf & (forest.splits.level_set < 0) & (np.abs(forest.splits.threshold) < MAX_NUMERIC_THRESHOLD)


def _match_by_thresholds(model: Model, rows: np.ndarray, columns: list[int], total_row_count: int) -> Permutation:
    """Match `columns` to the trees' thresholds, each of which lies within the range that its input had in training.

    `rows` is a sample of the reference, which has `total_row_count` rows.
    """
    trees = model.trees
    if trees is None or trees.recoder is None:
        return {}
    is_training_table = trees.forest.cover[0] == total_row_count
    if not is_training_table and total_row_count < 2 * MIN_ROW_COUNT:
        return {}
    is_split = get_threshold_split_mask(trees.forest)
    features, thresholds = trees.split_feature[is_split], trees.forest.splits.threshold[is_split]
    thresholds = np.where(np.abs(thresholds) < ZERO_TOLERANCE, 0, thresholds)
    sorted_thresholds = [np.sort(thresholds[features == index]) for index in columns]
    outside, covered = _compare_with_thresholds(rows[:, columns], sorted_thresholds)
    has_many_thresholds = np.array([len(np.unique(values)) >= MIN_THRESHOLD_COUNT for values in sorted_thresholds])

    # A column may move to an input whose thresholds it spans, if the current column does not or covers them no better.
    current = np.diag(outside)
    is_misfit = current >= MIN_MISFIT_FRACTION
    covers_as_well = has_many_thresholds[:, None] & (covered >= np.maximum(np.diag(covered)[:, None], 0.5))
    is_allowed = (outside <= MAX_FIT_FRACTION) & (is_misfit[:, None] | covers_as_well)
    permutation = _solve_assignment(outside, is_allowed, columns)
    is_evidence = is_misfit if is_training_table else (current >= MIN_SUBSET_MISFIT_FRACTION) & has_many_thresholds
    return permutation if is_evidence[np.isin(columns, list(permutation))].any() else {}


def _compare_with_thresholds(values: np.ndarray, sorted_thresholds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Compare each input's thresholds with each column of `values`, in two arrays of shape (input, column).

    The first has the fraction of the thresholds outside the column's range, and the second the fraction of the column's
    values within the thresholds' range. Both are 0 for an input without thresholds.
    """
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    tolerance = 1e-6 * np.maximum(np.abs(low), np.abs(high))  # Thresholds can be float32.
    sample = values[sample_indices(len(values), SAMPLE_ROW_COUNT)]
    value_counts = (~np.isnan(sample)).sum(axis=0)
    outside, covered = np.zeros((2, len(sorted_thresholds), values.shape[1]))
    for index, thresholds in enumerate(sorted_thresholds):
        if len(thresholds):
            inside = thresholds.searchsorted(high + tolerance, "right") - thresholds.searchsorted(low - tolerance)
            outside[index] = 1 - inside / len(thresholds)
            covered[index] = ((sample >= thresholds[0]) & (sample <= thresholds[-1])).sum(axis=0) / value_counts
    return outside, covered


def _match_by_labels(model: Model, training: TrainingData) -> Permutation:
    """Return the swap of two numeric columns that lowers the error most, if the gain is large and significant."""
    columns = [index for index, feature in enumerate(training.schema) if feature.levels is None]
    if training.target is None or not 2 <= len(columns) <= MAX_SWAPPED_COLUMN_COUNT:
        return {}
    is_usable = np.not_equal(training.target, None)  # type: ignore[call-overload]
    is_incomplete = np.isnan(training.rows).any(axis=1)
    if is_incomplete.any() and not all(map(model.supports_missing, columns)):
        is_usable &= ~is_incomplete
    indices = np.random.default_rng(0).permutation(np.flatnonzero(is_usable))[:SAMPLE_ROW_COUNT]
    rows, labels = training.rows[indices], training.target[indices]
    if len(rows) < MIN_LABELLED_ROW_COUNT or (truth := _encode_truth(labels, model.classes)) is None:
        return {}
    is_paired = not model.classes or set(labels) <= set(model.classes)

    def compute_swap_errors(pairs: list[tuple[int, int]], row_count: int) -> np.ndarray:
        """Return the errors of the first `row_count` rows after each swap, with shape (pair_count, row_count)."""
        swapped = np.tile(rows[:row_count], (len(pairs), 1, 1))
        for swapped_rows, (first, second) in zip(swapped, pairs):
            swapped_rows[:, [first, second]] = rows[:row_count, [second, first]]
        scores = model.predict(swapped.reshape(-1, rows.shape[1])).reshape(*swapped.shape[:2], -1)
        return np.array([_compute_residuals(pair_scores, truth[:row_count], is_paired) for pair_scores in scores])

    pairs = list(combinations(columns, 2))
    screening_row_count = min(TOTAL_SCREENING_ROW_COUNT // len(pairs), MAX_SCREENING_ROWS_PER_SWAP)
    try:
        (current,) = compute_swap_errors([(0, 0)], len(rows))  # Swapping a column with itself changes nothing.
        screening_errors = compute_swap_errors(pairs, max(screening_row_count, MIN_LABELLED_ROW_COUNT)).mean(axis=1)
        pairs = [pairs[index] for index in np.argsort(screening_errors, kind="stable")[:RETESTED_SWAP_COUNT]]
        errors = compute_swap_errors(pairs, len(rows))
    except InputError:  # The model rejects one column's values in another column.
        return {}
    best = errors.mean(axis=1).argmin()
    gains = current - errors[best]
    is_significant = gains.mean() > MIN_Z_SCORE * gains.std() / np.sqrt(len(gains))
    is_large = errors[best].mean() < MAX_ERROR_RATIO * current.mean()
    first, second = pairs[best]
    return {first: second, second: first} if is_significant and is_large else {}


def _encode_truth(labels: np.ndarray, classes: tuple[str, ...]) -> np.ndarray | None:
    """Return `labels` as numbers or one-hot rows, or None if they cannot be what the model predicts."""
    if not classes:
        try:
            values = encode_target(labels, ())
        except ValueError:
            return None
        return values if np.isfinite(values).all() else None
    unique_labels = tuple(sorted(set(labels)))
    if len(unique_labels) > len(classes):
        return None
    return encode_target(labels, classes if set(unique_labels) <= set(classes) else unique_labels)


def _compute_residuals(scores: np.ndarray, truth: np.ndarray, is_paired: bool) -> np.ndarray:
    """Return each row's squared residual in a linear regression of `truth` on `scores`, so that units do not matter.

    If `is_paired`, each column of `truth` is regressed only on the same column of `scores`, with a non-negative slope.
    """
    scores = scores - scores.mean(axis=0)
    truth = truth - truth.mean(axis=0)
    if is_paired:
        slopes = np.maximum((scores * truth).sum(axis=0), 0) / np.maximum((scores**2).sum(axis=0), 1e-300)
        return ((truth - slopes * scores) ** 2).sum(axis=1)
    return ((truth - scores @ np.linalg.lstsq(scores, truth, rcond=1e-8)[0]) ** 2).sum(axis=1)
