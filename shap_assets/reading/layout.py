"""Find the table on a sheet: its header, and the rows in it that are not policies."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

HEAD_ROWS = 50  # the header is among these
USUAL_GAPS = 0.25  # a column that is empty in no more than this share of rows is one that a record should fill
FEWEST_COLUMNS_FOR_NOTES = 3  # with fewer, a row with one cell is just a record with a gap

# Looking at a row is slow, so a table longer than FEW_ROWS is screened first.
FEW_ROWS = 20_000
FOOT_ROWS = 5  # the last rows, which are always looked at
EXTRA_GAPS = 4  # more than the median row has

_WORD = r"(grand |sub-? ?)?(totals?|totaal|totale|sum|summe|gesamt(summe)?)"
_TOTAL = re.compile(rf"\s*({_WORD}\b.*|.*\s{_WORD}\W*)", re.IGNORECASE | re.DOTALL)
_BARE_TOTAL = re.compile(rf"{_WORD}\W*", re.IGNORECASE)
_NUMBER = re.compile(r"[\W\d]*\d([eE][-+]?\d+)?\W*")


def fold(name: str) -> str:
    """Reduce a column name to what stays the same however it is typed."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", plain) or plain.strip()


def chosen(header: list[str], wanted: Sequence[str]) -> list[str]:
    """The columns that are wanted, however they are typed. Wanting none means all."""
    folded = set(map(fold, wanted))
    return [name for name in header if not wanted or fold(name) in folded]


def _filled(row: Sequence[Any]) -> list[str]:
    texts = (str(cell).strip() for cell in row if cell is not None)
    return [text for text in texts if text]


def find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """Return the score and place of the first row with the most wanted names, then the most words."""
    folded, best, place = set(map(fold, wanted)), (0, 0), 0
    for at, row in enumerate(rows[:HEAD_ROWS]):
        words = {fold(cell) for cell in _filled(row) if not _NUMBER.fullmatch(cell)}
        score = len(folded & set(map(fold, _filled(row)))), len(words)
        if score > best:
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
    usual = [at for at, column in enumerate(table.columns) if column.null_count <= max(int(USUAL_GAPS * n), 1)]
    places = np.arange(n) if n < FEW_ROWS else _suspects(table)
    rows = zip(*(column.take(places).to_pylist() for column in table.columns), strict=True)
    header = _filled(table.column_names)
    only_notes_below = True
    for at, row in reversed(list(zip(places, rows, strict=True))):
        cells = _filled(row)
        if not cells:
            blank[at] = True
            continue
        words = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        # A total has one word among its numbers, and either has gaps or ends the table.
        total = False
        if len(words) == 1:
            with_gaps = _TOTAL.fullmatch(words[0]) and any(not _filled([row[j]]) for j in usual)
            at_the_foot = only_notes_below and _BARE_TOTAL.fullmatch(words[0]) and _once(table, row, words[0])
            total = bool(with_gaps or at_the_foot)
        note = len(cells) == len(words) == 1 and len(usual) >= FEWEST_COLUMNS_FOR_NOTES
        units = at == 0 and n > 1 and not re.search(r"\d", "".join(cells))
        other[at] = total or note or units or cells == header
        only_notes_below &= note
    return blank, other


def _suspects(table: pa.Table) -> np.ndarray:
    """Find the rows of a long table that may not be records: at its ends, with many gaps, or with a telling start."""
    gaps = np.zeros(len(table), np.int16)
    for column in table.columns:
        if column.null_count not in (0, len(table)):
            gaps += column.is_null().to_numpy()
    many = min(np.median(gaps[:FEW_ROWS]) + EXTRA_GAPS, table.num_columns // 3)  # or a third of a narrow table
    suspect = gaps >= max(many, 2)  # one gap is no sign
    suspect[0] = suspect[-FOOT_ROWS:] = True
    if pa.types.is_string(table.column(0).type):
        pattern = rf"(?i)tota|sum|gesamt|^\s*$|^{re.escape(table.column_names[0])}$"
        suspect |= pc.match_substring_regex(table.column(0), pattern).fill_null(False).to_numpy()
    return np.flatnonzero(suspect)
