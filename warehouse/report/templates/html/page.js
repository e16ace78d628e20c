// Draws each dataset's charts, and again when its budget or the page's width changes.

const OPTIONS = {
  renderer: "svg",
  actions: false,
  // Set after compiling, or Vega-Lite warns about every chart whose height follows its rows.
  patch: (compiled) => ({ ...compiled, autosize: { type: "fit-x", contains: "padding" } }),
};

function rowsAt(budget, data) {
  const at = (rows) => rows.filter((row) => row.budget === budget);
  return {
    curves: data.cells,
    cells: at(data.cells),
    merges: at(data.cells).filter((cell) => cell.delta !== null),
    overlap: at(data.overlap),
    segments: at(data.segments),
  };
}

async function draw(article, data) {
  const budget = Number(article.querySelector(".budgets :checked").value);
  for (const part of article.querySelectorAll("[data-budget]")) {
    part.hidden = Number(part.dataset.budget) !== budget;
  }
  for (const holder of article.querySelectorAll("[data-chart]")) {
    const chart = charts[holder.dataset.chart];
    const spec = {
      ...chart,
      datasets: { ...chart.datasets, ...structuredClone(rowsAt(budget, data)) },
      width: holder.clientWidth,
    };
    // Keep the old chart's room while the new one is drawn, or the page would jump.
    holder.style.minHeight = `${holder.clientHeight}px`;
    holder.drawn?.finalize();
    holder.drawn = await vegaEmbed(holder, spec, OPTIONS);
    holder.style.minHeight = "";
  }
}

for (const article of document.querySelectorAll("article")) {
  const data = JSON.parse(article.querySelector("script").textContent);
  let queue = Promise.resolve();
  let drawn;
  const refresh = () => {
    queue = queue.then(async () => {
      const wanted = `${article.clientWidth} ${article.querySelector(".budgets :checked").value}`;
      if (wanted === drawn) return;
      drawn = wanted;
      article.ariaBusy = "true";
      await draw(article, data).catch(console.error);
      article.ariaBusy = "false";
    });
  };
  article.addEventListener("change", refresh);
  new ResizeObserver(refresh).observe(article);
}
