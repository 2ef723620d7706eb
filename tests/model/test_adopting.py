"""Teams' own models, against their libraries' own prices."""

import json
import pickle
import subprocess
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from support import TUNED, target

from shap_assets import explain
from shap_assets.errors import UserError
from shap_assets.model.adopting import adopt
from shap_assets.model.features import Feature
from shap_assets.reading import values
from shap_assets.settings.model import Model

FEATURES = ["state", "units", "construction", "year_built", "deductible", "wind_cover"]


def own_model(book, library, offset):
    """Fit claim frequency as a team might, and return each policy's rate."""
    frame = book.frame
    X = frame[FEATURES].astype({"state": "category", "construction": "category", "year_built": float})
    X["state"] = X.state.cat.reorder_categories(X.state.cat.categories[::-1])
    margin = np.log(frame.exposure)
    y, weight = (frame.claims, None) if offset else (frame.claims / frame.exposure, frame.exposure)
    path = book.folder / "theirs.json"
    if library == "xgboost":
        data = xgb.DMatrix(X, y, weight=weight, base_margin=margin if offset else None, enable_categorical=True)
        model = xgb.train({"objective": "count:poisson", "max_depth": 2}, data, 40)
        rate = model.predict(xgb.DMatrix(X, base_margin=0 * margin if offset else None, enable_categorical=True))
    elif library == "lightgbm":
        data = lgb.Dataset(X, y, weight=weight, init_score=margin if offset else None)
        model = lgb.train({"objective": "poisson", "verbose": -1, "num_leaves": 4, "learning_rate": 0.3}, data, 40)
        rate = model.predict(X)
    else:
        import catboost

        X = X.astype({"state": object, "construction": object}).fillna({"construction": "(missing)"})
        model = catboost.CatBoostRegressor(60, 0.2, 2, loss_function="Poisson", verbose=0, allow_writing_files=False)
        model.fit(catboost.Pool(X, y, ["state", "construction"], weight=weight, baseline=margin if offset else None))
        rate = model.predict(X)
    model.save_model(str(path))
    book.set(
        target=target("frequency"), model=TUNED | {"path": path.name, "offset": offset}, relativities={"refits": 4}
    )
    return rate


@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_an_existing_model_is_explained(book, library, offset):
    rate = own_model(book, library, offset)
    book.publish()
    assert_allclose(book.query("FROM predictions").predicted, rate, rtol=1e-5)
    assert list(book.query("FROM features ORDER BY position").feature) == FEATURES
    assert book.value("SELECT count(ci_low) FROM relativities") == 0
    assert book.cli("report") == 0
    assert "trained elsewhere" in (book.folder / "book-report.html").read_text()


def test_a_category_that_an_existing_model_has_not_seen_is_counted(book):
    own_model(book, "xgboost", offset=False)
    book.save(book.frame.assign(state=book.frame.state.mask(book.frame.index < 7, "ZZ")))
    book.publish()
    assert book.value("SELECT n_unseen FROM features WHERE feature = 'state'") == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"offset": False}}, "offset.*is_balanced failed"),
        ({"model": {"offset": None}}, "needs offset = true or false"),
        ({"features": {"boolean": []}}, "has the features .*wind_cover.* but"),
        (
            {"features": {"numeric": ["units", "year_built"], "categorical": ["state", "construction", "deductible"]}},
            "takes 'deductible' as numeric",
        ),
        ({"model": {"path": "pickled.json"}}, "pickle"),
        ({"model": {"path": "linear.json"}}, "reg:squarederror.*log link"),
        ({"model": {"path": "cut.json"}}, "cut.json cannot be used"),
    ],
)
def test_an_existing_model_that_does_not_fit_is_refused(book, change, message):
    own_model(book, "xgboost", offset=True)
    (book.folder / "pickled.json").write_bytes(pickle.dumps({}))
    (book.folder / "cut.json").write_bytes((book.folder / "theirs.json").read_bytes()[:500])
    xgb.train({}, xgb.DMatrix(book.frame[["units"]], book.frame.claims), 1).save_model(book.folder / "linear.json")
    with pytest.raises(UserError, match=message):
        book.set(**change).publish()
    assert not book.database.exists()


# Below, a model is trained on labels as its team had them, and adopted on policies as reading tidies them.

