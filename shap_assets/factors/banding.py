"""Put every policy in a level of each feature, and in a fine band of each number. All groups share them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shap_assets.errors import UserError, suggestion
from shap_assets.factors.levels import Levels, quantile_edges, roundest
from shap_assets.machine import cores
from shap_assets.settings.features import FeatureKind

MAX_CATEGORIES = 50_000
MAX_SINGLE_VALUES, MAX_SINGLE_FINE_VALUES = 12, 60  # up to here, each value is a level, or a fine band, of its own
# Fine bands part at even steps of the normal score, so they hold 7% of the book in the middle and 0.5% in the tails.
FINE_SCORES, FINE_SLACK = np.linspace(-2.6, 2.6, 29), 0.07  # an edge may move this far to be round


@dataclass(frozen=True)
class Banding:
    by_feature: dict[str, Levels]  # of relativities, in the project file's order
    fine: dict[str, Levels]  # of curves, for numeric features
    bases: dict[str, int]  # each feature's base level
    reference: pa.Table  # one row: the value of each feature against which effects are measured
    levels: pa.Table  # all the levels and fine bands, as a table
    book: pa.Table  # each policy's, in __level_<position> and __band_<position>


class _Banded(NamedTuple):
    levels: Levels
    fine: Levels | None
    base: int
    reference: pa.Array
    keys: dict[str, np.ndarray]


def band(
    rows: pa.Table, kinds: dict[str, FeatureKind], bins: int, bands: dict[str, list[float]], base: dict[str, Any]
) -> Banding:
    weight = rows["__weight"].to_numpy()

    def one(name: str) -> _Banded:
        column, fine = rows[name], None
        if kinds[name] == "numeric":
            ordered = np.sort(column.drop_null().to_numpy())
            levels, fine = _coarse(name, ordered, bins, bands.get(name)), _fine(name, ordered)
        else:
            levels = _categories(name, column)
        index = levels.index(column)
        chosen = _base_level(levels, index, weight, base.get(name))
        keys = {"level": _small(index, levels)} | ({"band": _small(fine.index(column), fine)} if fine else {})
        return _Banded(levels, fine, chosen, _reference(column, levels, chosen, index, weight), keys)

    with ThreadPoolExecutor(cores()) as pool:
        banded = dict(zip(kinds, pool.map(one, kinds), strict=True))
    return Banding(
        by_feature={name: own.levels for name, own in banded.items()},
        fine={name: own.fine for name, own in banded.items() if own.fine},
        bases={name: own.base for name, own in banded.items()},
        reference=pa.table({name: own.reference for name, own in banded.items()}),
        levels=_level_table(banded, kinds),
        book=pa.table(
            {f"__{role}_{at}": key for at, own in enumerate(banded.values()) for role, key in own.keys.items()}
        ),
    )


def _small(index: np.ndarray, levels: Levels) -> np.ndarray:
    return index.astype(np.min_scalar_type(len(levels.labels)))


def _categories(name: str, column: pa.ChunkedArray) -> Levels:
    found = column.unique().drop_null()
    if len(found) > MAX_CATEGORIES:
        raise UserError(
            f"[features] {name!r} has {len(found):,} categories and the limit is {MAX_CATEGORIES:,}: "
            "group them with an expression, or leave it out"
        )
    return Levels.of_categories(name, found)


def _distinct(ordered: np.ndarray) -> np.ndarray:
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def _coarse(name: str, ordered: np.ndarray, bins: int, chosen: list[float] | None) -> Levels:
    if chosen:
        return Levels.of_bands(name, sorted(set(chosen)))
    values = _distinct(ordered)
    if len(values) <= MAX_SINGLE_VALUES:
        return Levels.of_values(name, values.tolist())
    return Levels.of_bands(name, quantile_edges(ordered, bins))


def _fine(name: str, ordered: np.ndarray) -> Levels:
    values = _distinct(ordered)
    if len(values) <= MAX_SINGLE_FINE_VALUES:
        return Levels.of_values(name, values.tolist())
    # A value that most policies share, such as 0, counts for a tenth of the book at most, so the rest keep their bands.
    counts = np.diff(np.searchsorted(ordered, values), append=len(ordered)).astype(float)
    heavy = counts > 0.1 * len(ordered)
    counts[heavy] = 0.1 * counts[~heavy].sum()
    below = np.cumsum(counts) / counts.sum()
    edges = {}
    for score in FINE_SCORES:
        low, high = np.searchsorted(below, [NormalDist().cdf(score + side * FINE_SLACK) for side in (-1, 1)])
        low = min(low, len(values) - 2)
        edge = roundest(float(values[low]), float(values[max(high, low + 1)]))
        edges[np.searchsorted(values, edge, "right")] = edge  # one edge between two values, so that no band is empty
    return Levels.of_bands(name, sorted(edges.values()))


def _base_level(levels: Levels, index: np.ndarray, weight: np.ndarray, chosen: Any) -> int:
    """The level that the user chose, by its label or a number in it; else the heaviest."""
    totals = np.bincount(index, weight, len(levels.labels))
    if chosen is None:
        return int(totals.argmax())
    folded = [label.casefold() for label in levels.labels]
    if levels.edges is not None and isinstance(chosen, int | float):
        level = int(np.searchsorted(levels.edges, chosen))
    elif str(chosen).casefold() in folded:
        level = folded.index(str(chosen).casefold())
    else:
        hint = suggestion(str(chosen), levels.labels) or f"; its levels are {levels.labels[:12]}"
        raise UserError(f"[relativities] base: {levels.feature!r} has no level {chosen!r}{hint}")
    return level if totals[level] else int(totals.argmax())  # an empty level is absent from every group


def _reference(column: pa.ChunkedArray, levels: Levels, base: int, index: np.ndarray, weight: np.ndarray) -> pa.Array:
    """The base level's value; for a band, its lower weighted median."""
    inside = np.flatnonzero(index == base)
    row = inside[0]
    if levels.edges is not None:
        inside = inside[np.argsort(column.take(inside).to_numpy())]
        below = np.cumsum(weight[inside])
        row = inside[np.searchsorted(below, below[-1] / 2 * (1 - 1e-12))]
    return column.slice(row, 1).combine_chunks()


def _level_table(banded: dict[str, _Banded], kinds: dict[str, FeatureKind]) -> pa.Table:
    rows = [
        (position, name, kinds[name], fine, key, label, *levels.bounds(key), not fine and key == own.base)
        for position, (name, own) in enumerate(banded.items())
        for fine, levels in ((False, own.levels), (True, own.fine))
        if levels
        for key, label in enumerate(levels.labels)
    ]
    types = {"position": "int32", "feature": "string", "kind": "string", "fine": "bool", "key": "int32"}
    types |= {"level": "string", "band_low": "double", "band_high": "double", "is_base": "bool"}
    return pa.table(dict(zip(types, zip(*rows, strict=True), strict=True)), pa.schema(types.items()))
