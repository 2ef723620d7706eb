"""The sheet that the committee signs."""

from typing import Any

from shap_assets import sql
from shap_assets.present.shareable import Record
from shap_assets.present.workbook.layout import CHANGE, COUNT, FACTOR, GREY, SHARE, TEXT, Column, Sheet

ROLES = "Prepared by", "Reviewed by", "Approved by"


def summary(sheet: Sheet, db: sql.Connection, group: Record, base_rate: float, drivers: list[Record]) -> None:
    release, style = sheet.book.release, sheet.book.style
    sheet.cells.set_portrait()
    sheet.widen(0, 44)
    sheet.note(
        f"Release {release['release_id']}, made on {release['created_at']:%Y-%m-%d}. Peer group: {group['peer_group']}."
    )
    sheet.row += 1
    for label, value, number_format in _facts(sheet, db, group, base_rate):
        if value is not None:
            sheet.cells.write(sheet.row, 0, label)
            sheet.cells.write(sheet.row, 1, value, style(number_format, bold=True))
            sheet.row += 1

    sheet.heading("Sign-off")
    for role in ROLES:
        sheet.cells.set_row(sheet.row, 26)
        for column, text in enumerate([role, "", "", "", "Date", ""]):
            sheet.cells.write(sheet.row, column, text, style(bottom=1, bottom_color=GREY, valign="bottom"))
        sheet.row += 1

    sheet.heading("How to read the factors")
    sheet.note(
        "A rate is the base rate times one selected relativity from each factor. The base rate is that of a risk "
        "whose relativities are all 1, so it is not the average rate. Two-way factors average 1."
    )
    sheet.note(
        "Indicated is what the model supports. Selected is what will be charged: overrides, "
        "with the other factors fitted again around them. Current is in force."
    )
    if release["loading"] != 1:
        sheet.note("Actual and fitted rates leave out what the loading is for: recoveries, and amounts above the cap.")
    sheet.note(
        f"Figures of fewer than {release['min_level_policies']} policyholders are left blank and marked “too few”."
    )

    sheet.heading("Features")
    columns = [
        Column("feature", "Feature", TEXT),
        Column("lowest", "Lowest selected", FACTOR),
        Column("highest", "Highest selected", FACTOR),
    ]
    columns += [
        Column("importance_within", "Importance within group", SHARE),
        Column("importance", "Importance overall", SHARE),
    ]
    columns += [] if group["peer_group"] == "all" else [Column("impact", "Effect on the group", CHANGE)]
    places = sheet.table(columns, drivers)
    for place, driver in zip(places, drivers, strict=True):
        link = style(font_color="#0563c1", underline=1, text_wrap=True)
        sheet.cells.write_url(place, 0, f"internal:'{driver['sheet']}'!A1", link, driver["feature"])
        if driver["lowest"] is None:
            sheet.cells.write(place, 1, "not rated", style(align="right"))


def _facts(sheet: Sheet, db: sql.Connection, group: Record, base_rate: float) -> list[tuple[str, Any, str]]:
    (tariff,), book = sql.records(db, "FROM tariff_summary"), sheet.book
    explained = "SELECT max(value) FROM model_metrics WHERE split = 'holdout' AND metric = 'deviance_explained'"
    loading, indicated = book.release["loading"], tariff["gain_retained_indicated"]
    return [
        ("Tariff base rate", base_rate, book.rate_format),
        ("Loading in it, for the cap and recoveries", None if loading == 1 else loading, FACTOR),
        ("Off-balance: current total over the tariff's", tariff["off_balance"], FACTOR),
        ("One-way factors", tariff["n_one_way"], COUNT),
        ("Two-way factors", tariff["n_two_way"], COUNT),
        ("Policies", group["n_policies"], COUNT),
        (f"Actual {book.terms.rate}", group["actual"], book.rate_format),
        (f"Fitted {book.terms.rate}", group["predicted"], book.rate_format),
        ("Actual over expected", group["actual"] / group["predicted"], FACTOR),
        ("Holdout deviance explained", sql.scalar(db, explained), SHARE),
        ("Model's gain kept by the tariff", tariff["gain_retained"], SHARE),
        ("The same, before overrides", None if indicated == tariff["gain_retained"] else indicated, SHARE),
    ]
