"""The engine against the libraries' own values, and against Shapley's formula."""

import json
import os
import shutil
import subprocess
import sys
from itertools import combinations
from math import factorial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shap
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

from shap_assets import explain, explain_interactions
from shap_assets.treeshap import Explainer, codes, engine

XGBOOST_OBJECTIVES = [
    *("reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie", "binary:logistic", "reg:logistic"),
    *("binary:logitraw", "binary:hinge", "reg:absoluteerror", "reg:pseudohubererror", "reg:squaredlogerror"),
    *("reg:quantileerror", "survival:cox", "survival:aft", "multi:softprob", "rank:pairwise", "reg:squaredlog1perror"),
]
LIGHTGBM_OBJECTIVES = ["regression", "poisson", "gamma", "tweedie", "binary", "multiclass", "huber", "quantile"]


def data(seed, rows=500, features=7, levels=9):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, features)).round(1), columns=[f"x{j}" for j in range(features)])
    signal = np.sin(X).sum(axis=1) / np.sqrt(features) + X.x0 * X.x1 / 3
    X = X.mask(rng.random(X.shape) < 0.08)
    codes = rng.integers(-1, levels, rows)
    X["kind"] = pd.Categorical.from_codes(codes, [f"k{at}" for at in range(levels)])
    return X, np.exp((signal + np.cos(codes) + rng.normal(size=rows) / 2) / 2).to_numpy()


def label(objective, y):
    if objective.startswith("multi"):
        return np.digitize(y, [0.8, 1.4])
    return y > 1 if objective.startswith(("binary", "rank", "reg:logistic")) else y


def matrix(X, y=None, **options):
    return xgb.DMatrix(X, y, enable_categorical=True, **options)


def tabulated(model, X, interactions=False):
    """Values from the tables, however few the rows, with the expected value as a last column."""
    explainer = Explainer(model, always_tables=True)
    assert all(own.can_tabulate for own in explainer.engines)
    if interactions:
        return np.moveaxis(explainer.interactions(X)[0], -1, 1).squeeze()
    values, expected = explainer.values(X)
    return np.concatenate([values, np.tile(expected, (len(X), 1, 1))], axis=1).transpose(0, 2, 1).squeeze()


def same(ours, theirs):
    assert_allclose(ours, np.reshape(theirs, ours.shape), atol=1e-5, rtol=0)


