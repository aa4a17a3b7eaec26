"""Notes on a date column that a model file does not use."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LinearRegression

import explainers as ex


@pytest.mark.parametrize("has_column_names", [True, False])
def test_date_role_is_suggested_only_if_it_can_change_the_features(tmp_path, has_column_names):
    """Row 65: a model that names its columns takes no other column, whatever its role."""
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    model = LinearRegression().fit(features if has_column_names else features.to_numpy(), features.a)
    skops.io.dump(model, tmp_path / "model.skops")
    features.assign(day=pd.date_range("2024-01-01", periods=30)).to_csv(tmp_path / "data.csv", index=False)
    study = ex.load_study(tmp_path / "data.csv", model=tmp_path / "model.skops")
    assert any("It is a date" in note for note in study.metadata.notes) != has_column_names
