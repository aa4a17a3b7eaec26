"""The list of uploaded bullets and scans on the Data page."""

import shutil
import zipfile

import pytest
from playwright.sync_api import expect

import explainers as ex
from explainers.bullets.scans.study_adapter import require_scan_set

pytestmark = pytest.mark.slow
LIST_VIEW = {"page": "data", "data__view": "own_scans"}


def upload_files(app, files, expected_notice, chooser="files"):
    app.page.locator(f".{chooser} input[type=file]").set_input_files(files)
    return wait_for_notice(app, expected_notice)


def upload_with_button(app, button_name, files, expected_notice):
    with app.page.expect_file_chooser() as chooser:
        app.page.get_by_role("button", name=button_name, exact=True).click()
    chooser.value.set_files(files)
    return wait_for_notice(app, expected_notice)


def wait_for_notice(app, text):
    expect(app.page.locator("#scan-list-notice")).to_contain_text(text, timeout=60_000)
    return app.wait_until_idle()


def get_summary(app, bullet_name):
    return app.page.get_by_role("group", name="Bullets").get_by_role("button", name=bullet_name)


def select_bullet(app, bullet_name):
    get_summary(app, bullet_name).click()
    return app.wait_until_idle()


def compare_bullets(app):
    app.page.get_by_role("button", name="Compare these bullets").click()
    app.page.wait_for_url("**page=bullets**", timeout=120_000)
    return app.wait_until_idle()


def test_adjustments_survive_additions_renames_and_reloads(app, scan_study, scan_directory, tmp_path):
    """Rows 91 and 93, on a saved study that is scored by the simulated forest."""
    directory = shutil.copytree(scan_directory, tmp_path / "Case 7", ignore=shutil.ignore_patterns("Other"))
    (directory / "truth.csv").write_text("bullet,barrel,first_land\nKnown,A,1\nQuestioned,A,3\n")
    adjustments = {"Known/Land 1.x3p": {"crosscut": 120, "left": 900}}
    saved_zip = ex.save_scans(ex.adjust_scans(ex.load_study(directory, "simulated"), adjustments), tmp_path / "a.zip")
    compare_bullets(upload_files(app.open(**LIST_VIEW), saved_zip, "Added 12 scans"))

    app.click("Scans").click("Questioned land 2").toggle("Damaged: leave it out")
    app.click("Questioned land 4").toggle("Damaged: leave it out").go_back()
    expect(app.get_control("Damaged: leave it out")).not_to_be_checked()
    assert "adjustments" not in app.url_state
    app.page.reload()
    expect(app.wait_until_idle().click("Questioned land 2").get_control("Damaged: leave it out")).to_be_checked()

    upload_files(
        app.click("Data").click("Your own scans"), scan_directory / "Other", "Added 6 scans to Other", "directory"
    )
    select_bullet(app, "Questioned").set_input("Bullet name", "Q4")
    expected = ex.adjust_scans(scan_study, adjustments | {"Questioned/Land 2.x3p": {"damaged": True}})
    zipfile.ZipFile(app.click("This study").download("Save the study")).extractall(tmp_path)
    reopened = ex.load_study(tmp_path / "study")
    assert require_scan_set(reopened).adjustments.dump_non_defaults()["scans"] == adjustments | {
        "Q4/Land 2.x3p": {"damaged": True}
    }
    pair = ex.bullet_scores(reopened).set_index("name").loc["Case 7/Known/Q4"]
    assert pair.truth == "match"
    assert pair.score == pytest.approx(ex.explain_bullets(expected, "Known/Questioned").score, abs=1e-12)
    assert f"bullet score {pair.score:.2f}" in app.click("Bullets").get_text("bullets-facts")
    app.toggle("Present").click("Data").click("Your own scans")
    assert "barrel A" not in app.page.locator(".scan-list-editor").inner_text()
    expect(app.page.get_by_label("Barrel, if known")).to_have_count(0)


