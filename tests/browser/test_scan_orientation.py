"""Automatic corrections and withheld scores on the Explain, Bullets and Scans pages."""

import pytest

from tests.explainers.bullets.scans.test_orientation import make_lands, remove_stripe, write_and_load_bullets

pytestmark = pytest.mark.slow


def test_correction_is_shown_and_can_be_undone(show_study, home_directory, tmp_path):
    """Row 80."""
    mirrored = [heights[:, ::-1] for heights in make_lands(1, 2)[::-1]]
    app = show_study(write_and_load_bullets(tmp_path, {"A": make_lands(1, 1), "B": mirrored}), page="bullets")
    assert "bullet score 1.00" in app.get_text("bullets-facts")
    assert "6 scans corrected" in app.get_text("scan_notices")

    app.click("Check or undo")
    assert "Mirrored automatically" in app.get_text("scans-messages")
    assert app.get_control("Mirror left and right").is_checked()
    assert app.get_control("Number its bullet in reverse").is_checked()
    assert app.find_layout_errors() == []

    app.click("Undo this bullet's corrections")
    assert not app.get_control("Mirror left and right").is_checked()
    assert "scored as you set them" in app.get_text("scans-messages")
    assert "against A 0.1" in app.get_text("scans-facts")

    app.toggle("Number its bullet in reverse").toggle("Mirror left and right").click("Turn its other lands alike")
    assert "against A 1.00" in app.get_text("scans-facts")


def test_score_is_withheld_on_every_page_until_orientation_is_confirmed(show_study, home_directory, tmp_path):
    """Rows 80 and 81."""
    lands = make_lands(1, 2)
    shuffled = [remove_stripe(lands[1], 0.4, 0.08), lands[0], *lands[2:]]
    app = show_study(write_and_load_bullets(tmp_path, {"A": make_lands(1, 1), "B": shuffled}))
    for page in ("Explain", "Bullets"):
        assert "1 bullet score withheld" in app.click(page).get_text("scan_notices")
        assert "their lands fit in another order" in app.error_messages[0]

    app.click("Decide")
    assert "no score: it is withheld" in app.get_text("scans-facts")
    app.click("Confirm this bullet's orientation")
    assert "against A 0.6" in app.get_text("scans-facts")  # Four of six land pairs match.
    app.go_back().set_input("Land number", 2)
    assert "against A 1.00" in app.get_text("scans-facts")

    app.click("Bullets").page.locator(".land-grid button.phase").nth(1).click()
    assert "line up" in app.wait_until_idle().get_text("striae-measured")
    assert (app.error_messages, app.console_errors) == ([], [])


def test_unscored_pair_shows_its_reason_instead_of_empty_cards(show_study, home_directory, tmp_path):
    lands = make_lands(1, 2)
    bullets = {"A": make_lands(1, 1), "B": [lands[1], lands[0], *lands[2:]], "C": make_lands(2, 3)}
    app = show_study(write_and_load_bullets(tmp_path, bullets), page="bullets")
    lands_heading = app.page.get_by_role("heading", name="The lands", exact=True)
    app.page.get_by_title("A vs B: no score").click()
    lands_heading.wait_for(state="hidden")
    assert "A and B have no score" in app.wait_until_idle().error_messages[0]

    app.page.get_by_title("A vs C").click()
    app.page.locator(".land-grid caption", has_text="Lands of A ↓ and C").wait_for()
    assert app.wait_until_idle().error_messages == []
