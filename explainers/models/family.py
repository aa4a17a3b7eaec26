"""`Family`, the adapter for one type of model, and the registry that selects a family for a model."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.dates import DateEncoder
from explainers.core.errors import InputError
from explainers.core.formatting import to_text
from explainers.models import sklearn_compat
from explainers.models.decision_rules import ArgmaxRule, DecisionRule
from explainers.models.encoding import CategorySpec
from explainers.models.linear import LinearTerms
from explainers.models.native_shap import NativeShap
from explainers.models.pipelines.introspection import ColumnMoments, find_dropped_columns, find_scaler_moments
from explainers.models.protocol import TrainingData, UnsupportedModelError
from explainers.models.serialization.sklearn_versions import describe_version_mismatch, report_version_mismatch
from explainers.models.tree_model import TreeModel

if TYPE_CHECKING:
    from explainers.models.families.r.formula import ResponseTransform

NAME_ATTRIBUTES = ("feature_names_in_", "feature_names_", "feature_name_", "feature_names")
RESPONSE_METHODS = ("predict_proba", "decision_function", "predict")
MULTIPLE_TARGETS_MESSAGE = (
    "The model has several targets or labels per row. Fit one model per target, and explain each."
)


@dataclass(frozen=True, eq=False)
class Family:
    """Adapter between Limewood and one fitted model. Subclass it, and `register` the subclass, to support a library.

    The defaults follow scikit-learn's conventions, so override only what differs. A subclass usually implements `takes`
    and, for exact explanations, `trees`. If the model has neither `predict` nor `predict_proba` and is not callable,
    override `scores`, and set `response_method` to the one of `RESPONSE_METHODS` whose kind of score it returns.

    Parameters
    ----------
    model : object
        The fitted model.
    categories : mapping of int to CategorySpec, optional
        The model's categorical columns, by index. `resolve_categories` sets it.

    Attributes
    ----------
    model_modules : tuple of str
        The modules that define this family's model classes, for the default `takes`.
    suffixes : tuple of str
        The suffixes of the files that `load` reads.
    """

    model: Any
    categories: Mapping[int, CategorySpec] = field(default_factory=dict)

    model_modules: ClassVar[tuple[str, ...]] = ()
    suffixes: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def takes(cls, model: Any) -> bool:
        """Return whether this family handles `model`.

        Parameters
        ----------
        model : object
            Any object that a user passed as a model.

        Returns
        -------
        bool
            By default, whether one of `model_modules` defines the model's class, or true if none is listed. This test
            imports no library, and excludes users' subclasses, which may predict differently.
        """
        return not cls.model_modules or get_module_name(model) in cls.model_modules

    @staticmethod
    def load(data: bytes, name: str) -> Any:
        """Return the model in `data`, the contents of the file `name`, or None if it is not in this family's format."""
        return None

    def validate_against_file(self, table: pd.DataFrame) -> None:
        """Raise `InputError` if the model was rebuilt from a file whose own predictions for `table` differ."""

    def make_snapshot(self) -> Self:
        """Return this family with a copy of the model, so that refitting the original does not affect a study."""
        return replace(self, model=copy.deepcopy(self.model))

    def apply_options(self, missing: float | None, rounds: int | None) -> Self:
        """Return this family with the options `missing` and `rounds`, which an XGBoost file does not record."""
        if missing is not None or rounds is not None:
            raise InputError(
                options.MISSING + " and " + options.ROUNDS + " apply only to an XGBoost model. Leave them unset."
            )
        return self

    def resolve_categories(self, table: pd.DataFrame) -> Self:
        """Return this family with `categories` set for `table`, the reference in the model's column order."""
        with report_version_mismatch(self.model):
            return replace(self, categories=self.find_categories(table))

    def find_categories(self, table: pd.DataFrame) -> dict[int, CategorySpec]:
        """Return the columns of `table` that the model treats as categorical, by index."""
        return {}

    def find_date_encoders(self, table: pd.DataFrame, max_year: int | None) -> tuple[dict[str, DateEncoder], list[str]]:
        """Return the encoders, by name, of the date columns of `table` that the model takes as numbers, and notes.

        `max_year` is the latest year that a two-digit year can denote.
        """
        return {}, []

    @property
    def response_transform(self) -> "ResponseTransform | None":
        """For regression, the transformation of the target that the model predicts, if any."""
        return None

    @property
    def name(self) -> str:
        """The name of the model's class or function."""
        return getattr(self.model, "__name__", type(self.model).__name__)

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes for the user on how the model was interpreted."""
        return describe_version_mismatch(self.model)

    @cached_property
    def columns(self) -> list[str] | None:
        """The training column names in order, or None if the model stores none or only positions."""
        for attribute in NAME_ATTRIBUTES:
            names = getattr(self.model, attribute, None)
            if isinstance(names, list | tuple | np.ndarray | pd.Index) and len(names):
                is_positional = [str(name) for name in names] == [str(index) for index in range(len(names))]
                return None if is_positional else [str(name) for name in names]
        return None

    @property
    def column_count(self) -> int | None:
        """The number of input columns, or None if it is unknown."""
        return getattr(self.model, "n_features_in_", None) or None

    @property
    def ignored(self) -> frozenset[int]:
        """The indices of the input columns that the model requires but, by its structure, never reads."""
        return find_dropped_columns(self.model)

    @property
    def training_moments(self) -> dict[int, ColumnMoments]:
        """The training mean and standard deviation of each column for which the model stores them, by index."""
        return find_scaler_moments(self.model)

    @property
    def sparse_fill_value(self) -> float:
        """The value that the model assumes for an absent entry of a sparse matrix."""
        return 0.0

    @property
    def offset_parameter(self) -> str | None:
        """The name of the training parameter for a per-row offset, such as "base_margin", which no model stores.

        It is None unless the objective makes the mean score on the training rows converge to their mean label when
        there is no offset.
        """
        return None

    @property
    def starts_from_mean_label(self) -> bool:
        """Whether, without an offset, boosting is known to start from the mean label."""
        return False

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's class labels as text, in the order of its scores. Empty for regression."""
        return tuple(to_text(label) for label in getattr(self.model, "classes_", ()))

    @property
    def rule(self) -> DecisionRule | None:
        """The rule by which the model predicts a class from its scores, or None if it defines none."""
        return ArgmaxRule()

    @property
    def positive_class_index(self) -> int | None:
        """The index of the class that the model declares as positive, if any."""
        return None

    @property
    def response_method(self) -> str | None:
        """The name of the model's method that returns scores, or None if the model cannot be called from Python."""
        candidates = RESPONSE_METHODS if self.classes else ("predict_proba", "predict")
        return next((name for name in candidates if hasattr(self.model, name)), "__call__")

    @property
    def relative_tolerance(self) -> float:
        """The maximum rounding error of the model's scores, as a fraction of the largest absolute score."""
        return 1e-9

    @property
    def requires_array(self) -> bool:
        """Whether the model was fitted on an array. A scikit-learn estimator without column names always was."""
        return self.columns is None and self.column_count is not None and sklearn_compat.is_estimator(self.model)

    def prepare_input(self, table: pd.DataFrame) -> Any:
        """Return `table` with the column names, dtypes and container type that the model requires."""
        table = table.reset_index(drop=True)
        for index, name in enumerate(table.columns):
            cast_column = self.categories.get(index, CategorySpec()).cast_column(table[name])
            if cast_column is not None:
                table[name] = cast_column
        if self.columns:
            return table.set_axis(self.columns, axis=1)
        return table.to_numpy() if self.requires_array else table

    def call_method(self, method: str, table: pd.DataFrame) -> Any:
        """Return the result of the model's `method` on the prepared `table`."""
        model_input = self.prepare_input(table)
        try:
            return getattr(self.model, method)(model_input)
        except Exception:
            if self.columns or self.column_count is None or isinstance(model_input, np.ndarray):
                raise
            # A model without column names may accept only arrays.
            return getattr(self.model, method)(model_input.to_numpy())

    def scores(self, table: pd.DataFrame) -> Any:
        """Score rows with the original model.

        Parameters
        ----------
        table : pandas.DataFrame
            The features, in the model's column order.

        Returns
        -------
        array-like
            One number or label per row, or one score per row and class.
        """
        assert self.response_method is not None
        return self.call_method(self.response_method, table)

    @property
    def has_native_labels(self) -> bool:
        """Whether `predict_labels` may differ from applying `rule` to the scores."""
        return bool(self.classes) and self.response_method != "predict" and hasattr(self.model, "predict")

    def predict_labels(self, table: pd.DataFrame) -> Any:
        """Return the model's predicted label for each row of `table`."""
        return self.call_method("predict", table)

    def trees(self, training: TrainingData) -> TreeModel:
        """Convert the model to trees. The caller validates the result against `scores`.

        Parameters
        ----------
        training : TrainingData
            The encoded reference: its `schema`, `rows`, `weights` and, if known, `target`.

        Returns
        -------
        TreeModel
            The model as a forest, with the model's class labels and order.

        Raises
        ------
        UnsupportedModelError
            If the model cannot be converted. It is then explained as a black box.
        """
        raise UnsupportedModelError

    def build_native_shap(self, training: TrainingData) -> NativeShap:
        """Return the library's Shapley value routine, for use if `trees` fails, or raise `UnsupportedModelError`."""
        raise UnsupportedModelError

    def build_linear_terms(self, training: TrainingData) -> LinearTerms:
        """Return the model as per-feature terms, for use if `trees` fails, or raise `UnsupportedModelError`."""
        raise UnsupportedModelError

    def compute_inner_output(self, table: pd.DataFrame) -> np.ndarray | None:
        """For a wrapper that transforms a linear model's output, return that untransformed output for `table`."""
        return None


FAMILIES: list[type[Family]] = []
F = TypeVar("F", bound=type[Family])


def register(family: F) -> F:
    """Register a family, with precedence over the built-in families and those registered earlier.

    Parameters
    ----------
    family : type
        A subclass of `Family`.

    Returns
    -------
    type
        `family`, so that this function can be used as a class decorator.
    """
    FAMILIES.insert(0, family)
    return family


def resolve_family(model: Any) -> Family:
    """Return `model` wrapped in the first registered family that takes it, or else in the generic `Family`."""
    return next((family for family in FAMILIES if family.takes(model)), Family)(model)


def get_module_name(model: Any) -> str:
    """Return the name of the module that defines the class of `model`."""
    return type(model).__module__
