// The rating page: player filter, section navigation, keyboard shortcuts and draft autosave. The form works without it.
const DEBOUNCE_MS = 600;
const RETRY_MS = 3000;
const SECOND_DIGIT_MS = 700;
const form = document.querySelector("#scores");
const scales = [...form.querySelectorAll(".scale")];
const sidebar = document.querySelector(".compass");
const statusLabel = document.querySelector("#saved");

// The filter keeps the player's speech, other events that contain `name`, and key events.
function matchesPlayerFilter(line, name) {
  if (line.matches(".Said")) return line.querySelector("b").textContent === name;
  const namePattern = new RegExp(`(?<![\\p{L}\\d])${name.replaceAll(".", "\\.")}(?![\\p{L}\\d])`, "u");
  return line.matches(".key") || namePattern.test(line.textContent);
}

sidebar.addEventListener("click", ({ target }) => {
  const clickedButton = target.closest("[data-follow]");
  if (!clickedButton) return;
  const name = clickedButton.ariaPressed === "true" ? null : clickedButton.dataset.follow;
  const currentSection = document.querySelector(sidebar.querySelector("[aria-current]")?.hash ?? "main");
  const isScrolled = currentSection.getBoundingClientRect().top < 0;
  for (const button of sidebar.querySelectorAll("[data-follow]")) button.ariaPressed = button.dataset.follow === name;
  for (const line of document.querySelectorAll(".story .line")) line.hidden = name && !matchesPlayerFilter(line, name);
  const filterStatus = document.querySelector("#following");
  filterStatus.textContent = (name ? clickedButton : filterStatus).dataset.status;
  if (isScrolled && currentSection.matches("section")) currentSection.scrollIntoView();
});

// Sets aria-current on the link to the last section that starts in or above the top third of the viewport.
const sectionLinks = [...sidebar.querySelectorAll(".jumps div a")];
function updateCurrentLink() {
  const currentLink = sectionLinks.findLast(
    (link) => document.querySelector(link.hash).getBoundingClientRect().top < innerHeight / 3,
  );
  if (currentLink?.ariaCurrent) return;
  for (const link of sectionLinks) link.ariaCurrent = link === currentLink ? "true" : null;
  currentLink?.parentElement.scrollTo({ left: currentLink.offsetLeft - 60, top: currentLink.offsetTop - 60 });
}
addEventListener("scroll", updateCurrentLink, { passive: true });

let previousKey = {};
document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.target.matches("textarea")) return;
  const focusedQuestion = event.target.closest(".question");
  if (focusedQuestion && event.key === "Enter") {
    event.preventDefault();
    const nextQuestion = focusedQuestion.nextElementSibling;
    (nextQuestion.querySelector(":checked") ?? nextQuestion.querySelector("input, textarea, button")).focus();
  }
  if (!/^\d$/.test(event.key) || form.getBoundingClientRect().top > innerHeight) return;
  const targetScale = event.target.closest(".scale") ?? scales.find((scale) => !scale.querySelector(":checked"));
  // Two digits in quick succession on one scale choose the point 10 or 11, if it exists.
  const isSecondDigit = previousKey.scale === targetScale && event.timeStamp - previousKey.time < SECOND_DIGIT_MS;
  const findPoint = (value) => targetScale?.querySelector(`[value="${value}"]`);
  const radioButton = (isSecondDigit && findPoint(previousKey.digit + event.key)) || findPoint(event.key);
  previousKey = { scale: targetScale, digit: event.key, time: event.timeStamp };
  radioButton?.focus();
  radioButton?.click();
});

// One request at a time, each with the whole form, so that an older draft cannot overwrite a newer one.
let isDirty = false;
let isSaving = false;
let saveTimeout;
async function saveDraft() {
  clearTimeout(saveTimeout);
  // A hidden page may be unloading, so it does not wait for the pending request.
  if (!isDirty || (isSaving && !document.hidden)) return;
  [isDirty, isSaving] = [false, true];
  const body = new URLSearchParams(new FormData(form));
  const response = await fetch(form.dataset.draft, { method: "POST", body, keepalive: true }).catch(() => null);
  const shouldRetry = !response || response.status === 429 || response.status >= 500;
  const successMessage = isDirty ? "" : statusLabel.dataset.saved;
  const failureMessage = shouldRetry ? statusLabel.dataset.retrying : statusLabel.dataset.failed;
  statusLabel.textContent = response?.ok ? successMessage : failureMessage;
  [isDirty, isSaving] = [isDirty || shouldRetry, false];
  saveTimeout = setTimeout(saveDraft, shouldRetry ? RETRY_MS : 0);
}
if (form.dataset.draft) {
  // On `document`, because the checkboxes of marks are outside the form's element.
  document.addEventListener("input", ({ target }) => {
    isDirty = true;
    statusLabel.textContent = "";
    clearTimeout(saveTimeout);
    saveTimeout = setTimeout(saveDraft, target.matches("textarea") ? DEBOUNCE_MS : 0);
  });
  document.addEventListener("visibilitychange", saveDraft);
}
