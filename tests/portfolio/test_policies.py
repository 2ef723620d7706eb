"""Premiums, the holdout, and the columns that must not move it."""

import hashlib

import numpy as np
import pandas as pd
import pytest

from shap_assets.errors import UserError

RNG = np.random.default_rng(0)
BOOK = pd.DataFrame(
    {
        "policy": [f"P{at}" for at in range(2000)],
        "age": RNG.integers(18, 80, 2000),
        "year": RNG.integers(2022, 2027, 2000),
        "premium": RNG.lognormal(6, 0.3, 2000).round(2),
        "score": ["tbc"] * 20 + list(range(1980)),
    }
)
PREMIUM = {"kind": "premium", "premium": "premium"}


def test_premiums_are_annual(cleaned):
    book = BOOK[:4].assign(premium=100, months=[12, 6, 3, 12], last=["90", "45", "tbc", "0"])
    rows = cleaned(book, target=PREMIUM, data={"term": "months"}, current_premium="last").rows
    assert rows["__actual"].to_pylist() == [100, 200, 400, 100]
    assert rows["__weight"].to_pylist() == rows["__scale"].to_pylist() == [1] * 4
    assert rows["__current"].to_pylist() == [90, 90, None, None]


def test_the_holdout_follows_the_md5_of_the_id(cleaned):
    rows = cleaned(BOOK, target=PREMIUM).rows
    units = [int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "little") for name in BOOK.policy]
    assert rows["__unit"].to_pylist() == units
    assert rows["__holdout"].to_pylist() == [unit < 0.2 * 2**64 for unit in units]


def test_a_holdout_in_time(cleaned):
    assert cleaned(BOOK, target=PREMIUM, holdout="year = 2026").rows["__holdout"].to_pylist() == list(BOOK.year == 2026)
    for condition, message in (("year = 2030", "holds none"), ("year > 0", "holds all"), ("yaer = 1", "not valid")):
        with pytest.raises(UserError, match=rf"\[model\] holdout.*{message}"):
            cleaned(BOOK, target=PREMIUM, holdout=condition)


def test_a_policy_with_no_id_keeps_its_side(cleaned):
    def sides(book, **more):
        settings = {"target": PREMIUM, "data": {"id": None, "keep": ["policy"]}} | more
        return cleaned(book, **settings).rows.to_pandas().set_index("policy")[["__unit", "__holdout"]]

    whole, part = sides(BOOK), sides(BOOK.sample(900, random_state=1))
    assert part.equals(whole.loc[part.index])
    described = {"data": {"id": None, "keep": ["policy", "year"]}, "peer_groups": {"named": {"high": "score > 9"}}}
    assert sides(BOOK, **described).equals(whole)
    exact = BOOK.assign(premium=BOOK.premium / 7)
    assert sides(exact.assign(premium=exact.premium.map("{:.15g}".format))).equals(sides(exact))  # as Excel saves it
    alike = sides(BOOK.assign(age=40, premium=100))
    assert alike["__unit"].is_unique and 0.17 < alike["__holdout"].mean() < 0.23


def test_a_feature_that_is_wholly_missing_is_refused(cleaned):
    with pytest.raises(UserError, match="'age' is missing for every policy"):
        cleaned(BOOK.assign(age=None), target=PREMIUM)


def test_a_period_is_a_year_in_full(cleaned):
    with pytest.raises(UserError, match=r"year is not a year of four digits.*row 2: '8'"):
        cleaned(BOOK[:3].assign(year=[8, 11, 97]), target=PREMIUM, data={"period": "year"})


def test_long_references_are_kept_exactly(cleaned):
    book = BOOK[:2].assign(short=[2**60 + 1, 3], long=[str(10**25 + 1), "3"])
    rows = cleaned(book, target=PREMIUM, data={"keep": ["short", "long"]}).rows
    assert rows.select(["short", "long"]).to_pydict() == {"short": [2**60 + 1, 3], "long": list(book.long)}
