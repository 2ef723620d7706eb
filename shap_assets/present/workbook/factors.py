"""The sheets of the tariff's factors, with what the model finds for each feature."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from shap_assets.present.shareable import Record
from shap_assets.present.wording import band_words, bounds_of, spelt
from shap_assets.present.workbook.layout import (
    CHANGE,
    COUNT,
    FACTOR,
    GREY,
    NAVY,
    ORANGE,
    PALE,
    TEXT,
    YELLOW,
    Column,
    Sheet,
)
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.tariff.rates import AXIS_COLUMNS

CURRENT, INDICATED = Column("current", "Current", FACTOR), Column("indicated", "Indicated", FACTOR)
SELECTED, NOTE = Column("relativity", "Selected", FACTOR), Column("note", "Note", TEXT)
LOW, HIGH = Column("ci_low", "95% low", FACTOR), Column("ci_high", "95% high", FACTOR)
MARKERS = {CURRENT: ("square", 10, GREY), INDICATED: ("diamond", 10, ORANGE), SELECTED: ("circle", 6, NAVY)}
MARKERS |= dict.fromkeys((LOW, HIGH), ("long_dash", 8, ORANGE))


def in_words(rows: list[Record], whole: bool, columns: Sequence[str] = ("level", "band_low", "band_high")) -> list[str]:
    """The labels of one feature's levels, with a band as "over 25 to 40", or "26 to 40" if its values are `whole`."""
    levels: list[list[Any]] = [[row.get(name) for name in columns] for row in rows]
    in_tariff = "indicated" in rows[0]  # its edges decide prices, so they are never rounded
    words = spelt((end for _, *ends in levels for end in ends if end is not None), exact=in_tariff)
    return [
        band_words(low, high, words, whole) if (low, high) != (None, None) and bounds_of(label) else label
        for label, low, high in levels
    ]


def _labelled(sheet: Sheet, rows: list[Record]) -> list[Record]:
    labels = in_words(rows, sheet.title in sheet.book.whole_numbers)
    return [row | {"level": label, "note": remark(row)} for row, label in zip(rows, labels, strict=True)]


def remark(row: Record) -> str:
    words = {
        "base": row["is_base"],
        "override": row.get("overridden"),
        "too few": row["suppressed"] and row["n_policies"],
    }
    return ", ".join(word for word, applies in words.items() if applies)


def _overlaps(row: Record, other: Record) -> bool:
    """Whether two bands share a value, or two other levels are the same."""
    lows, highs = ([own[end] for own in (row, other) if own[end] is not None] for end in ("band_low", "band_high"))
    if not (lows or highs) or MISSING_LEVEL in (row["level"], other["level"]):
        return row["level"] == other["level"]
    return max(lows, default=-inf) < min(highs, default=inf)


def with_interval(row: Record, found: Sequence[Record]) -> Record:
    """Put round the indicated relativity the model's margins, averaged by weight over its levels within this one."""
    inside = [own for own in found if own["ci_low"] and not own["is_base"] and _overlaps(row, own)]
    if row["is_base"] or not inside:
        return row
    margins = np.log([[own[end] / own["relativity"] for end in ("ci_low", "ci_high")] for own in inside])
    low, high = row["indicated"] * np.exp(np.average(margins, axis=0, weights=[own["weight"] for own in inside]))
    return row | {"ci_low": low, "ci_high": high}


def one_way(sheet: Sheet, rows: list[Record]) -> None:
    """`rows` are a factor's levels, or its zones."""
    shown = _labelled(sheet, rows)
    for row in shown:
        row["change"] = row["current"] and round(row["relativity"] / row["current"] - 1, 9)
    compared, with_intervals = rows[0]["current"] is not None, any("ci_low" in row for row in rows)
    columns = [
        Column("level", "Level", TEXT),
        *([Column("n_levels", "Levels", COUNT)] if "n_levels" in rows[0] else []),
    ]
    columns += [*sheet.book.observed_columns(), *([CURRENT] if compared else []), INDICATED]
    columns += [*([LOW, HIGH] if with_intervals else []), SELECTED]
    columns += [*([Column("change", "Selected over current", CHANGE)] if compared else []), NOTE]
    places = sheet.table(columns, shown)
    for place, row in zip(places, rows, strict=True):
        colour = {"bg_color": YELLOW} if row["overridden"] else {}
        style = sheet.book.style(FACTOR, bold=True, bottom=1, bottom_color=PALE, **colour)
        sheet.cells.write(place, columns.index(SELECTED), row["relativity"], style)
    _chart(sheet, columns, places, MARKERS)


def model_findings(sheet: Sheet, rows: list[Record], chart: bool) -> None:
    relativity = Column("relativity", "Relativity", FACTOR)
    columns = [Column("level", "Level", TEXT), *sheet.book.observed_columns("predicted"), relativity, LOW, HIGH, NOTE]
    places = sheet.table(columns, _labelled(sheet, rows))
    if chart:
        _chart(sheet, columns, places, MARKERS | {relativity: MARKERS[SELECTED]})


def _chart(sheet: Sheet, columns: list[Column], places: range, markers: dict[Column, tuple[str, int, str]]) -> None:
    bars, points = sheet.book.file.add_chart({"type": "column"}), sheet.book.file.add_chart({"type": "line"})
    for at, column in enumerate(columns):
        if column.key == "weight":
            bars.add_series(sheet.series(at, places, fill={"color": PALE}, gap=40))
        elif column in markers:
            shape, size, colour = markers[column]
            marker = {"type": shape, "size": size, "fill": {"color": colour}, "border": {"color": colour}}
            points.add_series(sheet.series(at, places, y2_axis=True, line={"none": True}, marker=marker))
    points.set_y2_axis({"name": "Relativity", "num_format": "0.00"})
    bars.combine(points)
    bars.set_y_axis({"name": "Weight", "min": 0, "major_gridlines": {"visible": False}})
    bars.set_legend({"position": "bottom"})
    sheet.chart(bars)


def two_way(sheet: Sheet, rows: list[Record]) -> None:
    """A grid for each figure, with the feature that has more levels down the side."""
    whole = sheet.book.whole_numbers
    sides = [(rows[0][key], in_words(rows, rows[0][key] in whole, columns)) for key, *columns in AXIS_COLUMNS]
    (down, lines), (across, headings) = sorted(sides, key=lambda side: -len(set(side[1])))
    figures = [SELECTED, *([INDICATED] if any(row["relativity"] != row["indicated"] for row in rows) else [])]
    figures += [CURRENT] if any(row["current"] not in (None, 1) for row in rows) else []
    for figure in [*figures, sheet.book.observed_columns()[1]]:
        grid: dict[str, Record] = {line: {"": line} for line in lines}
        for row, line, heading in zip(rows, lines, headings, strict=True):
            grid[line][heading] = row[figure.key]
        columns = [Column(heading, heading, figure.format) for heading in dict.fromkeys(headings)]
        sheet.heading(f"{figure.heading}: {down} down, {across} across")
        places = sheet.table([Column("", down, TEXT), *columns], list(grid.values()))
        if figure.format == FACTOR:
            scale = {"type": "3_color_scale", "min_color": "#9dc3e6", "mid_color": "white", "max_color": "#f4b183"}
            ends = {
                "min_value": 0.67,
                "mid_value": 1,
                "max_value": 1.5,
                "min_type": "num",
                "mid_type": "num",
                "max_type": "num",
            }
            sheet.cells.conditional_format(places.start, 1, places.stop - 1, len(columns), scale | ends)
