"""Importance, partial dependence, surrogates, performance, tree votes and fairness."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.inspection import partial_dependence

import explainers as ex
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import fit_forest, make_mixed_dataset, make_numeric_dataset


@pytest.mark.parametrize("is_classifier", [False, True])
def test_gini_importance_matches_sklearn(is_classifier):
    x, y = make_numeric_dataset()
    model = fit_forest(x, np.digitize(y, [-1, 1]) if is_classifier else y, 1)
    np.testing.assert_allclose(ex.importance(ex.Study(model, x))[x.columns], model.feature_importances_)


def test_partial_dependence_matches_sklearn():
    x, y = make_numeric_dataset()
    model = fit_forest(x, y)
    result = ex.partial_dependence(ex.Study(model, x), "x1")
    expected = partial_dependence(
        model, pd.DataFrame(result.rows, columns=x.columns), ["x1"], custom_values={"x1": result.grid}, kind="both"
    )
    np.testing.assert_allclose(result.curves, expected["individual"][0])


def test_surrogate_fidelity_is_high_only_for_matching_model_type():
    x, _ = make_numeric_dataset(2000)
    linear, tree, product = (
        ex.Study(predict, x)
        for predict in (
            lambda rows: 3 * rows.x0 - rows.x2,
            lambda rows: np.where(rows.x0 > 0.5, 2.0, 1.0 * (rows.x1 > 0)),
            lambda rows: rows.x0 * rows.x1,
        )
    )
    lasso, rules = ex.lasso_surrogate(linear), ex.tree_surrogate(tree, 2)
    assert lasso.fidelity > 0.999
    assert lasso.coefficients[["x0", "x2", "x1"]].tolist() == pytest.approx([3 * x.x0.std(), -x.x2.std(), 0], abs=0.01)
    assert rules.fidelity > 0.99
    assert sorted(branch.value for branch in rules.rules.nodes if branch.is_leaf) == pytest.approx([0, 1, 2])
    assert (
        max(
            ex.tree_surrogate(tree, 1).fidelity,
            ex.lasso_surrogate(tree).fidelity,
            ex.tree_surrogate(linear, 2).fidelity,
        )
        < 0.85
    )
    assert ex.lasso_surrogate(product).fidelity < 0.05


def test_lasso_surrogate_has_one_term_per_level():
    x, _ = make_mixed_dataset()
    result = ex.lasso_surrogate(ex.Study(lambda rows: 2.0 * rows["size"].isna() + (rows.colour == "grey"), x))
    assert result.fidelity > 0.999
    assert result.coefficients.index[0] == "size is missing"


def test_performance_matches_sklearn_at_custom_threshold():
    (x, y), (cases, truth) = make_numeric_dataset(), make_numeric_dataset(seed=1)
    model = fit_forest(x, y > 0, 40, oob_score=True, min_samples_leaf=3)
    study, scores = (
        ex.Study(model, x, cases, target=y > 0, truth=truth > 0, threshold=0.3),
        model.predict_proba(cases)[:, 1],
    )
    result = ex.performance(study)
    np.testing.assert_array_equal(result.confusion(), metrics.confusion_matrix(truth > 0, scores >= 0.3))
    assert result.auc(1) == pytest.approx(metrics.roc_auc_score(truth > 0, scores))
    np.testing.assert_allclose(result.calibration(1).share, calibration_curve(truth > 0, scores, n_bins=10)[0])
    assert ex.performance(study.with_threshold(0.5), out_of_bag=True).summary()["accuracy"] == pytest.approx(
        model.oob_score_
    )
    regression = fit_forest(x, y)
    assert ex.performance(ex.Study(regression, x, cases, truth=truth)).summary()["R²"] == pytest.approx(
        regression.score(cases, truth)
    )


def test_tree_votes_and_path_match_sklearn():
    x, y = make_numeric_dataset()
    model, row = fit_forest(x, y), x[7:8].to_numpy()
    study = ex.Study(model, x)
    np.testing.assert_allclose(ex.tree_votes(study, 7), [tree.predict(row)[0] for tree in model])
    np.testing.assert_allclose(
        ex.tree_path(study, 7, 3).value, model[2].tree_.value[model[2].decision_path(row).indices, 0, 0]
    )
    with pytest.raises(ex.InputError, match="1 to 12"):
        ex.tree_path(study, 7, 13)


def test_fairness_detects_planted_bias():
    x, _ = make_numeric_dataset(600)
    x["group"] = np.where(x.x3 + x.x2 / 5 > 0, "a", "b")
    x = pd.concat([x, x[:1].assign(group="z", x0=x.x0[0] + 0.001)], ignore_index=True)
    study = ex.Study(None, x, target=x.x0 + 4 * (x.group == "a"))
    result = ex.fairness(study, "GROUP")
    assert result.proxies.index[0] == "x3"
    assert result.contributions.diff().loc["b"].idxmin() == "group"
    assert ex.counterpart(study, "0", "group") == "600"
    flips = ex.flip_attribute(study, "0", "group").set_index("value").score
    assert flips["b"] == ex.explain_shap(ex.what_if(study, "0", {"group": "b"})).score.iloc[0] < flips["a"] - 1


@pytest.mark.slow
def test_fairness_by_sex_on_adult(public_data_directory):
    study = open_source(
        str(public_data_directory / "tables" / "adult.data"), options=TableOptions(target="last", header=False)
    ).get_study()
    result = ex.fairness(study, "column10")
    assert result.rates["called rate"]["Male"] == (study.scores[study.cases.column10 == "Male", 1] >= 0.5).mean()
    assert result.rates["called rate"]["Male"] > 2 * result.rates["called rate"]["Female"]
    assert result.proxies.index[0] == "column8"  # column8 is the relationship, such as husband or wife.


def test_weighted_out_of_bag_counts_have_note():
    x, y = make_numeric_dataset()
    weighted = ex.performance(ex.Study(None, x, target=y > 0, weights=np.tile([1, 3], 150)), out_of_bag=True)
    assert weighted.confusion().to_numpy().sum() == 600
    assert any("weighted" in note and "300 rows count as 600" in note for note in weighted.notes)
    unweighted = ex.performance(ex.Study(None, x, target=y > 0), out_of_bag=True)
    assert not any("weighted" in note for note in unweighted.notes)


@pytest.mark.filterwarnings("error")
def test_absent_class_has_nan_rate_and_auc(iris):
    cases = iris.cases[iris.cases.species == "versicolor"]
    result = ex.performance(iris.with_cases(cases, "species"))
    for output, measured, absent in ((0, "fpr", "tpr"), (1, "tpr", "fpr")):
        roc = result.roc(output)
        assert roc[absent].isna().all()
        assert roc[measured].tolist() == [(result.scores[:, output] >= threshold).mean() for threshold in roc.threshold]
        assert np.isnan(result.auc(output))


def test_constant_feature_has_zero_proxy_strength():
    x, y = make_numeric_dataset()
    x = x.assign(constant=1.0, group=x.x0 > 0, twin=x.x0 > 0)
    proxies = ex.fairness(ex.Study(fit_forest(x, y), x), "group").proxies
    assert (proxies["constant"], proxies["twin"]) == (0, pytest.approx(1))
