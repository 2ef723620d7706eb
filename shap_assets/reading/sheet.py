"""One file's table, whatever its format."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from shap_assets.errors import UserError, suggestion
from shap_assets.reading.cells import shown
from shap_assets.reading.layout import classify_rows, fold


@dataclass(frozen=True)
class Sheet:
    """A table without its blank rows."""

    name: str  # of the file
    header: list[str]  # every column, read or not
    table: pa.Table
    rows: np.ndarray  # as a spreadsheet numbers them; from 1 in Parquet and databases
    not_policy: np.ndarray
    decimal: str | None = None  # the mark that the format suggests
    from_1904: bool = False  # whether its serial numbers count days from 1904, not 1900
    faults: dict[int, str] = field(default_factory=dict)  # why a column cannot be read, by its place

    @classmethod
    def stored(cls, name: str, header: list[str], table: pa.Table) -> Sheet:
        """A table that a program stored, in which every row is a record."""
        return cls(name, header, table, np.arange(1, len(table) + 1), np.zeros(len(table), bool), ".")

    @classmethod
    def laid_out(cls, name: str, table: pa.Table, top: int, decimal: str | None = None) -> Sheet:
        """A table that a person may have laid out, below a header that has `top` rows above it."""
        blank, not_policy = classify_rows(pa.table(list(map(shown, table.columns)), table.column_names))
        header = [" ".join(name.split()) for name in table.column_names]
        table = table.filter(~blank) if blank.any() else table
        rows = top + 2 + np.flatnonzero(~blank)
        return cls(name, header, table.rename_columns(header), rows, not_policy[~blank], decimal)

    def take(self, places: np.ndarray) -> Sheet:
        return replace(self, table=self.table.take(places), rows=self.rows[places], not_policy=self.not_policy[places])

    def place(self, name: str, named_by: str = "") -> int:
        """Find a column by its exact name, else however it is spaced or capitalised."""
        found = self.table.schema.get_all_field_indices(name)
        found = found or [at for at, column in enumerate(self.table.column_names) if fold(column) == fold(name)]
        if len(found) > 1:
            raise UserError(f"{self.name} has {len(found)} columns that read as {name!r}: rename all but one")
        if not found:
            hint = suggestion(name, self.header) or f"; its columns are {', '.join(self.header[:30])}"
            raise UserError(f"{self.name} has no column {name!r}{named_by}{hint}")
        if found[0] in self.faults:
            raise UserError(f"{self.name}, column {name!r}: {self.faults[found[0]]}")
        return found[0]
