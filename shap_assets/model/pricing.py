"""A fitted model with its features: what is stored, and what prices and explains policies."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shap_assets.errors import UserError
from shap_assets.model.features import Feature, matrix
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.treeshap import Explainer


class Explained(NamedTuple):
    shap: np.ndarray  # (rows, features)
    baseline: float
    log_predicted: np.ndarray  # from the model's own library


def load_native(library: str, content: bytes) -> Any:
    try:
        if library == "lightgbm":
            import lightgbm

            return lightgbm.Booster(model_str=content.decode())
        if library == "catboost":
            import catboost

            return catboost.CatBoost().load_model(blob=content)
    except ImportError:
        raise UserError(f"this model needs {library}: install shap-assets with its [{library}] extra") from None
    import xgboost

    return xgboost.Booster(model_file=bytearray(content))


@dataclass(frozen=True)
class PricingModel:
    format: str  # the library that loads `content`
    content: bytes
    params: dict[str, Any]
    features: list[Feature]

    def save(self, folder: Path) -> None:
        (folder / "content").write_bytes(self.content)
        described = {"format": self.format, "params": self.params, "features": list(map(asdict, self.features))}
        (folder / "model.json").write_text(json.dumps(described), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "PricingModel":
        saved = json.loads((folder / "model.json").read_bytes())
        features = [Feature(**feature) for feature in saved["features"]]
        return cls(saved["format"], (folder / "content").read_bytes(), saved["params"], features)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(load_native(self.format, self.content), always_tables=True)

    @property
    def _shift(self) -> float:
        """In XGBoost an offset stands in for base_score, so the rate per unit of exposure leaves that out."""
        forests = self.explainer.model.forests
        return -forests[0].intercept if forests and self.params.get("offset") else 0.0

    def inputs(self, table: pa.Table) -> Any:
        if self.format != "catboost":
            return matrix(self.features, table, self.explainer.inputs.dtype)
        columns = {
            f.name: table[f.name].fill_null(MISSING_LEVEL) if f.kind == "categorical" else f.numbers(table[f.name])
            for f in self.features
        }
        return pa.table(columns).to_pandas()

    def explain(self, table: pa.Table) -> Explained:
        X = self.inputs(table)
        values, expected = self.explainer.values(X)
        predicted = np.asarray(self.explainer.model.raw_prediction(X), np.float64)
        return Explained(
            values[..., 0].astype(np.float32, copy=False), float(expected[0]) + self._shift, predicted + self._shift
        )

    def predict(self, table: pa.Table) -> np.ndarray:
        """Each policy's log prediction, which owes nothing to the SHAP tables."""
        return np.asarray(self.explainer.model.raw_prediction(self.inputs(table)), np.float64) + self._shift

    def effects(self, table: pa.Table, reference: pa.Table) -> np.ndarray:
        """δ as (rows, features): the log prediction, less that with one feature set as in the one-row `reference`."""
        predicted, first = self.predict(table), np.zeros(len(table), np.int32)
        effects = np.empty((len(self.features), len(table)), np.float32)
        for j, feature in enumerate(self.features):
            moved = table.drop_columns(feature.name).append_column(feature.name, reference[feature.name].take(first))
            effects[j] = predicted - self.predict(moved)
        return effects.T

    def shap_and_effects(self, table: pa.Table, reference: pa.Table) -> tuple[Explained, np.ndarray]:
        return self.explain(table), self.effects(table, reference)

    def reference_prediction(self, table: pa.Table) -> np.ndarray:
        """The log prediction from the model's own library."""
        return np.asarray(self.explainer.model.raw_prediction(self.inputs(table)), np.float64) + self._shift

    def reference_shap(self, table: pa.Table) -> np.ndarray:
        """The same values from shap.TreeExplainer."""
        return self.explainer.model.through_shap(self.inputs(table))[0][..., 0]

    def pair_values(self, table: pa.Table) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        return self.explainer.pair_values(self.inputs(table))
