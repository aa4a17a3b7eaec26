"""The Explain page: its plots, case picker, settings, URL and history."""

import re
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from shiny.playwright import controller

import explainers as ex
from explainers import LimeSettings
from explainers.methods.registry import explain_with_all_methods
from tests.browser.processes import serve_dashboard
from tests.support.helpers import FIXTURE_ROOT


def explain_case(study, case, settings=None, label=None):
    return list(explain_with_all_methods(study, case, settings, label).values())


@pytest.mark.slow
def test_case_selected_on_land_grid_matches_library(app, hamby):
    app.open(study="hamby").page.get_by_label("Bullet pair").select_option(label="Set 1 · Known 1 vs Known 2")
    app.wait_until_idle().page.locator('[data-case="16"]').click()
    app.wait_until_idle().assert_plots_match(explain_case(hamby, "16"))
    assert re.search(
        "Known 1 land 2 vs Known 2 land 2.*0.05.*called non-match.*truth match", app.get_text("headline"), re.S
    )
    assert app.get_case_markers()["ccf"][0] == hamby.cases.ccf["16"]
    app.set_input("Sampling", "quantile").set_input("Bins", 4).set_input("Features", 5).assert_plots_match(
        explain_case(hamby, "16", LimeSettings("quantile", 4, 5))
    )
    assert re.search("⚠.*Fine-detail correlation", app.get_text("summary"))
    assert app.page.locator(".picker .true-match").count() == 6


@pytest.mark.parametrize("study", ["bullets", "toy", "iris"])
@pytest.mark.slow
def test_page_fits_laptop_and_phone_viewports(app, study):
    app.open(study=study).assert_plots_match(explain_case(ex.load_study(study), app.url_state["case"]))
    assert app.get_vertical_overflow() == 0
    assert app.page.get_by_text("Simulated data").filter(visible=True).count() == (study != "iris")
    app.page.set_viewport_size({"width": 390, "height": 844})
    app.open(study=study)
    assert app.page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.slow
def test_url_contains_all_settings_and_restores_view(app):
    study = ex.load_study("bullets", "logistic")
    app.open(case="40").set_input("Model", "logistic").set_input("Class", "FALSE").click("lime's defaults")
    assert set(app.url_state) >= {"v", "study", "model", "label", "threshold", "case"}
    assert all(app.url_state[name] for name in ex.LIME_DEFAULTS.get_effective_fields())
    app.page.reload()
    np.testing.assert_allclose(
        app.wait_until_idle().get_bars("lime"),
        ex.explain_lime(study, [40], ex.LIME_DEFAULTS, label="FALSE").to_frame().weight,
    )
    assert "its own terms" in app.get_text("floor")


def test_format_1_bookmark_is_fully_restored(app, bullets):
    """The fixture represents users' stored bookmarks, so it must never be edited."""
    app.page.goto(app.url + (FIXTURE_ROOT / "format_1.url").read_text().strip())
    settings = LimeSettings(
        "equal", {"ccf": 5}, 4, "lasso", "euclidean", kernel_width=1.5, samples=4096, seed=7, draws="random"
    )
    app.wait_until_idle().assert_plots_match(explain_case(ex.what_if(bullets, 40, {"ccf": 0.7}), 40, settings, "FALSE"))
    assert (app.url_state["threshold"], app.url_state["explain.filter"]) == ("0.4", "wrong")


@pytest.mark.slow
def test_format_1_url_selects_classic_lime(app, bullets):
    app.open(v=1, case=40, sampling="quantile", bins=3)
    app.assert_plots_match(explain_case(bullets, 40, LimeSettings("quantile", neighbours="classic")))
    assert (app.url_state["v"], app.url_state["neighbours"]) == ("3", "classic")
    app.click("Near neighbours").assert_plots_match(explain_case(bullets, 40, LimeSettings("quantile")))
    assert "Exact: what this value adds" in app.get_text("lime")
    app.page.get_by_text("More settings").click()
    expect(app.get_control("Distance")).to_have_count(0)
    app.set_input("Keep rate", 0.6).page.reload()
    app.wait_until_idle().assert_plots_match(explain_case(bullets, 40, LimeSettings("quantile", keep=0.6)))
    app.set_input("Sampling", "kde").assert_plots_match(explain_case(bullets, 40, LimeSettings("kde")))


@pytest.mark.slow
def test_restoring_original_value_clears_edit(app):
    original_value = app.open(case=40, explain__side="whatif").get_control("Signature correlation").input_value()
    assert "edited" in app.set_input("Signature correlation", 0.9).get_text("headline")
    assert "edited" not in app.set_input("Signature correlation", original_value).get_text("headline")


