"""Row 78: a lasso selects every case in its region, on each plot that samples."""

import numpy as np
import pytest

import explainers as ex
from explainers.lab.comparison import compare_settings
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.registry import explain_row_sample
from explainers.methods.shap.explain import SHAP
from limewood import figures
from limewood.figures.common.region_selection import find_cases_in_polygon
from tests.support.helpers import fit_forest, make_numeric_dataset

LARGE = 1e6
SAMPLE_SIZE = 100


def make_study(make_target, case_count=2500):
    (features, target), (cases, truth) = make_numeric_dataset(), make_numeric_dataset(case_count, seed=1)
    features, cases = (frame.assign(x3=np.where(frame.x3 > 0, "a", "b")) for frame in (features, cases))
    target = target + 2 * (features.x3 == "a")
    return ex.Study(None, features, cases, target=make_target(target), truth=make_target(truth))


@pytest.fixture(scope="module")
def regression():
    return make_study(lambda target: target)


@pytest.fixture(scope="module")
def classification():
    return make_study(lambda target: np.digitize(target, [0, 2]).astype(str))


def assert_selects(study, figure, expected_mask, x=(-LARGE, LARGE), y=(-LARGE, LARGE), axis="x"):
    rectangle = np.array([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])])
    expected = set(study.ids[np.asarray(expected_mask)])
    plotted_ids = {case for trace in figure.data if trace.customdata is not None for case in trace.customdata}
    assert expected - plotted_ids, "The figure must leave some expected cases undrawn."
    assert set(find_cases_in_polygon(figure, axis, rectangle)) == expected


def test_lasso_on_residuals_follows_a_slanted_edge(regression):
    scores = regression.scores[:, 0]
    triangle = np.array([(-LARGE, -LARGE), (LARGE, LARGE), (-LARGE, LARGE)])
    selected = find_cases_in_polygon(figures.plot_residuals(ex.performance(regression)), "x", triangle)
    assert set(selected) == set(regression.ids[regression.truth - scores > scores])


def test_lasso_on_score_plots(classification):
    study = classification
    is_high = study.scores[:, 1] > 0.501
    figure = figures.plot_score_distributions(ex.performance(study), 1)
    assert_selects(study, figure, is_high & (study.truth_codes == 1), x=(0.501, 2), y=(0.5, 1.5))
    is_listed = study.cases.x0 > 0
    assert_selects(
        study, figures.plot_score_strip(study, 1, np.flatnonzero(is_listed)), is_high & is_listed, x=(0.501, 2)
    )


def test_lasso_on_two_models(regression):
    other = ex.Study(lambda rows: rows.x0, regression.reference, regression.cases)
    figure = figures.plot_model_scores(ex.compare_models(regression, other))
    assert_selects(
        regression, figure, (regression.scores[:, 0] > 1) & (regression.cases.x0 < 0), (1, LARGE), (-LARGE, 0)
    )


def test_lasso_on_main_effects_uses_the_panel(regression):
    sample = explain_row_sample(regression, FLOOR, 0, reference=False, max_row_count=SAMPLE_SIZE)
    weights = ex.explain_floor(regression).weights
    figure = figures.main_effects(sample, ["x0", "x1", "x3"], colour="x3")
    assert_selects(regression, figure, (regression.cases.x1 > 0) & (weights.x1 > 0), (0, LARGE), (0, LARGE), axis="x2")
    assert_selects(regression, figure, regression.cases.x3 == "b", x=(0.5, 1.5), axis="x3")


def test_lasso_on_beeswarm_uses_the_lane(regression):
    figure = figures.beeswarm(explain_row_sample(regression, SHAP, 0, reference=False, max_row_count=SAMPLE_SIZE))
    centres = dict(zip(figure.layout.yaxis.ticktext, figure.layout.yaxis.tickvals))
    weights = ex.explain_shap(regression).weights
    assert_selects(regression, figure, weights.x0 > 0.5, (0.5, LARGE), (centres["x0"] - 0.5, centres["x0"] + 0.5))
    (centre,) = (y for tick, y in centres.items() if ">b<" in tick)
    assert_selects(regression, figure, regression.cases.x3 == "b", y=(centre - 0.21, centre + 0.21))


def test_lasso_on_pair_surface_and_simplex(classification):
    study = classification
    sample = explain_row_sample(study, FLOOR, 0, reference=False, max_row_count=SAMPLE_SIZE)
    figure = figures.pair_surface(sample, ["x0", "x1"], flat=True)
    assert_selects(study, figure, (study.cases.x0 > 0) & (study.cases.x1 < 1), (0, LARGE), (-LARGE, 1))
    assert_selects(study, figures.simplex_plot(sample), study.scores[:, 2] > 0.501, y=(0.501 * np.sqrt(3) / 2, 2))


def test_lasso_on_lime_fit_uses_panel_settings(monkeypatch):
    monkeypatch.setattr("explainers.lab.comparison.MAX_CASE_COUNT", 30)
    features, target = make_numeric_dataset(100)
    study = ex.Study(fit_forest(features, target), features)
    settings = [ex.LimeSettings(bins=2), ex.LimeSettings(bins=5)]
    figure = figures.surrogate_against_model(compare_settings(study, settings, with_sufficiency=False))
    assert_selects(study, figure, ex.explain_lime(study, None, settings[1]).prediction > 0.5, y=(0.5, LARGE), axis="x2")
