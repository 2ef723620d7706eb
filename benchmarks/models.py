"""Seeded tables and XGBoost models of any shape, for the engine benchmark."""

from functools import cache

import numpy as np
import pandas as pd
import xgboost as xgb


def table(rows, features=15, levels=(50, 12, 6, 3), seed=0):
    """Mix categories, counts and continuous values, some missing. Every feature has an effect."""
    rng = np.random.default_rng(seed)
    columns = {}
    for j in range(features):
        if j < len(levels):
            labels = [f"level {at}" for at in range(levels[j])]
            columns[f"x{j}"] = pd.Categorical.from_codes(rng.integers(levels[j], size=rows), labels)
        elif j % 3 == 0:
            columns[f"x{j}"] = rng.poisson(3 + j, rows).astype(np.float32)
        else:
            values = rng.normal(size=rows).astype(np.float32)
            columns[f"x{j}"] = np.where(rng.random(rows) < 0.03 * (j % 2), np.nan, values)
    return pd.DataFrame(columns)


def response(X):
    rng = np.random.default_rng(2)
    effects = [
        rng.normal(size=len(x.cat.categories))[x.cat.codes] if x.dtype == "category" else np.sin(x.fillna(0))
        for _, x in X.items()
    ]
    y = sum(effect / np.sqrt(1 + j) for j, effect in enumerate(effects)) + effects[0] * effects[4] / 2
    return 0.3 * y + rng.normal(0, 0.3, len(X))


@cache
def model(features=15, levels=(50, 12, 6, 3), depth=6, trees=300, rows=100_000):
    X = table(rows, features, levels, seed=1)
    return xgb.train({"max_depth": depth, "eta": 0.05}, xgb.DMatrix(X, response(X), enable_categorical=True), trees)
