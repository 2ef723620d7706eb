"""Pin down what a source holds, so that a refresh can tell whether it changed and reads it only once.

Every refresh and every tick of the sensor comes here, so the readers are imported only when they are needed.
"""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from shap_assets.errors import UserError
from shap_assets.fingerprints import digest, fingerprint
from shap_assets.reading.paths import is_database, source_files, with_logs
from shap_assets.settings.data import Origin


@dataclass(frozen=True)
class Snapshot:
    fingerprint: str
    rows: pa.Table | None = None  # None for files whose bytes settle what they hold


def take(folder: Path, origin: Origin, timezone: str) -> Snapshot:
    """Hash the files, or fetch the rows of a query or a view."""
    if _is_plain(folder, origin):
        return Snapshot(_of_files(folder, origin))
    from shap_assets.reading import cells, databases, queries

    if origin.url_env:
        rows = queries.run_query(folder, origin, timezone)
    else:
        files = source_files(folder, origin.path or "")
        tables = [databases.read_table(file, origin, (), timezone)[1] for file in files]
        rows = cells.stacked(tables, origin.label)
    if not len(rows):
        raise UserError(f"{origin.label} gave no rows")
    return Snapshot(_of_rows(rows), rows)


def stamp(folder: Path, origin: Origin) -> list[tuple[str, int, int]] | None:
    """Each file's path, size and time of change. None if only reading the source tells whether it changed."""
    if not _is_plain(folder, origin):
        return None
    files = with_logs(source_files(folder, origin.path or ""))
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def confirm(folder: Path, origin: Origin, snapshot: Snapshot) -> None:
    """Refuse files that are no longer those of the snapshot."""
    if _of_files(folder, origin) != snapshot.fingerprint:
        raise UserError(f"{origin.path} changed while it was being read: refresh again once it is saved")


def _is_plain(folder: Path, origin: Origin) -> bool:
    if origin.url_env:
        return False
    files = [file for file in source_files(folder, origin.path or "") if is_database(file, origin)]
    if not files:
        return True
    from shap_assets.reading.databases import is_view

    return not any(is_view(file, origin) for file in files)


def _of_files(folder: Path, origin: Origin) -> str:
    return fingerprint([(file.name, digest(file)) for file in with_logs(source_files(folder, origin.path or ""))])


def _of_rows(rows: pa.Table) -> str:
    """Add up the rows' hashes, as a database may send the same rows in any order."""
    from shap_assets import sql

    names = [f"c{at}" for at in range(rows.num_columns)]
    # The inner hash joins the columns' hashes almost linearly. The outer one mixes them, so no swap cancels.
    query = f"SELECT sum(hash(hash({', '.join(names)})))::VARCHAR FROM fetched"
    total = sql.select(query, fetched=rows.rename_columns(names))[0][0].as_py()
    return fingerprint([(field.name, str(field.type)) for field in rows.schema], len(rows), total)
