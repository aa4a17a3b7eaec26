// Show the content of `when(name, ...)` while its module's `conditions` output lists that name.
// Shiny re-evaluates every conditional panel on every message, which takes longer than drawing a case.

const styleElements = new Map(); // By output name.

$(document).on("shiny:value shiny:error", ({ name, value }) => {
  if (!name.endsWith("-conditions")) return;
  if (!styleElements.has(name)) styleElements.set(name, document.body.appendChild(document.createElement("style")));
  const makeRule = (condition) => `[data-when="${name} ${condition}"] { display: contents; }`;
  const rules = (value ?? "").split(" ").map(makeRule).join("\n");
  if (styleElements.get(name).textContent !== rules) styleElements.get(name).textContent = rules;
});
