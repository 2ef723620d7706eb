"""DuckDB connections, quoting, SQL templates, and the SQL that users write."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from shap_assets.errors import UserError

Connection = duckdb.DuckDBPyConnection
type Row = dict[str, Any]
_UNSTEADY = re.compile(
    r"(?i)(get_)?current_(local)?(date|time|timestamp)|localtime(stamp)?|transaction_timestamp"
    r"|today|now|ago|random|(gen_random_)?uuid(v\d)?|getenv"
)


def connect(spill: Path | None = None) -> Connection:
    """Open an in-memory database that downloads nothing, and spills to `spill` past 2 GB."""
    limits = {"temp_directory": str(spill), "memory_limit": "2GB"} if spill else {}
    db = duckdb.connect(config={"autoinstall_known_extensions": False, **limits})
    db.execute("SET enable_progress_bar = false")
    return db


@cache
def _scratch() -> Connection:
    return connect()


def cursor() -> Connection:
    """A connection for queries that create nothing. It opens in a fraction of the time."""
    return _scratch().cursor()


def ident(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool | int):
        return str(value).lower()
    if isinstance(value, float):
        return f"'{float(value)!r}'::DOUBLE"
    return "'" + str(value).replace("'", "''") + "'"


def parquet(*paths: Path) -> str:
    """Name Parquet files as a table. Their paths are neither patterns nor Hive partitions."""
    plain = ("".join(f"[{c}]" if c in "*?[" else c for c in str(path)) for path in paths)
    return f"read_parquet([{', '.join(map(literal, plain))}], hive_partitioning = false, union_by_name = true)"


def save(db: Connection, query: str, path: Path) -> None:
    db.execute(
        f"COPY ({query}) TO {literal(path)} (FORMAT parquet, DICTIONARY_SIZE_LIMIT 2000, WRITE_BLOOM_FILTER false)"
    )


def select(query: str, **tables: Any) -> Any:
    """Run a query over some Arrow tables, and return another."""
    with cursor() as db:
        for name, table in tables.items():
            db.register(name, table)
        return db.sql(query).to_arrow_table()


def records(db: Connection, query: str, *parameters: Any) -> list[Row]:
    result = db.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def scalar(db: Connection, query: str, *parameters: Any) -> Any:
    return db.execute(query, parameters).fetchall()[0][0]


@cache
def _templates() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shap_assets", "."), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"ident": ident, "literal": literal}
    return environment


def render(template: str, **values: Any) -> str:
    """Fill in a .sql file, named by its path in the package."""
    return _templates().get_template(template).render(values).strip()


@contextmanager
def user_sql(setting: str) -> Iterator[None]:
    """Blame the user's SQL for what DuckDB raises."""
    try:
        yield
    except duckdb.IOException, duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        cause = " ".join(str(error).partition("\n\nLINE")[0].split())
        raise UserError(f"{setting} is not valid SQL for this data: {cause}") from None


def enclosed(expression: str) -> str:
    return f"({expression}\n)"  # the line break ends any trailing comment


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)


@cache
def _parsed(expression: str) -> dict[str, Any]:
    with cursor() as db:
        return json.loads(scalar(db, f"SELECT json_serialize_sql({literal(f'SELECT {enclosed(expression)}')})"))


def mentions(expression: str, setting: str) -> list[str]:
    """List the column names in a user's expression, having checked that it is just one expression."""
    tree = _parsed(expression)
    if tree["error"] or len(tree["statements"]) > 1:
        cause = tree.get("error_message", "it must be one expression")
        raise UserError(f"{setting} is not valid SQL: {cause}, in {expression!r}")
    return list(dict.fromkeys(node["column_names"][0] for node in _nodes(tree) if node.get("class") == "COLUMN_REF"))


def looks_outside(expression: str) -> bool:
    """Whether an expression can change while the policies do not: it reads a file, the clock or chance."""
    for node in _nodes(_parsed(expression)):
        if node.get("type") == "TABLE_FUNCTION":
            return True
        if node.get("type") == "BASE_TABLE" and node["table_name"].lower() != "policies":
            return True
        name = node.get("function_name") or node.get("column_names", [""])[-1]
        if _UNSTEADY.fullmatch(name) or (node.get("function_name") == "age" and len(node["arguments"]) == 1):
            return True
    return False
