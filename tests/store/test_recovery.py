"""Whatever is lost, damaged, copied or moved, all that is intact is still used."""

import os
import shutil

import duckdb
import pytest
from support import Book

from shap_assets.errors import UserError
from shap_assets.onboarding.demo import generate
from shap_assets.present.delivery import write_report
from shap_assets.present.tracking import _beside
from shap_assets.settings.loading import load_project
from shap_assets.settings.location import locate
from shap_assets.store.releases import Releases

HISTORIES = ["release_history", "importance_history", "relativities_history", "tariff_history"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    book = Book(tmp_path_factory.mktemp("original") / "book", generate(400), storage={"keep_releases": 2})
    book.ids = []
    for seed in range(3):
        book.save(generate(400, seed))
        book.publish()
        book.ids.append(book.release)
    write_report(locate(book.file))
    return book


def copy(original, folder, links=True):
    shutil.copytree(original.folder, folder, symlinks=links)
    book = Book(folder, original.frame, **original.settings)
    book.ids, book.state = original.ids, folder / ".shap_assets" / "book"
    return book


@pytest.fixture
def book(original, tmp_path):
    return copy(original, tmp_path / "book")


def publishes_with_all_history(book):
    book.save(generate(400, seed=9))
    assert "Published" in book.publish()
    for table in HISTORIES:
        assert set(book.query(f"FROM {table}").release_id) == {*book.ids, book.release}, table
    assert len(list(book.state.glob("history/*/*.parquet"))) == 4 * len(HISTORIES)
    write_report(locate(book.file))


def damage(file, size=5000):
    file.chmod(0o644)
    os.truncate(file, size)


def test_a_lost_history_folder(book):
    shutil.rmtree(book.state / "history")
    publishes_with_all_history(book)
    assert Releases(locate(book.file)).rollback(None, None) == book.ids[-1]


@pytest.mark.parametrize("table", ["release", "importance"])
def test_a_damaged_history_file(book, table):
    damage(book.state / "history" / book.ids[0] / f"{table}.parquet", 100)
    assert book.cli("releases") == 0
    publishes_with_all_history(book)


def test_a_damaged_live_release(book, capsys):
    damage(book.database.resolve())
    assert book.cli("sql", "SELECT 1") == 1
    assert "book.duckdb is damaged" in capsys.readouterr().err
    assert Releases(locate(book.file)).rollback(None, None) == book.ids[1] == book.release
    publishes_with_all_history(book)


def test_a_refresh_replaces_a_damaged_live_release_though_nothing_has_changed(book):
    damage(book.database.resolve())
    assert "Published" in book.publish() and book.value("SELECT count(*) FROM policies") == 400


def test_damaged_work_is_redone(book):
    expected = book.tables()["relativities"]
    for at, entry in enumerate(sorted(book.state.glob("work/*"))):
        damage(entry / "facts.json" if at % 2 else max(entry.iterdir(), key=lambda file: file.stat().st_size), 0)
    assert "Published" in book.set(data={"keep": ["carrier"]}).publish()
    assert list(book.tables()["relativities"].relativity) == pytest.approx(list(expected.relativity), nan_ok=True)


def test_a_copy_without_links(original, tmp_path):
    publishes_with_all_history(copy(original, tmp_path / "copy", links=False))


def test_only_the_database_was_kept(original, tmp_path):
    book = copy(original, tmp_path / "copy", links=False)
    shutil.rmtree(book.state.parent)
    assert book.cli("sql", "FROM importance") == 0
    publishes_with_all_history(book)


def test_a_copy_that_the_user_has_added_to_is_theirs(original, tmp_path):
    book = copy(original, tmp_path / "copy", links=False)
    book.database.chmod(0o644)
    with duckdb.connect(book.database) as db:
        db.execute("CREATE TABLE mine AS SELECT 1")
    for _ in range(2):
        with pytest.raises(UserError, match="did not put there"):
            book.publish()
        shutil.rmtree(book.state.parent)
    assert book.value("FROM mine") == 1


def test_the_state_folder_deleted(book):
    shutil.rmtree(book.state.parent)
    assert "Published" in book.publish()
    write_report(locate(book.file))
    report = book.folder / "book-report.html"
    assert book.release in report.read_text()

    report.write_text(report.read_text().replace(book.release, "my notes"))
    with pytest.raises(UserError, match="not as shap-assets wrote it"):
        write_report(locate(book.file))


def test_a_renamed_database_keeps_its_releases(book):
    book.set(database="prices.duckdb")
    assert book.cli("sql", "FROM importance") == 0
    book.database = book.folder / "prices.duckdb"
    publishes_with_all_history(book)
    assert len(list(book.state.glob("releases/*/*.duckdb"))) == 2
    assert Releases(locate(book.file)).rollback(None, None) == book.ids[-1] == book.release


def test_a_moved_project_whose_database_is_elsewhere(book, tmp_path):
    book.set(database=str(tmp_path / "served.duckdb")).publish()
    book.database = tmp_path / "served.duckdb"
    live, moved = book.release, book.folder.rename(tmp_path / "moved")
    book.file = moved / book.file.name
    assert book.publish() == f"Nothing has changed since release {live}" and book.release == live


@pytest.mark.parametrize("mistake", ["\nmodle = 1", "\n[model\n"])
def test_reading_needs_only_the_release(book, tmp_path, mistake):
    book.file.write_text(book.file.read_text() + mistake)
    shutil.rmtree(book.state / "written")
    (book.state / "written").touch()  # so that nothing can be noted there, as in a read-only folder
    assert book.cli("sql", "FROM importance") == book.cli("explain", "P-1001") == 0
    assert book.cli("export", "csv", "--out", tmp_path / "tariff.csv") == 0


@pytest.mark.parametrize("uri", ["postgresql://me:hun/ter@2@db/runs", "https://host/?user=me&password=hunter2"])
def test_no_password_is_stored(book, uri):
    book.set(mlflow={"tracking_uri": uri}, data={"keep": ["carrier"]}).publish()
    stored = [*book.query("FROM release_history").project_file, book.value("SELECT project_file FROM release")]
    assert "tracking_uri" in stored[-1] and not any("hun" in text or "@2" in text for text in stored)


def test_a_relative_mlflow_path_is_beside_the_project_file(book):
    project = load_project(book.file)
    assert _beside(project, "sqlite:///runs.db") == f"sqlite:///{book.folder}/runs.db"
    for uri in ("sqlite:////srv/runs.db", "https://host:5000", "file:///srv/runs", "databricks"):
        assert _beside(project, uri) == uri
