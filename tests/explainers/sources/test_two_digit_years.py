"""Row 66: two-digit years whose century is ambiguous."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from explainers import InputError, Study, load_study
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import run_limewood

BIRTH_DATES = pd.Series(pd.date_range("1940-01-13", "2004-12-28", periods=200).normalize())
TABLE = pd.DataFrame(
    {"born": BIRTH_DATES.dt.strftime("%m/%d/%y"), "x": np.arange(200) % 7 + 0.5, "age": 2025.5 - BIRTH_DATES.dt.year}
)
STORED_MANIFEST = 'format = 1\ndates = true\n[data]\nreference = "people.csv"\n[columns]\nage = {role = "target"}\n'
CAUSE = "century of its two-digit years is ambiguous: 01/13/40 may be in 1940 or 2040"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("people.csv", index=False)


def get_birth_dates(study, rows):
    return study.schema["born"].decode(rows[:, study.schema.get_index("born")]).tolist()


def test_python_error_names_cause_and_parameter():
    with pytest.raises(InputError, match=f"born cannot be a feature. The {CAUSE}. Set `max_year`"):
        Study(None, TABLE, target="age")


def test_error_states_year_range_of_suggested_max_year():
    """Row 66: the current year as `max_year` would misread dates that are over 99 years old."""
    year = pd.Timestamp.now().year
    with pytest.raises(InputError, match=f"{year} gives {year - 99} to {year}, and older dates need a lower value"):
        Study(None, TABLE, target="age")


def test_command_line_error_names_cause_and_option():
    assert (
        f"{CAUSE}. Set --max-year"
        in run_limewood("explain", "people.csv", "--target", "age", expect_failure=True).stderr
    )


def test_max_year_applies_to_reference_cases_and_conditions():
    study = Study(None, TABLE.assign(hired=TABLE.born), target="age", features=["born", "x"], max_year=2025)
    assert get_birth_dates(study, study.reference_rows) == BIRTH_DATES.tolist()
    assert len(study.where("hired < 1960-01-01").ids) == (BIRTH_DATES < "1960-01-01").sum()
    other = study.with_cases(pd.DataFrame({"born": ["10/30/59", "10/30/25", "10/30/26"], "x": 1.5}))
    assert [date.year for date in get_birth_dates(other, other.case_rows)] == [1959, 2025, 1926]
    with pytest.raises(InputError, match="century of '10/30/59' is ambiguous"):
        study.where("born < 10/30/59")


def test_saved_study_keeps_max_year():
    source = open_source("people.csv", options=TableOptions(target="age", cases="people.csv", max_year=2025))
    zipfile.ZipFile(io.BytesIO(source.make_archive())).extractall("saved")
    for study in (source.get_study(), load_study("saved/study")):
        assert get_birth_dates(study, study.case_rows) == BIRTH_DATES.tolist()
        assert not [note for note in study.metadata.notes if "century" in note]
    assert "--max-year" in source.get_study().metadata.cli_arguments


def test_ambiguous_year_in_cases_only_is_refused():
    TABLE[BIRTH_DATES > "1970-01-01"].to_csv("young.csv", index=False)
    assert "born" in open_source("young.csv", options=TableOptions(target="age")).get_study().features
    with pytest.raises(InputError, match=CAUSE):
        open_source("young.csv", options=TableOptions(target="age", cases="people.csv")).get_study()


def test_released_manifest_opens_unchanged_with_note(tmp_path):
    (tmp_path / "study.toml").write_text(STORED_MANIFEST)
    study = load_study(tmp_path)
    assert study.features == ["born", "x"]
    years = [date.year for date in get_birth_dates(study, np.vstack([study.reference_rows, study.case_rows]))]
    assert (min(years), max(years)) == (1969, 2068)
    assert (
        f"Read the years of born as 1969 to 2068. The {CAUSE}. Set `max_year` in study.toml" in study.metadata.notes[0]
    )


@pytest.mark.parametrize("max_year", [25, 2025.5, "2025"])
def test_invalid_max_year_is_refused(max_year):
    with pytest.raises(InputError, match=f"max_year`? must be .*got .*{max_year}"):
        Study(None, TABLE, target="age", max_year=max_year)
