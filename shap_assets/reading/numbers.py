"""Read numbers as people write them: $67,349, (1,200), 1.234,5 or 12%."""

import re
import unicodedata
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError
from shap_assets.reading.values import BLANKS, UNREADABLE, Parsed, distinct, is_number, only, spread, strings
from shap_assets.settings.data import Origin

LARGEST = 1e30  # models work in float32

_CURRENCY = re.compile(r"(?:US|CA?|AU?|NZ|R)?\$|[£€¥₹]|USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|SEK|NOK|DKK|PLN|ZAR|INR|kr\.?")
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}
_PLAIN = re.compile(r"-?\d{1,20}\.(\d\d?|\d{4,})")  # the commonest form that can mean only one thing
_SIGNED = re.compile(
    r"(?P<open>\(?) ?(?P<sign>[-+−–]?) ?(?P<body>[\d.,][\d.,' ’]*?(?:[eE][-+]?\d+)?) ?(?P<percent>%?) ?(?P<end>[-)]?)"
)


def _style(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ’]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return re.compile(rf"(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}
_NORMAL = {".": str.maketrans("", "", ",' ’"), ",": str.maketrans(",", ".", ".' ’")}


class _Reading(NamedTuple):
    by_mark: dict[str, float]  # the value under each decimal mark that fits
    currency: str | None = None


def _value(digits: str, percent: bool) -> float:
    number = float(digits)
    return float(Decimal(repr(number)).scaleb(-2)) if percent else number  # 1.1 / 100 is not quite 0.011


def _read(cell: str) -> _Reading | None:
    """Return None for a missing value."""
    if _PLAIN.fullmatch(cell):
        return _Reading({".": float(cell)})
    cell = unicodedata.normalize("NFKC", cell)
    currency = _CURRENCY.search(cell)
    bare = cell.replace(currency[0], "", 1).strip() if currency else cell
    if currency and bare == "-":  # zero, in Excel's accounting format
        return _Reading({".": 0.0, ",": 0.0})
    if bare.casefold() in BLANKS:
        return None
    parts = _SIGNED.fullmatch(bare)
    if not parts or bool(parts["open"]) != (parts["end"] == ")"):
        return _Reading({})
    sign = -1 if parts["end"] or parts["sign"] not in ("", "+") else 1
    values = {
        mark: sign * _value(parts["body"].translate(_NORMAL[mark]), bool(parts["percent"]))
        for mark, style in _STYLES.items()
        if style.fullmatch(parts["body"])
    }
    return _Reading(
        {mark: value for mark, value in values.items() if abs(value) < LARGEST},
        currency and _SYMBOLS.get(currency[0], currency[0]),
    )


def _marks(readings: list[_Reading | None]) -> set[str]:
    return {mark for reading in readings if reading and len(reading.by_mark) == 1 for mark in reading.by_mark}


class Numbers:
    """A column of numbers, whose decimal mark may have to be learnt from other columns."""

    def __init__(self, name: str, column: Any, stored: Any = None) -> None:
        """`stored` has the cells that were saved as numbers, if the column is text. Only the others are parsed."""
        if stored is not None:
            column = pc.if_else(stored.is_null(), column, None)
        self.name, self.column, self.stored = name, column, stored
        self.plain: Any = None
        self.marks: set[str] = set()  # the decimal marks that some cell proves
        if is_number(column) or pa.types.is_boolean(column.type):
            self.plain = pc.cast(column, pa.float64(), safe=False)
            return
        text = strings(column)
        self.marks = _marks([_read(cell) for cell in distinct(text[:200])[0]])
        try:
            plain = pc.cast(text, pa.float64())
            if self.marks or not pc.any(pc.match_substring(text, ".")).as_py():
                self.plain = plain
        except pa.ArrowInvalid:
            pass
        if self.plain is None:
            self.marks = _marks(self._readings[1])

    @cached_property
    def _readings(self) -> tuple[list[str], list[_Reading | None], Any]:
        cells, places = distinct(self.column)
        return cells, list(map(_read, cells)), places

    def parse(self, origin: Origin, elsewhere: str | None) -> Parsed:
        numbers, unreadable, _ = Parsed(self.plain) if self.plain is not None else self._written(origin, elsewhere)
        if self.stored is not None:
            numbers = pc.coalesce(self.stored, numbers)
        size = pc.abs(numbers)
        if not pc.all(pc.less(size, LARGEST), min_count=0).as_py():  # NaN too, which is just missing
            too_large = pc.greater_equal(size, LARGEST).fill_null(False).to_numpy(zero_copy_only=False)
            if too_large.any():
                unreadable = too_large if unreadable is None else too_large | unreadable
            numbers = pc.if_else(pc.less(size, LARGEST), numbers, None)
        return Parsed(numbers, unreadable, "a number")

    def _written(self, origin: Origin, elsewhere: str | None) -> Parsed:
        """1,234 follows the setting, else the column's other cells, else the rest of the file."""
        cells, readings, places = self._readings
        currencies = {reading.currency for reading in readings if reading and reading.currency}
        if len(currencies) > 1:
            raise UserError(f"column {self.name!r} mixes the currencies {sorted(currencies)}: convert them to one")
        implied = elsewhere or ("." if currencies & {"$", "£"} else None)
        mark = origin.decimal or (only(self.marks) if self.marks else implied)

        def value(cell: str, reading: _Reading | None) -> Any:
            if reading is None:
                return None
            if len(options := set(reading.by_mark.values())) < 2:
                return options.pop() if options else UNREADABLE
            if mark is None:
                raise UserError(
                    f"column {self.name!r} has {cell!r}, "
                    f"which could be {' or '.join(f'{x:g}' for x in sorted(options))}: "
                    f'set {origin.setting("decimal")} to "." or ","'
                )
            return reading.by_mark[mark]

        return spread(list(map(value, cells, readings, strict=True)), places, pa.float64(), "a number")


def looks_numeric(cell: str) -> bool:
    return bool((reading := _read(cell)) and reading.by_mark)
