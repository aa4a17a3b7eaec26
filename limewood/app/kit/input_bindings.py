"""Two-way bindings between Shiny's inputs and reactive values, above all those of the URL."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from shiny import reactive, req, ui
from shiny.session import require_active_session

from explainers.core.formatting import to_text
from limewood.app.kit.events import UserEvent, on_user_event
from limewood.app.kit.url_keys import FlagKey, ListKey, parse_float
from limewood.app.kit.url_state import UrlState

Choices = Mapping[str, str] | Iterable[str]
TextGetter = Callable[[], str]


def format_input_value(value: Any) -> str:
    """Return the `value` of an input as URL text: "1" or "0" for a bool, and comma-separated for a list."""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, tuple | list):
        return ",".join(value)
    return "" if value is None else to_text(value)


def bind_input(
    id: str,
    get_text: TextGetter,
    update_input: Callable[[str], None],
    on_change: Callable[[str], None],
    scope: TextGetter | None = None,
) -> None:
    """Bind the input `id` of the current module to a reactive value, in both directions.

    `update_input` sends the result of `get_text` to the input; www/controls.js decides when to apply it. `on_change`
    receives only what the user enters, under the contract of `on_user_event`. `scope` identifies what the value belongs
    to, such as a case: an edit that began in another scope is discarded.
    """
    session = require_active_session(None)
    revision = reactive.value(object(), name="revision")

    def handle_event(event: UserEvent) -> None:
        revision.set(object())
        if scope is None or event.scope == scope():
            on_change(format_input_value(event.value))

    on_user_event(id, handle_event)

    @reactive.effect
    def _update_input() -> None:
        revision()  # The browser discards values while an event is in flight, and `on_change` may reject one.
        session.input[id].is_set()  # Shiny drops a message to an input that is not on the page yet.
        text = get_text()
        if scope is not None:
            session.send_input_message(id, {"scope": scope()})
        update_input(text)


def bind_select_input(
    id: str,
    choices: Callable[[], Choices],
    get_text: TextGetter,
    on_change: Callable[[str], None],
    scope: TextGetter | None = None,
) -> None:
    """Bind a select input as `bind_input` does, and send it the reactive `choices` whenever they change."""
    session = require_active_session(None)
    sent_choices: Choices | None = None

    @reactive.calc
    def copy_choices() -> dict[str, str] | list[str]:
        """Return a copy of `choices()`. `update_input` sends the choices only if this object's identity changed."""
        session.input[id].is_set()
        current_choices = choices()
        return dict(current_choices) if isinstance(current_choices, Mapping) else list(current_choices)

    def update_input(text: str) -> None:
        nonlocal sent_choices
        current_choices = copy_choices()
        ui.update_select(id, choices=None if current_choices is sent_choices else current_choices, selected=text)
        sent_choices = current_choices

    bind_input(id, get_text, update_input, on_change, scope)


def bind_text_input(
    id: str, get_text: TextGetter, on_change: Callable[[str], None], scope: TextGetter | None = None
) -> None:
    """Bind a text field as `bind_input` does."""
    bind_input(id, get_text, lambda text: ui.update_text(id, value=text), on_change, scope)


def bind_number_input(
    id: str, get_text: TextGetter, on_change: Callable[[str], None], scope: TextGetter | None = None
) -> None:
    """Bind a number field as `bind_input` does. The field is empty if `get_text` returns no number."""

    def update_input(text: str) -> None:
        require_active_session(None).send_input_message(id, {"value": format_input_value(parse_float(text))})

    bind_input(id, get_text, update_input, on_change, scope)


def bind_slider_input(
    id: str,
    get_value: Callable[[], float],
    get_range: Callable[[], "SliderRange"],
    on_change: Callable[[str], None],
    scope: TextGetter | None = None,
) -> None:
    """Bind a slider as `bind_input` does. It spans `get_range()` and displays the step nearest to `get_value()`."""

    def update_input(text: str) -> None:
        ui.update_slider(id, value=float(text), min=get_range().low, max=get_range().high)

    bind_input(id, lambda: to_text(get_range().snap(get_value())), update_input, on_change, scope)


@dataclass(frozen=True)
class SliderRange:
    """The bounds and step of a slider. `low` and `high` are multiples of `step`."""

    low: float
    high: float
    step: float = 1

    def snap(self, value: float) -> float:
        """Return the multiple of `step` within the bounds that is nearest to `value`."""
        step_count = round(min(max(value, self.low), self.high) / self.step)
        return float(f"{step_count * self.step:.12g}")


