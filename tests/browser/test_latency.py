"""Input bindings under websocket latency: keys, sliders, selects and typing."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.dashboard_page import SET_SLIDER_SCRIPT

pytestmark = pytest.mark.slow

# Delays each message by `network.latency` milliseconds in each direction, and preserves their order.
INJECT_LATENCY_SCRIPT = """
window.network = { latency: 0, inFlightCount: 0, userEvents: [] };
function makeDelayLine() {
  let tail = Promise.resolve();
  return (deliver) => {
    const timer = network.latency && new Promise((resolve) => setTimeout(resolve, network.latency));
    network.inFlightCount += 1;
    tail = tail.then(() => timer).then(deliver).finally(() => (network.inFlightCount -= 1));
  };
}
window.WebSocket = class extends WebSocket {
  #delayOutgoing = makeDelayLine();
  #delayIncoming = makeDelayLine();
  send(text) {
    const event = JSON.parse(text).data?.user_event;
    if (event) network.userEvents.push(event.id);
    this.#delayOutgoing(() => super.send(text));
  }
  set onmessage(handler) {
    super.onmessage = (event) => this.#delayIncoming(() => handler(event));
  }
};
"""
SELECT_OPTIONS_SCRIPT = """(values) => {
  for (const [id, value] of Object.entries(values)) $(document.getElementById(id)).val(value).trigger("change");
}"""
IS_DRAINED_SCRIPT = "!document.documentElement.hasAttribute('data-pending') && network.inFlightCount === 0"
CCF = "Signature correlation"
LAND = "Known/Land 1.x3p"


class SlowNetwork:
    """Applies `latency` milliseconds to the websocket of `app` inside a `with` block, and settles the page after it."""

    def __init__(self, app, latency):
        self.app = app
        self.latency = latency
        app.page.add_init_script(INJECT_LATENCY_SCRIPT)

    def __enter__(self):
        self.app.page.evaluate("latency => { network.latency = latency; }", self.latency)

    def __exit__(self, error_type, *_):
        if error_type is None:
            self.app.page.wait_for_function(IS_DRAINED_SCRIPT)
            self.app.page.evaluate("network.latency = 0")
            self.app.wait_until_idle()

    def get_user_events(self):
        return self.app.page.evaluate("network.userEvents")


@pytest.fixture(params=[0, 150, 500], ids="{}ms".format)
def network(request, app):
    return SlowNetwork(app, request.param)


def press_keys(app, *keys):
    """The 60 ms between presses let replies arrive in the middle of the sequence."""
    for key in keys:
        app.page.keyboard.press(key, delay=60)


def get_slider_track(app, label):
    return app.get_control(label).locator("xpath=..").locator(".irs-line")


def test_arrow_key_steps_accumulate_without_creating_edits(app, network, bullets):
    """Row 88: the steps cross a bullet pair, so the pair select and every What if field are updated meanwhile."""
    case_ids = bullets.select().ids
    app.open(case=case_ids[32], explain__side="whatif")
    with network:
        press_keys(app, *["ArrowRight"] * 6, "ArrowLeft", *["ArrowRight"] * 3)
    assert app.url_state["case"] == case_ids[40]
    assert not app.url_state.get("edits")
    assert float(app.get_control(CCF).input_value()) == pytest.approx(bullets.cases.ccf[case_ids[40]], abs=5e-4)
    assert set(network.get_user_events()) <= {"explain-picker-stepper"}


def test_arrow_keys_on_hamby(app, hamby):
    """Row 88, as it was reported."""
    network = SlowNetwork(app, 150)
    app.open(study="hamby", case=281, explain__filter="false")
    with network:
        press_keys(app, *["ArrowRight"] * 4)
    assert app.url_state["case"] == "285"
    assert not app.url_state.get("edits")


def test_last_change_of_slider_and_select_wins(app, network):
    """Row 88: replies to earlier changes arrive while the user makes later ones."""
    app.open(n_features=2)
    track = get_slider_track(app, "Features")
    with network:
        track.focus()
        for _ in range(3):
            app.page.keyboard.press("ArrowRight", delay=280)  # Longer than the debounce, so each press is sent.
        for sampling in ("equal", "quantile", "equal", "tree-label"):
            app.get_control("Sampling").select_option(sampling)
    assert (app.url_state["n_features"], app.get_control("Features").input_value()) == ("5", "5")
    assert (app.url_state["sampling"], app.get_control("Sampling").input_value()) == ("tree-label", "tree-label")

    with network:
        box = track.bounding_box()
        track.locator("xpath=../..").locator(".irs-handle").hover()
        app.page.mouse.down()
        app.page.get_by_role("button", name="Default", exact=True).dispatch_event("click")  # It resets the slider too.
        expect(app.get_control("Sampling")).to_have_value("tree-score", timeout=60_000)
        app.page.mouse.move(box["x"] + box["width"] + 20, box["y"], steps=3)
        app.page.mouse.up()
    assert (app.url_state["n_features"], app.get_control("Features").input_value()) == ("9", "9")


def test_edit_applies_only_to_its_case(app, bullets):
    """Row 88: the page still shows case 40 when the slider moves, but the server has already left it."""
    network = SlowNetwork(app, 500)
    app.open(case=40, explain__side="whatif")
    slider_id = app.get_control(f"{CCF}, slider").get_attribute("id")
    with network:
        # One script, so that no reply can arrive between the two actions on a slow machine.
        script = (
            f"slide => {{ document.querySelector('.picker [data-step=\"1\"]').click(); ({SET_SLIDER_SCRIPT})(slide); }}"
        )
        app.page.evaluate(script, [slider_id, 0.5])
    assert slider_id in network.get_user_events()
    assert app.url_state["case"] == "41"
    assert not app.url_state.get("edits")
    np.testing.assert_allclose(
        float(app.get_control(f"{CCF}, slider").input_value()), bullets.cases.ccf["41"], atol=1e-3
    )

    with network:
        app.set_slider(slider_id, 0.5)
    assert json.loads(app.url_state["edits"]) == {"ccf": "0.5"}


def test_choice_from_previous_study_is_discarded(app):
    """Row 88: the Model list still offers the models of the bullets, which the server has already left."""
    network = SlowNetwork(app, 500)
    app.open()
    with network:
        app.page.evaluate(SELECT_OPTIONS_SCRIPT, {"selectors-study": "iris", "selectors-model": "logistic"})
    assert network.get_user_events() == ["selectors-study", "selectors-model"]
    assert (app.url_state["study"], app.url_state["model"]) == ("iris", "forest")


def test_tabbing_between_fields_stores_typed_values(show_study, app, network, scan_study):
    """Row 89: a new crosscut moves both grooves, and that reply arrives while a groove's field has the focus."""
    show_study(scan_study, page="scans", scans__land=LAND)
    left_field = app.get_control("Left groove (µm)")
    initial_left = left_field.input_value()
    with network:
        app.get_control("Crosscut (µm)").click(click_count=3)
        press_keys(app, *"200", "Tab")
        app.page.wait_for_url(lambda url: "crosscut" in url)
        app.page.keyboard.type("1")
    assert left_field.input_value() == "1" != initial_left
    with network:
        press_keys(app, *"84", "Tab", *"2050", "Tab")
    stored = json.loads(app.url_state["adjustments"])["scans"][LAND]
    assert stored == {"crosscut": 200, "left": 184, "right": 2050}
    labels = ("Crosscut (µm)", "Left groove (µm)", "Right groove (µm)")
    assert [app.get_control(label).input_value() for label in labels] == ["200", "184", "2050"]


def test_search_keeps_typed_text(app, network):
    """Row 89: the search is sent while the user types, and each reply holds a prefix of the text."""
    app.open()
    with network:
        app.get_control("Search the cases").press_sequentially("Known", delay=280)
    assert app.get_control("Search the cases").input_value() == app.url_state["explain.search"] == "Known"


def test_focused_field_is_reconciled_on_blur(app, bullets):
    """Row 89: the server changes the value of the focused field. It is written on blur, and is no edit."""
    app.open(case=40, explain__side="whatif")
    field = app.get_control(CCF)
    original = field.input_value()
    field.fill("0.25")
    field.press("Enter")
    assert json.loads(app.wait_until_idle().url_state["edits"]) == {"ccf": "0.25"}
    app.page.get_by_role("button", name="Undo all changes").dispatch_event("click")  # This leaves the focus alone.
    assert not app.wait_until_idle().url_state.get("edits")
    assert field.input_value() == "0.25"
    field.blur()
    assert not app.wait_until_idle().url_state.get("edits")
    assert field.input_value() == original