@pytest.mark.slow
def test_back_undoes_table_sort(app):
    rows = app.open(study="iris", explain__view="cases").get_rows("cases-grid")
    app.page.get_by_role("columnheader", name="score").click()
    assert app.wait_until_idle().get_rows("cases-grid") != rows
    assert app.go_back().get_rows("cases-grid") == rows


@pytest.mark.slow
def test_failed_download_shows_reason(app):
    app.open(study="iris", n_features=40).page.get_by_role("link", name="CSV", exact=True).click()
    expect(app.page.locator(".shiny-notification")).to_contain_text("only 4 features")
    expect(app.open(study="upload1").page.get_by_role("link", name="CSV", exact=True)).to_be_hidden()


@pytest.mark.slow
def test_filter_search_and_arrow_keys_select_cases(app, hamby):
    app.open(study="hamby", case="1").set_input("Show", "missed")
    visited_cases = []
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        app.page.keyboard.press(key)
        visited_cases.append(app.wait_until_idle().url_state["case"])
    assert visited_cases == ["16", "27", "69", "16", "69"]
    app.set_input("Show", "all").page.get_by_label("Search the cases").fill("324")
    app.page.keyboard.press("Enter")
    expect(app.page.locator("#explain-headline-facts")).to_contain_text("Case 324")
    app.wait_until_idle().page.keyboard.press("ArrowRight")
    assert app.wait_until_idle().url_state["case"] == "325"


@pytest.mark.slow
def test_click_on_score_strip_opens_case(app, iris):
    (markers,) = app.open(study="iris").get_traces("strip")
    app.click_point("strip", 0, markers["x"][12], markers["y"][12])
    assert app.url_state["case"] == markers["customdata"][12]
    app.assert_plots_match(explain_case(iris, app.url_state["case"]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"case": "75"}, "a land is damaged"),
        ({"case": "nope"}, "There is no case 'nope'"),
        ({"bins": "40"}, "from 2 to 10"),
        ({"sampling": "<b>"}, "There is no sampling '<b>'"),
        ({"study": "nope"}, "There is no study 'nope'"),
        ({"threshold": "x"}, "must be a number"),
        ({"edits": "[1"}, "damaged value"),
    ],
    ids=str,
)
@pytest.mark.slow
def test_invalid_url_value_shows_one_error_and_page_recovers(app, keys, message):
    (error_message,) = app.open(**keys).page.locator(".error-message:visible").all_inner_texts()
    assert message in error_message
    app.set_input("Study", "iris").click("Default")
    assert len(app.get_bars("lime")) == 3


@pytest.mark.slow
def test_bin_table_reflects_per_feature_bin_counts(app, bullets):
    app.open(case="40").click("By feature").set_input("Signature correlation", 6).click("Bin table")
    expected = ex.bin_table(bullets, LimeSettings(bins={"ccf": 6}), 40)
    assert [(row[0], bool(row[2])) for row in app.get_rows("lime")] == list(zip(expected.condition, expected.has_case))
    app.click("Auto").click("Bars").assert_plots_match(explain_case(bullets, 40, LimeSettings(bins="auto")))


def test_shiny_controllers_change_lime_settings(app, bullets):
    app.open(case="40")
    controller.InputSelect(app.page, "explain-lime-sampling").set("equal")
    controller.InputSlider(app.page, "explain-lime-bins").set("4")
    app.page.wait_for_url(lambda url: "&bins=4" in url)
    app.wait_until_idle().assert_plots_match(explain_case(bullets, 40, LimeSettings("equal", 4)))
    controller.InputActionButton(app.page, "explain-lime-default").click()
    controller.InputSlider(app.page, "explain-lime-bins").expect_value("3")
    controller.InputSelect(app.page, "explain-lime-sampling").expect_selected("tree-score")


def test_back_undoes_each_change(app, bullets):
    initial_url = app.open(case="40").page.url
    app.set_input("Sampling", "equal").set_input("Bins", 5).click("Next case")
    app.go_back().assert_plots_match(explain_case(bullets, 40, LimeSettings("equal", 5)))
    app.go_back().assert_plots_match(explain_case(bullets, 40, LimeSettings("equal")))
    app.go_back().assert_plots_match(explain_case(bullets, 40))
    assert app.page.url == initial_url
    assert app.get_control("Sampling").input_value() == "tree-score"
    app.page.go_forward()
    app.wait_until_idle().assert_plots_match(explain_case(bullets, 40, LimeSettings("equal")))


