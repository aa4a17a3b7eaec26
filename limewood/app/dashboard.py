"""The dashboard as a Shiny app."""

import atexit
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import plotly
from shiny import App, Inputs, Outputs, Session
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from explainers.bullets.scans.examples import EXAMPLES
from explainers.core.paths import get_asset_directory
from explainers.methods.jit_warmup import warm_up_kernels
from explainers.sources.source import BUILT_IN_LOADERS, StudySource, get_default_study_name, open_example_source
from limewood.app.bullets import BULLETS
from limewood.app.data.page import DATA
from limewood.app.explain.page import EXPLAIN, precompute_first_screen
from limewood.app.forest.page import FOREST
from limewood.app.kit.jobs import start_prefetch
from limewood.app.lab.page import LAB
from limewood.app.layout.shell import PLOTLY_FILENAME, shell_server, shell_ui
from limewood.app.page import Page
from limewood.app.scans.page import SCANS
from limewood.app.server.access_control import AccessMiddleware, AccessPolicy
from limewood.app.server.sessions import SessionTracker
from limewood.app.state import open_study
from limewood.app.uploads.limits import UploadLimits
from limewood.app.uploads.store import UploadStore

PAGES = [EXPLAIN, BULLETS, SCANS, LAB, FOREST, DATA]


async def _serve_plotly_script(request: Request) -> Response:
    """Respond with plotly.js in one message. Each chunk of a streamed file would wait for the busy workers."""
    script = (Path(plotly.__file__).parent / "package_data" / "plotly.min.js").read_bytes()
    return Response(script, media_type="text/javascript", headers={"Cache-Control": "max-age=31536000, immutable"})


class Dashboard(App):
    """The Shiny app, which offers the built-in studies, the example scans and an optional `source`.

    It opens on `source`, if one is given, whose value of the URL key `study` is `source_key`. `access` decides which
    requests are served, `pages` are the tabs, and `upload_limits` bound the stored uploads.
    """

    def __init__(
        self,
        source: StudySource | None = None,
        source_key: str = "own",
        access: AccessPolicy | None = None,
        pages: Sequence[Page] = PAGES,
        upload_limits: UploadLimits | None = None,
    ) -> None:
        self.access = access or AccessPolicy()
        self.pages = list(pages)
        self.sources = {source_key: source} if source else {}
        self.sources |= {name: StudySource(load) for name, load in BUILT_IN_LOADERS.items() if name not in self.sources}
        self.sources |= {name: open_example_source(name) for name in EXAMPLES if name not in self.sources}
        self._source_key = source_key if source else None
        self._session_tracker = SessionTracker()
        super().__init__(shell_ui(self.pages), self._serve_session, static_assets={"/www": get_asset_directory("www")})
        self.starlette_app.routes.insert(0, Route(f"/{PLOTLY_FILENAME}", _serve_plotly_script))
        self.upload_store = UploadStore((upload_limits or UploadLimits()).apply_environment())
        self.on_shutdown(self.upload_store.close)
        atexit.register(self.upload_store.close)  # An app that is mounted in another gets no shutdown event.

    @property
    def default_study_key(self) -> str:
        return self._source_key or get_default_study_name()

    def _serve_session(self, input: Inputs, output: Outputs, session: Session) -> None:
        self._session_tracker.add(session)
        shell_server(session, self.pages, self.sources, self.default_study_key, self.upload_store.connect(session))

    def warm_up(self) -> None:
        """Start computing the first screen in a thread, while the browser is still loading."""
        start_prefetch(self._precompute_first_screen)

    def _precompute_first_screen(self) -> None:
        if self._source_key is None:  # A given source is already loaded, and may need other kernels.
            # numba and scikit-learn both import this, which could deadlock if two threads did so at once.
            import scipy.linalg  # noqa: F401

            start_prefetch(warm_up_kernels)
        precompute_first_screen(open_study(self.sources[self.default_study_key], ""))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limited_app = partial(self.upload_store.limit_request, super().__call__)
        await AccessMiddleware(limited_app, self.access)(scope, receive, send)


def hosted(
    pages: Sequence[Page] = PAGES,
    *,
    behind_proxy: bool = False,
    allow_hosts: str | Sequence[str] = (),
    home: str | Path | None = None,
    upload_limits: UploadLimits | None = None,
) -> Dashboard:
    """Create the dashboard for a Shiny host, which may not pass environment variables on.

    Any variables that are set still apply: they add to `behind_proxy` and `allow_hosts`, and override `home` and
    `upload_limits`.

    Parameters
    ----------
    pages : sequence of Page
        The pages, in the order of their tabs.
    behind_proxy : bool
        Whether a proxy controls access, so that no token is required.
    allow_hosts : str or sequence of str
        The public host names under which the dashboard is requested.
    home : str or Path, optional
        The directory for downloaded studies and the cache; by default the platform's.
    upload_limits : UploadLimits, optional
        The limits on stored uploads.

    Returns
    -------
    Dashboard
        The Shiny app.
    """
    if home is not None:
        os.environ.setdefault("LIMEWOOD_HOME", str(Path(home).resolve()))
    hosts = (allow_hosts,) if isinstance(allow_hosts, str) else tuple(allow_hosts)
    return Dashboard(access=AccessPolicy.from_settings(hosts, behind_proxy), pages=pages, upload_limits=upload_limits)
