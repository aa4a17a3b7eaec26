"""The custom pages that docs/architecture.md shows."""

import numpy as np
import pytest

import explainers as ex
from limewood.app.server.runner import Server
from tests.support.docs import DOCS_DIRECTORY, find_code_blocks

pytestmark = pytest.mark.slow


def test_documented_custom_page_works(app, iris):
    namespace = {}
    exec(find_code_blocks(DOCS_DIRECTORY / "architecture.md", "python")[-2], namespace)
    server = Server(namespace["app"], "127.0.0.1", 0)
    try:
        app.open(server.url, study="iris").click("Ranking").set_input("Kind", "permutation")
        plotted = app.get_traces("ranking")[0]["x"]
        app.page.goto("about:blank")
    finally:
        server.stop()
    np.testing.assert_allclose(sorted(plotted), sorted(ex.importance(iris, "permutation")))


def test_documented_result_card_follows_typed_key(app):
    namespace = {}
    exec(find_code_blocks(DOCS_DIRECTORY / "architecture.md", "python")[-1], namespace)
    server = Server(namespace["app"], "127.0.0.1", 0)
    try:
        app.open(server.url, study="iris", page="top").set_input("Feature count", "2")
        actual = (len(app.get_traces("top")[0]["x"]), app.url_state["top.count"])
        app.page.goto("about:blank")
    finally:
        server.stop()
    assert actual == (2, "2")
