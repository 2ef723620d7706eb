"""Any supported model, any table of rows: choose the way to each answer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shap_assets.treeshap.codes import MAX_CODES
from shap_assets.treeshap.engine import Engine, Part
from shap_assets.treeshap.groups import MAX_DEPTH
from shap_assets.treeshap.inputs import is_frame, take_rows
from shap_assets.treeshap.readers import TreeModel, catboost, read_model

LIBRARY_VALUES = 2**24  # interaction values asked of a library at a time


class Explainer:
    """Exact SHAP values of a model's raw output. X is a DataFrame or an array.

    With `always_tables`, the model's library is used only where tables are impossible: a process
    that has not imported it saves seconds that way.
    """

    def __init__(self, model: Any, always_tables: bool = False) -> None:
        self.model = model if isinstance(model, TreeModel) else read_model(model)
        self.inputs, self.always_tables = self.model.inputs, always_tables
        self.engines = [Engine(forest, self.inputs) for forest in self.model.forests]
        self.n_features = len(self.inputs.names)

    # These have the outputs on their last axis, and come with the expected values.

    def values(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return φ as (rows, features, outputs)."""
        if not self._tabulates(len(X)):
            return self.model.library_shap(X)
        columns = self.inputs.columns(X)
        return self._gathered([engine.values(columns) for engine in self.engines], self.n_features, len(X))

    def against(self, X: Any, background: Any, weight: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return φ against every row of `background`, as (rows, features, outputs)."""
        weight = _weights(weight, len(background), "background_weight")
        _require_weight(weight, "the background")
        if isinstance(self.model, catboost.Reader):
            ours, theirs = np.split(self._coded(X, background), [len(X)], axis=1)
            differs = (ours != theirs[:, :1]) | (np.ptp(theirs, axis=1, keepdims=True) > 0)
            values, expected = self.model.symmetric.against(X, background, weight, differs)
            return values.T[..., None].astype(np.float32), np.array([expected])
        self._require_tables()
        columns, others = self.inputs.columns(X), self.inputs.columns(background)
        parts = [engine.against(columns, others, weight) for engine in self.engines]
        return self._gathered(parts, self.n_features, len(X))

    def interactions(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return Φ as (rows, features, features, outputs)."""
        if not self._tabulates(len(X), pairs=True):
            return self._library_interactions(X)
        columns, n = self.inputs.columns(X), self.n_features
        out = np.zeros((len(self.engines), n, n, len(X)), np.float32)
        for square, engine in zip(out, self.engines, strict=True):
            for rows, values, _ in engine.values(columns, pairs=True):
                for at, (f, g) in enumerate(engine.pairs, n):
                    square[f, g, rows] = square[g, f, rows] = values[at]
                for f in range(n):
                    square[f, f, rows] = values[f] - square[f, :, rows].sum(axis=0)
        return out.T, np.array([engine.expected_value for engine in self.engines])

    # These are for a model with one output.

    @property
    def can_compare(self) -> bool:
        """Whether the model can be explained against a background."""
        return all(engine.can_tabulate for engine in self.engines)

    def predict(self, X: Any) -> np.ndarray:
        """The raw output, which owes nothing to the tables."""
        if self.engines:
            return self.engines[0].predict(self.inputs.columns(X))
        return np.asarray(self.model.raw_prediction(X), np.float64)

    def effects(self, X: Any, reference: Any) -> np.ndarray:
        """δ as (rows, features): the raw output, less that with one feature set as in the one-row `reference`."""
        if self._tabulates(len(X), always=True):
            parts = self.engines[0].values(self.inputs.columns(X), shap=False, reference=self.inputs.columns(reference))
            return self._gathered([parts], self.n_features, len(X))[0][..., 0]
        predicted, effects = self.predict(X), np.empty((self.n_features, len(X)), np.float32)
        for j, name in enumerate(self.inputs.names):
            if is_frame(X):
                moved = X.assign(**{name: reference[name].array.repeat(len(X))})
            else:
                moved = np.where(np.arange(self.n_features) == j, reference, X)
            effects[j] = predicted - self.predict(moved)
        return effects.T

    def values_and_effects(self, X: Any, reference: Any) -> tuple[np.ndarray, float, np.ndarray]:
        """Return φ, the expected value and δ, from one pass through the tables."""
        if not self._tabulates(len(X), always=True):
            values, expected = self.values(X)
            return values[..., 0], float(expected[0]), self.effects(X, reference)
        parts = self.engines[0].values(self.inputs.columns(X), reference=self.inputs.columns(reference))
        both, expected = self._gathered([parts], 2 * self.n_features, len(X))
        return both[:, : self.n_features, 0], float(expected[0]), both[:, self.n_features :, 0]

    def mean_shap(
        self, X: Any, sides: Sequence[Any], pairs: Sequence[tuple[int, int]], weight: Any = None
    ) -> np.ndarray:
        """Return (pairs, features): for each (a, b), the weighted mean over the rows sides[a] of φ against sides[b]."""
        weight, everyone = _weights(weight, len(X), "weight"), np.arange(len(X))
        sides = [everyone[np.asarray(side)] if len(side) else everyone[:0] for side in sides]
        for side in sorted({side for pair in pairs for side in pair}):
            _require_weight(weight[sides[side]], f"side {side}")
        if not len(pairs):
            return np.zeros((0, self.n_features))
        if isinstance(self.model, catboost.Reader):
            codes = self._coded(X)
            differs = np.array([np.ptp(codes[:, np.append(sides[a], sides[b])], axis=1) > 0 for a, b in pairs])
            return self.model.symmetric.mean_shap(X, weight, sides, np.array(pairs), differs.T).T
        self._require_tables()
        return self.engines[0].mean_shap(self.inputs.columns(X), weight, sides, pairs)

    def second_opinion(self, X: Any) -> np.ndarray:
        """φ as (rows, features), by another route than `values` takes with `always_tables`."""
        if isinstance(self.model, catboost.Reader):
            return self.model.symmetric.by_covers(X).T
        return self.model.library_shap(X)[0][..., 0]

    def pair_values(self, X: Any) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield ranges of rows, pairs (f, g) and their Φ_fg, in bounded memory."""
        n = self.n_features
        if self._tabulates(len(X), pairs=True):
            for rows, values, _ in self.engines[0].values(self.inputs.columns(X), pairs=True):
                yield rows, self.engines[0].pairs, values[n:].T
            return
        pairs, step = np.argwhere(np.tri(n, k=-1)), max(1, LIBRARY_VALUES // n**2)
        for start in range(0, len(X), step):
            square, _ = self._library_interactions(take_rows(X, slice(start, start + step)))
            yield slice(start, start + len(square)), pairs, square[:, pairs[:, 0], pairs[:, 1], 0]

    def _tabulates(self, n_rows: int, pairs: bool = False, always: bool = False) -> bool:
        # shap's own walker, which it uses for LightGBM's interactions, misroutes some rows.
        always = always or self.always_tables or n_rows == 0 or (pairs and self.inputs.dtype is np.float64)
        return bool(self.engines) and all(
            engine.can_tabulate if always else engine.tables_pay(n_rows) for engine in self.engines
        )

    def _require_tables(self) -> None:
        if not self.can_compare:
            raise ValueError(
                f"the model has over {MAX_DEPTH} features on one path, or over {MAX_CODES - 2:,} split points or "
                f"categories in one feature, so it cannot be explained against a background: limit its depth"
            )

    def _gathered(self, outputs: Sequence[Iterable[Part]], width: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        values, expected = np.empty((len(outputs), width, n_rows), np.float32), np.zeros(len(outputs))
        for output, parts in enumerate(outputs):
            for part in parts:
                values[output, :, part.rows], expected[output] = part.values, part.expected
        return values.T, expected

    def _coded(self, *tables: Any) -> np.ndarray:
        """Number each feature's distinct values over the rows of all these tables, as [feature, row]."""
        import pandas as pd

        frames = [X.iloc[:, self.inputs.positions(X.columns)] if is_frame(X) else pd.DataFrame(X) for X in tables]
        columns = (pd.concat([frame.iloc[:, j] for frame in frames]) for j in range(self.n_features))
        return np.array([pd.factorize(column)[0] for column in columns], np.int32)

    def _library_interactions(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        square, _ = self.model.library_shap(X, interactions=True)
        values, expected = self.model.library_shap(X)
        if not np.allclose(square.sum(axis=2), values, rtol=1e-4, atol=1e-4):
            raise ValueError(
                "the model's trees are too deep for tables, and shap's interaction values for it "
                f"do not add up to its SHAP values: limit max_depth to {MAX_DEPTH}"
            )
        return square, expected


def _weights(given: Any, n_rows: int, name: str) -> np.ndarray:
    weight = np.ones(n_rows) if given is None else np.asarray(given, np.float64)
    if weight.shape != (n_rows,) or not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError(f"{name} must be {n_rows:,} numbers, one a row, none of them negative or missing")
    return weight


def _require_weight(weight: np.ndarray, name: str) -> None:
    if not weight.any():
        raise ValueError(f"{name} has no rows with any weight")
