"""A multiplicative tariff that imitates the model: a base rate, one-way tables and a few two-way ones.

The factors are fitted jointly, by backfitting, to minimise deviance from the model's predictions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.optimize import isotonic_regression

from shap_assets.factors.levels import Levels
from shap_assets.model.features import Feature
from shap_assets.model.targets import FAMILIES, Family
from shap_assets.settings.project import Project
from shap_assets.tariff.banding import choose_edges

CREDIBILITY_ROWS = 10  # a cell with this many rows of average weight goes half way from 1 to its own value
LEAST_BAND_GAIN, LEAST_TABLE_GAIN = 5e-5, 1e-3  # as shares of the variance of the model's log predictions
PAIRED_FEATURES = 15
MAX_CELLS = 2_000
SHORTLIST = 30  # pairs that are tried again after the first choice
SWEEPS = 12


@dataclass
class Factor:
    """One table of the tariff, over the levels of one feature or two."""

    axes: tuple[Levels, ...]
    log_values: np.ndarray

    @classmethod
    def flat(cls, *axes: Levels) -> "Factor":
        return cls(axes, np.zeros(prod(len(axis.labels) for axis in axes)))

    @property
    def features(self) -> list[str]:
        return [axis.feature for axis in self.axes]

    @property
    def name(self) -> str:
        return " × ".join(self.features)

    def cells(self, index: dict[str, np.ndarray]) -> np.ndarray:
        first, *second = (index[axis.feature] for axis in self.axes)
        return first * len(self.axes[1].labels) + second[0] if second else first

    def rows(self, count: np.ndarray) -> list[tuple[int, dict[str, Any]]]:
        """Describe each cell. `(missing)` is listed only for a feature that has missing values."""
        shaped = count.reshape([len(axis.labels) for axis in self.axes])
        shown = [len(axis.labels) - (not shaped.take(-1, at).any()) for at, axis in enumerate(self.axes)]
        described = []
        for places in product(*map(range, shown)):
            labels = [axis.labels[place] for axis, place in zip(self.axes, places, strict=True)]
            row: dict[str, Any] = {"factor": self.name, "level": " × ".join(labels)}
            for suffix, axis, place in zip(("", "_b"), self.axes, places, strict=False):
                side = suffix or "_a"
                row |= {f"feature{side}": axis.feature, f"level{side}": axis.labels[place]}
                row[f"band_low{suffix}"], row[f"band_high{suffix}"] = axis.bounds(place)
            described.append((int(np.ravel_multi_index(places, shaped.shape)), row))
        return described


def fit_tariff(project: Project, features: list[Feature], levels: dict[str, Levels], rows: pa.Table) -> list[Factor]:
    """Fit the tables to training rows. `levels` supplies the categories."""
    fit = _Fit(FAMILIES[project.target.kind], rows, project.model.monotone)
    variation = max(fit.information @ fit.residual**2, 1e-9)

    def banded(name: str, curve: np.ndarray, partners: Sequence[np.ndarray] = ()) -> Levels:
        most, edges = project.tariff.max_bands, sorted(set(project.relativities.bands.get(name, [])))
        if not 0 < len(edges) < most:
            x = rows[name].to_numpy()
            edges = choose_edges(x, curve, fit.information, most, LEAST_BAND_GAIN * variation, partners)
        return Levels.of_bands(name, edges)

    def band_again(name: str) -> None:
        """A SHAP curve includes shares of interactions. Band instead on what the other tables leave."""
        own = [factor for factor in factors if name in factor.features]
        effect = sum(factor.log_values[factor.cells(index)] for factor in own)
        partners = [index[other] for factor in own for other in factor.features if other != name]
        axis = banded(name, effect + fit.score / fit.information, partners)
        index[name] = axis.index(rows[name]).astype(np.intp)
        fit.eta -= effect
        for factor in own:
            factor.axes = tuple(axis if old.feature == name else old for old in factor.axes)
            factor.log_values = Factor.flat(*factor.axes).log_values
            fit.improve([factor], index, sweeps=2)
        fit.improve(own, index, sweeps=2)

    shap = {feature.name: rows[feature.shap].to_numpy() for feature in features}
    sizes = [fit.information @ phi**2 for phi in shap.values()]
    numeric = [feature.name for feature in features if feature.kind == "numeric"]
    factors = [Factor.flat(banded(name, phi) if name in numeric else levels[name]) for name, phi in shap.items()]
    index = {factor.name: factor.axes[0].index(rows[factor.name]).astype(np.intp) for factor in factors}
    fit.improve(factors, index, sweeps=4)

    strongest = [factors[at].axes[0] for at in sorted(np.argsort(sizes)[::-1][:PAIRED_FEATURES])]
    pairs = [Factor.flat(a, b) for a, b in combinations(strongest, 2) if len(a.labels) * len(b.labels) <= MAX_CELLS]
    for _ in range(min(project.tariff.two_way_tables, len(pairs))):
        gains = [fit.gain(pair.cells(index)) for pair in pairs]
        if max(gains) < LEAST_TABLE_GAIN * variation:
            break
        chosen, *pairs = (pairs[at] for at in np.argsort(gains)[::-1][:SHORTLIST])
        factors.append(chosen)
        fit.improve(factors, index, sweeps=2)
    for name in numeric:
        band_again(name)
    fit.improve(factors, index)
    return factors


class _Fit:
    """The tariff's log rates as they approach the model's, in rows of average information."""

    def __init__(self, family: Family, rows: pa.Table, monotone: Mapping[str, int]) -> None:
        self.family, self.monotone = family, monotone
        target, weight = rows["__log_predicted"].to_numpy(), rows["__weight"].to_numpy()
        self.label, self.weight = (family.label(np.exp(target)), weight / np.mean(weight * family.curvature(target)))
        self.information = self.weight * family.curvature(target)
        self.eta = np.full(len(target), family.constant(np.exp(target), weight))
        self.residual = target - self.eta
        self.score = np.zeros(len(target))

    def gain(self, cells: np.ndarray) -> float:
        """The fall in deviance that a further table would bring, to second order."""
        return float(
            (np.bincount(cells, self.score) ** 2 / (np.bincount(cells, self.information) + CREDIBILITY_ROWS)).sum()
        )

    def improve(self, factors: list[Factor], index: dict[str, np.ndarray], sweeps: int = SWEEPS) -> None:
        """Take a Newton step for each table in turn. Each keeps a mean of 0, so a factor of 1 is average."""
        for _ in range(sweeps):
            for factor in factors:
                cells, old = factor.cells(index), factor.log_values
                self.score, self.information = self.family.score(self.label, self.eta, self.weight)
                score, mass = (np.bincount(cells, y, len(old)) for y in (self.score, self.information))
                shrink = mass / (mass + CREDIBILITY_ROWS)
                own = old + np.clip(score / np.where(mass > 0, mass, 1), -1, 1)
                centre = np.average(own, weights=mass)
                values = shrink * (own - centre)
                if len(factor.axes) == 1 and (direction := self.monotone.get(factor.name)):
                    values[:-1] = isotonic_regression(values[:-1], weights=mass[:-1] + 1e-9, increasing=direction > 0).x
                self.eta += (values + centre - old)[cells]
                factor.log_values = values
        self.score, self.information = self.family.score(self.label, self.eta, self.weight)
