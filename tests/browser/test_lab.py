"""The views of the LIME lab."""

import json
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from shiny.playwright import controller

import explainers as ex
from explainers import LimeSettings
from limewood.figures.lab import settings_comparison
from tests.support.helpers import fit_forest, make_numeric_dataset

pytestmark = pytest.mark.slow

SMALL_GRID_KEYS = {"lab__neighbours": "near", "lab__sampling": "quantile,tree-score", "lab__bins": "3,4"}
GRID = ex.settings_grid(neighbours=["near"], sampling=["quantile", "tree-score"], bins=[3, 4])


def start_ranking(app, keys):
    """Open the ranking with the URL keys `keys`, and wait only for its first rows."""
    app.page.goto(f"{app.url}?{urlencode({'page': 'lab'} | keys)}")
    app.page.get_by_text("The recommendation follows").wait_for()


def test_ranking_streams_rows_and_recommendation_can_be_applied(app, bullets):
    study = bullets
    start_ranking(app, {"lab.bins": "3"})
    expected = ex.compare_settings(study, ex.settings_grid(bins=[3]))
    table = expected.to_frame()
    app.page.get_by_text("Recommended:").wait_for()
    traces = {trace["name"]: trace["x"] for trace in app.wait_until_idle().get_traces("compare")}
    assert [row[0] for row in app.get_rows("compare")] == table.setting.tolist()
    for measure in ("mse", "r2", "wrong_side", "sufficiency"):
        np.testing.assert_allclose(traces[measure], table[measure])
    assert [x[0] for key, x in traces.items() if "'s sufficiency" in key] == list(expected.marks.values())
    np.testing.assert_allclose(pd.read_csv(app.download("Download CSV")).mse, table.mse)
    app.click("Apply the recommended setting")
    applied = ex.explain_lime(study, [app.url_state["case"]], expected.recommend())
    np.testing.assert_allclose(app.get_bars("lime"), applied.to_frame().weight)


def test_cancel_keeps_partial_ranking(app):
    start_ranking(app, {"lab.n_features": "2,3,4", "lab.gower_power": "0.5,10"})
    controller.InputActionLink(app.page, "lab-compare-status-cancel").click()
    expect(app.page.get_by_text("Cancelled.")).to_be_visible()
    assert 0 < len(app.wait_until_idle().get_rows("compare")) == len(app.get_traces("compare")[0]["x"])
    assert "Recommended" not in app.get_text("compare")
    app.page.set_viewport_size({"width": 1200, "height": 700})
    app.page.wait_for_timeout(400)  # The page reports its size after a debounce.
    expect(app.wait_until_idle().page.get_by_text("Cancelled.")).to_be_visible()


def test_invalid_setting_is_skipped_with_note(app):
    app.open(page="lab", study="iris", lab__n_features="3,5", **SMALL_GRID_KEYS)
    assert len(app.get_rows("compare")) == len(GRID)
    assert "is left out. “Features” is 5, but the study has only 4 features." in app.get_text("compare")
    assert not app.error_messages


def test_advanced_parameters_extend_settings_grid(app):
    app.open(page="lab", study="iris", **SMALL_GRID_KEYS).page.get_by_text("Vary more").click()
    controller.InputCheckboxGroup(app.page, "lab-grid-bins").expect_selected(["3", "4"])
    controller.InputCheckboxGroup(app.page, "lab-grid-neighbours").set(["near", "classic"])
    controller.InputCheckboxGroup(app.page, "lab-grid-distance").set(["gower", "euclidean"])
    controller.InputCheckboxGroup(app.page, "lab-grid-gower_power").set(["0.5", "1"])
    assert len(app.wait_until_idle().get_rows("compare")) == 4 + 12
    assert app.toggle("gower").toggle("euclidean").error_messages == [
        "Tick at least one value under “Distance (classic)”."
    ]


def test_click_on_surrogate_fit_opens_case_with_setting(app, toy):
    markers = app.open(page="lab", study="toy", lab__view="fit", **SMALL_GRID_KEYS).get_traces("fit")[4]
    expected = ex.explain_lime(toy, None, GRID[1])
    np.testing.assert_allclose([markers["x"], markers["y"]], [expected.score, expected.prediction])
    min_index = int(np.argmin(markers["x"]))
    app.click_point("fit", 4, markers["x"][min_index], markers["y"][min_index])
    opened = [app.url_state[key] for key in ("page", "case", "sampling", "bins")]
    assert opened == ["explain", expected.score.idxmin(), "quantile", "4"]


def test_surrogate_fit_reports_subsampling_and_keeps_worst_case(show_study, bullets, monkeypatch):
    monkeypatch.setattr(settings_comparison, "MAX_POINT_COUNT", 60 * len(GRID))
    app = show_study(bullets, page="lab", lab__view="fit", **SMALL_GRID_KEYS)
    expect(app.get_plot("fit")).to_contain_text("a seeded 60 of")
    result = ex.explain_lime(bullets, None, GRID[0])
    _, right_side, wrong_side, *_ = app.get_traces("fit")
    plotted_ids = right_side["customdata"] + wrong_side["customdata"]
    assert len(plotted_ids) < len(result)
    assert (result.prediction - result.score).abs().idxmax() in plotted_ids


