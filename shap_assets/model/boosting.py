"""Grow XGBoost trees on top of an offset."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost as xgb

from shap_assets.model.priors import MANY_CATEGORIES
from shap_assets.model.sample import Sample
from shap_assets.model.targets import Family

THREADED_ROWS = 50_000  # below this, threads cost more than they save


def crowded_features(sample: Sample) -> list[int]:
    """Those with too many categories for a tree, which would sort them by their noise."""
    return [feature for feature, count in enumerate(sample.categories) if (count or 0) > MANY_CATEGORIES]


def tree_matrix(family: Family, sample: Sample, params: dict[str, Any], like: xgb.DMatrix | None = None) -> xgb.DMatrix:
    X, crowded = sample.X, crowded_features(sample)
    if crowded:
        X = X.copy()
        X[:, crowded] = np.nan
    return xgb.QuantileDMatrix(
        X,
        family.label(sample.actual),
        weight=sample.weight,
        feature_types=sample.feature_types,
        enable_categorical=True,
        max_bin=params.get("max_bin", 256),
        ref=like,
        nthread=_threads(len(sample)),
    )


def _threads(rows: int) -> int:
    return 0 if rows > THREADED_ROWS else 1


def common_params(family: Family, level: float, monotone: Sequence[int]) -> dict[str, Any]:
    """The parameters of trees that start from the log prediction `level`."""
    params = {**family.params, "base_score": family.base_score(level)}
    if any(monotone):
        params["monotone_constraints"] = f"({','.join(map(str, monotone))})"
    return params


def set_offset(data: xgb.DMatrix, family: Family, sample: Sample, offset: np.ndarray) -> None:
    """Fold a log offset into the labels and weights, which leaves every gradient as it would be.

    Given a base margin instead, XGBoost 3.5 predicts with all the earlier trees in every round.
    """
    data.set_info(label=family.label(sample.actual / np.exp(offset)), weight=sample.weight * family.curvature(offset))


def new_booster(params: dict[str, Any], data: Sequence[xgb.DMatrix]) -> xgb.Booster:
    return xgb.Booster({"nthread": _threads(data[0].num_row()), **params}, data)


def grow(
    family: Family, sample: Sample, params: dict[str, Any], rounds: int, offset: np.ndarray | None = None
) -> tuple[xgb.Booster, xgb.DMatrix]:
    """Return the booster, and the matrix whose predictions it remembers."""
    data = tree_matrix(family, sample, params)
    if offset is not None:
        set_offset(data, family, sample, offset)
    booster = new_booster(params, [data])
    for number in range(rounds):
        booster.update(data, number)
    return booster, data
