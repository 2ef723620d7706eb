"""The error of relativities and the coverage of their intervals, on simulated books.

    python benchmarks/accuracy.py [book] [groups] [risk_premium] [--books N] [--rows N ...] [--rounds N]

Each book goes through the product, with default settings. Errors are root mean squares in the
log, over every level but the base levels. The reference GLMs are told the true form.

book          the relativities of `all`, where effects are additive
groups        each region's own relativities for a feature whose effect differs by region. Width is
              against a GLM of the region alone, and error against a mixed model told the true spread
risk_premium  the relativities of `all`, for frequency times severity
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import books
import numpy as np
import pandas as pd
from scipy.stats import norm

from shap_assets.graph.refresh import Refresh
from shap_assets.settings.loading import load_project

TARGETS = {
    "rate_on_line": 'premium = "premium"\nlimit = "limit"',
    "frequency": 'claims = "claims"\nexposure = "exposure"',
    "risk_premium": 'exposure = "exposure"',
}
SPREADS = {  # of the regions' effects. Claims are noisier than premiums, so their differences are larger
    "rate_on_line": {"none": 0.0, "slight": 0.05, "large": 0.2},
    "frequency": {"none": 0.0, "slight": 0.1, "large": 0.3},
}
UNUSABLE_ERROR = 2.0  # a GLM has no estimate for a level with no claims, so such levels are left out of the widths


def publish(book, kind, rounds, lacking):
    """Return the product's relativities and curves, and which policies it trained on."""
    policies = book.policies.assign(id=book.policies.index)
    names = [name for name in book.bases if not (lacking and name == "region")]
    kinds = {
        name: {"str": "categorical", "bool": "boolean"}.get(str(policies[name].dtype), "numeric") for name in names
    }
    lines = [
        'name = "p"',
        "[data]",
        'path = "book.parquet"',
        'id = "id"',
        "[target]",
        f'kind = "{kind}"',
        TARGETS[kind],
    ]
    lines += ["[features]", *(f"{k} = {[name for name in kinds if kinds[name] == k]}" for k in set(kinds.values()))]
    if rounds:
        lines += ["[model]", f"rounds = {rounds}", "params = { max_depth = 4, eta = 0.1 }"]
    if "flag" in policies:
        lines += ["[peer_groups]", 'by = ["region"]']
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if kind == "risk_premium":
            claims = policies[["id", "amounts"]].explode("amounts").dropna().astype({"amounts": float})
            claims.to_parquet(folder / "claims.parquet", index=False)
            lines += ["[claims]", 'path = "claims.parquet"', 'on = ["id"]', 'amount = "amounts"']
        policies.drop(columns="amounts", errors="ignore").to_parquet(folder / "book.parquet")
        (folder / "p.toml").write_text("\n".join(lines))
        refresh = Refresh(load_project(folder / "p.toml"))
        tables = refresh.run.result(refresh.steps["relativities"])
        holdout = refresh.run.result(refresh.portfolio.policies).rows["__holdout"].to_numpy()
        return tables.relativities.to_pandas(), tables.curves.to_pandas(), ~holdout


def glm(design, policies, kind, ridge=1e-6):
    """Coefficients and their covariance. `ridge` is each coefficient's prior precision."""
    design, ridge = np.c_[design, np.ones(len(design))], np.diag(np.append(ridge * np.ones(design.shape[1]), 1e-6))
    if kind == "rate_on_line":
        y = np.log(policies.premium / policies.limit).to_numpy()
        residual = y - design @ np.linalg.lstsq(design, y)[0]
        variance = residual @ residual / (len(y) - np.linalg.matrix_rank(design))
        covariance = np.linalg.inv(design.T @ design / variance + ridge)
        return (covariance @ design.T @ y / variance)[:-1], covariance[:-1, :-1]
    beta = np.append(np.zeros(design.shape[1] - 1), np.log(0.2))
    for _ in range(12):
        expected = policies.exposure.to_numpy() * np.exp(design @ beta)
        try:
            covariance = np.linalg.inv((design.T * expected) @ design + ridge)
        except np.linalg.LinAlgError:  # a small region with too few claims has no GLM of its own
            return beta[:-1], np.eye(len(beta) - 1) * (2 * UNUSABLE_ERROR) ** 2
        beta += (covariance @ (design.T @ (policies.claims.to_numpy() - expected) - ridge @ beta)).clip(-2, 2)
    return beta[:-1], covariance[:-1, :-1]


def contrasts(book, table, bases):
    """Yield each row's policies, and weights on them that take its level's mean less that of its base level."""
    policies = book.policies
    weight = policies.get("exposure", pd.Series(1.0, policies.index)).to_numpy()
    columns = {name: policies[name].to_numpy() for name in book.bases}
    labels = {name: policies[name].astype(str).str.upper().to_numpy("U") for name in book.bases}
    bases = {(row.peer_group, row.feature): row for row in bases.itertuples()}

    def shares(row, inside):
        x = columns[row.feature]
        if np.isnan(row.band_low) and np.isnan(row.band_high):
            inside = inside & (labels[row.feature] == row.level.upper())
        else:
            inside = inside & ~(x <= row.band_low) & ~(x > row.band_high)
        return inside * weight / weight[inside].sum()

    for (group, feature), rows in table.groupby(["peer_group", "feature"]):
        inside = np.full(len(policies), True) if group == "all" else labels["region"] == group.removeprefix("region=")
        base = shares(bases[group, feature], inside)
        yield rows.index, feature, inside, np.array([shares(row, inside) - base for row in rows.itertuples()])


