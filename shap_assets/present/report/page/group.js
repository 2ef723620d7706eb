// Draw one peer group. All of it is drawn before this returns, so a page can be printed at once.
const MOST_DRIVERS = 15; // shown at first

/** A group with its tables, or null if the page has none for it. */
function loaded(entry) {
  const stored = byId(`group-${data.groups.indexOf(entry)}`);
  if (!stored) return null;
  const tables = JSON.parse(stored.textContent);
  const rows = (kind, name = kind) =>
    (tables[name] ?? []).map((row) =>
      Object.fromEntries(data.columns[kind].map((column, at) => [column, row[at] ?? null])),
    );
  return { ...entry, tables, rows, importance: rows("importance"), whole: rows("benchmarks").at(-1) };
}

function importanceFigure({ importance }) {
  const scale = linearScale([0, ...importance.map((row) => row.within)], percentTick, 3);
  const draw = (rows, everything) =>
    table(rows, [
      ["Feature", nameOf, "label"],
      strip(scale, (row, { bar }) => bar(0, row.within)),
      ["Share", (row) => share(row.within), "chief"],
      everything && ["Share of the distance from the baseline", (row) => share(row.importance)],
      everything && ["Average effect", (row) => signed(Math.expm1(row.shap))],
    ]);
  const againstBook = some(importance, "shap");
  return figure(
    { id: "importance" },
    "What makes these policies differ",
    note(
      `Each feature's share of the differences in modelled ${terms.rate} between them.`,
      importance.length > MOST_DRIVERS && `These are the ${MOST_DRIVERS} strongest of ${importance.length}.`,
    ),
    draw(importance.slice(0, MOST_DRIVERS)),
    (againstBook || importance.length > MOST_DRIVERS) &&
      more(`Every feature${againstBook ? ", also against the book's baseline" : ""}`, () =>
        draw(importance, againstBook),
      ),
  );
}

const hasBridge = (group) => group.key !== "all" && some(group.importance, "shap");

function bridgeFigure({ importance, whole }) {
  const sorted = importance
    .toSorted((a, b) => Math.abs(b.shap) - Math.abs(a.shap))
    .map((row) => ({ ...row, name: nameOf(row) }));
  const MOST = MOST_DRIVERS - 5;
  const rest = sorted.length > MOST + 1 ? sorted.splice(MOST) : [];
  let running = data.baseline;
  const steps = [...sorted, ...(rest.length ? [{ name: `${rest.length} others`, shap: sum(rest, "shap") }] : [])].map(
    ({ name, shap }) => ({ name, from: running, to: (running *= Math.exp(shap)) }),
  );
  return figure(
    { id: "bridge" },
    "What sets them apart from the book",
    note(
      `The baseline is the model's figure for a typical policy in ${data.ownModel ? "its own training data" : "the whole book"}.`,
      `“Typical” is a geometric mean, so it tends to lie below this group's modelled average of ${rate(whole.model)}, which the dearest policies pull up.`,
    ),
    waterfall([{ name: "Baseline", to: data.baseline }, ...steps, { name: "Typical here", to: running }], []),
  );
}

function interactionFigure(group) {
  const [pairs, MOST] = [group.rows("interactions"), hasBridge(group) ? 5 : 8];
  const scale = linearScale([0, ...pairs.map((row) => row.size)], percentTick, 3);
  const draw = (rows) =>
    table(rows, [
      ["Pair", (row) => `${data.features[row.a].name} × ${data.features[row.b].name}`, "label"],
      strip(scale, (row, { bar }) => bar(0, row.size)),
      ["Average move", (row) => share(row.size), "chief"],
      ["Share of all pairs", (row) => share(row.share)],
    ]);
  return (
    pairs[0]?.size > 0 &&
    figure(
      { id: "interactions" },
      "Features that act together",
      note(
        `How far a pair moves a policy's ${terms.rate}, up or down, beyond what each does alone. From a sample of the policies.`,
      ),
      draw(pairs.slice(0, MOST).filter((row) => row.size > 0)),
      pairs.length > MOST && more(`The ${pairs.length} strongest pairs`, () => draw(pairs)),
    )
  );
}

function dislocationFigure(group) {
  const bands = group.rows("dislocation");
  if (!bands.length) return null;
  const total = sum(bands, "policies");
  const name = ({ low, high }) =>
    !known(low)
      ? `Down ${-high}% or more`
      : !known(high)
        ? `Up over ${low}%`
        : high === 0
          ? `No change, or down under ${-low}%`
          : low === 0
            ? `Up ${high}% or less`
            : high < 0
              ? `Down ${-high}% to ${-low}%`
              : `Up ${low}% to ${high}%`;
  const scale = linearScale([0, ...bands.map((row) => row.policies / total)], percentTick);
  return figure(
    { id: "dislocation" },
    "Policies by change in price",
    note(
      "The tariff is scaled to collect the same total over the whole book as the rates in force, so this shows only who gains and who loses.",
      group.key !== "all" && known(bands[0].overall) && `This group's total would move by ${signed(bands[0].overall)}.`,
    ),
    table(bands, [
      ["Change", name, "label"],
      strip(scale, (row, { bar }) => bar(0, row.policies / total, known(row.low) && row.low >= 0 ? "up" : "down")),
      ["Share", (row) => share(row.policies / total), "chief"],
      ["Policies", (row) => count(row.policies)],
      ["Total in force", (row) => (known(row.current) ? count(row.current) : TOO_FEW)],
      ["Total proposed", (row) => count(row.proposed)],
    ]),
  );
}

function whyAbsent(entry) {
  if (entry.suppressed) return `This group is suppressed: it has fewer than ${count(data.minimumGroup)} policyholders.`;
  if (data.groups.includes(entry))
    return "This group is left out to keep the file small. Its results are in the database, and in its own hand-out.";
  return "This report has no such peer group. It may be suppressed, or belong to another release. Choose one from the list.";
}

function showGroup(entry) {
  const group = loaded(entry);
  for (const node of document.querySelectorAll(".group-name")) node.textContent = entry.name;
  const average = data.cap ? `average, with claims capped at ${count(data.cap)}` : "average";
  put("about", entry.about);
  put("findings", bullets(group ? findings(group) : [whyAbsent(entry)]));
  put(
    "tiles",
    group && [
      tile("Policies", count(group.whole.policies)),
      tile(`Actual ${terms.rate}`, rate(group.whole.actual), average),
      tile(`Modelled ${terms.rate}`, rate(group.whole.model), average),
      tile("Actual over expected", ratio(group.whole.ratio), "A / E in the tables"),
    ],
  );
  byId("results").hidden = !group;
  section(
    "drivers",
    group && [importanceFigure(group), hasBridge(group) && bridgeFigure(group), interactionFigure(group)],
  );
  section(
    "periods",
    group && [
      ...benchmarkFigures(group.rows("benchmarks")),
      mixFigure(group.rows("changes")),
      movementFigure(group.rows("movements")),
    ],
  );
  section("factors", group && factorFigures(group));
  section("impact", group && dislocationFigure(group));
  const hasIntervals = byId("factors").querySelector(".interval, .ribbon");
  put(
    "factor-note",
    hasIntervals
      ? "Intervals cover chance in the data, not a model of the wrong form."
      : (data.noIntervals ?? "These figures come with no intervals."),
  );
  document.body.dataset.drawn = entry.key;
}
