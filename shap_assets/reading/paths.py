"""Find the files that a path or a pattern names, and tell databases from other files."""

import glob
from pathlib import Path

from shap_assets.errors import UserError
from shap_assets.settings.data import Origin

DATABASES = {".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3"}


def source_files(folder: Path, pattern: str) -> list[Path]:
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    matches = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    found = sorted(folder / match for match in matches if not Path(match).name.startswith("~$"))  # Excel's locks
    files = [file for file in found if file.is_file()]
    if not files:
        raise UserError(f"there is no file at {path}: check the path")
    return files


def is_database(path: Path, origin: Origin) -> bool:
    return bool(origin.table) or path.suffix.lower() in DATABASES


def with_logs(files: list[Path]) -> list[Path]:
    """Add the logs that hold DuckDB's and SQLite's latest writes. Merely reading SQLite can leave an empty one."""
    duckdb_logs = [file.with_name(f"{file.name}.wal") for file in files]
    sqlite_logs = [file.with_name(f"{file.name}-wal") for file in files]
    logs = [log for log in duckdb_logs if log.exists()]
    return files + logs + [log for log in sqlite_logs if log.exists() and log.stat().st_size]
