"""Training, against known truth and independent references."""

from hashlib import md5

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from support import OVERFITTED, TUNED, Book, target

from shap_assets.errors import UserError
from shap_assets.model import boosting, solving, sources, training
from shap_assets.model.curves import fit_curves
from shap_assets.model.pairs import fit_tables
from shap_assets.model.sample import Sample
from shap_assets.model.tables import predict
from shap_assets.model.targets import FAMILIES
from shap_assets.onboarding.demo import generate
from shap_assets.settings.model import Model

ONE_PART = ["rate_on_line", "frequency", "severity", "pure_premium"]
KINDS = {"str": "categorical", "bool": "boolean"}


def rows_of(frame, actual, weight=1.0, claims=np.nan):
    units = np.random.default_rng(99).integers(2**63, size=len(frame)).astype(np.uint64)
    outcome = {"__actual": actual, "__weight": weight, "__claims": claims, "__unit": units, "__holdout": False}
    return pa.Table.from_pandas(frame.assign(**outcome))


def train(frame, actual, kind="rate_on_line", weight=1.0, claims=np.nan, **settings):
    kinds = {name: KINDS.get(str(frame[name].dtype), "numeric") for name in frame}
    return sources.train(rows_of(frame, actual, weight, claims), kind, kinds, Model(**settings))


def priced(model, frame):
    return model.reference_prediction(pa.Table.from_pandas(frame))


def small_sample(seed=1):
    rng = np.random.default_rng(seed)
    X = rng.integers(6, size=(2000, 3)).astype(np.float32)
    actual = rng.gamma(4, np.exp(0.3 * X[:, 0] + 0.1 * X[:, 1] * X[:, 2]) / 40)
    return Sample(X, (None, None, 6), actual, rng.uniform(0.5, 2, len(X)), np.arange(len(X), dtype=np.uint64))


@pytest.mark.parametrize("kind", ONE_PART)
def test_the_tables_solve_the_penalised_likelihood(kind, monkeypatch):
    monkeypatch.setattr(solving, "BLOCK_ROWS", 700)
    family, sample = FAMILIES[kind], small_sample()
    fit = fit_tables(family, sample, [0] * 3)
    assert (1, 2) in [tuple(sorted(bins.feature for bins in table.axes)) for table in fit.tables]
    design = np.hstack([table.root.toarray()[table.cells(sample.X)] for table in fit.tables])
    u = np.concatenate([table.coefficients for table in fit.tables])
    score, information = family.score(family.label(sample.actual), design @ u, sample.weight / fit.dispersion)
    step = np.linalg.solve((design.T * information) @ design + np.eye(len(u)), design.T @ score - u)
    assert_allclose(predict(fit.tables, sample.X), design @ (u + step), atol=3e-3)


@pytest.mark.parametrize("kind", ONE_PART)
def test_trees_on_an_offset_equal_xgboosts_own_fit_from_a_margin(kind):
    family, sample = FAMILIES[kind], small_sample()
    level, offset = family.constant(sample.actual, sample.weight), 0.2 * sample.X[:, 0] - 0.5
    params = boosting.common_params(family, level, ()) | {"max_depth": 2, "lambda": 30}
    ours = boosting.grow(family, sample, params, 8, offset)[0].inplace_predict(sample.X, predict_type="margin") + offset

    given = {"weight": sample.weight, "feature_types": sample.feature_types, "enable_categorical": True}
    data = xgb.DMatrix(sample.X, family.label(sample.actual), base_margin=level + offset, **given)
    assert np.abs(ours - level - offset).max() > 0.05
    assert_allclose(ours, xgb.train(params, data, 8).predict(data, output_margin=True), atol=1e-4)


