"""The views of the Forest page."""

import re

import numpy as np
import pandas as pd
import pytest
from shiny.playwright import controller

import explainers as ex
from explainers.core.formatting import format_percent
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.forest_floor.simplex import simplex
from explainers.methods.registry import explain_row_sample
from limewood.figures.model.surfaces import SIMPLEX_VERTICES

pytestmark = pytest.mark.slow

REFERENCE_ROWS_NOTE = "Reference rows are not cases, so a click cannot open them."
PROJECT_3D_POINT_SCRIPT = """(node) => {
  const { dataScale, glplot } = node._fullLayout.scene._scene, trace = node._fullData.at(-1);
  const multiply = (vector, matrix) =>
    [0, 1, 2, 3].map((i) => vector.reduce((sum, value, j) => sum + value * matrix[4 * j + i], 0));
  const point = [...["x", "y", "z"].map((key, k) => trace[key][0] * dataScale[k]), 1];
  const { model, view, projection } = glplot.cameraParams;
  const [x, y, , w] = [model, view, projection].reduce(multiply, point);
  const box = glplot.canvas.getBoundingClientRect();
  return [box.x + (box.width * (1 + x / w)) / 2, box.y + (box.height * (1 - y / w)) / 2];
}"""
DOWNLOAD_STEMS_BY_VIEW = {
    "What matters most": ["shap", "importance"],
    "Main effects": ["contributions"],
    "Dependence": ["partial-dependence", "shap"],
    "Pairs in 3D": ["pairs"],
    "SHAP interactions": ["interactions"],
    "All force plots": ["force-plots"],
    "Class simplex": ["simplex"],
    "Performance": ["scores"],
    "Surrogates": ["lasso", "tree"],
    "Two cases": ["two-cases"],
    "Fairness": ["rates-by-group", "contributions-by-group", "stand-ins"],
}


@pytest.fixture
def open_view(app, land_study):
    """A function that opens a view of the Forest page for `land_study`, and returns the page object and the study."""

    def open_forest_view(name, **keys):
        return app.open(study=land_study[0], page="forest", forest__view=name, **keys), land_study[1]

    return open_forest_view


def test_importance_and_beeswarm_match_library(open_view):
    app, study = open_view("overview")
    weights = ex.explain_shap(study, ex.performance(study).ids).weights
    importances, swarm = weights.abs().mean().sort_values(ascending=False), app.get_traces("swarm")[0]
    np.testing.assert_allclose(app.get_bars("sizes"), importances)
    np.testing.assert_allclose(swarm["x"], weights[importances.index[0]])
    for kind in ("gini", "permutation"):
        np.testing.assert_allclose(app.get_bars(kind), ex.importance(study, kind))
    max_index = int(np.argmax(swarm["x"]))
    app.click_point("swarm", 0, swarm["x"][max_index], swarm["y"][max_index])
    assert (app.url_state["page"], weights[importances.index[0]][app.url_state["case"]]) == (
        "explain",
        swarm["x"][max_index],
    )


def test_main_effects_match_library(open_view):
    app, study = open_view("effects")
    assert REFERENCE_ROWS_NOTE in app.get_text("effects")
    app.set_input("Rows", "cases").set_input("Order", "columns").set_input("Colour by", "D").set_input(
        "Neighbours k", 5
    )
    result = ex.explain_floor(study)
    np.testing.assert_allclose(app.get_traces("effects")[0]["y"], result.weights.ccf)
    assert REFERENCE_ROWS_NOTE not in app.get_text("effects")
    assert (
        f"Signature correlation · R² {ex.goodness_of_fit(result, 'ccf', 5):.2f}"
        in app.get_plot("effects").text_content()
    )


def test_dependence_matches_library(open_view):
    app, study = open_view("dependence")
    expected = ex.partial_dependence(study, "matches")
    np.testing.assert_allclose(
        app.set_input("Feature", "matches").get_traces("curves")[-1]["y"], expected.mean - expected.centre
    )
    np.testing.assert_allclose(app.get_traces("shap")[0]["y"], ex.explain_shap(study).weights.matches)


def test_pair_surface_matches_library(open_view):
    app, study = open_view("pairs")
    result = explain_row_sample(study, FLOOR, 1, True)
    best = ex.rank_pairs(result).loc[0]
    surface, markers = app.get_traces("surface")
    assert (surface["type"], np.shape(surface["z"])) == ("surface", (30, 30))
    np.testing.assert_allclose(markers["z"], result.weights[[best["first"], best.second]].sum(axis=1))
    assert float(app.get_rows("ranking")[0][2]) == round(best.together, 2)


def test_pair_surface_falls_back_to_heatmap_without_webgl(app):
    app.page.add_init_script(
        "const get = HTMLCanvasElement.prototype.getContext; "
        "HTMLCanvasElement.prototype.getContext = function (kind, ...rest) "
        "{ return kind.includes('webgl') ? null : get.call(this, kind, ...rest); }"
    )
    assert app.open(study="toy", page="forest", forest__view="pairs").get_traces("surface")[0]["type"] == "heatmap"
    assert app.get_rows("ranking")[0][0] == "x3 and x4"


