// `navigator.clipboard` is undefined on plain HTTP, except on localhost.
async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const setData = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", setData, { once: true });
  document.execCommand("copy");
}

// Buttons with data-copy copy its value, or the page URL if it is empty, to the clipboard.
document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  await copyText(button.dataset.copy || location.href);
  const label = button.querySelector("span");
  button.dataset.label ??= label.textContent;
  label.textContent = "Copied";
  setTimeout(() => (label.textContent = button.dataset.label), 1500);
});

// Controls ignore the pointer briefly after they change, so that the second tap of a double tap cannot hit a new one.
const DOUBLE_TAP_MS = 500;
let pointerTimeout;
function blockPointerInput(duration = DOUBLE_TAP_MS) {
  document.body.classList.add("pointer-blocked");
  clearTimeout(pointerTimeout);
  pointerTimeout = setTimeout(() => document.body.classList.remove("pointer-blocked"), duration);
}
// The navigation to this page began at the first tap, which is time zero.
if (performance.now() < DOUBLE_TAP_MS) blockPointerInput(DOUBLE_TAP_MS - performance.now());

// The current CSRF token. Logging in or signing up in another tab rotates it, which invalidates the one in the page.
function getCsrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

// Ignore a repeated submit for 1.5 s. The guard expires because a download does not unload the page.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.method !== "post") return;
  if (event.timeStamp - form.dataset.sentAt < 1500) event.preventDefault();
  else form.dataset.sentAt = event.timeStamp;
});

// A GET that returns 429 or 5xx is not swapped in, so a polling element keeps its content and continues to poll.
document.addEventListener("htmx:response:error", ({ detail: { ctx } }) => {
  if (ctx.request.method === "GET" && (ctx.response.status === 429 || ctx.response.status >= 500)) ctx.swap = "none";
  // A full error page is never swapped into an element.
  if (!ctx.select && /^\s*<!doctype/i.test(ctx.text)) ctx.swap = "none";
});

// Stop polling after HX-Refresh or HX-Redirect: each further response would restart the navigation.
document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  if (!ctx.hx.refresh && !ctx.hx.redirect) return;
  ctx.sourceElement.addEventListener("htmx:before:request", (event) => event.preventDefault());
});
