// An estimate describes the settings that it was computed for, so a change removes it and the Start button.
// The server also rejects a stale Start.
const form = document.getElementById("experiment-form");
form.addEventListener("input", ({ target }) => {
  if (["name", "priority"].includes(target.name)) return;
  for (const element of form.querySelectorAll("[data-estimate]")) element.remove();
  form.querySelector("#outcome button").classList.add("primary");
});
