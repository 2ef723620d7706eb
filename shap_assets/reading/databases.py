"""Read a table or view of a DuckDB or SQLite file, without ever writing to it."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.reading import cells
from shap_assets.reading.layout import chosen
from shap_assets.settings.data import Origin

SQLITE_MARK = b"SQLite format 3\0"
_NOT_IN_ARROW = {"UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE"}  # DuckDB would hand these over mangled


def is_view(path: Path, origin: Origin) -> bool:
    with _opened(path) as db:
        return _find(db, path, origin)[1]


def read_table(path: Path, origin: Origin, wanted: Sequence[str], timezone: str) -> tuple[list[str], pa.Table]:
    """Return the names of all its columns, and the wanted ones."""
    with _opened(path) as db:
        table, _ = _find(db, path, origin)
        kinds = {column[0]: str(column[1]) for column in db.execute(f"SELECT * FROM {table} LIMIT 0").description}
        names = chosen(list(kinds), wanted) or list(kinds)
        columns = [sql.ident(name) + ("::VARCHAR" if kinds[name] in _NOT_IN_ARROW else "") for name in names]
        query = f"SELECT {', '.join(columns)} FROM {table}"
        if isinstance(db, sqlite3.Connection):
            return list(kinds), _fetch(db, query, timezone).rename_columns(names)
        db.execute(f"SET TimeZone = {sql.literal(timezone)}")
        fetched = db.sql(query).to_arrow_table()
        return list(kinds), pa.table([cells.plain(column, timezone) for column in fetched.columns], names)


def query_sqlite(path: Path, query: str, timezone: str) -> pa.Table:
    with closing(_sqlite(path)) as db:
        return _fetch(db, query, timezone)


def _sqlite(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _fetch(db: sqlite3.Connection, query: str, timezone: str) -> pa.Table:
    cursor = db.execute(query)
    names = [column[0] for column in cursor.description or ()]
    return cells.from_batches(names, iter(lambda: cursor.fetchmany(cells.FETCHED_AT_ONCE), []), timezone)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        is_sqlite = file.read(len(SQLITE_MARK)) == SQLITE_MARK
    try:
        with closing(_sqlite(path)) if is_sqlite else sql.connect() as db:
            if not is_sqlite:
                db.execute(f"ATTACH {sql.literal(path)} AS source (READ_ONLY, TYPE duckdb); USE source")
                db.execute(f"SET file_search_path = {sql.literal(path.parent)}")  # for a view of a file beside it
            yield db
    except (duckdb.Error, sqlite3.Error) as error:
        raise UserError(f"cannot read {path.name}: {error}") from None


def _find(db: Any, path: Path, origin: Origin) -> tuple[str, bool]:
    """Return the table's name for SQL, and whether it is a view."""
    if isinstance(db, sqlite3.Connection):
        query = (
            "SELECT 'main', name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        )
    else:
        query = (
            "SELECT table_schema, table_name, table_type FROM information_schema.tables WHERE table_catalog = 'source'"
        )
    tables = {
        (name if schema == "main" else f"{schema}.{name}").lower(): (
            f"{sql.ident(schema)}.{sql.ident(name)}",
            kind.lower() == "view",
        )
        for schema, name, kind in db.execute(query).fetchall()
    }
    key = origin.table.lower() if origin.table else next(iter(tables)) if len(tables) == 1 else None
    if key not in tables:
        raise UserError(f"set {origin.setting('table')} to one of {sorted(tables)} in {path.name}")
    return tables[key]
