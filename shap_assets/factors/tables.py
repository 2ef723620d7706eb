"""The steps that run the formulas for every peer group, in bounded memory."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from shap_assets.factors.formulas import Formulas
from shap_assets.portfolio.peer_groups import Groups

BATCH_ROWS = 4_000_000  # of __members or __values, unless one group alone has more
BATCHES_AT_ONCE = 2  # one is gathered while DuckDB totals the other
_NARROW = {"__level": pa.uint16(), "__band": pa.uint16()}

type Sources = dict[int, dict[str, str]]  # by a feature's position, the book's column behind each column of __values


@dataclass(frozen=True)
class Factors:
    """Relativities and curves, before they have intervals."""

    by_level: pa.Table
    by_band: pa.Table


def beside(*tables: pa.Table) -> pa.Table:
    """Join tables of the same policies side by side."""
    return pa.table({name: table[name] for table in tables for name in table.column_names})


def _batches(groups: Groups) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the group and the row of each member, some whole groups at a time."""
    members = groups.members()
    numbers = np.array(list(members), np.int16)
    sizes = np.array([len(own) for own in members.values()])
    batch_of = np.cumsum(sizes) // BATCH_ROWS
    for batch in np.unique(batch_of):
        here = batch_of == batch
        yield np.repeat(numbers[here], sizes[here]), np.concatenate([members[grp] for grp in numbers[here].tolist()])


def _members(outcomes: pa.Table, grp: np.ndarray, rows: np.ndarray) -> pa.Table:
    return outcomes.take(rows).append_column("__grp", pa.array(grp))


def _values(members: pa.Table, rows: np.ndarray, book: pa.Table, position: int, source: dict[str, str]) -> pa.Table:
    """`__values` for one feature. The features share the members' own columns."""
    own = {role: book[name].take(rows) for role, name in source.items()}
    own |= {role: own[role].cast(kind) for role, kind in _NARROW.items() if role in own}
    return beside(members, pa.table(own | {"position": np.full(len(rows), position, np.int16)}))


def _totals(
    formulas: Formulas, name: str, outcomes: pa.Table, book: pa.Table, sources: Sources, groups: Groups
) -> pa.Table:
    """Run a formula on `__values`, for some groups and features at a time."""

    def compute(members: pa.Table, rows: np.ndarray, positions: list[int]) -> pa.Table:
        values = pa.concat_tables(_values(members, rows, book, at, sources[at]) for at in positions)
        return formulas.compute(name, __values=values)

    totals: list[pa.Table] = []
    with ThreadPoolExecutor(BATCHES_AT_ONCE) as pool:
        for grp, rows in _batches(groups):
            step = max(BATCH_ROWS // len(rows), 1)
            positions = [list(sources)[start : start + step] for start in range(0, len(sources), step)]
            totals += pool.map(partial(compute, _members(outcomes, grp, rows), rows), positions)
    return pa.concat_tables(totals).combine_chunks()


def _outcomes(rows: pa.Table, predictions: pa.Table) -> pa.Table:
    return rows.append_column("__predicted", pa.array(np.exp(predictions["__log_predicted"].to_numpy())))


def benchmarks(rows: pa.Table, predictions: pa.Table, groups: Groups, formulas: Formulas) -> pa.Table:
    outcomes = _outcomes(rows, predictions)
    parts = [formulas.compute("benchmarks", __members=_members(outcomes, *batch)) for batch in _batches(groups)]
    return groups.named(pa.concat_tables(parts))


def cells(
    rows: pa.Table, predictions: pa.Table, keys: pa.Table, explained: pa.Table, groups: Groups, formulas: Formulas
) -> pa.Table:
    sources = {
        position: {role: name for role, name in source.items() if role != "__value"}
        for position, source in enumerate(formulas.sources)
    }
    return _totals(formulas, "cells", _outcomes(rows, predictions), beside(keys, explained), sources, groups)


def importance(cells: pa.Table, levels: pa.Table, groups: Groups, formulas: Formulas) -> pa.Table:
    """Which features drive the price, against the portfolio and within the group, and which interact."""
    return groups.named(formulas.compute("importance", __cells=cells, __levels=levels))


def breakdowns(
    rows: pa.Table, explained: pa.Table, cells: pa.Table, levels: pa.Table, groups: Groups, formulas: Formulas
) -> pa.Table:
    """Each feature's mean SHAP value by category, flag or quartile."""
    sources = {
        position: {role: source[role] for role in ("__value", "__shap")}
        for position, source in enumerate(formulas.sources)
        if "__value" in source
    }
    holders, book = rows.select(["__unit"]), beside(rows, explained)
    numbers = {"__quartiles": _totals(formulas, "quartiles", holders, book, sources, groups)} if sources else {}
    return groups.named(formulas.compute("breakdowns", __cells=cells, __levels=levels, **numbers))


def factors(cells: pa.Table, levels: pa.Table, groups: Groups, formulas: Formulas) -> Factors:
    by_level, by_band = (formulas.compute(name, __cells=cells, __levels=levels) for name in ("relativities", "curves"))
    return Factors(groups.named(by_level), groups.named(by_band))
