"""Set the relativities that the actuary has selected, and fit the other factors again around them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from shap_assets.errors import UserError, suggestion
from shap_assets.reading.values import MISSING_LEVEL, caseless
from shap_assets.tariff.backfitting import Backfit
from shap_assets.tariff.rates import band_of
from shap_assets.tariff.tables import Axis, Table

SWEEPS = 12


def resolve(axis: Axis, selected: Mapping[str, float]) -> dict[int, float]:
    """Turn one feature's overrides into relativities by level."""
    setting, labels = f"[tariff.overrides] {axis.feature}", axis.levels.labels
    pinned: dict[int, float] = {}
    for key, relativity in selected.items():
        level = _level(axis, key, setting)
        if pinned.setdefault(level, relativity) != relativity:
            raise UserError(f"{setting} gives the level {labels[level]} two relativities: keep one")
        if level == axis.base and not axis.zoned and relativity != 1:
            raise UserError(
                f"{setting}: {labels[level]} is the base level, so its relativity is 1. "
                "Override the other levels, or choose another base in [relativities] base"
            )
    if axis.direction:
        _check_order(axis, pinned, setting)
    return pinned


def _level(axis: Axis, key: str, setting: str) -> int:
    """Find a level by its label, or a band by a number in it."""
    labels, edges = axis.levels.labels[: len(axis.classes)], axis.levels.edges
    folded = list(map(caseless, labels))
    if caseless(key) in folded:
        return folded.index(caseless(key))
    if edges is None:
        hint = suggestion(key, labels) or f"; its levels include {', '.join(labels[:12])}"
        raise UserError(f"{setting} has no level {key!r}{hint}")
    bands = [band_of(label) for label in labels if label != MISSING_LEVEL]
    if band_of(key) in bands:
        return bands.index(band_of(key))
    try:
        number = float(key)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(
            f"{setting} has no band {key!r}: its bands are {', '.join(labels)}. "
            "Name one, or a number in one; [relativities] bands fixes their edges"
        )
    return int(np.searchsorted(edges, number))


def _check_order(axis: Axis, pinned: dict[int, float], setting: str) -> None:
    labels = axis.levels.labels
    ordered = sorted(item for item in ({axis.base: 1.0} | pinned).items() if labels[item[0]] != MISSING_LEVEL)
    for (before, low), (after, high) in pairwise(ordered):
        if axis.direction * (high - low) < 0:
            raise UserError(
                f"{setting} has {low:g} for {labels[before]} and {high:g} for {labels[after]}, "
                f"but [model] monotone says that the rate never {'falls' if axis.direction > 0 else 'rises'} with it"
            )


def refit_around(fit: Backfit, pinned: Mapping[str, dict[int, float]], levels: Mapping[str, np.ndarray]) -> None:
    """Hold every table of an overridden feature, so that none can undo an override, and fit the rest again.

    `levels` holds each sampled policy's level, for the zoned features.
    """
    for feature, relativities in pinned.items():
        old = [table for table in fit.tables if feature in table.features]
        for table in old:
            fit.remove(table)
        for table in old:
            axis = table.axes[table.features.index(feature)]
            if len(table.axes) == 1 or not axis.direction:  # between overrides, a two-way table could break `monotone`
                fit.add(_overridden(table, axis, relativities, levels.get(feature, axis.rows)))
    fit.improve([table for table in fit.tables if not pinned.keys() & table.features], SWEEPS)


def _overridden(table: Table, axis: Axis, relativities: dict[int, float], rows: np.ndarray) -> Table:
    """The table with a class for each of the axis's levels, and those with `relativities` set.

    In a two-way table they take the base level's row. Any risk then pays the override times what it would at the base.
    """
    by_level = replace(axis, classes=np.arange(len(axis.classes)), rows=rows, zoned=False)
    place, chosen = table.axes.index(axis), list(relativities)
    axes = tuple(by_level if own is axis else own for own in table.axes)
    if len(axes) == 2:
        source = axis.classes.copy()
        source[chosen] = axis.base
        return Table(axes, table.values.take(source, place))
    values = table.values[axis.classes]
    values[chosen] = np.log(list(relativities.values()))
    if axis.direction:
        _clip_between(values[axis.ordered], [*chosen, axis.base], axis.direction)
    return Table(axes, values)


def _clip_between(values: np.ndarray, held: list[int], direction: int) -> None:
    """Keep each value between those of the held places on either side."""
    is_held, rising = np.isin(np.arange(len(values)), held), direction * values
    floor = np.maximum.accumulate(np.where(is_held, rising, -np.inf))
    ceiling = np.minimum.accumulate(np.where(is_held, rising, np.inf)[::-1])[::-1]
    values[:] = direction * np.clip(rising, floor, ceiling)
