"""Presenter's mode: the tour, and a truth that stays hidden until it is revealed."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import explainers as ex
import limewood
from explainers.methods.registry import explain_with_all_methods

pytestmark = pytest.mark.slow


def test_arrow_keys_step_through_tour_and_reveal_is_per_stop(app, land_study):
    name, study = land_study
    app.open(study=name).toggle("Present")
    expect(app.get_control("Sampling")).to_have_count(0)
    variant = ex.load_study(study.metadata.twin) if study.metadata.twin else None
    for stop in ex.tour(study, variant):
        app.page.keyboard.press("ArrowRight")
        assert app.wait_until_idle().url_state["case"] == stop.case
        assert stop.title not in app.get_text("tour")
        stop_study = variant if stop.on_twin else study
        app.click("Reveal the truth").assert_plots_match(
            explain_with_all_methods(stop_study, stop.case, stop.settings).values()
        )
        assert stop.title in app.get_text("tour")
        assert app.page.locator(".land .true-match").count() == 0
    assert "Reveal the truth" in app.click("Hide").get_text("headline")


def test_no_view_leaks_hidden_truth(app, bullets):
    app.open(present=1, case="40", explain__filter="wrong", explain__sort="-truth", explain__view="cases")
    assert f"{bullets.scorable_mask.sum()} cases" in app.get_text("cases-summary")
    assert "truth" not in app.get_text("cases")
    assert "truth" not in pd.read_csv(app.download("Download CSV"))
    assert "Truth" not in app.click("In words").get_text("similar")
    hidden_report = app.download("Save report").read_text(encoding="utf-8")
    assert "truth" not in app.click("Bullets").get_text("bullets").replace("Reveal the truth", "")
    revealed_report = app.click("Explain").click("Reveal the truth").download("Save report").read_text(encoding="utf-8")
    assert revealed_report == limewood.case_report(bullets, 40)
    assert hidden_report == limewood.case_report(bullets.without_truth(), 40)
    assert hidden_report != revealed_report


def test_page_change_hides_truth_again(app):
    app.open(present=1, case="40").click("Reveal the truth")
    assert "Reveal the truth" in app.click("Bullets").get_text("bullets")
    app.click("Reveal the truth").click("Explain")
    assert "Reveal the truth" in app.get_text("headline")


def test_leaving_tour_restores_settings(app):
    app.open(sampling="kde", n_features=5).toggle("Present").click("Stop 2")
    assert app.url_state["sampling"] != "kde"
    app.page.reload()
    app.wait_until_idle().toggle("Present")
    assert (app.url_state["sampling"], app.url_state["n_features"]) == ("kde", "5")


@pytest.mark.parametrize("size", [(1280, 720), (1440, 900), (1920, 1080)])
def test_page_fits_projector_viewports(app, size):
    app.page.set_viewport_size({"width": size[0], "height": size[1]})
    app.open(present=1).click("Stop 1")
    overflow = "nodes => nodes.map(node => node.scrollHeight - node.clientHeight)"
    assert app.page.locator("html, .explain-page > .content-area").evaluate_all(overflow) == [0, 0]
