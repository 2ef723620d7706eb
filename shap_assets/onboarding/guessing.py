"""Guess a project from a policy file's column names and values."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from shap_assets.errors import UserError
from shap_assets.reading.dates import fractional_years
from shap_assets.reading.layout import fold
from shap_assets.reading.source import Reading, Source
from shap_assets.settings.target import TARGET_KEYS

# Patterns for whole folded names. Where there are several, the first that matches any column wins.
_ROLES = {
    "premium": [
        r"(gross|total|annual|written|policy)*(premium|prem|gwp|praemie|prämie|prime|premie)(amount|amt|usd|eur|gbp)?",
        r".*premium.*",
    ],
    "limit": [
        r"(coverage|policy|total)?limit(amount|usd|eur|gbp)?",
        r"tiv|totalinsuredvalue|insuredvalue|(total)?suminsured|tsi",
        r"(?!sub).*limit|.*cov|coverage(amount)?",
    ],
    "claims": [r"(n|nb|no|num|number|count)(of)?claims?|claims?(n|nb|num|count|cnt)", r"claims|freq|frequency"],
    "exposure": [r"(earned)?(exposure|expo|exp)(years?)?|(policy|car|earned)years"],
    "amount": [r"(total)?(claims?|loss|losses|incurred)(amount|amt|cost|paid)|incurred|losses|loss", r"amount|.+claim"],
    "period": [r"(policy|uw|underwriting|accident|calendar|effective)?(year|yr)|uwy|yoa|yearofaccount|period"],
    "months": [r"(policy)?term(in)?(months?|mths)?|(duration)?months"],
    "start": [r"(policy)?(inception|effective|eff|start)(date|dt)?|from"],
    "end": [r"(policy)?(expiry|expiration|exp|end)(date|dt)?|to"],
}
_ID = re.compile(
    r"id|idpol|(policy|pol|contract|risk|cert|certificate|account|quote|row)"
    r"(id|no|nr|num|number|ref|reference)?|ref|reference|umr"
)
_PERSONAL = re.compile(
    r"(insured|client|customer|policyholder|holder|first|last|full|sur|contact|property|building)?name"
    r"|(named)?insured|.*(address|street|email|phone).*|ssn|dob|(dateof)?birth(date)?"
)
_CODE = re.compile(r".*(zip|postcode|postal|code|type|class|category|territory|zone|region|district|sic|naics)")
_PRICE = re.compile(r".*(premium|commission|brokerage|tax|rateonline|price).*|gwp|rol|rate|.+rate|fees?")
_LOSS = re.compile(r".*(claim|loss|incurred|paid|reserve|severity).*|freq|frequency")
_EARLIER = re.compile(r".*(prior|previous|past|history|noclaim|claimsfree|claimfree|discount|credit).*")
_PEERS = re.compile(
    r".*(state|region|territory|province|country|type|class|segment|line|coverage|occupancy|construction).*"
)


@dataclass
class Guess:
    target: dict[str, str]
    data: dict[str, Any] = field(default_factory=dict)
    features: dict[str, list[str]] = field(default_factory=lambda: {"numeric": [], "categorical": [], "boolean": []})
    by: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


class _Book:
    """The file's policies as a DataFrame, with dates as fractional years."""

    def __init__(self, source: Source, options: dict[str, Any]) -> None:
        self.options = options
        header = source.sheets[0].header
        self.repeated = {
            name for name in header if name and [other.lower() for other in header].count(name.lower()) > 1
        }
        names = [name for name in header if name and name not in self.repeated]
        self.readings: dict[str, Reading] = {name: source.guess(name, share=0.9) for name in names}
        parsed = source.read(list(self.readings.items()))
        frame = {
            n: fractional_years(parsed[n, r].values) if r == "date" else parsed[n, r].values
            for n, r in self.readings.items()
        }
        self.frame = pd.DataFrame({name: column.to_pandas() for name, column in frame.items()})[~source.not_policy]
        self.flags = {
            name
            for name in names
            if self.frame[name].nunique() == 2 and source.read([(name, "flag")])[name, "flag"].unreadable is None
        }

    def given(self, key: str) -> list[str]:
        """The columns that a flag names."""
        value, spelling = self.options.get(key, []), {fold(name): name for name in self.readings}
        for name in (names := [value] if isinstance(value, str) else value):
            if fold(name) not in spelling:
                raise UserError(f"--{key} names {name!r}, but the columns are {', '.join(self.readings)}")
        return [name if name in self.readings else spelling[fold(name)] for name in names]

    def candidates(self, role: str, reading: Reading = "number") -> list[str]:
        fitting = [name for name, found in self.readings.items() if found == reading]
        matches = ([name for name in fitting if re.fullmatch(pattern, fold(name))] for pattern in _ROLES[role])
        return self.given(role) or next(filter(None, matches), [])


