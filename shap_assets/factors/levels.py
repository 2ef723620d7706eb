"""The levels of each feature: categories, or bands of a number."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.reading.values import MISSING_LEVEL

FEW_EDGES = 64  # up to here, comparing with each edge is quicker than searching


@dataclass(frozen=True)
class Levels:
    """Labels in order, the last being `(missing)`. A number's band is low < x ≤ high."""

    feature: str
    labels: list[str]
    edges: list[float] | None = None

    @classmethod
    def of_categories(cls, feature: str, column: Any) -> Levels:
        found = pc.unique(column).drop_null().cast(pa.string()).to_pylist()
        return cls(feature, [*sorted(found, key=_natural), MISSING_LEVEL])

    @classmethod
    def of_bands(cls, feature: str, edges: list[float]) -> Levels:
        bounds = pairwise(["-inf", *_spelt(edges), "inf"])
        labels = [f"({low}, {high}{')' if high == 'inf' else ']'}" for low, high in bounds]
        return cls(feature, [*labels, MISSING_LEVEL], edges)

    @classmethod
    def of_values(cls, feature: str, values: list[float]) -> Levels:
        return cls(feature, [*_spelt(values), MISSING_LEVEL], values[:-1])

    def bounds(self, level: int) -> tuple[float | None, float | None]:
        if self.edges is None or level == len(self.labels) - 1:
            return None, None
        return (self.edges[level - 1] if level else None), (self.edges[level] if level < len(self.edges) else None)

    def index(self, column: Any) -> np.ndarray:
        """Each row's place in `labels`."""
        missing = len(self.labels) - 1
        if self.edges is None:
            found = pc.index_in(column.cast(pa.string()), pa.array(self.labels, pa.string()))
            return found.fill_null(missing).to_numpy()
        x = column.to_numpy()
        if len(self.edges) > FEW_EDGES:
            place = np.searchsorted(self.edges, x).astype(np.int32)
        else:
            place = sum(((x > edge).view(np.uint8) for edge in self.edges), np.zeros(len(x), np.uint8)).astype(np.int32)
        place[np.isnan(x)] = missing
        return place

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
    parts = re.split(r"([0-9]+)", label.casefold())
    return [(len(part.lstrip("0")), part.lstrip("0")) if at % 2 else part for at, part in enumerate(parts)], label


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


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high)."""
    if low <= 0 < high:
        return 0.0
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(largest, largest - 12, -1):
        edge = round(math.ceil(round(low / 10.0**power, 9)) * 10.0**power, -power)
        if low <= edge < high:
            return edge
    return low
