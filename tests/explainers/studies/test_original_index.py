"""Results have the index of the user's frame, and cases can be selected as in pandas."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from tests.support.helpers import EXPLAIN_FUNCTIONS, fit_forest, make_numeric_dataset

INDEXES = {
    "numbers": lambda n: pd.Index(np.random.default_rng(0).permutation(n) * 3, name="row"),
    "dates": lambda n: pd.date_range("2020-01-01", periods=n),
    "text": lambda n: pd.Index([f"r{i}" for i in range(n)]),
    "two levels": lambda n: pd.MultiIndex.from_product([["a", "b"], range(n // 2)], names=["lot", "item"]),
}


def make_model_and_split(index="numbers"):
    features, target = make_numeric_dataset()
    features.index = INDEXES[index](len(features))
    model = fit_forest(features[:250], target[:250])
    return model, features[:250], features[250:]


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
def test_result_has_index_of_input_frame(index, explain):
    model, train, test = make_model_and_split(index)
    study = ex.Study(model, train, test)
    result = explain(study)
    np.testing.assert_allclose(test.join(result.score).score, model.predict(test))
    for table in (result.weights, result.base, result.label, result.feature_values, study.cases):
        pd.testing.assert_index_equal(table.index, test.index)
    assert explain(study, train.index[[2, 0]], reference=True).weights.index.equals(train.index[[2, 0]])


def test_cases_can_be_selected_by_text_id():
    model, train, test = make_model_and_split()
    study = ex.Study(model, train, test)
    assert ex.explain_shap(study, [str(test.index[4])]).weights.index.tolist() == [test.index[4]]


@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
def test_cases_can_be_selected_by_mask_or_frame(explain):
    model, train, test = make_model_and_split()
    study = ex.Study(model, train, test)
    mask = test.x0 > 0
    expected = explain(study).weights[mask]
    for cases in (mask, mask.to_numpy(), mask.tolist(), mask.sort_index(), test[mask]):
        pd.testing.assert_frame_equal(explain(study, cases).weights, expected)
    changed = test[:3].assign(x0=2.0)
    np.testing.assert_allclose(explain(study, changed).score, model.predict(changed))


def test_invalid_mask_is_rejected():
    model, train, test = make_model_and_split()
    study = ex.Study(model, train, test)
    for mask, message in [((test.x0 > 0).reset_index(drop=True), "another index"), (test.x0 > 9, "every row")]:
        with pytest.raises(ex.InputError, match=message):
            ex.explain_shap(study, mask)
    with pytest.raises(ex.InputError, match="shape"):
        ex.explain_shap(study, [True, False])


def test_result_supports_indexing():
    model, train, test = make_model_and_split()
    result = ex.explain_shap(ex.Study(model, train, test))
    for key, rows in [(0, [0]), (-1, [49]), (slice(2, 4), [2, 3]), ([5, 1], [5, 1]), (str(test.index[7]), [7])]:
        pd.testing.assert_frame_equal(result[key].weights, result.weights.iloc[rows])
    assert result[result.score > 0].score.equals(result.score[result.score > 0])
    assert len(list(result)) == len(test)


def test_error_identifies_reference_row_id():
    model, train, test = make_model_and_split()
    with pytest.raises(ex.InputError, match="training rows.*reference=True"):
        ex.explain_shap(ex.Study(model, train, test), [train.index[0]])
