"""The model's first stage: one curve a feature, all fitted jointly.

Boosting alone leaves effects shrunken, jagged and mixed between correlated features, which is
what spoils relativities. These curves converge as a GLM's do.
"""

from collections.abc import Container, Sequence

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from shap_assets.model.priors import PLAIN, Leaning, curve_root
from shap_assets.model.sample import Sample
from shap_assets.model.solving import Fit
from shap_assets.model.tables import Bins, Table, predict
from shap_assets.model.targets import Family

MAX_SINGLE_VALUES = 128
QUANTILES = np.union1d(np.linspace(0, 1, 49)[1:-1], ndtr([-3, -2.7, -2.4, 2.4, 2.7, 3]))
CONSTANT_SIZE = 100.0  # wide enough to leave the constant free
PRIOR_CHOICES, STEPS_BETWEEN = 3, 2  # each choice is followed by steps of Fisher scoring


def bin_means(bins: Bins, cell: np.ndarray, x: np.ndarray) -> np.ndarray | None:
    """The mean of a number in each bin but the last. None for categories."""
    if bins.edges is None:
        return None
    return (np.bincount(cell, x, bins.count) / np.bincount(cell, minlength=bins.count).clip(1))[:-1]


def fit_curves(family: Family, sample: Sample, leaning: Leaning = PLAIN) -> Fit:
    """Fit a constant and a curve for each feature, choosing the priors and the effects in turn. It nearly converges."""
    level = family.constant(sample.actual, sample.weight)
    tables = [Table((), sparse.csr_array([[CONSTANT_SIZE]]), np.array([level / CONSTANT_SIZE]))]
    for feature, (x, categories) in enumerate(zip(sample.X.T, sample.categories, strict=True)):
        if categories is None:
            bins = Bins.of_numbers(feature, x, QUANTILES, MAX_SINGLE_VALUES)
        else:
            bins = Bins.of_categories(feature, x, categories, most=max(categories, 1))
        tables.append(Table.fixed((bins,), np.zeros(bins.count)))
    fit = Fit(family, sample, tables)
    for _ in range(PRIOR_CHOICES):
        fit.estimate_dispersion()
        choose_priors(fit, range(len(sample.categories)), leaning)
        fit.converge(STEPS_BETWEEN)
    fit.estimate_dispersion()
    return fit


def choose_priors(fit: Fit, features: Container[int], leaning: Leaning) -> None:
    """Choose each of these curves' priors from what the other curves leave: its own effect plus the residual.

    Where a unit's rows are alike they are worth fewer, by the design effect d. The prior is
    chosen on precision over d. The joint fit has one dispersion for all tables, so it gets the
    same credibility from a root that is narrower by √d.
    """
    information, score = (fit.design.by_table(fit.design.to_cells(x)) for x in (fit.information, fit.score))
    for number, table in enumerate(fit.tables):
        if len(table.axes) == 1 and table.axes[0].feature in features:
            (bins,), cell, effect = table.axes, fit.design.cells(number), table.effect
            table.design_effect = fit.sample.design_effect(cell, fit.score)
            dispersion = fit.dispersion * table.design_effect
            precision = information[number] / dispersion
            evidence = precision * effect + score[number] / dispersion
            root = curve_root(precision, evidence, bin_means(bins, cell, fit.sample.X[:, bins.feature]), leaning)
            table.root = root / np.sqrt(table.design_effect)
            weight = information[number] / fit.dispersion  # start the new coefficients near the old effect
            table.coefficients = table.root.T @ (weight * effect) / (1 + table.root.T.power(2) @ weight)


def hold_monotone(fit: Fit, monotone: Sequence[int]) -> tuple[list[Table], Fit]:
    """Replace each constrained curve by the nearest that obeys, and fit the others again around them.

    Returns those fixed curves, and the fit of the rest.
    """
    if not any(monotone):
        return [], fit
    from scipy.optimize import isotonic_regression  # slow to import

    fixed, free = [], []
    for table, information in zip(fit.tables, fit.design.by_table(fit.design.to_cells(fit.information)), strict=True):
        direction = monotone[table.axes[0].feature] if table.axes else 0
        if direction:
            effect = table.effect
            effect[:-1] = isotonic_regression(effect[:-1], weights=information[:-1] + 1e-9, increasing=direction > 0).x
            fixed.append(Table.fixed(table.axes, effect))
        else:
            free.append(table)
    rest = Fit(fit.family, fit.sample, free, predict(fixed, fit.sample.X), fit.dispersion)
    rest.converge()
    return fixed, rest