def guess_project(source: Source, options: dict[str, Any]) -> Guess:
    book = _Book(source, options)
    start, end = book.candidates("start", "date")[:1], book.candidates("end", "date")[:1]
    months = [name for name in book.candidates("months") if 6 <= book.frame[name].median() <= 36][:1]
    term = book.given("term") or months or (start + end if start and end else [])
    guess = Guess(_target(book, bool(term)))
    period = next(iter(book.candidates("period") or start), None)
    guess.data = _identity(book, period) | {"period": period}
    if guess.target["kind"] == "rate_on_line" or (
        guess.target["kind"] != "severity" and "exposure" not in guess.target
    ):
        guess.data["term"] = term

    for name in book.readings:
        if name in [column for key, column in guess.target.items() if key not in ("kind", "limit")]:
            continue
        if why := _why_not(book, guess, name, term):
            guess.left_out[name] = why
        else:
            guess.features[_kind(book, name, period)].append(name)
    guess.left_out |= dict.fromkeys(sorted(book.repeated), "several columns have this name")
    if not any(guess.features.values()):
        raise UserError(f"no column is left to be a feature: {guess.left_out}")

    def groupable(name: str) -> bool:
        sizes = book.frame[name].value_counts()
        return 2 <= len(sizes) <= 60 and sizes[sizes >= 30].sum() >= 0.8 * len(book.frame)

    options_by = sorted(filter(groupable, guess.features["categorical"]), key=lambda n: not _PEERS.fullmatch(fold(n)))
    guess.by = options_by[:2]
    return guess


def _target(book: _Book, has_term: bool) -> dict[str, str]:
    found = {role: book.candidates(role) for role in ("premium", "limit", "claims", "exposure", "amount")}
    flagged = {role for role in found if role in book.options}
    kinds = [kind for kind, keys in TARGET_KEYS.items() if flagged <= set(keys)] or list(TARGET_KEYS)

    def lacking(kind: str) -> list[str]:
        return [key for key in TARGET_KEYS[kind] if not found[key] and not (key == "exposure" and has_term)]

    kind = book.options.get("kind") or min(kinds, key=lambda kind: len(lacking(kind)))
    if missing := lacking(kind):
        flags = " ".join(f"--{key} COLUMN" for key in missing)
        other = "" if "kind" in book.options else ", or another --kind"
        raise UserError(
            f"cannot tell the target: for {kind} pass {flags}{other}. The columns are {', '.join(book.readings)}"
        )
    for key in TARGET_KEYS[kind]:
        if len(found[key]) > 1:
            raise UserError(f"the {key} could be any of {found[key]}: pass --{key} COLUMN")
    return {"kind": kind, **{key: found[key][0] for key in TARGET_KEYS[kind] if found[key]}}


def _identity(book: _Book, period: str | None) -> dict[str, Any]:
    def nearly_unique(names: list[str]) -> bool:
        return book.frame.duplicated(names).mean() <= 0.02

    if given := book.given("id"):
        return {"id": given, "split_by": [name for name in given if name != period] if period in given else []}
    named = [n for n in book.readings if _ID.fullmatch(fold(n)) and book.frame[n].nunique() > len(book.frame) / 30]
    for name in named:
        # A policy that recurs in other periods is no duplicate, however rarely it does so.
        if period and book.frame.duplicated([name]).sum() > book.frame.duplicated([name, period]).sum():
            if nearly_unique([name, period]):
                return {"id": [name, period], "split_by": [name]}
        elif nearly_unique([name]):
            return {"id": [name]}
    return {"split_by": named[:1]}


