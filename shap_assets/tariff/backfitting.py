"""Fit a tariff's tables jointly to the model's predictions."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from shap_assets.model.targets import Family
from shap_assets.tariff.tables import Table, keep_monotone

CELL_CREDIBILITY = 10  # a two-way cell with this many rows of average information goes half way to its own value
ANCHOR = 0.1  # the weight of a feature's effects, beside 1 for the predictions
GREATEST_STEP = 1.0  # in the log; further off, a scoring step overshoots
TINY = 1e-12


class Backfit:
    """Minimises the deviance of the tariff's rates from the model's, one table at a time.

    This is Fisher scoring with the information held at its value under the model. A row's score is then its
    information times its log residual, to first order, so a table's step is a ratio of two sums for each cell.
    Scores follow each step by that rule, and are made exact after each sweep.

    The predictions alone hardly say which of two correlated features has an effect, such as age and years licensed.
    So each one-way table is also drawn, lightly, to what the two-way ones leave of the model's `effects`.
    """

    def __init__(
        self, family: Family, log_predicted: np.ndarray, weight: np.ndarray, effects: Mapping[str, np.ndarray]
    ) -> None:
        self.effects = effects
        curvature = family.curvature(log_predicted)
        self.family, self.label = family, family.label(np.exp(log_predicted))
        self.weight = weight / np.mean(weight * curvature)
        self.information = self.weight * curvature  # averages 1, so that its sums read as rows
        self.log_rate = np.full(len(weight), np.average(log_predicted, weights=self.information))
        self.score = self.information * (log_predicted - self.log_rate)
        self.variation = max(self.score @ (log_predicted - self.log_rate), 1e-9)  # the sum of squares to explain
        # Where a few rows hold most of the information, a cell's mass rests on fewer policies than it says.
        self.cell_credibility = CELL_CREDIBILITY * np.sqrt(np.mean(self.information**2))
        self.tables: list[Table] = []
        self._masses: WeakKeyDictionary[Table, np.ndarray] = WeakKeyDictionary()
        self._mean_effects: WeakKeyDictionary[Table, np.ndarray] = WeakKeyDictionary()

    @property
    def unexplained(self) -> float:
        """The share of the variation that the tables still miss."""
        return self.score @ (self.score / self.information) / self.variation

    def wanted_of(self, feature: str) -> np.ndarray:
        """What each row would have a further table of this feature add."""
        return (self.score / self.information + ANCHOR * self.effects[feature]) / (1 + ANCHOR)

    def mass(self, table: Table) -> np.ndarray:
        """The information in each cell."""
        if table not in self._masses:
            self._masses[table] = table.totals(self.information)
        return self._masses[table]

    def mean_effects(self, table: Table) -> np.ndarray:
        """The mean effect in each cell of a one-way table, less the mean of all."""
        if table not in self._mean_effects:
            totals, mass = table.totals(self.information * self.effects[table.features[0]]), self.mass(table)
            self._mean_effects[table] = (totals - mass * totals.sum() / mass.sum()) / (mass + TINY)
        return self._mean_effects[table]

    def one_way(self, feature: str) -> Table:
        return next(table for table in self.tables if table.features == [feature])

    def add(self, table: Table) -> None:
        self.tables.append(table)
        self._move(table.by_row())

    def remove(self, table: Table) -> None:
        self.tables.remove(table)
        self._move(-table.by_row())

    def gains(self, tables: Sequence[Table]) -> list[float]:
        """The fall in the sum of squares that each further table would bring, beyond what chance would give it."""
        noise = self.score @ self.score / len(self.score)
        masses = map(self.mass, tables)
        return [
            ((table.totals(self.score) ** 2 - noise * mass) / (mass + self.cell_credibility)).sum()
            for table, mass in zip(tables, masses, strict=True)
        ]

    def improve(self, tables: Sequence[Table], sweeps: int) -> None:
        """Step each table in turn. One-way tables come last, and so have the last word on `monotone`."""
        for _ in range(sweeps):
            for table in sorted(tables, key=lambda table: -len(table.axes)):
                if len(table.axes) == 1:
                    self._step_one_way(table)
                else:
                    self._step_two_way(table)
            self.score = self.family.score(self.label, self.log_rate, self.weight)[0]

    def _move(self, change: np.ndarray) -> None:
        self.log_rate += change
        change *= self.information
        self.score -= change

    def _own_values(self, table: Table) -> np.ndarray:
        """What each cell would be if it answered to its own rows alone."""
        return table.values + np.clip(
            table.totals(self.score) / (self.mass(table) + TINY), -GREATEST_STEP, GREATEST_STEP
        )

    def _step_one_way(self, table: Table) -> None:
        """The table keeps a mean of 0, towards which thin levels lean."""
        (axis,), mass, old = table.axes, self.mass(table), table.values
        own = self._own_values(table)
        paired = [other for other in self.tables if len(other.axes) == 2 and axis.feature in other.features]
        left = self.mean_effects(table) - sum(other.main_effect(axis, self.mass(other)) for other in paired)
        centre = own @ mass / mass.sum()
        table.values = axis.credibility * (own - centre + ANCHOR * (left - left @ mass / mass.sum())) / (1 + ANCHOR)
        if axis.direction:
            keep_monotone(table, axis, self.tables, mass)
        self._move((table.values + centre - old).take(table.cells))

    def _step_two_way(self, table: Table) -> None:
        """Only what is not a row's or a column's effect is shrunk, so that an empty cell gets both of those.

        With cell values z and masses m, minimise Σ m (z − u − v − t)² + k Σ t² over row effects u, column effects v
        and cells t. Then t = m / (m + k) × (z − u − v), and u + v is the additive fit to z under weights m / (m + k).
        """
        (first, second), mass, old = table.axes, self.mass(table), table.values
        own, share = self._own_values(table), mass / (mass + self.cell_credibility)
        across = np.zeros(second.size)
        for _ in range(3):
            down = (share * (own - across)).sum(axis=1) / (share.sum(axis=1) + TINY)
            across = (share * (own - down[:, None])).sum(axis=0) / (share.sum(axis=0) + TINY)
        main = down[:, None] + across
        table.values = share * (own - main) * np.outer(first.credibility, second.credibility)
        self.one_way(first.feature).values += down
        self.one_way(second.feature).values += across
        for axis in table.axes:
            if axis.direction:
                keep_monotone(table, axis, self.tables, mass + self.cell_credibility)
        self._move((table.values + main - old).take(table.cells))
