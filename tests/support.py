"""Small projects for tests, and the ways in which tests drive them."""

import json
import shutil
import socket
from pathlib import Path

import duckdb
import pytest

from shap_assets import cli
from shap_assets.graph.publishing import publish
from shap_assets.graph.refresh import Refresh
from shap_assets.logs import sent_to
from shap_assets.onboarding.demo import generate
from shap_assets.settings.loading import load_project
from shap_assets.store.lock import exclusive
from shap_assets.store.schema import TABLES

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the real portfolios are not here")
needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

TARGETS = {
    "rate_on_line": {"premium": "premium", "limit": "coverage_limit"},
    "frequency": {"claims": "claims", "exposure": "exposure"},
    "severity": {"amount": "claim_amount", "claims": "claims"},
    "pure_premium": {"amount": "claim_amount", "exposure": "exposure"},
}
TUNED = {"rounds": None, "params": None}
OVERFITTED = {"rounds": 30, "params": {"max_depth": 12, "eta": 2.05, "lambda": 0}}


def target(kind, **more):
    return {"premium": None, "limit": None, "kind": kind, **TARGETS[kind], **more}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None) + "}"
    return json.dumps(value, ensure_ascii=False)


class Book:
    """A project folder with quick settings. Keyword arguments update its sections; None removes a key."""

    def __init__(self, folder, frame=None, **sections):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.file, self.database = folder, folder / "shap_assets.toml", folder / "book.duckdb"
        self.settings = {
            "name": "book",
            "data": {"path": "policies.csv", "id": "policy_no"},
            "target": target("rate_on_line"),
            "features": {
                "numeric": ["units", "year_built", "deductible"],
                "categorical": ["state", "construction"],
                "boolean": ["wind_cover"],
            },
            "peer_groups": {"by": ["construction"]},
            "model": {"rounds": 20, "params": {"max_depth": 3, "eta": 0.3}},
            "relativities": {"refits": 0},
        }
        self.save(generate(1200) if frame is None else frame)
        self.set(**sections)

    def save(self, frame):
        self.frame = frame
        frame.to_csv(self.folder / "policies.csv", index=False)

    def set(self, **sections):
        for key, value in sections.items():
            self.settings[key] = self.settings.get(key, {}) | value if isinstance(value, dict) else value
        self.file.write_text("\n".join(f"{key} = {toml(value)}" for key, value in self.settings.items()), "utf-8")
        return self

    def build(self):
        return Refresh(load_project(self.file))

    def result(self, step):
        """One step's result, such as "fitted" or "banding"."""
        refresh = self.build()
        return refresh.run.result(refresh.steps[step])

    def publish(self):
        """Refresh without Dagster or the report, and return the progress lines."""
        said, refresh = [], self.build()
        with sent_to(lambda _, text: said.append(text)), exclusive(refresh.project.location):
            said.append(publish(refresh))
        return "\n".join(said)

    def tables(self):
        """Every published table and view that does not name its own release."""
        names = [name for name in TABLES if not name.startswith("__") and not name.endswith("_history")]
        names = [name for name in names if name not in ("release", "changes")]
        with duckdb.connect(self.database.resolve(), read_only=True) as db:
            return {name: db.sql(f"FROM {name} ORDER BY ALL").to_arrow_table().to_pandas() for name in names}

    def cleaned(self):
        """The usable rows, and the excluded ones."""
        refresh = self.build()
        policies = refresh.run.result(refresh.portfolio.policies)
        return policies.rows.to_pandas(), policies.excluded_policies.to_pandas()

    def cli(self, *words):
        return cli.main([words[0], "-p", str(self.file), *map(str, words[1:])])

    def query(self, text, *parameters):
        with duckdb.connect(self.database.resolve(), read_only=True) as db:
            return db.sql(text, params=parameters or None).to_arrow_table().to_pandas()

    def value(self, text, *parameters):
        return self.query(text, *parameters).iloc[0, 0]

    @property
    def release(self):
        return self.value("SELECT release_id FROM release")
