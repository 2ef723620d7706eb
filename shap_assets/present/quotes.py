"""Quotes as text."""

from shap_assets import sql
from shap_assets.comparing.quoting import Quotes
from shap_assets.present.waterfall import LOADED_ROWS, Units, counted, waterfall_text
from shap_assets.sql import Row


def quotes_text(db: sql.Connection, quotes: Quotes) -> str:
    units, blocks = Units.of(db), []
    against = f", against {counted(quotes.peers)}" if quotes.peers else ""
    start = "Peers, by the model" if quotes.peers else "Baseline"
    for quote, steps, flags in zip(quotes.table.to_pylist(), quotes.steps(db), quotes.flags, strict=True):
        lines = [f"Quote {quote['quote']}{against}", ""]
        if quote["predicted"] is None:
            lines.append("Not priced.")
        else:
            tariff = {"rate": quote["tariff"], "amount": quote["tariff_amount"]}
            lines.append(waterfall_text(steps, units, start, tariff))
        if quote["range_group"]:
            lines += ["", _range(quote, units)]
        blocks.append("\n".join([*lines, *(f"Caution: {flag}." for flag in flags)]))
    return "\n".join(["\n\n\n".join(blocks), *units.loading_note(LOADED_ROWS)])


def _range(quote: Row, units: Units) -> str:
    low, high, actual = quote["range_low"], quote["range_high"], quote["actual"]
    span = f"from {units.rate(low)} to {units.rate(high)}"
    line = f"80% of such risks are priced {span} (peer group {quote['range_group']})."
    if actual is None:
        return line
    return f"{line} This quote is {'below that' if actual < low else 'above that' if actual > high else 'in line'}."
