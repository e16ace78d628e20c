// Keeps the choice of dataset and budget in the link, and lets a reader compare any two lists.

const controls = document.forms[0];
const datasets = [...controls.querySelectorAll("[name=dataset]")];
const budgets = () => [...controls.querySelectorAll(`[name=${chosen(datasets).id}]`)];
const chosen = (inputs) => inputs.find((input) => input.checked);

function choose(inputs, value) {
  const input = inputs.find((each) => each.value === value);
  if (input) input.checked = true;
}

const link = () => new URLSearchParams(location.hash.slice(1));

function followLink() {
  choose(datasets, link().get("dataset"));
  choose(budgets(), link().get("budget"));
}

function writeLink() {
  const choice = { dataset: chosen(datasets).value, budget: chosen(budgets()).value };
  history.replaceState(null, "", `#${new URLSearchParams(choice)}`);
}

controls.addEventListener("change", ({ target }) => {
  if (datasets.includes(target)) choose(budgets(), link().get("budget"));
  writeLink();
});
addEventListener("hashchange", followLink);
followLink();
writeLink();

for (const select of document.querySelectorAll(".lists select")) {
  select.disabled = false;
  select.addEventListener("change", () => {
    const lists = [...select.closest("article").querySelectorAll("template")];
    const list = lists.find((each) => each.dataset.list === select.value);
    select.closest("div").querySelector("ol").replaceChildren(list.content.cloneNode(true));
  });
}
