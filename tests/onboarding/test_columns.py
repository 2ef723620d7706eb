"""Ids, personal details, dates and units."""

import uuid

import numpy as np
import pandas as pd
import pytest

from shap_assets.errors import UserError
from shap_assets.portfolio.cleaning import clean

FACTORS = {"ika", "alue", "kaytto"}
N = 1500


def days(first, offsets):
    return pd.Timestamp(first) + pd.to_timedelta(offsets, "D")


def uneven(rng, values):
    return np.repeat(values, rng.integers(1, 6, len(values)))[:N]


IDS = {
    "a shuffled counter": lambda r: r.permutation(N) + 1,
    "ascending with gaps": lambda r: 40_000 + np.cumsum(r.integers(1, 90, N)),
    "in steps of 100": lambda r: 100 * np.arange(N) + 5000,
    "random digits": lambda r: r.choice(9 * 10**7, N, replace=False) + 10**7,
    "six random digits": lambda r: r.choice(9 * 10**5, N, replace=False) + 10**5,
    "recurring together": lambda r: uneven(r, r.choice(10**6, N, replace=False) + 7 * 10**8),
    "recurring, small": lambda r: uneven(r, np.arange(1, N)),
    "recurring apart": lambda r: r.permutation(np.repeat(np.arange(N // 5) + 1, 5)),
    "recurring at random": lambda r: r.integers(0, 400, N) + 2_024_000,
    "zero-padded": lambda r: [f"{n:07}" for n in r.integers(0, 400, N)],
    "prefixed": lambda r: [f"AS-{n:05}" for n in r.integers(0, 400, N)],
    "prefixed, short": lambda r: [f"K{n}" for n in uneven(r, np.arange(N))],
    "hashed": lambda r: [str(uuid.UUID(int=int(n) * 3**70)) for n in r.integers(1, 400, N)],
}


@pytest.mark.parametrize("kind", IDS)
def test_an_id_is_told_by_its_values(draft, priced, rng, kind):
    book = priced.drop(columns="policy_no").assign(tunnus=IDS[kind](rng))
    project = draft(book)
    assert set(project.features.kinds) == FACTORS
    assert (project.data.id, project.data.split_by) == ((["tunnus"], []) if book.tunnus.is_unique else ([], ["tunnus"]))


def test_a_policy_that_renews_is_split_as_one_and_its_sum_insured_stays(draft, priced, rng):
    policies = priced[:500].assign(policy_no=rng.choice(9000, 500, replace=False), maara=rng.lognormal(12, 1, 500) // 1)
    book = pd.concat([policies.assign(vuosi=year).sample(400, random_state=year) for year in (2022, 2023, 2024)])
    project = draft(book.rename(columns={"policy_no": "tunnus"}))
    assert (project.data.id, project.data.split_by) == (["tunnus", "vuosi"], ["tunnus"])
    assert set(project.features.kinds) == FACTORS | {"maara", "vuosi"}


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("name", "kind", "values"),
    [
        ("PLZ", "categorical", lambda r: r.choice(r.integers(10_000, 99_999, 400), N)),
        ("zip", "categorical", lambda r: [f"{n:05}" for n in r.integers(1000, 1400, N)]),
        ("x", "categorical", lambda r: [f"{n:05}" for n in 100 * r.zipf(1.3, N) % 39_900]),
        ("x", "categorical", lambda r: [f"Mazda {n}" for n in r.integers(0, 300, N)]),
        ("model_id", "categorical", lambda r: r.integers(1, 300, N)),
        ("broker_id", "categorical", lambda r: r.integers(1, 20, N)),
        ("num_doors", "numeric", lambda r: r.integers(2, 6, N)),
        ("x", "numeric", lambda r: r.integers(1900, 2024, N)),
        ("x", "numeric", lambda r: r.normal(1400, 250, N).round()),
        ("x", "numeric", lambda r: r.lognormal(10, 0.5, N).round()),
        ("vehicle_price", "numeric", lambda r: r.integers(5000, 60_000, N)),
        ("crime_rate", "numeric", lambda r: r.random(N)),
        ("construction", "categorical", lambda r: r.choice(["M", "F"], N)),
        ("x", "categorical", lambda r: r.choice(list("ABCDEFHKM"), N)),
        ("x", "categorical", lambda r: r.choice(list("HML"), N)),
        ("vehicle_modified", "boolean", lambda r: r.choice(["Y", "N"], N)),
        ("x", "categorical", lambda r: r.choice(["X", ""], N)),
        ("in_essex", "boolean", lambda r: r.choice(["Y", "N"], N)),
        ("x", "categorical", lambda r: r.choice(["1", "2", "3", "4+"], N, p=[0.5, 0.3, 0.14, 0.06])),
    ],
)
def test_a_factor_that_resembles_an_id_or_a_trait_stays(draft, priced, rng, name, kind, values, ordered):
    book = priced.assign(**{name: values(rng)})
    assert draft(book.sort_values(name) if ordered else book).features.kinds.get(name) == kind


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", lambda r: days("1945-01-01", r.integers(0, 21_000, N))),
        ("x", lambda r: days("1945-01-01", r.integers(0, 21_000, N)).strftime("%Y%m%d")),
        ("x", lambda r: days("1945-01-01", r.integers(0, 21_000, N)).strftime("%d.%m.%Y")),
        ("x", lambda r: days("1945-01-01", r.integers(0, 21_000, N)).strftime("%d/%m/%y")),
        ("Geburtsdatum", lambda r: days("2010-01-01", r.integers(0, 4000, N))),
        ("année_naissance", lambda r: r.integers(1940, 2005, N)),
        ("x", lambda r: [f"user{n}@example.com" for n in r.integers(0, 300, N)]),
        ("x", lambda r: [f"+358 40 555 {n:04}" for n in r.integers(0, 300, N)]),
        ("Nachname", lambda r: r.choice([f"Berg{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"], N)),
        ("x", lambda r: pd.Timestamp(2023, 1, 1) + pd.to_timedelta(r.integers(0, 10**8, N), "s")),
        ("x", lambda r: days("2025-03-01", r.integers(0, 3, N))),
        ("_loaded_at", lambda r: 1_700_000_000 + r.integers(0, 10**7, N)),
    ],
)
def test_personal_details_and_load_times_are_left_out(draft, priced, rng, name, values):
    project = draft(priced.drop(columns="policy_no").assign(**{name: values(rng)}))
    assert set(project.features.kinds) == FACTORS
    assert name not in [*project.data.id, *project.data.split_by, project.data.period]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("x", ["M", "F"]),
        ("x", ["m", "w", "d"]),
        ("x", ["H", "F", ""]),
        ("x", ["Hombre", "Mujer"]),
        ("x", ["Mr", "Mrs", "Ms", "Dr"]),
        ("x", ["男", "女"]),
        ("x", ["männlich", "weiblich", "Firma"]),
        ("Geschlecht", [1, 2]),
        ("płeć", [0, 1]),
        ("drvsex", [1, 2, 9]),
        ("is_male", [True, False]),
        ("Religion", ["a", "b", "c"]),
    ],
)
def test_sex_and_the_like_are_left_out_with_a_way_to_add_them(draft, priced, rng, name, labels):
    shares = np.array([10, 9, 1, 1][: len(labels)])
    project = draft(priced.assign(**{name: rng.choice(labels, N, p=shares / shares.sum())}))
    assert set(project.features.kinds) == FACTORS
    assert any(f'Left out "{name}"' in line and "add it to [features]" in line for line in project.text.splitlines())


