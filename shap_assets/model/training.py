"""Fit one target: curves, then pair tables, then whatever trees validation supports.

With c the constant and T the tables' log prediction less c, the trees are grown from c + s T, and
that result is blended with the tables alone:

    log prediction = (1 − w) (c + T) + w (c + s T + trees)

With s = 1 the trees only add what the tables lack. With s = ½ or 0 they may also redraw what the
tables have, which wins where effects are far from additive.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shap_assets.chance import draw
from shap_assets.machine import cores
from shap_assets.model import boosting
from shap_assets.model.curves import fit_curves, hold_monotone
from shap_assets.model.pairs import fit_tables
from shap_assets.model.sample import Sample
from shap_assets.model.solving import Fit
from shap_assets.model.tables import Table, predict
from shap_assets.model.targets import Family
from shap_assets.model.trees import Tree, grown_trees, rescaled, table_tree

FOLDS = 5
VALIDATION_ROWS = 40_000  # folds are added until they hold out this many rows
TUNING_ROWS = 600_000
PATIENCE, STEP = 30, 5
MAX_ROUNDS = {6: 600, 8: 300}  # by depth
DEEP_ROWS = 150_000  # a fold this large can fill the deeper trees
MANY_FEATURES = 40  # past this, the time goes on histograms, so they are made coarser
TREE_PARAMS = {"eta": 0.1, "subsample": 0.8, "colsample_bynode": 0.5, "max_cat_threshold": 8}
TREE_PARAMS |= {"max_cat_to_onehot": 4}  # XGBoost 3.5 would otherwise split off one category at a time
TREE_PARAMS |= {"seed_per_iteration": True}  # or the sampling would depend on which thread grew a fold
# For each s: the least leaf and the ridge, in rows of average weight.
STARTS = {1.0: (20, 100), 0.5: (5, 30), 0.0: (5, 30)}
ALONE_PARAMS = {"max_depth": 8, "max_cat_threshold": 32}  # with s = 0, the trees have all the work to do
PROMISING_WEIGHT = 0.7  # s = 0 is tried only if trees help, and s = ½ earned at least this w
LEAST_PROGRESS = 5e-5  # the share of the validation loss that more rounds must remove
WORTHWHILE = 0.002  # a share of the deviance explained
LEAST_GAIN = 1e-10  # in mean deviance: any less is rounding
TREE_WEIGHTS = np.arange(11) / 10


@dataclass(frozen=True)
class Recipe:
    params: dict[str, Any]
    rounds: int
    start: float = 0.0  # s
    tree_weight: float = 1.0  # w


@dataclass(frozen=True)
class Trained:
    """The log prediction is `level` plus the trees."""

    level: float
    trees: list[Tree]
    recipe: Recipe
    pairs: list[tuple[int, ...]]  # the features of each pair table


class _Tables:
    """Fitted tables, as the two terms of a log prediction: one that trees may redraw, and one that they cannot see."""

    def __init__(self, tables: Sequence[Table], sample: Sample, level: float) -> None:
        crowded = set(boosting.crowded_features(sample))
        self.hidden = [table for table in tables if any(bins.feature in crowded for bins in table.axes)]
        self.open = [table for table in tables if all(bins.feature not in crowded for bins in table.axes)]
        self.level = level

    def terms(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return predict(self.open, X) - self.level, predict(self.hidden, X)

    def trees(self, share: float) -> list[Tree]:
        """Trees that add up to `share` of the first term, and all of the second."""
        shift = share * (sum(table.effect[0] for table in self.open if not table.axes) - self.level)
        trees = [rescaled(table_tree(table), share) for table in self.open if table.axes and share]
        trees += map(table_tree, self.hidden)
        return [rescaled(trees[0], shift=shift), *trees[1:]] if trees else []


def train_as_told(
    family: Family, sample: Sample, monotone: Sequence[int], params: dict[str, Any], rounds: int
) -> Trained:
    """Grow the user's trees. Only a feature with too many categories for trees gets a curve."""
    level = family.constant(sample.actual, sample.weight)
    recipe = Recipe(boosting.common_params(family, level, monotone) | params, rounds)
    curves = (
        _Tables(fit_curves(family, sample).tables, sample, level).hidden if boosting.crowded_features(sample) else []
    )
    booster, _ = boosting.grow(family, sample, recipe.params, rounds, predict(curves, sample.X) if curves else None)
    return Trained(level, [*map(table_tree, curves), *grown_trees(booster, 1.0)], recipe, [])


def train_by_default(family: Family, sample: Sample, monotone: Sequence[int]) -> Trained:
    level = family.constant(sample.actual, sample.weight)
    fixed, fit = hold_monotone(fit_tables(family, sample, monotone), monotone)
    free, dispersion = fit.tables, fit.dispersion
    del fit  # its design is as large as the sample
    recipe = _tune(family, level, _folds(family, sample, fixed, free, dispersion, level), monotone)

    tables = _Tables([*fixed, *free], sample, level)
    share = 1 - recipe.tree_weight * (1 - recipe.start)
    trees, (seen, hidden) = tables.trees(share), tables.terms(sample.X)
    log_predicted = level + share * seen + hidden
    if recipe.rounds:
        booster, data = boosting.grow(family, sample, recipe.params, recipe.rounds, recipe.start * seen + hidden)
        trees += grown_trees(booster, recipe.tree_weight)
        log_predicted += recipe.tree_weight * (booster.predict(data, output_margin=True) - level)
    # Shrinking and blending both move the total a little, so restore it.
    level += level - family.constant(np.exp(log_predicted), sample.weight)
    pairs = [tuple(bins.feature for bins in table.axes) for table in free if len(table.axes) == 2 and share]
    return Trained(level, trees, recipe, pairs)