def test_consistency_across_bins_and_seeds(app, bullets):
    app.open(page="lab", lab__view="consistency", **SMALL_GRID_KEYS).click("second feature")
    results = [ex.explain_lime(bullets, None, settings) for settings in GRID]
    order = np.argsort(results[0].score.to_numpy(), kind="stable")
    np.testing.assert_array_equal(app.get_traces("bins")[0]["z"], [result.order[order, 1] for result in results])
    assert len(app.get_traces("seeds")[0]["z"]) == 20
    top_three_agreement = ex.across_seeds(bullets).to_frame().top_three
    assert [row[4] for row in app.get_rows("seeds")] == [f"{fraction:.0%}" for fraction in top_three_agreement]


def test_click_on_consistency_cell_opens_case_with_setting(app):
    app.open(page="lab", study="iris", lab__view="consistency", lab__rank="12", **SMALL_GRID_KEYS)
    controller.InputRadioButtons(app.page, "lab-consistency-rank").expect_selected("1")
    case = app.get_traces("bins")[0]["customdata"][1][7]
    app.click_point("bins", 0, 7, 1)
    assert [app.url_state[key] for key in ("page", "case", "sampling", "bins")] == ["explain", case, "quantile", "4"]


def test_walkthrough_and_settings_comparison_match_library(app, bullets):
    app.open(page="lab", lab__view="inside").set_input("Case", 40)
    trace = ex.look_inside(bullets, 40)
    regions, samples, case = app.get_traces("inside-samples")
    assert [case["x"][0], case["y"][0]] == trace.result.selection.rows[0, trace.selected_features[:2]].tolist()
    assert set(samples["x"]) <= set(trace.samples.values[trace.selected_features[0]])
    assert np.isclose(regions["z"], trace.result.prediction.iloc[0]).any()
    assert app.get_bars("inside-selection")[-1] == pytest.approx(trace.result.r2.iloc[0])

    third = trace.selected_features[2]
    controller.InputSelect(app.page, "lab-inside-y").set(bullets.features[third])
    assert app.wait_until_idle().get_traces("inside-samples")[2]["y"] == [trace.result.selection.rows[0, third]]

    app.click("Under several settings")
    for tile, settings in {"several-current": LimeSettings(), "several-lime": ex.LIME_DEFAULTS}.items():
        np.testing.assert_allclose(app.get_bars(tile), ex.explain_lime(bullets, [40], settings).to_frame().weight)
    assert app.get_outputs("several", ".plot").count() == 6
    assert app.toggle("sharp").get_outputs("several", ".plot").count() == 7


def test_per_feature_mode_keeps_current_bin_count(app, iris):
    app.open(page="lab", study="iris", lab__view="inside", bins=5).click("By feature")
    assert json.loads(app.url_state["bins"]) == dict.fromkeys(iris.features, 5)


def test_walkthrough_marker_size_decreases_with_distance(app):
    _, samples, case = app.open(page="lab", study="iris", lab__view="inside", sampling="kde").get_traces(
        "inside-samples"
    )
    sizes = app.get_plot("inside-samples").evaluate("node => Array.from(node._fullData[1].marker.size)")
    distances = np.abs(np.array(samples["x"]) - case["x"][0]) + np.abs(np.array(samples["y"]) - case["y"][0])
    assert np.corrcoef(sizes, distances)[0, 1] < -0.3


def test_walkthrough_shows_tree_surrogate_fit(app, bullets):
    app.open(page="lab", lab__view="inside", case=40, surrogate="tree")
    tree = ex.explain_lime(bullets, [40], LimeSettings(surrogate="tree"))
    assert app.get_bars("inside-selection")[-1] == pytest.approx(tree.r2.iloc[0])
    expect(app.get_plot("inside-rules")).to_be_visible()


def test_walkthrough_marks_suspect_feature(show_study):
    x, y = make_numeric_dataset()
    study = ex.Study(fit_forest(x, y), x, x[:20], glossary={"x0": {"caveat": "Measured in another way."}})
    app = show_study(study, page="lab", lab__view="inside", surrogate="tree")
    for plot in ("histograms", "samples", "selection", "bars", "rules"):
        expect(app.get_plot(f"inside-{plot}")).to_contain_text("⚠")


def test_logistic_check_and_simulation_match_library(app, bullets):
    check = ex.logistic_check(bullets, GRID)
    app.open(page="lab", lab__view="logistic", **SMALL_GRID_KEYS)
    controller.InputSelect(app.page, "lab-logistic-setting").set("quantile 4")
    markers = app.wait_until_idle().get_traces("logistic")[0]
    weights = check.results["quantile 4"].weights
    first = weights[weights.count().idxmax()].dropna()
    np.testing.assert_allclose([markers["x"], markers["y"]], [check.terms[first.name][first.index], first])
    np.testing.assert_allclose(app.click("A known truth").get_traces("simulation")[0]["z"], ex.recovery(GRID))
