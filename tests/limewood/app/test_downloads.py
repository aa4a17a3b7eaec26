"""A download that fails shows a message and delivers no file."""

import threading

import pytest
import requests
from shiny import module, req

from explainers.core.errors import InputError
from limewood.app.kit.background import Background
from limewood.app.kit.downloads import render_download
from limewood.app.widgets import conditions
from tests.limewood.app.test_background import make_test_page, run_server
from tests.support.websocket_client import connect_client

EXPECTED_MESSAGES = {
    "failed_dependency": "cohort is invalid",
    "pending_dependency": "still being computed",
    "no_result": "There is no result to save",
    "unexpected_error": "ZeroDivisionError",
    "failed_task": "cohort is invalid",
    "missing_file": "could not be read",
}


def raise_input_error():
    raise InputError("cohort is invalid")


def test_failed_download_shows_message_and_aborts_response(tmp_path):
    """Row 95: a failed dependency used to give a complete response of 0 bytes."""
    release = threading.Event()
    notification_ids = set()

    @module.server
    def page_server(input, output, session, state):
        failed = Background(lambda: raise_input_error)
        pending = Background(lambda: release.wait)
        preparers = {
            "failed_dependency": failed,
            "pending_dependency": pending,
            "no_result": lambda: req(False),
            "unexpected_error": lambda: 1 / 0,
            "failed_task": lambda: raise_input_error,
            "missing_file": lambda: lambda: tmp_path / "missing",
        }

        @conditions
        def _wait_for_failure():
            return {"failed": failed()}

        @render_download("file.csv")
        def file():
            return preparers[state.address["test.failure"]]()

    page = make_test_page(page_server, {"test.failure": ""})
    with run_server(pages=[page]) as url, connect_client(url, "iris", ["test-file", "test-conditions"]) as client:
        link = client.url + client.wait_for_outputs()["test-file"]
        try:
            for failure, expected in EXPECTED_MESSAGES.items():
                client.navigate({"test.failure": failure})
                with pytest.raises(requests.exceptions.ChunkedEncodingError):
                    requests.get(link, timeout=60)
                notification = client.wait_for_notification()
                assert expected in notification["html"]
                notification_ids.add(notification["id"])
        finally:
            release.set()
    assert len(notification_ids) == 1, "A notification must replace the previous one."
