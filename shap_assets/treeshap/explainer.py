"""The engine's public face: any supported model, any table of rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shap_assets.treeshap.engine import Engine
from shap_assets.treeshap.readers import read_model

if TYPE_CHECKING:
    import shap

MAX_LABELLED_ROWS = 50_000  # labels for shap's plots cost a Python object a value


class Explainer:
    """Exact SHAP values of a model's raw output. Arrays have the outputs on their last axis.

    With `always_tables`, shap is used only where tables are impossible: a process that has
    not imported it saves seconds that way.
    """

    def __init__(self, model: Any, always_tables: bool = False) -> None:
        self.model, self.always_tables = read_model(model), always_tables
        self.inputs = self.model.inputs
        self.engines = [Engine(forest, self.inputs) for forest in self.model.forests]

    def values(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return φ as (rows, features, outputs), and the expected values."""
        if not self._tabulates(len(X)):
            return self.model.walked(X)
        columns = self.inputs.columns(X)
        out = np.empty((len(self.engines), len(columns), len(X)), np.float32)
        for output, engine in enumerate(self.engines):
            for rows, values, _ in engine.values(columns):
                out[output, :, rows] = values
        return out.T, self._expected_values()

    def interactions(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return Φ as (rows, features, features, outputs), and the expected values."""
        if not self._tabulates(len(X), pairs=True):
            return self._interactions_through_shap(X)
        columns = self.inputs.columns(X)
        n = len(columns)
        out = np.zeros((len(self.engines), n, n, len(X)), np.float32)
        for square, engine in zip(out, self.engines, strict=True):
            for rows, values, _ in engine.values(columns, pairs=True):
                for at, (f, g) in enumerate(engine.pairs, n):
                    square[f, g, rows] = square[g, f, rows] = values[at]
                for f in range(n):
                    square[f, f, rows] = values[f] - square[f, :, rows].sum(axis=0)
        return out.T, self._expected_values()

    def pair_values(self, X: Any) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For the first output, yield ranges of rows, pairs (f, g) and their Φ_fg, in bounded memory."""
        n = len(self.inputs.names)
        if self._tabulates(len(X), pairs=True):
            for rows, values, _ in self.engines[0].values(self.inputs.columns(X), pairs=True):
                yield rows, self.engines[0].pairs, values[n:].T
            return
        pairs, step = np.argwhere(np.tri(n, k=-1)), max(1, 2**24 // n**2)
        for start in range(0, len(X), step):
            square, _ = self._interactions_through_shap(X[start : start + step])
            yield slice(start, start + len(square)), pairs, square[:, pairs[:, 0], pairs[:, 1], 0]

    def _tabulates(self, n_rows: int, pairs: bool = False) -> bool:
        # shap's own walker, which it uses for LightGBM's interactions, misroutes some rows.
        always = self.always_tables or n_rows == 0 or (pairs and self.inputs.dtype is np.float64)
        return bool(self.engines) and all(
            engine.can_tabulate if always else engine.tables_pay(n_rows) for engine in self.engines
        )

    def _expected_values(self) -> np.ndarray:
        return np.array([engine.expected_value for engine in self.engines])

    def _interactions_through_shap(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        square, _ = self.model.walked(X, interactions=True)
        values, expected = self.model.walked(X)
        if not np.allclose(square.sum(axis=2), values, rtol=1e-4, atol=1e-4):
            raise ValueError(
                "the model's trees are too deep for tables, and shap's interaction values for it "
                "do not add up to its SHAP values: limit max_depth to 15"
            )
        return square, expected


def explain(model: Any, X: Any) -> "shap.Explanation":
    """Split each row's raw prediction into one exact SHAP value a feature.

    `model` is an XGBoost, LightGBM or CatBoost model. `X` is a DataFrame, matched to the model
    by column name and category label, or an array in the model's order. The values have shape
    (rows, features), with a further axis if the model has several outputs.
    """
    explainer = Explainer(model)
    return _explanation(explainer, X, *explainer.values(X))


def explain_interactions(model: Any, X: Any) -> "shap.Explanation":
    """Split each SHAP value into a main effect and halves of pairwise interactions.

    The values have shape (rows, features, features), with main effects on the diagonal.
    """
    explainer = Explainer(model)
    return _explanation(explainer, X, *explainer.interactions(X))


def _explanation(explainer: Explainer, X: Any, values: np.ndarray, expected: np.ndarray) -> "shap.Explanation":
    import shap
    from slicer import Obj

    base = np.tile(expected, (len(X), 1))
    if len(expected) == 1:
        values, base = values[..., 0], base[:, 0]
    if not isinstance(X, pd.DataFrame):
        return shap.Explanation(values, base, np.asarray(X), feature_names=explainer.inputs.names)
    frame = X.iloc[:, explainer.inputs.positions(X.columns)]
    if not explainer.engines:
        return shap.Explanation(values, base, frame.to_numpy(), feature_names=list(map(str, frame.columns)))
    labels = None
    if explainer.inputs.categorical and len(X) <= MAX_LABELLED_ROWS:
        labels = Obj(frame[:1].to_numpy())  # shap visits every cell to find the axes, so show it one row
        labels.o = frame.to_numpy()
    data = np.array(explainer.inputs.columns(X)).T
    return shap.Explanation(values, base, data, labels, feature_names=list(map(str, frame.columns)))
