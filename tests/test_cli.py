"""Mistakes, explanations and quotes, through the command line."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shap_assets.cli import main
from shap_assets.onboarding.demo import generate
from shap_assets.portfolio import peer_groups
from shap_assets.settings.loading import parse_project


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"features": {"numeric": ["unitz"]}}, "no column 'unitz', which [features] names (did you mean 'units'?)"),
        ({"model": {"holdot": 0.1}}, "[model] holdot is not a setting (did you mean 'holdout'?)"),
        ({"model": {"holdout": 2}}, "[model] holdout"),
        ({"model": {"params": {"max_dept": 3}}}, "max_dept"),
        ({"model": {"params": {"eta": "fast"}}}, "[model] params"),
        ({"data": {"where": "units >"}}, "[data] where is not valid SQL"),
        ({"data": {"where": "true); SELECT (1"}}, "[data] where is not valid SQL"),
        ({"data": {"where": "units < 0"}}, "no policy is left"),
        ({"data": {"path": "gone.csv"}}, "gone.csv"),
        ({"data": {"keep": ["peer_group"]}}, "'peer_group'"),
        ({"data": {"keep": ["State"]}}, "'State'"),
        ({"data": {"period": "state"}}, "time is ordered"),
        (
            {"peer_groups": {"named": {"old": "yr_built < 1980"}}},
            "[peer_groups.named] old is not valid SQL for this data",
        ),
        ({"peer_groups": {"named": {"all": "true"}}}, "'all'"),
        ({"peer_groups": {"by": ["policy_no"]}}, "limit of 500 peer groups"),
        ({"features": {"expressions": {"x": "sum(units)"}}}, "[features.expressions] x"),
        ({"features": {"numeric": ["premium"]}}, "'premium' is the outcome"),
        ({"target": {"limit": None}}, "needs the key limit"),
        ({"relativities": {"base": {"state": "Ohio"}}}, "no level 'Ohio'"),
        ({"schedule": "daily at 6"}, "not a cron expression"),
        ({"name": "../x"}, "name must start with a letter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_message_and_publishes_nothing(book, capsys, monkeypatch, change, named):
    monkeypatch.setattr(peer_groups, "MAX_GROUPS", 500)
    assert book.set(**change).cli("refresh") == 1
    error = capsys.readouterr().err
    assert named in error and error.count("shap-assets:") == 1 and "Traceback" not in error
    assert not book.database.exists()


def test_the_demo_leaves_other_files_alone(book, capsys):
    before = book.file.read_text()
    assert main(["demo", str(book.folder)]) == 1
    assert "another folder" in capsys.readouterr().err and book.file.read_text() == before


def test_sql(published, capsys):
    assert (
        published.cli("sql", "SELECT DISTINCT state, -1 AS n FROM policies WHERE state < 'A' ORDER BY 1", "--csv") == 0
    )
    assert capsys.readouterr().out == "state,n\n<script>,-1\n'=1+1,-1\n"
    assert published.cli("sql", "DROP VIEW policies") == 1
    assert "read-only" in capsys.readouterr().err


def test_a_policys_waterfall(published, capsys):
    steps = published.query("FROM explain_policy('P-1042')")
    policy = published.query("FROM policies JOIN predictions USING (policy_id) WHERE policy_id = 'P-1042'").iloc[0]
    assert steps.rate.iloc[-2] == pytest.approx(policy.predicted, rel=1e-5)
    assert steps.amount[0] + steps.impact_amount.sum() == pytest.approx(policy.premium)
    assert steps.amount[0] * (1 + steps.impact_pct / 100).prod() == pytest.approx(policy.premium)

    assert published.cli("explain", "P-1042") == 0
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("Actual") and f"{policy.premium:,.0f}" in line for line in lines)
    peers = published.frame[published.frame.year == policy.year].set_index("policy_no")
    percentile = 100 * ((peers.premium / peers.coverage_limit).rank()["P-1042"] - 0.5) / len(peers)
    _, count, actual, _ = next(line for line in lines if line.startswith("all ")).split()
    assert (count, actual[:-2]) == (f"{len(peers):,}", f"{percentile:.0f}")
    assert published.cli("explain", "P-0") == 1


@pytest.mark.parametrize("words", [["sql", "SELECT 1"], ["explain", "P-1042"]])
def test_quick_commands_import_nothing_heavy(published, words):
    code = """import sys; from shap_assets.cli import main
sys.exit(main(sys.argv[1:]) or len({'dagster', 'xgboost', 'pandas'} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", code, *words, "-p", published.file]).returncode == 0


def test_output_is_utf8_whatever_the_locale(published, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    words = [sys.executable, "-m", "shap_assets", "sql", "--csv", "SELECT 'Qu' || chr(233) || 'bec' AS state"]
    assert subprocess.check_output([*words, "-p", published.file]).decode() == "state\nQuébec\n"


def quote(book, frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "quotes.csv", index=False, sep=";")
    assert book.cli("explain", "--quotes", tmp_path / "quotes.csv", "--csv") == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out)).astype({"flags": object}).fillna({"flags": ""})


def test_a_known_policy_as_a_quote_gets_the_same_numbers(published, tmp_path, capsys):
    quotes = quote(published, published.frame[:40].assign(state=lambda f: f.state.str.lower()), tmp_path, capsys)
    assert_allclose(quotes.predicted, published.query("FROM predictions LIMIT 40").predicted, rtol=1e-6)
    stored = published.query("FROM shap_values LIMIT 40")
    assert_allclose(quotes["impact_pct: state"], 100 * np.expm1(stored.state), atol=1e-3)
    assert list(quotes.quote) == list(stored.policy_id) and (quotes["flags"] == "").all()


def test_the_range_holds_80_per_cent_of_fresh_quotes(published, tmp_path, capsys):
    fresh = generate(4000, seed=99)
    fresh["state"] = fresh.state.replace({"WA": "<script>", "OH": "O'Brien & Co", "NC": "=1+1"})
    quotes = quote(published, fresh, tmp_path, capsys)
    assert 0.77 <= quotes.actual.between(quotes.range_low, quotes.range_high).mean() <= 0.83
    assert {"all", "old", "state=FL"} < set(quotes.range_group)


def test_odd_quotes_are_flagged(published, tmp_path, capsys):
    risks = published.frame[["units", "year_built", "deductible", "state", "construction", "wind_cover"]][:3].astype(
        object
    )
    risks.loc[0, "state"], risks.loc[1, "units"], risks.loc[2, "deductible"] = "Narnia", 90_000, "ask"
    quotes = quote(published, risks, tmp_path, capsys)
    for flags, expected in zip(
        quotes["flags"], ["has not seen", "outside the training range", "not a number"], strict=True
    ):
        assert expected in flags
    assert list(quotes.predicted.notna()) == [True, True, False]
    assert published.cli("explain", "--quotes", tmp_path / "quotes.csv") == 0
    assert "80% of such risks" in capsys.readouterr().out


def test_the_documented_sql_and_project_file_are_valid(published, tmp_path):
    docs = Path(__file__).parents[1] / "docs"
    queries = [
        q for block in re.findall(r"```sql\n(.*?);\n```", (docs / "sql.md").read_text(), re.S) for q in block.split(";")
    ]
    assert len(queries) == 9 and not any(published.query(query).empty for query in queries)
    example = re.search(r"```toml\n(.*?)```", (docs / "your-data.md").read_text(), re.S)[1]
    assert parse_project(example, tmp_path / "p.toml").name == "property"
