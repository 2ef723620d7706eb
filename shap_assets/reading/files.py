"""Open CSV, Excel, Parquet and DuckDB sources as raw Arrow tables."""

import csv
import glob
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import python_calamine as calamine
from bs4 import UnicodeDammit

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.reading.layout import HEAD_ROWS, classify_rows, find_header, fold
from shap_assets.settings.data import Origin

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
SEPARATORS = ",;\t|"
ENCODINGS = ["utf-8", "cp1252"]  # tried in turn, unless a byte-order mark or the project file says otherwise


@dataclass(frozen=True)
class Sheet:
    """One file's table, without its blank rows."""

    path: Path
    header: list[str]  # every column, read or not
    table: pa.Table
    rows: np.ndarray  # as a spreadsheet numbers them; from 1 in Parquet and DuckDB
    not_policy: np.ndarray
    decimal: str | None = None  # the mark that the format suggests
    tab: str | None = None


def source_files(folder: Path, pattern: str) -> list[Path]:
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    matches = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    files = sorted(folder / match for match in matches if not Path(match).name.startswith("~$"))
    if not (files := [file for file in files if file.is_file()]):
        raise UserError(f"there is no file at {path}: check the path")
    return files


def read_sheet(path: Path, data: Origin, wanted: Sequence[str]) -> Sheet:
    """Read a file. `wanted` helps to find the header and limits what is read; empty means everything."""
    suffix = path.suffix.lower()
    try:
        if data.table or suffix in (".duckdb", ".ddb", ".db"):
            return _read_duckdb(path, data.table, wanted)
        if suffix in (".parquet", ".pq"):
            with pq.ParquetFile(path) as file:
                header = file.schema_arrow.names
                return _typed(path, header, file.read(_chosen(header, wanted)))
        if suffix in WORKBOOKS:
            return _read_workbook(path, data.sheet, wanted)
        return _read_text(path, data.encoding, wanted)
    except (OSError, pa.ArrowException, duckdb.Error, calamine.CalamineError) as error:
        raise UserError(f"cannot read {path.name}: {error}") from None


def _chosen(header: list[str], wanted: Sequence[str]) -> list[str]:
    folded = set(map(fold, wanted))
    return [name for name in header if not wanted or fold(name) in folded]


def _typed(path: Path, header: list[str], table: pa.Table) -> Sheet:
    return Sheet(path, header, table, np.arange(1, len(table) + 1), np.zeros(len(table), bool), ".")


def _read_duckdb(path: Path, name: str | None, wanted: Sequence[str]) -> Sheet:
    with sql.connect() as db:
        db.execute(f"ATTACH {sql.literal(path)} AS source (READ_ONLY); USE source")
        found = db.execute(
            "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'source'"
        ).fetchall()
        tables = {(t if s == "main" else f"{s}.{t}").lower(): f"{sql.ident(s)}.{sql.ident(t)}" for s, t in found}
        key = name.lower() if name else next(iter(tables)) if len(tables) == 1 else None
        if key not in tables:
            raise UserError(f"set [data] table (--table for init) to one of {sorted(tables)} in {path.name}")
        header = db.sql(f"FROM {tables[key]}").columns
        columns = ", ".join(map(sql.ident, _chosen(header, wanted))) or "*"
        return _typed(path, header, db.sql(f"SELECT {columns} FROM {tables[key]}").to_arrow_table())


def _read_workbook(path: Path, tab: str | None, wanted: Sequence[str]) -> Sheet:
    with calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
        if tab and tab not in book.sheet_names:
            raise UserError(f"{path.name} has no sheet {tab!r}: set [data] sheet to one of {book.sheet_names}")
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        grids = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in ([tab] if tab else visible)
        }
    headers = {name: find_header(grid, wanted) for name, grid in grids.items()}
    scores = {name: score[0] if wanted else score[1] for name, (score, _) in headers.items()}
    best = [name for name in scores if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise UserError(f"{path.name} has policies on the sheets {best}: choose with [data] sheet (--sheet for init)")
    return _from_grid(path, grids[best[0]], headers[best[0]][1], tab=best[0])


def _read_text(path: Path, encoding: str | None, wanted: Sequence[str]) -> Sheet:
    text = (
        UnicodeDammit(path.read_bytes(), [encoding] if encoding else [], user_encodings=ENCODINGS).unicode_markup or ""
    )

    def lines(source: str, separator: str, strict: bool = False) -> Any:
        return csv.reader(io.StringIO(source, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)

    start = text[: csv.field_size_limit()]
    heads = {separator: list(islice(lines(start, separator), HEAD_ROWS)) for separator in SEPARATORS}
    separator = max(heads, key=lambda candidate: find_header(heads[candidate], wanted)[0])
    top = find_header(heads[separator], wanted)[1]
    decimal = "." if separator == "," else None
    if heads[separator] and (table := _regular_table(text, separator, top, heads[separator][top])) is not None:
        return _trimmed(path, table, top, decimal)

    reader, grid = lines(text, separator, strict=True), []
    try:
        grid.extend(reader)
    except csv.Error as error:
        raise UserError(f"{path.name}, row {len(grid) + 1}: {error}. Check the quotation marks there") from None
    for at, row in enumerate(grid[top + 1 :], top + 2):
        if any(cell.strip() for cell in row[len(grid[top]) :]):
            raise UserError(
                f"{path.name}, row {at}, has {len(row)} fields but the header has {len(grid[top])}: "
                f"put quotation marks round any value that holds {separator!r}"
            )
    return _from_grid(path, grid, top, decimal)


def _regular_table(text: str, separator: str, top: int, header: list[str]) -> pa.Table | None:
    """Read quickly if each line is one whole row; otherwise return None."""
    if not header or (" " in text and re.search(re.escape(separator) + ' +"', text[: 2**20])):
        return None
    content = text.encode()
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


def _from_grid(
    path: Path, grid: list[list[Any]], top: int, decimal: str | None = None, tab: str | None = None
) -> Sheet:
    columns = list(zip_longest(*grid[top:], fillvalue=""))
    table = pa.table([_column(cells[1:]) for cells in columns], [cell_text(cells[0]) or "" for cells in columns])
    return _trimmed(path, table, top, decimal, tab)


def _column(cells: Sequence[Any]) -> pa.Array:
    values = [None if cell == "" else cell for cell in cells]
    if {type(value) for value in values} - {type(None)} == {float}:
        return pa.array(values, pa.float64())
    return pa.array(map(cell_text, values), pa.string())


def cell_text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text  # so 1.234 is never 1234


def _trimmed(path: Path, table: pa.Table, top: int, decimal: str | None, tab: str | None = None) -> Sheet:
    blank, not_policy = classify_rows(table)
    header = [" ".join(name.split()) for name in table.column_names]
    table = table.filter(~blank) if blank.any() else table
    return Sheet(
        path, header, table.rename_columns(header), top + 2 + np.flatnonzero(~blank), not_policy[~blank], decimal, tab
    )
