"""After any edit to the data or a setting, a refresh from the cache publishes what one from nothing does."""

import random
import shutil
import sqlite3
from contextlib import closing
from typing import get_args

import duckdb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from pandas.testing import assert_frame_equal
from support import TUNED, Book, target

from shap_assets.errors import UserError
from shap_assets.onboarding.demo import generate
from shap_assets.settings.project import Project
from shap_assets.settings.section import Section

SMALL = {"numeric": ["units", "year_built"], "categorical": ["state"], "boolean": ["wind_cover"]}
CLAIMS = {"path": "claims.csv", "on": "policy_no", "amount": "paid"}


def other_rows(book):
    book.save(book.frame.sample(frac=0.9, random_state=len(book.frame)))


def one_cell(column, value):
    def edit(book):
        book.save(book.frame.assign(**{column: book.frame[column].mask(book.frame.policy_no == "P-1007", value)}))

    return edit


def saved_model(rounds):
    def edit(book):
        X = book.frame[["units", "year_built", "state", "wind_cover"]].astype(
            {"state": "category", "year_built": float}
        )
        data = xgb.DMatrix(X, np.log((book.frame.premium + 1) / book.frame.coverage_limit), enable_categorical=True)
        xgb.train({"max_depth": 2}, data, rounds).save_model(book.folder / "own.json")

    return edit


