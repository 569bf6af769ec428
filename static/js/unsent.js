// Unsent input of one seat at one table. It is in localStorage, so it survives a reload and is shared between tabs.
const PREFIX = "unsent:";
const MAX_AGE_MS = 24 * 3600 * 1000;
const { code, seat } = document.getElementById("match").dataset;

const getKey = (name) => `${PREFIX}${code}:${seat}:${name}`;

export const loadInput = (name) => JSON.parse(localStorage.getItem(getKey(name)))?.value;

export const removeInput = (name) => localStorage.removeItem(getKey(name));

export function storeInput(name, value) {
  localStorage.setItem(getKey(name), JSON.stringify({ value, storedAt: Date.now() }));
}

// Calls `listener(name, value)` when another tab stores an input, or removes it (`value` is then undefined).
export function subscribeToInput(listener) {
  addEventListener("storage", ({ key, newValue }) => {
    if (key?.startsWith(getKey(""))) listener(key.slice(getKey("").length), JSON.parse(newValue)?.value);
  });
}

for (const [key, entry] of Object.entries(localStorage)) {
  if (key.startsWith(PREFIX) && Date.now() - JSON.parse(entry).storedAt > MAX_AGE_MS) localStorage.removeItem(key);
}
