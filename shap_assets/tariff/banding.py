"""Choose a numeric feature's tariff bands from its SHAP curve."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

CANDIDATES = np.concatenate([[0.003, 0.007], np.linspace(0.0125, 0.9875, 79), [0.993, 0.997]])
MAX_SINGLE_VALUES = 150
LEAST_SHARE = 0.001  # of the rows, in a band


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high)."""
    if low <= 0 < high:
        return 0.0
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(largest, largest - 12, -1):
        if low <= (edge := round(math.ceil(round(low / 10.0**power, 9)) * 10.0**power, -power)) < high:
            return edge
    return low


def _explained(cell: np.ndarray, level: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """At [i, j], the sum of squares that a mean for each level accounts for over cells i to j − 1."""
    width, total = level.max() + 1, np.zeros((cell.max() + 2,) * 2)
    sums = (
        np.bincount((cell + 1) * width + level, x, len(total) * width).reshape(-1, width) for x in (weight, weight * y)
    )
    for mass, moment in zip(*(x.cumsum(axis=0).T for x in sums), strict=True):
        total += (moment - moment[:, None]) ** 2 / (np.abs(mass - mass[:, None]) + 1)
    return total


def choose_edges(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, most: int, least_gain: float, partners: Sequence[np.ndarray] = ()
) -> list[float]:
    """Fit the best step function of at most `most` bands to y, by dynamic programming over round edges.

    Each further band must cut the weighted sum of squares by `least_gain`. `partners` are the
    levels of features with which this one shares a two-way table, and so its bands.
    """
    known = ~np.isnan(x)
    x, y, weight = x[known], y[known], weight[known]
    if len(x) == 0:
        return []
    y = y - np.average(y, weights=weight)
    if len(points := np.unique(x).tolist()) > MAX_SINGLE_VALUES:
        points = np.unique(np.quantile(x, [0, *CANDIDATES, 1], method="lower")).tolist()
    edges = np.array([roundest(low, high) for low, high in pairwise(points)])
    cell = np.searchsorted(edges, x)
    count = np.append(0, np.cumsum(np.bincount(cell)))
    alone = _explained(cell, np.zeros_like(cell), y, weight)
    explained = alone + sum(_explained(cell, level[known], y, weight) - alone for level in partners) - least_gain
    explained[count - count[:, None] < max(1, LEAST_SHARE * len(x))] = -np.inf

    best, starts = [explained[0]], []
    for _ in range(most - 1):
        options = best[-1][:, None] + explained
        starts.append(options.argmax(axis=0))
        best.append(options.max(axis=0))
    chosen, end = [], len(count) - 1
    for start in reversed(starts[: np.argmax([total[-1] for total in best])]):
        end = start[end]
        chosen.append(float(edges[end - 1]))
    return sorted(chosen)
