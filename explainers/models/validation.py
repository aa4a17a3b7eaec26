"""Convert a user's model to a `Model`, and validate the result against the original's scores on the user's rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from explainers.core.errors import InputError
from explainers.core.schema import Schema
from explainers.core.stats import make_strided_slice
from explainers.models.black_box import BlackBox, compute_native_scores
from explainers.models.family import Family, get_module_name, resolve_family
from explainers.models.protocol import Model, TrainingData, UnsupportedModelError
from explainers.models.serialization.sklearn_versions import report_version_mismatch
from explainers.models.units import LOG_PREDICTION

STRIDED_ROW_COUNT = 64
MAX_LEVEL_COUNT = 1001  # The maximum number of levels checked per feature, including the missing value.
REPEATABILITY_TOLERANCE = 1e-6  # The relative tolerance for comparing a black box with itself.
SINGLE_ROW_CHECK_COUNT = 6
# Float32 rounding depends on the batch size. These are fractions of the largest score and of the scores' range.
BATCH_TOLERANCE = 1e-5
BATCH_RANGE_TOLERANCE = 1e-4
ROW_INDEPENDENCE_HINT = (
    "A score must depend on its own row only. Look for a step that learns from the rows that it is given, such as "
    "astype('category').cat.codes, get_dummies, rank or a mean, and fix its levels or numbers beforehand."
)
ENCODING_HINT = (
    "Limewood stores numbers as floats, and does not distinguish None and NaN. Give the columns in the types that the "
    "model was trained on, with one kind of missing value."
)


def resolve_fitted_family(model: object) -> Family:
    """Return the family of `model`. Raises `InputError` if `model` is not fitted or cannot predict."""
    if hasattr(model, "__sklearn_tags__") and get_module_name(model).startswith(("sklearn.", "xgboost.", "lightgbm.")):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(model)
        except NotFittedError:
            raise InputError(f"This {type(model).__name__} is not fitted. Call its fit method first.") from None
        if not hasattr(model, "predict"):
            raise InputError(f"A {type(model).__name__} makes no predictions. Give a classifier or a regressor.")
    family = resolve_family(model)
    if family.response_method == "__call__" and not callable(model):
        raise InputError(f"A {type(model).__name__} is not a model. Give a fitted estimator or a function.")
    return family


def select_validation_rows(schema: Schema, rows: np.ndarray, usable_mask: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the rows on which a converted model is compared with the original.

    `rows` has shape (row_count, feature_count) and is encoded by `schema`. Only rows where `usable_mask` is true
    qualify. The result includes an evenly spaced sample and, per feature, one row for each level (subsampled above
    `MAX_LEVEL_COUNT`), the minimum, the maximum and a missing value.
    """
    usable_indices = np.flatnonzero(usable_mask)
    selected = [usable_indices[make_strided_slice(len(usable_indices), STRIDED_ROW_COUNT)]]
    for feature_index, feature in enumerate(schema if len(usable_indices) else ()):
        values = rows[usable_indices, feature_index]
        missing_mask = np.isnan(values)
        if feature.levels is None:
            min_index = np.where(missing_mask, np.inf, values).argmin()
            max_index = np.where(missing_mask, -np.inf, values).argmax()
            selected.append(usable_indices[[min_index, max_index, missing_mask.argmax()]])
        else:
            row_by_level = np.full(len(feature.levels) + 1, usable_indices[0])
            row_by_level[np.where(missing_mask, -1, values).astype(int)] = usable_indices
            level_stride = math.ceil(len(row_by_level) / MAX_LEVEL_COUNT)
            selected += [row_by_level[:-1:level_stride], row_by_level[-1:]]
    return np.unique(np.concatenate(selected))


def find_mismatches(expected: np.ndarray, actual: np.ndarray, relative_tolerance: float) -> np.ndarray:
    """Return a mask of the rows whose scores differ by more than `relative_tolerance` × the largest expected score."""
    return np.abs(expected - actual).max(axis=1) > relative_tolerance * np.abs(expected).max() + 1e-300