@pytest.mark.slow
def test_margins_are_reset_when_plot_type_changes(app):
    def get_plot_area(name):
        return app.get_plot(name).evaluate("node => node._fullLayout._size")

    app.open(case="40", surrogate="tree")
    before = get_plot_area("force")
    app.click("Waterfall").click("Force").click("Tree")
    assert get_plot_area("force") == before
    area_after_switch = get_plot_area("lime")
    app.page.reload()
    app.wait_until_idle()
    assert get_plot_area("lime") == area_after_switch


def test_force_plot_labels_largest_attributions(app, hamby):
    plot_text = app.open(study="hamby", case="289").get_plot("force").inner_text()
    weights = ex.explain_shap(hamby, [289]).to_frame().weight
    is_labelled = [f"{weight:+.2g}" in plot_text for weight in weights]
    assert is_labelled[:3] == [True] * 3
    assert is_labelled == sorted(is_labelled, reverse=True)


@pytest.mark.parametrize("query", ["case 16", "16", "title"])
@pytest.mark.slow
def test_search_opens_exact_match_despite_filter(app, query):
    if query == "title":
        query = app.open(case="16").get_text("headline").splitlines()[0]
    app.open(case="1", explain__filter="wrong").page.get_by_label("Search the cases").fill(query)
    app.page.keyboard.press("Enter")
    expect(app.page.locator("#explain-headline-facts")).to_contain_text("Case 16 ")


@pytest.mark.slow
def test_arrow_keys_change_case_after_filter_selection(app):
    app.open(case="1").get_control("Show").focus()
    app.set_input("Show", "wrong").page.keyboard.press("ArrowRight")
    assert app.wait_until_idle().url_state["explain.filter"] == "wrong"
    assert "wrong" in app.get_text("headline")


@pytest.mark.slow
def test_smallest_flip_keeps_edits_and_reaches_stated_score(app, bullets):
    app.open(case="40").click("What if").set_input("Fine-detail correlation", 0.3)
    edited = ex.what_if(bullets, 40, {"rough_cor": 0.3})
    app.assert_plots_match(explain_case(edited, 40))
    assert set(pd.read_csv(app.download("CSV")).case) == {"40 (edited)"}
    flip = ex.smallest_flip(edited, 40)
    stated_score = re.search(r"with a score of (\S+ for “.*?”)", app.get_text("flip"))[1]
    app.click("Apply").assert_plots_match(explain_case(ex.what_if(bullets, 40, {"rough_cor": 0.3} | flip.changes), 40))
    score, _, label = stated_score.partition(" ")
    assert f"score {label} {score}" in app.get_text("headline")
    assert f"called {flip.call}" in app.get_text("headline")
    app.click("Undo").assert_plots_match(explain_case(bullets, 40))


def test_similar_cases_are_scored_for_selected_class(app, bullets):
    rows = app.open(case="40", label="FALSE", explain__view="words").get_rows("similar")
    expected = 1 - ex.similar_cases(bullets, 40, label="TRUE").score
    np.testing.assert_allclose([float(row[2]) for row in rows], expected, atol=0.006)


@pytest.mark.slow
def test_narrative_waterfall_trees_and_csv_match_library(app, bullets):
    app.open(case="40").click("Waterfall")
    np.testing.assert_allclose(app.get_bars("force"), ex.explain_shap(bullets, [40]).to_frame().weight)
    saved = pd.read_csv(app.download("CSV"))
    assert saved.weight.tolist() == [
        weight for result in explain_case(bullets, 40) for weight in result.to_frame().weight
    ]
    app.click("In words")
    assert all(
        sentence in app.get_text("narrative") for part in ex.plain_words(bullets, 40).values() for sentence in part
    )
    assert [row[3] for row in app.get_rows("similar")] == ex.similar_cases(bullets, 40).truth.tolist()
    app.click("Single trees").set_input("Tree", 9)
    assert app.get_traces("trees")[0]["y"] == sorted(ex.tree_votes(bullets, 40))
    assert [row[0] for row in app.get_rows("path")] == ex.tree_path(bullets, 40, 9).condition.tolist()


@pytest.mark.slow
def test_reconnect_restores_view(app, bullets):
    with serve_dashboard("bullets") as url:
        app.open(url, case="40").set_input("Sampling", "equal")
        before = app.page.url
    reconnect_button = app.page.get_by_role("button", name="Reconnect")
    reconnect_button.click()
    expect(app.page.get_by_text("The server does not answer")).to_be_visible()
    with serve_dashboard("bullets", port=urlsplit(url).port):
        reconnect_button.click()
        expect(reconnect_button).to_be_hidden(timeout=30_000)
        app.wait_until_idle().assert_plots_match(explain_case(bullets, 40, LimeSettings("equal")))
        assert app.page.url == before
        app.page.goto("about:blank")
    app.console_errors[:] = [error for error in app.console_errors if "ERR_CONNECTION" not in error]
