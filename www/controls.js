// The browser's side of the input bindings; see kit/input_bindings.py and kit/events.py.
//
// Shiny reports a server update back as if the user had made it, so the server reads user events instead. Each has a
// sequence number, which the server acknowledges. A value from the server is discarded while an event is
// unacknowledged, because it predates that event, and is deferred while the user edits the control.

const DEBOUNCE_MILLISECONDS = 250;
const GROUP_SELECTOR = ".shiny-input-radiogroup, .shiny-input-checkboxgroup, .shiny-tab-input";
const CONTROL_SELECTOR = `select, textarea, input:not([type=file]), ${GROUP_SELECTOR}`;
const TEXT_FIELD_SELECTOR = "textarea, input:is([type=text], [type=number]):not(.js-range-slider)";
const STEP_BY_KEY = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };

const controls = new Map(); // By element id.
const errorElement = $("<p class='error-message control-error' role='alert'>"); // Shown until the next event or scope.
let lastSequence = 0;
let debouncedControl = null; // The control whose edit awaits its timer.
let draggedSlider = null; // The slider on which the pointer is down.

const toText = (value) => String(value ?? "");

function sendEvent(id, value, scope = null) {
  debouncedControl?.commit(); // The server must receive events in the order in which the user caused them.
  errorElement.remove();
  Shiny.setInputValue("user_event", { id, sequence: ++lastSequence, value, scope }, { priority: "event" });
  return lastSequence;
}

function updatePendingFlag() {
  const isPending = Boolean(debouncedControl) || [...controls.values()].some((control) => control.isUnacknowledged);
  document.documentElement.toggleAttribute("data-pending", isPending);
}

// The synchronization state of one Shiny input.
class Control {
  #sentSequence = 0;
  #acknowledgedSequence = 0;
  #scope = null; // Identifies what the value belongs to, such as a case.
  #edit = null; // An uncommitted edit, with the scope in which it began.
  #timer;
  #deferred = {}; // Properties from the server that are not applied yet.
  #applied = {};
  #writes = Promise.resolve();
  isWriting = false;

  constructor(element, binding) {
    this.element = element;
    this.binding = binding;
    this.isTextField = element.matches(TEXT_FIELD_SELECTOR);
    this.isSlider = element.matches(".js-range-slider");
  }

  get value() {
    return this.binding.getValue(this.element);
  }

  // A slider replaces this element, and so loses the focus, whenever its value is set.
  get focusTarget() {
    return this.isSlider ? this.element.parentElement.querySelector(".irs-line") : this.element;
  }

  get hasFocus() {
    return this.focusTarget === document.activeElement;
  }

  get isUnacknowledged() {
    return this.#acknowledgedSequence < this.#sentSequence;
  }

  beginEdit() {
    this.#edit ??= { scope: this.#scope };
  }

