"""Read an XGBoost booster or its scikit-learn wrapper."""

import json
from itertools import pairwise
from typing import Any

import numpy as np
import xgboost as xgb

from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.readers import ubjson
from shap_assets.treeshap.readers.base import TreeModel

_LOG_LINK = {"count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"}
_LOGIT_LINK = {"binary:logistic", "reg:logistic"}


class Reader(TreeModel):
    def __init__(self, model: Any) -> None:
        booster = model if isinstance(model, xgb.Booster) else model.get_booster()
        best = booster.attr("best_iteration")
        self.native = booster if best is None else booster[: int(best) + 1]  # a slice can lose the labels
        learner = ubjson.decode(bytes(booster.save_raw("ubj")))["learner"]
        outer = learner["gradient_booster"]
        if outer["name"] == "gblinear":
            raise ValueError("the model is linear (gblinear): it has no trees to explain")
        inner = outer.get("gbtree", outer)["model"]
        trees, shape = inner["trees"], learner["learner_model_param"]
        if best is not None:
            trees = trees[: inner["iteration_indptr"][int(best) + 1]]
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
            raise ValueError("trees with vector leaves are not supported: train one output per tree")

        self.objective = learner["objective"]["name"]
        intercepts = np.ravel(json.loads(shape["base_score"])).astype(np.float32).astype(np.float64)
        if self.objective in _LOG_LINK:
            self.link, intercepts = "log", np.log(intercepts)
        elif self.objective in _LOGIT_LINK:
            self.link, intercepts = "other", np.log(intercepts / (1 - intercepts))
        else:
            self.link = "identity" if self.objective.startswith("reg:") else "other"

        missing = getattr(model, "missing", None)
        self.inputs = Inputs(
            names=learner["feature_names"] or [f"f{j}" for j in range(int(shape["num_feature"]))],
            named=bool(learner["feature_names"]),
            dtype=np.float32,
            categorical=frozenset(j for j, kind in enumerate(learner["feature_types"]) if kind == "c"),
            labels={
                j: _labels(stored, learner["feature_names"][j])
                for j, stored in enumerate(inner.get("cats", {}).get("enc", []))
                if len(stored.get("offsets", stored.get("values")))
            },
            missing=np.nan if missing is None else missing,
        )
        scale = np.asarray(outer.get("weight_drop", inner.get("weight_drop", ())), np.float64)  # DART
        scale = scale if len(scale) else np.ones(len(trees))
        n_outputs = max(int(shape["num_class"]), int(shape["num_target"]))
        self.forests = []
        for output, intercept in enumerate(np.broadcast_to(intercepts, n_outputs)):
            own = np.flatnonzero(np.asarray(inner["tree_info"][: len(trees)]) == output)
            self.forests.append(_forest([trees[at] for at in own], scale[own], float(intercept)))

    def native_input(self, X: Any) -> xgb.DMatrix:
        return xgb.DMatrix(
            self.inputs.matrix(self.inputs.columns(X)),
            feature_names=self.native.feature_names,
            feature_types=self.native.feature_types,
            enable_categorical=True,
        )

    def walked(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Make the call that shap makes, without having it read the model a second time."""
        what: dict[str, Any] = {"pred_interactions" if interactions else "pred_contribs": True}
        values = np.moveaxis(self.native.predict(self.native_input(X), strict_shape=True, **what), 1, -1)
        return (values[:, :-1, :-1], values[0, -1, -1]) if interactions else (values[:, :-1], values[0, -1])

    def raw_prediction(self, X: Any) -> np.ndarray:
        rows = self.inputs.matrix(self.inputs.columns(X))
        return self.native.inplace_predict(rows, predict_type="margin", validate_features=False)


def _labels(stored: dict[str, Any], name: str) -> list[Any]:
    if "offsets" not in stored:
        return np.asarray(stored["values"]).tolist()
    text = np.asarray(stored.get("utf8_bytes", stored.get("values"))).astype(np.uint8).tobytes()
    if "utf8_bytes" not in stored and not text.isascii():
        raise ValueError(
            f"this XGBoost garbles the stored categories of {name!r}, which are not ASCII, so they cannot "
            "be matched: train with XGBoost 3.5 or later, or on category codes"
        )
    return [text[start:stop].decode() for start, stop in pairwise(stored["offsets"])]


def _forest(trees: list[dict[str, Any]], scale: np.ndarray, intercept: float) -> Forest:
    if not trees:
        raise ValueError("the model has no trees")

    def joined(key: str, dtype: type) -> np.ndarray:
        return np.concatenate([tree[key] for tree in trees], dtype=dtype, casting="unsafe")

    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    left, right = joined("left_children", np.int32), joined("right_children", np.int32)
    leaf, offset = left < 0, np.repeat(roots, sizes)
    left, right = np.where(leaf, -1, left + offset), np.where(leaf, -1, right + offset)
    number = joined("split_conditions", np.float64)
    count = np.zeros(len(left), np.int64)
    listed = joined("categories_nodes", np.int64) + np.repeat(roots, [len(t["categories_nodes"]) for t in trees])
    count[listed] = joined("categories_sizes", np.int64)
    swap = joined("split_type", np.bool_)  # XGBoost lists the categories that go right
    return Forest(
        roots=roots,
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        feature=joined("split_indices", np.int32),
        threshold=np.where(swap, np.nan, number),
        missing_left=joined("default_left", np.bool_) ^ swap,
        zero_missing=np.zeros(len(left), np.bool_),
        value=np.where(leaf, number, 0) * np.repeat(scale, sizes),
        cover=joined("sum_hessian", np.float64),
        category_start=np.cumsum(count) - count,
        category_count=count,
        categories=joined("categories", np.int32),
        intercept=intercept,
    )
