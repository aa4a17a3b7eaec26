"""The server's access control, upload limit, settings and isolation of sessions."""

import random
import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from starlette.requests import HTTPConnection
from websockets.exceptions import InvalidStatus

import explainers as ex
from explainers.core.paths import get_cache_directory
from explainers.narratives.cases import describe_lime_fit
from limewood.app.dashboard import PAGES, Dashboard, hosted
from limewood.app.server import access_control
from limewood.app.server.access_control import AccessPolicy
from limewood.app.server.runner import Server
from tests.support.helpers import FIXTURE_ROOT, PROJECT_ROOT
from tests.support.websocket_client import (
    ADVICE_OUTPUT,
    HEADLINE_OUTPUT,
    LOADING_OUTPUT,
    RANKING_OUTPUTS,
    VERDICT_OUTPUT,
    connect_client,
)


@pytest.fixture
def start_server():
    servers = []

    def start_dashboard(access=None):
        servers.append(Server(Dashboard(source_key="bullets", access=access), "127.0.0.1", 0))
        return servers[-1]

    yield start_dashboard
    for server in servers:
        server.stop()


def get_status(url, **headers):
    return requests.get(url, headers=headers, timeout=10).status_code


def test_foreign_host_or_origin_is_rejected(start_server):
    url = start_server().url
    assert [get_status(url), get_status(url, Host="localhost:1"), get_status(url, Origin=url[:-1])] == [200] * 3
    for headers in (
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        assert [get_status(url + path, **headers) for path in ("", "www/app.css")] == [403, 403]
    with pytest.raises(InvalidStatus, match="403"), connect_client(url, "iris", origin="http://evil.example"):
        pass


def test_non_loopback_address_requires_token_unless_behind_proxy(start_server):
    assert (
        AccessPolicy.from_bind_address("::1").token
        is AccessPolicy.from_bind_address("0.0.0.0", behind_proxy=True).token
        is None
    )
    url = start_server(AccessPolicy.from_bind_address("0.0.0.0")).url
    base_url, browser = url.partition("?")[0], requests.Session()
    assert [get_status(base_url), get_status(base_url + "?token=wrong"), get_status(base_url + "?token=é")] == [403] * 3
    with pytest.raises(InvalidStatus, match="403"), connect_client(base_url, "iris"):
        pass
    assert [browser.get(address).status_code for address in (url, base_url)] == [200, 200]
    with connect_client(
        base_url, "iris", additional_headers={"Cookie": "; ".join(map("=".join, browser.cookies.items()))}
    ) as client:
        assert "Case 5" in client.wait_for_outputs()[HEADLINE_OUTPUT]


def test_non_loopback_bind_without_token_is_rejected():
    request = HTTPConnection(
        {"type": "http", "headers": [(b"host", b"localhost")], "query_string": b"", "server": ("192.0.2.7", 80)}
    )
    assert "token" in AccessPolicy().get_rejection_reason(request)
    assert AccessPolicy(behind_proxy=True).get_rejection_reason(request) is None


def test_only_allowed_proxy_host_is_accepted(start_server):
    url = start_server(AccessPolicy.from_bind_address("0.0.0.0", ("lab.example",), behind_proxy=True)).url
    assert [
        get_status(url, Host="lab.example", Origin="https://lab.example"),
        get_status(url, Origin="https://lab.example"),
    ] == [200, 200]
    assert [get_status(url, Host="evil.example"), get_status(url, Origin="https://evil.example")] == [403, 403]


def test_url_parameters_cannot_read_server_paths(start_server):
    url = start_server().url
    for study, model in ((FIXTURE_ROOT / "format_1.toml", ""), ("iris", FIXTURE_ROOT / "r" / "plain.rda")):
        with connect_client(url, study, url_state={"model": model}) as client:
            client.wait_for_text(LOADING_OUTPUT, "There is no")
    assert get_status(f"{url}www/..%2fpyproject.toml") in (403, 404)


def test_oversized_or_chunked_upload_is_rejected(start_server, monkeypatch):
    monkeypatch.setattr(access_control, "MAX_FILE_BYTES", 1000)
    with connect_client(start_server().url, "iris") as client:
        client.upload("file", "small.csv", b"x" * 1000)
        with pytest.raises(requests.HTTPError, match="413"):
            client.upload("file", "large.csv", b"x" * 1001)
        chunked_response = requests.post(client.url, iter([b"x"]), timeout=10)
    assert (chunked_response.status_code, chunked_response.text) == (413, access_control.FILE_TOO_LARGE_MESSAGE)


def test_app_py_lists_same_pages_as_serve_command():
    assert runpy.run_path(PROJECT_ROOT / "app.py")["app"].pages == PAGES


def test_hosted_settings_combine_with_environment_variables(monkeypatch, tmp_path):
    monkeypatch.delenv("LIMEWOOD_HOME")
    app = hosted(behind_proxy=True, allow_hosts="lab.example", home=tmp_path)
    assert app.access == AccessPolicy(hosts=("lab.example",), behind_proxy=True)
    assert get_cache_directory() == tmp_path / "cache"
    assert runpy.run_path(PROJECT_ROOT / "app.py")["app"].access == AccessPolicy(hosts=(), behind_proxy=False)
    monkeypatch.setenv("LIMEWOOD_BEHIND_PROXY", "1")
    monkeypatch.setenv("LIMEWOOD_ALLOW_HOSTS", "other.example")
    app = hosted(allow_hosts=["lab.example"], home=tmp_path / "other")
    assert app.access == AccessPolicy(hosts=("lab.example", "other.example"), behind_proxy=True)
    assert get_cache_directory() == tmp_path / "cache"


@pytest.mark.slow
def test_thirty_concurrent_sessions_are_isolated(start_server, bullets):
    url = start_server().url
    cases = bullets.select().ids.tolist()

    def run_lab_session():
        with connect_client(url, "bullets", RANKING_OUTPUTS, {"page": "lab", "lab.bins": "2,3"}) as client:
            client.wait_for_text(ADVICE_OUTPUT, "Recommended")

    def run_explain_session(seed):
        rng = random.Random(seed)
        with connect_client(url, "bullets") as client:
            client.wait_for_outputs()
            for _ in range(3):
                case = rng.choice(cases)
                bins = rng.randint(2, 5)
                outputs = client.wait_for_outputs({"case": case, "bins": str(bins)})
                assert f"Case {case} " in outputs[HEADLINE_OUTPUT]
                assert (
                    describe_lime_fit(ex.explain_lime(bullets, [case], ex.LimeSettings(bins=bins)))
                    in outputs[VERDICT_OUTPUT]
                )

    with ThreadPoolExecutor(30) as pool:
        for future in [pool.submit(run_lab_session), *(pool.submit(run_explain_session, seed) for seed in range(29))]:
            future.result()
