"""The choices that the server sends to the controls of the Forest page."""

import json
import re

from tests.limewood.app.test_background import run_server
from tests.support.websocket_client import TIMEOUT_SECONDS, connect_client


def wait_for_option_titles(client, input_id):
    """Return the titles of the next options that the server sends to the select `input_id`."""
    while True:
        for update in json.loads(client.socket.recv(timeout=TIMEOUT_SECONDS)).get("inputMessages", []):
            if update["id"] == input_id and "options" in update["message"]:
                return re.findall(r">([^<]*)</option>", update["message"]["options"])


def test_main_effects_lists_row_sets_by_name():
    url_state = {"page": "forest", "forest.view": "effects"}
    with run_server() as url, connect_client(url, "iris", [], url_state) as client:
        assert wait_for_option_titles(client, "forest-effects-rows") == ["reference", "cases", "both"]
