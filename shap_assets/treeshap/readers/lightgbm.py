"""Read a LightGBM booster or its scikit-learn wrapper."""

from typing import Any

import lightgbm as lgb
import numpy as np

from shap_assets.treeshap.forest import Forest
from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.readers.base import TreeModel

_LINKS = dict.fromkeys(["poisson", "gamma", "tweedie"], "log") | dict.fromkeys(
    ["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"
)


class Reader(TreeModel):
    def __init__(self, model: Any) -> None:
        self.native = model if isinstance(model, lgb.Booster) else model.booster_
        text = self.native.model_to_string()  # stops at the best iteration
        header, *trees = map(_fields, text.partition("\nend of trees")[0].split("\nTree="))
        if any(tree.get("is_linear") == "1" for tree in trees):
            raise ValueError("linear trees have no exact TreeSHAP values")
        self.objective, *options = header.get("objective", "custom").split()
        self.link = "other" if "sqrt" in options else _LINKS.get(self.objective, "other")

        names = header["feature_names"].split(" ")
        listed = text.partition("\n[categorical_feature: ")[2].partition("]")[0]
        categorical = {int(j) for j in listed.split(",") if j.isdigit()}
        categorical |= {j for j, info in enumerate(header["feature_infos"].split()) if info[0] not in "[n"}
        labels = self.native.pandas_categorical or []
        if labels and len(labels) != len(categorical):
            raise ValueError(
                "the model does not record which features its category labels belong to: "
                "train with exactly the pandas categorical columns as categorical_feature"
            )
        self.inputs = Inputs(
            names=names,
            named=names != [f"Column_{j}" for j in range(len(names))],
            dtype=np.float64,
            categorical=frozenset(categorical),
            labels=dict(zip(sorted(categorical), labels, strict=False)),
            spaces_as_underscores=True,
        )
        n_outputs = int(header["num_tree_per_iteration"])
        self.forests = [_forest(trees[output::n_outputs]) for output in range(n_outputs)]
        if "average_output" in header:  # a random forest: its raw score is a sum, not the prediction
            self.link = "other"

    def native_input(self, X: Any) -> np.ndarray:
        return self.inputs.matrix(self.inputs.columns(X))

    def walked(self, X: Any, interactions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        if interactions:
            return self.through_shap(X, interactions)
        values = np.asarray(self.native.predict(self.native_input(X), pred_contrib=True))
        values = values.reshape(len(X), len(self.forests), -1).transpose(0, 2, 1)
        return values[:, :-1], values[0, -1]

    def raw_prediction(self, X: Any) -> np.ndarray:
        return self.native.predict(self.native_input(X), raw_score=True)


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
