"""The Excel workbook that a committee signs: the tariff's factors, its review and a calculator."""

import io

from shap_assets import sql
from shap_assets.present import shareable
from shap_assets.present.shareable import Record
from shap_assets.present.workbook import factors, review
from shap_assets.present.workbook.calculator import PRINTED_RISKS, Calculator, Listing
from shap_assets.present.workbook.layout import Sheet, Workbook
from shap_assets.present.workbook.summary import summary
from shap_assets.tariff.rates import RateTable, by_factor

OWN_SHEETS = "Summary", "Reconciliation", "Dislocation", "Double lift", "Calculator", "Tariff"
CHARTED_LEVELS = 60


def workbook(db: sql.Connection, group: Record, base_rate: float) -> bytes:
    key, stream = group["peer_group"], io.BytesIO()
    book, rows = Workbook(stream, db, base_rate, OWN_SHEETS), shareable.tariff_rows(db)
    tables = by_factor(rows)
    drivers = sql.records(
        db, "SELECT *, avg_impact_pct / 100 AS impact FROM importance WHERE peer_group = ? ORDER BY rank_within", key
    )
    for driver in drivers:
        selected = [row["relativity"] for row in tables.get(driver["feature"], [])]
        driver |= {
            "sheet": book.free_name(driver["feature"]),
            "lowest": min(selected, default=None),
            "highest": max(selected, default=None),
        }

    title = f"{book.release['project']}: tariff for {book.terms.rate}"
    summary(Sheet(book, "Summary", title, columns=6), db, group, base_rate, drivers)
    _feature_sheets(book, db, key, drivers, tables)
    if _has_rows(db, "reconciliation"):
        review.reconciliation(Sheet(book, "Reconciliation", "Reconciliation", columns=5), db)
    if _has_rows(db, "dislocation"):
        review.dislocation(Sheet(book, "Dislocation", "Dislocation", columns=10), db, key)
    if _has_rows(db, "double_lift"):
        review.double_lift(Sheet(book, "Double lift", "Double lift", columns=10), db)
    # Sheets stand in the order that they are added, but the calculator's formulas need the listing's places.
    calculator = Sheet(book, "Calculator", "Calculator", columns=1 + PRINTED_RISKS)
    for name, own in tables.items():
        if own[0]["feature_b"]:
            sheet = Sheet(book, book.free_name(name), name, columns=13)
            sheet.note("This multiplies the two features' own factors. The weight of too few policyholders is blank.")
            factors.two_way(sheet, own)
    listing = Listing(Sheet(book, "Tariff", "Tariff"), rows, base_rate)
    Calculator(calculator, listing, RateTable.from_rows(rows, base_rate)).write()
    book.file.close()
    return stream.getvalue()


def _has_rows(db: sql.Connection, table: str) -> bool:
    return sql.scalar(db, f"SELECT count(*) > 0 FROM {table}")


def _feature_sheets(book: Workbook, db: sql.Connection, group: str, drivers: list[Record], tables: dict) -> None:
    whole = shareable.model_levels(db, "all")
    found = whole if group == "all" else shareable.model_levels(db, group)
    finest = whole | shareable.model_levels(db, "all", "curves")
    for driver in drivers:
        name = driver["feature"]
        sheet, rows, levels = Sheet(book, driver["sheet"], name), tables.get(name), found.get(name, [])
        if rows is None:
            sheet.note("The tariff does not rate on this feature: it is a control, or it would move no rate by 1%.")
        elif any(row["zone"] for row in rows):
            sheet.note(
                "The whole book's tariff, by zone, against the average zone. The Tariff sheet gives each level's zone."
            )
            factors.one_way(sheet, shareable.zone_rows(db, name))
        else:
            against = "the base level" if any(row["is_base"] for row in rows) else "the average"
            shown = [factors.with_interval(row, finest.get(name, [])) for row in rows]
            sheet.note(f"The whole book's tariff, against {against}.")
            if any("ci_low" in row for row in shown):
                sheet.note("The interval is the model's margin for these policies, put round the indicated relativity.")
            factors.one_way(sheet, shown)
        if rows and group == "all":  # on paper, the tariff's table says enough
            sheet.cells.print_area(0, 0, sheet.row - 1, sheet.columns - 1)
        sheet.heading(f"What the model finds in the peer group {group}")
        sheet.note(
            "Levels of too few policyholders are left out. These figures explain the model, and are not for rating."
        )
        if levels:
            factors.model_findings(sheet, levels, chart=rows is None and len(levels) <= CHARTED_LEVELS)