def test_a_thin_book_is_priced_nearer_to_the_truth_than_by_a_flat_rate():
    def book(rng, n):
        frame = pd.DataFrame({f"number {at}": rng.normal(size=n) for at in range(6)})
        frame = frame.assign(**{f"class {count}": rng.integers(count, size=n).astype(str) for count in (3, 6, 12, 40)})
        return frame, 7 + 0.2 * frame["number 0"] + 0.3 * (frame["class 3"] == "1")

    errors = []
    for rng in map(np.random.default_rng, range(6)):
        (frame, truth), (others, their_truth) = book(rng, 600), book(rng, 2000)
        model = train(frame, np.exp(truth + rng.normal(0, 1.3, 600)), "severity")
        errors.append(np.var(priced(model, others) - their_truth) / np.var(their_truth))
    assert np.mean(errors) < 0.8


def test_the_booster_prices_as_its_tables_do():
    rng, n = np.random.default_rng(0), 4000
    X = np.column_stack([rng.integers(20, size=n), rng.normal(size=n), rng.integers(4, size=n)]).astype(np.float32)
    log_rate = np.sin(X[:, 0]) * (X[:, 1] + (X[:, 2] == 1)) / 3 + rng.normal(0, 0.2, n)
    X[rng.random(X.shape) < 0.05] = np.nan
    frame = pd.DataFrame(X, columns=list("abc")).astype(float)
    for name in "ac":
        frame[name] = frame[name].map("{:02.0f}".format, na_action="ignore").astype("str")
    sample = Sample(X, (20, None, 4), np.exp(log_rate), np.ones(n), np.arange(n, dtype=np.uint64))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "STARTS", {})
        model = train(frame[["c", "a", "b"]], sample.actual)
    assert {("a", "b"), ("a", "c")} <= set(map(tuple, model.params["pairs"]))
    assert_allclose(
        priced(model, frame), predict(fit_tables(FAMILIES["premium"], sample, [0] * 3).tables, X), atol=1e-5
    )


def test_a_pure_interaction_is_found_and_shrunk_as_if_its_spread_were_known():
    rng, n, spread, noise = np.random.default_rng(2), 4000, 0.1, 0.3
    region, flag, own = rng.integers(20, size=n), rng.random(n) < 0.5, rng.normal(0, spread, 20)
    frame = pd.DataFrame({"region": [f"R{at:02}" for at in region], "flag": flag, "idle": rng.normal(size=n)})
    log_rate = own[region] * (flag - 0.5) + rng.normal(0, noise, n)
    model = train(frame, np.exp(log_rate))
    found = pd.Series(priced(model, frame.assign(flag=True)) - priced(model, frame.assign(flag=False))).groupby(region)
    raw = pd.Series(log_rate).groupby([region, flag]).mean().unstack().diff(axis=1)[True]
    told = raw.mean() + (raw - raw.mean()) * spread**2 / (spread**2 + 4 * noise**2 / (n / 20))
    assert np.std(found.mean() - own) < 1.2 * np.std(told - own) < 0.7 * spread


def test_trees_take_what_no_table_can_and_nothing_else():
    rng, n = np.random.default_rng(3), 3000
    frame = pd.DataFrame(rng.random((n, 3)), columns=list("abc"))
    corner, noise = 0.8 * (frame > 0.5).all(axis=1), rng.normal(0, 0.2, n)
    assert train(frame, np.exp(frame.a + noise)).params["rounds"] == 0
    model = train(frame, np.exp(frame.a + corner + noise))
    assert np.std(priced(model, frame) - frame.a - corner) < 0.075  # the best sum of pair tables leaves 0.1


def test_validation_does_not_depend_on_the_threads(monkeypatch):
    family, sample, found = FAMILIES["severity"], small_sample(), []
    monkeypatch.setattr(training, "MAX_ROUNDS", {6: 50})
    for threads in (1, 3):
        monkeypatch.setattr(training, "cores", lambda count=threads: count)
        folds = training._folds(family, sample, [], fit_curves(family, sample).tables, 0.25, 0.0)
        params = boosting.common_params(family, 0.0, ()) | training.TREE_PARAMS | {"max_depth": 6}
        ever_better = (-np.ones(1) * 2.0**step for step in range(20))
        found.append(training._search(folds, params, 0.5, lambda _, losses=ever_better: next(losses))[1])
    assert (found[0] == found[1]).all()


