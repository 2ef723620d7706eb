"""What moved sharply between the last release and this one."""

from contextlib import suppress
from pathlib import Path

import duckdb

from shap_assets import sql


def note_changes(db: sql.Connection, previous: Path) -> None:
    with suppress(duckdb.IOException, duckdb.SerializationException):  # a damaged release has nothing to compare with
        db.execute(f"ATTACH {sql.literal(previous)} AS __previous (READ_ONLY)")
        previous_format = sql.scalar(db, "SELECT format_version FROM __previous.release")
        db.execute(sql.render("store/changes.sql", previous_format=previous_format))
