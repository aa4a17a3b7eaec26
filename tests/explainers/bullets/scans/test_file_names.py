"""Finding scans, and inferring the bullet and the land from a path."""

import tomllib
import zipfile

import pandas as pd
import pytest

import explainers as ex
from explainers.bullets.scans.discovery import MAX_DIRECTORY_DEPTH, infer_scan_files, list_scan_paths
from explainers.bullets.scans.file_names import make_portable_paths
from explainers.bullets.scans.ground_truth import BulletOrigin, read_origins
from explainers.bullets.scans.study_adapter import require_scan_set

LAND_NUMBERS = range(1, 7)


def get_assignments(paths):
    return {file.name: (file.bullet, file.land) for file in infer_scan_files(paths, "loose")}


def create_empty_files(directory, *paths):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).touch()


@pytest.mark.parametrize(
    "bullets_by_pattern",
    [
        {"Ukn Bullet L-{}.x3p": "Ukn Bullet L", "Ukn Bullet M-{}.x3p": "Ukn Bullet M"},
        {"Ukn L-{}.x3p": "Ukn L", "Ukn M-{}.x3p": "Ukn M"},
        {"L-{}.x3p": "L", "K-{}.x3p": "K"},
        {"Bullet L L{}.x3p": "Bullet L", "Bullet M L{}.x3p": "Bullet M"},
        {"Known bullet L{}.x3p": "Known bullet", "Test bullet L{}.x3p": "Test bullet"},
        {"Cleveland 1 L{}.x3p": "Cleveland 1", "Cleveland 2 L{}.x3p": "Cleveland 2"},
        {"ÅLAND 1 L{}.x3p": "ÅLAND 1", "Azalea 2 L{}.x3p": "Azalea 2"},
        {"KnownLand{}_v2.x3p": "Known", "BulletBLand{}_v2.x3p": "BulletB"},
        {"B1-{} (1).x3p": "B1", "B2-{} - Copy (2).x3p": "B2"},
        {"B1 ({}).x3p": "B1", "Item 2 ({}).x3p": "Item 2"},
        {"A/Land {}/scan.x3p": "A", "B/Land {}/scan.x3p": "B"},
        {"Barrel 1/Bullet 2/L{}.x3p": "Barrel 1 Bullet 2", "Barrel 1 Bullet 2/L{}.x3p": "Barrel 1 Bullet 2 (2)"},
        {"10:15/L{}.x3p": "10:15", "10_15/L{}.x3p": "10_15"},
        {"L{}.x3p": "loose", "loose/L{}.x3p": "loose (2)"},
    ],
    ids=lambda bullets_by_pattern: next(iter(bullets_by_pattern)),
)
def test_bullet_and_land_are_inferred_from_path(bullets_by_pattern):
    """Rows 85 and 86: distinct bullets stay distinct, and keep their whole names."""
    expected = {
        pattern.format(land): (bullet, land) for pattern, bullet in bullets_by_pattern.items() for land in LAND_NUMBERS
    }
    assert get_assignments(list(expected)) == expected


def test_copy_suffix_is_not_land_number():
    """Row 86: one downloaded copy among plain names, and a duplicate beside its original."""
    assert get_assignments(["b/B1-1.x3p", "b/B1-2.x3p", "b/B1-3 (1).x3p"])["b/B1-3 (1).x3p"] == ("b", 3)
    assert get_assignments(["b/B1-3 (1).x3p"]) == {"b/B1-3 (1).x3p": ("b", 3)}
    expected = {f"B{bullet}-{land}.x3p": (f"B{bullet}", land) for bullet in (1, 2) for land in LAND_NUMBERS}
    expected["B1-3 (1).x3p"] = ("B1", 3)
    assert get_assignments(list(expected)) == expected


def test_directory_depth_limit_is_enforced(tmp_path):
    """Row 85: scans below four directories used to be skipped silently."""
    paths = ["A/L1.x3p", "a/b/c/d/e/f/L1.x3p", "d/" * MAX_DIRECTORY_DEPTH + "L1.x3p"]
    create_empty_files(tmp_path, *paths)
    assert sorted(list_scan_paths(tmp_path)) == paths
    create_empty_files(tmp_path, f"d/{paths[-1]}")
    with pytest.raises(ex.InputError, match=f"limit of {MAX_DIRECTORY_DEPTH} directories"):
        list_scan_paths(tmp_path)


def test_symlinks_are_followed_except_to_ancestors(tmp_path):
    create_empty_files(tmp_path, "case/A/L1.x3p", "elsewhere/L1.x3p")
    (tmp_path / "case/B").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "case/A/cycle").symlink_to(tmp_path / "case")
    (tmp_path / "elsewhere/parent").symlink_to(tmp_path)
    assert sorted(list_scan_paths(tmp_path / "case")) == ["A/L1.x3p", "B/L1.x3p"]


def test_portable_paths_are_distinct_and_visible():
    paths = [("10:15", "L1.x3p"), ("10_15", "L1.x3p"), ("10:15", "l1.x3p"), ("..", ".a.x3p"), ("con", "a\\b.x3p")]
    expected = ["10_15/L1.x3p", "10_15 (2)/L1.x3p", "10_15/l1 (2).x3p", "__/_a.x3p", "_con/a_b.x3p"]
    assert make_portable_paths(paths) == expected


def test_truth_file_of_release_0_2_matches_bullet_with_letter_suffix(tmp_path):
    (tmp_path / "truth.csv").write_text("bullet,barrel\nUkn Bullet,A\nUkn Bullet M,B\n")
    origins = read_origins(tmp_path, ["Ukn Bullet L", "Ukn Bullet M"])
    assert origins == {"Ukn Bullet L": BulletOrigin("A", None), "Ukn Bullet M": BulletOrigin("B", None)}


def test_saved_study_keeps_bullets_whose_names_collide_on_windows(home_directory, scan_directory, tmp_path):
    """Row 85: the zip has portable paths, and study.toml states the bullets' names."""
    directory = tmp_path / "case"
    directory.mkdir()
    (directory / "10:15").symlink_to(scan_directory / "Known")
    (directory / "10_15").symlink_to(scan_directory / "Questioned")
    (directory / "truth.csv").write_text("bullet,barrel,first_land\n10:15,A,1\n10_15,A,3\n")
    study = ex.adjust_scans(ex.load_study(directory, "simulated"), {"10_15/Land 2.x3p": {"crosscut": 120}})
    with zipfile.ZipFile(ex.save_scans(study, tmp_path / "saved.zip")) as archive:
        assert not any(":" in name for name in archive.namelist())
        archive.extractall(tmp_path)
    manifest = tomllib.loads((tmp_path / "study/study.toml").read_text())
    assert [bullet["name"] for bullet in manifest["bullets"]] == ["10:15", "10_15"]
    reopened = ex.load_study(tmp_path / "study")
    pd.testing.assert_frame_equal(reopened.cases, study.cases)
    assert require_scan_set(reopened).bullets["10_15"][1].adjustment.crosscut == 120
