"""Statistics on cohorts, checked against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import contingency
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.metrics import r2_score

import explainers as ex
from explainers.inspection.association import compute_corrected_cramers_v
from explainers.inspection.fairness import assign_groups
from explainers.inspection.importance import compute_importance, rank_features
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.query.evaluator import format_case_condition
from explainers.studies.validation.suspect_features import suspect_features
from tests.support.helpers import fit_forest, make_numeric_dataset


@pytest.fixture(scope="module")
def regression():
    (features, target), (cases, truth) = make_numeric_dataset(), make_numeric_dataset(400, seed=1)
    model = fit_forest(features, target)
    return model, ex.Study(model, features, cases, target=target, truth=truth)


@pytest.fixture(scope="module")
def classification():
    (features, target), (cases, truth) = make_numeric_dataset(), make_numeric_dataset(200, seed=1)
    model = fit_forest(features, np.where(target > 0, "yes", "no"))
    return model, ex.Study(model, features, cases, truth=np.where(truth > 0, "yes", "no"), threshold=0.26)


@pytest.mark.parametrize("row_count", [30, 300, 5000])
@pytest.mark.parametrize(("level_count", "group_count"), [(None, 2), (None, 8), (3, 2), (25, 2), (200, 5)])
def test_proxy_strength_of_noise_is_zero(row_count, level_count, group_count):
    """Row 70: Cramér's V was 0.10 to 0.27 on 300 rows, and rose with the number of levels."""
    rng = np.random.default_rng(0)
    strengths = []
    for _ in range(10):
        values = rng.integers(level_count, size=row_count) if level_count else rng.normal(size=row_count)
        group_codes = rng.integers(group_count, size=row_count)
        strengths.append(compute_corrected_cramers_v(values.astype(float), level_count is None, group_codes))
    assert np.mean(strengths) < 0.02


@pytest.mark.parametrize("row_count", [60, 300, 20_000])
def test_real_proxy_is_distinguished_from_noise(row_count):
    """Row 70: the correction keeps a real proxy high, and vanishes as the rows grow."""
    cases, _ = make_numeric_dataset(row_count)
    cases["sex"] = np.where(cases.x0 + 0.2 * cases.x1 > 0, "f", "m")
    cases["mostly_top"] = np.where(cases.sex == "f", 9.0, np.minimum(cases.x2 + 5, 8))
    proxies = ex.fairness(ex.Study(None, cases[:60], cases, target=cases.x3[:60]), "sex").proxies
    assert proxies[["x0", "mostly_top"]].min() > 0.7
    assert proxies[["x2", "x3"]].max() < 0.02
    if row_count == 20_000:
        expected = contingency.association(pd.crosstab(pd.qcut(cases.x0, 10), cases.sex))
        assert proxies["x0"] == pytest.approx(expected, abs=0.002)


def test_hamby_rates_exclude_self_comparisons(hamby_corrected):
    """Row 73: the true positive rate is 7 of 11 in every table, where Cohorts and Fairness gave 40 of 44."""
    hamby = hamby_corrected
    gap = ex.compare_cohorts(hamby, "truth = match")
    assert gap.rates["true positive rate"].iloc[0] == ex.performance(hamby).summary()["recall"] == 7 / 11
    assert gap.rates.cases.tolist() == [11, 320]
    by_set = ex.fairness(hamby, "set").rates
    match_counts = by_set.cases * by_set["true rate"]
    assert (match_counts.sum(), match_counts @ by_set["true positive rate"]) == pytest.approx((11, 7))


def test_self_comparisons_do_not_depend_on_the_model(bullets):
    """Row 73: a model without bullet scores, here a regression, excludes the same cases."""
    study = ex.Study(lambda rows: rows.ccf, bullets.reference[bullets.features], bullets.cases)
    cases = bullets.cases
    is_self_comparison = (cases.bullet1 == cases.bullet2) & (cases.land1 == cases.land2)
    assert is_self_comparison.any()
    np.testing.assert_array_equal(EvaluatedCases.from_study(study).mask, study.scorable_mask & ~is_self_comparison)