@pytest.mark.parametrize("settings", [{}, {"rounds": 10}])
def test_the_order_of_features_changes_nothing(settings):
    rng, n = np.random.default_rng(4), 1500
    frame = pd.DataFrame({"age": rng.integers(18, 80, n) * 1.0, "zone": rng.choice(list("ABC"), n)})
    frame, actual = frame.assign(twin=frame.age), np.exp(frame.age / 50 + (frame.zone == "B") + rng.normal(0, 0.2, n))
    first, second = (train(frame[order], actual, **settings) for order in (list(frame), list(frame)[::-1]))
    shap = [model.explain(pa.Table.from_pandas(frame)).shap for model in (first, second)]
    assert_allclose(shap[0], shap[1][:, ::-1], atol=1e-6)
    if not settings:
        assert_allclose(shap[0][:, 0], shap[0][:, 2], atol=0.01)


@pytest.mark.parametrize("settings", [{}, {"rounds": 20}])
def test_monotone_holds_for_the_whole_model_against_the_data(settings):
    rng, n = np.random.default_rng(5), 3000
    frame = pd.DataFrame({"zone": rng.choice(list("ABC"), n), "x": rng.random(n), "down": rng.random(n)})
    log_rate = frame.x * frame.zone.map({"A": 1.5, "B": 0.5, "C": -0.7}) + np.sin(6 * frame.down) * (1 + frame.x) / 3
    model = train(frame, np.exp(log_rate + rng.normal(0, 0.1, n)), monotone={"x": 1, "down": -1}, **settings)
    for name, direction in (("x", 1), ("down", -1)):
        rates = np.array([priced(model, frame[:100].assign(**{name: x})) for x in np.linspace(0, 1, 60)])
        assert (direction * np.diff(rates, axis=0) > -1e-5).all()
        assert (direction * (rates[-1] - rates[0])).mean() > 0.2


@pytest.mark.parametrize("settings", [{}, {"rounds": 20}])
def test_thin_categories_are_shrunk_towards_the_other_features(settings):
    rng, n, count = np.random.default_rng(6), 9000, 3000
    commune = rng.integers(count, size=n)
    by_region, own = np.array([-0.5, 0, 0.5])[commune % 3], rng.normal(0, 0.15, count)[commune]
    frame = pd.DataFrame({"commune": [f"C{at}" for at in commune], "region": [f"R{at % 3}" for at in commune]})
    model = train(frame, np.exp(by_region + own + rng.normal(0, 0.3, n)), **settings)
    assert np.std(priced(model, frame) - by_region - own) < 0.115  # 0.15 with no communes, and 0.17 with no shrinking
    assert_allclose(priced(model, frame.assign(commune="new")), by_region, atol=0.03)
    assert len(model.content) < 200_000


@pytest.mark.parametrize("settings", [{}, {"rounds": 40, "params": {"max_depth": 1}}])
def test_a_risk_premium_is_frequency_times_severity(settings):
    rng, n = np.random.default_rng(7), 30_000
    frame = pd.DataFrame({"young": rng.random(n) < 0.4, "dear": rng.random(n) < 0.5})
    exposure, frequency, size = rng.uniform(0.2, 1, n), 0.4 * np.exp(0.6 * frame.young), 900 * np.exp(0.5 * frame.dear)
    claims = rng.poisson(frequency * exposure)
    model = train(frame, rng.gamma(2 * claims, size / 2) / exposure, "risk_premium", exposure, claims, **settings)
    parts = {name: priced(part, frame) for name, part in sources.parts(model).items()}
    assert_allclose(parts["frequency"], np.log(frequency), atol=0.09)
    assert_allclose(parts["severity"], np.log(size), atol=0.09)
    assert_allclose(sum(parts.values()), priced(model, frame), atol=1e-5)
    table = pa.Table.from_pandas(frame[:100])
    explained = model.explain(table)
    assert explained.baseline == pytest.approx(np.average(priced(model, frame), weights=exposure), abs=1e-4)
    assert_allclose(explained.shap, model.reference_shap(table), atol=1e-5)


