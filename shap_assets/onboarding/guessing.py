"""Guess a project from a source's values, with its column names as hints."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shap_assets.errors import UserError
from shap_assets.factors.banding import MAX_CATEGORIES
from shap_assets.onboarding import names
from shap_assets.onboarding.identity import choose_identity, is_id, numbers_within
from shap_assets.onboarding.leaks import Outcome, find_leaks
from shap_assets.onboarding.listing import Listing, join_listing
from shap_assets.onboarding.personal import find_protected, why_personal
from shap_assets.onboarding.survey import FEW_LEVELS, Survey, is_count
from shap_assets.onboarding.target import Choice, choose_target
from shap_assets.onboarding.timing import Timing, find_timing, why_not_time
from shap_assets.reading.source import Source
from shap_assets.settings.features import MAX_FEATURES

MIN_GROUP = 30


@dataclass
class Guess:
    target: dict[str, Any]
    data: dict[str, Any]
    claims: dict[str, Any]
    notes: list[str]
    features: dict[str, list[str]] = field(default_factory=lambda: {"numeric": [], "categorical": [], "boolean": []})
    by: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason


def guess_project(source: Source, claims: Source | None, options: dict[str, Any]) -> Guess:
    survey = Survey(source, options)
    timing = find_timing(survey)
    choice = choose_target(survey, timing, listed=claims is not None)
    listing = join_listing(survey, claims, timing) if claims else None
    outcome = _outcome(survey, choice, timing, listing)
    # The limit and the period are features too.
    innocent = [name for name in (choice.columns.get("limit"), timing.period) if name]
    columns = [name for name in survey.readings if name in innocent or name not in choice.columns.values()]

    left_out = dict(survey.unusable)

    def leave_out(reasons: dict[str, str | None]) -> list[str]:
        """Keep each column's first reason, and return the columns that are still in doubt."""
        left_out.update({name: why for name, why in reasons.items() if why and name not in left_out})
        return [name for name in columns if name not in left_out and name not in innocent]

    leave_out({name: _why_unfit(survey, name) for name in columns})
    doubtful = leave_out({name: why_not_time(survey, name, timing, outcome.exposure) for name in columns})
    doubtful = leave_out({name: why_personal(survey, name, timing) for name in doubtful})
    measure = outcome.money if outcome.money is not None else outcome.claims
    ids = [name for name in doubtful if is_id(survey, name, timing.period, measure)]
    parts = [name for name in doubtful if name not in ids and numbers_within(survey, name, ids)]
    identity = choose_identity(survey, ids, parts, timing.period)
    joined = [name for name in (listing.settings["on"] if listing else []) if name in doubtful]
    keys = [*ids, *parts, *joined, *(name for name in identity["id"] if name in doubtful)]
    doubtful = leave_out(dict.fromkeys(keys, "it is an id"))

    # Columns that their names will rule out still take part, since one may be a term in a sum.
    leaks = find_leaks(survey, outcome, doubtful + innocent, innocent)
    doubtful = leave_out({name: _why_by_name(survey, name) or leaks.get(name) for name in doubtful})
    for name, trait in find_protected(survey).items():
        if name in doubtful:
            cure = f"If yours allows it, add it to [features] {_kind(survey, name, timing)}"
            left_out[name] = f"it gives {trait}, which the law often bars from a price. {cure}"
    units = min([len(survey.frame), *(survey.levels[name] for name in identity["split_by"])])
    leave_out({name: _why_too_varied(survey, name, timing, units) for name in doubtful})
    kept = [name for name in columns if name not in left_out]
    leave_out(dict.fromkeys(kept[MAX_FEATURES:], f"a project takes at most {MAX_FEATURES} features"))
    if not kept:
        reasons = "".join(f"\n  {name}: {why}" for name, why in left_out.items())
        raise UserError(f"no column is left to be a feature{reasons}")

    guess = Guess(choice.settings, identity, listing.settings if listing else {}, choice.notes)
    guess.data |= {"period": timing.period, "term": _term(choice, timing, guess.claims), "where": choice.where}
    guess.left_out = {name: left_out[name] for name in [*columns, *survey.unusable] if name in left_out}
    for name in kept[:MAX_FEATURES]:
        guess.features[_kind(survey, name, timing)].append(name)
    guess.by = _peer_groups(survey, guess.features["categorical"])
    if listing and listing.matched < 0.995:
        guess.notes.append(f"{1 - listing.matched:.1%} of the claims find no policy")
    return guess


