"""The tariff's tables, fitted to log rates whose true form is known."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from shap_assets.errors import UserError
from shap_assets.factors.banding import band
from shap_assets.model.features import Feature
from shap_assets.tariff import fitting
from shap_assets.tariff.design import Shape
from shap_assets.tariff.policyholders import Policyholders
from shap_assets.tariff.rates import RateTable

STATES = {"OH": 0.0, "FL": 0.6, "TX": 0.3, "NY": -0.2}
DEDUCTIBLES = [500.0, 1000.0, 5000.0, 25000.0, 100000.0]


def risks(n=4000, seed=0):
    """Large buildings take high deductibles, and Florida takes wind cover."""
    rng = np.random.default_rng(seed)
    size, state = rng.normal(size=n), rng.choice(list(STATES), n, p=[0.4, 0.25, 0.2, 0.15])
    return pd.DataFrame(
        {
            "size": np.exp(size + 4).round(1),
            "deductible": np.take(DEDUCTIBLES, np.searchsorted([0, 1, 2, 3], size + rng.normal(size=n))),
            "state": state,
            "wind": rng.random(n) < np.where(state == "FL", 0.7, 0.2),
            "colour": rng.choice(list("rgb"), n),
        }
    )


def additive(d):
    return d.state.map(STATES) - 0.2 * np.log(d.deductible) - 0.1 * np.log(d["size"]) + 0.15 * d.wind


def interacting(d):
    return additive(d) + 0.5 * (d.state == "FL") * d.wind - 0.1 * (d["size"] > 100) * np.log(d.deductible / 500)


class Formula(NamedTuple):
    """A model whose log rate is a function of a DataFrame."""

    log_rate: Callable
    features: list

    def predict(self, policies, **changes):
        return np.asarray(self.log_rate(policies.to_pandas().assign(**changes)), float)

    def effects(self, policies, reference):
        at_reference = [self.predict(policies, **{name: value}) for name, value in reference.to_pylist()[0].items()]
        return (self.predict(policies) - at_reference).T


def fit(frame, log_rate, kind="rate_on_line", overrides=None, unit=None, **shape):
    """Fit to `log_rate` as if it were the model. Its effects stand in for SHAP values."""
    kinds = {name: {"f": "numeric", "b": "boolean"}.get(frame[name].dtype.kind, "categorical") for name in frame}
    columns = {name: pa.array(frame[name], pa.string() if kinds[name] == "categorical" else None) for name in frame}
    n = len(frame)
    unit = np.arange(n) if unit is None else unit
    policies = pa.table(columns | {"__weight": np.ones(n), "__unit": unit, "__holdout": np.zeros(n, bool)})
    banding = band(policies, kinds, 5, {}, {})
    model = Formula(log_rate, [Feature(name, kinds[name], at) for at, name in enumerate(frame)])
    effects = model.effects(policies, banding.reference).T
    explained = {f"__{role}_{at}": effect for at, effect in enumerate(effects) for role in ("shap", "effect")}
    defaults = {"max_bands": 12, "two_way_tables": 20, "controls": [], "bands": {}, "monotone": {}}
    return fitting.fit_tariff(
        policies,
        pa.table(explained),
        pa.table({"__log_predicted": model.predict(policies)}),
        model,
        banding.by_feature,
        banding.reference,
        kind,
        Shape(**defaults | shape, min_level_policies=10),
        overrides or {},
    )


def rates(factors, frame):
    return RateTable(1.0, factors).rates(pa.Table.from_pandas(frame))


def table(factors, name):
    (factor,) = (own for own in factors if own.name == name)
    return pd.Series(factor.relativities, factor.axes[0].labels).dropna()


@pytest.mark.parametrize("kind", ["rate_on_line", "frequency", "severity", "pure_premium"])
def test_a_multiplicative_truth_is_recovered_against_the_base_levels(kind):
    factors = fit(risks(), additive, kind).selected
    assert [factor.name for factor in factors] == ["size", "deductible", "state", "wind"]  # colour does nothing
    assert_allclose(np.log(table(factors, "state")[list(STATES)]), list(STATES.values()), atol=0.005)
    assert_allclose(table(factors, "deductible"), (np.array(DEDUCTIBLES) / 500) ** -0.2, rtol=0.02)
    assert table(factors, "state")["OH"] == table(factors, "wind")["false"] == 1


def test_one_way_tables_hold_what_each_levels_own_policies_pay_for_it():
    frame = risks()
    factors = fit(frame, interacting).selected
    assert {"size × deductible", "state × wind"} <= {factor.name for factor in factors}
    for name, base in ("deductible", 500.0), ("state", "OH"), ("wind", False):
        effect = interacting(frame) - interacting(frame.assign(**{name: base}))
        assert_allclose(np.log(table(factors, name)), effect.groupby(frame[name]).mean(), atol=0.07)
    for factor in factors[4:]:
        assert np.log(rates([factor], frame)).mean() == pytest.approx(0, abs=1e-9)


def test_near_twins_keep_the_effects_that_the_model_gives_them():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 5000)
    frame = pd.DataFrame({"age": age, "licensed": age - 18 - rng.exponential(2, 5000)})
    ages = table(fit(frame, lambda d: 0.02 * d.age - 0.02 * d.licensed, two_way_tables=0).selected, "age")
    assert np.log(ages.iloc[-1] / ages.iloc[0]) == pytest.approx(0.02 * 55, rel=0.15)


@pytest.mark.parametrize("seed", range(6))
def test_monotone_holds_for_every_risk_whatever_the_model_says(seed):
    rng, frame = np.random.default_rng(seed), risks(1500, seed)
    frame.loc[:40, "size"] = np.nan
    slopes = dict(zip(STATES, rng.normal(0, 0.15, 4), strict=True))

    def unruly(d):
        size = np.log(d["size"].fillna(50))
        return (d.state.map(slopes) + 0.1 * np.sin(2 * size) - 0.05) * np.log(d.deductible / 500) + size * (
            0.2 - 0.4 * d.wind
        )

    directions = {"deductible": -1, "size": 1, "wind": 1}
    overrides = [None, {"state": {"FL": 1.8}}, {"deductible": {"5000": 0.95}}][seed % 3]
    proposal = fit(frame, unruly, monotone=directions, overrides=overrides)
    axes = {
        "deductible": DEDUCTIBLES,
        "size": [*np.geomspace(1, 3000, 60), np.nan],
        "wind": [False, True],
        "state": [*STATES, "never seen"],
        "colour": list("rgb"),
    }
    grid = pd.DataFrame(product(*axes.values()), columns=list(axes))
    assert any(len(factor.axes) == 2 for factor in proposal.indicated)
    for factors in proposal.indicated, proposal.selected:
        logs = np.log(rates(factors, grid)).reshape([len(own) for own in axes.values()])
        for at, direction in enumerate(directions.values()):
            assert np.nanmin(direction * np.diff(logs[:, :-1] if at == 1 else logs, axis=at)) > -1e-12


def test_an_override_holds_for_every_risk_and_the_other_factors_move_round_it():
    frame = risks()
    plain, proposal = fit(frame, interacting), fit(frame, interacting, overrides={"state": {"fl": 1.1}})
    assert_allclose(rates(proposal.indicated, frame), rates(plain.selected, frame), rtol=1e-12)
    assert table(proposal.selected, "state")["FL"] == 1.1
    assert table(proposal.selected, "state")["TX"] == table(plain.selected, "state")["TX"]
    florida, ohio = (rates(proposal.selected, frame.assign(state=state)) for state in ("FL", "OH"))
    assert_allclose(florida / ohio, 1.1, rtol=1e-12)
    # Wind cover goes with Florida, so it takes up some of what Florida no longer pays.
    assert table(proposal.selected, "wind")["true"] > 1.1 * table(plain.selected, "wind")["true"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"state": {"FLA": 2}}, "no level 'FLA' .did you mean 'FL'"),
        ({"state": {"OH": 2}}, "OH is the base level"),
        ({"deductible": {"(1, 2]": 2}}, r"no band '\(1, 2\]': its bands are \(-inf, 500\]"),
        ({"deductible": {"2000": 0.8, "(1000, 5000]": 0.7}}, "two relativities"),
        ({"deductible": {"5000": 1.2}}, "never rises"),
    ],
)
def test_overrides_that_cannot_hold_are_refused(overrides, words):
    with pytest.raises(UserError, match=words):
        fit(risks(1000), additive, overrides=overrides, monotone={"deductible": -1})


def test_a_feature_that_does_nothing_can_be_overridden():
    assert (
        table(fit(risks(), additive, overrides={"colour": {"g": 1.0, "r": 1.0, "b": 1.0}}).selected, "colour")
        .eq(1)
        .all()
    )


def test_a_control_is_held_at_its_base_level_and_never_rated():
    factors = fit(risks(), interacting, controls=["state"]).selected
    assert not any("state" in factor.features for factor in factors)
    assert np.log(table(factors, "wind")["true"]) == pytest.approx(0.15, abs=0.01)


def test_many_categories_are_zoned_about_the_average():
    rng = np.random.default_rng(1)
    effects = pd.Series(rng.normal(0, 0.3, 3000), [f"c{at}" for at in range(3000)])
    frame = risks(12_000).assign(town=rng.choice(effects.index, 12_000))
    proposal = fit(frame, lambda d: additive(d) + d.town.map(effects), overrides={"town": {frame.town[0]: 3.0}})
    towns, zones = table(proposal.indicated, "town"), proposal.roles["town"].zone
    assert len(towns) == frame.town.nunique() and 10 < towns.nunique() <= 20
    assert np.abs(np.log(towns) - effects[towns.index]).mean() < 0.04
    assert (np.diff(towns.groupby(zones[: len(towns)]).max()[1:]) > 0).all()
    assert list(towns.index[towns != table(proposal.selected, "town")]) == [frame.town[0]]


def test_a_sample_keeps_rare_levels(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_ROWS", 1000)
    frame = risks(30_000)
    frame.loc[:19, "state"] = "HI"
    factors = fit(frame, lambda d: additive(d).fillna(additive(d.assign(state="OH")) + 1), "frequency").selected
    assert np.log(table(factors, "state")["HI"]) == pytest.approx(1, abs=0.02)


def test_a_thin_level_leans_to_the_average():
    frame = risks()
    frame.loc[:1, "state"] = "HI"
    states = table(fit(frame, lambda d: d.state.map(STATES | {"HI": 2})).selected, "state")
    assert np.exp(0.3) < states["HI"] < np.exp(1)


def test_no_edge_is_one_policyholders_extreme():
    frame = risks(1000)
    frame.loc[:14, "deductible"] = 137.0
    factors = fit(frame, additive, unit=np.maximum(np.arange(1000), 14)).selected
    assert 137 < factors[1].axes[0].edges[0] < 500


@pytest.mark.parametrize("odd", [np.nan, 7.0])
def test_a_flat_book_keeps_one_table(odd):
    (factor,) = fit(risks(40).assign(size=odd), lambda d: np.zeros(len(d))).selected
    assert_allclose(rates([factor], risks(40)), 1)


@pytest.mark.parametrize("seed", range(4))
def test_thin_cells_are_counted_in_policyholders(seed):
    rng = np.random.default_rng(seed)
    cells, unit = rng.geometric(0.1, 2000), rng.geometric(0.1 / (seed + 1), 2000)
    holders = pd.Series(unit).groupby(cells).nunique().reindex(range(cells.max() + 1), fill_value=0)
    assert list(Policyholders(unit, 10).too_few(cells, np.bincount(cells))) == list(holders < 10)
