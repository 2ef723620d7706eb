"""Open one release's file, of this format or an earlier one."""

from pathlib import Path

import duckdb

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.store.schema import FORMAT_VERSION, TABLES

# What a column that format 1 lacks is worked out from. Any other is NULL.
FROM_FORMAT_1 = {
    "format_version": "1",
    "shap_relativity": "relativity",
    "model_id": "(SELECT left(md5(content), 12) FROM model)",
    "loading": "1",
    "passed": "true",
}


class Unreadable(UserError):
    """The file is damaged, or is not a release."""


def check_format(found: int, place: Path) -> None:
    if found > FORMAT_VERSION:
        raise UserError(f"{place} has format {found}, and this shap-assets reads up to {FORMAT_VERSION}: upgrade it")


def open_release(file: Path, as_published: bool = False) -> sql.Connection:
    """Connect read-only. Unless `as_published`, an older release shows every table and column of today's."""
    try:
        db = duckdb.connect(
            file.resolve(), read_only=True
        )  # with no settings, or a notebook's own connection would clash
        found = sql.scalar(db, "SELECT format_version FROM release")
    except duckdb.Error as error:
        raise Unreadable(
            f"{file} is damaged or is not a release: run `shap-assets rollback` for the release before it, "
            f"or `shap-assets refresh` for a new one. DuckDB says: {error}"
        ) from None
    check_format(found, file)
    db.execute("SET enable_progress_bar = false; SET autoinstall_known_extensions = false")
    if found < FORMAT_VERSION and not as_published:
        _fill_gaps(db)
    return db


def stored_columns(db: sql.Connection, catalog: str) -> dict[str, list[str]]:
    query = "SELECT table_name, list(column_name) FROM duckdb_columns() WHERE database_name = ? GROUP BY 1"
    return dict(db.execute(query, [catalog]).fetchall())


def _fill_gaps(db: sql.Connection) -> None:
    """Temporary tables and views hide the stored ones from this connection alone."""
    catalog = sql.scalar(db, "SELECT current_database()")
    stored = stored_columns(db, catalog)
    for name, table in TABLES.items():
        if name not in stored:
            db.execute(f"CREATE TEMP TABLE {name} {table.definition}")
            continue
        added = [
            f"CAST({FROM_FORMAT_1.get(column, 'NULL')} AS {declared.type}) AS {sql.ident(column)}"
            for column, declared in table.columns.items()
            if column not in stored[name]
        ]
        if added and not name.startswith("__"):  # the release's own macros read those
            db.execute(f"CREATE TEMP VIEW {name} AS SELECT *, {', '.join(added)} FROM {sql.ident(catalog)}.main.{name}")
