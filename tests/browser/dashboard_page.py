"""The page object of the dashboard. It finds controls by their visible labels, and waits on state, never on a sleep."""

from functools import reduce
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np

READ_TRACES_SCRIPT = """(node) => {
  const toArray = (value) => ArrayBuffer.isView(value) || Array.isArray(value) ? Array.from(value, toArray) : value;
  const keys = ["name", "type", "x", "y", "z", "base", "text", "customdata"];
  return node._fullData.map((trace) => Object.fromEntries(keys.map((key) => [key, toArray(trace[key])])));
}"""
DATA_TO_PIXELS_SCRIPT = """(node, [traceIndex, x, y]) => {
  const { xaxis, yaxis } = node._fullData[traceIndex];
  const [xAxis, yAxis] = [xaxis, yaxis].map((id) => node._fullLayout[id[0] + "axis" + id.slice(1)]);
  node.scrollIntoView({ block: "center" });
  const box = node.getBoundingClientRect();
  return [box.x + xAxis._offset + xAxis.d2p(x), box.y + yAxis._offset + yAxis.d2p(y)];
}"""

# The page is idle after four consecutive server round trips without activity. Once the server has answered a request,
# it has received all earlier input, and has marked the outputs that this input invalidated.
WAIT_UNTIL_IDLE_SCRIPT = """async () => {
  const app = Shiny.shinyapp;
  const pingServer = () => new Promise((resolve, reject) => {
    const timeout = setTimeout(() => reject(new Error("The server did not answer within 120 s")), 120000);
    const onResponse = () => resolve(clearTimeout(timeout));
    app.makeRequest("uploadInit", [[]], onResponse, onResponse);
  });
  const waitForPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 25)));
  const busySelector = ".recalculating, .is-pending, .plot[aria-busy], .job-progress, .shiny-busy, [data-pending]";
  const findBusyNodes = () => [...document.querySelectorAll(busySelector)].filter((node) => node.checkVisibility());
  let hadActivity = false;
  $(document).on("shiny:inputchanged.idle shiny:value.idle shiny:updateinput.idle", () => (hadActivity = true));
  const deadline = Date.now() + 120000;
  for (let idleCount = 0; idleCount < 4 && Date.now() < deadline; hadActivity = false) {
    while (findBusyNodes().length && Date.now() < deadline) await new Promise((resolve) => setTimeout(resolve, 40));
    await pingServer();
    await waitForPaint();
    const isLoadingStudy = app.$outputProgress.isRecalculating("selectors-conditions");
    idleCount = hadActivity || isLoadingStudy || findBusyNodes().length ? 0 : idleCount + 1;
  }
  $(document).off(".idle");
  return Date.now() < deadline ? "idle" : findBusyNodes().map((node) => node.id || node.className).join();
}"""
FIND_LAYOUT_ERRORS_SCRIPT = """() => {
  const findVisible = (root, selector) => [...root.querySelectorAll(selector)]
    .filter((node) => node.checkVisibility({ visibilityProperty: true, opacityProperty: true }))
    .filter((node) => node.getBoundingClientRect().width > 1);
  const getName = (node) => node.id || node.textContent.trim();
  const hasOverlap = (first, second) => {
    const a = first.getBoundingClientRect(), b = second.getBoundingClientRect();
    return Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
      && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
  };
  const findOverlaps = (nodes) => nodes.flatMap((first, i) => nodes.slice(i + 1)
    .filter((second) => hasOverlap(first, second) && !first.contains(second))
    .map((second) => `${getName(first)} overlaps ${getName(second)}`));
  const isOverflowing = (node, container) => {
    const a = node.getBoundingClientRect(), b = container.getBoundingClientRect();
    return a.left < b.left - 2 || a.right > b.right + 2 || a.top < b.top - 2 || a.bottom > b.bottom + 2;
  };
  const controls = findVisible(document, "main :is(button, a, select, input, .irs-line, .control-label, h2)")
    .filter((node) => !node.matches(".js-range-slider, [type=file]")) // Shiny covers these with its own widgets.
    .filter((node) => !node.closest(".data-table, .matrix, shiny-data-frame"));
  const errors = findOverlaps(controls);
  for (const control of controls) {
    const card = control.closest(".card");
    if (card && isOverflowing(control, card)) errors.push(`${getName(control)} overflows its card`);
  }
  for (const plot of findVisible(document, ".js-plotly-plot")) {
    const clipped = findVisible(plot, ".main-svg text").filter((label) => isOverflowing(label, plot));
    errors.push(...clipped.map((label) => `${getName(label)} is clipped in ${plot.id}`));
    errors.push(...findOverlaps(findVisible(plot, ".ytick text, .annotation text")));
  }
  const root = document.documentElement;
  return root.scrollWidth > root.clientWidth ? [...errors, "the page scrolls horizontally"] : errors;
}"""
SET_SLIDER_SCRIPT = """([id, value]) => {
  const input = document.getElementById(id);
  input.parentElement.querySelector(".irs--shiny").dispatchEvent(new MouseEvent("mousedown"));
  $(input).data("ionRangeSlider").update({ from: value });
  dispatchEvent(new MouseEvent("mouseup"));
}"""


