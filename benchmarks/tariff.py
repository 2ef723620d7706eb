"""The tariff's holdout gain in deviance, against t-boost limited to two-way tables and fitted on the same rows.

    python benchmarks/tariff.py PROJECT_FILE...

Each project's folder is copied and refreshed. The tariff is rated from `policy_tariff`, and scaled to the model's
total, so that neither side has seen an outcome of the holdout.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from measure import command, header, row
from sklearn.metrics import mean_tweedie_deviance
from t_boost import TBoostRegressor

LOGGED = "squared_error", 0
OBJECTIVES = {"rate_on_line": LOGGED, "premium": LOGGED, "frequency": ("poisson", 1), "severity": ("gamma", 2)}
TWEEDIE = "tweedie", 1.5


def t_boost(X, y, weight, unit, training, objective):
    model = TBoostRegressor(objective=objective, max_interaction_order=2)
    groups = unit[training] if len(set(unit)) < len(unit) else None
    if objective == "poisson":
        model.fit(X.filter(training), (y * weight)[training], exposure=weight[training], groups=groups)
    else:
        model.fit(X.filter(training), y[training], sample_weight=weight[training], groups=groups)
    return model.predict(X)


def compare(database, rival=t_boost):
    with duckdb.connect(database, read_only=True) as db:
        features = [name for (name,) in db.sql("SELECT feature FROM features").fetchall()]
        ((name, target, n_two_way, retained),) = db.sql(
            "SELECT project, target, n_two_way, gain_retained FROM release, tariff_summary"
        ).fetchall()
        book = db.sql(
            """FROM __book JOIN (SELECT policy_id, product(relativity) AS __factors FROM policy_tariff GROUP BY 1)
            USING (policy_id) ORDER BY __row"""
        ).pl()
    columns = "__actual", "__weight", "__unit", "__holdout", "__log_predicted", "__factors"
    y, weight, unit, held, log_predicted, factors = (book[column].to_numpy() for column in columns)
    model = np.exp(log_predicted)
    tariff = factors * (weight @ model) / (weight @ factors)
    objective, power = OBJECTIVES.get(target, TWEEDIE)
    if power == 0:
        y, model, tariff = np.log([y, model, tariff])
    theirs = rival(
        book.select(features).with_columns(pl.col(pl.Boolean).cast(float)), y, weight, unit, ~held, objective
    )

    def deviance(fitted):
        return mean_tweedie_deviance(y[held], fitted[held], sample_weight=weight[held], power=power)

    constant = deviance(np.full(len(y), np.average(y[~held], weights=weight[~held])))
    ratios = ((constant - deviance(ours)) / (constant - deviance(theirs)) for ours in (tariff, model))
    row(name, len(y), n_two_way, *(f"{value:.3f}" for value in (retained, *ratios)))


if __name__ == "__main__":
    header("Portfolio", "Policies", "Two-way tables", "gain_retained", "Tariff over t-boost", "Model over t-boost")
    for file in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            ignored = shutil.ignore_patterns(".*", "*.duckdb", "*.html")
            shutil.copytree(file.parent, folder, copy_function=shutil.copyfile, ignore=ignored, dirs_exist_ok=True)
            Path(folder).chmod(0o700)
            command(folder, "refresh", "-p", file.name)
            compare(next(Path(folder).glob("*.duckdb")))
