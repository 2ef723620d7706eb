"""How far the whole book's curves could have fallen otherwise: the first part of every interval.

Whatever recipe the model used, curves and pair tables are fitted to its training rows. A refit then gives those
rows fresh noise, and centres each prior on a draw from itself, which shows what shrinking hides.
To first order (see solving.py) its coefficients move by

    H⁻¹ (Rᵀ Zᵀ noise + a draw from the prior)

which has the posterior's variance, H⁻¹. So all the refits together are one linear solve.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from shap_assets.chance import draw
from shap_assets.model import sources
from shap_assets.model.curves import bin_means
from shap_assets.model.pairs import fit_tables
from shap_assets.model.pricing import PricingModel
from shap_assets.model.priors import SUPPLE
from shap_assets.model.sample import Sample
from shap_assets.model.solving import LEAST_DISPERSION, Design, Fit, joint_root, solve
from shap_assets.model.tables import Bins, predict
from shap_assets.model.targets import FAMILIES, Family

REFIT_ROWS, BIN_ROWS = 50_000, 200  # a larger book is thinned, but not its rarer bins
LEAST_HOLDOUT = 100  # rows from which the model's true noise can be judged
_THINNING_STREAM, _NOISE_SEED = 2, 0


@dataclass(frozen=True)
class Curve:
    """One feature's log effects, by bin."""

    bins: Bins
    effect: np.ndarray
    correction: np.ndarray  # what the model lacks of the effect: little, unless its trees are too few
    moves: np.ndarray  # (bins, refits): how far each refit moves the effect
    position: np.ndarray  # of a number's bin, in standard deviations; else 0


@dataclass(frozen=True)
class Noise:
    """The scatter of the rows' scores."""

    dispersion: float  # their variance over their information
    optimism: float  # true squared scores over those of the training rows, which the model has partly learnt
    correlation: float  # between two rows of one unit


@dataclass(frozen=True)
class Part:
    curves: dict[str, Curve]  # by feature
    log_predicted: np.ndarray  # every policy's, with the corrections
    noise: Noise


@dataclass(frozen=True)
class Refits:
    count: int
    parts: dict[str, Part]  # by kind: frequency and severity for a risk premium, else one


def refit(rows: pa.Table, predictions: pa.Table, model: PricingModel, kind: str, count: int) -> Refits:
    """How far the model could have fallen otherwise, from which the relativities get their intervals."""
    if not count:
        return Refits(0, {})
    features, held = sources.by_name(model.features), rows["__holdout"].to_numpy()
    predicted = {part: own.predict(rows) for part, own in sources.parts(model).items()}
    predicted = predicted or {kind: predictions["__log_predicted"].to_numpy()}
    parts = {}
    for part, book in sources.part_samples(rows, kind, features).items():
        curves, corrected, noise = _refit_part(FAMILIES[part], book, predicted[part], held, count)
        parts[part] = Part({f.name: curve for f, curve in zip(features, curves, strict=True)}, corrected, noise)
    return Refits(count, parts)


def _refit_part(
    family: Family, book: Sample, log_predicted: np.ndarray, held: np.ndarray, count: int
) -> tuple[list[Curve], np.ndarray, Noise]:
    training, holdout = ~held & (book.weight > 0), held & (book.weight > 0)
    sample = book[training]
    fit = fit_tables(family, sample, [0] * len(sample.categories), SUPPLE)
    tables = [table for table in fit.tables if len(table.axes) < 2]  # the constant and the curves, which come first
    blank = [replace(table, coefficients=np.zeros_like(table.coefficients)) for table in tables]
    corrected = Fit(family, sample, blank, log_predicted[training], fit.dispersion)
    corrected.converge()
    log_predicted = log_predicted + predict(corrected.tables, book.X)
    noise = _noise(fit, corrected, book[holdout], log_predicted[holdout])
    moves = _moves(fit, corrected, noise, count)
    curves = [
        Curve(table.axes[0], table.effect, corrected.tables[number].effect, moves[number], _positions(fit, number))
        for number, table in enumerate(tables)
        if table.axes
    ]
    return curves, log_predicted, noise


