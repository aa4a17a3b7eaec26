// The entry point. It reports the viewport size and WebGL support to the server, and handles keyboard shortcuts.
import "./conditions.js";
import "./controls.js";
import "./output_states.js";
import "./reconnect.js";
import "./uploads.js";
import "./busy_indicator.js";
import { getFontScale } from "./plots.js";

const VIEWPORT_STEP_PIXELS = 40; // The size is rounded to this, so that a small resize rebuilds no figure.
const RESIZE_DEBOUNCE_MILLISECONDS = 200;
const root = document.documentElement;

function reportViewport() {
  const roundDown = (pixels) => Math.floor(pixels / getFontScale() / VIEWPORT_STEP_PIXELS) * VIEWPORT_STEP_PIXELS;
  Shiny.setInputValue("viewport", [roundDown(root.clientWidth), roundDown(root.clientHeight)]);
}

// Creating a WebGL context is slow, so this runs only when the Forest page is first shown.
function reportWebGL() {
  const context = document.createElement("canvas").getContext("webgl");
  context?.getExtension("WEBGL_lose_context")?.loseContext();
  Shiny.setInputValue("webgl", Boolean(context));
}

$(document).on("shiny:connected", () => {
  let resizeTimer;
  const scheduleReport = () => {
    clearTimeout(resizeTimer);
    resizeTimer = setTimeout(reportViewport, RESIZE_DEBOUNCE_MILLISECONDS);
  };
  reportViewport();
  addEventListener("resize", scheduleReport);
  addEventListener("presenting", reportViewport);
  new IntersectionObserver((entries, observer) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    reportWebGL();
  }).observe(document.querySelector(".tab-pane[data-value=forest]"));
});

// Mirror a card's status in its classes. With :has() rules, the browser would restyle its plot on every mutation.
$(document).on("shiny:value", ".card .status", ({ currentTarget: status }) => {
  const card = status.closest(".card");
  setTimeout(() => {
    card.classList.toggle("is-busy", Boolean(card.querySelector(".job-progress")));
    card.classList.toggle("has-error", Boolean(card.querySelector(".status .error-message")));
  });
});

// Scroll the list of scans so that the selected one is visible.
$(document).on("shiny:value", ".scan-list", ({ currentTarget: list }) => {
  setTimeout(() => {
    const row = list.querySelector("[aria-pressed=true]")?.closest(".lands");
    if (!row) return;
    const minScrollTop = row.offsetTop + row.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, minScrollTop), row.offsetTop);
  });
});

// Bootstrap adds ARIA roles and key handlers to tabs only on page load, but most tabs are inserted later.
$(document).on("shiny:bound", ".nav", ({ currentTarget: nav }) => {
  bootstrap.Tab.getOrCreateInstance(nav.querySelector(".nav-link.active"));
});

// An arrow key clicks the first visible button with that `aria-keyshortcuts`, unless the focused control uses the key.
document.addEventListener(
  "keydown",
  (event) => {
    const arrowKeyControls = "input:not([type=checkbox]), .irs, .nav, .data-table, shiny-data-frame";
    if (!["ArrowLeft", "ArrowRight"].includes(event.key) || event.target.closest(arrowKeyControls)) return;
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    const buttons = document.querySelectorAll(`[aria-keyshortcuts=${event.key}]`);
    const button = [...buttons].find((candidate) => candidate.checkVisibility());
    if (button) event.preventDefault();
    button?.click();
  },
  true,
);

// Blur a tab or radio button after a mouse click, so that it does not capture the arrow keys.
document.addEventListener("click", ({ target, detail: clickCount }) => {
  if (clickCount && target.closest(".nav-link, .segmented-control")) setTimeout(() => document.activeElement.blur());
});

// Enter in the search field opens the first match. It polls until the displayed results are those of the current query.
document.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Enter" || !target.closest(".search") || !target.value.trim()) return;
  const query = target.value;
  const openFirstMatch = () => {
    const list = target.closest(".card").querySelector("[data-search]");
    if (list?.dataset.search !== query) return target.value === query && setTimeout(openFirstMatch, 20);
    const firstMatch = list.querySelector("button");
    if (firstMatch) target.blur(); // The field would capture the arrow keys.
    firstMatch?.click();
  };
  openFirstMatch();
});
