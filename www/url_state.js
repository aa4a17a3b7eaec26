// Keep the browser's URL and history in sync with the server's `UrlState`.

const sendEvent = (name, value) => Shiny.setInputValue(name, value, { priority: "event" });

// Presenter mode and the selected land depend only on the URL, so they are applied without a server round trip.
function applyUrlToPage() {
  const query = new URLSearchParams(location.search);
  const { classList } = document.documentElement;
  if (classList.contains("presenting") !== (query.get("present") === "1")) {
    classList.toggle("presenting");
    dispatchEvent(new Event("presenting"));
  }
  for (const land of document.querySelectorAll("[data-case]")) {
    land.setAttribute("aria-pressed", land.dataset.case === query.get("case"));
  }
}

export const navigate = (changes) => sendEvent("url_link", changes);

let popCount = 0; // The number of Back and Forward navigations.

Shiny.addCustomMessageHandler("url_state", ({ query, shouldPushHistory, restoreCount }) => {
  if (restoreCount < popCount) return; // The query predates the latest Back or Forward.
  if (shouldPushHistory) history.pushState(null, "", `?${query}`);
  else history.replaceState(null, "", `?${query}`);
  applyUrlToPage();
});

addEventListener("popstate", () => {
  popCount += 1;
  sendEvent("url_restored", location.search);
  applyUrlToPage();
});

document.addEventListener("click", ({ target }) => {
  const link = target.closest("[data-set]");
  if (link) navigate(JSON.parse(link.dataset.set));
});

new MutationObserver((mutations) => {
  const hasLands = (node) => node.querySelector?.("[data-case]");
  if (mutations.some(({ addedNodes }) => [...addedNodes].some(hasLands))) applyUrlToPage();
}).observe(document.body, { childList: true, subtree: true });

applyUrlToPage();
