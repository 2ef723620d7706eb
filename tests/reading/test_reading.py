"""Files as people save them give the same policies as the clean file, or a message that names the cause."""

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import Book, target

from shap_assets.errors import UserError
from shap_assets.onboarding.demo import generate

CLEAN = generate(60).assign(construction=lambda f: f.construction.replace("Frame", "Béton armé"))
TEXT = CLEAN.to_csv(index=False)
LINES = TEXT.splitlines(keepends=True)
TOTAL = {"policy_no": "GRAND TOTAL", "premium": CLEAN.premium.sum(), "coverage_limit": CLEAN.coverage_limit.sum()}


def csv(sep=",", **columns):
    return CLEAN.assign(**columns).to_csv(index=False, sep=sep)


def european(x):
    return x.map("{:,.2f}".format).str.translate(str.maketrans(",.", ".,"))


def with_row(row):
    return TEXT + pd.DataFrame([row], columns=CLEAN.columns).to_csv(index=False, header=False)


VARIANTS = {
    "semicolons": csv(";", premium=european(CLEAN.premium), coverage_limit=european(CLEAN.coverage_limit)),
    "thousands points settled by another column": csv(
        ";", premium=european(CLEAN.premium), deductible=european(CLEAN.deductible).str[:-3]
    ),
    "tabs": csv("\t"),
    "bare CR": TEXT.replace("\n", "\r"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "no last line end": TEXT[:-1],
    "utf-8 with a mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "cp1252": TEXT.encode("cp1252"),
    "decomposed accents": TEXT.replace("é", "e\u0301"),
    "title rows": 'Bordereau 2026\nMade by, "Smith"\n\n' + TEXT,
    "separator line": "sep=;\n" + csv(";"),
    "empty rows": "".join([*LINES[:9], "\n", "   \n", "," * 18 + "\n", *LINES[9:], "\n\n"]),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "spaces after separators": TEXT.replace(",", ", "),
    "header case and spaces": LINES[0].upper().replace("_", " ").replace(",", " ,") + "".join(LINES[1:]),
    "repeated header": "".join([*LINES[:20], LINES[0], *LINES[20:]]),
    "total row": with_row(TOTAL),
    "unlabelled total row": with_row(TOTAL | {"policy_no": None}),
    "footnote": TEXT + "\nSource: the policy system\n",
    "a line break in a cell": csv(carrier=CLEAN.carrier.mask(CLEAN.index == 50, 'two\n"lines"')),
    "currency": csv(
        premium=CLEAN.premium.map("${:,.2f}".format), coverage_limit=CLEAN.coverage_limit.map("USD {:,}".format)
    ),
    "spaces as thousands": csv(coverage_limit=CLEAN.coverage_limit.map("{:,}".format).str.replace(",", "\u00a0")),
    "flags": csv(
        wind_cover=np.where(CLEAN.wind_cover, np.resize(["Y", "yes", "1"], 60), np.resize(["N", "No ", "0.0"], 60))
    ),
    "spellings": csv(
        state=CLEAN.state.mask(
            CLEAN.state.duplicated() & ~CLEAN.state.duplicated(keep="last"), CLEAN.state.str.lower() + " "
        )
    ),
    "words for missing": csv(year_built=CLEAN.year_built.astype(object).fillna("n/a")),
}


@pytest.fixture
def book(tmp_path):
    return Book(tmp_path, CLEAN)


def rewrite(book, content):
    (book.folder / "policies.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return book


@pytest.mark.parametrize("variant", VARIANTS)
def test_csv_variants(book, variant):
    expected, _ = book.cleaned()
    policies, excluded = rewrite(book, VARIANTS[variant]).cleaned()
    assert_frame_equal(policies, expected)
    assert excluded.reason.str.startswith("not a policy").all()


def test_other_formats(book):
    expected, _ = book.cleaned()
    workbook = openpyxl.Workbook()
    workbook.active.append(["Cover sheet", "premium"])
    sheet = workbook.create_sheet("Risks")
    rows = CLEAN.astype(object).where(CLEAN.notna(), None).to_numpy().tolist()
    rows[3][CLEAN.columns.get_loc("premium")] = f"${CLEAN.premium[3]:,}"
    for row in (["Bordereau"], [], list(CLEAN), *rows, [], [TOTAL.get(name) for name in CLEAN]):
        sheet.append([None, *row])
    workbook.save(book.folder / "book.XLSX")
    CLEAN.astype({"state": "category"}).to_parquet(book.folder / "book.parquet")
    CLEAN[:25].to_csv(book.folder / "part1.csv", index=False)
    CLEAN[25:][CLEAN.columns[::-1]].to_parquet(book.folder / "part2.parquet")
    with duckdb.connect(book.folder / "warehouse.duckdb") as db:
        db.execute(
            f"CREATE SCHEMA s; CREATE TABLE s.risks AS FROM '{book.folder}/book.parquet'; CREATE TABLE other (a INT)"
        )
    for path, table in (("book.XLSX", None), ("book.parquet", None), ("part*", None), ("warehouse.duckdb", "s.risks")):
        assert_frame_equal(book.set(data={"path": path, "table": table}).cleaned()[0], expected)
    assert list(book.set(data={"path": "book.XLSX", "table": None}).cleaned()[1].source_row) == [65]

    workbook.copy_worksheet(sheet)
    workbook.save(book.folder / "book.XLSX")
    with pytest.raises(UserError, match=r"sheets \['Risks', 'Risks Copy'\].*\[data\] sheet"):
        book.cleaned()
    assert_frame_equal(book.set(data={"sheet": "Risks"}).cleaned()[0], expected)


def read_as(book, kind, cells, sep=";", **data):
    frame = pd.DataFrame({"policy_no": range(len(cells)), "x": cells, "premium": 1, "coverage_limit": 2})
    rewrite(book, frame.to_csv(index=False, sep=sep))
    features = {"numeric": [], "categorical": [], "boolean": [], kind: ["x"]}
    x = book.set(features=features, peer_groups={"by": []}, data=data).cleaned()[0].x
    return x.astype(object).where(x.notna(), None).tolist()


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        (
            "numeric",
            ["$67,349", "(1,200)", "12%", "5-", "−3", "1e3", "$ -", "NaN"],
            [67349, -1200, 0.12, -5, -3, 1000, 0, None],
        ),
        ("numeric", ["1.234,5", "1.234", "7", "12,5 €"], [1234.5, 1234, 7, 12.5]),
        ("numeric", ["1.234", "0.5"], [1.234, 0.5]),
        ("numeric", ["1'234.5", "12,34,567", "１２"], [1234.5, 1234567, 12]),
        ("numeric", ["0"] * 30_000 + ["0.4"], [0] * 30_000 + [0.4]),
        ("categorical", ["02134", "NA", "None", "1.0", "1", ""], ["02134", "NA", "None", "1", "1", None]),
        ("categorical", ["62 ㎡", "FL", "ＦＬ", "FL"], ["62 ㎡", "FL", "FL", "FL"]),
        ("categorical", ["Total", "Axa", "Total"], ["Total", "Axa", "Total"]),
        ("numeric", ["2021-01-01", "1 Jan 2022", "January 1, 2023", "2024/01/01 10:30"], [2021, 2022, 2023, 2024]),
        ("numeric", ["31/12/2020", "02/01/2021"], [2020 + 365 / 366, 2021 + 1 / 365]),
        ("numeric", ["12/31/20", "02/01/21"], [2020 + 365 / 366, 2021 + 31 / 365]),
    ],
)
def test_cells_mean_what_was_typed(book, kind, cells, expected):
    assert read_as(book, kind, cells) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "message", "setting", "expected"),
    [
        (["1.234", "2.500"], r"'x' has '1.234'.*decimal", {"decimal": ","}, [1234, 2500]),
        (["1,234", "7"], r"'x' has '1,234'.*decimal", {"decimal": ","}, [1.234, 7]),
        (["02/01/2021"] * 2, r"'x' has '02/01/2021'.*date_order", {"date_order": "dmy"}, [2021 + 1 / 365] * 2),
    ],
)
def test_ambiguity_names_the_setting_that_settles_it(book, cells, message, setting, expected):
    with pytest.raises(UserError, match=message):
        read_as(book, "numeric", cells)
    assert read_as(book, "numeric", cells, **setting) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("".join([*LINES[:30], LINES[30].replace(",", ",x,", 1), *LINES[31:]]), "row 31, has 20 fields"),
        ("".join([*LINES[:30], LINES[30].rpartition(",")[0] + ',"0\n', *LINES[31:]]), "row 31.*quotation"),
        (csv(premium=np.resize(["$5", "€5"], 60)), "'premium' mixes the currencies"),
        (TEXT.replace("stories", "Units", 1).replace(",units", ",UNITS", 1), "2 columns that read as 'units'"),
        (LINES[0], "no policies"),
        ("", "no policies"),
        (csv(units="many"), r"60 of 60 rows are unusable.*\n.*units is not a number.*row 2: 'many'"),
    ],
    ids=range(7),
)
def test_faults_are_named(book, content, message):
    with pytest.raises(UserError, match=message):
        rewrite(book, content).cleaned()


