"""`suspect_features` detects other units and other feature extractors, without false positives."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import run_limewood


@pytest.fixture
def pairs(public_data_directory):
    """Land pairs with the features from both of bulletxtrctr's extraction functions."""
    path = public_data_directory / "oracles" / "scans" / "pairs.csv"
    if not path.exists():
        pytest.skip("LIMEWOOD_TEST_DATA holds no oracles/scans/pairs.csv")
    return pd.read_csv(path)


def find_rtrees_suspects(table, directory):
    table.to_csv(directory / "lab.csv", index=False)
    return ex.suspect_features(open_source(str(directory / "lab.csv"), "rtrees").get_study())


@pytest.mark.parametrize(("factor", "is_detected"), [(1, False), (1.3, False), (1 / 2.54, True), (2.54, True)])
def test_unit_change_is_detected_when_ranges_overlap(factor, is_detected):
    rows = pd.DataFrame({"length": np.random.default_rng(0).lognormal(0, 0.45, 3000)})
    study = ex.Study(lambda table: table.length, rows[:2000], rows[2000:] * factor)
    assert ("another unit" in ex.suspect_features(study).get("length", "")) == is_detected


@pytest.mark.parametrize("name", ["bullets", "toy", "iris"])
def test_builtin_studies_have_no_suspect_features(request, name):
    assert ex.suspect_features(request.getfixturevalue(name)) == {}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("penguins.csv", "species"),
        ("penguins_raw.csv", "Species"),
        ("bank.csv", "y"),
        ("adult.data", "last"),
        ("glass.data", "last"),
        ("glass_with_header.data", "Type"),
    ],
)
@pytest.mark.slow
def test_public_tables_have_no_suspect_features(public_data_directory, name, target):
    options = TableOptions(target, header=target != "last")
    study = open_source(str(public_data_directory / "tables" / name), options=options).get_study()
    assert ex.suspect_features(study) == {}


@pytest.mark.parametrize("row_count", [1, 5, 127])
def test_warning_names_current_bulletxtrctr(hamby, pairs, tmp_path, row_count):
    warnings = find_rtrees_suspects(pairs[hamby.features][:row_count], tmp_path)
    assert set(warnings) == {"D", "sd_D"}
    assert "today's bulletxtrctr" in warnings["D"]


def test_cli_warning_names_current_bulletxtrctr(hamby, pairs, tmp_path):
    pairs[hamby.features][:3].to_csv(tmp_path / "lab.csv", index=False)
    assert "today's bulletxtrctr" in run_limewood("explain", tmp_path / "lab.csv", "--model", "rtrees").stderr


def test_warning_names_legacy_extractor(hamby, pairs, tmp_path):
    legacy = pairs[[f"legacy_{name}" for name in hamby.features]].set_axis(hamby.features, axis=1)
    warnings = find_rtrees_suspects(legacy[:5], tmp_path)
    assert list(warnings) == ["rough_cor"]
    assert "extract_features_all_legacy" in warnings["rough_cor"]


def test_other_tables_are_not_attributed_to_bulletxtrctr(hamby, tmp_path):
    valid_table = hamby.reference[hamby.features].sample(200, random_state=0)
    assert find_rtrees_suspects(valid_table, tmp_path) == {}
    in_microns = find_rtrees_suspects(valid_table.assign(D=valid_table.D * 640, sd_D=valid_table.sd_D * 640), tmp_path)
    assert set(in_microns) == {"D", "sd_D"}
    assert "bulletxtrctr" not in in_microns["D"]
    self_comparisons = hamby.cases[hamby.features][np.isclose(hamby.cases.ccf, 1)][:3]
    assert find_rtrees_suspects(self_comparisons, tmp_path) == {}
