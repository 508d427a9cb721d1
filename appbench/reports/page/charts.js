// The page's four kinds of chart.

const WIDTH = 1050;
const kind = model => (model.tied_with_best ? "tied" : model.rule ? "rule" : "model");
const clipped = label => (label.length > 32 ? `${label.slice(0, 12)}…${label.slice(-19)}` : label);

function mark(svg, model, detail) {
  const group = draw(svg, "g", { class: kind(model) });
  draw(group, "title", {}, `${model.label}: ${detail}`);
  return group;
}

function intervalChart(figure, key, title) {
  const STEP = 22;
  const left = 40 + 7 * Math.max(...MODELS.map(model => clipped(model.label).length));
  const chart = frame(figure, `${title}, with intervals`, WIDTH, STEP * MODELS.length + 72, [16, 170, 56, left]);
  const bounds = model => [model[`${key}_low`], model[`${key}_high`]];
  const x = linear(MODELS.flatMap(bounds), [chart.left, chart.right], 10);
  xAxis(chart, x, title);
  MODELS.forEach((model, index) => {
    const y = chart.top + STEP * (index + 0.5);
    const [low, high] = bounds(model);
    const range = `${low.toFixed(2)} to ${high.toFixed(2)}`;
    const group = mark(chart.svg, model, range);
    draw(group, "line", { class: "grid", "stroke-dasharray": "1 4", x1: chart.left, x2: x(low), y1: y, y2: y });
    draw(group, "text", { class: "name", x: chart.left - 12, y, "text-anchor": "end" }, clipped(model.label));
    draw(group, "line", { x1: x(low), x2: x(high), y1: y, y2: y });
    draw(group, "circle", { cx: x(model[key]), cy: y, r: 4 });
    draw(group, "text", { class: "name", x: chart.right + 46, y, "text-anchor": "end" }, model[key].toFixed(2));
    draw(group, "text", { x: WIDTH - 18, y, "text-anchor": "end" }, range);
  });
}

// The models that no other beats on both cost and accuracy, cheapest first.
function paretoFront(models, key) {
  const beats = (a, b) => a[key] <= b[key] && a[GOAL] >= b[GOAL] && (a[key] < b[key] || a[GOAL] > b[GOAL]);
  return models.filter(model => !models.some(other => beats(other, model))).sort((a, b) => a[key] - b[key]);
}

function costChart(figure, key, title) {
  const models = MODELS.filter(model => model[key] != null);
  const goal = GOAL.toUpperCase();
  const chart = frame(figure, `${goal} against ${title}`, WIDTH, Math.min(340 + 9 * models.length, 700), [16, 20, 56, 68]);
  const x = logarithmic(models.map(model => model[key]), [chart.left, chart.right]);
  const y = linear(models.map(model => model[GOAL]), [chart.bottom, chart.top + 28], 8);
  xAxis(chart, x, `${title}, on a log scale`);
  yAxis(chart, y, goal);
  const front = paretoFront(models, key);
  const corners = front.map(model => [x(model[key]), y(model[GOAL])]);
  const stairs = staircase(corners, chart.right);
  draw(chart.svg, "polyline", { class: "pareto", points: stairs });
  const points = models.map(model => {
    const group = mark(chart.svg, model, `${goal} ${model[GOAL].toFixed(2)}; ${title} ${short(model[key])}`);
    const point = { x: x(model[key]), y: y(model[GOAL]), group };
    draw(group, "circle", { cx: point.x, cy: point.y, r: 4.5 });
    const style = { class: front.includes(model) ? "name front" : "name", "text-anchor": "middle" };
    return { ...point, text: draw(group, "text", style, clipped(model.label)) };
  });
  placeLabels(chart, points, stairs.slice(1).map((corner, index) => boxBetween(stairs[index], corner)));
}

const boxBetween = ([x1, y1], [x2, y2]) => ({ x: (x1 + x2) / 2, y: (y1 + y2) / 2, width: Math.abs(x2 - x1), height: Math.abs(y2 - y1) });

function staircase(corners, end) {
  return corners.flatMap(([x, y], index) => [[x, y], [corners[index + 1]?.[0] ?? end, y]]);
}

// A small chart of scores against steps counted from 1.
function smallChart(parent, model, steps, scores) {
  const figure = parent.appendChild(document.createElement("figure"));
  const chart = frame(figure, model.label, 252, 140, [10, 14, 28, 46]);
  figure.prepend(Object.assign(document.createElement("figcaption"), { textContent: model.label }));
  const x = linear([1, steps], [chart.left, chart.right], 6, 1);
  const y = linear(scores, [chart.bottom, chart.top], 5);
  x.ticks = x.ticks.filter(tick => tick >= 1 && tick <= steps);
  xAxis(chart, x);
  yAxis(chart, y);
  return { svg: chart.svg, at: (index, score) => [x(index + 1), y(score)], end: x(steps) };
}

function learningChart(parent, model) {
  const epochs = Math.max(...model.curves.map(curve => curve.scores.length));
  const { svg, at } = smallChart(parent, model, epochs, model.curves.flatMap(curve => curve.scores));
  for (const { scores, kept } of model.curves) {
    const points = scores.map((score, epoch) => at(epoch, score));
    draw(svg, "polyline", { points });
    if (kept) draw(svg, "circle", { cx: points[kept - 1][0], cy: points[kept - 1][1], r: 3 });
  }
}

function tuningChart(parent, model) {
  const trials = model.tuning.map((trial, index) => ({ ...trial, index })).filter(trial => Number.isFinite(trial.score));
  const { svg, at, end } = smallChart(parent, model, model.tuning.length, trials.map(trial => trial.score));
  const finished = trials.filter(trial => !trial.pruned);
  const records = finished.filter((trial, index) => finished.slice(0, index).every(earlier => earlier.score < trial.score));
  draw(svg, "polyline", { points: staircase(records.map(trial => at(trial.index, trial.score)), end) });
  for (const { index, score, pruned, config } of trials) {
    const [cx, cy] = at(index, score);
    const settings = Object.entries(config).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
    const dot = draw(svg, "circle", { class: pruned ? "pruned" : "", cx, cy, r: 3 });
    draw(dot, "title", {}, [`Trial ${index + 1}: ${score.toFixed(2)}`, ...settings].join("\n"));
  }
}
