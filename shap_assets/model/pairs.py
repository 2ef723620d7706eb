"""The model's second stage: credibility-weighted tables for the pairs of features that interact.

Once the curves have taken the main effects, a pure interaction offers a tree no first split. So
each pair is tested directly, from the total score and information of its cells.

A pair's shape is the product of one shape for each feature (see priors.py): independent
categories, or a number's line or walk. Its size may well be 0, and weak evidence cannot settle
that. So the table gets the credibility that is expected over all sizes, 0 among them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shap_assets.model import priors
from shap_assets.model.curves import STEPS_BETWEEN, bin_means, choose_priors, fit_curves
from shap_assets.model.priors import Columns
from shap_assets.model.sample import Sample
from shap_assets.model.solving import Fit, conjugate_gradients
from shap_assets.model.tables import Bins, Table
from shap_assets.model.targets import Family

QUANTILES = np.union1d(np.arange(1, 20) / 20, [0.015, 0.985])
MAX_CATEGORIES, LEAST_ROWS = 1000, 20  # the others share a bin
MOST_CENTRED = 13  # bins, as in priors.py
MAX_CELLS, MAX_LEAVES = 6_000, 20_000  # of one table, and of all: they bound the booster's size
LEADING_FEATURES = 24  # a pair has one of this many strongest features, so that the search is linear in features
WALK_COMPONENTS = 6
HANDICAPS = (0.0, 1.0, 1.0)  # in log odds, of a number's line in its value, its line in its rank, and its walk
SIZES = np.geomspace(0.01, 0.5, 12)  # equally likely beforehand, if the pair interacts at all
CHANCE, PAIRS_A_FEATURE = 0.5, 1.0  # that a pair interacts; less among many features
LEAST_CREDIBILITY = 0.1
PRECISION = 1e-5
ROUNDS, SHORTLIST = 3, 200  # of pairs that are weighed in each round


@dataclass(frozen=True)
class _Axis:
    """A feature on coarse bins, with the shapes that it may take in a pair."""

    bins: Bins
    of_row: np.ndarray
    shapes: list[Columns]

    def shape(self, number: int) -> Columns:
        """Categories have one shape, which goes with each of a number's."""
        return self.shapes[number % len(self.shapes)]


class _Proposal(NamedTuple):
    table: Table | None  # None if it would get next to no credibility
    log_odds: float  # that the pair interacts


def _axis(fit: Fit, feature: int) -> _Axis:
    x, categories = fit.sample.X[:, feature], fit.sample.categories[feature]
    if categories is None:
        bins = Bins.of_numbers(feature, x, QUANTILES, len(QUANTILES) + 1)
    else:
        common = (np.unique(x[~np.isnan(x)], return_counts=True)[1] >= LEAST_ROWS).sum()
        bins = Bins.of_categories(feature, x, categories, int(np.clip(common, MOST_CENTRED - 1, MAX_CATEGORIES)))
    of_row = bins.place(x)
    share = np.bincount(of_row, fit.information, bins.count) / fit.information.sum()
    values = bin_means(bins, of_row, x)
    if values is None or len(values) <= 2:
        shape = priors.independent(share, MOST_CENTRED)
        return _Axis(bins, of_row, [shape.columns[:, np.flatnonzero(shape.strengths > 1e-12)]])

    along, shapes = priors.scales(values), []
    for columns in (along["value"][:, None], along["rank"][:, None], priors.walk(along["rank"])):
        known = priors.rotated(columns, share[:-1])
        scaled = known.columns[:, -WALK_COMPONENTS:] / np.sqrt(known.strengths.sum() / share[:-1].sum())
        whole = np.zeros((bins.count, scaled.shape[1] + 1))
        whole[:-1, :-1], whole[-1, -1] = scaled, 1  # a missing value is a category of its own
        shape = priors.rotated(whole, share)
        shapes.append(shape.columns[:, shape.strengths > 1e-12])
    return _Axis(bins, of_row, shapes)


def _cells(first: _Axis, second: _Axis) -> np.ndarray:
    return first.of_row.astype(np.intp) * second.bins.count + second.of_row


def _propose(fit: Fit, score: np.ndarray, first: _Axis, second: _Axis, chance: float) -> _Proposal:
    """Fit one pair's table to the rows' scores, in its likeliest shape."""
    cell, layout = _cells(first, second), (first.bins.count, second.bins.count)

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, layout[0] * layout[1]).reshape(layout) / fit.dispersion

    information, total = totals(fit.information), totals(score)
    shapes = [
        _Product(first.shape(number), second.shape(number), information, total)
        for number in range(max(len(first.shapes), len(second.shapes)))
    ]
    weighed = [shape.weigh(chance) for shape in shapes]
    best = int(np.argmax([log_odds - HANDICAPS[number] for number, (log_odds, _) in enumerate(weighed)]))
    shape, (log_odds, size) = shapes[best], weighed[best]
    if not size:
        return _Proposal(None, log_odds)

    # Weigh it again with each component's own scatter, lest one large claim or one client make the case.
    scatter = shape.variances(totals(score**2) / fit.dispersion) / shape.strengths.clip(1e-300)
    design_effect = fit.sample.design_effect(cell, score)
    inflation = design_effect * scatter.clip(1)
    log_odds, size = _weigh(shape.strengths / inflation, shape.scores / inflation, chance)
    if not size:
        return _Proposal(None, log_odds)
    size /= np.sqrt(design_effect)
    root = sparse.kron(sparse.coo_array(shape.rows * size), sparse.coo_array(shape.columns), "csr")
    return _Proposal(Table((first.bins, second.bins), root, shape.coefficients(size), design_effect), log_odds)


