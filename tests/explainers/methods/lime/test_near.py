"""LIME with near neighbours, against an exhaustive enumeration of the neighbours."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

import explainers as ex
from explainers import InputError, LimeSettings
from explainers.lab.ground_truth import GROUND_TRUTHS
from explainers.methods.lime.explain import get_feature_bins
from explainers.methods.lime.settings import BINNED_SAMPLINGS, FIELD_CHOICES
from tests.support.helpers import assert_additive, fit_forest, make_numeric_dataset

ALL_FEATURES_SETTINGS = LimeSettings(n_features=4, keep=0.7)


def make_discrete_dataset(seed):
    """Return features with few enough distinct values that every combination can be scored, and a target."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "size": rng.choice([*rng.normal(10, 2, 9).round(2), np.nan], 200),
            "depth": rng.choice(rng.normal(size=8).round(2), 200),
            "colour": pd.Categorical(rng.choice(["red", "green", "blue", "grey", "pink"], 200)),
            "sealed": rng.random(200) < 0.3,
        }
    )
    y = x["size"].fillna(14) * x.depth + 3 * x.colour.isin(["red", "grey"]) * x.sealed + rng.normal(size=200)
    return x, y


def fit_pipeline(x, y):
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["size"]),
        (KBinsDiscretizer(4, strategy="uniform"), ["depth"]),
        (OneHotEncoder(), ["colour", "sealed"]),
    )
    return make_pipeline(steps, RandomForestRegressor(6, random_state=0)).fit(x, y)


def make_study(model, x, **options):
    """Return a weighted study in which some cases have values that the reference lacks."""
    cases = x[:8].assign(depth=x.depth[:8] + np.linspace(-3, 3, 8))
    cases.loc[0, "size"] = np.nan
    return ex.Study(model, x, cases, weights=1 + np.arange(len(x)) % 3, **options)


TREE_STUDY_FACTORIES = {
    "fitted forest": lambda x, y: make_study(None, x, target=y),
    "three classes": lambda x, y: make_study(None, x, target=pd.qcut(y, 3, ["a", "b", "c"])),
    "level sets": lambda x, y: make_study(HistGradientBoostingRegressor(max_iter=8).fit(x, y), x, target=y),
    "pipeline": lambda x, y: make_study(fit_pipeline(x, y), x, target=y),
}


def fit_by_enumeration(study, settings, row, output):
    """Return the intercept, the coefficients and the R² of a weighted least-squares fit on all neighbours of `row`."""
    options = []
    for column, case_value, bins in zip(study.reference_rows.T, row, get_feature_bins(study, settings)):
        outside_mask = bins.find_indices(column) != bins.find_indices(case_value)
        fractions = (
            pd.Series(study.weights[outside_mask]).groupby(column[outside_mask], dropna=False).sum()
            / study.weights.sum()
        )
        probabilities = (1 - settings.keep) * fractions
        options.append(
            [
                (case_value, 1, 1 - probabilities.sum()),
                *((value, 0, probability) for value, probability in probabilities.items()),
            ]
        )
    values, z, probabilities = np.array(list(product(*options))).transpose(2, 0, 1)
    weights = probabilities.prod(axis=1)
    scores = study.model.predict(values)[:, output]
    design = np.column_stack([np.ones(len(z)), z])
    fit = np.linalg.lstsq(design * np.sqrt(weights)[:, None], scores * np.sqrt(weights))[0]
    r2 = 1 - weights @ (scores - design @ fit) ** 2 / (weights @ (scores - weights @ scores) ** 2)
    return fit[0], fit[1:], r2


def compute_expected_fit(result):
    fits = [
        fit_by_enumeration(result.study, result.settings, *case) for case in zip(result.selection.rows, result.outputs)
    ]
    return [np.array(part) for part in zip(*fits)]


