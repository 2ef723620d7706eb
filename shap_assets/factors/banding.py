"""Choose a numeric feature's tariff bands from its SHAP curve."""

import math
from itertools import pairwise

import numpy as np

CANDIDATES = np.concatenate([[0.003, 0.007], np.linspace(0.0125, 0.9875, 79), [0.993, 0.997]])
LEAST_SHARE = 0.002  # of the rows, in a band


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high)."""
    if low <= 0 < high:
        return 0.0
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(largest, largest - 12, -1):
        if low <= (edge := round(math.ceil(round(low / 10.0**power, 9)) * 10.0**power, -power)) < high:
            return edge
    return low


def choose_edges(
    x: np.ndarray, phi: np.ndarray, weight: np.ndarray, most: int, least_gain: float
) -> list[float]:
    """Fit the best step function of at most `most` bands to φ, by dynamic programming over round edges.

    Each further band must cut the weighted sum of squares by `least_gain`.
    """
    known = ~np.isnan(x)
    x, phi, weight = x[known], phi[known], weight[known]
    if len(x) == 0:
        return []
    points = np.unique(np.quantile(x, [0, *CANDIDATES, 1], method="lower")).tolist()
    edges = np.array([roundest(low, high) for low, high in pairwise(points)])
    cell = np.searchsorted(edges, x)
    count, mass, moment = (
        np.append(0, np.cumsum(np.bincount(cell, y))) for y in (None, weight, weight * phi)
    )

    # explained[i, j]: the sum of squares that one band over cells i..j-1 accounts for.
    allowed = count[None, :] - count[:, None] >= max(1, LEAST_SHARE * len(x))
    band_mass = np.where(allowed, mass[None, :] - mass[:, None], 1)
    explained = np.where(allowed, (moment[None, :] - moment[:, None]) ** 2 / band_mass - least_gain, -np.inf)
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
