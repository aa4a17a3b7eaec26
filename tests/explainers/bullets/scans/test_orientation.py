"""Misoriented, misnumbered and incomplete scans of simulated bullets."""

import tomllib
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

import explainers as ex
from explainers.bullets.narratives.striae import describe_crosscut_sensitivity
from explainers.bullets.scans.alignment import align_signatures
from explainers.bullets.scans.correspondence import Correspondence, find_correspondence
from explainers.bullets.scans.study_adapter import require_scan_set
from tests.support.scans import RADIUS, SPACING, WIDTH, make_striae, make_surface, write_scan

LENGTH = 125  # µm; just enough for a stable crosscut
MATCH = "A/B"


def make_lands(barrel, seed, phase=0, length=LENGTH):
    striae_by_land = [make_striae([barrel, (land - phase) % 6]) for land in range(6)]
    return [make_surface(striae_by_land[land], 100 * seed + land, 20 * seed, length=length) for land in range(6)]


@pytest.fixture(scope="module")
def lands():
    """The heights of each bullet's lands. A and B match at phase 2, and C is from another barrel."""
    return {"A": make_lands(1, 1), "B": make_lands(1, 2, phase=2), "C": make_lands(2, 3)}


def write_and_load_bullets(directory, bullets, **options):
    for bullet, heights_by_land in bullets.items():
        for index, heights in enumerate(heights_by_land):
            write_scan(directory / bullet / f"L{index + 1}.x3p", heights, z_type="F")
    return ex.load_study(directory, "simulated", **options)


def get_scores(study):
    table = ex.bullet_scores(study)
    return table.score.set_axis(table.bullet1 + "/" + table.bullet2)


def get_corrections(study):
    lands = require_scan_set(study).lands
    return {land.file.name: [correction.field for correction in land.corrections] for land in lands if land.corrections}


def remove_stripe(heights, start, fraction):
    position = np.linspace(0, 1, heights.shape[1])
    return np.where((position >= start) & (position < start + fraction), np.nan, heights)


@pytest.fixture(scope="module")
def clean_scores(home_directory, lands, tmp_path_factory):
    scores = get_scores(write_and_load_bullets(tmp_path_factory.mktemp("clean"), lands))
    assert scores[MATCH] > 0.9 > 0.2 > scores.drop(MATCH).max()
    return scores


@pytest.fixture(scope="module")
def corrected_study(home_directory, lands, tmp_path_factory):
    """B is mirrored, inverted and numbered in reverse."""
    directory = tmp_path_factory.mktemp("corrected")
    (directory / "truth.csv").write_text("bullet,barrel,first_land\nA,1,1\nB,1,4")
    return write_and_load_bullets(
        directory, {"A": lands["A"], "B": [-heights[:, ::-1] for heights in lands["B"][::-1]]}
    )


def test_corrections_restore_the_score_and_the_truth_and_are_recorded(corrected_study, clean_scores):
    """Row 80."""
    assert get_scores(corrected_study)[MATCH] == clean_scores[MATCH]
    assert get_corrections(corrected_study) == {
        f"B/L{land}.x3p": ["invert", "mirror", "reverse"] for land in range(1, 7)
    }
    comparison = ex.explain_bullets(corrected_study, MATCH)
    assert sorted(corrected_study.ids[corrected_study.truth_codes == 1]) == sorted(comparison.best_phase_case_ids)
    for messages in (corrected_study.metadata.notes, ex.bullet_words(comparison)["caveats"]):
        assert sum("automatically" in message for message in messages) == 3


@pytest.mark.parametrize(("field", "warning"), [("mirror", "mirror images"), ("reverse", "reverse order")])
def test_undone_correction_is_scored_as_set_with_a_warning(corrected_study, field, warning):
    """Row 80."""
    undone = ex.adjust_scans(corrected_study, {"B": {field: False}})
    assert get_scores(undone)[MATCH] < 0.5
    assert all(name.startswith("B/") and field not in fields for name, fields in get_corrections(undone).items())
    assert warning in undone.metadata.notes[0]
    pd.testing.assert_frame_equal(ex.adjust_scans(undone, {"B": {field: None}}).cases, corrected_study.cases)


