"""Features, and how a table of policies becomes a model's matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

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
        if self.categories is None:
            return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        found, places = distinct_labels(column)
        return np.array([*(self._codes.get(label.casefold(), np.nan) for label in found), np.nan])[places]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {label.casefold(): code for code, label in enumerate(self.categories or [])}


def distinct_labels(column: pa.ChunkedArray | pa.Array) -> tuple[list[str], np.ndarray]:
    """Return a column's different labels, and each row's place among them. A missing one comes after the last."""
    encoded = pc.dictionary_encode(column if pa.types.is_dictionary(column.type) else column.cast(pa.string()))
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    found = encoded.dictionary.to_pylist()
    return found, encoded.indices.cast(pa.int32()).fill_null(len(found)).to_numpy()


def matrix(
    features: Sequence[Feature], table: pa.Table, dtype: type = np.float32, order: Literal["C", "F"] = "C"
) -> np.ndarray:
    """Code a table as (rows, features): row by row in memory for XGBoost, or with order "F" for the engine."""
    X: np.ndarray = np.empty((len(table), len(features)), dtype, order)
    for column, feature in zip(X.T, features, strict=True):
        column[:] = feature.numbers(table[feature.name])
    return X
