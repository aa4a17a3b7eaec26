"""The published and corrected variants of Hamby: the switch between them, and the tour across both."""

import pytest

import explainers as ex
from explainers.methods.registry import explain_with_all_methods
from explainers.sources.source import open_source

pytestmark = pytest.mark.slow


def test_variant_switch_keeps_view(app, hamby, hamby_corrected):
    app.open(study="hamby", case="324", bins=4, n_features=5, label="FALSE")
    assert app.get_text("variant").split() == ["as", "published", "0.29", "corrected", "0.77"]
    before = app.url_state
    assert app.click("corrected 0.77").url_state == before | {"study": "hamby-corrected"}
    settings = ex.LimeSettings(bins=4, n_features=5)
    app.assert_plots_match(explain_with_all_methods(hamby_corrected, "324", settings, "FALSE").values())
    assert app.click("as published 0.29").url_state == before
    assert app.set_input("Study", "iris").get_text("variant") == ""


def test_variant_switch_keeps_model_and_bullet_pair(app, hamby):
    pair = "Set 1/Known 1/Questioned"
    app.open(study="hamby", model="logistic", page="bullets", bullets__pair=pair)
    score = ex.explain_bullets(ex.load_study("hamby-corrected", "logistic"), pair).score
    state = app.click(f"corrected {score:.2f}").url_state
    assert (state["study"], state["model"], state["bullets.pair"]) == ("hamby-corrected", "logistic", pair)


@pytest.mark.parametrize("name", ["hamby", "hamby-corrected"])
def test_tour_spans_both_variants_and_leaving_restores_study(app, hamby, name):
    study = ex.load_study(name)
    stops = ex.tour(study, ex.load_study(study.metadata.twin))
    expected_stops = [(study.metadata.twin if stop.on_twin else name, stop.case) for stop in stops]

    def press_key(key):
        app.page.keyboard.press(key)
        return app.wait_until_idle().url_state["study"], app.url_state["case"]

    app.open(study=name, bins=5).toggle("Present").click(f"Stop {len(stops) - 2}")
    assert press_key("ArrowRight") == expected_stops[-2]
    assert "false" not in app.get_text("tour") + app.get_text("headline")
    assert stops[-2].text in app.click("Reveal the truth").get_text("tour")
    assert press_key("ArrowRight") == expected_stops[-1]
    assert "non-match" not in app.get_text("tour")
    assert stops[-1].text in app.click("Reveal the truth").get_text("tour")
    assert press_key("ArrowRight") == expected_stops[0]
    assert press_key("ArrowLeft") == expected_stops[-1]
    assert stops[-2].question in app.click("as published 0.71").get_text("tour")
    assert press_key("ArrowLeft") == expected_stops[-3]

    app.click(f"Stop {[stop.on_twin for stop in stops].index(True) + 1}").toggle("Present")
    assert (app.url_state["study"], app.url_state["case"], app.url_state["bins"]) == (name, "324", "5")


@pytest.mark.parametrize("name", ["hamby", "hamby-corrected"])
@pytest.mark.parametrize(("width", "height", "present"), [(1440, 900, 0), (1280, 720, 0), (1280, 720, 1)])
def test_page_with_suspect_warning_fits_viewport(app, hamby, name, width, height, present):
    app.page.set_viewport_size({"width": width, "height": height})
    app.open(study=name, case="324", present=present)
    study = ex.load_study(name)
    assert all(study.schema[feature].title in app.get_text("summary") for feature in ex.suspect_features(study))
    assert app.page.evaluate("document.documentElement.scrollHeight") == height
    if present:
        assert app.click("Reveal the truth").page.evaluate("document.documentElement.scrollHeight") == height


def test_user_table_warns_about_current_bulletxtrctr_features(show_study, hamby, tmp_path):
    table = hamby.reference[hamby.features][:3].assign(D=0.05, sd_D=2.7)
    table.to_csv(tmp_path / "lab.csv", index=False)
    app = show_study(open_source(str(tmp_path / "lab.csv"), "rtrees").get_study())
    assert "today's bulletxtrctr" in app.get_text("summary")
    assert app.get_text("variant") == ""
