// Keyboard shortcuts for marks on messages: J and K move between messages, and a digit toggles that label.
const form = document.querySelector("#scores");
const limitNotice = document.querySelector("#mark-limit");

// Return the message after (`offset` 1) or before (-1) the focused one. If that is off screen, return the first on screen.
function findMessage(focusedMessage, offset) {
  const messages = [...document.querySelectorAll(".line:not([hidden]):has(.message-marks)")];
  const { top, bottom } = focusedMessage?.getBoundingClientRect() ?? {};
  if (bottom > 0 && top < innerHeight) return messages[messages.indexOf(focusedMessage) + offset];
  return messages.find((message) => message.getBoundingClientRect().top >= 0) ?? messages.at(-1);
}

// The capture phase precedes the shortcuts of rating.js, which ignore a handled event.
document.addEventListener(
  "keydown",
  (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("textarea")) return;
    const focusedMessage = event.target.closest(".line:has(.message-marks)");
    const offset = { j: 1, k: -1 }[event.key.toLowerCase()];
    if (offset) {
      const message = findMessage(focusedMessage, offset);
      if (!message && offset > 0) form.querySelector(".question :is(input, textarea)").focus();
      message?.querySelector("input").focus({ preventScroll: true });
      message?.scrollIntoView({ block: "center" });
    } else if (focusedMessage && /^\d$/.test(event.key)) {
      focusedMessage.querySelectorAll("input")[event.key - 1]?.click();
    } else if (focusedMessage && event.key === "Enter") {
      event.target.click(); // The default would submit the form.
    } else return;
    event.preventDefault();
  },
  { capture: true },
);

document.addEventListener("click", (event) => {
  if (event.target.name !== "marks") return;
  limitNotice.hidden = document.querySelectorAll("[name=marks]:checked").length <= form.dataset.maxMarks;
  if (limitNotice.hidden) return;
  event.preventDefault();
  event.target.closest(".line").append(limitNotice);
});
