"""Rate the whole book with a tariff, balance it, and describe each of its cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.factors.levels import Levels
from shap_assets.model.metrics import Scored
from shap_assets.model.targets import FAMILIES
from shap_assets.settings.tariff import Basis
from shap_assets.tariff.fitting import Proposal, Roles
from shap_assets.tariff.policyholders import Policyholders
from shap_assets.tariff.rates import AXIS_COLUMNS, TIMES, Factor, RateTable
from shap_assets.tariff.review import Amounts, compare

CLAIM_COSTS = ("severity", "pure_premium", "risk_premium")  # the kinds whose tariff collects the net incurred
LEAST_GAIN = 1e-10  # in mean deviance; less is rounding error, as in a flat-rated book


@dataclass(frozen=True)
class Rated:
    tariff: pa.Table
    tariff_summary: pa.Table
    policy_tariff: str
    policy_changes: pa.Table
    double_lift: pa.Table
    amounts: Amounts | None


def rate_book(
    in_force: RateTable | None,
    proposal: Proposal,
    policies: pa.Table,
    predictions: pa.Table,
    kind: str,
    loading: float,
    min_level_policies: int,
    by_exposure: bool,
    basis: Basis | None,
) -> Rated:
    """A base rate and multiplicative tables that follow the model, and their review against the rates in force.

    Those are `in_force`, else the column __current, if the policies have it.
    """
    log_predicted = predictions["__log_predicted"].to_numpy()
    book = _Book(proposal, policies, log_predicted, kind, min_level_policies)
    model, (balanced_base, balanced) = book.model, book.balanced(proposal.selected)
    indicated = book.balanced(proposal.indicated)[1] if proposal.has_overrides else balanced
    # The model's total is near the book's, but only the book's own reconciles with the claims.
    true_up = model.mean(model.actual) / model.mean(balanced) if kind in CLAIM_COSTS else 1.0
    fitted = true_up * balanced

    tariff = pa.concat_tables(
        (book.describe(factor, fitted, in_force) for factor in proposal.selected), promote_options="default"
    )
    review = compare(policies, loading * fitted, in_force, book.policyholders, by_exposure, basis)
    error = 100 * np.abs(balanced / np.exp(log_predicted) - 1)
    n_one_way = sum(len(factor.axes) == 1 for factor in proposal.selected)
    summary = {
        "base_rate": loading * true_up * balanced_base,
        "gain_retained": book.gain_retained(balanced),
        "gain_retained_indicated": book.gain_retained(indicated),
        "off_balance": review.off_balance,
        "current_basis": review.basis,
        "n_one_way": n_one_way,
        "n_two_way": len(proposal.selected) - n_one_way,
        "n_cells": len(tariff),
        "mean_abs_error_pct": model.mean(error),
        "p95_abs_error_pct": float(np.quantile(error, 0.95)),
    }
    view = _policy_tariff(proposal.selected)
    return Rated(
        tariff, pa.Table.from_pylist([summary]), view, review.policy_changes, review.double_lift, review.amounts
    )


class _Book:
    """Every policy, placed on the tariff's levels."""

    def __init__(
        self, proposal: Proposal, policies: pa.Table, log_predicted: np.ndarray, kind: str, least: int
    ) -> None:
        self.proposal, self.policies, family = proposal, policies, FAMILIES[kind]
        actual, weight, self.holdout = (policies[name].to_numpy() for name in ("__actual", "__weight", "__holdout"))
        constant = family.constant(actual[~self.holdout], weight[~self.holdout])
        self.model = Scored(family, actual, weight, log_predicted, constant)
        self.policyholders = Policyholders(policies["__unit"].to_numpy(), least)
        self.index = {
            axis.feature: axis.index(policies[axis.feature]).astype(np.min_scalar_type(len(axis.labels)))
            for factor in proposal.indicated
            if len(factor.axes) == 1
            for axis in factor.axes
        }

    def cells(self, factor: Factor) -> np.ndarray:
        first, *others = (self.index[name] for name in factor.features)
        return first.astype(np.intp) * factor.relativities.shape[1] + others[0] if others else first.astype(np.intp)

    def balanced(self, factors: list[Factor]) -> tuple[float, np.ndarray]:
        """The base rate and the rates at which the total is the model's. That uses no outcome of the holdout."""
        rates = reduce(np.multiply, (factor.relativities.take(self.cells(factor)) for factor in factors))
        base_rate = self.model.mean(np.exp(self.model.log_predicted)) / self.model.mean(rates)
        return base_rate, base_rate * rates

    def gain_retained(self, rates: np.ndarray) -> float | None:
        if not self.holdout.any():
            return None
        model = self.model[self.holdout]
        if model.gain < LEAST_GAIN:
            return None
        return replace(model, log_predicted=np.log(rates[self.holdout])).gain / model.gain

    def describe(self, factor: Factor, fitted: np.ndarray, in_force: RateTable | None) -> pa.Table:
        """The factor's rows of the table `tariff`."""
        cells, size, own_weight = self.cells(factor), factor.relativities.size, self.model.weight
        count, weight = np.bincount(cells, minlength=size), np.bincount(cells, own_weight, size)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells, own_weight * values, size) / np.where(count > 0, weight, np.nan)

        places = np.indices(factor.relativities.shape).reshape(len(factor.axes), -1)
        no_role = Roles(np.zeros(size, bool), np.zeros(size, int), np.zeros(size, bool))
        roles = self.proposal.roles[factor.name] if len(factor.axes) == 1 else no_role
        indicated = next(own for own in self.proposal.indicated if own.features == factor.features)
        columns = _names(factor, places) | {
            "relativity": factor.relativities.ravel(),
            "indicated": indicated.relativities.ravel(),
            "current": np.full(size, np.nan),
            "zone": pa.array(roles.zone, pa.int32(), mask=roles.zone == 0),
            "is_base": roles.is_base,
            "overridden": roles.overridden,
            "n_policies": count,
            "weight": weight,
            "actual": mean(self.model.actual),
            "fitted": mean(fitted),
            "suppressed": self.policyholders.too_few(cells, count),
        }
        if in_force:
            columns["current"] = self._current(factor, places, in_force, mean, roles.is_base * weight)
        table = pa.table({name: pa.array(column, from_pandas=True) for name, column in columns.items()})
        table = table.filter(~np.isnan(factor.relativities.ravel()))
        return table.append_column("level_order", pa.array(range(1, len(table) + 1), pa.int32()))

    def _current(
        self, factor: Factor, places: np.ndarray, in_force: RateTable, mean: Callable, base_weight: np.ndarray
    ) -> np.ndarray:
        """The like-named table in force, on this one's cells and against its base level; 1 if there is none."""
        old = next((own for own in in_force.factors if set(own.features) == set(factor.features)), None)
        if old is None:
            return np.ones(factor.relativities.size)
        # Their bands may differ, so a cell takes the mean of its policies' factors. An empty one is looked up.
        examples = pa.table(
            {axis.feature: _examples(axis).take(at) for axis, at in zip(factor.axes, places, strict=True)}
        )
        logs = mean(np.log(old.look_up(self.policies)))
        logs = np.where(np.isnan(logs), np.log(old.look_up(examples)), logs)
        return np.exp(logs - (np.average(logs, weights=base_weight) if base_weight.any() else 0))


