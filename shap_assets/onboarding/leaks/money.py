"""Columns that were worked out from a premium or an amount of claims, or that make it up."""

import numpy as np
import pandas as pd

from shap_assets.onboarding import names
from shap_assets.onboarding.leaks.evidence import Leaks, Outcome, sparse_fit
from shap_assets.onboarding.survey import FEW_LEVELS, Survey

MIN_ROWS = 20
MAX_WITNESSES = 30
SIZE_RATIO = 20  # a sum insured is at least this many times its premium
ROUND_SHARE = 0.0025  # commissions and taxes are multiples of a quarter of a per cent


class Money:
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
            slopes, residual = sparse_fit(table, money)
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
            slopes, residual = sparse_fit(table, logs)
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
