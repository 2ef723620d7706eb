"""What is handed to a rating engine and to MLflow."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shap_assets.present import exports


def rate_from_csv(path, policies):
    """A rating engine that knows only the exported file."""
    tariff = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype={"level_a": str, "level_b": str})

    def inside(feature, level, low, high):
        x = policies[feature]
        if level == "(missing)":
            return x.isna()
        if x.dtype == float:
            return x.notna() & ~(x <= low) & ~(x > high)
        return x.astype(str).str.lower() == level.removeprefix("'").lower()

    rate = np.full(len(policies), tariff.relativity[tariff.factor == "base_rate"].item())
    for _, table in tariff[1:].groupby("factor"):
        matches = np.zeros(len(policies))
        for row in table.itertuples():
            cell = inside(row.feature_a, row.level_a, row.band_low, row.band_high)
            if pd.notna(row.feature_b):
                cell &= inside(row.feature_b, row.level_b, row.band_low_b, row.band_high_b)
            rate[cell] *= row.relativity
            matches += cell
        assert (matches == 1).all()
    return rate


def test_the_csv_alone_rates_every_policy(published, tmp_path):
    assert published.cli("export", "csv", "--out", tmp_path / "t.csv") == 0
    assert (tmp_path / "t.csv").read_text("utf-8-sig").startswith("factor,level,relativity,")
    p = published.query("FROM policies JOIN predictions USING (policy_id) ORDER BY policy_id")
    rate = rate_from_csv(tmp_path / "t.csv", p)
    stored = (
        "SELECT any_value(base_rate) * product(relativity) AS rate FROM policy_tariff, "
        "tariff_summary GROUP BY policy_id ORDER BY policy_id"
    )
    assert_allclose(rate, published.query(stored).rate, rtol=1e-12)
    assert rate.sum() == pytest.approx(p.predicted.sum())

    held, y = p.split == "holdout", np.log(p.actual)
    constant, tariff, model = (
        ((y - fit)[held] ** 2).mean() for fit in (y[~held].mean(), np.log(rate), p.log_predicted)
    )
    retained = published.value("SELECT gain_retained FROM tariff_summary")
    assert retained == pytest.approx((constant - tariff) / (constant - model)) and retained > 0.97

    assert published.cli("export", "csv", "--group", "state=FL", "--out", tmp_path / "t.csv") == 0
    florida = p[p.state == "FL"]
    assert rate_from_csv(tmp_path / "t.csv", florida).sum() == pytest.approx(florida.predicted.sum())


def test_the_tariffs_shape(published):
    tariff = published.query("FROM tariff")
    bands = tariff[tariff.factor == "units"]
    assert 3 <= len(bands) <= 12 and np.isnan(bands.band_low.iloc[0]) and np.isnan(bands.band_high.iloc[-1])
    assert all(float(f"{edge:.2g}") == edge for edge in bands.band_high[:-1])
    assert "state × wind_cover" in set(tariff.factor)


def test_worked_risks_are_made_up_and_test_every_level(published, tmp_path):
    with duckdb.connect(published.database.resolve(), read_only=True) as db:
        for path, content in exports.files(db, "csv", "state=FL", tmp_path / "t.csv", risks=60).items():
            path.write_bytes(content)
    risks = pd.read_csv(tmp_path / "t-risks.csv", dtype=dict.fromkeys(["units", "year_built", "deductible"], float))
    risks["state"] = risks.state.str.removeprefix("'")
    assert len(risks) == 60
    assert_allclose(risks.rate, rate_from_csv(tmp_path / "t.csv", risks), rtol=1e-12)
    assert_allclose(risks.rate, risks.base_rate * risks.filter(like="relativity: ").prod(axis=1))
    assert set(published.query("FROM tariff WHERE factor = 'units'").band_high.dropna()) <= set(risks.units)
    assert set(published.query("FROM policies").state) == set(risks.state)


def test_json(published, tmp_path):
    assert published.cli("export", "json", "--group", "old", "--out", tmp_path) == 0
    relativities = json.loads((tmp_path / "shap_relativities.json").read_text())
    assert np.mean(list(relativities["state"].values())) == pytest.approx(1)
    assert next(iter(relativities["units"])).startswith("(-inf, ")
    stored = published.query(
        "SELECT feature, mean_abs_shap, mean_relativity FROM importance WHERE peer_group = 'old' ORDER BY rank"
    )
    assert json.loads((tmp_path / "feature_importance.json").read_text()) == {"features": stored.to_dict("list")}


def test_refusals(published, tmp_path, capsys):
    (tmp_path / "mine.csv").write_text("my work")
    assert published.cli("export", "csv", "--out", tmp_path / "mine.csv") == 1
    assert (tmp_path / "mine.csv").read_text() == "my work"
    assert published.cli("export", "json", "--group", "tiny", "--out", tmp_path) == 1
    assert "suppressed" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")
def test_mlflow(book):
    from mlflow import MlflowClient

    book.set(mlflow={"on_refresh": True}).publish()
    assert book.cli("refresh") == book.cli("refresh") == 0
    client = MlflowClient(f"sqlite:///{book.folder}/mlflow.db")
    experiment = client.get_experiment_by_name("book").experiment_id
    (run,) = client.search_runs([experiment])
    assert run.data.metrics["holdout_gini"] == book.value(
        "SELECT value FROM model_metrics WHERE split = 'holdout' AND metric = 'gini'"
    )
    artifacts = book.folder / "mlruns" / run.info.run_id / "artifacts"
    assert (artifacts / "model" / "model.json").read_bytes() == book.value("SELECT content FROM model")

    theirs = client.create_run(experiment).info.run_id
    assert book.cli("export", "mlflow", "--run-id", theirs) == 0
    assert {file.name for file in (book.folder / "mlruns" / theirs / "artifacts").iterdir()} == {
        "shap_relativities.json",
        "feature_importance.json",
        "model",
    }
    assert book.cli("export", "mlflow", "--run-id", "0" * 32) == 1
