"""Receive the user events that www/controls.js sends, pass them to their handlers in order, and acknowledge them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shiny import Session, reactive
from shiny.session import require_active_session, session_context
from shiny.types import SilentException, SilentOperationInProgressException

from explainers.core.errors import InputError
from limewood.app.kit.url_state import BEFORE_OUTPUTS_PRIORITY


@dataclass(frozen=True)
class UserEvent:
    """One change that the user made to the control with the namespaced `id`.

    `sequence` increases with every event of the page. `scope` identifies what the control was editing when the edit
    began, such as a case; see `bind_input`.
    """

    id: str
    sequence: int
    value: Any
    scope: str | None = None


Handler = Callable[[UserEvent], None]


class EventDispatcher:
    """The event queue of one root `session`."""

    def __init__(self, session: Session) -> None:
        self.handlers: dict[str, Handler] = {}
        self._session = session
        self._queue: list[UserEvent] = []
        self._last_sequence = 0
        with session_context(session):
            reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY)(self._drain_queue)

    def _drain_queue(self) -> None:
        """Enqueue any new event, and dispatch the queued ones in order.

        An event whose handler awaits a background task stays queued, and so do later events of the same control.
        """
        latest = UserEvent(**self._session.input.user_event())
        if latest.sequence > self._last_sequence:
            self._last_sequence = latest.sequence
            self._queue.append(latest)
        blocked: list[UserEvent] = []
        for event in self._queue:
            if any(earlier.id == event.id for earlier in blocked) or not self._dispatch(event):
                blocked.append(event)
        self._queue = blocked

    def _dispatch(self, event: UserEvent) -> bool:
        """Call the handler of `event`, and acknowledge it to the browser.

        Return False if the handler must be retried instead. Its reactive reads trigger the retry.
        """
        error_message = ""
        try:
            if handler := self.handlers.get(event.id):
                handler(event)
        except SilentOperationInProgressException:
            return False
        except InputError as error:
            error_message = str(error)
        except SilentException:
            pass
        self._session.send_input_message(event.id, {"acknowledged": event.sequence, "error": error_message})
        return True


def on_user_event(id: str, handler: Handler) -> None:
    """Call `handler` once for each user event of the control `id` of the current module.

    If `handler` reads a `Background` that is still running, it is called again when the result arrives, so it must
    read before it writes. If it raises InputError, the message is shown at the control.
    """
    session = require_active_session(None)
    if "event_dispatcher" not in session.user_data:
        session.user_data["event_dispatcher"] = EventDispatcher(session.root_scope())
    handlers = session.user_data["event_dispatcher"].handlers

    def handle_in_module(event: UserEvent) -> None:
        with session_context(session):
            handler(event)

    def unregister() -> None:
        handlers.pop(session.ns(id), None)

    handlers[session.ns(id)] = handle_in_module
    session.on_destroy(unregister)
