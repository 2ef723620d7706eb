import shutil

import duckdb
import numpy as np
import pytest
from support import TUNED, Book, target

from shap_assets.onboarding.demo import generate
from shap_assets.present.changes import note_changes
from shap_assets.store.database import CATALOG


def changes(book, subject=None):
    found = book.query("FROM changes")
    return found[found.subject == subject] if subject else found


def dearer(frame, rows, times):
    return frame.assign(premium=frame.premium.mask(rows, frame.premium * times))


def drop_one_from_the_holdout(book):
    """This changes the data and leaves the model as it was."""
    dropped = book.value("SELECT max(policy_id) FROM predictions WHERE split = 'holdout'")
    book.save(book.frame[book.frame.policy_no != dropped])


def relativities(book, feature):
    return book.query("FROM relativities WHERE peer_group = 'all' AND feature = ?", feature).set_index("level")


def test_sharp_moves_are_reported(book):
    book.publish()
    drop_one_from_the_holdout(book)
    book.publish()
    assert changes(book).empty
    frame = generate(2000)
    book.save(dearer(frame, frame.wind_cover, 4))
    assert book.cli("refresh") == 0
    assert set(changes(book).subject) == {"level", "policies", "quality", "prices", "drivers", "relativities"}
    assert "from 1,199 to 2,000" in (book.folder / "book-report.html").read_text()


def test_a_rise_in_every_price_is_one_of_level_and_stays_until_the_results_change(book):
    book.publish()
    first, before = book.release, book.value("SELECT actual FROM peer_groups WHERE peer_group = 'all'")
    book.save(dearer(book.frame, book.frame.units > 0, 1.4))
    book.publish()
    noted = changes(book)
    assert list(noted.subject) == ["level", "level"]
    assert (noted.before[0], noted.after[0]) == pytest.approx((before, 1.4 * before))
    assert f"from {before:.3%} to {1.4 * before:.3%} (+40%)" in noted.message[0]
    assert set(noted.earlier_release_id) == {first} and set(noted.release_id) == {book.release}

    book.set(peer_groups={"by": ["state"]}).publish()
    assert book.release not in set(noted.release_id) and changes(book).equals(noted)
    drop_one_from_the_holdout(book)
    book.publish()
    assert changes(book).empty


@pytest.mark.parametrize("level", ["Frame", "Joisted masonry"])
def test_a_level_that_moves_is_given_in_the_published_relativities(book, level):
    book.set(model=TUNED).publish()
    before = relativities(book, "construction")
    book.save(dearer(book.frame, book.frame.construction == level, 1.5))
    book.publish()
    after, noted = relativities(book, "construction"), changes(book, "relativities")
    assert set(noted.feature) == {"construction"} and noted.level.iloc[0] == level
    if after.is_base[level]:
        assert "base level" in noted.message.iloc[0] and len(noted) >= 4
        assert noted.after.iloc[0] == after.predicted[level] == pytest.approx(1.5 * noted.before.iloc[0], rel=0.03)
        noted = noted[1:]
    else:
        assert len(noted) == 1
    assert list(noted.before) == pytest.approx(list(before.relativity[noted.level]))
    assert list(noted.after) == list(after.relativity[noted.level])

    book.set(relativities={"base": {"construction": "Fire resistive"}}).publish()
    assert set(changes(book, "relativities").level) <= {"Frame"}  # the others' figures are no longer on the page


def test_new_bands_and_a_new_base_are_not_moves(book):
    book.set(model=TUNED).publish()
    drop_one_from_the_holdout(book)
    book.set(relativities={"bins": 12, "base": {"state": "OH", "wind_cover": False}}).publish()
    assert changes(book, "relativities").empty


@pytest.mark.parametrize("ids", ["policy_no", None])
def test_the_spread_of_single_policies_moves(book, ids):
    book.set(data={"id": ids}).publish()
    features = "units, year_built, deductible, state, construction, wind_cover"
    query = f"SELECT log_predicted FROM predictions JOIN policies USING (policy_id) ORDER BY {features}"
    before = book.query(query).log_predicted
    book.save(book.frame[::-1])
    book.set(model={"rounds": 2}).publish()
    low, high = np.expm1(np.quantile(book.query(query).log_predicted - before, [0.05, 0.95]))
    (message,) = changes(book, "prices").message
    assert "1,200 policies" in message and f"between −{-low:.0%} and +{high:.0%}" in message


def test_another_target_is_not_compared(book):
    book.publish()
    book.set(target=target("frequency"), model={"rounds": 3}).publish()
    assert list(changes(book).message) == ["The figure modelled went from rate on line to claim frequency"]


def test_format_1_is_compared_like_with_like(tmp_path):
    frame = generate(1500)
    book = Book(tmp_path / "book", dearer(frame, frame.wind_cover & (frame.construction == "Frame"), 10))
    book.publish()

    def subjects(version):
        """Compare the release with itself, as format 1 would have put it."""
        old, new = (shutil.copyfile(book.database, tmp_path / f"{name}{version}.duckdb") for name in ("old", "new"))
        with duckdb.connect(old) as db:
            db.execute(f"UPDATE release SET format_version = {version}; ALTER TABLE release DROP model_id")
            db.execute("UPDATE relativities SET relativity = shap_relativity")
            db.execute("UPDATE importance SET importance_within = 1")
        with duckdb.connect() as db:
            db.execute(f"ATTACH '{new}' AS {CATALOG}; USE {CATALOG}")
            note_changes(db, old)
            return {subject for (subject,) in db.sql("SELECT subject FROM changes").fetchall()}

    assert subjects(1) == set() and subjects(2) == {"drivers", "relativities"}
