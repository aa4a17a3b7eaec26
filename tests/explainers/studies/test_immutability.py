"""A study is immutable, and its cache keys cover everything that a result depends on."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import explainers as ex
from explainers.runtime.cache import SHARED_CACHE
from tests.support.helpers import make_mixed_dataset, make_numeric_dataset

MODELS = {
    "forest": lambda: RandomForestRegressor(9, random_state=0),
    "pipeline": lambda: make_pipeline(StandardScaler(), RandomForestRegressor(9, random_state=0)),
    "linear": Ridge,
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=5),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
}


@pytest.mark.parametrize("kind", MODELS)
def test_refitting_model_does_not_change_study(kind):
    features, target = make_numeric_dataset()
    model = MODELS[kind]().fit(features, target)
    expected = model.predict(features)
    study = ex.Study(model, features, features[:3])
    model.fit(5 * features[:200] + 3, -target[:200])
    np.testing.assert_allclose(ex.explain_shap(study).prediction, expected[:3], atol=1e-5)
    np.testing.assert_allclose(study.with_cases(features[3:6]).scores[:, 0], expected[3:6], atol=1e-5)
    if kind in ("forest", "pipeline"):
        assert study.model.bag.in_bag_mask is not None


def test_study_is_immutable():
    features, target = make_numeric_dataset()
    study = ex.Study(None, features, target=target)
    for name in ("model", "threshold", "cases"):
        with pytest.raises(AttributeError):
            setattr(study, name, None)
    for array in (study.reference_rows, study.case_rows, study.weights, study.scores):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_declaring_levels_invalidates_cached_forest(empty_home_directory, tmp_path):
    features, target = make_mixed_dataset()
    features.assign(y=target).to_csv(tmp_path / "t.csv", index=False)
    base_manifest = 'format = 1\n[data]\nreference = "t.csv"\n[columns]\ny = { role = "target" }\n'
    levels_manifest = base_manifest + 'colour = { levels = ["blue", "green", "grey", "red"] }'

    def load_scores(text):
        (tmp_path / "study.toml").write_text(text)
        SHARED_CACHE.clear()
        return ex.load_study(tmp_path).scores

    unlisted, warm = load_scores(base_manifest), load_scores(levels_manifest)
    for path in (empty_home_directory / "cache").glob("*.npz"):
        path.unlink()
    np.testing.assert_array_equal(warm, load_scores(levels_manifest))
    assert not np.array_equal(warm, unlisted)


def test_sentinel_value_does_not_remove_feature_from_fit():
    features, target = make_numeric_dataset(400)
    with_sentinel = features.assign(x0=features.x0.mask(features.index == 7, 9.97e36))
    with_outlier = features.assign(x0=features.x0.mask(features.index == 7, 50))
    study = ex.Study(None, with_sentinel, features[8:], target=target)
    np.testing.assert_allclose(study.scores, ex.Study(None, with_outlier, features[8:], target=target).scores, atol=0.1)
    assert "9.97e+36" in ex.suspect_features(study)["x0"]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("x0", 1e200, r"row 7, x0 is 1e\+200.*too large"), ("y", 1e308, r"target holds 1e\+308.*too large")],
)
def test_error_names_overflowing_value(column, value, message):
    features, target = make_numeric_dataset()
    table = features.assign(y=target)
    table.loc[7, column] = value
    with pytest.raises(ex.InputError, match=message):
        ex.Study(None, table, target="y")


def test_all_missing_reference_is_rejected():
    with pytest.raises(ex.InputError, match="Every feature of the reference is missing"):
        ex.Study(None, pd.DataFrame({"a": [np.nan] * 20, "b": np.nan}), target=np.arange(20))


def test_variants_reuse_scores_without_calling_the_model():
    features, _ = make_numeric_dataset()
    row_counts = []

    def predict(rows):
        row_counts.append(len(rows))
        return 1 / (1 + np.exp(-np.outer(rows.x0, [-1, 1])))

    study = ex.Study(predict, features, truth=(features.x0 > 0).astype(int))
    expected = study.scores
    row_counts.clear()
    for variant in (study.with_threshold(0.9), study.without_truth(), study.with_text_ids()):
        assert variant.scores is expected
    np.testing.assert_array_equal(study.where("x1 > 0").scores, expected[features.x1 > 0])
    assert row_counts == []


def test_variants_do_not_inherit_stale_cached_values(bullets):
    original = bullets.predicted_classes, bullets.cases_digest, bullets.digest
    strict = bullets.with_threshold(0.99)
    np.testing.assert_array_equal(strict.predicted_classes, bullets.scores[:, 1] >= 0.99)
    assert strict.predicted_classes.sum() < original[0].sum()
    np.testing.assert_array_equal(strict.with_threshold(None).predicted_classes, original[0])
    assert bullets.without_truth().cases_digest != original[1]
    assert bullets.with_metadata(replace(bullets.metadata, target="other")).digest != original[2]
    assert len(bullets.with_cases(bullets.cases[:3]).predicted_classes) == 3


def test_notes_on_cases_are_replaced_with_the_cases():
    features, target = make_mixed_dataset()
    study = ex.Study(None, features.assign(id=features.index), features[:3].assign(colour="mauve"), target=target)
    assert [note.split()[0] for note in study.notes] == ["Left", "Explained"]
    assert study.with_cases(features[:3]).notes == study.notes[:1]
