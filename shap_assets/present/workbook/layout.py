"""What every sheet of the workbook shares: names, styles, headings and tables."""

import io
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import xlsxwriter

from shap_assets import sql
from shap_assets.present.scope import Scope
from shap_assets.present.wording import TERMS, rate_format

TEXT, COUNT, FACTOR, SHARE, MONEY = "@", "#,##0", "0.000", "0.0%", "#,##0.00"
CHANGE = "+0.0%;-0.0%;0.0%"
NAVY, PALE, ORANGE, GREY, YELLOW = "#1f4e79", "#dde3ea", "#c55a11", "#7f7f7f", "#fff2cc"
LABEL_WIDTH, WIDTH = 36, 13  # of the first column and the others, in characters
LINE_POINTS, CHART_ROWS = 15, 18
HEADER: dict[str, Any] = {"bold": True, "font_color": "white", "bg_color": NAVY, "text_wrap": True, "valign": "bottom"}


def _for_excel(spec: str) -> str:
    """Turn a Python format such as ,.2f or .3% into Excel's."""
    return ("#,##0." + "0" * int(spec[-2])).rstrip(".") + "%" * spec.endswith("%")


class Column(NamedTuple):
    key: str
    heading: str
    format: str

    def alignment(self, place: int) -> dict[str, Any]:
        """Text that follows a column of numbers is set in from them."""
        return {"align": "left", "indent": min(place, 1)} if self.format == TEXT or place == 0 else {"align": "right"}


class Workbook:
    def __init__(self, stream: io.BytesIO, db: sql.Connection, base_rate: float, reserved: Iterable[str]) -> None:
        """Only the workbook's own sheets may take the `reserved` names."""
        self.file = xlsxwriter.Workbook(stream, {"in_memory": True})
        (release,) = sql.records(db, "FROM release")
        self.whole_numbers = Scope(db).whole_numbers
        self.release, self.terms = release, TERMS[release["target"]]
        self.rate_format = _for_excel(rate_format(release["target"], base_rate / 10))  # a digit more than the report
        self._taken = {"history", *(name.casefold() for name in reserved)}  # Excel keeps the first for itself
        self._styles: dict[str, Any] = {}

    def style(self, num_format: str = "General", **properties: Any) -> Any:
        key = repr((num_format, sorted(properties.items())))
        if key not in self._styles:
            self._styles[key] = self.file.add_format({"num_format": num_format, "valign": "top", **properties})
        return self._styles[key]

    def free_name(self, title: str) -> str:
        stem = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", title)[:27]
        options = (f"{stem} {number}" if number > 1 else stem for number in count(1))
        name = next(option for option in options if option.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name

    def observed_columns(self, fitted: str = "fitted") -> list[Column]:
        return [
            Column("n_policies", "Policies", COUNT),
            Column("weight", f"Weight ({self.terms.weight})", COUNT),
            Column("actual", "Actual", self.rate_format),
            Column(fitted, "Fitted", self.rate_format),
        ]


class Sheet:
    """A worksheet, written from the top down. `row` is the next free one, from 0."""

    def __init__(self, book: Workbook, name: str, title: str, columns: int = 12) -> None:
        self.book, self.name, self.title, self.columns, self.row = book, name, title, columns, 1
        self.cells = cells = book.file.add_worksheet(name)
        cells.add_write_handler(str, lambda own, *cell: own.write_string(*cell))  # text is never a formula
        cells.hide_gridlines(2)
        cells.set_landscape()
        cells.set_paper(9)  # A4
        cells.set_margins(0.5, 0.5, 0.5, 0.7)
        cells.fit_to_pages(1, 0)
        cells.set_footer(f"&L{book.release['project']}, release {book.release['release_id']}&C&A&RPage &P")
        cells.set_column(1, max(columns, 60), WIDTH)
        self.widths: dict[int, int] = {}
        self.widen(0, LABEL_WIDTH)
        cells.set_row(0, 24)
        cells.write(0, 0, title, book.style(bold=True, font_size=14, font_color=NAVY))

    @property
    def width(self) -> int:
        """In characters."""
        return sum(self.widths.get(at, WIDTH) for at in range(self.columns))

    def note(self, text: str) -> None:
        self.cells.merge_range(self.row, 0, self.row, self.columns - 1, "", self.book.style())
        self.cells.write(self.row, 0, text, self.book.style(text_wrap=True, font_color="#404040"))
        self.cells.set_row(self.row, LINE_POINTS * len(textwrap.wrap(text, self.width)) + 4)
        self.row += 1

    def widen(self, column: int, width: int) -> None:
        self.widths[column] = width
        self.cells.set_column(column, column, width)

    def make_room(self, row: int, texts: Sequence[str]) -> None:
        """Make a row tall enough for its texts to wrap, which not every viewer does by itself."""
        lines = 1
        for at, text in enumerate(texts):
            room = self.widths.get(at, WIDTH) - 2
            if len(text) > room:
                lines = max(lines, len(textwrap.wrap(text, room)))
        if lines > 1:
            self.cells.set_row(row, LINE_POINTS * lines)

    def heading(self, text: str) -> None:
        self.cells.write(self.row + 1, 0, text, self.book.style(bold=True, font_size=12, font_color=NAVY))
        self.cells.set_row(self.row + 1, 20)
        self.row += 2

    def header(self, columns: Sequence[Column]) -> None:
        for at, column in enumerate(columns):
            self.cells.write(self.row, at, column.heading, self.book.style(**HEADER, **column.alignment(at)))
        self.make_room(self.row, [column.heading for column in columns])
        self.row += 1

    def table(self, columns: Sequence[Column], rows: Sequence[Mapping[str, Any]]) -> range:
        """Return the places of the rows."""
        self.header(columns)
        places = range(self.row, self.row + len(rows))
        for at, column in enumerate(columns):
            style = self.book.style(column.format, bottom=1, bottom_color=PALE, text_wrap=True, **column.alignment(at))
            self.cells.write_column(self.row, at, [row.get(column.key) for row in rows], style)
        for place, row in zip(places, rows, strict=True):
            self.make_room(place, [row.get(column.key, "") if column.format == TEXT else "" for column in columns])
        self.row = places.stop
        return places

    def series(self, column: int, places: range, **style: Any) -> dict[str, Any]:
        """A column of a table, for a chart."""
        return {
            "name": [self.name, places.start - 1, column],
            "categories": [self.name, places.start, 0, places.stop - 1, 0],
            "values": [self.name, places.start, column, places.stop - 1, column],
            **style,
        }

    def chart(self, chart: Any) -> None:
        chart.set_title({"none": True})
        chart.set_size({"width": 7 * self.width, "height": 20 * (CHART_ROWS - 2)})
        self.cells.insert_chart(self.row + 1, 0, chart)
        self.row += CHART_ROWS