def one_book(book, kind, differing=None, spread=0.0, rounds=None, lacking=False):
    """The published rows that have a true value, with it and the references' estimates beside them."""
    relativities, curves, training = publish(book, kind, rounds, lacking)
    table = pd.concat([relativities.assign(fine=False), curves.assign(fine=True)], ignore_index=True)
    table = table[~table.is_base & ~table.suppressed & (table.peer_group != "holdout")]
    table = table[(table.peer_group == "all") != bool(differing)].copy()

    design = np.hstack(list(book.bases.values()))
    ends = np.cumsum([basis.shape[1] for basis in book.bases.values()])
    spans = {name: slice(end - book.bases[name].shape[1], end) for name, end in zip(book.bases, ends, strict=True)}
    pooled = design
    if spread:  # the mixed model has further columns for each region
        region = pd.get_dummies(book.policies.region).to_numpy()
        pooled = np.c_[design, (region[:, :, None] * book.bases[differing][:, None]).reshape(len(design), -1)]
    ridge = np.where(np.arange(pooled.shape[1]) < design.shape[1], 1e-6, (spread or 1) ** -2)
    told = glm(pooled[training], book.policies[training], kind, ridge)[0]

    alone, own_columns = {}, design.copy()
    if differing:
        own_columns[:, spans["region"]] = 0
    for index, feature, inside, weights in contrasts(book, table, relativities[relativities.is_base]):
        table.loc[index, "truth"] = weights @ (book.bases[feature] * book.coefficients[feature]).sum(axis=1)
        difference = weights @ book.bases[feature]
        table.loc[index, "told"] = difference @ told[spans[feature]]
        if feature == differing:
            table.loc[index, "told"] += weights @ pooled[:, design.shape[1] :] @ told[design.shape[1] :]
        if inside.argmax() not in alone:
            alone[inside.argmax()] = glm(own_columns[inside & training], book.policies[inside & training], kind)[1]
        covariance = alone[inside.argmax()][spans[feature], spans[feature]]
        table.loc[index, "alone"] = np.sqrt((difference @ covariance * difference).sum(axis=1).clip(0))
    return table.assign(covered=np.exp(table.truth).between(table.ci_low, table.ci_high))


def errors(table):
    return [np.sqrt(((estimate - table.truth) ** 2).mean()) for estimate in (np.log(table.relativity), table.told)]


def width(table):
    table = table[table.alone < UNUSABLE_ERROR]
    return np.log(table.ci_high / table.ci_low).mean() / (2 * norm.ppf(0.975) * table.alone.mean())


def show(*cells, header=False):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def whole_book(args, kinds):
    show("Design", "Target", "Books", "Error", "GLM's", "Ratio", "Coverage", "Of curves", header=True)
    for design, kind in itertools.product(("property", "motor"), kinds):
        simulated = (books.simulate(design, kind, args.seed + number) for number in range(args.books))
        table = pd.concat(one_book(book, kind, rounds=args.rounds) for book in simulated)
        levels, (ours, theirs) = table[~table.fine], errors(table[~table.fine])
        against = ("", "") if kind == "risk_premium" else (f"{theirs:.4f}", f"{ours / theirs:.2f}")
        coverage = (f"{rows.covered.mean():.1%}" for rows in (levels, table[table.fine]))
        show(design, kind, args.books, f"{ours:.4f}", *against, *coverage)


def groups(args):
    columns = "Target", "Policies", "Differs in", "Spread", "Coverage", "Width", "Error"
    show(*columns, "Coverage of other features", "Of curves", header=True)
    coverages, seeds = [], itertools.count(args.seed)
    for kind, rows, differing in itertools.product(args.targets, args.rows, args.differing):
        for name, spread in SPREADS[kind].items():
            count = max(2, round(args.books * min(1, 8000 / rows) ** 0.5))  # fewer of the larger books
            simulated = (books.simulate("regional", kind, next(seeds), rows, differing, spread) for _ in range(count))
            table = pd.concat(one_book(book, kind, differing, spread, args.rounds, args.lacking) for book in simulated)
            own, others = (table[~table.fine & ((table.feature == differing) == side)] for side in (True, False))
            ours, theirs = errors(own)
            coverages.append([part.covered.mean() for part in (own, others, table[table.fine])])
            shown = ["" if np.isnan(share) else f"{share:.1%}" for share in coverages[-1]]
            show(kind, rows, differing, name, shown[0], f"{width(own):.2f}", f"{ours / theirs:.2f}", *shown[1:])
    overall = [f"{share:.1%}" for share in np.nanmean(coverages, axis=0)]
    show("Overall", "", "", "", overall[0], "", "", *overall[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["book", "groups", "risk_premium"])
    parser.add_argument("--books", type=int, default=30)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 8_000, 60_000], help="for groups")
    parser.add_argument("--targets", nargs="+", default=list(SPREADS), choices=list(SPREADS))
    parser.add_argument("--differing", nargs="+", default=["flag", "category", "slope"], help="for groups")
    parser.add_argument("--rounds", type=int, help="fit just this many trees, as [model] rounds does")
    parser.add_argument("--lacking", action="store_true", help="for groups: leave the region out of the model")
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    for study in args.studies:
        if study == "groups":
            groups(args)
        else:
            whole_book(args, {"book": args.targets, "risk_premium": ["risk_premium"]}[study])


if __name__ == "__main__":
    main()
