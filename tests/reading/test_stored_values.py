"""A value reaches its column as it was stored, or as Excel shows it."""

import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from shap_assets.errors import UserError
from shap_assets.reading.source import Source
from shap_assets.settings.data import Data


@pytest.fixture
def read(tmp_path):
    """Read the column x of some files, with ? for a cell that is unreadable."""

    def run(path, reading, timezone="UTC", name="x", **settings):
        source = Source(tmp_path, Data(path=path, **settings), [name], timezone)
        values, unreadable, _ = source.read([(name, reading)])[name, reading]
        cells = ["?" if unreadable is not None and unreadable[at] else x for at, x in enumerate(values.to_pylist())]
        return [cell for cell, skipped in zip(cells, source.not_policy, strict=True) if not skipped]

    return run


@pytest.fixture
def workbook(tmp_path):
    def save(cells, change=lambda sheet: None, file="a.xlsx"):
        book = openpyxl.Workbook()
        for row in [("n", "x", "y", "z"), *((at, cell, 5, 6) for at, cell in enumerate(cells))]:
            book.active.append(row)
        change(book.active)
        book.save(tmp_path / file)
        return file

    return save


LONG = 202400000000000101


@pytest.mark.parametrize(
    ("parts", "reading", "expected"),
    [
        ([pa.array([Decimal(LONG), None], pa.decimal128(20, 2))], "id", [str(LONG), None]),
        ([pa.array([Decimal(10**37 + 1), Decimal(100)], pa.decimal128(38))], "id", [str(10**37 + 1), "100"]),
        ([pa.array([Decimal("0.03"), Decimal(0)], pa.decimal128(38, 20))], "label", ["0.03", "0"]),
        ([pa.array([Decimal("0.03"), Decimal("1.234")], pa.decimal128(9, 4))], "number", [0.03, 1.234]),
        ([pa.array([0.03, 1234.56, None, 2.0**40], pa.float32())], "number", [0.03, 1234.56, None, 2**40]),
        ([pa.array([uuid.UUID(int=2**127).bytes], pa.uuid())], "id", [str(uuid.UUID(int=2**127))]),
        ([pa.array([3], pa.duration("s"))], "number", ["?"]),
        ([pa.array([b"\xff\x01", b"AB"])], "id", ["ff01", "4142"]),
        ([pa.array(["Zürich".encode()])], "label", ["Zürich"]),
        ([pa.array([7], pa.int32()), pa.array([LONG]), pa.array([8.0])], "id", ["7", str(LONG), "8"]),
        ([pa.array([1.234]), pa.array(["1.234"]), pa.nulls(1)], "number", [1.234, 1234, None]),
    ],
)
def test_parquet(tmp_path, read, parts, reading, expected):
    for at, part in enumerate(parts):
        pq.write_table(pa.table({"x": part}), tmp_path / f"{at}.parquet")
    assert read("*.parquet", reading, decimal=",") == expected


def test_decimals_and_float32_give_the_number_that_was_typed(tmp_path, read):
    rng = np.random.default_rng(0)
    typed = [
        Decimal(int(n)).scaleb(-int(k))
        for n, k in zip(rng.integers(10**6, size=3000), rng.integers(9, size=3000), strict=True)
    ]
    anything = rng.lognormal(0, 8, 3000).astype(np.float32)
    table = {"x": pa.array(typed, pa.decimal128(30, 10)), "y": np.float32(typed), "z": anything}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    assert read("a.parquet", "number") == read("a.parquet", "number", name="y") == list(map(float, typed))
    assert (np.float32(read("a.parquet", "number", name="z")) == anything).all()


@pytest.mark.parametrize("kind", ["UHUGEINT", "BIGNUM"])
def test_duckdbs_longest_integers(tmp_path, read, kind):
    with duckdb.connect(tmp_path / "a.duckdb") as db:
        db.execute(f"CREATE TABLE t AS SELECT '{2**128 - 1}'::{kind} AS x")
    assert read("a.duckdb", "id") == [str(2**128 - 1)]


