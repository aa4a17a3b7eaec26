"""Helpers that drive the Data page's table upload form."""

import re
import time
import zipfile

from shiny.playwright import controller

import explainers as ex

TABLE_VIEW = {"page": "data", "data__view": "own"}
TIMEOUT_SECONDS = 30


def upload_file(app, slot, file):
    """Upload `file` to the input `slot`, which is "table", "cases" or "model"."""
    field = controller.InputFile(app.page, f"data-own-files-{slot}-file")
    field.set(file)
    return app.wait_until_idle()


def open_study(app):
    app.page.get_by_role("button", name="Open this study").click()
    app.page.wait_for_url(re.compile("page=explain"))
    return app.wait_until_idle()


def save_and_load_study(app, directory):
    zipfile.ZipFile(app.click("Data").download("Save the study")).extractall(directory)
    return ex.load_study(directory / "study")


def wait_until(predicate, timeout_seconds=TIMEOUT_SECONDS):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.05)
