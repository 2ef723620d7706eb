"""Read dates in their usual spellings, and measure time with them."""

import re
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from shap_assets.errors import UserError
from shap_assets.reading.values import BLANKS, UNREADABLE, Parsed, distinct, spread, strings

_NUMERIC = re.compile(r"(\d{1,2})[-/. ] ?(\d{1,2})[-/. ] ?(\d{4}|\d\d)([ T,].*)?")
_WRITTEN = re.compile(
    r"\d{4}[-/.]\d\d?([-/.]\d\d?([ T].*)?)?|.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d\d.*", re.IGNORECASE
)
_EXCEL_EPOCH = date(1899, 12, 30)


def _read(cell: str) -> dict[str, date]:
    """Return the date under each order of day and month that fits."""
    try:
        if numeric := _NUMERIC.fullmatch(cell):
            first, second = int(numeric[1]), int(numeric[2])
            year = int(numeric[3]) if len(numeric[3]) == 4 else datetime.strptime(numeric[3], "%y").year
            orders = {"dmy": (second, first), "mdy": (first, second)}
            return {order: date(year, month, day) for order, (month, day) in orders.items() if month <= 12}
        if re.fullmatch(r"[1-7]\d{4}([.,]\d+)?", cell):
            day = _EXCEL_EPOCH + timedelta(int(cell[:5]))
        elif re.fullmatch(r"(19|20)\d{6}", cell) or _WRITTEN.fullmatch(cell):
            day = parser.parse(cell, default=datetime(1, 1, 1), ignoretz=True).date()
        else:
            return {}
    except (ValueError, OverflowError):
        return {}
    return {"dmy": day, "mdy": day} if day.year > 1 else {}


def looks_dated(cell: str) -> bool:
    return not re.fullmatch(r"[\d]+[.,]?\d*", cell) and bool(_read(cell))


class Dates:
    """A column of dates, whose order of day and month may have to be learnt from other columns."""

    def __init__(self, name: str, column: Any) -> None:
        self.name = name
        untimed = pc.replace_substring_regex(strings(column), r"[ T]\d\d?:\d\d.*$", "")
        self.cells, self.places = distinct(untimed)
        self.readings = list(map(_read, self.cells))
        self.marks = {order for reading in self.readings if len(reading) == 1 for order in reading}

    def parse(self, setting: str | None, elsewhere: str | None) -> Parsed:
        order = setting or (elsewhere if not self.marks else next(iter(self.marks)) if len(self.marks) == 1 else None)

        def value(cell: str, reading: dict[str, date]) -> Any:
            if cell.casefold() in BLANKS:
                return None
            if order is None and len(set(reading.values())) > 1:
                raise UserError(
                    f"column {self.name!r} has {cell!r}, which could be {reading['dmy']:%d %B} or "
                    f'{reading["mdy"]:%B %d}: set [data] date_order = "dmy" or "mdy" (--date-order for init)'
                )
            return reading.get(order or next(iter(reading), ""), UNREADABLE)

        return spread(list(map(value, self.cells, self.readings)), self.places, pa.date32(), "a date")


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
