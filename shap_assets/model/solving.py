"""Fit any set of tables jointly, as a GLM with a normal prior on every coefficient.

Let Z mark each row's cell in each table, and let R hold the tables' roots. The log prediction is
η = offset + Z R u, and u is standard normal beforehand. With W the rows' information and s their
scores, both over the dispersion, the log posterior has

    gradient  Rᵀ Zᵀ s − u        curvature  H = Rᵀ Zᵀ W Z R + I

A Fisher scoring step solves H Δ = gradient. Conjugate gradients do that without forming H, so
the work is linear in rows and in tables. They also move all tables at once: no feature goes
first, and two equal features take half of their effect each.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import sparse

from shap_assets.model.sample import Sample
from shap_assets.model.tables import Table
from shap_assets.model.targets import Family

BLOCK_ROWS = 2**16
MAX_STEPS, MAX_HALVINGS, MAX_ITERATIONS = 25, 12, 150
TOLERANCE = 1e-3  # of a squared gradient, in units of its variance
STEP_PRECISION = 1e-3  # the share of the squared gradient that a step may leave, as another follows
LEAST_DISPERSION = 1e-8  # a book that follows a formula exactly has none


class Design:
    """Z, in blocks of rows. The blocks share their ones, so Z takes four bytes for each row and table."""

    def __init__(self, tables: Sequence[Table], X: np.ndarray) -> None:
        self.starts = np.cumsum([0, *(table.root.shape[0] for table in tables)], dtype=np.int32)
        self.spans = [slice(start, start + BLOCK_ROWS) for start in range(0, len(X), BLOCK_ROWS)]
        self.blocks = []
        ones = np.ones(min(len(X), BLOCK_ROWS) * len(tables))
        for span in self.spans:
            cells = (np.column_stack([table.cells(X[span]) for table in tables]) + self.starts[:-1]).ravel()
            ends = np.arange(0, len(cells) + 1, len(tables), dtype=np.int32)
            self.blocks.append(sparse.csr_array((ones[: len(cells)], cells, ends), (len(ends) - 1, self.starts[-1])))
        self.transposed = [block.T for block in self.blocks]

    def cells(self, table: int) -> np.ndarray:
        """Each row's cell in one table."""
        step = len(self.starts) - 1
        return np.concatenate([block.indices[table::step] for block in self.blocks]) - self.starts[table]

    def to_rows(self, effects: np.ndarray) -> np.ndarray:
        return np.concatenate([block @ effects for block in self.blocks])

    def to_cells(self, values: np.ndarray) -> np.ndarray:
        return self.total(values[span] for span in self.spans)

    def total(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Total the rows' values by cell, given them a block at a time."""
        return np.asarray(sum(marks @ values for marks, values in zip(self.transposed, blocks, strict=True)))

    def by_table(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.starts[1:-1])


def joint_root(tables: Sequence[Table]) -> sparse.csr_array:
    return sparse.block_diag([table.root for table in tables], "csr")


def solve(
    design: Design,
    root: sparse.csr_array,
    information: np.ndarray,
    right: np.ndarray,
    start: np.ndarray,
    precision: float = 0,
) -> np.ndarray:
    """Solve H x = right for each column of `right`.

    Each root is chosen to make its own table's block of H nearly diagonal, so only the
    correlation between tables takes iterations.
    """
    transposed = root.T
    diagonal = (1 + transposed.power(2) @ design.to_cells(information))[:, None]

    def curvature(x: np.ndarray) -> np.ndarray:
        effects, blocks = root @ x, zip(design.spans, design.blocks, strict=True)
        return x + transposed @ design.total(information[span, None] * (block @ effects) for span, block in blocks)

    return conjugate_gradients(curvature, diagonal, right, start, precision)


def conjugate_gradients(
    curvature: Callable[[np.ndarray], np.ndarray],
    diagonal: np.ndarray,
    right: np.ndarray,
    start: np.ndarray,
    precision: float,
) -> np.ndarray:
    """Solve curvature(x) = right by columns, until the squared residual has fallen to `precision` of its first size."""
    x, residual = start.copy(), right - curvature(start) if start.any() else right.copy()
    direction = residual / diagonal
    size = (residual * direction).sum(axis=0)
    enough = max(TOLERANCE, precision * size.mean())
    for _ in range(MAX_ITERATIONS):
        if size.mean() <= enough:
            break
        bent = curvature(direction)
        length = size / (direction * bent).sum(axis=0)
        x += length * direction
        residual -= length * bent
        scaled, previous = residual / diagonal, size
        size = (residual * scaled).sum(axis=0)
        direction = scaled + size / previous * direction
    return x


class Fit:
    """Tables on a sample, with the log prediction, scores and information at their present coefficients."""

    def __init__(
        self,
        family: Family,
        sample: Sample,
        tables: list[Table],
        offset: np.ndarray | float = 0.0,
        dispersion: float = 1.0,
    ) -> None:
        self.family, self.sample, self.tables = family, sample, tables
        self.offset, self.dispersion = offset, dispersion
        self.label, self.design = family.label(sample.actual), Design(tables, sample.X)
        self._predict()

    def _predict(self) -> None:
        self._move_to(self.offset + self.design.to_rows(np.concatenate([table.effect for table in self.tables])))

    def _move_to(self, eta: np.ndarray) -> None:
        self.eta = eta
        self.score, self.information = self.family.score(self.label, eta, self.sample.weight)

    def estimate_dispersion(self) -> None:
        """Pearson's estimate, allowing for the degrees of freedom that the tables have used."""
        strength = joint_root(self.tables).T.power(2) @ self.design.to_cells(self.information / self.dispersion)
        used = (strength / (1 + strength))[np.concatenate([table.coefficients for table in self.tables]) != 0].sum()
        free = max(1 - used / len(self.sample), 0.1)
        self.dispersion = max(float(self.score @ self.score / self.information.sum() / free), LEAST_DISPERSION)

    def converge(self, steps: int = MAX_STEPS) -> None:
        """Take Fisher scoring steps, halving any that overshoots, until the posterior stops rising."""
        self._predict()  # the tables may have new roots
        root, u = joint_root(self.tables), np.concatenate([table.coefficients for table in self.tables])
        loss = self._loss(self.eta, u)
        for _ in range(steps):
            gradient = root.T @ self.design.to_cells(self.score / self.dispersion) - u
            information, still = self.information / self.dispersion, np.zeros((len(u), 1))
            step = solve(self.design, root, information, gradient[:, None], still, STEP_PRECISION)[:, 0]
            change = self.design.to_rows(root @ step)
            for share in 0.5 ** np.arange(MAX_HALVINGS):
                trial = self._loss(self.eta + share * change, u + share * step)
                if trial < loss:
                    break
            else:
                break
            u, gain, loss = u + share * step, loss - trial, trial
            self._move_to(self.eta + share * change)
            if gain < 10 * TOLERANCE:
                break
        ends = np.cumsum([len(table.coefficients) for table in self.tables])
        for table, coefficients in zip(self.tables, np.split(u, ends[:-1]), strict=True):
            table.coefficients = coefficients

    def _loss(self, eta: np.ndarray, u: np.ndarray) -> float:
        """Minus twice the log posterior."""
        with np.errstate(over="ignore", invalid="ignore"):
            return float(self.sample.weight @ self.family.deviance(self.sample.actual, eta) / self.dispersion + u @ u)
