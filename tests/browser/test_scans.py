"""The Scans page, the striae view, and scan images in the bullet report."""

import numpy as np
import pytest

import explainers as ex
import limewood
from explainers.bullets.scans.study_adapter import require_scan_set
from tests.browser.report_helpers import open_report, print_to_text

LAND = "Known/Land 1.x3p"
MATCHING_CASE = "39"  # Known land 1 against Questioned land 3.


def format_bullet_score(study):
    return f"{ex.explain_bullets(study, 'Known/Questioned').score:.2f}"


@pytest.mark.slow
def test_land_adjustments_update_scores(show_study, scan_study):
    app = show_study(scan_study, page="scans", scans__land=LAND)
    assert app.get_control("Crosscut (µm)").input_value() == "52"
    app.click_point("scans-plot", 0, 1000, 200)
    crosscut = float(app.get_control("Crosscut (µm)").input_value())
    assert crosscut == pytest.approx(200, abs=3)
    app.set_input("Left groove (µm)", 900).toggle("Flip top and bottom").go_back()
    expected = ex.adjust_scans(scan_study, {LAND: {"crosscut": crosscut, "left": 900}})
    signature = next(trace for trace in app.get_traces("scans-plot") if trace["name"] == "signature")
    np.testing.assert_allclose(signature["y"], require_scan_set(expected).find_land(LAND).signature.values, atol=1e-5)
    assert f"Questioned {format_bullet_score(expected)}" in app.get_text("scans-facts")

    app.set_input("Land number", 2)
    swapped = ex.adjust_scans(expected, {LAND: {"land": 2}, "Known/Land 2.x3p": {"land": 1}})
    assert format_bullet_score(swapped) != format_bullet_score(expected)
    app.set_input("Study", "iris").set_input("Study", "own").click("Scans").click("Known land 2")
    app.page.reload()
    assert (
        f"Known land 2\n\nbullet score against Questioned {format_bullet_score(swapped)}"
        in app.wait_until_idle().get_text("scans-facts")
    )

    assert app.click("Undo this land's changes").url_state["adjustments"] == "{}"
    app.click_point("scans-plot", 5, 1900, 0)
    assert float(app.get_control("Right groove (µm)").input_value()) == pytest.approx(1900, abs=6)


@pytest.mark.slow
def test_land_without_signature_is_reported_on_every_page(show_study, scan_study):
    app = show_study(scan_study, page="scans", scans__land=LAND).set_input("Turn", 90)
    assert "gives no signature" in app.get_text("scans-messages")
    assert "1 scan left out" in app.click("Bullets").get_text("scan_notices")
    app.click("Look at it").toggle("Damaged: leave it out")
    assert app.click("Bullets").get_text("scan_notices") == ""
    app.click("Scans").click("Undo this land's changes")
    assert app.url_state["adjustments"] == "{}"


@pytest.mark.slow
def test_striae_view_shows_selected_feature(show_study, scan_study):
    app = show_study(scan_study, case=MATCHING_CASE)
    bars = next(trace for trace in app.get_traces("lime") if trace["name"] == "weights")
    app.click_point("lime", 0, bars["x"][0] / 2, 0)
    assert (app.url_state["explain.view"], app.url_state["explain.feature"]) == ("striae", bars["customdata"][0])
    app.click("Longest matching run")
    overlap = require_scan_set(scan_study).compare_case(MATCHING_CASE).measurements.alignment.overlap
    run_length = round(scan_study.cases.cms[MATCHING_CASE] * len(overlap) * 1.5625 / 1000)
    assert f"in a row: {run_length}." in app.get_text("striae-measured")
    assert app.get_traces("striae-lands")[0]["x"].count(None) == run_length
    segment_weights = app.get_traces("striae-stretches")[0]["y"]
    np.testing.assert_allclose(segment_weights, ex.explain_stretches(scan_study, MATCHING_CASE).weights)
    assert (
        app.get_traces("striae-crosscuts")[0]["y"]
        == ex.across_crosscuts(scan_study, MATCHING_CASE)[MATCHING_CASE].tolist()
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1440, 900), (1280, 720), (390, 844)], ids=str)
def test_scan_views_pass_layout_checks(show_study, app, scan_study, size):
    app.page.set_viewport_size({"width": size[0], "height": size[1]})
    show_study(scan_study)
    for name in ("Striae", "Signature distance", "Bullets", "Scans", "Data", "Your own scans"):
        assert (app.click(name).find_layout_errors(), app.error_messages) == ([], []), name


@pytest.mark.slow
def test_bullet_report_renders_scan_images_offline(page, scan_study, tmp_path):
    html = limewood.bullet_report(ex.explain_bullets(scan_study, "Known/Questioned"))
    _, messages = open_report(page, html, tmp_path)
    page.wait_for_function("document.querySelectorAll('.imagelayer image').length === 2 * 6 + 12")
    assert messages == []
    assert "Model hash" in print_to_text(page)[-1]
