"""Every claim of the source is accounted for, with a listing or without one."""

import numpy as np
import pandas as pd
import pytest
from support import SHARED, needs_shared

from shap_assets.errors import UserError
from shap_assets.portfolio.cleaning import clean
from shap_assets.settings.loading import load_project

RISK = {"kind": "risk_premium", "exposure": "exposure", "cap": 1000}
POLICIES = pd.DataFrame({"policy": list("ABCDE"), "age": range(30, 35), "exposure": [1, 0.5, 1, 0, 1]})
LISTING = pd.DataFrame({"policy": list("AAABCDZ"), "paid": [400, 2500, 0, 300, -200, 70, 9]})
LAX = {"max_unusable": 0.5}


def items(policies):
    return {row["item"]: (row["n_claims"], row["amount"]) for row in policies.reconciliation.to_pylist()}


def test_a_listing_worked_through(cleaned):
    policies = cleaned(POLICIES, LISTING, target=RISK, data=LAX)
    assert items(policies) == {
        "source": (7, 3079),
        "unmatched": (1, 9),
        "excluded": (1, 70),
        "not_positive": (2, -200),
        "over_cap": (0, 1500),
        "modelled": (3, 1700),
    }
    assert policies.loading == pytest.approx(3000 / 1700)
    assert policies.reconciliation["n_policyholders"].to_pylist() == [5, 1, 1, 2, 1, 2]
    assert policies.rows.select(["policy_id", "__actual", "__claims", "__incurred"]).to_pydict() == {
        "policy_id": list("ABCE"),
        "__actual": [1400, 600, 0, 0],
        "__claims": [2, 1, 0, 0],
        "__incurred": [2900, 300, -200, 0],
    }
    assert policies.excluded_claims.select(["source_row", "key", "reason"]).to_pydict() == {
        "source_row": [7, 8],
        "key": ["D", "Z"],
        "reason": ["its policy is excluded: exposure is zero", "no policy has its policy"],
    }


