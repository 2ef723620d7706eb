"""Tell which cells of a table hold too few policyholders for their figures to be shared."""

import numpy as np


class Policyholders:
    def __init__(self, unit: np.ndarray, minimum: int) -> None:
        """`unit` tells each policy's holder."""
        self.unit, self.minimum = unit, minimum
        ordered = np.sort(unit)
        ends = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        self.most_policies = int(np.diff(ends).max())  # of any one holder

    def too_few(self, cells: np.ndarray, count: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """`cells` has the cell of every policy, or of those in `rows`; `count` has the policies in each cell."""
        thin = count < self.minimum
        doubtful = ~thin & (count < self.minimum * self.most_policies)
        if doubtful.any():
            inside = np.flatnonzero(doubtful[cells])
            cell, unit = cells[inside], self.unit[inside if rows is None else rows[inside]]
            order = np.lexsort((unit, cell))
            cell, unit = cell[order], unit[order]
            first = np.append(True, (cell[1:] != cell[:-1]) | (unit[1:] != unit[:-1]))
            thin |= doubtful & (np.bincount(cell[first], minlength=len(count)) < self.minimum)
        return thin