@dataclass(frozen=True, eq=False)
class ModelValidator:
    """Compares the converted `model`, before its classes are relabelled, with the original model in `family`."""

    family: Family
    model: Model
    schema: Schema
    relative_tolerance: float

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as None: a Dask worker gets no new cases, so it needs neither the original model nor its library."""
        return type(None), ()

    def compute_native_scores(self, table: pd.DataFrame) -> np.ndarray:
        """Return the original model's scores for `table`, with shape (row_count, output_count)."""
        return compute_native_scores(self.family, table, self.model.classes, self.model.unit)

    def find_mismatches(self, expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
        return find_mismatches(expected, actual, self.relative_tolerance)

    def describe_mismatch(
        self, table: pd.DataFrame, rows: np.ndarray, usable_mask: np.ndarray, are_cases: bool = False
    ) -> str | None:
        """Describe the first validation row whose score in `table` differs from that of its encoding in `rows`.

        Only rows in `usable_mask` are compared. Set `are_cases` unless `table` is the reference. The result starts with
        the row's id, to follow "For case" or "For reference row", and is None if all scores agree.
        """
        indices = select_validation_rows(self.schema, rows, usable_mask)
        if not len(indices):
            return None
        sample = table.iloc[indices][self.schema.names]
        try:
            model_input = self.schema.apply_reference_categories(sample) if are_cases else sample
            expected = self.compute_native_scores(model_input)
        except InputError:
            if not are_cases:
                raise
            # Cases may have dtypes that the model rejects. Decoding gives them the reference's dtypes.
            expected = self.compute_native_scores(self.schema.decode(rows[indices]))
        actual = self.model.predict(rows[indices])
        mismatch_indices = np.flatnonzero(self.find_mismatches(expected, actual))
        if not len(mismatch_indices):
            return self._describe_inner_mismatch(sample.index, rows[indices])
        row = mismatch_indices[0]
        output = np.abs(expected - actual)[row].argmax() if expected.shape[1] > 2 else -1
        native_score, score = expected[row, output], actual[row, output]
        return f"{sample.index[row]}, the model gives {native_score:.6g}, but {score:.6g} after conversion"

    def _describe_inner_mismatch(self, ids: pd.Index, rows: np.ndarray) -> str | None:
        """Describe the first of `rows` on which the trees differ from the outer model's members, or return None."""
        if self.model.trees is None or not (mismatch_mask := self.model.trees.link.find_mismatches(rows)).any():
            return None
        return f"{ids[mismatch_mask.argmax()]}, the converted trees do not reproduce the inner model's output"

    def validate_batch_independence(self, ids: pd.Index, rows: np.ndarray, usable_mask: np.ndarray) -> None:
        """Raise `InputError` if a reference row scores differently alone than in a batch; every method re-batches."""
        indices = select_validation_rows(self.schema, rows, usable_mask)
        if len(indices) < 2:
            return
        batch_scores = self.model.predict(rows[indices])
        tolerance = max(self.relative_tolerance, BATCH_TOLERANCE) * np.abs(batch_scores).max()
        tolerance += BATCH_RANGE_TOLERANCE * np.ptp(batch_scores)
        for index in np.arange(len(indices))[make_strided_slice(len(indices), SINGLE_ROW_CHECK_COUNT)]:
            row_name = f"reference row {ids[indices[index]]}"
            try:
                single_scores = self.model.predict(rows[indices[[index]]])[0]
            except InputError as error:
                reason = str(error).rstrip(".")
                raise InputError(f"Given {row_name} alone: {reason}. {ROW_INDEPENDENCE_HINT}") from error
            differences = np.abs(single_scores - batch_scores[index])
            if differences.max() > tolerance:
                output = differences.argmax() if len(differences) > 2 else -1
                raise InputError(
                    f"The model gives {row_name} {batch_scores[index, output]:.6g} among other rows, but "
                    f"{single_scores[output]:.6g} alone. {ROW_INDEPENDENCE_HINT}"
                )

    def validate_determinism(self, rows: np.ndarray) -> None:
        """Raise `InputError` if two predictions for the same `rows` differ."""
        first, second = self.model.predict(rows), self.model.predict(rows)
        if self.find_mismatches(first, second).any():
            raise InputError(
                "The model is not deterministic: its scores for the same rows differ by up to "
                f"{np.abs(first - second).max():.3g}. Set its random seed, or switch it to inference mode."
            )


def find_usable_rows(model: Model, rows: np.ndarray) -> np.ndarray:
    """Return a mask of the encoded `rows` that have no missing value in a feature that `model` requires."""
    incomplete_features = np.flatnonzero(np.isnan(rows.min(axis=0))).tolist()
    non_nullable = [index for index in incomplete_features if not model.supports_missing(index)]
    return ~np.isnan(rows[:, non_nullable]).any(axis=1)


def convert_and_validate(
    family: Family, training: TrainingData, table: pd.DataFrame
) -> tuple[Model, ModelValidator | None]:
    """Return `family`'s model as trees if they reproduce its scores on the reference `table`, or else as a black box.

    `training` is the encoded `table`. The validator, for checking cases later, is None if the original model cannot be
    called. Raises `InputError` if even the black box does not reproduce the scores.
    """
    with report_version_mismatch(family.model):
        model, validator = _convert_model(family, training, table)
    if validator is not None:
        indices = select_validation_rows(training.schema, training.rows, find_usable_rows(model, training.rows))
        family.validate_against_file(training.schema.decode(training.rows[indices]))
    return model, validator


def _convert_model(family: Family, training: TrainingData, table: pd.DataFrame) -> tuple[Model, ModelValidator | None]:
    """Return the result of `convert_and_validate`, without its checks of the library version and the source file."""
    try:
        trees = family.trees(training)
        if family.response_method is None:
            return trees, None
        validator = ModelValidator(family, trees, training.schema, family.relative_tolerance)
        usable_mask = find_usable_rows(trees, training.rows)
        if validator.describe_mismatch(table, training.rows, usable_mask):
            raise UnsupportedModelError("its trees, as read, do not give its own predictions")
        # A pipeline's steps may depend on the batch even though its trees do not.
        validator.validate_batch_independence(table.index, training.rows, usable_mask)
        return trees, validator
    except UnsupportedModelError as reason:
        black_box = BlackBox.from_family(family, training, str(reason))
    tolerance = max(family.relative_tolerance, REPEATABILITY_TOLERANCE)
    validator = ModelValidator(family, black_box, training.schema, tolerance)
    usable_mask = find_usable_rows(black_box, training.rows)
    if mismatch := validator.describe_mismatch(table, training.rows, usable_mask):
        validator.validate_determinism(training.rows[usable_mask][:STRIDED_ROW_COUNT])
        raise InputError(f"For reference row {mismatch}. {ENCODING_HINT}")
    validator.validate_batch_independence(table.index, training.rows, usable_mask)
    sample_rows = training.rows[select_validation_rows(training.schema, training.rows, usable_mask)]
    return _attach_linear_terms(_attach_native_shap(black_box, training, sample_rows), training, sample_rows), validator


def _attach_native_shap(black_box: BlackBox, training: TrainingData, rows: np.ndarray) -> BlackBox:
    """Return `black_box` with its library's Shapley routine, if that reproduces its scores on a sample of `rows`."""
    rows = rows[make_strided_slice(len(rows), SINGLE_ROW_CHECK_COUNT)]
    try:
        native_shap = black_box.family.build_native_shap(training)
        actual = native_shap.reconstruct_scores(rows)
    except Exception:  # This is an `UnsupportedModelError` or any error from the library.
        return black_box
    expected = black_box.predict(rows)
    tolerance = REPEATABILITY_TOLERANCE * np.abs(expected).max()
    is_consistent = actual.shape == expected.shape and np.allclose(actual, expected, rtol=0, atol=tolerance)
    return replace(black_box, native_shap=native_shap) if is_consistent else black_box


def _attach_linear_terms(black_box: BlackBox, training: TrainingData, rows: np.ndarray) -> BlackBox:
    """Return `black_box` with its linear terms, if on `rows` they sum to its output before the link function."""
    family, outputs = black_box.family, black_box.output_order
    try:
        linear = family.build_linear_terms(training)
    except UnsupportedModelError as reason:
        return replace(black_box, description=f"{family.name} ({reason})") if str(reason) else black_box
    if len(linear.intercepts) != len(outputs):
        return black_box
    sums = [linear.compute_terms(rows, output).sum(axis=1) + linear.get_intercept(output) for output in outputs]
    table = training.schema.decode(rows)
    if (inner_output := family.compute_inner_output(table)) is not None:
        expected = inner_output.reshape(len(rows), -1)
    elif black_box.classes:
        expected = np.reshape(family.call_method("decision_function", table), (len(rows), -1))
    else:
        expected = np.log(black_box.predict(rows)) if linear.output_unit == LOG_PREDICTION else black_box.predict(rows)
    actual = np.column_stack(sums)[:, -expected.shape[1] :]  # A binary decision function has only the last output.
    if not np.allclose(actual, expected, rtol=0, atol=BATCH_TOLERANCE * np.abs(expected).max()):
        return black_box
    return replace(black_box, linear=linear, description=f"{black_box.description}, a linear model")
