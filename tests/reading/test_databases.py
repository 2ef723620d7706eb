"""Database sources, against a real PostgreSQL server, and the snapshots that say whether a source changed."""

import os
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing

import duckdb
import pytest
from pandas.testing import assert_frame_equal
from postgres_server import PASSWORD, installed, running
from support import Book

from shap_assets.errors import UserError
from shap_assets.fingerprints import digest, fingerprint
from shap_assets.onboarding.demo import generate
from shap_assets.portfolio.cleaning import clean
from shap_assets.reading import cells, queries
from shap_assets.reading.snapshot import stamp, take
from shap_assets.reading.source import Source
from shap_assets.settings.data import Data
from shap_assets.settings.loading import load_project

FRAME = generate(300)
QUERY = {"path": None, "url_env": "POLICIES_URL", "query": "SELECT * FROM policies; "}


@pytest.fixture(scope="module")
def server():
    if not installed():
        pytest.skip("needs PostgreSQL and the postgres extra")
    from sqlalchemy import NullPool, Numeric, create_engine

    with running() as url:
        engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        FRAME.to_sql("policies", engine, index=False, dtype={"premium": Numeric(12, 2), "exposure": Numeric(30, 20)})
        with engine.connect() as connection:
            connection.exec_driver_sql("CREATE DOMAIN price AS numeric(9, 3); CREATE TYPE band AS ENUM ('high')")
            yield url, connection.exec_driver_sql


@pytest.fixture(params=["adbc", "sqlalchemy"])
def execute(request, server, monkeypatch):
    """Point POLICIES_URL at the server through each way in, and return a function that runs SQL there."""
    monkeypatch.setenv("POLICIES_URL", server[0])
    if request.param == "sqlalchemy":
        monkeypatch.setattr(queries, "_LIBPQ", ())
        monkeypatch.setattr(cells, "FETCHED_AT_ONCE", 70)
    return server[1]


def fetched(query, folder=None, timezone="UTC"):
    return take(folder, Data(url_env="POLICIES_URL", query=query), timezone)


def policies(book, **data):
    return clean(load_project(book.set(data=data).file).column_plan).rows


def test_a_query_gives_the_policies_that_parquet_does(execute, tmp_path):
    book = Book(tmp_path, FRAME, data={"keep": ["exposure", "year", "sprinklers"], "decimal": ","})
    FRAME.to_parquet(tmp_path / "policies.parquet")
    assert policies(book, path="policies.parquet").equals(policies(book, **QUERY))


def test_a_refresh_follows_the_table(server, tmp_path, monkeypatch):
    url, execute = server
    monkeypatch.setenv("POLICIES_URL", url)
    execute("CREATE TABLE live AS SELECT * FROM policies")
    book, on_file = (
        Book(tmp_path / "a", FRAME, data=QUERY | {"query": "SELECT * FROM live"}),
        Book(tmp_path / "b", FRAME),
    )
    FRAME.to_parquet(on_file.folder / "policies.parquet")
    said = book.publish()
    on_file.set(data={"path": "policies.parquet"}).publish()
    for table in ("policies", "predictions", "shap_values", "importance", "relativities", "tariff"):
        assert_frame_equal(book.query(f"FROM {table}"), on_file.query(f"FROM {table}"))

    first = book.release
    execute("UPDATE live SET units = units WHERE state = 'FL'")  # moves those rows to the end
    assert "Nothing has changed" in book.publish() and book.release == first
    execute("UPDATE live SET premium = premium + 0.01 WHERE policy_no = 'P-1007'")
    said += book.publish()
    second = book.release
    execute("DELETE FROM live")
    with pytest.raises(UserError, match="gave no rows"):
        book.publish()
    assert first != second == book.release and "hunter2" not in said
    assert not any(b"hunter2" in file.read_bytes() for file in book.folder.rglob("*") if file.is_file())


def test_the_fingerprint_follows_the_content_not_the_order(execute):
    first = fetched("SELECT * FROM policies").fingerprint
    assert fetched("SELECT * FROM policies WHERE state LIKE '%' ORDER BY premium -- :any").fingerprint == first
    rows = [
        "(1, 'a'), (2, 'b')",
        "(1, 'b'), (2, 'a')",
        "(1, 'a'), (2, NULL)",
        "(1, 'a'), (2, '')",
        "(1, 'a'), (1, 'a')",
    ]
    assert len({fetched(f"VALUES {some}").fingerprint for some in [*rows, "(2, 'b'), (2, 'b')"]}) == 6


def test_the_order_of_a_query_is_kept(execute):
    rows = fetched("WITH own AS (SELECT * FROM policies) SELECT premium FROM own ORDER BY premium DESC").rows
    assert rows["premium"].to_pylist() == sorted(FRAME.premium, reverse=True)


