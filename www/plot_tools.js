// A plot's toolbar, which saves it as an image or selects a cohort with a lasso.
import { saveImage } from "./image_export.js";

const LASSO_INPUT = "cohort-lasso-region"; // Read by limewood/app/layout/lasso_selection.py.

const hasCaseMarkers = (trace) =>
  trace.type === "scatter" && trace.meta?.key === "case" && trace.mode?.includes("markers");

function createButton(text, label, onClick) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: text, title: label });
  button.addEventListener("click", () => onClick(button));
  return button;
}

function toggleLasso(plot, button) {
  const isActive = button.ariaPressed !== "true";
  button.ariaPressed = isActive;
  Plotly.relayout(plot, { dragmode: isActive ? "lasso" : "zoom" });
}

// The server resolves the polygon, because a sampled plot draws only some of the cases inside it.
function sendLasso(plot, selection) {
  const vertices = selection?.lassoPoints ?? {};
  const [xAxis, yAxis] = ["x", "y"].map((letter) => Object.keys(vertices).find((axis) => axis.startsWith(letter)));
  if (!xAxis || !yAxis) return;
  const polygon = vertices[xAxis].map((x, index) => [x, vertices[yAxis][index]]);
  Shiny.setInputValue(LASSO_INPUT, { plot: plot.id, axis: xAxis, polygon }, { priority: "event" });
}

// Rebuild the toolbar. This runs after each draw, because the lasso is only offered for a figure with case markers.
export function addTools(plot) {
  const tools = Object.assign(document.createElement("div"), { className: "plot-tools" });
  if (plot.data.some(hasCaseMarkers)) {
    const label = "Draw around cases to make them the cohort";
    tools.append(createButton("Lasso", label, (button) => toggleLasso(plot, button)));
  }
  for (const format of ["png", "svg"]) {
    const save = () => saveImage(plot, format).catch(reportError);
    tools.append(createButton(format.toUpperCase(), "Save this plot", save));
  }
  plot.querySelector(".plot-tools")?.remove();
  plot.append(tools);
  plot.removeAllListeners("plotly_selected");
  plot.on("plotly_selected", (selection) => sendLasso(plot, selection));
}
