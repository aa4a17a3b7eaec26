"""Date, id and text columns of a model that Limewood trains."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.core.dates import DateEncoder
from explainers.sources.source import TableOptions, open_source
from limewood import figures

DAYS = pd.Series(pd.date_range("2023-11-20", periods=60))


def make_table(dates):
    return pd.DataFrame({"day": dates, "x": np.arange(60) % 7 + 0.5, "y": np.where(DAYS > "2023-12-24", "a", "b")})


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %B %Y",
        "%d-%b-%y",
        "%b %d, %Y",
        "%Y-%m-%dT00:00Z",
    ],
)
def test_common_date_formats_are_parsed(date_format):
    texts = DAYS.dt.strftime(date_format)
    encoder = DateEncoder.from_column(texts)
    assert encoder.decode(encoder.encode(texts)).tolist() == DAYS.tolist()


def test_times_and_time_zones_are_parsed():
    texts = pd.Series(["3/31/2024 12:05 AM", "3/1/2024 1:05:09 pm", "2024-03-31T10:00:00.5+02:00", None])
    encoder = DateEncoder.from_column(texts)
    formatted = [encoder.format_value(value) for value in encoder.encode(texts)[:3]]
    assert formatted == ["2024-03-31 00:05:00", "2024-03-01 13:05:09", "2024-03-31 08:00:00"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024", "03/04/2024"] * 30, "Day and month are ambiguous"),
        (["13/02/2024", "02/13/2024"] * 30, "the day first"),
        (["2024-02-30", *DAYS[1:].astype(str)], "'2024-02-30' is not a valid date"),
    ],
)
def test_unparsable_dates_are_excluded_with_cause(texts, message, tmp_path):
    study = ex.Study(None, make_table(texts), target="y")
    assert study.features == ["x"]
    assert message in study.metadata.notes[0]
    make_table(texts).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(ex.InputError, match=message):
        open_source(str(path), options=TableOptions(target="y", keep=["day"])).get_study()


@pytest.mark.parametrize("dates", [DAYS, DAYS.dt.strftime("%d/%m/%Y"), DAYS.dt.date])
def test_date_feature_is_displayed_as_date(dates):
    study = ex.Study(None, make_table(dates), target="y")
    lime = ex.explain_lime(study, ["0"], ex.LimeSettings(bins=2))
    assert lime.conditions.day.iloc[0] == "day ≤ 2023-12-24"
    assert lime.to_frame().value[0] == "2023-11-20"
    assert figures.plot_distributions(study, ["day"]).layout.xaxis.ticktext[0].startswith("2023-1")
    assert ex.what_if(study, "0", {"day": "2024-01-15"}).predicted_classes[0] != study.predicted_classes[0]
    assert ex.smallest_flip(study, "0").changes["day"] > pd.Timestamp("2023-12-20")


def test_cases_use_day_month_order_of_reference(tmp_path):
    make_table(DAYS.dt.strftime("%d/%m/%Y")).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "c.csv").write_text("day,x\n01/12/2023,1\nsoon,1\n")
    study = open_source(str(tmp_path / "t.csv"), options=TableOptions("y", tmp_path / "c.csv")).get_study()
    assert study.schema["day"].format_value(study.case_rows[0, 0]) == "2023-12-01"
    assert list(study.errors_by_row) == [1]
    (tmp_path / "c.csv").write_text("day,x\n01/12/2023,1\n12/31/2023,2\n")
    with pytest.raises(ex.InputError, match="12/31/2023 has day and month in another order"):
        open_source(str(tmp_path / "t.csv"), options=TableOptions("y", tmp_path / "c.csv")).get_study()


def test_saved_study_keeps_date_features(tmp_path):
    make_table(DAYS).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "study.toml").write_text('format = 1\n[data]\nreference = "t.csv"\n[columns]\ny = {role = "target"}\n')
    assert ex.load_study(tmp_path).features == ["x"]
    source = open_source(str(tmp_path / "t.csv"), options=TableOptions(target="y"))
    zipfile.ZipFile(io.BytesIO(source.make_archive())).extractall(tmp_path / "saved")
    assert ex.load_study(tmp_path / "saved" / "study").features == source.get_study().features == ["day", "x"]


@pytest.mark.slow
def test_python_and_command_line_select_same_features(public_data_directory):
    path = public_data_directory / "tables" / "penguins_raw.csv"
    from_file = open_source(str(path), options=TableOptions(target="Species")).get_study()
    study = ex.Study(None, pd.read_csv(path), target="Species")
    assert study.features == from_file.features
    assert "Date Egg" in study.features and "Individual ID" not in study.features
    assert "Left out Comments. It is free text." in study.metadata.notes


def test_text_in_numeric_column_raises_and_explicit_features_are_retained():
    frame = make_table(DAYS).assign(name=[f"row {i}" for i in range(60)])
    assert ex.Study(None, frame, target="y", features=["name", "x"]).features == ["name", "x"]
    with pytest.raises(ex.InputError, match="'cost' should hold numbers, but has 'free'"):
        ex.Study(None, frame.assign(cost=["free", *map(str, np.arange(59) / 3)]), target="y")
