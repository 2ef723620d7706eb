"""Predictions, effects and SHAP against a background: against the libraries' own predictions, and shap."""

from itertools import product
from math import comb

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

from shap_assets import explain
from shap_assets.treeshap import Explainer, engine, means


def data(seed, rows=400, levels=7, labelled=True):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)).round(1), columns=list("abcd"))
    codes = rng.integers(-1, levels, rows)
    y = np.exp((np.sin(X).sum(axis=1) + X.a * X.b + np.cos(codes) * X.c + np.cos(codes)) / 4).to_numpy()
    X = X.mask(rng.random(X.shape) < 0.1)
    return X.assign(kind=pd.Categorical.from_codes(codes, [f"k{at}" for at in range(levels)])) if labelled else X, y


def fitted(library, X, y, depth, **more):
    """Return a model and its library's raw prediction."""
    if library == "xgboost":
        options = {"enable_categorical": True, "objective": "reg:gamma", "n_jobs": 1}
        model = xgb.XGBRegressor(n_estimators=12, max_depth=depth, **options, **more).fit(X, y)
        return model, lambda rows: model.predict(rows, output_margin=True).astype(float)
    if library == "lightgbm":
        options = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}
        model = lgb.LGBMRegressor(n_estimators=12, max_depth=depth, **options, **more).fit(X, y)
        return model, lambda rows: model.predict(rows, raw_score=True)
    import catboost

    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "cat_features": ["kind"]}
    model = catboost.CatBoostRegressor(12, 0.3, min(depth, 6), **options, **more).fit(X, y)
    return model, model.predict


