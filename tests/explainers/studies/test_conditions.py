"""Conditions select the same cases as pandas, and are never executed."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.studies.query.evaluator import uses_truth
from explainers.studies.query.parser import Predicate as Comparison
from explainers.studies.query.parser import parse_query, quote_if_needed
from tests.support.helpers import make_mixed_dataset


@pytest.fixture(scope="module")
def study():
    features, target = make_mixed_dataset(600)
    features["hours per-week"] = np.float32(np.arange(600) % 7 / 10)
    features["grade"] = pd.Categorical.from_codes(np.arange(600) % 3, ["low", "mid", "high"], ordered=True)
    cases = features[400:].assign(
        seen=pd.date_range("2024-01-01", periods=200, freq="7h"),
        band=np.resize(["<=50K", "o'clock", 'a "b"', "and"], 200),
    )
    label = pd.Series(np.where(target + np.random.default_rng(1).normal(0, 2, 600) > 14, "yes", "no"), name="label")
    return ex.Study(None, features[:400], cases.assign(label=label), target=label[:400], truth="label")


CONDITIONS = {
    "size > 10": lambda c: c["size"] > 10,
    "SIZE<=9.5": lambda c: c["size"] <= 9.5,
    "size != 10": lambda c: c["size"].notna(),
    "not size > 10": lambda c: ~(c["size"] > 10),
    "size is missing": lambda c: c["size"].isna(),
    "size is not missing & count == 3": lambda c: c["size"].notna() & (c["count"] == 3),
    "5 < count ≤ 9": lambda c: c["count"].between(6, 9),
    "colour = Red or colour = 'blue' and sealed = true": lambda c: (
        (c.colour == "red") | (c.colour == "blue") & c.sealed
    ),
    "(colour = red or colour = blue) and sealed = true": lambda c: c.colour.isin(["red", "blue"]) & c.sealed,
    "colour not in [red, “grey”]": lambda c: ~c.colour.isin(["red", "grey"]),
    "hours per-week > 0.3": lambda c: c["hours per-week"] > np.float32(0.3),
    "`hours per-week` = 0.3": lambda c: c["hours per-week"] == np.float32(0.3),
    "seen <= 2024-01-03": lambda c: c.seen < "2024-01-04",
    "9 < count": lambda c: c["count"] > 9,
    "grade >= mid": lambda c: c.grade >= "mid",
    "seen < 2024-02-01": lambda c: c.seen < "2024-02-01",
    """band in ("<=50K", o'clock)""": lambda c: c.band.isin(["<=50K", "o'clock"]),
    "case in (400, 599)": lambda c: c.index.isin([400, 599]),
    "truth = yes": lambda c: c.label == "yes",
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_condition_matches_pandas_filter(study, condition):
    pd.testing.assert_frame_equal(study.where(condition).cases, study.cases[CONDITIONS[condition](study.cases)])


def test_conditions_on_derived_columns(study):
    counts = ex.performance(study).confusion().to_numpy()
    for outcome, expected in {
        "false positive": counts[0, 1],
        "False Negative": counts[1, 0],
        "wrong": counts[0, 1] + counts[1, 0],
        "right": counts.trace(),
    }.items():
        assert len(study.where(f"outcome = {outcome}").cases) == expected > 0
    assert len(study.where("call = yes").cases) == counts[:, 1].sum()
    assert study.where("score > 0.7").scores[:, 1].min() > 0.7
    truth_flags = [
        uses_truth(study, condition) for condition in ("not (error = 1)", "Label = no", "score > 0", "size > 1")
    ]
    assert truth_flags == [True, True, False, False]


def test_table_column_takes_precedence_over_derived_column(toy):
    study = toy.with_cases(toy.cases.assign(score=-toy.scores[:, 0]))
    assert study.where("score > 1").scores.max() < -1 < 1 < study.where("model.score > 1").scores.min()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("sise > 1", "Did you mean 'size'"),
        ("colour = rad", "Did you mean 'red'"),
        ("colour > red", "has no order"),
        ("size > big", "holds numbers"),
        ("size > nan", "holds numbers"),
        ("seen > 03/04/2024", "Write it like 2024-03-31"),
        ("size >", "needs a value at its end"),
        ("band = <=50K", "goes in quotes"),
        ("colour = 'red", "quote left open"),
        ("(size > 1", "closing bracket"),
        ("", "a column's name"),
        ("size > 1000", "No case passes"),
        ("(" * 5000 + "size > 1", "nested 30 deep"),
        ("size > 1" + " " * 100_000, "characters at most"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_condition_error_names_cause(study, condition, message):
    with pytest.raises(ex.InputError, match=message):
        study.where(condition)


@pytest.mark.parametrize(
    "code", ["__import__('pathlib').Path('{}').touch()", "size > open('{}', 'w')", "@open('{}','w')"]
)
def test_condition_is_never_executed(study, tmp_path, code):
    with pytest.raises(ex.InputError):
        study.where(code.format(tmp_path / "ran"))
    assert not (tmp_path / "ran").exists()


def test_quoted_text_round_trips_and_random_text_parses_or_raises():
    rng = np.random.default_rng(0)
    tokens = [*"ab1 .\"'`“”()[],<>=!&|\\\n", "and", "not", "in", "is"]
    for _ in range(2000):
        text = "".join(rng.choice(tokens, rng.integers(6)))
        assert parse_query(f"{quote_if_needed(text)} = {quote_if_needed(text)}") == Comparison(text, "in", (text,))
        try:
            assert parse_query(text)
        except ex.InputError as error:
            assert "condition" in str(error)


def test_cohort_results_equal_those_of_study_with_same_cases(study):
    assert study.scores.any()  # The cohort inherits the computed scores.
    cohort = study.where("count > 8").where("colour != red")
    expected_study = study.with_cases(study.cases[(study.cases["count"] > 8) & (study.cases.colour != "red")], "label")
    assert ex.performance(cohort).summary() == ex.performance(expected_study).summary()
    for explain in (ex.explain_lime, ex.explain_shap, ex.explain_floor):
        pd.testing.assert_frame_equal(explain(cohort).to_frame(), explain(expected_study).to_frame())
    pd.testing.assert_series_equal(ex.importance(cohort, "permutation"), ex.importance(expected_study, "permutation"))
    pd.testing.assert_frame_equal(ex.fairness(cohort, "sealed").rates, ex.fairness(expected_study, "sealed").rates)
    assert study.where(cohort.metadata.cohort_condition).ids.equals(cohort.ids)


def test_unscorable_cases_remain_unscorable_in_cohort(bullets):
    cohort = bullets.where("set = Set B and bullet2 = Questioned")
    damaged = cohort.ids[cohort.cases.ccf.isna()]
    assert cohort.ids[list(cohort.errors_by_row)].sort_values().equals(damaged.sort_values())
    assert len(cohort.select().ids) == len(cohort.ids) - len(damaged) > 0