def _why_not(book: _Book, guess: Guess, name: str, term: list[str]) -> str | None:
    column, folded, reading = book.frame[name], fold(name), book.readings[name]
    levels, filled = column.nunique(), column.count()
    is_limit, is_period = name == guess.target.get("limit"), name == guess.data["period"]
    if name.lower() == "peer_group" or name.startswith("__"):
        return "the published tables use this name"
    if levels < 2:
        return "it is the same in every row" if filled else "it is empty"
    if is_limit or is_period:
        return None
    if (
        name in guess.data.get("id", []) + guess.data.get("split_by", [])
        or name.lower() == "policy_id"
        or _is_id(name, column)
    ):
        return "it is an id"
    if name in term:
        return "it gives the term"
    if _PERSONAL.fullmatch(folded) and (levels > 20 or (reading == "label" and levels > filled / 2)):
        return "it is a name, address or other personal detail"
    if why := _gives_away(book, guess.target, name):
        return why
    if reading == "label" and (levels > filled / 2 or column.dropna().str.len().mean() > 40):
        return "it is free text, or different in most rows"
    if _kind(book, name, None) == "categorical" and levels > max(60, min(300, filled / 50)):
        return f"its {levels:,} categories are too many to rate on: group them first"
    return None


def _is_id(name: str, column: pd.Series) -> bool:
    spelt_so = _ID.fullmatch(fold(name)) or re.search(r"(?i:[\W_](id|ref|no|number|key))$|[a-z]I[dD]$", name)
    counter = column.dtype.kind == "f" and len(column) > 20 and bool((column.diff().iloc[1:] == 1).all())
    return counter or bool(spelt_so and column.nunique() > column.count() / 10)


def _gives_away(book: _Book, target: dict[str, str], name: str) -> str | None:
    folded, column = fold(name), book.frame[name]
    if not _EARLIER.fullmatch(folded):
        if _LOSS.fullmatch(folded):
            return "it describes the period's claims, which are not known when a policy is priced"
        if _PRICE.fullmatch(folded) and book.readings[name] == "number" and name not in book.flags:
            return "it follows from the price, so it gives the target away"
    top, bottom = (target.get(key) for key in TARGET_KEYS[target["kind"]])
    outcome = book.frame[top]
    if outcome.dtype.kind != "f":
        return None
    # A column that is filled in, or not zero, exactly when there is a claim.
    present = column.notna() & (column != 0)
    if 0 < (outcome > 0).mean() < 0.95 and (present == (outcome > 0))[(outcome > 0) | present].mean() > 0.98:
        return f"it is set only when {top} is, so it gives the target away"
    if column.dtype.kind == "f" and bottom and book.frame[bottom].dtype.kind == "f":
        with np.errstate(all="ignore"):
            for label, other in ((top, outcome), (f"{top} / {bottom}", outcome / book.frame[bottom])):
                ratio = np.log(column / other).replace([np.inf, -np.inf], np.nan).dropna()
                spread = np.log(other[ratio.index].abs()).std()
                varies = len(ratio) > 10 and np.log(column[ratio.index].abs()).std() > spread / 2
                if varies and (ratio - ratio.median()).abs().quantile(0.75) < 0.05 * spread:
                    return f"it moves in step with {label}, so it gives the target away"
    return None


def _kind(book: _Book, name: str, period: str | None) -> str:
    if name == period or book.readings[name] == "date":
        return "numeric"
    if name in book.flags:
        return "boolean"
    coded = (
        _CODE.fullmatch(fold(name)) and book.readings[name] == "number" and (book.frame[name].dropna() % 1 == 0).all()
    )
    return "numeric" if book.readings[name] == "number" and not coded else "categorical"
