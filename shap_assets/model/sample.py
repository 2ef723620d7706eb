"""Policies as a model sees them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xgboost as xgb

from shap_assets.model.targets import Family


@dataclass(frozen=True)
class Sample:
    X: np.ndarray  # float32 (rows, features); a category is its code, and missing is NaN
    categorical: tuple[bool, ...]
    actual: np.ndarray
    weight: np.ndarray
    unit: np.ndarray  # uint64 hash of `split_by`

    def __len__(self) -> int:
        return len(self.actual)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, X=self.X[rows], actual=self.actual[rows], weight=self.weight[rows], unit=self.unit[rows])

    def matrix(self, family: Family, like: xgb.DMatrix | None = None, max_bin: int = 256) -> xgb.DMatrix:
        return xgb.QuantileDMatrix(
            self.X,
            family.label(self.actual),
            weight=self.weight,
            feature_types=["c" if categorical else "q" for categorical in self.categorical],
            enable_categorical=True,
            max_bin=max_bin,
            ref=like,
        )


def draw(unit: np.ndarray, stream: int) -> np.ndarray:
    """Give each unit a uniform number in (0, 1) that depends on it and `stream` alone (SplitMix64)."""
    z = unit + np.uint64((stream + 1) * 0x9E3779B97F4A7C15 % 2**64)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2**52
