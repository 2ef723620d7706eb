"""A tariff as a rating engine holds it: a base rate and tables, which price any table of risks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.factors.levels import Levels
from shap_assets.reading.values import MISSING_LEVEL, caseless
from shap_assets.sql import Row

TIMES = " × "
# The columns of a tariff's row that describe its first axis, and its second.
AXIS_COLUMNS = ("feature_a", "level_a", "band_low", "band_high"), ("feature_b", "level_b", "band_low_b", "band_high_b")

type Band = tuple[float, float]

_NUMBER = r"\s*([-+]?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?))\s*"
_BAND = re.compile(rf"\({_NUMBER},{_NUMBER}[\])]")


def places(levels: Levels, column: Any) -> np.ndarray:
    """Each value's place among the levels. A category that is not among them is one past the last."""
    if levels.edges is not None:
        return levels.index(column.cast(pa.float64()))
    place = {caseless(label): at for at, label in enumerate(levels.labels)}
    found = pc.unique(column)
    labels = found.cast(pa.string()).fill_null(MISSING_LEVEL).to_pylist()
    known = np.array([place.get(caseless(label), len(levels.labels)) for label in labels], np.int32)
    return known[pc.index_in(column, found).to_numpy()]


@dataclass(frozen=True)
class Factor:
    """One table of a tariff, over the levels of one feature or two."""

    axes: list[Levels]
    relativities: np.ndarray  # a dimension for each axis; NaN where the table has no row

    @property
    def features(self) -> list[str]:
        return [axis.feature for axis in self.axes]

    @property
    def name(self) -> str:
        return TIMES.join(self.features)

    def look_up(self, risks: pa.Table, otherwise: float = 1.0) -> np.ndarray:
        """Each risk's relativity, or `otherwise` if no row matches it."""
        return self.at([places(axis, risks[axis.feature]) for axis in self.axes], otherwise)

    def at(self, index: list[np.ndarray], otherwise: float = 1.0) -> np.ndarray:
        """The same, given each risk's `places` on each axis."""
        padded = np.pad(self.relativities, (0, 1), constant_values=np.nan)
        return np.where(np.isnan(padded), otherwise, padded)[tuple(index)]

    @classmethod
    def from_rows(cls, rows: list[Row]) -> Self:
        sides = [side for side in AXIS_COLUMNS if rows[0][side[0]] is not None]
        axes, index = zip(*(read_axis(rows, *side) for side in sides), strict=True)
        relativities = np.full([len(axis.labels) for axis in axes], np.nan)
        for row, cell in zip(rows, zip(*index, strict=True), strict=True):
            if not np.isnan(relativities[cell]):
                raise UserError(f"{row['factor']} has two rows for {row['level']!r}: keep one")
            relativities[cell] = row["relativity"]
        return cls(list(axes), relativities)


@dataclass(frozen=True)
class RateTable:
    """A rate is `base_rate` times one relativity from each factor, or times 1 where no row matches."""

    base_rate: float
    factors: list[Factor]

    @classmethod
    def from_rows(cls, rows: Iterable[Row], base_rate: float) -> Self:
        """Build from rows with the columns of the table `tariff`."""
        return cls(base_rate, [Factor.from_rows(own) for own in by_factor(rows).values()])

    @classmethod
    def published(cls, db: sql.Connection) -> Self:
        """The tariff of an open release."""
        return cls.from_rows(sql.records(db, "FROM tariff"), sql.scalar(db, "SELECT base_rate FROM tariff_summary"))

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.features))

    def rates(self, risks: pa.Table) -> np.ndarray:
        """Each risk's rate, per unit of exposure or of limit. `risks` needs a column for each of `features`."""
        rates = np.full(len(risks), self.base_rate, float)
        for factor in self.factors:
            rates *= factor.look_up(risks)
        return rates


def by_factor(rows: Iterable[Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row["factor"], []).append(row)
    return grouped


def band_of(label: str) -> Band | None:
    """The bounds that a label such as (25, 40] spells."""
    spelt = _BAND.fullmatch(label)
    return (float(spelt[1]), float(spelt[2])) if spelt else None


def read_axis(rows: list[Row], feature: str, level: str, low: str, high: str) -> tuple[Levels, list[int]]:
    """Rebuild levels from the named columns of a table's rows, and give each row's place among them."""
    name, known = rows[0][feature], [row for row in rows if row[level] != MISSING_LEVEL]
    if all(row[low] is None and row[high] is None and band_of(row[level]) != (-inf, inf) for row in known):
        labels = [*dict.fromkeys(row[level] for row in known), MISSING_LEVEL]
        place = {label: at for at, label in enumerate(labels)}
        return Levels(name, labels), [place[row[level]] for row in rows]

    def band(row: Row) -> Band:
        return -inf if row[low] is None else row[low], inf if row[high] is None else row[high]

    bands = sorted(set(map(band, known)))
    _check_bands(rows[0]["factor"], name, bands)
    edges = sorted({edge for own in bands for edge in own} - {-inf, inf})
    starts = [-inf, *edges]
    index = [len(starts) if row[level] == MISSING_LEVEL else starts.index(band(row)[0]) for row in rows]
    return Levels.of_bands(name, edges), index


def _check_bands(factor: str, feature: str, bands: list[Band]) -> None:
    subject = factor if factor == feature else f"{factor}, in {feature},"
    for low, high in bands:
        if low >= high:
            raise UserError(f"{subject} has a band from {low:.12g} to {high:.12g}: its low bound must be the smaller")
    for (_, end), (start, _) in pairwise(bands):
        if end != start:
            raise UserError(
                f"{subject} has {'a gap' if end < start else 'an overlap'} between bands: one ends at {end:.12g} "
                f"and the next starts at {start:.12g}. A band is low < x ≤ high, so make the two equal"
            )
