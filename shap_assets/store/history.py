"""Every published release's summary, importance and relativities, kept for good as Parquet."""

from pathlib import Path
from typing import Any

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.store.files import PARTIAL, atomic

FORMAT_VERSION = 1
TABLES = ("importance", "relativities")


def check_format(found: int, place: Path) -> None:
    if found > FORMAT_VERSION:
        raise UserError(f"{place} has format {found}, and this shap-assets reads up to {FORMAT_VERSION}: upgrade it")


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _files(self, table: str) -> list[Path]:
        return sorted(
            path for path in self.folder.glob(f"*/{table}.parquet") if not path.parent.name.startswith(PARTIAL)
        )

    def releases(self) -> list[dict[str, Any]]:
        """The `release` row of each, oldest first."""
        if not (files := self._files("release")):
            return []
        with sql.connect() as db:
            check_format(sql.scalar(db, f"SELECT max(format_version) FROM {sql.parquet(*files)}"), self.folder)
            return sql.records(db, f"FROM {sql.parquet(*files)} ORDER BY created_at")

    def record(self, release: sql.Connection, release_id: str) -> None:
        """Copy from a release once it has gone live."""
        if not (folder := self.folder / release_id).exists():
            with atomic(folder) as partial:
                partial.mkdir()
                sql.save(release, "FROM release", partial / "release.parquet")
                for table in TABLES:
                    sql.save(release, stamped(table), partial / f"{table}.parquet")

    def load(self, db: sql.Connection) -> None:
        """Add to a database's history tables the releases that they lack."""
        for table in TABLES:
            if files := self._files(table):
                db.execute(
                    f"INSERT INTO {table}_history BY NAME FROM {sql.parquet(*files)} "
                    f"WHERE release_id NOT IN (SELECT release_id FROM {table}_history)"
                )


def stamped(table: str) -> str:
    return f"SELECT r.release_id, r.created_at, t.* FROM release r, {table} t"