@pytest.mark.parametrize("params", [{"booster": "dart", "rate_drop": 0.5}, {"num_parallel_tree": 2}, {"gamma": 1}])
def test_set_rounds_are_xgboosts_own(params):
    sample = small_sample()
    frame = pd.DataFrame(sample.X, columns=list("abc")).astype(float)
    model = train(frame, sample.actual, rounds=6, params=params)
    level = {"base_score": np.log(sample.actual).mean()}
    expected = xgb.train(params | level, xgb.DMatrix(frame, np.log(sample.actual)), 6).predict(xgb.DMatrix(frame))
    assert_allclose(priced(model, frame), expected, atol=1e-5)


def test_training_is_deterministic_and_blind_to_the_holdout(tmp_path):
    first = Book(tmp_path / "first", model=TUNED)
    held = first.cleaned()[0]["__holdout"]
    changed = first.frame.assign(premium=first.frame.premium * np.where(held, 1.1, 1))
    assert first.result("fitted").content == Book(tmp_path / "second", changed, model=TUNED).result("fitted").content


def test_the_holdout_follows_the_md5_of_split_by(book):
    policies, _ = book.set(data={"split_by": "units"}).cleaned()
    draws = [int.from_bytes(md5(f"{units:.0f}".encode()).digest()[:8], "little") / 2**64 for units in policies.units]
    assert list(policies["__holdout"]) == [draw < 0.2 for draw in draws]


@pytest.mark.parametrize("kind", ["frequency", "severity", "pure_premium"])
def test_default_training_balances_on_every_kind(tmp_path, kind):
    metrics = Book(tmp_path, generate(3000), target=target(kind), model=TUNED).result("model").model_metrics.to_pandas()
    balance = metrics.set_index(["split", "metric"]).value["train", "actual_over_expected"]
    assert balance == pytest.approx(1, abs=1e-4)


def test_features_with_nothing_in_them():
    rng, n = np.random.default_rng(8), 300
    frame = pd.DataFrame({"x": rng.random(n), "same": 7.0, "blank": np.nan, "flag": True, "one": "A"})
    frame["none"] = pd.Series([None] * n, dtype="str")
    model = train(frame, np.exp(frame.x + rng.normal(0, 0.1, n)))
    assert np.abs(model.explain(pa.Table.from_pandas(frame)).shap[:, 1:]).max() < 1e-5


def test_a_flat_rate_explains_no_deviance_and_has_no_nan(book):
    book.save(book.frame.assign(premium=book.frame.coverage_limit / 130))
    book.set(model=TUNED, relativities={"refits": 8}).publish()
    assert book.value("SELECT count(value) FROM model_metrics WHERE metric = 'deviance_explained'") == 0
    assert book.value("SELECT max(ci_high / ci_low) FROM relativities") == pytest.approx(1, abs=1e-3)
    for table in ("importance", "relativities", "model_metrics", "tariff", "tariff_summary"):
        assert book.value(f"SELECT count(*) FROM {table} t WHERE regexp_matches(t::VARCHAR, ': -?nan')") == 0


def test_an_overfitted_model_is_not_published(book):
    book.publish()
    before = book.release
    with pytest.raises(UserError, match=r"worse than a constant"):
        book.set(model=OVERFITTED).publish()
    assert book.release == before


def test_period_metrics_follow_a_holdout_in_time_and_hide_a_thin_period(book):
    book.save(book.frame.assign(year=np.where(book.frame.index < 4, 2019, book.frame.year)))
    book.set(data={"period": "year"}, model={"holdout": "year = 2026"}).publish()
    metrics = book.query("FROM period_metrics").set_index(["period", "split", "metric"]).value
    policies = book.query("FROM predictions").assign(year=book.frame.year).groupby(["year", "split"])
    assert metrics.xs("n_policies", level="metric").to_dict() == policies.size().to_dict()
    balance = metrics.xs("actual_over_expected", level="metric")
    assert np.isnan(balance[2019, "train"])
    assert_allclose(balance[1:], (policies.actual.sum() / policies.predicted.sum())[1:])
