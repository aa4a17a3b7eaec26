"""Families that delegate to an inner estimator."""

from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any

from explainers.models.family import Family, resolve_family
from explainers.models.sklearn_compat import FROZEN_MODULE


def delegate_to(path: str) -> Any:
    """Return a read-only property that forwards to the attribute or method at `path`, such as "inner.classes"."""
    return property(attrgetter(path))


class OutputDelegate(Family):
    """Base class for a model whose scores and predicted classes are those of its `inner` family."""

    classes = delegate_to("inner.classes")
    rule = delegate_to("inner.rule")
    positive_class_index = delegate_to("inner.positive_class_index")
    response_method = delegate_to("inner.response_method")
    relative_tolerance = delegate_to("inner.relative_tolerance")
    sparse_fill_value = delegate_to("inner.sparse_fill_value")
    offset_parameter = delegate_to("inner.offset_parameter")
    starts_from_mean_label = delegate_to("inner.starts_from_mean_label")

    @cached_property
    def inner(self) -> Family:
        """The family that computes the output. A subclass must implement it."""
        raise NotImplementedError


class EstimatorWrapper(OutputDelegate):
    """A hyperparameter search or `FrozenEstimator`, which delegates its input as well as its output."""

    model_modules = (FROZEN_MODULE,)
    columns = delegate_to("inner.columns")
    column_count = delegate_to("inner.column_count")
    find_categories = delegate_to("inner.find_categories")
    prepare_input = delegate_to("inner.prepare_input")
    trees = delegate_to("inner.trees")
    build_native_shap = delegate_to("inner.build_native_shap")
    build_linear_terms = delegate_to("inner.build_linear_terms")
    compute_inner_output = delegate_to("inner.compute_inner_output")

    @classmethod
    def takes(cls, model: Any) -> bool:
        """Return whether `model` is a hyperparameter search with a `best_estimator_`, or a `FrozenEstimator`."""
        return hasattr(model, "best_estimator_") or super().takes(model)

    @property
    def wrapped_estimator(self) -> Any:
        return self.model.best_estimator_ if hasattr(self.model, "best_estimator_") else self.model.estimator

    @cached_property
    def inner(self) -> Family:
        return replace(resolve_family(self.wrapped_estimator), categories=self.categories)
