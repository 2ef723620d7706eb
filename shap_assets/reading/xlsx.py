"""What an .xlsx file says about its cells that calamine does not pass on.

A sheet's XML is searched rather than parsed, since parsing it in Python would take several times as long as reading it.
"""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

type Place = tuple[int, int]  # row and column, from 0

# calamine holds the whole rectangle round a sheet's cells, at 32 bytes a cell.
LARGEST_EMPTY_AREA = 25_000_000

_CELL = rb'<(?:\w+:)?c (?=[^>]*\br="([A-Z]+)(\d+)")'
_FILLED_CELL = re.compile(_CELL + rb"[^>]*(?<!/)>(?!</)")
_FORMULA = re.compile(_CELL + rb"([^>]*)>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?")
_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FORMAT_PART = re.compile(r'0|"[^"]*"|\\.|[-/ ()]')


def _place(letters: bytes, digits: bytes) -> Place:
    column = 0
    for letter in letters:
        column = 26 * column + letter - ord("A") + 1
    return int(digits) - 1, column - 1


def address(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        column, letter = column // 26 - 1, column % 26
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row + 1}"


def padded(digits: str, code: str) -> str:
    """Show a whole number under a format of zeros and fixed text, such as 00000 or 000\\-0000."""
    parts = _FORMAT_PART.findall(code)
    digits = digits.zfill(parts.count("0"))
    overflow = len(digits) - parts.count("0") + 1  # the first zero shows any further digits
    places = iter([digits[:overflow], *digits[overflow:]])
    return "".join(next(places) if part == "0" else part.strip('"').removeprefix("\\") for part in parts)


class Markup:
    """The XML of a workbook. One in another format has none, so nothing is found in it."""

    def __init__(self, content: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        book = self._tree("xl/workbook.xml")
        targets = {link.get("Id"): link.get("Target", "") for link in self._tree("xl/_rels/workbook.xml.rels")}
        self.parts = {
            sheet.get("name"): posixpath.join("xl", targets.get(value, "")).lstrip("/")
            for sheet in book.iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        self.from_1904 = any(e.get("date1904") in ("1", "true") for e in book.iterfind("{*}workbookPr"))
        self.never_calculated = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))

    def _read(self, part: str | None, size: int = -1) -> bytes:
        if self.archive is None or part is None or part not in self.archive.namelist():
            return b""
        with self.archive.open(part) as file:
            return file.read(size)

    def _tree(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._read(part) or b"<nothing/>")

    def stray_cell(self, tab: str) -> str | None:
        """Name a cell so far out that the empty area before it would not fit in memory."""
        stated = _DIMENSION.search(self._read(self.parts.get(tab), 4096))
        if stated and _area(_place(*stated.groups())) <= LARGEST_EMPTY_AREA:
            return None
        lowest, widest, filled = (0, 0), (0, 0), 0
        for cell in _FILLED_CELL.finditer(self._read(self.parts.get(tab))):
            place = _place(*cell.groups())
            lowest, widest, filled = max(lowest, place), place if place[1] > widest[1] else widest, filled + 1
        if _area((lowest[0], widest[1])) - filled <= max(LARGEST_EMPTY_AREA, filled):
            return None
        return address(*(lowest if lowest[0] > filled else widest))

    def unsaved_formulas(self, tab: str) -> list[Place]:
        """Find the formulas that a program wrote and no spreadsheet has worked out."""
        xml = self._read(self.parts.get(tab))
        formulas = _FORMULA.findall(xml) if b"</f>" in xml or b":f>" in xml else []
        if self.never_calculated and all(value in (b"", b"0") for *_, value in formulas):  # some programs save 0
            return [_place(letters, digits) for letters, digits, _, _ in formulas]
        return [_place(*cell) for *cell, attributes, value in formulas if not value and b't="str"' not in attributes]

    def zero_formats(self, tab: str) -> dict[int, dict[int, str]]:
        """Find the formats that pad a number with zeros, by column and row."""
        styles = self._tree("xl/styles.xml")
        codes = {e.get("numFmtId"): e.get("formatCode", "") for e in styles.iterfind("{*}numFmts/{*}numFmt")}
        padding = {}
        for at, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            code = codes.get(style.get("numFmtId"), "")
            if not _FORMAT_PART.sub("", code) and _FORMAT_PART.findall(code).count("0") > 1:
                padding[b"%d" % at] = code
        found: dict[int, dict[int, str]] = defaultdict(dict)
        if padding:
            styled = _CELL + rb'[^>]*\bs="(%s)"' % b"|".join(padding)
            for letters, digits, style_id in re.findall(styled, self._read(self.parts.get(tab))):
                row, column = _place(letters, digits)
                found[column][row] = padding[style_id]
        return found


def _area(corner: Place) -> int:
    return (corner[0] + 1) * (corner[1] + 1)
