// The editable list of bullets and scans. The server renders it; this patches the DOM so that focus and typing survive.

let sequence = 0;
let unacknowledgedActions = [];
let uploadTarget = "";

function sendAction(control) {
  const { action: name, target = "" } = control.dataset;
  unacknowledgedActions.push({ sequence: ++sequence, name, target, value: control.value });
  const inputId = `${control.closest(".scan-list-editor").id}_actions`;
  Shiny.setInputValue(inputId, [...unacknowledgedActions], { priority: "event" });
}

// Make `node` equal to `source`. Children are matched by id, and those without one by position.
function patchNode(node, source) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== source.data) node.data = source.data;
    return;
  }
  const { value } = source;
  for (const name of node.getAttributeNames()) if (!source.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of source.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, source);
  if (node.matches("select") || (node.matches("input") && !node.hasUnsentText)) node.value = value;
}

function patchChildren(parent, source) {
  const unmatched = [...parent.childNodes];
  const children = [...source.childNodes].map((child) => {
    const index = unmatched.findIndex((node) => node.nodeName === child.nodeName && node.id === child.id);
    if (index < 0) return child;
    const [node] = unmatched.splice(index, 1);
    patchNode(node, child);
    return node;
  });
  for (const node of unmatched) node.remove();
  children.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index]);
  });
}

class ScanListBinding extends Shiny.OutputBinding {
  find(scope) {
    return $(scope).find(".scan-list-editor");
  }

  renderValue(element, html) {
    const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
    const acknowledged = Number(content.firstElementChild.dataset.acknowledged);
    unacknowledgedActions = unacknowledgedActions.filter((action) => action.sequence > acknowledged);
    if (unacknowledgedActions.length) return; // This render predates the user's latest action.
    const focused = document.activeElement;
    patchChildren(element, content);
    if (focused.isConnected && focused !== document.activeElement) focused.focus(); // Moving a row drops its focus.
  }
}
Shiny.outputBindings.register(new ScanListBinding(), "limewood.scanList");

$(document)
  .on("input", ".scan-list-editor input", ({ target }) => (target.hasUnsentText = true))
  .on("change focusout", ".scan-list-editor input", ({ target }) => {
    if (target.hasUnsentText && target.value !== target.defaultValue) sendAction(target);
    target.hasUnsentText = false;
  })
  .on("change", ".scan-list-editor select", ({ target }) => sendAction(target))
  .on("keydown", ".scan-list-editor select", (event) => {
    // On a closed select, these keys fire `change` for every option that they pass, and each change edits the list.
    const isNavigationKey = /^(Arrow|Page|Home$|End$)/.test(event.key);
    if (!isNavigationKey || event.altKey || event.metaKey || !event.target.showPicker) return;
    event.preventDefault();
    event.target.showPicker();
  })
  .on("click", ".scan-list-editor button[data-action]", ({ currentTarget, detail: clickCount }) => {
    // After Remove, the second click of a double click would hit the next row's button.
    if (clickCount < 2 || currentTarget.dataset.action === "select_bullet") sendAction(currentTarget);
  })
  .on("click", "[data-upload-target]", ({ currentTarget }) => {
    const input = document.querySelector(".targeted-upload input[type=file]");
    uploadTarget = currentTarget.dataset.uploadTarget;
    input.multiple = !uploadTarget.startsWith("scan:");
    input.click();
  });

// uploads.js puts the target in each file's name, so a later click cannot change the target of a slow upload.
export const getUploadTarget = () => uploadTarget;
