"""Scans on the command line and in reports."""

import hashlib
import shlex
import shutil
import zipfile

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import explainers as ex
import limewood as lw
from explainers.cases.search import get_default_case
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import run_limewood


@pytest.mark.slow
def test_features_command_output_reproduces_scores(scan_directory, hamby, tmp_path):
    run_limewood("features", scan_directory, "--out", tmp_path / "pairs.csv")
    table = pd.read_csv(tmp_path / "pairs.csv")
    assert {"set", "bullet1", "bullet2", "land1", "land2", *hamby.features, "lag", "cmps"} <= set(table)
    from_table = ex.bullet_scores(ex.load_study(tmp_path / "pairs.csv", "rtrees"))
    pd.testing.assert_frame_equal(from_table, ex.bullet_scores(ex.load_study(scan_directory)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "truth",
    [
        "bullet,barrel,first_land\nKnown,1,1\nQuestioned,1,3\nOther,2,1",
        "bullet,barrel\nKnown,1\nQuestioned,1\nOther,2",
        "bullet,barrel\nKnown,1\nQuestioned,1",
    ],
    ids=["lands", "barrels", "one barrel"],
)
def test_features_command_output_preserves_truth(scan_directory, hamby, tmp_path, truth):
    directory = shutil.copytree(scan_directory, tmp_path / "case")
    (directory / "truth.csv").write_text(truth)
    run_limewood("features", directory, "--out", table := tmp_path / "pairs.csv")
    scores = ex.bullet_scores(ex.load_study(table, "rtrees"))
    assert scores.set_index("name").truth["case/Known/Questioned"] == "match"
    pd.testing.assert_frame_equal(scores, ex.bullet_scores(ex.load_study(directory)))
    with pytest.raises(ex.InputError, match="truth about bullets"):
        open_source(str(table), "rtrees", TableOptions(target="same_barrel")).get_study()
    if "first_land" in truth:
        assert (
            "same_barrel" not in open_source(str(table), None, TableOptions(target="samesource")).get_study().features
        )


@pytest.mark.slow
def test_report_lists_hashes_and_adjustments_and_is_reproducible(scan_study, scan_directory, tmp_path):
    study = ex.adjust_scans(scan_study, {"Known/Land 1.x3p": {"crosscut": 120}, "Known/Land 2.x3p": {"damaged": True}})
    page = BeautifulSoup(lw.bullet_report(ex.explain_bullets(study, "Known/Questioned")), "html.parser")
    text = page.main.get_text()
    for path in [*scan_directory.glob("Known/*"), *scan_directory.glob("Questioned/*")]:
        assert hashlib.sha256(path.read_bytes()).hexdigest() in text
    for expected_text in (
        "By hand: crosscut at 120 µm.",
        "marked as damaged",
        "makes no call",
        "not validated for casework",
    ):
        assert expected_text in text
    zipfile.ZipFile(ex.save_scans(study, tmp_path / "saved.zip")).extractall(tmp_path)
    run_limewood(*shlex.split(page.find(attrs={"data-fact": "Command"}).text)[1:], cwd=tmp_path)
    assert BeautifulSoup((tmp_path / "report.html").read_text(), "html.parser").main.get_text() == text


def test_default_case_belongs_to_scored_bullet_pair(scan_directory, tmp_path):
    directory = shutil.copytree(scan_directory, tmp_path / "case")
    (directory / "Copy").mkdir()
    shutil.copy(directory / "Other" / "Land 1.x3p", directory / "Copy")
    shutil.rmtree(directory / "Questioned")
    study = ex.load_study(directory, "simulated")
    assert study.cases.bullet1[get_default_case(study)] == "Known"
