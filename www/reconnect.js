// The page reconnects only on request, because a host closes idle connections deliberately to free its resources.

const banner = document.getElementById("connection-lost");
const button = banner.querySelector("button");

$(document).on("shiny:disconnected", () => (banner.hidden = false));

// A reload while the server is down would replace the page with the browser's error page.
button.addEventListener("click", async () => {
  button.disabled = true;
  const response = await fetch("www/leaf.svg", { cache: "no-store", redirect: "manual" }).catch(() => null);
  const isReachable = response && response.status < 500;
  if (isReachable) return location.reload();
  banner.querySelector("span").textContent = "The server does not answer. Check that it is running, and try again.";
  button.disabled = false;
});
