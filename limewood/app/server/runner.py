"""Start the server: from the command line, a script or a notebook."""

import asyncio
import logging
import socket
import sys
import threading
import time
import webbrowser
from concurrent.futures import Future
from contextlib import suppress
from functools import cache

import uvicorn
from starlette.routing import Mount, Router

from explainers.core.errors import InputError
from explainers.sources.source import StudySource
from explainers.studies.study import Study
from limewood.app.dashboard import Dashboard
from limewood.app.kit.downloads import should_log_record
from limewood.app.server.access_control import AccessPolicy


@cache
def _get_event_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop that all servers share, because Shiny's reactive environment is process-wide."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Server:
    """A server that runs `app` in a background thread, at `url`.

    It listens on `host` and `port` (0 selects a free one), under the path prefix `root_path`. Raises InputError if it
    cannot bind them.
    """

    def __init__(self, app: Dashboard, host: str, port: int, root_path: str = "") -> None:
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url_host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        query = f"?token={app.access.token}" if app.access.token else ""
        self.url = f"http://{url_host}:{self._socket.getsockname()[1]}{root_path}/{query}"
        asgi_app = Router([Mount(root_path, app)]) if root_path else app
        config = uvicorn.Config(
            asgi_app,
            log_level="warning",
            ws_max_size=1 << 20,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=2,
        )
        logging.getLogger("uvicorn.error").addFilter(should_log_record)
        self._server = uvicorn.Server(config)
        app.warm_up()
        serve_coroutine = self._server.serve([self._socket])
        self._serve_future: Future[None] = asyncio.run_coroutine_threadsafe(serve_coroutine, _get_event_loop())
        self._app = app

    def wait(self) -> None:
        """Block until the server ends or the user interrupts it, and then stop it."""
        try:
            with suppress(KeyboardInterrupt):
                while not self._serve_future.done():  # Poll, because a wait without a timeout can miss a signal.
                    time.sleep(0.2)
        finally:
            self.stop()

    def stop(self) -> None:
        """Delete the uploads and shut the server down, waiting up to 5 seconds for it."""
        self._server.should_exit = True
        self._app.upload_store.close()  # This comes first, because the process may exit during the wait.
        with suppress(TimeoutError):
            self._serve_future.result(timeout=5)

    def _repr_html_(self) -> str:
        iframe = f'<iframe src="{self.url}" title="Limewood" style="width:100%;height:900px;border:0"></iframe>'
        return f'<a href="{self.url}" target="_blank">Open in its own tab</a>{iframe}'


def show(
    study: Study, host: str = "127.0.0.1", port: int = 0, block: bool | None = None, open_browser: bool | None = None
) -> Server:
    """Serve the dashboard for a study.

    Parameters
    ----------
    study : Study
        The study on which the dashboard opens.
    host : str
        The address to listen on. On any but a loopback address, clients need the token that the server's URL includes.
    port : int
        The port to listen on; 0 selects a free one.
    block : bool, optional
        Whether to serve until interrupted. By default, true in a script and false in a notebook or an interactive
        interpreter.
    open_browser : bool, optional
        Whether to open a browser. By default, true if the call blocks and standard error is a terminal.

    Returns
    -------
    Server
        The server, with its `url` and the method `stop`. A notebook displays it as the dashboard.

    Raises
    ------
    InputError
        If the server cannot listen on `host` and `port`.

    Examples
    --------
    >>> import limewood
    >>> server = limewood.show(limewood.load_study("iris"), block=False)  # doctest: +SKIP
    >>> server.stop()  # doctest: +SKIP
    """
    is_notebook = "ipykernel" in sys.modules
    server = Server(Dashboard(StudySource(lambda _: study), access=AccessPolicy.from_bind_address(host)), host, port)
    if not is_notebook:
        print(f"Limewood is at {server.url}", file=sys.stderr, flush=True)
    block = not (is_notebook or hasattr(sys, "ps1")) if block is None else block
    if (block and sys.stderr.isatty()) if open_browser is None else open_browser:
        webbrowser.open(server.url)
    if block:
        server.wait()
    return server
