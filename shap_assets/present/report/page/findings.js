// What a reader must know about a group, in sentences. Each figure in them is also in a table below.
const LEAST_SHARE = 0.005; // of a driver worth naming
const POOR_FIT = 0.1; // A / E further than this from 1

function driverFindings(group) {
  const drivers = group.importance.slice(0, 3).filter((row) => row.within >= LEAST_SHARE);
  if (!drivers.length) return ["The model finds no differences between these policies."];
  const shares = drivers.map((row) => `${nameOf(row)} (${share(row.within)})`);
  const position = drivers[0].feature;
  const [fine, levels] = ["bands", "levels"].map((which) => extremes(levelsOf(group, position, which)));
  const [low, high] = fine.length ? fine : levels;
  return [
    `Differences in ${terms.rate} between these policies come most from ${listed(shares)}.`,
    high?.relativity > low?.relativity &&
      `${data.fromShap ? "By its average effect" : "Other things equal"}, ${data.features[position].name} “${high.name}” is rated at ` +
        `${ratio(high.relativity / low.relativity)} times “${low.name}”.`,
  ];
}

function distanceFinding(group) {
  const total = sum(group.importance, "shap");
  if (group.key === "all" || Math.abs(total) < 0.01) return null;
  const chief = group.importance.reduce((a, b) => (b.shap * total > a.shap * total ? b : a));
  return (
    `A typical policy here is modelled ${share(Math.abs(Math.expm1(total)))} ${total > 0 ? "above" : "below"} ` +
    `the book's baseline. The largest part of that is ${nameOf(chief)} (${signed(Math.expm1(chief.shap))}).`
  );
}

function moveFinding(group) {
  const last = group.rows("changes").at(-1);
  if (!known(last?.total)) return null;
  const parts = known(last.mix)
    ? `: ${change(last.mix)} from the mix of risks, and ${change(last.rate)} like for like${OF_PRICES ? "" : ", chance included"}`
    : "";
  return `From ${span(last)}, ${OF_PRICES ? "the typical" : "actual"} ${terms.rate} moved by ${change(last.total)}${parts}.`;
}

function impactFinding(group) {
  const bands = group.rows("dislocation");
  const part = (wanted) => share(sum(bands.filter(wanted), "policies") / sum(bands, "policies"));
  return (
    bands.length > 0 &&
    `Moving from the rates in force to the tariff would raise ${part((row) => row.low >= 10)} of these policies by over 10%, ` +
      `and lower ${part((row) => known(row.high) && row.high <= -10)} by 10% or more.`
  );
}

const mostlyShown = (tenths) => tenths.filter((row) => known(row.actual)).length > 0.6 * tenths.length;

/** How far, on average over the tenths of the double lift, the "current" or "proposed" rates are from actual. */
function miss(name) {
  const shown = data.doubleLift.filter((row) => known(row.actual));
  return shown.reduce((total, row) => total + Math.abs(row[name] - row.actual), 0) / shown.length;
}

function reviewFinding(group) {
  if (group.key !== "all" || data.doubleLift.length < 2 || !mostlyShown(data.doubleLift)) return null;
  const [current, proposed] = [miss("current"), miss("proposed")];
  return (
    `${proposed > current ? "Take care: the tariff is further from" : "The tariff is nearer to"} actual ${terms.rate} than the rates in force. ` +
    `In the double lift it misses by ${share(proposed)}, and they by ${share(current)}.`
  );
}

function fitFinding({ whole }) {
  return (
    known(whole.ratio) &&
    Math.abs(whole.ratio - 1) > POOR_FIT &&
    `Take care: actual ${terms.rate} is ${ratio(whole.ratio)} times the model's here. ` +
      (OF_PRICES
        ? "Prices in this group vary in ways that the model does not explain."
        : "That may be chance, or the model may fit this group badly.")
  );
}

function qualityFinding(group) {
  const explained = data.metrics?.find((row) => row.split === "holdout")?.deviance_explained;
  if (group.key !== "all" || !known(explained)) return null;
  if (explained <= 0)
    return "Take care: on policies kept back to test it, the model does no better than one flat rate.";
  return (
    `On policies kept back to test it, the model explains ${share(explained)} of the variation (deviance)` +
    `${OF_PRICES ? "" : "; most of the variation in claims is chance"}.` +
    (known(data.summary.gain_retained) ? ` The tariff keeps ${share(data.summary.gain_retained)} of that.` : "")
  );
}

const findings = (group) => [
  fitFinding(group),
  ...driverFindings(group),
  distanceFinding(group),
  moveFinding(group),
  impactFinding(group),
  reviewFinding(group),
  qualityFinding(group),
];