def test_cohort_of_self_comparisons_has_no_error_rates(bullets):
    """Row 73: such a cohort can be described, but is never scored against the truth."""
    ids = bullets.ids[bullets.scorable_mask & ~EvaluatedCases.from_study(bullets).mask]
    rates = ex.compare_cohorts(bullets, format_case_condition(bullets, ids)).rates
    assert rates.cases.iloc[0] == len(ids)
    assert rates["true positive rate"].isna().tolist() == [True, False]


@pytest.mark.parametrize("case_count", [2, 7, 99, 101])
def test_permutation_importance_equals_mean_over_all_pairs(regression, case_count):
    """Row 74: under 100 cases, the reference's importances were returned."""
    model, study = regression
    cohort = study.filter_by_ids(study.ids[:case_count])
    cases, truth = cohort.cases, cohort.truth.to_numpy()
    pairs = cases.loc[cases.index.repeat(case_count)]
    baseline = np.mean((model.predict(cases) - truth) ** 2)
    for name, value in ex.importance(cohort, "permutation").items():
        predictions = model.predict(pairs.assign(**{name: np.tile(cases[name], case_count)}))
        assert value == pytest.approx(np.mean((predictions - truth.repeat(case_count)) ** 2) - baseline, abs=1e-9)


def test_permutation_importance_matches_scikit_learn(regression):
    """Row 74: with sampled permutations too, and for a black box."""
    model, study = regression
    expected = permutation_importance(
        model, study.cases, study.truth, scoring="neg_mean_squared_error", n_repeats=40, random_state=0
    )
    black_box = ex.Study(model.predict, study.reference, study.cases, truth=study.truth)
    for variant, tolerance in ((study, 0.08), (black_box, 0.2)):
        actual = ex.importance(variant, "permutation")[study.features]
        np.testing.assert_allclose(actual, expected.importances_mean, atol=tolerance)


def test_importance_without_truth_uses_the_cohort_and_names_its_measure():
    """Row 74: for the score 3·x0 + x1, shuffling a feature changes it by 2 · coefficient² · variance."""
    features, _ = make_numeric_dataset()
    study = ex.Study(lambda rows: 3 * rows.x0 + rows.x1, features)
    cohort = study.where("-0.1 < x0 < 0.1")
    result = compute_importance(cohort)
    expected = 2 * np.array([9, 1, 0, 0]) * cohort.cases.var(ddof=0)
    np.testing.assert_allclose(result.values[study.features], expected, atol=1e-12)
    assert result.measure == "mean squared change in score"
    assert rank_features(study.filter_by_ids(study.ids[:1]))[:2] == ["x0", "x1"]


def test_cohort_has_the_warnings_of_its_study():
    """Row 75: a condition on a feature is no evidence of another unit, and hides none."""
    features, target = make_numeric_dataset()
    features = features.assign(x0=np.exp(features.x0), x1=features.x1 + 10)
    cases = features.assign(x0=np.where(features.index < 25, 50.0, features.x0), x1=features.x1 * 1000)
    study = ex.Study(fit_forest(features, target), features, cases)
    assert list(suspect_features(study)) == ["x1"]
    for condition in ("x0 = 50", "case = 3"):
        assert suspect_features(study.where(condition)) == suspect_features(study)


@pytest.fixture(scope="module")
def noisy_forest():
    features, _ = make_numeric_dataset(2400)
    target = features.x0 + 1.5 * np.random.default_rng(1).normal(size=len(features))
    model = RandomForestRegressor(60, oob_score=True, random_state=0).fit(features[:1200], target[:1200])
    return model, features[:1200], features[1200:]


def test_surrogate_fidelity_is_measured_on_unseen_cases(noisy_forest):
    """Row 76: the forest's scores on its training rows contain memorised noise."""
    model, reference, cases = noisy_forest
    study = ex.Study(model, reference, pd.concat([reference[:100], cases]))
    lasso = ex.lasso_surrogate(study)
    linear_part = cases / reference.std(ddof=0) @ lasso.coefficients[cases.columns]
    assert np.ptp(lasso.fitted - linear_part) < 1e-9
    for surrogate in (lasso, ex.tree_surrogate(study.where("x0 > 0"))):
        assert surrogate.validated_on == "cases"
        assert surrogate.fidelity == pytest.approx(r2_score(model.predict(cases), surrogate.fitted))


