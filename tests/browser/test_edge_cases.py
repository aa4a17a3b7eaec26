"""The dashboard on inputs that other explanation tools handle incorrectly."""

import re
import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from shiny.playwright import controller
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

import explainers as ex
from explainers.studies.evaluation import EvaluatedCases
from tests.browser.dashboard_page import DATA_TO_PIXELS_SCRIPT
from tests.support.helpers import fit_forest, make_mixed_dataset, make_numeric_dataset

pytestmark = pytest.mark.slow

BOUNDING_BOXES_SCRIPT = """nodes => nodes.map(n => n.getBoundingClientRect())
  .filter(b => b.width).map(b => [b.left, b.top, b.right, b.bottom])"""


def test_poor_lime_fit_is_flagged_and_alternative_is_offered(app, hamby):
    text = app.open(study="hamby", case="324", neighbours="classic").get_text("lime")
    assert re.match(r"\W*LIME's fit is poor", text)
    base, weights, prediction = map(float, re.search(r"base (\S+) \+ weights (\S+) = LIME (\S+)", text).groups())
    assert base + weights == pytest.approx(prediction)
    assert weights == pytest.approx(app.get_bars("lime").sum(), abs=0.0011)
    assert re.match(r"\W*LIME's fit is good", app.click("Try near neighbours").get_text("lime"))
    app.set_input("Sampling", "local").set_input("Surrogate", "tree")
    assert f"Rule: if {' and '.join(ex.look_inside(hamby, 324, ex.LOCAL_TREE).rule())}, then" in app.get_text("lime")
    assert "All samples" in app.click("Tree").get_text("lime")


def test_ineffective_controls_are_hidden(app):
    def get_visible_controls():
        return {label for label in ("Bins", "Radius", "Gower power", "Kernel width") if app.get_control(label).count()}

    app.open().page.get_by_text("More settings").first.click()
    assert get_visible_controls() == {"Bins"}
    app.click("Classic")
    assert get_visible_controls() == {"Bins", "Gower power"}
    assert (app.set_input("Distance", "euclidean"), get_visible_controls())[1] == {"Bins", "Kernel width"}
    assert (app.set_input("Sampling", "local"), get_visible_controls())[1] == {"Radius"}
    assert "a little higher" in app.get_text("lime")


def test_click_in_sorted_filtered_table_opens_clicked_case(app, bullets):
    app.open().set_input("Show", "right").click("All cases")
    is_evaluated = EvaluatedCases.from_study(bullets).mask
    correct_cases = bullets.cases[is_evaluated & (bullets.predict_classes(bullets.scores) == bullets.truth_codes)]
    assert f"{len(correct_cases)} cases" in app.get_text("cases-summary")
    grid = controller.OutputDataFrame(app.page, "explain-cases-grid")
    grid.loc_column_label.filter(has_text=re.compile("^ccf$")).click()
    assert app.wait_until_idle().url_state["explain.sort"] == "-ccf"
    expected = correct_cases.ccf.sort_values(ascending=False, kind="stable").index[4]
    app.page.locator("#explain-cases-grid tbody tr").nth(4).click()
    assert f"Case {expected} " in app.wait_until_idle().get_text("headline")


def test_floor_plot_labels_levels_and_has_hover_text(show_study):
    x, y = make_mixed_dataset()
    app = show_study(ex.Study(None, x, x[:1], target=y))
    level = x.select_dtypes(exclude="number").iloc[0, 0]
    assert str(level) in app.get_plot("floor").inner_text()
    markers = app.get_traces("floor")[0]
    app.page.mouse.move(*app.get_plot("floor").evaluate(DATA_TO_PIXELS_SCRIPT, [0, markers["x"][0], markers["y"][0]]))
    expect(app.page.locator(".hovertext")).to_have_count(1)


