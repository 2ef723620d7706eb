"""Work out how a claims listing joins the policies, and which of its columns is the amount."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shap_assets.errors import UserError
from shap_assets.onboarding import names
from shap_assets.onboarding.survey import Survey
from shap_assets.onboarding.timing import Timing
from shap_assets.reading.dates import fractional_years
from shap_assets.reading.layout import fold
from shap_assets.reading.source import Reading, Source

MIN_MATCHED = 0.5  # the share of claims that a join column must find a policy for
MAX_SHARED = 12  # columns that are tried for the join


@dataclass(frozen=True)
class Listing:
    settings: dict[str, Any]  # [claims], without the path
    claims: pd.Series  # the number that each surveyed policy has
    amount: pd.Series
    matched: float  # the share of claims that find a policy


def join_listing(survey: Survey, source: Source, timing: Timing) -> Listing:
    listing = Survey(source, survey.options)
    amount = _amount(listing, survey)
    theirs = {fold(name): name for name in listing.readings if name != amount}
    shared = [name for name in survey.readings if fold(name) in theirs and survey.levels[name] > 1]
    shared = sorted(shared, key=lambda name: -survey.levels[name])[:MAX_SHARED]
    policies, claims = _as_ids(survey.source, shared), _as_ids(source, shared)

    def matched(columns: list[str]) -> float:
        return float(_keys(claims, columns).isin(_keys(policies, columns)).mean())

    # Start from what best tells policies apart, and add what tells more apart and loses hardly a claim.
    on: list[str] = []
    repeats, share = survey.n_rows - 1, 0.0
    for name in sorted(shared, key=lambda name: (not _is_key(survey, name), name != timing.period)):
        if repeats and (on or _is_key(survey, name)):
            fewer, kept = survey.repeats([*on, name]), matched([*on, name])
            if fewer < repeats and kept >= max(MIN_MATCHED, 0.9 * share):
                on, repeats, share = [*on, name], fewer, kept
    if not on:
        raise UserError(_no_join(survey, listing, shared))

    settings: dict[str, Any] = {"on": on, "amount": amount}
    if repeats and len(timing.term) == 2 and listing.dates:
        settings["date"] = _loss_date(listing)
    elif repeats > 0.02 * survey.n_rows:
        raise UserError(
            f"{repeats:,} policy rows repeat another's {' and '.join(on)}, so a claim could belong to either: "
            "give both files a column that tells them apart, such as the year, or date the claims and pass --term"
        )

    return Listing(settings, *_totals(survey, source, settings, _keys(policies, on), _keys(claims, on), timing), share)


def _totals(
    survey: Survey, source: Source, settings: dict[str, Any], policies: pd.Series, claims: pd.Series, timing: Timing
) -> tuple[pd.Series, pd.Series]:
    """The number and the amount of each surveyed policy's claims, given both files' keys."""

    def column(key: str, reading: Reading) -> Any:
        return source.read([(settings[key], reading)])[settings[key], reading].values.filter(~source.not_policy)

    rows = pd.DataFrame({"key": policies.to_numpy()[survey.rows], "row": survey.frame.index})
    listed = pd.DataFrame({"key": claims.to_numpy(), "amount": column("amount", "number").to_pandas()})
    if "date" in settings:
        rows["start"], rows["end"] = (survey.frame[name] for name in timing.term)
        listed["date"] = fractional_years(column("date", "date")).to_pandas()
        joined = rows.merge(listed, on="key").query("start <= date <= end")
    else:
        joined = rows.merge(listed, on="key")
    totals = joined.groupby("row").amount.agg(["size", "sum"]).reindex(survey.frame.index, fill_value=0).astype(float)
    return totals["size"], totals["sum"]


def _is_key(survey: Survey, name: str) -> bool:
    """Whether a column could number policies. Sums and dates may differ in every row too, but do not join files."""
    coded = survey.readings[name] == "label" or (survey.is_whole(name) and not survey.is_round(name))
    return names.ID(name) or (coded and survey.levels[name] > len(survey.frame) / 30)


def _as_ids(source: Source, columns: list[str]) -> pd.DataFrame:
    parsed = source.read([(name, "id") for name in columns])
    rows = np.flatnonzero(~source.not_policy)
    return pd.DataFrame({name: parsed[name, "id"].values.take(rows).to_pandas() for name in columns})


def _keys(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    return pd.util.hash_pandas_object(table[columns], index=False)


def _amount(listing: Survey, policies: Survey) -> str:
    own = [name for name in listing.holding("number") if not policies.source.has(name)]
    money = [name for name in own if listing.frame[name].abs().max() > 100 and not names.ID(name)]
    skewed = [name for name in money if not listing.is_whole(name) or listing.frame[name].skew() > 1]
    found = listing.given("amount") or listing.named("amount") or skewed
    if len(found) != 1:
        raise UserError(
            f"cannot tell which column of the claims is their amount: pass --amount with one of "
            f"{', '.join(found) or listing.listed()}"
        )
    return found[0]


def _loss_date(listing: Survey) -> str:
    """A loss comes before it is reported, paid or closed."""
    dates = listing.frame[list(listing.dates)]
    dates = dates.loc[:, dates.count() >= 0.9 * dates.count().max()]
    events = [name for name in dates if not (names.START(name) or names.BIRTH(name) or names.LONG_AGO(name))]
    return min(events or dates, key=lambda name: (not names.LOSS_DATE(name), dates[name].median()))


def _no_join(survey: Survey, listing: Survey, shared: list[str]) -> str:
    for name in listing.readings:
        cells = listing.text(name, 200)
        for other in survey.readings:
            if other in shared or not _is_key(survey, other) or cells.nunique() < len(cells) / 2:
                continue
            if (
                cells.isin(survey.text(other, len(survey.frame))).mean()
                > MIN_MATCHED * len(survey.frame) / survey.n_rows
            ):
                return f"the claims' {name} seems to be the policies' {other}: give the two columns one name"
    tried = f"few claims find a policy by {' or '.join(shared)}" if shared else "the two files share no column"
    return f"cannot join the claims to the policies: {tried}. Both need the policy's number, under one name"
