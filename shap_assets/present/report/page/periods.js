// Benchmarks by period, and the split of each period's move into mix and rate.
const TOO_FEW = "too few";
const OF_PRICES = ["rate_on_line", "premium"].includes(data.target);

function benchmarkFigures(rows) {
  const periods = rows.filter((row) => known(row.period)).map((row) => ({ ...row, name: String(row.period) }));
  const quartiles = some(rows, "median");
  const figures = table(
    periods.length === 1 ? periods : rows,
    [
      ["Period", (row) => String(row.period ?? "All"), "label short"],
      ["Policies", (row) => count(row.policies)],
      ["Actual", (row) => (known(row.actual) ? rate(row.actual) : TOO_FEW)],
      ["Model", (row) => rate(row.model)],
      ["A / E", (row) => ratio(row.ratio)],
      quartiles && ["Lower quartile", (row) => rate(row.q1)],
      quartiles && ["Median", (row) => rate(row.median)],
      quartiles && ["Upper quartile", (row) => rate(row.q3)],
      some(rows, "pooled") && ["Premium over limit", (row) => rate(row.pooled)],
    ],
    (row) => !known(row.period) && periods.length > 1 && "total",
  );
  const counts = OF_PRICES ? "counts each policy once" : `is weighted by ${terms.weight}`;
  const pooled = some(rows, "pooled") && "Premium over limit divides the totals, so large policies count for more.";
  return [
    (periods.length > 1 || quartiles) &&
      figure(
        { id: "benchmarks", class: "wide" },
        `${capital(terms.rate)}${periods.length > 1 ? " by period" : ""}`,
        note(`The average ${counts}.`, pooled),
        html(
          "div",
          { class: periods.length > 1 && "beside" },
          periods.length > 1 && actualAndModel(periods, { ticks: centred(periods, (row) => row.name) }),
          figures,
        ),
      ),
  ];
}

const span = (row) => `${row.before} to ${row.period}`;

function mixFigure(changes) {
  if (!some(changes, "total")) return null;
  const split = some(changes, "mix");
  const scale = linearScale(
    [0, ...changes.flatMap((row) => (split ? [row.mix, row.rate] : [row.total]))],
    (tick) => percentTick(tick / 100),
    3,
  );
  const marks = (row, { bar }) =>
    !known(row.total)
      ? TOO_FEW
      : split
        ? [bar(0, row.mix, "current", [-7, 7]), bar(0, row.rate, "model", [0, 7])]
        : bar(0, row.total);
  return figure(
    { id: "mix" },
    "Was it the mix of risks, or the rate?",
    note(
      "Mix is the change due to insuring different risks. Rate is the rest: the change like for like. They compound to the total.",
      OF_PRICES
        ? "The total is for a typical policy (the geometric mean), so it can differ from the change in the average."
        : "Chance in the claims falls under rate.",
      some(changes, "renewals") && "Renewals is the total for policyholders present in both periods.",
    ),
    split && legend({ current: "Mix", model: "Rate" }),
    table(changes, [
      ["Period", span, "label short"],
      strip(scale, marks),
      split && ["Mix", (row) => change(row.mix)],
      split && ["Rate", (row) => change(row.rate)],
      ["Total", (row) => change(row.total), "chief"],
      some(changes, "renewals") && ["Renewals", (row) => change(row.renewals)],
    ]),
  );
}

function movementFigure(movements) {
  const [MOST_FEATURES, MOST_PERIODS] = [6, 6];
  const byFeature = new Map();
  for (const { feature, period, impact, time } of movements) {
    if (time) continue;
    if (!byFeature.has(feature)) byFeature.set(feature, { name: data.features[feature].name, size: 0 });
    Object.assign(byFeature.get(feature), { [period]: impact }).size += Math.abs(impact);
  }
  const rows = [...byFeature.values()].sort((a, b) => b.size - a.size);
  const periods = [...new Set(movements.map((row) => row.period))];
  const draw = (own, when) =>
    table(own, [
      ["Feature", (row) => row.name, "label"],
      ...when.map((period) => [String(period), (row) => change(row[period])]),
    ]);
  return (
    rows.length > 0 &&
    figure(
      { id: "movements" },
      "What changed in the mix",
      note(`What the shift in each feature did to ${terms.rate}, against the period before.`),
      draw(rows.slice(0, MOST_FEATURES), periods.slice(-MOST_PERIODS)),
      (rows.length > MOST_FEATURES || periods.length > MOST_PERIODS) &&
        more("Every feature and period", () => draw(rows, periods)),
    )
  );
}
