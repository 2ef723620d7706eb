"""The levels of each feature: categories, or bands of a number."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.errors import UserError, suggestion
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.settings.factors import Relativities

MAX_SINGLE_VALUES = 12


@dataclass(frozen=True)
class Levels:
    """Labels in order, the last being `(missing)`. A number's band is low < x ≤ high."""

    feature: str
    labels: list[str]
    edges: list[float] | None = None

    @classmethod
    def of_categories(cls, feature: str, column: Any) -> "Levels":
        found = pc.unique(column).drop_null().cast(pa.string()).to_pylist()
        return cls(feature, [*sorted(found, key=_natural), MISSING_LEVEL])

    @classmethod
    def of_bands(cls, feature: str, edges: list[float]) -> "Levels":
        bounds = pairwise(["-inf", *_spelt(edges), "inf"])
        labels = [f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in bounds]
        return cls(feature, [*labels, MISSING_LEVEL], edges)

    @classmethod
    def of_values(cls, feature: str, values: list[float]) -> "Levels":
        return cls(feature, [*_spelt(values), MISSING_LEVEL], values[:-1])

    def bounds(self, level: int) -> tuple[float | None, float | None]:
        if self.edges is None or level == len(self.labels) - 1:
            return None, None
        return [None, *self.edges][level], [*self.edges, None][level]

    def index(self, column: Any) -> np.ndarray:
        """Each row's place in `labels`."""
        missing = len(self.labels) - 1
        if self.edges is None:
            found = pc.index_in(column.cast(pa.string()), pa.array(self.labels, pa.string()))
            return found.fill_null(missing).to_numpy()
        x = column.to_numpy()
        return np.where(np.isnan(x), missing, np.searchsorted(self.edges, x)).astype(np.int32)

    @property
    def key_sql(self) -> str:
        """A SQL value that tells the levels apart, and is cheap to group by."""
        name = sql.ident(self.feature)
        if self.edges is None:
            return name
        cases = "".join(f" WHEN {name} <= {sql.literal(edge)} THEN {at}" for at, edge in enumerate(self.edges, 1))
        return f"CASE WHEN {name} IS NULL THEN NULL{cases} ELSE {len(self.edges) + 1} END"

    def label_sql(self, key: str) -> str:
        bands = f"[{', '.join(map(sql.literal, self.labels))}][{key}]"
        return f"coalesce({f'CAST({key} AS VARCHAR)' if self.edges is None else bands}, '{MISSING_LEVEL}')"


def _natural(label: str) -> tuple[list[Any], str]:
    """Sort B2 before B10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", label.casefold()))], label


def _spelt(numbers: list[float]) -> list[str]:
    for digits in (10, None):
        words = [np.format_float_positional(x + 0.0, digits, fractional=False, trim="-") for x in numbers]
        if len(set(words)) == len(words):
            break
    return words


def quantile_edges(ordered: np.ndarray, bins: int) -> list[float]:
    """Cut sorted values so that equal ones never part, no band is empty and the maximum is in the top bin."""
    place = (len(ordered) - 1) * np.arange(1, bins) / bins
    low, high = ordered[np.floor(place).astype(int)], ordered[np.ceil(place).astype(int)]
    below_maximum = ordered[np.searchsorted(ordered, ordered[-1]) - 1]
    cuts = np.where(low == ordered[-1], below_maximum, low + (high - low) * (place % 1))
    return cuts[np.unique(np.searchsorted(ordered, cuts, "right"), return_index=True)[1]].tolist()


def relativity_levels(name: str, column: Any, settings: Relativities) -> Levels:
    if not pa.types.is_floating(column.type):
        return Levels.of_categories(name, column)
    if name in settings.bands:
        return Levels.of_bands(name, sorted(set(settings.bands[name])))
    ordered = np.sort(column.drop_null().to_numpy())
    first = np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]
    if first.sum() <= MAX_SINGLE_VALUES:
        return Levels.of_values(name, ordered[first].tolist())
    return Levels.of_bands(name, quantile_edges(ordered, settings.bins))


def base_level(levels: Levels, column: Any, weight: np.ndarray, chosen: Any) -> int:
    """The level that the user chose, by its label or a number in it; else the heaviest."""
    if chosen is None:
        return int(np.bincount(levels.index(column), weight).argmax())
    if levels.edges is not None and isinstance(chosen, int | float):
        return int(np.searchsorted(levels.edges, chosen))
    folded = [label.casefold() for label in levels.labels]
    if (label := str(chosen).casefold()) not in folded:
        hint = suggestion(label, levels.labels) or f"; its levels are {levels.labels[:12]}"
        raise UserError(f"[relativities] base: {levels.feature!r} has no level {chosen!r}{hint}")
    return folded.index(label)


def level_table(levels: list[Levels], bases: list[int]) -> pa.Table:
    rows = [
        (own.feature, label, at + 1, *own.bounds(at), at == base)
        for own, base in zip(levels, bases, strict=True)
        for at, label in enumerate(own.labels)
    ]
    types = {
        "feature": "string",
        "level": "string",
        "level_order": "int32",
        "band_low": "double",
        "band_high": "double",
        "is_base": "bool",
    }
    return pa.table(dict(zip(types, zip(*rows, strict=True), strict=True)), pa.schema(types.items()))
