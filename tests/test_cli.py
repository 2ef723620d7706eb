"""Mistakes, queries and explanations, through the command line."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from shap_assets.cli import main
from shap_assets.portfolio import peer_groups
from shap_assets.present.terminal import what_next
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
    _, count, actual, *_ = next(line for line in lines if line.startswith("all ")).split()
    assert (count, actual[:-2]) == (f"{len(peers):,}", f"{percentile:.0f}")
    assert published.cli("explain", "P-0") == 1


@pytest.mark.parametrize("words", [["sql", "SELECT 1"], ["explain", "P-1042"]])
def test_quick_commands_import_nothing_heavy(published, words):
    code = """import sys; from shap_assets.cli import main
heavy = {'dagster', 'xgboost', 'pandas', 'numba', 'pyarrow', 'pydantic'}
sys.exit(main(sys.argv[1:]) or len(heavy & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", code, *words, "-p", published.file]).returncode == 0


def test_output_is_utf8_whatever_the_locale(published, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    words = [sys.executable, "-m", "shap_assets", "sql", "--csv", "SELECT 'Qu' || chr(233) || 'bec' AS state"]
    assert subprocess.check_output([*words, "-p", published.file]).decode() == "state\nQuébec\n"


READING = [
    ["sql", "FROM release"],
    ["explain", "P-1042", "--peers", "old"],
    ["explain", "P-1042", "--set", "units=50"],
    ["explain", "--quotes", "quotes.csv", "--out", "priced.csv"],
    ["compare", "state=FL", "old"],
    ["report", "--out", "report.html"],
    ["export", "csv", "--risks", "3"],
    ["export", "mlflow", "--out", "sqlite:///runs.db"],
]


@pytest.mark.parametrize("words", READING, ids=lambda words: " ".join(words[:3]))
def test_reading_needs_only_the_release(published, tmp_path, monkeypatch, capsys, words):
    """The project has a mistake in its settings, and its folder is read-only."""
    project = shutil.copytree(published.folder, tmp_path / "project", symlinks=True)
    file = project / published.file.name
    file.write_text(file.read_text() + "\n[tariff]\nmax_pears = [")
    published.frame[:2].to_csv(tmp_path / "quotes.csv", index=False)
    monkeypatch.chdir(tmp_path)
    folders = [project, *(path for path in project.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    try:
        assert main([*words, "-p", str(file)]) == 0
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert capsys.readouterr().out


def test_a_warning_stays_out_of_a_csv(published, tmp_path, capsys):
    project = shutil.copytree(published.folder, tmp_path / "project", symlinks=True)
    (project / published.file.name).write_text(published.file.read_text() + "\nshedule = 1")
    published.frame[:2].to_csv(tmp_path / "q.csv", index=False)
    assert (
        main(["explain", "--quotes", str(tmp_path / "q.csv"), "--csv", "-p", str(project / published.file.name)]) == 0
    )
    said = capsys.readouterr()
    assert said.out.startswith("quote,") and "did you mean 'schedule'" in said.err


def test_a_comparison_as_csv_keeps_labels_as_text(published, capsys):
    assert published.cli("compare", "state = '=1+1'", "state=FL", "--csv") == 0
    steps = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index("feature")
    assert list(steps.loc["state", ["value", "other_value"]]) == ["'=1+1", "FL"]


def test_what_the_demo_suggests_works(published, capsys):
    suggested = [shlex.split(line)[1:] for line in what_next(published.file).splitlines() if " -p " in line]
    assert len(suggested) == 5
    for words in suggested[:-1]:  # the last serves the UI
        assert main(words) == 0 and "%" in capsys.readouterr().out.replace("_pct", "%")


@pytest.mark.parametrize(
    "words",
    [
        ["explain"],
        ["explain", "P-1042", "--sheet", "x"],
        ["explain", "P-1042", "--set", "units=5", "--peers", "all"],
        ["report", "--peers", "all"],
        ["report", "--group", "all", "--policy", "P-1042"],
        ["export", "mlflow", "--risks", "5"],
    ],
    ids=" ".join,
)
def test_flags_that_do_not_go_together_are_refused(published, capsys, words):
    assert published.cli(*words) == 1 and capsys.readouterr().err.startswith("shap-assets: ")


def test_the_documented_sql_and_project_file_are_valid(published, tmp_path):
    docs = Path(__file__).parents[1] / "docs"
    queries = [
        q for block in re.findall(r"```sql\n(.*?);\n```", (docs / "sql.md").read_text(), re.S) for q in block.split(";")
    ]
    assert len(queries) == 11 and not any(published.query(query).empty for query in queries)
    example = re.search(r"```toml\n(.*?)```", (docs / "your-data.md").read_text(), re.S)[1]
    assert parse_project(example, tmp_path / "p.toml").name == "property"