@pytest.mark.parametrize(("kind", "sampling"), list(product(TREE_STUDY_FACTORIES, BINNED_SAMPLINGS)))
def test_exact_weights_match_enumeration(kind, sampling):
    study = TREE_STUDY_FACTORIES[kind](*make_discrete_dataset(BINNED_SAMPLINGS.index(sampling)))
    result = ex.explain_lime(study, None, replace(ALL_FEATURES_SETTINGS, sampling=sampling))
    base, weights, _ = compute_expected_fit(result)
    np.testing.assert_allclose(result.weights, weights, rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.base, base, rtol=0, atol=1e-9)
    assert_additive(result)


def test_sampled_weights_and_r2_converge():
    x, y = make_discrete_dataset(0)
    study = make_study(HistGradientBoostingClassifier(max_iter=30).fit(x, y > y.median()), x)
    errors = []
    for samples in (2**13, 2**16, 2**20):
        result = ex.explain_lime(study, None, replace(ALL_FEATURES_SETTINGS, samples=samples))
        base, weights, r2 = compute_expected_fit(result)
        errors.append(np.abs(result.weights.to_numpy() - weights).max())
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 1e-3
    np.testing.assert_allclose(result.base, base, atol=1e-3)
    np.testing.assert_allclose(result.r2, r2, atol=0.005)


