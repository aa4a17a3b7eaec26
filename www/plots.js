// The output binding of `render_plot`. It draws with Plotly, and turns a click on a point into a change of the URL.
import { navigate } from "./url_state.js";
import { addTools } from "./plot_tools.js";

const PLOTLY_CONFIG = { displayModeBar: false, showTips: false };
const BASE_FONT_PIXELS = 14;

const plotlyLoaded =
  window.Plotly ?? new Promise((resolve) => document.getElementById("plotly").addEventListener("load", resolve));

// The factor by which presenter mode enlarges the page.
export const getFontScale = () => parseFloat(getComputedStyle(document.documentElement).fontSize) / BASE_FONT_PIXELS;

const getSize = (node) => ({ width: node.clientWidth, height: node.clientHeight });

const is3d = (figure) => "scene" in figure.layout;

// Plotly.react keeps the previous figure's computed margins, so it is only used between figures with equal keys.
const getStructureKey = ({ data, layout }) =>
  JSON.stringify([data.map((trace) => trace.name), Object.keys(layout), layout.margin]);

// A trace's `meta.key` is the URL key that a click sets to the point's `customdata`. With `meta.input`, the click is
// sent to the plot's own Shiny input, together with the layout's `meta`, which identifies the clicked figure.
function handleClick(node, point) {
  const { meta } = point.data;
  const click = [meta?.input, point.x, point.y, node.layout.meta];
  if (meta?.input) Shiny.setInputValue(`${node.id}_click`, click, { priority: "event" });
  if (!meta?.key || point.customdata === undefined) return;
  const changes = { ...meta.set, ...meta.rows?.[point.pointIndex[0]], [meta.key]: String(point.customdata) };
  if (changes.page) changes["explain.view"] = "plots";
  navigate(changes);
}

// Return a copy of the figure's layout with the node's size, the font scale and the overlay applied.
function buildLayout(node) {
  const scale = getFontScale();
  const scaleFont = (key, value) => (/font$/.test(key) && value.size ? { ...value, size: value.size * scale } : value);
  const layout = { ...JSON.parse(JSON.stringify(node.figure.layout), scaleFont), ...getSize(node) };
  for (const side in layout.margin) layout.margin[side] *= scale;
  for (const annotation of layout.annotations ?? []) annotation.xshift &&= annotation.xshift * scale;
  for (const [path, value] of Object.entries(structuredClone(node.overlay))) {
    const [name, property] = path.split(".");
    if (property) layout[name][property] = value;
    else layout[name] = value;
  }
  return layout;
}

function getOverlayChanges(node) {
  const isChanged = ([path, value]) => JSON.stringify(value) !== JSON.stringify(node.rendered.overlay[path]);
  return structuredClone(Object.fromEntries(Object.entries(node.overlay).filter(isChanged)));
}

function clearPlot(node) {
  if (node.rendered) Plotly.purge(node);
  node.rendered = null;
}

// Update the node to its current figure, overlay and size. A hidden 3D plot is cleared, since hiding breaks its scene.
async function drawPlot(node) {
  await plotlyLoaded;
  const { figure, overlay, rendered } = node;
  if (!figure || (!node.clientWidth && is3d(figure))) return clearPlot(node);
  if (!node.clientWidth) return;
  const sizeKey = JSON.stringify([getSize(node), getFontScale()]);
  if (rendered?.figure === figure && rendered.sizeKey === sizeKey) {
    const changes = getOverlayChanges(node);
    if (Object.keys(changes).length) await Plotly.relayout(node, changes);
  } else {
    const canUpdate = rendered && getStructureKey(rendered.figure) === getStructureKey(figure);
    await (canUpdate ? Plotly.react : Plotly.newPlot)(node, figure.data, buildLayout(node), PLOTLY_CONFIG);
    node.removeAllListeners("plotly_click");
    node.on("plotly_click", ({ points }) => handleClick(node, points[0]));
    addTools(node);
  }
  node.rendered = { figure, overlay, sizeKey };
}

// Draws of one node run in sequence, and a superseded one is skipped. The timeout lets the other outputs of the same
// message render first, because they can change the node's size.
function scheduleDraw(node) {
  node.setAttribute("aria-busy", "true");
  const draw = (node.latestDraw ?? Promise.resolve())
    .then(() => new Promise((resolve) => setTimeout(resolve)))
    .then(() => node.latestDraw === draw && drawPlot(node))
    .catch(reportError)
    .finally(() => node.latestDraw === draw && node.removeAttribute("aria-busy"));
  node.latestDraw = draw;
}

const resizeObserver = new ResizeObserver((entries) => entries.forEach(({ target }) => scheduleDraw(target)));

class PlotBinding extends Shiny.OutputBinding {
  find(scope) {
    return $(scope).find(".plot");
  }

  // `value.figure` is null if the node already has the figure.
  renderValue(node, value) {
    node.classList.toggle("is-empty", !value);
    if (!value) return;
    if (value.figure) node.figure = JSON.parse(value.figure);
    node.overlay = value.overlay;
    node.style.setProperty("--height", `${(node.figure?.layout.height ?? 0) / BASE_FONT_PIXELS}rem`);
    resizeObserver.observe(node);
    scheduleDraw(node);
  }

  // Shiny's class "recalculating" would make the browser recompute the style of every marker.
  showProgress(node, isPending) {
    node.classList.remove("recalculating");
    node.classList.toggle("is-pending", isPending);
  }

  renderError(node, error) {
    this.renderValue(node, null);
    if (error.message) console.error(error.message);
  }
}

Shiny.outputBindings.register(new PlotBinding(), "limewood.plot");
