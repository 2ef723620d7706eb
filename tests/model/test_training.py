"""Training and intervals, against known truth."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from support import OVERFITTED, TUNED, Book, target

from shap_assets.errors import UserError
from shap_assets.model import refits, training
from shap_assets.model.additive import fit_additive
from shap_assets.model.sample import Sample
from shap_assets.model.targets import FAMILIES
from shap_assets.onboarding.demo import CONSTRUCTION, DEDUCTIBLES, generate


def test_the_true_effects_are_recovered(published):
    table = published.query("FROM relativities WHERE peer_group = 'all' AND feature = 'construction'").set_index(
        "level"
    )
    for level, effect in CONSTRUCTION.items():
        assert np.log(table.relativity[level] / table.relativity["Frame"]) == pytest.approx(effect - 0.2, abs=0.06)
    top = published.query("FROM interactions WHERE peer_group = 'all' AND rank = 1").iloc[0]
    assert {top.feature_a, top.feature_b} == {"state", "wind_cover"}
    within = published.query("FROM importance WHERE peer_group = 'state=FL' AND feature = 'state'").iloc[0]
    assert within["rank"] == 1 < within.rank_within


def test_every_group_has_intervals(published):
    table = published.query("FROM relativities WHERE NOT suppressed")
    base, others = table[table.is_base], table[~table.is_base]
    assert ((others.ci_low < others.relativity) & (others.relativity < others.ci_high)).all()
    assert (base[["ci_low", "ci_high"]] == 1).all(axis=None)


@pytest.mark.parametrize("most_rows", [10**6, 1000])  # whole refits, and thinned ones
@pytest.mark.parametrize("copies", [1, 4])
def test_intervals_have_the_textbook_width(tmp_path, monkeypatch, most_rows, copies):
    """A difference of two means has standard error 2σ/√n, and copies of a policy add nothing."""
    monkeypatch.setattr(refits, "REFIT_ROWS", most_rows)
    rng, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame({"holder": range(n), "flag": np.arange(n) % 2, "coverage_limit": 1})
    frame["premium"] = np.exp(frame.flag + rng.normal(0, 0.5, n))
    book = Book(
        tmp_path,
        pd.concat([frame] * copies),
        data={"id": None, "split_by": "holder"},
        features={"numeric": [], "categorical": [], "boolean": ["flag"]},
        peer_groups={"by": []},
        model=TUNED | {"holdout": 0},
        relativities={"refits": 60},
    )
    book.publish()
    row = book.query("FROM relativities WHERE NOT is_base").iloc[0]
    assert np.log(row.ci_high / row.relativity) == pytest.approx(2 * 2 * 0.5 / np.sqrt(n), rel=0.25)


@pytest.mark.parametrize("kind", FAMILIES)
def test_trees_after_curves_equal_xgboosts_own_fit_from_a_margin(kind):
    rng, family = np.random.default_rng(1), FAMILIES[kind]
    X = rng.integers(6, size=(2000, 3)).astype(np.float32)
    actual = rng.gamma(4, np.exp(0.3 * X[:, 0] + 0.1 * X[:, 1] * X[:, 2]) / 40)
    sample = Sample(X, (False,) * 3, actual, rng.uniform(0.5, 2, len(X)), np.arange(len(X), dtype=np.uint64))
    additive = fit_additive(family, sample, [0] * 3)
    params = training.common_params(family, sample, ()) | {"max_depth": 2, "lambda": 30}
    ours = training.fit(training.Recipe(params, 8, curves=True), family, sample, additive)

    data = xgb.DMatrix(X, family.label(actual), weight=sample.weight, base_margin=additive.predict(X))
    expected = xgb.train(params, data, 8).predict(data, output_margin=True)
    assert np.abs(expected - additive.predict(X)).max() > 0.05
    assert_allclose(ours.inplace_predict(X, predict_type="margin"), expected, atol=1e-4)


def test_training_is_deterministic_and_blind_to_the_holdout(tmp_path):
    first = Book(tmp_path / "first", model=TUNED)
    first.publish()
    held = first.frame.policy_no.isin(first.query("FROM predictions WHERE split = 'holdout'").policy_id)
    second = Book(
        tmp_path / "second", first.frame.assign(premium=first.frame.premium * np.where(held, 1.1, 1)), model=TUNED
    )
    second.publish()
    for query in ("SELECT content FROM model", "SELECT factor, level, relativity FROM tariff"):
        assert first.query(query).equals(second.query(query))


def test_the_holdout_follows_the_md5_of_split_by(book):
    from hashlib import md5

    policies, _ = book.set(data={"split_by": "units"}).cleaned()
    draws = [int.from_bytes(md5(f"{units:.0f}".encode()).digest()[:8], "little") / 2**64 for units in policies.units]
    assert list(policies["__holdout"]) == [draw < 0.2 for draw in draws]


@pytest.mark.parametrize("model", [TUNED, {}])
def test_monotone_constraints_hold_against_the_data(book, model):
    book.set(model=model | {"monotone": {"deductible": 1, "units": -1}}).publish()
    fitted = book.build().model
    rows = fitted.inputs(book.build().fetch(np.arange(200)))
    for name, grid, direction in (("deductible", list(DEDUCTIBLES), 1), ("units", range(5, 500, 15), -1)):
        at = [feature.name for feature in fitted.features].index(name)
        rates = [fitted.explainer.model.raw_prediction(np.where(np.arange(6) == at, x, rows)) for x in grid]
        assert (direction * np.diff(rates, axis=0) > -1e-5).all()
        factors = book.query("FROM tariff WHERE factor = ? ORDER BY level_order", name).relativity
        assert (direction * np.diff(factors) > -1e-12).all()


@pytest.mark.parametrize("kind", ["frequency", "severity", "pure_premium"])
def test_default_training_balances_on_every_kind(tmp_path, kind):
    book = Book(tmp_path, generate(5000), target=target(kind), model=TUNED, relativities={"refits": 3})
    book.publish()
    assert book.value(
        "SELECT value FROM model_metrics WHERE split = 'train' AND metric = 'actual_over_expected'"
    ) == pytest.approx(1, abs=0.08)


def test_features_with_nothing_in_them(book):
    book.save(book.frame.assign(units=7, year_built=np.nan, construction=np.nan, wind_cover=True))
    book.set(model=TUNED, relativities={"refits": 3}, peer_groups={"by": []}).publish()
    table = book.query("FROM importance WHERE peer_group = 'all'").set_index("feature")
    assert table.importance[["units", "year_built", "construction", "wind_cover"]].max() < 1e-5


def test_a_flat_rate_has_no_nan(book):
    book.save(book.frame.assign(premium=book.frame.coverage_limit / 128))
    book.set(model=TUNED, relativities={"refits": 3})
    assert book.cli("refresh") == 0
    for table in ("importance", "relativities", "model_metrics", "tariff", "tariff_summary"):
        assert (
            book.value(
                f"SELECT count(*) FROM {table} t WHERE t::VARCHAR ILIKE '%: nan%' OR t::VARCHAR ILIKE '%: -nan%'"
            )
            == 0
        )


def test_an_overfitted_model_is_not_published(book):
    book.publish()
    before = book.release
    with pytest.raises(UserError, match=r"beats_a_constant failed.*worse than a constant"):
        book.set(model=OVERFITTED).publish()
    assert book.release == before
