"""The LASSO path and its cross-validation match scikit-learn's, and neither suppresses the caller's warnings."""

import warnings
from itertools import product

import numpy as np
import pytest
from scipy.stats import qmc
from sklearn.linear_model import LassoCV, lars_path_gram

import explainers as ex
from explainers.inspection.lasso_cv import fit_lasso_cv
from explainers.methods.lime.feature_selection import select_by_lasso
from explainers.methods.lime.lars import iterate_lasso_knots
from explainers.methods.lime.sampling import draw_uniforms
from tests.support.helpers import make_forest_study, make_numeric_dataset


def make_correlated_dataset(seed, row_count=60, column_count=12):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((row_count, column_count)) @ rng.standard_normal((column_count, column_count))
    return x, x[:, :4] @ rng.standard_normal(4) + 3 * rng.standard_normal(row_count)


def test_lars_path_matches_sklearn_with_dropped_columns():
    drop_count = 0
    for seed in range(30):
        x, y = make_correlated_dataset(seed)
        penalties, _, expected = lars_path_gram(x.T @ y, x.T @ x, n_samples=1, method="lasso")
        path = list(iterate_lasso_knots(x.T @ x, x.T @ y, 0))
        np.testing.assert_allclose([knot.penalty for knot in path], penalties, atol=1e-6)
        np.testing.assert_allclose(np.column_stack([knot.coefficients for knot in path]), expected, atol=1e-6)
        drop_count += len(path) > x.shape[1] + 1
    assert drop_count > 5


@pytest.mark.parametrize("row_count", [8, 60])
@pytest.mark.parametrize("seed", range(10))
def test_lars_path_is_optimal_with_collinear_columns(seed, row_count):
    x, y = make_correlated_dataset(seed, row_count)
    x = np.column_stack([x, x[:, 0], -x[:, 1], (x[:, 2] + x[:, 3]) / 2, np.zeros(row_count)])
    assert_path_is_optimal(x, y)


@pytest.mark.parametrize("effects", [(1, 1, 1, 0), (3, 2, 2, 1), (1, -2, 1, 2)])
def test_lars_path_is_optimal_with_tied_columns(effects):
    x = np.array(list(product((-1.0, 1.0), repeat=len(effects))))
    assert_path_is_optimal(x, x @ effects)


def test_lasso_selects_among_tied_columns_if_more_than_k_enter_together():
    covariance = np.eye(6)
    covariance[-1, 2:5] = covariance[2:5, -1] = 0.5
    assert select_by_lasso(covariance, 2).tolist() == [2, 3]


def assert_path_is_optimal(x, y):
    """Check the lasso's Karush–Kuhn–Tucker conditions at every knot."""
    path = list(iterate_lasso_knots(x.T @ x, x.T @ y, 1e-4))
    assert path[-1].penalty == pytest.approx(1e-4)
    for knot in path:
        correlations = x.T @ (y - x @ knot.coefficients)
        active_mask = knot.coefficients != 0
        assert np.abs(correlations).max() <= knot.penalty + 1e-6
        np.testing.assert_allclose(
            correlations[active_mask], knot.penalty * np.sign(knot.coefficients[active_mask]), atol=1e-6
        )


@pytest.mark.parametrize("seed", range(3))
def test_lasso_cv_matches_sklearn(seed):
    x, y = make_correlated_dataset(seed, 203)
    weights = np.random.default_rng(seed).integers(1, 5, len(y)).astype(float)
    expected = LassoCV(cv=5, alphas=40, eps=1e-4, tol=1e-12, max_iter=1_000_000).fit(x, y, sample_weight=weights)
    coefficients, intercept = fit_lasso_cv(x, y, weights)
    np.testing.assert_allclose(coefficients, expected.coef_, atol=1e-6)
    assert intercept == pytest.approx(expected.intercept_, abs=1e-6)


def test_sample_count_not_power_of_two_uses_sobol_prefix():
    study = make_forest_study(*make_numeric_dataset())
    expected = qmc.Sobol(4, bits=30, rng=np.random.default_rng([0, False])).random(128)[:100].T
    np.testing.assert_allclose(draw_uniforms(study, ex.LimeSettings(samples=100), False), expected, atol=2**-30)


@pytest.mark.filterwarnings("error")
def test_duplicate_columns_neither_emit_nor_suppress_warnings(monkeypatch):
    x, y = make_numeric_dataset(seed=5)
    study = make_forest_study(x.assign(twin=x.x0, opposite=-x.x1), y)
    suppressions = []
    catch_warnings = warnings.catch_warnings

    def record_suppression(**options):
        if options.get("action") == "ignore":
            suppressions.append(options)
        return catch_warnings(**options)

    monkeypatch.setattr(warnings, "catch_warnings", record_suppression)
    for settings in ({"sampling": "reference"}, {"samples": 1000}):
        result = ex.explain_lime(study, settings=ex.LimeSettings(selection="lasso", **settings))
        assert (result.weights.count(axis=1) == 3).all()
    assert ex.lasso_surrogate(study).fidelity > 0.3
    assert suppressions == []
