"""The interface that explanation methods require of a model, and the input for converting one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from explainers.core.errors import InputError
from explainers.core.schema import Schema
from explainers.models.native_shap import NativeShap

if TYPE_CHECKING:
    from explainers.models.tree_model import TreeModel


class UnsupportedModelError(Exception):
    """The model cannot be converted to the requested form, and is explained as a black box instead.

    The optional message is a clause, such as "it has linear leaves", that becomes part of the model's description.
    """


class LinearForm(Protocol):
    """A model's output before its link function, as one term per feature. Two classes have the outputs (−x, x)."""

    @property
    def output_unit(self) -> str: ...

    def compute_terms(self, rows: np.ndarray, output: int) -> np.ndarray:
        """Return each feature's term of `output` for the encoded `rows`, in the same shape, not necessarily centred."""

    def get_intercept(self, output: int) -> float:
        """Return the constant that is added to the terms of `output`."""


class Capabilities(Protocol):
    """What the explanation methods can do with a model. Every implementation of `Model` inherits these properties.

    Callers ask for a capability, not for a type of model, so that a new type changes only this class.
    """

    @property
    def has_trees(self: "Model") -> bool:
        """Whether single trees, impurity importance and SHAP interactions are available."""
        return self.trees is not None

    @property
    def has_additive_trees(self: "Model") -> bool:
        """Whether the score is a sum of trees, so that its mean over perturbed rows can be computed exactly."""
        return self.trees is not None and self.trees.is_additive

    @property
    def has_exact_attributions(self: "Model") -> bool:
        """Whether Limewood computes exact SHAP values and contributions. If not, the model is a black box."""
        return self.trees is not None or self.linear is not None

    @property
    def has_fast_shap(self: "Model") -> bool:
        """Whether SHAP values are available without the permutation explainer, and so for many rows."""
        return self.has_exact_attributions or self.native_shap is not None

    @property
    def has_path_dependent_shap(self: "Model") -> bool:
        """Whether SHAP values can use each node's training weight (its cover) in place of a background sample."""
        return self.trees is not None or self.native_shap is not None

    @property
    def may_transform_columns(self: "Model") -> bool:
        """Whether exact attributions may pass through preprocessing steps, which could mix the columns of new cases."""
        return self.linear is not None or (self.trees is not None and self.trees.recoder is None)

    @property
    def attribution_unit(self: "Model") -> str:
        """The unit in which Limewood's SHAP values and contributions are additive without rescaling."""
        exact_model = self.linear or self.trees
        return self.unit if exact_model is None else exact_model.output_unit


@runtime_checkable
class Model(Capabilities, Protocol):
    """A model that scores encoded rows: a float matrix with level codes for categories and NaN for missing values."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels as text; empty for regression. The second of two is the positive class."""

    @property
    def unit(self) -> str:
        """The unit of a score; empty for regression, where it is the target's unit."""

    @property
    def description(self) -> str: ...  # The model's name in messages and reports.

    @property
    def digest(self) -> str | None:
        """A hash of everything that determines a result, for cache keys, or None if there is no reliable one."""

    @property
    def fingerprint(self) -> str | None:
        """The hash that reports print. Unlike `digest`, it stays the same from release to release."""

    @property
    def trees(self) -> "TreeModel | None":
        """The model as a forest, or None if it is not a tree model."""

    @property
    def linear(self) -> LinearForm | None:
        """The model as a sum of per-feature terms, or None if it is not linear."""

    @property
    def native_shap(self) -> NativeShap | None:
        """The Shapley value routine of the model's library, if the model is a black box that has one."""

    @property
    def native_classifier(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """A function from encoded rows to class indices, if the predicted class may disagree with the scores."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return scores of shape (row_count, output_count): one output per class, or one for regression."""

    def supports_missing(self, feature_index: int) -> bool:
        """Return whether the model can score a row in which the feature `feature_index` is missing."""

    def relabel_classes(self, classes: tuple[str, ...], order: list[int]) -> "Model":
        """Return the model with the labels `classes`, whose output k is this model's output `order[k]`."""


@dataclass(frozen=True)
class TrainingData:
    """The encoded reference, from which a model is converted or fitted.

    `rows` has shape (row_count, feature_count). `weights` and, if known, `target` have one entry per row. `classes` are
    the labels that the user gave for the model's outputs, if any.
    """

    schema: Schema
    rows: np.ndarray
    weights: np.ndarray
    target: np.ndarray | None = None
    classes: tuple[str, ...] = ()


def require_trees(model: Model, purpose: str) -> "TreeModel":
    """Return `model.trees`, or raise an `InputError` that starts with `purpose`, such as "forestFloor needs"."""
    if model.trees is None:
        raise InputError(f"{purpose} a tree model, and this is {model.description}.")
    return model.trees
