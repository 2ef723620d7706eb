"""A tariff's tables while they are being fitted: log values over classes of levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from shap_assets.factors.levels import Levels
from shap_assets.tariff.rates import Factor

FULL_CREDIBILITY = 10  # rows, for a level's factor to be all its own


@dataclass(frozen=True, eq=False)
class Axis:
    """One feature's classes. A class is a level, or a zone of levels."""

    levels: Levels
    classes: np.ndarray  # of each level; `(missing)` has none if the book has no missing value
    base: int  # the class whose relativity is 1
    rows: np.ndarray  # each sampled policy's class
    direction: int = 0  # of the rate along the classes, if it is monotone
    zoned: bool = False

    @property
    def feature(self) -> str:
        return self.levels.feature

    @cached_property
    def size(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def ordered(self) -> slice:
        """The classes that `direction` binds: all but `(missing)`."""
        return slice(len(self.levels.labels) - 1)

    @cached_property
    def credibility(self) -> np.ndarray:
        return np.minimum(np.bincount(self.rows, minlength=self.size) / FULL_CREDIBILITY, 1)


@dataclass(eq=False)
class Table:
    axes: tuple[Axis, ...]
    values: np.ndarray  # a dimension for each axis

    @classmethod
    def flat(cls, *axes: Axis) -> Self:
        return cls(axes, np.zeros([axis.size for axis in axes]))

    @property
    def features(self) -> list[str]:
        return [axis.feature for axis in self.axes]

    @cached_property
    def cells(self) -> np.ndarray:
        """Each sampled policy's place in the flattened values."""
        first, *others = self.axes
        return first.rows * others[0].size + others[0].rows if others else first.rows

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells, amounts, self.values.size).reshape(self.values.shape)

    def by_row(self) -> np.ndarray:
        return self.values.take(self.cells)

    def facing(self, feature: str, grid: np.ndarray | None = None) -> np.ndarray:
        """A view of the values, or of a grid like them, with a row for each class of `feature`."""
        grid = self.values if grid is None else grid
        return grid.reshape(len(grid), -1) if self.axes[0].feature == feature else grid.T

    def main_effect(self, axis: Axis, weight: np.ndarray) -> np.ndarray:
        """What a two-way table charges each class's own policies, of `weight` by cell, for not being in the base class.

        `relativities` asks the model the same.
        """
        values, weight = self.facing(axis.feature), self.facing(axis.feature, weight)
        mix = np.where(weight.any(axis=1, keepdims=True), weight, weight.sum(axis=0))
        return ((values - values[axis.base]) * mix).sum(axis=1) / mix.sum(axis=1)

    def factor(self) -> Factor:
        """The table as it is published, with a row for each level."""
        relativities = np.full([len(axis.levels.labels) for axis in self.axes], np.nan)
        listed = tuple(slice(len(axis.classes)) for axis in self.axes)
        relativities[listed] = np.exp(self.values[np.ix_(*(axis.classes for axis in self.axes))])
        return Factor([axis.levels for axis in self.axes], relativities)


def keep_monotone(table: Table, axis: Axis, tables: Sequence[Table], mass: np.ndarray) -> None:
    """Move `table` as little as will make the whole rate monotone along `axis`, with the other `tables` as they are.

    Take a rising feature. From one band to the next, another table moves some risk's log rate by as little as the
    least step among its columns, and the least steps of all tables can meet in one risk. So the rate never falls
    exactly if each column of this table, plus the running sum of the others' least steps, is rising.
    """
    from scipy.optimize import isotonic_regression  # slow to import

    feature, sign = axis.feature, axis.direction
    columns, weights = table.facing(feature)[axis.ordered], table.facing(feature, mass)[axis.ordered]
    allowance = np.zeros(len(columns))
    for other in tables:
        if other is not table and feature in other.features:
            allowance[1:] += np.diff(sign * other.facing(feature)[axis.ordered], axis=0).min(axis=1).cumsum()
    worst = sign * columns + allowance[:, None]
    for at in np.flatnonzero((np.diff(worst, axis=0) < 0).any(axis=0)):
        columns[:, at] = sign * (isotonic_regression(worst[:, at], weights=weights[:, at] + 1e-9).x - allowance)
