"""ranger's forests, compared with R's scores. The first 120 rows of each table are the training rows."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import EXPLAIN_FUNCTIONS, FIXTURE_ROOT, assert_additive

FIXTURE_DIRECTORY = FIXTURE_ROOT / "ranger"
SCORES = pd.read_csv(FIXTURE_DIRECTORY / "scores.csv.xz")
FEATURES = ["size", "sealed", "alloy", "wear", "maker", "bore"]
MODES = ["ignore", "order", "partition"]
WITH_BAG = [f"{kind}_{mode}" for kind in ("votes", "shares", "amount") for mode in MODES]
WITH_BAG += ["shares_codes", "caret_formula", "gappy_ignore"]
WITHOUT_BAG = ["votes_codes", "votes_logical", "shares_extra", "amount_stats", "caret_xy"]


def make_study(name, cases=None, reference=slice(120)):
    table = ex.read_table(FIXTURE_DIRECTORY / ("gappy.csv" if "gappy" in name else "table.csv"))
    return ex.Study(
        ex.load_model(FIXTURE_DIRECTORY / f"{name}.rds"), table[reference], table if cases is None else cases
    )


def assert_scores(study, name):
    assert study.scorable_mask.all()
    expected_columns = [f"{name}:{label}" for label in study.classes or [""]]
    assert sorted(expected_columns) == sorted(SCORES.filter(regex=f"^{name}:"))
    np.testing.assert_allclose(study.scores, SCORES[expected_columns], rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", WITH_BAG + WITHOUT_BAG)
def test_scores_match_r(name):
    study = make_study(name)
    assert study.features == FEATURES
    assert_scores(study, name)
    assert (study.model.bag.in_bag_mask is not None) == (name in WITH_BAG)
    for explain in EXPLAIN_FUNCTIONS:
        assert_additive(explain(study))


@pytest.mark.parametrize("mode", MODES)
def test_out_of_bag_contributions_sum_to_r_predictions(mode):
    result = ex.explain_floor(make_study(f"amount_{mode}"), reference=True)
    np.testing.assert_allclose(result.prediction, SCORES[f"amount_{mode}_oob:"].dropna())


@pytest.mark.parametrize("name", ["votes_order", "shares_order", "amount_order"])
def test_reordered_reference_is_not_used_as_training_table(name):
    study = make_study(name, reference=slice(119, None, -1))
    assert "not the model's training table" in study.model.bag.unavailable_reason
    assert_scores(study, name)


def test_stored_node_counts_make_shap_independent_of_reference():
    small, large = (ex.explain_shap(make_study("amount_stats", reference=slice(row_count))) for row_count in (40, 160))
    np.testing.assert_array_equal(small.weights, large.weights)


@pytest.mark.parametrize("mode", MODES)
def test_unseen_level_is_routed_as_in_r(mode):
    novel = ex.read_table(FIXTURE_DIRECTORY / "novel.csv")
    assert_scores(ex.Study(ex.load_model(FIXTURE_DIRECTORY / f"amount_{mode}.rds"), novel), f"amount_{mode}_novel")


def test_caret_rejects_unseen_level():
    with pytest.raises(ex.InputError, match="never saw 'steel'"):
        ex.Study(ex.load_model(FIXTURE_DIRECTORY / "caret_formula.rds"), ex.read_table(FIXTURE_DIRECTORY / "novel.csv"))


def test_missing_values_in_reordered_factor_match_r():
    assert_scores(make_study("gappy_order"), "gappy_order")


def test_forest_trained_without_missing_values_rejects_them():
    incomplete = ex.read_table(FIXTURE_DIRECTORY / "gappy.csv")
    study = make_study("amount_ignore", incomplete)
    assert study.scorable_mask.tolist() == incomplete.notna().all(axis=1).tolist()


@pytest.mark.parametrize(
    ("name", "target"), [("votes_order", "fit"), ("votes_logical", "passed"), ("shares_codes", "code")]
)
def test_study_from_files_matches_labels_to_classes(name, target):
    study = open_source(
        str(FIXTURE_DIRECTORY / "table.csv"), str(FIXTURE_DIRECTORY / f"{name}.rds"), TableOptions(target=target)
    ).get_study()
    assert ex.performance(study).summary()["accuracy"] > 0.75


def test_unstored_levels_must_be_declared():
    model = ex.load_model(FIXTURE_DIRECTORY / "levels_lost.rds")
    table = pd.read_csv(FIXTURE_DIRECTORY / "table.csv")
    with pytest.raises(ex.InputError, match="did not store the levels of 'alloy'"):
        ex.Study(model, table)
    orders = ex.load_model(FIXTURE_DIRECTORY / "amount_ignore.rds").levels
    table = table.astype({"bore": str})
    listed = table.astype({name: pd.CategoricalDtype(levels, ordered=True) for name, levels in orders.items()})
    assert_scores(ex.Study(model, listed), "amount_ignore")


@pytest.mark.parametrize(("name", "cause"), [("survival", "survival forest"), ("no_forest", "write.forest = TRUE")])
def test_unsupported_forest_error_names_cause(name, cause):
    with pytest.raises(ex.InputError, match=cause):
        ex.load_model(FIXTURE_DIRECTORY / f"{name}.rds")
