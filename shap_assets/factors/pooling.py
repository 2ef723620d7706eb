"""How far a peer group may differ from the whole book: the second part of every interval.

In each level c of a group, the group's own experience departs from the book's curve by d_c, with
precision p_c. Take that departure to be

    d_c = a + b x_c + v_c + noise

where a is the group's overall price, which cancels from every relativity, b is its own slope along
a number's position x, and v_c is the level's own. b and v are normal, with spreads that nobody
knows. This is Bühlmann–Straub credibility, but no spread is ever settled on: each on a grid is
weighed by its likelihood over all the groups of one `by`. A difference too small to detect
therefore still widens the interval.

Given the spreads σ_b and σ_v, level c has credibility Z_c = p_c σ_v² / (1 + p_c σ_v²) and weight
w_c = p_c (1 − Z_c). Then a and b come from a ridge regression of d on x with those weights, and
v_c has mean Z_c (d_c − a − b x_c) and variance σ_v² (1 − Z_c).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from shap_assets.model.priors import USUAL_SIZE, log_chances

SPREADS = np.geomspace(0.005, 0.8, 17)
ALIKE = 0.02  # the chance beforehand that the groups of one `by` do not differ in a feature at all
APART = 0.02  # the chance that a group has a spread of its own, whatever the others of its `by` show
SHAPES = ((0.0, 1.0), (1.0, 0.0), (1.0, 0.3))  # σ_b and σ_v over the spread: levels alone, a slope alone, or both
SHAPE_ODDS = (1, 6, 1)  # beforehand, for a number; categories have the first shape only


class Departures(NamedTuple):
    """d, p and x for some levels."""

    size: np.ndarray
    precision: np.ndarray
    position: np.ndarray


def pool(
    levels: Departures, bases: Departures, group: np.ndarray, family: np.ndarray, alone: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and variance of each level's true departure, less that of its group's base level.

    `group` is each level's place in `bases`, `family` and `alone`. Groups of one `family` share
    their spreads. One that is `alone` has no others to learn from, so it is not presumed alike.
    """
    shapes = SHAPES if levels.position.any() else SHAPES[:1]
    slope_variance, level_variance = (
        np.append(0, np.outer(shape, SPREADS)) ** 2 for shape in zip(*shapes, strict=True)
    )
    total = sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (len(family), len(group)))

    # Arrays are (levels or groups, grid) from here on.
    d, p, x = (column[:, None] for column in levels)
    rest = 1 / (1 + p * level_variance)  # 1 − Z
    weight = p * rest
    weights = total @ weight + 1e-9  # the precision of a; a group may have no evidence at all
    mean_d, mean_x = total @ (weight * d) / weights, total @ (weight * x) / weights
    d, x = d - mean_d[group], x - mean_x[group]
    along, across = total @ (weight * x * x), total @ (weight * x * d)
    slope_error = slope_variance / (1 + slope_variance * along)  # the posterior variance of b
    slope = slope_error * across
    misfit = total @ (weight * d * d - np.log(rest)) - slope * across
    likelihood = -0.5 * (misfit + np.log(weights) + np.log1p(slope_variance * along))
    chances = _chances(likelihood, family, alone, len(shapes))[group]

    base_d, base_x = bases.size[:, None] - mean_d, bases.position[:, None] - mean_x
    base_rest = 1 / (1 + bases.precision[:, None] * level_variance)
    lever = rest * x - (base_rest * base_x)[group]
    means = (1 - rest) * d - ((1 - base_rest) * base_d)[group] + slope[group] * lever
    variances = level_variance * (rest + base_rest[group]) + slope_error[group] * lever**2
    variances += (rest - base_rest[group]) ** 2 / np.maximum(weights, bases.precision[:, None] * base_rest)[group]
    mean = (chances * means).sum(axis=1)
    return mean, (chances * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)


def _chances(likelihood: np.ndarray, family: np.ndarray, alone: np.ndarray, shapes: int) -> np.ndarray:
    """Each group's posterior over the grid, whose first point is no spread at all."""
    # A few thin groups often look alike by chance. Leaning away from the smallest spreads keeps their coverage.
    of_spreads = np.exp(log_chances(SPREADS, USUAL_SIZE)) * np.sqrt(np.minimum(SPREADS, USUAL_SIZE))
    odds = np.outer(SHAPE_ODDS[:shapes], of_spreads).ravel()
    log_own = np.append(-np.inf, np.log(odds / odds.sum()))
    log_shared = np.append(np.log(ALIKE), np.log(1 - ALIKE) + log_own[1:])

    apart = np.log(APART) + logsumexp(likelihood + log_own, axis=1, keepdims=True)
    either = np.logaddexp(np.log(1 - APART) + likelihood, apart)
    by_family = np.zeros((family.max() + 1, likelihood.shape[1]))
    np.add.at(by_family, family, either)
    with_family = softmax(by_family + log_shared, axis=1)[family] * -np.expm1(apart - either)
    with_family[alone] = 0
    return with_family + (1 - with_family.sum(axis=1, keepdims=True)) * softmax(likelihood + log_own, axis=1)