def test_manual_correction_of_the_other_bullet_replaces_the_automatic_one(corrected_study, clean_scores):
    study = ex.adjust_scans(corrected_study, {"A": {"mirror": True, "reverse": True}})
    assert set(map(tuple, get_corrections(study).values())) == {("invert",)}
    assert get_scores(study)[MATCH] == pytest.approx(clean_scores[MATCH], abs=0.03)


def test_groove_is_set_on_the_corrected_scan(corrected_study):
    study = ex.adjust_scans(corrected_study, {"B/L1.x3p": {"left": 500}})
    before, after = (require_scan_set(version).find_land("B/L1.x3p").signature for version in (corrected_study, study))
    assert after.x[0] == 500
    np.testing.assert_array_equal(after.profile.heights, before.profile.heights)


def test_saved_study_records_corrections_and_can_undo_them(corrected_study, tmp_path):
    """Row 80."""
    zipfile.ZipFile(ex.save_scans(corrected_study, tmp_path / "saved.zip")).extractall(tmp_path)
    manifest = tmp_path / "study" / "study.toml"
    text = manifest.read_text()
    assert tomllib.loads(text)["corrections"]["B/L2.x3p"] == {"invert": True, "mirror": True, "reverse": True}
    manifest.write_text(text + '[adjustments.scans."B/L2.x3p"]\nmirror = false\n')
    expected = ex.adjust_scans(corrected_study, {"B/L2.x3p": {"mirror": False}})
    pd.testing.assert_frame_equal(ex.load_study(manifest).cases, expected.cases)
    assert get_scores(expected)[MATCH] < get_scores(corrected_study)[MATCH] - 0.1


def test_shuffled_lands_have_no_score_until_the_user_decides(tmp_path, lands, clean_scores):
    """Row 80."""
    study = write_and_load_bullets(tmp_path, lands | {"B": [lands["B"][index] for index in (1, 0, 2, 3, 4, 5)]})
    assert get_scores(study).isna().to_dict() == {MATCH: True, "A/C": False, "B/C": False}
    assert not study.scorable_mask[:36].any()
    for explain, argument in ((ex.explain_bullets, MATCH), (ex.explain_shap, "1"), (ex.explain_stretches, "1")):
        with pytest.raises(ex.InputError, match="because their lands fit in another order"):
            explain(study, argument)
    renumbered = ex.adjust_scans(study, {"B/L1.x3p": {"land": 2}, "B/L2.x3p": {"land": 1}})
    assert get_scores(renumbered)[MATCH] == clean_scores[MATCH]
    assert 0.5 < get_scores(ex.adjust_scans(study, {"B": {"reverse": False}}))[MATCH] < 0.8


def test_two_mirrored_matching_lands_are_not_decisive(tmp_path, lands):
    """Row 80."""
    partial_match = [heights[:, ::-1] for heights in lands["B"][:2]] + lands["C"][2:]
    study = write_and_load_bullets(tmp_path, {"A": lands["A"], "B": partial_match})
    assert (get_corrections(study), study.scorable_mask.any()) == ({}, False)
    assert "no score, because some of their lands fit only as mirror images" in study.metadata.notes[0]
    assert get_scores(ex.adjust_scans(study, {"B": {"mirror": True}}))[MATCH] > 0.3


def test_inverted_scans_without_curvature_have_no_score(tmp_path, lands):
    """Row 80."""
    curve = np.sqrt(RADIUS**2 - (np.arange(0, WIDTH, SPACING) - WIDTH / 2) ** 2) - RADIUS
    flattened = {"A": [z - curve for z in lands["A"][:3]], "B": [curve - z for z in lands["B"][2:5]]}
    study = write_and_load_bullets(tmp_path, flattened)
    assert "heights inverted" in study.metadata.notes[0]
    assert not study.scorable_mask.any()
    assert get_scores(ex.adjust_scans(study, {"B": {"invert": True}}))[MATCH] > 0.9


