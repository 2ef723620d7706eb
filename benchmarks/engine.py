"""Time `explain` beside XGBoost's own SHAP, shap and woodelf, in one run.

    python benchmarks/engine.py [PART ...]     # the name of a function below; by default all

Our times are for the whole call, reading the model included. A peer marked * is timed on a
sample and scaled; woodelf's fixed cost is measured apart and not scaled.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc

import models
import numpy as np
import shap
import xgboost as xgb
from measure import header, row, timed

from shap_assets import explain, explain_interactions
from shap_assets.treeshap import Explainer

MILLION = 1_000_000


def native(model, X, sample, **what):
    data = xgb.DMatrix(X[:sample], enable_categorical=True)
    return timed(lambda: model.predict(data, **what), 2) * len(X) / sample


def against_xgboost():
    header("Case", "Ours (s)", "XGBoost* (s)", "Times faster", "Ours / inplace_predict", "Largest difference")
    for features, depth in [(15, 4), (15, 6), (15, 8), (60, 6)]:
        model = models.model() if (features, depth) == (15, 6) else models.model(features, depth=depth)  # fitted once
        book = models.table(MILLION, features)
        for X in [book, book[:10_000]] if (features, depth) == (15, 6) else [book]:
            against_contribs(model, X, f"{len(X):,} rows, {features} features, depth {depth}")
        if (features, depth) == (15, 6):
            interactions(model, book[:100_000])


def against_contribs(model, X, case):
    ours, theirs = timed(lambda: explain(model, X), 2), native(model, X, 2000, pred_contribs=True)
    reference = model.predict(xgb.DMatrix(X[:500], enable_categorical=True), pred_contribs=True)[:, :-1]
    difference = np.abs(explain(model, X[:200_000]).values[:500] - reference).max()
    row(case, ours, theirs, theirs / ours, ours / timed(lambda: model.inplace_predict(X)), f"{difference:.0e}")


def interactions(model, X):
    ours, theirs = (timed(lambda: explain_interactions(model, X), 2), native(model, X, 2000, pred_interactions=True))
    reference = model.predict(xgb.DMatrix(X[:500], enable_categorical=True), pred_interactions=True)[:, :-1, :-1]
    difference = np.abs(explain_interactions(model, X).values[:500] - reference).max()
    row("Interactions, 100,000 rows, depth 6", ours, theirs, theirs / ours, "", f"{difference:.0e}")


def against_woodelf():
    from woodelf import WoodelfExplainer

    model, X = models.model(levels=()), models.table(MILLION, levels=())
    ours = timed(lambda: explain(model, X), 2)
    few, many = (timed(lambda n=n: WoodelfExplainer(model).shap_values(X[:n], verbose=False)) for n in (1000, 201_000))
    theirs = few + (many - few) * (MILLION - 1000) / 200_000
    header("All numeric, depth 6", "Ours (s)", "woodelf* (s)", "Times faster", "Ours / inplace_predict")
    row("1,000,000 rows", ours, theirs, theirs / ours, ours / timed(lambda: model.inplace_predict(X), 2))


def against_a_background():
    from woodelf import WoodelfExplainer

    model, rows = models.model(levels=()), models.table(2 * MILLION, levels=())
    header("All numeric, depth 6", "Ours (s)", "woodelf (s)", "Times faster", "Difference from shap, 100 against 100")
    X, background = rows[:100_000], rows[100_000:200_000]
    ours = timed(lambda: explain(model, X, background), 3)
    theirs = timed(lambda: WoodelfExplainer(model, background).shap_values(X, verbose=False))
    reference = shap.TreeExplainer(model, background[:100], feature_perturbation="interventional").shap_values(X[:100])
    difference = np.abs(explain(model, X[:100], background[:100]).values - reference).max()
    row("100,000 rows against 100,000", ours, theirs, theirs / ours, f"{difference:.0e}")
    row("1,000,000 against 1,000,000", timed(lambda: explain(model, rows[:MILLION], rows[MILLION:])), "", "", "")


def for_a_refresh():
    """What a refresh and a comparison ask for, beside the plainest way to it: XGBoost's own predictions."""
    model, table = models.model(), models.table(MILLION)
    explainer = Explainer(model, always_tables=True)
    X = np.array(explainer.inputs.columns(table), np.float32).T
    rng, halves = np.random.default_rng(0), np.split(np.arange(MILLION), 2)
    year = rng.integers(5, size=MILLION)

    def by_year(*groupings):
        """Each group's five years, and each year paired with the one before."""
        sides = []
        for group in groupings:
            key = 5 * group + year[: len(group)]
            sides += np.split(np.argsort(key, kind="stable"), np.cumsum(np.bincount(key))[:-1])
        return sides, [(at, at - 1) for at in range(len(sides)) if at % 5]

    fifty = by_year(np.zeros(MILLION, int), rng.integers(48, size=MILLION), np.zeros(200_000, int))
    thousand = by_year(rng.integers(1000, size=MILLION))
    calls = {
        "Predictions": lambda: explainer.predict(X),
        "Effects": lambda: explainer.effects(X, X[:1]),
        "SHAP values and effects": lambda: explainer.values_and_effects(X, X[:1]),
        "One row against all": lambda: explainer.against(X[:1], X),
        "Mean SHAP, half against half": lambda: explainer.mean_shap(X, halves, [(0, 1)]),
        "Mean SHAP, 50 groups of 2.2M rows, 5 years": lambda: explainer.mean_shap(X, *fifty),
        "Mean SHAP, 1,000 groups, 5 years": lambda: explainer.mean_shap(X, *thousand),
    }
    theirs = timed(lambda: model.inplace_predict(table))
    header("1,000,000 rows, depth 6", "Ours (s)", "Ours / inplace_predict")
    for name, call in calls.items():
        ours = timed(call, 2)
        row(name, ours, ours / theirs)


