"""One or more files as a single table, from which typed columns are drawn."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError, suggestion
from shap_assets.reading import values
from shap_assets.reading.dates import Dates, looks_dated
from shap_assets.reading.files import Sheet, read_sheet, source_files
from shap_assets.reading.layout import fold
from shap_assets.reading.numbers import Numbers, looks_numeric
from shap_assets.reading.values import Parsed
from shap_assets.settings.data import Origin

Reading = Literal["number", "date", "flag", "label", "id"]
Request = tuple[str, Reading]


class Source:
    def __init__(self, folder: Path, data: Origin, wanted: Sequence[str] = (), timezone: str = "UTC") -> None:
        self.data = data
        self.sheets = [read_sheet(path, data, wanted) for path in source_files(folder, data.path or "")]
        self.files = [
            str(s.path.relative_to(folder)) if s.path.is_relative_to(folder) else s.path.name for s in self.sheets
        ]
        self.rows = np.concatenate([sheet.rows for sheet in self.sheets])
        self.not_policy = np.concatenate([sheet.not_policy for sheet in self.sheets])
        self.file_of = np.repeat(np.arange(len(self.sheets), dtype=np.int32), [len(s.rows) for s in self.sheets])
        if not any(sheet.header for sheet in self.sheets) or (self.not_policy.all() and not self._lacks(wanted)):
            raise UserError(f"{data.path} has no policies in it")

    def _lacks(self, wanted: Sequence[str]) -> bool:
        return bool(wanted) and not any(map(self.has, wanted))

    def has(self, name: str) -> bool:
        return any(fold(name) == fold(column) for sheet in self.sheets for column in sheet.header)

    def require(self, name: str, setting: str) -> None:
        for sheet in self.sheets:
            _place(sheet, name, f", which {setting} names")

    def raw(self, name: str) -> Any:
        """The column's cells, with nulls in the rows that are not policies."""
        parts = [sheet.table.column(_place(sheet, name)) for sheet in self.sheets]
        if pa.types.is_nested(parts[0].type):
            raise UserError(f"column {name!r} holds lists or structures: give each part a column")
        if len({part.type for part in parts}) > 1 or pa.types.is_dictionary(parts[0].type):
            parts = (
                [part.cast(pa.float64(), safe=False) for part in parts]
                if all(map(values.is_number, parts))
                else list(map(values.strings, parts))
            )
        column = pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
        return pc.if_else(self.not_policy, None, column) if self.not_policy.any() else column

    def guess(self, name: str, share: float = 1.0, rows: int = 2000) -> Reading:
        """Say what a column holds, from some rows spread through it. `share` of them must fit."""
        column = self.raw(name)
        if pa.types.is_boolean(column.type):
            return "flag"
        if values.is_number(column):
            return "number"
        filled = column.drop_null()
        cells, places = values.distinct(filled.take(np.arange(0, len(filled), len(filled) // rows + 1)))
        counts = np.bincount(places.drop_null(), minlength=len(cells))
        counts[[cell.casefold() in values.BLANKS for cell in cells]] = 0
        if counts.sum() and not any(re.fullmatch(r"0\d+", cell) for cell in cells):
            if counts[list(map(looks_dated, cells))].sum() >= share * counts.sum():
                return "date"
            if counts[list(map(looks_numeric, cells))].sum() >= share * counts.sum():
                return "number"
        return "label"

    def read(self, requests: Collection[Request], spellings: Collection[str] = ()) -> dict[Request, Parsed]:
        """Parse columns together, so that one that is ambiguous alone can follow the others."""
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            parsers: dict[str, Any] = {"number": Numbers, "date": Dates}
            staged = [request for request in requests if request[1] in parsers]
            ready = dict(zip(staged, pool.map(lambda r: parsers[r[1]](r[0], self.raw(r[0])), staged), strict=True))

            def agreed(reading: Reading, otherwise: set[Any]) -> str | None:
                marks = {m for (_, kind), column in ready.items() if kind == reading for m in column.marks} or otherwise
                return marks.pop() if len(marks) == 1 else None

            decimal, order = agreed("number", {sheet.decimal for sheet in self.sheets}), agreed("date", set())

            def parse(request: Request) -> Parsed:
                name, reading = request
                match reading:
                    case "number":
                        return ready[request].parse(self.data.decimal, decimal)
                    case "date":
                        return ready[request].parse(self.data.date_order, order)
                    case "flag":
                        return values.flags(self.raw(name))
                    case "id":
                        return values.identifiers(self.raw(name), self.data.decimal or decimal)
                return values.labels(self.raw(name), spellings, self.data.decimal or decimal)

            return dict(zip(requests, pool.map(parse, requests), strict=True))


def _place(sheet: Sheet, name: str, named_by: str = "") -> int:
    """Find a column by its exact name, else however it is spaced or capitalised."""
    names = sheet.table.column_names
    found = [at for at, column in enumerate(names) if column == name]
    found = found or [at for at, column in enumerate(names) if fold(column) == fold(name)]
    if len(found) > 1:
        raise UserError(f"{sheet.path.name} has {len(found)} columns that read as {name!r}: rename all but one")
    if not found:
        hint = suggestion(name, sheet.header) or f"; its columns are {', '.join(sheet.header[:30])}"
        raise UserError(f"{sheet.path.name} has no column {name!r}{named_by}{hint}")
    return found[0]
