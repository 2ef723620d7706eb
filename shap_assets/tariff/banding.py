"""Cut a number into bands, and group many categories into zones."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from shap_assets.factors.levels import roundest

MAX_SINGLE_VALUES = 150  # a number with more is cut only near these quantiles
QUANTILES = np.concatenate([[0, 0.001, 0.003, 0.007], np.linspace(0.0125, 0.9875, 79), [0.993, 0.997, 0.999, 1]])
CROWDED = 0.06  # of the rows, between two edges
LEAST_ROWS, LEAST_SHARE = 10, 0.001  # of the rows, in a band


def candidate_edges(x: np.ndarray, unit: np.ndarray, least_units: int, most: int) -> np.ndarray:
    """Where a number may be cut: at its values if there are at most `most`, else at round numbers between them.

    An odd value that fewer than `least_units` policyholders have could identify one. So it gives way to a round
    number, and at the extremes it is never an edge, however round.
    """
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    if len(order) == 0:
        return np.zeros(0)
    x, unit = x[order], unit[order]
    lowest, highest = _reached(x, unit, least_units), _reached(x[::-1], unit[::-1], least_units)
    points = x[np.append(True, x[1:] > x[:-1])]
    is_continuous = len(points) > MAX_SINGLE_VALUES
    if is_continuous:
        points = np.unique(x[(QUANTILES * (len(x) - 1)).astype(int)])
    edges = []
    for low, high in pairwise(points.tolist()):
        if len(points) <= most and _reached(x[x == low], unit[x == low], least_units) == low:
            edges.append(low)
        elif lowest <= low <= highest:
            edges.append(roundest(low, high))
        else:
            edges.append(roundest(low + (high - low) / 100, high))
    return _rounder(np.array(edges), x) if is_continuous else np.array(edges)


def _rounder(edges: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Keep the edges of two digits, and longer ones only where those leave a crowded gap, as they do among years."""
    is_short = np.array([float(f"{edge:.2g}") == edge for edge in edges], bool)
    gaps = np.diff(np.searchsorted(ordered, edges[is_short], "right"), prepend=0, append=len(ordered))
    return edges[is_short | (gaps[np.searchsorted(edges[is_short], edges)] > CROWDED * len(ordered))]


def _reached(ordered: np.ndarray, unit: np.ndarray, count: int) -> float:
    """The value by which `count` different units have appeared; NaN if they never do."""
    seen = set()
    for value, own in zip(ordered, unit, strict=True):
        seen.add(own)
        if len(seen) >= count:
            return value
    return math.nan


def best_cuts(
    step: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    most: int,
    least_gain: float,
    partners: Sequence[np.ndarray] = (),
) -> list[int]:
    """Fit the best step function of at most `most` bands to y, by dynamic programming.

    `step` is each row's place among the candidate edges, and the result lists the chosen edges by place. Each
    further band must cut the weighted sum of squares by `least_gain`. `partners` hold each row's class of the
    features that share a two-way table with this one, and so its bands.
    """
    if len(step) == 0:
        return []
    y = y - np.average(y, weights=weight)
    alone = _explained(step, np.zeros_like(step), y, weight)
    worth = alone + sum(_explained(step, partner, y, weight) - alone for partner in partners) - least_gain
    count = np.append(0, np.cumsum(np.bincount(step)))
    worth[count - count[:, None] < max(LEAST_ROWS, LEAST_SHARE * len(step))] = -np.inf

    # best[k][j] is the greatest worth of k + 1 bands over the steps before j. The last begins at starts[k - 1][j].
    best, starts = [worth[0]], []
    for _ in range(most - 1):
        options = best[-1][:, None] + worth
        starts.append(options.argmax(axis=0))
        best.append(options.max(axis=0))
    chosen, end = [], len(count) - 1
    for start in reversed(starts[: np.argmax([total[-1] for total in best])]):
        end = start[end]
        chosen.append(int(end) - 1)
    return chosen[::-1]


def _explained(step: np.ndarray, level: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """At [i, j], the sum of squares that a mean for each level accounts for over steps i to j − 1."""
    width, total = level.max() + 1, np.zeros((step.max() + 2,) * 2)
    cells = (step + 1) * width + level
    masses, moments = (
        np.bincount(cells, x, len(total) * width).reshape(-1, width).cumsum(axis=0).T for x in (weight, weight * y)
    )
    for mass, moment in zip(masses, moments, strict=True):
        total += (moment - moment[:, None]) ** 2 / (np.abs(mass - mass[:, None]) + 1)
    return total


def zones(
    effect: np.ndarray, level: np.ndarray, weight: np.ndarray, most: int, least_gain: float
) -> tuple[np.ndarray, int]:
    """Group levels by their log `effect`, given the `level` and `weight` of each of some rows.

    Return each level's zone, from 0 for the cheapest, and the zone of the average effect.
    """
    y = effect[level]
    # Cut where the rows lie, and evenly too, to reach the few levels that stand far out.
    edges = np.union1d(np.quantile(y, QUANTILES, method="lower"), np.linspace(y.min(), y.max(), 2 * most))
    cuts = edges[best_cuts(np.searchsorted(edges, effect)[level], y, weight, most, least_gain)]
    return np.searchsorted(cuts, effect), int(np.searchsorted(cuts, np.average(y, weights=weight)))
