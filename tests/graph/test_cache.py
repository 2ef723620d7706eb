"""Only what a change touches is redone, and no result is ever stale."""

import re
import shutil
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from support import TUNED

from shap_assets.factors.tables import Factors
from shap_assets.graph import code, results
from shap_assets.graph.plan.whole import shape


def redone(book):
    """Publish, and name the steps that were run."""
    work = book.folder / ".shap_assets" / "book" / "work"
    before = set(work.glob("*"))
    book.publish()
    return {entry.name.rpartition("-")[0] for entry in set(work.glob("*")) - before}


def test_only_what_a_change_touches_is_redone(book):
    book.set(model=TUNED, relativities={"refits": 4})
    assert "Trained" in book.publish()
    first = book.release
    book.save(book.frame)
    book.file.write_text(book.file.read_text() + "\n# a remark")
    assert book.publish() == f"Nothing has changed since release {first}"

    assert redone(book.set(data={"keep": ["stories"]})) <= {"source", "policies", "peer_groups"}
    modelling = {"fitted", "model", "refits", "shap_values"}
    steps = redone(book.set(peer_groups={"by": ["carrier"], "named": {"monthly": "billing_plan = 'Monthly'"}}))
    assert "importance" in steps and not steps & modelling
    book.save(book.frame.assign(carrier=book.frame.carrier[::-1].to_numpy()))
    assert not redone(book) & modelling
    book.save(book.frame.assign(units=book.frame.units[::-1].to_numpy()))
    assert redone(book) > modelling


def test_sql_that_reads_another_file_is_run_again(book):
    cancelled = book.folder / "cancelled.csv"
    book.set(data={"where": f"policy_no NOT IN (SELECT policy_no FROM '{cancelled}')"})
    for count in (2, 100):
        book.frame[:count][["policy_no", "units"]].to_csv(cancelled, index=False)
        book.publish()
        assert book.value("SELECT n_policies FROM release") == 1200 - count
    assert book.publish().endswith(f"Nothing has changed since release {book.release}")


def test_an_idle_refresh_looks_at_every_step_that_reads_from_outside(book):
    refresh = book.set(data={"where": "year <= year(current_date)"}).build()
    assert refresh.inputs_fingerprint and "steps" not in vars(refresh)
    assert {name for name, step in refresh.steps.items() if step.volatile} == set(refresh.run.entries)


def test_every_project_has_the_same_assets_and_edges(book):
    target = {"kind": "risk_premium", "premium": None, "limit": None, "exposure": "exposure"}
    claims = {"path": "claims.csv", "on": "policy_no", "amount": "paid"}
    book.set(target=target, claims=claims, data={"period": "year"}, tariff={"current": "rates.csv"})
    for model in ({}, TUNED | {"path": "model.json", "offset": False}):
        assets = book.set(model=model).build().assets
        assert {name: (own.upstream, own.checks) for name, own in assets.items()} == {
            name: (own.upstream, own.checks) for name, own in shape().items()
        }


@pytest.fixture
def version_after(tmp_path, monkeypatch):
    """A module's code version, in a copy of the package, after a file is edited or a library upgraded."""
    shutil.copytree(code.ROOT / code.PACKAGE, tmp_path / code.PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code, "ROOT", tmp_path)
    installed, newer = code.library_version, set()
    monkeypatch.setattr(code, "library_version", lambda name: "99" if name in newer else installed(name))

    def forget():
        code._read.cache_clear()
        code.code_version.cache_clear()

    def version(module, change):
        if "." in change:
            file = tmp_path / code.PACKAGE / change
            file.write_text(file.read_text() + "\n")
        else:
            newer.add(change)
        forget()
        return code.code_version(f"shap_assets.{module}")

    yield version
    forget()


@pytest.mark.parametrize(
    ("module", "ignored", "noticed"),
    [
        ("model.sources", ["cli.py", "present/wording.py", "dagster"], ["model/targets.py", "xgboost", "scipy"]),
        ("factors.explaining", ["tariff/rates.py"], ["treeshap/tiles.py", "lightgbm", "catboost", "numba"]),
        ("factors.tables", ["store/schema/factors.toml"], ["factors/sql/thin.sql", "duckdb"]),
        ("graph.publishing", ["cli.py"], ["store/schema/factors.toml", "tariff/rates.py", "reading/numbers.py"]),
    ],
)
def test_a_step_is_redone_when_what_it_runs_changes(version_after, module, ignored, noticed):
    versions = [version_after(module, change) for change in ["nothing", *ignored, *noticed]]
    assert len(set(versions[: 1 + len(ignored)])) == 1 and len(set(versions)) == 1 + len(noticed)


@pytest.mark.parametrize("seed", range(5))
def test_a_results_version_follows_its_content_and_nothing_else(tmp_path, seed):
    rng = np.random.default_rng(seed)
    gaps = rng.random(50) < 0.2
    columns = {
        "number": pa.array(rng.random(50), mask=gaps),
        "text": pa.array(rng.choice(["", "a", "ab", "b", "é"], 50), mask=gaps[::-1].copy()),
        "flag": pa.array(rng.random(50) < 0.5),
        "day": pa.array(rng.integers(20_000, size=50, dtype=np.int32)).cast(pa.date32()),
        "struct": pa.array([{"n": n, "text": str(n)} for n in rng.integers(99, size=50).tolist()]),
        "list": pa.array([[n] for n in rng.integers(9, size=50).tolist()]),
    }
    table, cut = pa.table(columns), int(rng.integers(1, 49))
    stored = results.write(Factors(table, pa.concat_tables([table[:cut], table[cut:]])), tmp_path)
    assert stored["fields"]["by_level"] == stored["fields"]["by_band"]
    assert results.read(stored, tmp_path) == Factors(table, table)
    turned = results.write(pa.concat_tables([table[cut:], table[:cut]]), tmp_path)
    assert not turned["columns"].items() & stored["fields"]["by_level"]["columns"].items()


@dataclass
class Stranger:
    pass


def test_a_stored_result_can_call_only_our_own_dataclasses(tmp_path):
    with pytest.raises(TypeError, match="not a result"):
        results.read(results.write(Stranger(), tmp_path), tmp_path)


def test_only_dagsters_folder_imports_dagster():
    package = code.ROOT / code.PACKAGE
    importers = [file for file in package.rglob("*.py") if re.search(r"(?m)^ *(from|import) dagster", file.read_text())]
    assert {file.relative_to(package).parts[0] for file in importers} == {"defs", "definitions.py"}
