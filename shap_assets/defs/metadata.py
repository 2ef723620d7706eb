"""What the Dagster UI shows beside each asset: figures, previews, charts and links."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import dagster as dg

from shap_assets import sql
from shap_assets.defs.charts import bars
from shap_assets.defs.figures import Figures
from shap_assets.graph.assets import DATABASE, REPORT, Asset
from shap_assets.settings.location import Location
from shap_assets.store.schema import TABLES

PREVIEW_ROWS = 200

type Metadata = dict[str, Any]
type Rows = list[dict[str, Any]]

# The table that a partition previews, its columns and their order. Any other asset previews its first table whole.
_PREVIEWS = {
    "shap_values": ("benchmarks", "period, n_policies, actual, predicted", "period NULLS FIRST"),
    "importance": ("importance", "feature, importance_within, importance, avg_impact_pct", "rank_within"),
    "breakdowns": ("breakdowns", "feature, level, n_policies, avg_impact_pct", None),
    "relativities": ("relativities", "feature, level, n_policies, relativity, ci_low, ci_high", None),
}
_CHARTS = {  # the label and the value of each bar, what the value is, its format and where bars start
    "shap_values": ("period", "actual", "actual", ".4g", 0),
    "importance": ("feature", "importance_within", "importance within the group", ".1%", 0),
    "breakdowns": ("level", "avg_impact_pct", "SHAP value, in per cent", "+.1f", 0),
    "relativities": ("level", "relativity", "relativity", ".3f", 1),
    "rate_changes": ("period", "rate_pct", "change in rate, in per cent", "+.1f", 0),
}


def column_schema(asset: Asset) -> Metadata:
    """Describe the asset's chief table."""
    if not asset.tables:
        return {}
    name = asset.name if asset.name in TABLES else asset.tables[0]
    columns = [dg.TableColumn(column, own.type, own.about) for column, own in TABLES[name].columns.items()]
    return {
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/table_name": name,
        "tables": ", ".join(asset.tables),
    }


def describe(
    asset: Asset, figures: Figures, project: Location, keys: list[str], report: str | None
) -> dict[Any, Metadata]:
    """Describe each of these partitions, or with the key None the whole asset. `report` is the report's address."""
    if asset.by_group:
        described: dict[Any, Metadata] = _by_group(asset.name, figures, keys)
    else:
        own = _WHOLE.get(asset.name, _facts)(figures.db, figures.versions[asset.name].facts)
        if asset.name in (DATABASE, REPORT):
            path = project.database_path if asset.name == DATABASE else project.report_path
            own |= {"release": figures.release_id, "path": dg.MetadataValue.path(path)}
        described = {None: own | column_schema(asset)}
    for key, own in described.items():
        if figures.model_id:
            own["model"] = figures.model_id
        if report and (key or asset.name in ("model", "tariff", DATABASE, REPORT)):
            own["report"] = dg.MetadataValue.url(f"{report}#group={quote(key, safe='')}" if key else report)
    return described


def _facts(_: sql.Connection, facts: dict[str, Any]) -> Metadata:
    return {("dagster/row_count" if name == "rows" else name): value for name, value in facts.items()}


def _policies(db: sql.Connection, facts: dict[str, Any]) -> Metadata:
    reasons = sql.records(db, "SELECT reason, count(*) AS rows FROM excluded_policies GROUP BY 1 ORDER BY 2 DESC, 1")
    described = _facts(db, facts) | {"excluded": sum(reason["rows"] for reason in reasons)}
    return described | ({"exclusions": _table(reasons)} if reasons else {})


def _peer_groups(db: sql.Connection, _: dict[str, Any]) -> Metadata:
    groups = sql.records(db, "SELECT peer_group, n_policies, reason AS suppressed FROM __groups")
    return {
        "dagster/row_count": len(groups),
        "groups": len(groups),
        "suppressed": sum(group["suppressed"] is not None for group in groups),
        "preview": _table(groups[:PREVIEW_ROWS], len(groups), "FROM peer_groups"),
    }


