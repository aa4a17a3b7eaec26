"""The Bullets page, and the case and bullet reports."""

import numpy as np
import pytest

import explainers as ex
import limewood
from tests.browser.report_helpers import open_report, print_to_text


def test_bullet_pair_matches_library_and_links_to_land_pair(app, hamby):
    app.open(study="hamby").click("Compare the whole bullets").set_input("Set", "Set 1")
    app.page.get_by_title("Known 2 vs Questioned").click()
    expected = ex.explain_bullets(hamby, "Set 1/Known 2/Questioned")
    np.testing.assert_allclose(app.wait_until_idle().get_bars("phases"), expected.phases["mean"])
    phase_cells = app.page.locator("#bullets-grid .land.phase")
    assert phase_cells.evaluate_all("cells => cells.map(cell => cell.dataset.case)") == expected.by_land.index.tolist()
    for panel in ("by_feature", "by_land"):
        assert expected.base + app.get_bars(panel).sum() == pytest.approx(0.3467, abs=5e-5)
    assert app.get_traces("sensitivity")[0]["x"] == expected.without.score.tolist()
    assert [len(trace["x"]) for trace in app.get_traces("known_pairs")] == [2, 3]
    assert "not validated for casework" in app.page.inner_text(".tab-pane[data-value=bullets]")
    floor_contributions = ex.explain_bullets(hamby, expected.pair["name"], "floor").by_feature
    np.testing.assert_allclose(sorted(app.click("forestFloor").get_bars("by_feature")), sorted(floor_contributions))
    phase_cells.first.click()
    assert f"Case {expected.by_land.index[0]} " in app.wait_until_idle().get_text("headline")


@pytest.mark.slow
def test_bullet_report_can_be_saved_by_keyboard(app, bullets):
    def activate_by_keyboard(selector):
        for _ in range(150):
            app.page.keyboard.press("Tab")
            if app.page.locator(f"{selector}:focus").count():
                return app.page.keyboard.press("Enter")
        raise AssertionError(f"The keyboard never reaches {selector}")

    app.open().page.keyboard.press("Tab")
    app.page.keyboard.press("ArrowRight")  # This selects the next tab.
    app.wait_until_idle()
    activate_by_keyboard('[title="Known 2 vs Questioned"]')
    app.wait_until_idle()
    with app.page.expect_download() as download_info:
        activate_by_keyboard("#bullets-report")
    assert app.url_state["bullets.pair"].endswith("Known 2/Questioned")
    assert download_info.value.path().read_text() == limewood.bullet_report(
        ex.explain_bullets(bullets, app.url_state["bullets.pair"])
    )


@pytest.mark.parametrize("kind", ["case", "bullets"])
@pytest.mark.slow
def test_report_renders_offline_and_prints(page, bullets, tmp_path, kind):
    html = (
        limewood.case_report(bullets, 40)
        if kind == "case"
        else limewood.bullet_report(ex.explain_bullets(bullets, "Set B/Known 1/Known 2"))
    )
    requests, messages = open_report(page, html, tmp_path)
    plot_count = 3 if kind == "case" else 5
    assert page.locator(".plot:has(.main-svg .trace)").count() == page.locator(".plot").count() == plot_count
    assert (requests, messages) == ([], [])
    for paper_format in ("A4", "Letter"):
        pages = print_to_text(page, paper_format)
        assert 2 <= len(pages) <= 5
        assert min(map(len, pages)) > 200
        assert "Model hash" in pages[-1]
