"""The committee's workbook, as openpyxl reads it and LibreOffice recalculates it."""

import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import Book, target

from shap_assets.onboarding.demo import generate

LOSS, EXTREME = 876543.25, 98765.0


def opened(book, path, *words, **options):
    assert book.cli("export", "xlsx", "--out", path, *words) == 0
    return openpyxl.load_workbook(path, **options)


def table(sheet, first):
    """The first table whose first heading is `first`."""
    rows = list(sheet.values)
    top = next(at for at, row in enumerate(rows) if row[0] == first)
    end = next((at for at in range(top, len(rows)) if rows[at][0] is None), len(rows))
    return pd.DataFrame(rows[top + 1 : end], columns=rows[top]).set_index(first)


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    """A review with zones, missing values, awkward levels, an override, and one client who stands out."""
    rng, frame = np.random.default_rng(0), generate(4000)
    town = rng.integers(80, size=4000)
    frame["town"] = [f"{at:03}" for at in town]
    frame["state"] = frame.state.replace({"WA": "T*", "OH": "O'Brien", "NC": "=1+1"}).mask(frame.index % 40 == 39)
    frame["year_built"] = frame.year_built.mask(frame.index % 9 == 0)
    frame["client"] = np.maximum(frame.index, 11)
    frame["claim_amount"] = (frame.exposure * frame.premium / frame.coverage_limit * 1e6 * (1 + town / 40)).round()
    frame["exposure"] = frame.exposure.mask(frame.index < 12, 1.0)
    frame.loc[:11, ["state", "claim_amount", "deductible"]] = "ZZ", LOSS, EXTREME
    book = Book(
        tmp_path_factory.mktemp("reviewed"),
        frame,
        data={"split_by": "client"},
        target=target("pure_premium", cap=LOSS - 1000),
        features={"categorical": ["state", "construction", "town"]},
        model={"rounds": 60},
    )
    book.publish()
    book.set(tariff={"current": book.release, "overrides": {"town": {"007": 2.5}, "state": {"T*": 1.8}}}).publish()
    return book


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_the_calculator_rates_policies_as_the_tariff_does(reviewed, tmp_path):
    saved = opened(reviewed, tmp_path / "saved.xlsx", data_only=True)["Calculator"]
    policies = reviewed.query(
        """FROM policies JOIN (SELECT policy_id, product(relativity) AS factors FROM policy_tariff GROUP BY 1)
        USING (policy_id), tariff_summary ORDER BY row_number() OVER (PARTITION BY state ORDER BY policy_id) LIMIT 20"""
    )
    assert policies.state.isna().any() and policies.year_built.isna().any() and "T*" in set(policies.state)
    typed = openpyxl.load_workbook(tmp_path / "saved.xlsx")
    typed.save(tmp_path / "untouched.xlsx")  # without the saved values
    rows = {row[0].value: row[1:21] for row in reversed(list(typed["Calculator"]))}
    for name in rows.keys() & set(policies):
        for cell, value in zip(rows[name], policies[name].tolist(), strict=True):
            cell.value = None if pd.isna(value) else value
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    typed.save(tmp_path / "typed.xlsx")

    options = [f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--convert-to", "xlsx"]
    command = ["soffice", *options, "--outdir", "out", "typed.xlsx", "untouched.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=180)
    typed, untouched = (
        openpyxl.load_workbook(tmp_path / "out" / name, data_only=True)["Calculator"] for name in command[-2:]
    )

    def rates(sheet):
        return np.array(next(row for row in sheet.values if row[0] == "Rate")[1:21], float)

    assert_allclose(rates(typed), policies.base_rate * policies.factors, rtol=1e-9)
    assert_allclose(rates(untouched), rates(saved), rtol=1e-9)


def test_a_factors_sheet_has_current_indicated_and_selected(reviewed, tmp_path):
    workbook = opened(reviewed, tmp_path / "w.xlsx")
    tariff = reviewed.query("FROM tariff")
    assert {name[:27] for name in tariff.factor} | {"Reconciliation", "Dislocation"} <= set(workbook.sheetnames)
    assert [sheet.title for sheet in workbook if any(c.data_type == "f" for row in sheet for c in row)] == [
        "Calculator"
    ]
    stored = tariff[(tariff.factor == "state") & ~tariff.suppressed].set_index("level")
    shown = table(workbook["state"], "Level").loc[stored.index]
    columns = {"Weight (exposure)": "weight", "Current": "current", "Indicated": "indicated", "Selected": "relativity"}
    assert_allclose(shown[list(columns)].astype(float), stored[list(columns.values())])
    assert shown.Selected["T*"] == 1.8 and list(shown.Selected[shown.Note == "base"]) == [1]
    zones = table(workbook["town"], "Level")
    assert (
        zones.Levels.sum() == 80 and zones.Policies.sum() == 4000 and len(zones) <= 21 and zones.Selected["007"] == 2.5
    )
    assert table(workbook["Dislocation"], "Change").Policies.sum() == 4000


def test_nothing_shows_one_clients_figures(reviewed, tmp_path):
    workbook = opened(reviewed, tmp_path / "w.xlsx", data_only=True)
    cells = " ".join(str(cell) for sheet in workbook for row in sheet.values for cell in row).replace(",", "")
    assert not any(f"{secret:.0f}" in cells.replace(".", " ").split() for secret in (LOSS, LOSS - 1000, EXTREME))
    client = table(workbook["state"], "Level").loc["ZZ"]
    assert client.Policies == 12 and client.Selected > 0 and client[["Actual", "Weight (exposure)"]].isna().all()
    amounts = table(workbook["Reconciliation"], "Item").Amount
    assert pd.isna(amounts["Above the cap"]) and amounts[:-1].sum() == pytest.approx(amounts.iloc[-1])


def test_intervals_are_the_models_margins(published, tmp_path):
    shown = table(opened(published, tmp_path / "w.xlsx")["state"], "Level").loc["=1+1"]
    (model,) = published.query("FROM relativities WHERE peer_group = 'all' AND level = '=1+1'").itertuples()
    assert shown["95% low"] / shown.Indicated == pytest.approx(model.ci_low / model.relativity)
    assert shown["95% high"] / shown.Indicated == pytest.approx(model.ci_high / model.relativity)
    assert shown.Indicated == pytest.approx(model.relativity, rel=0.03)


def test_features_may_have_any_name(book, tmp_path):
    names = {"state": "Tariff", "construction": "a'b/{c}", "units": "rate"}
    book.save(book.frame.rename(columns=names))
    features = {"numeric": ["rate"], "categorical": ["Tariff", "a'b/{c}"]}
    book.set(target=target("frequency"), features=features, peer_groups={"by": []}).publish()
    workbook = opened(book, tmp_path / "w.xlsx", "--group", "holdout")
    assert {"Tariff", "Tariff 2", "a_b_{c}", "rate"} <= set(workbook.sheetnames)
    assert table(workbook["Reconciliation"], "Item").Claims["Modelled"] == book.frame.claims.sum()
    assert book.cli("export", "csv", "--risks", 3, "--out", tmp_path / "t.csv") == 0
    assert {"rate", "tariff: rate"} <= set(pd.read_csv(tmp_path / "t-risks.csv"))
