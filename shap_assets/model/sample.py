"""Policies as a model sees them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Sample:
    X: np.ndarray  # float32 (rows, features); a category is its code, and missing is NaN
    categories: tuple[int | None, ...]  # how many each feature has; None for a number
    actual: np.ndarray
    weight: np.ndarray
    unit: np.ndarray  # uint64 hash of `split_by`

    def __len__(self) -> int:
        return len(self.actual)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, X=self.X[rows], actual=self.actual[rows], weight=self.weight[rows], unit=self.unit[rows])

    @cached_property
    def feature_types(self) -> list[str]:
        """As XGBoost spells them."""
        return ["q" if count is None else "c" for count in self.categories]

    @cached_property
    def unit_number(self) -> np.ndarray | None:
        return number_units(self.unit)

    def design_effect(self, cell: np.ndarray, score: np.ndarray) -> float:
        """How many times more a cell's total score varies than it would if a unit's rows were independent."""
        if self.unit_number is None or not score.any():
            return 1.0
        together = sparse.csr_array((score, (self.unit_number, cell))).data  # totals by unit and cell
        return max(1.0, float(together @ together / (score @ score)))


def number_units(unit: np.ndarray) -> np.ndarray | None:
    """Number the units from 0. None if each has one row."""
    ordered = np.sort(unit)
    return np.unique(unit, return_inverse=True)[1] if (ordered[1:] == ordered[:-1]).any() else None
