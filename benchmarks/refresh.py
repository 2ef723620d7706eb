"""Time whole refreshes: against a plain script, at scale, and the reading of a CSV.

    python benchmarks/refresh.py [notebook] [scale] [reading]

The plain script's call to shap is timed on 20,000 policies and scaled.
"""

import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import shap
import xgboost as xgb
from measure import command, header, row, timed, write_project

from shap_assets.portfolio.cleaning import clean
from shap_assets.settings.loading import load_project

MILLION, SAMPLE = 1_000_000, 20_000


def plain_tables(book, X, phi):
    """Importance, breakdowns and relativities for each peer group, as a notebook makes them."""
    bands = {name: x if x.dtype == "category" else pd.qcut(x, 5, duplicates="drop") for name, x in X.items()}
    for rows in [book.index, book.index[::5], *book.groupby("x0").groups.values()]:
        own = phi.loc[rows]
        yield pd.concat(
            [own.abs().mean(), (own - own.mean()).abs().mean(), own.mean(), np.exp(own.abs()).mean()], axis=1
        )
        for name, x in X.loc[rows].items():
            level = x if x.dtype == "category" else pd.qcut(x, 4, duplicates="drop")
            yield own[name].groupby(level).agg(["size", "mean"])
            yield (book.loc[rows, ["actual", "predicted"]].assign(phi=own[name]).groupby(bands[name][rows]).mean())


def notebook(root):
    write_project(root, MILLION)
    ours = command(root, "refresh")
    print(ours.output, file=sys.stderr)
    model = xgb.Booster(
        model_file=bytearray(
            duckdb.connect(root / "bench.duckdb", read_only=True).sql("SELECT content FROM model").fetchall()[0][0]
        )
    )
    book = pd.read_parquet(root / "policies.parquet")
    X = book[model.feature_names]
    values = []
    explaining = timed(
        lambda: values.append(shap.TreeExplainer(model).shap_values(xgb.DMatrix(X[:SAMPLE], enable_categorical=True)))
    )

    def the_rest():
        book = pd.read_parquet(root / "policies.parquet").assign(actual=lambda b: b.premium / b.limit)
        book["predicted"] = np.exp(model.inplace_predict(X))
        list(plain_tables(book, X, pd.DataFrame(np.tile(values[0], (MILLION // SAMPLE, 1)), columns=X.columns)))

    theirs = explaining * MILLION / SAMPLE + timed(the_rest)
    header("1M policies, 50 groups, fitting aside", "Ours (s)", "Plain script (s)", "Times faster")
    row("refresh", ours.seconds - ours.fitting, theirs, theirs / (ours.seconds - ours.fitting))


def scale(root):
    header("Policies", "Refresh (s)", "Of which fitting (s)", "Peak memory (GB)", "Times 1M")
    runs = []
    for rows in (MILLION, 10 * MILLION):
        write_project(root / str(rows), rows)
        runs.append(run := command(root / str(rows), "refresh"))
        print(run.output, file=sys.stderr)
        row(rows, run.seconds, run.fitting, run.gigabytes, run.seconds / runs[0].seconds)


def reading(root):
    write_project(root, MILLION, file="policies.csv")
    project = load_project(root / "shap_assets.toml")
    ours = timed(lambda: clean(project, root / "clean.parquet", root / "excluded.parquet"), 3)
    theirs = timed(lambda: duckdb.connect().execute(f"CREATE TABLE t AS FROM read_csv('{root}/policies.csv')"), 3)
    header("1M-row CSV", "Read, cleaned and saved (s)", "DuckDB's read_csv (s)", "Ratio")
    row("19 columns", ours, theirs, ours / theirs)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["notebook", "scale", "reading"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
        print()
