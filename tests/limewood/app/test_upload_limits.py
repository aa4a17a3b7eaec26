"""Row 93: the settings for the lifetime and size of uploads, and their deletion on a Shiny host."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from explainers import InputError
from limewood.app.dashboard import hosted
from limewood.app.uploads.limits import UploadLimits


def test_environment_overrides_limits_of_app_py(monkeypatch):
    monkeypatch.setenv("LIMEWOOD_UPLOAD_MINUTES", "45")
    limits = hosted(upload_limits=UploadLimits(minutes=60, browser_mb=50)).upload_store.limits
    assert limits == UploadLimits(minutes=45, browser_mb=50)
    assert limits.describe_duration() == "45 minutes"


@pytest.mark.parametrize(("text", "message"), [("2 GB", "LIMEWOOD_UPLOAD_SERVER_MB must be a number"), ("-1", ">= 0")])
def test_invalid_limit_is_refused(monkeypatch, text, message):
    monkeypatch.setenv("LIMEWOOD_UPLOAD_SERVER_MB", text)
    with pytest.raises(InputError, match=message):
        UploadLimits().apply_environment()


def test_hosted_app_deletes_uploads_at_lifespan_shutdown():
    app = hosted()
    uploads = app.upload_store.connect(SimpleNamespace(id="session", input={}, on_ended=lambda _: None))
    directories = [uploads.workspace.directory.create_subdirectory(), uploads.directory.create_subdirectory()]
    assert all(directory.is_dir() for directory in directories)
    events = iter(["lifespan.startup", "lifespan.shutdown"])

    async def receive():
        return {"type": next(events)}

    async def send(message):
        assert message["type"].endswith(".complete")

    with ThreadPoolExecutor(1) as pool:  # Playwright's event loop may be running in this thread.
        pool.submit(asyncio.run, app({"type": "lifespan"}, receive, send)).result()
    assert not any(directory.parent.exists() for directory in directories)
