"""Read a LightGBM booster, its scikit-learn wrapper or its file."""

import json
import re
from functools import cached_property
from typing import Any

import numpy as np

from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.inputs import Inputs, Unplaced
from shap_assets.treeshap.readers.base import TreeModel, split_bias

_LINKS = dict.fromkeys(["poisson", "gamma", "tweedie"], "log") | dict.fromkeys(
    ["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"
)


class Reader(TreeModel):
    def __init__(self, text: str) -> None:
        self._text = text
        body, finished, rest = text.partition("\nend of trees")
        if not finished:
            raise ValueError("the file stops before the end of its trees")
        header, *trees = map(_fields, body.split("\nTree="))
        if any(tree.get("is_linear") == "1" for tree in trees):
            raise ValueError("linear trees have no exact TreeSHAP values")
        self.objective, *options = header.get("objective", "custom").split()
        # A random forest's raw score is a sum, not the prediction.
        plain = "sqrt" not in options and "average_output" not in header
        self.link = _LINKS.get(self.objective, "other") if plain else "other"

        names, infos = header["feature_names"].split(" "), header["feature_infos"].split()
        listed = rest.partition("\n[categorical_feature: ")[2].partition("]")[0]
        categorical = {int(j) for j in listed.split(",") if j.isdigit()}
        categorical |= {j for j, info in enumerate(infos) if info[0] not in "[n"}
        labels = json.loads(rest.partition("\npandas_categorical:")[2].strip() or "null")
        self.inputs = Inputs(
            names=names,
            named=names != [f"Column_{j}" for j in range(len(names))],
            dtype=np.float64,
            categorical=frozenset(categorical),
            unplaced=Unplaced(labels, list(map(_largest_code, infos))) if labels else None,
            spaces_as_underscores=True,
        )
        self.n_outputs = int(header["num_tree_per_iteration"])
        self.forests = [_forest(trees[output :: self.n_outputs]) for output in range(self.n_outputs)]

    @classmethod
    def of(cls, model: Any) -> Reader:
        booster = getattr(model, "booster_", model)
        reader = cls(booster.model_to_string())  # stops at the best iteration
        reader.native = booster
        return reader

    @classmethod
    def of_file(cls, content: bytes) -> Reader:
        """Drop the trees' sizes in bytes. Other line ends make them wrong, and LightGBM then kills the process."""
        return cls(re.sub(r"\ntree_sizes=.*", "", content.decode().replace("\r\n", "\n"), count=1))

    @cached_property
    def native(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self._text)

    def raw_prediction(self, X: Any) -> np.ndarray:
        return self.native.predict(self.inputs.matrix(X), raw_score=True)

    def library_shap(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        rows = self.inputs.matrix(X)
        if not interactions:
            return split_bias(self.native.predict(rows, pred_contrib=True).reshape(len(X), self.n_outputs, -1), False)
        import shap  # LightGBM has no routine for interactions

        explainer = shap.TreeExplainer(self.native)
        values = explainer.shap_interaction_values(rows)
        values = np.stack(values, axis=-1) if isinstance(values, list) else values
        return values.reshape(*values.shape[:3], -1), np.ravel(explainer.expected_value)


def _largest_code(info: str) -> float:
    """From the values that a feature had in training, such as [0:3] or -1:2:0:1. Infinite if they were not codes."""
    values = [0.0] if info == "none" else [float(value) for value in info.strip("[]").split(":")]
    lowest = 0 if info.startswith("[") else -1  # a categorical feature lists -1 for missing
    return max(values) if all(value.is_integer() and value >= lowest for value in values) else np.inf


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _forest(trees: list[dict[str, str]]) -> Forest:
    """Number the splits of all trees first, then their leaves."""

    def joined(key: str, dtype: type) -> np.ndarray:
        return np.array(" ".join(tree.get(key, "") for tree in trees).split(), dtype)

    leaves = joined("num_leaves", np.int64)
    splits = leaves - 1
    first_split, first_leaf = np.cumsum(splits) - splits, splits.sum() + np.cumsum(leaves) - leaves
    tree_of = np.repeat(np.arange(len(trees)), splits)

    def padded(values: np.ndarray, dtype: type, fill: float = 0) -> np.ndarray:
        return np.append(values, np.full(leaves.sum(), fill)).astype(dtype)

    def children(key: str) -> np.ndarray:
        child = joined(key, np.int64)
        return padded(np.where(child < 0, first_leaf[tree_of] + ~child, first_split[tree_of] + child), np.int32, -1)

    decision, threshold = joined("decision_type", np.int64), joined("threshold", np.float64)
    categorical, default_left, missing_type = decision & 1 > 0, decision & 2 > 0, decision >> 2
    sets = [codes for tree in trees if tree["num_cat"] != "0" for codes in _category_sets(tree)]
    first_set = np.cumsum([0, *joined("num_cat", np.int64)])
    sets = [sets[at] for at in first_set[tree_of[categorical]] + threshold[categorical].astype(np.int64)]
    count = np.zeros(len(decision) + leaves.sum(), np.int64)
    count[np.flatnonzero(categorical)] = [len(codes) for codes in sets]
    leaf_cover = " ".join(tree["leaf_count"] or "1" for tree in trees).split()
    return Forest(
        roots=np.where(splits > 0, first_split, first_leaf).astype(np.int32),
        left=children("left_child"),
        right=children("right_child"),
        feature=padded(joined("split_feature", np.int64), np.int32),
        threshold=padded(np.where(categorical, np.nan, np.nextafter(threshold, np.inf)), np.float64),
        # Where training saw no missing value, NaN is taken as zero.
        missing_left=padded(~categorical & np.where(missing_type == 0, threshold >= 0, default_left), np.bool_),
        zero_missing=padded(~categorical & (missing_type == 1), np.bool_),
        value=np.append(np.zeros(len(decision)), joined("leaf_value", np.float64)),
        cover=np.append(joined("internal_count", np.float64), np.array(leaf_cover, np.float64)),
        category_start=np.cumsum(count) - count,
        category_count=count,
        categories=np.concatenate([np.zeros(0, np.int32), *sets]).astype(np.int32),
        intercept=0.0,
    )


def _category_sets(tree: dict[str, str]) -> list[np.ndarray]:
    words = np.array(tree["cat_threshold"].split(), "<u4")
    return [
        np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
        for bits in np.split(words, np.array(tree["cat_boundaries"].split()[1:-1], np.int64))
    ]
