"""Cohorts, weak spots, model comparison, flip constraints, image export and the model report."""

import io
import json
import unicodedata
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import explainers as ex
import limewood
from explainers.sources.source import BUILT_IN_LOADERS, TableOptions, open_source
from tests.browser.dashboard_page import DATA_TO_PIXELS_SCRIPT
from tests.browser.report_helpers import open_report, print_to_text
from tests.support.helpers import make_forest_study, make_numeric_dataset

HTML_INJECTION = "<img src=x onerror=alert(1)>"


def download_image(app, plot, image_format):
    plot.hover()
    with app.page.expect_download() as download_info:
        plot.get_by_role("button", name=image_format).click()
    return download_info.value.path().read_bytes()


@pytest.mark.slow
def test_cohort_applies_to_views_picker_and_downloads(app, bullets):
    cohort = bullets.where("ccf > 0.4 and set = Set B")
    case_count = len(cohort.select().ids)
    app.open().click("Choose a cohort").set_input("Cases where", cohort.metadata.cohort_condition)
    gap = ex.compare_cohorts(bullets, cohort.metadata.cohort_condition)
    assert app.get_bars("gap").sum() == pytest.approx(gap.gap)
    assert f"{len(cohort.cases)} of 432 cases" in app.get_text("cohort-bar")
    importances = ex.explain_shap(cohort, ex.performance(cohort).ids).weights.abs().mean()
    np.testing.assert_allclose(app.click("What matters most").get_bars("sizes"), sorted(importances, reverse=True))
    assert len(pd.read_csv(app.click("Main effects").download("Download CSV"))) == 9 * case_count
    assert app.click("Explain").get_text("position") == f"1 of {case_count}"
    reasons = pd.read_csv(app.click("Data").download("Reason codes as CSV"), dtype=str)
    assert reasons.case.tolist() == cohort.select().ids.tolist()
    assert "uses them all" in app.click("Bullets").get_text("cohort-bar")
    assert app.click("Clear").click("Explain").get_text("position").endswith(f"of {len(bullets.select().ids)}")
    assert app.go_back().go_back().url_state["cohort"] == cohort.metadata.cohort_condition


@pytest.mark.slow
def test_invalid_condition_is_reported_escaped_and_can_be_cleared(app):
    app.open(cohort=f'"{HTML_INJECTION}" > 1')
    assert app.error_messages == [app.error_messages[0]]
    assert HTML_INJECTION in app.error_messages[0]
    assert HTML_INJECTION in app.get_text("cohort-bar")
    assert app.click("Clear").error_messages == []


@pytest.mark.slow
def test_presenter_mode_suspends_cohort_that_reveals_truth(app, bullets):
    app.open(cohort="samesource = true", present="1")
    assert "set aside" in app.get_text("cohort-bar")
    assert app.get_text("position").endswith(f"of {len(bullets.select().ids)}")
    assert app.click("Forest").click("Weak spots").get_rows("weak-summary") == []


def draw_lasso(app, plot, trace_index, vertices):
    plot.hover()
    plot.get_by_role("button", name="Lasso").click()
    first, *others = [plot.evaluate(DATA_TO_PIXELS_SCRIPT, [trace_index, x, y]) for x, y in vertices]
    app.page.mouse.move(*first)
    app.page.mouse.down()
    for vertex in others:
        app.page.mouse.move(*vertex, steps=3)
    app.page.mouse.up()
    app.page.wait_for_url("**cohort=**")
    app.page.locator(".cohort .note").wait_for()


@pytest.mark.slow
def test_lasso_selection_sets_cohort(app, bullets):
    plot = app.open(page="forest", forest__view="performance").get_plot("scores")
    draw_lasso(app, plot, 0, [(0.5, 0.55), (1.02, 0.55), (1.02, 1.35), (0.5, 1.35)])
    result = ex.performance(bullets)
    expected = result.ids[(result.truth == 1) & (result.scores[:, 1] > 0.5)]
    assert bullets.where(app.url_state["cohort"]).ids.tolist() == expected.tolist()


