"""Run a query on a database server. Its URL, which may hold a password, never leaves this module."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

import pyarrow as pa

from shap_assets.errors import UserError
from shap_assets.reading import cells
from shap_assets.reading.databases import query_sqlite
from shap_assets.settings.data import Origin

CONNECT_SECONDS = 30
_LIBPQ = ("postgresql", "postgresql+psycopg", "postgresql+psycopg2")  # ADBC understands these drivers' URLs
_AS_DIGITS = "::numeric::text"
_SECRET = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect", re.IGNORECASE)


def run_query(folder: Path, origin: Origin, timezone: str) -> pa.Table:
    """Fetch all the rows or none. Nothing is committed."""
    url = _url(origin)
    query = (origin.query or "").strip().rstrip(";") + "\n"  # the line break ends any trailing comment
    try:
        if url.get_backend_name() == "sqlite" and "uri" not in url.query:
            rows = query_sqlite(folder / (url.database or ""), query, timezone)
        elif url.drivername in _LIBPQ and find_spec("adbc_driver_postgresql"):
            rows = _through_adbc(url, query, timezone)
        else:
            rows = _through_sqlalchemy(url, query, timezone)
    except ImportError as error:
        extra = "shap-assets[postgres]" if url.get_backend_name() == "postgresql" else "it"
        cause = f"its driver, {error.name}, is missing: install {extra}"
    except Exception as error:  # each driver has its own kinds
        cause = _without_secrets(str(getattr(error, "orig", error)), url)
    else:
        for name in rows.column_names:
            if len(rows.schema.get_all_field_indices(name)) > 1:
                raise UserError(f"{origin.label} gives several columns named {name!r}: select or rename them")
        return rows
    # Raised out here, so that no traceback holds the driver's own error.
    raise UserError(f"{origin.label} failed on the database in ${origin.url_env}: {cause}")


def _url(origin: Origin) -> Any:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    text = os.environ.get(origin.url_env or "", "").strip()
    if not text:
        raise UserError(f"[{origin.section}] url_env names {origin.url_env}, but that environment variable is not set")
    try:
        url = make_url(re.sub(r"^postgres://", "postgresql://", text))
    except ArgumentError, ValueError:
        url = None
    # A bare @ in a password would leave the rest of it in the host's name, which drivers repeat.
    if url is None or (url.password and text.partition(f"{url.username}:")[2].partition("?")[0].count("@") > 1):
        raise UserError(
            f"${origin.url_env} must hold a SQLAlchemy URL, such as postgresql://user:password@host/database. "
            "In a password, write @ as %40"
        )
    return url


def _without_secrets(message: str, url: Any) -> str:
    secrets = [url.password or ""]
    secrets += [value for key, values in url.normalized_query.items() if _SECRET.search(key) for value in values]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            message = message.replace(spelling, "***")
    return " ".join(message.split())


def _through_adbc(url: Any, query: str, timezone: str) -> pa.Table:
    """PostgreSQL's binary COPY, straight into Arrow."""
    import adbc_driver_postgresql.dbapi

    settings = {"connect_timeout": CONNECT_SECONDS} | url.translate_connect_args(username="user", database="dbname")
    settings |= {key: ",".join(values) for key, values in url.normalized_query.items()}
    escaped = {key: re.sub(r"['\\]", r"\\\g<0>", str(value)) for key, value in settings.items()}
    address = " ".join(f"{key}='{value}'" for key, value in escaped.items())
    with adbc_driver_postgresql.dbapi.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        schema = cursor.adbc_execute_schema(query)
        casts = list(map(_cast_on_server, schema))
        aliases = [f"c{at}" for at in range(len(schema))]
        selected = ", ".join(alias + cast for alias, cast in zip(aliases, casts, strict=True))
        cursor.execute(f"SELECT {selected} FROM ({query}) AS given ({', '.join(aliases)})")
        fetched = cursor.fetch_arrow_table().columns
    columns = [
        cells.from_decimals(column) if cast == _AS_DIGITS else cells.plain(column, timezone)
        for column, cast in zip(fetched, casts, strict=True)
    ]
    return pa.table(columns, schema.names)


def _cast_on_server(field: pa.Field) -> str:
    """The driver would give money in cents, numerics slowly, and types such as uuid as bare bytes."""
    if field.metadata[b"POSTGRESQL:type"] in (b"numeric", b"money"):
        return _AS_DIGITS
    return "::text" if isinstance(field.type, pa.BaseExtensionType) or pa.types.is_interval(field.type) else ""


def _through_sqlalchemy(url: Any, query: str, timezone: str) -> pa.Table:
    from sqlalchemy import NullPool, create_engine

    with create_engine(url, poolclass=NullPool).connect() as connection:
        streaming = connection.execution_options(stream_results=True, no_parameters=True)  # so % and : stay as typed
        result = streaming.exec_driver_sql(query)
        return cells.from_batches(list(result.keys()), result.partitions(cells.FETCHED_AT_ONCE), timezone)
