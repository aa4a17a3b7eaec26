"""The public `Study.predict`, and attribute names that shap also uses."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import explainers as ex


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    return pd.DataFrame({"a": random.normal(size=40), "b": random.normal(size=40), "c": ["red", "blue"] * 20})


@pytest.fixture(scope="module")
def model(table):
    encoder = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    return make_pipeline(encoder, LinearRegression()).fit(table, table.a - 3 * table.b + (table.c == "red"))


def test_predict_matches_columns_by_name(model, table):
    """Row 60: reordered and extra columns, a category and a repeated index."""
    rows = table.iloc[[3, 0, 3]].assign(a=[1.0, 2.0, 3.0])
    scores = ex.Study(model, table).predict(rows[["c", "b", "a"]].assign(extra=7))
    np.testing.assert_allclose(scores, model.predict(rows)[:, None])


def test_predict_names_absent_column_and_unscorable_row(model, table):
    """Row 60: invalid input raises InputError."""
    study = ex.Study(model, table)
    with pytest.raises(ex.InputError, match=r"\bb\b"):
        study.predict(table[["a", "c"]])
    with pytest.raises(ex.InputError, match="Row '6' of table cannot be scored"):
        study.predict(table[5:7].assign(a=[1.0, np.nan]))


def test_explanation_shares_no_attribute_with_shap(model, table):
    """Row 61: code ported from shap fails, instead of reading something else."""
    result = ex.explain_shap(ex.Study(model, table))
    shap_names = [name for name in dir(result.to_shap()) if not name.startswith("_")]
    assert {"values", "data", "base_values"} <= set(shap_names)
    assert [name for name in shap_names if hasattr(result, name)] == []
    with pytest.raises(AttributeError, match="'weights' for the attributions"):
        np.abs(result.values)
    pd.testing.assert_frame_equal(result.feature_values, table)
