// Sorting, switches and navigation, and which chart goes where.

const find = selector => document.querySelector(selector);
const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));

// Figures start with the highest and words with A. Missing figures stay last either way.
function sortBy(heading) {
  const table = heading.closest("table");
  const numeric = heading.classList.contains("number");
  const current = heading.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : numeric;
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const rows = [...table.tBodies[0].rows].sort((...pair) => {
    const [a, b] = pair.map(row => row.cells[heading.cellIndex]);
    const sign = descending ? -1 : 1;
    if (!numeric) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    return ("value" in b.dataset) - ("value" in a.dataset) || sign * (a.dataset.value - b.dataset.value) || 0;
  });
  table.tBodies[0].append(...rows);
}

// Fills a section's switch with a button for each of `choices` ({key: title}), and shows the `first`.
function offer(section, choices, first, show) {
  const bar = find(`${section} .switch`);
  if (!bar) return;
  for (const [key, title] of Object.entries(choices)) {
    const button = add(bar, "button", { textContent: title });
    button.onclick = () => {
      for (const other of bar.children) other.setAttribute("aria-pressed", other === button);
      show(key, title);
    };
    if (key === first) button.click();
  }
}

const measured = choices => Object.fromEntries(Object.entries(choices).filter(([key]) => MODELS.some(model => model[key] != null)));

for (const section of document.querySelectorAll("section")) {
  add(find("nav"), "a", { href: `#${section.id}`, textContent: section.querySelector("h2").textContent });
}
for (const heading of document.querySelectorAll(".sortable thead th")) heading.onclick = () => sortBy(heading);
document.querySelectorAll("#accuracy tbody tr").forEach((row, index) => row.classList.add(kind(MODELS[index])));

const metrics = Object.fromEntries(METRICS.map(metric => [metric, metric.toUpperCase()]));
const costs = measured({
  latency_p50_ms: "Latency (p50, ms)",
  inference_memory_mb: "Inference memory (MB)",
  peak_memory_mb: "Training memory (MB)",
  train_s: "Training time (s)",
  params: "Parameters",
});
offer("#intervals", measured({ ...metrics, lift: "Lift over the best rule" }), GOAL, (key, title) =>
  intervalChart(find("#intervals figure"), key, title));
offer("#cost", costs, Object.keys(costs)[0], (key, title) => costChart(find("#cost figure"), key, title));
offer("#breakdowns", metrics, GOAL, key => {
  for (const table of document.querySelectorAll("[data-metric]")) table.hidden = table.dataset.metric !== key;
});
for (const model of MODELS) {
  if (model.curves.length) learningChart(find("#learning .multiples"), model);
  if (model.tuning.length) tuningChart(find("#tuning .multiples"), model);
}
