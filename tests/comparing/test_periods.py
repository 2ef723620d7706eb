"""Mix against rate: by pandas, by `compare`, and on books whose truth is known."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import TUNED, Book, target

from shap_assets.comparing.periods import _time_features

NOISE, GROUPS, YEARS = 0.2, 20, [2023, 2024, 2025]


def test_movements_are_the_comparison_of_two_periods(priced):
    steps = priced.compare("state = 'FL' AND year = 2024", "state = 'FL' AND year = 2023").set_index("feature")
    moved = priced.sql("FROM movements WHERE peer_group = 'state=FL' AND period = 2024").set_index("feature")
    assert_allclose(moved[["shap", "impact_pct"]], steps.loc[moved.index, ["shap", "impact_pct"]], atol=1e-9)
    change = priced.sql("FROM rate_changes WHERE peer_group = 'state=FL' AND period = 2024").iloc[0]
    assert change.total_pct == pytest.approx(100 * (steps.rate.iloc[-1] / steps.rate.iloc[0] - 1))
    assert change.mix_pct == pytest.approx(100 * np.expm1(moved.shap.drop("year").sum()))
    assert 100 + change.total_pct == pytest.approx((100 + change.mix_pct) * (100 + change.rate_pct) / 100)


def test_totals_renewals_and_suppression_equal_pandas(prices):
    frame = prices.frame.assign(log_rate=lambda f: np.log(f.premium / f.coverage_limit))
    changes, least = prices.query("FROM rate_changes"), prices.value("SELECT min_level_policies FROM release")
    members = prices.query("FROM peer_group_members").groupby("peer_group").policy_id
    assert len(changes) == 3 * prices.value("SELECT count(*) FROM peer_groups WHERE status = 'ok'")
    for change in changes.itertuples():
        group = frame[frame.policy_no.isin(members.get_group(change.peer_group))]
        before, after = group[group.year == change.period - 1], group[group.year == change.period]
        assert change.total_pct == pytest.approx(100 * np.expm1(after.log_rate.mean() - before.log_rate.mean()))
        both = before.merge(after, on="client")
        expected = 100 * np.expm1((both.log_rate_y - both.log_rate_x).mean()) if len(both) >= least else np.nan
        assert (change.n_renewals, change.renewals_pct) == pytest.approx((len(both), expected), nan_ok=True)
    assert changes.renewals_pct.isna().any() and changes.renewals_pct.notna().any()


def test_claims_change_by_their_weighted_mean(claims):
    actual = claims.query("FROM benchmarks WHERE peer_group = 'all' AND period NOTNULL ORDER BY period").actual
    changes = claims.query("FROM rate_changes WHERE peer_group = 'all' ORDER BY period")
    assert_allclose(changes.total_pct, 100 * actual.pct_change()[1:])


def test_a_period_of_few_policyholders_is_suppressed_and_no_period_gives_no_rows(book):
    book.publish()
    assert book.query("FROM movements").empty and book.query("FROM rate_changes").empty
    frame = book.frame
    book.save(frame.assign(client=frame.policy_no.where(frame.year != 2024, "one fleet")))
    book.set(data={"period": "year", "split_by": "client"}).publish()
    changes = book.query("FROM rate_changes WHERE peer_group = 'all'").set_index("period")
    assert changes.suppressed.to_dict() == {2023: False, 2024: True, 2025: True, 2026: False}
    assert changes.filter(like="_pct").loc[[2024, 2025]].isna().all(axis=None)
    assert set(book.query("FROM movements").period) == {2023, 2026}


def test_time_is_known_by_any_name():
    period, rng = np.repeat([2020, 2021, 2022], 50), np.random.default_rng(0)
    columns = {
        "index": np.repeat([1.1, 1.0, 1.2], 50),
        "regime": period > 2020,
        "date": period + rng.random(150),
        "age": period - rng.integers(1950, 2000, 150).astype(float),
        "ticked": [True, None] * 75,
        "constant": np.ones(150),
    }
    assert _time_features(pa.table(columns | {"__period": period}), list(columns)) == {"index", "regime", "date"}


def drifting_book(seed, rows):
    """Each group's risks drift in their own way, and its rate moves by its own amount, which is returned in logs."""
    rng = np.random.default_rng(seed)
    group, year = rng.integers(GROUPS, size=rows), rng.integers(len(YEARS), size=rows)
    level = rng.normal(0.03, 0.08, (GROUPS, len(YEARS))).cumsum(axis=1) + rng.normal(0, 0.2, (GROUPS, 1))
    drift = rng.normal(0, 0.35, (3, GROUPS, len(YEARS))).cumsum(axis=2)
    z = rng.normal(size=(3, rows)) + 0.5 * rng.normal(size=rows) + drift[:, group, year]
    grade = np.digitize(z[1], [-1, 0, 1])
    risk = np.exp(level[group, year] + 0.4 * np.tanh(z[0] / 1.5) + 0.12 * grade + 0.2 * (z[2] > 0))
    frame = pd.DataFrame(
        {
            "policy_no": np.arange(rows),
            "region": [f"R{own}" for own in group],
            "year": np.array(YEARS)[year],
            "size": z[0].round(2),
            "grade": np.array(list("DBCA"))[grade],
            "wind": z[2] > 0,
            "coverage_limit": 1e6,
            "premium": 4000 * risk * np.exp(rng.normal(0, NOISE, rows)),
            "exposure": 1.0,
            "claims": rng.poisson(0.3 * risk),
        }
    )
    index = pd.MultiIndex.from_product([[f"region=R{own}" for own in range(GROUPS)], YEARS[1:]])
    return frame, pd.Series(np.diff(level).ravel(), index)


def errors_in_standard_errors(folder, kind, seed, rows=18_000):
    """How far rate_pct, and total_pct, are from the true change of rate. A standard error is of the noise alone."""
    frame, truth = drifting_book(seed, rows)
    features = {"numeric": ["size", "year"], "categorical": ["region", "grade"], "boolean": ["wind"]}
    settings = {"target": target(kind), "features": features, "peer_groups": {"by": ["region"]}, "model": TUNED}
    book = Book(folder, frame, data={"period": "year"}, **settings)
    book.publish()
    cells = frame.groupby(["region=" + frame.region, "year"]).claims
    variance = NOISE**2 / cells.size() if kind == "rate_on_line" else 1 / cells.sum()
    error = np.sqrt(variance + variance.groupby(level=0).shift())[truth.index]
    changes = book.query("FROM rate_changes").set_index(["peer_group", "period"]).loc[truth.index]
    return book, *((np.log1p(changes[name] / 100) - truth) / error for name in ("rate_pct", "total_pct"))


@pytest.mark.parametrize("kind", ["rate_on_line", "frequency"])
def test_the_true_change_of_rate_is_recovered(tmp_path, kind):
    book, rate, total = errors_in_standard_errors(tmp_path, kind, seed=0)
    assert (rate.abs() < 2).mean() >= 0.9
    assert kind == "frequency" or (total.abs() < 2).mean() < 0.5  # so the mix had to be taken out
    constant = book.query("FROM movements WHERE feature = 'region' AND peer_group LIKE 'region=%'")
    assert len(constant) == len(rate) and (constant.shap == 0).all()
