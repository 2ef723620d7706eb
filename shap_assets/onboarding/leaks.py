"""The one check of whether columns give the target away, alone or together.

A strong rating factor and a leak both predict the target, so strength proves nothing. Each test here looks for a
mark that only something worked out from the target can bear.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shap_assets.onboarding import names
from shap_assets.onboarding.survey import FEW_LEVELS, Survey, is_count

Leaks = Iterator[tuple[str, str]]  # a column, and what shows it to be a leak

HANDFUL, MIN_ROWS = 10, 20
MAX_TERMS = 12  # in a sum or a product
MAX_WITNESSES = 30
SIZE_RATIO = 20  # a sum insured is at least this many times its premium
ROUND_SHARE = 0.0025  # commissions and taxes are multiples of a quarter of a per cent
SURPRISE = 7  # rows that were expected and are absent: chance does that once in e^7, about 1,000, columns


@dataclass(frozen=True)
class Outcome:
    """What must not be given away, for the rows of the survey."""

    label: str
    money: pd.Series | None  # the premium, or the amount of claims
    per: list[pd.Series]  # what the money may be divided by
    claims: pd.Series | None  # their number, or failing that their amount
    exposure: pd.Series | None


def find_leaks(survey: Survey, outcome: Outcome, columns: list[str], innocent: list[str]) -> dict[str, str]:
    """Give the reason for each leak among `columns`. The `innocent` may be terms of a formula, but get no blame."""
    found: dict[str, str] = {}
    if outcome.claims is not None:
        found |= _claim_leaks(survey, outcome.claims, outcome, columns)
    if outcome.money is not None:
        found |= _Money(survey, outcome.money, outcome, [name for name in columns if name not in found]).leaks(innocent)
    return {name: f"{why}, so it gives the target away" for name, why in found.items() if name not in innocent}


def _claim_leaks(survey: Survey, claims: pd.Series, outcome: Outcome, columns: list[str]) -> Leaks:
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
        slopes, residual = _sparse_fit(columns, claims)
        if slopes.empty or residual.var() > 0.4 * min(noise, claims.var()):
            return
        shares = slopes.abs() * columns[slopes.index].std()
        # Of a bonus level before the year and after it, the later is the nearer to the claims.
        worst = columns[shares.index[shares > 0.3 * shares.max()]].corrwith(claims).abs().idxmax()
        yield worst, "it tells the number of claims better than chance allows"
        columns = columns.drop(columns=worst)


def _sparse_fit(columns: pd.DataFrame, target: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Fit least squares on the few columns that matter. Return their slopes, and the residual.

    Forward selection on the cross products: taking a column sweeps it out of the others and of the target, so a copy
    of one that is taken adds nothing. Columns that later ones made idle are dropped at the end.
    """
    centred = np.column_stack([columns - columns.mean(), target - target.mean()])
    products = centred.T @ centred
    spread, chosen = np.diag(products).copy(), []
    for _ in range(min(MAX_TERMS, columns.shape[1], len(target) // 5)):
        left = np.diag(products)[:-1]
        gains = products[:-1, -1] ** 2 / np.where(left > 1e-9 * spread[:-1], left, np.inf)
        best = int(gains.argmax())
        if gains[best] <= 1e-9 * spread[-1]:
            break
        chosen.append(best)
        products = products - np.outer(products[best], products[best]) / products[best, best]
    scale = np.sqrt(spread[chosen])
    scaled = np.linalg.lstsq(centred[:, chosen] / scale, centred[:, -1])[0]
    residual = centred[:, -1] - centred[:, chosen] / scale @ scaled
    matters = np.abs(scaled) > max(4 * residual.std(), 1e-4 * np.sqrt(spread[-1]))  # about four standard errors
    return pd.Series(scaled / scale, columns.columns[chosen])[matters], pd.Series(residual, target.index)


class _Money:
    """The tests of columns against a premium or an amount of claims, on the rows where that is positive."""

    def __init__(self, survey: Survey, money: pd.Series, outcome: Outcome, columns: list[str]) -> None:
        rows = money > 0
        self.survey, self.label, self.money = survey, outcome.label, money[rows]
        self.frame = survey.frame.loc[rows, columns]
        self.levels = self.frame.nunique()
        self.numbers = [name for name in columns if survey.readings[name] == "number" and self.levels[name] > 1]
        self.per = [per[rows] for per in outcome.per if per[rows].nunique() > 1]
        self.has_cents = bool((self.money % 1 != 0).any())

    def leaks(self, innocent: list[str]) -> Leaks:
        if len(self.money) < MIN_ROWS or self.money.nunique() < 2:
            return
        # The target as a column might have been made from it: whole, as a rate, or as earned.
        forms = [_log(self.money), *(_log(self.money * per**power) for per in self.per for power in (-1.0, 1.0))]
        copies = [name for name in self.numbers if name not in innocent and self._is_copy(name, forms)]
        yield from ((name, f"it moves in step with {self.label}") for name in copies)
        rest = [name for name in self.numbers if name not in copies]
        parts = dict(self._sums(rest))
        yield from parts.items()
        rest = [name for name in rest if name not in parts]
        yield from self._products(rest, innocent)
        bands = [name for name in self.frame if self._is_band(name, forms)]
        yield from ((name, f"it is {self.label} in bands") for name in bands)
        witnesses = self._witnesses([name for name in self.frame if name not in (*bands, *parts, *copies)], forms)
        for name in rest:
            if self.levels[name] <= min(FEW_LEVELS, len(self.money) / 3):
                continue
            logs = _log(self.frame[name].abs())
            if self._is_share(name) or any(self._follows(name, logs, form, witnesses) for form in forms):
                yield name, f"it follows from {self.label}"

    def _is_large(self, name: str) -> bool:
        return self.frame[name].median() > SIZE_RATIO * self.money.median()

    def _is_size(self, name: str) -> bool:
        """Whether a column is plainly a sum insured or the like, which a flat rate makes a multiple of the premium."""
        return self._is_large(name) and (self.survey.is_round(name) or names.SIZE(name))

    def _is_scale(self, name: str) -> bool:
        """Whether a column is a few whole numbers beside a target with cents, as an age or a count of rooms is."""
        return self.has_cents and self.survey.is_whole(name) and self.levels[name] < max(200, self.money.nunique() / 4)

    def _is_copy(self, name: str, forms: list[pd.Series]) -> bool:
        """Whether a column puts the rows in the very order that the target does, as any multiple, root or log does."""
        column = self.frame[name][self.frame[name].fillna(0) != 0]
        if column.nunique() < min(FEW_LEVELS, len(self.money) / 3) or self._is_size(name):
            return False
        if self._is_scale(name) and self.money.nunique() <= column.nunique() < len(column) / 2:
            return False  # a tariff with this one factor
        column = column.iloc[:: len(column) // 1000 + 1]
        ranks = column.rank()
        return any(abs(_correlation(ranks, form[column.index].rank())) > 0.9999 for form in forms)

    def _sums(self, columns: list[str]) -> Leaks:
        """Find columns that add up to the target, or differ by it. A tariff's own slopes are not all 1."""
        usual = self.money < self.money.quantile(0.99)  # or a few large rows would decide the fit
        table, money = self.frame.loc[usual, columns].fillna(0), self.money[usual]
        while len(money) >= MIN_ROWS:
            slopes, residual = _sparse_fit(table, money)
            # A factor's slope may be near 1 by chance, but then it is lost in what the fit leaves over.
            parts = slopes[slopes.abs().between(0.7, 1.4) & (table[slopes.index].std() > residual.std())]
            if len(parts) < 2 or (money - table[parts.index] @ parts).var() > 0.1 * money.var():
                return
            for name in parts.index:
                yield name, f"{', '.join(parts.index)} add up to {self.label}"
            table = table.drop(columns=parts.index)

    def _products(self, columns: list[str], innocent: list[str]) -> Leaks:
        """Find a rate that another column turns into the target, with no constant but a power of ten."""
        table = pd.DataFrame({name: _log(self.frame[name]) for name in columns}, self.money.index)
        table = table.loc[:, table.notna().mean() > 0.98].dropna()
        logs = _log(self.money)[table.index]
        while len(logs) >= MIN_ROWS:
            slopes, residual = _sparse_fit(table, logs)
            terms = slopes[slopes.abs() > 0.05]
            if len(terms) != 2 or not np.allclose(terms.abs(), 1, atol=0.02) or residual.std() > 0.02:
                return
            power = (logs - table[terms.index] @ terms.round()).median() / np.log(10)
            rates = [name for name in terms.index if name not in innocent and not self._is_large(name)]
            if abs(power - round(power)) > 0.002 or not rates:
                return
            rate = max(rates, key=lambda name: (not self.survey.is_whole(name), self.levels[name]))
            yield rate, f"{' and '.join(terms.index)} together make {self.label}"
            table = table.drop(columns=rate)

    def _is_band(self, name: str, forms: list[pd.Series]) -> bool:
        """Whether a column's levels cut the target into ranges that touch. A factor's levels overlap, or leave gaps."""
        if not 2 <= self.levels[name] <= min(FEW_LEVELS, self.money.nunique() / 20):
            return False
        for form in forms:
            ranges = form.groupby(self.frame[name]).agg(["min", "max"]).sort_values("min").to_numpy()
            gaps = ranges[1:, 0] - ranges[:-1, 1]
            if (gaps >= 0).all() and np.median(gaps) <= np.quantile(np.diff(np.unique(form.dropna())), 0.95):
                return True
        return False

    def _witnesses(self, columns: list[str], forms: list[pd.Series]) -> dict[str, np.ndarray]:
        """The coarse columns that most affect the target, each as a few groups of rows."""
        groups = {}
        for name in columns:
            column = self.frame[name]
            if 2 <= self.levels[name] <= 2 * FEW_LEVELS:
                banded = self.survey.is_numeric(name) and self.levels[name] > 8
                groups[name] = pd.factorize(column.rank(pct=True) // 0.2501 if banded else column)[0] + 1
        strongest = sorted(groups, key=lambda name: -max(_effect(form, groups[name]) for form in forms))
        return {name: groups[name] for name in strongest[:MAX_WITNESSES]}

    def _is_share(self, name: str) -> bool:
        """Whether a column is, to the cent, a round share of the target in many rows, as a commission is."""
        column = self.frame[name].abs()
        share = (column / self.money / ROUND_SHARE).round() * ROUND_SHARE
        telling = (self.money * ROUND_SHARE > 0.2) & (column > 0)  # elsewhere any value is near a round share
        exact = telling & share.between(ROUND_SHARE, 1) & ((column - share * self.money).abs() < 0.0051)
        many = exact.sum() > 0.2 * telling.sum() and column[exact].nunique() > MIN_ROWS
        return bool(many) and not self.survey.is_whole(name)

    def _follows(self, name: str, logs: pd.Series, form: pd.Series, witnesses: dict[str, np.ndarray]) -> bool:
        """Whether a column was worked out from the target, and not the target from it.

        If price = column × other factors, those factors show in price / column. If column = price × noise, they show
        in the column, and cancel in price / column. So each factor that matters is a witness for one side.
        """
        correlation = _correlation(logs, form)
        if correlation**2 < 0.25 or self._is_size(name):
            return False
        ratio = form - np.sign(correlation) * logs
        shared = cancel = remain = 0
        for witness in witnesses.keys() - {name}:
            in_target, in_column, in_ratio = (
                _effect(values.where(ratio.notna()), witnesses[witness]) for values in (form, logs, ratio)
            )
            in_both = in_column > 0.4 * in_target > 0
            shared += in_both
            if in_both and in_ratio <= 0.1 * in_target:
                cancel += 1
            elif in_ratio:
                remain += 1
        if self._is_large(name) or self._is_scale(name):  # likely a size, whose own proxies cancel too
            return cancel >= 2 and not remain
        close = 1 - ratio.var() / form.var()  # the share that the column explains with a slope of 1
        rival = abs(ratio.median()) < np.log(1.5) and close > 0.6 and shared > remain / 2  # another price for the risk
        return cancel > remain or (close > 0.95 and not remain) or rival


def _log(column: pd.Series) -> pd.Series:
    return np.log(column.where((column > 0) & (column < np.inf)))


def _correlation(one: pd.Series, other: pd.Series) -> float:
    pairs = np.array([one.to_numpy(), other.to_numpy()])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < MIN_ROWS or pairs.std(axis=1).min() < 1e-9:
        return 0.0
    return float(np.corrcoef(pairs)[0, 1])


def _effect(values: pd.Series, groups: np.ndarray) -> float:
    """The variance of the groups' means, or 0 if chance could give as much: F has mean 1 and variance about 2 / df."""
    known = values.notna().to_numpy()
    centred, groups = values.to_numpy()[known] - values.mean(), groups[known]
    sizes = np.bincount(groups)
    freedom, total = np.count_nonzero(sizes) - 1, float(centred @ centred)
    if freedom < 1 or len(centred) <= freedom + 1:
        return 0.0
    between = float((np.bincount(groups, centred) ** 2 / np.maximum(sizes, 1)).sum())
    chance = freedom * (total - between) / (len(centred) - freedom - 1)
    real = between > chance * (1 + 6 * np.sqrt(2 / freedom)) and between > 0.005 * total
    return (between - chance) / len(centred) if real else 0.0
