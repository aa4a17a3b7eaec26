// Save a plot as PNG or SVG, with a heading that supplies the context from the page.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MARGIN_PIXELS = 10;
const MIN_WIDTH_PIXELS = 560;
const PNG_SCALE = 2;
const CHARACTER_WIDTH_EM = 0.58; // The mean width of a character, relative to the font size.
const TITLE_STYLE = { size: 17, weight: 700, fill: "#1c2420" };
const SUBTITLE_STYLE = { size: 12, weight: 400, fill: "#59645e" };

const getText = (node) => node?.textContent.replace(/\s+/g, " ").trim();

// The title names the plot's card and tile. The subtitles give its case, its study, and any verdict or colour key.
function getHeading(plot) {
  const card = plot.closest(".card");
  const caseHeader = plot.closest(".content-area")?.querySelector(".case-header");
  const tileTitle = plot.parentElement.querySelector(":scope > h3");
  const title = [card?.querySelector("h2"), tileTitle].map(getText).filter(Boolean).join(": ") || plot.ariaLabel;
  const subject = [caseHeader?.querySelector("h2"), caseHeader?.querySelector(".facts > span")].map(getText);
  if (new URLSearchParams(location.search).get("edits") && plot.closest(".methods")) {
    subject.push("edited: not the real case");
  }
  const cohort = getText(document.querySelector(".cohort .condition"));
  const usesCohort = !plot.closest(".ignores-cohort, .content-area:has(> .case-header)");
  const study = [getText(document.getElementById("plot_context")), cohort && usesCohort && `cases where ${cohort}`];
  const noteSelector = ".verdict span, .force-card .colour-key span, .floor-card .note";
  const notes = [...(card?.querySelectorAll(noteSelector) ?? [])].map(getText);
  const subtitles = [subject, study, notes].map((parts) => parts.filter(Boolean).join(" · "));
  return { title, subtitles: subtitles.filter(Boolean) };
}

function wrapText(text, maxLength) {
  const lines = [""];
  for (const word of text.split(" ")) {
    if (lines.at(-1) && lines.at(-1).length + word.length >= maxLength) lines.push("");
    lines.push(`${lines.pop()} ${word}`.trim());
  }
  return lines;
}

function createSvgElement(name, attributes, text = "") {
  const element = document.createElementNS(SVG_NAMESPACE, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

async function renderSvgWithHeading(plot) {
  const width = Math.max(plot.clientWidth, MIN_WIDTH_PIXELS);
  const source = await Plotly.toImage(plot, { format: "svg", width, height: plot.clientHeight, imageDataOnly: true });
  const plotSvg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
  const { title, subtitles } = getHeading(plot);
  const paragraphs = [[title, TITLE_STYLE], ...subtitles.map((subtitle) => [subtitle, SUBTITLE_STYLE])];
  const texts = [];
  let y = MARGIN_PIXELS / 2;
  for (const [text, { size, weight, fill }] of paragraphs) {
    for (const line of wrapText(text, width / (CHARACTER_WIDTH_EM * size))) {
      y += 1.4 * size;
      const attributes = { x: MARGIN_PIXELS, y, fill, "font-size": size, "font-weight": weight };
      texts.push(createSvgElement("text", attributes, line));
    }
  }
  plotSvg.setAttribute("x", MARGIN_PIXELS);
  plotSvg.setAttribute("y", y + MARGIN_PIXELS);
  const imageSize = { width: width + 2 * MARGIN_PIXELS, height: Math.ceil(y) + plot.clientHeight + 2 * MARGIN_PIXELS };
  const root = createSvgElement("svg", { ...imageSize, "font-family": getComputedStyle(plot).fontFamily });
  root.append(createSvgElement("rect", { ...imageSize, fill: "white" }), ...texts, plotSvg);
  return new Blob([new XMLSerializer().serializeToString(root)], { type: "image/svg+xml" });
}

async function convertToPng(svg) {
  const image = new Image();
  image.src = URL.createObjectURL(svg);
  await image.decode();
  const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return canvas.convertToBlob();
}

// Download the Plotly element `plot` in `format`, which is "png" or "svg".
export async function saveImage(plot, format) {
  const svg = await renderSvgWithHeading(plot);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(format === "png" ? await convertToPng(svg) : svg);
  link.download = `${getHeading(plot).title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80)}.${format}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