@pytest.mark.parametrize("kind", ["frequency", "severity", "pure_premium", "risk_premium"])
@pytest.mark.parametrize("seed", range(2))
def test_a_listing_agrees_with_pandas(cleaned, kind, seed):
    rng = np.random.default_rng(seed)
    book = pd.DataFrame({"policy": np.arange(300) // 2, "year": 2024 + np.arange(300) % 2, "age": 40})
    listing = book.sample(200, replace=True, random_state=seed).assign(paid=rng.normal(700, 800, 200).round(-1))
    target = {"kind": kind, "exposure": None if kind == "severity" else 1, "cap": None if kind == "frequency" else 900}
    key = ["policy", "year"]
    policies = cleaned(book, listing, target=target, data={"id": key}, claims={"on": key})

    paid = listing[listing.paid > 0].assign(paid=lambda f: f.paid.clip(upper=900))
    by_policy = paid.groupby(paid.policy.astype(str) + "/" + paid.year.astype(str)).paid
    expected = by_policy.agg({"frequency": "size", "severity": "mean"}.get(kind, "sum"))
    rows = policies.rows.to_pandas().set_index("policy_id")
    assert len(rows) == (len(expected) if kind == "severity" else 300)
    assert list(rows["__actual"]) == pytest.approx(list(expected.reindex(rows.index, fill_value=0)))
    source, *parts = items(policies).values()
    assert source == pytest.approx((200, listing.paid.sum())) == tuple(np.sum(parts, axis=0))
    collected = (rows["__actual"] * rows["__weight"]).sum() * policies.loading
    assert collected == pytest.approx(len(paid) if kind == "frequency" else listing.paid.sum())


@pytest.mark.parametrize("kind", ["severity", "pure_premium", "risk_premium"])
def test_recoveries_and_the_cap_are_loaded_back_without_a_listing(cleaned, kind):
    book = POLICIES.assign(exposure=1, n=[2, 1, 1, 0, 0], paid=[5000, 300, -200, -100, 0])
    target = RISK | {"kind": kind, "claims": "n", "amount": "paid"} | ({"exposure": None} if kind == "severity" else {})
    policies = cleaned(book, target=target)
    assert len(policies.rows) == (2 if kind == "severity" else 5)
    assert items(policies)["not_positive"] == (1, -300) and items(policies)["modelled"] == (3, 2300)
    assert policies.loading == pytest.approx(5000 / 2300)


def test_what_is_not_given_is_null(cleaned):
    book = POLICIES.assign(n=2)
    policies = cleaned(book, target={"kind": "frequency", "claims": "n", "exposure": 1})
    assert items(policies)["modelled"] == (10, None) and "__incurred" not in policies.rows.column_names
    policies = cleaned(book, target={"kind": "pure_premium", "amount": "n", "exposure": 1})
    assert items(policies)["modelled"] == (None, 10) and policies.loading == 1
    assert not items(cleaned(book, target={"kind": "premium", "premium": "n"}))


@pytest.mark.parametrize(("unit", "given"), [("months", [12, 12, 6]), ("days", [365, 366, 182.625])])
def test_exposure_is_in_years(cleaned, unit, given):
    target = {"kind": "frequency", "claims": "n", "exposure": "exposure", "exposure_unit": unit}
    assert cleaned(POLICIES[:3].assign(n=1, exposure=given), target=target).rows["__weight"].to_pylist() == [1, 1, 0.5]


def test_the_date_picks_the_term(cleaned):
    book = {
        "policy": "A",
        "age": [30, 31, 32],
        "start": ["2023-03-01", "2024-03-01", "2024-06-01"],
        "end": ["2024-03-01", "2025-03-01", "2024-06-30"],
    }
    days = ["28/02/2023", "01/03/2023", "01/03/2024", "15/06/2024", "01/03/2025"]
    listing = {"policy": "A", "day": days, "paid": [1, 2, 4, 8, 16]}
    settings = {"target": {"kind": "risk_premium"}, "data": LAX | {"id": None, "term": ["start", "end"]}}
    policies = cleaned(book, listing, claims={"date": "day"}, **settings)
    assert policies.rows["__incurred"].to_pylist() == [2, 20, 8] and items(policies)["unmatched"] == (1, 1)
    with pytest.raises(UserError, match=r"5 claims fit several policies.*row 2: 'A'.*\[claims\] date"):
        cleaned(book, listing, **settings)


def test_keys_match_however_they_were_saved(cleaned):
    book = {"policy": [7.0, 7.0], "start": ["2023-03-14", "2024-03-14"], "age": 30}
    listing = {"Policy ": [" 7", "Total"], "START": ["14/03/2024", None], "Paid": ["$1,200", "$1,200"]}
    key = ["policy", "start"]
    policies = cleaned(book, listing, target=RISK | {"exposure": 1}, data={"id": key}, claims={"on": key})
    assert policies.rows["__incurred"].to_pylist() == [0, 1200] and items(policies)["source"] == (1, 1200)


def test_the_usable_row_of_a_repeated_id_takes_the_claim(cleaned):
    book = {"policy": ["A", "A", "B"], "age": 30, "exposure": 1, "status": ["old", "live", "old"]}
    policies = cleaned(book, {"policy": ["A", "B"], "paid": [5, 90]}, target=RISK, data={"where": "status = 'live'"})
    assert policies.rows["__incurred"].to_pylist() == [5]
    assert items(policies)["excluded"] == (1, 90)  # by where, so it is not held against the limit


def test_lost_claims_stop_the_refresh(cleaned):
    book = pd.DataFrame({"policy": range(100), "age": 30, "exposure": [0] + [1] * 99, "n": [20] + [1] * 99})
    with pytest.raises(UserError, match=r"(?s)16.8% of the claims by number.*1 × exposure is zero"):
        cleaned(book, target={"kind": "frequency", "claims": "n", "exposure": "exposure"})
    listing = pd.DataFrame({"policy": [*range(1, 100), 777, 778], "paid": [10] * 99 + [500, -500]})
    with pytest.raises(UserError, match=r"(?s)claims by amount.*2 × no policy has its policy.*row 101: '777'"):
        cleaned(book, listing, target=RISK)
    with pytest.raises(UserError, match=r"(?s)claims by number.*paid is not a number"):
        cleaned(book, listing.assign(paid="tbc"), target=RISK)
    with pytest.raises(UserError, match="net of recoveries"):
        cleaned(book, {"policy": [1, 2], "paid": [5, -9]}, target=RISK)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": RISK | {"exposure": 2}}, "exposure must name a column, or be 1"),
        ({"target": RISK | {"amount": "age"}}, r"amount comes from the \[claims\] listing"),
        ({"target": {"kind": "premium", "premium": "exposure"}}, r"\[claims\] has no meaning"),
        ({"target": RISK, "claims": {"date": "day"}}, r"date needs.*\[data\] term"),
        ({"target": RISK, "claims": {"amount": "cost"}}, r"claims.csv has no column 'cost', which \[claims\] amount"),
    ],
)
def test_mistakes_are_named(cleaned, settings, message):
    with pytest.raises(UserError, match=message):
        cleaned(POLICIES, LISTING, **settings)


@needs_shared
def test_the_pricing_game_reconciles():
    policies = clean(load_project(SHARED / "pricing_game.toml").column_plan)
    source, *parts = items(policies).values()
    assert source == pytest.approx((14_243, 11_724_608.37), abs=0.005) == tuple(np.sum(parts, axis=0))
    assert items(policies)["not_positive"][0] == 1263 + 589
    assert policies.rows["__actual"].to_numpy().sum() * policies.loading == pytest.approx(11_724_608.37)
