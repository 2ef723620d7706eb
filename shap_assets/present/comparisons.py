"""A comparison and a what-if, as text."""

from typing import TYPE_CHECKING

from shap_assets import sql
from shap_assets.comparing.comparison import Comparison
from shap_assets.comparing.sides import Side
from shap_assets.present.terminal import table
from shap_assets.present.waterfall import Units, counted, percent
from shap_assets.reading.values import value_text

if TYPE_CHECKING:
    from shap_assets.comparing.what_if import WhatIf


def comparison_text(db: sql.Connection, compared: Comparison) -> str:
    units, (first, *effects, gap) = Units.of(db), compared.steps
    start, end = first["rate"], (gap if compared.of_actuals else effects[-1])["rate"]
    whose = "actual" if compared.of_actuals else "model"

    rows = [[f"B, {whose}", "", "", "", units.rate(start)]]
    for step in [*effects, gap] if compared.of_actuals else effects:
        label = "unexplained" if step is gap else step["feature"]
        values = [step["value"] or "", step["other_value"] or ""]
        rows.append([f"  {label}", *values, percent(step["impact_pct"]), units.rate(step["rate"])])
    rows.append([f"A, {whose}", "", "", percent(100 * (end / start - 1)), units.rate(end)])
    lines = [f"A is {counted(compared.a)}", f"B is {counted(compared.b)}", ""]
    lines.append(table(["", "A", "B", "effect", units.terms.rate], rows, right=(3, 4)))

    if compared.scales and units.kind == "rate_on_line":
        limit, other_limit = compared.scales
        premium, other_premium = end * limit, start * other_limit
        lines.append(
            f"\nThe limit differs by {percent(100 * (limit / other_limit - 1))}, so the premium goes from "
            f"{units.money(other_premium)} to {units.money(premium)}: {percent(100 * (premium / other_premium - 1))}."
        )
    if not compared.scales and (units.of_prices or not compared.of_actuals):
        lines.append(f"\nA group's {units.terms.rate} is its geometric mean, which a few large ones do not sway.")
    if compared.of_actuals and not units.of_prices:
        lines.append("\nWhat is unexplained includes the luck of each side's claims.")
    return "\n".join([*lines, *units.loading_note()])


def what_if_text(db: sql.Connection, policy: Side, cases: WhatIf) -> str:
    units, figures = Units.of(db), cases.figures.to_pylist()
    rate, amount, like = units.terms.rate, units.terms.amount, figures[0]["amount"]
    rates = [] if units.rate_is_money else [f"model's\n{rate}"]
    header = ["", *cases.given.column_names, *rates, f"model's\n{amount}", "change", f"tariff's\n{amount}", "change"]
    rows = [
        [
            "What if" if at else "As it is",
            *map(value_text, given.values()),
            *(units.rate(own["predicted"]) for _ in rates),
            units.money(own["amount"], like),
            percent(own["change_pct"]) if at else "",
            units.money(own["tariff_amount"], like),
            percent(own["tariff_change_pct"]) if at else "",
        ]
        for at, (given, own) in enumerate(zip(cases.given.to_pylist(), figures, strict=True))
    ]
    cautions = [f"Caution: in some rows {flag}." for flag in cases.cautions]
    lines = [f"Policy {policy.label}", "", table(header, rows, right=range(1 + cases.given.num_columns, len(header)))]
    return "\n".join(
        [*lines, *([""] if cautions else []), *cautions, *units.loading_note("Only the tariff's price includes it")]
    )
