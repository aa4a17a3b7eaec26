"""Validate the arguments of a public function against its type annotations.

The packages apply `export_value` to every name that they export, so a new public function needs no code of its own.
"""

import functools
import inspect
import numbers
import os
import reprlib
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar, Union, cast, get_args, get_origin

import numpy as np

from explainers.core.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

PACKAGES = ("explainers.", "limewood.")
# A column name can be an integer, and the functions check the range of a number themselves.
ACCEPTED_TYPES: dict[Any, tuple[type, ...]] = {
    types.NoneType: (types.NoneType,),
    bool: (numbers.Integral, np.bool_, types.NoneType),
    int: (numbers.Real,),
    float: (numbers.Real,),
    str: (str, numbers.Integral),
    Path: (os.PathLike,),
}
HINTS = {
    "Study": "Create one with Study(model, reference) or load_study(name).",
    "Explanation": "Create one with explain_lime, explain_shap or explain_floor.",
}


def validate_arguments(function: F) -> F:
    """Return `function` with a check that raises `InputError` for an argument of the wrong type.

    Only Limewood's classes, scalars, paths, sequences and mappings are checked. Any other annotation accepts anything.
    """
    parameters = inspect.signature(function).parameters
    function_name = function.__qualname__.removesuffix(".__init__")
    positional_names = [name for name, value in parameters.items() if value.kind is value.POSITIONAL_OR_KEYWORD]

    def validate_argument(name: str, value: Any) -> Any:
        if parameter := parameters.get(name):
            value = _normalize_scalar(value, parameter.annotation)
            if not _is_instance(value, parameter.annotation):
                raise InputError(_describe_mismatch(function_name, parameter, value))
        return value

    @functools.wraps(function)
    def call_validated(*arguments: Any, **keywords: Any) -> Any:
        # Python reports surplus, unknown and absent arguments itself, in the call below.
        return function(
            *map(validate_argument, positional_names, arguments),
            *arguments[len(positional_names) :],
            **{name: validate_argument(name, value) for name, value in keywords.items()},
        )

    return cast(F, call_validated)


def export_value(value: Any, package_name: str) -> Any:
    """Return `value` as the package exports it. A function validates its arguments, and pickles under that package."""
    if not inspect.isfunction(value):
        return value
    exported = validate_arguments(value)
    exported.__module__ = package_name
    return exported


def _get_alternatives(annotation: Any) -> tuple[Any, ...]:
    """Return the members of the union `annotation`, or `annotation` alone if it is not a union."""
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _normalize_scalar(value: Any, annotation: Any) -> Any:
    """Unwrap a zero-dimensional array for a scalar parameter, and convert a float such as 2.0 for an int parameter."""
    alternatives = [alternative for alternative in _get_alternatives(annotation) if alternative is not types.NoneType]
    if isinstance(value, np.ndarray) and value.ndim == 0 and alternatives in ([bool], [int], [float], [str]):
        value = value.item()
    if alternatives == [int] and isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value)
    return value


def _is_instance(value: object, annotation: Any) -> bool:
    """Return whether `value` satisfies `annotation`. A number is never accepted as a path."""
    alternatives = _get_alternatives(annotation)
    if Path in alternatives and isinstance(value, numbers.Number):
        return False
    return any(_matches_alternative(value, alternative) for alternative in alternatives)


def _matches_alternative(value: Any, annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin is Mapping:
        return hasattr(value, "items")
    if origin in (Sequence, list):
        if isinstance(value, str) or not np.iterable(value):
            return False
        (item_type,) = get_args(annotation)
        has_checked_items = _is_package_class(item_type) and isinstance(value, list | tuple)
        return not has_checked_items or all(isinstance(item, item_type) for item in value)
    if origin is IO:
        return hasattr(value, "write")
    if annotation in ACCEPTED_TYPES:
        return isinstance(value, ACCEPTED_TYPES[annotation])
    return not _is_package_class(annotation) or isinstance(value, annotation)


def _is_package_class(annotation: Any) -> bool:
    return inspect.isclass(annotation) and annotation.__module__.startswith(PACKAGES)


def _describe_type(annotation: Any) -> str:
    origin = get_origin(annotation)
    if origin in (Sequence, list):
        (item_type,) = get_args(annotation)
        return f"a list of {item_type.__name__}" if item_type is str or _is_package_class(item_type) else "a list"
    names = {types.NoneType: "None", Mapping: "a mapping", IO: "a binary file"}
    if name := names.get(origin or annotation):
        return name
    return f"{'an' if annotation.__name__[0] in 'AEIOUaeiou' else 'a'} {annotation.__name__}"


def _describe_mismatch(function_name: str, parameter: inspect.Parameter, value: object) -> str:
    alternatives = _get_alternatives(parameter.annotation)
    expected = " or ".join(map(_describe_type, alternatives))
    actual = type(value).__name__
    if value is None:
        actual = "None"
    elif isinstance(value, str | numbers.Number | list | tuple):
        actual += f" {reprlib.repr(value)}"
    hint = HINTS.get(getattr(alternatives[0], "__name__", ""), "")
    return f"{function_name}: {parameter.name} must be {expected}; got {actual}. {hint}".rstrip()
