"""Sufficiency and the marginal means that it is computed from."""

import lightgbm
import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import explainers as ex
from explainers.methods.lime.diagnostics import SufficiencyEvaluator
from explainers.methods.lime.marginalization import BACKGROUND_ROW_COUNT, compute_marginal_means
from tests.support.helpers import make_forest_study, make_mixed_dataset, make_numeric_dataset


def fit_one_hot_forest(x, y):
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), list(x.select_dtypes("category"))), remainder="passthrough"
    )
    return make_pipeline(encoder, RandomForestClassifier(8, random_state=0)).fit(
        x, np.digitize(y, np.quantile(y, [0.3, 0.6]))
    )


def fit_lightgbm(x, y):
    return lightgbm.LGBMRegressor(n_estimators=10, min_data_per_group=5, n_jobs=1, verbose=-1).fit(x, y)


@pytest.mark.parametrize("fit", [fit_one_hot_forest, fit_lightgbm])
def test_tree_marginal_means_match_brute_force(fit):
    x, y = make_mixed_dataset()
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    study = ex.Study(fit(x, y), x, x[:40])
    assert study.model.trees.is_additive
    rng = np.random.default_rng(0)
    rows = study.case_rows
    fixed_mask = rng.random(rows.shape) < 0.4
    background = study.reference_rows[-BACKGROUND_ROW_COUNT:]
    outputs = rng.integers(study.scores.shape[1], size=len(rows))
    expected = [
        study.model.predict(np.where(mask, row, background))[:, output].mean()
        for row, mask, output in zip(rows, fixed_mask, outputs)
    ]
    assert compute_marginal_means(study.model, rows, fixed_mask, background, outputs) == pytest.approx(
        expected, abs=1e-12
    )


def test_evaluator_reuses_marginal_means():
    x, _ = make_numeric_dataset()
    batch_sizes = []

    def model(table):
        batch_sizes.append(len(table))
        return np.asarray(table) @ [4, 3, 2, 1]

    study = ex.Study(model, x, x[:10])
    subset, superset = (ex.explain_lime(study, study.ids[:n]) for n in (6, 10))
    evaluator = SufficiencyEvaluator(study)
    evaluator.evaluate(subset)
    batch_sizes.clear()
    actual = evaluator.evaluate(superset)
    assert sum(batch_sizes) == 4 * BACKGROUND_ROW_COUNT
    assert actual == pytest.approx(ex.sufficiency(ex.explain_lime(study.with_private_cache())))


def test_sufficiency_of_all_features_is_zero():
    assert ex.sufficiency(ex.explain_shap(make_forest_study(*make_numeric_dataset())), n_features=4) == 0
