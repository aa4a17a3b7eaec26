"""Families for models that belong to no library: plain functions and Limewood's own model classes."""

from typing import Any, Self

from explainers.models.family import RESPONSE_METHODS, Family
from explainers.models.protocol import Model
from explainers.models.training.model_spec import ModelSpec


class PredictionFunction(Family):
    """A function that maps a DataFrame to one number or label per row, or to one probability per row and class."""

    rule = None

    @staticmethod
    def takes(model: Any) -> bool:
        return callable(model) and not any(hasattr(model, name) for name in RESPONSE_METHODS)


class InternalModel(Family):
    """A `Model` that needs no conversion, or the `ModelSpec` from which Limewood fits one."""

    rule = None
    response_method = None

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, ModelSpec | Model)

    def make_snapshot(self) -> Self:
        return self

    def trees(self, training: object) -> Any:
        return self.model
