import numpy as np
import pandas as pd
import pytest

FACTORS = {"ika", "alue", "kaytto"}


def parts(book, rng, count):
    shares = rng.dirichlet(np.ones(count), len(book))
    return {f"osa{at}": (book.premium * shares[:, at]).round(2) for at in range(count)}


def with_add_on(book, rng):
    add_on = rng.choice([0, 25, 60], len(book))
    return {"perus": book.premium - add_on, "lisa": add_on}


def less_discount(book, rng):
    discount = rng.uniform(0, 400, len(book)).round(2)
    return {"brutto": book.premium + discount, "alennus": discount}


PRICE_LEAKS = {
    "two parts": lambda b, r: parts(b, r, 2),
    "six parts": lambda b, r: parts(b, r, 6),
    "parts in whole units": lambda b, r: {name: part.round() for name, part in parts(b, r, 3).items()},
    "parts before tax": lambda b, r: {name: (part / 1.19).round(2) for name, part in parts(b, r, 3).items()},
    "two ways to part it": lambda b, r: parts(b, r, 2) | {f"{k}b": v for k, v in parts(b, r, 3).items()},
    "an add-on": with_add_on,
    "a difference": less_discount,
    "one part alone": lambda b, r: {"x": (b.premium * r.uniform(0.3, 0.8, len(b))).round(2)},
    "a tax": lambda b, r: {"x": (b.premium * 0.255).round(2)},
    "a tax in whole units": lambda b, r: {"x": (b.premium * 0.09).round()},
    "a tax on some": lambda b, r: {"x": (b.premium * 0.12 * (r.random(len(b)) < 0.4)).round(2)},
    "a commission by channel": lambda b, r: {"x": (b.premium * np.where(b.kaytto == "oma", 0.1, 0.2)).round(2)},
    "an instalment": lambda b, r: {"x": (b.premium / r.choice([1, 2, 4, 12], len(b))).round(2)},
    "in cents": lambda b, r: {"x": (b.premium * 100).round()},
    "in yen, at the day's rate": lambda b, r: {"x": (b.premium * r.normal(160, 5, len(b))).round()},
    "last year's": lambda b, r: {"x": (b.premium * r.lognormal(-0.04, 0.08, len(b))).round(2)},
    "a rival's": lambda b, r: {"x": (b.premium * r.lognormal(0, 0.25, len(b))).round()},
    "with a fee": lambda b, r: {"x": b.premium + 150},
    "a log": lambda b, r: {"x": np.log(b.premium).round(3)},
    "an inverse": lambda b, r: {"x": 1000 / b.premium},
    "a credit entry": lambda b, r: {"x": -(b.premium * r.uniform(0.9, 1, len(b))).round(2)},
    "over a factor": lambda b, r: {"x": (b.premium / b.ika).round(2)},
    "bands": lambda b, r: {"x": pd.qcut(b.premium, 4, labels=list("abcd"))},
}


@pytest.mark.parametrize("leak", PRICE_LEAKS)
def test_what_follows_from_the_premium_is_left_out(draft, priced, rng, leak):
    assert set(draft(priced.assign(**PRICE_LEAKS[leak](priced, rng))).features.kinds) == FACTORS


@pytest.mark.parametrize("as_limit", [True, False])
def test_a_rate_is_left_out_and_its_sum_insured_stays(draft, priced, rng, as_limit):
    book = priced.assign(maara=rng.lognormal(12, 1, len(priced)).round())
    book["premium"] = (book.premium * book.maara / 2e5).round(2)
    book["promille"] = (1000 * book.premium / book.maara).round(2)
    project = draft(book, **({"limit": "maara"} if as_limit else {}))
    assert set(project.features.kinds) == FACTORS | {"maara"}


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("rows", [80, 1500])
@pytest.mark.parametrize(
    "factor",
    [
        lambda r, n: r.lognormal(12, 1.5, n).round(),  # a sum insured
        lambda r, n: r.lognormal(12, 1, n).round(-3),
        lambda r, n: r.integers(1_000_000, 9_000_000, n),
        lambda r, n: r.lognormal(4.5, 0.9, n).round(1),  # a floor area
        lambda r, n: r.lognormal(6, 0.9, n).round(2),  # a size in thousands, which is as large as the premium
        lambda r, n: r.uniform(0.5, 3.5, n).round(2),  # a bonus-malus coefficient
        lambda r, n: r.geometric(0.05, n),  # a number of vehicles
    ],
)
def test_a_factor_that_multiplies_the_premium_stays(draft, risks, rng, factor, rows, noise):
    book = risks[:rows].assign(x=factor(rng, rows))
    book["premium"] = (420 * book.pop("risk") * book.x / book.x.median() * rng.lognormal(0, noise, rows)).round(2)
    assert set(draft(book).features.kinds) == FACTORS | {"x"}