def _sized_params(sample: Sample) -> dict[str, int]:
    return {
        "max_depth": max(MAX_ROUNDS) if len(sample) > DEEP_ROWS else min(MAX_ROUNDS),
        "max_bin": 64 if len(sample.categories) > MANY_FEATURES else 256,
    }


class _Fold:
    """Trees grown on some of the training rows, and their log predictions for the others."""

    def __init__(self, family: Family, fitted: Sample, held: Sample, tables: _Tables) -> None:
        self.family, self.fitted, self.held = family, fitted, held
        data = boosting.tree_matrix(family, fitted, _sized_params(fitted))
        self.data = [data, boosting.tree_matrix(family, held, _sized_params(fitted), like=data)]
        self.terms = [tables.terms(rows.X) for rows in (fitted, held)]
        self.tables_alone = tables.level + sum(self.terms[1])

    def start(self, params: dict[str, Any], share: float) -> None:
        offset, self.offset = (share * seen + hidden for seen, hidden in self.terms)
        boosting.set_offset(self.data[0], self.family, self.fitted, offset)
        self.booster = boosting.new_booster(params, self.data)

    def grow(self) -> np.ndarray:
        for _ in range(STEP):
            self.booster.update(self.data[0], self.booster.num_boosted_rounds())
        return self.offset + self.booster.predict(self.data[1], output_margin=True)


def _folds(
    family: Family, sample: Sample, fixed: list[Table], free: list[Table], dispersion: float, level: float
) -> list[_Fold]:
    """Folds that keep each unit whole. Each fits the tables' effects again, under the same priors."""
    if len(sample) > TUNING_ROWS:
        sample = sample[draw(sample.unit, 0) < TUNING_ROWS / len(sample)]
    fold_of = (draw(sample.unit, 1) * FOLDS).astype(int)
    folds: list[_Fold] = []
    for held in (fold_of == fold for fold in range(FOLDS)):
        if sum(len(fold.held) for fold in folds) < VALIDATION_ROWS and held.any() and sample.actual[~held].any():
            fitted = sample[~held]
            fit = Fit(family, fitted, [replace(table) for table in free], predict(fixed, fitted.X), dispersion)
            fit.converge(steps=3)
            folds.append(_Fold(family, fitted, sample[held], _Tables([*fixed, *fit.tables], sample, level)))
    return folds


def _tune(family: Family, level: float, folds: list[_Fold], monotone: Sequence[int]) -> Recipe:
    """Go from no trees to each start in turn, if it validates better.

    Trees roughen the relativities, so the first must gain more than a standard error. Those that redraw
    the tables are many, so they must also add a worthwhile share to the deviance explained.
    """
    common = boosting.common_params(family, level, monotone) | TREE_PARAMS
    chosen = Recipe(common, 0, start=1.0)
    if not folds:
        return chosen
    common = common | _sized_params(folds[0].fitted)
    actual, weight, unit = (
        np.concatenate([getattr(f.held, name) for f in folds]) for name in ("actual", "weight", "unit")
    )
    tables_alone = np.concatenate([fold.tables_alone for fold in folds])
    unit_number = np.unique(unit, return_inverse=True)[1]
    row = float(weight.mean() * family.curvature(level))  # the information in an average row

    def losses(log_predicted: np.ndarray) -> np.ndarray:
        return weight * family.deviance(actual, log_predicted)

    least, tree_weight = losses(tables_alone), 0.0
    for start, (leaf, ridge) in STARTS.items():
        params = common | {"min_child_weight": leaf * row, "lambda": ridge * row}
        if start == 0:
            if not chosen.rounds or tree_weight < PROMISING_WEIGHT:
                break
            params |= ALONE_PARAMS
        rounds, with_trees = _search(folds, params, start, losses)
        blends = {share: losses(tables_alone + share * (with_trees - tables_alone)) for share in TREE_WEIGHTS.tolist()}
        tree_weight = min(blends, key=lambda share: blends[share].sum())
        gain = np.bincount(unit_number, least - blends[tree_weight])
        significant = chosen.rounds or gain.sum() > gain.std() * np.sqrt(len(gain))
        worthwhile = start == 1 or gain.sum() > WORTHWHILE * (losses(np.full(len(actual), level)) - least).sum()
        if significant and worthwhile and gain.sum() > LEAST_GAIN * weight.sum():
            chosen, least = Recipe(params, rounds, start, tree_weight), blends[tree_weight]
    return chosen


def _search(
    folds: list[_Fold], params: dict[str, Any], start: float, losses: Callable[[np.ndarray], np.ndarray]
) -> tuple[int, np.ndarray]:
    """Grow trees until the validation loss stops falling. Return the best rounds, and their log predictions."""
    for fold in folds:
        fold.start(params, start)
    grown, best, least, kept = 0, 0, np.inf, np.empty(0)
    with ThreadPoolExecutor(1 if len(folds[0].fitted) > boosting.THREADED_ROWS else cores()) as pool:
        while grown < min(MAX_ROUNDS[params["max_depth"]], best + PATIENCE):
            grown += STEP
            predicted = np.concatenate(list(pool.map(_Fold.grow, folds)))
            loss = losses(predicted).sum()
            if not best or loss < least * (1 - LEAST_PROGRESS):
                best, least, kept = grown, loss, predicted
    return best, kept
