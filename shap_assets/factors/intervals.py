"""95% intervals for relativities and curves.

A true log relativity is the whole book's curve (model/refits.py) plus the group's departure from
it (pooling.py). The group's own experience shows that departure: it is the model's effect in a
level plus the level's residual, which comes to much the same whatever the model shrank away or
never split on. The interval is for that sum, stretched if need be to hold the model's relativity.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import ndtri, stdtrit

from shap_assets.factors.pooling import Departures, pool
from shap_assets.factors.tables import Factors
from shap_assets.model.features import Feature
from shap_assets.model.refits import Curve, Part, Refits
from shap_assets.model.sample import number_units
from shap_assets.model.targets import FAMILIES, Family, outcomes
from shap_assets.portfolio.peer_groups import Groups

UPPER_TAIL = 0.975
OWN_NOISE_ROWS = 30  # a group of this many rows, with normal noise, gets half of its dispersion from its own
STEADYING_CLAIMS = 2.0  # added to actual and expected, so that a level with no claims has a finite logarithm
LEAST_UNFITTED = 0.05  # the share of a level's noise that the book's curve is taken to leave, at least


@dataclass(frozen=True)
class Relativities:
    relativities: pa.Table
    curves: pa.Table


class _Members(NamedTuple):
    """Each policy in each group."""

    group: np.ndarray
    row: np.ndarray
    weight: np.ndarray
    held: np.ndarray
    unit: np.ndarray | None


class _Cells(NamedTuple):
    """One feature's rows of relativities or of curves."""

    places: np.ndarray  # in the table
    group: np.ndarray
    key: np.ndarray  # the level or fine band
    key_of_row: np.ndarray
    of_member: np.ndarray  # len(places) for a member in none


class _Summary(NamedTuple):
    """What one part of the model says of some cells."""

    departure: Departures
    book: np.ndarray  # the book's curve
    moves: np.ndarray  # (cells, refits)


def with_intervals(
    factors: Factors,
    refits: Refits,
    rows: pa.Table,
    keys: pa.Table,
    explained: pa.Table,
    groups: Groups,
    features: list[Feature],
    kind: str,
) -> Relativities:
    """What each peer group pays for each level against its base level, and curves for numbers, with 95% intervals."""
    if not refits.count:
        return Relativities(factors.by_level, factors.by_band)
    tables = {"level": factors.by_level, "band": factors.by_band}
    places = {role: _places(table, features) for role, table in tables.items()}
    posterior = {role: np.zeros((2, len(table))) for role, table in tables.items()}  # each row's mean and variance
    members, families = _members(rows, groups), _families(groups)
    evidence = {
        part: _Evidence(FAMILIES[part], refits.parts[part], *outcome, members, rows["__holdout"].to_numpy())
        for part, outcome in outcomes(rows, kind).items()
    }
    for feature in features:
        at = feature.position
        if not len(places["level"][at]):
            continue
        cells = {
            role: _cells(table, places[role][at], keys[f"__{role}_{at}"].to_numpy(), members)
            for role, table in tables.items()
            if len(places[role][at])
        }
        is_base = np.asarray(factors.by_level["is_base"].take(cells["level"].places), bool)
        base_of = np.zeros(len(groups.groups), np.intp)  # each group's base, among the cells of levels
        base_of[cells["level"].group[is_base]] = np.flatnonzero(is_base)
        values = feature.numbers(rows[feature.name]).astype(np.float32)
        for part, effect in _effects(explained, feature, kind).items():  # the parts are independent, so they add
            curve = refits.parts[part].curves[feature.name]
            bins = curve.bins.place(values)
            summaries = {role: evidence[part].summarise(own, curve, bins, effect) for role, own in cells.items()}
            for role, own in cells.items():
                found = _against_base(summaries[role], own.group, summaries["level"], base_of, families)
                posterior[role][:, own.places] += found
    return Relativities(*(_bounded(table, *posterior[role]) for role, table in tables.items()))