@pytest.mark.parametrize("written", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d"])
def test_two_dates_give_the_term_whatever_their_names(draft, claimed, rng, written):
    start = days("2022-01-01", rng.integers(0, 1000, N))
    length = np.where(rng.random(N) < 0.6, 365, rng.integers(20, 365, N))
    dates = {
        "a": start + pd.to_timedelta(length, "D"),
        "quoted": start - pd.to_timedelta(rng.integers(0, 30, N), "D"),
        "b": start,
        "kortti": start - pd.to_timedelta(rng.integers(0, 15_000, N), "D"),
        "changed": start + pd.to_timedelta(rng.integers(0, 900, N), "D"),
    }
    project = draft(claimed.drop(columns="exposure").assign(**{k: v.strftime(written) for k, v in dates.items()}))
    assert (project.data.term, project.data.period) == (["b", "a"], "b")
    assert set(project.features.kinds) == FACTORS | {"b", "kortti"}
    assert np.mean(clean(project.column_plan).rows["__weight"]) == pytest.approx(length.mean() / 365, rel=0.01)


def test_what_gives_the_exposure_is_left_out(draft, claimed):
    length = (claimed.exposure * 365).round()
    project = draft(claimed.assign(a=length, b=days("2024-01-01", length - 1)))
    assert set(project.features.kinds) == FACTORS


@pytest.mark.parametrize(
    ("name", "unit", "values"),
    [
        ("exposure", "days", lambda r: r.integers(1, 367, N)),
        ("exposure", "days", lambda r: np.minimum(r.integers(1, 300, N), 182)),
        ("exposure", "days", lambda r: np.full(N, 365)),
        ("exposure", "months", lambda r: r.integers(1, 13, N)),
        ("exposure", "months", lambda r: np.minimum(r.uniform(0.1, 20, N), 12).round(1)),
        ("exposure", "weeks", lambda r: r.integers(1, 53, N)),
        ("exposure_days", "days", lambda r: r.integers(1, 22, N)),
        ("x", "days", lambda r: np.minimum(r.integers(1, 600, N), 365)),
        ("x", "years", lambda r: np.minimum(r.uniform(0.01, 2, N), 1)),
        ("exposure", "years", lambda r: r.lognormal(2, 1.2, N)),  # fleets
        ("vehicle_years", "years", lambda r: r.integers(1, 13, N)),
    ],
)
def test_exposure_is_published_in_years(draft, claimed, rng, name, unit, values):
    book = claimed.drop(columns="exposure").assign(**{name: values(rng)})
    years = book[name].sum() / {"days": 365.25, "weeks": 52, "months": 12, "years": 1}[unit]
    assert np.sum(clean(draft(book).column_plan).rows["__weight"]) == pytest.approx(years, rel=0.005)


@pytest.mark.parametrize("longest", [3, 6, 100])
def test_an_exposure_of_unknown_unit_is_refused(draft, claimed, rng, longest):
    book = claimed.assign(exposure=rng.integers(1, longest + 1, N))
    with pytest.raises(UserError, match="--exposure-unit"):
        draft(book)
    assert draft(book, exposure_unit="days").target.exposure_unit == "days"


def test_a_limit_that_is_mostly_zero_is_no_limit(draft, priced, rng):
    book = priced.assign(limit=np.where(rng.random(N) < 0.8, 0, 50_000))
    project = draft(book)
    assert project.target.kind == "premium" and "limit" in project.features.kinds
    assert len(clean(draft(book, limit="limit").column_plan).rows) == (book.limit > 0).sum()


def test_claims_data_is_never_sent_to_rate_on_line(draft, claimed):
    with pytest.raises(UserError, match=r"for frequency pass --claims COLUMN.* antal could count claims"):
        draft(claimed.rename(columns={"claims": "antal"}))
    with pytest.raises(UserError, match="--exposure 1"):
        draft(claimed.drop(columns="exposure"))
    assert draft(claimed.drop(columns="exposure"), exposure="1").target.exposure == 1
