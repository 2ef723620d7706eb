"""Read a workbook's table as Excel shows it."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import python_calamine as calamine

from shap_assets.errors import UserError
from shap_assets.reading import cells
from shap_assets.reading.layout import find_header
from shap_assets.reading.sheet import Sheet
from shap_assets.reading.values import strings
from shap_assets.reading.xlsx import Markup, Place, address, padded
from shap_assets.settings.data import Origin

type Grid = list[list[Any]]
type Merges = list[tuple[Place, Place]]  # each range's first and last cell


def read_workbook(path: Path, origin: Origin, wanted: Sequence[str]) -> Sheet:
    content, tab = path.read_bytes(), origin.sheet
    with calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        if tab and tab not in book.sheet_names:
            raise UserError(
                f"{path.name} has no sheet {tab!r}: set {origin.setting('sheet')} to one of {book.sheet_names}"
            )
        markup = Markup(content)
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        tabs = {name: _load(path, book, markup, name) for name in ([tab] if tab else visible)}

    headers = {name: find_header(grid, wanted) for name, (grid, _) in tabs.items()}
    scores = {name: score[0] if wanted else score[1] for name, (score, _) in headers.items()}
    tab, *rivals = [name for name in scores if scores[name] == max(scores.values())]
    if rivals and scores[tab]:
        raise UserError(
            f"{path.name} has {origin.records} on the sheets {[tab, *rivals]}: choose with {origin.setting('sheet')}"
        )
    (grid, merges), top, formats = tabs[tab], headers[tab][1], markup.zero_formats(tab)
    sheet = Sheet.laid_out(path.name, _table(grid, top, formats), top)

    # A note or a total may be merged across the table too, so only now can a record's merged cells be filled.
    records = set((sheet.rows[~sheet.not_policy] - 1).tolist())
    across = [(first, last) for first, last in merges if first[0] in records and last[1] > first[1]]
    if across:
        _fill(grid, across)
        sheet = replace(sheet, table=_table(grid, top, formats).take(sheet.rows - top - 2).rename_columns(sheet.header))
    faults = {
        column: f"cell {address(row, column)} is a formula with no saved value: open the workbook in Excel and save it"
        for row, column in reversed(markup.unsaved_formulas(tab))
        if row in records
    }
    return replace(sheet, from_1904=markup.from_1904, faults=faults)


def _load(path: Path, book: Any, markup: Markup, tab: str) -> tuple[Grid, Merges]:
    """Return a sheet's cells, with a merged one repeated down its rows."""
    stray = markup.stray_cell(tab)
    if stray:
        raise UserError(f"{path.name} has a cell far from the rest, at {stray} on the sheet {tab!r}: delete it")
    has_merges = path.suffix.lower() != ".ods"
    sheet = book.get_sheet_by_name(tab, load_merged_cells=has_merges)
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    merges = sheet.merged_cell_ranges if has_merges else []
    _fill(grid, [(first, (last[0], first[1])) for first, last in merges])
    return grid, merges


def _fill(grid: Grid, merges: Merges) -> None:
    for (top, left), (bottom, right) in merges:
        for row in grid[top : bottom + 1]:
            for column in range(left, min(right + 1, len(row))):
                row[column] = grid[top][left]


def _value(cell: Any) -> Any:
    """Keep a number, and write anything else as a CSV would have it."""
    if cell is None or type(cell) in (float, int):
        return cell
    return cell.value if isinstance(cell, calamine.CellError) else str(cell) or None


def _table(grid: Grid, top: int, formats: dict[int, dict[int, str]]) -> pa.Table:
    names, columns = [], []
    for at, (name, *values) in enumerate(zip(*grid[top:], strict=True)):
        column = cells.from_python(list(map(_value, values)))
        names.append(strings(cells.from_python([_value(name)]))[0].as_py() or "")
        columns.append(_formatted(column, formats[at], top + 1) if at in formats else column)
    return pa.table(columns, names)


def _formatted(column: Any, formats: dict[int, str], first_row: int) -> Any:
    """Give a code that is stored as 2134 and shown as 02134 both its text and its number."""
    numbers = cells.stored_numbers(column) if column.type == cells.MIXED else column
    if pa.types.is_string(numbers.type):
        return column
    text = strings(cells.shown(column)).to_pylist()
    for at, number in enumerate(numbers.to_pylist()):
        if number is not None and at + first_row in formats and text[at].isdecimal():
            text[at] = padded(text[at], formats[at + first_row])
    return cells.mixed(pa.array(text, pa.string()), numbers.cast(pa.float64()))
