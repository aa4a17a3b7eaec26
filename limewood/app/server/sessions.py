"""Garbage collection after the last session ends. The server's raised GC thresholds make it rare otherwise."""

import asyncio
import contextvars
import gc

from shiny import Session

GC_DELAY_SECONDS = 5  # This is longer than a page reload takes.


class SessionTracker:
    """Tracks the open sessions, and collects garbage GC_DELAY_SECONDS after the last one ends."""

    def __init__(self) -> None:
        self.session_ids: set[str] = set()

    def add(self, session: Session) -> None:
        self.session_ids.add(session.id)
        session.on_ended(lambda: self._remove(session.id))

    def _remove(self, session_id: str) -> None:
        self.session_ids.discard(session_id)
        if not self.session_ids:
            empty_context = contextvars.Context()  # The current context would keep the ended session alive.
            asyncio.get_running_loop().call_later(GC_DELAY_SECONDS, self._collect_garbage, context=empty_context)

    def _collect_garbage(self) -> None:
        if not self.session_ids:
            gc.collect()
