"""Reason codes: the largest weights of each case as sentences."""

import io

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from tests.support.helpers import EXPLAIN_FUNCTIONS, make_mixed_dataset


@pytest.fixture(scope="module")
def study():
    x, y = make_mixed_dataset()
    return ex.Study(None, x[:300], x[300:], target=np.where(y[:300] > 14, "big", "small"), positive="big")


@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
def test_reasons_describe_largest_weights(study, explain):
    result = explain(study)
    top = result.top(5)
    assert top.index.equals(study.cases.index)
    assert "reason_5" not in top
    for case, case_rows in result.to_frame().query("weight != 0").groupby("case"):
        row = top.loc[int(case)]
        assert row.score == pytest.approx(result.final_score[int(case)])
        for rank, attribution in enumerate(case_rows.itertuples(), 1):
            assert (row[f"feature_{rank}"], row[f"weight_{rank}"]) == (attribution.feature, attribution.weight)
            assert attribution.feature in row[f"reason_{rank}"]
            assert row[f"reason_{rank}"].endswith("towards “big”" if attribution.weight > 0 else "away from “big”")
        assert row.filter(like="reason_").count() == len(case_rows)


def test_reasons_name_values_groups_and_regression_target(study, toy):
    missing_size = study.where("size is missing")
    grouped = ex.explain_shap(missing_size, groups={"look": ["colour", "sealed", "count"]}).top(2)
    assert {reason.partition(",")[0] for reason in [*grouped.reason_1, *grouped.reason_2]} == {
        "look",
        "size is missing",
    }
    assert ex.explain_floor(toy).top(1).reason_1.str.fullmatch(r".+ is -?[\d.]+, which pushes y (up|down)").all()


def test_reasons_are_streamed_in_chunks(study, monkeypatch, tmp_path):
    monkeypatch.setattr("explainers.methods.batch.CHUNK_CELL_COUNT", 1)
    monkeypatch.setattr("explainers.methods.batch.MIN_CHUNK_ROW_COUNT", 7)
    ex.write_explanations(study, tmp_path / "reasons.parquet", ["lime"], top=4)
    written = pd.read_parquet(tmp_path / "reasons.parquet")
    pd.testing.assert_frame_equal(written, ex.explain_lime(study).to_reason_frame(4), check_dtype=False)
    ex.write_explanations(study, out := io.BytesIO(), top=2)
    assert pd.read_csv(io.BytesIO(out.getvalue())).method.tolist() == ["shap"] * 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "integer of at least 1, not 0"),
        ({"methods": ["shap"], "settings": ex.LimeSettings()}, "applies to lime, not to shap"),
    ],
)
def test_inapplicable_option_is_rejected(study, options, message):
    with pytest.raises(ex.InputError, match=message):
        ex.write_explanations(study, io.BytesIO(), **options)
