"""A project that the first release made opens, whole, in this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal
from support import TUNED, Book

from shap_assets.onboarding.demo import generate

FORMAT_1 = "37dac38"
REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def old_command(tmp_path):
    archive = subprocess.run(["git", "archive", FORMAT_1, "shap_assets"], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    (code := tmp_path / "old").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)

    def run(book, *words):
        command = [sys.executable, "-m", "shap_assets", *words, "-p", book.file]
        return subprocess.check_output(command, cwd=code, env=os.environ | {"PYTHONPATH": str(code)}, text=True)

    return run


def test_a_project_of_format_1(old_command, tmp_path, capsys):
    book = Book(tmp_path / "book", model=TUNED, data={"period": "year"}, relativities={"refits": 3})
    old = []
    for seed in range(2):
        book.save(generate(1500, seed))
        old_command(book, "refresh")
        old.append(book.release)
    assert book.value("SELECT format_version FROM release") == 1
    history = {name: book.query(f"FROM {name}_history ORDER BY ALL") for name in ("importance", "relativities")}
    price = book.value("SELECT predicted FROM predictions WHERE policy_id = 'P-1042'")
    book.frame[41:42].to_csv(tmp_path / "quotes.csv", index=False)

    def reads_as_published():
        for query in ("FROM relativities", "FROM importance_for(state = 'FL') ORDER BY feature"):
            capsys.readouterr()
            assert book.cli("sql", query) == 0
            assert capsys.readouterr().out == old_command(book, "sql", query)
        for words in (["P-1042"], ["--quotes", tmp_path / "quotes.csv"], ["P-1042", "--peers", "state = 'FL'"]):
            assert book.cli("explain", *words) == 0 and f"{price:.3%}" in capsys.readouterr().out
        assert book.cli("report", "--out", tmp_path / "report.html") == 0
        assert old[1] in (tmp_path / "report.html").read_text()
        for kind in ("xlsx", "csv", "json"):
            assert book.cli("export", kind, "--out", tmp_path / f"exported.{kind}") == 0

    def keeps_its_history():
        for name, rows in history.items():
            kept = f"SELECT {', '.join(rows)} FROM {name}_history WHERE format_version = 1 ORDER BY ALL"
            assert_frame_equal(book.query(kept), rows)
        assert book.value(
            "SELECT bool_and(shap_relativity = relativity) FROM relativities_history WHERE format_version = 1"
        )
        assert set(book.query("FROM tariff_history WHERE base_rate > 0").release_id) == {*old, new}

    reads_as_published()
    assert book.cli("refresh") == 0 and (new := book.release) not in old
    assert "relativities" not in set(book.query("FROM changes").subject)
    keeps_its_history()

    assert book.cli("rollback") == 0 and book.release == old[1]
    assert "Warning" not in capsys.readouterr().out.partition("is live until")[2]
    reads_as_published()
    keeps_its_history()
    assert "Holding" in book.publish()


def test_a_rollback_that_the_first_release_holds_is_still_held(old_command, tmp_path):
    book = Book(tmp_path / "book", generate(400))
    for seed in range(2):
        book.save(generate(400, seed))
        old_command(book, "refresh")
    newer = book.release
    old_command(book, "rollback")
    assert "Holding" in book.publish()
    assert "Published" in book.set(tariff={"current": newer}).publish() and len(book.query("FROM dislocation"))
