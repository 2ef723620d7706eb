"""Factor tables as CSV and JSON, and the choice between formats."""

import io
import json
import re
from pathlib import Path
from typing import Any

from shap_assets import sql
from shap_assets.errors import UserError, suggestion
from shap_assets.present.shareable import model_levels
from shap_assets.present.terminal import write_csv
from shap_assets.tariff.rates import RateTable
from shap_assets.tariff.risks import made_up_risks

MAX_RISKS = 100_000
_CSV_COLUMNS = [
    *("factor", "level", "relativity", "band_low", "band_high"),
    *("feature_a", "level_a", "feature_b", "level_b", "band_low_b", "band_high_b", "zone"),
]


def require_group(db: sql.Connection, key: str) -> dict[str, Any]:
    groups = {group["peer_group"]: group for group in sql.records(db, "FROM peer_groups")}
    if key not in groups:
        raise UserError(f"there is no peer group {key!r}{suggestion(key, list(groups))}: see the table peer_groups")
    if groups[key]["reason"]:
        raise UserError(f"peer group {key!r} is suppressed: {groups[key]['reason']}")
    return groups[key]


def base_rate(db: sql.Connection, group: str) -> float:
    """The base rate at which the tariff stands to the model over the group as it does over the whole book."""
    whole = sql.scalar(db, "SELECT base_rate FROM tariff_summary")
    if group == "all":
        return whole
    return whole * sql.scalar(
        db,
        """SELECT sum(model) FILTER (member) / sum(tariff) FILTER (member) * sum(tariff) / sum(model) FROM (
            SELECT weight * predicted AS model, weight * factors AS tariff,
                policy_id IN (SELECT policy_id FROM peer_group_members WHERE peer_group = ?) AS member
            FROM (SELECT policy_id, product(relativity) AS factors FROM policy_tariff GROUP BY policy_id)
            JOIN predictions USING (policy_id)
        )""",
        group,
    )


def _csv(rows: list[list[Any]]) -> bytes:
    stream = io.StringIO()
    write_csv(stream, rows)
    return stream.getvalue().encode("utf-8-sig")


def tariff_csv(rows: list[dict[str, Any]], base: float) -> bytes:
    records = [{"factor": "base_rate", "relativity": base}, *rows]
    return _csv([_CSV_COLUMNS, *([record.get(name) for name in _CSV_COLUMNS] for record in records)])


def risks_csv(tariff: RateTable, count: int) -> bytes:
    """Made-up risks, each with its relativities and its rate, against which to test a rating engine."""
    risks = made_up_risks(tariff, count)
    answers = {
        "base_rate": [tariff.base_rate] * count,
        **{f"relativity: {factor.name}": factor.look_up(risks).tolist() for factor in tariff.factors},
        "rate": tariff.rates(risks).tolist(),
    }
    header = [*risks.column_names, *(f"tariff: {name}" if name in tariff.features else name for name in answers)]
    return _csv([header, *map(list, zip(*risks.to_pydict().values(), *answers.values(), strict=True))])


def json_files(db: sql.Connection, group: str) -> dict[str, Any]:
    relativities = {
        feature: {row["level"]: row["relativity_mean_one"] for row in rows}
        for feature, rows in model_levels(db, group).items()
    }
    ranked = sql.records(db, "FROM importance WHERE peer_group = ? ORDER BY rank", group)
    columns = {name: [row[name] for row in ranked] for name in ("feature", "mean_abs_shap", "mean_relativity")}
    return {"shap_relativities.json": relativities, "feature_importance.json": {"features": columns}}


def files(db: sql.Connection, kind: str, group: str, out: Path | None, risks: int = 0) -> dict[Path, bytes]:
    """Return what to write, by path. A CSV can come with a second file of `risks` worked risks."""
    described = require_group(db, group)
    if risks and kind != "csv":
        raise UserError("--risks goes with `export csv`")
    if not 0 <= risks <= MAX_RISKS:
        raise UserError(f"--risks must be from 0 to {MAX_RISKS:,}")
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
    base = base_rate(db, group)
    if kind == "xlsx":
        from shap_assets.present.workbook import workbook

        return {path: workbook(db, described, base)}
    rows = sql.records(db, "FROM tariff")
    written = {path: tariff_csv(rows, base)}
    if risks:
        written[path.with_name(f"{path.stem}-risks.csv")] = risks_csv(RateTable.from_rows(rows, base), risks)
    return written
