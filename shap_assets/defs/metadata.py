"""What the Dagster UI shows beside each asset: figures, previews and charts."""

import base64
import re
from typing import TYPE_CHECKING, Any

import dagster as dg

from shap_assets.present import charts
from shap_assets.store.files import atomic
from shap_assets.store.work import fingerprint

if TYPE_CHECKING:
    from shap_assets.pipeline.build import Build

CHARTED_GROUPS = 10  # in one run, the largest; drawing takes 45 ms a chart
PREVIEW_ROWS = 20

Rows = list[dict[str, Any]]
_PREVIEWS = {
    "benchmarks": ["period", "n_policies", "actual", "predicted"],
    "importance": ["feature", "importance_within", "importance", "avg_impact_pct"],
    "breakdowns": ["feature", "level", "n_policies", "avg_impact_pct"],
    "relativities": ["feature", "level", "n_policies", "relativity", "ci_low", "ci_high"],
}


def policies(build: "Build") -> dict[str, Any]:
    facts = build.policies.facts
    reasons = [{"reason": reason, "rows": count} for reason, count in facts["excluded"].items()]
    described = {"dagster/row_count": facts["n_policies"], "excluded": sum(facts["excluded"].values())}
    return described | ({"exclusions": _table(reasons, ["reason", "rows"])} if reasons else {})


def peer_groups(build: "Build") -> dict[str, Any]:
    groups = [
        {"peer_group": key, "n_policies": g.n_policies, "suppressed": g.reason} for key, g in build.groups.items()
    ]
    return {
        "groups": len(groups),
        "suppressed": sum(group["suppressed"] is not None for group in groups),
        "preview": _table(groups, list(groups[0])),
    }


def model(build: "Build") -> dict[str, Any]:
    facts = build.assessed.facts
    described: dict[str, Any] = {
        f"{split} {name}": float(f"{value:.4g}")
        for split, metrics in facts["metrics"].items()
        for name, value in metrics.items()
        if value is not None and name != "n_policies"
    }
    for name, count in facts["unseen"].items():
        if count:
            build.say(f"{count:,} policies have a {name} that the model has not seen, which counts as missing")
    if facts["lift"]:
        described["lift"] = _chart(build, "lift", facts["lift"])
    return described | {"params": dg.MetadataValue.json(build.model.params)}


def by_group(build: "Build", table: str, keys: list[str]) -> dict[str, dict[str, Any]]:
    """Make `table` for these groups, and describe each."""
    results = build.group_tables(table, set(keys))
    charted = sorted(results, key=lambda key: -build.groups[key].n_policies)[:CHARTED_GROUPS]
    by_level = table in ("breakdowns", "relativities")
    drivers = build.group_tables("importance", results) if by_level else {}
    described: dict[str, dict[str, Any]] = {}
    for key in keys:
        if key not in results:
            group = build.groups.get(key)
            described[key] = {"status": f"suppressed: {group.reason}" if group else "no longer in the data"}
            continue
        rows = results[key].to_pylist()
        if table == "importance":
            rows.sort(key=lambda row: row["rank_within"])
        if by_level:
            rank = dict(zip(*drivers[key].select(["feature", "rank_within"]).to_pydict().values(), strict=True))
            rows.sort(key=lambda row: rank[row["feature"]])
        described[key] = {"policies": build.groups[key].n_policies, "preview": _table(rows, _PREVIEWS[table])}
        if key in charted:
            shown = [row for row in rows if row["feature"] == rows[0]["feature"]] if by_level else rows
            title = f"{key}: {rows[0]['feature']}" if by_level else key
            described[key]["chart"] = _chart(build, table, shown[:30], title)
        else:
            described[key]["chart"] = "Materialise this group on its own to draw it"
    return described


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(value))  # text, never markup


def _table(rows: Rows, columns: list[str]) -> dg.MetadataValue:
    lines = [columns, ["---"] * len(columns), *([_cell(row[name]) for name in columns] for row in rows[:PREVIEW_ROWS])]
    more = f"\n\nand {len(rows) - PREVIEW_ROWS:,} more rows" if len(rows) > PREVIEW_ROWS else ""
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines) + more)


def _chart(build: "Build", name: str, rows: Rows, title: str | None = None) -> dg.MetadataValue:
    spec = charts.filled(name, rows, build.project.target.kind, title)
    file = build.work.entry("charts", build.explained.key).folder / fingerprint(spec)
    if not file.exists():
        with atomic(file) as partial:
            partial.write_bytes(charts.png(spec))
    return dg.MetadataValue.md(f"![{name}](data:image/png;base64,{base64.b64encode(file.read_bytes()).decode()})")
