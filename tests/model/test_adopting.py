"""Teams' own models, against their libraries' own prices."""

import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from support import TUNED, target

from shap_assets.errors import UserError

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
        ({"model": {"offset": False}}, "is_balanced failed.*offset"),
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
