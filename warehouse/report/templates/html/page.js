// Keeps the choice of dataset and budget in the link, and what a reader has opened or picked when the
// budget changes.

const controls = document.forms[0];
const absent = document.getElementById("absent");
const datasets = [...controls.querySelectorAll("[name=dataset]")];
const budgets = () => [...controls.querySelectorAll(`[name=${chosen(datasets).id}]`)];
const chosen = (inputs) => inputs.find((input) => input.checked);
const link = () => new URLSearchParams(location.hash.slice(1));

function choose(inputs, value) {
  const input = inputs.find((each) => each.value === value);
  if (input) input.checked = true;
  return input;
}

function followLink() {
  const wanted = link().get("dataset");
  absent.hidden = wanted === null || Boolean(choose(datasets, wanted));
  if (!absent.hidden) {
    absent.querySelector("strong").textContent = wanted;
    for (const input of datasets) input.checked = false;
  } else if (chosen(datasets)) {
    choose(budgets(), link().get("budget"));
    writeLink();
  }
}

function writeLink() {
  const choice = { dataset: chosen(datasets).value, budget: chosen(budgets()).value };
  history.replaceState(null, "", `#${new URLSearchParams(choice)}`);
}

controls.addEventListener("change", ({ target }) => {
  if (datasets.includes(target)) choose(budgets(), link().get("budget"));
  absent.hidden = true;
  writeLink();
});
addEventListener("hashchange", followLink);
followLink();

// Each budget has its own copy of every section.
const copies = (element) =>
  element.closest("article").querySelectorAll(`${element.localName}[data-key="${CSS.escape(element.dataset.key)}"]`);

for (const details of document.querySelectorAll("details")) {
  details.addEventListener("toggle", () => copies(details).forEach((copy) => (copy.open = details.open)));
}

for (const select of document.querySelectorAll(".lists select")) {
  select.disabled = false;
  select.addEventListener("change", () => {
    const lists = [...select.closest("article").querySelectorAll("template")];
    const list = lists.find((each) => each.dataset.list === select.value);
    for (const copy of copies(select)) {
      copy.value = select.value;
      copy.closest("div").querySelector("ol").replaceChildren(list.content.cloneNode(true));
    }
  });
}
