"""Build one booster from tables and grown trees, through XGBoost's JSON form."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost as xgb

from shap_assets.model.priors import MANY_CATEGORIES
from shap_assets.model.sample import Sample
from shap_assets.model.tables import Bins, Table
from shap_assets.treeshap import Explainer

type Tree = dict[str, Any]

_BELOW_EVERYTHING = -3.4e38
_NO_PARENT = 2**31 - 1


def _parsed(booster: xgb.Booster) -> tuple[dict[str, Any], dict[str, Any]]:
    """The whole saved booster, and the part of it that holds the trees."""
    saved = json.loads(booster.save_raw("json"))
    outer = saved["learner"]["gradient_booster"]
    return saved, outer.get("gbtree", outer)["model"]


def _load(saved: dict[str, Any]) -> xgb.Booster:
    return xgb.Booster(model_file=bytearray(json.dumps(saved), "utf-8"))


def rescaled(tree: Tree, factor: float = 1.0, shift: float = 0.0) -> Tree:
    """The tree with each leaf's value multiplied, and then shifted."""
    leaf = np.array(tree["left_children"]) < 0
    values = np.array(tree["split_conditions"], float)
    values[leaf] = values[leaf] * factor + shift
    weights = np.where(leaf, values, np.multiply(tree["base_weights"], factor))
    return tree | {"split_conditions": values.tolist(), "base_weights": weights.tolist()}


def grown_trees(booster: xgb.Booster, weight: float) -> list[Tree]:
    """A booster's trees, multiplied by `weight` and by any weights that DART gave them."""
    saved, model = _parsed(booster)
    own = saved["learner"]["gradient_booster"].get("weight_drop") or model.get("weight_drop")
    factors = weight * np.array(own or [1.0] * len(model["trees"]))
    return [
        tree if factor == 1 else rescaled(tree, factor) for tree, factor in zip(model["trees"], factors, strict=True)
    ]


def table_tree(table: Table) -> Tree:
    """Halve one axis and then the other, until each cell has a leaf. An axis first sends missing values left."""
    table = _compact(table)
    effect = table.effect.reshape([bins.count for bins in table.axes])
    nodes = [tuple(range(bins.count) for bins in table.axes)]  # each node's bins on each axis, breadth first
    parents, left, features, numbers = [_NO_PARENT], [], [], []
    sets: dict[int, list[int]] = {}  # the categories that go right
    # An axis of categories comes first, so that its sets are listed once.
    order = sorted(range(len(table.axes)), key=lambda axis: (table.axes[axis].edges is not None, -effect.shape[axis]))
    for node, spans in enumerate(nodes):
        axis = next((axis for axis in order if len(spans[axis]) > 1), None)
        if axis is None:
            left.append(-1)
            features.append(0)
            numbers.append(float(effect[tuple(span[0] for span in spans)]))
            continue
        bins, span = table.axes[axis], spans[axis]
        whole = len(span) == bins.count
        low, high = (span[-1:], span[:-1]) if whole else (span[: len(span) // 2], span[len(span) // 2 :])
        left.append(len(nodes))
        features.append(bins.feature)
        nodes += [(*spans[:axis], half, *spans[axis + 1 :]) for half in (low, high)]
        parents += [node, node]
        if bins.edges is not None:
            numbers.append(_BELOW_EVERYTHING if whole else float(bins.edges[high.start - 1]))
        else:
            assert bins.of_category is not None
            sets[node] = np.flatnonzero((bins.of_category >= high.start) & (bins.of_category < high.stop)).tolist()
            numbers.append(0.0)
    n, sizes = len(nodes), [len(codes) for codes in sets.values()]
    return {
        "tree_param": {"num_deleted": "0", "num_nodes": str(n), "size_leaf_vector": "1"},
        "parents": parents,
        "left_children": left,
        "right_children": [child + (child > 0) for child in left],
        "split_indices": features,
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


def _compact(table: Table) -> Table:
    """Let very many categories share leaves with those of nearly the same effect.

    XGBoost keeps a bit for every category at every split, so a leaf each would take quadratic room.
    """
    bins, effect = table.axes[0], table.effect
    if len(table.axes) > 1 or bins.of_category is None or bins.count <= MANY_CATEGORIES + 1:
        return table
    known = effect[:-1]
    steps = np.round((known - known.min()) / (np.ptp(known) or 1) * (MANY_CATEGORIES - 1))
    leaf = np.unique(steps, return_inverse=True)[1]
    shared = np.append(np.bincount(leaf, known) / np.bincount(leaf), effect[-1])
    return Table.fixed((Bins(bins.feature, len(shared), of_category=leaf[bins.of_category]),), shared)


def assemble(
    trees: Sequence[Tree], params: dict[str, Any], sample: Sample, positions: Sequence[int], recount: bool
) -> xgb.Booster:
    """Make a booster of trees that were fitted on `sample`, whose column j becomes feature `positions[j]`.

    `recount` replaces the covers by weights, so that SHAP's baseline is the weighted mean log prediction.
    """
    columns = np.argsort(positions)
    types = [sample.feature_types[j] for j in columns]
    one_row = xgb.DMatrix(np.zeros((1, len(types))), [1.0], feature_types=types, enable_categorical=True, nthread=1)
    saved, model = _parsed(xgb.train(params | {"nthread": 1}, one_row, 1))  # for all but the trees
    model["trees"] = [_placed(tree, number, positions) for number, tree in enumerate(trees)]
    model["tree_info"], model["iteration_indptr"] = [0] * len(trees), list(range(len(trees) + 1))
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    if recount:
        (engine,) = Explainer(_load(saved)).engines
        covers = engine.covers([sample.X[:, j] for j in columns], sample.weight)
        covers = covers.clip(1e-10 * sample.weight.sum())  # some versions of XGBoost divide by a cover
        for tree, cover in zip(model["trees"], np.split(covers, engine.forest.roots[1:]), strict=True):
            tree["sum_hessian"] = cover.tolist()
    return _load(saved)


def _placed(tree: Tree, number: int, positions: Sequence[int]) -> Tree:
    splits = zip(tree["split_indices"], tree["left_children"], strict=True)
    return tree | {
        "id": number,
        "tree_param": tree["tree_param"] | {"num_feature": str(len(positions))},
        "split_indices": [positions[feature] if child > 0 else feature for feature, child in splits],
    }
