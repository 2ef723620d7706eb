"""Comparisons and waterfalls, against Shapley values by brute force on the library's own predictions."""

from itertools import combinations
from math import factorial

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from shap_assets.comparing.stored import stored_model


def rows_of(book, condition):
    return book.sql(f"FROM policies JOIN predictions USING (policy_id) WHERE {condition}")


def brute_force(book, ours, theirs):
    """The weighted mean, over every pair of one of ours and one of theirs, of each feature's Shapley value."""
    model = stored_model(book.db)
    names = [feature.name for feature in model.features]
    a, b = np.indices((len(ours), len(theirs))).reshape(2, -1)
    weight = ours.weight.to_numpy()[a] * theirs.weight.to_numpy()[b]
    ours, theirs = pa.Table.from_pandas(ours[names]).take(a), pa.Table.from_pandas(theirs[names]).take(b)
    worth = {}
    for size in range(len(names) + 1):
        for kept in map(frozenset, combinations(names, size)):
            mixed = pa.table({name: (ours if name in kept else theirs)[name] for name in names})
            worth[kept] = np.average(model.reference_prediction(mixed), weights=weight)
    share = [factorial(k) * factorial(len(names) - k - 1) / factorial(len(names)) for k in range(len(names))]
    return {
        name: sum(share[len(kept)] * (worth[kept | {name}] - worth[kept]) for kept in worth if name not in kept)
        for name in names
    }


def test_two_weighted_groups_equal_brute_force(claimed):
    a, b = "state = 'LA' AND year = 2022", "state = 'WA' AND year = 2023"
    ours, theirs = rows_of(claimed, a), rows_of(claimed, b)
    steps = claimed.compare(a, b)
    assert list(steps) == ["step", "feature", "value", "other_value", "shap", "impact_pct", "rate"]
    expected = brute_force(claimed, ours, theirs)
    assert max(map(abs, expected.values())) > 0.05
    assert dict(zip(steps.feature[1:-1], steps.shap[1:-1], strict=True)) == pytest.approx(expected, abs=1e-5)
    actuals = [np.average(side.actual, weights=side.weight) for side in (theirs, ours)]
    assert_allclose(steps.rate.iloc[[0, -1]], actuals)


def test_a_policy_against_its_peers_equals_brute_force(claimed):
    peers = rows_of(claimed, "state = 'WA'")
    steps = claimed.explain("P-1042", peers="state = 'WA'").set_index("feature")
    expected = brute_force(claimed, rows_of(claimed, "policy_id = 'P-1042'"), peers)
    assert steps.shap[list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)
    assert np.log(steps.rate.iloc[0]) == pytest.approx(np.average(peers.log_predicted, weights=peers.weight), abs=1e-5)
    assert steps.other_value["state"] == "WA"


def test_prices_run_from_one_geometric_mean_to_the_other(priced):
    ours, theirs = rows_of(priced, "state = 'FL' AND year = 2025"), rows_of(priced, "state = 'FL' AND year = 2022")
    steps = priced.compare("state = 'FL' AND year = 2025", "state = 'FL' AND year = 2022").set_index("feature")
    assert list(steps.index[[0, -1]]) == ["(from)", "(unexplained)"]
    assert_allclose(np.log(steps.rate.iloc[[0, -1]]), [np.log(theirs.actual).mean(), np.log(ours.actual).mean()])
    assert_allclose(steps.rate.iloc[0] * np.cumprod(1 + steps.impact_pct[1:] / 100), steps.rate[1:])
    assert steps.shap[1:-1].sum() == pytest.approx(ours.log_predicted.mean() - theirs.log_predicted.mean(), abs=1e-5)
    assert steps.shap["state"] == steps.shap["coastal"] == 0

    assert list(steps.loc["year", ["value", "other_value"]]) == ["2025", "2022"]
    assert steps.value["wind_cover"] == f"true ({ours.wind_cover.mean():.0%})"
    assert steps.other_value["year_built"] == f"mean {theirs.year_built.mean():.0f}"


def test_a_renewal_is_reconciled_in_money(prices, capsys):
    new, old = prices.frame.premium[[1, 0]]
    assert prices.cli("compare", "P-1002", "P-1001") == 0
    assert f"from {old:,.0f} to {new:,.0f}: {100 * (new / old - 1):+,.1f}%" in capsys.readouterr().out


def test_no_claims_is_not_called_unexplained(claims, claimed, capsys):
    free = claims.frame.policy_no[claims.frame.claims == 0].iloc[0]
    for words in (["explain", free], ["explain", free, "--peers", "all"], ["compare", free, "all"]):
        assert claims.cli(*words) == 0
        said = capsys.readouterr().out
        assert "unexplained" not in said and "-100.0%" not in said
        assert f"×{claims.value('SELECT loading FROM release'):.3f}. " in said
    assert np.isnan(claims.query("FROM explain_policy(?)", free).impact_pct.iloc[-1])
    steps = claimed.compare("claims = 0", "all")
    assert np.isfinite(steps.rate[:-1]).all() and steps.iloc[-1, 2:].isna().all()


def test_each_percentile_is_labelled(prices, capsys):
    frame = prices.frame.set_index("policy_no")
    assert prices.cli("explain", "P-1042", "--peers", "units > 100") == 0
    lines = capsys.readouterr().out.splitlines()
    header = next(line for line in lines if line.startswith("Peer group"))
    assert header.index(" rate on line") < header.index("model's") < header.index("premium")
    own = frame.loc["P-1042"]
    for start, peers in (("all ", frame[frame.year == own.year]), ("the peers", frame[frame.units > 100])):
        count, rate, _, premium = next(line for line in lines if line.startswith(start)).split()[-4:]
        gaps = own.premium / own.coverage_limit - peers.premium / peers.coverage_limit, own.premium - peers.premium
        expected = [f"{50 + 50 * np.sign(gap).mean():.0f}" for gap in gaps]
        assert [count, rate[:-2], premium[:-2]] == [f"{len(peers):,}", *expected]
