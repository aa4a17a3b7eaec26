"""Conversion and file validation that the gradient-boosting families share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.formatting import format_count
from explainers.models.encoding import CategorySpec, sort_unique_labels
from explainers.models.family import Family
from explainers.models.forest import Forest, Tree
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.tree_model import TreeModel
from explainers.models.trees.link_functions import IDENTITY_LINK, LOG_LINK, LOGIT_LINK, MARGIN_LINK, SOFTMAX_LINK, Link

PROBE_ROW_COUNT = 256


def make_output_matrix(classes: tuple[str, ...], output_count: int) -> np.ndarray:
    """Return the matrix that maps a booster's `output_count` outputs to one per class; two classes get (−x, x)."""
    if len(classes) != 2:
        return np.eye(max(len(classes), 1))
    if output_count == 2:  # With a softmax over two classes, the log-odds are the outputs' difference.
        return np.array([[1.0, -1.0], [-1.0, 1.0]])
    return np.array([[-1.0, 1.0]])


def build_boosted_model(
    trees: list[Tree],
    output_indices: Sequence[int],
    offset: np.ndarray,
    classes: tuple[str, ...],
    name: str,
    link: Link = IDENTITY_LINK,
    **model_fields: Any,
) -> TreeModel:
    """Build the `TreeModel` of a booster from `trees` with scalar leaves.

    Tree i adds to the booster's output `output_indices[i]`, which starts from its entry in `offset`. `name` begins the
    description, and `model_fields` are passed to `TreeModel`. A classifier uses softmax in place of `link`,
    unless it returns raw margins.
    """
    output_matrix = make_output_matrix(classes, len(offset))
    forest = Forest.of(trees, offset @ output_matrix)
    node_factors = np.repeat(output_matrix[list(output_indices)].T, np.diff(forest.roots), axis=1)
    forest = replace(forest, value=node_factors * forest.value)
    description = f"{name}, {format_count(forest.tree_count, 'tree')}"
    if classes and link is not MARGIN_LINK:
        link = SOFTMAX_LINK
    model = TreeModel(forest, classes, link.score_unit, description, link=link, is_boosted=True, **model_fields)
    forest.fill_internal_values()  # This must follow the validation in `TreeModel`.
    return model


class Booster(Family):
    """Base class for XGBoost and LightGBM, which accept only numeric and pandas categorical columns."""

    has_native_labels = False

    @property
    def response_method(self) -> str:
        return "predict_proba" if self.classes else "predict"

    @property
    def requires_array(self) -> bool:
        return self.columns is None

    def prepare_input(self, table: pd.DataFrame) -> Any:
        """Cast each non-numeric column that is not a pandas categorical to float, then apply `Family.prepare_input`."""
        numeric_columns = {}
        for index, (name, dtype) in enumerate(table.dtypes.items()):
            is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
            if not is_numeric and self.categories.get(index, CategorySpec()).dtype is None:
                numeric_columns[name] = table[name].to_numpy(object, na_value=np.nan).astype(float)
        return super().prepare_input(table.assign(**numeric_columns))

    def resolve_classes(self, link: Link, training: TrainingData) -> tuple[str, ...]:
        """Return the classes, given the objective's `link`, or raise `UnsupportedModelError` if the two conflict.

        A logistic objective may model a proportion or a class. A native booster does not record which, so it counts as
        a classifier if `training` has exactly two labels.
        """
        if link is LOGIT_LINK:
            labels = training.classes or (() if training.target is None else sort_unique_labels(training.target))
            is_native_booster = not hasattr(self.model, "fit")
            return self.classes or (make_code_labels(2) if is_native_booster and len(labels) == 2 else ())
        if self.classes and link not in (IDENTITY_LINK, LOG_LINK, MARGIN_LINK, SOFTMAX_LINK):
            raise UnsupportedModelError("its objective gives no probabilities")
        return self.classes

    def make_probe_rows(self) -> np.ndarray:
        """Return rows with missing values, extremes, category codes and values on both sides of split thresholds."""
        generator = np.random.default_rng(0)
        rows = generator.choice([np.nan, -1e9, 1e9, *range(8)], (PROBE_ROW_COUNT, self.column_count or 1))
        columns, thresholds = self.list_split_values()
        for row in rows[PROBE_ROW_COUNT // 8 :] if len(columns) else ():
            indices = generator.integers(len(columns), size=min(len(columns), 4 * len(row)))
            row[columns[indices]] = thresholds[indices] * generator.choice([1 - 1e-6, 1, 1 + 1e-6], len(indices))
        return rows

    def validate_structure(self) -> None:
        """Raise `ValueError` if a loaded model has invalid indices, on which its native library could crash."""
        raise NotImplementedError

    def list_split_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the column index and the threshold of every split. Call `validate_structure` first."""
        raise NotImplementedError

    def predict_encoded(self, rows: np.ndarray) -> np.ndarray:
        """Return the library's predictions for `rows`, in which categories are the library's codes."""
        raise NotImplementedError

    def get_input_metadata(self) -> object:
        """Return the settings outside the trees that determine how a table is scored."""
        raise NotImplementedError

    def validate_copy(self, copy: "Booster") -> None:
        """Raise unless `copy`, which was saved from this model and loaded again, predicts exactly as this one does."""
        rows = self.make_probe_rows()
        is_equal = np.array_equal(self.predict_encoded(rows), copy.predict_encoded(rows), equal_nan=True)
        if not is_equal or self.get_input_metadata() != copy.get_input_metadata():
            raise ValueError("its predictions change when its library saves and loads it again")


def make_code_labels(class_count: int) -> tuple[str, ...]:
    """Return the labels "0", "1", ... by which a booster identifies its `class_count` classes."""
    return tuple(str(code) for code in range(class_count))
