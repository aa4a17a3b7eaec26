"""A dashboard client without a browser, which uses Shiny's websocket protocol as the page does."""

import json
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode

import requests
from websockets.sync.client import connect

HEADLINE_OUTPUT = "explain-headline-facts"
VERDICT_OUTPUT = "explain-plots-lime-verdict"
LOADING_OUTPUT = "loading-message"
ADVICE_OUTPUT = "lab-compare-advice"
EXPLAIN_OUTPUTS = [
    HEADLINE_OUTPUT,
    VERDICT_OUTPUT,
    LOADING_OUTPUT,
    *(f"explain-picker-{name}" for name in ("position", "strip")),
    *(f"explain-plots-{card}-{name}" for card in ("force", "lime", "floor") for name in ("plot", "status-message")),
    *(f"explain-plots-{name}" for name in ("force-legend", "lime-details", "floor-notes", "summary")),
]
EXPLAIN_OUTPUTS_WITH_LANDS = [*EXPLAIN_OUTPUTS, "explain-picker-grid"]
RANKING_OUTPUTS = [ADVICE_OUTPUT, *(f"lab-compare-{name}" for name in ("plot", "measures", "status-message"))]
TIMEOUT_SECONDS = 180


class DashboardClient:
    """One session. `values` maps output ids to their latest values, and `url_state` holds the
    URL's query parameters.
    """

    def __init__(self, socket, url, url_state, visible_outputs):
        self.socket = socket
        self.url = url
        self.url_state = url_state
        self.values = {}
        self._visible_outputs = set(visible_outputs)
        self._pending_outputs = set(visible_outputs)
        self._invalidated = set()
        visible = {f".clientdata_output_{name}_hidden": False for name in visible_outputs}
        self._send("init", data={".clientdata_url_search": f"?{urlencode(url_state)}", **visible})

    def navigate(self, changes):
        """Follow a link that applies `changes` to the URL state, and wait until the server confirms them."""
        self._send("update", data={"url_link": changes})
        while not changes.items() <= self.url_state.items():
            self._receive()

    def wait_for_outputs(self, changes=None):
        """Apply any URL `changes`, wait until every visible output has a value, and return their text by id."""
        if changes:
            self.navigate(changes)
        while self._pending_outputs:
            self._receive()
        return {name: _get_output_text(self.values[name]) for name in self._visible_outputs}

    def wait_for_text(self, name, text, changes=None):
        """Apply any URL `changes`, and wait until output `name` contains `text`, skipping partial results."""
        self.wait_for_outputs(changes)
        while text not in _get_output_text(self.values.get(name)):
            self._receive()

    def show_outputs(self, names):
        """Report the outputs `names` as visible, so that the server renders them."""
        new_names = set(names) - self._visible_outputs
        self._visible_outputs |= new_names
        self._pending_outputs |= new_names - set(self.values)
        self._send("update", data={f".clientdata_output_{name}_hidden": False for name in new_names})

    def wait_until_idle(self):
        """Wait until no visible output shows a progress bar, and return their text by id."""
        while any('class="job-progress"' in text for text in self.wait_for_outputs().values()):
            self._receive()
        return self.wait_for_outputs()

    def wait_for_notification(self):
        """Return the next notification, with its `id` and `html`."""
        while "notification" not in (message := self._receive()):
            pass
        return message["notification"]["message"]

    def upload(self, id, name, content):
        job = self._call("uploadInit", [{"name": name, "size": len(content), "type": ""}])
        requests.post(self.url + job["uploadUrl"], content, timeout=TIMEOUT_SECONDS).raise_for_status()
        self._call("uploadEnd", job["jobId"], id)

    def _send(self, method, **fields):
        self.socket.send(json.dumps({"method": method, **fields}))

    def _call(self, method, *args):
        self._send(method, args=args, tag=1)
        while "response" not in (message := self._receive()):
            pass
        return message["response"]["value"]

    def _receive(self):
        message = json.loads(self.socket.recv(timeout=TIMEOUT_SECONDS))
        assert not message.get("errors"), message["errors"]
        if message.get("progress", {}).get("type") == "binding":
            self._invalidated.add(message["progress"]["message"]["id"])
            self._pending_outputs |= {message["progress"]["message"]["id"]} & self._visible_outputs
        if message.get("recalculating", {}).get("status") == "recalculating":
            self._invalidated.discard(message["recalculating"]["name"])
        if "url_state" in message.get("custom", {}):
            self.url_state = dict(parse_qsl(message["custom"]["url_state"]["query"]))
        # Like www/output_states.js, discard the value of an output that was invalidated after it was rendered.
        values = {name: value for name, value in message.get("values", {}).items() if name not in self._invalidated}
        self.values |= values
        self._pending_outputs -= set(values)
        return message


def _get_output_text(value):
    if isinstance(value, dict):
        return value.get("html") or value.get("figure") or ""
    return value or ""


@contextmanager
def connect_client(url, study, visible_outputs=EXPLAIN_OUTPUTS, url_state=None, **options):
    """Yield a `DashboardClient` for `study`. `url_state` adds query parameters, and `options` go to the websocket."""
    url = url.partition("?")[0]
    # Like a browser, the client accepts messages of any size and number.
    unlimited = {"max_size": None, "max_queue": None}
    with connect(url.replace("http", "ws", 1) + "websocket/", proxy=None, **unlimited, **options) as socket:
        yield DashboardClient(socket, url, {"study": study, **(url_state or {})}, visible_outputs)
