// Autosaves a player's private notes. Text stays in localStorage, and is retried, until the server acknowledges it.
import { loadInput, removeInput, storeInput, subscribeToInput } from "./unsent.js";

const DEBOUNCE_MS = 400;
const RETRY_MS = 3000;
const REQUEST_TIMEOUT_MS = 10000;
const form = document.getElementById("notes-form");
const textarea = document.getElementById("notes");
const statusLabel = document.getElementById("saved");
let saveTimeout;

function scheduleSave(delay) {
  clearTimeout(saveTimeout);
  saveTimeout = setTimeout(saveNotes, delay);
}

let isSaving = false;
async function saveNotes() {
  // One request at a time, so that an older text cannot overwrite a newer one.
  if (isSaving) return scheduleSave(DEBOUNCE_MS);
  isSaving = true;
  const text = textarea.value;
  const response = await fetch(form.action, {
    method: "POST",
    body: new URLSearchParams(new FormData(form)),
    headers: { "HX-Request": "true", "X-CSRFToken": getCsrfToken() },
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).catch(() => null);
  isSaving = false;
  if (response?.status === 422) {
    statusLabel.textContent = `${statusLabel.dataset.failed} ${await response.text()}`;
  } else if (!response?.ok) {
    statusLabel.textContent = statusLabel.dataset.retrying;
    scheduleSave(RETRY_MS);
  } else if (textarea.value === text) {
    if (loadInput("notes") === text) removeInput("notes");
    statusLabel.textContent = statusLabel.dataset.saved;
  }
}

function handleEdit() {
  storeInput("notes", textarea.value);
  statusLabel.textContent = statusLabel.dataset.saving;
  scheduleSave(DEBOUNCE_MS);
}

textarea.addEventListener("input", handleEdit);
subscribeToInput((name, value) => {
  if (name !== "notes" || value === undefined || value === textarea.value) return;
  textarea.value = value;
  // This tab saves too, since the other one may be closed before it has.
  statusLabel.textContent = statusLabel.dataset.saving;
  scheduleSave(RETRY_MS);
});
if (loadInput("notes") !== undefined) {
  textarea.value = loadInput("notes");
  handleEdit();
}
