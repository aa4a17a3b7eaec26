"""Open an uploaded study in the background."""

from collections.abc import Callable
from typing import TypeVar

from shiny import reactive, req

from limewood.app.kit.jobs import Task
from limewood.app.result_card import render_status

T = TypeVar("T")


def bind_open_button(
    button: Callable[[], int],
    prepare: Callable[[], Task[T]],
    on_opened: Callable[[T], None],
    *cancel_events: Callable[[], object],
) -> None:
    """On each click of `button`, run the task that `prepare` returns, and pass its result to `on_opened`.

    A change of any of the reactive `cancel_events` cancels the task. Its status is shown in `status_ui("opening")`.
    """
    is_requested = reactive.value(False, name="is_requested")

    @render_status("opening")
    def background() -> Task[T]:
        req(is_requested())
        return prepare()

    @reactive.effect
    @reactive.event(*cancel_events)
    def _cancel_request() -> None:
        is_requested.set(False)

    @reactive.effect(priority=-1)  # A click can also commit a field, whose cancellation must come first.
    @reactive.event(button)
    def _request_study() -> None:
        is_requested.set(True)
        background.restart()

    @reactive.effect(priority=-2)
    def _deliver_result() -> None:
        result = background()
        with reactive.isolate():
            is_requested.set(False)
            on_opened(result)
