"""Find the columns that number policies or clients, and choose `id` and `split_by` among them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shap_assets.onboarding import names
from shap_assets.onboarding.survey import Survey

MAX_ROWS_EACH = 30  # a value that more rows share is a class, not a policy or a client
MAX_REPEATS = 0.02  # the share of rows that may repeat a named id; they are excluded
FLAT = -0.8  # excess kurtosis: numbers given out in turn have -1.2, and a bell has 0
SERIAL = r"\d{7,}|0\d{5,}|[^\W\d]{1,8}[-_/ ]?(\d[-_/]?){5,}\w{0,4}|[0-9a-fA-F-]{16,}"  # 0012345, POL-20931, a hash


def is_named_id(name: str) -> bool:
    numbered = names.OWNER(name) and (names.NUMBERED(name) or len(names.spaced(name).split()) == 1)
    return (names.ID(name) or numbered) and not names.CODE(name)


@dataclass(frozen=True)
class _Recurrence:
    """How a column's values recur through the whole file."""

    n_values: int
    rows_each: float
    unique: bool  # in the file, or in each period
    grouped: bool  # its rows recur evenly, or lie together

    @classmethod
    def of(cls, survey: Survey, name: str, period: str | None) -> Self:
        codes = survey.codes(name)
        counts = np.bincount(codes[codes >= 0])
        mean = counts.mean()
        # Classes draw their rows by chance, so their sizes vary at least as a Poisson count does. Ids' sizes do not.
        even = mean >= 2 and counts.var() < 0.3 * (mean - 1)
        runs = 1 + np.count_nonzero(np.diff(codes))
        together = runs < 1.1 * len(counts) and mean > 1.2 and counts.max() < 10 * mean
        unique = counts.max() == 1
        if period and not unique and counts.max() <= survey.levels[period] <= MAX_ROWS_EACH:
            unique = survey.repeats([name, period]) == 0
        return cls(len(counts), mean, unique, bool(even or together))


def is_id(survey: Survey, name: str, period: str | None, outcome: pd.Series) -> bool:
    column, is_text = survey.frame[name].dropna(), survey.readings[name] == "label"
    if name.lower() == "policy_id":
        return True
    if survey.levels[name] < max(10, len(column) / MAX_ROWS_EACH):
        return False
    if not (column.str.len().mean() <= 40 if is_text else survey.is_whole(name)):
        return False
    recurs = _Recurrence.of(survey, name, period)
    if recurs.rows_each > MAX_ROWS_EACH:
        return False
    if is_named_id(name):
        return names.ID(name) or recurs.n_values > 100 or recurs.rows_each < 2
    if recurs.n_values < 50 or (names.CODE(name) and recurs.rows_each > 1):
        return False
    cells = survey.text(name)
    serial = cells.str.fullmatch(SERIAL).mean() > 0.9
    if is_text:
        numbered = cells.str.fullmatch(r"\S*\d\S*").mean() > 0.9
        return numbered and (serial or recurs.rows_each < 1.02 or recurs.unique or recurs.grouped)
    if names.SIZE(name) or survey.holds_years(name):
        return False
    if _is_counter(column, recurs):
        return True
    if column.min() < 0 or column.max() < 1000 or survey.is_round(name) or column.skew() > 1:
        return False  # shaped like a measure
    flat = column.kurt() < FLAT
    ascending = (np.diff(column) >= 0).mean() > 0.98 and (recurs.unique or flat)
    narrow = column.min() >= 100_000 and column.max() < 1.2 * column.min()
    one_width = cells.str.len().value_counts(normalize=True).iloc[0] > 0.85 and column.median() >= 100_000
    drawn = serial or (recurs.unique and (one_width or flat)) or (recurs.grouped and one_width)
    return ascending or narrow or (drawn and not _moves(survey.frame[name], outcome))


def _is_counter(column: pd.Series, recurs: _Recurrence) -> bool:
    """A measure repeats a value about half as often as it takes two adjacent ones. A counter never does."""
    steps = np.diff(np.unique(column))
    regular = len(steps) > 100 and (steps == steps[0]).all()
    if recurs.unique:
        return regular or (steps == 1).sum() >= 20
    return regular and steps[0] == 1 and recurs.grouped and not 1 < column.min() < 1000


def _moves(column: pd.Series, outcome: pd.Series) -> bool:
    """Whether the outcome rises or falls with a column, by four standard errors."""
    return outcome.nunique() > 1 and abs(column.rank().corr(outcome.rank())) * np.sqrt(column.count()) > 4


def numbers_within(survey: Survey, name: str, ids: list[str]) -> bool:
    """Whether a column numbers the rows of a client, as V01 and V02 number its vehicles."""
    if not names.ID(name) or names.CODE(name):
        return False
    first = survey.codes(name) == np.bincount(survey.codes(name) + 1).argmax() - 1
    for owner in ids:
        owners = survey.codes(owner)
        if len(np.unique(owners[first])) > 0.9 * len(np.unique(owners)) and survey.repeats([owner]):
            return True
    return False


def choose_identity(survey: Survey, ids: list[str], parts: list[str], period: str | None) -> dict[str, list[str]]:
    """Choose what tells rows apart, and what recurs and so must stay on one side of the holdout."""
    ids = [name for name in ids if (survey.codes(name) < 0).mean() <= MAX_REPEATS]
    ids.sort(key=lambda name: (not is_named_id(name), not names.OWNER(name), survey.repeats([name])))
    key = survey.given("id") or next(filter(None, (_key(survey, name, parts, period) for name in ids)), [])
    recurring = [name for name in ids if [name] != key and survey.repeats([name]) and survey.codes(name).min() >= 0]
    owners = [name for name in key if name != period] if period in key else []
    if recurring and not (owners and survey.repeats(owners) >= survey.repeats(recurring[:1])):
        owners = [max(recurring, key=lambda name: survey.repeats([name]))]
    return {"id": key, "split_by": owners}


def _key(survey: Survey, name: str, parts: list[str], period: str | None) -> list[str]:
    """Complete an id with the columns that tell its rows apart. A row that recurs in another period is no repeat."""
    key, repeats = [name], survey.repeats([name])
    for part in [*parts, *([period] if period else [])]:
        fewer = survey.repeats([*key, part]) if repeats else 0
        if fewer < repeats:
            key, repeats = [*key, part], fewer
    return key if repeats <= MAX_REPEATS * survey.n_rows * is_named_id(name) else []