def _examples(levels: Levels) -> pa.Array:
    """A value in each level."""
    return (
        pa.array([*levels.labels[:-1], None], pa.string())
        if levels.edges is None
        else pa.array([*levels.edges, np.inf, None])
    )


def _names(factor: Factor, places: np.ndarray) -> dict[str, pa.Array]:
    """The columns that say which cell is which."""
    size, columns = places.shape[1], {}
    for (feature, level, low, high), axis, at in zip(AXIS_COLUMNS, factor.axes, places, strict=False):
        lows, highs = zip(*map(axis.bounds, range(len(axis.labels))), strict=True)
        columns[feature], columns[level] = pa.repeat(axis.feature, size), pa.array(axis.labels).take(at)
        columns[low], columns[high] = (pa.array(bounds, pa.float64()).take(at) for bounds in (lows, highs))
    labels = [columns[name] for name in ("level_a", "level_b") if name in columns]
    return {"factor": pa.repeat(factor.name, size), "level": pc.binary_join_element_wise(*labels, TIMES), **columns}


def _policy_tariff(factors: list[Factor]) -> str:
    """Select each policy's cell of each table, from `__book`."""
    selects = []
    for factor in factors:
        first, second = [*(axis.label_sql(f"({axis.key_sql})") for axis in factor.axes), "''"][:2]
        selects.append(
            f"SELECT policy_id, {sql.literal(factor.name)} AS __factor, {first} AS __a, {second} AS __b FROM __book"
        )
    return f"""SELECT p.policy_id AS policy_id, t.factor AS factor, t.level AS level, t.relativity AS relativity
        FROM ({" UNION ALL ".join(selects)}) p
        JOIN tariff t ON t.factor = p.__factor AND t.level_a = p.__a AND coalesce(t.level_b, '') = p.__b"""
