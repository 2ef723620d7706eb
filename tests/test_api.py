"""The Python front door, used as a notebook would."""

import inspect
import logging
import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import shap_assets
from shap_assets import UserError
from shap_assets.onboarding.demo import generate


def test_every_name_is_listed_and_documented():
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    assert {"open", "refresh", "explain", "UserError"} <= set(dir(shap_assets))
    for name in dir(shap_assets):
        assert inspect.getdoc(getattr(shap_assets, name)) and re.search(rf"`{name}\b", page), name
    for name in dir(shap_assets.Book):
        assert name.startswith("_") or re.search(rf"`book\.{name}\b", page), name


def test_a_notebook_can_show_every_signature():
    members = inspect.getmembers(shap_assets, inspect.isfunction)
    for name, function in members + inspect.getmembers(shap_assets.Book, inspect.isfunction):
        assert " -> " in str(inspect.signature(function)), name


def test_from_a_file_to_a_rollback_with_nothing_printed(tmp_path, capfd, caplog):
    caplog.set_level(logging.INFO, "shap_assets")
    generate(600).drop(columns=["claims", "claim_amount"]).to_csv(tmp_path / "p.csv", index=False)
    file = shap_assets.init(tmp_path / "p.csv", tmp_path / "mine.toml", id="policy_no", limit="coverage_limit")
    first = shap_assets.refresh(file)
    with shap_assets.open(file) as book:
        generate(700).to_csv(tmp_path / "p.csv", index=False)
        second = shap_assets.refresh(file)
        assert book.sql("FROM release").release_id[0] == book.release_id == first != second
    assert list(shap_assets.releases(file).n_policies) == [600, 700]
    assert shap_assets.rollback(file) == first and list(shap_assets.releases(file).status) == ["live", "kept"]
    assert shap_assets.lift_rollback(file) and not shap_assets.lift_rollback(file)
    assert capfd.readouterr().out == "" and f"Published release {second}" in caplog.messages


def test_a_database_alone_answers_everything(published, tmp_path):
    alone = shutil.copyfile(published.database, tmp_path / "sent.duckdb")
    with shap_assets.open(alone) as book:
        assert book.sql("SELECT count(*) AS n FROM policies WHERE state = ?", "FL").n[0] > 500
        steps = book.explain("P-1042")
        assert_allclose(steps.amount, published.query("FROM explain_policy('P-1042')").amount)
        assert book.compare("state=FL", "state=TX").feature[1] == "state"
        risk = published.frame[41:42]
        for given in (risk, pa.Table.from_pandas(risk), risk.to_dict("records")):
            assert book.quote(given).amount.iloc[0] == pytest.approx(steps.amount.iloc[-2])
        assert book.report() == tmp_path / "book-report.html"
        assert [path.name for path in book.export("csv", tmp_path, risks=2)] == [
            "book-tariff.csv",
            "book-tariff-risks.csv",
        ]
    with pytest.raises(UserError, match="closed"):
        book.sql("FROM release")
    with pytest.raises(UserError, match="give the project file"):
        shap_assets.refresh(alone)


def test_a_notebooks_own_connection_is_no_obstacle(published):
    with duckdb.connect(published.database.resolve(), read_only=True), shap_assets.open(published.file) as book:
        assert len(book.sql("FROM release")) == 1
    with shap_assets.open(published.file), duckdb.connect(published.database, read_only=True) as db:
        assert len(db.sql("FROM release")) == 1


def test_an_explanation_suits_shaps_plots(published):
    florida = "FROM shap_values JOIN predictions USING (policy_id) SEMI JOIN (FROM policies WHERE state = 'FL')"
    with shap_assets.open(published.file) as book:
        stored = book.sql(f"{florida} USING (policy_id) ORDER BY policy_id")
        whole, within = book.explanation("state=FL"), book.explanation("state=FL", against="peers")
        texas = book.explanation("state=FL", against="state=TX")
        step = book.compare("state=FL", "state=TX").shap[1]
    assert list(whole.instance_names) == list(stored.policy_id)
    assert_allclose(whole.values, stored[whole.feature_names])
    for own in (whole, within, texas):
        assert_allclose(own.base_values + own.values.sum(axis=1), stored.log_predicted, atol=1e-4)
    assert not within[:, "state"].values.any() and np.mean(texas[:, "state"].values) == pytest.approx(step, abs=1e-5)
    assert within[0].display_data[within.feature_names.index("state")] == "FL"


def test_mistakes_can_be_caught(published, tmp_path):
    (tmp_path / "empty.duckdb").touch()
    for name, named in (
        ("no.toml", "no project file"),
        ("no.duckdb", "no database"),
        ("empty.duckdb", "not a release"),
    ):
        with pytest.raises(UserError, match=named):
            shap_assets.open(tmp_path / name)
    with shap_assets.open(published.file) as book:
        for mistake, named in (
            (lambda: book.sql("FROM nothing"), "nothing"),
            (lambda: book.explain("P-0"), "no policy"),
            (lambda: book.quote(published.frame.drop(columns="units")), "no column 'units'"),
            (lambda: book.quote(published.frame[:0]), "no quotes"),
            (lambda: book.explanation("P-1042", against="peers"), "no peers of its own"),
            (lambda: book.export("pdf"), "'pdf'"),
        ):
            with pytest.raises(UserError, match=named):
                mistake()
