// Runs ahead of the page's own script, uses the page once it has loaded, and leaves what it saw in the title.
const seen = { errors: [], collisions: [], labels: [], fronts: [] };
addEventListener("error", event => seen.errors.push(event.message));
addEventListener("securitypolicyviolation", event => seen.errors.push(`blocked ${event.blockedURI}`));
addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const texts = selector => all(selector).map(node => node.textContent);
  const sortedBy = heading => {
    all("#costs thead button").find(button => button.textContent === heading).click();
    return texts("#costs tbody th");
  };
  seen.sorted = [sortedBy("p50 ms"), sortedBy("p50 ms"), sortedBy("Model")];

  for (const button of all("#cost .switch button").slice(0, 2)) {
    button.click();
    const labels = all("#cost text.name");
    seen.labels.push(labels.length);
    seen.fronts.push(texts("#cost text.front"));
    for (const label of labels) {
      for (const other of [...labels, ...all("#cost circle")].filter(other => other !== label)) {
        const [a, b] = [label.getBBox(), other.getBBox()];
        const apart = a.x > b.x + b.width || b.x > a.x + a.width || a.y > b.y + b.height || b.y > a.y + a.height;
        if (!apart) seen.collisions.push([label.textContent, other.textContent]);
      }
    }
  }
  for (const button of all(".switch button")) {
    button.click();
    if (all("svg").some(svg => /NaN|Infinity|undefined/.test(svg.outerHTML))) seen.errors.push(button.textContent);
  }
  seen.charts = ["#intervals circle", "#learning svg", "#tuning svg"].map(selector => all(selector).length);
  seen.requests = performance.getEntriesByType("resource").map(entry => entry.name);
  setTimeout(() => (document.title = JSON.stringify(seen)));
});
