"""Benchmarks of the library on the Hamby study: compared with peer libraries, and one function at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import setuptools  # noqa: F401  (It provides distutils, which treeinterpreter imports.)
import shap
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from treeinterpreter import treeinterpreter

import explainers as ex
import limewood
from benchmarks.datasets import convert_to_shap_model, fit_hamby_forest, make_dataset
from benchmarks.timing import TableRow, format_duration, format_ratio, measure_seconds, measure_uncached


def _make_row(title: str, peer_name: str, seconds: float, peer_seconds: float) -> TableRow:
    return {
        "Work": title,
        "Limewood": format_duration(seconds),
        "Peer": f"{peer_name}, {format_duration(peer_seconds)}",
        "Ratio": format_ratio(peer_seconds, seconds),
    }


def _measure_lime_package(study: ex.Study, model: RandomForestClassifier, rows: np.ndarray) -> float:
    peer = LimeTabularExplainer(study.reference_rows, random_state=0)
    return measure_seconds(lambda: [peer.explain_instance(row, model.predict_proba, num_features=3) for row in rows])


def _explain_all_classes(study: ex.Study) -> list[ex.Explanation]:
    return [ex.explain_shap(study, label=label) for label in study.classes or [None]]


def compare_with_peers() -> Iterator[TableRow]:
    """Compare LIME, TreeSHAP and forestFloor with the packages lime, shap and treeinterpreter."""
    hamby = ex.load_study("hamby")
    rows, model = hamby.select().rows, fit_hamby_forest(hamby)
    sklearn_study = ex.Study(model, hamby.reference_rows, rows)
    lime_seconds = _measure_lime_package(sklearn_study, model, rows)
    yield _make_row(
        "LIME, 364 cases, with R²",
        "lime",
        measure_uncached(ex.explain_lime, sklearn_study),
        lime_seconds,
    )
    classic_seconds = measure_uncached(ex.explain_lime, sklearn_study, None, ex.LimeSettings(neighbours="classic"))
    yield _make_row("Classic LIME, 364 cases: 32,768 samples against 5,000", "lime", classic_seconds, lime_seconds)

    peer = shap.TreeExplainer(convert_to_shap_model(hamby))
    np.testing.assert_allclose(ex.explain_shap(hamby).weights[:9], peer.shap_values(rows[:9]), atol=1e-9)
    yield _make_row(
        "TreeSHAP, 364 cases, `rtrees`",
        "shap",
        measure_uncached(ex.explain_shap, hamby),
        measure_seconds(lambda: peer.shap_values(rows, check_additivity=False)),
    )
    ids = hamby.select().ids[:32]
    np.testing.assert_allclose(ex.shap_interactions(hamby, ids[:2]), peer.shap_interaction_values(rows[:2]), atol=1e-9)
    yield _make_row(
        "Interactions, 32 cases, `rtrees`",
        "shap",
        measure_uncached(ex.shap_interactions, hamby, ids),
        measure_seconds(lambda: peer.shap_interaction_values(rows[:32])),
    )

    for name, feature_count, class_count in (
        ("30 features", 30, 2),
        ("5 classes, all of them", 12, 5),
        ("regression at full depth", 10, 0),
    ):
        x, y = make_dataset(3200, feature_count, class_count)
        forest_class = RandomForestClassifier if class_count else RandomForestRegressor
        forest = forest_class(100, random_state=0, n_jobs=-1).fit(x[200:], y[200:])
        study, explainer = ex.Study(forest, x[200:], x[:200]), shap.TreeExplainer(forest)
        yield _make_row(
            f"TreeSHAP, 200 cases, {name}",
            "shap",
            measure_uncached(_explain_all_classes, study),
            measure_seconds(partial(explainer.shap_values, x[:200], check_additivity=False)),
        )

    yield _make_row(
        "Contributions, 364 cases",
        "treeinterpreter",
        measure_uncached(ex.explain_floor, sklearn_study),
        measure_seconds(lambda: treeinterpreter.predict(model, rows)),
    )

    x, y = make_dataset(3020, 500, 2)
    model = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(x[20:].to_numpy(), y[20:])
    wide_study = ex.Study(model, x[20:], x[:20])
    yield _make_row(
        "LIME, 20 cases, 500 features",
        "lime",
        measure_uncached(ex.explain_lime, wide_study),
        _measure_lime_package(wide_study, model, wide_study.case_rows),
    )


def measure_ranking() -> Iterator[TableRow]:
    """Time the ranking of LIME settings on Hamby, with sufficiency and an empty cache."""
    hamby = ex.load_study("hamby")
    ex.compare_settings(hamby.with_private_cache(), cases=hamby.select().ids[:8])  # This compiles the kernels.
    grids = {f"{name} neighbours": ex.settings_grid(neighbours=[name]) for name in ("classic", "near")}
    for name, grid in (grids | {"both, the default": ex.settings_grid()}).items():
        seconds = measure_seconds(lambda grid=grid: ex.compare_settings(hamby.with_private_cache(), grid).to_frame())
        yield {"Settings": f"{len(grid)}: {name}", "Time": format_duration(seconds)}


def _measure_new_bins(study: ex.Study) -> str:
    """Time LIME for one case with unseen bin settings, after a warm-up with another setting."""
    study = study.with_private_cache()
    ex.explain_lime(study, "16", ex.LimeSettings(bins=10))
    grid = iter(ex.settings_grid(neighbours=["near"], sampling=["tree-score", "tree-label"], bins=range(2, 10)))
    return format_duration(measure_seconds(lambda: ex.explain_lime(study, "16", next(grid))))


def measure_features() -> Iterator[TableRow]:
    """Time each function with an empty cache, on Hamby and on 50,000 reference rows of 30 mixed features."""
    x, y = make_dataset(52_000, 30, 2, is_mixed=True)
    studies = ex.load_study("hamby"), ex.Study(None, x[2000:], x[:2000], target=y[2000:], truth=y[:2000])
    functions = {
        "LIME, the first case": lambda study: ex.explain_lime(study, "16"),
        "LIME, all cases": ex.explain_lime,
        "LIME, one case, `local` with `tree`": lambda study: ex.explain_lime(study, "16", ex.LOCAL_TREE),
        "LIME, all cases, `SHARP`": lambda study: ex.explain_lime(study, None, ex.SHARP),
        "TreeSHAP, one case": lambda study: ex.explain_shap(study, "16"),
        "42 settings: MSE, R² and consistency": lambda study: ex.compare_settings(
            study, with_sufficiency=False
        ).to_frame(),
        "Contributions of the reference": lambda study: ex.explain_floor(study, reference=True),
        "Ranking feature pairs": lambda study: ex.rank_pairs(ex.explain_floor(study)),
        "Partial dependence": lambda study: ex.partial_dependence(study, study.features[1]),
        "Both global surrogates": lambda study: (ex.lasso_surrogate(study), ex.tree_surrogate(study)),
        "Fairness": lambda study: ex.fairness(study, study.features[0]),
        "Smallest flip": lambda study: ex.smallest_flip(study, "16"),
        "Similar cases": lambda study: ex.similar_cases(study, "16"),
        "A case's report": lambda study: limewood.case_report(study, "16"),
    }
    columns = ("Hamby", "50,000 × 30, 2,000 cases")
    yield {"Work": "LIME, one case, new bins", **dict(zip(columns, map(_measure_new_bins, studies)))}
    for name, function in functions.items():
        durations = [format_duration(measure_uncached(function, study)) for study in studies]
        yield {"Work": name, **dict(zip(columns, durations))}