def _noise(plain: Fit, model: Fit, holdout: Sample, holdout_predicted: np.ndarray) -> Noise:
    """Judge the noise from the model's residuals, scaled up by as much as its trees have overfitted.

    Tables can hardly overfit, so their dispersion is a ceiling. The holdout says what share of
    it the model truly leaves.
    """
    family, score, information = model.family, model.score, model.information
    seen = max(score @ score / information.sum(), LEAST_DISPERSION)
    share = 1.0
    if len(holdout) >= LEAST_HOLDOUT:
        ours, theirs = (
            holdout.weight @ family.deviance(holdout.actual, eta)
            for eta in (holdout_predicted, predict(plain.tables, holdout.X))
        )
        share = min(1.0, ours / theirs) if theirs > 0 else 1.0
    dispersion = max(seen, share * plain.dispersion)

    correlation, unit = 0.0, model.sample.unit_number
    if unit is not None:  # the products of two scores in one unit, against what they would be if the rows were copies
        found, most = ((np.bincount(unit, x) ** 2).sum() - x @ x for x in (score, np.sqrt(seen * information)))
        plain_found, plain_most = (
            (np.bincount(unit, x) ** 2).sum() - x @ x
            for x in (plain.score, np.sqrt(plain.dispersion * plain.information))
        )
        correlation = float(np.clip(max(found / most, plain_found / plain_most), 0, 1))
    return Noise(float(dispersion), float(dispersion / seen), correlation)


def _moves(plain: Fit, model: Fit, noise: Noise, count: int) -> list[np.ndarray]:
    """For each table, the moves of its effects, as (bins, refits)."""
    tables, chance = model.tables, _keeping_chances(model)
    kept = draw(plain.sample.unit, _THINNING_STREAM) < chance
    sample, chance, rng = plain.sample[kept], chance[kept], np.random.default_rng(_NOISE_SEED)
    design, root = Design(tables, sample.X), joint_root(tables)
    # A kept row stands for 1 / chance rows, so it has that many times their information, and their variance.
    information = plain.information[kept] / chance
    if plain.family.power is None:  # its own residual shows how noisy a row is, and how like its unit's others
        shared, own = model.score[kept] * np.sqrt(noise.optimism / chance), np.zeros(len(sample))
    else:  # a few claims or none show little, so take the variance that is expected
        shared, own = (np.sqrt(noise.dispersion * information * x) for x in (noise.correlation, 1 - noise.correlation))
    unit = np.arange(len(sample)) if sample.unit_number is None else sample.unit_number
    scores = np.empty((design.starts[-1], count))
    for number in range(count):
        by_unit, by_row = rng.standard_normal((2, len(sample)))
        scores[:, number] = design.to_cells(shared * by_unit[unit] + own * by_row)
    widths = np.concatenate([np.full(len(table.coefficients), table.design_effect**0.5) for table in tables])
    centres = widths[:, None] * rng.standard_normal((len(widths), count))
    right = root.T @ scores / plain.dispersion + centres
    # Start from the centres. The data hardly pulls where twins trade their effect, so the solver would never go there.
    return design.by_table(root @ solve(design, root, information / plain.dispersion, right, start=centres))


def _keeping_chances(fit: Fit) -> np.ndarray:
    """Each row's chance of being in the refits: higher if it is in a rare bin."""
    chance = np.full(len(fit.sample), REFIT_ROWS / len(fit.sample))
    if len(fit.sample) > REFIT_ROWS:
        for number in range(len(fit.tables)):
            cell = fit.design.cells(number)
            chance = np.maximum(chance, BIN_ROWS / np.bincount(cell)[cell])
    return chance.clip(max=1)


def _positions(fit: Fit, number: int) -> np.ndarray:
    """Standardise a number's bins by value; or, if it is skewed, by the normal score of their rank."""
    (bins,), cell = fit.tables[number].axes, fit.design.cells(number)
    values = bin_means(bins, cell, fit.sample.X[:, bins.feature])
    if values is None or len(values) <= 2:
        return np.zeros(bins.count)
    rows = np.bincount(cell, minlength=bins.count)[:-1]
    share = rows / rows.sum()
    position = (values - share @ values) / np.sqrt(share @ (values - share @ values) ** 2)
    if abs(share @ position**3) > 1:
        position = ndtri(np.cumsum(share) - share / 2)
    return np.append(position, 0)
