"""Classic LIME, its bins and its settings, against NumPy and scikit-learn."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import explainers as ex
from explainers import InputError, LimeSettings
from explainers.core.schema import Feature
from explainers.methods.lime.bins import WeightedValueCounts, make_bins
from explainers.methods.lime.marginals import compute_kde_quantiles
from explainers.methods.lime.regression_tree import grow_regression_tree
from explainers.methods.lime.settings import FIELD_CHOICES
from tests.support.helpers import assert_additive, make_forest_study, make_mixed_dataset, make_numeric_dataset

FAST_SETTINGS = LimeSettings(neighbours="classic", samples=2048)


@pytest.fixture(scope="module")
def study():
    return make_forest_study(*make_numeric_dataset(400, 5))


@pytest.fixture(scope="module")
def mixed_study():
    x, y = make_mixed_dataset()
    return ex.Study(None, x, x[:12], target=y > y.median())


@pytest.mark.parametrize(("sampling", "distance"), list(product(["quantile", "normal"], FIELD_CHOICES["distance"])))
def test_fit_matches_sklearn_weighted_ridge(study, sampling, distance):
    trace = ex.look_inside(study, "3", replace(FAST_SETTINGS, sampling=sampling, distance=distance, gower_power=0.7))
    x, y, row = trace.samples.values.T, trace.samples.scores, study.case_rows[3]
    reference = study.reference
    if sampling == "quantile":
        edges = reference.quantile([1 / 3, 2 / 3]).to_numpy()
        z, case_columns = ((x[:, None] > edges).sum(axis=1) == (row > edges).sum(axis=0)).astype(float), np.ones(5)
    else:
        z, case_columns = ((values - reference.mean().to_numpy()) / reference.std().to_numpy() for values in (x, row))
    proximity = 1 - np.minimum(np.abs(x - row) / np.ptp(reference.to_numpy(), axis=0), 1).mean(axis=1) ** 0.7
    if distance != "gower":
        proximity = np.sqrt(
            np.exp(
                -(np.linalg.norm(z - case_columns, 1 if distance == "manhattan" else 2, axis=1) ** 2) / (0.75**2 * 5)
            )
        )
    weights, selected = proximity * trace.samples.prior_weights, []
    for _ in range(3):
        r2_by_feature = {
            j: LinearRegression().fit(z[:, [*selected, j]], y, weights).score(z[:, [*selected, j]], y, weights)
            for j in range(5)
            if j not in selected
        }
        selected.append(max(r2_by_feature, key=r2_by_feature.get))
    sd = np.sqrt(np.diag(np.cov(z.T, aweights=weights, ddof=0)))[selected]
    ridge = Ridge(2 / len(y) * weights.sum()).fit(z[:, selected] / sd, y, weights)
    assert trace.selected_features.tolist() == selected
    np.testing.assert_allclose(
        trace.result.weights.iloc[0, selected], ridge.coef_ / sd * case_columns[selected], atol=1e-9
    )
    assert trace.result.base.iloc[0] == pytest.approx(ridge.intercept_)
    assert trace.result.r2.iloc[0] == pytest.approx(ridge.score(z[:, selected] / sd, y, weights))


@pytest.mark.parametrize(
    ("sampling", "surrogate"), list(product(FIELD_CHOICES["sampling"], FIELD_CHOICES["surrogate"]))
)
def test_every_sampling_is_additive_on_mixed_columns(mixed_study, sampling, surrogate):
    settings = replace(FAST_SETTINGS, sampling=sampling, surrogate=surrogate)
    result, trace = ex.explain_lime(mixed_study, None, settings), ex.look_inside(mixed_study, "1", settings)
    if (sampling, surrogate) == ("local", "ridge"):
        np.testing.assert_array_equal(result.base, result.prediction)
    else:
        assert_additive(result)
    assert trace.surrogate(mixed_study.case_rows[[1]])[0] == pytest.approx(result.prediction[1])
    assert (trace.samples.values[1:] % 1 == 0).all()  # Integers and level codes stay integers.


@pytest.mark.parametrize("selection", FIELD_CHOICES["selection"])
def test_every_selection_finds_active_features(selection):
    x, _ = make_numeric_dataset(500, 8)
    study = ex.Study(lambda rows: 3 * rows.x5 - 2 * rows.x2, x, x[:5])
    result = ex.explain_lime(study, None, replace(FAST_SETTINGS, sampling="normal", selection=selection, n_features=2))
    assert list(result.weights.dropna(axis=1)) == ["x2", "x5"]
    np.testing.assert_allclose(result.slopes.x5, 3 * x.x5.std(), rtol=0.01)
    np.testing.assert_allclose(result.weights.x5, 3 * (x.x5[:5] - x.x5.mean()), rtol=0.01)


def test_local_ridge_weight_is_slope_times_radius():
    x, _ = make_numeric_dataset()
    result = ex.explain_lime(
        ex.Study(lambda rows: rows.x0**2, x, x[:1].assign(x0=-1.0)), None, LimeSettings("local", radius=0.1)
    )
    assert result.weights.x0.iloc[0] == pytest.approx(-2 * x.x0.std() * 0.1, rel=0.01)


def test_tree_surrogate_recovers_rule():
    x, _ = make_numeric_dataset()
    study = ex.Study(lambda rows: 1.0 * ((rows.x0 > 0.1) & (rows.x1 <= 0.5)), x, x[:1].assign(x0=0.2, x1=0.4))
    result = ex.explain_lime(study, None, ex.LOCAL_TREE)
    assert (result.prediction.iloc[0], result.r2.iloc[0]) == pytest.approx((1, 1), abs=0.02)
    assert (result.fit.lower[0, 0], result.fit.upper[0, 1]) == pytest.approx((0.1, 0.5), abs=0.005)


def test_oversampling_rare_bins_is_unbiased(bullets):
    settings = LimeSettings(n_features=9, neighbours="classic")
    classic = ex.explain_lime(bullets, ["40"], replace(settings, draws="random", samples=400_000))
    np.testing.assert_allclose(ex.explain_lime(bullets, ["40"], settings).weights, classic.weights, atol=0.01)


@pytest.mark.parametrize("neighbours", FIELD_CHOICES["neighbours"])
@pytest.mark.slow
@pytest.mark.lowest
def test_ranking_is_stable_with_200_features(neighbours):
    x, _ = make_numeric_dataset(1500, 200)
    study = ex.Study(lambda rows: 4 * rows.x7 + 2 * rows.x150 + rows.x99, x, x[:3].assign(x7=2.0, x150=2.0, x99=2.0))
    for seed in range(3):
        assert (
            ex.explain_lime(study, None, LimeSettings(seed=seed, neighbours=neighbours)).order[:, :3].tolist()
            == [[7, 150, 99]] * 3
        )


@pytest.mark.parametrize("seed", range(5))
def test_bin_edges_match_numpy_quantiles_and_sklearn_tree(seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=200).astype(np.float32).astype(float), rng.integers(1, 5, 200).astype(float)
    y = np.column_stack([np.sin(2 * x), x**2]) + rng.normal(size=(200, 2))
    counts = WeightedValueCounts.from_column(x, weights, y)
    quantile = make_bins(Feature("x"), counts, "quantile", 4).edges
    np.testing.assert_allclose(quantile, np.quantile(np.repeat(x, weights.astype(int)), [0.25, 0.5, 0.75]))
    nodes = DecisionTreeRegressor(max_leaf_nodes=5).fit(x[:, None], y, weights).tree_
    np.testing.assert_allclose(
        make_bins(Feature("x"), counts, "tree-score", 5).edges, np.sort(nodes.threshold[nodes.feature == 0]), atol=1e-6
    )


def test_regression_tree_matches_sklearn():
    x, y = make_numeric_dataset()
    weights = np.random.default_rng(0).random(len(x))
    expected = DecisionTreeRegressor(max_leaf_nodes=8, min_samples_leaf=5).fit(x, y, weights).predict(x)
    np.testing.assert_allclose(
        grow_regression_tree(x.T.to_numpy(), y.to_numpy()[:, None], weights, 8, 5).predict(x.T.to_numpy())[:, 0],
        expected,
    )


def test_kde_variance_matches_silverman_bandwidth():
    x = np.random.default_rng(0).exponential(size=200)
    bandwidth = 0.9 * min(x.std(ddof=1), np.subtract(*np.quantile(x, [0.75, 0.25])) / 1.34) * 200**-0.2
    samples = compute_kde_quantiles(WeightedValueCounts.from_column(x, np.ones(200)), np.linspace(0, 1, 100_001)[1:-1])
    assert (samples.mean(), samples.var()) == pytest.approx((x.mean(), x.var() + bandwidth**2), rel=2e-3)


def test_bin_count_can_be_set_per_feature(study):
    counts = ex.bin_table(study, LimeSettings("equal", {"X1": 6, "x2": 2})).feature.value_counts()
    assert counts[["x0", "x1", "x2"]].tolist() == [3, 6, 2]


def test_auto_bins_are_independent_of_cases(study):
    other = make_forest_study(*make_numeric_dataset(400, 5), cases=make_numeric_dataset(50, 5, seed=9)[0] * 3)
    other = other.with_private_cache()  # Prevents it from reusing the first study's bins.
    table = ex.bin_table(study, LimeSettings(bins="auto"))
    pd.testing.assert_frame_equal(table, ex.bin_table(other, LimeSettings(bins="auto")))
    assert table.feature.value_counts().nunique() > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampling": "quantil"}, "Did you mean 'quantile'"),
        ({"bins": 1}, "2 to 10"),
        ({"bins": 2.5}, "must be an integer"),
        ({"bins": {"nope": 3}}, "no feature 'nope'"),
        ({"n_features": 6}, "only 5 features"),
        ({"radius": 0}, "positive"),
        ({"gower_power": float("nan")}, "positive"),
        ({"samples": 10**9}, "samples must be"),
        ({"sampling": "normal", "distance": "euclidean", "kernel_width": 1e-4}, "Widen the kernel"),
    ],
)
def test_invalid_setting_raises_input_error(study, arguments, message):
    with pytest.raises(InputError, match=message):
        ex.explain_lime(study, None, LimeSettings(**arguments))


def test_tree_label_sampling_requires_labels():
    x, _ = make_numeric_dataset()
    with pytest.raises(InputError, match="need a label"):
        ex.explain_lime(ex.Study(lambda rows: rows.x0, x), ["0"], LimeSettings("tree-label"))


@pytest.mark.parametrize(
    "settings", [LimeSettings(), ex.SHARP, LimeSettings(bins={"a, b": 4}, seed=2**32 - 1, gower_power=1e-7)]
)
def test_settings_round_trip_through_text(settings):
    assert LimeSettings.from_text(settings.to_text()) == settings
