"""Factor tables as CSV and JSON, and the choice between formats."""

import json
import re
from pathlib import Path
from typing import Any

from shap_assets import sql
from shap_assets.errors import UserError, suggestion
from shap_assets.present.terminal import csv_text

_CSV_COLUMNS = (
    "factor, level, relativity, band_low, band_high, feature_a, level_a, feature_b, level_b, band_low_b, band_high_b"
)


def require_group(db: sql.Connection, key: str) -> dict[str, Any]:
    groups = {group["peer_group"]: group for group in sql.records(db, "FROM peer_groups")}
    if key not in groups:
        raise UserError(f"there is no peer group {key!r}{suggestion(key, list(groups))}: see the table peer_groups")
    if groups[key]["reason"]:
        raise UserError(f"peer group {key!r} is suppressed: {groups[key]['reason']}")
    return groups[key]


def base_rate(db: sql.Connection, group: str) -> float:
    """The rate at which the tariff's total over the group is the model's."""
    if group == "all":
        return sql.scalar(db, "SELECT base_rate FROM tariff_summary")
    return sql.scalar(
        db,
        """SELECT sum(weight * predicted) / sum(weight * factors) FROM predictions JOIN (
            SELECT policy_id, product(relativity) AS factors
            FROM policy_tariff JOIN peer_group_members USING (policy_id) WHERE peer_group = ? GROUP BY policy_id
        ) USING (policy_id)""",
        group,
    )


def tariff_csv(db: sql.Connection, group: str) -> bytes:
    rows = sql.records(db, f"SELECT {_CSV_COLUMNS} FROM tariff")
    base = dict.fromkeys(rows[0]) | {"factor": "base_rate", "relativity": base_rate(db, group)}
    return csv_text([base, *rows]).encode("utf-8-sig")


def json_files(db: sql.Connection, group: str) -> dict[str, Any]:
    relativities: dict[str, dict[str, float]] = {}
    for row in sql.records(
        db, "FROM relativities WHERE peer_group = ? AND NOT suppressed ORDER BY feature, level_order", group
    ):
        relativities.setdefault(row["feature"], {})[row["level"]] = row["relativity_mean_one"]
    ranked = sql.records(db, "FROM importance WHERE peer_group = ? ORDER BY rank", group)
    columns = {name: [row[name] for row in ranked] for name in ("feature", "mean_abs_shap", "mean_relativity")}
    return {"shap_relativities.json": relativities, "feature_importance.json": {"features": columns}}


def files(db: sql.Connection, kind: str, group: str, out: Path | None) -> dict[Path, bytes]:
    """Return what to write, by path."""
    require_group(db, group)
    stem = sql.scalar(db, "SELECT project FROM release")
    if group != "all":
        stem += "-" + re.sub(r"[^\w=,-]", "_", group)[:80]
    if kind == "json":
        folder = out or Path("." if group == "all" else stem)
        return {
            folder / name: json.dumps(content, indent=2).encode() for name, content in json_files(db, group).items()
        }
    path = Path(f"{stem}-{'tariff' if kind == 'csv' else 'factors'}.{kind}")
    path = out / path if out and out.is_dir() else out or path
    if kind == "csv":
        return {path: tariff_csv(db, group)}
    from shap_assets.present.workbook import workbook

    return {path: workbook(db, require_group(db, group), base_rate(db, group))}
