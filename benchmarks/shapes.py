"""The tree methods on models and data of many shapes, compared with the fastest peer, and their scaling."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import lightgbm
import pandas as pd
import shap
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor

import explainers as ex
from benchmarks.datasets import make_dataset
from benchmarks.library import treeinterpreter
from benchmarks.timing import TableRow, format_duration, format_ratio, measure_seconds
from explainers.runtime.cache import SHARED_CACHE

REFERENCE_ROW_COUNT = 4000
CASE_COUNTS = (1, 100, 100_000)
MAX_RUN_SECONDS = 0.6  # After a run this long, the time for more cases is extrapolated.
PREDICTED_CLASS_SHAPE = "forest, 10 classes, the predicted one"
SHAPES = {  # The values are (model, feature_count, class_count, is_mixed).
    "forest, depth 4, 5 features": (RandomForestClassifier(100, max_depth=4), 5, 2, False),
    "regression forest, full depth, 30 features": (RandomForestRegressor(50, max_features=10), 30, 0, False),
    "forest, 500 features": (RandomForestClassifier(50), 500, 2, False),
    "forest, 10 classes, all of them": (RandomForestClassifier(50, max_depth=10), 20, 10, False),
    PREDICTED_CLASS_SHAPE: (RandomForestClassifier(50, max_depth=10), 20, 10, False),
    "histogram boosting": (HistGradientBoostingClassifier(), 20, 2, False),
    "XGBoost, categories and missing values": (xgboost.XGBClassifier(enable_categorical=True), 20, 2, True),
    "LightGBM, categories and missing values": (lightgbm.LGBMRegressor(verbose=-1), 20, 0, True),
}
METHODS = {"TreeSHAP": ex.explain_shap, "contributions": ex.explain_floor}
PeerFactory = Callable[[], Callable[[pd.DataFrame], object]]  # Sets up a peer, and returns its explain function.


def _get_peers(model: Any) -> dict[str, tuple[str, PeerFactory]]:
    """Return the name and factory of the fastest peer for `model`, by method."""
    if isinstance(model, xgboost.XGBModel):

        def predict_contributions(rows: pd.DataFrame, **options: bool) -> object:
            matrix = xgboost.DMatrix(rows, enable_categorical=True)
            return model.get_booster().predict(matrix, pred_contribs=True, **options)

        approximate = partial(predict_contributions, approx_contribs=True)
        return {
            "TreeSHAP": ("XGBoost", lambda: predict_contributions),
            "contributions": ("XGBoost", lambda: approximate),
        }
    if isinstance(model, lightgbm.LGBMModel):
        return {"TreeSHAP": ("LightGBM", lambda: partial(model.predict, pred_contrib=True))}
    peers: dict[str, tuple[str, PeerFactory]] = {
        "TreeSHAP": ("shap", lambda: partial(shap.TreeExplainer(model).shap_values, check_additivity=False))
    }
    if isinstance(model, RandomForestClassifier):  # With NumPy 2, treeinterpreter fails on regressors.
        peers["contributions"] = "treeinterpreter", lambda: lambda rows: treeinterpreter.predict(model, rows.to_numpy())
    return peers


def _explain_classes(explain: Callable[..., object], all_classes: bool, study: ex.Study) -> object:
    """Explain the predicted class or, if `all_classes` is true, every class, as the peers always do."""
    labels = study.classes if all_classes and len(study.classes) > 2 else [None]
    return [explain(study, label=label) for label in labels]


def _extrapolate_seconds(function: Callable[[pd.DataFrame], object], cases: pd.DataFrame) -> float:
    """Return the seconds of `function(cases)`. A long time is extrapolated linearly from runs on fewer cases."""
    case_count = min(len(cases), 100)
    previous_count, previous_seconds = 0, 0.0
    while True:
        seconds = measure_seconds(partial(function, cases[:case_count]), 0.5)
        if seconds >= MAX_RUN_SECONDS or case_count == len(cases):
            seconds_per_case = (seconds - previous_seconds) / (case_count - previous_count)
            return seconds + (len(cases) - case_count) * seconds_per_case
        previous_count, previous_seconds = case_count, seconds
        case_count = min(case_count * 10, len(cases))


def _compare_with_peer(
    model: Any, reference: pd.DataFrame, cases: pd.DataFrame, explain: Callable[..., object], make_peer: PeerFactory
) -> str:
    """Return a table cell with the speed-up and Limewood's time, both including set-up.

    For at most 100 cases, it also gives the speed-up without set-up.
    """
    total_seconds = _extrapolate_seconds(
        lambda rows: SHARED_CACHE.clear() or explain(ex.Study(model, reference, rows)), cases
    )
    peer_seconds = _extrapolate_seconds(lambda rows: make_peer()(rows), cases)
    cell = f"{format_ratio(peer_seconds, total_seconds)} in {format_duration(total_seconds)}"
    if len(cases) > 100:
        return cell
    study, peer = ex.Study(model, reference, cases), make_peer()
    warm_peer_seconds = measure_seconds(lambda: peer(cases), 0.5)
    warm_seconds = measure_seconds(lambda: explain(study.with_private_cache()), 0.5)
    return f"{cell} ({format_ratio(warm_peer_seconds, warm_seconds)})"


def _iter_fitted_models() -> Iterator[tuple[str, Any, pd.DataFrame, pd.DataFrame]]:
    """Yield (name, fitted model, reference, cases) for each of `SHAPES`."""
    for name, (model, feature_count, class_count, is_mixed) in SHAPES.items():
        x, y = make_dataset(REFERENCE_ROW_COUNT + CASE_COUNTS[-1], feature_count, class_count, is_mixed)
        reference, cases = x[:REFERENCE_ROW_COUNT], x[REFERENCE_ROW_COUNT:]
        yield name, model.set_params(random_state=0).fit(reference, y[:REFERENCE_ROW_COUNT]), reference, cases


def compare_shapes() -> Iterator[TableRow]:
    SHARED_CACHE._is_persistent = False  # Otherwise a slow result would be read from disk, not recomputed.
    for name, model, reference, cases in _iter_fitted_models():
        for method, (peer_name, make_peer) in _get_peers(model).items():
            explain = partial(_explain_classes, METHODS[method], name != PREDICTED_CLASS_SHAPE)
            cells = {
                f"{case_count:,}": _compare_with_peer(model, reference, cases[:case_count], explain, make_peer)
                for case_count in CASE_COUNTS
            }
            yield {"Model": name, "Method and peer": f"{method}, {peer_name}", **cells}
    SHARED_CACHE._is_persistent = True


def measure_setup() -> Iterator[TableRow]:
    """Time the construction of a Study, a booster's export of its trees, and the fastest peer on 100 cases."""
    for name, model, reference, cases in _iter_fitted_models():
        if name == PREDICTED_CLASS_SHAPE:
            continue
        export_duration = ""
        if isinstance(model, xgboost.XGBModel):
            export_duration = format_duration(measure_seconds(partial(model.get_booster().save_raw, "json")))
        elif isinstance(model, lightgbm.LGBMModel):
            export_duration = format_duration(measure_seconds(model.booster_.model_to_string))
        peer_seconds = [
            measure_seconds(lambda make_peer=make_peer, cases=cases: make_peer()(cases[:100]))
            for _, make_peer in _get_peers(model).values()
        ]
        yield {
            "Model": name,
            "Set-up": format_duration(measure_seconds(partial(ex.Study, model, reference, cases[:1]))),
            "Of that, the booster's export": export_duration,
            "A fifth of the quickest peer's time for 100 cases": format_duration(min(peer_seconds) / 5),
        }


