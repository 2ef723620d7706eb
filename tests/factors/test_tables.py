"""The published tables, recomputed from the stored model with plain shap and pandas."""

import json
import os
import subprocess
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost as xgb
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from support import TARGETS, TUNED, Book, target

from shap_assets.onboarding.demo import generate

MACROS = ["importance", "breakdowns", "relativities", "curves", "benchmarks"]


def close(ours, theirs):
    assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), atol=1e-5, rtol=1e-5)


def quantile_bins(x, bins):
    cuts = x.quantile(np.arange(1, bins) / bins).to_numpy()
    place = 1.0 + (x.to_numpy()[:, None] > cuts).sum(axis=1)
    return pd.Series(place, x.index).mask((x == x.max()) & (x.max() > x.min()), bins).mask(x.isna())


def as_text(x):
    text = x.map(lambda value: str(value).lower() if isinstance(value, bool) else value)
    return text.astype(object).fillna("(missing)")


@pytest.fixture(scope="module", params=list(TARGETS))
def case(request, tmp_path_factory):
    kind, frame = (request.param, generate({"severity": 7000, "rate_on_line": 3000}.get(request.param, 1500), seed=1))
    frame["losses"] = np.where(frame.index % 5 == 0, frame.units / 10, 0.1)  # 80% ties
    book = Book(
        tmp_path_factory.mktemp(kind),
        frame,
        data={"period": "year"},
        target=target(kind),
        features={"numeric": ["units", "year_built", "deductible", "losses"]},
        peer_groups={
            "by": ["construction", ["state", "wind_cover"]],
            "named": {"old": "year_built < 1970"},
            "min_policies": 60,
        },
        model=TUNED if kind == "rate_on_line" else {},
    )
    book.publish()
    policies = book.query("FROM policies").set_index("policy_id")
    X = pd.DataFrame(index=policies.index)
    for f in book.query("FROM features ORDER BY position").itertuples():
        x = policies[f.feature]
        X[f.feature] = pd.Categorical(x, f.categories) if f.kind == "categorical" else x.astype(float)
    model, rows = (
        xgb.Booster(model_file=bytearray(book.value("SELECT content FROM model"))),
        xgb.DMatrix(X, enable_categorical=True),
    )
    phi = pd.DataFrame(shap.TreeExplainer(model).shap_values(rows), X.index, X.columns, dtype=float)

    source = frame.set_index("policy_no").loc[X.index]
    top, bottom = (source[name] for name in TARGETS[kind].values())
    outcome = pd.DataFrame({"actual": top / bottom, "weight": 1.0 if kind == "rate_on_line" else bottom})
    outcome["predicted"] = np.exp(model.predict(rows, output_margin=True).astype(float))
    groups = {"all": source.index, "old": source.index[source.year_built.lt(1970).fillna(False)]}
    groups |= {f"construction={key}": own.index for key, own in source.groupby(as_text(source.construction))}
    groups |= {
        f"state={s},wind_cover={str(w).lower()}": own.index for (s, w), own in source.groupby(["state", "wind_cover"])
    }
    delta = pd.DataFrame(index=X.index)
    for f in book.query("FROM features").itertuples():
        value = f.reference if f.kind == "categorical" else float({"true": 1, "false": 0}.get(f.reference, f.reference))
        moved = X.assign(**{f.feature: pd.Series(value, X.index).astype(X[f.feature].dtype)})
        moved = model.predict(xgb.DMatrix(moved, enable_categorical=True), output_margin=True)
        delta[f.feature] = np.log(outcome.predicted) - moved
    return book, policies, phi, outcome, groups, model, rows, delta


@cache
def band_edges(book, feature):
    return book.query("FROM curves WHERE peer_group = 'all' AND feature = ?", feature).band_high.dropna().to_numpy()


def fine_bands(book, policies, feature):
    x = policies[feature]
    if x.dtype != float:
        return as_text(x)
    return pd.Series(np.searchsorted(band_edges(book, feature), x), x.index).mask(x.isna(), 999)


def shown(groups):
    return {key: members for key, members in groups.items() if len(members) >= 60}


def test_shap_values_and_baseline(case):
    book, _, phi, outcome, *_ = case
    close(book.query("FROM shap_values").set_index("policy_id"), phi)
    predictions = book.query("FROM predictions").set_index("policy_id")
    close(predictions[list(outcome)], outcome)
    train = predictions[predictions.split == "train"]
    close(book.value("SELECT baseline FROM release"), np.average(train.log_predicted, weights=train.weight))
    long = book.query("FROM shap_long").pivot(index="policy_id", columns="feature", values="shap")
    close(long.loc[phi.index, phi.columns], phi)


def test_effects(case):
    close(case[0].query("FROM effects").set_index("policy_id"), case[-1])


