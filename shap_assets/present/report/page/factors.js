// One feature's relativities in one group: a curve if it is a number, and a table that is its own chart.
const MOST_LEVELS = 20; // shown at first
const MISSING = "(missing)";
const WEIGHT = terms.weight === "policies" ? "policies" : "weight";
const nameOf = (row) => data.features[row.feature].name;

/** A feature's rows of "levels" or "bands", with their names. A row that pools thin levels has no name of its own. */
function levelsOf(group, position, which) {
  const feature = data.features[position];
  const rows = group.rows(which, `${which} ${position}`);
  const ranged = rows.filter((row) => feature[which][row.level]?.[0] !== MISSING);
  const pooled = (row) =>
    feature.kind !== "numeric"
      ? "other levels"
      : ranged.length === 1
        ? "any value"
        : row === ranged[0]
          ? "lower values"
          : row === ranged.at(-1)
            ? "higher values"
            : "values between";
  return rows.map((row) => {
    const [name, edge, isBand] = feature[which][row.level] ?? [pooled(row)];
    return { ...row, name, edge, isBand, isBase: which === "levels" && row.level === group.tables[`base ${position}`] };
  });
}

const levelName = (row) => [row.name, row.isBase && html("b", { class: "tag" }, "base")];
const labelClass = (rows) => (rows.some((row) => row.name.length > 36) ? "label long" : "label");
const interval = (row) => (known(row.low) && !row.isBase ? `${factor(row.low)} to ${factor(row.high)}` : "–");

/** `all` is every row of the feature, so that the columns and the scale are the same for any part of them. */
function levelTable(rows, all) {
  const scale = ratioScale(all.flatMap((row) => [row.relativity, row.low, row.high]));
  const fullest = all.reduce((most, row) => Math.max(most, row[WEIGHT] ?? 0), 0);
  const weight = (row) =>
    html(
      "span",
      { class: "meter", style: `--fill: ${percent((100 * (row[WEIGHT] ?? 0)) / fullest)}` },
      count(row[WEIGHT]),
    );
  const parts = some(all, "frequency");
  return table(
    rows,
    [
      ["Level", levelName, labelClass(all)],
      strip(scale, (row, { dot, span }) =>
        known(row.actual) ? [span(row.low, row.high), dot(row.relativity)] : "too few to show",
      ),
      ["Relativity", (row) => factor(row.relativity), "chief"],
      some(all, "low") && ["95% interval", interval],
      parts && ["Frequency", (row) => factor(row.frequency)],
      parts && ["Severity", (row) => factor(row.severity)],
      WEIGHT !== "policies" && ["Policies", (row) => count(row.policies)],
      [capital(terms.weight), weight],
      some(all, "claims") && ["Claims", (row) => count(row.claims)],
      ["Actual", (row) => rate(row.actual)],
      ["Model", (row) => rate(row.model)],
      ["A / E", (row) => ratio(row.ratio)],
    ],
    (row) => !known(row.actual) && "withheld",
  );
}

function curves(feature, bands, base) {
  const ticks = bands.flatMap((row, at) => (row.edge ? [[at + (row.isBand ? 1 : 0.5), row.edge]] : []));
  const shared = {
    ticks,
    bars: WEIGHT,
    title: `${feature.name}${bands.some((row) => row.isBand) ? ", in bands of unequal width" : ""}`,
  };
  const parts = some(bands, "frequency");
  const relativities = plot(bands, {
    ...shared,
    lines: { ...(parts && { frequency: "frequency", severity: "severity" }), relativity: "model" },
    scale: ratioScale(bands.flatMap((row) => [row.relativity, row.low, row.high, row.frequency, row.severity])),
    interval: true,
    names: {
      model: `Relativity${base ? ` to “${base.name}”` : ""}`,
      ribbon: some(bands, "low") && "95% interval",
      frequency: parts && "Frequency",
      severity: parts && "Severity",
    },
    describe: (row) => `${row.name}: ${factor(row.relativity)}${known(row.low) ? ` (${interval(row)})` : ""}`,
  });
  return html(
    "div",
    { class: "pair curves" },
    relativities,
    actualAndModel(bands, { ...shared, names: { weight: capital(terms.weight) } }),
  );
}

/** The lowest and the highest relativity among the rows. */
function extremes(rows) {
  const ranked = rows.filter((row) => row.relativity > 0).sort((a, b) => a.relativity - b.relativity);
  return ranked.length > 1 ? [ranked[0], ranked.at(-1)] : [];
}

/** Of many categories: the base, the cheapest, the dearest and the fullest. */
function chiefLevels(levels) {
  const shown = levels.filter((row) => known(row.actual));
  const fullest = shown.toSorted((a, b) => b[WEIGHT] - a[WEIGHT]);
  const chosen = [...new Set([...shown.filter((row) => row.isBase), ...extremes(shown), ...fullest])].slice(
    0,
    MOST_LEVELS,
  );
  return chosen.sort((a, b) => b.relativity - a.relativity);
}

