"""Write a release's database, as schema/ declares it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from shap_assets import sql
from shap_assets.store.opening import stored_columns
from shap_assets.store.schema import FOLDER, TABLES

CATALOG = "__release"


@contextmanager
def writing(file: Path) -> Iterator[sql.Connection]:
    """Open `file` in a format that DuckDB 1.x reads. Afterwards, comment on all that it holds and seal it."""
    with sql.connect(spill=file.with_name("spill")) as db:
        db.execute(f"ATTACH {sql.literal(file)} AS {CATALOG} (STORAGE_VERSION 'v1.0.0'); USE {CATALOG}")
        yield db
        _comment(db)
        db.execute(f"CHECKPOINT; USE memory; DETACH {CATALOG}")
    file.chmod(0o444)


def fill(db: sql.Connection, book: Iterator[pa.Table], contents: dict[str, pa.Table | str], **template: Any) -> None:
    """Make every declared table, and then the views and macros. `contents` has a table's rows, or a view's SQL."""
    for at, rows in enumerate(book):
        db.register("__incoming", rows)
        db.execute(f"{'INSERT INTO __book' if at else 'CREATE TABLE __book AS'} FROM __incoming")
        db.unregister("__incoming")
    db.execute("BEGIN")
    for name, table in TABLES.items():
        if table.columns and not table.view:
            db.execute(f"CREATE TABLE {name} {table.definition}")
            if name in contents:
                insert(db, name, contents[name])
    for file in sorted(FOLDER.glob("*.sql")):
        db.execute(sql.render(f"store/schema/{file.name}", **template))
    for name, query in contents.items():
        if TABLES[name].view:
            db.execute(f"CREATE VIEW {name} AS {query}")
    db.execute("COMMIT")


def insert(db: sql.Connection, name: str, rows: pa.Table) -> None:
    """A declared column that `rows` lacks is NULL, and any other column is left behind."""
    if len(rows):
        db.register(
            "__incoming", rows.select([column for column in rows.column_names if column in TABLES[name].columns])
        )
        db.execute(f"INSERT INTO {name} BY NAME FROM __incoming")


def _comment(db: sql.Connection) -> None:
    statements = ["BEGIN"]
    for name, columns in stored_columns(db, CATALOG).items():
        table = TABLES[name]
        statements.append(f"COMMENT ON {'VIEW' if table.view else 'TABLE'} {name} IS {sql.literal(table.about)}")
        for column in columns if not name.startswith("__") else ():
            statements.append(f"COMMENT ON COLUMN {name}.{sql.ident(column)} IS {sql.literal(table.comment(column))}")
    db.execute(";".join([*statements, "COMMIT"]))
