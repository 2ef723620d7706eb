"""A fitted model with its features: what is stored, and what prices and explains policies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shap_assets.errors import UserError
from shap_assets.model.features import Feature, distinct_labels, matrix
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.treeshap import Explainer
from shap_assets.treeshap.groups import MAX_DEPTH
from shap_assets.treeshap.readers import TreeModel, read_file


class Shap(NamedTuple):
    shap: np.ndarray  # float32 (rows, features)
    baseline: float


class Explained(NamedTuple):
    shap: np.ndarray  # float32 (rows, features)
    baseline: float
    log_predicted: np.ndarray  # not from the SHAP values, so it is a check on them


def read_native(library: str, content: bytes, rounds: int | None = None, missing: float | None = None) -> TreeModel:
    try:
        return read_file(library, content, rounds, missing)
    except ImportError:
        raise needs_library(library) from None


def needs_library(library: str) -> UserError:
    return UserError(f"this model needs {library}: install shap-assets with its [{library}] extra")


@dataclass(frozen=True)
class PricingModel:
    """Every method takes Arrow tables that hold the features, and speaks of the log of the rate.

    `params` describes how our own model was trained. For a team's own, it holds `path`, and what the
    file does not say: `offset`, `rounds`, `missing`, and by feature `missing_labels` and CatBoost's `spellings`.
    """

    format: str  # the library that loads `content`
    content: bytes
    params: dict[str, Any]
    features: list[Feature]

    def __reduce__(self) -> tuple[Any, ...]:
        """Go to a worker without the explainer, which is large and quickly made again."""
        return PricingModel, (self.format, self.content, self.params, self.features)

    def predict(self, table: pa.Table) -> np.ndarray:
        """Each policy's log prediction, which owes nothing to the SHAP tables."""
        return self._predicted(self.inputs(table))

    def explain(self, table: pa.Table) -> Explained:
        """SHAP values against the book that the model was trained on."""
        X = self.inputs(table)
        return self._explained(X, *self.explainer.values(X))

    def effects(self, table: pa.Table, reference: pa.Table) -> np.ndarray:
        """δ as (rows, features): the log prediction, less that with one feature set as in the one-row `reference`."""
        return self.explainer.effects(self.inputs(table), self.inputs(reference))

    def shap_and_effects(self, table: pa.Table, reference: pa.Table) -> tuple[Shap, np.ndarray]:
        """The values of `explain` and of `effects`, for less than the two cost apart."""
        values, expected, effects = self.explainer.values_and_effects(self.inputs(table), self.inputs(reference))
        return Shap(values.astype(np.float32, copy=False), expected + self._shift), effects

    @property
    def can_compare(self) -> bool:
        """Whether `explain_against` and `mean_shap` can be had."""
        return self.explainer.can_compare

    def explain_against(self, table: pa.Table, background: pa.Table, background_weight: Any = None) -> Explained:
        """SHAP values against every policy of a background, whose weighted mean log prediction is the baseline."""
        self._require_comparable()
        X = self.inputs(table)
        return self._explained(X, *self.explainer.against(X, self.inputs(background), background_weight))

    def mean_shap(
        self, table: pa.Table, sides: Sequence[np.ndarray], pairs: Sequence[tuple[int, int]], weight: Any = None
    ) -> np.ndarray:
        """For each pair (a, b), the weighted mean over the rows sides[a] of SHAP values against the rows sides[b].

        The result is (pairs, features), and a row of it adds up to the difference in mean log prediction.
        A pair whose b is the last pair's a shares its work, so list a group's periods in order.
        """
        self._require_comparable()
        return self.explainer.mean_shap(self.inputs(table), sides, pairs, weight)

    def pair_values(self, table: pa.Table) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        return self.explainer.pair_values(self.inputs(table))

    def reference_prediction(self, table: pa.Table) -> np.ndarray:
        """The log prediction from the model's own library."""
        return np.asarray(self.explainer.model.raw_prediction(self.inputs(table)), np.float64) + self._shift

    def reference_shap(self, table: pa.Table) -> np.ndarray:
        """The values of `explain` by another route: the library's routine that shap calls, or for CatBoost, ours."""
        return self.explainer.second_opinion(self.inputs(table))

    @cached_property
    def explainer(self) -> Explainer:
        stated = self.params if "path" in self.params else {}
        model = read_native(self.format, self.content, stated.get("rounds"), stated.get("missing"))
        return Explainer(model, always_tables=True)

    def inputs(self, table: pa.Table) -> Any:
        """Arrange policies as the model takes them: as codes, or for CatBoost with the labels it was trained on."""
        for name, label in self.params.get("missing_labels", {}).items():
            table = table.set_column(table.column_names.index(name), name, table[name].cast("string").fill_null(label))
        if self.format != "catboost":
            return matrix(self.features, table, self.explainer.inputs.dtype, order="F")
        columns = {
            f.name: f.numbers(table[f.name]) if f.categories is None else self._as_trained(f, table[f.name])
            for f in self.features
        }
        return pa.table(columns).to_pandas()

    def _as_trained(self, feature: Feature, column: pa.ChunkedArray) -> pa.Array:
        spelling = {label.casefold(): label for label in feature.categories or []}
        spelling |= self.params.get("spellings", {}).get(feature.name, {})
        found, places = distinct_labels(column)
        return pa.array([spelling.get(label.casefold(), label) for label in [*found, MISSING_LEVEL]]).take(places)

    @property
    def _shift(self) -> float:
        """In XGBoost an offset stands in for base_score, so the rate per unit of exposure leaves that out."""
        forests = self.explainer.model.forests
        return -forests[0].intercept if forests and self.params.get("offset") else 0.0

    def _predicted(self, X: Any) -> np.ndarray:
        return self.explainer.predict(X) + self._shift

    def _explained(self, X: Any, values: np.ndarray, expected: np.ndarray) -> Explained:
        shap = values[..., 0].astype(np.float32, copy=False)
        return Explained(shap, float(expected[0]) + self._shift, self._predicted(X))

    def _require_comparable(self) -> None:
        if not self.can_compare:
            raise UserError(
                f"the model has over {MAX_DEPTH} features on one path of a tree, so policies cannot be compared "
                f"with it: limit its depth to {MAX_DEPTH}"
            )