class _Product:
    """One shape of a pair: its effects are `rows` U `columns`ᵀ, for a matrix U of coefficients."""

    def __init__(self, rows: Columns, columns: Columns, information: np.ndarray, total: np.ndarray) -> None:
        self.rows, self.columns, self.information = rows, columns, information
        self.strengths, self.scores = self.variances(information), (rows.T @ total @ columns).ravel()

    def variances(self, of_cells: np.ndarray) -> np.ndarray:
        return ((self.rows**2).T @ of_cells @ self.columns**2).ravel()

    def coefficients(self, size: float) -> np.ndarray:
        def curvature(u: np.ndarray) -> np.ndarray:
            effects = self.rows @ u.reshape(self.rows.shape[1], -1) @ self.columns.T
            return u + size**2 * (self.rows.T @ (self.information * effects) @ self.columns).ravel()

        diagonal, start = 1 + size**2 * self.strengths, np.zeros_like(self.scores)
        return conjugate_gradients(curvature, diagonal, size * self.scores, start, PRECISION)

    def weigh(self, chance: float) -> tuple[float, float]:
        """As `_weigh`, which takes the components to stand alone. If the features are correlated they overlap.

        Then it counts some of the fit twice, so its term for the fit is replaced by the true one.
        """
        log_odds, size = _weigh(self.strengths, self.scores, chance)
        if size:
            as_if_alone = size * self.scores / (1 + size**2 * self.strengths)
            log_odds += 0.5 * size * self.scores @ (self.coefficients(size) - as_if_alone)
        return log_odds, size


def _weigh(strengths: np.ndarray, scores: np.ndarray, chance: float) -> tuple[float, float]:
    """Return the log odds of an interaction, and the size that gives the expected credibility; 0 if that is slight."""
    log_weights = priors.log_likelihoods(strengths, scores, SIZES) + np.log(chance / (1 - chance) / len(SIZES))
    log_odds = float(np.logaddexp.reduce(log_weights))
    posterior = np.exp(log_weights - np.logaddexp(0, log_odds))
    credibility = priors.credibilities(strengths, SIZES)
    expected = posterior @ credibility
    if expected < LEAST_CREDIBILITY and log_odds < 2:
        return log_odds, 0.0
    return log_odds, priors.size_giving(expected, credibility, SIZES)


def _candidates(fit: Fit, monotone: Sequence[int]) -> list[tuple[_Axis, _Axis]]:
    """The pairs to test. A monotone feature is in none, as a table could undo its direction."""
    strength = np.zeros(len(monotone))
    for table, information in zip(fit.tables, fit.design.by_table(fit.design.to_cells(fit.information)), strict=True):
        for bins in table.axes:
            strength[bins.feature] = information @ table.effect**2
    axes = [_axis(fit, feature) for feature, direction in enumerate(monotone) if not direction]
    axes = sorted((axis for axis in axes if axis.shapes[0].shape[1]), key=lambda axis: -strength[axis.bins.feature])
    return [
        (first, second)
        for (rank, first), (_, second) in combinations(enumerate(axes), 2)
        if rank < LEADING_FEATURES and first.bins.count * second.bins.count <= MAX_CELLS
    ]


def fit_tables(family: Family, sample: Sample, monotone: Sequence[int], leaning: priors.Leaning = priors.PLAIN) -> Fit:
    """Fit the curves, and add pair tables, strongest first. Each round weighs the pairs again, given the others."""
    fit = fit_curves(family, sample, leaning)
    candidates, curves = _candidates(fit, monotone), fit.tables
    chance = min(CHANCE, PAIRS_A_FEATURE * len(monotone) / max(len(candidates), 1))
    chosen: dict[int, Table] = {}

    def without(number: int, score: np.ndarray) -> np.ndarray:
        """The rows' scores if this pair had no table."""
        if number not in chosen:
            return score
        return score + fit.information * chosen[number].effect[_cells(*candidates[number])]

    log_odds = {number: _propose(fit, fit.score, *pair, chance).log_odds for number, pair in enumerate(candidates)}
    for _ in range(ROUNDS):
        before, score, leaves = set(chosen), fit.score, 0
        for number in sorted(log_odds, key=lambda number: -log_odds[number])[:SHORTLIST]:
            score = without(number, score)
            chosen.pop(number, None)
            table, log_odds[number] = _propose(fit, score, *candidates[number], chance)
            if table and leaves + table.root.shape[0] <= MAX_LEAVES:
                chosen[number] = table
                leaves += table.root.shape[0]
                score = score - fit.information * table.effect[_cells(*candidates[number])]
        if before or chosen:
            fit = Fit(family, sample, [*curves, *chosen.values()], dispersion=fit.dispersion)
            fit.converge(STEPS_BETWEEN)
            fit.estimate_dispersion()
            # A curve may have bent to stand in for a pair.
            choose_priors(fit, {bins.feature for table in chosen.values() for bins in table.axes}, leaning)
            fit.converge(STEPS_BETWEEN)
        if set(chosen) == before:
            break
    fit.converge()
    return fit
