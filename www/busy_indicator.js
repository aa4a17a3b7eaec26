// Show a bar at the top of the window while any visible output is waiting for the server or for Plotly.

const PENDING_SELECTOR = ".recalculating, .is-pending, .plot[aria-busy]";
const INITIAL_DELAY_MILLISECONDS = 350; // Most changes are painted by then. app.css delays the bar for longer.
const POLL_INTERVAL_MILLISECONDS = 60;
const REQUIRED_IDLE_POLL_COUNT = 2; // One result often starts the next job.

const indicator = document.getElementById("busy-indicator");
const hasPendingOutput = () => [...document.querySelectorAll(PENDING_SELECTOR)].some((node) => node.checkVisibility());
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

$(document).on("shiny:inputchanged shiny:outputinvalidated", async () => {
  if (!indicator.hidden) return;
  indicator.hidden = false;
  await sleep(INITIAL_DELAY_MILLISECONDS - POLL_INTERVAL_MILLISECONDS);
  let idlePollCount = 0;
  while (idlePollCount < REQUIRED_IDLE_POLL_COUNT) {
    await sleep(POLL_INTERVAL_MILLISECONDS);
    idlePollCount = hasPendingOutput() ? 0 : idlePollCount + 1;
  }
  indicator.hidden = true;
});
