"""Default refreshes of real portfolios, against 300 trees of depth 6 and a plain script.

    python benchmarks/portfolios.py PROJECT_FILE...

Each project's folder is copied first. The plain script fits those trees and explains each policy
once; its call to shap is timed on 5,000 policies and scaled.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import shap
import xgboost as xgb
from measure import command, header, row, timed

from shap_assets.model.targets import FAMILIES

SAMPLE = 5000


def compare(file, folder):
    shutil.copytree(
        file.parent, folder, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(".*", "*.duckdb", "*.html")
    )
    folder.chmod(0o700)
    ours, again = (command(folder, "refresh", "-p", file.name) for _ in range(2))
    with duckdb.connect(next(folder.glob("*.duckdb")), read_only=True) as db:
        policies, p, features = (db.sql(f"FROM {table}").df() for table in ("policies", "predictions", "features"))
        ((target, retained),) = db.sql("SELECT target, gain_retained FROM release, tariff_summary").fetchall()
    X = pd.DataFrame(
        {
            f.feature: policies[f.feature].astype("category" if f.kind == "categorical" else float)
            for f in features.itertuples()
        }
    )
    family, held, start = FAMILIES[target], p.split == "holdout", time.perf_counter()
    data = xgb.DMatrix(X[~held], family.label(p.actual[~held]), weight=p.weight[~held], enable_categorical=True)
    model = xgb.train(family.params | {"max_depth": 6, "eta": 0.05}, data, 300)
    plain = time.perf_counter() - start
    plain += (
        timed(lambda: shap.TreeExplainer(model).shap_values(xgb.DMatrix(X[:SAMPLE], enable_categorical=True)))
        * len(X)
        / SAMPLE
    )
    own, theirs = (
        np.average(family.deviance(p.actual[held].to_numpy(), fit), weights=p.weight[held])
        for fit in (p.log_predicted[held], model.inplace_predict(X[held], predict_type="margin"))
    )
    row(file.stem, len(X), f"{own / theirs - 1:+.2%}", f"{retained:.3f}", ours.seconds, plain, again.seconds)


if __name__ == "__main__":
    header(
        "Portfolio",
        "Policies",
        "Holdout deviance against 300 trees",
        "gain_retained",
        "Refresh (s)",
        "Plain script (s)",
        "Unchanged (s)",
    )
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            compare(Path(name).resolve(), Path(scratch, "copy"))