def test_interactions_and_stacked_force_match_library(open_view):
    app, study = open_view("interactions")
    plotted = np.array(app.get_traces("interactions")[0]["z"], float)
    interactions = ex.shap_interactions(study, ex.performance(study).ids)
    assert np.nansum(plotted) == pytest.approx((np.abs(interactions).mean(axis=0) * (1 - np.eye(9))).sum())
    np.testing.assert_allclose(
        app.click("All force plots").get_traces("stacked")[-1]["y"],
        np.sort(ex.explain_shap(study).score),
        atol=1e-12,
    )


def test_simplex_and_per_class_effects_match_library(app, iris):
    app.open(study="iris", page="forest", forest__view="simplex").set_input("Contribution of", "petal_length")
    result = ex.explain_floor(iris, reference=True, label="virginica")
    virginica = (iris.target == "virginica").to_numpy()
    for is_3d in (False, True):
        markers = app.get_traces("simplex")[-1]
        np.testing.assert_allclose(
            np.c_[markers["x"], markers["y"]], (simplex(result, "petal_length") @ SIMPLEX_VERTICES)[virginica]
        )
        assert markers["type"] == ("scatter3d" if is_3d else "scatter")
        app.toggle("3D, lifted by the value")
    full_range = app.get_plot("simplex").evaluate("node => node.layout.yaxis.range")
    assert np.ptp(app.toggle("Zoom").get_plot("simplex").evaluate("node => node.layout.yaxis.range")) < np.ptp(
        full_range
    )
    app.click("Main effects").set_input("Order", "columns").set_input("Leaves", "votes")
    np.testing.assert_allclose(
        app.get_traces("effects")[2]["y"],
        ex.explain_floor(iris, reference=True, label="virginica", leaves="votes").weights.sepal_length,
    )


def test_threshold_changes_confusion_matrix_and_predicted_class(app, hamby):
    def get_confusion_counts():
        return [list(map(int, row[1:])) for row in app.get_rows("confusion")]

    app.open(study="hamby", case="324", page="forest", forest__view="performance")
    assert get_confusion_counts() == [[275, 45], [3, 8]]
    assert "0.939" in app.get_text("summary")
    app.toggle("Count a land against itself")
    assert get_confusion_counts() == [[275, 45], [3, 41]]
    app.set_input("Threshold for “match”", 0.75)
    assert (
        get_confusion_counts()
        == ex.performance(hamby.with_threshold(0.75), with_itself=True).confusion().to_numpy().tolist()
    )
    assert "called non-match" in app.click("Explain").get_text("headline")


def test_residuals_and_out_of_bag_metrics_match_library(app, toy):
    app.open(study="toy", page="forest", forest__view="performance")
    np.testing.assert_allclose(app.get_traces("residuals")[0]["y"], toy.truth - toy.scores[:, 0])
    assert f"{ex.performance(toy, out_of_bag=True).summary()['R²']:.3f}" in app.set_input("Rows", "oob").get_text(
        "summary"
    )


def test_surrogates_match_library(open_view):
    app, study = open_view("surrogates")
    np.testing.assert_allclose(app.get_bars("lasso"), ex.lasso_surrogate(study).coefficients, atol=1e-9)
    tree = ex.tree_surrogate(study, 2)
    np.testing.assert_allclose(app.set_input("Depth", 2).get_traces("tree", 1)[1]["y"], tree.fitted)
    assert f"{tree.fidelity:.2f}" in app.get_text("tree")


def test_fairness_matches_library_and_links_to_case_comparison(open_view):
    app, study = open_view("fairness", case="40")
    app.set_input("Attribute", "cms")
    expected, counterpart = ex.fairness(study, "cms"), ex.counterpart(study, 40, "cms")
    assert [row[3] for row in app.get_rows("rates")] == [format_percent(rate) for rate in expected.rates["called rate"]]
    np.testing.assert_allclose(app.get_bars("proxies"), expected.proxies)
    assert [row[0] for row in app.get_rows("one")] == ex.flip_attribute(study, 40, "cms").value.tolist()
    app.click("Compare the two")
    for i, explain in ((1, ex.explain_shap), (2, ex.explain_floor)):
        np.testing.assert_allclose(
            [sorted(trace["x"]) for trace in app.get_traces("two", i)[:2]],
            np.sort(explain(study, [40, counterpart]).weights),
        )


def test_bookmark_sets_controls_and_back_undoes_change(app):
    app.open(
        study="toy", page="forest", forest__view="pairs", forest__x="x2", forest__y="x1", forest__k=7, forest__flat=1
    )
    x_select = controller.InputSelect(app.page, "forest-pairs-surface-x")
    x_select.expect_selected("x2")
    controller.InputSelect(app.page, "forest-pairs-surface-y").expect_selected("x1")
    controller.InputNumeric(app.page, "forest-pairs-surface-k").expect_value("7")
    controller.InputCheckbox(app.page, "forest-pairs-surface-flat").expect_checked(True)
    app.click("x3 and x4")
    x_select.expect_selected("x3")
    assert "R² of x4 alone" in app.get_text("surface")
    app.go_back()
    x_select.expect_selected("x2")
    assert "R² of x1 alone" in app.get_text("surface")


