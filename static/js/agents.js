// Choosing a preset copies its settings into the form's fields.
document.querySelector("select[name=preset]")?.addEventListener("change", ({ target }) => {
  const settings = JSON.parse(target.selectedOptions[0].dataset.settings ?? "{}");
  for (const [name, value] of Object.entries(settings)) {
    target.form.elements[name].value = value;
  }
});
