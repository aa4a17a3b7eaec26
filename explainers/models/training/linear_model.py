"""Fit a logistic or linear regression that exposes its exact term for each feature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.formatting import join_with_and
from explainers.core.hashing import compute_sha256
from explainers.core.stats import compute_softmax, sample_indices
from explainers.models.encoding import encode_target
from explainers.models.protocol import Capabilities, TrainingData
from explainers.models.training.design_matrix import MAX_FIT_ROW_COUNT, DesignMatrix
from explainers.models.training.sentinel_values import find_sentinel_values
from explainers.models.units import LOG_ODDS, PROBABILITY
from explainers.runtime.cache import Arrays, Cache

MAX_DENSE_CELL_COUNT = 25_000_000  # Rows × columns. A larger design matrix is fitted as a sparse matrix.
TARGET_SENTINEL_DISTANCE = 1e9  # In ranges of the other values; large, so that a long-tailed target is accepted.
PLACEHOLDER_WEIGHT = 1e-6


@dataclass(frozen=True, eq=False)
class AdditiveModel(Capabilities):
    """A fitted linear model, which implements both `Model` and `LinearForm`.

    `coefficients` has shape (output_count, design column count). Two classes have one output: the log-odds of the
    second.
    """

    design: DesignMatrix
    coefficients: np.ndarray
    intercept: np.ndarray
    classes: tuple[str, ...]

    trees = None
    native_classifier = None
    native_shap = None

    @property
    def unit(self) -> str:
        return PROBABILITY if self.classes else ""

    @property
    def output_unit(self) -> str:
        return LOG_ODDS if self.classes else ""

    @property
    def linear(self) -> "AdditiveModel":
        return self

    @property
    def description(self) -> str:
        text = f"{'Logistic' if self.classes else 'Linear'} regression, fitted by Limewood with scikit-learn"
        if sentinel_texts := [str(sentinel) for sentinel in self.design.sentinels.values()]:
            text += f" (taken as blank, being far beyond all other values: {join_with_and(sentinel_texts)})"
        return text

    @property
    def digest(self) -> str:
        return self.fingerprint

    @cached_property
    def fingerprint(self) -> str:
        design = self.design
        columns = (design.feature_by_column, design.level_codes, design.centre, design.scale, design.names)
        return compute_sha256(*columns, *design.sentinels.values(), self.coefficients, self.intercept, self.classes)

    def relabel_classes(self, classes: tuple[str, ...], order: list[int]) -> "AdditiveModel":
        if len(classes) != 2:
            return AdditiveModel(self.design, self.coefficients[order], self.intercept[order], classes)
        sign = 1 if order == [0, 1] else -1
        return AdditiveModel(self.design, sign * self.coefficients, sign * self.intercept, classes)

    def supports_missing(self, feature_index: int) -> bool:
        return True

    def compute_terms(self, rows: np.ndarray, output: int) -> np.ndarray:
        """Return each feature's term (row_count, feature_count) for class `output`, relative to the reference mean."""
        coefficients = self._select_output(self.coefficients, output)
        return np.hstack([self._compute_term(j, rows[:, j], coefficients[None]) for j in range(rows.shape[1])])

    def get_intercept(self, output: int) -> float:
        return float(self._select_output(self.intercept, output))

    def _select_output(self, values: np.ndarray, output: int) -> np.ndarray:
        """Return the entry of `values` for class `output`. For the first of two classes, it is the negated entry."""
        return values[0] * (2 * output - 1) if len(self.classes) == 2 else values[output]

    def _compute_term(self, feature: int, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the terms (row_count, output_count) of one `feature` for its `values`.

        The columns are added one at a time, so that a row's rounding is independent of the batch size.
        """
        columns = np.flatnonzero(self.design.feature_by_column == feature).tolist()
        row_indices: np.ndarray | slice = slice(None)
        if len(columns) > 2:  # For a category, compute each distinct level once.
            row_indices, values = pd.factorize(values, use_na_sentinel=False)
        term = np.zeros((len(values), len(coefficients)))
        for column in columns:
            term += self.design.compute_column(column, values)[:, None] * coefficients[:, column]
        return term[row_indices]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        linear = np.tile(self.intercept, (len(rows), 1))
        for j in range(rows.shape[1]):
            linear += self._compute_term(j, rows[:, j], self.coefficients)
        if not self.classes:
            return linear
        return compute_softmax(np.hstack([np.zeros_like(linear), linear]) if len(self.classes) == 2 else linear)


def fit_linear_model(training: TrainingData, classes: tuple[str, ...], cache: Cache) -> AdditiveModel:
    """Fit a logistic regression, or a linear one if `classes` is empty, to a seeded sample of `training`."""
    assert training.target is not None
    if not classes:
        target = encode_target(training.target, classes)[:, 0]
        if sentinel := find_sentinel_values(target, "the target", TARGET_SENTINEL_DISTANCE):
            raise InputError(f"Beside {sentinel}, a linear fit sees all other values as equal. Correct or clear it.")
    design = DesignMatrix.from_training(training)
    row_indices = sample_indices(len(training.rows), MAX_FIT_ROW_COUNT)
    y = encode_target(training.target[row_indices], classes)

    def fit() -> Arrays:
        return _fit_coefficients(design, training.rows[row_indices], y, training.weights[row_indices], len(classes))

    key = ("additive", training.schema, training.rows, training.weights, y)
    arrays = cache.get_or_compute(key, fit, always_persist=True)
    return AdditiveModel(design, arrays["coefficients"], arrays["intercept"], classes)


def _fit_coefficients(
    design: DesignMatrix, rows: np.ndarray, y: np.ndarray, weights: np.ndarray, class_count: int
) -> Arrays:
    """Return the "coefficients" and the "intercept". `y` is one-hot by class, or has one column for a regression."""
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression, Ridge

    # One placeholder row per class, with negligible weight, keeps the output of a class that the sample lacks.
    column_count = len(design.feature_by_column)
    placeholders = np.zeros((class_count, column_count))
    labels = np.append(y.argmax(axis=1), np.arange(class_count)) if class_count else y[:, 0]
    weights = np.append(weights, np.full(class_count, PLACEHOLDER_WEIGHT))

    if len(rows) * column_count <= MAX_DENSE_CELL_COUNT:
        x = np.vstack([design.to_dense(rows, np.arange(column_count)), placeholders])
        shift = np.zeros(column_count)
    else:
        x, shift = design.to_sparse(rows)
        x = sparse.vstack([x.tocsr(), sparse.csr_array(placeholders - shift)], format="csr")

    model = LogisticRegression(max_iter=1000) if class_count else Ridge(1e-6, tol=1e-10)
    model.fit(x, labels, weights)
    coefficients = np.atleast_2d(model.coef_)
    return {"coefficients": coefficients, "intercept": np.atleast_1d(model.intercept_) - coefficients @ shift}
