"""Choose a tariff's bands, zones and tables, so that it imitates the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from shap_assets.factors.levels import Levels
from shap_assets.tariff.backfitting import Backfit
from shap_assets.tariff.banding import best_cuts
from shap_assets.tariff.tables import Axis, Table

# As shares of the variance of the model's log predictions:
LEAST_BAND_GAIN = 5e-5
LEAST_TABLE_GAINS = 1e-3, 3e-4  # in the first round, and the second
CLOSE_ENOUGH = 0.01  # a tariff that misses less has no second round

PAIRED_FEATURES = 15  # the strongest, among which two-way tables are sought
SHORTLIST = 40  # pairs that are tried again after the first choice
MAX_CELLS = 2_000
FIRST_SWEEPS, LAST_SWEEPS = 4, 8


class Shape(NamedTuple):
    """What the project file asks of the tariff's tables."""

    max_bands: int
    two_way_tables: int
    controls: list[str]
    bands: dict[str, list[float]]
    monotone: Mapping[str, int]
    min_level_policies: int


@dataclass(frozen=True)
class Number:
    """A numeric feature's candidate edges, from which it can be banded time and again."""

    feature: str
    edges: np.ndarray
    steps: np.ndarray  # each sampled policy's place among the edges; a missing value is one past the last
    has_missing: bool
    reference: float  # lies in the base band; NaN if that is `(missing)`
    direction: int

    def cut(self, chosen: list[int]) -> Axis:
        levels = Levels.of_bands(self.feature, self.edges[chosen].tolist())
        missing = len(levels.labels) - 1
        band_of_step = np.append(np.searchsorted(chosen, np.arange(len(self.edges) + 1)), missing)
        base = missing if np.isnan(self.reference) else int(np.searchsorted(self.edges[chosen], self.reference))
        return Axis(levels, np.arange(missing + self.has_missing), base, band_of_step[self.steps], self.direction)

    def banded(self, y: np.ndarray, fit: Backfit, most: int, partners: list[Axis]) -> Axis:
        """The bands on which a step function comes closest to y. Few enough values get a band each."""
        known = self.steps <= len(self.edges) if self.has_missing else slice(None)
        least_gain = LEAST_BAND_GAIN * fit.variation if len(self.edges) >= most else -fit.variation
        classes = [partner.rows[known] for partner in partners]
        return self.cut(best_cuts(self.steps[known], y[known], fit.information[known], most, least_gain, classes))


def design(
    fit: Backfit, axes: list[Axis], numbers: Mapping[str, Number], strength: Mapping[str, float], shape: Shape
) -> None:
    """Give `fit` its tables, starting from `axes`. Features in `numbers` may be banded again."""
    for axis in axes:
        fit.add(Table((axis,), fit.mean_effects(Table.flat(axis))))
    fit.improve(fit.tables, FIRST_SWEEPS)
    strongest = sorted(strength, key=lambda name: -strength[name])[:PAIRED_FEATURES]
    pairable = [name for name in strength if name in strongest]
    for least_gain in LEAST_TABLE_GAINS:
        _add_two_way_tables(fit, pairable, shape.two_way_tables, least_gain)
        for number in numbers.values():
            _band_again(fit, number, shape.max_bands)
        if fit.unexplained < CLOSE_ENOUGH:
            break
    fit.improve(fit.tables, LAST_SWEEPS)


def _add_two_way_tables(fit: Backfit, features: list[str], most: int, least_gain: float) -> None:
    """Add the best table while it gains enough. `features` are in the model's order."""
    axes = [axis for name in features for axis in fit.one_way(name).axes if axis.size > 1]
    paired = [table.features for table in fit.tables if len(table.axes) == 2]
    pairs = [
        Table.flat(a, b)
        for a, b in combinations(axes, 2)
        if len(a.classes) * len(b.classes) <= MAX_CELLS and [a.feature, b.feature] not in paired
    ]
    for _ in range(most - len(paired)):
        gains = fit.gains(pairs)
        if max(gains, default=0) < least_gain * fit.variation:
            return
        chosen, *pairs = (pairs[at] for at in np.argsort(gains)[::-1][:SHORTLIST])
        fit.add(chosen)
        fit.improve([table for table in fit.tables if set(table.features) & set(chosen.features)], sweeps=2)


def _band_again(fit: Backfit, number: Number, most: int) -> None:
    """Take a number's tables out, band it on what the other tables then leave, and put them back on the new bands.

    Its first bands came from its SHAP curve, which includes shares of its interactions.
    """
    name = number.feature
    old = [table for table in fit.tables if name in table.features]
    for table in old:
        fit.remove(table)
    partners = [axis for table in old for axis in table.axes if axis.feature != name]
    banded = number.banded(fit.wanted_of(name), fit, most, partners)

    new = [Table.flat(*(banded if axis.feature == name else axis for axis in table.axes)) for table in old]
    for table in sorted(new, key=lambda table: len(table.axes)):
        fit.add(table)
        fit.improve([table], sweeps=1)
    fit.improve(new, sweeps=2)