@pytest.mark.slow
def test_lasso_in_a_second_panel_selects_undrawn_cases(show_study):
    """Row 78: 2,000 of the 6,000 cases are drawn."""
    (features, target), (cases, _) = make_numeric_dataset(), make_numeric_dataset(6000, seed=1)
    cases["x1"] = cases.x1.clip(-2.4, 2.4).round()
    study = make_forest_study(features, target, cases)
    app = show_study(study, page="forest", forest__view="effects", forest__rows="cases", forest__order="columns")
    plot = app.get_plot("effects-plot")
    trace_index = plot.evaluate("node => node.data.findIndex(trace => trace.xaxis === 'x2')")
    bottom, top = plot.evaluate("node => node.layout.yaxis2.range.map(end => 0.99 * end)")
    draw_lasso(app, plot, trace_index, [(-0.5, bottom), (1.5, bottom), (1.5, top), (-0.5, top)])
    assert study.where(app.url_state["cohort"]).ids.equals(study.ids[cases.x1.isin([0, 1])])
    assert f"{cases.x1.isin([0, 1]).sum():,} of 6,000 cases" in app.get_text("cohort-bar")


@pytest.mark.slow
def test_click_on_weak_spot_sets_cohort(app, toy):
    worst = ex.weak_spots(toy).spots[0]
    app.open(study="toy", page="forest", forest__view="weak").click(worst.rule)
    assert app.get_rows("cohorts-rates")[0][:2] == [worst.rule, str(worst.all_cases)]


@pytest.mark.slow
def test_model_comparison_explains_case_with_both_models(app, bullets):
    comparison = ex.compare_models(bullets, ex.load_study("bullets", "logistic"))
    app.open(page="forest", forest__view="models")
    assert [row[0] for row in app.get_rows("models-cases")] == comparison.scores.index[:8].tolist()
    app.click(comparison.scores.index[2])
    for name, result in zip(("first", "second"), comparison.explain(comparison.scores.index[2])):
        assert app.get_bars(f"models-{name}").sum() == pytest.approx((result.score - result.base).item())


@pytest.mark.slow
def test_smallest_flip_respects_constraint_controls(app, bullets):
    unconstrained = ex.smallest_flip(bullets, 40)
    locked = next(iter(unconstrained.changes))
    app.open(case="40", explain__side="whatif").page.get_by_text("Limit the flip").click()
    app.toggle(bullets.schema[locked].title).set_input("Bounds", "matches >= 1")
    constrained = ex.smallest_flip(bullets, 40, locked=[locked], bounds="matches >= 1")
    assert (
        set(json.loads(app.click("Apply").url_state["edits"])) == set(constrained.changes) != set(unconstrained.changes)
    )


@pytest.mark.slow
def test_saved_image_includes_title_class_and_unit(show_study):
    x, y = make_numeric_dataset(100, 2)
    app = show_study(
        make_forest_study(x.rename(columns={"x0": HTML_INJECTION}), (y > 0).map({False: "a", True: "b<i>"})), case="3"
    )
    svg = download_image(app, app.get_plot("force"), "SVG")
    svg_text = " ".join(ElementTree.fromstring(svg).itertext())
    for text in ("TreeSHAP", "Case 3", "scores for “b<i>”, in mean leaf share", "<img src=x"):
        assert text in svg_text
    assert b"<img" not in svg
    assert b"edited" not in svg
    app.open(case="3", edits=json.dumps({"x1": "2"}))
    assert b"edited: not the real case" in download_image(app, app.get_plot("lime"), "SVG")
    image = Image.open(io.BytesIO(download_image(app, app.get_plot("floor"), "PNG")))
    assert image.width > 2 * app.get_plot("floor").bounding_box()["width"]
    assert len(image.getcolors(1 << 24)) > 100


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BUILT_IN_LOADERS, "adult.data"])
def test_model_report_renders_offline_and_prints(page, request, tmp_path, name):
    if name.startswith("hamby"):
        request.getfixturevalue("hamby")
    if name == "adult.data":
        table = request.getfixturevalue("public_data_directory") / "tables" / name
        study = open_source(str(table), options=TableOptions("last", header=False)).get_study()
    else:
        study = ex.load_study(name)
    requests, messages = open_report(page, limewood.model_report(study), tmp_path)
    assert page.locator(".plot:has(.main-svg)").count() == page.locator(".plot").count() >= 7
    assert (requests, messages) == ([], [])
    text = "\n".join(print_to_text(page))
    for heading in ("In short", "Performance", "Main effects", "interactions", "Weak spots", "The highest score"):
        assert heading in unicodedata.normalize("NFKC", text)  # NFKC splits ligatures.