def test_single_scans_are_added_replaced_moved_and_removed(app, scan_directory, tmp_path):
    """Row 92."""
    directory = shutil.copytree(scan_directory, tmp_path / "case", ignore=shutil.ignore_patterns("Other"))
    (directory / "Questioned/Land 6.x3p").unlink()
    (directory / "Known/Land 2.x3p").write_text("not a scan")
    upload_files(app.open(**LIST_VIEW), directory, "Added 11 scans", "directory")
    expect(get_summary(app, "Known")).to_contain_text("1 to fix")
    expect(app.page.locator(".has-problem")).to_contain_text("Broken")
    upload_files(app, scan_directory / "Other/Land 3.x3p", "Choose the bullet of Land 3.x3p")
    for width, height in ((1280, 720), (390, 844), (1440, 900)):
        app.page.set_viewport_size({"width": width, "height": height})
        assert app.wait_until_idle().find_layout_errors() == []

    app.get_control("Bullet of Land 3.x3p").select_option(label="Known: replace its land 3")
    wait_for_notice(app, "Replaced Land 3.x3p of Known")
    upload_with_button(app, "Replace Land 2.x3p", scan_directory / "Known/Land 2.x3p", "Replaced Land 2.x3p of Known")
    expect(app.page.locator(".has-problem")).to_have_count(0)
    upload_files(app, scan_directory / "Questioned/Land 6.x3p", "Choose the bullet of Land 6.x3p")
    app.get_control("Bullet of Land 6.x3p").select_option(label="Questioned: add as land 6")
    wait_for_notice(app, "Moved Land 6.x3p to Questioned")
    app.get_control("Move Land 6.x3p to").select_option(label="Known")
    expect(get_summary(app, "Known")).to_contain_text("2 to fix")
    app.click("Undo").click("Remove Land 1.x3p")
    expect(app.page.get_by_text("No scan of land 1.")).to_be_visible()
    upload_with_button(app, "Add scans…", scan_directory / "Questioned/Land 1.x3p", "Added 1 scan to Questioned")
    expect(get_summary(app, "Questioned")).to_contain_text("6 scans")

    # The render that follows the rename must not disturb the field that has the focus by then.
    app.get_control("Bullet name").fill("<b>Item 4<b>")
    app.page.keyboard.press("Tab")
    app.page.keyboard.type("Glock")
    wait_for_notice(app, "Renamed Questioned to <b>Item 4<b>.")
    app.page.keyboard.type(" 17")
    app.page.keyboard.press("Enter")
    expect(get_summary(app, "<b>Item 4<b>")).to_contain_text("barrel Glock 17")
    assert app.set_input("Bullet name", "known").error_messages == ["Another bullet is already named “known”."]
    expect(app.get_control("Bullet name")).to_have_value("<b>Item 4<b>")
    app.click("Remove this bullet").page.reload()
    expect(get_summary(app.wait_until_idle(), "")).to_have_count(1)


def test_double_click_arrow_keys_and_errors_lose_no_scan(app, scan_directory):
    """Row 92: one gesture makes one edit, and Undo stays available after a rejected edit and a reload."""
    upload_files(app.open(**LIST_VIEW), scan_directory / "Known", "Added 6 scans", "directory")
    app.get_control("Land number of Land 1.x3p").focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):  # The first key only opens the options.
        app.page.keyboard.press(key, delay=100)
    wait_for_notice(app, "Land 1.x3p is now land 3")
    assert [app.get_control(f"Land number of Land {land}.x3p").input_value() for land in (1, 2, 3)] == ["3", "2", "1"]

    app.click("Remove Land 4.x3p")
    app.page.mouse.down(click_count=2)  # The pointer is now over the button of Land 5.x3p.
    assert app.page.locator("button:active").get_attribute("aria-label") == "Remove Land 5.x3p"
    app.page.mouse.up(click_count=2)
    expect(get_summary(app.wait_until_idle(), "Known")).to_contain_text("5 scans")
    assert "cannot contain" in app.set_input("Bullet name", "a/b").error_messages[0]
    expect(app.page.get_by_role("button", name="Undo", exact=True)).to_be_visible()
    app.page.reload()
    expect(get_summary(app.wait_until_idle().click("Undo"), "Known")).to_contain_text("6 scans")


def test_uploaded_directory_is_scored_adjusted_saved_and_uploaded_again(app, hamby, scan_directory, tmp_path):
    upload_files(app.open(**LIST_VIEW), scan_directory, "Added 18 scans to Known, Other, Questioned", "directory")
    expected = ex.explain_bullets(ex.load_study(scan_directory), "Known/Questioned")
    assert f"bullet score {expected.score:.2f}" in compare_bullets(app).get_text("bullets-facts")
    assert len(app.get_rows("best-pairs")) == 6
    study_key = app.url_state["study"]
    damaged_path = app.click("Scans").toggle("Damaged: leave it out").url_state["scans.land"]
    compare_bullets(app.set_input("Study", "iris").click("Data").click("Your own scans"))
    saved_zip = shutil.copy(app.click("Data").download("Save the study"), tmp_path / "saved.zip")
    zipfile.ZipFile(saved_zip).extractall(tmp_path)
    assert require_scan_set(ex.load_study(tmp_path / "study")).find_land(damaged_path).adjustment.damaged

    app.click("Your own scans").click("Discard my uploads").click("Delete them")
    assert len(compare_bullets(upload_files(app, saved_zip, "Added 18 scans")).get_rows("best-pairs")) == 5
    assert "Upload it again" in app.open(study=study_key).error_messages[0]