KINDS = {"age": "numeric", "region": "categorical"}
LIBRARIES = ["xgboost", "lightgbm", "catboost"]


def risks(labels, n=600):
    rng = np.random.default_rng(0)
    level = rng.integers(len(labels), size=n)
    X = pd.DataFrame({"age": rng.integers(18, 80, n).astype(float), "region": pd.Series(labels).take(level).array})
    return X, rng.poisson(np.exp(level / 2 - X.age / 80))


def catboost_model(**options):
    import catboost

    options = {"iterations": 25, "depth": 3, "cat_features": ["region"], "learning_rate": 0.3} | options
    return catboost.CatBoostRegressor(
        loss_function="Poisson", verbose=0, allow_writing_files=False, thread_count=1, **options
    )


def saved(model, folder):
    file = folder / "model.json"
    model.save_model(str(file))
    return file.read_bytes()


def trained(library, X, y, folder):
    """Return the model's file and its own log prices."""
    if library == "catboost":
        model = catboost_model().fit(X, y)
        return saved(model, folder), model.predict(X, "RawFormulaVal")
    X = X.astype({"region": "category"})
    if library == "xgboost":
        model = xgb.XGBRegressor(objective="count:poisson", n_estimators=10, enable_categorical=True, n_jobs=1)
        return saved(model.fit(X, y), folder), model.predict(X, output_margin=True)
    model = lgb.LGBMRegressor(objective="poisson", n_estimators=10, min_data_per_group=5, verbose=-1, n_jobs=1)
    return saved(model.fit(X, y).booster_, folder), model.predict(X, raw_score=True)


def policies(X, **respelt):
    region = pa.array([respelt.get(str(label), str(label)) for label in X.region], pa.string())
    return pa.table({"age": X.age, "region": values.labels(region).values})


def adopted(content, rows, kinds=KINDS, **settings):
    return adopt(content, rows, "frequency", kinds, Model(path="theirs", offset=False, **settings))


def prices_as(model, rows, raw):
    shap, baseline, log_predicted = model.explain(rows)
    for ours in (log_predicted, baseline + shap.sum(axis=1), model.reference_prediction(rows)):
        assert_allclose(ours, raw, atol=1e-5)
    assert_allclose(shap, model.reference_shap(rows), atol=1e-5)


def n_unseen(model, rows):
    return int(np.isnan(model.features[1].numbers(rows["region"].drop_null())).sum())


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("labels", "respelt"),
    [
        (["A   ", " B", "North  East", "d"], {"d": "D"}),
        (["True", "False"], {"True": "true", "False": "false"}),
        (["True", "False"], {"True": "1", "False": "0"}),
        ([2134, 501, 90210], {"2134": "02134", "501": "00501"}),
        (["02134", "00501", "90210"], {"02134": "2134", "00501": "501"}),
        (["1.0", "2.0", "3.5"], {}),
        (["A", "nan", "C"], {"nan": ""}),
        (["A", "", "C"], {}),
    ],
    ids=str,
)
def test_a_model_gets_the_labels_it_was_trained_on(library, labels, respelt, tmp_path):
    X, y = risks(labels)
    content, raw = trained(library, X, y, tmp_path)
    rows = policies(X, **respelt)
    model = adopted(content, rows)
    prices_as(model, rows, raw)
    assert n_unseen(model, rows) == 0


@pytest.mark.parametrize("library", LIBRARIES)
def test_new_labels_are_counted_and_doubtful_ones_refused(library, tmp_path):
    X, y = risks(["A", "B", "C", "Unknown"])
    content, raw = trained(library, X, y, tmp_path)
    rows = policies(X.assign(region=X.region.mask(X.index < 7, "Z")))
    assert n_unseen(adopted(content, rows), rows) == 7

    with pytest.raises(UserError, match=r"'Unknown'.*missing_label"):
        adopted(content, policies(X, Unknown=""))
    prices_as(adopted(content, policies(X, Unknown=""), missing_label="Unknown"), policies(X, Unknown=""), raw)
    with pytest.raises(UserError, match="'North'"):
        adopted(content, policies(X, A="North", B="South", C="East", Unknown="West"))

    X, y = risks(["A", "B", "B ", "C"])
    with pytest.raises(UserError, match=r"\['B', 'B '\], which are read as one"):
        adopted(trained(library, X, y, tmp_path)[0], policies(X))
    X, y = risks([7, 8, 9, 10])
    with pytest.raises(UserError, match="'007'"):
        adopted(trained(library, X, y, tmp_path)[0], policies(X, **{"8": "007", "7": "07"}))


