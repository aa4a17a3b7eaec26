"""The buttons Previous and Next, which the arrow keys also press."""

from collections.abc import Callable

from htmltools import Tag, TagAttrs, TagChild, tags
from shiny import module

from limewood.app.kit.events import on_user_event


def make_stepper(noun: str, content: TagChild) -> Tag:
    """Return the current module's stepper: `content` between the buttons "Previous `noun`" and "Next `noun`"."""

    def make_button(text: str, direction: str, key: str, step: int) -> Tag:
        attributes: TagAttrs = {"aria-label": f"{direction} {noun}", "aria-keyshortcuts": key, "data-step": str(step)}
        return tags.button(text, attributes, type="button", class_="btn btn-default")

    previous_button = make_button("←", "Previous", "ArrowLeft", -1)
    next_button = make_button("→", "Next", "ArrowRight", 1)
    return tags.div(previous_button, content, next_button, id=module.resolve_id("stepper"), class_="stepper")


def on_step(handler: Callable[[int], None]) -> None:
    """Call `handler` with -1 or 1 for each press of the current module's stepper, in order. See `on_user_event`."""
    on_user_event("stepper", lambda event: handler(1 if event.value == 1 else -1))
