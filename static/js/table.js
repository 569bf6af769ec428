// The live match page: socket reconnection, log auto-scroll, turn notification, countdown and move drafts.
import { loadInput, removeInput, storeInput, subscribeToInput } from "./unsent.js";

const TYPING_PAUSE_MS = 2000;
const getById = (id) => document.getElementById(id);
const matchElement = getById("match");
const logContainer = getById("log").parentElement;
const baseTitle = document.title;
let serverTime;
let clockOffsetMs;
let isAutoScrolling = true;
let currentFormId; // undefined before the first update, null outside the player's turn.
let formShownAt = -Infinity;
let lastTypedAt = -Infinity;

const scrollLogToEnd = () => isAutoScrolling && (logContainer.scrollTop = logContainer.scrollHeight);
logContainer.addEventListener(
  "scroll",
  () => (isAutoScrolling = logContainer.scrollHeight - logContainer.scrollTop - logContainer.clientHeight < 80),
);

matchElement.addEventListener("htmx:ws:before:connection", ({ detail: { connection } }) => {
  connection.url = connection.url.replace(/cursor=\d+/, `cursor=${getById("log").children.length}`);
});
matchElement.addEventListener("htmx:ws:after:connection", () => (getById("offline").hidden = true));
matchElement.addEventListener("htmx:ws:close", ({ detail }) => {
  getById("offline").hidden = detail.code === 1000;
  if (detail.code === 1000) return;
  setUrlToLastMoment(); // The game may end while the page is offline.
  redirectIfUnauthorized();
});
matchElement.addEventListener("htmx:ws:after:message:incoming", updatePage);
// A page restored from the back/forward cache has a closed socket.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// A rejected handshake looks like a network failure, so access is checked over HTTP.
async function redirectIfUnauthorized() {
  const url = `${location.pathname}?${new URLSearchParams({ view: matchElement.dataset.audience })}`;
  const response = await fetch(url, { method: "HEAD" }).catch(() => null);
  if ([403, 404].includes(response?.status)) location.replace(location.pathname);
}

// A finished match is served as a replay: at=end makes a reload show its last moment.
function setUrlToLastMoment() {
  const url = new URL(location);
  url.searchParams.set("at", "end");
  history.replaceState(null, "", url);
}

// The server sends its time when the socket connects, and again whenever its system clock changes.
function updateClockOffset() {
  const { now } = getById("server-time").firstElementChild.dataset;
  if (now === serverTime) return;
  serverTime = now;
  clockOffsetMs = now * 1000 - Date.now();
}

function updatePage() {
  updateClockOffset();
  if (document.querySelector(".result")) setUrlToLastMoment();
  const moveForm = document.querySelector(".ask");
  document.title = moveForm ? `● ${moveForm.ariaLabel} · ${baseTitle}` : baseTitle;
  if (currentFormId !== undefined && (moveForm?.id ?? null) !== currentFormId) blockPointerInput();
  if (moveForm && moveForm.id !== currentFormId) {
    formShownAt = performance.now();
    restoreDraft(moveForm, loadInput(moveForm.dataset.draft));
    // No focus during typing: text for a timed-out turn must not be sent to this question's audience.
    const textarea = performance.now() - lastTypedAt > TYPING_PAUSE_MS ? moveForm.querySelector("textarea") : null;
    if (document.activeElement === document.body) (textarea ?? moveForm).focus({ preventScroll: true });
    if (currentFormId !== undefined && getById("sound")?.checked) playTurnSound();
  }
  currentFormId = moveForm?.id ?? null;
  updateCountdown();
  scrollLogToEnd();
}

function updateCountdown() {
  const timer = document.querySelector("[data-deadline]");
  if (!timer) return;
  const secondsLeft = Math.max(0, Math.round(timer.dataset.deadline - (Date.now() + clockOffsetMs) / 1000));
  timer.textContent = `${Math.floor(secondsLeft / 60)}:${String(secondsLeft % 60).padStart(2, "0")}`;
}

function playTurnSound() {
  const audioContext = new AudioContext();
  const [oscillator, gainNode] = [
    new OscillatorNode(audioContext, { frequency: 660 }),
    new GainNode(audioContext, { gain: 0.15 }),
  ];
  gainNode.gain.exponentialRampToValueAtTime(0.001, 0.6);
  oscillator.connect(gainNode).connect(audioContext.destination);
  oscillator.onended = () => audioContext.close();
  oscillator.start();
  oscillator.stop(0.6);
}

// A draft is the state of each control of the form. It is kept under the form's data-draft key until it is sent.
function getControls(form) {
  return [...form.querySelectorAll(":is(textarea, input)[name=move]")];
}

function restoreDraft(form, values) {
  if (!values) return;
  getControls(form).forEach((control, index) => {
    control[control.type === "checkbox" ? "checked" : "value"] = values[index];
  });
}

getById("turn").addEventListener("input", ({ target: { form } }) => {
  formShownAt = -Infinity;
  const values = getControls(form).map((control) => (control.type === "checkbox" ? control.checked : control.value));
  storeInput(form.dataset.draft, values);
});
subscribeToInput((name, values) => {
  const moveForm = document.querySelector(".ask");
  if (moveForm?.dataset.draft === name) restoreDraft(moveForm, values);
});
document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  if (ctx.sourceElement.matches(".ask") && ctx.response.status === 204) removeInput(ctx.sourceElement.dataset.draft);
});
document.addEventListener("keydown", ({ key, target }) => {
  if (key?.length === 1 && !target.matches("#notes")) lastTypedAt = performance.now();
});
getById("turn").addEventListener("submit", () => (lastTypedAt = -Infinity));

matchElement.addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
  ctx.request.headers["X-CSRFToken"] = getCsrfToken();
});
getById("leave")?.addEventListener("submit", ({ target }) => (target.csrfmiddlewaretoken.value = getCsrfToken()));
for (const name of ["htmx:error", "htmx:response:error"]) {
  document.addEventListener(name, ({ detail: { ctx } }) => {
    if (!ctx?.sourceElement.matches(".ask") || [422, 429].includes(ctx.response?.status)) return;
    const errorLabel = ctx.sourceElement.querySelector(".refusal");
    errorLabel.textContent = errorLabel.dataset.failure;
  });
}
getById("turn").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
  event.preventDefault();
  // The second press of a double Enter must not submit a form shown within DOUBLE_TAP_MS.
  if (!event.repeat && performance.now() - formShownAt > DOUBLE_TAP_MS) event.target.form.requestSubmit();
});

if (getById("sound")) {
  getById("sound").checked = localStorage.getItem("sound") === "on";
  getById("sound").addEventListener("change", ({ target }) => {
    localStorage.setItem("sound", target.checked ? "on" : "off");
    if (target.checked) playTurnSound();
  });
}
setInterval(updateCountdown, 500);
updatePage();