@pytest.mark.filterwarnings("ignore:.*old encoding")
@pytest.mark.parametrize("labels", [["Bern", "Genève", "Zürich", "Łódź"], ["Bern", "Zé"], ["Bern", "Zéro"]], ids=str)
def test_labels_that_xgboost_3_2_garbled_are_refused_even_if_saved_again(labels, tmp_path):
    X, y = risks(labels)
    old = json.loads(trained("xgboost", X, y, tmp_path)[0])
    offsets = np.cumsum([0, *map(len, labels)]).tolist()
    stored = np.frombuffer("".join(labels).encode(), np.int8)[: offsets[-1]].tolist()
    old["learner"]["gradient_booster"]["model"]["cats"]["enc"][1] = {"offsets": offsets, "values": stored}
    content = json.dumps(old).encode()
    loaded = xgb.Booster(model_file=bytearray(content))

    for file in (content, bytes(loaded.save_raw("ubj"))):
        with pytest.raises(UserError, match=r"'region'.*garbled"):
            adopted(file, policies(X))
    with pytest.raises(ValueError, match=r"'region'.*garbled"):
        explain(loaded, X)


def test_only_xgboost_is_suspected_of_garbling(tmp_path):
    X, y = risks(["Agnès", "André"])
    content, _ = trained("lightgbm", X, y, tmp_path)
    X = X.assign(region=X.region.mask(X.index < 7, "Andrée"))  # which XGBoost 3.2 would have cut to André
    assert n_unseen(adopted(content, policies(X)), policies(X)) == 7
    with pytest.warns(UserWarning, match="not seen"):
        explain(lgb.Booster(model_str=content.decode()), X)


def test_a_catboost_label_that_cannot_be_found_is_refused_unless_new(tmp_path):
    X, y = risks(["A", "B", "nOrTh   eAsT"])
    content, _ = trained("catboost", X, y, tmp_path)
    with pytest.raises(UserError, match=r"does not know .'nOrTh eAsT'.*new_labels"):
        adopted(content, policies(X))
    assert n_unseen(adopted(content, policies(X), new_labels=True), policies(X)) == (X.region > "B").sum()


def test_catboost_labels_used_only_in_combinations(tmp_path, monkeypatch):
    X, y = risks(["A  ", "B", "C"])
    content, raw = trained("catboost", X, y, tmp_path)
    monkeypatch.setattr("shap_assets.treeshap.readers.catboost.Reader.known", lambda *_: None)
    prices_as(adopted(content, policies(X)), policies(X), raw)


def test_scaled_and_summed_catboost_models(tmp_path):
    import catboost

    X, y = risks(list("ABCD"))
    scaled, other = catboost_model().fit(X, y), catboost_model(depth=2).fit(X, y)
    summed = catboost.sum_models([scaled, other], weights=[0.7, 0.3])
    scaled.set_scale_and_bias(0.9, [0.05])
    for model in (scaled, summed):
        prices_as(adopted(saved(model, tmp_path), policies(X)), policies(X), model.predict(X, "RawFormulaVal"))
    with pytest.raises(UserError, match="grow_policy"):
        adopted(saved(catboost_model(grow_policy="Depthwise").fit(X, y), tmp_path), policies(X))


