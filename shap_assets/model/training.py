"""Fit an XGBoost model with no tuning from the user.

Two recipes compete on validation folds. The first fits single-split trees until each feature's
own effect has converged, and only then lets deeper trees add interactions: deep trees alone
leave effects shrunken and mixed between correlated features. The second is deep trees alone.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xgboost as xgb

from shap_assets.model.sample import Sample, draw
from shap_assets.model.targets import Family
from shap_assets.treeshap import Explainer

FOLDS = 5
VALIDATION_ROWS = 40_000  # folds are added until they hold out this many rows
TUNING_ROWS = 600_000
PATIENCE = 30
MAX_ADDITIVE_ROUNDS, MAX_DEEP_ROUNDS = 400, 1000
OVERRUN = 3  # early stopping leaves additive effects shrunken; this many times the rounds does not
LEAF_ROWS, RIDGE_ROWS = 100, 200  # restraint on deep trees, in rows of average weight
THREADED_ROWS = 50_000  # below this, threads cost more than they save


class Stage(NamedTuple):
    params: dict[str, Any]
    rounds: int


Recipe = list[Stage]


def common_params(family: Family, sample: Sample, monotone: Sequence[int]) -> dict[str, Any]:
    constant = family.constant(sample.actual, sample.weight)
    params = {**family.params, "base_score": constant if family.power is None else float(np.exp(constant))}
    if any(monotone):
        params["monotone_constraints"] = f"({','.join(map(str, monotone))})"
    return params


def fit(recipe: Recipe, family: Family, sample: Sample, threaded: bool = True) -> xgb.Booster:
    """Train the stages in one booster, and make its covers the sample's weights."""
    data = sample.matrix(family, max_bin=recipe[0].params.get("max_bin", 256))
    booster = _booster(recipe[0].params, [data], threaded)
    for stage in recipe:
        booster.set_param(stage.params)
        for _ in range(stage.rounds):
            booster.update(data, booster.num_boosted_rounds())
    del data
    sampled = any(stage.params.get("subsample", 1) < 1 for stage in recipe)
    if family.power is None and not sampled:  # the hessian of squared error is the weight already
        return xgb.Booster(model_file=booster.save_raw())
    return _recount(booster, sample)


def _recount(booster: xgb.Booster, sample: Sample) -> xgb.Booster:
    """Replace hessian sums by weights, so that SHAP's baseline is the weighted mean log prediction."""
    (engine,) = Explainer(booster).engines
    covers = engine.covers(list(sample.X.T), sample.weight)
    saved = json.loads(booster.save_raw("json"))
    outer = saved["learner"]["gradient_booster"]
    trees = outer.get("gbtree", outer)["model"]["trees"]
    for tree, cover in zip(trees, np.split(covers, engine.forest.roots[1:]), strict=True):
        tree["sum_hessian"] = cover.tolist()
    return xgb.Booster(model_file=bytearray(json.dumps(saved), "utf-8"))


class _Trial:
    """Boosters that grow in step, one a validation fold."""

    def __init__(self, family: Family, folds: list[tuple[xgb.DMatrix, xgb.DMatrix, Sample]]) -> None:
        self.family, self.folds = family, folds
        self.boosters: list[xgb.Booster] = []

    def grow(self, params: dict[str, Any], rounds: int) -> None:
        self.boosters = self.boosters or [_booster(params, fold[:2]) for fold in self.folds]
        for booster, (fitted, _, _) in zip(self.boosters, self.folds, strict=True):
            booster.set_param(params)
        self._step(rounds)

    def _step(self, rounds: int) -> None:
        for booster, (fitted, _, _) in zip(self.boosters, self.folds, strict=True):
            for _ in range(rounds):
                booster.update(fitted, booster.num_boosted_rounds())

    def losses(self) -> np.ndarray:
        """The weighted deviance of each validation row."""
        return np.concatenate(
            [
                held.weight * self.family.deviance(held.actual, booster.predict(data, output_margin=True))
                for booster, (_, data, held) in zip(self.boosters, self.folds, strict=True)
            ]
        )

    def search(self, params: dict[str, Any], most: int, step: int = 5) -> tuple[int, np.ndarray, int]:
        """Grow until the loss stops falling. Return the best rounds, their losses and the rounds grown."""
        best = grown = 0 if self.boosters else 1  # an empty booster cannot predict
        self.grow(params, grown)
        least = self.losses()
        while grown < min(most, best + PATIENCE):
            rounds = 1 if grown < 2 * step else step
            self._step(rounds)
            grown += rounds
            if (losses := self.losses()).sum() < least.sum():
                best, least = grown, losses
        return best, least, grown


def tune(family: Family, sample: Sample, monotone: Sequence[int]) -> Recipe:
    """Choose the recipe and its rounds, on folds that keep each unit whole."""
    common = common_params(family, sample, monotone)
    row = float(sample.weight.mean() * family.curvature(family.constant(sample.actual, sample.weight)))
    additive = {**common, "max_depth": 1, "eta": 0.5, "min_child_weight": 5 * row, "lambda": 5 * row}
    deep = {**common, "max_depth": 6, "eta": 0.1, "min_child_weight": LEAF_ROWS * row, "lambda": RIDGE_ROWS * row}

    if len(sample) > TUNING_ROWS:
        sample = sample[draw(sample.unit, 0) < TUNING_ROWS / len(sample)]
    fold_of, folds, held_rows = (draw(sample.unit, 1) * FOLDS).astype(int), [], 0
    for fold in range(FOLDS):
        held = fold_of == fold
        if held_rows < VALIDATION_ROWS and held.any() and sample.actual[~held].any():
            fitted = sample[~held].matrix(family)
            folds.append((fitted, sample[held].matrix(family, like=fitted), sample[held]))
            held_rows += held.sum()

    if not folds:
        return [Stage(additive, 1)]

    trial = _Trial(family, folds)
    rounds, _, grown = trial.search(additive, MAX_ADDITIVE_ROUNDS)
    rounds = max(OVERRUN * rounds, 1)
    if grown > rounds:
        trial, grown = _Trial(family, folds), 0
    trial.grow(additive, rounds - grown)
    more, staged_losses, _ = trial.search(deep, MAX_DEEP_ROUNDS)
    alone, deep_losses, _ = _Trial(family, folds).search(deep, MAX_DEEP_ROUNDS)
    gain = staged_losses - deep_losses
    if gain.sum() > gain.std() * np.sqrt(len(gain)):  # by more than a standard error
        return [Stage(deep, alone)]
    return [Stage(additive, rounds), Stage(deep, more)]


def _booster(params: dict[str, Any], data: Sequence[xgb.DMatrix], threaded: bool = True) -> xgb.Booster:
    return xgb.Booster({"nthread": 0 if threaded and data[0].num_row() > THREADED_ROWS else 1, **params}, data)
