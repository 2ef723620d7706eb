"""Default training against default t-boost and tuned XGBoost, on the same rows in the same run.

    python benchmarks/training.py [PROJECT_FILE...] [--rows N] [--thin N] [--no-xgboost]

Scores are the share of the holdout's deviance explained. `--rows` adds a simulated book of that
size. `--thin` trains on about N policies of each file, and scores on the others: the mean of five
draws. XGBoost is tuned over depths 2, 4 and 6, with sampling and early stopping on a fifth of the
training units, and then fitted on them all. The peers fit a risk premium as a pure premium.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import xgboost as xgb
from measure import header, row, write_project
from t_boost import TBoostRegressor

from shap_assets.chance import draw
from shap_assets.model.assessing import scored
from shap_assets.model.sources import train
from shap_assets.model.targets import FAMILIES
from shap_assets.portfolio.cleaning import clean
from shap_assets.settings.loading import load_project


def ours(rows, project):
    model = train(rows, project.target.kind, project.features.kinds, project.model)
    return lambda: model.predict(rows)


def outcome(rows, project):
    family, training = FAMILIES[project.target.kind], ~rows["__holdout"].to_numpy()
    return family, training, family.label(rows["__actual"].to_numpy()), rows["__weight"].to_numpy()


def t_boost(rows, project):
    family, training, y, weight = outcome(rows, project)
    X = pl.from_arrow(rows.select(list(project.features.kinds))).with_columns(pl.col(pl.Boolean).cast(pl.Float64))
    model = TBoostRegressor(objective={None: "squared_error", 1: "poisson", 1.5: "tweedie", 2: "gamma"}[family.power])
    with warnings.catch_warnings(action="ignore"):  # that it rounds features to float32
        if family.power == 1:
            model.fit(X.filter(training), (y * weight)[training], exposure=weight[training])
        else:
            model.fit(X.filter(training), y[training], sample_weight=weight[training])
    return lambda: model.predict(X) if family.power is None else np.log(model.predict(X))


def tuned_xgboost(rows, project):
    family, training, y, weight = outcome(rows, project)
    types = {name: "category" if kind == "categorical" else float for name, kind in project.features.kinds.items()}
    X = rows.select(list(types)).to_pandas().astype(types)

    def data(chosen):
        return xgb.DMatrix(X[chosen], y[chosen], weight=weight[chosen], enable_categorical=True)

    checking = training & (draw(rows["__unit"].to_numpy(), 7) < 0.2)
    fitted, checked, trials = data(training & ~checking), data(checking), []
    for depth in (2, 4, 6):
        params = family.params | {"max_depth": depth, "eta": 0.05, "subsample": 0.8, "colsample_bytree": 0.8}
        params["base_score"] = np.average(y[training], weights=weight[training])
        trial = xgb.train(params, fitted, 1500, evals=[(checked, "v")], early_stopping_rounds=30, verbose_eval=False)
        trials.append((trial.best_score, trial.best_iteration + 1, params))
    _, rounds, params = min(trials, key=lambda trial: trial[0])
    model = xgb.train(params, data(training), rounds)
    return lambda: model.inplace_predict(X, predict_type="margin")


def thinned(rows, size, stream):
    """The same book, with all but about `size` policies in the holdout."""
    holdout = draw(rows["__unit"].to_numpy(), stream) > size / len(rows)
    return rows.drop_columns("__holdout").append_column("__holdout", pa.array(holdout))


def trial(fit, rows, project):
    """The holdout's score, and the seconds that fitting took."""
    start = time.perf_counter()
    predict = fit(rows, project)
    seconds = time.perf_counter() - start
    book = scored(rows, np.asarray(predict(), float), project.target.kind)
    return book[rows["__holdout"].to_numpy()].metrics()["deviance_explained"], seconds


def compare(file, peers, thin=None):
    project = load_project(file)
    rows = clean(project.column_plan).rows
    books = [thinned(rows, thin, stream) for stream in range(10, 15)] if thin else [rows]
    scores, seconds = np.mean([[trial(fit, book, project) for fit in (ours, *peers)] for book in books], axis=0).T
    shown, ratio = [f"{score:.4f}" for score in scores], f"{scores[0] / max(scores[1:]):.3f}"
    row(project.name, thin or len(rows), *shown, ratio, seconds[0], seconds[0] / seconds[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--thin", type=int)
    parser.add_argument("--no-xgboost", action="store_true")
    args = parser.parse_args()
    peers = {"t-boost": t_boost} | ({} if args.no_xgboost else {"Tuned XGBoost": tuned_xgboost})
    header("Portfolio", "Policies", "Ours", *peers, "Over the better peer", "Training (s)", "Over t-boost's")
    for file in args.files:
        compare(file, peers.values(), args.thin)
    if args.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_project(Path(folder), args.rows, fixed=False)
            compare(Path(folder, "shap_assets.toml"), peers.values())


if __name__ == "__main__":
    main()
