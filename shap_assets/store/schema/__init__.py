"""Every published table and view, declared once in the TOML files here. docs/development.md gives the form."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from shap_assets import sql

FOLDER = Path(__file__).parent
FORMAT_VERSION = 2
STAMP = ("release.release_id", "release.created_at", "release.format_version")  # on every row of history


class Column(NamedTuple):
    type: str
    about: str


@dataclass(frozen=True)
class Table:
    name: str
    about: str
    columns: dict[str, Column]
    view: bool = False
    history: bool = False  # whether every release's rows are kept for good
    history_adds: tuple[str, ...] = ()  # columns of one-row tables to keep with them, as table.column
    other_columns: str | None = None  # the comment on each column that a project adds, with {} for its name

    @property
    def definition(self) -> str:
        return "(" + ", ".join(f"{sql.ident(name)} {column.type}" for name, column in self.columns.items()) + ")"

    def comment(self, column: str) -> str:
        if column in self.columns:
            return self.columns[column].about
        return (self.other_columns or "Internal").replace("{}", column)


def _table(name: str, declared: dict[str, Any]) -> Table:
    own = dict(declared[name])
    listed = declared[own.pop("columns_of")]["columns"] if "columns_of" in own else own.pop("columns", {})
    left_out = own.pop("without", [])
    columns = {
        column: Column(*(declared["shared"][column] if text == "shared" else text).split(": ", 1))
        for column, text in listed.items()
        if column not in left_out
    }
    return Table(name, columns=columns, **own)


def _history_of(table: Table, tables: dict[str, Table]) -> Table:
    added = [name.split(".") for name in [*STAMP, *table.history_adds]]
    columns = {column: tables[owner].columns[column] for owner, column in added} | table.columns
    return Table(f"{table.name}_history", f"{table.name}, for every release", columns)


def _load() -> dict[str, Table]:
    declared: dict[str, Any] = {}
    for file in sorted(FOLDER.glob("*.toml")):
        declared |= tomllib.loads(file.read_text("utf-8"))
    tables = {name: _table(name, declared) for name in declared if name != "shared"}
    histories = [_history_of(table, tables) for table in tables.values() if table.history]
    return tables | {table.name: table for table in histories}


def published_name(field: str) -> str:
    """The table that a result's field fills. An internal one has two underscores before the field's name."""
    return f"__{field}" if f"__{field}" in TABLES else field


TABLES = _load()