def test_a_feature_that_is_constant_in_a_group_explains_none_of_its_differences(case):
    constant = "peer_group LIKE 'state=%' AND feature IN ('state', 'wind_cover')"
    assert set(case[0].query(f"FROM importance WHERE {constant}").importance_within) == {0}


def test_peer_groups_and_benchmarks(case):
    book, policies, _, outcome, groups, *_ = case
    listed = book.query("FROM peer_groups WHERE peer_group <> 'holdout'").set_index("peer_group")
    assert listed.n_policies.to_dict() == {key: len(members) for key, members in groups.items()}
    assert set(listed.index[listed.status == "ok"]) == set(shown(groups)) != set(groups)
    assert listed[listed.status == "suppressed"].actual.isna().all()
    for table in ("importance", "breakdowns", "relativities", "benchmarks", "interactions", "peer_group_shap"):
        assert set(book.query(f"SELECT DISTINCT peer_group FROM {table}").peer_group) == {*shown(groups), "holdout"}
    assert set(book.query("FROM peer_group_members WHERE peer_group = 'old'").policy_id) == set(groups["old"])

    own = outcome.loc[groups["old"]][policies.year[groups["old"]] == 2024]
    row = book.query("FROM benchmarks WHERE peer_group = 'old' AND period = 2024").iloc[0]
    close([row.actual, row.predicted], np.average(own[["actual", "predicted"]], axis=0, weights=own.weight))
    if "premium" in policies:
        close([row.actual_q1, row.actual_median, row.actual_q3], own.actual.quantile([0.25, 0.5, 0.75]))
        assert row.premium_over_limit == pytest.approx(
            policies.premium[own.index].sum() / policies.coverage_limit[own.index].sum()
        )


def test_importance(case):
    book, policies, phi, _, groups, *_, delta = case
    table = book.query("FROM importance").set_index(["peer_group", "feature"])
    for key, members in shown(groups).items():
        own, ours = phi.loc[members], table.loc[key].loc[phi.columns]
        size, spread = own.abs().mean(), pd.Series(0.0, phi.columns)
        for feature in phi:
            effect = delta[feature][members]
            means = effect.groupby(fine_bands(book, policies, feature)[members]).transform("mean")
            spread[feature] = (means - effect.mean()).abs().mean()
        close(ours.mean_abs_shap, size)
        close(ours.importance, size / size.sum())
        close(ours.importance_within, spread / spread.sum())
        close(ours.avg_impact, own.mean())
        close(ours.avg_impact_pct / 100, np.expm1(own.mean()))
        close(ours.mean_relativity, np.exp(own.abs()).mean())
        assert (ours["rank"].idxmin(), ours.rank_within.idxmin()) == (size.idxmax(), spread.idxmax())


def test_breakdowns(case):
    book, policies, phi, _, groups, *_ = case
    table = book.query("FROM breakdowns").set_index(["peer_group", "feature", "level"]).sort_index()
    assert list(table.loc["all", "losses"].index) == ["Q1", "Q4"]
    for key, members in shown(groups).items():
        for feature in phi:
            x, ours = policies[feature][members], table.loc[key, feature]
            level = as_text(quantile_bins(x, 4).map("Q{:.0f}".format, na_action="ignore") if x.dtype == float else x)
            count = level.value_counts().sort_index()
            assert ours.n_policies.to_dict() == count.to_dict()
            assert list(ours.suppressed) == list(count < 10)
            close(ours.avg_impact, phi[feature][members].groupby(level).mean().mask(count < 10))
            if x.dtype == float:
                close(ours[["min_value", "max_value"]], x.groupby(level).agg(["min", "max"]).mask(count < 10))


