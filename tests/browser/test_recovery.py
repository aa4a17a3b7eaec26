"""Pages stay usable, and keep their view, after a change that they can apply only in part."""

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import explainers as ex
from tests.support.helpers import make_numeric_dataset

pytestmark = pytest.mark.slow


def test_bullets_falls_back_to_shap_for_logistic_model(app):
    """Row 95: forestFloor's terms of a logistic model are in log-odds, so they cannot split a bullet score."""
    app.open(page="bullets", bullets__method="floor").set_input("Model", "logistic")
    expected = ex.explain_bullets(ex.load_study("bullets", "logistic"), app.url_state["bullets.pair"], "shap")
    assert app.error_messages == []
    np.testing.assert_allclose(sorted(app.get_bars("by_feature")), sorted(expected.by_feature))
    app.set_input("Model", "forest")
    expect(app.page.get_by_role("radio", name="forestFloor")).to_be_checked()


def test_bullets_shows_score_that_no_method_can_split(show_study, bullets):
    """Row 95: both methods explain a boosted classifier in log-odds."""
    features = bullets.reference[bullets.features]
    model = GradientBoostingClassifier(n_estimators=5, random_state=0).fit(features, bullets.target)
    study = ex.Study(model, features, bullets.cases, target=bullets.target)
    app = show_study(study, page="bullets")
    expected = ex.explain_bullets(study, app.url_state["bullets.pair"])
    assert app.error_messages == []
    assert f"bullet score {expected.score:.2f}" in app.get_text("bullets-facts")
    expect(app.page.get_by_text("the score is not split by feature")).to_be_visible()


def test_model_report_for_invalid_cohort_saves_no_file(app):
    """Row 95."""
    app.open(page="data", cohort="nonsense > 1")
    with app.page.expect_download() as download_info:
        app.page.get_by_role("link", name="Report on the model").click()
    assert download_info.value.failure()
    expect(app.page.locator(".shiny-notification")).to_contain_text("nonsense")


def test_cleared_what_if_field_shows_message_at_field(show_study):
    """Row 98: this model accepts no missing values."""
    features, _ = make_numeric_dataset()
    model = LogisticRegression().fit(features, features.x0 > features.x0.median())
    app = show_study(ex.Study(model, features), case=4, explain__side="whatif")
    original = app.get_control("x0").input_value()
    app.set_input("x0", "")
    field_group = app.page.locator(".edit", has=app.page.get_by_label("x0", exact=True))
    expect(field_group.get_by_role("alert")).to_contain_text("needs a value for x0")
    assert len(app.error_messages) == 1
    assert app.get_control("x0").input_value() == original
    assert not app.url_state.get("edits")
    assert app.set_input("x0", 0.9).error_messages == []


def test_study_list_keeps_view_across_variants(app, hamby):
    """Row 98."""
    before = app.open(study="hamby", case=281, explain__filter="false").url_state
    assert app.set_input("Study", "hamby-corrected").url_state == before | {"study": "hamby-corrected"}
    assert app.set_input("Study", "bullets").url_state["explain.filter"] == "all"


def test_reveal_applies_to_one_case_and_tour_resumes_after_leaving_it(app, bullets):
    """Row 96."""
    stops = ex.tour(bullets)
    app.open(present=1).click("Stop 2").click("In words").click("Reveal the truth")
    assert "truth" in app.get_text("headline")
    assert len(app.get_rows("similar")) > 1
    assert "Truth" not in app.get_text("similar")

    def visit_other_case():
        app.page.locator(".picker .land[data-case][aria-pressed=false]").first.click()
        assert "not on the tour" in app.wait_until_idle().get_text("tour")

    visit_other_case()
    assert app.click("Next stop").url_state["case"] == stops[2].case
    visit_other_case()
    assert app.click("Previous stop").url_state["case"] == stops[2].case
