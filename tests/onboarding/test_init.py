import re
import shutil

import numpy as np
import pytest
from support import SHARED, needs_shared

from shap_assets.cli import main
from shap_assets.onboarding.demo import generate
from shap_assets.pipeline.build import Build
from shap_assets.settings.loading import load_project


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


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
    generate(200)[["state", "units", "premium", "coverage_limit"]].rename(columns={"coverage_limit": "Deckung"}).to_csv(
        "a.csv"
    )
    assert main(["init", "a.csv"]) == 1
    assert "--limit COLUMN" in capsys.readouterr().err and not (folder / "shap_assets.toml").exists()
    assert main(["init", "a.csv", "--limit", "deckung"]) == 0
    assert load_project().target.limit == "Deckung"


@needs_shared
@pytest.mark.parametrize(
    ("file", "kind", "ids", "left_out"),
    [
        ("WiscPropFund.csv", "rate_on_line", ["PolicyNum", "Year"], {"PolicyNum", "Freq", "BCClaim"}),
        ("beMTPL97.parquet", "frequency", ["id"], {"id", "claim", "amount", "average", "postcode"}),
        ("freMTPL2freq.parquet", "frequency", ["IDpol"], {"IDpol"}),
    ],
)
def test_real_portfolios_need_no_flags(file, kind, ids, left_out):
    shutil.copy(SHARED / file, file)
    assert main(["init", file]) == 0
    project = load_project()
    assert (project.target.kind, project.data.id) == (kind, ids)
    assert set(re.findall(r'Left out "(.*?)"', project.text)) == left_out
    assert Build(project).policies.facts["excluded"] == {}
