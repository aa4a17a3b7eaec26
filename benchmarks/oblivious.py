"""SHAP values of CatBoost's oblivious trees, compared with CatBoost's native ShapValues."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

import explainers as ex
from benchmarks.timing import TableRow, format_duration, format_ratio, measure_seconds

CASE_COUNT = 10_000
TRAINING_ROW_COUNT = 3000


def _compare_model(
    name: str, feature_count: int, class_count: int, categorical_count: int, **options: object
) -> TableRow:
    import catboost

    x, y = make_classification(
        TRAINING_ROW_COUNT + CASE_COUNT, feature_count, n_informative=8, n_classes=class_count, random_state=0
    )
    table = pd.DataFrame(x).add_prefix("x")
    categorical_columns = table.columns[:categorical_count].tolist()
    for column in categorical_columns:
        table[column] = pd.qcut(table[column], 6, list("abcdef")).astype(str)
    model = catboost.CatBoostClassifier(
        cat_features=categorical_columns, verbose=0, allow_writing_files=False, **options
    )
    model.fit(table[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT])
    cases = table[TRAINING_ROW_COUNT:]
    study = ex.Study(model, table[:TRAINING_ROW_COUNT], cases)
    labels = study.classes[1:] if class_count == 2 else study.classes

    def run_limewood() -> np.ndarray:
        uncached_study = study.with_private_cache()
        return np.stack([ex.explain_shap(uncached_study, label=label).parts.weights for label in labels], axis=1)

    def run_catboost() -> np.ndarray:
        values = model.get_feature_importance(catboost.Pool(cases, cat_features=categorical_columns), type="ShapValues")
        return values.reshape(CASE_COUNT, len(labels), -1)[:, :, :-1]

    np.testing.assert_allclose(run_limewood(), run_catboost(), atol=1e-9)
    setup_seconds = measure_seconds(lambda: ex.Study(model, table[:TRAINING_ROW_COUNT], cases))
    seconds = measure_seconds(run_limewood)
    peer_seconds = measure_seconds(run_catboost)
    return {
        "Model, 10,000 cases": name,
        "Making the study": format_duration(setup_seconds),
        "Limewood": format_duration(seconds),
        "CatBoost": format_duration(peer_seconds),
        "Ratio": format_ratio(peer_seconds, seconds),
    }


def compare_with_catboost() -> Iterator[TableRow]:
    yield _compare_model("The defaults: 1,000 trees of depth 6, 20 numbers", 20, 2, 0)
    yield _compare_model("300 trees of depth 4, 50 numbers", 50, 2, 0, iterations=300, depth=4)
    yield _compare_model("100 trees of depth 8, 20 numbers", 20, 2, 0, iterations=100, depth=8)
    yield _compare_model("300 trees of depth 6, 20 numbers, all 4 classes", 20, 4, 0, iterations=300)
    yield _compare_model(
        "300 trees, 8 of 20 columns categories, not combined", 20, 2, 8, iterations=300, max_ctr_complexity=1
    )
