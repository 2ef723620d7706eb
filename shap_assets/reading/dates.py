"""Read dates in their usual spellings, and measure time with them."""

import re
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.reading.values import BLANKS, UNREADABLE, Parsed, distinct, only, spread
from shap_assets.settings.data import Origin

_NUMERIC = re.compile(r"(\d{1,2})[-/. ] ?(\d{1,2})[-/. ] ?(\d{4}|\d\d)([ T,].*)?")
_WRITTEN = re.compile(
    r"\d{4}[-/.]\d\d?([-/.]\d\d?([ T].*)?)?|.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d\d.*", re.IGNORECASE
)
_SERIAL = r"[1-7]\d{4}([.,]\d+)?"
_ZONED = r"^\s*\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.]* ?(Z|UTC|[-+]\d\d(:?\d\d)?)\s*$"
_EXCEL_EPOCH = date(1899, 12, 30)
_DAYS_TO_1904 = 1462

# A year of two digits falls in the hundred years from one of these. For a past date that is Excel's own rule.
FIRST_YEAR_OF_COVER, FIRST_PAST_YEAR = 1969, 1930
DOUBTFUL_YEARS = 5  # a column with years this near both ends of its hundred runs across the break


def _has_short_year(cell: str) -> bool:
    return not re.search(r"\d{4}", cell)


def _read(cell: str, first_year: int = FIRST_YEAR_OF_COVER) -> dict[str, date]:
    """Return the date under each order of day and month that fits."""

    def in_full(year: int) -> int:
        return first_year + (year - first_year) % 100 if _has_short_year(cell) else year

    try:
        numeric = _NUMERIC.fullmatch(cell)
        if numeric:
            first, second, year = int(numeric[1]), int(numeric[2]), in_full(int(numeric[3]))
            orders = {"dmy": (second, first), "mdy": (first, second)}
            return {order: date(year, month, day) for order, (month, day) in orders.items() if month <= 12}
        if re.fullmatch(_SERIAL, cell):
            day = _EXCEL_EPOCH + timedelta(int(cell[:5]))
        elif re.fullmatch(r"(19|20)\d{6}", cell) or _WRITTEN.fullmatch(cell):
            day = parser.parse(cell, default=datetime(1, 1, 1), ignoretz=True).date()
        else:
            return {}
        return dict.fromkeys(["dmy", "mdy"], day.replace(year=in_full(day.year))) if day.year > 1 else {}
    except ValueError, OverflowError:
        return {}


def looks_dated(cell: str) -> bool:
    return not re.fullmatch(r"[\d]+[.,]?\d*", cell) and bool(_read(cell))


def serials_from_1900(column: Any) -> Any:
    """Restate the bare serial numbers of a workbook that counts its days from 1904."""
    cells, places = distinct(column)
    restated = [str(int(cell[:5]) + _DAYS_TO_1904) if re.fullmatch(_SERIAL, cell) else cell for cell in cells]
    return pa.chunked_array([pa.array(restated, pa.string()).take(places)])


def local_days(column: Any, timezone: str) -> Any:
    """Give text such as 2023-12-31T23:00Z its date in the project's zone. Under the default, it stays as written."""
    if timezone == "UTC" or not pa.types.is_string(column.type):
        return column
    with sql.connect() as db:
        db.execute(f"SET TimeZone = {sql.literal(timezone)}")
        db.register("times", pa.table({"cell": column}))
        day = f"if(regexp_matches(cell, '{_ZONED}'), TRY_CAST(trim(cell) AS TIMESTAMPTZ)::DATE::VARCHAR, NULL)"
        return db.sql(f"SELECT coalesce({day}, cell) FROM times").to_arrow_table().column(0)


class Dates:
    """A column of dates, whose order of day and month may have to be learnt from other columns."""

    def __init__(self, name: str, column: Any, past: bool = False) -> None:
        self.name, self.first_year = name, FIRST_PAST_YEAR if past else FIRST_YEAR_OF_COVER
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.date32())
        elif pa.types.is_string(column.type):
            column = pc.replace_substring_regex(column, r"[ T]\d\d?:\d\d.*$", "")
        self.cells, self.places = distinct(column)
        self.readings = [_read(cell, self.first_year) for cell in self.cells]
        self.marks = {order for reading in self.readings if len(reading) == 1 for order in reading}

    def _of_unknown_century(self) -> set[str]:
        """If years such as 28 and 31 both occur, one of them is probably a hundred years out."""
        early, late = set(), set()
        for cell, reading in zip(self.cells, self.readings, strict=True):
            for day in reading.values() if _has_short_year(cell) else ():
                if day.year < self.first_year + DOUBTFUL_YEARS:
                    early.add(cell)
                elif day.year >= self.first_year + 100 - DOUBTFUL_YEARS:
                    late.add(cell)
        return early | late if early and late else set()

    def parse(self, origin: Origin, elsewhere: str | None) -> Parsed:
        order = origin.date_order or (only(self.marks) if self.marks else elsewhere)
        doubtful = self._of_unknown_century()

        def value(cell: str, reading: dict[str, date]) -> Any:
            if cell.casefold() in BLANKS:
                return None
            if order is None and len(set(reading.values())) > 1:
                raise UserError(
                    f"column {self.name!r} has {cell!r}, which could be {reading['dmy']:%d %B} or "
                    f'{reading["mdy"]:%B %d}: set {origin.setting("date_order")} to "dmy" or "mdy"'
                )
            return UNREADABLE if cell in doubtful else reading.get(order or next(iter(reading), ""), UNREADABLE)

        expected = "a date whose century is clear" if doubtful else "a date"
        return spread(list(map(value, self.cells, self.readings, strict=True)), self.places, pa.date32(), expected)


def _days(dates: Any) -> np.ndarray:
    return dates.to_numpy(zero_copy_only=False).astype("datetime64[D]")


def fractional_years(dates: Any) -> Any:
    """2 July 2021 is about 2021.5."""
    days = _days(dates)
    year = days.astype("datetime64[Y]")
    start, end = year.astype("datetime64[D]"), (year + np.timedelta64(1, "Y")).astype("datetime64[D]")
    return pa.array(1970 + year.astype(np.int64) + (days - start) / (end - start), from_pandas=True)


def years_between(starts: Any, ends: Any) -> np.ndarray:
    """A policy that ends on its anniversary, or the day before, runs exactly one year. Likewise for months."""
    start, end, one_day = _days(starts), _days(ends), np.timedelta64(1, "D")
    years = np.where(end < start, -1, (end - start) / one_day / 365.25)
    for last in (end + one_day, end):
        month, last_month = start.astype("datetime64[M]"), last.astype("datetime64[M]")
        years = np.where(start - month == last - last_month, (last_month - month) / np.timedelta64(12, "M"), years)
    return years
