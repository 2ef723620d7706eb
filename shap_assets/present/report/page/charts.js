// Plain SVG. Horizontal positions are percentages, so a chart fits any screen or paper without being drawn again.
const percent = (at) => `${at.toFixed(2)}%`;
const tickText = (scale) => (value) =>
  value
    .toLocaleString("en-US", {
      maximumSignificantDigits: 4,
      notation: Math.abs(value) >= 1e5 ? "compact" : "standard",
      ...scale,
    })
    .replace("-", "−");
const [plainTick, percentTick] = [tickText({}), tickText({ style: "percent" })];
const rateTick = terms.format.endsWith("%") ? percentTick : plainTick;

/** A scale places a value from 0 to 100. This one holds every value, and ends on round numbers. */
function linearScale(values, text, steps = 4) {
  let [low, high] = [Math.min, Math.max].map((end) => values.filter(known).reduce((a, b) => end(a, b), end()));
  if (!(high > low)) [low, high] = low > 0 && low < Infinity ? [0, 2 * low] : [0, 1];
  const power = 10 ** Math.floor(Math.log10((high - low) / steps));
  const step = power * [1, 2, 2.5, 5, 10].find((times) => times * power * steps >= 0.999 * (high - low));
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  const ticks = Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step + 0);
  return { at: (value) => (100 * (value / step - first)) / (last - first), ticks, text, origin: 0 };
}

/** For ratios: halving is as long as doubling. It always spans 5% each way, so that no effect looks like none. */
function ratioScale(values) {
  const GAP = 11; // the least between ticks
  const logs = values.filter(known).map((value) => Math.log(Math.max(value, 1e-4)));
  const [low, high] = [logs.reduce((a, b) => Math.min(a, b), -0.055), logs.reduce((a, b) => Math.max(a, b), 0.055)];
  const at = (value) => 3 + (94 * (Math.log(Math.max(value, 1e-4)) - low)) / (high - low);
  const ticks = [];
  const roundestFirst = [
    1, 10, 0.1, 100, 0.01, 1e3, 1e-3, 1e4, 2, 0.5, 5, 0.2, 20, 0.05, 50, 0.02, 3, 0.3, 1.5, 0.7, 4, 0.8, 1.2, 0.6, 0.4,
    1.4, 0.9, 1.1, 1.3, 0.95, 1.05, 0.85, 1.15,
  ];
  for (const tick of roundestFirst) {
    if (at(tick) >= 0 && at(tick) <= 100 && ticks.every((other) => Math.abs(at(tick) - at(other)) >= GAP))
      ticks.push(tick);
  }
  return { at, ticks, text: plainTick, origin: 1 };
}

/** As many labels, each [place from 0 to 100, text], as do not touch on an axis of this many rem. The first go first. */
function spaced(labels, width) {
  const CHARACTER = 0.46; // in rem
  const half = ([, text]) => ((text.length + (text.includes("%") ? 1.5 : 0.7)) * CHARACTER) / 2;
  const apart = (a, b) => (Math.abs(a[0] - b[0]) / 100) * width >= half(a) + half(b);
  return labels.reduce((kept, label) => (kept.every((other) => apart(label, other)) ? [...kept, label] : kept), []);
}

/** A table's column that is a chart. `marks` gives a row's bars, dots and spans, or words in their place. */
function strip(scale, marks) {
  const x = (value) => percent(scale.at(value));
  const rule = (tick) =>
    svg("line", { x1: x(tick), x2: x(tick), y2: "100%", class: tick === scale.origin ? "origin" : "grid" });
  const shapes = {
    dot: (value, kind = "model") => known(value) && svg("circle", { cx: x(value), cy: "50%", r: 4, class: kind }),
    span: (low, high) =>
      known(low) && svg("line", { x1: x(low), x2: x(high), y1: "50%", y2: "50%", class: "interval" }),
    bar: (from, to, kind = "model", [top, height] = [-6, 12]) =>
      known(to) &&
      svg("rect", {
        x: x(Math.min(from, to)),
        width: percent(Math.abs(scale.at(to) - scale.at(from))),
        y: "50%",
        height,
        class: kind,
        transform: `translate(0 ${top})`,
      }),
  };
  // The style sheet hides the labels that a narrow ruler has no room for.
  const labels = scale.ticks
    .map((tick) => [scale.at(tick), scale.text(tick), tick])
    .sort((a, b) => (b[2] === scale.origin) - (a[2] === scale.origin));
  const narrow = spaced(labels, 7);
  const middling = spaced([...narrow, ...labels], 11);
  const ruler = spaced([...middling, ...labels], 18).map((label) =>
    html(
      "span",
      {
        style: `left: ${percent(label[0])}`,
        class: narrow.includes(label) ? "" : middling.includes(label) ? "needs-11" : "needs-18",
      },
      label[1],
    ),
  );
  const cell = (row) => {
    const own = marks(row, shapes);
    return typeof own === "string"
      ? html("em", {}, own)
      : svg("svg", { "aria-hidden": true }, scale.ticks.map(rule), own);
  };
  return [html("div", { class: "ruler", "aria-hidden": true }, ruler), cell, "strip"];
}

const legend = (names) =>
  html(
    "p",
    { class: "legend" },
    Object.entries(names).map(([kind, name]) => name && html("span", {}, html("i", { class: kind }), name)),
  );

