"""Simulated books whose true effects are known, with correlated features.

A design gives each feature's values and its true basis: the columns in which its log effect is
linear. The reference GLM is given exactly those columns.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm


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


DESIGNS = {"property": (property_design, 20_000), "motor": (motor_design, 30_000)}


def simulate(design, kind, seed, rows=None):
    """Return the policies, each feature's basis, and each feature's true log effect."""
    make, usual = DESIGNS[design]
    rng, rows = np.random.default_rng(seed), rows or usual
    features = make(rng, rows)
    book = pd.DataFrame({name: values for name, (values, _, _) in features.items()})
    bases = {name: np.asarray(basis, float) for name, (_, basis, _) in features.items()}
    effects = pd.DataFrame({name: bases[name] @ np.array(beta) for name, (_, _, beta) in features.items()})
    log_rate = effects.sum(axis=1) - effects.sum(axis=1).mean()
    if kind == "rate_on_line":
        book["limit"] = 1e6
        book["premium"] = 4000 * np.exp(log_rate + rng.normal(0, 0.3, rows))
    else:
        book["exposure"] = rng.uniform(0.2, 1, rows)
        book["claims"] = rng.poisson(0.2 * book["exposure"] * np.exp(log_rate))
    return book, bases, effects
