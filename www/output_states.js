// Shiny's client checks each message against a state machine per output, and drops the whole message on a mismatch,
// with the values of all other outputs. Its server causes a mismatch when an output is invalidated or destroyed while
// it runs, or between its run and the flush. This handler rewrites those messages into sequences that it accepts.

const states = new Map(); // By output name: "running", "finished" or "invalidated".

function handleRecalculating(message) {
  const { name, status } = message.recalculating;
  if (status === "recalculating") states.set(name, "running");
  else if (states.get(name) === "running") states.set(name, "finished");
  else delete message.recalculating; // handleProgress has already ended this run.
}

function handleProgress(message) {
  const { id: name, persistent } = message.progress.message;
  const isRunning = states.get(name) === "running";
  if (isRunning && !persistent) message.recalculating = { name, status: "recalculated" };
  if (!isRunning && persistent) delete message.progress;
  states.set(name, "invalidated");
}

function discardStaleResults(results) {
  for (const name in results) if (states.get(name) !== "finished") delete results[name];
}

$(document).on("shiny:message", ({ message }) => {
  if (message.recalculating) handleRecalculating(message);
  if (message.progress?.type === "binding") handleProgress(message);
  discardStaleResults(message.values);
  discardStaleResults(message.errors);
});
