// The tariff and the model's quality, which are the whole book's whichever group is chosen.
const LEFT_TO_EXPORT = "is too large for this file, and is in the exported tariff.";

function tariffTable(rows, all, heading = "Level") {
  const [inForce, overridden] = [
    some(all, "current"),
    all.some((row) => known(row.indicated) && row.indicated !== row.selected),
  ];
  const scale = ratioScale(all.flatMap((row) => [row.selected, row.current]));
  return table(rows, [
    [heading, levelName, labelClass(all)],
    strip(scale, (row, { dot }) => [dot(row.current, "current"), dot(row.selected)]),
    some(rows, "zone") && heading === "Level" && ["Zone", (row) => count(row.zone)],
    inForce && ["In force", (row) => factor(row.current)],
    overridden && ["Indicated", (row) => factor(row.indicated)],
    [overridden ? "Selected" : inForce ? "Proposed" : "Relativity", (row) => factor(row.selected), "chief"],
    inForce && ["Change", (row) => signed(row.current ? row.selected / row.current - 1 : null)],
    ["Policies", (row) => count(row.policies)],
  ]);
}

/** A row for each zone, and for each level that an override takes out of its zone. */
function zones(levels) {
  const found = new Map();
  for (const row of levels) {
    const key = row.zone ?? `level ${row.name}`;
    if (!found.has(key)) found.set(key, []);
    found.get(key).push(row);
  }
  const pooled = (own) => ({
    ...own[0],
    current: null,
    policies: sum(own, "policies"),
    name: `${own[0].zone} (${counted(own.length, "level")})`,
  });
  return [...found.values()]
    .map((own) => (known(own[0].zone) ? pooled(own) : own[0]))
    .sort((a, b) => a.selected - b.selected);
}

function oneWayFigure({ features: [feature], size, rows, withheld }) {
  if (!rows) return figure({}, feature, note(`This table of ${count(size)} levels ${LEFT_TO_EXPORT}`));
  const levels = rows.map(([name, policies, selected, indicated, current, zone, isBase]) => ({
    name,
    policies,
    selected,
    indicated,
    current,
    zone,
    isBase: Boolean(isBase),
  }));
  const partners = data.tariff.flatMap(({ features }) =>
    features.includes(feature) ? features.filter((other) => other !== feature) : [],
  );
  const [zoned, MOST] = [some(levels, "zone"), 60];
  const first = zoned
    ? zones(levels)
    : levels.length > MOST
      ? levels.toSorted((a, b) => b.policies - a.policies).slice(0, MOST_LEVELS)
      : levels;
  return figure(
    { "data-table": feature },
    feature,
    first !== levels &&
      note(
        zoned
          ? "Levels are grouped into zones, from the cheapest up. The base is the average zone."
          : "These are the fullest levels.",
      ),
    withheld &&
      note("Where the outermost bands begin is left to the exported tariff, as too few policyholders are in them."),
    partners.length > 0 && note(`It is adjusted further by ${listed(partners)}, in the two-way tables.`),
    some(first, "current") && legend({ current: "In force", model: "Proposed" }),
    tariffTable(first, first, zoned ? "Zone" : "Level"),
    first !== levels && more(`All ${count(size)} levels`, () => searchable(levels, (own) => tariffTable(own, levels))),
  );
}

function twoWayFigure({ features, size, down, across, grid }) {
  if (!grid) return figure({}, features.join(" × "), note(`This table of ${count(size)} cells ${LEFT_TO_EXPORT}`));
  const length = (names) =>
    names.reduce((total, name) => total + Math.max(6, ...name.split(" ").map((word) => word.length)), 0);
  if (length(across) > length(down)) {
    // the narrower side goes across
    [features, down, across, grid] = [
      features.toReversed(),
      across,
      down,
      across.map((_, at) => grid.map((line) => line[at])),
    ];
  }
  const FULL_SHADE = Math.log(1.3);
  const cell = ([relativity, policies]) => {
    const shade = `--shade: ${(45 * Math.min(1, Math.abs(Math.log(relativity)) / FULL_SHADE)).toFixed(0)}%`;
    return html(
      "span",
      {
        class: policies ? (relativity > 1 ? "dearer" : "cheaper") : "unused",
        style: shade,
        title: counted(policies, "policy", "policies"),
      },
      factor(relativity),
    );
  };
  const MOST_ACROSS = 12; // more are carried over to a further table
  const columns = across.map((name, at) => [name, (row) => (row.cells[at] ? cell(row.cells[at]) : "–"), "cell"]);
  const rows = down.map((name, at) => ({ name, cells: grid[at] }));
  const width = Math.ceil(across.length / Math.ceil(across.length / MOST_ACROSS));
  const parts = Array.from({ length: Math.ceil(across.length / width) }, (_, part) =>
    columns.slice(part * width, (part + 1) * width),
  );
  return figure(
    { class: "two-way" },
    [features.join(" × "), html("small", {}, `${features[1]} runs across`)],
    parts.map((own) => table(rows, [[features[0], (row) => row.name, "label"], ...own])),
  );
}

const tenths = (rows) => rows.map((row) => ({ ...row, name: `Tenth ${row.decile}` }));