def test_no_row_vanishes(tmp_path):
    frame = generate(400).astype({"premium": object, "coverage_limit": float, "wind_cover": object})
    faults = {
        3: ("premium", 0, "premium is zero"),
        5: ("premium", -9, "premium is negative"),
        8: ("premium", "tbc", "premium is not a number"),
        9: ("premium", "inf", "premium is not a number"),
        13: ("coverage_limit", None, "coverage_limit is missing"),
        21: ("coverage_limit", frame.coverage_limit[21] / 1000, "rate on line is wildly out of line"),
        34: ("policy_no", "P-1001", "id repeats an earlier row"),
        55: ("policy_no", None, "id is missing"),
        89: ("wind_cover", "perhaps", "wind_cover is not yes or no"),
    }
    for row, (column, value, _) in faults.items():
        frame.loc[row, column] = value
    book = Book(tmp_path, frame, data={"where": "year > 2023 OR policy_no < 'P-1100' OR policy_no IS NULL"})
    policies, excluded = book.cleaned()
    assert len(policies) + len(excluded) == 400
    unusable = excluded[excluded.reason != "left out by where"]
    assert dict(zip(unusable.source_row - 2, unusable.reason, strict=True)) == {row: f[2] for row, f in faults.items()}
    with pytest.raises(UserError, match=r"9 of .* rows are unusable.*limit of 1%"):
        book.set(data={"max_unusable": 0.01}).cleaned()