def other_files(book):
    """The book and its claims again, in every kind of source, each in two versions."""
    claimants = book.frame[book.frame.claims > 0]
    claims = pd.DataFrame(
        {"policy_no": claimants.policy_no, "paid": claimants.claim_amount.round(), "day": "03/04/2024"}
    )
    claims = claims.assign(reserved=claims.paid * 2, other_no=np.roll(claims.policy_no, 1), late="05/06/2024")
    for name, frame in (("policies", book.frame), ("claims", claims)):
        versions = {"a": frame, "b": frame[: len(frame) * 9 // 10]}
        with pd.ExcelWriter(book.folder / f"{name}.xlsx") as workbook:
            for sheet, rows in versions.items():
                rows.to_excel(workbook, sheet_name=sheet, index=False)
        (book.folder / f"{name}.sqlite").unlink(missing_ok=True)
        with closing(sqlite3.connect(book.folder / f"{name}.sqlite")) as db:
            for table, rows in versions.items():
                rows.to_sql(table, db, index=False)
    claims.to_csv(book.folder / "claims.csv", index=False)


def stamped(book):
    with duckdb.connect() as db:
        db.register("frame", book.frame)
        stamp = "make_timestamp(year, 1, 1, 0, 30, 0) AT TIME ZONE 'UTC' AS inception"
        db.execute(f"COPY (SELECT *, {stamp} FROM frame) TO '{book.folder}/stamped.parquet'")


def ambiguous(book):
    frame = book.frame.assign(
        state=book.frame.state.replace("GA", "Géorgie"), floor_area=book.frame.stories.map("{},000".format)
    )
    frame = frame.assign(premium=frame.premium.round(), surveyed=np.resize(["01/02/2020", "03/04/2021"], len(frame)))
    frame.to_csv(book.folder / "ambiguous.csv", index=False, sep=";", encoding="cp1252")


def rates_in_force(relativity):
    def edit(book):
        assert book.cli("export", "csv", "--out", book.folder / f"{relativity}.csv") == 0
        rates = pd.read_csv(book.folder / f"{relativity}.csv", dtype=str, keep_default_na=False)
        rates.loc[rates.level == "TX", "relativity"] = str(relativity)
        rates.to_csv(book.folder / "in_force.csv", index=False)

    return edit


def source_edits(section, name):
    no_file = {"path": None, "table": None, "encoding": None}
    return [
        {section: {"path": f"{name}.xlsx", "sheet": "a"}},
        {section: {"sheet": "b"}},
        {section: {"path": f"{name}.sqlite", "sheet": None, "table": "a"}},
        {section: {"table": "b"}},
        {section: no_file | {"url_env": f"{name.upper()}_URL", "query": "SELECT * FROM a"}},
        {section: {"query": "SELECT * FROM b"}},
    ]


# Each of these stays in place, so they combine in whatever order they are drawn.
LASTING = [
    other_rows,
    one_cell("premium", 0),
    one_cell("units", 999),
    one_cell("carrier", "Newco"),
    {"data": {"id": ["policy_no", "year"]}},
    {"data": {"split_by": "value_per_unit"}},
    {"data": {"period": "year"}},
    {"data": {"keep": ["carrier"]}},
    {"data": {"where": "stories < 9"}},
    {"data": {"max_unusable": 0.2}},
    {"peer_groups": {"by": ["billing_plan"]}},
    {"peer_groups": {"named": {"tall": "stories > 4"}}},
    {"peer_groups": {"min_policies": 110}},
    {"peer_groups": {"min_level_policies": 25}},
    {"model": {"holdout": 0.3}},
    {"relativities": {"bins": 3}},
    {"relativities": {"refits": 4}},
    {"relativities": {"base": {"state": "OH"}}},
    {"relativities": {"bands": {"year_built": [1980, 2000]}}},
    {"tariff": {"max_bands": 2}},
    {"tariff": {"two_way_tables": 0}},
    {"tariff": {"controls": ["wind_cover"]}},
    {"tariff": {"overrides": {"state": {"FL": 1.8}}}},
    {"compute": {"shard_rows": 300}},
]
# Each of these is a series of edits, undone at its end.
EXCURSIONS = [
    [
        {"features": {"numeric": ["units", "year_built", "deductible"]}},
        {"features": {"categorical": ["state", "carrier"]}},
    ],
    [{"features": {"boolean": ["wind_cover", "sprinklers"]}}, {"features": {"expressions": {"x": "stories * 2"}}}],
    [{"model": {"rounds": 9}}, {"model": {"params": {"max_depth": 2}}}, {"model": {"monotone": {"units": 1}}}],
    [{"model": TUNED}, {"model": {"holdout": "year = 2026"}}],
    [{"target": {"limit": "value_per_unit"}}, {"target": {"outlier_factor": 9}}, {"data": {"term": "stories"}}],
    [{"target": {"kind": "premium", "limit": None}}, {"target": {"premium": "coverage_limit"}}],
    [{"tariff": {"current_premium": "premium"}}, {"tariff": {"current_premium": "value_per_unit"}}],
    [[rates_in_force(1.5), {"tariff": {"current": "in_force.csv"}}], rates_in_force(0.5)],
    [
        {"target": target("frequency")},
        {"target": {"claims": "stories"}},
        {"target": {"exposure_unit": "months"}},
        {"tariff": {"current_premium": "premium"}},
        {"tariff": {"current_basis": "earned"}},
    ],
    [{"target": target("pure_premium")}, {"target": {"cap": 30_000}}, {"target": {"amount": "premium", "exposure": 1}}],
    [
        [saved_model(5), {"model": TUNED | {"path": "own.json", "offset": False}}],
        saved_model(7),
        {"model": {"missing": 1990}},
        {"model": {"missing_label": "FL"}},
        {"model": {"new_labels": True}},
        {"model": {"offset": True}},
    ],
    [[stamped, {"data": {"path": "stamped.parquet", "period": "inception"}}], {"timezone": "America/New_York"}],
    [
        [
            ambiguous,
            {
                "data": {
                    "path": "ambiguous.csv",
                    "keep": ["floor_area", "surveyed"],
                    "decimal": ".",
                    "date_order": "dmy",
                }
            },
        ],
        {"data": {"encoding": "cp1251"}},
        {"data": {"date_order": "mdy"}},
        {"data": {"decimal": ","}},
    ],
    [other_files, *source_edits("data", "policies")],
    [
        [other_files, {"claims": CLAIMS, "target": target("frequency", claims=None) | {"kind": "risk_premium"}}],
        {"claims": {"amount": "reserved"}},
        {"claims": {"encoding": "cp1252", "decimal": ",", "date_order": "mdy"}},
        *source_edits("claims", "claims"),
        {"claims": {"on": "state"}},
        {"claims": {"on": "policy_no", "date": "day"}},
    ],
]
# These say where and when things are kept or run, and reach no step.
OPERATIONAL = {"name", "database", "schedule", "compute.scheduler", "storage", "mlflow", "file", "text"}


def patches(edits):
    for edit in edits:
        yield from patches(edit) if isinstance(edit, list) else [edit]


def test_every_setting_has_an_edit():
    edited = {
        f"{section}.{key}" if key else section
        for patch in patches([LASTING, EXCURSIONS])
        if isinstance(patch, dict)
        for section, keys in patch.items()
        for key in (keys if isinstance(keys, dict) else [None])
    }
    for name, field in Project.model_fields.items():
        section = next(iter(get_args(field.annotation)), field.annotation)
        keys = [f"{name}.{key}" for key in section.model_fields] if issubclass(section, Section) else [name]
        assert name in OPERATIONAL or set(keys) <= edited | OPERATIONAL, set(keys) - edited


def outcome(book):
    try:
        book.publish()
    except UserError as error:
        return str(error).replace(str(book.folder), "")
    return book.tables()


def apply_and_compare(book, edit, scratch):
    """Returns whether the edit could be published."""
    for patch in patches([edit]):
        book.set(**patch) if isinstance(patch, dict) else patch(book)
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(book.folder, scratch, ignore=shutil.ignore_patterns(".shap_assets", "book.duckdb"))
    warm, cold = outcome(book), outcome(Book(scratch, book.frame, **book.settings))
    if isinstance(warm, str) or isinstance(cold, str):
        assert warm == cold, edit
        return False
    for name in cold:
        assert_frame_equal(warm[name], cold[name], rtol=1e-7, atol=1e-9, obj=f"{name} after {edit}")
    return True


@pytest.mark.parametrize("seed", range(2))
def test_random_edits(tmp_path, monkeypatch, seed):
    """The seeds share the excursions between them."""
    book = Book(tmp_path / "warm", generate(700, seed), features=SMALL, storage={"keep_work": 99, "keep_releases": 1})
    for name in ("policies", "claims"):
        monkeypatch.setenv(f"{name.upper()}_URL", f"sqlite:///{book.folder}/{name}.sqlite")
    book.set(model={"rounds": 6}).publish()
    edits, published = [*LASTING, *EXCURSIONS[seed::2]], []
    for edit in random.Random(seed).sample(edits, len(edits)):
        before = dict(book.settings)
        published += [
            apply_and_compare(book, own, tmp_path / "cold") for own in (edit if isinstance(edit, list) else [edit])
        ]
        if isinstance(edit, list):
            book.settings = before
            book.set()
        else:
            assert published[-1], edit
    assert published.count(False) <= 4, "too many edits were refused for the comparison to mean much"