function categoryContent(levels) {
  if (levels.length <= MOST_LEVELS) return levelTable(levels, levels);
  const [chief, thin] = [chiefLevels(levels), levels.filter((row) => !known(row.actual))];
  const solid = levels.length - thin.length;
  const pooled = thin.length > 0 && {
    name: known(thin[0].level) ? counted(thin.length, "small level") : thin[0].name,
    policies: sum(thin, "policies"),
  };
  return [
    solid > chief.length &&
      note(`These are the dearest, the cheapest and the fullest of the ${count(solid)} levels that can be shown.`),
    levelTable([...chief, pooled].filter(Boolean), chief),
    more(`All ${count(levels.length)} levels`, () => searchable(levels, (rows) => levelTable(rows, levels))),
  ];
}

function numberContent(group, position, levels) {
  const bands = levelsOf(group, position, "bands");
  const drawn = bands.filter((row) => row.name !== MISSING);
  const isFiner =
    drawn.filter((row) => known(row.relativity)).length > 2 &&
    bands.map((row) => row.name).join() !== levels.map((row) => row.name).join();
  return [
    isFiner &&
      curves(
        data.features[position],
        drawn,
        levels.find((row) => row.isBase),
      ),
    levelTable(levels, levels),
    isFiner && more("The curve's figures", () => levelTable(bands, bands)),
  ];
}

function againstBaseline(group, position) {
  const QUARTERS = { 0: MISSING, 1: "lowest quarter", 2: "second quarter", 3: "third quarter", 4: "highest quarter" };
  const rows =
    data.features[position].kind !== "numeric"
      ? levelsOf(group, position, "levels")
      : group
          .rows("quarters")
          .filter((row) => row.feature === position)
          .map((row) => ({ ...row, name: QUARTERS[row.quarter] }));
  const scale = linearScale([0, ...rows.map((row) => row.impact)], (tick) => percentTick(tick / 100));
  const draw = (own) =>
    table(own, [
      ["Level", (row) => row.name, "label"],
      strip(scale, (row, { bar }) =>
        known(row.impact) ? bar(0, row.impact, row.impact > 0 ? "up" : "down") : "too few to show",
      ),
      ["Effect", (row) => change(row.impact), "chief"],
      ["Policies", (row) => count(row.policies)],
    ]);
  return rows.length > MOST_LEVELS ? searchable(rows, draw) : draw(rows);
}

/** An interval is stretched to hold the model's relativity, which then lies at its end. */
function disagreement(levels) {
  const atEnd = levels.filter((row) => row.low < row.high && [row.low, row.high].includes(row.relativity));
  const which = atEnd.length > 3 ? counted(atEnd.length, "level") : listed(atEnd.map((row) => `“${row.name}”`));
  return (
    atEnd.length > 0 &&
    note(`For ${which}, the relativity lies at the end of its interval: the experience disagrees with the model.`)
  );
}

function featureFigure(group, { feature: position, within }) {
  const [feature, levels] = [data.features[position], levelsOf(group, position, "levels")];
  const title = [feature.name, html("small", {}, `${share(within)} of the differences`)];
  const content = feature.kind === "numeric" ? numberContent(group, position, levels) : categoryContent(levels);
  return figure({ class: "feature", "data-feature": feature.name }, title, content, disagreement(levels));
}

function factorFigures(group) {
  const MOST_FEATURES = 20; // drawn at first
  const names = (rows) => (rows.length > 8 ? counted(rows.length, "feature") : listed(rows.map(nameOf)));
  const levels = (row) => group.tables[`levels ${row.feature}`];
  const isConstant = (row) => levels(row)?.length === 1 && known(levels(row)[0][2]) && !row.within;
  const [absent, constant] = [group.importance.filter((row) => !levels(row)), group.importance.filter(isConstant)];
  const drawn = group.importance.filter((row) => levels(row) && !isConstant(row));
  const isIdle = (row) => !row.within && !levels(row).some(([, , relativity]) => known(relativity) && relativity !== 1);
  const first = drawn.slice(0, MOST_FEATURES).filter((row) => !isIdle(row));
  const [idle, rest] = [drawn.filter(isIdle), drawn.filter((row) => !first.includes(row))];
  return [
    first.map((row) => featureFigure(group, row)),
    idle.length > 0 && note(`The model finds no effect here for ${names(idle)}.`),
    rest.length > 0 &&
      more(counted(rest.length, "weaker feature"), () =>
        rest.map((row) => more(nameOf(row), () => featureFigure(group, row))),
      ),
    constant.length > 0 && note(`Every policy here is in the same level of ${names(constant)}.`),
    some(group.importance, "shap") &&
      more("Each level against the book's baseline", () => [
        note(
          "The feature's average part in taking these policies from the baseline, which is the model's figure for a typical policy in the",
          "whole book. A number is cut at this group's own quartiles, with equal values kept together.",
        ),
        [...drawn, ...constant].map((row) => more(nameOf(row), () => againstBaseline(group, row.feature))),
      ]),
    absent.length > 0 &&
      html(
        "p",
        { class: "notice", id: "left-out" },
        `To keep this file small, it leaves out this group's levels of ${names(absent)}. `,
        "They are in the database.",
      ),
  ].flat();
}
