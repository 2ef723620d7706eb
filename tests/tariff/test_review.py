"""A published tariff's total, and its comparison with the rates in force."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import Book, target

from shap_assets.errors import UserError
from shap_assets.onboarding.demo import generate
from shap_assets.tariff.current import from_file

RATES = """SELECT any_value(base_rate) * product(relativity) AS rate FROM policy_tariff, tariff_summary
    GROUP BY policy_id ORDER BY policy_id"""


def export(book):
    assert book.cli("export", "csv", "--out", book.folder / "in_force.csv") == 0
    return pd.read_csv(book.folder / "in_force.csv", dtype=str, keep_default_na=False)


def test_the_tariff_collects_the_net_incurred(book):
    frame = generate(3000)
    frame.loc[:30, "claim_amount"] = -500
    book.save(frame)
    book.set(target=target("pure_premium", cap=float(frame.claim_amount.quantile(0.98)))).publish()
    assert book.value("SELECT loading FROM release") > 1.05
    weight = book.query("FROM predictions ORDER BY policy_id").weight
    assert weight @ book.query(RATES).rate == pytest.approx(frame.claim_amount.sum())
    totals = book.query("SELECT sum(weight * actual) AS a, sum(weight * fitted) AS f FROM tariff GROUP BY factor")
    assert_allclose(totals.f, totals.a)


def test_a_tariff_differs_from_its_own_export_or_release_only_by_its_overrides(book):
    book.publish()
    assert book.value("SELECT count(*) FROM policy_changes") == book.value("SELECT count(current) FROM tariff") == 0
    release, before, total = book.release, book.query("FROM tariff"), book.query(RATES).rate.sum()
    assert before.feature_b.notna().any()
    export(book)
    for current in "in_force.csv", release:
        book.set(tariff={"current": current}).publish()
        assert book.value("SELECT max(abs(change_pct)) FROM policy_changes") < 1e-9
        assert book.value("SELECT off_balance FROM tariff_summary") == pytest.approx(1)
        assert list(book.query("FROM dislocation WHERE peer_group = 'all'").n_policies) == [1200]
        assert_allclose(book.query("FROM tariff").current, before.relativity)

    level = book.value("SELECT level FROM tariff WHERE factor = 'state' AND NOT is_base ORDER BY weight DESC")
    book.set(tariff={"overrides": {"state": {level: 1.8}}}).publish()
    assert book.value("SELECT relativity FROM tariff WHERE factor = 'state' AND level = ?", level) == 1.8
    assert_allclose(book.query("FROM tariff").indicated, before.relativity)
    assert book.query(RATES).rate.sum() == pytest.approx(total)
    assert book.value("SELECT gain_retained < gain_retained_indicated FROM tariff_summary")
    assert book.value("SELECT max(abs(change_pct)) FROM policy_changes") > 5


def test_dislocation_and_double_lift_agree_with_pandas(tmp_path):
    frame = generate(3000)
    frame["last"] = (frame.premium * np.random.default_rng(0).lognormal(-0.1, 0.1, 3000)).mask(frame.index < 50)
    frame["client"] = frame.index // 3
    book = Book(tmp_path, frame, data={"split_by": "client"}, tariff={"current_premium": "last"})
    book.publish()
    p = book.query("FROM policies JOIN predictions USING (policy_id) ORDER BY policy_id")
    p = p.assign(amount=book.query(RATES).rate * p.coverage_limit).dropna(subset="last")
    off_balance = p["last"].sum() / p.amount.sum()
    p["proposed"] = off_balance * p.amount
    p["change"] = 100 * (p.proposed / p["last"] - 1)
    assert book.value("SELECT off_balance FROM tariff_summary") == pytest.approx(off_balance)
    changes = book.query("FROM policy_changes ORDER BY policy_id")
    assert_allclose(changes[["current", "proposed", "change_pct"]], p[["last", "proposed", "change"]], atol=1e-8)

    bands = pd.cut(p.change, [-np.inf, -25, -15, -10, -5, 0, 5, 10, 15, 25, np.inf])
    expected = p.groupby([p.construction.fillna("(missing)"), bands]).agg(
        n=("last", "size"), current=("last", "sum"), proposed=("proposed", "sum"), clients=("client", "nunique")
    )
    stored = book.query("FROM dislocation WHERE peer_group LIKE 'construction=%' ORDER BY peer_group, band_order")
    assert_allclose(stored[["n_policies", "current", "proposed"]], expected[["n", "current", "proposed"]])
    assert list(stored.suppressed) == list(expected.clients < 10) and stored.suppressed.any()

    held = p[p.split == "holdout"].sort_values("change")
    rates = held[["premium", "last", "proposed"]].div(held.coverage_limit, axis=0)
    tenths = (rates / rates.mean()).groupby(((np.arange(len(held)) + 0.5) * 10 / len(held)).astype(int)).mean()
    assert_allclose(book.query("SELECT actual, current, proposed FROM double_lift ORDER BY decile"), tenths)


@pytest.mark.parametrize(
    ("earned", "stated", "basis"), [(False, None, "annual"), (True, None, "earned"), (False, "earned", "earned")]
)
def test_a_short_exposure_is_no_change_of_price(tmp_path, earned, stated, basis):
    frame = generate(3000)
    frame["last"] = frame.premium / frame.coverage_limit * (frame.exposure if earned else 1)
    book = Book(
        tmp_path, frame, target=target("frequency"), tariff={"current_premium": "last", "current_basis": stated}
    )
    assert ("do not fall with the exposure" in book.publish()) == (basis == "annual")
    assert book.value("SELECT current_basis FROM tariff_summary") == basis
    p = book.query("FROM policies JOIN policy_changes USING (policy_id) ORDER BY policy_id")
    amount = book.query(RATES).rate * (p.exposure if basis == "earned" else 1)
    assert_allclose(p.current, p["last"])
    assert_allclose(p.proposed, amount * p["last"].sum() / amount.sum())


def test_controls_are_not_rated(book):
    book.set(tariff={"controls": ["state", "units"]}).publish()
    assert not {"state", "units"} & {*book.query("FROM tariff").feature_a, *book.query("FROM tariff").feature_b}
    assert book.query(RATES).rate.sum() == pytest.approx(book.value("SELECT sum(predicted) FROM predictions"))


POLICIES = pa.table(
    {
        "age": [20.0, 25.5, 26.0, 70.0, None],
        "area": ["01", "02", "Zürich", "=A", "(1, 2]"],
        "fleet": [True, False, True, False, False],
    }
)
IN_FORCE = """factor,level,relativity,band_low,band_high,feature_a,level_a,feature_b,level_b,band_low_b,band_high_b
base_rate,,100.5,,,,,,,,
age,"(-inf, 25.5]",2,,25.5,age,"(-inf, 25.5]",,,,
age,"(25.5, 60]",1,25.5,60,age,"(25.5, 60]",,,,
age,"(60, inf)",1.125,60,,age,"(60, inf)",,,,
age,(missing),3,,,age,(missing),,,,
area,01,1,,,area,01,,,,
area,02,0.5,,,area,02,,,,
area,Zürich,1.5,,,area,Zürich,,,,
area,'=A,4,,,area,'=A,,,,
area,"(1, 2]",5,,,area,"(1, 2]",,,,
fleet,false,1,,,fleet,false,,,,
fleet,true,0.9,,,fleet,true,,,,
"""
EXPECTED = 100.5 * np.array([1.8, 1, 1.35, 4.5, 15])


def read(tmp_path, text, encoding="utf-8-sig"):
    (tmp_path / "t.csv").write_text(text, encoding)
    return from_file(tmp_path / "t.csv", POLICIES).rates(POLICIES)


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    assert_allclose(read(tmp_path, IN_FORCE), EXPECTED)
    table = pd.read_csv(io.StringIO(IN_FORCE), keep_default_na=False, na_values=[""])
    assert_allclose(read(tmp_path, table[["factor", "level", "relativity"]][::-1].to_csv(index=False)), EXPECTED)
    german = table.replace({"01": "1", "02": "2", "true": "WAHR", "false": "FALSCH"})
    text = german.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    assert_allclose(read(tmp_path, text, "cp1252"), EXPECTED)
    table.replace({"01": 1, "02": 2, "true": True, "false": False}).to_excel(tmp_path / "t.xlsx", index=False)
    assert_allclose(from_file(tmp_path / "t.xlsx", POLICIES).rates(POLICIES), EXPECTED)
    assert_allclose(read(tmp_path, IN_FORCE.replace("(1, 2]", "(other)")), EXPECTED)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("area,02,0.5,,,area,02,,,,\n", "", "area has no row for '02'"),
        ("age,(missing),3,,,age,(missing),,,,\n", "", r"age has no row for '\(missing\)'"),
        ('age,"(60, inf)",1.125,60,,age,"(60, inf)",,,,\n', "", r"age has no row for '\(60, inf\)'"),
        ("1,25.5,60", "1,30,60", "age has a gap between bands: one ends at 25.5 and the next starts at 30"),
        ("1,25.5,60", "1,20,60", "age has an overlap"),
        ("fleet", "fleets", "factor 'fleets' is unknown.*did you mean 'fleet'"),
        ("\nfleet,", "\ncolour,", "factor 'colour' but rates on 'fleet'"),
        ("02", "01", "area has two rows for '01'"),
        ("0.9", "0", "row 13: fleet true needs a relativity above 0"),
        ("0.9", "tbc", "row 13: relativity is not a number"),
        ("base_rate,,100.5,,,,,,,,\n", "", "one row whose factor is base_rate"),
        ("relativity", "value", "no column 'relativity'"),
        ("area,02,0.5,,", "area,02,0.5,1,2", "area has bands"),
        ("\nfleet,false", "\nage,30,1,,,,,,,,\nfleet,false", "level '30' has no bounds"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, old, new, words):
    assert old in IN_FORCE
    with pytest.raises(UserError, match=words):
        read(tmp_path, IN_FORCE.replace(old, new))
