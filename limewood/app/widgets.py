"""Compact inputs, conditionally displayed content and modules whose inputs depend on the data."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, TypeVar

from htmltools import Tag, TagChild, tags
from shiny import module, reactive, render, ui
from shiny.session import require_active_session

from limewood.app.kit.input_bindings import Choices, SliderRange

T = TypeVar("T")


def select(id: str, label: str, choices: Choices = ()) -> Tag:
    """Create a select input.

    Parameters
    ----------
    id : str
        The input's id in the current module.
    label : str
        The label.
    choices : iterable of str, or mapping
        The values, or their titles by value. Omit them if `state.controls.select` supplies them.

    Returns
    -------
    Tag
        The input.
    """
    return ui.input_select(id, label, dict(choices) if isinstance(choices, Mapping) else list(choices))


def make_number_input(id: str, label: str, placeholder: str = "", value: float | None = None, **limits: Any) -> Tag:
    """Return a number field that reports on blur. `limits` are `min`, `max` and `step` (by default, any)."""
    initial_value = int(value) if value is not None and value % 1 == 0 else value
    field = ui.input_numeric(id, label, initial_value, update_on="blur", **limits)  # type: ignore[arg-type]
    field.children[-1].attrs.update({"placeholder": placeholder, "step": limits.get("step", "any")})  # type: ignore[union-attr]
    return field


def make_text_input(id: str, label: str, placeholder: str = "") -> Tag:
    """Return a text field that reports on blur or Enter."""
    return ui.input_text(id, label, placeholder=placeholder, update_on="blur")


def make_slider(id: str, label: str, bounds: SliderRange, value: float) -> Tag:
    return ui.input_slider(id, label, bounds.low, bounds.high, value, step=bounds.step, ticks=False, sep="")


def make_segmented_control(id: str, label: str, choices: Mapping[str, TagChild]) -> Tag:
    """Return radio buttons styled as one bar. Only screen readers get the `label`."""
    return ui.input_radio_buttons(id, label, dict(choices), inline=True).add_class("segmented-control")


def hide_label(control: Tag) -> Tag:
    """Hide the label of `control` from all but screen readers, and return `control`."""
    return control.add_class("hidden-label")


def make_pagination_choices(item_count: int, page_size: int) -> dict[str, str]:
    """Return titles such as "1 to 12" for pages of `page_size` items, by the index of each page's first item."""
    starts = range(0, item_count, page_size)
    return {str(start): f"{start + 1} to {min(start + page_size, item_count)}" for start in starts}


def when(condition: str, *body: TagChild) -> Tag:
    """Create a container that is displayed only while a condition is true. www/conditions.js implements this.

    Parameters
    ----------
    condition : str
        A key in the result of the current module's `conditions` function.
    *body : TagChild
        The content.

    Returns
    -------
    Tag
        The container.
    """
    return tags.div({"data-when": f"{module.resolve_id('conditions')} {condition}"}, *body)


def conditions(get_conditions: Callable[[], Mapping[str, object]]) -> None:
    """Register the current module's conditions for `when`. Call it, or use it as a decorator, once in a module.

    Parameters
    ----------
    get_conditions : callable
        A reactive function that returns a mapping by condition name. A condition is true if its value is truthy.
    """

    @require_active_session(None).output(id="conditions", suspend_when_hidden=False)
    @render.text
    def names() -> str:
        return " ".join(name for name, is_active in get_conditions().items() if is_active)


def make_distinct_calc(read: Callable[[], T]) -> Callable[[], T]:
    """Return a calc of `read` that invalidates its readers only when the value differs from the previous one."""
    value: reactive.Value[T] = reactive.value(name="distinct")

    @reactive.effect(priority=1)
    def _update_value() -> None:
        new_value = read()
        with reactive.isolate():
            if not value.is_set() or value() != new_value:
                value.set(new_value)

    return value.get


class Replaceable:
    """A slot for a module whose inputs depend on the data. Each new instance destroys the previous one."""

    def __init__(self) -> None:
        self._session = require_active_session(None)
        self._module_ids = (f"instance{number}" for number in count())
        self._module_id = ""

    async def replace(self, module_ui: Callable[..., T], module_server: Callable[..., Any], *args: Any) -> T:
        """Destroy the previous instance of the module, and start a new one under a new id.

        Parameters
        ----------
        module_ui, module_server : callable
            The Shiny module.
        *args
            The arguments for both.

        Returns
        -------
        TagChild
            The new instance's UI, for a `render.ui` output.
        """
        with reactive.isolate():
            if self._module_id:
                await self._session.destroy(self._module_id)
            self._module_id = next(self._module_ids)
            module_server(self._module_id, *args)
            return module_ui(self._module_id, *args)
