"""Line a user's table up with a model: columns by name, categories by label."""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shap_assets.treeshap.garbling import GARBLED, was_cut

if TYPE_CHECKING:
    import pandas as pd

EVIDENCE_ROWS = 1000


def is_frame(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def as_rows(X: Any, name: str = "X") -> Any:
    """Give a table with column names as a pandas DataFrame, and other rows as an array."""
    if is_frame(X):
        return X
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):
        X = X.collect()  # a lazy polars frame
    if hasattr(X, "to_pandas"):  # Arrow and polars
        return X.to_pandas()
    if hasattr(X, "toarray"):
        raise TypeError(
            f"{name} is sparse, and libraries differ on whether an absent entry is zero or missing: "
            "give a dense array, with NaN for missing"
        )
    rows = np.asarray(X)
    if rows.ndim == 0:
        raise TypeError(f"{name} must be a table or an array, not a {type(X).__name__}: give the data that it holds")
    return rows


def take_rows(X: Any, rows: slice | np.ndarray) -> Any:
    return X.iloc[rows] if is_frame(X) else X[rows]


class Unplaced(NamedTuple):
    """Lists of labels in the order of their features, which LightGBM saves without saying whose they are.

    Nor are they simply its categorical features': an ordered column is coded and then split as a number,
    and a column of whole numbers can be categorical with no labels.
    """

    labels: list[list[Any]]
    largest_code: list[float]  # by feature, in training

    def place(self, evidence: Callable[[int, list[Any]], float]) -> dict[int, list[Any]]:
        """Give each list to a feature whose codes it can cover, in order, so that the total evidence is greatest."""
        best: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, ())}  # by the number of lists placed so far
        for feature, largest in enumerate(self.largest_code):
            for count, (total, owners) in list(best.items()):
                if count < len(self.labels) and largest < max(len(self.labels[count]), 1):
                    option = total + evidence(feature, self.labels[count]), (*owners, feature)
                    best[count + 1] = max(option, best.get(count + 1, option))
        if len(self.labels) not in best:
            raise ValueError("the model's lists of category labels do not fit its features")
        return dict(zip(best[len(self.labels)][1], self.labels, strict=True))


@dataclass(frozen=True)
class Inputs:
    """What a model expects to be given."""

    names: list[str]
    named: bool  # False if the names are placeholders, and columns go by position
    dtype: type  # the precision at which the model compares values
    categorical: frozenset[int] = frozenset()
    labels: dict[int, list[Any]] = field(
        default_factory=dict
    )  # where the model stores them by feature, as XGBoost does
    unplaced: Unplaced | None = None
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
        if is_frame(X):
            series = [X.iloc[:, at] for at in self.positions(X.columns)]
            for j, stored in self.labels.items():
                series[j] = series[j].astype("category")
                if was_cut(stored, series[j].cat.categories):
                    raise ValueError(f"for {self.names[j]!r}, the model {GARBLED}")
            labels = self.labels
            if self.unplaced:
                labels = self.unplaced.place(lambda j, own: _evidence(series[j], own, j in self.categorical))
            return [_numbers(own, labels.get(j), j in self.categorical) for j, own in enumerate(series)]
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

    def matrix(self, X: Any) -> np.ndarray:
        """Arrange X as the model's own library takes it."""
        return np.stack([self.cast(column) for column in self.columns(X)], axis=1)


def likeness(found: set[Any], labels: set[Any], categorical: bool) -> float:
    """Evidence, under 2, that a list of labels is a column's: their overlap, and a little for a categorical feature."""
    return len(found & labels) / max(len(found | labels), 1) + 0.01 * categorical


def _evidence(series: pd.Series, labels: list[Any], categorical: bool) -> float:
    """A column of text or of pandas categories must have labels. Others are judged by their first values."""
    needs_labels = series.dtype.kind not in "biuf"
    return 2 * needs_labels + likeness(set(series.iloc[:EVIDENCE_ROWS].dropna().unique()), set(labels), categorical)


def _numbers(series: pd.Series, labels: list[Any] | None, categorical: bool) -> np.ndarray:
    if labels is not None:
        return _codes(series, labels)
    if categorical and series.dtype.name == "category":
        return _codes(series, series.cat.categories)  # the model kept no labels to match
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return series.to_numpy()
    try:
        return series.astype(np.float64).to_numpy()
    except TypeError, ValueError:
        raise ValueError(f"column {series.name!r} must hold numbers, as it did in training") from None


def _codes(series: pd.Series, labels: Sequence[Any]) -> np.ndarray:
    """Code each value by its place in `labels`; one that is not there counts as missing."""
    import pandas as pd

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
