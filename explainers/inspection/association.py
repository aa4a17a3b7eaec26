"""The strength of association between a feature and a grouping, corrected for chance."""

import numpy as np
import pandas as pd

MAX_BIN_COUNT = 10
MIN_EXPECTED_COUNT = 5  # Per cell; the chi-squared approximation is invalid below it.
SIGNIFICANCE_LEVEL = 0.001
MAX_SIMULATED_CELL_COUNT = 2_000_000
MIN_SIMULATED_TABLE_COUNT = 99


def compute_corrected_cramers_v(values: np.ndarray, is_numeric: bool, group_codes: np.ndarray) -> float:
    """Return the chance-corrected Cramér's V, from 0 to 1, between a feature's `values` and `group_codes`.

    Both have shape (row_count,). If `is_numeric`, `values` are binned by quantile. The result is √((χ² − m) / (χ²_max −
    m)), where m is the mean of χ² under independence; or 0 if χ² is not significant.

    With m = 0 this is Cramér's V, to which it converges as the row count grows. Subtracting m from the numerator alone,
    as Bergsma (2013) does, leaves values up to 0.2 on 300 rows of noise, because the square root magnifies a small
    excess.
    """
    from scipy.stats import contingency

    if is_numeric:
        bin_count = len(values) // (MIN_EXPECTED_COUNT * len(np.unique(group_codes)))
        values = _bin_by_quantile(values, int(np.clip(bin_count, 2, MAX_BIN_COUNT)))
    codes, _ = pd.factorize(values, use_na_sentinel=False)
    observed = contingency.crosstab(codes, group_codes).count
    if min(observed.shape) < 2:
        return 0.0
    expected = contingency.expected_freq(observed)
    critical_value = _compute_critical_value(observed, expected)
    statistic = _compute_chi_squared(observed, expected)
    if statistic <= critical_value or np.isclose(statistic, critical_value):
        return 0.0
    row_count = len(codes)
    null_mean = (observed.shape[0] - 1) * (observed.shape[1] - 1) * row_count / (row_count - 1)
    max_statistic = row_count * (min(observed.shape) - 1)
    return float(np.sqrt(np.clip((statistic - null_mean) / (max_statistic - null_mean), 0, 1)))


def _bin_by_quantile(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return a bin code for each of `values`, or `values` if they have at most `bin_count` distinct numbers.

    NaN has the code -1. A frequent value on an edge has its own bin, whose code ends in .5.
    """
    non_missing = values[~np.isnan(values)]
    if len(np.unique(non_missing)) <= bin_count:
        return values
    edges = np.unique(np.quantile(non_missing, np.linspace(0, 1, bin_count + 1)[1:-1]))
    # A value equal to an edge gets its own bin only if it is tied, so that a dominant value never absorbs the others.
    tied_edges = [edge for edge in edges if (non_missing == edge).sum() >= len(non_missing) / bin_count]
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values) + 0.5 * np.isin(values, tied_edges))


def _compute_chi_squared(tables: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return Pearson's χ² against the counts `expected` for each contingency table in the last two axes of `tables`."""
    return ((tables - expected) ** 2 / expected).sum(axis=(-2, -1))


def _compute_critical_value(observed: np.ndarray, expected: np.ndarray) -> float:
    """Return the value of χ² above which the association in the contingency table `observed` is significant.

    It is a quantile of the chi-squared distribution or, for a sparse table, the maximum over seeded random tables with
    the same margins.
    """
    from scipy import stats

    if expected.min() >= MIN_EXPECTED_COUNT:
        return float(stats.chi2.isf(SIGNIFICANCE_LEVEL, (observed.shape[0] - 1) * (observed.shape[1] - 1)))
    max_table_count = max(MAX_SIMULATED_CELL_COUNT // observed.size, MIN_SIMULATED_TABLE_COUNT)
    table_count = min(round(1 / SIGNIFICANCE_LEVEL) - 1, max_table_count)
    tables = stats.random_table(observed.sum(axis=1), observed.sum(axis=0), seed=0).rvs(table_count)
    return float(_compute_chi_squared(tables, expected).max())
