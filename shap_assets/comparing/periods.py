"""Each peer group's move from one period to the next, split into a change of mix and a change of rate."""

from collections.abc import Iterator
from itertools import pairwise
from operator import lt
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.comparing.averages import typical
from shap_assets.model.pricing import PricingModel
from shap_assets.portfolio.peer_groups import Groups

SAMPLE_ROWS = 20_000


class Period(NamedTuple):
    """One group's policies in one period."""

    year: int
    rows: np.ndarray
    is_thin: bool


class Move(NamedTuple):
    grp: int
    before: Period
    after: Period

    @property
    def is_thin(self) -> bool:
        return self.before.is_thin or self.after.is_thin


def movements(rows: pa.Table, groups: Groups, model: PricingModel, dates: list[str], least: int) -> pa.Table:
    """What each feature did to a peer group's price, from one period to the next."""
    moves = [move for move in _moves(rows, groups, least) if not move.is_thin]
    if not moves or not model.can_compare:
        return pa.table({})
    periods = {(move.grp, own.year): own.rows for move in moves for own in (move.before, move.after)}
    place = {key: at for at, key in enumerate(periods)}
    pairs = [(place[move.grp, move.after.year], place[move.grp, move.before.year]) for move in moves]
    shap = model.mean_shap(rows, list(periods.values()), pairs, rows["__weight"].to_numpy())

    names = [feature.name for feature in model.features]
    time = {*dates, *_time_features(rows, names)}
    table = {
        "__grp": np.repeat([move.grp for move in moves], len(names)),
        "period": np.repeat([move.after.year for move in moves], len(names)),
        "feature": names * len(moves),
        "shap": shap.ravel(),
        "impact_pct": 100 * np.expm1(shap.ravel()),
        "is_time": [name in time for name in names] * len(moves),
    }
    return groups.named(pa.table(table))


def rate_changes(rows: pa.Table, groups: Groups, moved: pa.Table, kind: str, least: int) -> pa.Table:
    """Each peer group's move from period to period: in total, from its mix of risks, and in rate like for like."""
    moves = list(_moves(rows, groups, least))
    if not moves:
        return pa.table({})
    actual, weight = rows["__actual"].to_numpy(), rows["__weight"].to_numpy()
    holder = pc.dictionary_encode(rows["__unit"]).combine_chunks().indices.to_numpy()
    mixes = _mixes(moved)

    def ratio(before: np.ndarray, after: np.ndarray) -> float:
        start, end = (typical(actual[own], weight[own], kind) for own in (before, after))
        return end / start if start else np.nan

    records = []
    for move in moves:
        before, after = move.before.rows, move.after.rows
        stayed, renewed = _of_both(before, after, holder) if groups.rows_per_holder > 1 else (before[:0], after[:0])
        n_renewals = len(np.unique(holder[renewed]))
        total = np.nan if move.is_thin else ratio(before, after)
        mix = mixes.get((move.grp, move.after.year), np.nan)
        renewals = ratio(stayed, renewed) if n_renewals >= max(least, 1) else np.nan
        ratios = {"total_pct": total, "mix_pct": mix, "rate_pct": total / mix, "renewals_pct": renewals}
        records.append(
            {"__grp": move.grp, "period": move.after.year, "previous_period": move.before.year}
            | {name: None if np.isnan(own) else 100 * (own - 1) for name, own in ratios.items()}
            | {"n_renewals": n_renewals, "n_policies": len(after), "suppressed": move.is_thin}
        )
    return groups.named(pa.Table.from_pylist(records))


def _moves(rows: pa.Table, groups: Groups, least: int) -> Iterator[Move]:
    """Pair each of a group's periods with the book's period before it, if the group has policies in both."""
    years = sorted(pc.unique(rows["__period"]).drop_null().to_pylist())
    if len(years) < 2:
        return
    year, unit = rows["__period"].fill_null(0).to_numpy().astype(np.int16), rows["__unit"].to_numpy()

    def period(number: int, own: np.ndarray) -> Period:
        in_doubt = len(own) < least * groups.rows_per_holder
        return Period(number, own, in_doubt and len(np.unique(unit[own])) < least)

    for grp, members in groups.members().items():
        ordered = members[np.argsort(year[members], kind="stable")]
        _, *parts = np.split(ordered, np.searchsorted(year[ordered], years))
        for before, after in pairwise(map(period, years, parts, strict=True)):
            if len(before.rows) and len(after.rows):
                yield Move(grp, before, after)


def _tells_time(column: pa.ChunkedArray, period: pa.ChunkedArray) -> bool:
    """Whether a feature is time by another name: one value a period, like a price index, or rising like a date."""
    by_period = pa.table({"x": column, "period": period}).drop_null().group_by("period")
    spans = by_period.aggregate([("x", "min"), ("x", "max")]).sort_by("period")
    low, high = spans["x_min"].to_pylist(), spans["x_max"].to_pylist()
    steps = low == high and not column.null_count
    rises = pa.types.is_floating(column.type) and all(map(lt, high[:-1], low[1:], strict=True))
    return len(set(low)) > 1 and (steps or rises)


def _time_features(rows: pa.Table, names: list[str]) -> set[str]:
    """The features that tell the time. A sample rules out most at little cost."""
    sample = rows.take(np.arange(0, len(rows), len(rows) // SAMPLE_ROWS + 1))
    return {name for name in names if all(_tells_time(own[name], own["__period"]) for own in (sample, rows))}


def _mixes(moved: pa.Table) -> dict[tuple[int, int], float]:
    """The factor by which the mix of risks moved each group's price in each period."""
    if not len(moved):
        return {}
    keys = zip(moved["__grp"].to_pylist(), moved["period"].to_pylist(), strict=True)
    mixes: dict[tuple[int, int], float] = {}
    for key, factor in zip(keys, np.where(moved["is_time"], 1, np.exp(moved["shap"])).tolist(), strict=True):
        mixes[key] = mixes.get(key, 1) * factor
    return mixes


def _of_both(before: np.ndarray, after: np.ndarray, holder: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each period whose policyholder is also in the other."""
    return before[np.isin(holder[before], holder[after])], after[np.isin(holder[after], holder[before])]