def test_a_tariff_that_adds_stays(draft, risks, rng):
    book = risks.drop(columns="risk").assign(teho=rng.integers(40, 300, len(risks)))
    book["premium"] = 900 + book.teho - 4 * book.ika + 2000 * (book.alue == "etela")
    assert set(draft(book).features.kinds) == FACTORS | {"teho"}


def test_a_tariff_of_one_factor_stays(draft, risks):
    book = risks.drop(columns="risk").assign(premium=(9000 / risks.ika).round(2))
    assert set(draft(book).features.kinds) == FACTORS


def only(book, rows, values, otherwise=np.nan):
    return {"x": pd.Series(values, book.index).where(rows, otherwise)}


CLAIM_LEAKS = {
    "a cost": lambda b, r: only(b, b.claims > 0, r.gamma(1, 900, len(b)), 0),
    "the second claim's cost": lambda b, r: only(b, b.claims > 1, r.gamma(1, 900, len(b))),
    "one peril's count": lambda b, r: {"x": r.binomial(b.claims, 0.3)},
    "a cause": lambda b, r: only(b, b.claims > 0, r.choice(["kolari", "varkaus"], len(b)), "ei"),
    "a code for none": lambda b, r: only(b, b.claims > 0, r.integers(1, 300, len(b)), -1),
    "a date": lambda b, r: only(b, b.claims > 0, pd.Timestamp(2024, 1, 1) + pd.to_timedelta(b.index % 360, "D"), None),
    "all perils' count": lambda b, r: {"x": b.claims + r.poisson(0.2, len(b))},
    "a history that takes in this year": lambda b, r: {"claims_history": b.claims + r.poisson(1.5, len(b))},
    "the third claim's cost": lambda b, r: only(b, b.claims > 2, r.gamma(1, 900, len(b)), 0),
    "a bonus for no claims": lambda b, r: only(b, b.claims == 0, r.uniform(10, 90, len(b)), 0),
    "another peril's count": lambda b, r: {"x": r.poisson(0.5 * b.exposure)},
    "another peril, by name": lambda b, r: {"nb_sinistres_vol": r.poisson(0.05, len(b))},
    "a frequency": lambda b, r: {"x": b.claims / b.exposure},
}


@pytest.mark.parametrize("leak", CLAIM_LEAKS)
def test_what_follows_from_the_claims_is_left_out(draft, claimed, rng, leak):
    assert set(draft(claimed.assign(**CLAIM_LEAKS[leak](claimed, rng))).features.kinds) == FACTORS


def test_the_bonus_level_before_the_year_stays_and_the_one_after_goes(draft, claimed, rng):
    book = claimed.assign(alku=rng.integers(1, 15, len(claimed)))
    book["loppu"] = book.alku + np.where(book.claims > 0, 4 * book.claims, -1)
    assert set(draft(book).features.kinds) == FACTORS | {"alku"}


@pytest.mark.parametrize("name", ["x", "claims_last_year", "ClaimNb_3y", "sinistres_n1", "Vorschäden", "prev_claims"])
def test_last_years_claims_stay_however_well_they_predict(draft, claimed, rng, name):
    proneness = rng.gamma(0.4, 1, len(claimed))
    book = claimed.assign(claims=rng.poisson(proneness * claimed.exposure), **{name: rng.poisson(proneness)})
    assert set(draft(book).features.kinds) == FACTORS | {name}


def test_a_count_named_as_the_target_is_goes_when_terms_cannot_tell(draft, claimed, rng):
    book = claimed.rename(columns={"claims": "vahingot_kolari"}).assign(exposure=1)
    book = book.assign(vahingot_lasi=rng.poisson(0.2, len(book)), lapset=rng.poisson(0.5, len(book)))
    assert set(draft(book, claims="vahingot_kolari").features.kinds) == FACTORS | {"lapset"}


def test_a_flag_of_fleets_that_always_claim_stays(draft, claimed, rng):
    book = claimed.assign(iso=rng.random(len(claimed)) < 0.03)
    book["exposure"] = np.where(book.iso, 80, book.exposure)
    book["claims"] = rng.poisson(0.3 * book.exposure)
    assert "iso" in draft(book).features.kinds


def test_a_claims_cost_is_not_given_away_by_its_parts(draft, claimed, rng):
    book = claimed.assign(claims=1, a=rng.gamma(1, 900, len(claimed)).round(2), b=rng.gamma(1, 300, len(claimed)))
    assert set(draft(book.assign(amount=book.a + book.b), kind="severity").features.kinds) == FACTORS
