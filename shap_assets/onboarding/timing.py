"""Find the term, the period and the unit of exposure, and judge the other dates."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from shap_assets.errors import UserError
from shap_assets.onboarding import names
from shap_assets.onboarding.survey import Survey
from shap_assets.reading.dates import years_between
from shap_assets.settings.target import IN_A_YEAR

USUAL_TERMS = {1: 1.0, 0.5: 0.6, 0.25: 0.4, 2: 0.4, 3: 0.4, 1 / 12: 0.3}  # in years, with their worth as evidence
ONE_YEAR = {"months": [12], "weeks": [52, 53], "days": list(range(358, 368))}
OTHER_TERMS = {"months": [6, 24, 36], "weeks": [], "days": [*range(180, 185), 730, 731, 1095, 1096]}
MAX_DATES = 12  # that are tried in pairs


@dataclass(frozen=True)
class Timing:
    term: list[str]  # two dates, a column of months, or nothing
    years: pd.Series | None  # the term's length
    start: str | None
    period: str | None


def find_timing(survey: Survey) -> Timing:
    months = [name for name in survey.named("months") if 6 <= survey.frame[name].median() <= 36]
    term = survey.given("term") or months[:1] or _term_dates(survey)
    if len(term) > 2 or any(survey.readings[name] != ("date" if len(term) == 2 else "number") for name in term):
        raise UserError("--term needs two columns of dates, or one of months")
    years = None
    if len(term) == 2:
        years = _years(survey, *term)
    elif term:
        years = survey.frame[term[0]] / 12
        if years.median() > 10:
            raise UserError(f"--term needs months, but {term[0]} is typically {12 * years.median():g}")
    starts = term[:1] if len(term) == 2 else [name for name in survey.dates if names.START(name)]
    periods = survey.given("period") or [name for name in survey.named("period") if survey.holds_years(name)]
    return Timing(term, years, next(iter(starts), None), next(iter(periods or _panel_years(survey) or starts), None))


def _panel_years(survey: Survey) -> list[str]:
    """Columns of years in each of which the policies appear once."""
    years = [name for name in survey.holding("number") if survey.holds_years(name) and 2 <= survey.levels[name] <= 30]
    coded = [name for name in survey.readings if survey.readings[name] == "label" or survey.is_whole(name)]
    finest = sorted(coded, key=lambda name: -survey.levels[name])[:5] if years else []
    recurring = [name for name in finest if survey.repeats([name]) > 0.2 * survey.n_rows]
    return [year for year in years if any(survey.repeats([name, year]) == 0 for name in recurring)]


def _years(survey: Survey, start: str, end: str) -> pd.Series:
    return pd.Series(years_between(survey.dates[start], survey.dates[end]))


def _term_dates(survey: Survey) -> list[str]:
    """Choose the two dates that most often lie a usual term apart."""

    def evidence(pair: tuple[str, ...]) -> float:
        start, end = pair
        years = _years(survey, start, end)
        if (years >= 0).mean() < 0.9 or not years.median() > 0:
            return 0
        usual = sum(worth * np.isclose(years, term, atol=0.004).mean() for term, worth in USUAL_TERMS.items())
        fills_a_year = years.median() > 0.2 and 0.9 < years.quantile(0.99) < 1.01
        return usual + 0.2 * fills_a_year + 0.5 * (names.START(start) and names.END(end))

    dates = [name for name in survey.dates if not names.STAMP(name) and not names.BIRTH(name)]
    dates = sorted(dates, key=lambda name: -survey.frame[name].count())[:MAX_DATES]
    best = max(permutations(dates, 2), key=evidence, default=None)
    return list(best) if best and evidence(best) >= 0.15 else []


def _unit_reached(column: pd.Series) -> str | None:
    """The unit in which the longest exposures are a year, or in which many are another usual term."""
    longest = {round(column.quantile(0.99)), round(column.max())}
    for unit, year in ONE_YEAR.items():
        if longest & set(year) or column.isin(year + OTHER_TERMS[unit]).mean() > 0.3:
            return unit
    return None


def exposure_unit(survey: Survey, name: str, timing: Timing) -> str:
    """Tell the unit from the term if there is one, else from the name, else from the values."""
    if "exposure_unit" in survey.options:
        return survey.options["exposure_unit"]
    column = survey.frame[name][survey.frame[name] > 0]
    if timing.years is not None:
        per_year = (column / timing.years).dropna()
        for unit, count in IN_A_YEAR.items():
            if np.isclose(per_year, count, rtol=0.05).sum() > 0.8 * len(column):
                return unit
    for unit, hint in (("days", names.DAYS), ("weeks", names.WEEKS), ("months", names.MONTHS), ("years", names.YEARS)):
        if hint(name):
            return unit
    if column.empty or column.median() <= (1 if survey.is_whole(name) else 2):
        return "years"
    # Time on risk stops at the term. A long tail comes of fleets, payrolls, or rows that are sums of policies.
    long_tail = column.quantile(0.99) > 4 * column.median()
    reached = _unit_reached(column)
    if reached and (not long_tail or (column > 0.98 * column.max()).mean() > 0.02):
        return reached
    if long_tail and not survey.is_whole(name):
        return "years"
    raise UserError(
        f"cannot tell the unit of {name}, which is typically {column.median():g}: pass --exposure-unit days, weeks or "
        "months to convert it, or years to take it as it is"
    )


def exposures_by_value(survey: Survey) -> list[str]:
    """Columns that look like time on risk, in days or in years."""

    def in_years(name: str) -> bool:  # a discount stops at 1 too, but is never near 0
        return (
            _stops_at(survey.frame[name], 1) and survey.levels[name] > 10 and survey.frame[name].quantile(0.02) < 0.25
        )

    return [name for name in survey.holding("number") if in_years(name) or _stops_at(survey.frame[name], 365)]


def _stops_at(column: pd.Series, year: int) -> bool:
    """Whether values are positive, pile up at a year, and go no further."""
    piled = (column > 0.995 * year).mean() > 0.1
    return piled and (column > 0).mean() > 0.98 and column.quantile(0.98) < 1.005 * year


def why_not_time(survey: Survey, name: str, timing: Timing, exposure: pd.Series | None) -> str | None:
    """Say why a column is a fact about the record or its term, and not about the risk."""
    column, dated = survey.frame[name], name in survey.dates
    if name in timing.term and name != timing.period:
        return "it gives the term"
    if name in survey.named("exposure") or (survey.is_whole(name) and _stops_at(column, 365)):
        return "it gives the time on risk"
    if exposure is not None and _gives(column, exposure, dated):
        return "it gives the time on risk"
    if name == timing.period:
        return None
    if names.LOADING(name) or _is_stamp(survey, name):
        return "it says when the row was recorded"
    if not dated:
        return None
    if names.END(name):
        return "it gives the term"
    if timing.start and name != timing.start:
        before = (survey.frame[timing.start] - column).dropna()
        if (before < 0).mean() > 0.2:
            return "it falls after the policy starts, so it is not known when the policy is priced"
        if before.quantile(0.9) < 1:
            return f"it follows {timing.start} closely"
    return None


def _is_stamp(survey: Survey, name: str) -> bool:
    """Whether a column counts seconds since 1970, or its dates carry a clock's reading or fall within a few weeks."""
    if name not in survey.dates:
        return names.STAMP(name) and survey.is_numeric(name) and survey.frame[name].median() > 1e9
    if names.STAMP(name):
        return True
    clock = survey.text(name).str.extract(r"[ T](\d\d?:\d\d(?::\d\d)?)")[0].dropna()
    off_the_hour = ~clock.str.contains(r":(?:00|30)(?::00)?$|23:59|00:01")
    return off_the_hour.sum() > len(clock) / 2 or survey.frame[name].max() - survey.frame[name].min() < 0.1


def _gives(column: pd.Series, exposure: pd.Series, dated: bool) -> bool:
    """Whether a column is the exposure in another unit, or a date whose place in the year sets it."""
    if column.dtype.kind != "f":
        return False
    known = column.notna() & exposure.notna()
    column, exposure = column[known], exposure[known]
    if column.nunique() < 3 or exposure.nunique() < 3:
        return False
    if dated:
        return any(abs(part.corr(exposure)) > 0.8 for part in (column, column % 1) if part.nunique() > 1)
    return abs(column.corr(exposure)) > 0.995 and abs(column.rank().corr(exposure.rank())) > 0.98
