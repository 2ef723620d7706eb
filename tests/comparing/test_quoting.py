"""New risks, from files and frames."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import Book

import shap_assets
from shap_assets.onboarding.demo import generate


def quote(book, frame, tmp_path, capsys, *flags):
    frame.to_csv(tmp_path / "quotes.csv", index=False, sep=";")
    assert book.cli("explain", "--quotes", tmp_path / "quotes.csv", "--csv", *flags) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out)).astype({"flags": object}).fillna({"flags": ""})


def test_a_known_policy_as_a_quote_gets_the_same_numbers(prices, tmp_path, capsys):
    quotes = quote(prices, prices.frame[:40].assign(state=lambda f: f.state.str.lower()), tmp_path, capsys)
    assert_allclose(quotes.predicted, prices.query("FROM predictions LIMIT 40").predicted, rtol=1e-6)
    stored = prices.query("FROM shap_values LIMIT 40")
    assert_allclose(quotes["impact_pct: state"], 100 * np.expm1(stored.state), atol=1e-3)
    assert list(quotes.quote) == list(stored.policy_id) and (quotes["flags"] == "").all()
    tariff = prices.query("SELECT policy_id, product(relativity) AS factor FROM policy_tariff GROUP BY 1")
    rates = tariff.set_index("policy_id").factor[quotes.quote] * prices.value("SELECT base_rate FROM tariff_summary")
    assert_allclose(quotes.tariff_amount, rates * prices.frame.coverage_limit[:40].to_numpy())


def test_quotes_against_peers_match_the_policy_against_them(prices, priced):
    risks = prices.frame[41:43]
    quotes, steps = priced.quote(risks, peers="state=TX"), priced.explain("P-1042", "state=TX").set_index("feature")
    assert list(quotes.index) == [41, 42] and quotes.baseline[41] == pytest.approx(steps.rate.iloc[0])
    assert quotes["impact_pct: state"][41] == pytest.approx(steps.impact_pct["state"], abs=1e-3)


def test_the_range_holds_80_per_cent_of_fresh_quotes(published, tmp_path, capsys):
    fresh = generate(4000, seed=99)
    fresh["state"] = fresh.state.replace({"WA": "<script>", "OH": "O'Brien & Co", "NC": "=1+1"})
    quotes = quote(published, fresh, tmp_path, capsys)
    assert 0.77 <= quotes.actual.between(quotes.range_low, quotes.range_high).mean() <= 0.83
    assert {"all", "old", "state=FL"} < set(quotes.range_group)


def test_odd_quotes_are_flagged(prices, tmp_path, capsys):
    risks = prices.frame[:4].drop(columns=["premium", "coverage_limit"]).astype(object)
    risks.loc[0, "state"], risks.loc[1, "deductible"], risks.loc[2, "units"] = "Narnia", 9e6, "ask"
    risks.loc[3, "deductible"] = None
    quotes = quote(prices, risks, tmp_path, capsys)
    expected = ["has not seen", "outside the training range", "units is not a number", "never was in training"]
    assert all(words in flags for flags, words in zip(quotes["flags"], expected, strict=True))
    assert list(quotes.predicted.notna()) == list(quotes.tariff.notna()) == [True, True, False, True]
    assert "100000" not in quotes["flags"][1]  # the largest on the books
    assert prices.cli("explain", "--quotes", tmp_path / "quotes.csv") == 0
    said = capsys.readouterr().out
    assert said.count("80% of such risks") == said.count("\nTariff") == 3 and "Not priced" in said
    with shap_assets.open(prices.file) as book:
        assert list(book.quote(risks)["flags"]) == list(quotes["flags"])


def test_quotes_keep_their_own_columns_as_text(prices, tmp_path, capsys):
    risks = prices.frame[:3].drop(columns=["policy_no", "value_per_unit", "client", "exposure", "claim_amount"])
    risks = risks.assign(broker="=cmd()", ref=["007", "Q-2", "Q-3"], flags="theirs")
    quotes = quote(prices, risks, tmp_path, capsys)
    assert list(quotes.quote) == list(quotes.ref) == ["007", "Q-2", "Q-3"]
    assert set(quotes.broker) == {"'=cmd()"} and set(quotes["flags (given)"]) == {"theirs"}
    assert set(quote(prices, risks, tmp_path, capsys, "--id", "broker").quote) == {"'=cmd()"}
    assert list(quote(prices, risks.drop(columns="ref"), tmp_path, capsys).quote) == ["row 2", "row 3", "row 4"]
    for save, name in ((risks.to_parquet, "q.parquet"), (risks.to_excel, "q.xlsx")):
        save(tmp_path / name, index=False)
        with shap_assets.open(prices.file) as book:
            assert list(book.quote(tmp_path / name).ref) == ["007", "Q-2", "Q-3"]


def test_only_the_tariff_includes_the_loading(claims, claimed, tmp_path, capsys):
    quotes, frame = claimed.quote(claims.frame), claims.frame
    assert quotes.loading[0] > 1.1
    assert quotes.tariff_amount.sum() == pytest.approx(frame.claim_amount.sum(), rel=0.06)
    assert quotes.amount.sum() == pytest.approx(frame.claim_amount.sum() / quotes.loading[0], rel=0.06)
    assert quotes.unexplained_pct[frame.claims == 0].isna().all()
    frame[:1].to_csv(tmp_path / "q.csv", index=False)
    assert claims.cli("explain", "--quotes", tmp_path / "q.csv") == 0
    loaded = [line.split()[-1] for line in capsys.readouterr().out.splitlines() if "with the loading" in line]
    assert loaded == [f"{amount:,.0f}" for amount in (quotes.amount[0] * quotes.loading[0], quotes.tariff_amount[0])]


def test_a_premium_alone_reads_in_money_and_dates_are_read_as_the_books_were(tmp_path, capsys):
    frame = generate(1500, seed=2)
    start = pd.to_datetime(frame.year.astype(str)) + pd.to_timedelta(frame.units % 300, "D")
    frame = frame.assign(
        start=start, end=start + pd.DateOffset(months=6), opened=start - pd.to_timedelta(frame.units, "W")
    )
    book = Book(
        tmp_path,
        frame,
        data={"term": ["start", "end"], "period": "start"},
        target={"kind": "premium", "limit": None},
        features={"numeric": ["start", "opened"], "expressions": {"days": "\"end\" - DATE '2020-01-01'"}},
    )
    book.publish()
    stored = book.query("FROM predictions LIMIT 5")
    with shap_assets.open(book.file) as opened:
        quotes = opened.quote(frame[:5])
        moved = opened.what_if("P-1001", {"opened": "2015-07-02"})
    assert_allclose(quotes[["amount", "actual"]], stored[["predicted", "actual"]], rtol=1e-6)
    assert (quotes.range_low < quotes.amount).all() and moved.opened[1] == pytest.approx(2015.5, abs=0.01)
    assert set(book.query("FROM movements WHERE is_time").feature) == {"start", "days"}

    frame[:1].to_csv(tmp_path / "q.csv", index=False)
    for words in (["P-1001"], ["P-1001", "--set", "state=TX"], ["--quotes", tmp_path / "q.csv"]):
        assert book.cli("explain", *words) == 0
        said = capsys.readouterr().out
        assert f"{stored.predicted[0]:,.0f}" in said and "rate" not in said