def _model(db: sql.Connection, _: dict[str, Any]) -> Metadata:
    metrics = db.execute(
        "SELECT split, metric, value FROM model_metrics WHERE value NOTNULL AND metric <> 'n_policies'"
    )
    described: Metadata = {f"{split} {name}": float(f"{value:.4g}") for split, name, value in metrics.fetchall()}
    lift = db.execute("SELECT decile, actual FROM lift ORDER BY 1").fetchall()
    if lift:
        described["lift"] = bars("Actual on the holdout, in tenths by predicted rate", lift, ".4g")
    params = json.loads(sql.scalar(db, "SELECT params FROM model"))
    return described | {"params": dg.MetadataValue.json(params), "dagster/row_count": 1}


def _tariff(db: sql.Connection, _: dict[str, Any]) -> Metadata:
    (summary,) = sql.records(db, "FROM tariff_summary")
    rows = sql.records(db, f"SELECT factor, level, relativity FROM tariff LIMIT {PREVIEW_ROWS}")
    count = sql.scalar(db, "SELECT count(*) FROM tariff")
    described = {name: value for name, value in summary.items() if value is not None}
    return described | {"dagster/row_count": count, "preview": _table(rows, count, "FROM tariff")}


_WHOLE: dict[str, Callable[[sql.Connection, dict[str, Any]], Metadata]] = {
    "policies": _policies,
    "peer_groups": _peer_groups,
    "model": _model,
    "tariff": _tariff,
}


def _by_group(asset: str, figures: Figures, keys: list[str]) -> dict[str, Metadata]:
    every_column = ", ".join(sql.ident(name) for name in TABLES[asset].columns if name != "peer_group")
    table, columns, order = _PREVIEWS.get(asset, (asset, every_column, "__stored"))
    shown = f"FROM (SELECT *, row_number() OVER () AS __stored FROM {table}) WHERE peer_group IN (SELECT unnest(?))"
    if order is None:  # the features whose levels differ most come first
        value, order = _CHARTS[asset][1], "__spread DESC, feature, __stored"
        shown = f"""SELECT *, max({value}) OVER own - min({value}) OVER own AS __spread FROM ({shown})
            WINDOW own AS (PARTITION BY peer_group, feature)"""
    query = f"""SELECT peer_group, count(*) OVER (PARTITION BY peer_group) AS __count, {columns} FROM ({shown})
        QUALIFY row_number() OVER (PARTITION BY peer_group ORDER BY {order}) <= {PREVIEW_ROWS} ORDER BY {order}"""
    rows: dict[str, Rows] = defaultdict(list)
    counts: dict[str, int] = defaultdict(int)
    for row in sql.records(figures.db, query, keys):
        key = row.pop("peer_group")
        counts[key] = row.pop("__count")
        rows[key].append(row)

    groups = {row["peer_group"]: row for row in sql.records(figures.db, "FROM __groups")}
    described: dict[str, Metadata] = {}
    for key in keys:
        group = groups.get(key)
        if group is None or group["reason"]:
            described[key] = {"status": f"suppressed: {group['reason']}" if group else "no longer in the data"}
            continue
        described[key] = {
            "policies": group["n_policies"],
            "dagster/partition_row_count": group["n_policies"] if asset == "shap_values" else counts[key],
        }
        if rows[key]:
            everything = f"FROM {table} WHERE peer_group = {sql.literal(key)}"
            described[key]["preview"] = _table(rows[key], counts[key], everything)
            described[key] |= {"chart": _chart(asset, key, rows[key])} if asset in _CHARTS else {}
    return described


def _chart(asset: str, key: str, rows: Rows) -> dg.MetadataValue:
    label, value, meaning, form, origin = _CHARTS[asset]
    if label == "level":
        meaning = f"{rows[0]['feature']}, {meaning}"
        rows = [row for row in rows if row["feature"] == rows[0]["feature"]]
    return bars(f"{key}: {meaning}", [(row[label] or "all", row[value]) for row in rows], form, origin)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(value))  # text, never markup


def _table(rows: Rows, count: int = 0, query: str = "") -> dg.MetadataValue:
    """Show rows. If there are `count` in all, say how to see the rest."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(map(_cell, row.values())) for row in rows)]
    more = (
        f"\n\n{count - len(rows):,} more rows are in the report, and in SQL: {_cell(query)}"
        if count > len(rows)
        else ""
    )
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines) + more)
