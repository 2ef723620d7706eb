import re
import resource
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import postgres_server
import pytest
import sqlalchemy
from support import SHARED, needs_shared

from shap_assets.cli import main
from shap_assets.onboarding import survey
from shap_assets.onboarding.demo import generate
from shap_assets.onboarding.draft import write_draft
from shap_assets.portfolio.cleaning import clean
from shap_assets.settings.loading import load_project


def test_a_bordereau_gives_results_in_two_commands(capsys):
    frame = generate(900).drop(columns=["year", "exposure", "billing_plan", "stories"])
    frame = frame.assign(
        inception=[f"{1 + n % 28}/{1 + n % 12}/{2022 + n % 4}" for n in range(900)],
        insured_name=[f"Holder {n // 2}" for n in range(900)],
        remarks=[f"Surveyed on visit {n}" for n in range(900)],
        levy=(frame.premium * 0.03).round(2),
        sprinklers=np.where(frame.sprinklers, "Y", "N"),
        premium=frame.premium.map("${:,.2f}".format),
    )
    frame.rename(columns=lambda name: name.replace("_", " ").title()).to_excel(
        "2026 Book.xlsx", index=False, startrow=2
    )
    assert main(["init", "2026 Book.xlsx"]) == 0
    project = load_project()
    assert project.target.columns == {"premium": "Premium", "limit": "Coverage Limit"}
    assert (project.data.id, project.data.period) == (["Policy No"], "Inception")
    assert project.features.kinds["Sprinklers"] == "boolean" and project.features.kinds["Inception"] == "numeric"
    assert project.peer_groups.by[0] == ["State"]
    for column, why in [
        ("Insured Name", "name"),
        ("Remarks", "free text"),
        ("Levy", "gives the target away"),
        ("Claims", "claims"),
    ]:
        assert any(f'Left out "{column}"' in line and why in line for line in project.text.splitlines())
    assert main(["refresh"]) == 0
    assert "Published" in capsys.readouterr().out

    assert main(["init", "2026 Book.xlsx", "--kind", "severity"]) == 1
    assert "never overwrites" in capsys.readouterr().err and load_project().text == project.text


def test_init_says_which_flag_to_pass(capsys, folder):
    book = generate(200)[["state", "units", "premium", "coverage_limit"]]
    book.rename(columns={"coverage_limit": "Deckung"}).to_csv("a.csv")
    assert main(["init", "a.csv", "--kind", "rate_on_line"]) == 1
    assert "--limit COLUMN" in capsys.readouterr().err and not (folder / "shap_assets.toml").exists()
    assert main(["init", "a.csv", "--limit", "deckung"]) == 0
    assert load_project().target.limit == "Deckung"
    assert main(["init", "a.csv", "-p", "other.toml"]) == 0
    assert load_project("other.toml").target.kind == "premium" and "--limit COLUMN" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["rate_on_line", "premium", "frequency", "severity", "pure_premium", "risk_premium"])
def test_every_kind_keeps_the_demos_factors(draft, kind):
    book = generate(3000)
    project = draft(book, kind=kind)
    assert set(project.features.kinds) == set(book) - {"policy_no", "premium", "exposure", "claims", "claim_amount"}
    assert len(clean(project.column_plan).rows) > 300


def test_a_large_file_is_judged_on_a_sample_but_its_ids_on_every_row(draft, priced, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 400)
    book = pd.concat([priced.assign(year=2023), priced[:3].assign(year=2024), priced.assign(year=2025)[3:]])
    project = draft(book.assign(vero=book.premium / 4))
    assert (project.data.id, project.data.split_by) == (["policy_no", "year"], ["policy_no"])
    assert set(project.features.kinds) == {"ika", "alue", "kaytto", "year"}