@pytest.mark.parametrize(("timezone", "day"), [("Europe/Berlin", date(2024, 1, 1)), ("UTC", date(2023, 12, 31))])
def test_an_instant_has_its_date_in_the_projects_zone(tmp_path, read, timezone, day):
    instant = datetime(2023, 12, 31, 23, 30, tzinfo=UTC)
    pq.write_table(pa.table({"x": pa.array([instant], pa.timestamp("ms", "Asia/Tokyo"))}), tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text("n,x\n1,2023-12-31T23:30:00.5Z\n2,2023-12-31 18:30:00-05\n3,2023-12-31 23:30")
    assert read("a.*", "date", timezone) == [day, day, date(2023, 12, 31), day]


@pytest.mark.parametrize(
    ("cells", "reading", "years"),
    [
        (["15/06/40", "15-Jun-68", "15/06/05"], "past date", [1940, 1968, 2005]),
        (["15/06/40", "15-Jun-68", "15/06/97"], "date", [2040, 2068, 1997]),
        (["15/06/28", "15/06/31", "15/06/50", "15/06/1929"], "past date", ["?", "?", 1950, 1929]),
    ],
)
def test_years_of_two_digits(workbook, read, cells, reading, years):
    assert [getattr(day, "year", day) for day in read(workbook(cells), reading)] == years


def test_encodings(tmp_path, read):
    file, text = tmp_path / "a.csv", "n,x\n1,Zürich\n2,Šibenik €\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        file.write_bytes(text.encode(encoding))
        assert read("a.csv", "label") == ["Zürich", "Šibenik €"]
    file.write_bytes("n,x\n1,Łódź\n".encode("cp1250"))
    assert read("a.csv", "label", encoding="cp1250") == ["Łódź"]
    with pytest.raises(UserError, match=r"line 2, has the byte 0xa3, which is not utf-8.*\[data\] encoding"):
        read("a.csv", "label", encoding="utf-8")
    file.write_bytes(text.encode("utf-16-le"))
    with pytest.raises(UserError, match="utf-16-le"):
        read("a.csv", "label")
    file.write_bytes(text.encode() + b"3,Gen\xe8ve\n")
    with pytest.raises(UserError, match="line 4, has the byte 0xe8"):
        read("a.csv", "label")


def test_a_stored_number_is_never_read_as_text(workbook, read):
    workbook([1.234, "n/a", "1.234", "1,1%"]), workbook([1.234], file="b.xlsx")
    assert read("?.xlsx", "number", decimal=",") == [1.234, None, 1234, 0.011, 1.234]
    assert read(workbook([1.234, "FL"]), "label") == ["1.234", "FL"]


def test_an_id_that_has_lost_its_digits_is_refused(workbook, read):
    with pytest.raises(UserError, match="'x' holds ids that were saved as floating-point"):
        read(workbook([float(LONG), 7]), "id")


def test_merged_cells(workbook, read):
    def merge(sheet):
        sheet.append(["Total", None, None, 24])
        for cells in ("B2:B4", "B5:C5", "A6:C6"):
            sheet.merge_cells(cells)

    assert read(workbook(["FL", None, None, "TX"], merge), "label") == ["FL", "FL", "FL", "TX"]
    assert read("a.xlsx", "label", name="y") == ["5", "5", "5", "TX"]


def test_error_cells(workbook, read):
    assert read(workbook([1, "#DIV/0!", "#N/A"]), "number") == [1, "?", None]


def test_formulas_need_a_saved_value(tmp_path, workbook, read):
    with pytest.raises(UserError, match="column 'x': cell B3 is a formula with no saved value"):
        read(workbook([1, "=C3*2"]), "number")
    assert read("a.xlsx", "number", name="y") == [5, 5]
    assert read(workbook([1, 2], lambda sheet: sheet.append(["Total", "=SUM(B2:B3)"])), "number") == [1, 2]

    def written(*value):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["n", "x"]), sheet.write(1, 0, 4), sheet.write_formula(1, 1, "=A2*2", None, *value)
        return read("a.xlsx", "number")

    assert written(8) == [8]
    with pytest.raises(UserError, match="B2 is a formula"):
        written()


def test_a_code_keeps_the_zeros_that_its_format_shows(workbook, read):
    def pad(sheet):
        for cell, code in (("B2", "00000"), ("B3", "00000"), ("B4", '"P"000\\-0000'), ("B5", "0.00")):
            sheet[cell].number_format = code

    assert read(workbook([2134, 123456, 12345, 7], pad), "label") == ["02134", "123456", "P001-2345", "7"]
    assert read("a.xlsx", "number") == [2134, 123456, 12345, 7]


def test_dates_from_1904(workbook, read):
    file = workbook([date(2024, 3, 1), 43890], lambda sheet: setattr(sheet.parent, "epoch", CALENDAR_MAC_1904))
    assert read(file, "date") == [date(2024, 3, 1)] * 2


def test_a_stray_cell_is_named_before_it_takes_the_memory(workbook, read):
    with pytest.raises(UserError, match="far from the rest, at BZ1048576"):
        read(workbook([1, 2], lambda sheet: sheet.cell(1048576, 78, "x")), "number")
    styled = workbook([1, 2], lambda sheet: setattr(sheet.cell(1048576, 78), "number_format", "0.0"))
    assert read(styled, "number") == [1, 2]
