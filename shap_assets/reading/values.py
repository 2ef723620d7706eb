"""Turn raw cells into text and flags, and hold what every parser shares."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_LEVEL = "(missing)"
BLANKS = frozenset(["", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "unknown"])
UNREADABLE: Any = object()

_FLAGS = dict.fromkeys(["1", "true", "t", "yes", "y", "ja", "j", "oui", "wahr", "vrai", "waar"], True) | dict.fromkeys(
    ["0", "false", "f", "no", "n", "nein", "nee", "non", "falsch", "faux", "onwaar"], False
)
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")


class Parsed(NamedTuple):
    values: Any  # an Arrow array: null where the cell is missing or unreadable
    unreadable: np.ndarray | None = None
    expected: str = ""  # what an unreadable cell should have been


def only(marks: Collection[str | None]) -> str | None:
    """The mark on which all the evidence agrees, if there is one."""
    return next(iter(marks)) if len(marks) == 1 else None


def is_number(column: Any) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def outgrows_a_float(column: Any) -> bool:
    """Whether a column of floats has numbers so large that their last digits are lost."""
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53


def strings(column: Any) -> Any:
    """Cast to text. A whole number has no decimals and no exponent."""
    if pa.types.is_floating(column.type):
        numbers = pc.cast(column, pa.float64())
        whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**62))
        text = pc.if_else(whole, numbers, 0.0).cast(pa.int64(), safe=False).cast(pa.string())
        if pc.all(whole).as_py():
            return pc.if_else(whole, text, None)
        return pc.if_else(pc.is_nan(numbers), None, pc.if_else(whole, text, column.cast(pa.string())))
    return pc.cast(column, pa.string())


def value_text(value: Any) -> str:
    """Spell one value as the SQL of values.sql does."""
    if value is None:
        return MISSING_LEVEL
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").replace("\u200b", "").split())


def caseless(cell: str) -> str:
    """What stays the same between spellings of one value, full-width ones included."""
    return unicodedata.normalize("NFKC", cell).casefold()


def distinct(column: Any) -> tuple[list[str], Any]:
    """Return the different cells, tidied, and each row's place among them."""
    encoded = pc.dictionary_encode(strings(column))
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return [tidy(cell) for cell in encoded.dictionary.to_pylist()], encoded.indices


def spread(values: list[Any], places: Any, dtype: Any, expected: str) -> Parsed:
    """Give each row the value parsed from its distinct cell."""
    bad = [value is UNREADABLE for value in values]
    parsed = pa.array([None if value is UNREADABLE else value for value in values], dtype).take(places)
    if not any(bad):
        return Parsed(parsed)
    return Parsed(parsed, pa.array(bad).take(places).fill_null(False).to_numpy(zero_copy_only=False), expected)


def _code(cell: str) -> str:
    """Write a whole number that was saved as 12.0 as 12."""
    return whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell


def _ungrouped(cells: list[str], decimal: str | None) -> Callable[[str], str]:
    """Drop thousands marks from codes such as 120,002, if the whole column is written so."""
    mark = "[. ]" if decimal == "," else "[, ]"
    grouped = re.compile(rf"(\d{{1,3}}|[1-9]\d{{0,2}}({mark}\d{{3}})+)?")
    return (lambda cell: re.sub(mark, "", cell)) if all(map(grouped.fullmatch, cells)) else _code


def identifiers(column: Any, decimal: str | None = None) -> Parsed:
    """Read ids: text as typed, in which case matters."""
    text = strings(column)
    if is_number(column) or not pc.any(pc.match_substring_regex(text, r"[^!-+\-/-~]")).as_py():
        return Parsed(pc.if_else(pc.equal(text, ""), None, text))
    cells, places = distinct(text)
    plain = _ungrouped(cells, decimal)
    return spread([plain(cell) or None for cell in cells], places, pa.string(), "")


def labels(column: Any, preferred: Collection[str] = (), decimal: str | None = None) -> Parsed:
    """Read categories. Spellings that differ in case become the preferred one, else the commonest."""
    cells, places = distinct(column)
    cells = list(map(_code if is_number(column) else _ungrouped(cells, decimal), cells))
    counts: Counter[str] = Counter()
    for cell, count in zip(cells, np.bincount(places.drop_null(), minlength=len(cells)).tolist(), strict=True):
        counts[cell] += count
    ranked = sorted(counts, key=lambda cell: (cell not in preferred, -counts[cell], cell), reverse=True)
    spelling: dict[str, str | None] = {caseless(cell): cell for cell in ranked}
    spelling |= {"": None, MISSING_LEVEL: None}
    return spread([spelling[caseless(cell)] for cell in cells], places, pa.string(), "")


def flags(column: Any) -> Parsed:
    if pa.types.is_boolean(column.type):
        return Parsed(column)
    cells, places = distinct(column)
    words = [_code(caseless(cell)) for cell in cells]
    values = [None if word in BLANKS else _FLAGS.get(word, UNREADABLE) for word in words]
    return spread(values, places, pa.bool_(), "yes or no")