@pytest.mark.parametrize("seed", range(48))
def test_random_xgboost_models(seed):
    objective = XGBOOST_OBJECTIVES[seed % len(XGBOOST_OBJECTIVES)]
    X, y = data(seed, features=(3, 7, 20)[seed % 3], levels=(3, 9, 100)[seed // 16])
    params = {"objective": objective, "max_depth": 1 + seed % 12, "eta": 0.2, "min_child_weight": 0.1, "nthread": 1}
    params |= {"multi:softprob": {"num_class": 3}, "reg:quantileerror": {"quantile_alpha": 0.3}}.get(objective, {})
    bounds = {"label_lower_bound": y, "label_upper_bound": y} if objective == "survival:aft" else {}
    model = xgb.train(params, matrix(X, label(objective, y), **bounds), 8)
    fresh = data(seed + 100, 80, X.shape[1] - 1, len(X.kind.cat.categories))[0]
    same(tabulated(model, fresh), model.predict(matrix(fresh), pred_contribs=True))
    theirs = model.predict(matrix(fresh[:10]), pred_interactions=True)
    same(tabulated(model, fresh[:10], interactions=True), theirs[..., :-1, :-1])


@pytest.mark.parametrize("seed", range(24))
def test_random_lightgbm_models(seed):
    objective = LIGHTGBM_OBJECTIVES[seed % 8]
    X, y = data(seed, levels=(3, 9, 100)[seed % 3])
    params = {
        "objective": objective,
        "max_depth": 1 + seed % 12,
        "num_leaves": 60,
        "min_data_in_leaf": 3,
        "verbose": -1,
    }
    params |= {"min_data_per_group": 2, "cat_smooth": 1, "zero_as_missing": seed % 5 == 0, "num_threads": 1}
    params |= {"num_class": 3} if objective == "multiclass" else {}
    train = X.fillna({"x0": 0.5}) if seed % 2 else X  # so that some NaN is new to the model
    model = lgb.train(params, lgb.Dataset(train, label(objective, y)), 8)
    theirs = model.predict(X, pred_contrib=True)
    same(tabulated(model, X), theirs)


def coalition_value(node, row, known):
    if "leaf" in node:
        return node["leaf"]
    children = {child["nodeid"]: child for child in node["children"]}
    if node["split"] not in known:
        return sum(c["cover"] / node["cover"] * coalition_value(c, row, known) for c in children.values())
    x = np.float32(row[node["split"]])
    side = "missing" if np.isnan(x) else "yes" if x < np.float32(node["split_condition"]) else "no"
    return coalition_value(children[node[side]], row, known)


def lightgbm_coalition_value(node, row, known):
    if "leaf_value" in node:
        return node["leaf_value"]
    children, name = [node["left_child"], node["right_child"]], row.index[node["split_feature"]]
    if name not in known:
        counts = [child.get("leaf_count", child.get("internal_count")) for child in children]
        return np.average([lightgbm_coalition_value(child, row, known) for child in children], weights=counts)
    if node["decision_type"] == "==":
        left = str(row[name])[1:] in node["threshold"].split("||")  # the label k3 has the code 3
    else:
        left = node["default_left"] if np.isnan(row[name]) else row[name] <= node["threshold"]
    return lightgbm_coalition_value(children[not left], row, known)


@pytest.mark.parametrize("seed", range(6))
def test_equals_shapleys_formula(seed):
    X, y = data(seed, features=4)
    if seed % 2:
        params = {"max_depth": 5, "min_data_in_leaf": 5, "min_data_per_group": 5, "learning_rate": 1, "verbose": -1}
        model, worth = lgb.train(params, lgb.Dataset(X, y), 3), lightgbm_coalition_value
        trees = [tree["tree_structure"] for tree in model.dump_model()["tree_info"]]
    else:
        X = X.drop(columns="kind")
        model, worth = xgb.train({"max_depth": 5}, matrix(X, y), 3), coalition_value
        trees = [json.loads(tree) for tree in model.get_dump(with_stats=True, dump_format="json")]
    names, values, pairs = list(X), tabulated(model, X[:5]), tabulated(model, X[:5], interactions=True)

    def index(row, players):
        others, total = [name for name in names if name not in players], 0
        for size in range(len(others) + 1):
            weight = factorial(size) * factorial(len(others) - size) / factorial(len(others) + 1)
            for known in combinations(others, size):
                for count in range(len(players) + 1):
                    for joined in combinations(players, count):
                        value = sum(worth(tree, row, {*known, *joined}) for tree in trees)
                        total += weight * (-1) ** (len(players) - count) * value
        return total

    for at, row in X[:5].iterrows():
        same(values[at, :-1], [index(row, [name]) for name in names])
        for f, g in combinations(range(len(names)), 2):
            same(pairs[at, [f, g], [g, f]], [index(row, [names[f], names[g]]) / 2] * 2)


@pytest.mark.filterwarnings("ignore:.*dart")
@pytest.mark.parametrize(
    "params",
    [
        {"booster": "dart", "rate_drop": 0.4},
        {"tree_method": "exact", "gamma": 2, "max_depth": 8},  # leaves pruned nodes behind
        {"gamma": 1e9},  # single leaves
        {"num_parallel_tree": 3, "subsample": 0.6},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40},
    ],
    ids=str,
)
def test_unusual_boosters(params):
    X, y = data(0)
    X = X.drop(columns="kind")
    model = xgb.train(params, matrix(X, y), 10)
    ours = tabulated(model, X)
    same(ours.sum(axis=1), model.predict(matrix(X), output_margin=True))
    same(ours, model.predict(matrix(X), pred_contribs=True))


def test_zero_cover_gives_numbers_that_add_up():
    X, y = data(0)
    X = X.drop(columns="kind")
    model = xgb.train({"max_depth": 6}, matrix(X, y), 3)
    refresh = {"process_type": "update", "updater": "refresh", "refresh_leaf": 0}
    with pytest.warns(UserWarning, match="updater"):
        model = xgb.train(refresh, matrix(X[:10], y[:10]), 3, xgb_model=model)
    assert "cover=0\n" in model.get_dump(with_stats=True)[0]
    same(tabulated(model, X).sum(axis=1), model.predict(matrix(X), output_margin=True))


@pytest.mark.parametrize("rows", [1, 400])  # through shap, and by tables
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_wrappers_stop_early_and_match_by_name_and_label(library, rows):
    (X, y), (held, held_y) = data(0), data(1)
    if library == "xgboost":
        model = xgb.XGBRegressor(early_stopping_rounds=3, enable_categorical=True)
        model.fit(X, y, eval_set=[(held, held_y)], verbose=False)
        assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    else:
        model = lgb.LGBMRegressor(learning_rate=0.5, verbose=-1, min_data_per_group=5)
        model.fit(X, y, eval_X=held, eval_y=held_y, callbacks=[lgb.early_stopping(3, verbose=False)])
    X = X[:rows]
    shuffled = X[X.columns[::-1]].assign(
        extra=1, kind=X.kind.cat.set_categories(["unused", *X.kind.cat.categories[::-1]])
    )
    result = explain(model, shuffled)
    assert isinstance(result, shap.Explanation) and result.feature_names == list(X)
    same(result.values.sum(axis=1) + result.base_values, model.predict(X))
    same(explain_interactions(model, shuffled).values.sum(axis=2), result.values)

    with pytest.warns(UserWarning, match="'kind' has categories .* not seen.*new"):
        unseen = explain(model, X.assign(kind="new"))
    same(unseen.values, explain(model, X.assign(kind=None)).values)
    with pytest.raises(ValueError, match=r"lacks the model's features \['x2'\]"):
        explain(model, X.drop(columns="x2"))


def test_a_sentinel_for_missing():
    X, y = data(0)
    X = X.drop(columns="kind").fillna(-999).to_numpy()
    model = xgb.XGBRegressor(n_estimators=10, missing=-999).fit(X, y)
    theirs = model.get_booster().predict(matrix(X[:30], missing=-999), pred_interactions=True)
    same(tabulated(model, X[:30], interactions=True), theirs[:, :-1, :-1])


@pytest.mark.parametrize("seed", range(20))
def test_codes_are_ranks_however_the_split_points_lie(seed):
    rng = np.random.default_rng(seed)
    extremes = [-np.inf, -1e308, -1e-35, 0, 5e-324, 1e308, np.inf]
    points = rng.lognormal(0, seed, (0, 1, 2, 40, 3000)[seed % 5])
    edges = np.unique([*points, *rng.choice(extremes, seed // 5)])
    values = np.concatenate([edges, np.nextafter(edges, 0), rng.normal(size=50), extremes, [np.nan]])
    found, seen = np.empty(len(values), np.uint16), np.zeros(len(edges) + 2, bool)
    codes.encode(values, edges, found, seen, np.zeros(codes.BUCKETS + 1, np.int32))
    assert_array_equal(found, [*np.searchsorted(edges, values[:-1], "right"), len(edges) + 1])
    assert_array_equal(np.flatnonzero(seen), np.unique(found))


@pytest.mark.parametrize("rows", [1, 16, 17, 1025, 2047])
def test_wide_models_at_any_number_of_rows(rows):
    X, y = data(0, rows=2047, features=70)
    model = xgb.train({"max_depth": 6, "colsample_bynode": 0.3}, matrix(X, y), 12)
    same(tabulated(model, X[:rows]), model.predict(matrix(X[:rows]), pred_contribs=True))
    theirs = model.predict(matrix(X[:rows][-3:]), pred_interactions=True)[:, :-1, :-1]
    same(tabulated(model, X[:rows], interactions=True).reshape(rows, 71, 71)[-3:], theirs)


def test_thousands_of_categories():
    X, y = data(0, rows=20_000, features=2, levels=5000)
    model = xgb.train({"max_depth": 5, "max_cat_threshold": 500}, matrix(X, y), 4)
    same(tabulated(model, X)[:200], model.predict(matrix(X[:200]), pred_contribs=True))


def test_labels_beyond_ascii_are_matched():
    X, y = data(0, levels=3)
    X["kind"] = X.kind.cat.rename_categories(["Région 1", "Région 2", "Ünï"])
    model = xgb.train({}, matrix(X, y), 5)
    same(tabulated(model, X.astype({"kind": object})), model.predict(matrix(X), pred_contribs=True))
    with pytest.warns(UserWarning, match="not seen"):  # though cut short, it would be a label of the model's
        explain(model, X.assign(kind="Région 10"))


def test_paths_too_long_for_tables_fall_back():
    X = np.tile(np.eye(20), (5, 1))
    model = xgb.train({"max_depth": 19, "lambda": 0}, matrix(X, X @ 1.5 ** -np.arange(20.0)), 1)
    assert not Explainer(model).engines[0].can_tabulate
    result = explain(model, X)
    same(result.values.sum(axis=1) + result.base_values, model.predict(matrix(X)))


def test_catboost():
    import catboost

    X, y = data(0)
    X["kind"] = X.kind.astype(object).fillna("none")
    model = catboost.CatBoostRegressor(20, verbose=0, cat_features=["kind"], allow_writing_files=False).fit(X, y)
    result = explain(model, X[X.columns[::-1]])
    same(result.values.sum(axis=1) + result.base_values, model.predict(X))


def test_results_do_not_depend_on_threads_or_slices(monkeypatch):
    X, y = data(0, rows=3000, features=20)
    model = xgb.train({"max_depth": 6}, matrix(X, y), 20)
    usual = tabulated(model, X)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 5)
    monkeypatch.setattr("shap_assets.machine.cores", lambda: 5)
    assert_array_equal(tabulated(model, X), usual)
    for limit in ("SLICE_BYTES", "WAVE_BYTES", "BATCH_BYTES"):
        monkeypatch.setattr(engine, limit, 50_000)
    same(tabulated(model, X), usual)
    assert explain(model, X[:0]).values.shape == (0, 21)


@pytest.mark.filterwarnings("ignore")
def test_shaps_plots_take_the_result():
    import matplotlib

    matplotlib.use("Agg")
    X, y = data(0)
    result = explain(xgb.train({}, matrix(X, y), 5), X)
    assert shap.plots.beeswarm(result, show=False).collections
    assert shap.plots.scatter(result[:, "x0"], show=False).collections
    matplotlib.pyplot.close("all")
    labels = [text.get_text() for text in shap.plots.waterfall(result[0], show=False).figure.axes[0].get_yticklabels()]
    assert f"{X.kind[0]} = kind" in labels


@pytest.mark.parametrize("kind", ["arrow", "polars", "lazy"])
def test_other_tables_are_matched_by_name_and_label(kind):
    import polars

    X, y = data(0)
    model = xgb.train({}, matrix(X, y), 5)
    table = pa.table(X[X.columns[::-1]][::-1].reset_index(drop=True))
    given = {"arrow": table, "polars": polars.from_arrow(table), "lazy": polars.from_arrow(table).lazy()}[kind]
    same(explain(model, given).values[::-1], model.predict(matrix(X), pred_contribs=True)[:, :-1])
    same(explain(model, X, background=given).base_values.mean(), model.predict(matrix(X)).mean())


def test_sparse_and_packed_rows_are_refused_plainly():
    from scipy import sparse

    X, y = data(0)
    X = X.drop(columns="kind").to_numpy()
    model = xgb.train({}, matrix(X, y), 2)
    for given, message in [(sparse.csr_array(X), "X is sparse"), (matrix(X), "not a DMatrix")]:
        with pytest.raises(TypeError, match=message):
            explain(model, given)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_unsigned_labels(dtype):
    X = pd.DataFrame(
        {"code": pd.Categorical(np.array([1, 2, np.iinfo(dtype).max - 1, np.iinfo(dtype).max] * 50, dtype))}
    )
    model = xgb.train({}, matrix(X, [1, 2, 3, 4] * 50), 5)
    same(tabulated(model, X), model.predict(matrix(X), pred_contribs=True))


@pytest.mark.parametrize("named", ["auto", ["zone"], ["zone", "kind"]])
@pytest.mark.parametrize("as_values", [False, True])
def test_lightgbm_labels_find_their_columns(named, as_values):
    X, y = data(0, features=3)
    band = pd.cut(X.x0, [-9, -1, 0, 1, 9], labels=[25, 40, 60, 90])
    X = X.assign(x0=(X.x2 > 0).astype(int), x1=band, zone=np.arange(len(X)) % 4)[["x0", "x1", "zone", "kind"]]
    model = lgb.LGBMRegressor(n_estimators=10, verbose=-1, min_data_per_group=5)
    model.fit(X, y + X.zone % 2, categorical_feature=named)
    given = X.astype({"x1": float, "kind": object}) if as_values else X
    same(tabulated(model, given), model.predict(X, pred_contrib=True))


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary:logistic", "base_score": 1e-8},
        {"objective": "reg:logistic", "base_score": 1 - 1e-7},
        {"objective": "count:poisson", "base_score": 1e-9},
        {"objective": "reg:expectileerror", "expectile_alpha": 0.8},
    ],
    ids=str,
)
def test_the_base_value_is_the_librarys(params):
    X, y = data(0)
    model = xgb.train(params | {"min_child_weight": 0}, matrix(X, y > 1), 5)
    result, theirs = explain(model, X), model.predict(matrix(X), output_margin=True)
    size = max(np.abs(theirs).max(), 1)  # some run to 30, where float32 has fewer decimals
    same((result.values.sum(axis=1) + result.base_values) / size, theirs / size)


def test_values_that_miss_the_models_prediction_are_refused(monkeypatch):
    import catboost

    X, y = data(0)
    X = X.drop(columns="kind")
    options = {"grow_policy": "Lossguide", "verbose": 0, "allow_writing_files": False, "min_data_in_leaf": 30}
    with pytest.raises(ValueError, match=r"miss the model's own prediction.*grow_policy"):
        explain(catboost.CatBoostRegressor(20, **options).fit(X, y), X)
    monkeypatch.setattr("shap_assets.treeshap.readers.xgboost.Reader._intercepts", lambda *_: np.zeros(1))
    with pytest.raises(ValueError, match="miss the model's own prediction"):
        explain(xgb.train({}, matrix(X, y), 5), X)


def test_a_booster_takes_rounds_and_a_marker_for_missing():
    X, y = data(0)
    X = X.drop(columns="kind").fillna(-999)
    model = xgb.train({}, matrix(X, y, missing=-999), 9)
    model.set_attr(best_iteration="2")
    with pytest.warns(UserWarning, match="first 3 rounds.*all 9"):
        explain(model, X)
    theirs = model.predict(matrix(X, missing=-999), pred_contribs=True)
    same(explain(model, X, rounds=9, missing=-999).values, theirs[:, :-1])


def test_the_kernels_cache_follows_all_the_source_and_is_optional(tmp_path):
    package = shutil.copytree(
        Path(codes.__file__).parents[1], tmp_path / "shap_assets", ignore=shutil.ignore_patterns("__pycache__")
    )
    code = """import numpy as np
from shap_assets.treeshap.walk import Sets, _list
zero, one = np.zeros(1, int), np.ones(1, int)
sets = Sets(zero, one, zero, np.zeros(1, np.uint64))
_list(sets, zero, zero, one, one)
print(sets.bits[0], len(_list.stats.cache_hits))"""
    nowhere = str(tmp_path / "shap_assets" / "py.typed" / "home")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "PYTHONPATH"))}
    environment |= {"HOME": nowhere, "XDG_CACHE_HOME": nowhere}

    def run():
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True).split()

    assert (run(), run()) == (["2", "0"], ["2", "1"])
    called = package / "treeshap" / "bits.py"
    called.write_text(called.read_text().replace("^= ONE <<", "^= (ONE + ONE) <<"))
    assert run() == ["4", "0"]
    shutil.rmtree(package / "treeshap" / "__pycache__")
    (package / "treeshap" / "__pycache__").touch()  # a file in its place stops even root from writing there
    assert run() == ["4", "0"]


def test_explain_does_not_import_dagster():
    code = "import sys; from shap_assets import explain; sys.exit('dagster' in sys.modules or 'duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
