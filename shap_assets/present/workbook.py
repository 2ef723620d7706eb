"""The committee's Excel workbook: a summary, a sheet for each feature, and the tariff."""

import io
import json
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import xlsxwriter

from shap_assets import sql
from shap_assets.present.wording import TERMS, why_no_intervals

_RATE_FORMATS = {"rate_on_line": "0.000%", "frequency": "0.00%", "severity": "#,##0", "pure_premium": "#,##0.00"}
_COUNT, _FACTOR, _SHARE = "#,##0", "0.000", "0.0%"
_TOP = 3  # the header's row, from 0


class _Book:
    def __init__(self, stream: io.BytesIO) -> None:
        options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
        self.file = xlsxwriter.Workbook(stream, options)
        self.names = {"history"}  # Excel keeps this one for itself
        self.heading = self.file.add_format(
            {"bold": True, "font_color": "white", "bg_color": "#1f4e79", "text_wrap": True}
        )

    def sheet(self, title: str, note: str) -> Any:
        stem = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", title)[:27]
        options = (f"{stem} {number}" if number > 1 else stem for number in count(1))
        name = next(option for option in options if option.casefold() not in self.names)
        self.names.add(name.casefold())
        sheet = self.file.add_worksheet(name)
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))  # text is never a formula
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.set_column(0, 0, 30)
        sheet.set_column(1, 9, 13)
        sheet.write(0, 0, title, self.file.add_format({"bold": True, "font_size": 14}))
        sheet.write(1, 0, note)
        return sheet

    def table(self, sheet: Any, top: int, columns: dict[str, str], rows: Sequence[Sequence[Any]]) -> None:
        """`columns` maps each heading to its number format."""
        sheet.write_row(top, 0, list(columns), self.heading)
        for at, number_format in enumerate(columns.values()):
            sheet.write_column(
                top + 1, at, [row[at] for row in rows], self.file.add_format({"num_format": number_format})
            )


def workbook(db: sql.Connection, group: dict[str, Any], base_rate: float) -> bytes:
    (release,), (tariff,) = sql.records(db, "FROM release"), sql.records(db, "FROM tariff_summary")
    key, terms, rate = group["peer_group"], TERMS[release["target"]], _RATE_FORMATS[release["target"]]
    book = _Book(stream := io.BytesIO())
    drivers = db.execute(
        "SELECT feature, importance_within, importance, avg_impact_pct / 100 "
        "FROM importance WHERE peer_group = ? ORDER BY rank_within",
        [key],
    ).fetchall()

    sheet = book.sheet("Summary", f"{release['project']}: {terms.rate}, release {release['release_id']}")
    explained = "SELECT max(value) FROM model_metrics WHERE split = 'holdout' AND metric = 'deviance_explained'"
    facts = [
        ("Peer group", key, "@"),
        ("Policies", group["n_policies"], _COUNT),
        (f"Actual {terms.rate}", group["actual"], rate),
        (f"Fitted {terms.rate}", group["predicted"], rate),
        ("Actual over expected", group["actual"] / group["predicted"], _FACTOR),
        ("Holdout deviance explained", sql.scalar(db, explained), _SHARE),
        ("Tariff base rate", base_rate, rate),
        ("Model's gain kept by the tariff", tariff["gain_retained"], _SHARE),
    ]
    for row, (label, value, number_format) in enumerate(facts, _TOP):
        sheet.write(row, 0, label)
        sheet.write(row, 1, value, book.file.add_format({"num_format": number_format, "align": "right"}))
    headings = {
        "Feature": "@",
        "Importance within group": _SHARE,
        "Importance overall": _SHARE,
        "Effect on the group": "+0.0%;-0.0%",
    }
    book.table(sheet, _TOP + len(facts) + 1, headings, drivers)

    amounts = {
        "Policies": _COUNT,
        f"Weight ({terms.weight})": _COUNT,
        "Actual": rate,
        "Fitted": rate,
        "Relativity": _FACTOR,
    }
    note = "The model's relativities against the base level, with 95% intervals. To rate with, use the Tariff sheet."
    if not sql.scalar(db, "SELECT count(ci_low) FROM relativities"):
        note = why_no_intervals(json.loads(sql.scalar(db, "SELECT params FROM model")))
    book.names.add("tariff")
    for feature, *_ in drivers:
        rows = db.execute(
            """SELECT level, n_policies, weight, actual, predicted, relativity, ci_low, ci_high,
                CASE WHEN is_base THEN 'base' WHEN suppressed THEN 'too few' END
            FROM relativities WHERE peer_group = ? AND feature = ? ORDER BY level_order""",
            [key, feature],
        ).fetchall()
        sheet = book.sheet(feature, note)
        book.table(sheet, _TOP, {"Level": "@", **amounts, "Low": _FACTOR, "High": _FACTOR, "Note": "@"}, rows)
        sheet.insert_chart(_TOP, 10, _chart(book, sheet.name, len(rows)))

    book.names.remove("tariff")
    sheet = book.sheet(
        "Tariff", "A rate is the base rate times one relativity from each factor. Totals are the whole book's."
    )
    rows = db.execute("SELECT factor, level, n_policies, weight, actual, fitted, relativity FROM tariff").fetchall()
    book.table(sheet, _TOP, {"Factor": "@", "Level": "@", **amounts}, rows)
    sheet.set_column(1, 1, 30)
    sheet.freeze_panes(_TOP + 1, 0)
    book.file.close()
    return stream.getvalue()


def _chart(book: _Book, sheet: str, n_rows: int) -> Any:
    def series(column: int, **style: Any) -> dict[str, Any]:
        cells = [sheet, _TOP + 1, column, _TOP + n_rows, column]
        return {
            "name": [sheet, _TOP, column],
            "categories": [sheet, _TOP + 1, 0, _TOP + n_rows, 0],
            "values": cells,
            **style,
        }

    chart, lines = book.file.add_chart({"type": "column"}), book.file.add_chart({"type": "line"})
    chart.add_series(series(2, fill={"color": "#dde3ea"}, gap=40))
    for column, marker, size in ((5, "circle", 7), (6, "long_dash", 7), (7, "long_dash", 7)):
        style = {"type": marker, "size": size, "fill": {"color": "#1f4e79"}, "border": {"none": True}}
        lines.add_series(series(column, y2_axis=True, line={"none": True}, marker=style))
    lines.set_y2_axis({"name": "Relativity", "num_format": "0.00"})
    chart.combine(lines)
    chart.set_y_axis({"name": "Weight", "major_gridlines": {"visible": False}})
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": 640, "height": 360})
    return chart
