"""Time whole refreshes against the notebook that they replace, and at scale.

    python benchmarks/refresh.py [small] [large] [scale]

small  a first default refresh, against a plain script in a process of its own; the best of five each
large  1M policies, fitting aside, against shap's explaining alone, which is timed on 20,000 and scaled
scale  the same, then 10M
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import shap
import xgboost as xgb
from measure import command, header, row, timed, write_project

MILLION, SAMPLE = 1_000_000, 20_000
PLAIN_SCRIPT = """
import numpy as np, pandas as pd, shap, xgboost as xgb
book = pd.read_parquet("policies.parquet")
X = book.filter(regex="^x")
data = xgb.DMatrix(X, np.log(book.premium / book.limit), enable_categorical=True)
model = xgb.train({"max_depth": 6, "eta": 0.05}, data, 300)
values = pd.DataFrame(shap.TreeExplainer(model).shap_values(data), columns=X.columns)
print(values.abs().groupby(book.peer).mean())
"""


def small(root):
    header("5,000 policies, 20 groups", "Ours (s)", "Plain script (s)", "Ratio")
    for features in (5, 15):
        ours, theirs = [], []
        for repeat in range(5):
            write_project(folder := root / f"{features}-{repeat}", 5000, features, 20, fixed=False)
            ours.append(command(folder, "refresh").seconds)
            script = [sys.executable, "-c", PLAIN_SCRIPT]
            theirs.append(timed(lambda s=script, f=folder: subprocess.run(s, cwd=f, check=True, capture_output=True)))
        row(f"{features} features", min(ours), min(theirs), min(ours) / min(theirs))


def large(root):
    book = write_project(root / "1M", MILLION)
    ours = command(root / "1M", "refresh")
    print(ours.output, file=sys.stderr)
    with duckdb.connect(root / "1M" / "bench.duckdb", read_only=True) as db:
        model = xgb.Booster(model_file=bytearray(db.sql("SELECT content FROM model").fetchall()[0][0]))
        known = dict(db.sql("SELECT feature, categories FROM features WHERE kind = 'categorical'").fetchall())
    X = book[model.feature_names][:SAMPLE]
    X = X.assign(**{name: X[name].cat.set_categories(categories) for name, categories in known.items()})
    data = xgb.DMatrix(X, enable_categorical=True)
    theirs = timed(lambda: shap.TreeExplainer(model).shap_values(data), 2) * MILLION / SAMPLE
    header("1M policies, 50 groups, fitting aside", "Ours (s)", "shap alone (s)", "Times faster")
    row("refresh", ours.seconds - ours.fitting, theirs, theirs / (ours.seconds - ours.fitting))
    return ours


def scale(root):
    first = large(root)
    shutil.rmtree(root / "1M")
    write_project(root / "10M", 10 * MILLION)
    second = command(root / "10M", "refresh")
    print(second.output, file=sys.stderr)
    print()
    header("Policies", "Refresh (s)", "Of which fitting (s)", "Peak memory (GB)", "Times 1M")
    for rows, run in ((MILLION, first), (10 * MILLION, second)):
        row(rows, run.seconds, run.fitting, run.gigabytes, run.seconds / first.seconds)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["small", "scale"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
        print()