def test_ranked_pair_link_overrides_selected_features(app):
    app.open(study="toy", page="forest", forest__view="pairs", forest__x="x4", forest__flat=1)
    assert app.url_state["forest.y"] == "x3"
    app.click("x2 and x3")
    assert (app.url_state["forest.x"], app.url_state["forest.y"]) == ("x2", "x3")


def test_all_views_offer_csv_downloads(app):
    app.open(study="iris", page="forest")
    for title, stems in DOWNLOAD_STEMS_BY_VIEW.items():
        assert app.click(title).error_messages == []
        links = app.page.locator(".download:visible").all()
        assert len(links) == len(stems), title
        for link, stem in zip(links, stems):
            with app.page.expect_download() as download_info:
                link.click()
            assert download_info.value.suggested_filename == f"{stem}.csv"
            assert len(pd.read_csv(download_info.value.path())) > 1


def test_performance_and_fairness_hide_truth_until_revealed(app, bullets):
    app.open(study="bullets", page="forest", forest__view="performance")
    counts = app.get_rows("confusion")
    app.toggle("Present")
    assert app.page.get_by_text("The truth is hidden").filter(visible=True).count() == 1
    assert app.get_text("performance").strip() == ""
    assert app.error_messages == []
    assert app.click("Reveal the truth").get_rows("confusion") == counts
    assert app.click("Hide the truth").get_rows("confusion") == []
    app.click("Fairness")
    assert "true positive rate" not in app.get_text("rates")
    assert app.get_control("Attribute").locator(f'option[value="{bullets.truth.name}"]').count() == 0
    assert "true positive rate" in app.click("Reveal the truth").get_text("rates")


def test_3d_plot_is_restored_after_opening_case(app):
    app.open(study="iris", page="forest", forest__view="simplex", forest__solid=1)
    assert REFERENCE_ROWS_NOTE in app.get_text("simplex")
    app.set_input("Rows", "cases")
    screenshot = app.get_plot("simplex").screenshot()
    position = app.get_plot("simplex").evaluate(PROJECT_3D_POINT_SCRIPT)
    app.page.mouse.move(*position, steps=2)
    app.page.locator(".hovertext").first.wait_for(state="attached")
    app.page.mouse.down()
    app.page.wait_for_url(re.compile("page=explain"))
    app.page.mouse.up()
    app.wait_until_idle().page.mouse.move(0, 0)
    assert app.click("Forest").get_plot("simplex").screenshot() == screenshot


def test_categorical_axes_show_level_names(show_study):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"soil": rng.choice(["clay", "loam", "sand"], 200), "rain": rng.random(200)})
    crop = 3 * (rows.soil == "loam") + rows.rain
    app = show_study(ex.Study(None, rows, target=crop), page="forest", forest__view="effects", forest__flat=1)
    for title, name in (("Main effects", "effects"), ("Dependence", "curves"), ("Pairs in 3D", "surface")):
        ticks = app.click(title).get_plot(name).locator(".xtick, .ytick").all_text_contents()
        assert {"clay", "loam", "sand"} <= set(ticks)


def test_out_of_bag_counts_are_described_as_weighted(app, hamby):
    app.open(study="hamby", model="refit", page="forest", forest__view="performance", forest__on="oob")
    assert "The counts and rates are weighted" in app.get_text("summary")
    assert REFERENCE_ROWS_NOTE in app.get_text("summary")


def test_surrogates_mark_suspect_feature(app, hamby):
    app.open(study="hamby", page="forest", forest__view="surrogates", forest__depth=6)
    assert "⚠" in app.get_plot("lasso").text_content()
    assert "⚠" in app.get_plot("tree").text_content()


def test_view_unavailable_for_study_falls_back_to_first_view(app):
    app.open(study="iris", page="forest", forest__view="simplex").set_input("Study", "toy")
    assert app.error_messages == []
    assert app.page.get_by_role("tab", name="Class simplex").count() == 0
    assert app.get_plot("swarm").is_visible()
    assert app.set_input("Study", "iris").click("Class simplex").get_traces("simplex")


def test_view_unavailable_for_model_falls_back_to_first_view(app):
    app.open(study="bullets", page="forest", forest__view="interactions").set_input("Model", "logistic")
    assert app.error_messages == []
    assert app.page.get_by_role("tab", name="SHAP interactions").count() == 0
    assert app.get_plot("swarm").is_visible()


def test_unknown_comparison_case_is_reported_and_can_be_corrected(app):
    app.open(study="toy", page="forest", forest__view="two").set_input("Other case", "nobody")
    (error_message,) = app.error_messages
    assert "nobody" in error_message
    assert app.set_input("Other case", "5007").error_messages == []
    assert "case 5007" in app.get_text("values")
