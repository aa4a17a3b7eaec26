"""The pipeline from x3p files to scores, on simulated scans with known striae."""

import numpy as np
import pytest

import explainers as ex
from explainers.bullets.scans.alignment import align_signatures
from explainers.bullets.scans.study_adapter import predict_match_scores
from tests.support.scans import (
    FINE_X,
    GROOVES,
    SPACING,
    WIDTH,
    make_striae,
    make_surface,
    write_bullet,
    write_bullets,
    write_scan,
)


def write_and_read_scan(tmp_path, heights, **options):
    return ex.read_scan(write_scan(tmp_path / "land.x3p", heights, **options))


def get_bullet_scores(study):
    return ex.bullet_scores(study).set_index(["bullet1", "bullet2"])


@pytest.mark.parametrize("seed", range(20))
def test_alignment_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.standard_normal(rng.integers(20, 24)).cumsum() for _ in range(2))
    shorter, longer = (first, second) if len(first) < len(second) else (second, first)
    by_lag = {}
    for lag in range(-30, 30):
        pairs = [(value, longer[i - lag]) for i, value in enumerate(shorter) if 0 <= i - lag < len(longer)]
        if len(pairs) >= round(0.75 * len(shorter)):
            by_lag[lag] = np.corrcoef(np.transpose(pairs))[0, 1]
    result = align_signatures(first, second)
    assert result.lag == max(by_lag, key=by_lag.get)
    assert (
        result.ccf
        == pytest.approx(by_lag[result.lag])
        == pytest.approx(np.corrcoef(result.get_overlapping_values())[0, 1])
    )


@pytest.mark.parametrize("shift", [-150, 0, 40, 220])
def test_shift_and_grooves_are_recovered(tmp_path, shift):
    first = write_and_read_scan(tmp_path, make_surface(make_striae(1), seed=1))
    second = write_and_read_scan(tmp_path, make_surface(make_striae(1), seed=2, shift=shift))
    result = ex.compare_lands(first, second)
    alignment = result.measurements.alignment
    index = alignment.overlap.start
    recovered_shift = result.second.x[index - alignment.second_start] - result.first.x[index - alignment.first_start]
    assert recovered_shift == pytest.approx(shift, abs=SPACING)
    np.testing.assert_allclose(result.first.grooves, GROOVES, atol=20)
    assert result.cmps.count > 0.5 * result.cmps.segment_count


def test_matching_bullets_and_phase_are_identified(scan_study):
    result = get_bullet_scores(scan_study)
    assert result.phase["Known", "Questioned"] == 2
    assert result.score["Known", "Questioned"] > 0.8
    assert result.score.drop(("Known", "Questioned")).max() < 0.2
    assert (len(scan_study.cases), scan_study.metadata.notes, scan_study.truth) == (108, (), None)


def test_signature_is_invariant_to_unit_and_transposition(tmp_path):
    heights = make_surface(make_striae(1))
    heights[:, 700:705] = np.nan
    heights[-30:] = np.nan
    expected = ex.signature(write_and_read_scan(tmp_path, heights))
    assert expected.crosscut > 50 + 29 * SPACING
    for other in (write_and_read_scan(tmp_path, heights, unit=1), write_and_read_scan(tmp_path, heights[::-1, ::-1].T)):
        result = ex.signature(other)
        assert (result.crosscut, result.grooves) == (expected.crosscut, expected.grooves)
        np.testing.assert_allclose(result.values, expected.values, atol=1e-9)


def test_tall_scan_is_rotated_with_base_at_bottom(tmp_path):
    heights = make_surface(make_striae(1))
    heights[-20:] -= np.linspace(0, 40, 20)[:, None]
    np.testing.assert_array_equal(
        write_and_read_scan(tmp_path, np.rot90(heights)).heights, write_and_read_scan(tmp_path, heights).heights
    )


def test_reorient_inverts_rotation_and_flip(tmp_path):
    heights = make_surface(make_striae(1))
    upright = write_and_read_scan(tmp_path, heights)
    np.testing.assert_array_equal(
        write_and_read_scan(tmp_path, heights[::-1, ::-1]).reorient(180).heights, upright.heights
    )
    np.testing.assert_array_equal(
        write_and_read_scan(tmp_path, heights[::-1]).reorient(flip=True).heights, upright.heights
    )
    np.testing.assert_allclose(upright.reorient(90).heights[::-1], np.rot90(heights))


