"""`InputError`, and helpers that build its messages."""

import difflib
import numbers
import re
import reprlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_QUOTED_LENGTH = 200  # Characters of another library's error message.
MAX_SUGGESTION_CANDIDATES = 2000  # The number of names that are searched for a near match.
# XGBoost and CatBoost start a message with a C++ source location, and LightGBM ends it with one.
SOURCE_LOCATION = re.compile(r"(\[[\d:]+\] )?\S+\.(cc|cpp|cu|h|hpp):\d+: | at \S+\.(cpp|h|hpp), line \d+ \.")


class InputError(ValueError):
    """Invalid input: a file, table, model or argument that Limewood cannot use.

    The message names the cause and the remedy, and can be shown to a user. This is a subclass of `ValueError`.

    Examples
    --------
    >>> import explainers as ex
    >>> try:
    ...     ex.explain_shap(ex.load_study("iris"), label="setossa")
    ... except ex.InputError as error:
    ...     print(error)
    There is no class 'setossa'. Did you mean 'setosa'?
    """


class ScoringError(InputError):
    """The user's model raised an exception. `reason` is the summary of that exception."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The model could not score the data: {reason}")
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return ScoringError, (self.reason,)  # The default would pass the whole message as `reason`.


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` of `items` with commas, and count the rest: "a, b and 3 more"."""
    names = [str(item) for item in items]
    if len(names) <= max_count:
        return ", ".join(names)
    return f"{', '.join(names[:max_count])} and {len(names) - max_count:,} more"


def summarize_error(error: BaseException) -> str:
    """Return the first line of a third-party `error`, truncated and without C++ source locations."""
    if not (lines := str(error).strip().splitlines()):
        return type(error).__name__
    return SOURCE_LOCATION.sub("", lines[0][: 5 * MAX_QUOTED_LENGTH])[:MAX_QUOTED_LENGTH]


def describe_validation_error(error: "ValidationError") -> str:
    """Return "key: reason" for the first failure in the pydantic `error`, with the value if it is a scalar."""
    first_error = error.errors()[0]
    reason = first_error["msg"]
    if first_error["type"] == "extra_forbidden":
        reason = "this key is not known"
    elif first_error["loc"] and isinstance(first_error["input"], str | int | float):
        reason += f"; got {reprlib.repr(first_error['input'])}"
    return f"{'.'.join(map(str, first_error['loc'])) or 'the value'}: {reason}"


def check_count(name: str, count: object) -> None:
    """Raise `InputError` unless `count`, the value of the parameter `name`, is a positive integer."""
    if not isinstance(count, numbers.Integral) or int(count) < 1:
        raise InputError(f"{name} must be an integer of at least 1, not {count!r}.")


def find_name_index(name: object, choices: Iterable[object], noun: str) -> int:
    """Return the index of `name` in `choices`, compared as text.

    Without an exact match, a unique match that ignores letter case and surrounding whitespace is accepted. Otherwise
    raises an `InputError` that calls the choices `noun` and suggests the closest one.
    """
    requested = str(name)
    names = [str(item) for item in choices]
    if requested in names:
        return names.index(requested)
    matching_indices = [i for i, item in enumerate(names) if item.strip().casefold() == requested.strip().casefold()]
    if len(matching_indices) == 1:
        return matching_indices[0]
    suggestions = [names[i] for i in matching_indices]
    suggestions = suggestions or difflib.get_close_matches(requested, names[:MAX_SUGGESTION_CANDIDATES], n=1)
    alternatives = " or ".join(map(repr, suggestions))
    hint = f"Did you mean {alternatives}?" if suggestions else f"Choose from {format_list(names)}."
    raise InputError(f"There is no {noun} {requested!r}. {hint}")
