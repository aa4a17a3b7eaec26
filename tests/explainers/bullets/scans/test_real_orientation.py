"""Misoriented and incomplete copies of real scans, under the published forest."""

import numpy as np
import pytest

import explainers as ex
from explainers.bullets.scans.study_adapter import require_scan_set
from tests.explainers.bullets.scans.test_orientation import remove_stripe
from tests.support.scans import write_scan

pytestmark = pytest.mark.slow

SOURCES = {"Known": "hamby44/Br1_B1", "Match": "hamby44/Br1_B2", "Other": "hamby252/Br2_B1"}
MATCH_SCORE = 0.9228
MAX_NON_MATCH_SCORE = 0.01 + 0.05


@pytest.fixture(scope="module")
def lands(hamby, public_data_directory):
    return {
        bullet: [
            ex.read_scan(path).heights[::-1] for path in sorted((public_data_directory / "scans" / source).iterdir())
        ]
        for bullet, source in SOURCES.items()
    }


def score_bullets(directory, lands, transform, transformed_bullets=("Match", "Other")):
    """Return the study, the score of the match, and the highest score of the two non-matches."""
    for bullet, heights_by_land in lands.items():
        for index, heights in enumerate(
            transform(heights_by_land) if bullet in transformed_bullets else heights_by_land
        ):
            write_scan(directory / bullet / f"L{index + 1}.x3p", heights, z_type="F")
    study = ex.load_study(directory)
    match_score, *non_match_scores = ex.bullet_scores(study).score
    return study, match_score, np.fmax.reduce(non_match_scores)


TRANSFORMS = {
    "mirrored": lambda lands: [z[:, ::-1] for z in lands],
    "turned the other way": lambda lands: [np.rot90(z, 3) for z in lands],
    "upside down": lambda lands: [np.rot90(z, 2) for z in lands],
    "two lands mirrored": lambda lands: [z[:, ::-1] if index in (1, 4) else z for index, z in enumerate(lands)],
    "inverted": lambda lands: [-z for z in lands],
    "numbered in reverse": lambda lands: lands[::-1],
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_orientation_is_corrected(tmp_path, lands, name):
    """Row 80."""
    study, match_score, non_match_score = score_bullets(tmp_path, lands, TRANSFORMS[name])
    assert match_score == pytest.approx(MATCH_SCORE, abs=1e-3)
    assert non_match_score < MAX_NON_MATCH_SCORE
    assert any(land.corrections for land in require_scan_set(study).bullets["Match"])


@pytest.mark.parametrize(
    ("fraction", "bullets", "min_score"), [(0.2, ["Match"], 0.82), (0.3, ["Match"], 0.62), (0.2, list(SOURCES), 0.8)]
)
def test_missing_stripe_keeps_match_high_and_non_match_low(tmp_path, lands, fraction, bullets, min_score):
    """Row 81."""

    def remove_stripes(heights_by_land):
        return [remove_stripe(heights, 0.5 - fraction / 2, fraction) for heights in heights_by_land]

    _, match_score, non_match_score = score_bullets(tmp_path, lands, remove_stripes, bullets)
    assert match_score >= min_score
    assert not non_match_score > MAX_NON_MATCH_SCORE


def test_non_match_that_edge_gaps_raise_is_withheld_until_they_are_excluded(
    hamby, public_data_directory, tmp_path, lands
):
    """Row 81. With the left 30% of every land missing, one chance alignment raised this non-match from 0.00 to 0.13."""
    paths = sorted((public_data_directory / "scans/hamby252/Br2_B2").iterdir())
    gapped = [remove_stripe(ex.read_scan(path).heights[::-1], 0, 0.3) for path in paths]
    for bullet, heights_by_land in {"Known": lands["Known"], "Other": gapped}.items():
        for index, heights in enumerate(heights_by_land):
            write_scan(tmp_path / bullet / f"L{index + 1}.x3p", heights, z_type="F")
    study = ex.load_study(tmp_path)
    with pytest.raises(ex.InputError, match="land pairs with gaps add over 0.05"):
        ex.explain_bullets(study, "Known/Other")
    adjusted = ex.adjust_scans(study, {"Other/L2.x3p": {"damaged": True}})
    assert ex.bullet_scores(adjusted).score[0] < 0.05