def test_the_servers_types(execute):
    columns = {
        "202400000000000101.00::numeric": ("id", "202400000000000101"),
        "1e30::numeric + 1": ("id", str(10**30 + 1)),
        "0.03::numeric(9, 4)": ("number", 0.03),
        "1234.5::money": ("number", 1234.5),
        "1.234::price": ("number", 1.234),
        "'high'::band": ("label", "high"),
        "0.03::real": ("number", 0.03),
        "'80000000-0000-0000-0000-00000000000a'::uuid": ("id", "80000000-0000-0000-0000-00000000000a"),
        r"'\xff01'::bytea": ("id", "ff01"),
        "'FL'::char(5)": ("label", "FL"),
        "'2023-12-31 23:30Z'::timestamptz": ("date", "2024-01-01"),
        "NULL::numeric": ("number", None),
    }
    query = ", ".join(f"{text} AS c{at}" for at, text in enumerate(columns)) + ", '1 day'::interval AS i, ARRAY[1] AS a"
    source = Source(None, Data(url_env="POLICIES_URL", query=f"SELECT {query}", decimal=","), timezone="Europe/Berlin")
    parsed = source.read([(f"c{at}", reading) for at, (reading, _) in enumerate(columns.values())])
    assert [str(column.values[0].as_py()) for column in parsed.values()] == [str(x) for _, x in columns.values()]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM policies WHERE false", "gave no rows"),
        ("SELECT * FROM polices", '"polices" does not exist'),
        ("SELECT 1 AS a, 2 AS a", "several columns named 'a'"),
        ("DELETE FROM policies RETURNING *", "failed"),
        (
            "SELECT n, n = 9000 AND pg_terminate_backend(pg_backend_pid()) FROM generate_series(1, 20000) n",
            "failed.*(terminat|closed)",
        ),
    ],
    ids=["empty", "misspelt", "twins", "writing", "dropped"],
)
def test_a_bad_answer_is_refused(execute, query, message):
    with pytest.raises(UserError, match=message):
        fetched(query)
    assert execute("SELECT count(*) FROM policies").scalar() == len(FRAME)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda url: url.replace("hunter2", "hunter22"),
        lambda url: url.replace("%40", "@"),
        lambda url: url.replace("postgresql", "postgress"),
        lambda url: url.replace("://", ":"),
        lambda url: url + "?no_such_option=1&sslpassword=hunter2",
    ],
    ids=["wrong password", "bare @", "unknown kind", "not a URL", "unknown option"],
)
def test_no_password_reaches_a_traceback(execute, monkeypatch, mistake):
    assert PASSWORD.endswith("hunter2")
    monkeypatch.setenv("POLICIES_URL", mistake(os.environ["POLICIES_URL"]))
    with pytest.raises(UserError, match="POLICIES_URL") as caught:
        fetched("SELECT 1")
    assert caught.value.__context__ is None and "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_password_that_the_server_repeats_is_masked(execute):
    with pytest.raises(UserError, match=r'"\*\*\*"'):
        fetched("SELECT '{}'::int".format(PASSWORD.replace("'", "''")))


@pytest.mark.parametrize("key", ["path", "url_env"])
def test_a_url_in_the_project_file_is_refused_unseen(tmp_path, key):
    book = Book(tmp_path, FRAME, data=QUERY | {key: "postgresql://me:hunter2@localhost/db"})
    with pytest.raises(UserError, match="takes no URL") as caught:
        load_project(book.file)
    assert "hunter2" not in str(caught.value)


def test_a_snapshot_is_cleaned_without_the_server(execute, tmp_path, monkeypatch):
    plan = load_project(Book(tmp_path, FRAME, data=QUERY).file).column_plan
    snapshot = take(tmp_path, plan.data, "UTC")
    monkeypatch.delenv("POLICIES_URL")
    assert stamp(tmp_path, plan.data) is None and len(clean(plan, snapshot).rows) == len(FRAME)
    with pytest.raises(UserError, match="POLICIES_URL, but that environment variable is not set"):
        clean(plan)


def test_sqlite(tmp_path, monkeypatch):
    book = Book(tmp_path, FRAME)
    expected = policies(book)
    with closing(sqlite3.connect(tmp_path / "book.db")) as db:
        db.execute("PRAGMA journal_mode = WAL")
        FRAME.to_sql("policies", db, index=False)
        db.execute("UPDATE policies SET year_built = 'n/a' WHERE year_built IS NULL")  # any cell may hold any type
        db.commit()
    plan = load_project(book.set(data={"path": "book.db"}).file).column_plan
    assert clean(plan, take(tmp_path, plan.data, "UTC")).rows.equals(expected)
    monkeypatch.setenv("POLICIES_URL", "sqlite:///book.db")
    assert policies(book, **QUERY).equals(expected)

    before = take(tmp_path, plan.data, "UTC")
    with closing(sqlite3.connect(tmp_path / "book.db")) as db:
        db.executescript("UPDATE policies SET premium = 2 * premium")  # still in the log
        assert take(tmp_path, plan.data, "UTC") != before


def test_a_view_follows_the_file_behind_it(tmp_path):
    FRAME.to_parquet(tmp_path / "behind.parquet")
    with duckdb.connect(tmp_path / "book.duckdb") as db:
        db.execute(
            f"SET file_search_path = '{tmp_path}'; CREATE VIEW v AS FROM 'behind.parquet'; CREATE TABLE t AS FROM v"
        )
    view, table = (Data(path="book.duckdb", table=name) for name in "vt")
    assert stamp(tmp_path, view) is None and stamp(tmp_path, table) and take(tmp_path, table, "UTC").rows is None
    before = take(tmp_path, view, "UTC")
    FRAME[1:].to_parquet(tmp_path / "behind.parquet")
    after = take(tmp_path, view, "UTC")
    assert before.fingerprint != after.fingerprint and (len(before.rows), len(after.rows)) == (300, 299)


def test_a_file_that_changes_after_its_snapshot_is_refused(tmp_path):
    book = Book(tmp_path, FRAME)
    plan = load_project(book.file).column_plan
    snapshot = take(tmp_path, plan.data, "UTC")
    assert snapshot.fingerprint == fingerprint([("policies.csv", digest(tmp_path / "policies.csv"))])
    book.save(FRAME[1:])
    with pytest.raises(UserError, match="changed while it was being read"):
        clean(plan, snapshot)


def test_snapshots_are_light_to_import():
    heavy = "{'duckdb', 'pandas', 'sqlalchemy', 'python_calamine', 'pyarrow.compute'}"
    subprocess.run(
        [sys.executable, "-c", f"import sys, shap_assets.reading.snapshot; assert not {heavy} & set(sys.modules)"],
        check=True,
    )
