"""Rate the whole book with a tariff, balance it, and say how closely it follows the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets import sql
from shap_assets.model.metrics import Scored, ratio
from shap_assets.tariff.fitting import Factor

_TEXT, _NUMBER = pa.string(), pa.float64()
_SCHEMA = pa.schema(
    [
        *[("factor", _TEXT), ("level", _TEXT), ("level_order", pa.int32())],
        *[("feature_a", _TEXT), ("level_a", _TEXT), ("band_low", _NUMBER), ("band_high", _NUMBER)],
        *[("feature_b", _TEXT), ("level_b", _TEXT), ("band_low_b", _NUMBER), ("band_high_b", _NUMBER)],
        *[("relativity", _NUMBER), ("n_policies", pa.int64()), ("weight", _NUMBER)],
        *[("actual", _NUMBER), ("fitted", _NUMBER)],
    ]
)


def rate_book(
    factors: list[Factor], column: Callable[[str], Any], model: Scored, holdout: np.ndarray
) -> tuple[pa.Table, dict[str, Any]]:
    """Return the tables `tariff` and `tariff_summary`."""
    axes = {axis.feature: axis for factor in factors for axis in factor.axes}
    index = {name: axis.index(column(name)) for name, axis in axes.items()}
    log_rate = sum(factor.log_values[factor.cells(index)] for factor in factors)
    base_rate = model.mean(np.exp(model.log_predicted)) / model.mean(np.exp(log_rate))
    log_rate += np.log(base_rate)

    rows = []
    amounts = None, model.weight, model.weight * model.actual, model.weight * np.exp(log_rate)
    for factor in factors:
        cells = factor.cells(index).astype(np.intp)
        count, weight, actual, fitted = (np.bincount(cells, y, len(factor.log_values)) for y in amounts)
        for order, (at, row) in enumerate(factor.rows(count), 1):
            row |= {"level_order": order, "relativity": np.exp(factor.log_values[at])}
            row |= {"n_policies": count[at], "weight": weight[at]}
            rows.append(row | {"actual": ratio(actual[at], weight[at]), "fitted": ratio(fitted[at], weight[at])})

    error = np.abs(np.exp(log_rate - model.log_predicted) - 1) * 100
    retained = None
    if holdout.any():
        retained = ratio(replace(model, log_predicted=log_rate)[holdout].gain, model[holdout].gain)
    return pa.Table.from_pylist(rows, _SCHEMA), {
        "base_rate": base_rate,
        "gain_retained": retained,
        "n_one_way": len(axes),
        "n_two_way": len(factors) - len(axes),
        "n_cells": len(rows),
        "mean_abs_error_pct": model.mean(error),
        "p95_abs_error_pct": float(np.quantile(error, 0.95)),
    }


def policy_levels_sql(factors: list[Factor]) -> str:
    """Select each policy's cell of each table, from `__book`."""
    return " UNION ALL ".join(
        f"SELECT policy_id, {sql.literal(factor.name)} AS factor, "
        + " || ' × ' || ".join(axis.label_sql(f"({axis.key_sql})") for axis in factor.axes)
        + " AS level FROM __book"
        for factor in factors
    )