/** Stretches of neighbouring rows that have a value, each as [place, row] pairs. */
function stretches(rows, name) {
  const found = [[]];
  rows.forEach((row, at) => (known(row[name]) ? found.at(-1).push([at, row]) : found.push([])));
  return found.filter((stretch) => stretch.length);
}

/**
 * Lines over equal slots, one for each row. `lines` maps a row's field to its class, and `ticks` are [place, text].
 * A row with no value is shaded. `interval` draws from `low` to `high`, and `bars` names a field to show below.
 */
function plot(rows, { lines, scale, ticks, title, names, interval, bars, describe }) {
  const [HEIGHT, BARS, GAP] = [170, bars ? 30 : 0, bars ? 8 : 0];
  const floor = HEIGHT + GAP + BARS;
  const across = (place) => (100 * place) / rows.length;
  const y = (value) => (HEIGHT * (1 - scale.at(value) / 100)).toFixed(2);
  const points = (stretch, name) => stretch.map(([at, row]) => `${across(at + 0.5).toFixed(2)},${y(row[name])}`);
  const slot = (at, margin = 0) => ({ x: percent(across(at + margin)), width: percent(across(1 - 2 * margin)) });
  const isThin = (row) => !Object.keys(lines).some((name) => known(row[name]));
  const fullest = Math.max(...rows.map((row) => row[bars] ?? 0));

  const grid = scale.ticks.map((tick) => [
    svg("line", { x2: "100%", y1: y(tick), y2: y(tick), class: tick === scale.origin ? "origin" : "grid" }),
    svg("text", { x: -6, y: y(tick), dy: "0.35em", "text-anchor": "end", class: "value" }, scale.text(tick)),
  ]);
  const ribbon = (stretch) =>
    stretch.length > 1
      ? svg("polygon", {
          points: [...points(stretch, "low"), ...points(stretch, "high").reverse()].join(" "),
          class: "ribbon",
        })
      : svg("polyline", {
          points: [...points(stretch, "low"), ...points(stretch, "high")].join(" "),
          class: "interval",
        });
  const stretched = svg(
    "svg",
    { viewBox: `0 0 100 ${HEIGHT}`, preserveAspectRatio: "none", height: HEIGHT },
    interval && stretches(rows, "low").map(ribbon),
    Object.entries(lines).map(([name, kind]) =>
      stretches(rows, name).map((stretch) => svg("polyline", { points: points(stretch, name).join(" "), class: kind })),
    ),
  );
  const slots = rows.map((row, at) =>
    svg(
      "g",
      {},
      svg("title", {}, isThin(row) ? "Too few policyholders to show" : describe(row)),
      svg("rect", { ...slot(at), height: floor, class: isThin(row) ? "thin" : "slot" }),
      bars &&
        known(row[bars]) &&
        svg("rect", {
          ...slot(at, 0.1),
          y: floor - (BARS * row[bars]) / fullest,
          height: (BARS * row[bars]) / fullest,
          class: "weight",
        }),
      Object.entries(lines).map(
        ([name, kind]) =>
          known(row[name]) &&
          svg("circle", {
            cx: percent(across(at + 0.5)),
            cy: y(row[name]),
            r: rows.length > 20 ? 2.2 : 3.2,
            class: kind,
          }),
      ),
    ),
  );

  const NARROWEST = 15; // in rem
  const axis = spaced(
    ticks.map(([place, text]) => [across(place), text]),
    NARROWEST,
  ).map(([at, text]) => [
    svg("line", { x1: percent(at), x2: percent(at), y1: floor, y2: floor + 4, class: "origin" }),
    svg("text", { x: percent(at), y: floor + 16, "text-anchor": "middle" }, text),
  ]);
  return html(
    "div",
    { class: "plot" },
    legend({ ...names, thin: rows.some(isThin) && "Too few to show" }),
    svg(
      "svg",
      { height: floor + 20, role: "img", "aria-label": Object.values(names).filter(Boolean).join(", ") },
      grid,
      stretched,
      slots,
      axis,
    ),
    title && html("p", { class: "axis" }, title),
  );
}

const centred = (rows, text) => rows.map((row, at) => [at + 0.5, text(row)]);

function actualAndModel(rows, options) {
  return plot(rows, {
    lines: { actual: "actual", model: "model" },
    scale: linearScale([0, ...rows.flatMap((row) => [row.actual, row.model])], rateTick),
    describe: (row) => `${row.name}: actual ${rate(row.actual)}, model ${rate(row.model)}`,
    ...options,
    names: { actual: `Actual ${terms.rate}`, model: "Model", ...options.names },
  });
}

/** Steps that compound. A row has `from` and `to`, and an `effect` unless it is a total. */
function waterfall(rows, before, after = []) {
  const scale = linearScale(
    rows.flatMap((row) => [row.from, row.to]),
    rateTick,
    3,
  );
  const marks = (row, { bar, dot }) =>
    known(row.from) ? bar(row.from, row.to, row.to > row.from ? "up" : "down") : dot(row.to, row.kind ?? "model");
  return table(
    rows,
    [
      ["", (row) => row.name, "label"],
      ["Effect", (row) => (known(row.from) ? signed(row.to / row.from - 1) : ""), "chief"],
      ...before,
      strip(scale, marks),
      [capital(terms.rate), (row) => rate(row.to)],
      ...after,
    ],
    (row) => !known(row.from) && "total",
  );
}