def _against_base(
    cells: _Summary, group: np.ndarray, levels: _Summary, base_of: np.ndarray, families: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each cell's true log relativity: the book's, plus its group's departure."""
    bases, base = Departures(*(column[base_of] for column in levels.departure)), base_of[group]
    mean, variance = pool(cells.departure, bases, group, *families)
    moves = cells.moves - levels.moves[base]
    # The refits' variance is itself an estimate, so it is widened as Student's t would.
    widening = (stdtrit(moves.shape[1], UPPER_TAIL) / ndtri(UPPER_TAIL)) ** 2
    return cells.book - levels.book[base] + mean, widening * (moves**2).mean(axis=1) + variance


def _members(rows: pa.Table, groups: Groups) -> _Members:
    members, unit = groups.members(), number_units(rows["__unit"].to_numpy())
    group = np.repeat(np.array(list(members), np.int32), [len(own) for own in members.values()])
    row = np.concatenate(list(members.values()))
    weight, held = (rows[name].to_numpy()[row] for name in ("__weight", "__holdout"))
    return _Members(group, row, weight, held, None if unit is None else unit[row])


def _families(groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Number the sets of groups that are judged together, and mark the groups that stand alone: all but `all`."""
    by = groups.groups["by"].fill_null(-1).to_numpy()
    family = np.where(by < 0, by.max() + 1 + np.arange(len(by)), by)
    return family, (by < 0) & (np.array(groups.keys) != "all")


def _places(table: pa.Table, features: list[Feature]) -> list[np.ndarray]:
    """For each feature, its rows of a table. A number's suppressed rows are kept, as they help to show a slope."""
    names = pa.array([feature.name for feature in features])
    position = pc.index_in(table["feature"].cast(pa.string()), names).to_numpy().astype(np.intp)
    numeric = np.array([feature.kind == "numeric" for feature in features])
    places = np.flatnonzero(np.asarray(table["relativity"].is_valid(), bool) | numeric[position])
    ends = np.cumsum(np.bincount(position[places], minlength=len(features)))
    return np.split(places[np.argsort(position[places], kind="stable")], ends[:-1])


def _cells(table: pa.Table, places: np.ndarray, key_of_row: np.ndarray, members: _Members) -> _Cells:
    group, order = (table[name].take(places).to_numpy().astype(np.intp) for name in ("__grp", "level_order"))
    counted_from_one = np.zeros((members.group[-1] + 1, int(key_of_row.max()) + 1), np.int32)
    counted_from_one[group, order - 1] = np.arange(1, len(places) + 1)
    of_member = (counted_from_one[members.group, key_of_row[members.row]] - 1) % (len(places) + 1)
    return _Cells(places, group, order - 1, key_of_row, of_member)


def _effects(explained: pa.Table, feature: Feature, kind: str) -> dict[str, np.ndarray]:
    """Every policy's effect for one feature, in each part of the model."""
    effect = explained[f"__effect_{feature.position}"].to_numpy()
    if kind != "risk_premium":
        return {kind: effect}
    frequency = explained[f"__frequency_{feature.position}"].to_numpy()
    return {"frequency": frequency, "severity": effect - frequency}


class _Evidence:
    """The members' scores and information under one part of the model, once each group is at its own overall price."""

    def __init__(
        self, family: Family, part: Part, actual: np.ndarray, weight: np.ndarray, members: _Members, held: np.ndarray
    ) -> None:
        self.family, self.noise, self.members = family, part.noise, members
        label, group = family.label(actual), members.group
        score, information = family.score(label, part.log_predicted, weight)
        self.book_information = information * ~held
        price = self._residual(*(np.bincount(group, x[members.row]) for x in (score, information)))
        eta = part.log_predicted[members.row] + price[group]
        self.score, self.information = family.score(label[members.row], eta, weight[members.row])

        # Heavy tails make a group's own dispersion less credible: the variance of a square goes with the kurtosis.
        squares = score[weight > 0] ** 2
        kurtosis = max(3.0, (squares**2).mean() / squares.mean() ** 2) if squares.any() else 3.0
        prior = OWN_NOISE_ROWS * (kurtosis - 1) / 2 * information[weight > 0].mean()
        own = np.bincount(group, self.score**2 * np.where(members.held, 1, self.noise.optimism))
        self.dispersion = (own + prior * self.noise.dispersion) / (np.bincount(group, self.information) + prior)

    def _residual(self, score: np.ndarray, information: np.ndarray) -> np.ndarray:
        """The log of actual over expected, which to first order is the score over the information."""
        divisor = np.where(information > 0, information, 1)
        if self.family.power is None:
            return score / divisor
        steadied = information + STEADYING_CLAIMS * self.noise.dispersion
        return np.log1p(score / steadied) * steadied / divisor

    def summarise(self, cells: _Cells, curve: Curve, bins: np.ndarray, effect: np.ndarray) -> _Summary:
        members, count = self.members, len(cells.places)
        weights = sparse.csr_array(
            (members.weight, (cells.of_member, bins[members.row])), (count + 1, curve.bins.count)
        )
        weight = weights.sum(axis=1)[:count]
        mean = sparse.diags_array(1 / weight) @ weights[:count]  # of any value by bin
        modelled = np.bincount(cells.of_member, members.weight * effect[members.row], count)[:count] / weight

        # The holdout counts only where it is most of the cell, so that an interval rests on what the model saw.
        side = 2 * cells.of_member + members.held
        score, information = (
            np.bincount(side, x, 2 * count + 2).reshape(-1, 2)[:count] for x in (self.score, self.information)
        )
        with_holdout = information[:, 1] > 3 * information[:, 0]
        score, information = (x[:, 0] + with_holdout * x[:, 1] for x in (score, information))
        own = modelled + mean @ curve.correction + self._residual(score, information)
        precision = information / self.dispersion[cells.group] / self._design_effects(cells)

        # The book's curve has followed some of the cell's noise, and its moves count that part already.
        book, moves = mean @ curve.effect, mean @ curve.moves
        share = information / np.maximum(np.bincount(cells.key_of_row, self.book_information)[cells.key], 1e-300)
        followed = np.minimum(precision * (moves**2).mean(axis=1), share * ~with_holdout)
        precision /= np.maximum(1 - followed, LEAST_UNFITTED)
        return _Summary(Departures(own - book, precision, mean @ curve.position), book, moves)

    def _design_effects(self, cells: _Cells) -> np.ndarray | float:
        """How many times more each cell's score varies than it would if a unit's rows were independent."""
        if self.members.unit is None:
            return 1.0
        count = len(cells.places)
        by_unit = sparse.csr_array((np.sqrt(self.information), (cells.of_member, self.members.unit)))
        if_copies, if_independent = by_unit.power(2).sum(axis=1), np.bincount(cells.of_member, self.information)
        ratio = np.divide(if_copies, if_independent, out=np.ones(len(if_copies)), where=if_independent > 0)
        return 1 + self.noise.correlation * (ratio[:count] - 1)


def _bounded(table: pa.Table, centre: np.ndarray, variance: np.ndarray) -> pa.Table:
    relativity, is_base = table["relativity"].to_numpy(), table["is_base"].to_numpy()
    half_width = ndtri(UPPER_TAIL) * np.sqrt(variance)
    for name, sign, outermost in (("ci_low", -1, np.minimum), ("ci_high", 1, np.maximum)):
        bound = np.where(is_base, 1, outermost(relativity, np.exp(centre + sign * half_width)))
        table = table.append_column(name, pa.array(bound, from_pandas=True))
    return table