@dataclass(frozen=True)
class InputBindings:
    """Binds inputs of the current module, by `id`, to keys of the URL state `address`."""

    address: UrlState

    def _make_setter(self, key: str) -> Callable[[str], None]:
        """Return an `on_change` callback that writes its text to the URL key `key`."""
        return lambda text: self.address.go({key: text})

    def bind_selection(self, id: str, key: str, get_text: TextGetter, update: Callable[..., None]) -> TextGetter:
        """Bind the input `id` to `key`, and return `get_text`, which gives the selection to display.

        `update` is the input's Shiny update function, which is called as `update(id, selected=text)`.
        """
        bind_input(id, get_text, lambda text: update(id, selected=text), self._make_setter(key))
        return get_text

    def resolve_choice(self, key: str, choices: Callable[[], Choices], default: int = 0) -> TextGetter:
        """Return a calc of the text of `key` if it is among `choices()`, or else of the choice at index `default`."""

        @reactive.calc
        def selected() -> str:
            available = list(choices())
            req(available)
            text = self.address.get_text(key)
            return text if text in available else available[min(default, len(available) - 1)]

        return selected

    def select(self, id: str, key: str, choices: Callable[[], Choices], default: int = 0) -> TextGetter:
        """Bind a select input to a URL key, and keep its choices up to date.

        Parameters
        ----------
        id : str
            The input's id in the current module.
        key : str
            The URL key that stores the selection. A page must list it in `Page.keys`.
        choices : callable
            A reactive function that returns the values, or their titles by value.
        default : int
            The index of the choice that applies while the key holds none of them.

        Returns
        -------
        callable
            A calc of the selected value.
        """
        selected = self.resolve_choice(key, choices, default)
        bind_select_input(id, choices, selected, self._make_setter(key))
        return selected

    def bind_static_select(self, id: str, key: str, choices: Choices) -> TextGetter:
        """Bind a select that was created with its `choices`, and return a calc of the selected one."""
        return self.bind_selection(id, key, self.resolve_choice(key, lambda: choices), ui.update_select)

    def bind_radio_buttons(self, id: str, key: str, choices: Callable[[], Choices]) -> TextGetter:
        """Bind radio buttons, and return a calc of the selected one of `choices()`."""
        return self.bind_selection(id, key, self.resolve_choice(key, choices), ui.update_radio_buttons)

    def bind_tabs(self, id: str, key: str, choices: Callable[[], Choices]) -> TextGetter:
        """Bind a navset in which the tabs `choices()` can be selected, and return a calc of the selected one."""
        return self.bind_selection(id, key, self.resolve_choice(key, choices), ui.update_navset)

    def bind_checkbox(self, id: str, key: FlagKey) -> Callable[[], bool]:
        """Bind a checkbox, and return a function that tells whether it is checked."""

        def update_input(text: str) -> None:
            ui.update_checkbox(id, value=key.parse(text))

        bind_input(id, partial(self.address.get_text, key), update_input, self._make_setter(key))
        return lambda: self.address[key]

    def bind_checkbox_group(self, id: str, key: ListKey, choices: Choices) -> None:
        """Bind a checkbox group. Items of `key` that are not among `choices` are not displayed."""

        def update_input(text: str) -> None:
            ui.update_checkbox_group(id, selected=[choice for choice in choices if choice in key.parse(text)])

        bind_input(id, partial(self.address.get_text, key), update_input, self._make_setter(key))

    def bind_text(self, id: str, key: str, get_text: TextGetter | None = None) -> None:
        """Bind a text field. It displays the result of `get_text`, by default the text of `key`."""
        bind_text_input(id, get_text or partial(self.address.get_text, key), self._make_setter(key))

    def bind_number(self, id: str, key: str, get_text: TextGetter | None = None) -> None:
        """Bind a number field. It displays the result of `get_text`, by default the text of `key`."""
        bind_number_input(id, get_text or partial(self.address.get_text, key), self._make_setter(key))

    def bind_slider(
        self, id: str, key: str, get_value: Callable[[], float], get_range: Callable[[], SliderRange]
    ) -> None:
        """Bind a slider with the range `get_range()`. It displays the step nearest to `get_value()`."""
        bind_slider_input(id, get_value, get_range, self._make_setter(key))
