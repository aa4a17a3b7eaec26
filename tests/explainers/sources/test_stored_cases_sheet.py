"""Row 97: the sheet of the cases when one workbook is both the table and the cases."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from explainers import load_study
from explainers.sources.source import TableOptions, open_source

OPTIONS = TableOptions(target="y", cases="book.xlsx")


@pytest.fixture(autouse=True)
def write_workbook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(55, 3)), columns=["a", "b", "y"])
    with pd.ExcelWriter("book.xlsx") as writer:
        table[:40].to_excel(writer, sheet_name="Train", index=False)
        table[40:].to_excel(writer, sheet_name="Test", index=False)


@pytest.mark.parametrize(("sheet_key", "case_count"), [("", 40), ('sheet = "Train"', 40), ('sheet = "Test"', 15)])
def test_released_manifest_keeps_its_cases(tmp_path, sheet_key, case_count):
    (tmp_path / "study.toml").write_text(
        f'format = 1\n[data]\nreference = "book.xlsx"\ncases = "book.xlsx"\n{sheet_key}\n'
        '[columns]\ny = {role = "target"}\n'
    )
    assert len(load_study(tmp_path).ids) == case_count
    zipfile.ZipFile(io.BytesIO(open_source("study.toml").make_archive())).extractall("saved")
    assert len(load_study("saved/study").ids) == case_count


def test_saved_study_keeps_selected_cases_sheet():
    source = open_source("book.xlsx", options=OPTIONS)
    zipfile.ZipFile(io.BytesIO(source.make_archive())).extractall("saved")
    for study in (source.get_study(), load_study("saved/study")):
        assert (len(study.reference), len(study.ids)) == (40, 15)


def test_python_note_names_cases_sheet_parameter():
    notes = load_study("book.xlsx", target="y", cases="book.xlsx").metadata.notes
    assert "Set `cases_sheet`" in next(note for note in notes if "sheet 'Test'" in note)
