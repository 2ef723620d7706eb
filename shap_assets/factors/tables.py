"""The steps that run the formulas for every peer group, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shap_assets.factors.formulas import Formulas
from shap_assets.portfolio.peer_groups import Groups

BATCH_ROWS = 4_000_000  # of __members or __values, unless one group alone has more
_NARROW = {"__level": pa.uint16(), "__band": pa.uint16()}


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


def _values(
    outcomes: pa.Table, book: pa.Table, sources: dict[int, dict[str, str]], groups: Groups
) -> Iterator[pa.Table]:
    """Yield `__values` for some groups and features at a time. The features share the members' own columns."""
    for grp, rows in _batches(groups):
        members, parts = _members(outcomes, grp, rows), []
        for count, (position, source) in enumerate(sources.items(), 1):
            own = {role: book[name].take(rows) for role, name in source.items()}
            own |= {role: own[role].cast(kind) for role, kind in _NARROW.items() if role in own}
            parts.append(beside(members, pa.table(own | {"position": np.full(len(rows), position, np.int16)})))
            if count == len(sources) or len(rows) * (len(parts) + 1) > BATCH_ROWS:
                yield pa.concat_tables(parts)
                parts = []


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
    batches = _values(_outcomes(rows, predictions), beside(keys, explained), sources, groups)
    return pa.concat_tables(formulas.compute("cells", __values=values) for values in batches).combine_chunks()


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
    batches = _values(rows.select(["__unit"]), beside(rows, explained), sources, groups)
    quartiles = [formulas.compute("quartiles", __values=values) for values in batches]
    numbers = {"__quartiles": pa.concat_tables(quartiles)} if quartiles else {}
    return groups.named(formulas.compute("breakdowns", __cells=cells, __levels=levels, **numbers))


def factors(cells: pa.Table, levels: pa.Table, groups: Groups, formulas: Formulas) -> Factors:
    by_level, by_band = (formulas.compute(name, __cells=cells, __levels=levels) for name in ("relativities", "curves"))
    return Factors(groups.named(by_level), groups.named(by_band))