class DashboardPage:
    """Drives the dashboard at `url` in the Playwright `page`.

    Each action waits until the page is idle and returns `self`. A `name` selects the visible outputs whose id contains
    it as whole hyphen-separated parts, such as "lime" or "lime-plot".
    """

    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.console_errors = []
        self.requests = []
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and self.console_errors.append(message.text))
        page.on("pageerror", lambda error: self.console_errors.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))

    def open(self, url=None, **keys):
        """Load the dashboard with the URL keys `keys`, in which "__" stands for ".". `url` replaces `self.url`."""
        self.url = url or self.url
        self.page.goto(f"{self.url}?{urlencode({key.replace('__', '.'): value for key, value in keys.items()})}")
        return self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until no visible output is pending, and assert that none raised an unexpected exception."""
        self.page.wait_for_function("window.Shiny?.shinyapp?.isConnected() && Shiny.shinyapp.config")
        status = self.page.evaluate(WAIT_UNTIL_IDLE_SCRIPT)
        assert status == "idle", f"These elements are still busy: {status}"
        assert not self.page.locator(".shiny-output-error:visible").all_inner_texts()
        assert not [message for message in self.error_messages if "This view failed" in message]
        return self

    @property
    def url_state(self):
        return dict(parse_qsl(urlsplit(self.page.url).query, keep_blank_values=True))

    @property
    def error_messages(self):
        return self.page.locator(".error-message:visible").all_inner_texts()

    def get_control(self, label):
        return (
            self.page.get_by_label(label, exact=True)
            .and_(self.page.locator("select, input"))
            .filter(visible=True)
            .first
        )

    def set_input(self, label, value):
        """Set the select, text field, number field or slider with the label `label` to `value`."""
        control = self.get_control(label)
        if control.evaluate("node => node.tagName") == "SELECT":
            control.select_option(str(value))
        elif "js-range-slider" in control.get_attribute("class"):
            self.set_slider(control.get_attribute("id"), value)
        else:
            control.fill(str(value))
            control.blur()
        return self.wait_until_idle()

    def set_slider(self, id, value):
        """Simulate a drag of the slider `id` to `value`. Shiny's controller moves pixel by pixel, which is slow."""
        self.page.evaluate(SET_SLIDER_SCRIPT, [id, value])

    def click(self, name):
        """Click the first button, tab, radio button or link with the accessible name `name`."""
        locators = [
            self.page.get_by_role(locator, name=name, exact=True) for locator in ("button", "tab", "radio", "link")
        ]
        reduce(lambda union, locator: union.or_(locator), locators).first.click()
        return self.wait_until_idle()

    def toggle(self, name):
        """Click the checkbox with the accessible name `name`."""
        self.page.get_by_role("checkbox", name=name, exact=True).click()
        return self.wait_until_idle()

    def go_back(self):
        self.page.go_back()
        return self.wait_until_idle()

    def navigate(self, changes):
        """Apply `changes` to the URL's keys without a reload, as a link in a result does."""
        self.page.evaluate("changes => Shiny.setInputValue('url_link', changes, {priority: 'event'})", changes)
        return self.wait_until_idle()

    def get_outputs(self, name, selector=""):
        ids = f'[id="{name}"], [id$="-{name}"], [id^="{name}-"], [id*="-{name}-"]'
        return self.page.locator(f".shiny-bound-output{selector}:is({ids}):visible")

    def get_text(self, name):
        return "\n".join(self.get_outputs(name).all_inner_texts())

    def get_rows(self, name):
        """Return the cell texts of each table body row in the outputs `name`."""
        rows = self.get_outputs(name).locator("tbody tr").all_inner_texts()
        return [[cell.strip() for cell in row.split("\t")] for row in rows]

    def get_plot(self, name, index=0):
        return self.get_outputs(name, ".plot").nth(index)

    def get_traces(self, name, index=0):
        return self.get_plot(name, index).evaluate(READ_TRACES_SCRIPT)

    def get_bars(self, name, index=0):
        """Return the x values of the plot's trace "weights"."""
        return np.array(next(trace["x"] for trace in self.get_traces(name, index) if trace["name"] == "weights"))

    def get_case_markers(self):
        """Return the case's (value, contribution) marker in the forestFloor plot, by feature."""
        shapes = self.get_plot("floor").evaluate("node => node.layout.shapes")
        return {shape["name"]: (shape["xanchor"], shape["yanchor"]) for shape in shapes if "name" in shape}

    def click_point(self, name, trace_index, x, y, index=0):
        """Click the data coordinates (`x`, `y`) on the axes of a trace, and wait for the URL to change."""
        initial_url = self.page.url
        position = self.get_plot(name, index).evaluate(DATA_TO_PIXELS_SCRIPT, [trace_index, x, y])
        self.page.mouse.move(*position)
        self.page.locator(".hovertext").first.wait_for(state="attached")
        self.page.mouse.click(*position)
        self.page.wait_for_url(lambda url: url != initial_url)
        return self.wait_until_idle()

    def download(self, name):
        """Click the download link `name`, and return the path of the saved file."""
        with self.page.expect_download() as download_info:
            self.page.get_by_role("link", name=name, exact=True).first.click()
        return download_info.value.path()

    def find_layout_errors(self):
        """Return a description of each overlap, clipped label and horizontal overflow on the page."""
        return self.page.evaluate(FIND_LAYOUT_ERRORS_SCRIPT)

    def get_vertical_overflow(self):
        """Return the most pixels by which the document, or a column of the Explain page, can be scrolled."""
        containers = self.page.locator("html, .explain-page :is(.content-area, .side-panel)")
        return max(containers.evaluate_all("nodes => nodes.map(node => node.scrollHeight - node.clientHeight)"))

    def assert_plots_match(self, results):
        """Assert that the Explain page plots `results`: the LIME, TreeSHAP and forestFloor explanations of one case."""
        lime, shap, floor = results
        np.testing.assert_allclose(self.get_bars("lime"), lime.to_frame().weight, atol=1e-12)
        shap_weights = self.get_bars("force")
        assert abs(shap_weights.sum() - (shap.score - shap.base).iloc[0]) < 1e-9
        assert all(np.abs(shap_weights - weight).min() < 1e-12 for weight in shap.to_frame().weight[:3] if weight)
        assert self.get_case_markers()
        for name, (_, weight) in self.get_case_markers().items():
            assert abs(weight - floor.weights[name].iloc[0]) < 1e-12
