"""Relativity error against a GLM that is told the true form, and the coverage of the intervals.

    python benchmarks/accuracy.py [--books 30] [--design property motor] [--rows N]

Each simulated book goes through the product with default settings. Errors are in log relativity,
over every level of `all` but the base levels.
"""

import argparse
import tempfile
from pathlib import Path

import books
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, PoissonRegressor

from shap_assets.pipeline.build import Build
from shap_assets.settings.loading import load_project

TARGETS = {
    "rate_on_line": 'premium = "premium"\nlimit = "limit"',
    "frequency": 'claims = "claims"\nexposure = "exposure"',
}


def glm_effects(book, bases, kind, training):
    design = np.hstack(list(bases.values()))[training]
    if kind == "rate_on_line":
        fit = LinearRegression().fit(design, np.log(book.premium / book.limit)[training])
    else:
        fit = PoissonRegressor(alpha=0, solver="newton-cholesky")
        fit.fit(design, (book.claims / book.exposure)[training], book.exposure[training])
    parts = np.split(fit.coef_, np.cumsum([basis.shape[1] for basis in bases.values()])[:-1])
    return pd.DataFrame({name: bases[name] @ beta for name, beta in zip(bases, parts, strict=True)})


def one_book(design, kind, seed, rows, folder):
    book, bases, truth = books.simulate(design, kind, seed, rows)
    book.to_parquet(folder / "book.parquet")
    kinds = {name: {"str": "categorical", "bool": "boolean"}.get(str(book[name].dtype), "numeric") for name in bases}
    features = "\n".join(f"{k} = {[name for name in kinds if kinds[name] == k]}" for k in sorted(set(kinds.values())))
    (folder / "p.toml").write_text(
        f'name = "p"\n[data]\npath = "book.parquet"\n[target]\nkind = "{kind}"\n{TARGETS[kind]}\n[features]\n{features}'
    )
    build = Build(load_project(folder / "p.toml"))
    table = build.group_tables("relativities", ["all"])["all"].to_pandas()
    glm = glm_effects(book, bases, kind, ~build.column("__holdout").to_numpy())
    weight = book.get("exposure", np.ones(len(book)))
    for name, own in table.groupby("feature"):
        level = build.levels[name].index(build.column(name))
        for label, effects in (("truth", truth), ("glm", glm)):
            means = (np.bincount(level, weight * effects[name]) / np.bincount(level, weight))[own.level_order - 1]
            table.loc[own.index, label] = means - means[own.is_base]
    return table[~table.is_base & ~table.suppressed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--books", type=int, default=30)
    parser.add_argument("--design", nargs="+", default=list(books.DESIGNS))
    parser.add_argument("--rows", type=int)
    args = parser.parse_args()
    print("| Design | Target | Books | Our error | GLM's error | Ratio | Coverage |\n|---|---|---|---|---|---|---|")
    for design in args.design:
        for kind in TARGETS:
            with tempfile.TemporaryDirectory() as folder:
                t = pd.concat(
                    one_book(design, kind, 1000 + seed, args.rows, Path(folder)) for seed in range(args.books)
                )
            ours, glm = (np.sqrt(((estimate - t.truth) ** 2).mean()) for estimate in (np.log(t.relativity), t.glm))
            covered = np.exp(t.truth).between(t.ci_low, t.ci_high).mean()
            print(
                f"| {design} | {kind} | {args.books} | {ours:.4f} | {glm:.4f} | {ours / glm:.2f} | {covered:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
