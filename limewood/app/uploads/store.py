"""The workspaces of all browsers: who may open one, when it expires, and how much it may hold.

www/uploads.js keeps a random secret in the browser's local storage and sends it over the websocket. It is in no URL.
"""

import asyncio
import contextvars
import hashlib
import re
import secrets
import threading

from shiny import Session, reactive
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from explainers.core.errors import InputError
from limewood.app.uploads.lazy_directory import LazyDirectory
from limewood.app.uploads.limits import BYTES_PER_MB, UploadLimits, format_megabytes
from limewood.app.uploads.workspace import Workspace

SECRET_INPUT = "upload_secret"
SECRET_PATTERN = re.compile(r"[0-9a-f]{64}")
UPLOAD_PATH = re.compile(r"/session/([^/]+)/upload/")
UNLOAD_DELAY_SECONDS = 300


class UploadSession:
    """One tab's access to its browser's `workspace`, and a temporary `directory` that is deleted with the session.

    `reserved_bytes` counts files that have arrived or are being unpacked, and are not in the workspace yet.
    """

    def __init__(self, store: "UploadStore", workspace: Workspace) -> None:
        self.workspace = workspace
        self.limits = store.limits
        self.reserved_bytes = 0
        self._store = store
        self.directory = LazyDirectory()

    def reserve_bytes(self, byte_count: int) -> None:
        """Add `byte_count` to `reserved_bytes`, or raise InputError if it exceeds the browser's or server's limit."""
        with self._store.lock:
            self._store.check_capacity(self.workspace, byte_count)
            self.reserved_bytes += byte_count

    def release_bytes(self, byte_count: int) -> None:
        with self._store.lock:
            self.reserved_bytes = max(self.reserved_bytes - byte_count, 0)


class UploadStore:
    """The workspaces of all browsers, keyed by the SHA-256 of their secret, and the sessions that use them."""

    def __init__(self, limits: UploadLimits) -> None:
        self.limits = limits
        self.lock = threading.RLock()
        self._workspaces: dict[str, Workspace] = {}
        self._sessions: dict[str, UploadSession] = {}
        self._timers: dict[str, list[asyncio.TimerHandle]] = {}

    def connect(self, session: Session) -> UploadSession:
        """Attach `session` to its browser's workspace. Without a valid secret, it gets one that cannot be reopened."""
        with reactive.isolate():
            secret = session.input[SECRET_INPUT]() if SECRET_INPUT in session.input else None
        if not (isinstance(secret, str) and SECRET_PATTERN.fullmatch(secret)):
            secret = secrets.token_hex(32)
        key = hashlib.sha256(secret.encode()).hexdigest()
        session_id = session.id
        for timer in self._timers.pop(key, ()):
            timer.cancel()
        with self.lock:
            if key not in self._workspaces:
                self._workspaces[key] = Workspace()
            self._sessions[session_id] = UploadSession(self, self._workspaces[key])
        session.on_ended(lambda: self._disconnect(session_id, key))
        return self._sessions[session_id]

    async def limit_request(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        """ASGI middleware: reserve a file upload's Content-Length before its body is read, or respond with 413.

        An accepted upload clears the workspace's undo list, which frees the space of removed scans.
        """
        match = UPLOAD_PATH.search(scope["path"]) if scope.get("method") == "POST" else None
        if match and (session := self._sessions.get(match[1])):
            byte_count = int(Headers(scope=scope)["content-length"])  # AccessMiddleware has validated it.
            workspace = session.workspace
            try:
                with reactive.isolate():
                    if workspace.undo_list():
                        self.check_capacity(workspace, byte_count, workspace.stored_bytes - workspace.used_bytes())
                        workspace.set_undo_list(None)
                session.reserve_bytes(byte_count)
            except InputError as error:
                return await PlainTextResponse(str(error), 413)(scope, receive, send)
        return await app(scope, receive, send)

    def check_capacity(self, workspace: Workspace, byte_count: int, freed_bytes: int = 0) -> None:
        """Raise InputError if adding `byte_count` to `workspace`, after deleting `freed_bytes`, exceeds a limit."""
        sessions = self._sessions.values()
        browser_bytes = workspace.stored_bytes + sum(
            session.reserved_bytes for session in sessions if session.workspace is workspace
        )
        if browser_bytes - freed_bytes + byte_count > (max_bytes := self.limits.browser_mb * BYTES_PER_MB):
            raise InputError(
                f"Another {format_megabytes(byte_count)} would exceed this browser's upload limit of "
                f"{format_megabytes(max_bytes)}. Remove or discard some uploads first."
            )
        server_bytes = sum(other.stored_bytes for other in self._workspaces.values())
        server_bytes += sum(session.reserved_bytes for session in sessions)
        if server_bytes - freed_bytes + byte_count > (max_bytes := self.limits.server_mb * BYTES_PER_MB):
            raise InputError(
                f"Another {format_megabytes(byte_count)} would exceed the server's limit of "
                f"{format_megabytes(max_bytes)} for all uploads. Try again later."
            )

    def close(self) -> None:
        """Delete every file, at shutdown. It may be called from any thread."""
        with self.lock:
            for session in self._sessions.values():
                session.directory.delete()
            for workspace in self._workspaces.values():
                workspace.directory.delete()
            self._workspaces.clear()

    def _disconnect(self, session_id: str, key: str) -> None:
        """Close the session. If it was the last one of the workspace `key`, schedule its unloading and expiry.

        A workspace without a directory expires immediately.
        """
        with self.lock:
            session = self._sessions.pop(session_id)
        session.directory.delete()
        if any(other.workspace is session.workspace for other in self._sessions.values()):
            return
        if session.workspace.directory.path is None:
            self._expire(key)
            return
        loop = asyncio.get_running_loop()
        context = contextvars.Context()  # The current context would keep the session in memory.
        self._timers[key] = [
            loop.call_later(UNLOAD_DELAY_SECONDS, session.workspace.unload_studies, context=context),
            loop.call_later(self.limits.minutes * 60, self._expire, key, context=context),
        ]

    def _expire(self, key: str) -> None:
        """Remove the workspace `key`, delete its files and cancel its timers."""
        for timer in self._timers.pop(key, ()):
            timer.cancel()
        with self.lock:
            workspace = self._workspaces.pop(key, None)
        if workspace:
            workspace.directory.delete()
