"""Inference of classes and detection of batch dependence for models that expose no metadata."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import explainers as ex
from tests.support.helpers import make_mixed_dataset, make_numeric_dataset


def compute_probability(rows):
    return 1 / (1 + np.exp(-rows.x0.to_numpy()))


class ModelWithoutClasses:
    def __init__(self, labels, threshold=0.3):
        self.labels = labels
        self.threshold = threshold

    def predict_proba(self, rows):
        return np.column_stack([1 - compute_probability(rows), compute_probability(rows)])

    def predict(self, rows):
        return np.array(self.labels)[(compute_probability(rows) > self.threshold).astype(int)]


@pytest.mark.parametrize("labels", [("stay", "churn"), (0, 1), (False, True), (2, 1)], ids=str)
def test_model_without_classes_keeps_native_predictions(labels):
    features, _ = make_numeric_dataset()
    model = ModelWithoutClasses(labels)
    study = ex.Study(model, features)
    assert [study.classes[index] for index in study.predicted_classes] == list(map(str, model.predict(features)))
    np.testing.assert_allclose(study.scores[:, study.find_output(labels[1])], compute_probability(features))


def test_ambiguous_label_order_requires_classes():
    features, _ = make_numeric_dataset()
    model = ModelWithoutClasses(("stay", "churn"), threshold=0)
    with pytest.raises(ex.InputError, match="no classes_.*`classes`"):
        ex.Study(model, features)
    assert ex.Study(model, features, classes=["stay", "churn"]).predicted_classes.all()


def test_predict_returning_scores_is_not_used_for_labels():
    features, _ = make_numeric_dataset()
    model = ModelWithoutClasses(())
    model.predict = compute_probability
    np.testing.assert_array_equal(ex.Study(model, features).predicted_classes, compute_probability(features) > 0.5)


def test_classes_argument_makes_function_a_classifier():
    features, _ = make_numeric_dataset()
    study = ex.Study(compute_probability, features, classes=["stay", "churn"])
    np.testing.assert_allclose(study.scores[:, study.find_output("churn")], compute_probability(features))
    study = ex.Study(lambda rows: np.digitize(rows.x0, [-1, 1]), features, classes=["low", "mid", "high"])
    np.testing.assert_array_equal(study.predicted_classes, np.digitize(features.x0, [-1, 1]))


def test_column_order_is_noted_when_model_has_no_names():
    features, target = make_numeric_dataset()
    named_features = features.set_axis(list("dcba"), axis=1)
    model = Ridge().fit(features.to_numpy(), target)
    assert "in the table's order: d, c, b, a." in ex.Study(model, named_features).metadata.notes[0]
    assert not ex.Study(model, features.to_numpy()).metadata.notes
    assert not ex.Study(Ridge().fit(named_features, target), named_features).metadata.notes


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: rows["size"] + rows.colour.astype("category").cat.codes,
        lambda rows: 1000 + rows["size"].rank(pct=True),
        lambda rows: pd.get_dummies(rows.colour).red * 1.5,
    ],
    ids=["codes", "rank", "dummies"],
)
def test_batch_dependent_function_is_rejected(function):
    features, _ = make_mixed_dataset()
    with pytest.raises(ex.InputError, match="alone.*its own row only"):
        ex.Study(function, features.astype({"colour": object}))


def test_batch_dependent_pipeline_step_is_rejected():
    features, target = make_numeric_dataset()
    ranks = make_column_transformer((FunctionTransformer(lambda part: part.rank(pct=True)), ["x0"]))
    with pytest.raises(ex.InputError, match="among other rows"):
        ex.Study(make_pipeline(ranks, DecisionTreeRegressor(max_depth=3)).fit(features, target), features)


def test_float32_batch_rounding_is_tolerated():
    features, _ = make_numeric_dataset()
    rng = np.random.default_rng(0)
    hidden_weights = rng.normal(size=(4, 2000)).astype("float32")
    output_weights = rng.normal(size=2000).astype("float32")

    def predict_network(rows):
        return np.tanh(rows.to_numpy("float32") @ hidden_weights) @ output_weights

    np.testing.assert_allclose(ex.Study(predict_network, features).scores[:, 0], predict_network(features), atol=1e-3)