@pytest.mark.slow
def test_score_is_stable_across_resolutions(tmp_path, scan_study):
    write_bullet(tmp_path / "Known", barrel=1, seed=1)
    write_bullet(tmp_path / "Questioned", barrel=1, seed=2, land_offset=2, spacing=0.645, length=150)
    study = ex.load_study(tmp_path, "simulated")
    assert get_bullet_scores(study).score.iloc[0] == pytest.approx(
        get_bullet_scores(scan_study).score["Known", "Questioned"], abs=0.03
    )
    assert study.metadata.notes == ("Resampled to the 1.5625 µm that the model learnt: 6 scans at 0.645 µm.",)
    today = ex.load_study(tmp_path, "simulated", definition="Today")
    np.testing.assert_allclose(today.cases.ccf, study.cases.ccf, atol=0.02)
    assert "the finer is resampled" in today.metadata.notes[0]
    assert {"D", "sd_D", "sum_peaks"} <= set(ex.suspect_features(today))


@pytest.mark.parametrize("side", ["left", "right"])
def test_segment_weights_locate_matching_region(tmp_path, side):
    shared_mask = FINE_X < 0.6 * WIDTH if side == "left" else FINE_X > 0.4 * WIDTH
    write_scan(tmp_path / "A" / "L1.x3p", make_surface(make_striae(1), seed=1))
    write_scan(tmp_path / "A" / "L2.x3p", make_surface(make_striae(2), seed=2))
    write_scan(
        tmp_path / "B" / "L1.x3p", make_surface(np.where(shared_mask, make_striae(1), 0.5 * make_striae(3)), seed=3)
    )
    study = ex.load_study(tmp_path, "simulated")
    result = ex.explain_stretches(study, 1)
    weights = result.weights if side == "left" else result.weights[::-1]
    assert weights[:6].mean() > 0.15
    assert abs(weights[7:].mean()) < 0.05
    assert result.score == study.scores[0, 1] > result.baseline_score
    assert result.replacement_name == "the other lands of A"
    np.testing.assert_array_equal(ex.explain_stretches(study, 1).weights, result.weights)


def test_shifted_crosscuts_score_like_manual_crosscuts(scan_study):
    case = scan_study.cases.query("bullet2 == 'Questioned' and land1 == 1 and land2 == 3").index[0]
    crosscut_scores = ex.across_crosscuts(scan_study, case)[case]
    assert crosscut_scores[0] == scan_study.scores[int(case) - 1, 1]
    changes = {"crosscut": 51.5625 + 75}
    adjusted = ex.adjust_scans(scan_study, {"Known/Land 1.x3p": changes, "Questioned/Land 3.x3p": changes})
    assert crosscut_scores[75] == adjusted.scores[int(case) - 1, 1]
    assert adjusted.cases.ccf[case] != scan_study.cases.ccf[case]


def test_case_features_equal_compare_lands(scan_study, scan_directory):
    row = scan_study.cases.iloc[40]
    first = ex.read_scan(scan_directory / row.bullet1 / f"Land {row.land1}.x3p")
    second = ex.read_scan(scan_directory / row.bullet2 / f"Land {row.land2}.x3p")
    result = ex.compare_lands(first, second)
    assert result.features == row[scan_study.features].to_dict()
    assert (result.lag, result.cmps.count) == (row.lag, row.cmps)
    assert predict_match_scores(scan_study, [result.features]) == scan_study.scores[40, 1]


@pytest.mark.parametrize("land_count", [5, 8])
@pytest.mark.slow
def test_non_default_land_count_is_inferred(tmp_path, land_count):
    study = ex.load_study(write_bullets(tmp_path, land_count), "simulated")
    result = ex.explain_bullets(study, "Known/Questioned")
    assert (result.grid.shape, result.pair.phase, result.pair.lands) == ((land_count, land_count), 2, land_count)
    assert result.score == pytest.approx(np.mean([result.grid[i, (i + 2) % land_count] for i in range(land_count)]))
    assert f"taken to have {land_count} lands" in study.metadata.notes[0]


def test_explicit_land_count_handles_missing_last_land(tmp_path):
    for path in write_bullets(tmp_path).glob("*/Land 6.x3p"):
        path.unlink()
    study = ex.load_study(tmp_path, "simulated", land_count=6)
    assert get_bullet_scores(study).loc["Known", "Questioned"][["phase", "lands"]].tolist() == [2, 4]
    assert get_bullet_scores(study).score["Known", "Questioned"] > 0.8
    assert "Known has no scan of land 6." in study.metadata.notes
