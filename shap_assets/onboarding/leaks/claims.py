"""Columns that give away which policies have claims, or how many."""

import numpy as np
import pandas as pd

from shap_assets.onboarding import names
from shap_assets.onboarding.leaks.evidence import MAX_TERMS, Leaks, Outcome, sparse_fit
from shap_assets.onboarding.survey import Survey, is_count

HANDFUL = 10
SURPRISE = 7  # rows that were expected and are absent: chance does that once in e^7, about 1,000, columns


def claim_leaks(survey: Survey, claims: pd.Series, outcome: Outcome, columns: list[str]) -> Leaks:
    claimed = (claims.fillna(0) != 0).to_numpy()
    if claimed.all() or not claimed.any():
        return
    exposure = np.ones(len(claimed)) if outcome.exposure is None else outcome.exposure.fillna(0).clip(0).to_numpy()
    # Each row's chance of no claim, were claims to come at one rate for all.
    rate = max(-np.log1p(-claimed.mean()), claims.mean() if is_count(claims) else 0) / max(exposure.mean(), 1e-9)
    quiet = np.exp(-rate * exposure)
    rest = []
    for name in columns:
        column = survey.frame[name]
        when = _when_set(column, claimed, quiet)
        if when:
            yield name, f"it is set {when}"
        elif not names.EARLIER(name) and _same_period(column, name, outcome):
            yield name, "it counts other claims of the same period"
        elif survey.readings[name] == "number":
            rest.append(name)
    if is_count(claims):
        yield from _beats_chance(survey.frame[rest].fillna(0), claims.fillna(0))


def _when_set(column: pd.Series, claimed: np.ndarray, quiet: np.ndarray) -> str | None:
    """Say how a column's departures from its usual value go with claims, if they do so all but without exception."""
    codes = pd.factorize(column)[0] + 1
    usual = codes == np.bincount(codes[~claimed]).argmax()
    # A column that is set in a handful of rows is no loss, so less proof will do.
    if 0 < (~usual).sum() < min(HANDFUL, len(usual) / 20) and usual[~claimed].all() and quiet[~usual].mean() > 0.3:
        return "only where there are claims"
    if usual[~claimed].mean() > 0.9 and _absent((~claimed & ~usual).sum(), quiet[~usual].sum()):
        return "only where there are claims"
    # A running count that takes in this period is never 0 beside a claim, however few of its rows are 0.
    is_tally = column.dtype.kind == "f" and column.nunique() > 2 and column.min() == 0 and column.max() < 100
    unset = (column == 0).to_numpy() if is_tally else usual
    if (is_tally or unset[~claimed].mean() > 0.5) and _absent((claimed & unset).sum(), (1 - quiet[unset]).sum(), 0.01):
        return "wherever there are claims"
    unusual = codes != np.bincount(codes[claimed]).argmax()
    if unusual[~claimed].mean() > 0.8 and _absent((claimed & unusual).sum(), (1 - quiet[unusual]).sum(), 0.01):
        return "only where there are no claims"
    return None


def _absent(seen: float, expected: float, tolerance: float = 0.05) -> bool:
    return expected >= SURPRISE and seen <= tolerance * expected


def _same_period(column: pd.Series, name: str, outcome: Outcome) -> bool:
    """Whether a column counts events during the term: those come in step with the time on risk, and last year's don't.

    Where the terms are too alike to tell, a count that is named as the target is counts as one.
    """
    if column.dtype.kind != "f" or column.min() < 0 or not 0 < (column > 0).mean() < 0.6:
        return False
    is_amount = column[column > 0].nunique() > 0.8 * (column > 0).sum()
    if not is_count(column) and not is_amount:
        return False
    exposure = outcome.exposure
    if exposure is not None and exposure.quantile(0.99) < 1.5:
        happened, short = column > 0, exposure < exposure.mean()
        # Of the rows where it happened, the share that are short: one value if it is in step, and another if not.
        in_step, unrelated = exposure[short].sum() / exposure.sum(), short.mean()
        error = np.sqrt(unrelated * (1 - unrelated) / happened.sum())
        if unrelated - in_step > 4 * error:
            seen = short[happened].mean()
            if seen > in_step + (unrelated - in_step) / 2:
                return False
            if column.nunique() > 2 and seen > in_step - (unrelated - in_step) / 2:
                return True
    shared = set(names.spaced(name).split()) & set(names.spaced(outcome.label).split())
    return any(len(word) > 3 and not names.COUNTING(word) for word in shared)


def _beats_chance(columns: pd.DataFrame, claims: pd.Series) -> Leaks:
    """Nothing known beforehand predicts a count to within less than its Poisson variance, which is its mean."""
    noise = claims.mean() * (1 - claims.mean() if claims.max() == 1 else 1)
    while len(claims) > 5 * MAX_TERMS:
        slopes, residual = sparse_fit(columns, claims)
        if slopes.empty or residual.var() > 0.4 * min(noise, claims.var()):
            return
        shares = slopes.abs() * columns[slopes.index].std()
        # Of a bonus level before the year and after it, the later is the nearer to the claims.
        worst = columns[shares.index[shares > 0.3 * shares.max()]].corrwith(claims).abs().idxmax()
        yield worst, "it tells the number of claims better than chance allows"
        columns = columns.drop(columns=worst)