def test_a_failed_write_leaves_no_file(priced, folder):
    priced.to_csv("a.csv")
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limit[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_draft("a.csv", None, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert not (folder / "shap_assets.toml").exists()


def test_any_column_name_stays_text_in_the_draft(priced):
    odd = 'a"\n[model]\x7f'
    priced.assign(**{odd: 1, f"{odd}2": priced.premium / 3, "lists": [[1]] * len(priced)}).to_parquet("a.parquet")
    assert main(["init", "a.parquet"]) == 0
    assert set(load_project().features.kinds) == {"ika", "alue", "kaytto"}


@pytest.mark.parametrize(
    "words",
    [
        ["postgresql://me:hunter2@localhost/book"],
        ["host=localhost password=hunter2"],
        ["postgresql://me:hunter2/x@localhost/book"],
        ["me:hunter2@localhost/book"],
        ["--url-env", "postgresql://me:hunter2@localhost/book", "--table", "policies"],
        ["a.csv", "--claims-file", "mysql://me:hunter2@localhost/book"],
    ],
)
def test_a_url_is_neither_written_nor_printed(capsys, folder, words):
    assert main(["init", *words]) == 1
    said = "".join(capsys.readouterr())
    assert "--url-env" in said and "hunter2" not in said and not list(folder.iterdir())


@pytest.mark.parametrize(
    "words",
    [
        ["a.sqlite"],
        ["--url-env", "BOOK", "--table", "policies"],
        ["--url-env", "BOOK", "--query", "SELECT * FROM policies"],
    ],
)
def test_a_database_is_drafted_as_a_file_is(priced, folder, monkeypatch, words):
    with closing(sqlite3.connect("a.sqlite")) as db:
        priced.to_sql("policies", db, index=False)
    monkeypatch.setenv("BOOK", f"sqlite:///{folder / 'a.sqlite'}")
    assert main(["init", *words]) == 0
    project = load_project()
    assert set(project.features.kinds) == {"ika", "alue", "kaytto"} and "sqlite:" not in project.text
    assert len(clean(project.column_plan).rows) == len(priced)


@pytest.mark.skipif(not postgres_server.installed(), reason="needs PostgreSQL")
def test_a_servers_password_reaches_neither_the_draft_nor_a_message(priced, capsys, folder, monkeypatch):
    with postgres_server.running() as url:
        engine = sqlalchemy.create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool
        )
        priced.to_sql("policies", engine, index=False)
        monkeypatch.setenv("BOOK", url)
        assert main(["init", "--url-env", "BOOK", "--table", "mistyped"]) == 1 and not list(folder.iterdir())
        assert main(["init", "--url-env", "BOOK", "--table", "public.policies"]) == 0
    project = load_project()
    assert set(project.features.kinds) == {"ika", "alue", "kaytto"}
    assert "hunter2" not in project.text + "".join(capsys.readouterr())


def test_typed_columns_in_several_files_are_judged_as_text_is(priced, rng, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 900)
    book = priced.assign(
        a=pd.Timestamp("2023-01-01", tz="UTC") + pd.to_timedelta(rng.integers(0, 10**8, len(priced)), "s"),
        b=(pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 18_000, len(priced)), "D")).date,
        c=[Decimal(f"{premium / 7:.2f}") for premium in priced.premium],
        d=[Decimal(10**19 + int(number)) for number in rng.integers(0, 400, len(priced))],
        e=pd.Categorical(rng.choice(["F", "M"], len(priced))),
        f=rng.choice([True, False, None], len(priced)),
    )
    book[:700].to_parquet("a.parquet"), book[700:].to_parquet("b.parquet")
    assert main(["init", "*.parquet"]) == 0
    project = load_project()
    assert set(project.features.kinds) == {"ika", "alue", "kaytto", "f"} and project.data.split_by == ["d"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [2, 3, 12, 40])
@pytest.mark.parametrize("kind", ["rate_on_line", "frequency", "risk_premium"])
def test_a_tiny_file_gets_a_draft_or_a_message(capsys, rows, kind):
    book = generate(rows).assign(empty=None, start=pd.date_range("2024-01-13", periods=rows, freq="40D"))
    book.to_csv("a.csv", index=False)
    assert main(["init", "a.csv", "--kind", kind]) == 0 or "cannot tell" in capsys.readouterr().err


def test_the_results_are_not_named_as_a_duckdb_source_is(priced):
    with duckdb.connect("motor.duckdb") as db:
        db.from_df(priced).create("policies")
    assert main(["init", "motor.duckdb"]) == 0
    assert load_project().name == "motor_results"


@needs_shared
@pytest.mark.parametrize(
    ("example", "flags", "left_out"),
    [
        ("wisconsin", "", "PolicyNum Freq BCClaim"),
        ("belgium", "", "id claim amount average sex"),
        ("france", "", "IDpol"),
        ("direct", "--premium prem_final", "lapse polholder_gender prem_last prem_market prem_pure"),
        ("mines", "--claims NUM_INJURIES --exposure hundred_workers", "EMP_HRS_TOTAL"),
        ("pricing_game", "", "id_client id_vehicle id_policy id_year drv_sex1 drv_sex2"),
    ],
)
def test_real_portfolios_are_drafted_as_their_project_files_are(example, flags, left_out):
    right = load_project(SHARED / f"{example}.toml")
    listing = ["--claims-file", str(SHARED / right.claims.path)] if right.claims else []
    assert main(["init", str(SHARED / right.data.path), *flags.split(), *listing]) == 0
    project = load_project()
    assert project.target == right.target.model_copy(update={"cap": None})
    assert (project.data.id, project.data.split_by) == (right.data.id, right.data.split_by)
    assert set(re.findall(r'Left out "(.*?)"', project.text)) == set(left_out.split())
    assert set(right.features.kinds) - set(project.features.kinds) <= {"sex", *right.features.expressions}
    if right.claims:
        assert (project.claims.on, project.claims.amount) == (right.claims.on, right.claims.amount)
    assert len(clean(project.column_plan).excluded_policies) == 0
