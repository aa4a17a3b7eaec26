"""Detect features whose values are probably wrong: another unit, a duplicated column or a sentinel value."""

import numpy as np

from explainers.core.formatting import format_distinct, format_number
from explainers.core.stats import compute_weighted_quantiles, sample_indices
from explainers.studies.study import Study
from explainers.studies.validation.column_order import get_threshold_split_mask

MAX_ROW_COUNT = 5000
MIN_CASE_COUNT = 20
MIN_THRESHOLD_COUNT = 10
MIN_SENTINEL_MAGNITUDE = 1e18
MIN_SCALE_FACTOR = 2  # The smallest ratio of cases to reference that suggests another unit.
MAX_SCALE_FACTOR_RATIO = 1.2  # The largest variation of that ratio between the quartiles.


def suspect_features(study: Study) -> dict[str, str]:
    """Return a warning for each feature whose values are probably wrong.

    It detects values in another unit than the reference or the trees' thresholds, a large distribution shift, a column
    that duplicates another only in the cases, and a sentinel such as 9.97e36. The glossary's caveats are included.

    Parameters
    ----------
    study : Study
        A cohort gets the warnings of its source study, because its condition shifts the distribution of the cases.

    Returns
    -------
    dict of str to str
        The warning by feature name; empty if no feature is suspect.

    Examples
    --------
    >>> import explainers as ex
    >>> study = ex.load_study("iris")
    >>> in_millimetres = study.reference.assign(sepal_width=study.reference.sepal_width * 10)
    >>> list(ex.suspect_features(study.with_cases(in_millimetres)))
    ['sepal_width']
    """
    study = study.source_study

    def find_warnings() -> list[tuple[str, str]]:
        scorable_indices = np.flatnonzero(study.scorable_mask)
        cases = study.case_rows[scorable_indices[sample_indices(len(scorable_indices), MAX_ROW_COUNT)]]
        reference_indices = sample_indices(len(study.reference_rows), MAX_ROW_COUNT)
        reference, weights = study.reference_rows[reference_indices], study.weights[reference_indices]
        warnings = _detect_values_outside_splits(study, reference, "reference") | _detect_sentinel_values(study)
        if len(cases) >= MIN_CASE_COUNT:
            warnings |= _detect_distribution_shift(study, cases, reference, weights)
            warnings |= _detect_values_outside_splits(study, cases, "case")
            warnings |= _detect_duplicated_columns(study, cases, reference)
        return [(study.features[feature_index], reason) for feature_index, reason in sorted(warnings.items())]

    warnings = dict(study.cached("suspects", study.cases_digest, compute=find_warnings))
    return warnings | {feature.name: feature.caveat for feature in study.schema if feature.caveat}


def _detect_sentinel_values(study: Study) -> dict[int, str]:
    """Return, by feature index, a warning for a huge value in the reference, such as 9.97e36.

    Instruments and file formats write such a value for a missing one.
    """
    warnings = {}
    for index, column in enumerate(study.reference_rows.T):
        magnitudes = np.abs(np.nan_to_num(column))
        largest = magnitudes.max()
        if largest >= MIN_SENTINEL_MAGNITUDE and np.median(magnitudes) < largest / MIN_SENTINEL_MAGNITUDE:
            sentinel = format_number(column[magnitudes.argmax()])
            warnings[index] = f"It holds {sentinel}, which may stand for a missing value. If so, empty those cells."
    return warnings


def _detect_duplicated_columns(study: Study, cases: np.ndarray, reference: np.ndarray) -> dict[int, str]:
    """Return, by index, a warning for each feature that equals an earlier one in `cases` but not in `reference`."""

    def match_earlier_columns(rows: np.ndarray, index: int) -> np.ndarray:
        """Return the mask of the columns before `index` that equal the column at `index` in all `rows`."""
        return np.isclose(rows[:, :index], rows[:, index, None], rtol=1e-7, atol=0, equal_nan=True).all(axis=0)

    warnings = {}
    for index, column in enumerate(cases.T):
        if len(np.unique(column)) > 5 and match_earlier_columns(cases[:MIN_CASE_COUNT], index).any():
            is_duplicate = match_earlier_columns(cases, index) & ~match_earlier_columns(reference, index)
            if is_duplicate.any():
                name = study.features[is_duplicate.argmax()]
                warnings[index] = f"It equals {name} in every case but not in the reference, which suggests a fault."
    return warnings


