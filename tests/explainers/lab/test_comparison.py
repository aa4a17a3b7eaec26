"""The LIME lab: settings grids, comparisons, ground truths and traces."""

import numpy as np
import pytest

import explainers as ex
from explainers import LimeSettings
from explainers.core.stats import sample_weighted_indices
from explainers.lab.comparison import iterate_comparisons
from tests.support.helpers import fit_forest, make_forest_study, make_numeric_dataset


def test_grid_omits_equivalent_settings():
    assert (
        len(ex.settings_grid(sampling=["kde", "local"], distance=["gower", "euclidean"], gower_power=[0.5, 1, 10])) == 5
    )


@pytest.mark.parametrize(("name", "value"), [("sampling", "quantile"), ("bins", 4), ("bins", {"x0": 5})])
def test_grid_treats_bare_value_as_single_choice(name, value):
    assert ex.settings_grid(**{name: value}) == ex.settings_grid(**{name: [value]})


def test_settings_with_different_per_feature_bins_are_distinct():
    grid = ex.settings_grid(neighbours=["near"], sampling=["quantile"], bins=[{"x0": 2}, {"x0": 8}])
    table = ex.compare_settings(
        make_forest_study(*make_numeric_dataset()), grid, range(5), with_sufficiency=False
    ).to_frame()
    assert sorted(table.setting) == ["quantile by feature (x0 2)", "quantile by feature (x0 8)"]


def test_comparison_metrics_match_definitions():
    x, y = make_numeric_dataset()
    model = fit_forest(x, y > 0)
    study = ex.Study(model, x, x[:40], truth=(y > 0.5)[:40])
    grid = ex.settings_grid(neighbours=["classic"], sampling=["equal"], bins=[2, 3], n_features=[2])
    table = ex.compare_settings(study, grid).to_frame()
    result, other = (ex.explain_lime(study, None, settings) for settings in grid)
    row, background = table.set_index("bins").loc["2"], x.iloc[sample_weighted_indices(study.weights, 256)]
    marginal_means = [
        model.predict_proba(background.assign(**x.iloc[i][weights.dropna().index]))[:, 1].mean()
        for i, (_, weights) in enumerate(result.weights.iterrows())
    ]
    wrong_side_mask = (result.prediction >= 0.5) != (result.score >= 0.5)
    assert row.sufficiency == pytest.approx(np.mean((marginal_means - result.score) ** 2))
    assert (row.mse, row.r2) == pytest.approx((((result.prediction - result.score) ** 2).mean(), result.r2.mean()))
    assert (row.wrong_side, row.wrong_side_of_errors) == (
        wrong_side_mask.sum(),
        wrong_side_mask[(result.score >= 0.5) != study.truth].sum(),
    )
    assert row.consistency_first == (result.weights.abs().idxmax(axis=1) == other.weights.abs().idxmax(axis=1)).mean()
    assert table.mse.is_monotonic_increasing


def test_comparison_yields_partial_results():
    grid = ex.settings_grid(sampling=["equal"], bins=[2])
    steps = [
        (len(comparison.results), len(comparison.sufficiency), len(comparison.marks))
        for comparison in iterate_comparisons(make_forest_study(*make_numeric_dataset()), grid)
    ]
    assert steps == [(1, 0, 0), (2, 0, 0), (2, 1, 0), (2, 2, 0), (2, 2, 2)]


def test_tiny_radius_is_not_recommended(toy):
    tiny = LimeSettings("local", radius=0.001, n_features=2)
    comparison = ex.compare_settings(
        toy,
        [tiny, LimeSettings(bins=6, n_features=2), LimeSettings(n_features=6, neighbours="classic")],
        toy.cases.index[:60],
    )
    assert comparison.to_frame().setting[0] == str(tiny)
    assert comparison.recommend() == LimeSettings(bins=6, n_features=2)


def test_logistic_check_terms_match_log_odds(bullets):
    study = ex.load_study("bullets", "logistic")
    check = ex.logistic_check(bullets, [LimeSettings("normal")])
    scores = study.scores[study.scorable_mask]
    assert np.ptp(np.log(scores[:, 1] / scores[:, 0]) - check.terms.sum(axis=1)) < 1e-6
    assert check.to_frame().same_sign[0] > 0.95


def test_recovery_separates_good_and_poor_settings():
    table = ex.recovery([LimeSettings("quantile", 2, neighbours="classic"), LimeSettings(n_features=1)])
    assert table.loc[["TreeSHAP", "forestFloor", "quantile 2, classic"], ["linear", "step"]].min(axis=None) > 0.95
    assert table.interaction["TreeSHAP"] > 0.75 > table.interaction["quantile 2, classic"]
    assert table.linear["tree-score 3, 1 features"] == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize("invalid_first", [True, False])
def test_invalid_setting_is_skipped_with_note(invalid_first):
    study = make_forest_study(*make_numeric_dataset())
    valid = LimeSettings(samples=256)
    invalid = LimeSettings(samples=256, n_features=9)
    grid = [invalid, valid] if invalid_first else [valid, invalid]
    for with_sufficiency in (False, True):
        steps = list(iterate_comparisons(study, grid, with_sufficiency=with_sufficiency))
        assert all(comparison.to_frame().setting.tolist() == [str(valid)] for comparison in steps)
        (note,) = steps[-1].notes
        assert str(invalid) in note
        assert "only 4 features" in note
    assert steps[-1].recommend() == valid
    with pytest.raises(ex.InputError, match="only 4 features"):
        ex.compare_settings(study, [invalid])


def test_tree_selection_path_matches_tree_r2():
    study = make_forest_study(*make_numeric_dataset())

    def make_settings(n_features):
        return LimeSettings(sampling="normal", surrogate="tree", samples=1024, n_features=n_features)

    fits = [ex.explain_lime(study, "3", make_settings(n_features)).r2.item() for n_features in (1, 2, 3)]
    assert ex.look_inside(study, "3", make_settings(3)).selection_path().tolist() == pytest.approx(fits)
