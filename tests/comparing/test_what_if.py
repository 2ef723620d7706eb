"""A what-if is the price that the changed risk would be quoted."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shap_assets import UserError


def test_becoming_another_policy_gives_that_policys_prices(priced):
    """Its expression features are not set, so they must follow `units` and `state`."""
    other = priced.sql("FROM policies JOIN predictions USING (policy_id) WHERE coastal AND units > 200").iloc[0]
    start = priced.sql("SELECT policy_id FROM policies WHERE NOT coastal AND units < 30").policy_id[0]
    names = [
        *priced.sql("FROM features WHERE feature NOT IN ('size', 'coastal', 'exposed')").feature,
        "units",
        "coverage_limit",
    ]
    cases = priced.what_if(start, {name: other[name] for name in names})
    tariff = priced.sql(
        "SELECT product(relativity) * any_value(base_rate) FROM policy_tariff, tariff_summary WHERE policy_id = ?",
        other.policy_id,
    ).iloc[0, 0]
    own = priced.explain(start).iloc[-2]
    assert list(cases.case) == ["as it is", "what if"] and cases["amount (given)"][1] == other.amount
    assert_allclose(cases.predicted, [own.rate, other.predicted], rtol=1e-6)
    assert_allclose(cases.amount, [own.amount, other.predicted * other.coverage_limit], rtol=1e-6)
    assert cases.tariff_amount[1] == pytest.approx(tariff * other.coverage_limit)
    assert cases.change_pct[1] == pytest.approx(100 * (cases.amount[1] / own.amount - 1), rel=1e-5)


def test_every_combination_is_priced(prices, priced, capsys):
    words = ["--set", "Deductible=5000, 1e6", "--set", "state=tx,oh", "--set", "year_built="]
    assert prices.cli("explain", "P-1042", *words, "--csv") == 0
    cases = pd.read_csv(io.StringIO(capsys.readouterr().out))[1:]
    assert cases[["deductible", "state"]].to_numpy().tolist() == [[5e3, "TX"], [5e3, "OH"], [1e6, "TX"], [1e6, "OH"]]
    risk = prices.frame[prices.frame.policy_no == "P-1042"].iloc[[0] * 4]
    quotes = priced.quote(risk.assign(deductible=list(cases.deductible), state=list(cases.state), year_built=np.nan))
    assert_allclose(cases[["amount", "tariff_amount"]], quotes[["amount", "tariff_amount"]])
    assert prices.cli("explain", "P-1042", *words) == 0
    said = capsys.readouterr().out
    assert f"{cases.tariff_amount[1]:,.0f}" in said and "deductible is outside the training range" in said


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("deductable=5", "did you mean 'deductible'"),
        ("premium=5", "does not depend on a column 'premium'"),
        ("deductible=high", "'high', which is not a number"),
        ("deductible=10,000", "no separator"),
        ("construction=Fraem", "did you mean 'Frame'"),
        ("deductible", "COLUMN=VALUE"),
    ],
)
def test_a_slip_is_refused(prices, capsys, setting, named):
    assert prices.cli("explain", "P-1042", "--set", setting) == 1
    assert named in capsys.readouterr().err


def test_too_many_cases_are_refused(priced):
    with pytest.raises(UserError, match="40,000 cases"):
        priced.what_if("P-1042", {"units": range(1, 201), "deductible": range(200)})
