"""Row 93: which browser can reopen an upload, for how long, and within which disk limits."""

import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from explainers.sources.source import StudySource
from limewood.app import dashboard
from limewood.app.server.runner import Server
from limewood.app.uploads import store
from limewood.app.uploads.limits import UploadLimits
from tests.browser.dashboard_page import DashboardPage
from tests.browser.upload_helpers import TABLE_VIEW, TIMEOUT_SECONDS, wait_until
from tests.support.helpers import ORACLE_ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def start_server(iris, temporary_directory):
    servers = []

    def start(**limits):
        app = dashboard.Dashboard(StudySource(lambda _: iris), upload_limits=UploadLimits(**limits))
        servers.append(Server(app, "127.0.0.1", 0))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def make_table_file(row_count=60):
    table = pd.DataFrame(np.random.default_rng(0).random((row_count, 3)), columns=["a", "b", "c"])
    return {"name": "private.csv", "mimeType": "text/csv", "buffer": table.to_csv(index=False).encode()}


def upload_file(app, slot, file):
    file_input = app.page.locator(f"#data-own-files-{slot}-file")
    file_input.set_input_files(file)
    expect(app.page.locator(f"#data-own-files-{slot}-remove")).to_be_visible(timeout=TIMEOUT_SECONDS * 1000)
    return app.wait_until_idle()


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def test_uploads_are_restored_for_same_browser_only(page, new_context, start_server, temporary_directory, monkeypatch):
    monkeypatch.setattr(store, "UNLOAD_DELAY_SECONDS", 0)  # The study must be rebuilt from the stored files.
    owner = DashboardPage(page, start_server().url).open(**TABLE_VIEW)
    upload_file(owner, "table", ORACLE_ROOT / "r_forests/regression_train.csv")
    upload_file(owner, "model", ORACLE_ROOT / "r_forests/regression.rds")
    target = pd.read_csv(ORACLE_ROOT / "r_forests/regression_train.csv").columns[-1]
    owner.set_input("Decimal mark", ".").set_input("Column to predict", target).click("Open this study")
    page.wait_for_url(re.compile("page=explain"))
    headline = owner.wait_until_idle().get_text("headline")
    url = page.url

    page.evaluate("Shiny.shinyapp.$socket.close()")
    reconnect_button = page.get_by_role("button", name="Reconnect")
    expect(reconnect_button).to_be_visible()
    request_count = len(owner.requests)
    page.wait_for_timeout(1500)  # The page used to reload itself after one second.
    assert len(owner.requests) == request_count
    with page.expect_event("load"):
        reconnect_button.click()
    assert (owner.wait_until_idle().get_text("headline"), page.url) == (headline, url)
    owner.click("Data").click("Your own table and model")
    expect(owner.get_control("Decimal mark")).to_have_value(".")
    expect(owner.get_control("Column to predict")).to_have_value(target)
    expect(page.get_by_placeholder("regression.rds")).to_be_visible()
    expect(page.get_by_text("are deleted 2 hours after you close the last Limewood tab")).to_be_visible()
    secret = page.evaluate("localStorage['limewood-upload-secret']")
    assert not any(secret in request for request in [*owner.requests, url])

    other_browser = DashboardPage(new_context().new_page(), owner.url).open(
        study=owner.url_state["study"], **TABLE_VIEW
    )
    assert "Only the browser that sent an upload can open it" in other_browser.error_messages[0]
    assert not re.search(r"regression_train|regression\.rds", other_browser.page.content())

    second_tab = DashboardPage(page.context.new_page(), owner.url).open(study=owner.url_state["study"])
    assert second_tab.get_text("headline") == headline
    owner.click("Discard my uploads").click("Delete them")
    assert list_files(temporary_directory) == []
    assert (owner.url_state["study"], owner.error_messages, owner.get_rows("editor")) == ("own", [], [])
    assert "This upload is not available" in second_tab.wait_until_idle().error_messages[0]
    assert "60 rows" in upload_file(owner, "table", make_table_file()).get_text("size")
    assert owner.console_errors == second_tab.console_errors == []


def test_upload_expires_only_after_last_tab_closes(page, start_server, temporary_directory):
    app = DashboardPage(page, start_server(minutes=0.01).url).open(**TABLE_VIEW)
    upload_file(app, "table", make_table_file())
    DashboardPage(page.context.new_page(), app.url).open(**TABLE_VIEW).page.close()
    page.wait_for_timeout(1200)  # Twice the retention time.
    assert [path.name for path in list_files(temporary_directory)] == ["private.csv"]
    page.goto("about:blank")
    wait_until(lambda: not list(temporary_directory.glob("limewood-*")))


def test_retained_upload_is_deleted_at_shutdown(page, start_server, temporary_directory):
    server = start_server()
    upload_file(DashboardPage(page, server.url).open(**TABLE_VIEW), "table", make_table_file())
    page.goto("about:blank")
    wait_until(lambda: not list(temporary_directory.glob("fileupload-*")))  # Shiny has ended the session.
    assert [path.name for path in list_files(temporary_directory)] == ["private.csv"]
    server.stop()
    assert list_files(temporary_directory) == []


def test_disk_limits_hold_for_browser_server_and_zip(page, new_context, start_server, temporary_directory):
    table = make_table_file(row_count=10_000)  # 0.58 MB
    app = DashboardPage(page, start_server(browser_mb=1, server_mb=1.1).url).open(**TABLE_VIEW)
    expect(upload_file(app, "table", table).page.get_by_text("You use 0.6 MB of 1 MB.")).to_be_visible()
    page.locator("#data-own-files-cases-file").set_input_files(table)
    assert "would exceed the limit" in app.wait_until_idle().error_messages[0]

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("L1.x3p", bytes(500_000))
    zip_file = {"name": "a.zip", "mimeType": "application/zip", "buffer": buffer.getvalue()}
    app.click("Your own scans").page.locator(".files input[type=file]").set_input_files(zip_file)
    expect(page.locator("#scan-list-notice")).to_contain_text("browser's upload limit of 1 MB", timeout=30_000)

    other_page = DashboardPage(new_context().new_page(), app.url).open(**TABLE_VIEW).page
    other_page.locator("#data-own-files-table-file").set_input_files(table)
    expect(other_page.get_by_text("exceed the server's limit of 1.1 MB")).to_be_visible(timeout=30_000)
    assert [path.name for path in list_files(temporary_directory)] == ["private.csv"]