def case(seed):
    library = ("xgboost", "lightgbm", "catboost")[seed % 3]
    X, y = data(seed, levels=(3, 7, 70)[seed // 3 % 3])
    more = {"lightgbm": {"zero_as_missing": seed % 2 == 0}, "catboost": {"max_ctr_complexity": 1}}.get(library, {})
    if library == "catboost":
        X["kind"] = X.kind.astype(object).fillna("none")
    return X, *fitted(library, X, y, depth=1 + seed * 5 % 8, **more)


def brute_force(predict, X, background, weight):
    """Shapley's formula, on the model's own prediction for every mixture of a row and a background row."""
    n = X.shape[1]
    ours = X.iloc[np.repeat(range(len(X)), len(background))].reset_index(drop=True)
    theirs = background.iloc[np.tile(range(len(background)), len(X))].reset_index(drop=True)
    coalitions = list(product([False, True], repeat=n))
    mixed = [
        pd.DataFrame({name: (ours if own else theirs)[name] for name, own in zip(X, coalition, strict=True)})
        for coalition in coalitions
    ]
    worths = predict(pd.concat(mixed)).reshape(len(coalitions), len(X), -1) @ weight / weight.sum()
    values = np.zeros(X.shape)
    for coalition, worth in zip(coalitions, worths, strict=True):
        for j, own in enumerate(coalition):
            values[:, j] += (1 if own else -1) * worth / (n * comb(n - 1, sum(coalition) - own))
    return values


def same(ours, theirs):
    assert_allclose(ours, theirs, atol=1e-5, rtol=0)


@pytest.mark.parametrize("seed", range(18))
def test_predictions_and_effects_are_the_librarys(seed):
    X, model, predict = case(seed)
    explainer, reference = Explainer(model, always_tables=True), X[seed : seed + 1]
    same(explainer.predict(X), predict(X))
    effects = explainer.effects(X, reference)
    for j, name in enumerate(X):
        same(effects[:, j], predict(X) - predict(X.assign(**{name: reference[name].array.repeat(len(X))})))
        assert not effects[X[name].isin(reference[name]), j].any()
    values, expected, again = explainer.values_and_effects(X, reference)
    same(again, effects)
    same(values, explainer.second_opinion(X))
    same(values.sum(axis=1) + expected, predict(X))


@pytest.mark.parametrize("seed", range(18))
def test_background_values_equal_brute_force(seed):
    X, model, predict = case(seed)
    rows, background, weight = X[:6], X[50:90], np.random.default_rng(seed).exponential(size=40).round(1)
    result = explain(model, rows, background=background, background_weight=weight)
    same(result.values, brute_force(predict, rows, background, weight))
    same(result.base_values, np.average(predict(background), weights=weight))


@pytest.mark.parametrize("seed", range(6))
def test_background_values_equal_shaps(seed):
    X, y = data(seed, labelled=False)
    # shap's own walker rounds values near a split point its own way, so keep them away from one.
    X = (10 * X.fillna(0.3)).round()
    model, _ = fitted(("xgboost", "lightgbm")[seed % 2], X, y, depth=2 + seed)
    X += 0.25
    theirs = shap.TreeExplainer(model, X[100:200], feature_perturbation="interventional")
    ours = explain(model, X[:30], background=X[100:200])
    same(ours.values, theirs.shap_values(X[:30], check_additivity=False))
    same(ours.base_values, theirs.expected_value)


@pytest.mark.parametrize("seed", range(9))
def test_means_are_those_of_the_rows(seed, monkeypatch):
    monkeypatch.setattr(means, "LEAST_SIDE_ROWS", np.array([0, 20]))
    monkeypatch.setattr(means, "MEMBER_BYTES", 20_000)
    X, model, predict = case(seed)
    rng, explainer = np.random.default_rng(seed), Explainer(model)
    weight = rng.exponential(size=len(X))
    sides = [rng.choice(len(X), size, replace=False) for size in [*rng.integers(1, 30, 20), 300, 399, 1]]
    pairs = [*((at + 1, at) for at in range(19)), (3, 7), (20, 21), (22, 20), (5, 5)]
    for (a, b), mean in zip(pairs, explainer.mean_shap(X, sides, pairs, weight), strict=True):
        rows, background = X.iloc[sides[a]], X.iloc[sides[b]]
        values, expected = explainer.against(rows, background, weight[sides[b]])
        same(mean, np.average(values[..., 0], axis=0, weights=weight[sides[a]]))
        same(mean.sum() + expected, np.average(predict(rows), weights=weight[sides[a]]))


@pytest.mark.parametrize("seed", range(6))
def test_a_feature_with_one_value_on_both_sides_gets_exactly_nothing(seed):
    X, model, _ = case(seed)
    X, weight = X.assign(kind=X.kind.array[[3] * len(X)], b=np.nan), np.linspace(0.1, 3, len(X))
    explainer = Explainer(model)
    values = explainer.against(X[:100], X[100:], weight[100:])[0][..., 0]
    mean = explainer.mean_shap(X, [np.arange(100), np.arange(100, 400)], [(0, 1)], weight)
    for result in (values, mean):
        assert not result[:, [1, 4]].any() and result.any()


def test_catboosts_combinations_are_shared_as_it_shares_them():
    import catboost

    X, y = data(0, rows=1500)
    X = X.assign(kind=X.kind.astype(object).fillna("none"), d=(X.d.fillna(0) * 2).astype(int).astype(str))
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "cat_features": ["kind", "d"]}
    model = catboost.CatBoostRegressor(200, depth=4, **options).fit(X, y)
    explainer = Explainer(model)
    assert any(len(level) > 1 for tree in explainer.model.symmetric.trees for level in tree.levels)
    theirs = model.get_feature_importance(catboost.Pool(X[:50], cat_features=["kind", "d"]), type="ShapValues")
    same(explainer.second_opinion(X[:50]), theirs[:, :-1])
    peers = X[X.kind == "k1"]
    result = explain(model, peers[:20], background=peers)
    same(result.values.sum(axis=1), model.predict(peers[:20]) - model.predict(peers).mean())
    assert not result.values[:, 4].any()


def test_results_do_not_depend_on_threads_or_slices(monkeypatch):
    X, y = data(0, rows=5000)
    explainer = Explainer(fitted("xgboost", X, y, depth=6)[0])

    def results():
        mean = explainer.mean_shap(X, [np.arange(3000), np.arange(3000, 5000)], [(0, 1)])
        return np.concatenate([explainer.against(X, X[:700])[0][..., 0], explainer.effects(X, X[:1]), mean])

    usual = results()
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    assert_array_equal(results(), usual)
    for limit in ("SLICE_BYTES", "WAVE_BYTES", "BATCH_BYTES"):
        monkeypatch.setattr(engine, limit, 20_000)
    same(results(), usual)


def test_fifty_thousand_categories():
    """A curve with a leaf for each of them, and grown trees that split on them too."""
    levels, rng = 50_000, np.random.default_rng(0)
    X = np.column_stack([rng.integers(levels, size=3000), rng.normal(size=3000)]).astype(np.float32)
    X[:3, 0] = np.nan, levels - 1, 0
    data = xgb.DMatrix(X, X[:, 1] * (X[:, 0] % 3 == 0) * 1.0, feature_types=["c", "q"], enable_categorical=True)
    booster = xgb.train({"max_depth": 3, "nthread": 1}, data, 2)
    grown = Explainer(booster)
    forest, n, effect = grown.engines[0].forest, len(grown.engines[0].forest.left), rng.normal(size=levels)

    # Node i has the children 2i + 1 and 2i + 2, and the last `levels` nodes are the leaves.
    nodes = np.arange(2 * levels - 1)
    is_split, under = nodes < levels - 1, [[code] for code in range(1 - levels, levels)]
    for node in range(levels - 2, -1, -1):
        under[node] = under[2 * node + 1] + under[2 * node + 2]
    count = np.array([len(under[2 * node + 1]) if node < levels - 1 else 0 for node in nodes])
    curve = {
        "roots": [n],
        "left": np.where(is_split, n + 2 * nodes + 1, -1),
        "right": np.where(is_split, n + 2 * nodes + 2, -1),
        "threshold": np.full(len(nodes), np.nan),
        "value": np.append(np.zeros(levels - 1), effect),
        "cover": [len(own) for own in under],
        "category_start": len(forest.categories) + np.cumsum(count) - count,
        "category_count": count,
        "categories": [code for node in range(levels - 1) for code in under[2 * node + 1]],
    } | dict.fromkeys(["feature", "missing_left", "zero_missing"], 0 * nodes)
    joined = {
        key: np.append(getattr(forest, key), own).astype(getattr(forest, key).dtype) for key, own in curve.items()
    }
    both = Explainer(booster, always_tables=True)
    both.engines = [engine.Engine(forest._replace(**joined), grown.inputs)]

    own = effect[np.nan_to_num(X[:, 0], nan=under[0][-1]).astype(int)]  # a missing value keeps to the right
    first = np.array([1, 0])
    same(both.predict(X), booster.inplace_predict(X) + own)
    values, _, effects = both.values_and_effects(X, X[1:2])
    same(values, booster.predict(data, pred_contribs=True)[:, :-1] + np.outer(own - effect.mean(), first))
    moved = booster.inplace_predict(np.where(first, X[1], X))
    same(effects[:, 0], booster.inplace_predict(X) - moved + own - own[1])
    same(both.against(X, X)[0][..., 0], grown.against(X, X)[0][..., 0] + np.outer(own - own.mean(), first))


@pytest.mark.parametrize("params", [{"max_depth": 1}, {"gamma": 1e9}, {"max_depth": 3}], ids=str)
@pytest.mark.parametrize("rows", [0, 1, 40])
def test_plain_models_and_few_rows(params, rows):
    X, y = data(0)
    model = xgb.train(params, xgb.DMatrix(X, y, enable_categorical=True), 6)
    explainer, raw = Explainer(model, always_tables=True), model.inplace_predict(X)
    same(explainer.predict(X[:rows]), raw[:rows])
    values, expected, effects = explainer.values_and_effects(X[:rows], X[:1])
    same(values.sum(axis=1) + expected, raw[:rows])
    assert effects.shape == values.shape and not effects[:1].any()
    same(explainer.interactions(X[:rows])[0][..., 0].sum(axis=2), values)
    same(explainer.against(X[:rows], X)[0].sum(axis=(1, 2)), raw[:rows] - raw.mean())
    some = X.index <= rows
    same(explainer.mean_shap(X, [some, ~some], [(0, 1)]).sum(), raw[some].mean() - raw[~some].mean())


def test_covers_are_the_weights_that_reach_each_node():
    X, y = data(0, rows=3000)
    weight = np.random.default_rng(0).integers(1, 4, len(X))
    model = xgb.train({"max_depth": 5}, xgb.DMatrix(X, y, weight=weight, enable_categorical=True), 5)
    explainer = Explainer(model)
    (own,) = explainer.engines
    same(own.covers(explainer.inputs.columns(X), weight), own.forest.cover)


def test_paths_too_long_for_tables_have_effects_but_no_background():
    X = np.tile(np.eye(20), (5, 1))
    model = xgb.train({"max_depth": 19, "lambda": 0}, xgb.DMatrix(X, X @ 1.5 ** -np.arange(20.0)), 1)
    effects = Explainer(model).effects(X, np.zeros((1, 20)))
    same(effects, X * (model.inplace_predict(X) - model.inplace_predict(0 * X))[:, None])
    with pytest.raises(ValueError, match="over 15 features on one path"):
        explain(model, X, background=X)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"background": 0}, "no rows with any weight"),
        ({"background": 3, "background_weight": [0, 0, 0]}, "no rows with any weight"),
        ({"background": 3, "background_weight": [1, 1]}, "must be 3 numbers"),
        ({"background": 3, "background_weight": [1, -1, 1]}, "negative"),
        ({"background": 3, "background_weight": [1, np.nan, 1]}, "missing"),
        ({"background_weight": [1]}, "needs a background"),
    ],
)
def test_a_bad_background_is_refused(given, message):
    X, model, _ = case(0)
    with pytest.raises(ValueError, match=message):
        explain(model, X, **given | ({"background": X[: given["background"]]} if "background" in given else {}))
