"""Directories of scans: naming conventions, invalid files, truth files and adjustments."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.bullets.scans.discovery import infer_scan_files
from explainers.bullets.scans.study_adapter import require_scan_set
from tests.support.scans import make_striae, make_surface, write_scan

CSAFE_NAME_PATTERN = (
    "HS224 - Barrel 1 - Bullet 2 - Land {} - Sneox2 - 20x - auto light left image +20 perc. - resolution 4.x3p"
)


@pytest.fixture
def directory(scan_directory, tmp_path):
    return shutil.copytree(scan_directory, tmp_path / scan_directory.name)


@pytest.mark.parametrize(
    ("pattern", "bullet"),
    [
        ("B1/Br1_B1_L{}.x3p", "B1"),
        ("Barrel 1/Bullet 2/Barrel_1-Bullet_2-Land_{}.X3P", "Barrel 1 Bullet 2"),
        ("b/Br2 Bullet 1-{}.x3p", "b"),
        (f"b/{CSAFE_NAME_PATTERN}", "b"),
        ("b/LEA0{}_barrel7.x3p", "b"),
        ("b/L{}_rescan2.x3p", "b"),
        ("{}.x3p", "loose"),
        ("b/{}_2026-03-04.x3p", "b"),
        ("b/L24-113_{}.x3p", "b"),
    ],
)
def test_land_numbers_are_parsed_from_file_names(pattern, bullet):
    files = infer_scan_files([pattern.format(land) for land in (3, 1, 2)], "loose")
    assert [(file.bullet, file.land) for file in files] == [(bullet, 1), (bullet, 2), (bullet, 3)]


@pytest.mark.parametrize(
    ("stems", "is_by_order"), [("land0 land1 land2", False), ("top_A top_B top_C", True), ("s99 s100 s101", True)]
)
def test_zero_based_and_unnumbered_names_are_renumbered(stems, is_by_order):
    files = infer_scan_files([f"b/{stem}.x3p" for stem in reversed(stems.split())], "")
    expected = [(f"b/{stem}.x3p", land, is_by_order) for land, stem in enumerate(stems.split(), 1)]
    assert [(file.name, file.land, file.is_by_order) for file in files] == expected


@pytest.mark.parametrize("pattern", ["B{b}_L{l}.x3p", "Land{l} B{b}.x3p"])
def test_file_names_distinguish_bullets_in_one_directory(pattern):
    files = infer_scan_files([pattern.format(b=bullet, l=land) for bullet in (10, 2) for land in (1, 2)], "")
    assert [(file.bullet, file.land) for file in files] == [("B2", 1), ("B2", 2), ("B10", 1), ("B10", 2)]


def replace_in_main_xml(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["main.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new) if name == "main.xml" else data)


def write_mostly_missing_scan(path):
    heights = make_surface(make_striae(1))
    heights[:, 400:] = np.nan
    write_scan(path, heights)


def write_noise_scan(path):
    heights = make_surface(0 * make_striae(1))
    write_scan(path, heights + np.random.default_rng(0).normal(0, 3, heights.shape))


CORRUPTIONS = {
    "is no x3p file": lambda path: path.write_text("heights"),
    "is cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "cannot be read as an x3p file": lambda path: replace_in_main_xml(path, b"<SizeX>", b"<SizeX>9"),
    "holds more heights": lambda path: replace_in_main_xml(path, b"<SizeX>1472", b"<SizeX>1400"),
    "has no measured point": lambda path: write_scan(path, np.full((200, 1400), np.nan)),
    "too many missing values": write_mostly_missing_scan,
    "no stable crosscut": write_noise_scan,
    "too coarse": lambda path: write_scan(path, make_surface(make_striae(1), spacing=7.8), 7.8),
    "neither in metres nor in µm": lambda path: write_scan(path, make_surface(make_striae(1)), unit=1e-3),
}


@pytest.mark.parametrize("message", CORRUPTIONS)
def test_invalid_file_is_reported_and_other_lands_are_scored(directory, scan_study, message):
    CORRUPTIONS[message](directory / "Known" / "Land 2.x3p")
    study = ex.load_study(directory, "simulated")
    (note,) = study.metadata.notes
    assert "Known/Land 2.x3p" in note
    assert message in note
    unaffected_mask = ~((scan_study.cases.bullet1 == "Known") & (scan_study.cases.land1 == 2)).to_numpy()
    np.testing.assert_array_equal(study.scorable_mask, unaffected_mask)
    np.testing.assert_array_equal(study.scores[unaffected_mask], scan_study.scores[unaffected_mask])


@pytest.mark.parametrize("seed", range(30))
def test_corrupted_file_is_read_or_raises_input_error(tmp_path, seed):
    path = write_scan(tmp_path / "land.x3p", make_surface(make_striae(1))[:3, :400])
    data = np.frombuffer(path.read_bytes(), np.uint8).copy()
    rng = np.random.default_rng(seed)
    data[rng.choice([*range(700), *range(-400, 0)], 3)] = rng.integers(256, size=3)
    path.write_bytes(data.tobytes())
    try:
        assert ex.read_scan(path).heights.shape == (3, 400)
    except ex.InputError as error:
        assert "land.x3p" in str(error)


def test_wrong_checksum_only_adds_note(directory, scan_study):
    path = directory / "Other" / "Land 1.x3p"
    with zipfile.ZipFile(path) as archive:
        checksum = archive.read("main.xml").partition(b"<MD5ChecksumPointData>")[2][:32]
    replace_in_main_xml(path, checksum, b"0" * 32)
    study = ex.load_study(directory, "simulated")
    np.testing.assert_array_equal(study.scores, scan_study.scores)
    assert "checksum is wrong" in study.metadata.notes[0]


def test_scan_size_and_count_limits_are_enforced(directory, monkeypatch):
    monkeypatch.setattr("explainers.bullets.scans.x3p_format.MAX_SCAN_MB", 1)
    with pytest.raises(ex.InputError, match="Unpacked, Known/Land 1.x3p has more than the limit of 1 MB"):
        ex.load_study(directory, "simulated")
    monkeypatch.setattr("explainers.bullets.scans.discovery.MAX_SCAN_COUNT", 17)
    with pytest.raises(ex.InputError, match="limit of 17 scans"):
        ex.load_study(directory, "simulated")


def test_invalid_directory_or_option_raises_input_error(directory, tmp_path, empty_home_directory):
    (tmp_path / "empty").mkdir()
    for name, options, message in [
        (tmp_path / "empty", {"model": "simulated"}, "no .x3p files"),
        (directory / "Known", {"model": "simulated"}, "only one bullet"),
        (directory / "Known" / "Land 1.x3p", {}, "is one scan"),
        (directory, {}, "limewood fetch hamby"),
        (directory, {"grooves": "hough"}, "grooves: Input should be 'walls'"),
        (directory, {"crosscut": 3}, "crosscut: this key is not known"),
        ("iris", {"definition": "today"}, "--definition applies to scans"),
        ("scans-44", {}, "limewood fetch scans"),
    ]:
        with pytest.raises(ex.InputError, match=message):
            ex.load_study(name, **options)


def test_lands_without_unique_number_are_excluded_until_adjusted(directory, scan_study):
    (directory / "Known" / "Land 4.x3p").rename(directory / "Known" / "last.x3p")
    write_scan(directory / "Other" / "Land 1 again.x3p", make_surface(make_striae(5)))
    study = ex.load_study(directory, "simulated")
    assert len(study.cases) == 5 * 5 + 5 * 6 + 5 * 6
    assert "Known/last.x3p is left out: its name does not say which land it is." in study.metadata.notes
    assert "Other/Land 1.x3p is left out: another scan is Other land 1 too." in study.metadata.notes
    adjusted = ex.adjust_scans(study, {"Known/last.x3p": {"land": 4}, "Other/Land 1 again.x3p": {"damaged": True}})
    pd.testing.assert_frame_equal(ex.bullet_scores(adjusted), ex.bullet_scores(scan_study))


@pytest.mark.parametrize("text", ["bullet,barrel,first_land\n{}", "Truth\n\nBullet,Barrel,First land\n{}"])
def test_truth_is_derived_from_barrel_and_first_land(directory, text):
    (directory / "Truth.csv").write_text(text.format("known,A,1\nQuestioned,a,3\nOther,B,\n"))
    study = ex.load_study(directory, "simulated")
    matches = study.cases[study.truth_codes == 1]
    assert list(zip(matches.land1, matches.land2)) == [(1, 3), (2, 4), (3, 5), (4, 6), (5, 1), (6, 2)]
    assert (study.truth_codes == 0).sum() == 102
    assert ex.bullet_scores(study).truth.tolist() == ["non-match", "match", "non-match"]


def test_barrel_alone_gives_bullet_truth_but_no_land_truth(directory):
    (directory / "truth.csv").write_text("bullet,barrel\nKnown,1\nQuestioned,1\n")
    study = ex.load_study(directory, "simulated")
    assert np.isnan(study.truth_codes).all()
    assert ex.bullet_scores(study).truth.fillna("").tolist() == ["", "match", ""]
    assert ex.bullet_scores(study.without_truth()).truth.isna().all()
    (directory / "truth.csv").write_text("bullet,barrel\nKnwon,1\n")
    with pytest.raises(ex.InputError, match="truth.csv.*Did you mean 'Known'"):
        ex.load_study(directory, "simulated")


def test_saved_study_preserves_adjustments(scan_study, tmp_path):
    changes = {
        "Known/Land 1.x3p": {"crosscut": 120, "left": 400},
        "Known/Land 2.x3p": {"turn": 180, "flip": True},
        "Other/Land 3.x3p": {"damaged": True, "land": 7},
    }
    study = ex.adjust_scans(scan_study, changes, land_count=7).with_threshold(0.3)
    assert require_scan_set(study).find_land("Known/Land 1.x3p").signature.x[0] == 400
    zipfile.ZipFile(ex.save_scans(study, tmp_path / "saved.zip")).extractall(tmp_path)
    reloaded = ex.load_study(tmp_path / "study")
    pd.testing.assert_frame_equal(reloaded.cases, study.cases)
    assert (reloaded.threshold, reloaded.metadata.title, reloaded.metadata.model) == (0.3, "Case 7", "simulated")
    assert require_scan_set(reloaded).adjustments == require_scan_set(study).adjustments


def test_adjustments_are_independent_of_history(scan_study):
    adjusted = ex.adjust_scans(scan_study, {"Known/Land 1.x3p": {"crosscut": 120}})
    ex.adjust_scans(scan_study, {"Known/Land 1.x3p": {"turn": 90}, "Other/Land 1.x3p": {"damaged": True}})
    pd.testing.assert_frame_equal(
        ex.adjust_scans(scan_study, {"Known/Land 1.x3p": {"crosscut": 120}}).cases, adjusted.cases
    )
    pd.testing.assert_frame_equal(
        ex.adjust_scans(adjusted, {"Known/Land 1.x3p": {"crosscut": None}}).cases, scan_study.cases
    )
    out_of_range = ex.adjust_scans(scan_study, {"Known/Land 1.x3p": {"crosscut": 9000}})
    assert "must lie from 0 to 298 µm" in out_of_range.metadata.notes[0]


def test_saving_fails_if_scan_file_has_changed(directory, tmp_path):
    study = ex.load_study(directory, "simulated")
    write_scan(directory / "Known" / "Land 1.x3p", make_surface(make_striae(9)))
    with pytest.raises(ex.InputError, match="Known/Land 1.x3p has changed"):
        ex.save_scans(study, tmp_path / "saved.zip")
    assert not (tmp_path / "saved.zip").exists()


def test_origin_states_scan_settings(scan_study):
    assert scan_study.metadata.origin == (
        "18 scans of 3 bullets. Crosscuts are sought from 50 µm up, grooves are found by the rule “walls”, "
        "and the features follow the definition “training”."
    )


def test_edited_case_has_no_scans(scan_study):
    with pytest.raises(ex.InputError, match="did not come from scans"):
        ex.explain_stretches(ex.what_if(scan_study, 1, {"ccf": 0.9}), 1)
