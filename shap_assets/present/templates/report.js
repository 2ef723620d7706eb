// Draws the chosen peer group. Text from the data goes in through textContent, so it is never markup.
(() => {
  const data = JSON.parse(document.getElementById("figures").textContent);
  const byId = (id) => document.getElementById(id);
  const number = (spec) => { // takes a format such as "+.1%" or ",.0f"
    const digits = Number(spec.match(/\d/) ?? 0);
    const { format } = new Intl.NumberFormat("en-US", {
      style: spec.endsWith("%") ? "percent" : "decimal",
      signDisplay: spec.startsWith("+") ? "exceptZero" : "auto",
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
    });
    return (value) => (value === null ? "–" : format(value));
  };
  const [rate, count, share, factor] = [data.terms.format, ",", ".1%", ".3f"].map(number);
  let views = [];
  let drawing = 0;

  function element(tag, content = [], className = "") {
    const node = document.createElement(tag);
    node.className = className;
    node.append(...[content].flat());
    return node;
  }

  function table(rows, columns) {
    const line = (tag, cells) => element("tr", cells.map((cell) => element(tag, String(cell))));
    const body = rows.map((row) => line("td", Object.values(columns).map((cell) => cell(row))));
    return element("table", [element("thead", line("th", Object.keys(columns))), element("tbody", body)]);
  }

  function rowsOf(group, name) {
    const named = (row) => Object.fromEntries(data.columns[name].map((column, at) => [column, row[at]]));
    return (group.tables[name] ?? []).map(named);
  }

  async function draw(node, name, values) {
    const spec = { ...data.charts[name], width: 490, autosize: { type: "fit-x", contains: "padding" }, data: { values } };
    return vegaEmbed(node, spec, { actions: false, renderer: "svg", logLevel: 1 });
  }

  // The features that set the group apart most, then the rest as one.
  function bridge(importance) {
    const sorted = importance.toSorted((a, b) => Math.abs(b.avg_impact) - Math.abs(a.avg_impact));
    const rest = sorted.slice(14).reduce((sum, row) => sum + row.avg_impact, 0);
    const others = { feature: "(all others)", avg_impact: rest, avg_impact_pct: 100 * Math.expm1(rest) };
    return sorted.length > 15 ? [...sorted.slice(0, 14), others] : sorted;
  }

  function benchmarkTable(rows) {
    const quartiles = rows.some((row) => row.actual_median !== null) && {
      "Q1": (row) => rate(row.actual_q1),
      "Median": (row) => rate(row.actual_median),
      "Q3": (row) => rate(row.actual_q3),
      "Premium / limit": (row) => rate(row.premium_over_limit),
    };
    return table(rows, {
      "Period": (row) => row.period ?? "All",
      "Policies": (row) => count(row.n_policies),
      "Actual": (row) => (row.suppressed ? "too few" : rate(row.actual)),
      "Model": (row) => rate(row.predicted),
      ...quartiles,
    });
  }

  function featureFigure(feature, relativities, breakdowns, charts) {
    const [left, right] = [element("div"), element("div")];
    charts.push([left, "relativities", relativities], [right, "breakdowns", breakdowns]);
    const figures = table(relativities, {
      "Level": (row) => row.level + (row.is_base ? " (base)" : ""),
      "Policies": (row) => count(row.n_policies),
      "Relativity": (row) => (row.suppressed ? "too few" : factor(row.relativity)),
      "Low": (row) => factor(row.ci_low),
      "High": (row) => factor(row.ci_high),
      "Actual / expected": (row) => factor(row.actual_over_expected),
    });
    const details = element("details", [element("summary", "Figures"), figures]);
    return element("figure", [element("h3", feature), element("div", [left, right], "pair"), details], "feature");
  }

  async function show(group) {
    const turn = ++drawing;
    delete document.body.dataset.drawn;
    views.splice(0).forEach((view) => view.finalize());
    const whole = group.peer_group === "all";
    byId("about").textContent = `${count(group.n_policies)} policies` + (whole ? "" : ` where ${group.definition}`);
    byId("findings").replaceChildren(...(whole ? [] : group.findings).map((sentence) => element("li", sentence)));
    byId("results").hidden = !group.tables;
    const charts = [];
    if (group.tables) {
      const [importance, benchmarks, interactions, relativities, breakdowns] =
        ["importance", "benchmarks", "interactions", "relativities", "breakdowns"].map((name) => rowsOf(group, name));
      const top = importance.slice(0, data.features);
      charts.push([byId("importance"), "importance", top], [byId("bridge"), "bridge", bridge(importance)]);
      byId("bridge").hidden = whole;
      byId("no-bridge").hidden = !whole;
      byId("benchmarks").hidden = benchmarks.length < 3;
      byId("interactions").hidden = !interactions.length;
      charts.push([byId("benchmarks"), "benchmarks", benchmarks], [byId("interactions"), "interactions", interactions]);
      byId("interaction-note").textContent = interactions.length
        ? `The strongest pair moves a policy's rate by ${share(Math.expm1(interactions[0].mean_abs_interaction))} on average.`
        : "The model has no interactions: each feature acts alone.";
      byId("periods").replaceChildren(benchmarkTable(benchmarks));
      byId("importance-table").replaceChildren(table(importance, {
        "Feature": (row) => row.feature,
        "Within the group": (row) => share(row.importance_within),
        "Against the whole book": (row) => share(row.importance),
        "Effect on the group": (row) => number("+.1%")(row.avg_impact_pct / 100),
      }));
      byId("features").replaceChildren(...top.map(({ feature }) => {
        const own = (rows) => rows.filter((row) => row.feature === feature);
        return featureFigure(feature, own(relativities), own(breakdowns), charts);
      }));
    }
    for (const chart of charts) {
      views.push(await draw(...chart));
      await new Promise((resolve) => setTimeout(resolve)); // let the page paint, and the reader choose again
      if (turn !== drawing) return;
    }
    document.body.dataset.drawn = group.peer_group;
  }

  const picker = byId("group");
  picker.addEventListener("change", () => show(data.groups[picker.value]));
  if (data.lift.length) draw(byId("lift"), "lift", data.lift);
  show(data.groups[picker.value]);
})();
