"""Typed parameters of the URL's query string. Each class parses one type of value."""

import json
import math
from collections.abc import Iterable
from typing import Generic, Self, TypeVar

from explainers.core.errors import InputError
from explainers.core.formatting import truncate_text

T = TypeVar("T")


def parse_float(text: str) -> float | None:
    """Return `text` as a float, or None if it is not a number."""
    try:
        return float(text)
    except ValueError:
        return None


class UrlKey(str, Generic[T]):
    """The name of a query parameter whose text parses to a `T`.

    The parameter has the text `default` if the URL omits it, and returns to it whenever one of the keys `reset_by`
    changes. A key is a `str`, so it serializes as its name in a query string or in JSON.
    """

    default: str
    reset_by: frozenset[str]

    def __new__(cls, name: str, default: str = "", reset_by: Iterable[str] = ()) -> Self:
        key = super().__new__(cls, name)
        key.default, key.reset_by = default, frozenset(reset_by)
        return key

    def parse(self, text: str) -> T:
        """Return the value that `text` represents."""
        raise NotImplementedError


class TextKey(UrlKey[str]):
    """A parameter that holds any text."""

    def parse(self, text: str) -> str:
        return text


class FlagKey(UrlKey[bool]):
    """A parameter that is true only for the text "1"."""

    def parse(self, text: str) -> bool:
        return text == "1"


class ListKey(UrlKey[list[str]]):
    """A parameter that holds comma-separated items. Empty items are dropped."""

    def parse(self, text: str) -> list[str]:
        return [item for item in text.split(",") if item]


class FloatKey(UrlKey[float | None]):
    """A parameter that holds a finite number. Any other text parses to None."""

    def parse(self, text: str) -> float | None:
        value = parse_float(text)
        return value if value is not None and math.isfinite(value) else None


class IntegerKey(UrlKey[int | None]):
    """A parameter that holds a number, truncated to an integer, or is empty (None). Other text raises InputError."""

    def parse(self, text: str) -> int | None:
        if not text.strip():
            return None
        value = parse_float(text)
        if value is None or not math.isfinite(value):
            raise InputError(f"The URL parameter {self} must be a number, not {truncate_text(text)!r}.")
        return int(value)


class MappingKey(UrlKey[dict[str, str]]):
    """A parameter that holds a JSON object, with values parsed as text, or is empty. Other text raises InputError."""

    def parse(self, text: str) -> dict[str, str]:
        try:
            return {name: str(value) for name, value in json.loads(text or "{}").items()}
        except (ValueError, AttributeError):
            raise InputError(
                f"The URL parameter {self} has the damaged value {truncate_text(text)!r}; it must be a JSON object. "
                "Remove it from the URL."
            ) from None