@pytest.mark.parametrize("width", [1440, 390])
@pytest.mark.parametrize("kind", ["one sign", "all zero", "100 features", "long names"])
def test_force_plot_labels_are_not_clipped_or_overlapping(app, show_study, kind, width):
    x, _ = make_numeric_dataset(300, 100 if kind == "100 features" else 8)
    x = (
        x.add_prefix("a feature with a very long name, as long as eighty characters when all told, ")
        if kind == "long names"
        else x
    )
    model = (
        DecisionTreeRegressor().fit(x, x.sum(axis=1) * 0)
        if kind == "all zero"
        else fit_forest(x, x.sum(axis=1), max_features=3)
    )
    study = ex.Study(model, x, x[:1] * 0 + 3 if kind == "one sign" else x[:1])
    app.page.set_viewport_size({"width": width, "height": 900})
    plot = show_study(study).get_plot("force")
    (frame,), boxes = (
        plot.evaluate_all(BOUNDING_BOXES_SCRIPT),
        plot.locator("text").evaluate_all(BOUNDING_BOXES_SCRIPT),
    )
    assert len(boxes) >= 3
    assert all(frame[0] <= a and frame[1] <= b and c <= frame[2] and d <= frame[3] for a, b, c, d in boxes)
    assert not [
        1
        for p, q in combinations(boxes, 2)
        if min(p[2], q[2]) > max(p[0], q[0]) and min(p[3], q[3]) > max(p[1], q[1]) + 1
    ]
    assert app.get_bars("force").sum() == pytest.approx(ex.explain_shap(study).weights.sum(axis=None))


def test_missing_values_and_log_odds_are_labelled(show_study):
    x, y = make_mixed_dataset()
    app = show_study(ex.Study(None, x, x[x["size"].isna()], target=y))
    assert "is missing" in app.get_text("lime")
    assert "missing" in app.get_text("floor")
    x, y = make_numeric_dataset()
    model = GradientBoostingClassifier(n_estimators=10).fit(x, y > 0)
    app.requests.clear()
    app = show_study(ex.Study(model, x))
    assert re.search(rf"log-odds \S+ \(probability {model.predict_proba(x)[0, 1]:.2f}\)", app.get_text("force"))
    assert ("log-odds" in app.get_text("floor"), "log-odds" in app.get_text("lime")) == (True, False)


def test_large_forest_shows_first_case_and_long_job_can_be_cancelled(show_study):
    x, y = make_numeric_dataset(30_000, 10)
    app = show_study(ex.Study(fit_forest(x, y, 30, max_features=3, n_jobs=2), x))
    assert len(app.get_bars("lime")) == 3
    app.page.get_by_role("tab", name="LIME lab").click()
    expect(app.page.get_by_role("progressbar")).to_be_visible()
    app.page.get_by_role("link", name="Cancel").click()
    assert "Cancelled" in app.wait_until_idle().get_text("lab")
    app.page.get_by_role("link", name="Run again").click()
    expect(app.page.get_by_role("progressbar")).to_be_visible()


def test_feature_names_and_labels_are_escaped(show_study, tmp_path):
    x, y = make_numeric_dataset()
    x.columns = ["<b>bold</b>", "=1+1", 'say "a.b"', "</script><img src=x onerror=alert(1)>"]
    x.index = "<i>" + x.index.astype(str)
    app = show_study(ex.Study(None, x, target=np.where(y > 0, "=yes<u>", "<=50K")))
    for panel in ("force", "lime", "floor"):
        assert "<b>bold</b>" in app.get_text(panel)
    assert re.search("Case <i>0.*“=yes<u>”", app.get_text("headline"), re.S)
    saved = pd.read_csv(app.download("CSV"))
    assert ("'=1+1" in set(saved.feature), set(saved.label)) == (True, {"'=yes<u>"})
    (tmp_path / "report.html").write_bytes(app.download("Save report").read_bytes())
    for keys in (
        {"explain__view": "words"},
        {"page": "data"},
        {"page": "forest"},
        {"page": "forest", "forest__view": "surrogates"},
    ):
        assert "<b>bold</b>" in app.open(**keys).page.inner_text("main")
        assert app.page.locator(".tab-content :is(img, u)").count() == 0
    report = app.page.context.new_page()
    report.goto((tmp_path / "report.html").as_uri())
    assert (report.locator("main img, main u").count(), report.locator(".plot .main-svg").count() > 0) == (0, True)
    assert "</script><img" in report.inner_text("main")


def test_busy_indicator_is_visible_while_output_is_pending(show_study):
    x = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["a", "b"])
    can_return = threading.Event()

    def predict_scores(rows):
        can_return.wait(60)
        return rows.a + rows.b

    can_return.set()
    app = show_study(ex.Study(predict_scores, x, x[:5]))
    indicator = app.page.locator("#busy-indicator")
    expect(indicator).to_be_hidden()
    can_return.clear()
    app.page.get_by_label("Next case").click()
    expect(indicator).to_have_css("opacity", "1")
    expect(indicator).to_be_visible()
    can_return.set()
    app.wait_until_idle()
    expect(indicator).to_be_hidden()
