"""forestFloor's contributions, goodness of fit and simplex, against scikit-learn and their definitions."""

import numpy as np
import pytest

import explainers as ex
from explainers.methods.forest_floor.goodness_of_fit import NeighbourSmoother
from tests.support.helpers import assert_additive, fit_forest, make_numeric_dataset


def test_contributions_match_decision_path_traversal():
    x, y = make_numeric_dataset()
    model, expected = fit_forest(x, y), np.zeros((10, 4))
    for tree in model:
        paths, nodes = tree.decision_path(x[:10].to_numpy()), tree.tree_
        for i in range(10):
            path = paths[i].indices
            np.add.at(expected[i], nodes.feature[path[:-1]], np.diff(nodes.value[path, 0, 0]))
    np.testing.assert_allclose(ex.explain_floor(ex.Study(model, x, x[:10])).weights, expected / len(model), atol=1e-12)


def test_out_of_bag_sums_match_sklearn():
    x, y = make_numeric_dataset()
    model = fit_forest(x, y, 40, oob_score=True)
    result = ex.explain_floor(ex.Study(model, x, target=y), reference=True)
    np.testing.assert_allclose(
        y.mean() + result.bootstrap + result.weights.sum(axis=1), model.oob_prediction_, atol=1e-9
    )


def test_vote_leaf_mode_matches_tree_votes():
    x, y = make_numeric_dataset()
    model = fit_forest(x, y > 0, min_samples_leaf=10)
    result = ex.explain_floor(ex.Study(model, x, x[:30]), leaves="votes")
    np.testing.assert_allclose(result.score, np.mean([tree.predict(x[:30].to_numpy()) for tree in model], axis=0))
    assert result.unit == "share of votes"
    assert_additive(result)


def test_goodness_of_fit_matches_definition():
    x, y = make_numeric_dataset(100)
    result = ex.explain_floor(ex.Study(fit_forest(x, y), x))
    z, total = ((x - x.mean()) / x.std())[["x1", "x2"]].to_numpy(), result.weights[["x1", "x2"]].sum(axis=1).to_numpy()
    fitted = []
    for point in z:
        distance = np.linalg.norm(z - point, axis=1)
        nearest = np.argsort(distance)[1:7]  # k = √100 / 2 neighbours, plus one that sets the bandwidth.
        fitted.append(np.average(total[nearest[:5]], weights=1 - (distance[nearest[:5]] / distance[nearest[5]]) ** 2))
    assert ex.goodness_of_fit(result, ["x1", "x2"]) == pytest.approx(np.corrcoef(fitted, total)[0, 1] ** 2)
    assert NeighbourSmoother.from_result(result, "x1", k=9).k == 9


def test_toy_main_effects_and_interaction_are_detected(toy):
    result = ex.explain_floor(toy, reference=True)
    assert min(ex.goodness_of_fit(result, [name]) for name in ("x1", "x2")) > 0.85
    assert max(ex.goodness_of_fit(result, [name]) for name in ("x3", "x4")) < 0.25
    assert ex.goodness_of_fit(result, ["x3", "x4"]) > 0.76
    assert ex.rank_pairs(result).loc[0, ["first", "second"]].tolist() == ["x3", "x4"]
    for kind in ("gini", "permutation"):
        assert set(ex.importance(toy, kind).index[-2:]) == {"x5", "x6"}


def test_simplex_points_are_valid_and_predictions_match_oob_votes(iris):
    x, y = iris.reference[iris.features], iris.target
    model = fit_forest(x, y, 100, oob_score=True)
    study = ex.Study(model, x, target=y)
    for candidate in (iris, study):
        result = ex.explain_floor(candidate, reference=True)
        for feature in (*candidate.features, None):
            points = ex.simplex(result, feature)
            assert points.min() >= 0
            np.testing.assert_allclose(points.sum(axis=1), 1)
    predictions = [ex.explain_floor(study, reference=True, label=name).prediction for name in study.classes]
    np.testing.assert_allclose(np.column_stack(predictions), model.oob_decision_function_, atol=1e-9)
