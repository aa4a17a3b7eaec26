"""The real scans, under the published forest."""

import shutil

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.bullets.scans import examples
from explainers.bullets.scans.study_adapter import require_scan_set
from tests.support.scans import write_scan


@pytest.fixture(scope="module", autouse=True)
def installed_examples(hamby, public_data_directory):
    ex.fetch_scans(public_data_directory / "scans")


def test_example_urls_and_hashes_match_published_list(public_data_directory):
    expected_files = pd.read_csv(public_data_directory / "scans" / "files.csv", index_col="file")
    assert len(examples.list_published_files()) == 34
    for name, published in examples.list_published_files().items():
        file = expected_files.loc[name]
        assert published == (f"{file.repository}/{file.commit}/{file.path}", file.sha256)


def test_matches_score_high_and_non_matches_low():
    pairs = pd.concat([ex.bullet_scores(ex.load_study(name)) for name in examples.EXAMPLES])
    matches = pairs[pairs.truth == "match"]
    non_matches = pairs[pairs.truth == "non-match"]
    assert (matches.phase.tolist(), len(non_matches)) == ([4, 2, 1], 4)
    assert matches.score.min() >= 0.8
    assert non_matches.score.max() <= 0.1


def test_bullet_analyzr_settings_reproduce_its_scores(public_data_directory):
    study = ex.load_study("scans-44", definition="today", grooves="middle", crosscut_from=150)
    assert ex.bullet_scores(study).score.item() == pytest.approx(0.904, abs=5e-4)
    expected = pd.read_csv(public_data_directory / "oracles" / "scans" / "pairs.csv").query("set == 'hamby44'")
    np.testing.assert_allclose(study.scores[:, 1], expected.sort_values(["land1", "land2"]).rfscore, atol=1e-8)


def test_upside_down_scan_gets_warning():
    study = ex.load_study("scans-252")
    assert not [note for note in study.metadata.notes if "falls away" in note]
    flipped = ex.adjust_scans(study, {land.file.name: {"flip": True} for land in require_scan_set(study).lands[:5]})
    assert all("falls away" in land.warnings[0] for land in require_scan_set(flipped).lands[:5])


def compare_with_transformed_heights(public, tmp_path, transform):
    """Explain the Hamby 44 pair after applying `transform` to the second bullet's heights, which are in µm."""
    shutil.copytree(public / "scans" / "hamby44" / "Br1_B1", tmp_path / "A", copy_function=shutil.copyfile)
    (tmp_path / "A").chmod(0o755)
    for path in (public / "scans" / "hamby44" / "Br1_B2").iterdir():
        write_scan(tmp_path / "B" / path.name, transform(ex.read_scan(path).heights[::-1]))
    return ex.explain_bullets(ex.load_study(tmp_path), "A/B")


MISSING_VALUE_PATTERNS = {
    "scattered": lambda z: np.where(np.random.default_rng(0).random(z.shape) < 0.08, np.nan, z),
    "a strip": lambda z: np.where(abs(np.arange(z.shape[1]) - 780) < 30, np.nan, z),
    "a fill value": lambda z: np.where(np.isnan(z), -9999e6, z),
}


@pytest.mark.slow
@pytest.mark.parametrize("pattern", MISSING_VALUE_PATTERNS)
def test_match_score_stays_high_with_missing_values(public_data_directory, tmp_path, pattern):
    assert (
        compare_with_transformed_heights(public_data_directory, tmp_path, MISSING_VALUE_PATTERNS[pattern]).score > 0.85
    )


def test_clean_examples_get_no_correction_and_no_caveat():
    """Row 80."""
    for name, expected in {"scans-44": [0.9228], "scans-252": [1, 0.008, 0.012, 0.0127, 0.008, 0.8122]}.items():
        study = ex.load_study(name)
        assert not any(land.corrections for land in require_scan_set(study).lands)
        np.testing.assert_allclose(ex.bullet_scores(study).score, expected, atol=5e-5)
        for pair in ex.bullet_scores(study)["name"]:
            assert ex.bullet_words(ex.explain_bullets(study, pair))["caveats"] == []


def test_coarse_and_non_land_scans_are_rejected(public_data_directory):
    with pytest.raises(ex.InputError, match="Br1_B1_L1.x3p is too coarse for the features: its points are 7.81 µm"):
        ex.load_study(public_data_directory / "scans" / "hamby44_small")
    directory = public_data_directory / "scans" / "odd"
    assert len(ex.signature(ex.read_scan(directory / "x3ptools_sample-land.x3p")).values) > 600
    for name in ("csafe-logo", "pyramid", "testing"):
        with pytest.raises(ex.InputError, match=name):
            ex.signature(ex.read_scan(directory / f"x3ptools_{name}.x3p"))
