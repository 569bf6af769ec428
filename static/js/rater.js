// Binds a rater's history entry to the form on screen, and renews their reservation while the page is in use.
(() => {
  const HEARTBEAT_INTERVAL_MS = 30_000;
  const { formId, heartbeat: heartbeatUrl, idleMinutes } = document.currentScript.dataset;

  // Back navigation requests this URL. The server then returns a notice, so the browser cannot restore old input
  // into a later form.
  history.replaceState(null, "", `?form=${formId}${location.hash}`);

  let lastInputTime = performance.now();
  for (const type of ["pointerdown", "pointermove", "keydown", "scroll"]) {
    addEventListener(type, () => (lastInputTime = performance.now()), { passive: true });
  }

  function sendHeartbeat() {
    if (document.hidden || performance.now() - lastInputTime > idleMinutes * 60_000) return;
    const headers = JSON.parse(document.body.getAttribute("hx-headers:inherited"));
    // A lost heartbeat needs no retry: the next one follows.
    fetch(heartbeatUrl, { method: "POST", headers }).catch(() => {});
  }
  setInterval(sendHeartbeat, HEARTBEAT_INTERVAL_MS);
  document.addEventListener("visibilitychange", sendHeartbeat);
})();
