"""Read a CatBoost model. Its categorical splits have no plain tree form, so the library routes the rows."""

import json
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from shap_assets.treeshap.inputs import Inputs, is_frame
from shap_assets.treeshap.readers.base import TreeModel, split_bias
from shap_assets.treeshap.symmetric import SymmetricForest, Tree

_LINKS = dict.fromkeys(["Poisson", "Tweedie"], "log") | dict.fromkeys(["RMSE", "MAE", "Huber"], "identity")
_MIXER = 0x4906BA494954CB65  # a label's key in a table of category statistics is its hash times this, twice
_NO_KEY = 2**64 - 1


class Known(NamedTuple):
    """What a model holds of one feature's labels. It keeps only their hashes."""

    labels: list[str]  # those that it knows, of the ones asked about
    n_labels: int  # how many it knows
    one_hot: bool  # if so, it knows only those that it splits on


class Reader(TreeModel):
    def __init__(self, model: Any) -> None:
        self.native, self.forests = model, []
        self.objective = _objective(dict(model.get_metadata()))
        self.link = _LINKS.get(self.objective, "other")
        self.n_outputs = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
        names = model.feature_names_
        self.inputs = Inputs(
            names=names,
            named=names != [str(j) for j in range(len(names))],
            dtype=np.float32,
            categorical=frozenset(model.get_cat_feature_indices()),
        )

    @classmethod
    def of_file(cls, content: bytes) -> Reader:
        import catboost

        return cls(catboost.CatBoost().load_model(blob=content))

    def raw_prediction(self, X: Any) -> np.ndarray:
        return self.native.predict(self._pool(X), prediction_type="RawFormulaVal")

    def library_shap(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """CatBoost refuses to explain a scaled model, so explain its trees and scale the values."""
        plain, (scale, bias) = self.native.copy(), self.native.get_scale_and_bias()
        plain.set_scale_and_bias(1.0, [0.0] * self.n_outputs)
        kind = "ShapInteractionValues" if interactions else "ShapValues"
        values = scale * plain.get_feature_importance(self._pool(X), type=kind)
        values, expected = split_bias(values if self.n_outputs > 1 else values[:, None], interactions)
        return values, expected + bias

    def leaves(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches, as [tree, row]."""
        return np.ascontiguousarray(self.native.calc_leaf_indexes(self._pool(X)).T)

    @cached_property
    def symmetric(self) -> SymmetricForest:
        saved = self._saved
        if "oblivious_trees" not in saved:
            raise ValueError("CatBoost's SHAP values add up only for its default grow_policy, SymmetricTree")
        if self.n_outputs > 1:
            raise ValueError("a CatBoost model with several outputs cannot be explained against a background")
        scale, bias = self.native.get_scale_and_bias()
        read, credited = (_features_by_split(saved["features_info"], whole_only) for whole_only in (False, True))
        trees = [
            Tree(
                scale * np.array(tree["leaf_values"], np.float64),
                np.array(tree["leaf_weights"], np.float64),
                [read[split["split_index"]] for split in tree["splits"] or []],
                [credited[split["split_index"]] for split in tree["splits"] or []],
            )
            for tree in saved["oblivious_trees"]
        ]
        return SymmetricForest(trees, float(np.sum(bias)), len(self.inputs.names), self.leaves)

    def known(self, position: int, labels: list[str]) -> Known | None:
        """Return None if the model has no table for this feature alone."""
        import pandas as pd

        info = self._saved["features_info"]
        own = next(each for each in info["categorical_features"] if each["flat_feature_index"] == position)
        alone = [{"cat_feature_index": own["feature_index"], "combination_element": "cat_feature_value"}]
        keys = {_key(value) for value in own.get("values", [])}
        for name, table in self._saved.get("ctr_data", {}).items():
            if json.loads(name)["identifier"] == alone:
                keys |= set(map(int, table["hash_map"][:: table["hash_stride"]])) - {_NO_KEY}
        if not keys:
            return None
        # CatBoost tells the hash of a label only when it exports a model with a pool that holds it.
        given = {name: labels if j in self.inputs.categorical else 0 for j, name in enumerate(self.inputs.names)}
        hashes = _exported(self.native, self._pool(pd.DataFrame(given)))["features_info"]["cat_features_hash"]
        return Known([each["value"] for each in hashes if _key(each["hash"]) in keys], len(keys), "values" in own)

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return _exported(self.native)

    def _pool(self, X: Any) -> Any:
        import catboost

        rows = X.iloc[:, self.inputs.positions(X.columns)] if is_frame(X) else X
        return catboost.Pool(rows, cat_features=sorted(self.inputs.categorical), feature_names=self.inputs.names)


def _objective(metadata: dict[str, str]) -> str:
    """A sum of models has no parameters, but keeps the loss function if its parts share one."""
    if "loss_function" in metadata:
        return json.loads(metadata["loss_function"])["type"]
    return json.loads(metadata.get("params", "{}")).get("loss_function", {}).get("type", "unknown")


def _exported(model: Any, pool: Any = None) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        file = Path(folder, "model.json")
        model.save_model(str(file), format="json", pool=pool)
        return json.loads(file.read_bytes())


def _key(label_hash: int) -> int:
    signed = (label_hash + 2**31) % 2**32 - 2**31
    return signed * _MIXER * _MIXER % 2**64


def _features_by_split(info: dict[str, Any], whole_only: bool) -> list[frozenset[int]]:
    """The features behind each split that the model can make: numbers, then single labels, then statistics.

    A statistic is kept for each combination of some whole categories and the outcomes of some splits.
    """
    numbers, categories = info.get("float_features", []), info.get("categorical_features", [])

    def position(element: dict[str, Any]) -> int:
        if "float_feature_index" in element:
            return numbers[element["float_feature_index"]]["flat_feature_index"]
        return categories[element["cat_feature_index"]]["flat_feature_index"]

    def combined(elements: list[dict[str, Any]]) -> frozenset[int]:
        whole = [element for element in elements if element["combination_element"] == "cat_feature_value"]
        return frozenset(map(position, whole if whole_only else elements))

    return [
        *(frozenset([each["flat_feature_index"]]) for each in numbers for _ in each["borders"] or []),
        *(frozenset([each["flat_feature_index"]]) for each in categories for _ in each.get("values", [])),
        *(combined(each["elements"]) for each in info.get("ctrs", []) for _ in each["borders"]),
    ]
