"""The sheets that account for the claims, and compare the tariff with the rates in force."""

from shap_assets import sql
from shap_assets.present.shareable import Record, blanked
from shap_assets.present.workbook.layout import (
    CHANGE,
    COUNT,
    FACTOR,
    GREY,
    MONEY,
    NAVY,
    ORANGE,
    SHARE,
    TEXT,
    Column,
    Sheet,
)
from shap_assets.tariff.review import BANDS

ITEMS = {
    "unmatched": "Matched to no policy",
    "excluded": "On excluded rows",
    "not_positive": "Nil claims and recoveries",
    "over_cap": "Above the cap",
    "modelled": "Modelled",
    "source": "All claims in the source",
}
LARGE_MOVE = 10  # per cent


def reconciliation(sheet: Sheet, db: sql.Connection) -> None:
    """An item of too few policyholders is added to the modelled one: left blank, the total would give it away."""
    items = {row["item"]: row for row in sql.records(db, "FROM reconciliation")}
    items["over_cap"]["n_claims"] = None  # those claims are counted as modelled
    sheet.widen(2, 20)
    sheet.widen(3, 34)
    least, modelled = sheet.book.release["min_level_policies"], items["modelled"]
    for name in "unmatched", "excluded", "not_positive", "over_cap":
        if 0 < items[name]["n_policyholders"] < least:
            items[name]["note"], modelled["note"] = "too few: counted with Modelled", "with the items of too few"
            for measure in "n_claims", "amount":
                if items[name][measure] is not None:
                    modelled[measure] += items[name][measure]
                    items[name][measure] = None
    if modelled["n_policyholders"] < least:
        sheet.note(f"Fewer than {least} policyholders have claims, so no figure is shown.")
        return
    sheet.note("Where every claim of the source went, for the whole book. The items add up to the last row.")
    columns = [Column("label", "Item", TEXT), Column("n_claims", "Claims", COUNT), Column("amount", "Amount", MONEY)]
    places = sheet.table(
        [*columns, Column("note", "Note", TEXT)], [items[name] | {"label": label} for name, label in ITEMS.items()]
    )
    items["source"]["label"] = ITEMS["source"]
    for at, column in enumerate(columns):
        sheet.cells.write(
            places[-1], at, items["source"][column.key], sheet.book.style(column.format, bold=True, top=1)
        )
    if items["source"]["amount"] is not None:
        sheet.row += 1
        sheet.note(
            "The model is fitted to the modelled amount. The base rate is loaded so that the tariff collects "
            "the net incurred of the policies that it rates, with recoveries and the amounts above the cap."
        )


def _moved(row: Record) -> Record:
    return row | {"change": row["current"] and row["proposed"] / row["current"] - 1}


def dislocation(sheet: Sheet, db: sql.Connection, group: str) -> None:
    sheet.note(
        f"Peer group {group}: how far each policy would move from the rates in force. "
        "Proposed amounts are scaled so that the whole book's total does not change."
    )
    rows = sql.records(db, "FROM dislocation WHERE peer_group = ? ORDER BY band_order", group)
    total, found = sum(row["n_policies"] for row in rows) or 1, {row["band"]: row for row in rows}
    rows = [found.get(band, {"band": band, "n_policies": 0, "current": None, "suppressed": False}) for band in BANDS]
    shown = [
        _moved(blanked(row, ("current", "proposed")))
        | {"share": row["n_policies"] / total, "note": "too few" if row["suppressed"] else ""}
        for row in rows
    ]
    counts = [Column("band", "Change", TEXT), Column("n_policies", "Policies", COUNT), Column("share", "Share", SHARE)]
    amounts = [
        Column("current", "Current", COUNT),
        Column("proposed", "Proposed", COUNT),
        Column("change", "Change in total", CHANGE),
    ]
    places = sheet.table([*counts, *amounts, Column("note", "Note", TEXT)], shown)
    bars = sheet.book.file.add_chart({"type": "column"})
    bars.add_series(sheet.series(2, places, fill={"color": NAVY}, gap=30))
    bars.set_y_axis({"name": "Share of policies", "num_format": "0%", "major_gridlines": {"visible": False}})
    bars.set_legend({"none": True})
    sheet.chart(bars)
    if group == "all":
        _by_group(sheet, db)


def _by_group(sheet: Sheet, db: sql.Connection) -> None:
    rows = sql.records(
        db,
        f"""SELECT peer_group, sum(n_policies) AS n_policies,
            CASE WHEN NOT bool_and(suppressed) THEN sum(proposed) / sum(current) - 1 END AS change,
            coalesce(sum(n_policies) FILTER (band_high <= -{LARGE_MOVE}), 0) / sum(n_policies) AS down,
            coalesce(sum(n_policies) FILTER (band_low >= {LARGE_MOVE}), 0) / sum(n_policies) AS up
        FROM dislocation WHERE peer_group NOT IN ('all', 'holdout')
        GROUP BY peer_group ORDER BY change DESC, peer_group""",
    )
    if rows:
        sheet.cells.set_h_pagebreaks([sheet.row])
        sheet.heading("By peer group")
        columns = [Column("peer_group", "Peer group", TEXT), Column("n_policies", "Policies", COUNT)]
        moves = [Column("down", f"Down {LARGE_MOVE}% or more", SHARE), Column("up", f"Up over {LARGE_MOVE}%", SHARE)]
        sheet.table([*columns, Column("change", "Change in total", CHANGE), *moves], rows)


def double_lift(sheet: Sheet, db: sql.Connection) -> None:
    sheet.note(
        "The whole book's holdout in tenths, from the policies whose rates would fall most to those whose rates would "
        "rise most. Each figure is over its own mean. The better rates are those that stay nearer to the actual."
    )
    lines = {"actual": NAVY, "current": GREY, "proposed": ORANGE}
    rows = [blanked(row, ("weight", *lines)) for row in sql.records(db, "FROM double_lift ORDER BY decile")]
    columns = [Column("decile", "Tenth", "0"), *sheet.book.observed_columns()[:2]]
    places = sheet.table([*columns, *(Column(name, name.capitalize(), FACTOR) for name in lines)], rows)
    chart = sheet.book.file.add_chart({"type": "line"})
    for at, colour in enumerate(lines.values(), len(columns)):
        marker = {"type": "circle", "fill": {"color": colour}, "border": {"color": colour}}
        chart.add_series(sheet.series(at, places, line={"color": colour}, marker=marker))
    chart.set_y_axis({"num_format": "0.00", "major_gridlines": {"visible": False}})
    chart.set_legend({"position": "bottom"})
    sheet.chart(chart)
