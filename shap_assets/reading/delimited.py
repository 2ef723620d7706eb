"""Read CSV and its kin, with every cell as text."""

import codecs
import csv
import io
import re
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from shap_assets.errors import UserError
from shap_assets.reading.layout import HEAD_ROWS, find_header
from shap_assets.reading.sheet import Sheet
from shap_assets.settings.data import Origin

SEPARATORS = ",;\t|"
MOST_ZERO_BYTES = 0.25  # some systems pad a few cells with them; UTF-16 read a byte at a time is half zeros


def read_delimited(path: Path, origin: Origin, wanted: Sequence[str]) -> Sheet:
    content = _decoded(path, origin).encode()  # Arrow reads UTF-8
    start = content[: csv.field_size_limit()].decode(errors="ignore")  # the cut may halve a character
    if start.count("\0") > MOST_ZERO_BYTES * len(start):
        raise UserError(
            f"{path.name} is not text in an encoding that Excel saves: if it is text, "
            f'set {origin.setting("encoding")} to its own, such as "utf-16-le"'
        )
    heads = {separator: list(islice(_lines(start, separator), HEAD_ROWS)) for separator in SEPARATORS}
    separator = max(heads, key=lambda candidate: find_header(heads[candidate], wanted)[0])
    top = find_header(heads[separator], wanted)[1]
    table = _regular_table(content, separator, top, heads[separator][top]) if heads[separator] else None
    if table is None:
        table = _ragged_table(path, content.decode(), separator, top)
    return Sheet.laid_out(path.name, table, top, "." if separator == "," else None)


def _excel_encoding(content: bytes) -> str:
    """Name which of the three that Excel saves. A file with even one character of UTF-8 is held to UTF-8."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "cp1252" if content.decode("utf-8", "ignore").isascii() else "utf-8"


def _decoded(path: Path, origin: Origin) -> str:
    content = path.read_bytes()
    encoding = origin.encoding or _excel_encoding(content)
    try:
        return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path.name}, line {line}, has the byte {content[error.start]:#04x}, which is not {encoding} there: "
            f'mend that line, or set {origin.setting("encoding")} to the file\'s own, such as "cp1252" or "cp1250"'
        ) from None


def _lines(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _regular_table(content: bytes, separator: str, top: int, header: list[str]) -> pa.Table | None:
    """Read quickly if each line is one whole row; otherwise return None."""
    if not header or re.search(re.escape(separator.encode()) + b' +"', content[: 2**20]):
        return None
    names = [str(at) for at in range(len(header))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=top + 1, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    n_lines = content.count(b"\n") + (not content.endswith(b"\n"))
    return table.rename_columns(header) if len(table) == n_lines - top - 1 else None


def _ragged_table(path: Path, text: str, separator: str, top: int) -> pa.Table:
    grid: list[list[str]] = []
    try:
        grid.extend(_lines(text, separator, strict=True))
    except csv.Error as error:
        raise UserError(f"{path.name}, row {len(grid) + 1}: {error}. Check the quotation marks there") from None
    for at, row in enumerate(grid[top + 1 :], top + 2):
        if any(cell.strip() for cell in row[len(grid[top]) :]):
            raise UserError(
                f"{path.name}, row {at}, has {len(row)} fields but the header has {len(grid[top])}: "
                f"put quotation marks round any value that holds {separator!r}"
            )
    columns = list(zip_longest(*grid[top:], fillvalue=""))
    arrays = [pa.array([cell or None for cell in cells[1:]], pa.string()) for cells in columns]
    return pa.table(arrays, [cells[0] for cells in columns])
