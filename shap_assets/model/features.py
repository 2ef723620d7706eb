"""Features, and how a table of policies becomes a model's matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets.settings.features import FeatureKind


@dataclass(frozen=True)
class Feature:
    name: str
    kind: FeatureKind
    position: int
    categories: list[str] | None = None  # in the model's order

    @property
    def shap(self) -> str:
        """The internal column that holds its SHAP values."""
        return f"__shap_{self.position}"

    def numbers(self, column: pa.ChunkedArray) -> np.ndarray:
        """Code a column. NaN stands for a missing value, and for a category that the model has not seen."""
        if self.categories is not None:
            found = pc.unique(column).drop_null()
            place = {label.casefold(): code for code, label in enumerate(self.categories)}
            codes = pa.array([place.get(label.casefold()) for label in found.to_pylist()], pa.float64())
            column = codes.take(pc.index_in(column, found))
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)


def matrix(features: Sequence[Feature], table: pa.Table, dtype: type = np.float32) -> np.ndarray:
    X: np.ndarray = np.empty((len(table), len(features)), dtype)
    for start in range(0, len(table), 2**15):  # a block at a time stays in cache
        block = table.slice(start, 2**15)
        X[start : start + 2**15] = np.array([feature.numbers(block[feature.name]) for feature in features]).T
    return X
