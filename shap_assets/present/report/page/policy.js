// One policy against its peers.
const ordinal = (n) =>
  `${n}${{ one: "st", two: "nd", few: "rd", other: "th" }[new Intl.PluralRules("en", { type: "ordinal" }).select(n)]}`;

function showPolicy({ steps, standing, benchmarks }) {
  const [start, ...effects] = steps.slice(0, data.featureCount + 1);
  const [model, actual] = [effects.at(-1), steps[data.featureCount + 1]];
  const hasAmounts = !["premium", "severity"].includes(data.target) && known(start.amount);
  const money = number(data.target === "frequency" ? ".3f" : start.amount >= 1000 ? ",.0f" : ",.2f");
  const rank = (name) => known(standing[name]) && `${ordinal(standing[name])} percentile of the peers`;
  const moved = (from, to) => `${share(Math.abs(to / from - 1))} ${to >= from ? "above" : "below"}`;
  const chief = (wanted) =>
    listed(
      effects
        .filter(wanted)
        .slice(0, 3)
        .map((row) => `${row.feature} (${change(row.impact_pct)})`),
    );
  const [up, down] = [chief((row) => row.impact_pct >= 0.5), chief((row) => row.impact_pct <= -0.5)];

  put(
    "tiles",
    tile("Typical peer, by the model", rate(start.rate), terms.rate),
    tile("This policy, by the model", rate(model.rate), rank("model")),
    OF_PRICES && tile("This policy, actual", rate(actual.rate), rank("actual")),
    data.target === "rate_on_line" && tile("Annual premium", money(actual.amount), rank("amount")),
  );
  put(
    "findings",
    bullets([
      `The model puts this policy's ${terms.rate} ${moved(start.rate, model.rate)} that of a typical peer.`,
      up && `It is raised most by ${up}.`,
      down && `It is lowered most by ${down}.`,
      OF_PRICES &&
        `Its actual ${terms.rate} is ${moved(model.rate, actual.rate)} the model's. The features do not explain that part, which may reflect something that the data lacks.`,
      "A percentile runs from 1st for the lowest to 99th for the highest" +
        (benchmarks.length > 2 ? ", among the peers of all periods." : "."),
    ]),
  );

  const MOST = 20; // features with a row of their own
  const rest = effects.length > MOST + 1 ? effects.splice(MOST) : [];
  const shown = [
    ...effects,
    ...(rest.length ? [{ ...model, feature: `${rest.length} others`, value: "", peers: "" }] : []),
  ];
  const rows = [
    { ...start, name: "Typical peer", to: start.rate },
    ...shown.map((row, at) => ({ ...row, name: row.feature, from: (shown[at - 1] ?? start).rate, to: row.rate })),
    { name: "Model", to: model.rate, amount: model.amount },
    OF_PRICES && { name: "Not explained", from: model.rate, to: actual.rate, amount: actual.amount },
    OF_PRICES && { name: "Actual", to: actual.rate, amount: actual.amount, kind: "actual" },
  ].filter(Boolean);
  section(
    "steps",
    figure(
      { id: "waterfall" },
      `What each feature adds to ${terms.rate}`,
      note(
        "The effects compound. A feature on which the policy and all its peers agree has none.",
        "“Typical” is a geometric mean, so it tends to lie below the peers' average, which the dearest policies pull up.",
        hasAmounts && `${capital(terms.amount)} is for this policy's ${OF_PRICES ? "limit" : "exposure"}.`,
      ),
      waterfall(
        rows,
        [
          ["This policy", (row) => row.value ?? "", "text"],
          ["Peers", (row) => row.peers ?? "", "text"],
        ],
        [hasAmounts && [capital(terms.amount), (row) => money(row.amount)]],
      ),
    ),
  );
  section("periods", benchmarkFigures(benchmarks));
  document.body.dataset.drawn = data.policy;
}

showPolicy(data);