def test_r2_accounts_for_rare_large_effect():
    x = pd.DataFrame({"a": np.arange(300) // 3 / 100, "b": np.arange(300) % 7 / 7})
    y = 10.0 * (x.a > 0.975) + 2 * (x.a > 0.955) + x.b / 10
    result = ex.explain_lime(ex.Study(fit_forest(x, y), x, x[:14]), None, LimeSettings(keep=0.9))
    np.testing.assert_allclose(result.r2, compute_expected_fit(result)[2], atol=0.06)


def test_r2_accounts_for_rare_effect_that_cancels_in_mean():
    x, _ = make_numeric_dataset(1500, 8)

    def model(rows):
        return rows.x0 + 30 * (rows.x1 > 2.6)

    study = ex.Study(model, x, x[:25])
    default, precise = (ex.explain_lime(study, None, LimeSettings(samples=n)).r2 for n in (None, 2**20))
    assert precise.min() < 0.3
    np.testing.assert_allclose(default, precise, atol=0.12)


def test_case_value_outside_constant_column_gets_weight():
    x = make_numeric_dataset()[0].assign(x3=0.0)
    study = ex.Study(lambda rows: rows.x0 + 5 * rows.x3, x, x[:1].assign(x3=1.0))
    first = ex.explain_lime(study).to_frame().iloc[0]
    assert (first.condition, first.weight) == ("x3 > 0", pytest.approx(5))


@pytest.mark.parametrize(
    "choices",
    [
        {"neighbours": ["near"], "distance": ["euclidean"]},
        {"neighbours": ["classic"], "keep": [0.5]},
        {"neighbours": ["near"], "sampling": ["kde", "equal"]},
        {"kernel_width": [0.3, 2]},
    ],
    ids=str,
)
def test_grid_rejects_inapplicable_option(choices):
    with pytest.raises(InputError, match="no effect|does not go with"):
        ex.settings_grid(**choices)


def test_sampled_weights_approximate_exact_weights():
    x, y = make_numeric_dataset(400, 12)
    model = fit_forest(x, y)
    exact = ex.explain_lime(ex.Study(model, x, x[:30]))
    sampled = ex.explain_lime(ex.Study(lambda rows: model.predict(rows), x, x[:30]))
    assert (exact.order[:, :3] == sampled.order[:, :3]).all(axis=1).mean() >= 0.9
    assert np.nanmax(np.abs(exact.weights - sampled.weights)) < 0.03 * exact.weights.abs().max(axis=None)


def test_exact_weights_are_independent_of_seed(iris):
    first, second = (ex.explain_lime(iris, None, LimeSettings(seed=seed)) for seed in (0, 1))
    pd.testing.assert_frame_equal(first.weights, second.weights, check_exact=True)
    assert not first.r2.equals(second.r2)


def test_sampled_ranking_is_stable_across_seeds():
    study = ex.load_study("bullets", "logistic")
    near, classic = ex.across_seeds(study, cases=study.select().ids[::6], seeds=5).to_frame().top_three
    assert near >= 0.9 > classic


@pytest.mark.parametrize("name", ["bullets", "toy", "iris"])
def test_default_settings_have_good_fit_and_sufficiency(name, request):
    study = request.getfixturevalue(name)
    near = ex.explain_lime(study)
    verdicts = ex.verdicts(near)
    assert np.mean(verdicts == "poor") <= 0.01
    assert np.mean(verdicts == "good") >= 0.9
    classic = ex.explain_lime(study, None, LimeSettings(neighbours="classic"))
    assert ex.sufficiency(near) <= 1.1 * ex.sufficiency(classic)


def test_default_recovery_is_no_worse_than_classic():
    table = ex.recovery([LimeSettings(), LimeSettings(neighbours="classic")])
    assert set(GROUND_TRUTHS) < set(table)
    assert table["mean"]["tree-score 3"] >= table["mean"]["tree-score 3, classic"]


@pytest.mark.parametrize("change", [{"sampling": "equal"}, {"bins": 6}, {"keep": 0.5}])
def test_main_settings_change_weights(bullets, change):
    default, other = (
        ex.explain_lime(bullets, None, LimeSettings(n_features=9, **overrides)) for overrides in ({}, change)
    )
    assert (default.weights - other.weights).abs().max(axis=None) > 0.05


@pytest.mark.parametrize(
    ("selection", "surrogate"), list(product(FIELD_CHOICES["selection"], FIELD_CHOICES["surrogate"]))
)
def test_every_selection_and_surrogate_finds_active_features(selection, surrogate):
    x, _ = make_numeric_dataset(500, 8)
    study = ex.Study(lambda rows: 3.0 * (rows.x5 > 0) - 2 * (rows.x2 > 0), x, x[:5].assign(x5=1.0, x2=1.0))
    result = ex.explain_lime(study, None, LimeSettings("quantile", 2, 2, selection, surrogate=surrogate))
    assert result.order[:, :2].tolist() == [[5, 2]] * 5
    assert (result.r2 > 0.9).all()
    assert_additive(result)


def test_constant_feature_has_zero_weight():
    x, y = make_numeric_dataset()
    x["x3"] = 1.0
    for model in (fit_forest(x, y), lambda rows: rows.x0 * rows.x3):
        assert (ex.explain_lime(ex.Study(model, x, x[:4]), None, ALL_FEATURES_SETTINGS).weights.x3 == 0).all()


@pytest.mark.parametrize(
    "arguments",
    [{"distance": "gower"}, {"gower_power": 0.5}, {"kernel_width": 2}, {"draws": "random"}, {"sampling": "kde"}],
    ids=str,
)
def test_classic_only_option_selects_classic_neighbours(arguments):
    assert LimeSettings().neighbours == "near"
    assert LimeSettings(**arguments).neighbours == replace(LimeSettings(), **arguments).neighbours == "classic"


@pytest.mark.parametrize(
    "arguments",
    [
        {"neighbours": "near", "distance": "gower"},
        {"neighbours": "near", "sampling": "local"},
        {"neighbours": "classic", "keep": 0.8},
        {"keep": 0.8, "draws": "random"},
    ],
    ids=str,
)
def test_mixed_near_and_classic_options_are_rejected(arguments):
    with pytest.raises(InputError, match="does not go with"):
        LimeSettings(**arguments)


def test_unused_option_adds_note(iris):
    notes = ex.explain_lime(iris, "5", LimeSettings(kernel_width=2)).notes
    assert notes == ("kernel_width has no effect under this setting.",)


def test_default_grid_contains_near_and_classic_settings():
    classic = ex.settings_grid(neighbours=["classic"])
    assert len(classic) == 22
    assert set(ex.settings_grid()) == {*classic, *ex.settings_grid(neighbours=["near"])}
    assert len(ex.settings_grid()) == 42
    assert {settings.neighbours for settings in ex.settings_grid(distance=["gower", "euclidean"])} == {"classic"}
    assert {settings.neighbours for settings in (ex.LIME_DEFAULTS, ex.SHARP)} == {"classic"}
