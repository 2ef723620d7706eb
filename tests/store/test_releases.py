"""Caching, publishing, history and rollback."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from shap_assets.pipeline import checks, modelling

from shap_assets.errors import UserError
from shap_assets.onboarding.demo import generate


def change(book, seed, rows=1200):
    book.save(generate(rows, seed))
    book.publish()
    return book.release


def test_only_what_a_change_touches_is_redone(book):
    assert "Trained" in book.publish()
    first = book.release
    book.save(book.frame)
    book.file.write_text(book.file.read_text() + "\n# a remark")
    assert book.publish() == f"Nothing has changed since release {first}"

    said = book.set(peer_groups={"named": {"bluestem": "carrier = 'Bluestem'"}}).publish()
    assert "Trained" not in said and "Explained" not in said and "importance for 1 peer group " in said
    book.save(book.frame.assign(carrier=book.frame.carrier[::-1].to_numpy()))
    said = book.publish()
    assert "Trained" not in said and "importance for 1 peer group " in said
    book.save(book.frame.assign(units=book.frame.units[::-1].to_numpy()))
    assert "Trained" in book.publish()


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


@pytest.mark.parametrize("check", ["shap_adds_up", "agrees_with_shap", "importance_sums_to_one"])
def test_the_checks_catch_wrong_numbers(book, monkeypatch, check):
    explain = modelling.PricingModel.explain

    def wrong(model, table):
        result = explain(model, table)
        result.shap[:, 0] += 0.01
        result.shap[:, 1] -= 0.01 * (check == "agrees_with_shap")
        return result

    if check == "importance_sums_to_one":
        build = book.build()
        build.group_tables("importance")
        file = build.group_folder("importance") / build.groups["all"].members
        pd.read_parquet(file)[1:].to_parquet(file)
    else:
        monkeypatch.setattr(modelling.PricingModel, "explain", wrong)
    assert not getattr(checks, check)(book.build()).passed
    with pytest.raises(UserError, match=check):
        book.publish()
    assert not book.database.exists()


def test_rollback_holds_and_history_outlives_pruning(book, capsys):
    book.set(storage={"keep_releases": 2, "keep_work": 1})
    first = change(book, 0)
    state = book.folder / ".shap_assets" / "book"
    (note := state / "releases" / first / "notes.txt").write_text("mine")
    releases = [first, change(book, 1), change(book, 2)]
    assert len(list(state.glob("releases/*/*.duckdb"))) == 2 and len(list(state.glob("work/model-*"))) == 1
    assert note.exists()
    assert book.cli("rollback", first) == 1 and "pruned" in capsys.readouterr().err

    assert book.cli("rollback") == 0
    assert "Holding" in book.publish() and book.release == releases[1]
    assert releases[1] in (book.folder / "book-report.html").read_text()
    for table in ("importance_history", "relativities_history"):
        assert (
            list(book.query(f"SELECT DISTINCT release_id, created_at FROM {table} ORDER BY 2").release_id) == releases
        )
    capsys.readouterr()
    book.cli("releases")
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()[2:]] == ["only", "live", "kept"]

    assert book.cli("rollback", "--lift") == 0 and "Published" in book.publish()
    assert book.cli("rollback") == 0 and change(book, 3) not in releases
    assert book.value("SELECT count(*) FROM importance_history WHERE peer_group = 'all'") == 5 * 6


def test_sharp_moves_are_reported(book):
    book.publish()
    book.save(book.frame[:-1])
    book.publish()
    assert book.query("FROM changes").empty
    frame = generate(2000)
    book.save(frame.assign(premium=frame.premium.mask(frame.wind_cover, frame.premium * 4)))
    assert book.cli("refresh") == 0
    assert set(book.query("FROM changes").subject) == {"policies", "quality", "drivers", "relativities"}
    assert "from 1,199 to 2,000" in (book.folder / "book-report.html").read_text()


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
    pd.read_parquet(record).assign(format_version=2).to_parquet(record)
    with pytest.raises(UserError, match=r"history has format 2.*upgrade"):
        book.publish()
    book.database.chmod(0o644)
    with duckdb.connect(book.database.resolve()) as db:
        db.execute("UPDATE release SET format_version = 2")
    assert book.cli("sql", "SELECT 1") == 1 and "format 2" in capsys.readouterr().err


def test_the_published_schema_stands_still(published):
    """Adding to format 1 is free. Any other change needs a new format_version and a migration."""
    columns = published.query("FROM duckdb_columns() WHERE NOT internal AND table_name NOT LIKE '\\_\\_%' ESCAPE '\\'")
    assert columns.comment.notna().all()
    assert (
        published.query(
            "SELECT comment FROM duckdb_tables() UNION SELECT comment FROM duckdb_views() WHERE NOT internal"
        )
        .comment.notna()
        .all()
    )
    schema = [
        f"{name}: " + ", ".join(own.column_name + " " + own.data_type) for name, own in columns.groupby("table_name")
    ]
    assert schema == Path(__file__).with_name("schema_v1.txt").read_text().splitlines()
    assert published.database.stat().st_mode & 0o222 == 0
