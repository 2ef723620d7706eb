"""Refit the model under random weights, to learn how far its results could have fallen otherwise.

Each unit (a `split_by` value) gets one exponential weight: the Bayesian bootstrap. A large book
is also thinned to a share q of its units. A weight then has variance 2/q − 1 instead of 1, so
the refits scatter more than the full fit does, by the square root of that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from shap_assets.model import training
from shap_assets.model.additive import fit_additive, refit_additive
from shap_assets.model.sample import Sample, draw
from shap_assets.model.targets import Family

REFIT_ROWS = 50_000
_FIRST_STREAM = 100  # clear of those that tuning draws on


def _share(n_rows: int) -> float:
    return min(1.0, REFIT_ROWS / n_rows)


def scatter_ratio(n_rows: int) -> float:
    return float(np.sqrt(2 / _share(n_rows) - 1))


def reweighted(sample: Sample, count: int) -> Iterator[tuple[int, Sample]]:
    q = _share(len(sample))
    for number in range(count):
        uniform = draw(sample.unit, _FIRST_STREAM + number) / q
        kept = sample[uniform < 1]
        yield number, replace(kept, weight=kept.weight * -np.log(uniform[uniform < 1]) / q)


def refitter(recipe: training.Recipe, family: Family, sample: Sample, monotone: Sequence[int]) -> Callable[..., bytes]:
    """Return the function that refits one of `reweighted`, here or on a worker."""
    additive = fit_additive(family, sample, monotone) if recipe.curves else None
    scatter = scatter_ratio(len(sample))

    def refit(task: tuple[int, Sample]) -> bytes:
        number, rows = task
        curves = additive and refit_additive(additive, family, rows, monotone, scatter, seed=number)
        return bytes(training.fit(recipe, family, rows, curves, threaded=False).save_raw())

    return refit
