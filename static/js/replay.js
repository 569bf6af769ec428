// The replay page. The log position `moment` determines the visible log lines, the URL, the links and the board,
// which the server renders.
const REQUEST_TIMEOUT_MS = 15000;
const RETRY_DELAY_MS = 1500;
const HISTORY_INTERVAL_MS = 120; // Browsers ignore or reject more frequent calls to replaceState.

const getById = (id) => document.getElementById(id);
const lines = [...getById("log").children];
const logContainer = getById("log").parentElement;
const [scrubber, slider, toggle, board] = ["scrubber", "moment", "toggle", "board"].map(getById);
let moment = Number(scrubber.dataset.moment);
let boardMoment = moment;
let isLoadingBoard = false;
let isKeyboardFocus = false;
let playbackTimer = null;
let historyTimer = null;

const buildQuery = (view = scrubber.dataset.viewer) => `?${new URLSearchParams({ view, at: moment })}`;

function renderLog() {
  const visibleCount = slider.valueAsNumber;
  lines.forEach((line, index) => (line.hidden = index >= visibleCount));
  // Scroll to the end, unless that would hide the start of the last line.
  logContainer.scrollTop = (lines[visibleCount - 1]?.offsetTop ?? 0) - 8;
}

function updateLinks() {
  for (const link of document.querySelectorAll("[data-view], .tabs a")) link.search = buildQuery(link.dataset.view);
  getById("copy-link").dataset.copy = new URL(buildQuery(), location).href;
}

function updateUrl() {
  if (historyTimer !== null || location.search === buildQuery()) return;
  history.replaceState(null, "", buildQuery());
  historyTimer = setTimeout(() => {
    historyTimer = null;
    updateUrl();
  }, HISTORY_INTERVAL_MS);
}

// One request is in flight at a time. The board is marked busy until it shows `moment`.
async function loadBoard() {
  board.ariaBusy = boardMoment !== moment;
  if (isLoadingBoard) return;
  isLoadingBoard = true;
  while (boardMoment !== moment) {
    const requestedMoment = moment;
    try {
      const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
      const response = await fetch(scrubber.dataset.boardUrl + buildQuery(), { signal });
      if (!response.ok) throw new Error(`The board request returned HTTP ${response.status}.`);
      await htmx.swap({ text: await response.text(), target: board, sourceElement: board, swap: "innerMorph" });
      boardMoment = requestedMoment;
      getById("board-error").hidden = true;
    } catch {
      getById("board-error").hidden = false;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
    board.ariaBusy = boardMoment !== moment;
  }
  getById("board-error").hidden = true;
  isLoadingBoard = false;
}

function seekTo(lineCount) {
  slider.value = lineCount;
  moment = Number(lines[slider.value - 1]?.dataset.at ?? 0);
  renderLog();
  updateLinks();
  updateUrl();
  loadBoard();
}

function setPlaying(isPlaying) {
  clearTimeout(playbackTimer);
  playbackTimer = null;
  if (isPlaying && slider.valueAsNumber < lines.length) {
    const characterCount = lines[slider.value - 1]?.querySelector(".words")?.textContent.length ?? 20;
    const delay = Math.min(900 + 22 * characterCount, 7000) / getById("speed").value;
    playbackTimer = setTimeout(() => {
      seekTo(slider.valueAsNumber + 1);
      setPlaying(true);
    }, delay);
  }
  toggle.ariaPressed = playbackTimer !== null;
  const { href } = toggle.querySelector("use");
  href.baseVal = href.baseVal.replace(/#.*/, playbackTimer ? "#pause" : "#play");
}

function togglePlayback() {
  if (playbackTimer === null && slider.valueAsNumber === lines.length) seekTo(0);
  setPlaying(playbackTimer === null);
}

const actions = {
  first: () => seekTo(0),
  back: () => seekTo(slider.valueAsNumber - 1),
  next: () => seekTo(slider.valueAsNumber + 1),
  last: () => seekTo(lines.length),
  toggle: togglePlayback,
};
const actionNamesByKey = { Home: "first", ArrowLeft: "back", ArrowRight: "next", End: "last", " ": "toggle" };

for (const [name, action] of Object.entries(actions)) getById(name).addEventListener("click", action);
slider.addEventListener("input", () => seekTo(slider.value));

// A control that was reached with Tab keeps its native keys. One that was clicked does not.
document.addEventListener("pointerdown", () => (isKeyboardFocus = false));
document.addEventListener("keydown", (event) => {
  if (event.key === "Tab") isKeyboardFocus = true;
  if (!actionNamesByKey[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  const hasNativeAction = event.target.matches(
    event.key === " " ? "button, summary, select, [type=checkbox]" : "select",
  );
  if (hasNativeAction && (isKeyboardFocus || event.target.type === "checkbox")) return;
  event.preventDefault();
  if (hasNativeAction) event.target.blur(); // Firefox activates a focused button on keyup despite preventDefault.
  actions[actionNamesByKey[event.key]]();
});

slider.value = lines.filter((line) => Number(line.dataset.at) <= moment).length;
renderLog();
updateLinks();
logContainer.classList.remove("veiled");
