"""Fixtures that provide a server and a browser page."""

import tempfile

import pytest

import limewood
from tests.browser.dashboard_page import DashboardPage
from tests.browser.processes import get_launch_options, serve_dashboard
from tests.browser.shared_page import SharedPage


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    return browser_type_launch_args | get_launch_options()


@pytest.fixture(scope="session")
def browser_context_args(browser_context_args):
    return browser_context_args | {"viewport": {"width": 1440, "height": 900}}


@pytest.fixture(scope="session")
def server_url(home_directory):
    with serve_dashboard("bullets") as url:
        yield url


@pytest.fixture(scope="session")
def shared_page(browser, browser_context_args):
    return SharedPage(browser, browser_context_args)


@pytest.fixture
def app(shared_page, server_url):
    """A `DashboardPage`. The test fails if the page logs an error or sends a request to another server."""
    with shared_page.borrow_page() as page:
        yield (dashboard := DashboardPage(page, server_url))
    assert dashboard.console_errors == []
    assert [url for url in dashboard.requests if not url.startswith((dashboard.url, "data:", "blob:"))] == []


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    """The directory in which a server in this process stores uploads."""
    directory = tmp_path / "temporary"
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture
def show_study(app):
    """A function that serves a study from this process, and opens it with the given URL keys."""
    servers = []

    def start_server(study, **keys):
        servers.append(limewood.show(study, block=False))
        return app.open(servers[-1].url, **keys)

    yield start_server
    app.page.goto("about:blank")
    for server in servers:
        server.stop()


@pytest.fixture(params=["hamby", "bullets"])
def land_study(request):
    """The name and `Study` of Hamby, if its files are available, and of the simulated bullets."""
    return request.param, request.getfixturevalue(request.param)