def measure_scaling() -> Iterator[TableRow]:
    """Measure all three methods, including set-up, with ten times the reference rows, the cases or the trees."""
    x, y = make_dataset(220_000, 12, 2)
    baseline: list[float] = []
    for name, row_factor, case_factor, tree_factor in (
        ("20,000 rows, 2,000 cases, 30 trees", 1, 1, 1),
        ("10 × rows", 10, 1, 1),
        ("10 × cases", 1, 10, 1),
        ("10 × trees", 1, 1, 10),
    ):
        model = RandomForestClassifier(30 * tree_factor, max_depth=10, random_state=0, n_jobs=-1).fit(
            x[:20_000], y[:20_000]
        )

        def explain_all(model: Any = model, row_factor: int = row_factor, case_factor: int = case_factor) -> object:
            study = ex.Study(model, x[: 20_000 * row_factor], x[-2000 * case_factor :], private=True)
            return [explain(study) for explain in (ex.explain_lime, ex.explain_shap, ex.explain_floor)]

        seconds = measure_seconds(explain_all)
        tracemalloc.start()
        explain_all()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        baseline = baseline or [seconds, peak_bytes]
        yield {
            "Size": name,
            "Time": f"{format_duration(seconds)} ({format_ratio(seconds, baseline[0])})",
            "Peak allocated": f"{peak_bytes / 1e6:.0f} MB ({format_ratio(peak_bytes, baseline[1])})",
        }
