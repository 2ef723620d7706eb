"""Each policy's outcome: the rate that is modelled, and its weight."""

from dataclasses import dataclass

import numpy as np

from shap_assets.portfolio.columns import Columns
from shap_assets.settings.columns import ColumnPlan
from shap_assets.settings.target import IN_A_YEAR


@dataclass(frozen=True)
class Losses:
    """One entry for each policy, or for each claim of a listing. NaN is unknown."""

    reported: np.ndarray  # the number of claims, nil and negative ones included
    incurred: np.ndarray  # their net amount
    counted: np.ndarray  # the number that are modelled
    capped: np.ndarray  # the amount that is modelled

    @classmethod
    def of(cls, claims: np.ndarray, amount: np.ndarray, cap: float | None) -> Losses:
        """Leave out what is nil or negative, and cap the rest. Of several claims, only the average can be capped."""
        most = cap * np.fmax(claims, 1) if cap else np.inf
        return cls(claims, amount, np.where(amount <= 0, 0 * claims, claims), np.clip(amount, 0, most))


@dataclass(frozen=True)
class Outcome:
    actual: np.ndarray
    weight: np.ndarray
    scale: np.ndarray  # what turns a rate into an amount: the limit, the exposure, or 1 for severity and premium
    claims: np.ndarray  # NaN if the project names none


def _given(plan: ColumnPlan, columns: Columns, key: str) -> np.ndarray:
    """The column that a key of [target] names, or NaN."""
    name = plan.target.columns.get(key)
    return columns.numbers(name) if name and name in columns.table.column_names else np.full(len(columns.table), np.nan)


def _annual(premium: np.ndarray, columns: Columns) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return premium if columns.years is None else premium / columns.years


def losses_in_rows(plan: ColumnPlan, columns: Columns) -> Losses:
    return Losses.of(_given(plan, columns, "claims"), _given(plan, columns, "amount"), plan.target.cap)


def _exposure(plan: ColumnPlan, columns: Columns) -> np.ndarray:
    if plan.target.exposure == 1:
        return np.ones(len(columns.table))
    if plan.target.exposure not in columns.table.column_names and columns.years is not None:
        return columns.years
    given, unit = _given(plan, columns, "exposure"), plan.target.exposure_unit
    years = given / IN_A_YEAR[unit]
    return np.where((given == 365) | (given == 366), 1, years) if unit == "days" else years


def current_premium(plan: ColumnPlan, columns: Columns, name: str) -> np.ndarray:
    """The premium in force: for a year where prices are modelled, else as given."""
    premium = columns.numbers(name)
    current = premium if plan.target.of_claims else _annual(premium, columns)
    return np.where(current > 0, current, np.nan)


@np.errstate(divide="ignore", invalid="ignore")
def outcome(plan: ColumnPlan, columns: Columns, losses: Losses | None = None) -> Outcome:
    """Work out the target, from the rows' own claims unless `losses` are given. What a quote lacks gives NaN."""
    kind, ones = plan.target.kind, np.ones(len(columns.table))
    if not plan.target.of_claims:
        limit = _given(plan, columns, "limit") if kind == "rate_on_line" else ones
        return Outcome(_annual(_given(plan, columns, "premium"), columns) / limit, ones, limit, ones * np.nan)
    losses = losses or losses_in_rows(plan, columns)
    if kind == "severity":
        return Outcome(losses.capped / losses.counted, losses.counted, ones, losses.counted)
    exposure = _exposure(plan, columns)
    total = losses.counted if kind == "frequency" else losses.capped
    return Outcome(total / exposure, exposure, exposure, losses.counted)
