"""Fill a release's database."""

import tomllib
from importlib.resources import files
from typing import Any

import pyarrow as pa

from shap_assets import sql
from shap_assets.store.history import TABLES, History, stamped


def fill(db: sql.Connection, tables: dict[str, pa.Table], history: History, **template: Any) -> None:
    """Copy in `tables`, then add the policies, views and macros of database.sql, the history and the comments."""
    for name, table in tables.items():
        db.register("__incoming", table)
        db.execute(f"CREATE TABLE {name} AS FROM __incoming")
    db.execute(sql.render("store/database.sql", **template))
    for name in TABLES:
        db.execute(f"CREATE TABLE {name}_history AS {stamped(name)}")
    history.load(db)
    _comment(db)


def _comment(db: sql.Connection) -> None:
    schema = tomllib.loads(files(__package__).joinpath("schema.toml").read_text("utf-8"))
    statements = ["BEGIN"]
    for table, kind in db.execute(
        "SELECT table_name, table_type FROM information_schema.tables WHERE table_catalog = current_database()"
    ).fetchall():
        statements.append(f"COMMENT ON {kind.split()[-1]} {table} IS {sql.literal(schema['tables'][table])}")
        for column in db.sql(f"FROM {table}").columns:
            text = _column_comment(schema, table, column)
            statements.append(f"COMMENT ON COLUMN {table}.{sql.ident(column)} IS {sql.literal(text)}")
    db.execute(";".join([*statements, "COMMIT"]))


def _column_comment(schema: dict[str, dict[str, str]], table: str, column: str) -> str:
    if table.startswith("__"):
        return "Internal"
    if table in ("policies", "shap_values", "peer_group_shap") and column not in ("policy_id", "peer_group"):
        return f"{column}, from the source" if table == "policies" else f"The SHAP value of {column}"
    return (schema["columns"] | schema.get(table.removesuffix("_history"), {}))[column]
