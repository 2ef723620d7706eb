"""Edit a booster's trees through XGBoost's JSON form: add curves as trees, and recount covers."""

import json
from typing import Any

import numpy as np
import xgboost as xgb

from shap_assets.model.additive import Additive, Curve
from shap_assets.model.sample import Sample
from shap_assets.treeshap import Explainer

_BELOW_EVERYTHING = -3.4e38
_NO_PARENT = 2**31 - 1


def _edit(booster: xgb.Booster) -> tuple[dict[str, Any], dict[str, Any]]:
    saved = json.loads(booster.save_raw("json"))
    outer = saved["learner"]["gradient_booster"]
    return saved, outer.get("gbtree", outer)["model"]


def _load(saved: dict[str, Any]) -> xgb.Booster:
    return xgb.Booster(model_file=bytearray(json.dumps(saved), "utf-8"))


def _tree(curve: Curve, feature: int, n_features: int, shift: float) -> dict[str, Any]:
    """Send missing values left at the root, then halve the bins until each has a leaf."""
    missing = len(curve.effect) - 1
    spans, parents = [range(missing + 1)], [_NO_PARENT]  # each node's bins, breadth first
    left, numbers, sets = [], [], {}
    for node, span in enumerate(spans):
        if len(span) == 1:
            left.append(-1)
            numbers.append(float(curve.effect[span[0]] + shift))
            continue
        halves = (span[missing:], span[:missing]) if node == 0 else (span[: len(span) // 2], span[len(span) // 2 :])
        left.append(len(spans))
        spans += halves
        parents += [node, node]
        if curve.edges is None:
            sets[node] = list(halves[1])
            numbers.append(0.0)
        else:
            numbers.append(float(curve.edges[halves[1][0] - 1]) if node else _BELOW_EVERYTHING)
    n, sizes = len(spans), [len(codes) for codes in sets.values()]
    return {
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(n_features),
            "num_nodes": str(n),
            "size_leaf_vector": "1",
        },
        "parents": parents,
        "left_children": left,
        "right_children": [child + (child > 0) for child in left],
        "split_indices": [feature * (child > 0) for child in left],
        "split_conditions": numbers,
        "split_type": [int(node in sets) for node in range(n)],
        "default_left": [int(child > 0) for child in left],
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
        "base_weights": [number * (child < 0) for number, child in zip(numbers, left, strict=True)],
        "loss_changes": [0.0] * n,
        "sum_hessian": [1.0] * n,
    }


def with_curves(booster: xgb.Booster, additive: Additive, intercept: float, rounds: int) -> xgb.Booster:
    """Put a tree for each curve before the booster's first `rounds` trees. `intercept` is the booster's own."""
    saved, model = _edit(booster)
    n, shift = len(additive.curves), additive.constant - intercept
    trees = [_tree(curve, j, n, shift if j == 0 else 0) for j, curve in enumerate(additive.curves)]
    model["trees"] = trees = [tree | {"id": at} for at, tree in enumerate(trees + model["trees"][:rounds])]
    model["tree_info"], model["iteration_indptr"] = [0] * len(trees), list(range(len(trees) + 1))
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    return _load(saved)


def recounted(booster: xgb.Booster, sample: Sample) -> xgb.Booster:
    """Replace hessian sums by weights, so that SHAP's baseline is the weighted mean log prediction."""
    (engine,) = Explainer(booster).engines
    covers = engine.covers(list(sample.X.T), sample.weight)
    covers = covers.clip(1e-10 * sample.weight.sum())  # some versions of XGBoost divide by a cover
    saved, model = _edit(booster)
    for tree, cover in zip(model["trees"], np.split(covers, engine.forest.roots[1:]), strict=True):
        tree["sum_hessian"] = cover.tolist()
    return _load(saved)
