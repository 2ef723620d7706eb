"""The tables that are kept for every release. They are held twice: as Parquet, and in each later database."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from shap_assets import sql
from shap_assets.store.files import PARTIAL, atomic
from shap_assets.store.opening import check_format, stored_columns
from shap_assets.store.schema import STAMP, TABLES, Table

log = logging.getLogger(__name__)
KEPT = [table for table in TABLES.values() if table.history]


def without_passwords(text: str) -> str:
    """SQL that blanks the credentials in any URL of a text."""
    before_host, in_query = '://[^"\\n]*@', "(?i)([?&;](?:password|passwd|pwd|token|secret)=)[^&;\"'\\s]+"
    text = f"regexp_replace({text}, {sql.literal(before_host)}, '://***@', 'g')"
    return f"regexp_replace({text}, {sql.literal(in_query)}, '\\1***', 'g')"


def _stamped(table: Table, catalog: str) -> str:
    """Select a release's own rows of a table as rows of history."""
    added = [name for name in [*STAMP, *table.history_adds] if not name.startswith(f"{table.name}.")]
    owners = dict.fromkeys([table.name, *(name.partition(".")[0] for name in added)])
    return f"(SELECT {', '.join([*added, f'{table.name}.*'])} FROM {', '.join(f'{catalog}.{o}' for o in owners)})"


def _add(db: sql.Connection, table: Table, source: str) -> None:
    """Copy in the releases that a history table lacks, bringing those of format 1 up to date."""
    name = f"{table.name}_history"
    found = db.sql(f"FROM {source}").columns
    values = {column: sql.ident(column) for column in TABLES[name].columns if column in found}
    values["format_version"] = f"coalesce({values.get('format_version', 'NULL')}, 1)"
    if table.name == "relativities":  # format 1's `relativity` stays as it was published
        values["shap_relativity"] = f"coalesce({values.get('shap_relativity', 'NULL')}, relativity)"
    if "project_file" in values:
        values["project_file"] = without_passwords("project_file")
    selected = ", ".join(f"{value} AS {sql.ident(column)}" for column, value in values.items())
    lacking = f"release_id NOT IN (SELECT release_id FROM {name})"
    db.execute(f"INSERT INTO {name} BY NAME SELECT {selected} FROM {source} WHERE {lacking}")


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _files(self, table: str) -> list[Path]:
        found = self.folder.glob(f"*/{table}.parquet")
        return sorted(path for path in found if not path.parent.name.startswith(PARTIAL))

    def releases(self) -> list[dict[str, Any]]:
        """The `release` row of each release whose record can be read."""
        files, rows = self._files("release"), []
        with sql.cursor() as db:
            try:
                rows = sql.records(db, f"FROM {sql.parquet(*files)}") if files else []
            except duckdb.Error:
                for file in files:
                    with suppress(duckdb.Error):
                        rows += sql.records(db, f"FROM {sql.parquet(file)}")
        check_format(max((row["format_version"] for row in rows), default=1), self.folder)
        return rows

    def gather(self, db: sql.Connection, releases: Iterable[Path]) -> None:
        """Fill the history tables of a database that is being written, from all that is intact."""
        catalog = sql.scalar(db, "SELECT current_database()")
        for table in KEPT:
            name = f"{table.name}_history"
            db.execute(f"CREATE OR REPLACE TABLE {name} {TABLES[name].definition}")
            self._from_files(db, table)
            _add(db, table, _stamped(table, catalog))
        for file in releases:
            with suppress(duckdb.Error):  # a damaged release has nothing to give
                db.execute(f"ATTACH {sql.literal(file)} AS __kept (READ_ONLY)")
                stored = stored_columns(db, "__kept")
                for table in KEPT:
                    name = f"{table.name}_history"
                    _add(db, table, f"__kept.{name}" if name in stored else _stamped(table, "__kept"))
            db.execute("DETACH DATABASE IF EXISTS __kept")
        # Format 1 kept the summary of a pruned release in the history folder alone.
        summaries = (
            "(SELECT DISTINCT release_id, created_at, n_policies FROM importance_history WHERE peer_group = 'all')"
        )
        _add(db, TABLES["release"], summaries)

    def _from_files(self, db: sql.Connection, table: Table) -> None:
        files = self._files(table.name)
        try:
            if files:
                _add(db, table, sql.parquet(*files))
        except duckdb.Error:
            for file in files:
                try:
                    sql.select(f"FROM {sql.parquet(file)}")
                except duckdb.Error:
                    aside = file.rename(file.with_suffix(".damaged"))
                    log.warning("%s is damaged: it is now %s, and is restored if a release holds it", file, aside.name)
                else:
                    _add(db, table, sql.parquet(file))

    def record(self, db: sql.Connection) -> None:
        """Write whatever files the folder lacks, from a release that has gone live."""
        for table in KEPT:
            name = f"{table.name}_history"
            recorded = {file.parent.name for file in self._files(table.name)}
            for (release_id,) in db.execute(f"SELECT DISTINCT release_id FROM {name}").fetchall():
                if release_id not in recorded:
                    with atomic(self.folder / Path(release_id).name / f"{table.name}.parquet") as partial:
                        sql.save(db, f"FROM {name} WHERE release_id = {sql.literal(release_id)}", partial)