  commitAfterDelay() {
    if (debouncedControl !== this) debouncedControl?.commit();
    debouncedControl = this;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.commit(), DEBOUNCE_MILLISECONDS);
    updatePendingFlag();
  }

  commit() {
    clearTimeout(this.#timer);
    if (debouncedControl === this) debouncedControl = null;
    if (this.#edit) {
      this.#sentSequence = sendEvent(this.element.id, this.value, this.#edit.scope);
      this.#edit = null;
      this.#discardDeferredValue();
    }
    updatePendingFlag();
    this.#scheduleWrite();
  }

  receive({ acknowledged, error, scope, ...properties }) {
    if (acknowledged) {
      this.#acknowledgedSequence = acknowledged;
      this.#showError(error);
      updatePendingFlag();
    }
    if (scope !== undefined && scope !== this.#scope) {
      this.#scope = scope;
      errorElement.remove();
    }
    Object.assign(this.#deferred, properties);
    if (this.isUnacknowledged) this.#discardDeferredValue();
    this.#scheduleWrite();
  }

  // The deferred value is overwritten with the user's, not deleted: new options without a value would reset a select.
  #discardDeferredValue() {
    if (Object.keys(this.#deferred).length) this.#deferred.value = this.value;
  }

  #scheduleWrite() {
    this.#writes = this.#writes.then(() => this.#write()).catch(reportError);
  }

  async #write() {
    if (this.#edit || this.isUnacknowledged || draggedSlider === this || (this.isTextField && this.hasFocus)) return;
    const message = this.#deferred;
    this.#deferred = {};
    // A redundant write would rebuild a slider or close a select's list.
    const isChange = ([name, value]) =>
      name === "value"
        ? toText(value) !== toText(this.value)
        : JSON.stringify(value) !== JSON.stringify(this.#applied[name]);
    if (!Object.entries(message).some(isChange)) return;
    Object.assign(this.#applied, message);
    const hadFocus = this.hasFocus;
    this.isWriting = true;
    try {
      await this.binding.receiveMessage(this.element, message);
      if (hadFocus) this.focusTarget.focus({ preventScroll: true });
    } finally {
      this.isWriting = false;
    }
  }

  #showError(message) {
    if (message) $(this.element).closest(".shiny-input-container").after(errorElement.text(message));
  }
}

const findControl = (target) => controls.get(target.closest?.(".shiny-bound-input")?.id);
const findSlider = (target) => controls.get(target.closest?.(".irs--shiny")?.parentElement.querySelector("input").id);

$(document).on("shiny:bound", ({ target, binding, bindingType }) => {
  if (bindingType !== "input" || !target.matches(CONTROL_SELECTOR)) return;
  controls.set(target.id, new Control(target, binding));
});

$(document).on("shiny:unbound", ({ target }) => {
  if (controls.delete(target.id)) updatePendingFlag();
});

$(document).on("shiny:updateinput", (event) => {
  const control = controls.get(event.target.id);
  if (!control) return;
  if (event.message) {
    event.preventDefault();
    control.receive(event.message);
  } else {
    // The server has hidden the active tab, and Shiny is about to select another one synchronously.
    control.isWriting = true;
    queueMicrotask(() => (control.isWriting = false));
  }
});

// Selects, checkboxes, radio buttons and tabs commit immediately.
$(document).on("change shown.bs.tab", ({ target }) => {
  const control = findControl(target);
  if (!control || control.isWriting || control.isSlider || control.isTextField) return;
  control.beginEdit();
  control.commit();
});

// Text and number fields commit on blur and on Enter. Those without update_on="blur" also commit while the user types.
document.addEventListener("input", ({ target }) => {
  const control = findControl(target);
  if (!control?.isTextField) return;
  control.beginEdit();
  if (target.dataset.updateOn !== "blur" || !control.hasFocus) control.commitAfterDelay();
});

document.addEventListener("focusout", ({ target }) => {
  if (target.matches(TEXT_FIELD_SELECTOR)) findControl(target)?.commit();
});

document.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
  if (key !== "Enter" || !target.matches(TEXT_FIELD_SELECTOR)) return;
  if (target.tagName !== "TEXTAREA" || ctrlKey || metaKey) findControl(target)?.commit();
});

// A slider also fires "change" when it is redrawn, so only a change during a drag is the user's.
let lastSliderValue;

function detectSliderEdit(slider) {
  if (slider.value === lastSliderValue) return;
  lastSliderValue = slider.value;
  slider.beginEdit();
  slider.commitAfterDelay();
}

function handlePointerDown({ type, target }) {
  debouncedControl?.commit();
  // Plots and sliders prevent the default action, which would leave a text field focused and uncommitted.
  const focused = document.activeElement;
  if (type === "mousedown" && focused !== target && focused.matches(TEXT_FIELD_SELECTOR)) focused.blur();
  draggedSlider = findSlider(target);
  lastSliderValue = draggedSlider?.value;
}

function handlePointerUp() {
  const slider = draggedSlider;
  draggedSlider = null;
  if (!slider) return;
  detectSliderEdit(slider);
  slider.commit();
}

for (const type of ["mousedown", "touchstart"]) addEventListener(type, handlePointerDown, true);
for (const type of ["mouseup", "touchend", "touchcancel"]) addEventListener(type, handlePointerUp, true);
$(document).on("change", ({ target }) => {
  if (target === draggedSlider?.element) detectSliderEdit(draggedSlider);
});

// The slider's own focus handler simulates a click on its label, which can change the value.
addEventListener("focus", (event) => findSlider(event.target) && event.stopPropagation(), true);

// The slider's own key handler counts pixels, not steps, and does nothing until the slider has been clicked.
addEventListener(
  "keydown",
  (event) => {
    const slider = findSlider(event.target);
    if (!slider) return;
    event.stopPropagation();
    const direction = STEP_BY_KEY[event.key];
    if (!direction || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const { min, max, step } = $(slider.element).data("ionRangeSlider").options;
    const value = Number((slider.value + direction * step).toPrecision(12));
    slider.binding.setValue(slider.element, Math.min(Math.max(value, min), max));
    slider.focusTarget.focus();
    slider.beginEdit();
    slider.commitAfterDelay();
  },
  true,
);

// Shiny merges quick clicks on an action button, so each click on a stepper is an event of its own.
document.addEventListener(
  "click",
  ({ target }) => {
    debouncedControl?.commit();
    const button = target.closest("[data-step]");
    if (button) sendEvent(button.closest(".stepper").id, Number(button.dataset.step));
  },
  true,
);
