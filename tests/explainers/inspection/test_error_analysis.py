"""Cohort comparison, weak spots, model comparison and performance metrics."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import explainers as ex
from tests.support.helpers import fit_forest, make_mixed_dataset, make_numeric_dataset


def test_precision_recall_lift_and_mae_match_sklearn(bullets, iris, toy):
    for study, output in ((bullets, 1), (bullets, 0), (iris, 2)):
        result = ex.performance(study)
        is_true = result.truth == output
        summary = result.summary(output)
        assert summary["precision"] == pytest.approx(metrics.precision_score(is_true, result.calls == output))
        assert summary["recall"] == pytest.approx(metrics.recall_score(is_true, result.calls == output))
        precision, recall, _ = metrics.precision_recall_curve(is_true, result.scores[:, output])
        gains = result.gains(output)
        np.testing.assert_allclose([gains.precision, gains.recall], [precision[-2::-1], recall[-2::-1]])
        for row in gains[::10].itertuples():
            top_mask = result.scores[:, output] >= row.threshold
            assert (row.share, row.lift) == pytest.approx((top_mask.mean(), is_true[top_mask].mean() / is_true.mean()))
    result = ex.performance(toy)
    assert result.summary()["MAE"] == pytest.approx(metrics.mean_absolute_error(result.truth, result.scores[:, 0]))


@pytest.mark.parametrize("kind", ["forest", "boosted", "linear", "function"])
@pytest.mark.slow
def test_cohort_contributions_sum_to_gap(kind, monkeypatch):
    monkeypatch.setattr("explainers.inspection.cohort_comparison.MAX_CHUNK_CELL_COUNT", 100)
    x, y = make_numeric_dataset(120, 3)
    model, raw_scores = {
        "forest": lambda: (fitted := fit_forest(x, y > 0), fitted.predict_proba(x)[:, 1]),
        "boosted": lambda: (
            fitted := HistGradientBoostingClassifier(max_iter=9).fit(x, y > 0),
            fitted.decision_function(x),
        ),
        "linear": lambda: (fitted := LinearRegression().fit(x, y), fitted.predict(x)),
        "function": lambda: (lambda rows: rows.x0 * rows.x1, (x.x0 * x.x1).to_numpy()),
    }[kind]()
    study = ex.Study(model, x, truth=y if kind in ("linear", "function") else y > 0)
    result = ex.compare_cohorts(study, "x0 > 0.3")
    assert result.gap == pytest.approx(raw_scores[x.x0 > 0.3].mean() - raw_scores[x.x0 <= 0.3].mean())
    assert result.contributions.sum() == pytest.approx(result.gap)
    assert result.rates.cases.tolist() == [(x.x0 > 0.3).sum(), (x.x0 <= 0.3).sum()]
    assert ("log-odds" in " ".join(result.notes)) == (kind == "boosted")


def test_cohort_rates_match_performance(toy, bullets):
    result = ex.compare_cohorts(toy, "x1 > 0", "x2 > 0")
    assert result.rates["mean absolute error"].iloc[1] == pytest.approx(
        ex.performance(toy.where("x2 > 0")).summary()["MAE"]
    )
    assert f"share {len(toy.where('x1 > 0 and x2 > 0').cases)} of" in result.notes[0]
    accuracy = ex.performance(bullets.where("ccf < 0.5"), with_itself=True).summary()["accuracy"]
    assert ex.compare_cohorts(bullets, "ccf < 0.5").rates["error rate"].iloc[0] == pytest.approx(1 - accuracy)


def make_study_with_errors(seed, get_error_mask, is_regression=False, row_count=4000):
    """Return a study whose error is low everywhere except in the cases that `get_error_mask(features)` selects."""
    x, _ = make_mixed_dataset(row_count, seed)
    x["other"] = np.random.default_rng(seed + 100).standard_normal(row_count)
    model = fit_forest(x[["other"]][:200], x.other[:200] if is_regression else x.other[:200] > 0, tree_count=3)
    study = ex.Study(lambda row_count: model.predict(row_count[["other"]]) + 0.0, x[:200], x)
    noise = np.random.default_rng(seed + 200)
    if is_regression:
        return study.with_cases(x, study.scores[:, 0] + noise.normal(0, np.where(get_error_mask(x), 3, 1)))
    study = ex.Study(None, x[:200], x, target=x.other[:200] > 0)
    return study.with_cases(
        x, (study.predicted_classes == 1) ^ (noise.random(row_count) < np.where(get_error_mask(x), 0.55, 0.08))
    )


@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize(
    "planted", ["count > 20 and colour = blue", "size is missing", "size <= 9 and count <= 9 and sealed = True"]
)
def test_weak_spots_recovers_planted_rule(planted, is_regression):
    ids = make_study_with_errors(0, lambda x: np.zeros(len(x), bool), is_regression).where(planted).cases.index
    study = make_study_with_errors(0, lambda x: x.index.isin(ids), is_regression)
    result = ex.weak_spots(study)
    (spot,) = result.spots
    cohort = study.where(spot.rule)
    assert len(cohort.cases.index.intersection(ids)) > 0.85 * len(cohort.cases.index.union(ids))
    assert [part.split()[0] for part in spot.rule.split(" and ")] == [
        part.split()[0] for part in planted.split(" and ")
    ]
    test_errors = ex.performance(cohort.filter_by_ids(result.unseen)).errors()
    assert (spot.cases, spot.error, spot.all_cases) == (
        len(test_errors),
        pytest.approx(test_errors.mean()),
        len(cohort.cases),
    )
    assert result.overall < spot.low < spot.error < spot.high


@pytest.mark.slow
@pytest.mark.parametrize("is_regression", [False, True])
def test_weak_spots_false_positive_rate_on_uniform_errors(is_regression):
    """The nominal family-wise error rate is 1%, so 60 runs should rarely report a spot."""
    study = make_study_with_errors(1, lambda x: np.zeros(len(x), bool), is_regression, row_count=600)
    false_positive_count = 0
    for seed in range(60):
        rng = np.random.default_rng(seed + 1000)
        truth = (
            study.scores[:, 0] + rng.normal(size=600)
            if is_regression
            else study.predicted_classes ^ (rng.random(600) < 0.1)
        )
        result = ex.weak_spots(study.with_cases(study.cases, truth if is_regression else truth == 1)).to_frame()
        false_positive_count += len(result)
    assert result.columns[:3].tolist() == ["rule", "cases", "error"]
    assert false_positive_count <= 2


def test_weak_spots_finds_rule_on_date_levels():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(1000, size=2000), "D")
    x = pd.DataFrame({"x": rng.normal(size=2000), "t": days})
    is_late = x.t > "2023-03-12"
    truth = x.x + rng.normal(0, np.where(is_late, 3, 0.3))
    study = ex.Study(lambda rows: rows.x + 1e-6 * rows.t.dt.day, x[:300], x, truth=truth)
    assert (x.index.isin(study.where(ex.weak_spots(study).spots[0].rule).cases.index) == is_late).mean() > 0.97


def test_worst_hamby_weak_spot_consists_of_false_matches(hamby, public_data_directory):
    result = ex.weak_spots(hamby)
    worst = result.spots[0]
    published = pd.read_csv(public_data_directory / "hamby" / "hamby224_test.csv").query(worst.rule)
    unseen = published[published.case.astype(str).isin(result.unseen)]
    is_false_match = (unseen.rfscore >= 0.5) & ~unseen.samesource.astype(bool)
    assert (len(unseen), is_false_match.mean()) == (worst.cases, pytest.approx(worst.error))
    assert worst.low > 2 * result.overall


def test_weak_spots_is_empty_for_few_cases_and_requires_truth(iris):
    assert ex.weak_spots(iris).spots == ex.weak_spots(iris.where("case = 5")).spots == ()
    with pytest.raises(ex.InputError, match="truth of these cases is hidden"):
        ex.weak_spots(iris.without_truth())


def test_compare_models_aligns_cases_by_id():
    x, y = make_numeric_dataset(300)
    labels = pd.Series(np.where(y > 0, "high", "low"))
    trees = fit_forest(x[:200], labels[:200])
    linear = LogisticRegression().fit(x[:200], labels[:200])
    first = ex.Study(trees, x[:200], x[200:], truth=labels[200:], positive="high")
    second = ex.Study(linear, x[:200], x[:199:-1], truth=labels[200:])
    result = ex.compare_models(first, second)
    gaps = pd.Series(trees.predict_proba(x[200:])[:, 0] - linear.predict_proba(x[200:])[:, 0], first.ids)
    np.testing.assert_allclose(result.scores.gap, gaps[gaps.abs().sort_values(ascending=False).index])
    for name, model in zip(result.names, (trees, linear)):
        assert result.performance[name]["accuracy"] == pytest.approx(model.score(x[200:], labels[200:]))
        assert result.scores[f"call of {name}"][first.ids].tolist() == model.predict(x[200:]).tolist()
    largest_gap = result.scores.iloc[0]
    final_scores = [result.final_score.item() for result in result.explain(largest_gap.name)]
    assert final_scores == pytest.approx(largest_gap[list(result.names)].tolist())

    assert "different thresholds" in ex.compare_models(first.with_threshold(0.8), second).notes[0]
    margins = ex.Study(LinearSVC().fit(x[:200], labels[:200]), x[:200], x[200:])
    assert "ranks" in ex.compare_models(first, margins).notes[0]
    with pytest.raises(ex.InputError, match="same cases"):
        ex.compare_models(first, second.where("x0 > 0"))
    with pytest.raises(ex.InputError, match="outputs must match"):
        ex.compare_models(first, ex.Study(fit_forest(x, y), x, x[200:]))
