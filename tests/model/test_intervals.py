"""Intervals, against known truth and textbook formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import TUNED, Book, target

from shap_assets.factors import pooling
from shap_assets.model import refits

FLAG = {"numeric": [], "categorical": [], "boolean": ["flag"]}


def relativities(folder, frame, **sections):
    usual = {"data": {"id": None}, "features": FLAG, "peer_groups": {"by": []}, "relativities": {"refits": 64}}
    book = Book(folder, frame.assign(coverage_limit=1), **(usual | {"model": TUNED} | sections))
    table = book.result("relativities").relativities.to_pandas()
    return table[~table.is_base & ~table.suppressed]


def half_width(table):
    return np.log(table.ci_high / table.ci_low).to_numpy() / 2


def test_the_demo_has_each_states_own_wind_loading(published):
    table = published.query("FROM relativities WHERE feature = 'wind_cover' AND NOT is_base").set_index("peer_group")
    for state, loading in (("FL", 0.51), ("CA", 0.06)):
        row = table.loc[f"state={state}"]
        assert abs(np.log(row.relativity)) == pytest.approx(loading, abs=0.1)


@pytest.mark.parametrize("name", ["relativities", "curves"])
def test_every_shown_level_has_an_interval_around_it(published, name):
    table = published.query(f"FROM {name}")
    shown = table[table.relativity.notna() & ~table.is_base]
    assert ((shown.ci_low <= shown.relativity) & (shown.relativity <= shown.ci_high)).all()
    assert (shown.ci_low < shown.ci_high).all()
    assert (table[table.is_base][["ci_low", "ci_high"]] == 1).all(axis=None)
    assert table[table.relativity.isna()][["ci_low", "ci_high"]].isna().all(axis=None)


@pytest.mark.parametrize(("copies", "most_rows"), [(1, 10**6), (4, 10**6), (1, 600)])  # the last is thinned
def test_intervals_have_the_textbook_width(tmp_path, monkeypatch, copies, most_rows):
    """A difference of two means has standard error 2σ/√n, and copies of a policy add nothing."""
    monkeypatch.setattr(refits, "REFIT_ROWS", most_rows)
    rng, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame({"holder": range(n), "flag": np.arange(n) % 2, "few": np.arange(n) < 300})
    frame["premium"] = np.exp(frame.flag + rng.normal(0, 0.5, n))
    table = relativities(
        tmp_path,
        pd.concat([frame] * copies),
        data={"id": None, "split_by": "holder"},
        model=TUNED | {"holdout": 0},
        peer_groups={"by": [], "named": {"some": "few"}},
        relativities={"refits": 200},
    )
    assert list(table.peer_group) == ["all", "some"]
    assert_allclose(half_width(table), 1.96 * 2 * 0.5 / np.sqrt([n, 300]), rtol=0.25)


@pytest.mark.parametrize(
    ("kind", "features", "model"),
    [
        ("rate_on_line", ["region"], TUNED),
        ("frequency", ["region"], TUNED),
        ("rate_on_line", ["region"], {"rounds": 5, "params": {"max_depth": 1}}),  # it can see no interaction
        ("rate_on_line", [], TUNED),  # the groups are defined by a column that the model lacks
    ],
)
def test_groups_intervals_cover_their_own_effects(tmp_path, kind, features, model):
    rng, n, regions = np.random.default_rng(1), 15_000, 150
    region, flag, own = rng.integers(regions, size=n), rng.random(n) < 0.35, rng.normal(0.2, 0.08, regions)
    if kind == "frequency":
        own = 3 * own
    frame = pd.DataFrame({"region": region, "flag": flag, "exposure": 1})
    rate = np.exp(own[region] * flag + np.sin(region) / 4)
    frame = frame.assign(premium=rate * rng.lognormal(0, 0.3, n), claims=rng.poisson(rate / 2))
    sections = {"features": FLAG | {"categorical": features}, "peer_groups": {"by": ["region"]}, "target": target(kind)}
    table = relativities(tmp_path, frame, model=model, **sections)
    table = table[(table.feature == "flag") & table.peer_group.str.startswith("region")]
    truth = np.exp(own[table.peer_group.str.removeprefix("region=").astype(int)])
    assert len(table) == regions
    assert 0.9 <= ((table.ci_low <= truth) & (truth <= table.ci_high)).mean() < 1
    if kind == "rate_on_line":
        assert half_width(table).mean() < 1.96 * 0.3 / np.sqrt(80 * 0.35 * 0.65)  # that of a region alone


def test_a_level_that_the_model_never_split_on_gets_the_interval_of_its_own_data(tmp_path):
    rng, n = np.random.default_rng(2), 2000
    frame = pd.DataFrame({"flag": np.arange(n) < 60})
    frame["premium"] = rng.lognormal(0, 0.15, n) * np.where(frame.flag, 1.5, 1)
    row = relativities(tmp_path, frame, model={"rounds": 20, "params": {"min_child_weight": 100}}).iloc[0]
    assert row.ci_low == row.relativity == 1
    assert 1.5 < row.ci_high < 1.65


@pytest.mark.parametrize("model", [TUNED, {"rounds": 30, "params": {"max_depth": 2}}])
def test_twins_have_intervals_that_allow_either_to_be_the_cause(tmp_path, model):
    rng, n = np.random.default_rng(3), 2000
    frame = pd.DataFrame({"flag": rng.random(n) < 0.3})
    frame = frame.assign(twin=frame.flag, premium=np.exp(0.4 * frame.flag + rng.normal(0, 0.1, n)))
    table = relativities(tmp_path, frame, features=FLAG | {"boolean": ["flag", "twin"]}, model=model)
    assert len(table) == 4
    assert (table.ci_low < 1.02).all() and (table.ci_high > np.exp(0.38)).all()


def test_pooling_equals_the_posterior_from_dense_algebra(monkeypatch):
    """Fix the spreads at one point of the grid, where the posterior is plainly normal."""
    rng, count = np.random.default_rng(4), 6
    levels = pooling.Departures(rng.normal(0, 0.2, count), rng.uniform(5, 200, count), rng.normal(size=count))
    point = 1 + 2 * len(pooling.SPREADS) + 8
    monkeypatch.setattr(pooling, "_chances", lambda likelihood, *_: np.eye(likelihood.shape[1])[[point]])
    zero = np.zeros(count, int)
    mean, variance = pooling.pool(levels, pooling.Departures(*(x[:1] for x in levels)), zero, zero[:1], zero[:1] > 0)

    slope, own = pooling.SPREADS[8] * np.array(pooling.SHAPES[2])
    prior = 1e4 + slope**2 * np.outer(levels.position, levels.position) + own**2 * np.eye(count)
    posterior = np.linalg.inv(np.linalg.inv(prior) + np.diag(levels.precision))
    contrast = (np.eye(count) - np.eye(count)[0])[1:]
    assert_allclose(mean[1:], contrast @ posterior @ (levels.precision * levels.size), atol=1e-6)
    assert_allclose(variance[1:], np.diag(contrast @ posterior @ contrast.T), rtol=1e-4)


AWKWARD = {
    "tiny": lambda d: d[:32],
    "no noise": lambda d: d.assign(premium=np.exp(d.x + d.flag * (d.zone == "A"))),
    "one claim": lambda d: d.assign(claims=(d.index == 1) * 1),
    "one holder each side": lambda d: d.assign(holder=d.index % 31),
    "wild values": lambda d: d.assign(x=np.where(d.index % 50, d.x * 1e-20, 1e30), exposure=10.0 ** (d.index % 9 - 5)),
    "blanks": lambda d: d.assign(x=d.x.where(d.claims == 0), zone=d.zone.where(d.index < 3)),
    "a category each": lambda d: d.assign(zone=d.index),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["rate_on_line", "risk_premium"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_books_get_finite_intervals(tmp_path, case, kind):
    rng, n = np.random.default_rng(5), 400
    frame = pd.DataFrame({"x": rng.random(n), "zone": rng.choice(list("ABC"), n), "flag": rng.random(n) < 0.5})
    frame = frame.assign(id=range(n), holder=range(n), exposure=1.0, premium=rng.lognormal(0, 0.3, n))
    frame = AWKWARD[case](frame.assign(claims=rng.poisson(0.3, n)))
    claims = frame.loc[frame.index.repeat(frame.claims), ["id"]]
    claims.assign(amount=rng.lognormal(7, 1, len(claims))).to_csv(tmp_path / "claims.csv", index=False)
    sections = {
        "data": {"id": "id", "split_by": "holder"},
        "features": FLAG | {"numeric": ["x"], "categorical": ["zone"]},
    }
    if kind == "risk_premium":
        sections["target"] = {"kind": kind, "exposure": "exposure", "premium": None, "limit": None}
        sections["claims"] = {"path": "claims.csv", "on": ["id"], "amount": "amount"}
    table = relativities(tmp_path, frame, peer_groups={"by": ["flag"]}, **sections)
    assert len(table) and np.isfinite(np.log(table[["ci_low", "relativity", "ci_high"]])).all(axis=None)
