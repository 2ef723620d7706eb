"""Line a user's table up with a model: columns by name, categories by label."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Inputs:
    """What a model expects to be given."""

    names: list[str]
    named: bool  # False if the names are placeholders, and columns go by position
    dtype: type  # the precision at which the model compares values
    categorical: frozenset[int] = frozenset()
    labels: dict[int, Sequence[Any]] = field(default_factory=dict)  # where the model stores them
    missing: float = np.nan  # a further value that stands for missing
    spaces_as_underscores: bool = False

    def positions(self, columns: Sequence[Any]) -> list[int]:
        """Find each of the model's features among `columns`."""
        if not self.named:
            if len(columns) != len(self.names):
                raise ValueError(f"X has {len(columns)} columns, but the model takes {len(self.names)}")
            return list(range(len(columns)))
        found = [str(c).replace(" ", "_") if self.spaces_as_underscores else str(c) for c in columns]
        if absent := [name for name in self.names if name not in found]:
            raise ValueError(f"X lacks the model's features {absent}")
        if repeated := [name for name in self.names if found.count(name) > 1]:
            raise ValueError(f"X has more than one column for {repeated}")
        return [found.index(name) for name in self.names]

    def columns(self, X: Any) -> list[np.ndarray]:
        """Return one numeric array a feature. In a bare array, categories are already codes."""
        if isinstance(X, pd.DataFrame):
            return [self._numbers(j, X.iloc[:, at]) for j, at in enumerate(self.positions(X.columns))]
        X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] != len(self.names):
            raise ValueError(f"X must have shape (rows, {len(self.names)}), not {X.shape}")
        return list(X.T)

    def cast(self, column: np.ndarray) -> np.ndarray:
        """Round values as the model does, with NaN for every missing one."""
        values: np.ndarray = np.asarray(column, self.dtype)
        if np.isnan(self.missing):
            return values
        return np.where(values == self.dtype(self.missing), np.nan, values)

    def matrix(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Stack `columns` into what the model's own library takes."""
        return np.stack([self.cast(column) for column in columns], axis=1)

    def _numbers(self, j: int, series: pd.Series) -> np.ndarray:
        if j in self.labels:
            return _codes(series, self.labels[j])
        if isinstance(series.dtype, pd.CategoricalDtype) and j in self.categorical:
            return _codes(series, series.cat.categories)  # the model kept no labels to match
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            return series.to_numpy()
        try:
            return series.astype(np.float64).to_numpy()
        except (TypeError, ValueError):
            raise ValueError(f"column {series.name!r} must hold numbers, as it did in training") from None


def _codes(series: pd.Series, labels: Sequence[Any]) -> np.ndarray:
    """Code each value by its place in `labels`; one that is not there counts as missing."""
    values = series.astype("category").array
    place = pd.Index(labels).get_indexer(values.categories)
    if (place < 0).any():
        used = np.bincount(values.codes + np.int32(1), minlength=len(place) + 1)[1:] > 0
        if unseen := values.categories[used & (place < 0)].tolist():
            warnings.warn(
                f"{series.name!r} has categories that the model has not seen, which count as missing: {unseen[:5]}",
                stacklevel=2,
            )
    return np.append(np.where(place < 0, np.nan, place), np.nan).astype(np.float32)[values.codes]
