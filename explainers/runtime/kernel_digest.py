"""Hash all the code that numba compiles into a kernel, including the code and constants of other modules."""

import hashlib
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def compute_kernel_digest(kernel: Any) -> str:
    """Return a SHA-256 digest of the numba dispatcher `kernel` and of everything that it refers to.

    The digest covers the bytecode, compiler options, default arguments and referenced globals of `kernel` and,
    recursively, of each function that it calls. It does not depend on file paths or modification times.
    """
    return hashlib.sha256("\n".join(_describe_value(kernel, set())).encode()).hexdigest()


def _describe_value(value: Any, visited_functions: set[FunctionType]) -> Iterator[str]:
    """Yield strings that identify `value` in any process. A function in `visited_functions` is not expanded again."""
    if hasattr(value, "targetoptions"):  # A numba dispatcher.
        yield from _describe_value(tuple(sorted(value.targetoptions.items())), visited_functions)
    if callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        yield function.__qualname__
        if function not in visited_functions:
            visited_functions.add(function)
            closure_values = tuple(cell.cell_contents for cell in function.__closure__ or ())
            yield from _describe_value((function.__defaults__, closure_values), visited_functions)
            yield from _describe_code(function.__code__, function.__globals__, visited_functions)
    elif isinstance(value, tuple):
        yield f"{getattr(value, '_fields', len(value))}"
        for item in value:
            yield from _describe_value(item, visited_functions)
    elif isinstance(value, set | frozenset):  # The iteration order of a set varies between processes.
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, type | ModuleType):
        yield f"{value.__name__} {getattr(value, '_fields', '')}"
    else:
        yield repr(value)


def _describe_code(code: CodeType, namespace: dict[str, Any], visited_functions: set[FunctionType]) -> Iterator[str]:
    """Yield strings that identify the bytecode and constants of `code`, and the globals in `namespace` that it uses."""
    yield f"{code.co_code.hex()} {code.co_names} {code.co_varnames}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, namespace, visited_functions)
        else:
            yield from _describe_value(constant, visited_functions)
    referenced_values = [namespace[name] for name in code.co_names if name in namespace]
    # An access such as `module.function` lists both the module and its attribute in `co_names`.
    package = namespace["__name__"].partition(".")[0]
    modules = [value for value in referenced_values if isinstance(value, ModuleType)]
    for module in modules:
        if module.__name__.partition(".")[0] == package:
            referenced_values += [vars(module)[name] for name in code.co_names if name in vars(module)]
    yield from _describe_value(tuple(referenced_values), visited_functions)
