"""Errors and notes that refer to options, which each interface renders under its own name.

Build a message by concatenation, never with an f-string::

    raise InputError(f"{file_name} has several tables. Set " + options.SHEET + " to one of them.")
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NoReturn

Interface = Literal["python", "cli", "dashboard"]


@dataclass(frozen=True)
class Option:
    """The name of a setting in each interface, or a phrase of advice that differs between the interfaces.

    `manifest` replaces all three names in a study that is opened from study.toml. It is empty if study.toml has no
    such key.
    """

    python: str
    cli: str
    dashboard: str
    manifest: str = ""

    def __add__(self, other: "str | Option") -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def __format__(self, format_spec: str) -> NoReturn:
        raise TypeError(f"Option {self.cli!r} cannot be formatted into a string. Concatenate it with +.")


class Message(str):
    """A string that keeps its options in `parts`. Its string value has their Python names.

    Concatenation with + preserves the options. Formatting and the other `str` methods return a plain string.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: str | Option) -> "Message":
        flattened = tuple(item for part in parts for item in (part.parts if isinstance(part, Message) else [part]))
        message = super().__new__(cls, _render_parts(flattened, "python"))
        message.parts = flattened
        return message

    def __add__(self, other: str | Option) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)


def _render_parts(parts: Iterable[str | Option], interface: Interface) -> str:
    return "".join(getattr(part, interface) if isinstance(part, Option) else part for part in parts)


def get_message(error: BaseException) -> str:
    """Return `str(error)` with its options preserved, for use inside another error or a note."""
    return error.args[0] if error.args and isinstance(error.args[0], Message) else str(error)


def render_message(message: str | BaseException, interface: Interface) -> str:
    """Return the text of a note or an error, with each option named as `interface` names it."""
    text = get_message(message) if isinstance(message, BaseException) else message
    return _render_parts(text.parts, interface) if isinstance(text, Message) else text


def bind_manifest_keys(message: str) -> str:
    """Return `message` with each option replaced by its `manifest` text, if it has a key in study.toml."""
    if not isinstance(message, Message):
        return message
    parts = tuple(part.manifest or part if isinstance(part, Option) else part for part in message.parts)
    return message if parts == message.parts else Message(*parts)  # An unchanged Note keeps its kind.
