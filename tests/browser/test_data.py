"""The Data page's description of the current study, its export, and the buttons that fetch data."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import explainers as ex
from explainers.bullets import hamby as hamby_files
from explainers.methods.registry import explain_with_all_methods
from explainers.runtime.cache import SHARED_CACHE
from tests.browser.processes import serve_dashboard
from tests.support.mirror import map_published_files, run_mirror_server

pytestmark = pytest.mark.slow


def test_data_page_describes_study(app, hamby):
    text = app.open(study="hamby", page="data").get_text("about")
    for expected_text in ("James Hamby", "Katherine Goode", "sample of 5,675 rows", "Fine-detail correlation"):
        assert expected_text in text
    assert "Fine-detail correlation" in app.get_text("distributions")  # The panels have room for their full titles.
    reference, cases = app.get_traces("distributions")[:2]
    mean = np.average(hamby.reference.ccf, weights=hamby.weights)
    assert np.dot(reference["x"], reference["y"]) == pytest.approx(mean, abs=0.005)
    assert np.dot(cases["x"], cases["y"]) == pytest.approx(hamby.cases.ccf.mean(), abs=0.005)


def test_presenter_mode_hides_model_metrics(app):
    assert "accuracy" in app.open(page="data").get_text("about")
    assert "accuracy" not in app.toggle("Present").get_text("about")


def test_black_box_offers_generic_shap_and_paginates_distributions(show_study):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 17))).add_prefix("x")
    app = show_study(ex.Study(lambda rows: rows.x0 + rows.x1, table), page="data", data__from=15)
    assert app.get_text("export-explanations").splitlines() == ["LIME as CSV", "SHAP as CSV"]
    assert len(app.get_traces("distributions")) == 2 * 2
    assert app.set_input("Features", 0).url_state["data.from"] == "0"
    assert len(app.get_traces("distributions")) == 2 * 15


def test_saved_table_study_keeps_model_and_threshold(app, public_data_directory, tmp_path):
    table = pd.read_csv(public_data_directory / "tables" / "penguins.csv").dropna()
    table.to_csv(tmp_path / "penguins.csv", index=False)
    with serve_dashboard(tmp_path / "penguins.csv", "--target", "sex") as url:
        app.open(url, page="data", model="logistic", threshold=0.3, present=1)
        zipfile.ZipFile(app.download("Save the study")).extractall(tmp_path)
        app.page.goto("about:blank")
    study = ex.load_study(tmp_path / "study")
    assert study.metadata.models == ("logistic", "forest")
    assert study.metadata.model == "logistic"
    assert study.threshold == 0.3


def test_fetch_button_installs_hamby(empty_home_directory, public_data_directory, show_study, iris, monkeypatch):
    failures = {hamby_files.CASES_FILE: "truncated"}
    with run_mirror_server(map_published_files(public_data_directory), failures) as (mirror_url, _):
        monkeypatch.setattr("explainers.bullets.download.HOST", mirror_url)
        app = show_study(iris).set_input("Study", "hamby").click("Fetch the Hamby study")
        assert "Nothing was installed" in app.get_text("fetch")
        failures.clear()
        SHARED_CACHE.clear()  # The forest is then converted again, which takes long enough to show progress.
        app.page.get_by_role("button", name="Fetch the Hamby study").click()
        app.page.get_by_text("Converting the published forest").wait_for()
        app.page.locator(".banner").wait_for(state="hidden")
        app.wait_until_idle().assert_plots_match(
            explain_with_all_methods(ex.load_study("hamby-corrected"), app.url_state["case"]).values()
        )
        expect(app.get_control("Study")).not_to_contain_text("not fetched")


def test_examples_button_installs_and_opens_scans(
    empty_home_directory, public_data_directory, show_study, iris, monkeypatch
):
    with run_mirror_server(map_published_files(public_data_directory)) as (mirror_url, _):
        monkeypatch.setattr("explainers.bullets.download.HOST", mirror_url)
        app = show_study(iris, page="data", data__view="own_scans").click("Open the example scans")
        app.page.wait_for_url(lambda url: "study=scans-44" in url)
        app.wait_until_idle()
    score = ex.bullet_scores(ex.load_study("scans-44")).score.item()
    assert f"{score:.2f}" in app.get_text("bullets-facts")
    expect(app.get_control("Study")).to_contain_text("Hamby 252")
