"""Trace which of the user's columns each output column of a pipeline's fitted steps is derived from.

Known scikit-learn steps are traced through their fitted attributes. All others are probed: they are run on sample rows
with shuffled columns, to observe which outputs change.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from explainers.models.encoding import CategorySpec
from explainers.models.family import get_module_name
from explainers.models.pipelines import probing
from explainers.models.pipelines.introspection import is_pipeline, list_active_steps
from explainers.models.pipelines.probing import compare_columns, to_dataframe
from explainers.models.protocol import UnsupportedModelError
from explainers.models.sklearn_compat import count_one_hot_columns, get_input_indices, select_columns

COLUMNWISE_TRANSFORMERS = {
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "QuantileTransformer", "PowerTransformer"),
    "Binarizer",
}
ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
MULTIPLE_SOURCES = -1  # The source index of a column that is not derived from exactly one of the user's columns.


@dataclass(frozen=True)
class ColumnOrigin:
    """The indices of the user's columns, `sources`, on which one column may depend.

    `ambiguity` is the reason why the column cannot be attributed to a single source, or empty. `is_unchanged` means
    that it equals its source except for imputed values. `is_constant` means that it was constant in all probed rows, so
    its true sources are unknown.
    """

    sources: frozenset[int]
    ambiguity: str = ""
    is_unchanged: bool = False
    is_constant: bool = False

    @property
    def source_index(self) -> int:
        """The index of the only source, or `MULTIPLE_SOURCES` unless there is exactly one."""
        return min(self.sources) if len(self.sources) == 1 else MULTIPLE_SOURCES

    @property
    def as_transformed(self) -> "ColumnOrigin":
        """The origin of a column that is computed from this one alone, and so is not unchanged."""
        return replace(self, is_unchanged=False)

    @classmethod
    def from_inputs(cls, origins: Iterable["ColumnOrigin"], ambiguity: str) -> "ColumnOrigin":
        """Return the origin of a column that may depend on all `origins`. An upstream reason overrides `ambiguity`."""
        distinct = list(dict.fromkeys(origins))
        sources = frozenset[int]().union(*(origin.sources for origin in distinct))
        upstream_reasons = [origin.ambiguity for origin in distinct if origin.ambiguity and not origin.is_constant]
        return cls(sources, [*upstream_reasons, ambiguity][0] if len(sources) > 1 else "")


@dataclass(frozen=True, eq=False)
class StepInput:
    """The columns that a step receives: their `origins`, and a cached function that computes their rows for probing."""

    origins: Sequence[ColumnOrigin]
    get_rows: Callable[[], Any]

    @classmethod
    def from_table(cls, column_count: int, get_rows: Callable[[], Any]) -> "StepInput":
        """Return the input of the first step: the user's `column_count` columns, unchanged."""
        origins = [ColumnOrigin(frozenset([index]), is_unchanged=True) for index in range(column_count)]
        return cls(origins, cache(get_rows))


def trace_columns(
    steps: Sequence[Any], columns: StepInput, categories: dict[int, CategorySpec]
) -> Sequence[ColumnOrigin]:
    """Return the origin of each column that `steps` produce from `columns`.

    Adds to `categories` the levels of each encoder that receives an unchanged user column. Raises
    `UnsupportedModelError` if a step cannot be traced.
    """
    for step in steps:
        columns = StepInput(_trace_step(step, columns, categories), _defer_transform(step, columns))
    return columns.origins


def _defer_transform(step: Any, columns: StepInput) -> Callable[[], Any]:
    """Return a cached function that applies `step` to `columns`."""
    return cache(lambda: step.transform(_copy_rows(columns.get_rows())))


def _copy_rows(rows: Any) -> Any:
    """Return a copy of `rows`, because a step may modify its input."""
    return rows.copy() if hasattr(rows, "copy") else rows


def _trace_step(step: Any, columns: StepInput, categories: dict[int, CategorySpec]) -> Sequence[ColumnOrigin]:
    """Return the origin of each output column of one `step`, as `trace_columns` does for several."""
    if step == "passthrough":
        return columns.origins
    if is_pipeline(step):
        return trace_columns(list_active_steps(step), columns, categories)
    # Other libraries reuse scikit-learn's class names for steps that behave differently.
    name = type(step).__name__ if get_module_name(step).startswith("sklearn.") else ""
    if name == "ColumnTransformer":
        return _trace_column_transformer(step, columns, categories)
    if name == "FeatureUnion":
        transformers = [transformer for _, transformer in step.transformer_list if transformer != "drop"]
        return [origin for transformer in transformers for origin in _trace_step(transformer, columns, categories)]
    if name in ENCODERS:
        for origin, levels in zip(columns.origins, step.categories_):
            if origin.is_unchanged:
                categories.setdefault(origin.source_index, CategorySpec(tuple(levels.tolist())))
    recorded = _trace_by_attributes(name, step, columns.origins) if name else None
    return _trace_by_probing(step, columns) if recorded is None else recorded


def _trace_column_transformer(
    transformer: Any, columns: StepInput, categories: dict[int, CategorySpec]
) -> list[ColumnOrigin]:
    """Trace each branch. One that cannot be traced is ambiguous, which matters only if its columns are used."""
    origins: list[ColumnOrigin] = []
    for key, step, selection in transformer.transformers_:
        inputs = [columns.origins[index] for index in get_input_indices(transformer)[key]]
        output_slice = transformer.output_indices_[key]
        if output_slice.stop == output_slice.start:
            continue
        try:
            origins += _trace_step(step, StepInput(inputs, _defer_selection(columns, selection)), categories)
        except UnsupportedModelError as reason:
            origins += [ColumnOrigin.from_inputs(inputs, str(reason))] * (output_slice.stop - output_slice.start)
    return origins


