"""State fitted tables as an actuary reads them, without changing any rate but by a constant."""

from collections.abc import Collection

import numpy as np

from shap_assets.tariff.backfitting import Backfit
from shap_assets.tariff.tables import Axis, Table

LEAST_MOVE = 0.01  # in the log: a table that moves no rate this far does nothing


def rebase(fit: Backfit, exposure: np.ndarray, fixed: Collection[str] = ()) -> None:
    """Put main effects in the one-way tables, against their base levels, and make two-way tables average 1.

    The one-way tables of `fixed` features are left as they are.
    """
    for table in fit.tables:
        if len(table.axes) == 2:
            weight = table.totals(exposure)
            for axis in table.axes:
                if axis.feature not in fixed:
                    effect = _main_effect(table, axis, weight)
                    table.facing(axis.feature)[:] -= effect[:, None]
                    fit.one_way(axis.feature).values += effect
            table.values -= np.average(table.values, weights=weight)
    for table in fit.tables:
        if len(table.axes) == 1 and table.features[0] not in fixed:
            table.values -= table.values[table.axes[0].base]


def _main_effect(table: Table, axis: Axis, weight: np.ndarray) -> np.ndarray:
    """What the one-way table must take over from a two-way one, to agree with `relativities`."""
    values, effect = table.facing(axis.feature), table.main_effect(axis, weight)
    if axis.direction and len(values[axis.ordered]) > 1:
        # A step between the columns' least and greatest keeps the rate monotone with this table or without it.
        steps = np.diff(values[axis.ordered], axis=0)
        kept = np.clip(np.diff(effect[axis.ordered]), steps.min(axis=1), steps.max(axis=1))
        effect[axis.ordered] = effect[0] + np.append(0, kept.cumsum())
    return effect


def drop_idle(fit: Backfit, wanted: Collection[str]) -> None:
    """Remove the tables that do nothing, but for the last. A feature that is `wanted` or paired keeps its own."""

    def reach(table: Table) -> float:
        return np.abs(table.values[fit.mass(table) > 0]).max()

    for table in sorted(fit.tables, key=lambda table: (-len(table.axes), reach(table))):
        paired = {name for other in fit.tables if len(other.axes) == 2 for name in other.features}
        needed = len(table.axes) == 1 and (table.features[0] in wanted or table.features[0] in paired)
        if reach(table) < LEAST_MOVE and not needed and len(fit.tables) > 1:
            fit.remove(table)