function doubleLiftFigure() {
  const rows = tenths(data.doubleLift);
  if (rows.length < 2 || !mostlyShown(rows)) return null;
  const lines = { actual: "actual", current: "current", proposed: "model" };
  return figure(
    { id: "double-lift", class: "wide" },
    "Rates in force against the tariff (double lift)",
    note(
      "Policies kept back for testing, in tenths from the largest fall in price to the largest rise. Each line is over its own average.",
      `The better rates stay nearer to actual: on average those in force miss by ${share(miss("current"))} of the mean, and the tariff by ${share(miss("proposed"))}.`,
    ),
    html(
      "div",
      { class: "beside" },
      plot(rows, {
        lines,
        scale: linearScale(
          rows.flatMap((row) => [row.actual, row.current, row.proposed]),
          plainTick,
        ),
        ticks: centred(rows, (row) => String(row.decile)),
        title: "From the largest fall to the largest rise",
        names: { actual: "Actual", current: "In force", model: "Proposed" },
        describe: (row) =>
          `${row.name}: actual ${factor(row.actual)}, in force ${factor(row.current)}, proposed ${factor(row.proposed)}`,
      }),
      table(rows, [
        ["Tenth", (row) => String(row.decile), "label"],
        ["Policies", (row) => count(row.policies)],
        ["Actual", (row) => (known(row.actual) ? factor(row.actual) : TOO_FEW)],
        ["In force", (row) => factor(row.current)],
        ["Proposed", (row) => factor(row.proposed)],
      ]),
    ),
  );
}

function liftFigure() {
  const rows = tenths(data.lift);
  const title = "Actual against model on the holdout (lift)";
  if (!mostlyShown(rows)) {
    return figure(
      { id: "lift" },
      title,
      note(
        rows.length
          ? "The holdout has too few policyholders to show in tenths."
          : "No policies were kept back, so the model is untested.",
      ),
    );
  }
  return figure(
    { id: "lift" },
    title,
    note(
      "The holdout is the policies kept back to test the model. A good model's line climbs steeply, and actual stays close to it.",
    ),
    actualAndModel(rows, {
      ticks: centred(rows, (row) => String(row.decile)),
      title: "Tenths of the holdout, from the lowest modelled to the highest",
    }),
    more("Its figures", () =>
      table(rows, [
        ["Tenth", (row) => String(row.decile), "label"],
        ["Policies", (row) => count(row.policies)],
        ["Actual", (row) => (known(row.actual) ? rate(row.actual) : TOO_FEW)],
        ["Model", (row) => rate(row.model)],
      ]),
    ),
  );
}

function metricFigure() {
  const periods = data.metrics.filter((row) => known(row.period));
  const name = (row) => (row.split === "train" ? "Training" : known(row.period) ? `Holdout, ${row.period}` : "Holdout");
  return figure(
    { id: "metrics" },
    "Scores",
    note(
      "Deviance explained is the share of the variation that the model accounts for. Gini measures how well it ranks risks.",
      data.ownModel
        ? "This model was trained elsewhere, perhaps on these very policies, so the holdout may flatter it."
        : data.lift.length > 0 && "Trust the holdout's figures over training's.",
    ),
    table(
      data.metrics.filter((row) => !known(row.period) || periods.length > 1),
      [
        ["", name, "label short"],
        ["Policies", (row) => count(row.n_policies)],
        ["Deviance explained", (row) => share(row.deviance_explained)],
        ["Gini", (row) => factor(row.gini)],
        ["A / E", (row) => ratio(row.actual_over_expected)],
      ],
      (row) => row.split === "holdout" && !known(row.period) && "total",
    ),
  );
}

function showBook() {
  const { summary } = data;
  const baseRate = number(
    terms.format.replace(/\d/, (digits) => Math.min(9, Number(digits) + (terms.format.endsWith("%") ? 2 : 0))),
  )(summary.base_rate);
  const inMoney =
    data.target === "rate_on_line" && `${number(",.2f")(1e6 * summary.base_rate)} for each million of limit`;
  put(
    "tariff-tiles",
    tile(
      "Base rate",
      baseRate,
      inMoney || terms.rate + (data.loaded ? ", loaded for capped claims and recoveries" : ""),
    ),
    known(summary.gain_retained) &&
      tile(
        "Model's accuracy kept",
        share(summary.gain_retained),
        summary.gain_retained_indicated !== summary.gain_retained && known(summary.gain_retained_indicated)
          ? `${share(summary.gain_retained_indicated)} before overrides`
          : summary.gain_retained > 1.001
            ? "on the holdout, where it did better"
            : "on the holdout",
      ),
    tile(
      "Gap from the model",
      share(summary.mean_abs_error_pct / 100),
      `on average; under ${share(summary.p95_abs_error_pct / 100)} for 19 in 20`,
    ),
    known(summary.off_balance) &&
      tile("Off-balance factor", factor(summary.off_balance), "rates in force over the tariff, in total"),
  );
  put(
    "base-note",
    data.fromShap
      ? `The base rate is that of a risk with every relativity at 1. It is not the book's modelled average, which is ${rate(data.average)}.`
      : `The base rate is that of a risk at every base level${summary.n_two_way ? ", before the two-way tables" : ""}. It is not the book's modelled average, which is ${rate(data.average)}.`,
  );
  const rated = new Set(data.tariff.flatMap((own) => own.features));
  const unrated = data.features.map((own) => own.name).filter((name) => !rated.has(name));
  put(
    "unrated",
    unrated.length > 0 &&
      `The tariff does not rate on ${unrated.length > 12 ? counted(unrated.length, "feature") : listed(unrated)}.`,
  );
  put("review", doubleLiftFigure());
  put("one-way", data.tariff.filter((own) => own.features.length === 1).map(oneWayFigure));
  byId("one-way").classList.toggle("single", Boolean(byId("one-way").querySelector("th:nth-child(6)")));
  const twoWay = data.tariff.filter((own) => own.features.length === 2).map(twoWayFigure);
  put(
    "two-way",
    twoWay.length > 0 && [
      html("h3", { class: "part" }, "Two-way tables"),
      note(
        "These adjust for pairs of features that act together. Orange cells raise the price, blue cells lower it, and grey cells hold no policy.",
      ),
      twoWay,
    ],
  );
  put("quality-figures", liftFigure(), metricFigure());
}

showBook();