def _defer_selection(columns: StepInput, selection: Any) -> Callable[[], Any]:
    """Return a cached function that computes the columns `selection` of `columns`."""
    return cache(lambda: select_columns(columns.get_rows(), selection))


def _trace_by_attributes(name: str, step: Any, inputs: Sequence[ColumnOrigin]) -> Sequence[ColumnOrigin] | None:
    """Trace the scikit-learn `step` of class `name` through its fitted attributes, or return None if it is unknown."""
    if name == "FunctionTransformer" and step.func is None:
        return inputs
    if name == "SimpleImputer":
        # A column without training values has the statistic NaN, and is dropped by default.
        retained = compress(inputs, (step.statistics_ == step.statistics_) | step.keep_empty_features)
        indicator_indices = step.indicator_.features_ if step.add_indicator else ()
        return [*retained, *(inputs[index].as_transformed for index in indicator_indices)]
    if name == "MissingIndicator":
        return [inputs[index].as_transformed for index in step.features_]
    if name == "PolynomialFeatures":
        reason = f"its {name} step mixes columns"
        return [ColumnOrigin.from_inputs(compress(inputs, powers), reason) for powers in step.powers_]
    if hasattr(step, "get_support"):
        return [inputs[index] for index in step.get_support(indices=True)]
    counts = _count_outputs_per_input(name, step, len(inputs))
    if counts is None:
        return None
    counts = np.broadcast_to(counts, len(inputs))
    return [output_origin for origin, count in zip(inputs, counts) for output_origin in [origin.as_transformed] * count]


def _count_outputs_per_input(name: str, step: Any, column_count: int) -> Any:
    """Return how many columns `step` produces per input, as an int or one per input. None if it is not columnwise."""
    if name in COLUMNWISE_TRANSFORMERS or (name == "FunctionTransformer" and _is_elementwise(step.func)):
        return 1
    if name == "OneHotEncoder":
        return count_one_hot_columns(step)
    if name in (*ENCODERS, "SplineTransformer"):
        return len(step.get_feature_names_out()) // column_count
    if name == "KBinsDiscretizer":
        return 1 if step.encode == "ordinal" else step.n_bins_
    return None


def _is_elementwise(function: Any) -> bool:
    """Return whether `function` is a NumPy ufunc of one argument that maps each element separately."""
    return isinstance(function, np.ufunc) and function.nin == 1 and function.signature is None


def _trace_by_probing(step: Any, columns: StepInput) -> list[ColumnOrigin]:
    """Trace `step` by running it on the rows of `columns`. Raises `UnsupportedModelError` if that fails."""
    name = _format_step_name(step)
    mixed = ColumnOrigin.from_inputs(columns.origins, f"its {name} step mixes columns")
    try:
        with np.errstate(all="ignore"):
            if len(mixed.sources) < 2 or len({origin.sources for origin in columns.origins}) == 1:
                return _probe_single_source(step, columns, mixed)
            return _probe_multiple_sources(step, columns, mixed)
    except Exception as error:  # The user's step may raise any exception.
        raise UnsupportedModelError(f"its {name} step may mix columns") from error


def _probe_single_source(step: Any, columns: StepInput, origin: ColumnOrigin) -> list[ColumnOrigin]:
    """Trace a step whose inputs all share `origin`: only the column count and whether it is a copy are unknown."""
    output = _defer_transform(step, columns)()
    shape = np.shape(output)
    column_count = shape[1] if len(shape) > 1 else 1
    is_single = column_count == len(columns.origins) == 1
    is_copy = is_single and compare_columns(to_dataframe(output), to_dataframe(columns.get_rows())).all()
    return list(columns.origins) if is_copy else [origin] * column_count


def _probe_multiple_sources(step: Any, columns: StepInput, mixed: ColumnOrigin) -> list[ColumnOrigin]:
    """Trace `step` by shuffling its inputs. An output that depends on several groups of inputs gets origin `mixed`.

    Inputs with the same sources form one group, so that shuffling keeps them consistent, as one-hot columns must be.
    """
    sources = list(dict.fromkeys(origin.sources for origin in columns.origins))
    group_by_sources = {group_sources: group for group, group_sources in enumerate(sources)}
    groups = np.array([group_by_sources[origin.sources] for origin in columns.origins])
    before = to_dataframe(columns.get_rows())
    after = to_dataframe(_defer_transform(step, columns)())
    ambiguity = f"no reference row shows what one column of its {_format_step_name(step)} step is made from"
    origins = []
    for column, group in enumerate(probing.find_source_groups(step.transform, columns.get_rows(), groups).tolist()):
        if group == probing.MULTIPLE_GROUPS:
            origins.append(mixed)
        elif group == probing.NO_GROUP:
            origins.append(ColumnOrigin(mixed.sources, ambiguity, is_constant=True))
        else:
            indices = np.flatnonzero(groups == group).tolist()
            inputs = [columns.origins[index] for index in indices]
            is_copy = len(indices) == 1 and compare_columns(before.iloc[:, indices], after.iloc[:, [column]])[0]
            origins.append(inputs[0] if is_copy else ColumnOrigin.from_inputs(inputs, mixed.ambiguity))
    return origins


def _format_step_name(step: Any) -> str:
    """Return the class name of `step`, with the name of its function if it has one."""
    function = getattr(getattr(step, "func", None), "__name__", "<lambda>")
    return type(step).__name__ + ("" if function == "<lambda>" else f"({function})")
