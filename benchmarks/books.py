"""Simulated books whose true effects are known, with correlated features.

A design gives each feature's values, its true basis (the columns in which its log effect is
linear) and their coefficients. The reference GLMs are given exactly those columns.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import norm

REGIONS, SMALLEST_REGION = 10, 50


def _latent(rng, rows, features, correlation):
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, features))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def _category(z, shares):
    codes = np.searchsorted(np.cumsum(shares) / np.sum(shares), norm.cdf(z)).clip(max=len(shares) - 1)
    return pd.Series(codes).map("L{:02}".format), np.eye(len(shares))[codes][:, 1:]


def property_design(rng, rows):
    """The design that the training defaults were chosen on."""
    z = _latent(rng, rows, 8, 0.3).T
    age = (100 * norm.cdf(z[3])).round()
    units = np.exp(4 + 0.8 * z[4]).round().clip(2)
    deductible = np.array([1, 2.5, 5, 10, 25])[(5 * norm.cdf(z[5])).astype(int)]
    wind, sprinklers = z[6] > 0.3, z[7] > -0.2
    return {
        "state": (*_category(z[0], 1 / np.arange(2, 14)), np.sin(np.arange(1, 12) * 2.0) * 0.3),
        "carrier": (*_category(z[1], [5, 4, 3, 2, 2, 1]), [0.1, -0.08, 0.15, -0.12, 0.05]),
        "construction": (*_category(z[2], [4, 3, 2, 1]), [-0.12, -0.25, -0.4]),
        "age": (age, np.c_[age / 100, (age / 100) ** 2], [0.9, -0.45]),
        "units": (units, np.log(units)[:, None], [-0.15]),
        "deductible": (deductible, deductible[:, None] == [2.5, 5, 10, 25], [-0.05, -0.1, -0.18, -0.3]),
        "wind": (wind, wind[:, None], [0.25]),
        "sprinklers": (sprinklers, sprinklers[:, None], [-0.15]),
    }


def motor_design(rng, rows):
    """The design kept for confirmation: other shapes, more levels and stronger correlation."""
    z = _latent(rng, rows, 7, 0.45).T
    driver = (18 + 65 * norm.cdf(z[2]) ** 1.3).round()
    bonus = (50 + 25 * np.maximum(z[3], 0) ** 1.5).round()
    power = (4 + 9 * norm.cdf(z[4]) ** 2).astype(int)
    vehicle = (-7 * np.log(norm.cdf(z[5]))).round()
    diesel = z[6] > 0
    return {
        "region": (*_category(z[0], 2 + np.cos(np.arange(20))), np.cos(np.arange(1, 20) * 1.3) * 0.2),
        "brand": (*_category(z[1], 1 / np.arange(1, 9)), [0.05, -0.1, 0.2, 0.0, -0.2, 0.12, 0.3]),
        "driver": (driver, np.c_[np.maximum(28 - driver, 0), np.maximum(driver - 65, 0)], [0.06, 0.015]),
        "bonus": (bonus, np.log(bonus / 50)[:, None], [0.9]),
        "power": (power, power[:, None], [0.03]),
        "vehicle": (vehicle, np.c_[vehicle < 2, vehicle > 12], [0.2, -0.25]),
        "diesel": (diesel, diesel[:, None], [0.1]),
    }


def regional_design(rng, rows):
    """Ten regions of unequal size, each of which may have its own effect of one other feature."""
    z = _latent(rng, rows, 5, 0.2).T
    spare = 1 / np.arange(1, REGIONS + 1)
    sizes = SMALLEST_REGION + (rows - SMALLEST_REGION * REGIONS) * spare / spare.sum()
    exactly_normal = norm.ppf((z[0].argsort().argsort() + 0.5) / rows)  # so that the sizes are as stated
    flag, slope, age = z[1] > 0.2, z[3].round(2), (18 + 60 * norm.cdf(z[4])).round()
    return {
        "region": (*_category(exactly_normal, sizes), np.sin(np.arange(1, REGIONS) * 2.0) * 0.25),
        "flag": (flag, flag[:, None], [0.25]),
        "category": (*_category(z[2], [4, 3, 2, 2]), [-0.15, 0.1, 0.3]),
        "slope": (slope, slope[:, None], [0.15]),
        "age": (age, np.c_[age / 100, (age / 100) ** 2], [-2.0, 1.5]),
    }


DESIGNS = {"property": (property_design, 20_000), "motor": (motor_design, 30_000), "regional": (regional_design, 8_000)}


@dataclass
class Book:
    policies: pd.DataFrame
    bases: dict[str, np.ndarray]  # by feature: (policies, columns)
    coefficients: dict[str, np.ndarray]  # the same, as a policy's region may have its own


def simulate(design, kind, seed, rows=None, differing=None, spread=0.0):
    """Each region's effect of the feature `differing` is drawn about the book's, with standard deviation `spread`."""
    make, usual = DESIGNS[design]
    rng, rows = np.random.default_rng(seed), rows or usual
    features = make(rng, rows)
    policies = pd.DataFrame({name: values for name, (values, _, _) in features.items()})
    bases = {name: np.asarray(basis, float) for name, (_, basis, _) in features.items()}
    coefficients = {name: np.tile(beta, (rows, 1)) for name, (_, _, beta) in features.items()}
    if differing:
        region = policies.region.factorize(sort=True)[0]
        coefficients[differing] += rng.normal(0, spread, (REGIONS, bases[differing].shape[1]))[region]
    log_rate = sum((bases[name] * coefficients[name]).sum(axis=1) for name in bases)
    log_rate -= log_rate.mean()
    if kind == "rate_on_line":
        policies["limit"] = 1e6
        policies["premium"] = 4000 * np.exp(log_rate + rng.normal(0, 0.3, rows))
    else:
        policies["exposure"] = rng.uniform(0.2, 1, rows)
        policies["claims"] = rng.poisson(0.2 * policies["exposure"] * np.exp(log_rate))
    if kind == "risk_premium":  # the features take turns to raise the size of claims, to leave it, and to lower it
        of_size = {name: coefficients[name] * (0.6, 0, -0.4)[number % 3] for number, name in enumerate(bases)}
        mean = 1500 * np.exp(sum((bases[name] * of_size[name]).sum(axis=1) for name in bases))
        policies["amounts"] = [rng.gamma(1.5, size / 1.5, n) for size, n in zip(mean, policies["claims"], strict=True)]
        coefficients = {name: coefficients[name] + of_size[name] for name in bases}
    return Book(policies, bases, coefficients)
