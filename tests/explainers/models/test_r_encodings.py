"""What R's files do not store: factor levels, date types and the scale of the response. Scores are R's own."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import explainers as ex
from explainers.models.families.r.column_types import infer_encoding
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import EXPLAIN_FUNCTIONS, FIXTURE_ROOT, ORACLE_ROOT, assert_additive

DIRECTORY = FIXTURE_ROOT / "r_encodings"
ORACLE_DIRECTORY = ORACLE_ROOT / "awkward_models"
TABLE = pd.read_csv(DIRECTORY / "table.csv")
SCORES = pd.read_csv(DIRECTORY / "scores.csv.xz")
INTERFACES = ["python", "files"]


def open_study(model_path, table_path, interface, target="y"):
    if interface == "files":
        return open_source(str(table_path), str(model_path), TableOptions(target=target)).get_study()
    return ex.Study(ex.load_model(model_path), pd.read_csv(table_path), target=target)


def make_study(name, table=TABLE, **options):
    return ex.Study(ex.load_model(DIRECTORY / f"{name}.rds"), table, **options)


def assert_scores(study, expected):
    assert study.scorable_mask.all()
    np.testing.assert_allclose(study.scores[:, 0], expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", ["ranger013_numeric_factor", "ranger_date"])
def test_oracle_scores_match_r(name, interface):
    """Rows 62 and 65."""
    study = open_study(ORACLE_DIRECTORY / f"{name}.rds", ORACLE_DIRECTORY / f"{name}.csv", interface)
    assert_scores(study, pd.read_csv(ORACLE_DIRECTORY / f"{name}_own.csv").p)
    for explain in EXPLAIN_FUNCTIONS:
        assert_additive(explain(study, study.ids[:3]))


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", SCORES.columns.drop(["forest_local", "ranger_empty_and_missing"]))
def test_scores_match_r(name, interface):
    """Rows 62 and 65: factors of numbers, Date and POSIXct columns, and the level ""."""
    assert_scores(open_study(DIRECTORY / f"{name}.rds", DIRECTORY / "table.csv", interface), SCORES[name])


def test_missing_value_is_not_read_as_empty_level_if_forest_distinguishes_them():
    assert make_study("ranger_empty_and_missing").scorable_mask.tolist() == TABLE.grade.notna().tolist()
    assert_scores(make_study("ranger_empty_and_missing", TABLE.fillna({"grade": ""})), SCORES.ranger_empty_and_missing)


def test_unrevealed_factor_levels_are_requested():
    """Row 62: a few rows cannot show the order of the levels, which is not ascending here."""
    with pytest.raises(ex.InputError, match="did not store the levels of 'cylinders', 'manual'.*training table"):
        make_study("old_ranger_factors", TABLE[:15])
    orders = {"cylinders": [8, 4, 12, 6], "manual": [0, 1]}
    listed = TABLE[:15].astype({name: pd.CategoricalDtype(levels, ordered=True) for name, levels in orders.items()})
    assert_scores(make_study("old_ranger_factors", listed), SCORES.old_ranger_factors[:15])


def test_listed_levels_are_checked_against_thresholds():
    table = TABLE[TABLE.cylinders != 6].astype({"cylinders": pd.CategoricalDtype([8, 4, 12], ordered=True)})
    with pytest.raises(ex.InputError, match="did not store the levels of 'cylinders'"):
        make_study("old_ranger_factors", table)


@pytest.mark.parametrize("row_count", [3, 8, 20, 50])
def test_numeric_columns_of_old_ranger_are_not_read_as_factors(row_count):
    study = make_study("old_ranger_numbers", TABLE[:row_count])
    assert [feature.levels for feature in study.schema] == [None] * 3
    assert_scores(study, SCORES.old_ranger_numbers[:row_count])


@pytest.mark.parametrize(
    ("values", "thresholds", "expected"),
    [
        ([4, 6, 8], [1.5, 2, 2.5], "codes"),
        ([4, 8], [1.5, 2, 2.5], "codes"),
        ([0, 1], [1.5], "codes"),
        ([0, 1, 2, 3], [1.5, 2.5, 3.5], "codes"),
        ([0, 1, 2, 3], [0.5, 1.5, 2.5], "numbers"),
        ([4, 6, 8], [5, 7], "numbers"),
        ([2, 5], [1.5, 2.5, 3.5, 4.5, 5.5], "numbers"),
        ([0, 1, 2, 3], [1.5, 2.5], "ambiguous"),
    ],
)
def test_encoding_is_inferred_from_thresholds(values, thresholds, expected):
    assert infer_encoding(np.array(values, float), np.array(thresholds, float), are_midpoints=True) == expected


def test_datetime_columns_and_unseen_dates_are_scored():
    """Row 65: the cases have dates that the reference lacks."""
    table = TABLE.assign(sold=pd.to_datetime(TABLE.sold), logged=pd.to_datetime(TABLE.logged, utc=True))
    study = make_study("forest_dates", table[:50], cases=table[50:])
    assert_scores(study, SCORES.forest_dates[50:])
    assert not any("UTC" in note for note in study.metadata.notes)


def test_local_times_without_offset_are_rejected_or_noted():
    with pytest.raises(ex.InputError, match=r"'local' are in a time zone near UTC\+[12]"):
        make_study("forest_local")
    assert any("read as UTC" in note for note in make_study("forest_dates").metadata.notes)


def test_dates_in_numeric_column_are_rejected():
    with pytest.raises(ex.InputError, match="'area' holds dates, but the model splits it near"):
        make_study("forest_log", TABLE.assign(area=pd.to_datetime(TABLE.sold)))


@pytest.mark.parametrize("interface", INTERFACES)
def test_log_response_names_target_and_scales_performance(interface):
    """Row 64."""
    table_path = ORACLE_DIRECTORY / "ranger_log_response.csv"
    study = open_study(ORACLE_DIRECTORY / "ranger_log_response.rds", table_path, interface, target="price")
    expected = r2_score(
        np.log(pd.read_csv(table_path).price), pd.read_csv(ORACLE_DIRECTORY / "ranger_log_response_own.csv").p
    )
    assert ex.performance(study).summary()["R²"] == pytest.approx(expected)
    assert "for log(price)." in str(ex.plain_words(study, study.ids[0]))


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("forest_log", "log(price)", np.log(TABLE.price)),
        ("forest_log_xy", "log(price)", np.log(TABLE.price)),
        ("ranger_ratio", "log10((price / area) + 1)", np.log10(TABLE.price / TABLE.area + 1)),
        ("ranger_string", "price ^ 0.5", np.sqrt(TABLE.price)),
        ("forest_rank", "rank(price)", np.full(len(TABLE), np.nan)),
    ],
)
def test_labels_are_transformed_as_in_formula(name, target, expected):
    study = make_study(name, target="price")
    assert study.metadata.target == target
    np.testing.assert_allclose(study.target_codes, expected)
    np.testing.assert_allclose(study.truth_codes, expected)
    np.testing.assert_allclose(study.with_cases(TABLE[:1], truth="price").truth_codes, expected[:1])


@pytest.mark.parametrize("column", ["log_price", "price"])
def test_transformed_labels_are_not_transformed_again(column):
    study = make_study("forest_log", TABLE.assign(**{column: np.log(TABLE.price)}), target=column)
    np.testing.assert_allclose(study.truth_codes, np.log(TABLE.price))


def test_models_on_different_scales_are_compared_by_rank():
    comparison = ex.compare_models(make_study("forest_log"), make_study("ranger_string"))
    assert comparison.scores.gap.abs().max() < 1
    assert any("different scales" in note for note in comparison.notes)


def test_unrecorded_formula_is_diagnosed_from_labels():
    notes = make_study("ranger_formula_variable", target="price").metadata.notes
    assert any("probably trained on log" in note for note in notes)


def test_unsupported_r_model_is_named_by_class():
    """Row 102: the file holds functions, with object types that rdata does not parse."""
    with pytest.raises(ex.InputError, match="class 'glm'. Limewood reads only randomForest and ranger"):
        ex.load_model(ORACLE_DIRECTORY / "glm.rds")
