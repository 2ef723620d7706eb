"""Tables of log effects, on the bins of one feature or of two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Bins:
    """One feature's bins. The last holds missing values, and categories that have no bin of their own."""

    feature: int
    count: int
    edges: np.ndarray | None = None  # for a number: edge ≤ x < next edge
    of_category: np.ndarray | None = None  # for a category: the bin of each code

    @classmethod
    def of_numbers(cls, feature: int, x: np.ndarray, quantiles: np.ndarray, most_values: int) -> Bins:
        """A bin for each value if there are at most `most_values`; else cut at the quantiles."""
        known = np.sort(x[~np.isnan(x)])
        starts = np.unique(known)
        if len(starts) > most_values:
            starts = np.unique(known[(np.append(0, quantiles) * len(known)).astype(int)])
            if len(starts) == 1:  # nearly every value is the least, so part the others from it
                starts = np.unique(known)[:2]
        return cls(feature, max(len(starts), 1) + 1, edges=starts[1:])

    @classmethod
    def of_categories(cls, feature: int, x: np.ndarray, categories: int, most: int) -> Bins:
        """A bin for each category, or for the commonest `most`."""
        rows = np.bincount(x[~np.isnan(x)].astype(np.intp), minlength=max(categories, 1))
        kept = np.sort(np.argsort(-rows, kind="stable")[:most])
        of_category = np.full(len(rows), len(kept), np.int32)
        of_category[kept] = np.arange(len(kept))
        return cls(feature, len(kept) + 1, of_category=of_category)

    def place(self, x: np.ndarray) -> np.ndarray:
        """The bin of each value."""
        missing = np.isnan(x)
        if self.edges is not None:
            found = np.searchsorted(self.edges, x, "right")
        else:
            assert self.of_category is not None
            found = self.of_category[np.where(missing, 0, x).astype(np.intp)]
        return np.where(missing, self.count - 1, found).astype(np.uint16)


@dataclass
class Table:
    """A log effect for each cell: `root` times the coefficients, which are standard normal before any data is seen."""

    axes: tuple[Bins, ...]  # none for the constant
    root: sparse.csr_array  # (cells, coefficients), with the cells in row-major order
    coefficients: np.ndarray
    design_effect: float = 1.0  # `root` is narrower than the prior by the square root of this

    @classmethod
    def fixed(cls, axes: tuple[Bins, ...], effect: np.ndarray) -> Table:
        return cls(axes, sparse.csr_array(effect.reshape(-1, 1)), np.ones(1))

    @property
    def effect(self) -> np.ndarray:
        return self.root @ self.coefficients

    def cells(self, X: np.ndarray) -> np.ndarray:
        cell = np.zeros(len(X), np.int32)
        for bins in self.axes:
            cell = cell * bins.count + bins.place(X[:, bins.feature])
        return cell


def predict(tables: Sequence[Table], X: np.ndarray) -> np.ndarray:
    return sum((table.effect[table.cells(X)] for table in tables), np.zeros(len(X)))
