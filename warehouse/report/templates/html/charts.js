// Draws a chart when it comes into view or changes width, and reads out the point that is asked about.

async function draw(figure, holder, points) {
  const name = figure.dataset.chart;
  const width = holder.clientWidth;
  const config = { ...charts[name].config, axisY: { labelLimit: 0.65 * width } };
  const spec = { ...charts[name], config, width, datasets: { points: structuredClone(points) } };
  const patch = (compiled) => ({ ...compiled, autosize: { type: "fit-x", contains: "padding" } });
  const canvas = document.createElement("div");
  const { view } = await vegaEmbed(canvas, spec, { renderer: "svg", actions: false, patch });
  holder.replaceChildren(canvas);
  return view;
}

function nearest(view, holder, points, { clientX, clientY }) {
  const { left, top } = holder.getBoundingClientRect();
  const [x, y] = view.origin().map((at, axis) => at + [view.padding().left, view.padding().top][axis]);
  const distances = points.map((point) =>
    Math.hypot(left + x + view.scale("x")(point.x) - clientX, top + y + view.scale("y")(point.y) - clientY),
  );
  return distances.indexOf(Math.min(...distances));
}

for (const figure of document.querySelectorAll("figure")) {
  const holder = figure.querySelector("[role=group]");
  const points = JSON.parse(figure.querySelector("script").textContent);
  let view;
  let width;
  let picked = -1;

  const pick = (at) => {
    picked = (at + points.length) % points.length;
    figure.querySelector("output").value = points[picked].text;
    view.signal("picked", points[picked].text).runAsync();
  };
  for (const event of ["pointerdown", "pointermove"]) {
    holder.addEventListener(event, (where) => view && pick(nearest(view, holder, points, where)));
  }
  holder.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (step && view) {
      event.preventDefault();
      pick(picked + step);
    }
  });

  figure.hidden = false;
  new ResizeObserver(async () => {
    if (!holder.clientWidth || holder.clientWidth === width) return;
    width = holder.clientWidth;
    view?.finalize();
    view = await draw(figure, holder, points);
  }).observe(holder);
}
