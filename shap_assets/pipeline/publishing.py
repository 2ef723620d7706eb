"""Publish a whole release, for one model, or leave the live one alone."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.factors.formulas import ORDER
from shap_assets.pipeline.build import GROUP_TABLES, Build
from shap_assets.pipeline.checks import CHECKS
from shap_assets.store.database import fill
from shap_assets.store.files import atomic
from shap_assets.store.history import FORMAT_VERSION
from shap_assets.store.releases import Releases, new_release, writing
from shap_assets.store.work import code_fingerprint, versions

_TEXT, _NUMBER = pa.string(), pa.float64()


def publish(build: Build) -> str:
    """Complete whatever is missing, check it, and swap it in. Returns what happened, in words."""
    releases = Releases(build.project)
    if reason := build.nothing_to_publish():
        return reason
    checks = []
    for check in CHECKS:
        if not (result := check(build)).passed:
            raise UserError(f"check {check.__name__} failed, so nothing was published. {result.message}")
        checks.append({"name": check.__name__, "value": result.value, "message": result.message})

    tables = _model_tables(build) | _group_tables(build) | {"checks": pa.Table.from_pylist(checks)}
    release_id, created_at = new_release()
    tables["release"] = _row(
        release_id=release_id,
        created_at=created_at,
        format_version=FORMAT_VERSION,
        project=build.project.name,
        target=build.project.target.kind,
        baseline=build.explained.facts["baseline"],
        n_policies=build.policies.facts["n_policies"],
        n_excluded=len(tables["excluded_policies"]),
        min_policies=build.project.peer_groups.min_policies,
        min_level_policies=build.project.peer_groups.min_level_policies,
        data_fingerprint=build.data_fingerprint,
        inputs_fingerprint=build.inputs_fingerprint,
        code_fingerprint=code_fingerprint(),
        project_file=build.project.text,
        library_versions=json.dumps(versions()),
    )
    file = releases.file(release_id)
    with build.timed("Wrote the database"), atomic(file.parent) as folder, build.connect() as db:
        folder.mkdir()
        with writing(db, folder / file.name):
            fill(db, tables, releases.history, **_template(build))
            if live := releases.live():
                db.execute(f"ATTACH {sql.literal(releases.file(live))} AS __previous (READ_ONLY)")
                db.execute(sql.render("store/changes.sql"))
            _verify(db)
    releases.make_live(release_id)
    releases.lift()
    releases.prune()
    build.work.prune(build.project.storage.keep_work)
    return f"Published release {release_id}"


def _row(**values: Any) -> pa.Table:
    return pa.table({name: pa.array([value], _NUMBER if value is None else None) for name, value in values.items()})


def _rows(rows: list[dict[str, Any]], **types: Any) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema(types.items()))


def _read(path: Path) -> pa.Table:
    return pq.ParquetFile(path).read()


def _model_tables(build: Build) -> dict[str, pa.Table]:
    model, quality = build.model, build.assessed.facts
    metrics = [
        {"split": split, "metric": metric, "value": value}
        for split, values in quality["metrics"].items()
        for metric, value in values.items()
    ]
    features = [{"feature": f.name, "n_unseen": quality["unseen"].get(f.name, 0), **asdict(f)} for f in model.features]
    return {
        "model": _row(format=model.format, content=model.content, params=json.dumps(model.params)),
        "model_metrics": _rows(metrics, split=_TEXT, metric=_TEXT, value=_NUMBER),
        "lift": _rows(
            quality["lift"], decile="int32", n_policies="int64", weight=_NUMBER, actual=_NUMBER, predicted=_NUMBER
        ),
        "features": _rows(
            features, feature=_TEXT, kind=_TEXT, position="int32", categories=pa.list_(_TEXT), n_unseen="int64"
        ),
        "excluded_policies": _read(build.policies.folder / "excluded.parquet"),
        "tariff": _read(build.tariff.folder / "tariff.parquet"),
        "tariff_summary": _row(**build.tariff.facts["summary"]),
        "__levels": _read(build.banding.folder / "levels.parquet"),
    }


def _group_tables(build: Build) -> dict[str, pa.Table]:
    groups = [{"grp": group.number, "peer_group": key, **asdict(group)} for key, group in build.groups.items()]
    tables = {
        "__groups": _rows(groups, grp="int32", peer_group=_TEXT, definition=_TEXT, n_policies="int64", reason=_TEXT)
    }
    for name in GROUP_TABLES:
        parts = [
            part.add_column(0, "peer_group", pa.repeat(key, len(part)))
            for key, part in build.group_tables(name).items()
        ]
        tables[name] = pa.concat_tables(parts).combine_chunks()
    return tables


def _template(build: Build) -> dict[str, Any]:
    return {
        "policies": sql.parquet(build.policy_file),
        "explained": build.book,
        "members": sql.parquet(build.membership.folder / "members.parquet"),
        "columns": [name for name in pq.read_schema(build.policy_file).names if not name.startswith("__")],
        "features": build.model.features,
        "baseline": build.explained.facts["baseline"],
        "policy_levels": build.tariff.facts["policy_levels"],
        "min_policies": build.project.peer_groups.min_policies,
        "macros": {t: (build.formulas.query(t), ORDER[t]) for t in ("importance", "breakdowns", "relativities")},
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
