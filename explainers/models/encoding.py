"""Translate between a study's codes for levels and classes and those of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError, format_list
from explainers.core.formatting import to_text
from explainers.core.schema import Feature, Schema
from explainers.models.protocol import UnsupportedModelError
from explainers.models.tree_model import Recoder

LEVELS_HINT = "List all the levels that the model was trained with, in their order (" + options.LEVELS + ")."
NUMERIC_INFERRED_TYPES = ("integer", "floating", "mixed-integer-float")


@dataclass(frozen=True)
class CategorySpec:
    """How a model expects one categorical column.

    `levels` are the model's levels in the order of its codes, and empty if it stores none. `dtype` is set if the model
    requires a pandas categorical, and `is_coded` if it requires numeric codes. `missing_value` is None or NaN, which
    encoders and imputers distinguish.
    """

    levels: tuple[Any, ...] = ()
    dtype: pd.CategoricalDtype | None = None
    is_coded: bool = False
    missing_value: Any = field(default=np.nan, compare=False)

    @classmethod
    def from_pandas_levels(cls, levels: Sequence[Any] | pd.Index) -> "CategorySpec":
        """Return the specification for a model that requires a pandas categorical with these `levels`."""
        try:
            dtype = pd.CategoricalDtype(levels)
        except (ValueError, TypeError) as error:
            raise InputError(f"The model's list of levels is damaged: {error}. Save the model again.") from None
        return cls(tuple(dtype.categories.tolist()), dtype)

    def cast_column(self, column: pd.Series) -> pd.Series | None:
        """Return `column` in the dtype that the model requires, or None if it needs no cast."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            return pd.to_numeric(column.astype(object)) if self.is_coded else None
        if self.dtype is not None:
            model_levels = set(self.levels)
            unseen = [level for level in column.dropna().unique().tolist() if level not in model_levels]
            categories = self.dtype.categories.append(pd.Index(unseen)) if unseen else self.dtype.categories
            return pd.Series(pd.Categorical(column.astype(object), categories), column.index)
        if column.dtype == object and pd.api.types.infer_dtype(column) in NUMERIC_INFERRED_TYPES:
            return pd.to_numeric(column)
        return None


def sort_unique_labels(target: np.ndarray) -> tuple[str, ...]:
    """Return the distinct labels of `target` in scikit-learn's order: numerically if all are numbers, else as text."""
    labels = pd.Series(target).dropna().unique().tolist()
    numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
    return tuple(sorted(labels, key=float if numbers.notna().all() else str))


def encode_target(target: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    """Return `target` with shape (row_count, output_count), one-hot encoded if there are `classes`."""
    return np.array([target == name for name in classes] if classes else [target], float).T


def make_code_table(feature: Feature, model_levels: Sequence[Any], first_code: int = 0) -> np.ndarray:
    """Return the model's code for each level of `feature`: `first_code` plus its index in `model_levels`, or NaN."""
    codes = {to_text(level): code for code, level in enumerate(model_levels, first_code)}
    return np.array([codes.get(to_text(level), np.nan) for level in feature.levels or ()], float)


def parse_numeric_levels(feature: Feature) -> np.ndarray:
    """Return the levels of `feature` as floats, for a model that was trained on numbers in that column."""
    try:
        return np.array(feature.levels, float)
    except TypeError:
        raise InputError(
            f"Column {feature.name!r} holds dates or durations, but the model was trained on numbers there. "
            "Convert the column as you did for training."
        ) from None
    except ValueError:
        raise InputError(
            f"Column {feature.name!r} holds text ({format_list(feature.levels or (), 3)}), but the model was trained "
            "on numbers there. Give the whole pipeline, with its encoder."
        ) from None


def make_recoder(schema: Schema, categories: Mapping[int, CategorySpec]) -> Recoder:
    """Return a `Recoder` from `schema`'s level codes to the codes in `categories`, or else to the levels' values."""
    tables = {}
    for index, feature in enumerate(schema):
        if feature.levels is not None:
            model_levels = categories.get(index, CategorySpec()).levels
            tables[index] = make_code_table(feature, model_levels) if model_levels else parse_numeric_levels(feature)
    return Recoder(tables)


def make_level_sets(set_count: int, set_indices: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return a boolean table of shape (set_count, max_code + 2) in which set `set_indices[i]` contains `codes[i]`.

    The last column is false, and represents all higher codes.
    """
    if not 0 <= codes.min(initial=0) <= codes.max(initial=0) < 100_000:
        raise UnsupportedModelError("its category codes are too large")
    membership = np.zeros((set_count, codes.max(initial=0) + 2), bool)
    membership[set_indices, codes] = True
    return membership


def unpack_level_sets(bitsets: np.ndarray) -> np.ndarray:
    """Return the table of `make_level_sets` for `bitsets`, which has one row of 32-bit words per set."""
    bits = np.unpackbits(bitsets.astype("<u4", order="C").view(np.uint8), axis=1, bitorder="little")
    return make_level_sets(len(bitsets), *bits.nonzero())