def test_severity_keeps_rows_with_claims_and_caps_them(tmp_path):
    frame = generate(400)
    policies, excluded = Book(tmp_path, frame, target=target("severity", cap=50_000)).cleaned()
    assert set(excluded.reason) == {"no claims"} and len(policies) == (frame.claims > 0).sum()
    assert list(policies["__actual"]) == pytest.approx(
        list((policies.claim_amount / policies.claims).clip(upper=50_000))
    )


def test_ids(book):
    book.save(CLEAN.assign(policy_no=np.arange(60.0)))
    assert list(book.set(data={"id": ["policy_no", "state"]}).cleaned()[0].policy_id[:2]) == [
        f"{n}/{CLEAN.state[n]}" for n in (0, 1)
    ]
    rewrite(book, VARIANTS["empty rows"])
    assert list(book.set(data={"id": None}).cleaned()[0].policy_id) == [str(n) for n in range(1, 61)]


def test_term_annualises_premium_and_gives_exposure(book):
    ends = np.resize(["2025-03-14", "2025-03-15", "2024-09-14", "2024-04-01"], 60)
    years = np.resize([1, 1, 0.5, 17 / 365.25], 60)
    book.save(CLEAN.assign(start="15 March 2024", end=ends, months=12 * years))
    for term in (["start", "end"], "months"):
        policies, _ = book.set(data={"term": term}).cleaned()
        assert list(policies["__actual"]) == pytest.approx(list(CLEAN.premium / years / CLEAN.coverage_limit))
    policies, _ = book.set(target=target("frequency", exposure=None)).cleaned()
    assert list(policies["__weight"]) == pytest.approx(list(years))


def test_expressions_and_what_is_published(book):
    book.save(CLEAN.assign(units=CLEAN.units.mask(CLEAN.index == 0, 0), zip=np.resize(["02134", "10001"], 60)))
    expressions = {"per_unit": "coverage_limit / units -- value", "tall": "Stories > 3"}
    policies, _ = book.set(features={"expressions": expressions, "boolean": ["tall"]}, data={"keep": ["zip"]}).cleaned()
    assert np.isnan(policies.per_unit[0]) and list(policies.per_unit[1:]) == list(CLEAN.value_per_unit[1:])
    assert list(policies.tall) == list(CLEAN.stories > 3)
    assert policies.zip[0] == "02134" and "carrier" not in policies
