"""Seeded datasets and models, and the conversion of a Limewood forest to shap's format."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier

from explainers import Study
from explainers.sources.source import StudySource, TableOptions, open_source

PUBLIC_TABLES = {
    "penguins.csv": TableOptions("species"),
    "penguins_raw.csv": TableOptions("Species"),
    "bank.csv": TableOptions("y"),
    "adult.data": TableOptions("last", header=False),
    "glass_with_header.data": TableOptions("Type"),
}


def iter_public_tables() -> Iterator[tuple[str, StudySource]]:
    """Yield the file name and source of each of `PUBLIC_TABLES` that LIMEWOOD_TEST_DATA has."""
    for name, options in PUBLIC_TABLES.items():
        path = Path(os.environ.get("LIMEWOOD_TEST_DATA", "")) / "tables" / name
        if path.exists():
            yield name, open_source(str(path), options=options)


def make_dataset(
    row_count: int, feature_count: int, class_count: int = 0, is_mixed: bool = False
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the features and target of a classification dataset, or of a regression if `class_count` is 0.

    If `is_mixed` is true, a third of the columns are categorical and a tenth of the values are missing.
    """
    if class_count:
        x, y = make_classification(
            row_count,
            feature_count,
            n_informative=min(feature_count, 10),
            n_redundant=0,
            n_classes=class_count,
            random_state=1,
        )
    else:
        x, y = make_friedman1(row_count, feature_count, noise=1, random_state=1)
    frame = pd.DataFrame(x).add_prefix("x")
    if is_mixed:
        frame = frame.assign(
            **{name: pd.qcut(frame[name], 8, list("hcafbged")).cat.as_unordered() for name in frame.columns[::3]}
        )
        frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.1)
    return frame, y


def fit_hamby_forest(hamby: Study) -> RandomForestClassifier:
    """Fit a scikit-learn forest to the Hamby reference, for peers that cannot read an R model."""
    return RandomForestClassifier(300, random_state=0).fit(hamby.reference_rows, hamby.target_codes.astype(int))


def convert_to_shap_model(study: Study) -> dict[str, Any]:
    """Return the second class's output of the study's forest, as the dict that `shap.TreeExplainer` accepts."""
    forest, trees = study.model.forest, []
    for start, stop in zip(forest.roots, forest.roots[1:]):
        left, right, column, threshold = (array[start:stop] for array in forest.splits[:4])
        children = {"children_left": np.maximum(left - start, -1), "children_right": np.maximum(right - start, -1)}
        nodes = {"features": column, "thresholds": threshold, "node_sample_weight": forest.cover[start:stop].copy()}
        values = forest.value[1, start:stop, None] / forest.divisor
        trees.append(children | nodes | {"children_default": children["children_right"], "values": values})
    return {"trees": trees, "input_dtype": np.float64}
