"""One or more files, or a query, as a single table from which typed columns are drawn."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.errors import UserError
from shap_assets.reading import cells, values
from shap_assets.reading.dates import Dates, local_days, looks_dated, serials_from_1900
from shap_assets.reading.files import read_sheet
from shap_assets.reading.layout import fold
from shap_assets.reading.numbers import Numbers, looks_numeric
from shap_assets.reading.paths import source_files
from shap_assets.reading.sheet import Sheet
from shap_assets.reading.snapshot import Snapshot, confirm, take
from shap_assets.reading.values import Parsed
from shap_assets.settings.data import Origin

# A "date" is one of cover, so near the present. A "past date", such as one of birth, may be a lifetime ago.
type Reading = Literal["number", "date", "past date", "flag", "label", "id"]
type Request = tuple[str, Reading]


class Source:
    def __init__(
        self,
        folder: Path,
        origin: Origin,
        wanted: Sequence[str] = (),
        timezone: str = "UTC",
        snapshot: Snapshot | None = None,
    ) -> None:
        """Read the `wanted` columns, or all. With a snapshot, read just what it saw."""
        self.origin, self.timezone = origin, timezone
        if origin.url_env and snapshot is None:
            snapshot = take(folder, origin, timezone)
        if snapshot and snapshot.rows is not None:
            self.files = [origin.label]
            sheets = [Sheet.stored(origin.label, snapshot.rows.column_names, snapshot.rows)]
        else:
            paths = source_files(folder, origin.path or "")
            self.files = [str(path.relative_to(folder)) if path.is_relative_to(folder) else path.name for path in paths]
            try:
                sheets = [read_sheet(path, origin, wanted, timezone) for path in paths]
            finally:  # a half-written file also explains any error in reading it
                if snapshot:
                    confirm(folder, origin, snapshot)
        self._hold(sheets)
        self._folded = {fold(column) for sheet in self.sheets for column in sheet.header}
        has_header = not wanted or any(map(self.has, wanted))  # if not, `require` has the better message
        if not self._folded or (self.not_policy.all() and has_header):
            raise UserError(f"{origin.label} has no {origin.records} in it")

    def _hold(self, sheets: list[Sheet]) -> None:
        self.sheets = sheets
        self.rows = np.concatenate([sheet.rows for sheet in sheets])
        self.not_policy = np.concatenate([sheet.not_policy for sheet in sheets])
        self.file_of = np.repeat(np.arange(len(sheets), dtype=np.int32), [len(sheet.rows) for sheet in sheets])

    def sample(self, places: np.ndarray) -> Source:
        """A source of just the rows at these ascending places, to be read by the same rules."""
        sample, files = copy(self), self.file_of[places]
        in_file = places - np.searchsorted(self.file_of, files)
        sample._hold([sheet.take(in_file[files == at]) for at, sheet in enumerate(self.sheets)])
        return sample

    def has(self, name: str) -> bool:
        return fold(name) in self._folded

    def require(self, name: str, setting: str) -> None:
        for sheet in self.sheets:
            sheet.place(name, f", which {setting} names")

    def raw(self, name: str) -> Any:
        """The column's cells, with nulls in the rows that are not policies."""
        return cells.shown(self._column(name))

    def _column(self, name: str, dated: bool = False) -> Any:
        parts = []
        for sheet in self.sheets:
            part = cells.plain(sheet.table.column(sheet.place(name)), self.timezone)
            if pa.types.is_nested(part.type) and part.type != cells.MIXED:
                raise UserError(f"column {name!r} holds lists or structures: give each part a column")
            parts.append(serials_from_1900(cells.shown(part)) if dated and sheet.from_1904 else part)
        column = cells.concatenated(parts)
        return pc.if_else(self.not_policy, None, column) if self.not_policy.any() else column

    def guess(self, name: str, share: float = 1.0, rows: int = 2000) -> Reading:
        """Say what a column holds, from some rows spread through it. `share` of them must fit."""
        stored = [sheet.table.column(sheet.place(name)) for sheet in self.sheets]
        if all(values.is_number(part) or pa.types.is_decimal(part.type) for part in stored):
            return "number"
        column = self.raw(name)
        if pa.types.is_boolean(column.type):
            return "flag"
        if values.is_number(column):
            return "number"
        filled = column.drop_null()
        found, places = values.distinct(filled.take(np.arange(0, len(filled), len(filled) // rows + 1)))
        counts = np.bincount(places.drop_null(), minlength=len(found))
        counts[[cell.casefold() in values.BLANKS for cell in found]] = 0
        if counts.sum() and not any(re.fullmatch(r"0\d+", cell) for cell in found):
            if counts[list(map(looks_dated, found))].sum() >= share * counts.sum():
                return "date"
            if counts[list(map(looks_numeric, found))].sum() >= share * counts.sum():
                return "number"
        return "label"

    def read(self, requests: Collection[Request], spellings: Collection[str] = ()) -> dict[Request, Parsed]:
        """Parse columns together, so that one that is ambiguous alone can follow the others."""
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            of_numbers = [request for request in requests if request[1] == "number"]
            of_dates = [request for request in requests if request[1] in ("date", "past date")]
            numbers = dict(zip(of_numbers, pool.map(self._numbers, of_numbers), strict=True))
            dates = dict(zip(of_dates, pool.map(self._dates, of_dates), strict=True))
            proven = {mark for column in numbers.values() for mark in column.marks}
            decimal = values.only(proven or {sheet.decimal for sheet in self.sheets})
            order = values.only({mark for column in dates.values() for mark in column.marks})

            def parse(request: Request) -> Parsed:
                name, reading = request
                if request in numbers:
                    return numbers[request].parse(self.origin, decimal)
                if request in dates:
                    return dates[request].parse(self.origin, order)
                column = self._column(name)
                mark = "." if column.type == cells.MIXED else self.origin.decimal or decimal
                if reading == "flag":
                    return values.flags(cells.shown(column))
                if reading == "id":
                    if values.outgrows_a_float(column):
                        raise UserError(
                            f"column {name!r} holds ids that were saved as floating-point numbers, which keep only "
                            f"{cells.EXACT_DIGITS} digits: export it again as text"
                        )
                    return values.identifiers(cells.shown(column), mark)
                return values.labels(cells.shown(column), spellings, mark)

            return dict(zip(requests, pool.map(parse, requests), strict=True))

    def _numbers(self, request: Request) -> Numbers:
        column = self._column(request[0])
        return Numbers(request[0], cells.shown(column), cells.stored_numbers(column))

    def _dates(self, request: Request) -> Dates:
        name, reading = request
        column = local_days(cells.shown(self._column(name, dated=True)), self.timezone)
        return Dates(name, column, past=reading == "past date")