def _term(choice: Choice, timing: Timing, claims: dict[str, Any]) -> list[str]:
    needed = "date" in claims or (choice.kind != "severity" and "exposure" not in choice.settings)
    return timing.term if needed else []


def _outcome(survey: Survey, choice: Choice, timing: Timing, listing: Listing | None) -> Outcome:
    def column(role: str) -> pd.Series | None:
        """The target's column, else one that is plainly named for the role."""
        named = [choice.columns[role]] if role in choice.columns else survey.named(role)
        for name in named:
            if role in choice.columns or not names.EARLIER(name):
                return survey.frame[name]
        return None

    def first(*columns: pd.Series | None) -> pd.Series | None:
        return next((column for column in columns if column is not None), None)

    exposure = first(column("exposure"), timing.years)
    if "exposure_unit" in choice.settings and exposure is not None:
        exposure = exposure / exposure.quantile(0.99)
    if listing:
        return Outcome("the claims", listing.amount, [listing.claims], listing.claims, exposure)
    claims = first(column("claims"), column("amount"))
    role = next(role for role in ("premium", "amount", "claims") if role in choice.columns)
    per = [column("limit") if role == "premium" else column("claims"), exposure]
    money = None if role == "claims" else column(role)
    return Outcome(choice.columns[role], money, [part for part in per if part is not None], claims, exposure)


def _why_unfit(survey: Survey, name: str) -> str | None:
    if name.lower() == "peer_group" or name.startswith("__"):
        return "the published tables use this name"
    if survey.levels[name] == 0:
        return "it is empty"
    if survey.levels[name] == 1 and survey.frame[name].isna().mean() < 0.01:  # else it is a tick or a blank
        return "it is the same in every row"
    return None


def _why_by_name(survey: Survey, name: str) -> str | None:
    """What the values cannot show: a rival's price, the year's claims for another peril, or a later event."""
    column, varied = survey.frame[name], survey.levels[name] > min(20, len(survey.frame) / 3)
    if names.LOSS(name) and not names.EARLIER(name):
        return "it describes the period's claims, which are not known when a policy is priced"
    if names.PRICE(name) and survey.readings[name] == "number" and varied and not is_count(column):
        return "it is a price or follows from one, so it gives the target away"
    if names.AFTERWARDS(name) and not names.EARLIER(name):
        return "it is known only after the policy is priced"
    return None


def _why_too_varied(survey: Survey, name: str, timing: Timing, units: int) -> str | None:
    """`units` is the number of policyholders in the sample."""
    column, levels = survey.frame[name], survey.levels[name]
    if _kind(survey, name, timing) != "categorical":
        return "too many of its cells cannot be read: mend them" if name in survey.unreadable else None
    if survey.readings[name] == "label" and column.dropna().str.len().mean() > 40 and levels > FEW_LEVELS:
        return "it is free text"
    if levels <= min(FEW_LEVELS, units / 2):
        return None
    codes = survey.codes(name)
    levels, filled = codes.max() + 1, (codes >= 0).mean() * survey.n_rows
    if levels > filled / 2 or 0.8 * units < survey.levels[name] <= units:
        return "it is free text, or different for most policies"
    if levels > MAX_CATEGORIES:
        return f"it has {levels:,} categories and the limit is {MAX_CATEGORIES:,}: group them first"
    return None


def _kind(survey: Survey, name: str, timing: Timing) -> str:
    if name == timing.period or name in survey.dates:
        return "numeric"
    if name in survey.flags:
        return "boolean"
    coded = survey.is_whole(name) and (names.CODE(name) or names.ID(name)) and not survey.holds_years(name)
    mixed = name in survey.unreadable and survey.levels[name] <= FEW_LEVELS  # such as 1, 2, 3 and "4+"
    measured = survey.readings[name] == "number" and survey.levels[name] > 1
    return "numeric" if measured and not coded and not mixed else "categorical"


def _peer_groups(survey: Survey, categorical: list[str]) -> list[str]:
    def groupable(name: str) -> bool:
        shares = survey.frame[name].value_counts() / len(survey.frame)
        return len(shares) <= FEW_LEVELS and shares[shares * survey.n_rows >= MIN_GROUP].sum() >= 0.8

    return sorted(filter(groupable, categorical), key=lambda name: not names.PEERS(name))[:2]
