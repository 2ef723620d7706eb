"""A book too large to take at once gives the same release."""

from pandas.testing import assert_frame_equal
from support import Book

from shap_assets.factors import explaining, tables
from shap_assets.graph import publishing, results


def test_batches_change_nothing(book, tmp_path, monkeypatch):
    book.set(data={"period": "year", "split_by": "units"}, relativities={"refits": 4}).publish()
    monkeypatch.setattr(publishing, "BOOK_ROWS", 500)
    monkeypatch.setattr(tables, "BATCH_ROWS", 700)
    monkeypatch.setattr(results, "BATCH_ROWS", 300)
    monkeypatch.setattr(explaining, "SHARD_VALUES", 2000)
    batched = Book(tmp_path / "batched", book.frame, **book.settings)
    batched.publish()
    expected = book.tables()
    for name, found in batched.tables().items():
        if name != "checks":  # whose messages give rounding errors
            assert_frame_equal(found, expected[name], rtol=1e-4, atol=1e-5, obj=name)
