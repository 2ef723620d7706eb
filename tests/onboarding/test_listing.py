import numpy as np
import pandas as pd
import pytest

from shap_assets.errors import UserError
from shap_assets.portfolio.cleaning import clean

FACTORS = {"ika", "alue", "kaytto"}


@pytest.fixture
def panel(claimed):
    years = [claimed[:500].assign(year=year, claims=np.roll(claimed.claims, year)[:500]) for year in (2023, 2024)]
    return pd.concat(years, ignore_index=True)


def listing_of(book, rng, columns):
    claims = book.loc[book.index.repeat(book.claims), columns].reset_index(drop=True)
    return claims.assign(vahinko=np.arange(len(claims)) + 70_001, korvaus=rng.lognormal(7, 1, len(claims)).round(2))


def test_the_join_and_the_amount_are_found_by_their_values(draft, panel, rng):
    listing_of(panel, rng, ["year", "alue", "policy_no"]).rename(columns=str.upper).to_csv("claims.csv", index=False)
    project = draft(panel.rename(columns={"claims": "x"}), claims_file="claims.csv")
    assert (project.target.kind, project.target.exposure) == ("risk_premium", "exposure")
    assert (project.claims.on, project.claims.amount) == (["policy_no", "year"], "KORVAUS")
    assert set(project.features.kinds) == FACTORS | {"year"}
    assert np.array_equal(clean(project.column_plan).rows["__claims"], panel.claims)


def test_the_date_of_loss_picks_among_a_policys_terms(draft, panel, rng):
    panel["alku"] = pd.to_datetime(panel.year.astype(str), format="%Y") + pd.to_timedelta(panel.index % 500 // 10, "D")
    panel["loppu"] = panel.alku + pd.to_timedelta(364 + (panel.year == 2024), "D")
    claims = listing_of(panel, rng, ["policy_no", "alku"])
    happened = claims.pop("alku") + pd.to_timedelta(rng.integers(0, 360, len(claims)), "D")
    claims.assign(a=happened + pd.Timedelta(days=40), b=happened).to_csv("claims.csv", index=False)
    panel["edelliset"] = panel.groupby("policy_no").claims.shift(fill_value=0)  # last year's claims
    project = draft(panel.drop(columns=["claims", "exposure", "year"]), claims_file="claims.csv", kind="frequency")
    assert "edelliset" in project.features.kinds
    assert (project.claims.on, project.claims.date, project.data.term) == (["policy_no"], "b", ["alku", "loppu"])
    assert np.array_equal(clean(project.column_plan).rows["__claims"], panel.claims)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda claims: claims.drop(columns="year"), "repeat another's policy_no"),
        (lambda claims: claims.rename(columns={"policy_no": "sopimus"}), "sopimus seems to be the policies' policy_no"),
        (lambda claims: claims.assign(policy_no="X" + claims.policy_no), "few claims find a policy"),
        (lambda claims: claims.assign(varaus=claims.korvaus / 2), "--amount with one of korvaus, varaus"),
    ],
)
def test_a_listing_that_is_unclear_is_refused_with_the_cause(draft, panel, rng, change, message):
    change(listing_of(panel, rng, ["policy_no", "year"])).to_csv("claims.csv", index=False)
    with pytest.raises(UserError, match=message):
        draft(panel.drop(columns="claims"), claims_file="claims.csv")