def test_relativities(case):
    book, policies, phi, outcome, groups, *_, delta = case
    table, curves = book.query("FROM relativities"), book.query("FROM curves")
    references = book.query("FROM features").set_index("feature").reference
    for feature in phi:
        x = policies[feature]
        if x.dtype == float:
            levels = (x if x.nunique() <= 12 else quantile_bins(x, 5)).fillna(np.inf)
        else:
            levels = as_text(x).replace("(missing)", "~")  # last
        book_base = outcome.weight.groupby(levels).sum().idxmax()
        if x.dtype == float:
            inside = x[levels == book_base]
            median = np.quantile(inside, 0.5, weights=outcome.weight[inside.index], method="inverted_cdf")
            assert float(references[feature]) == median
        for key, members in shown(groups).items():
            ours = table[(table.peer_group == key) & (table.feature == feature)].sort_values("level_order")
            own, level = outcome.loc[members].assign(phi=phi[feature], delta=delta[feature]), levels[members]
            count, weight = level.value_counts().sort_index(), own.weight.groupby(level).sum()
            means = own.mul(own.weight, axis=0).groupby(level).sum().div(weight, axis=0).mask(count < 10)
            assert list(ours.n_policies) == list(count)
            if (count < 10).all():
                assert ours.relativity.isna().all() and not ours.is_base.any()
                continue
            base = book_base if count.get(book_base, 0) >= 10 else weight[count >= 10].idxmax()
            assert list(ours.is_base) == list(count.index == base)
            close(ours.relativity, np.exp(means.delta - means.delta[base]))
            close(ours.shap_relativity, np.exp(means.phi - means.phi[base]))
            close(ours[["actual", "predicted"]], means[["actual", "predicted"]])
            factor = np.exp(own.phi.groupby(level).mean()).mask(count < 10)
            close(ours.relativity_mean_one, factor / factor.mean())
            if x.dtype == float:
                fine = fine_bands(book, policies, feature)[members]
                curve = (own.delta * own.weight).groupby(fine).sum() / own.weight.groupby(fine).sum()
                drawn = curves[(curves.peer_group == key) & (curves.feature == feature)].sort_values("level_order")
                close(drawn.relativity, np.exp(curve - means.delta[base]).mask(fine.value_counts() < 10))
                for band in (
                    ours[ours.level != "(missing)"].fillna({"band_low": -np.inf, "band_high": np.inf}).itertuples()
                ):
                    assert x[members].between(band.band_low, band.band_high, "right").sum() == band.n_policies


def test_interactions(case):
    book, _, phi, _, groups, model, rows, _ = case
    inside = np.flatnonzero(phi.index.isin(groups["old"]))
    strength = 2 * np.abs(model.predict(rows.slice(inside), pred_interactions=True)).mean(axis=0)
    ours = book.query("FROM interactions WHERE peer_group = 'old'")
    a, b = phi.columns.get_indexer(ours.feature_a), phi.columns.get_indexer(ours.feature_b)
    close(ours.mean_abs_interaction, strength[a, b])
    close(ours.mean_abs_interaction.sum(), np.triu(strength[:-1, :-1], 1).sum())
    close(ours.share.sum(), 1)


def test_metrics(case):
    from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

    book = case[0]
    p = book.query("FROM predictions")
    ours = book.query("FROM model_metrics").set_index(["split", "metric"]).value
    power = {"frequency": 1, "severity": 2, "pure_premium": 1.5}.get(book.settings["target"]["kind"], 0)
    train, held = p[p.split == "train"], p[p.split == "holdout"]

    def pair(rows):
        return (rows.actual, rows.predicted) if power else (np.log(rows.actual), rows.log_predicted)

    close(ours["holdout", "deviance"], mean_tweedie_deviance(*pair(held), sample_weight=held.weight, power=power))
    close(ours["train", "deviance_explained"], d2_tweedie_score(*pair(train), sample_weight=train.weight, power=power))
    curve = held.assign(loss=held.weight * held.actual).groupby("predicted")[["weight", "loss"]].sum()
    x, y = np.vstack([[0, 0], curve.cumsum() / curve.sum()]).T
    close(ours["holdout", "gini"], 1 - 2 * np.trapezoid(y, x))
    lift = book.query("FROM lift")
    close(lift.weight @ lift.actual, held.weight @ held.actual)
    assert lift.predicted.is_monotonic_increasing and len(lift) == 10


@pytest.mark.parametrize("table", MACROS)
def test_macros_equal_the_stored_tables(case, table):
    book, order = case[0], "ORDER BY " + {"importance": "feature", "benchmarks": "period"}.get(table, "feature, level")
    stored = book.query(f"FROM {table} WHERE peer_group = 'old' {order}")
    stored = stored.drop(columns=["peer_group", "ci_low", "ci_high"], errors="ignore")
    assert_frame_equal(book.query(f"FROM {table}_for(year_built < 1970) {order}"), stored)
    assert book.query(f"FROM {table}_for(year_built = 1970)").empty


@pytest.mark.skipif("OLD_DUCKDB_PYTHON" not in os.environ, reason="set OLD_DUCKDB_PYTHON to a Python with DuckDB 1.1")
def test_an_old_client_gets_the_same_answers(case):
    book = case[0]
    names = book.query("SELECT table_name FROM information_schema.tables WHERE table_name NOT IN ('release', 'model')")
    queries = [f"FROM {name}_for(year_built < 1970 AND state <> 'FL')" for name in MACROS]
    queries += [
        f"FROM explain_policy('{case[2].index[0]}')",
        *(f"SELECT count(*) FROM {name}" for name in names.table_name),
    ]
    code = """import duckdb, json, sys
db = duckdb.connect(sys.argv[1], read_only=True)
print(json.dumps([duckdb.__version__, [db.execute(query).fetchall() for query in sys.argv[2:]]]))"""
    output = subprocess.check_output([os.environ["OLD_DUCKDB_PYTHON"], "-c", code, book.database, *queries])
    version, answers = json.loads(output)
    assert version.startswith("1.1")
    for query, answer in zip(queries, answers, strict=True):
        ours = book.query(query)
        theirs = pd.DataFrame(answer, columns=ours.columns)
        assert_frame_equal(theirs.astype(object).fillna(-1), ours.astype(object).fillna(-1))


