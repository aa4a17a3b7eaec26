"""Cases for which a pipeline mixes columns, and numeric columns that are stored as text."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import explainers as ex
from tests.support.helpers import make_mixed_dataset


def override_count_if_pink(rows):
    return rows.assign(count=rows["count"].where(rows.colour != "pink", 500))


@pytest.mark.parametrize("estimator", [LogisticRegression(), GradientBoostingClassifier(n_estimators=20)], ids=str)
def test_case_that_mixes_columns_is_excluded_and_others_keep_final_score(estimator):
    features, target = make_mixed_dataset(200)
    features = features[["count", "colour"]]
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["colour"]), remainder="passthrough")
    model = make_pipeline(FunctionTransformer(override_count_if_pink), encoder, estimator).fit(
        features, target > target.median()
    )
    cases = features[:3].assign(colour=["red", "pink", "teal"])
    result = ex.explain_shap(ex.Study(model, features, cases))
    assert result.weights.index.tolist() == [0, 2]
    assert "mixes colour into another column" in result.notes[0]
    expected = model.predict_proba(cases.iloc[[0, 2]])[:, 1]
    np.testing.assert_allclose(result.final_score, expected)
    np.testing.assert_allclose(result.to_frame().final_score[::2], expected)


def test_numeric_text_is_ordered_by_value_and_whitespace_is_missing():
    features, target = make_mixed_dataset(400)
    features = features[["count"]].assign(total=[" ", *(f"{value:.2f}" for value in np.linspace(5, 4000, 399))])
    feature = ex.Study(lambda rows: rows.total.str.len(), features).schema["total"]
    assert list(feature.levels) == [*features.total[1:], " "]
    fitted = ex.Study(None, features, target=target)
    np.testing.assert_array_equal(fitted.reference_rows[:, 1], [np.nan, *features.total[1:].astype(float)])
