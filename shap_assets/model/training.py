"""Fit an XGBoost model, by default with no tuning from the user.

Two recipes compete on validation folds: additive curves followed by trees for whatever
interactions remain, and trees alone.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost as xgb

from shap_assets.model.additive import Additive, fit_additive
from shap_assets.model.sample import Sample, draw
from shap_assets.model.targets import Family
from shap_assets.model.trees import recounted, with_curves

FOLDS = 5
VALIDATION_ROWS = 40_000  # folds are added until they hold out this many rows
TUNING_ROWS = 600_000
PATIENCE, STEP, MAX_ROUNDS = 30, 5, 1000
LEAF_ROWS, RIDGE_ROWS = 100, 200  # restraint on the trees, in rows of average weight
THREADED_ROWS = 50_000  # below this, threads cost more than they save


@dataclass(frozen=True)
class Recipe:
    params: dict[str, Any]
    rounds: int
    curves: bool = False  # whether additive curves come first


def common_params(family: Family, sample: Sample, monotone: Sequence[int]) -> dict[str, Any]:
    constant = family.constant(sample.actual, sample.weight)
    params = {**family.params, "base_score": constant if family.power is None else float(np.exp(constant))}
    if any(monotone):
        params["monotone_constraints"] = f"({','.join(map(str, monotone))})"
    return params


def _booster(params: dict[str, Any], data: Sequence[xgb.DMatrix], threaded: bool = True) -> xgb.Booster:
    return xgb.Booster({"nthread": 0 if threaded and data[0].num_row() > THREADED_ROWS else 1, **params}, data)


def _intercept(family: Family, params: dict[str, Any]) -> float:
    return params["base_score"] if family.power is None else float(np.log(params["base_score"]))


def _set_offset(data: xgb.DMatrix, family: Family, sample: Sample, offset: np.ndarray) -> None:
    """Fold a log offset into the labels and weights, which leaves every gradient as it would be.

    Given a base margin instead, XGBoost 3.5 predicts with all the earlier trees in every round.
    """
    data.set_info(label=family.label(sample.actual / np.exp(offset)), weight=sample.weight * family.curvature(offset))


def fit(
    recipe: Recipe, family: Family, sample: Sample, additive: Additive | None = None, threaded: bool = True
) -> xgb.Booster:
    """Grow trees on top of `additive`, and return both as one booster whose covers are weights."""
    data = sample.matrix(family, max_bin=recipe.params.get("max_bin", 256))
    if additive:
        _set_offset(data, family, sample, additive.predict(sample.X) - _intercept(family, recipe.params))
    booster = _booster(recipe.params, [data], threaded)
    for number in range(max(recipe.rounds, 1)):  # a booster with no tree cannot be saved
        booster.update(data, number)
    booster = xgb.Booster(model_file=booster.save_raw())
    del data
    if additive:
        booster = with_curves(booster, additive, _intercept(family, recipe.params), recipe.rounds)
    elif family.power is None and recipe.params.get("subsample", 1) == 1:
        return booster  # the hessian of squared error is the weight already
    return recounted(booster, sample)


class _Fold:
    def __init__(self, family: Family, fitted: Sample, held: Sample, monotone: Sequence[int]) -> None:
        self.family, self.fitted, self.held = family, fitted, held
        self.data = [data := fitted.matrix(family), held.matrix(family, like=data)]
        additive, constant = (fit_additive(family, fitted, monotone), family.constant(fitted.actual, fitted.weight))
        self.starts = {
            True: [additive.predict(part.X) for part in (fitted, held)],
            False: [np.full(len(part), constant) for part in (fitted, held)],
        }

    def start(self, params: dict[str, Any], curves: bool) -> np.ndarray:
        offset, self.offset = (start - _intercept(self.family, params) for start in self.starts[curves])
        _set_offset(self.data[0], self.family, self.fitted, offset)
        self.booster = _booster(params, self.data)
        return self._losses(self.starts[curves][1])

    def grow(self) -> np.ndarray:
        for _ in range(STEP):
            self.booster.update(self.data[0], self.booster.num_boosted_rounds())
        return self._losses(self.offset + self.booster.predict(self.data[1], output_margin=True))

    def _losses(self, log_predicted: np.ndarray) -> np.ndarray:
        return self.held.weight * self.family.deviance(self.held.actual, log_predicted)


def _search(folds: list[_Fold], params: dict[str, Any], curves: bool) -> tuple[int, np.ndarray]:
    """Grow trees until the validation loss stops falling. Return the best rounds, and each row's loss."""
    first = least = np.concatenate([fold.start(params, curves) for fold in folds])
    best = grown = 0
    with ThreadPoolExecutor(1 if len(folds[0].fitted) > THREADED_ROWS else os.cpu_count()) as pool:
        while grown < min(MAX_ROUNDS, best + PATIENCE):
            grown += STEP
            if (losses := np.concatenate(list(pool.map(_Fold.grow, folds)))).sum() < least.sum():
                best, least = grown, losses
    return (best, least) if _better(least, first) else (0, first)


def _better(losses: np.ndarray, others: np.ndarray) -> bool:
    """By more than a standard error."""
    gain = others - losses
    return bool(gain.sum() > gain.std() * np.sqrt(len(gain)))


def tune(family: Family, sample: Sample, monotone: Sequence[int]) -> Recipe:
    """Choose the recipe and its rounds, on folds that keep each unit whole."""
    row = float(sample.weight.mean() * family.curvature(family.constant(sample.actual, sample.weight)))
    params = common_params(family, sample, monotone)
    params |= {"max_depth": 6, "eta": 0.1, "min_child_weight": LEAF_ROWS * row, "lambda": RIDGE_ROWS * row}
    if len(sample) > TUNING_ROWS:
        sample = sample[draw(sample.unit, 0) < TUNING_ROWS / len(sample)]
    fold_of = (draw(sample.unit, 1) * FOLDS).astype(int)
    folds: list[_Fold] = []
    for held in (fold_of == fold for fold in range(FOLDS)):
        if sum(len(fold.held) for fold in folds) < VALIDATION_ROWS and held.any() and sample.actual[~held].any():
            folds.append(_Fold(family, sample[~held], sample[held], monotone))
    if not folds:
        return Recipe(params, 0, curves=True)

    after_curves, losses = _search(folds, params, curves=True)
    alone, losses_alone = _search(folds, params, curves=False)
    if alone and _better(losses_alone, losses):
        return Recipe(params, alone)
    return Recipe(params, after_curves, curves=True)
