"""Publishing, history and rollback."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from shap_assets.errors import UserError
from shap_assets.onboarding.demo import generate
from shap_assets.store.schema import TABLES


def change(book, seed, rows=1200):
    book.save(generate(rows, seed))
    book.publish()
    return book.release


def test_a_reader_keeps_its_release_while_another_is_published(book):
    book.publish()
    code = """import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=True)
for _ in sys.stdin:
    print(db.sql('SELECT count(*) FROM shap_values').fetchall()[0][0], flush=True)"""
    with subprocess.Popen(
        [sys.executable, "-c", code, book.database], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as reader:

        def read():
            print(file=reader.stdin, flush=True)
            return int(reader.stdout.readline())

        assert read() == 1200
        book.set(storage={"keep_releases": 1})
        change(book, 1, rows=900)
        assert (read(), book.value("SELECT count(*) FROM shap_values")) == (1200, 900)


def test_rollback_holds_and_history_outlives_pruning(book, capsys):
    book.set(storage={"keep_releases": 2, "keep_work": 1})
    first = change(book, 0)
    state = book.folder / ".shap_assets" / "book"
    (note := state / "releases" / first / "notes.txt").write_text("mine")
    releases = [first, change(book, 1), change(book, 2)]
    assert len(list(state.glob("releases/*/*.duckdb"))) == 2 and len(list(state.glob("work/fitted-*"))) == 1
    assert note.exists()
    assert book.cli("rollback", first) == 1 and "pruned" in capsys.readouterr().err

    assert book.cli("rollback") == 0
    assert "Holding" in book.publish() and book.release == releases[1]
    assert releases[1] in (book.folder / "book-report.html").read_text()
    for table in ("importance_history", "relativities_history", "tariff_history", "release_history"):
        assert (
            list(book.query(f"SELECT DISTINCT release_id, created_at FROM {table} ORDER BY 2").release_id) == releases
        )
    capsys.readouterr()
    book.cli("releases")
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()[2:]] == ["only", "live", "kept"]

    assert book.cli("rollback", "--lift") == 0 and "Published" in book.publish()
    assert book.cli("rollback") == 0 and change(book, 3) not in releases
    assert book.value("SELECT count(*) FROM importance_history WHERE peer_group = 'all'") == 5 * 6


@pytest.mark.parametrize("obstacle", ["file", "wal", "link", "twin"])
def test_nothing_of_the_users_is_replaced(book, obstacle):
    theirs = book.folder / {"file": "book.duckdb", "wal": "book.duckdb.wal"}.get(obstacle, "theirs")
    theirs.write_text("theirs")
    if obstacle == "link":
        book.database.symlink_to(theirs)
    if obstacle == "twin":
        book.publish()
        book.file = book.folder / "severity.toml"
    message = {
        "file": "did not put there",
        "wal": r"\.wal was left",
        "link": "another project",
        "twin": "already uses the name",
    }
    with pytest.raises(UserError, match=message[obstacle]):
        book.set().publish()
    assert theirs.read_text() == "theirs"


def test_a_moved_folder_still_works(book):
    book.publish()
    book.folder.rename(moved := book.folder.with_name("moved"))
    book.file, book.database = moved / book.file.name, moved / book.database.name
    assert book.publish() == f"Nothing has changed since release {book.release}"


def test_a_newer_format_is_refused(book, capsys):
    book.publish()
    (record,) = book.folder.glob(".shap_assets/book/history/*/release.parquet")
    pd.read_parquet(record).assign(format_version=99).to_parquet(record)
    with pytest.raises(UserError, match=r"history has format 99.*upgrade"):
        book.publish()
    book.database.chmod(0o644)
    with duckdb.connect(book.database.resolve()) as db:
        db.execute("UPDATE release SET format_version = 99")
    assert book.cli("sql", "SELECT 1") == 1 and "format 99" in capsys.readouterr().err


def test_the_published_schema_keeps_every_column_of_format_1(published):
    """Adding to the schema is free. Any other change needs a new FORMAT_VERSION and a migration."""
    columns = published.query("FROM duckdb_columns() WHERE NOT internal AND table_name NOT LIKE '\\_\\_%' ESCAPE '\\'")
    tables = "SELECT comment FROM duckdb_tables() UNION SELECT comment FROM duckdb_views() WHERE NOT internal"
    assert columns.comment.notna().all() and published.query(tables).comment.notna().all()
    typed = (columns.column_name + " " + columns.data_type).groupby(columns.table_name).agg(list)
    for line in Path(__file__).with_name("schema_v1.txt").read_text().splitlines():
        name, _, listed = line.partition(": ")
        assert typed[name][: listed.count(",") + 1] == listed.split(", ") or name.endswith("_history"), name
        assert set(listed.split(", ")) <= set(typed[name]), name
    for name, table in TABLES.items():  # a view has the columns that are declared for it
        declared = {f"{column} {own.type}" for column, own in table.columns.items()}
        assert name.startswith("__") or declared <= set(typed[name]), name
    assert published.database.stat().st_mode & 0o222 == 0
