"""The model's first stage: one curve a feature, fitted jointly by backfitting.

Boosting alone leaves effects shrunken, jagged and mixed between correlated features, which is
what spoils relativities. These curves converge as a GLM's do, and then become trees.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from shap_assets.model.priors import Prior, choose_prior
from shap_assets.model.sample import Sample
from shap_assets.model.targets import Family

MAX_SINGLE_VALUES = 128
QUANTILES = np.union1d(np.linspace(0, 1, 49)[1:-1], ndtr([-3, -2.7, -2.4, 2.4, 2.7, 3]))
MAX_SWEEPS, PRIOR_SWEEPS, TOLERANCE = 80, (0, 2, 6), 1e-4


@dataclass
class Curve:
    """One feature's log effect by bin. A bin is a category, or edge ≤ x < next edge; the last is missing."""

    edges: np.ndarray | None
    effect: np.ndarray
    prior: Prior | None = None

    def bins(self, x: np.ndarray) -> np.ndarray:
        missing = len(self.effect) - 1
        found = np.fmin(x, missing) if self.edges is None else np.searchsorted(self.edges, x, "right")
        return np.where(np.isnan(x), missing, found).astype(np.uint16)


@dataclass
class Additive:
    constant: float
    curves: list[Curve]
    dispersion: float = 1.0

    def predict(self, X: np.ndarray) -> np.ndarray:
        effects = (curve.effect[curve.bins(x)] for curve, x in zip(self.curves, X.T, strict=True))
        return sum(effects, np.full(len(X), self.constant))


def _flat_curve(x: np.ndarray, categorical: bool) -> Curve:
    known = np.sort(x[~np.isnan(x)])
    if categorical:
        return Curve(None, np.zeros(int(known.max(initial=0)) + 2))
    edges = np.unique(known)
    if len(edges) > MAX_SINGLE_VALUES:
        edges = np.unique(known[(np.append(0, QUANTILES) * len(known)).astype(int)])
    return Curve(edges[1:], np.zeros(max(len(edges), 1) + 1))


def fit_additive(family: Family, sample: Sample, monotone: Sequence[int]) -> Additive:
    """Choose each feature's bins and prior, and fit its curve."""
    curves = [_flat_curve(x, categorical) for x, categorical in zip(sample.X.T, sample.categorical, strict=True)]
    model = Additive(family.constant(sample.actual, sample.weight), curves)
    _backfit(model, family, sample, monotone, [np.zeros_like(curve.effect) for curve in curves], PRIOR_SWEEPS)
    return model


def refit_additive(
    fitted: Additive, family: Family, sample: Sample, monotone: Sequence[int], scatter: float, seed: int
) -> Additive:
    """Fit again with each prior centred on a draw from itself, so that refits also show what shrinking hides."""
    rng = np.random.default_rng(seed)
    model = replace(fitted, curves=[replace(curve) for curve in fitted.curves])
    centres = [scatter * curve.prior.draw(len(curve.effect), rng) for curve in model.curves if curve.prior]
    _backfit(model, family, sample, monotone, centres, ())
    return model


def _backfit(
    model: Additive,
    family: Family,
    sample: Sample,
    monotone: Sequence[int],
    centres: list[np.ndarray],
    prior_sweeps: Sequence[int],
) -> None:
    """Take one Fisher scoring step for each curve in turn, until none moves."""
    binned = [curve.bins(x) for curve, x in zip(model.curves, sample.X.T, strict=True)]
    label, eta = family.label(sample.actual), model.predict(sample.X)
    for sweep in range(MAX_SWEEPS):
        largest = 0.0
        for curve, stored, x, centre, direction in zip(
            model.curves, binned, sample.X.T, centres, monotone, strict=True
        ):
            bins, n = stored.astype(np.intp), len(curve.effect)
            score, information = family.score(label, eta, sample.weight)
            if sweep in prior_sweeps:
                model.dispersion = max(float(score @ score / information.sum()), 1e-8)
            precision = np.bincount(bins, information, n) / model.dispersion
            evidence = precision * (curve.effect - centre) + np.bincount(bins, score, n) / model.dispersion
            if sweep in prior_sweeps:
                values = (
                    None if curve.edges is None else (np.bincount(bins, x, n) / np.bincount(bins, None, n).clip(1))[:-1]
                )
                curve.prior = choose_prior(precision, evidence, values)
            assert curve.prior is not None
            effect = centre + curve.prior.posterior(precision, evidence)
            if direction:
                effect[:-1] = isotonic_regression(
                    effect[:-1], weights=precision[:-1] + 1e-9, increasing=direction > 0
                ).x
            step = effect - curve.effect
            if family.power is not None:  # far from the answer, a full step overshoots
                step /= max(1, np.abs(step).max())
            eta += step[bins]
            level = np.average(curve.effect + step, weights=precision)
            curve.effect, model.constant = curve.effect + step - level, model.constant + level
            largest = max(largest, np.sqrt(np.average(step**2, weights=precision)))
        if largest < TOLERANCE and sweep >= max(prior_sweeps, default=0):
            return
