// Scales, axes and label placement for SVG charts. Text goes in through textContent only.

function draw(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const extent = values => [Math.min(...values), Math.max(...values)];

// A scale maps a value to a pixel, leaves a margin at both ends, and carries its ticks.
function scale(values, [from, to], warp, ticksFor) {
  const [least, most] = extent(values.map(warp));
  const margin = (most - least) * 0.07 || 0.5;
  const [low, high] = [least - margin, most + margin];
  const place = value => from + ((warp(value) - low) / (high - low)) * (to - from);
  place.ticks = ticksFor(low, high).filter(tick => low <= warp(tick) && warp(tick) <= high);
  return place;
}

function linear(values, pixels, count, smallestStep = 0.01) {
  return scale(values, pixels, value => value, (low, high) => {
    const rough = Math.max((high - low) / count, smallestStep);
    const unit = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map(multiple => multiple * unit).find(step => step >= rough);
    return Array.from({ length: count + 1 }, (_, index) => (Math.ceil(low / step) + index) * step + 0);
  });
}

// Zero has no logarithm, so it stands a little left of the smallest cost.
function logarithmic(values, pixels) {
  const floor = values.some(value => value > 0) ? Math.min(...values.filter(value => value > 0)) / 3 : 1;
  return scale(values, pixels, value => Math.log10(value > 0 ? value : floor), (low, high) => {
    const multiples = high - low > 4 ? [1] : high - low > 1 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 6, 8];
    const decades = Array.from({ length: Math.ceil(high - low) + 1 }, (_, index) => 10 ** (Math.floor(low) + index));
    const ticks = decades.flatMap(decade => multiples.map(multiple => multiple * decade));
    return values.every(value => value > 0) ? ticks : [0, ...ticks.filter(tick => tick > 2 * floor)];
  });
}

const short = value => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });

// Empties `parent` and gives it a chart whose data go inside the returned edges.
function frame(parent, description, width, height, [top, right, bottom, left]) {
  parent.replaceChildren();
  const svg = draw(parent, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description });
  return { svg, top, left, right: width - right, bottom: height - bottom };
}

function xAxis({ svg, top, bottom, left, right }, x, title) {
  for (const tick of x.ticks) {
    if (title) draw(svg, "line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom });
    draw(svg, "text", { x: x(tick), y: bottom + 12, "text-anchor": "middle" }, short(tick));
  }
  if (title) draw(svg, "text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, title);
}

function yAxis({ svg, top, bottom, left, right }, y, title) {
  for (const tick of y.ticks) {
    draw(svg, "line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) });
    draw(svg, "text", { x: left - 7, y: y(tick), "text-anchor": "end" }, short(tick));
  }
  const transform = `translate(20 ${(top + bottom) / 2}) rotate(-90)`;
  if (title) draw(svg, "text", { transform, "text-anchor": "middle" }, title);
}

const overlap = (a, b) => Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < (a.height + b.height) / 2;

// Gives each of `points` ({x, y, group, text}) the nearest free spot for its text, with a leader if that is far.
// Labels keep off `lines` (boxes) where they can.
function placeLabels(chart, points, lines) {
  const dots = points.map(({ x, y }) => ({ x, y, width: 13, height: 13 }));
  const taken = [];
  const crowding = point => dots.filter(dot => Math.hypot((dot.x - point.x) / 3, dot.y - point.y) < 25).length;
  for (const point of [...points].sort((a, b) => crowding(b) - crowding(a))) {
    const spots = spotsAround(point, point.text.getComputedTextLength() + 4, 16);
    const own = dots[points.indexOf(point)];
    const others = [...dots.filter(dot => dot !== own), ...taken];
    const cost = spot => {
      const outside = Math.min(spot.x - chart.left, chart.right - spot.x) < spot.width / 2
        || Math.min(spot.y - chart.top, chart.bottom - spot.y) < spot.height / 2;
      const covered = others.filter(other => overlap(other, spot)).length + overlap(own, spot);
      const crossed = others.filter(other => spot.leader.some(piece => overlap(other, piece))).length;
      const ambiguous = !spot.leader.length && dots.some(dot => dot !== own && overlap({ ...dot, width: 22, height: 22 }, spot));
      const struck = lines.some(line => overlap(line, spot));
      return 1e4 * outside + 1e3 * covered + 40 * crossed + 20 * (ambiguous + struck) + spot.effort;
    };
    const [, spot] = spots.map(spot => [cost(spot), spot]).reduce((best, next) => (next[0] < best[0] ? next : best));
    taken.push(spot, ...spot.leader);
    point.text.setAttribute("x", spot.x);
    point.text.setAttribute("y", spot.y);
    if (spot.leader.length) draw(point.group, "line", { class: "leader", x1: point.x, y1: point.y, ...spot.end });
  }
}

function spotsAround({ x, y }, width, height) {
  return [8, 18, 28, 40, 55, 75, 100, 130, 170].flatMap(distance =>
    Array.from({ length: 16 }, (_, turn) => {
      const [dx, dy] = [Math.cos((turn * Math.PI) / 8), -Math.sin((turn * Math.PI) / 8)];
      const [side, level] = [Math.sign(Math.round(dx * 9)), Math.round(dy)];
      const end = { x2: x + dx * distance, y2: y + dy * distance };
      const leader = [];
      for (let along = 10; along < distance; along += 6) leader.push({ x: x + dx * along, y: y + dy * along, width: 2, height: 2 });
      const effort = distance + 3 * Math.abs(dy) + (dx < 0);
      return { x: end.x2 + (side * width) / 2, y: end.y2 + (level * height) / 2, width, height, end, leader, effort };
    }));
}
