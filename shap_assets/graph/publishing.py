"""Publish a whole release, for one model, or leave the live one alone."""

import json
import logging
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.factors.formulas import ORDER
from shap_assets.factors.tables import beside
from shap_assets.graph.code import library_version
from shap_assets.graph.refresh import Refresh
from shap_assets.present.changes import note_changes
from shap_assets.store.database import fill, writing
from shap_assets.store.history import without_passwords
from shap_assets.store.releases import new_release
from shap_assets.store.schema import FORMAT_VERSION
from shap_assets.verdict import Verdict

log = logging.getLogger(__name__)
BOOK_ROWS = 16 * 122_880  # whole row groups of DuckDB's
LIBRARIES = [
    "shap-assets",
    "xgboost",
    "lightgbm",
    "catboost",
    "shap",
    "duckdb",
    "dagster",
    "numba",
    "numpy",
    "scipy",
    "pandas",
    "pyarrow",
]


def refusal(check: str, verdict: Verdict) -> UserError:
    return UserError(f"{verdict.message}. So check {check} failed, and nothing was published")


def publish(refresh: Refresh) -> str:
    """Complete whatever is missing, check it, and swap it in. Returns what happened, in words."""
    reason = refresh.nothing_to_publish()
    if reason:
        return reason
    checks = []
    for name, asset in refresh.assets.items():  # in order, so that a bad model fails before it is explained
        if not refresh.steps.get(name):
            continue
        refresh.build(name)
        for check, (_, blocking) in asset.checks.items():
            verdict = refresh.verdict(check)
            if blocking and not verdict.passed:
                raise refusal(check, verdict)
            if not verdict.passed:
                log.warning("%s", verdict.message)
            checks.append({"name": check, **asdict(verdict)})

    start = time.perf_counter()
    release_id = _write(refresh, pa.Table.from_pylist(checks))
    log.info("Wrote the database (%.1f s)", time.perf_counter() - start)
    refresh.releases.prune(refresh.project.storage.keep_releases)
    refresh.run.cache.prune(refresh.project.storage.keep_work, set(refresh.steps))
    return f"Published release {release_id}"


def _write(refresh: Refresh, checks: pa.Table) -> str:
    releases, run, steps = refresh.releases, refresh.run, refresh.steps
    built = [asset for name, asset in refresh.assets.items() if name in steps]
    contents = {name: content for asset in built for name, content in refresh.contents(asset.name).items()}
    versions = [
        {
            "asset": asset.name,
            "data_version": refresh.data_version(asset.name),
            "code_version": asset.code_version,
            "facts": json.dumps(refresh.facts(asset.name)),
        }
        for asset in built
    ]
    release = _release(refresh, n_excluded=len(contents["excluded_policies"]))
    contents |= {
        "checks": checks,
        "__assets": pa.Table.from_pylist(versions),
        "release": pa.Table.from_pylist([release]),
    }

    names = run.value(steps["policies"].part("rows")).column_names
    template = {
        "columns": [name for name in names if not name.startswith("__")],
        "features": run.value(steps["fitted"].part("features")),
        "baseline": release["baseline"],
        "min_policies": release["min_policies"],
        "formulas": run.result(steps["formulas"]),
        "orders": ORDER,
    }
    previous, kept = releases.live(), releases.kept()
    with releases.adding(release["release_id"]) as file, writing(file) as db:
        fill(db, _book(refresh, release["n_policies"]), contents, **template)
        releases.history.gather(db, kept.values())
        if previous in kept:
            note_changes(db, kept[previous])
        _verify(db)
    return release["release_id"]


def _book(refresh: Refresh, n_rows: int) -> Iterator[pa.Table]:
    """Yield every column of some policies at a time. Mapping the files afresh lets go of the pages already read."""
    parts = [refresh.steps["policies"].part("rows")]
    parts += [step.part("book") for step in refresh.steps.values() if "book" in step.fields]
    for start in range(0, n_rows, BOOK_ROWS):
        yield beside(*map(refresh.run.value, parts)).slice(start, BOOK_ROWS)


def _release(refresh: Refresh, n_excluded: int) -> dict[str, Any]:
    project, (release_id, created_at) = refresh.project, new_release()
    policies = refresh.facts("policies")
    return {
        "release_id": release_id,
        "created_at": created_at,
        "format_version": FORMAT_VERSION,
        "project": project.name,
        "target": project.target.kind,
        "baseline": refresh.facts("shap_values")["baseline"],
        "n_policies": policies["rows"],
        "n_excluded": n_excluded,
        "min_policies": project.peer_groups.min_policies,
        "min_level_policies": project.peer_groups.min_level_policies,
        "data_fingerprint": refresh.data_fingerprint,
        "inputs_fingerprint": refresh.inputs_fingerprint,
        "code_fingerprint": refresh.code_fingerprint,
        "project_file": sql.select(f"SELECT {without_passwords(sql.literal(project.text))}")[0][0].as_py(),
        "library_versions": json.dumps({name: library_version(name) for name in LIBRARIES if library_version(name)}),
        "model_id": refresh.facts("model")["model_id"],
        "loading": policies["loading"],
    }


def _verify(db: sql.Connection) -> None:
    whole = sql.scalar(
        db,
        """SELECT (SELECT count(log_predicted) FROM predictions) = (SELECT n_policies FROM release)
        AND (SELECT count(*) FROM importance)
            = (SELECT count(*) FROM peer_groups WHERE status = 'ok') * (SELECT count(*) FROM features)""",
    )
    if not whole:
        raise UserError("the new database is incomplete, so it was not published: delete the work folder and refresh")
