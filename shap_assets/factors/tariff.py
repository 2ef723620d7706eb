"""A multiplicative tariff that imitates the model: a base rate, one-way tables and a few two-way ones.

Log factors are fitted jointly to the model's log predictions by ridge least squares. Rows are
weighted by the curvature of the deviance, so this minimises deviance to second order.
"""

from dataclasses import dataclass
from itertools import combinations, pairwise, product
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.optimize import isotonic_regression

from shap_assets.factors.banding import choose_edges
from shap_assets.factors.levels import Levels
from shap_assets.model.features import Feature
from shap_assets.model.targets import FAMILIES
from shap_assets.project import Project

CREDIBILITY_ROWS = 10  # a cell with this many rows of average weight goes half way from 1 to its own value
LEAST_BAND_GAIN, LEAST_TABLE_GAIN = 5e-5, 1e-3  # as shares of the variance of the model's log predictions
PAIRED_FEATURES = 15
MAX_CELLS = 2_000
SWEEPS = 60


@dataclass
class Factor:
    """One table of the tariff, over the levels of one feature or two."""

    axes: tuple[Levels, ...]
    log_values: np.ndarray

    @classmethod
    def flat(cls, *axes: Levels) -> "Factor":
        return cls(axes, np.zeros(prod(len(axis.labels) for axis in axes)))

    @property
    def name(self) -> str:
        return " × ".join(axis.feature for axis in self.axes)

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


def fit_tariff(
    project: Project, features: list[Feature], levels: dict[str, Levels], rows: pa.Table
) -> list[Factor]:
    """Fit the tables to training rows. `levels` supplies the categories."""
    target = rows["__log_predicted"].to_numpy()
    weight = rows["__weight"].to_numpy() * FAMILIES[project.target.kind].curvature(target)
    weight /= weight.mean()
    target = target - np.average(target, weights=weight)
    variation = max(weight @ target**2, 1e-9)

    factors, sizes = [], []
    for feature in features:
        phi, own = rows[feature.shap].to_numpy().astype(np.float64), levels[feature.name]
        if feature.kind == "numeric":
            most, edges = (
                project.tariff.max_bands,
                sorted(set(project.relativities.bands.get(feature.name, []))),
            )
            if not 0 < len(edges) < most:
                edges = choose_edges(
                    rows[feature.name].to_numpy(), phi, weight, most, LEAST_BAND_GAIN * variation
                )
            own = Levels.of_bands(feature.name, edges)
        factors.append(Factor.flat(own))
        sizes.append(weight @ phi**2)
    index = {factor.axes[0].feature: factor.axes[0].index(rows[factor.axes[0].feature]) for factor in factors}

    strongest = [factors[at].axes[0] for at in sorted(np.argsort(sizes)[::-1][:PAIRED_FEATURES])]
    candidates = [
        Factor.flat(a, b) for a, b in combinations(strongest, 2) if len(a.labels) * len(b.labels) <= MAX_CELLS
    ]
    residual = _solve(factors, index, target, weight, project.model.monotone)
    for _ in range(min(project.tariff.two_way_tables, len(candidates))):
        weighted = weight * residual
        gains = [_gain(candidate.cells(index), weighted, weight) for candidate in candidates]
        if max(gains) < LEAST_TABLE_GAIN * variation:
            break
        factors.append(candidates.pop(int(np.argmax(gains))))
        residual = _solve(factors, index, target, weight, project.model.monotone)
    return factors


def _gain(cells: np.ndarray, weighted_residual: np.ndarray, weight: np.ndarray) -> float:
    return float(
        (np.bincount(cells, weighted_residual) ** 2 / (np.bincount(cells, weight) + CREDIBILITY_ROWS)).sum()
    )


def _solve(
    factors: list[Factor], index: dict[str, np.ndarray], target: np.ndarray, weight: np.ndarray, monotone: Any
) -> np.ndarray:
    """Update one table at a time on the normal equations, and return the residuals.

    Each table is kept at a weighted mean of 0, so that a factor of 1 means average.
    """
    starts = np.cumsum([0, *(len(factor.log_values) for factor in factors)])
    columns = np.stack(
        [start + factor.cells(index) for start, factor in zip(starts, factors, strict=False)], axis=1
    )
    design = sparse.csr_array(
        (
            np.repeat(np.sqrt(weight), len(factors)),
            columns.ravel(),
            np.arange(len(target) + 1) * len(factors),
        ),
        shape=(len(target), starts[-1]),
    )
    gram, moment = (design.T @ design).tocsr(), design.T @ (np.sqrt(weight) * target)
    beta, mass = np.concatenate([factor.log_values for factor in factors]), gram.diagonal()
    blocks = [(slice(a, b), gram[a:b]) for a, b in pairwise(starts)]
    for _ in range(SWEEPS):
        for factor, (own, block) in zip(factors, blocks, strict=True):
            credible = mass[own] + CREDIBILITY_ROWS
            values = (moment[own] - block @ beta + mass[own] * beta[own]) / credible
            if len(factor.axes) == 1 and (direction := monotone.get(factor.name)):
                values[:-1] = isotonic_regression(
                    values[:-1], weights=credible[:-1], increasing=direction > 0
                ).x
            centre = np.average(values, weights=mass[own])
            factor.log_values = beta[own] = values - centre * ((mass[own] > 0) | (factor.name in monotone))
    return target - design @ beta / np.sqrt(weight)