def _detect_distribution_shift(
    study: Study, cases: np.ndarray, reference: np.ndarray, weights: np.ndarray
) -> dict[int, str]:
    """Return, by index, a warning for each numeric feature whose `cases` differ greatly from the `reference`.

    They are then a constant multiple of the weighted reference, or mostly outside its central 99%.
    """
    warnings = {}
    for index, feature in enumerate(study.schema):
        rows = np.flatnonzero(~np.isnan(reference[:, index]) & (weights > 0))
        if feature.levels is not None or len(rows) < MIN_CASE_COUNT:
            continue
        rows = rows[np.argsort(reference[rows, index])]
        values, sorted_reference = cases[:, index], reference[rows, index]
        low, high = compute_weighted_quantiles(sorted_reference, weights[rows], [0.005, 0.995])
        if not feature.date_encoder and (factor := _estimate_scale_factor(values, sorted_reference, weights[rows])):
            factor_text = format_number(factor, 2)
            warnings[index] = f"The cases are about {factor_text} times the reference. Are they in another unit?"
        elif (fraction := np.mean((values < low) | (values > high))) > 0.5:
            range_text = feature.format_range(low, high)
            warnings[index] = f"{fraction:.0%} of the cases lie outside {range_text}, which holds 99% of the reference."
    return warnings


def _estimate_scale_factor(cases: np.ndarray, reference: np.ndarray, weights: np.ndarray) -> float | None:
    """Return the ratio of the quartiles of `cases` to those of the sorted `reference`, if it is constant and large.

    Returns None if the median case lies within the central 90% of the reference.
    """
    cases = cases[~np.isnan(cases)]
    low, *quartiles, high = compute_weighted_quantiles(reference, weights, [0.05, 0.25, 0.5, 0.75, 0.95])
    if len(cases) < MIN_CASE_COUNT or quartiles[0] <= 0 or low <= np.median(cases) <= high:
        return None
    factors = np.quantile(cases, [0.25, 0.5, 0.75]) / quartiles
    is_constant = factors.max() < MAX_SCALE_FACTOR_RATIO * factors.min()
    is_large = factors.min() > MIN_SCALE_FACTOR or factors.max() < 1 / MIN_SCALE_FACTOR
    return float(factors[1]) if is_constant and is_large else None


def _detect_values_outside_splits(study: Study, rows: np.ndarray, table_name: str) -> dict[int, str]:
    """Return, by index, a warning for each numeric feature whose values lie outside the range of its split thresholds.

    That must hold for most values in `rows`, and for most distinct ones. `table_name` names `rows` in the warning.
    """
    if (model := study.model.trees) is None:
        return {}
    splits, warnings = model.forest.splits, {}
    nodes = np.flatnonzero(get_threshold_split_mask(model.forest))
    nodes = nodes[np.argsort(splits.column[nodes], kind="stable")]
    boundaries = np.searchsorted(splits.column[nodes], np.arange(1, len(model.owner)))
    thresholds_by_column = np.split(splits.threshold[nodes], boundaries)
    for feature_index, values, thresholds in zip(model.owner.tolist(), model.prepare(rows).T, thresholds_by_column):
        feature = study.schema[feature_index]
        if feature.date_encoder or feature.levels is not None:
            continue
        values = values[~np.isnan(values)]
        if not len(values) or len(np.unique(thresholds[:5000])) < MIN_THRESHOLD_COUNT:
            continue
        low, high = thresholds.min(), thresholds.max()
        outside_fraction = np.mean((values < low) | (values > high))
        distinct = np.unique(values)
        distinct_fraction = np.mean((distinct < low) | (distinct > high))
        spans_thresholds = values.min() <= low and values.max() >= high
        covers_thresholds = spans_thresholds and np.mean(np.abs(values - low) < 5 * (high - low)) > 0.5
        if min(outside_fraction, distinct_fraction) > 0.5 and not covers_thresholds:
            split_range = " to ".join(format_distinct([low, high]))
            warnings[feature_index] = (
                f"{outside_fraction:.0%} of the {table_name} values lie outside the model's splits ({split_range}). "
                "Are they in another unit?"
            )
    return warnings