def against_shap():
    header("Awkward shape", "Rows", "Ours (s)", "shap (s)", "Ours / shap")
    shapes = {
        "300 trees of depth 6": ({}, (1, 30, 300)),
        "30 trees of depth 14": ({"depth": 14, "trees": 30}, (1, 100, 1000)),
        "3,000 trees": ({"trees": 3000, "rows": 5000}, (1, 100)),
        "A 5,000-level category": ({"levels": (5000, 12, 6, 3), "rows": 30_000}, (1, 100, 2000)),
    }
    for name, (shape, sizes) in shapes.items():
        model = models.model(**shape)
        for rows in sizes:
            X = models.table(rows, levels=shape.get("levels", (50, 12, 6, 3)))
            ours = timed(lambda model=model, X=X: explain(model, X), 2)
            theirs = timed(
                lambda model=model, X=X: shap.TreeExplainer(model).shap_values(xgb.DMatrix(X, enable_categorical=True)),
                2,
            )
            row(name, rows, ours, theirs, ours / theirs)


def memory_and_compiling():
    header("Measure", "Value")
    for call, rows, features in [
        (explain, 3 * MILLION, 15),
        (explain, MILLION, 60),
        (explain_interactions, 300_000, 15),
    ]:
        model, X = models.model(features, trees=100, rows=20_000), models.table(rows, features)
        tracemalloc.start()
        result = call(model, X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(
            f"Working memory (MB), {call.__name__}, {len(result):,} rows, {features} features",
            (peak - result.values.nbytes) / 2**20,
        )
    code = """import models, shap; from measure import timed; from shap_assets import explain
model, X = models.model(trees=5, rows=1000), models.table(5000)
print(timed(lambda: explain(model, X)))"""
    with tempfile.TemporaryDirectory() as cache:
        for when in ("compiling", "cached"):
            output = subprocess.check_output(
                [sys.executable, "-c", code], cwd=sys.path[0], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            row(f"First call in a process (s), {when}", float(output))


if __name__ == "__main__":
    print(f"XGBoost {xgb.__version__}, shap {shap.__version__}, {os.cpu_count()} cores\n")
    explain(models.model(trees=5, rows=1000), models.table(5000))
    parts = [against_xgboost, against_woodelf, against_a_background, for_a_refresh, against_shap, memory_and_compiling]
    for part in [globals()[name] for name in sys.argv[1:]] or parts:
        part()
        print()