def test_a_macro_never_reads_the_callers_tables(published):
    with duckdb.connect() as db:
        db.execute(
            f"ATTACH '{published.database}' AS book (READ_ONLY); CREATE TABLE policies AS FROM book.policies LIMIT 50"
        )
        try:
            assert db.sql("SELECT max(n_policies) FROM book.importance_for(true)").fetchall() == [(6000,)]
        except duckdb.CatalogException as error:
            assert "__book" in str(error)
        db.execute("USE book")
        assert db.sql("SELECT max(n_policies) FROM importance_for(true)").fetchall() == [(6000,)]


def test_levels_are_suppressed_by_policyholder(book):
    rare = book.frame.index < 24  # six rows each of four policyholders
    frame = book.frame.assign(holder=book.frame.index // 6, state=book.frame.state.mask(rare, "ZZ"))
    book.save(frame.assign(year=frame.year.mask(rare, 2001), year_built=frame.year_built.fillna(1990).mask(rare)))
    book.set(data={"split_by": "holder", "period": "year"}).publish()
    for table, cell in [
        ("relativities", "level = 'ZZ'"),
        ("breakdowns", "level = 'ZZ'"),
        ("breakdowns", "feature = 'year_built' AND level = '(missing)'"),
        ("curves", "feature = 'year_built' AND level = '(missing)'"),
        ("benchmarks", "period = 2001"),
    ]:
        for query in (f"FROM {table} WHERE peer_group = 'all' AND {cell}", f"FROM {table}_for(true) WHERE {cell}"):
            assert book.query(query)[["n_policies", "suppressed"]].to_numpy().tolist() == [[24, True]]
    assert not book.query("FROM relativities WHERE peer_group = 'all' AND level = 'FL'").suppressed.item()


def test_fine_bands_are_round_and_narrower_in_the_tails(published):
    curve = published.query("FROM curves WHERE peer_group = 'all' AND feature = 'units' ORDER BY level_order")
    assert 24 <= len(curve) <= 31 and (curve.band_high.dropna() % 1 == 0).all()
    assert max(curve.n_policies.iloc[0], curve.n_policies.iloc[-1]) < curve.n_policies.max() / 5
    assert (
        list(published.query("FROM curves WHERE peer_group = 'all' AND feature = 'deductible'").is_base).count(True)
        == 1
    )


def test_the_users_bands_and_base(book):
    book.set(
        relativities={"bands": {"units": [50, 100]}, "base": {"units": 20, "state": "oh", "wind_cover": False}}
    ).publish()
    table = book.query("FROM relativities WHERE peer_group = 'all'")
    assert list(table[table.feature == "units"].level) == ["(-inf, 50]", "(50, 100]", "(100, inf)"]
    assert {"(-inf, 50]", "OH", "false"} < set(table[table.is_base].level)


def test_awkward_names_and_values(tmp_path):
    frame = generate(1200)
    values = ["O'Brien", "../x", "a...b", "a,b=c", "", "a%2Cb%3Dc", "[x|y]", "{{ 7 }}"]
    names = {
        "units": "weight",
        "state": "level",
        "deductible": "order",
        "year_built": "x",
        "wind_cover": "Has <wind> [Y]",
    }
    frame = frame.rename(columns=names).assign(**{'a"b': np.resize(values, len(frame)), "feature": frame.stories})
    features = {
        "numeric": ["weight", "order", "x", "feature"],
        "categorical": ["level", 'a"b'],
        "boolean": ["Has <wind> [Y]"],
    }
    book = Book(
        tmp_path / "it's [a] year=1 *",
        frame,
        features=features,
        peer_groups={"by": ['a"b', "order", ["level", 'a"b']]},
        relativities={"refits": 3},
    )
    assert book.cli("refresh") == 0
    groups = book.query("FROM peer_groups WHERE peer_group <> 'holdout'")
    assert groups.peer_group.is_unique and (groups.n_policies == 150).sum() == len(values)
    for group in groups[:16].itertuples():
        assert book.value(f"SELECT count(*) FROM policies WHERE {group.definition}") == group.n_policies
    assert book.query("""FROM relativities_for("a""b" = 'O''Brien' AND weight > 0 AND x > 0)""").feature.nunique() == 7
    assert book.query("FROM breakdowns_for(feature > 1 AND level <> 'FL')").feature.nunique() == 7
    assert book.value("SELECT count(*) FROM policy_tariff WHERE factor = 'level'") == 1200
    assert len(book.query("FROM explain_policy('P-1001')")) == 9
