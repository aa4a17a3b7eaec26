"""Interventional SHAP compared with shap and woodelf. Each time includes all set-up after the model's fit."""

import contextlib
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from xgboost import XGBRegressor

import explainers as ex
from benchmarks.datasets import iter_public_tables, make_dataset
from benchmarks.timing import TableRow, format_duration, format_ratio, measure_seconds

CASE_COUNT = 300
TRAINING_ROW_COUNT = 3000


def _make_forest(forest_class: type, max_depth: int | None) -> Any:
    return forest_class(100, max_depth=max_depth, random_state=0, n_jobs=-1)


def _iter_datasets() -> Iterator[tuple[str, pd.DataFrame, np.ndarray, bool]]:
    """Yield (name, features, target, is_classification). Categories are integer codes, which every peer accepts."""
    for name, source in iter_public_tables():
        if name in ("bank.csv", "adult.data"):
            study = source.get_study("logistic")
            row_indices = np.random.default_rng(0).permutation(len(study.reference_rows))[
                : TRAINING_ROW_COUNT + CASE_COUNT
            ]
            rows = pd.DataFrame(np.nan_to_num(study.reference_rows[row_indices])).add_prefix("x")
            yield name, rows, study.target_codes[row_indices].astype(int), True
    yield "30 numbers, two classes", *make_dataset(TRAINING_ROW_COUNT + CASE_COUNT, 30, 2), True
    yield "20 numbers, regression", *make_dataset(TRAINING_ROW_COUNT + CASE_COUNT, 20), False


def _make_models(is_classification: bool) -> dict[str, Any]:
    forest_class = RandomForestClassifier if is_classification else RandomForestRegressor
    booster = LGBMClassifier(max_depth=6, verbose=-1) if is_classification else XGBRegressor()
    return {
        f"{type(booster).__name__}, depth 6": booster,
        "Forest, depth 6": _make_forest(forest_class, 6),
        "Forest, full depth": _make_forest(forest_class, None),
    }


def _explain_with_shap(model: Any, background: pd.DataFrame, cases: pd.DataFrame) -> Any:
    return shap.TreeExplainer(model, background).shap_values(cases, check_additivity=False)


def _explain_with_woodelf(model: Any, background: pd.DataFrame, cases: pd.DataFrame) -> Any:
    from woodelf import WoodelfExplainer

    return WoodelfExplainer(model, background).shap_values(cases)


def _compare_with_peer(peer: Callable[..., Any], model: Any, background: pd.DataFrame, cases: pd.DataFrame) -> str:
    """Return a table cell with both times, their ratio and the largest difference between the SHAP values."""
    study = ex.Study(model, background, cases)
    peer_result = {}

    def run_peer() -> None:
        with (
            contextlib.redirect_stderr(io.StringIO()),
            contextlib.redirect_stdout(io.StringIO()),
        ):  # Hide progress bars.
            peer_result["values"] = np.asarray(peer(model, background, cases))

    def run_limewood() -> np.ndarray:
        return ex.explain_shap(study.with_private_cache(), background="reference").parts.weights

    seconds = measure_seconds(run_limewood)
    peer_seconds = measure_seconds(run_peer)
    peer_weights = peer_result["values"][..., 1] if peer_result["values"].ndim == 3 else peer_result["values"]
    weights = run_limewood()
    # A peer may explain the other class, which negates its weights.
    max_difference = min(np.abs(weights - peer_weights).max(), np.abs(weights + peer_weights).max())
    times = f"{format_duration(seconds)} against {format_duration(peer_seconds)}"
    return f"{times}: {format_ratio(peer_seconds, seconds)} (gap {max_difference:.0e})"


def compare_with_peers() -> Iterator[TableRow]:
    """Explain 300 cases with 100 trees. woodelf runs only at depth 6, since its cost is exponential in depth."""
    for name, frame, target, is_classification in _iter_datasets():
        frame = frame.astype(np.float32).astype(float)
        training = frame[:TRAINING_ROW_COUNT]
        for title, model in _make_models(is_classification).items():
            compare = partial(
                _compare_with_peer,
                model=model.fit(training, target[:TRAINING_ROW_COUNT]),
                cases=frame[TRAINING_ROW_COUNT:],
            )
            yield {
                "Table": name,
                "Model": title,
                "shap, 100 rows": compare(_explain_with_shap, background=training[:100]),
                "woodelf, 3,000 rows": compare(_explain_with_woodelf, background=training)
                if "depth 6" in title
                else "",
            }


def _compare_linear_model(feature_count: int) -> TableRow:
    frame, target = make_dataset(10_000 + TRAINING_ROW_COUNT, feature_count, 2)
    training = frame[:TRAINING_ROW_COUNT]
    cases = frame[TRAINING_ROW_COUNT:]
    model = LogisticRegression().fit(training, target[:TRAINING_ROW_COUNT])
    study = ex.Study(model, training, cases)

    def make_peer() -> shap.LinearExplainer:
        return shap.LinearExplainer(model, shap.maskers.Independent(training, TRAINING_ROW_COUNT))

    np.testing.assert_allclose(ex.explain_shap(study).weights, make_peer().shap_values(cases), atol=1e-9)
    seconds = measure_seconds(lambda: ex.explain_shap(study.with_private_cache()).weights)
    row = {"Features": str(feature_count), "Limewood": format_duration(seconds)}
    peer_functions = {
        "shap's Explanation": lambda: make_peer()(cases),
        "shap's bare array": lambda: make_peer().shap_values(cases),
    }
    for name, function in peer_functions.items():
        peer_seconds = measure_seconds(function)
        row[name] = f"{format_duration(peer_seconds)}: {format_ratio(peer_seconds, seconds)}"
    return row


def compare_linear_models() -> Iterator[TableRow]:
    """Explain 10,000 cases of a logistic regression with 10, 30 and 200 features."""
    return map(_compare_linear_model, (10, 30, 200))
