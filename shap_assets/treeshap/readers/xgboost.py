"""Read an XGBoost booster, its scikit-learn wrapper or its file."""

import json
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.garbling import GARBLED
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.readers import ubjson
from shap_assets.treeshap.readers.base import TreeModel, split_bias

_LINKS = dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], "log")
_LINKS |= {f"reg:{loss}error": "identity" for loss in ("squared", "squaredlog", "pseudohuber", "absolute", "quantile")}
_UNSIGNED_LABELS = {12: np.uint16, 14: np.uint32, 16: np.uint64}  # by XGBoost's type number; they are saved as signed
_LEAST_SCORE = 1e-6  # some versions raise a smaller base_score to this
_OLDEST_LAYOUT = [3, 0, 0]  # the library brings an older file up to date


class Reader(TreeModel):
    def __init__(
        self, learner: dict[str, Any], load: Callable[[], Any], rounds: int | None, missing: float | None
    ) -> None:
        """`learner` is the saved model, and `load` gives its booster. By default, stop at the best iteration."""
        self._load = load
        outer = learner["gradient_booster"]
        if outer["name"] == "gblinear":
            raise ValueError("the model is linear (gblinear): it has no trees to explain")
        inner, shape = outer.get("gbtree", outer)["model"], learner["learner_model_param"]
        self.all_rounds = len(inner["iteration_indptr"]) - 1
        best = int(learner["attributes"].get("best_iteration", self.all_rounds)) + 1
        self.rounds = min(best, self.all_rounds) if rounds is None else rounds
        if rounds is not None and not 0 < rounds <= self.all_rounds:
            raise ValueError(f"rounds must be from 1 to the model's {self.all_rounds}, not {rounds}")
        trees = inner["trees"][: inner["iteration_indptr"][self.rounds]]
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
            raise ValueError("trees with vector leaves are not supported: train one output per tree")

        self.objective = learner["objective"]["name"]
        self.link = _LINKS.get(self.objective, "other")
        self.n_outputs = max(int(shape["num_class"]), int(shape["num_target"]))
        names = learner["feature_names"] or [f"f{j}" for j in range(int(shape["num_feature"]))]
        self.inputs = Inputs(
            names=names,
            named=bool(learner["feature_names"]),
            dtype=np.float32,
            categorical=frozenset(j for j, kind in enumerate(learner["feature_types"]) if kind == "c"),
            labels={
                j: _labels(stored, names[j])
                for j, stored in enumerate(inner.get("cats", {}).get("enc", []))
                if len(stored.get("offsets", stored.get("values")))
            },
            missing=np.nan if missing is None else missing,
        )
        scale = np.asarray(outer.get("weight_drop", inner.get("weight_drop", ())), np.float32)  # DART
        scale = scale if len(scale) else np.ones(len(trees), np.float32)
        self.forests = []
        for output, intercept in enumerate(np.broadcast_to(self._intercepts(shape["base_score"]), self.n_outputs)):
            own = np.flatnonzero(np.asarray(inner["tree_info"][: len(trees)]) == output)
            self.forests.append(_forest([trees[at] for at in own], scale[own], float(intercept)))

    @classmethod
    def of(cls, model: Any, rounds: int | None, missing: float | None) -> Reader:
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        missing = getattr(model, "missing", None) if missing is None else missing
        return cls(ubjson.decode(bytes(booster.save_raw("ubj")))["learner"], lambda: booster, rounds, missing)

    @classmethod
    def of_file(cls, content: bytes, rounds: int | None, missing: float | None) -> Reader:
        def load() -> Any:
            import xgboost

            return xgboost.Booster(model_file=bytearray(content))

        saved = ubjson.decode(content) if content.startswith(b"{L") else json.loads(content)
        if list(saved["version"]) < _OLDEST_LAYOUT:
            return cls.of(load(), rounds, missing)
        return cls(saved["learner"], load, rounds, missing)

    @cached_property
    def native(self) -> Any:
        booster = self._load()
        return booster if self.rounds == self.all_rounds else booster[: self.rounds]

    def raw_prediction(self, X: Any) -> np.ndarray:
        return self._margins(self.inputs.matrix(X))

    def library_shap(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        import xgboost

        described = {"feature_names": self.native.feature_names, "feature_types": self.native.feature_types}
        rows = xgboost.DMatrix(self.inputs.matrix(X), enable_categorical=True, **described)
        what = {"pred_interactions" if interactions else "pred_contribs": True}
        return split_bias(self.native.predict(rows, strict_shape=True, **what), interactions)

    def _margins(self, rows: np.ndarray, base_margin: np.ndarray | None = None) -> np.ndarray:
        return self.native.inplace_predict(
            rows, predict_type="margin", validate_features=False, base_margin=base_margin
        )

    def _intercepts(self, base_score: str) -> np.ndarray:
        """Put base_score on the raw scale. Where that is in any doubt, ask the library what it adds."""
        scores = np.ravel(json.loads(base_score)).astype(np.float32).astype(np.float64)
        if self.link == "identity":
            return scores
        if self.link == "log" and scores.min() > _LEAST_SCORE:
            return np.log(scores)
        row = np.full((1, len(self.inputs.names)), np.nan, np.float32)
        return np.ravel(self._margins(row) - self._margins(row, np.zeros((1, self.n_outputs))))


def _labels(stored: dict[str, Any], name: str) -> list[Any]:
    if "offsets" not in stored:
        return np.asarray(stored["values"]).astype(_UNSIGNED_LABELS.get(stored["type"], np.int64)).tolist()
    text = np.asarray(stored.get("utf8_bytes", stored.get("values"))).astype(np.uint8).tobytes()
    encoding = "utf-8" if "utf8_bytes" in stored else "ascii"  # the older layout is sound only for ASCII
    try:
        return [text[start:stop].decode(encoding) for start, stop in pairwise(stored["offsets"])]
    except UnicodeDecodeError:
        raise ValueError(f"for {name!r}, the model {GARBLED}") from None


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
    number = joined("split_conditions", np.float32).astype(np.float64)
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
        cover=joined("sum_hessian", np.float32).astype(np.float64),
        category_start=np.cumsum(count) - count,
        category_count=count,
        categories=joined("categories", np.int32),
        intercept=intercept,
    )