def test_a_lightgbm_file_from_windows_and_one_cut_short(tmp_path):
    X, y = risks(list("ABCD"))
    content, raw = trained("lightgbm", X, y, tmp_path)
    prices_as(adopted(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"), policies(X)), policies(X), raw)
    with pytest.raises(UserError, match="cannot be used"):
        adopted(content[:2000], policies(X))


def test_lightgbm_labels_go_to_an_ordered_column_not_to_one_of_codes(tmp_path):
    X, y = risks([0, 1, 2, 3])
    X["age"] = pd.cut(X.age, [17, 25, 40, 60, 90], labels=[25, 40, 60, 90])
    model = lgb.LGBMRegressor(objective="poisson", n_estimators=10, verbose=-1, min_data_per_group=5)
    model.fit(X, y, categorical_feature=["region"])
    rows, kinds = pa.table(X.astype(str)), dict.fromkeys(X, "categorical")
    prices_as(adopted(saved(model.booster_, tmp_path), rows, kinds), rows, model.predict(X, raw_score=True))


def test_rounds_are_asked_for_when_the_best_iteration_is_not_the_last(tmp_path):
    X, y = risks(list("ABCD"))
    data = xgb.DMatrix(X.astype({"region": "category"}), y, enable_categorical=True)
    model = xgb.train({"objective": "count:poisson"}, data, 12)
    model.set_attr(best_iteration="3")
    content, rows = saved(model, tmp_path), policies(X)
    with pytest.raises(UserError, match="rounds = 4 to stop there, or rounds = 12"):
        adopted(content, rows)
    with pytest.raises(UserError, match="from 1 to the model's 12"):
        adopted(content, rows, rounds=13)
    for rounds in (4, 12):
        raw = model.predict(data, output_margin=True, iteration_range=(0, rounds))
        prices_as(adopted(content, rows, rounds=rounds), rows, raw)


@pytest.mark.parametrize(("marker", "missing"), [(-999, -999), (-999, False), (9999, 9999), (0, 0)])
def test_a_marker_for_missing_is_asked_for(marker, missing, tmp_path):
    X, y = risks(list("ABCD"))
    X["age"], y = X.age.mask(X.index < 200, marker), y + 3 * (X.index < 200)
    X["region"] = X.region.astype("category").cat.set_categories(["none", *"ABCD"])
    model = xgb.XGBRegressor(objective="count:poisson", n_estimators=10, enable_categorical=True)
    model.set_params(missing=np.nan if missing is False else missing).fit(X, y)
    content, rows = saved(model, tmp_path), policies(X)
    if marker:
        with pytest.raises(UserError, match=f"'age' holds {marker}.*missing = {marker}"):
            adopted(content, rows)
    prices_as(adopted(content, rows, missing=missing), rows, model.predict(X, output_margin=True))


@pytest.mark.parametrize(
    "column",
    [
        pa.chunked_array([["b", None], ["A", "z"]]),
        pa.chunked_array([["b", None], ["A", "z"]], pa.large_string()),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (["b", None], ["A", "z"])]),
        pa.chunked_array([], pa.string()),
    ],
    ids=lambda column: str(column.type),
)
def test_any_column_of_text_is_coded(column):
    codes = Feature("region", "categorical", 0, ["A", "B"]).numbers(column)
    assert_allclose(codes, [1, np.nan, 0, np.nan][: len(column)])


def test_a_stored_model_prices_and_explains_without_its_library(tmp_path):
    X, y = risks(list("ABCD"))
    content, raw = trained("xgboost", X, y, tmp_path)
    (tmp_path / "stored").write_bytes(pickle.dumps((adopted(content, policies(X)), policies(X)[:1])))
    code = """import pickle, sys
model, rows = pickle.load(open(sys.argv[1], "rb"))
print(model.explain(rows).log_predicted[0], *{"xgboost", "shap", "sklearn"} & sys.modules.keys())"""
    (said,) = subprocess.check_output([sys.executable, "-c", code, tmp_path / "stored"], text=True).split()
    assert float(said) == pytest.approx(raw[0], abs=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_effects_and_comparisons_of_policies(library, tmp_path):
    X, y = risks(list("ABCD"))
    content, raw = trained(library, X, y, tmp_path)
    rows, weight = policies(X), 1 + X.age.to_numpy() % 3
    model = adopted(content, rows)
    reference = pa.table({"age": pa.nulls(1, pa.float64()), "region": ["B"]})
    moved = policies(X.assign(age=np.nan)), policies(X.assign(region="B"))
    effects = np.column_stack([raw - model.reference_prediction(own) for own in moved])
    assert_allclose(model.shap_and_effects(rows, reference)[1], effects, atol=1e-5)

    shap, baseline, _ = model.explain_against(rows[:100], rows[100:], weight[100:])
    assert baseline == pytest.approx(np.average(raw[100:], weights=weight[100:]), abs=1e-5)
    mean = model.mean_shap(rows, [np.arange(100), np.arange(100, 600)], [(0, 1)], weight)
    assert_allclose(mean[0], np.average(shap, axis=0, weights=weight[:100]), atol=1e-5)