def test_twist_mirrors_a_land_without_any_comparison(tmp_path, lands):
    """Row 80."""
    twisted = [
        np.array([np.roll(row, -index // 8) for index, row in enumerate(heights)])
        for heights in make_lands(3, 4, length=200)[:4]
    ]
    twisted[1] = twisted[1][:, ::-1]
    study = write_and_load_bullets(tmp_path, {"A": lands["A"][:1], "D": twisted})
    assert get_corrections(study) == {"D/L2.x3p": ["mirror"]}


def test_read_scan_inverts_and_flips_automatically(tmp_path):
    """Row 80."""
    heights = make_surface(make_striae(1))
    heights[-20:] -= np.linspace(0, 40, 20)[:, None]
    path = write_scan(tmp_path / "land.x3p", -heights[::-1])
    scan = ex.read_scan(path)
    np.testing.assert_allclose(scan.heights, heights[::-1])
    assert [note.split()[0] for note in scan.notes] == ["Heights", "Flipped"]
    np.testing.assert_allclose(ex.read_scan(path, auto_orient=False).heights, -heights)


def test_upright_scan_that_is_taller_than_wide_is_turned_back(tmp_path):
    heights = make_surface(make_striae(1), spacing=3, length=2400)
    heights[-20:] -= np.linspace(0, 40, 20)[:, None]
    np.testing.assert_allclose(ex.read_scan(write_scan(tmp_path / "land.x3p", heights, 3)).heights, heights[::-1])


def test_chance_correlations_are_never_decisive():
    """The distribution has a heavier tail than that of the non-matching lands in the Hamby reference."""
    grids = np.tanh(np.random.default_rng(0).lognormal(np.log(0.36), 0.28, (1000, 2, 6, 6)))
    assert np.quantile(grids, 0.999) > 0.65
    results = [find_correspondence(grid) for grid in grids]
    assert not any(result.is_decisive for result in results)
    assert sum(result.is_reversed or result.is_mirrored or result.is_shuffled for result in results) <= 10


def test_one_link_off_the_phase_of_the_others_means_shuffled_lands():
    grid = np.full((2, 6, 6), 0.3)
    grid[0, [0, 1, 2], [0, 1, 2]] = 0.9
    assert find_correspondence(grid).is_decisive
    grid[0, 3, 4] = 0.72
    assert find_correspondence(grid).is_shuffled


def test_weak_land_is_evidence_only_in_a_bullet_with_mixed_orientations():
    grid = np.full((2, 6, 6), 0.3)
    grid[0, [0, 1, 2], [0, 1, 2]] = 0.9
    grid[1, 3, 3] = 0.55
    assert (3, 3) not in dict(find_correspondence(grid).mirror_margins)
    assert dict(find_correspondence(grid, is_mixed=True).mirror_margins)[3, 3] == pytest.approx(0.25)


def test_uniformly_high_correlations_are_not_evidence():
    assert find_correspondence(np.random.default_rng(0).uniform(0.75, 0.9, (2, 6, 6))) == Correspondence()


@pytest.mark.parametrize("seed", range(5))
def test_alignment_with_gaps_equals_brute_force(seed):
    """Row 81."""
    first, second = gaussian_filter1d(np.random.default_rng(seed).standard_normal((2, 80)), 2)
    first[20:35] = second[50:60] = np.nan
    significance = {}
    expected = {}
    for lag in range(-20, 21):
        pairs = np.array([(first[i - lag], second[i]) for i in range(80) if 0 <= i - lag < 80])
        is_measured = ~np.isnan(pairs).any(axis=1)
        fisher_z = np.arctanh(np.corrcoef(pairs[is_measured].T)[0, 1])
        significance[lag] = fisher_z * np.sqrt(is_measured.mean())
        expected[lag] = np.tanh(fisher_z * is_measured.mean())
    alignment = align_signatures(first, second)
    assert alignment.lag == max(significance, key=significance.get)
    assert alignment.ccf == pytest.approx(expected[alignment.lag])


def test_gap_is_filled_along_the_curve_and_holds_no_signature(tmp_path, lands):
    """Row 81."""
    full, gapped = (
        ex.signature(ex.read_scan(write_scan(tmp_path / "land.x3p", heights)), spacing=SPACING).resample_keeping_gaps(
            SPACING
        )
        for heights in (lands["A"][0], remove_stripe(lands["A"][0], 0.35, 0.3))
    )
    is_gap = np.isnan(gapped.values)
    assert is_gap.sum() * SPACING == pytest.approx(0.3 * WIDTH, abs=2 * SPACING)
    np.testing.assert_allclose(gapped.curve, full.curve, atol=1.5)
    assert np.corrcoef(gapped.values[~is_gap], full.values[~is_gap])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("start", "fraction", "definition"), [(0.3, 0.35, "training"), (0.05, 0.41, "training"), (0.4, 0.1, "today")]
)
def test_too_large_gap_excludes_the_land(tmp_path, lands, start, fraction, definition):
    """Row 81."""
    bullets = {"A": [remove_stripe(lands["A"][0], start, fraction), lands["A"][1]], "B": lands["B"][:1]}
    study = write_and_load_bullets(tmp_path, bullets, definition=definition)
    assert study.scorable_mask.tolist() == [False, True]
    assert "A/L1.x3p gives no signature. Gaps cover" in study.metadata.notes[0]


def test_lands_with_too_little_measured_in_both_have_no_score(tmp_path, lands):
    """Row 81."""
    bullets = {"A": [remove_stripe(lands["A"][0], 0.2, 0.25)], "B": [remove_stripe(lands["B"][2], 0.55, 0.25)]}
    with pytest.raises(ex.InputError, match="gaps leave under 55% of the two lands' overlap"):
        ex.explain_shap(write_and_load_bullets(tmp_path, bullets), "1")


def test_match_whose_phase_is_lost_to_gaps_has_no_score(tmp_path, lands):
    """Row 81: the three lands that remain of each bullet face each other only at a wrong phase."""
    bullets = {name: lands[name][:3] + [remove_stripe(z, 0.2, 0.6) for z in lands[name][3:]] for name in "AB"}
    study = write_and_load_bullets(tmp_path, bullets)
    with pytest.raises(ex.InputError, match="leave a phase with fewer than 3 land pairs"):
        ex.explain_bullets(study, MATCH)


def test_sensitivity_sentence_agrees_with_the_score(corrected_study):
    """Row 87: with its lands in reverse order, a match has two equally good phases."""
    comparison = ex.explain_bullets(ex.adjust_scans(corrected_study, {"B": {"reverse": False}}), MATCH)
    comparison.without["score"] = 0.4
    (sentence,) = ex.bullet_words(comparison)["steadiness"]
    assert f"the score changes from {comparison.score:.2f} to 0.40" in sentence
    assert describe_crosscut_sensitivity(pd.Series({0: 0.34, 25: 0.4, 50: 0.4})).endswith("changes from 0.34 to 0.40.")
    assert describe_crosscut_sensitivity(pd.Series({0: 0.4, 25: 0.4, 50: 0.4})).endswith("stays at 0.40.")


def test_reason_for_withheld_scores_follows_the_case_id(tmp_path, lands):
    shuffled = [lands["B"][1], lands["B"][0], *lands["B"][2:]]
    study = write_and_load_bullets(tmp_path, {"A": lands["A"], "B": shuffled})
    subset = study.with_cases(study.cases.iloc[[7, 3]], measured_from=study.measured_from)
    expected = "the scores of A and B are withheld, because their lands fit in another order than they are numbered"
    assert study.errors_by_row == dict.fromkeys(range(36), expected)
    assert subset.errors_by_row == {0: expected, 1: expected}
