"""Find the table on a sheet: its header, and the rows in it that are not policies."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

HEAD_ROWS = 50

_WORD = r"(grand |sub-? ?)?(totals?|totaal|totale|sum|summe|gesamt(summe)?)"
_TOTAL = re.compile(rf"\s*({_WORD}\b.*|.*\s{_WORD}\W*)", re.IGNORECASE | re.DOTALL)
_BARE_TOTAL = re.compile(rf"{_WORD}\W*", re.IGNORECASE)
_NUMBER = re.compile(r"[\W\d]*\d([eE][-+]?\d+)?\W*")


def fold(name: str) -> str:
    """Reduce a column name to what stays the same however it is typed."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", plain) or plain.strip()


def _filled(row: Sequence[Any]) -> list[str]:
    return [text for cell in row if cell is not None and (text := str(cell).strip())]


def find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """Return the score and place of the first row with the most wanted names, then the most words."""
    folded, best, place = set(map(fold, wanted)), (0, 0), 0
    for at, row in enumerate(rows[:HEAD_ROWS]):
        words = {fold(cell) for cell in _filled(row) if not _NUMBER.fullmatch(cell)}
        if (score := (len(folded & set(map(fold, _filled(row)))), len(words))) > best:
            best, place = score, at
    return best, place


def _once(table: pa.Table, row: Sequence[Any], word: str) -> bool:
    """Whether no other row has this cell, as it would if it were a category."""
    at = next(at for at, cell in enumerate(row) if _filled([cell]) == [word])
    return pc.sum(pc.equal(table.column(at), row[at])).as_py() == 1


def classify_rows(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Mark the blank rows, and those that are totals, notes, units or a repeated header."""
    n = len(table)
    blank, other = np.zeros(n, bool), np.zeros(n, bool)
    if n == 0:
        return blank, other
    gaps = np.zeros(n, np.int16)
    for column in table.columns:
        if column.null_count not in (0, n):
            gaps += column.is_null().to_numpy()
    usual = [at for at, column in enumerate(table.columns) if column.null_count <= max(n // 4, 1)]
    # Only rows that could be one of these are looked at in Python.
    doubtful = gaps >= max(2, min(np.median(gaps[:10_000]) + 4, table.num_columns // 3))
    doubtful[:1] = doubtful[-5:] = True
    if n < 20_000:
        doubtful[:] = True
    elif pa.types.is_string((first := table.column(0)).type):
        pattern = rf"(?i)tota|sum|gesamt|^\s*$|^{re.escape(table.column_names[0])}$"
        doubtful |= pc.match_substring_regex(first, pattern).fill_null(False).to_numpy()

    places = np.flatnonzero(doubtful)
    header, last = _filled(table.column_names), True
    rows = zip(*(column.take(places).to_pylist() for column in table.columns), strict=True)
    for at, row in reversed(list(zip(places, rows, strict=True))):
        if not (cells := _filled(row)):
            blank[at] = True
            continue
        words = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        sparse = any(not _filled([row[j]]) for j in usual)
        total = len(words) == 1 and bool(
            (sparse and _TOTAL.fullmatch(words[0]))
            or (last and _BARE_TOTAL.fullmatch(words[0]) and _once(table, row, words[0]))
        )
        note = len(cells) == 1 and len(usual) > 2 and bool(words)
        units = at == 0 and n > 1 and not re.search(r"\d", "".join(cells))
        other[at] = total or note or units or cells == header
        last &= note
    return blank, other