def test_surrogate_fidelity_without_cases_is_out_of_bag(noisy_forest):
    """Row 76: and without an in-bag record either, the result says that the rows may be training rows."""
    model, reference, cases = noisy_forest
    out_of_bag = ex.lasso_surrogate(ex.Study(model, reference))
    assert out_of_bag.validated_on == "out of bag"
    assert np.abs(out_of_bag.score[:, None] - model.oob_prediction_).min(axis=1).max() < 1e-9
    in_bag = ex.lasso_surrogate(ex.Study(model.predict, reference))
    assert in_bag.validated_on == "reference"
    assert "may have been trained on" in in_bag.notes[-1]
    unseen = ex.lasso_surrogate(ex.Study(model, reference, cases))
    assert in_bag.fidelity + 0.1 < out_of_bag.fidelity == pytest.approx(unseen.fidelity, abs=0.1)


def test_threshold_is_quoted_for_the_selected_class(classification):
    """Row 77."""
    _, study = classification
    for label, threshold in (("no", "0.74"), ("yes", "0.26")):
        assert f"With the threshold at {threshold}," in ex.plain_words(study, "0", label=label)["score"][0]
    comparison = ex.compare_models(study, study.with_threshold(0.4), label="no")
    assert any("first from 0.74 and second from 0.6" in note for note in comparison.notes)


def test_score_in_a_condition_is_that_of_the_selected_class(classification, iris):
    """Row 77."""
    model, study = classification
    scores = model.predict_proba(study.cases)
    for label, column in (("no", 0), ("yes", 1), (None, 1)):
        expected = scores[:, column] > 0.8
        assert study.where("score > 0.8", label=label).ids.equals(study.ids[expected])
        rates = ex.compare_cohorts(study, "score > 0.8", label=label).rates
        assert rates["mean score"].tolist() == pytest.approx(
            [scores[side, column].mean() for side in (expected, ~expected)]
        )
    assert iris.where("score < 0.1", label="virginica").ids.equals(iris.ids[iris.scores[:, 2] < 0.1])


def test_fairness_in_a_cohort_uses_one_grouping(regression):
    """Row 78: the flipped values are the medians of the table's groups, also for a case outside the cohort."""
    _, study = regression
    cohort = study.where("x0 > 0")
    is_low = cohort.cases.x0 <= cohort.cases.x0.median()
    rates = ex.fairness(cohort, "x0").rates
    assert set(assign_groups(cohort, "x0")) == set(rates.index)
    high_median = study.schema["x0"].format_value(cohort.cases.x0[~is_low].quantile(interpolation="lower"))
    for case in (cohort.ids[is_low][0], study.ids[study.cases.x0 < 0][0]):
        assert ex.flip_attribute(cohort, case, "x0").value[1:].tolist() == [high_median]
        assert ex.counterpart(cohort, case, "x0") in cohort.ids[~is_low]


def test_large_selection_round_trips_as_a_bitmap():
    """Row 78: the ids of 25,000 cases would exceed the limit on a condition's length."""
    features, _ = make_numeric_dataset(50_000, 2)
    study = ex.Study(lambda rows: rows.x0, features[:50], features)
    ids = study.ids[features.x1 > 0]
    condition = format_case_condition(study.where("x1 > -1"), ids)
    assert len(condition) < 9000
    assert study.where(condition).ids.equals(ids)
    assert study.where("x0 > 0").where(f"not {condition}").ids.equals(study.ids[(features.x0 > 0) & (features.x1 <= 0)])
    with pytest.raises(ex.InputError, match="other cases"):
        study.with_cases(features[1:]).where(condition)
    with pytest.raises(ex.InputError, match="truncated"):
        study.where(condition[:-40])


def test_reasons_give_the_value_and_no_rank():
    """Row 79: 850 is high in the reference but below the only split, so "high, -0.1" implied the wrong direction."""
    reference = pd.DataFrame({"amount": np.arange(1000.0), "other": np.arange(1000.0) % 7})
    model = fit_forest(reference, 1.0 * (reference.amount > 900))
    study = ex.Study(model, reference, reference[850:851])
    assert ex.plain_words(study, "850")["pushes"][1].startswith("Pushing down: amount = 850 (-0.")
    for explain in (ex.explain_shap, ex.explain_floor, ex.explain_lime):
        assert explain(study).top(1).reason_1.item().startswith("amount is 850")
